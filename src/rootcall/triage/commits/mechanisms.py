"""Ties a commit to a failure by the kind of edit, where the stack trace is missing or only shows a victim.

Most rules are rows of `rules.toml`, by mechanism, and of `errors.toml`, by what an error says.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import rtoml

from rootcall.core.diffs import Revision
from rootcall.triage.commits.amounts import amounts_in, growth, seconds_in
from rootcall.triage.commits.clues import Mechanism
from rootcall.triage.commits.edits import Edit, Effect
from rootcall.triage.commits.text import indent_of, is_code, is_manifest, only_observes
from rootcall.triage.commits.ties import DOUBTFUL, Search, Tie

KEEPS_GROWING = 0.65
SKIPS_A_RELEASE = 0.65
SHORT_TIMEOUT = 0.65
SHORT_SECONDS = 1.0
TINY_TIMEOUT, TINY_SECONDS = 0.8, 0.1
LIMIT_THAT_WAS_HIT, TIGHT_LIMIT, NEW_LIMIT = 0.8, 0.58, 0.9
# Multipliers for an edit that slows, or that holds connections, when all that is seen is a timeout.
BEHIND_A_TIMEOUT = {Mechanism.SLOW: 0.92, Mechanism.CONNECTIONS: 0.78}
BEHIND_A_LATER_ONE = {Mechanism.SLOW: 0.8, Mechanism.CONNECTIONS: 0.85}  # slow code is slow at once; a leak takes time
MERELY_TUNED = 0.8  # the multiplier for a limit that moved only a little
OWN_CLIENT = 0.62
FACTOR = 2.0  # a number that changed by less was only tuned


class How(StrEnum):
    ADDS = auto()
    REMOVES = auto()
    LOWERS = auto()
    RAISES = auto()
    CHANGES = auto()
    REPEATS = auto()
    UNSETS = auto()


class Rule(NamedTuple):
    how: How
    lines: re.Pattern[str]
    unless: re.Pattern[str]
    strength: float
    does: str


def _any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _rows(name: str) -> list[dict[str, Any]]:
    return list(rtoml.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))["rule"])


@cache
def mechanism_rules() -> list[tuple[Mechanism, Rule]]:
    return [
        (
            Mechanism[row["mechanism"].upper()],
            Rule(How(row["how"]), _any_of(row["lines"]), _any_of(row.get("unless", ())), row["strength"], row["does"]),
        )
        for row in _rows("rules.toml")
    ]


@cache
def error_rules() -> list[tuple[re.Pattern[str], Rule]]:
    return [
        (_any_of(row["says"]), Rule(how, _any_of(row[how]), _any_of(()), row["strength"], row["does"]))
        for row in _rows("errors.toml")
        for how in How
        if how in row
    ]


_LOOP = re.compile(r"(?!.*(?i:attempt|retr|tries))(?:\s*(?:for|while|foreach)\b|.*\.(?:forEach|map|each)\b)")
_LIMIT = re.compile(
    r"(?!.*(?:LIMIT \d|(?i:page|timeout|retr|idle)))(?i:.*(?:limit|max|size|capacity|length|queue|char\())"
)
_TIMEOUT = re.compile(
    r"(?i)^(?!.*(?:idle|shutdown|grace|session|health|probe|keep.?alive|^set_?timeout\())(?=.*(?:timeout|deadline))"
)
_GROWS = re.compile(
    r"(\w+)(?:(?:\[.+\])?\.(?:append|push|add|put\w*|set|setdefault|extend|Store|computeIfAbsent)\("
    r"|\[.+\] ?= | = append\()"
)
_COLLECTION = r"\{\}|\[\]|map\[|\b(?:\w*dict|list|set|deque)\(|Map\b|new \w*(?:Set|List|Array|Queue)"
_CLIENT = re.compile(
    r"(?:create_engine|sql\.Open|(?:create|[nN]ew)\w*(?:Pool|Client)"
    r"|new \w*(?:Pool|Client|Redis|Agent|Producer|DataSource)"
    r"|PoolExecutor|ClientSession|AsyncClient|MongoClient|redis\.Redis|grpc\.Dial)\(|http\.Transport\{"
)
_EXIT = re.compile(r"\b(?:return|raise|throw|continue)\b")
_RELEASE = re.compile(r"(?i)\.(?:close|release|putconn|rollback|commit|r?unlock)\(")


def by_mechanism(search: Search) -> Iterator[Tie]:
    clue = search.clue
    weights = dict.fromkeys(clue.mechanisms if clue.own else clue.mechanisms & {Mechanism.SLOW}, 1.0)
    if Mechanism.TIMEOUT in clue.mechanisms:
        behind = BEHIND_A_TIMEOUT if clue.sudden else BEHIND_A_LATER_ONE
        weights = (behind if clue.own else {Mechanism.SLOW: BEHIND_A_TIMEOUT[Mechanism.SLOW]}) | weights
    statements = [f"at: {search.code.text_at(place)}" for place in search.traced[:1]]
    failure = "\n".join([clue.text or f"status: {clue.status}", *statements])
    rules = [(mechanism, rule) for mechanism, rule in mechanism_rules() if mechanism in weights]
    said = [rule for says, rule in error_rules() if clue.own and says.search(failure)]
    commits: dict[Revision, list[Edit]] = defaultdict(list)
    for edit in search.edits if weights or said else ():
        is_dependency = is_manifest(edit.path) and not re.search(r"[\"' ]-(?:-|X)\w", edit.code)  # and no option
        if not (only_observes(edit.code) or is_dependency or edit.code.startswith(("import ", "from "))):
            commits[edit.revision].append(edit)
    for edits in commits.values():
        for mechanism, rule in rules:
            for edit in _matching(rule, edits):
                share = DOUBTFUL if mechanism is Mechanism.SLOW and search.is_elsewhere(edit) else 1.0
                share *= MERELY_TUNED if edit.effect is Effect.TUNES else 1.0
                yield Tie(edit, rule.strength * weights[mechanism] * share, f"It {rule.does}.")
        for rule in said:
            for edit in _matching(rule, edits):
                function = search.function_of(edit)
                is_aside = function and not function.constructs and search.is_elsewhere(edit)
                yield Tie(edit, rule.strength * (DOUBTFUL if is_aside else 1.0), f"It {rule.does}.")
        for mechanism, find in _FINDERS:
            if mechanism in weights:
                ties = find(search, [edit for edit in edits if edit.added and not edit.refactors])
                yield from (replace(tie, strength=tie.strength * weights[mechanism]) for tie in ties)


def _matching(rule: Rule, edits: Sequence[Edit]) -> list[Edit]:
    """Return those of one commit's edits that do what a rule describes."""
    if any(edit.added and rule.unless.search(edit.code) for edit in edits):
        return []
    is_counted = rule.how in (How.ADDS, How.REMOVES, How.REPEATS)
    found = [edit for edit in edits if rule.lines.search(edit.setting if is_counted else edit.options)]
    if rule.how is How.REPEATS:
        found = list(filter(_in_loop, found))
    added, removed = [edit for edit in found if edit.added], [edit for edit in found if not edit.added]
    gained = sum(len(rule.lines.findall(edit.setting)) * (1 if edit.added else -1) for edit in found)
    match rule.how:
        case How.ADDS | How.REPEATS:
            return [edit for edit in added if not edit.refactors] if gained > 0 else []
        case How.REMOVES:
            return removed if gained < 0 else []
        case How.LOWERS:
            return [edit for edit in added if _growth(edit) <= 1 / FACTOR]
        case How.RAISES:
            return [edit for edit in added if _growth(edit) >= FACTOR]
        case How.UNSETS:
            kept = {edit.defines or edit.code.partition("(")[0] for edit in edits if edit.added}
            return [
                edit
                for edit in removed
                if (edit.defines or edit.code.partition("(")[0]) not in kept and not edit.refactors
            ]
        case How.CHANGES:
            return [
                edit
                for edit in found
                if edit.effect.value > Effect.TUNES.value and edit.added == bool(edit.counterpart)
            ]


