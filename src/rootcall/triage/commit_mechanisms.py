"""The edits that are known to cause each kind of trouble, for faults whose trace, if there is one, is a victim's."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from enum import Enum, StrEnum, auto
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from rootcall.triage.commit_edits import Edit
from rootcall.triage.commit_text import indent_of, is_manifest, only_observes


class Mechanism(Enum):
    """Each value finds the mechanism in an error, a fact or a cause's label."""

    TIMEOUT = r"time[d ]*out|deadline exceeded|ETIMEDOUT|aborted"
    CONNECTIONS = (
        r"pool_exhausted|connection_exhaustion|QueuePool|pool\b.{0,30}(?:exhaust|time[d ]*out|full)|EMFILE"
        r"|connection is not available|too many (?:open files|conn|clients)|(?:acquir|waiting for).{0,20}conn"
    )
    MEMORY = r"memory|\bheap\b|OOM(?:Kill|\b)|\brss\b|GC overhead"
    SLOW = r"slow|^delay|cpu_saturation|latency|statement timeout|WORKER TIMEOUT|event loop|\bcpu\b|\bp9[059]\b"
    LOCKS = r"lock_contention|deadlock|lock wait|lock timeout|database is locked"
    RACE = r"concurrent map|ConcurrentModification|data race|changed size during"
    TOO_MANY_CALLS = r"rate_limited|too many requests|rate.?limit|throttl"
    TLS = r"tls_failure|unknown authority|self.signed|handshake|wrong.version.number|local issuer|PKIX"
    CREDENTIALS = r"bad_credentials|unauthori[sz]ed|authentication failed|invalid (?:signature|audience|issuer)"
    NULL = r"NoneType|NullPointer|NullReference|is null|nil pointer|nil map|of (?:undefined|null)|for nil\b"
    RUNTIME = r"No module named|cannot import name|Cannot find module|UnsupportedClassVersion|no such file|ENOENT"


class How(StrEnum):
    ADDS = auto()
    REMOVES = auto()
    LOWERS = auto()
    RAISES = auto()
    CHANGES = auto()
    REPEATS = auto()


class Rule(NamedTuple):
    """A row of `commit_rules.toml`."""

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

    table = tomllib.loads(files(__package__).joinpath("commit_rules.toml").read_text(encoding="utf-8"))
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


_LOOP = re.compile(r"\s*(?:for\b|while\b|foreach\b)|.*\.(?:forEach|map|each)\b")
_AMOUNT = re.compile(
    r"(?i)(?:(seconds|millis|minutes)\w*\()?(?<![a-wyz\d.])(\d[\d_]*(?:\.\d+)?)(?: ?\* ?(\d+))?"
    r"(?: ?\* ?time\.|, ?TimeUnit\.)?([a-z]*)"
)
_SCALES = {"ms": 1e-3, "milli": 1e-3, "min": 60.0, "hour": 3600.0, "gi": 1024.0, "g": 1024.0}


def mechanisms_in(text: str) -> frozenset[Mechanism]:
    return frozenset(mechanism for mechanism in Mechanism if re.search(mechanism.value, text.strip(), re.IGNORECASE))


def matching(rule: Rule, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Return those of one commit's edits that do what a rule describes."""
    edits = [edit for edit in edits if not (only_observes(edit.code) or is_manifest(edit.path) or edit.renames)]
    if any(edit.added and rule.unless.search(edit.code) for edit in edits):
        return
    found = [
        edit for edit in edits if rule.lines.search(setting_of(edit)) and not edit.code.startswith(("import ", "from "))
    ]
    added, removed = [edit for edit in found if edit.added], [edit for edit in found if not edit.added]
    match rule.how:
        case How.ADDS if len(added) > len(removed):
            yield from added
        case How.REMOVES if len(removed) > len(added):
            yield from removed
        case How.LOWERS | How.RAISES:
            for edit in added:
                changed = [
                    (old, new)
                    for old, new in zip(*map(_amounts, (edit.counterpart, edit.code)), strict=False)
                    if old != new
                ]
                if changed and (changed[0][1] < changed[0][0]) == (rule.how is How.LOWERS):
                    yield edit
        case How.CHANGES:
            yield from (edit for edit in found if edit.counterpart or not edit.added)
        case How.REPEATS if sum(map(_in_loop, added)) > sum(map(_in_loop, removed)):
            yield from filter(_in_loop, added)


def is_way_back(edit: Edit) -> bool:
    """Whether a line of a migration is in the part that undoes it, which has not run."""
    marks = (
        re.search(r"(?i)def (up|down)|\+(?:goose|migrate) (up|down)|exports\.(up|down)", line) for line in edit.above
    )
    nearest = next(filter(None, marks), None)
    return ".down." in edit.path or bool(nearest and nearest[nearest.lastindex or 0].lower() == "down")


def setting_of(edit: Edit) -> str:
    """Return a line with its name, if that is on the line before, as in a container's environment."""
    return f"{''.join(edit.above[:1]).strip()} {edit.code}" if edit.code.startswith("value:") else edit.code


def _amounts(code: str) -> list[float]:
    amounts = []
    for before, number, factor, after in _AMOUNT.findall(code):
        unit = (before or after).lower()
        scale = next((scale for start, scale in _SCALES.items() if unit.startswith(start)), 1.0)
        amounts.append(float(number.replace("_", "")) * float(factor or 1) * scale)
    return amounts


def _in_loop(edit: Edit) -> bool:
    if re.search(r"\(.*\) for \w+ in |\.(?:forEach|map)\(.*(?:=>|->).*\(", edit.code):
        return True
    depth = indent_of(edit.hunk.lines[edit.index][1:])
    for line in edit.above:
        if line.strip() and indent_of(line) < depth:
            if _LOOP.match(line):
                return True
            depth = indent_of(line)
    return False
