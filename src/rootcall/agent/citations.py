"""Checks that a fact's quote, names and numbers are in the evidence that it cites.

A model can launder a claim by printing it, or by writing it into a query. So text that a call put
into its own result supports nothing. A runbook or an earlier case supports only a report of what it says.
This shows that citations hold; it does not prove a diagnosis.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

from rootcall.agent.claims import Claims, claims_in, holds, numbers_in, speculation_in
from rootcall.agent.quotes import flat, in_one_line, pieces
from rootcall.core.advice import ADVICE, is_advice
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.evidence import Evidence, Status
from rootcall.core.series import Floats
from rootcall.core.times import DAY, MINUTE, Window
from rootcall.core.units import listed, shortened

FEW_LINES = 20  # in a longer result almost any number occurs somewhere, so only the lines in question count
ECHO_SLACK = 0.006  # a digest rounds to three digits
_ALIAS = re.compile(r"(\[e\d+\] \w+)_\d+")  # the model sees `prom_range_0` in a result's heading
_ATTRIBUTION = re.compile(r"runbook|playbook|(earlier|previous|past) (case|incident)|last time", re.IGNORECASE)


class _Source:
    """One piece of evidence, ready to be searched."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.citable = evidence.grounded or evidence.tool == ADVICE
        self.digest = flat(f"{evidence.digest} {evidence.cut or ''}")
        self.call = flat(evidence.call)
        echoes = sorted({flat(echo) for echo in evidence.echoes if re.search(r"[A-Za-z]", echo)}, key=len, reverse=True)
        self._echoed = re.compile(
            "|".join(rf"(?<![a-z0-9]){re.escape(echo)}(?![a-z0-9])" for echo in echoes) or r"(?!)"
        )
        self._echoed_numbers = numbers_in(" ".join(evidence.echoes))

    @cached_property
    def lines(self) -> list[str]:
        return [flat(line) for line in self.evidence.lines()]

    @cached_property
    def text(self) -> str:
        return " ".join([self.digest, *self.lines])

    def has(self, quote: str) -> bool:
        shown = self.evidence.brief()
        return (
            quote in flat(shown)
            or quote in self.text
            or in_one_line(quote, [*map(flat, shown.splitlines()), *self.lines])
        )

    def own(self, text: str) -> str:
        return self._echoed.sub(" ", text) if self.citable else ""

    def vouches(self, name: str) -> bool:
        return self.evidence.status is Status.OK and any(
            holds(self.own(line), name) for line in self._searched() if name in line
        )

    def _searched(self) -> Iterable[str]:
        yield self.digest
        # The names in a table of series are all in its labels, which spares writing out its numbers.
        labels = getattr(self.evidence.data, "labels", None)
        yield from (flat(str(label)) for label in labels) if labels else self.lines

    def own_numbers(self, text: str) -> Floats:
        numbers = numbers_in(self.own(text))
        for echo in self._echoed_numbers:
            numbers = numbers[np.abs(numbers - echo) > ECHO_SLACK * echo]
        return numbers

    def numbers(self, needles: Collection[str]) -> Floats:
        few = len(self.lines) <= FEW_LINES
        lines = [line for line in self.lines if few or any(needle in line for needle in needles)]
        return self.own_numbers(" ".join([self.digest, *lines]))


