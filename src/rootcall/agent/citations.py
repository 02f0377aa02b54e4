"""Checks that a fact's quote, names and numbers are in the evidence that it cites.

A model can launder a claim by printing it, or by writing it into a query. So text that a call put
into its own result supports nothing. A runbook or an earlier case supports only a report of what it says.
A complete list supports the claim that something is not in it, and a list that was cut does not.
This shows that citations hold; it does not prove a diagnosis.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import combinations

import numpy as np

from rootcall.agent.absences import denied_in, is_outside, reports_absence, states_absence
from rootcall.agent.claims import Claims, Number, claims_in, durations_in, holds, moments_in, numbers_in, speculation_in
from rootcall.agent.quotes import flat, in_one_line, pieces
from rootcall.core.advice import ADVICE, is_advice
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.evidence import TABLES, Evidence, Status
from rootcall.core.regex import regex
from rootcall.core.series import Floats
from rootcall.core.times import DAY, MINUTE, Window
from rootcall.core.units import listed, shortened

FEW_LINES = 20  # in a longer result almost any number occurs somewhere, so only the lines in question count
MOST_MOMENTS = 6  # in one line; between more, almost any duration can be found
BRIEFS = ("triage", "triage_again", "system_map", "series_compare", "change_timeline")
"""The tools that restate triage's evidence, in lines that each end with the id of that evidence."""
ECHO_SLACK = 0.006  # a digest rounds to three digits
_ALIAS = regex(r"(\[e\d+\] \w+)_\d+")  # the model sees `prom_range_0` in a result's heading
_NARROWED = regex(r" (named|about|that match) ")
_ATTRIBUTION = regex(r"runbook|playbook|(earlier|previous|past) (case|incident)|last time", re.IGNORECASE)


