"""Ties by the kind of edit, for trouble whose trace, if it has one, is a victim's. Most are rows of
`rules.toml`."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from rootcall.core.diffs import Revision
from rootcall.triage.commits.clues import Mechanism
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.text import indent_of, is_manifest, only_observes
from rootcall.triage.commits.ties import DOUBTFUL, Search, Tie

KEEPS_GROWING = 0.65
SKIPS_A_RELEASE = 0.65
SHORT_TIMEOUT = 0.65
SHORT_SECONDS = 1.0
BEHIND_A_TIMEOUT = 0.92  # what is left of an edit that slows, when all that is seen is a timeout
FACTOR = 2.0  # a number that changed by less was only tuned


class How(StrEnum):
    ADDS = auto()
    REMOVES = auto()
    LOWERS = auto()
    RAISES = auto()
    CHANGES = auto()
    REPEATS = auto()


class Rule(NamedTuple):
    """A row of `rules.toml`."""

    mechanism: Mechanism
    how: How
    lines: re.Pattern[str]
    unless: re.Pattern[str]
    strength: float
    does: str


@cache
def rules() -> tuple[Rule, ...]:
    def any_of(patterns: Sequence[str]) -> re.Pattern[str]:
        return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    table = tomllib.loads(files(__package__).joinpath("rules.toml").read_text(encoding="utf-8"))
    return tuple(
        Rule(
            Mechanism[row["mechanism"].upper()],
            How(row["how"]),
            any_of(row["lines"]),
            any_of(row.get("unless", ())),
            row["strength"],
            row["does"],
        )
        for row in table["rule"]
    )


_LOOP = re.compile(r"(?!.*(?i:attempt|retr|tries))(?:\s*(?:for|while|foreach)\b|.*\.(?:forEach|map|each)\b)")
_AMOUNT = re.compile(
    r"(?i)(?:(seconds|millis|minutes)\w*\()?(?<![a-wyz\d.])(\d[\d_]*(?:\.\d+)?)(?: ?\* ?(\d+))?"
    r"(?: ?\* ?time\.|, ?TimeUnit\.)?([a-z]*)"
)
_SCALES = {"ms": 1e-3, "milli": 1e-3, "micro": 1e-6, "min": 60.0, "hour": 3600.0, "g": 1024.0}
_IN_MILLISECONDS = re.compile(r"(?i:[_.-]ms|millis\w*)\W* ?[:=]|[a-z]Ms\b")
_TIMEOUT = re.compile(
    r"(?i)^(?!.*(?:idle|shutdown|grace|session|health|probe|keep.?alive|^set_?timeout\())(?=.*(?:timeout|deadline))"
)
_GROWS = re.compile(
    r"(\w+)(?:(?:\[.+\])?\.(?:append|push|add|put\w*|set|setdefault|extend|Store|computeIfAbsent)\("
    r"|\[.+\] ?= | = append\()"
)
_COLLECTION = r"\{\}|\[\]|map\[|\b(?:\w*dict|list|set|deque)\(|Map\b|new \w*(?:Set|List|Array|Queue)"
_RELEASE = re.compile(r"(?i)\.(?:close|release|putconn|rollback|commit)\(")


def by_mechanism(search: Search) -> Iterator[Tie]:
    clue = search.clue
    weights = dict.fromkeys(clue.mechanisms if clue.own else clue.mechanisms & {Mechanism.SLOW}, 1.0)
    if Mechanism.TIMEOUT in clue.mechanisms:
        weights.setdefault(Mechanism.SLOW, BEHIND_A_TIMEOUT)
    commits: dict[Revision, list[Edit]] = defaultdict(list)
    for edit in search.edits if weights else ():
        if not (only_observes(edit.code) or is_manifest(edit.path) or edit.code.startswith(("import ", "from "))):
            commits[edit.revision].append(edit)
    for edits in commits.values():
        for rule in (rule for rule in rules() if rule.mechanism in weights):
            for edit in _matching(rule, edits):
                share = DOUBTFUL if rule.mechanism is Mechanism.SLOW and search.is_elsewhere(edit) else 1.0
                yield Tie(edit, rule.strength * weights[rule.mechanism] * share, f"It {rule.does}.")
        for mechanism, find in _FINDERS.items():
            if mechanism in weights:
                yield from find(search, [edit for edit in edits if edit.added and not edit.refactors])


def _matching(rule: Rule, edits: Sequence[Edit]) -> list[Edit]:
    """Return those of one commit's edits that do what a rule describes."""
    if any(edit.added and rule.unless.search(edit.code) for edit in edits):
        return []
    found = [edit for edit in edits if rule.lines.search(edit.setting)]
    if rule.how is How.REPEATS:
        found = list(filter(_in_loop, found))
    added, removed = [edit for edit in found if edit.added], [edit for edit in found if not edit.added]
    match rule.how:
        case How.ADDS | How.REPEATS:
            return added if len(added) > len(removed) else []
        case How.REMOVES:
            return removed if len(removed) > len(added) else []
        case How.LOWERS:
            return [edit for edit in added if _growth(edit) <= 1 / FACTOR]
        case How.RAISES:
            return [edit for edit in added if _growth(edit) >= FACTOR]
        case How.CHANGES:
            return [edit for edit in found if not edit.refactors and (edit.counterpart or not edit.added)]