def _growth(edit: Edit) -> float:
    return growth(amounts_in(edit.counterpart), amounts_in(edit.code))


def _in_loop(edit: Edit) -> bool:
    """Return whether an edit is inside a loop. A retry loop does not count, since it usually runs once."""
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
    stated = re.search(r"(?i)time(?:out|d out)[=: ]+(?:of |after )?(\d+(?:\.\d+)?)", search.clue.text)
    for edit in (edit for edit in edits if _TIMEOUT.match(edit.options)):
        name = edit.setting.removesuffix(edit.code)
        was, now = (seconds_in(name + code, edit.path) for code in (edit.counterpart, edit.code))
        amounts = [amount for amount in now if amount not in was]
        is_said = bool(stated and any(float(stated[1]) in (round(new, 6), round(new * 1000, 3)) for new in amounts))
        is_new = len(now) > len(was) and any(0 < amount <= SHORT_SECONDS for amount in amounts)
        if is_new or growth(was, now) <= 1 / FACTOR or (len(was) == len(now) and _is_cut(edit)):
            fits = is_said or not (stated and amounts)
            share = 1.0 if fits and not search.is_elsewhere(edit) else DOUBTFUL
            is_drastic = any(0 < amount <= TINY_SECONDS for amount in amounts) or (_is_cut(edit) and is_code(edit.path))
            yield Tie(edit, (TINY_TIMEOUT if is_drastic else SHORT_TIMEOUT) * share, "It shortens a timeout.")