class Checker:
    def __init__(self, ledger: Mapping[str, Evidence], window: Window, components: Collection[str], given: str) -> None:
        """`given` is what the model was told, such as the signal: it may repeat that freely."""
        self._ledger, self._window, self._given = ledger, window, flat(given)
        self._components = {name.lower() for name in components}
        self._sources: dict[str, _Source] = {}

    def problem(self, fact: Fact) -> str | None:
        """Return why the fact cannot stand, if it cannot."""
        if word := self.speculation(fact):
            return f"{word!r} makes it a guess; move it to hypotheses"
        if not fact.citations:
            return "it cites no evidence"
        if problem := next(filter(None, map(self._citation_problem, fact.citations)), None):
            return problem
        # Beside an observation, advice is a reference and makes up for nothing that the observation lacks.
        observed = [
            citation for citation in fact.citations if not is_advice(citation.evidence, self._ledger)
        ] or fact.citations
        cited = [citation.evidence for citation in observed]
        quotes = [max(pieces(flat(citation.quote)), key=len, default="…") for citation in observed]
        if missing := self._missing(claims_in(fact.text, self._components), self._with_parents(cited), quotes):
            hint = "cite what shows it, or work it out in python_repl"
            return f"{listed(missing)} cannot be found in {listed(cited)}; {hint}"
        return None

    def speculation(self, fact: Fact) -> str | None:
        """Return the word, such as `probably`, that makes a fact a guess. What advice says may have one."""
        return None if self.advisory(fact) else speculation_in(fact.text)

    def redirected(self, fact: Fact) -> Fact:
        """Point a citation at triage's brief if it quotes a line of the brief, and not the evidence that it names.

        Each line of the brief ends with the id of its evidence, so models often cite that id.
        """
        brief = next((evidence for evidence in self._ledger.values() if evidence.tool == "triage"), None)

        def placed(citation: Citation) -> Citation:
            key, quote = citation.evidence, flat(citation.quote)
            if brief is None or key not in self._ledger:
                return citation
            lines = [flat(line) for line in brief.lines() if holds(line.rpartition("[")[2], key)]
            moved = in_one_line(quote, lines) and not self._source(key).has(quote)
            return Citation(evidence=brief.id, quote=citation.quote) if moved else citation

        return fact.model_copy(update={"citations": tuple(map(placed, fact.citations))})

    def advisory(self, fact: Fact) -> bool:
        """Return whether the fact rests on advice alone, and so shows nothing of the present."""
        return bool(fact.citations) and all(is_advice(citation.evidence, self._ledger) for citation in fact.citations)

    def attributed(self, fact: Fact) -> Fact:
        """Return the fact, labelled as advice if it rests on advice alone."""
        return fact.model_copy(update={"text": f"Advice, not observed: {fact.text}"}) if self.advisory(fact) else fact

    def unsupported(self, text: str) -> list[str]:
        """Return the names, numbers and evidence ids in free text that nothing in the case holds."""
        claims = claims_in(text, self._components)
        cited = re.findall(r"\be\d+\b", text)
        unknown = [key for key in cited if key not in self._ledger]
        attributed = _ATTRIBUTION.search(text) or any(is_advice(key, self._ledger) for key in cited)
        keys = self._ledger if attributed else self._observations()
        sources = [self._source(key) for key in keys if self._ledger[key].status is Status.OK]
        given_numbers = numbers_in(self._given)
        claims = Claims(
            tuple(name for name in claims.names if not holds(self._given, name)),
            tuple(number for number in claims.numbers if not number.among(given_numbers)),
            (),
        )
        return unknown + self._missing(claims, sources, [])

    def knows(self, name: str) -> bool:
        name = flat(name)
        return (
            name in self._components
            or holds(self._given, name)
            or any(self._source(key).vouches(name) for key in self._observations())
        )

    def _observations(self) -> list[str]:
        return [key for key in self._ledger if not is_advice(key, self._ledger)]

    def _source(self, key: str) -> _Source:
        if key not in self._sources:
            self._sources[key] = _Source(self._ledger[key])
        return self._sources[key]

    def _with_parents(self, keys: Iterable[str]) -> list[_Source]:
        """Return the sources for these ids, with the evidence that any scratchpad output was computed from."""
        parents = [parent for key in keys if self._ledger[key].tool != "triage" for parent in self._ledger[key].parents]
        return [self._source(key) for key in dict.fromkeys([*keys, *parents])]

    def _citation_problem(self, citation: Citation) -> str | None:
        key, quote = citation.evidence, flat(_ALIAS.sub(r"\1", citation.quote))
        if key not in self._ledger:
            return f"there is no evidence {shortened(key, 30)!r}"
        source = self._source(key)
        if source.evidence.status is not Status.OK:
            return f"{key} has status {source.evidence.status}, so it belongs in blind_spots"
        if source.evidence.tool != ADVICE and is_advice(key, self._ledger):
            return f"{key} draws on a runbook or an earlier case; cite that passage, or the data, itself"
        if not source.citable:
            return f"{key} was not read from any system, so it supports nothing"
        if not quote or not source.has(quote):
            holder = next(
                (
                    observation
                    for observation in self._observations()[::-1]
                    if quote and quote in self._source(observation).digest
                ),
                None,
            )
            hint = f"it is in {holder}" if holder else "copy it exactly"
            return f"the quote {shortened(citation.quote, 60)!r} is not in {key}; {hint}"
        own = source.own(quote)
        if not (
            re.search(r"[a-z]", own)
            or len(source.own_numbers(quote))
            or (re.search(r"[a-z]", quote) and self.knows(quote))
        ):
            return f"the quote is in {key} only because the call put it there"
        return None

    def _missing(self, claims: Claims, sources: list[_Source], quotes: list[str]) -> list[str]:
        def named(name: str) -> bool:
            if any(source.vouches(name) for source in sources):
                return True
            # A name that selected the data, as in `up{job="api"}`, counts if it is known to exist.
            return any(holds(source.call, name) or holds(source.digest, name) for source in sources) and self.knows(
                name
            )

        missing = [name for name in claims.names if not named(name)]
        if claims.numbers:
            pool = np.concatenate([np.empty(0), *(source.numbers([*quotes, *claims.names]) for source in sources)])
            longest = max(
                [
                    self._window.seconds,
                    *(source.evidence.window.seconds for source in sources if source.evidence.window),
                ]
            )
            missing += [
                number.text
                for number in claims.numbers
                if not number.among(pool) and not (number.seconds or np.inf) <= longest
            ]
        windows = [self._window, *(source.evidence.window for source in sources if source.evidence.window)]
        for text, second in claims.clocks:
            inside = any((second - window.start + MINUTE) % DAY <= window.seconds + 2 * MINUTE for window in windows)
            if not inside and not any(text.lower() in source.text for source in sources):
                missing.append(text)
        return missing