class _Source:
    """One piece of evidence, ready to be searched."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.citable = evidence.grounded or evidence.tool == ADVICE
        # What is derived from other evidence, such as a search in it, is never the whole of anything.
        self.is_list = bool(evidence.complete) or (isinstance(evidence.data, (list, *TABLES)) and not evidence.parents)
        self.gap = evidence.cut or next(iter(evidence.warnings), None)
        """Why it may lack something that exists."""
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

    def lacks(self, name: str) -> bool:
        """Return whether it is a complete list in which the name does not occur, unless as a part of a longer one."""
        whole = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])")
        if self.evidence.status is Status.EMPTY:  # a search for one name says nothing of another
            asked = flat(self.evidence.complete or "")
            return bool(asked) and bool(whole.search(asked) or not _NARROWED.search(asked))
        return self.is_list and not self.gap and not any(whole.search(line) for line in self._searched())

    def lists(self, name: str) -> bool:
        """Return whether it is a list of things, each under its name, and this is one of them."""
        items = self.evidence.data if self.is_list and isinstance(self.evidence.data, list) else ()
        return any(name in (first, first.rpartition("/")[2]) for first in map(_item_name, items))

    def durations(self, needles: Collection[str], now: float) -> list[float]:
        """Return the lengths of time that the lines in question state, or that lie between their times and `now`."""
        digest = [flat(line) for line in self.evidence.digest.splitlines()]
        lines = [line for line in (*digest, *self.lines) if any(needle in line for needle in needles)]
        found: list[float] = []
        for line in map(self.own, lines or (digest if needles and len(self.lines) <= FEW_LINES else ())):
            moments = moments_in(line, now)
            # An object is one long line. Its times count only where a quote picks them out.
            found += _intervals([*moments, now]) if len(moments) <= MOST_MOMENTS else []
            found += durations_in(line)
        return found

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


def _item_name(item: object) -> str:
    return str(item.get("name", "") if isinstance(item, dict) else item).lower().partition(" ")[0]


def _intervals(moments: Iterable[float]) -> list[float]:
    return [abs(first - second) for first, second in combinations(moments, 2)]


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
        denied = denied_in(fact.text)
        if problem := next(filter(None, (self._citation_problem(each, denied) for each in fact.citations)), None):
            return problem
        # Beside an observation, advice is a reference and makes up for nothing that the observation lacks.
        observed = [
            citation for citation in fact.citations if not is_advice(citation.evidence, self._ledger)
        ] or fact.citations
        cited = [citation.evidence for citation in observed]
        quotes = [max(pieces(flat(citation.quote)), key=len, default="…") for citation in observed]
        sources, claims = self._with_parents(cited), claims_in(fact.text, self._components)
        if problem := self._absence_problem(fact, denied, [self._source(key) for key in cited]):
            return problem
        absent = {name for name in denied.intersection(claims.names) if any(source.lacks(name) for source in sources)}
        if unheard := sorted(name for name in absent if not self.knows(name)):
            return f"nothing in the case refers to {listed(unheard)}; first read what needs it"
        claims = Claims(tuple(name for name in claims.names if name not in absent), claims.numbers, claims.clocks)
        if missing := self._missing(claims, sources, quotes):
            hint = "cite what shows it, or work it out in python_repl"
            return f"{listed(missing)} cannot be found in {listed(cited)}; {hint}"
        return None

    def speculation(self, fact: Fact) -> str | None:
        """Return the word, such as `probably`, that makes a fact a guess. What advice says may have one."""
        return None if self.advisory(fact) else speculation_in(fact.text)

    def redirected(self, fact: Fact) -> Fact:
        """Point a citation at a brief if it quotes a line of that brief, and not the evidence that it names.

        Each line of a brief ends with the id of its evidence, so models often cite that id.
        """
        briefs = [evidence for evidence in self._ledger.values() if evidence.tool in BRIEFS]

        def placed(citation: Citation) -> Citation:
            key, quote = citation.evidence, flat(citation.quote)
            for brief in briefs if key in self._ledger else ():
                lines = [flat(line) for line in brief.lines() if holds(line.rpartition("[")[2], key)]
                if in_one_line(quote, lines) and not self._source(key).has(quote):
                    return Citation(evidence=brief.id, quote=citation.quote)
            return citation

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

    def _absence_problem(self, fact: Fact, denied: Collection[str], sources: list[_Source]) -> str | None:
        """Return why the cited lists cannot show that something is missing, if the fact says that it is."""
        lists = [source for source in sources if source.is_list or source.gap]
        if not lists or not (denied or states_absence(fact.text)):
            return None
        if any(reports_absence(citation.quote) for citation in fact.citations if self._ledger[citation.evidence].data):
            return None
        if present := next((name for name in sorted(denied) if all(source.lists(name) for source in lists)), None):
            return f"{present} is in the list {lists[0].evidence.id}, so it is not missing"
        names = set(claims_in(fact.text, self._components).names)
        names.intersection_update(denied)
        # A source that has the name shows what needs the thing. It is another that is said to lack it.
        lacking = [source for source in lists if not (names and all(map(source.vouches, names)))]
        if not (lacking and (names or states_absence(fact.text))):
            return None
        if all(source.gap for source in lacking):
            why = shortened(lacking[0].gap or "", 120)
            return f"{lacking[0].evidence.id} is incomplete ({why}), so it cannot show what is missing; ask for less"
        scopes = [source.evidence.complete for source in lacking]
        if all(scope and is_outside(fact.text, scope) for scope in scopes):
            return f"{lacking[0].evidence.id} lists only {scopes[0]}; say that, or list what the fact is about"
        return None

    def _citation_problem(self, citation: Citation, denied: Collection[str]) -> str | None:
        key, quote = citation.evidence, flat(_ALIAS.sub(r"\1", citation.quote))
        if key not in self._ledger:
            return f"there is no evidence {shortened(key, 30)!r}"
        source = self._source(key)
        if source.evidence.status is Status.EMPTY and source.evidence.complete:
            # It must deny what was listed: an empty list of Secrets does not show that "nothing is failing".
            if not any(word.removesuffix("s") in flat(source.evidence.complete) for word in denied if word[2:]):
                return f"{key} shows only that there are no {source.evidence.complete}; say that"
        elif source.evidence.status is not Status.OK:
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
            found = [(source, source.numbers([*quotes, *claims.names])) for source in sources]
            pool = np.concatenate([np.empty(0), *(numbers for _, numbers in found)])
            # The bare numbers in a list of things are counts: "2 jobs" does not show "2 days".
            timed = np.concatenate(
                [np.empty(0), *(numbers for source, numbers in found if not source.evidence.complete)]
            )
            unfound = [number for number in claims.numbers if not number.among(timed if number.is_long else pool)]
            missing += [number.text for number in unfound if not self._is_timed(number, sources, quotes, claims.names)]
        windows = [self._window, *(source.evidence.window for source in sources if source.evidence.window)]
        for text, second in claims.clocks:
            inside = any((second - window.start + MINUTE) % DAY <= window.seconds + 2 * MINUTE for window in windows)
            if not inside and not any(text.lower() in source.text for source in sources):
                missing.append(text)
        return missing

    def _is_timed(self, number: Number, sources: list[_Source], quotes: list[str], names: Collection[str]) -> bool:
        """Return whether a number is a duration that the evidence gives, or that follows from its times."""
        if number.seconds is None:
            return False
        lengths = [self._window.seconds]
        for source in sources:
            window = source.evidence.window or self._window
            lengths += [window.seconds, *source.durations([*quotes, *names], window.end)]
            quoted = [moment for quote in quotes for moment in moments_in(quote, window.end)][:MOST_MOMENTS]
            lengths += _intervals([*quoted, window.end])
            lengths += durations_in(source.call) if number.of_range else []
        return number.lasts(np.array(lengths))