def _is_cut(edit: Edit) -> bool:
    """Return whether a timeout lost the factor that gave it its unit or, where no unit is known, is a far smaller
    number."""
    unit = r"\* ?(?:1_?000\b|time\.Second)"
    if re.search(unit, edit.counterpart):
        return not re.search(rf"{unit}|\d{{3}}|time\.(?!Duration)", edit.code)
    return not is_code(edit.path) and _growth(edit) <= 1 / FACTOR


def _tight_limits(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    """Return the limits that were lowered or are new. One whose value the error gives is the one that was hit."""
    stated = set(amounts_in(search.clue.said))
    for edit in (edit for edit in edits if _LIMIT.match(edit.setting)):
        amounts = set(amounts_in(edit.code)) - set(amounts_in(edit.counterpart)) - {0, 1}
        is_new = len(amounts_in(edit.code)) > len(amounts_in(edit.counterpart))
        if amounts & stated and (is_new or _growth(edit) < 1):
            yield Tie(edit, LIMIT_THAT_WAS_HIT, "It set the limit that the new error gives.")
        elif amounts and (is_new or _growth(edit) <= 1 / FACTOR):
            yield Tie(edit, TIGHT_LIMIT * (NEW_LIMIT if is_new else 1.0), "It tightens a limit.")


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
        if function and _EXIT.search(edit.code) and (not edit.counterpart or _gains_exits(edit)):
            before = "\n".join([edit.code, *search.code.in_scope(function, edit.line)])
            after = "\n".join(search.code.sources[edit.path][edit.line : function.last])
            taken = re.search(r"(?i)conn|acquire|begin|open|query|lock\(", before) and not _RELEASE.search(before)
            failed = "err != nil" in "".join(edit.above[:1])  # in which case nothing was taken
            if taken and _RELEASE.search(after) and "finally" not in after and not failed:
                yield Tie(edit, SKIPS_A_RELEASE, "It leaves a function before a resource is released.")


def _gains_exits(edit: Edit) -> bool:
    signs = [line[0] for line in edit.hunk.lines if _EXIT.search(line)]
    return signs.count("+") > signs.count("-")


def _releasing_less(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    """Tie the edits that moved a resource's release under a condition, or out of a `finally` or a `defer`."""
    for hunk, edit in {edit.hunk: edit for edit in reversed(edits)}.items():
        was, now = (_sure_releases([line[1:] for line in hunk.lines if line[0] != other]) for other in "+-")
        if now < was and any(line[0] == "+" and _RELEASE.search(line) for line in hunk.lines):
            yield Tie(edit, SKIPS_A_RELEASE, "It releases a resource on only some paths.")


def _sure_releases(lines: Sequence[str]) -> int:
    """Count the releases that happen however their function ends."""
    count = sum(bool(re.match(r"\s*(?:try ?\(|(?:async )?with )", line)) for line in lines)
    for at, line in ((at, line) for at, line in enumerate(lines) if _RELEASE.search(line)):
        outer = next(
            (above for above in reversed(lines[:at]) if above.strip() and indent_of(above) < indent_of(line)), ""
        )
        is_conditional = re.match(r"\W*(?:if|else)\b(?!.*(?:!= n|is not None))", outer)
        count += bool(re.search(r"\b(?:defer|finally)\b", outer + line) and not is_conditional)
    return count


def _clients_per_call(search: Search, edits: Sequence[Edit]) -> Iterator[Tie]:
    for edit in edits:
        function = search.function_of(edit)
        if function and not function.constructs and _CLIENT.search(edit.code) and not _CLIENT.search(edit.counterpart):
            body = "\n".join(search.code.lines_of(function))
            if not (_RELEASE.search(body) or re.search(r"\bwith |\btry ?\(|shutdown|@Bean|is None|== null", body)):
                yield Tie(edit, OWN_CLIENT, "It makes a client or a pool at each call.")


_FINDERS = (
    *((mechanism, _clients_per_call) for mechanism in (Mechanism.CONNECTIONS, Mechanism.MEMORY, Mechanism.SLOW)),
    (Mechanism.TIMEOUT, _short_timeouts),
    (Mechanism.LIMIT, _tight_limits),
    (Mechanism.MEMORY, _growing),
    (Mechanism.CONNECTIONS, _leaving_early),
    (Mechanism.CONNECTIONS, _releasing_less),
)