def _amounts(code: str) -> list[float]:
    amounts = []
    for before, number, factor, after in _AMOUNT.findall(code):
        unit = (before or after).lower() or ("ms" if _IN_MILLISECONDS.search(code) else "")
        scale = next((scale for start, scale in _SCALES.items() if unit.startswith(start)), 1.0)
        amounts.append(float(number.replace("_", "")) * float(factor or 1) * scale)
    return amounts


def _growth(edit: Edit) -> float:
    """Return by what factor the first number that a line changed has grown."""
    pairs = zip(_amounts(edit.counterpart), _amounts(edit.code), strict=False)
    return next((new / old if old else FACTOR for old, new in pairs if old != new), 1.0)


def _in_loop(edit: Edit) -> bool:
    """A loop of retries does not count, since it runs once when all is well."""
    if re.search(r"\(.*\).* for \w+ in |\.(?:forEach|map)\(.*(?:=>|->).*\(", edit.code):
        return True
    depth = indent_of(edit.text)
    for line in edit.above:
        if line.strip() and indent_of(line) < depth:
            if _LOOP.match(line):
                return True
            depth = indent_of(line)
    return False


def _short_timeouts(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    """Return the timeouts that were cut, or that are new and short. If the error says how long one was, it must fit."""
    stated = re.search(r"(?i)timeout[=: ]+(?:of )?(\d+(?:\.\d+)?)", search.clue.text)
    for edit in (edit for edit in edits if _TIMEOUT.match(edit.setting)):
        amounts = [amount for amount in _amounts(edit.code) if amount not in _amounts(edit.counterpart)]
        # A bare number in the hundreds is of milliseconds.
        is_short = any(0 < amount <= SHORT_SECONDS or 100 <= amount <= 1000 * SHORT_SECONDS for amount in amounts)
        unit_slipped = re.search(r"(?i)\bseconds?\b|\* ?1_?000", edit.counterpart) and not re.search(
            r"(?i)\bseconds?\b|\* ?1_?000|\d{3}", edit.code
        )
        is_new = not _amounts(edit.counterpart)
        if unit_slipped or _growth(edit) <= 1 / FACTOR or (is_new and is_short):
            scaled = (round(amount * scale, 6) for amount in amounts for scale in (1e-3, 1, 1e3))
            fits = not (stated and amounts) or float(stated[1]) in scaled
            share = 1.0 if fits and not search.is_elsewhere(edit) else DOUBTFUL
            yield Tie(edit, SHORT_TIMEOUT * share, "It shortens a timeout.")


def _growing(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    """Return the edits that add to a collection which outlives the request, and which nothing empties."""
    for edit in edits:
        function, grows = search.function_of(edit), _GROWS.search(edit.code)
        if not (function and grows) or _GROWS.search(edit.counterpart):
            continue
        name, body = grows[1], search.code.lines_of(function)
        others = "\n".join(line for line in search.code.sources[edit.path] if line not in body)
        local = re.search(rf"(?<![\w.]){name}\b(?:: [^=\n]+)? :?= (?!append)|\bvar {name}\b", "\n".join(body))
        declared = re.search(rf"\b{name}\b.*(?:{_COLLECTION})", others)
        emptying = rf"{name}\.(?:pop|clear|delete|remove|shift|splice)|del(?:ete\(| )[\w.]*{name}|{name}.*max"
        if declared and not local and not re.search(emptying, "\n".join([others, *body])):
            yield Tie(edit, KEEPS_GROWING, "It adds to a collection that nothing empties.")


def _leaving_early(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    for edit in edits:
        function = search.function_of(edit)
        if function and not edit.counterpart and re.search(r"\b(?:return|raise|throw|continue)\b", edit.code):
            lines = search.code.sources[edit.path]
            before, after = "\n".join(lines[function.first : edit.line]), "\n".join(lines[edit.line : function.last])
            taken = re.search(r"(?i)conn|acquire|begin|open|query", before) and not _RELEASE.search(before)
            failed = "err != nil" in "".join(edit.above[:1])  # in which case nothing was taken
            if taken and _RELEASE.search(after) and "finally" not in after and not failed:
                yield Tie(edit, SKIPS_A_RELEASE, "It leaves a function before a resource is released.")


_FINDERS = {Mechanism.TIMEOUT: _short_timeouts, Mechanism.MEMORY: _growing, Mechanism.CONNECTIONS: _leaving_early}
