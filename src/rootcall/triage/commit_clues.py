"""What went wrong after a release and not before it, in the terms that a diff can be searched for."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from statistics import quantiles

from rootcall.core.diagnosis import Citation, Fact
from rootcall.logs import Level, Record, meaning_of
from rootcall.logs.frames import Frame, parse_frames
from rootcall.logs.numbers import Measure, readings_in
from rootcall.logs.records import SERVER_ERROR
from rootcall.logs.survey import time_of
from rootcall.triage.commit_mechanisms import Mechanism, mechanisms_in
from rootcall.triage.commit_text import COMMON, stem, word, words_in
from rootcall.triage.log_errors import cite

EARLY_SECONDS = 30.0  # a release is often recorded a little after its first instance has started
PROMPT_SECONDS = 600.0  # trouble that starts later than this after a release is less surely its doing
GROWTH = 10.0  # times its earlier rate, for an error that was there before to count
SLOWER = 2.5  # times
SURGE = 2.5  # times the requests, which would strain any release
FEWEST_TIMINGS = 3
MOST_CLUES = 8
MOST_SAMPLED = 2000  # records that are searched for the words of normal running
LONGEST_TEXT = 1000  # characters

# What is left of a clue's weight if…
LATE = 0.8  # it began long after the release
OLD = 0.75  # it was there before, though far rarer
MINOR = 0.6  # it is a warning, or rare, beside other errors
SIDE_EFFECT = 0.45  # it has no exception of its own, and something outside is failing

# How much a word of an error says.
TELLING, NUMBER, PLAIN = 0.7, 0.4, 0.2
FAMILIAR = 0.45  # what is left if the service logged the word before the release too


class Nature(Enum):
    BUG = auto()  # its own code failed, so the trace points at the fault
    STRAIN = auto()  # something ran out or was slow, and the trace may be only a victim's
    OUTSIDE = auto()  # something else failed, and the trace only shows who called it
    REQUESTS = auto()  # an endpoint fails or is slow, and nothing says why


@dataclass(frozen=True)
class Clue:
    nature: Nature
    citations: tuple[Citation, ...]
    text: str = ""
    frames: tuple[Frame, ...] = ()
    words: dict[str, tuple[str, float]] = field(default_factory=dict)
    """For each, as `word` spells it: how it was written, and how much it says."""
    mechanisms: frozenset[Mechanism] = frozenset()
    endpoint: str = ""
    status: int = 0
    own: bool = True
    """Whether the released component logged it, and not a neighbour."""
    weight: float = 1.0
    record: Record | None = None


_BUG = re.compile(
    r"\b(?:Type|Key|Attribute|Index|Name|Reference|Range|Syntax|ZeroDivision|UnboundLocal|NoMethod|Import)Error\b"
    r"|NullPointer|NullReference|ClassCast|OutOfBounds|NumberFormat|NoSuchMethod|runtime error|interface conversion"
)
_STATUS = r"\b(?:status\w*|code|HTTP\S*|returned|answered|responded|with)\W{0,3}"
_REJECTED = re.compile(rf"(?i:{_STATUS})4(?:0[045]|1[05]|22)\b|\b4(?:0[045]|22) [A-Z]")
_OUTSIDE = re.compile(
    r"(?i)ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|socket hang up|connection (?:refused|reset|closed|error)|timed? ?out\b"
    r"|deadline exceeded|unavailable|unreachable|bad gateway|no such host|circuit|broken pipe|no space left|certificate"
    rf"|{_STATUS}(?:5\d\d|401|403)\b|\b5\d\d Server Error"
)
_ENVIRONMENT = ("disk", "clock", "certificate", "credentials", "read_only", "rate_limit")
_STRAINS = {Mechanism.CONNECTIONS, Mechanism.MEMORY, Mechanism.SLOW, Mechanism.LOCKS}
_QUOTED = re.compile(r"(?<!\w)['\"`‘“]([\w./:-]{2,80})['\"`’”]")  # noqa: RUF001
_TERM = re.compile(r"\w+(?:[.-]\w+)*", re.ASCII)
_PATH = re.compile(r"(?=(/[A-Za-z][\w-]*/[A-Za-z][\w-]*))")
_NAMED = re.compile(r"(?i)\b(?:column|table|relation|field|key|property|variable|module|attribute|host|lookup):? (\w+)")
_SHAPED = re.compile(r"[a-z][A-Z]|[A-Za-z\d][_.-][A-Za-z]")
_ENDPOINT = re.compile(r"(?:\b(GET|POST|PUT|PATCH|DELETE) |(?<![\w/.:]))(/[A-Za-z][\w/{}:*<>-]*)")
_VARYING = re.compile(r"\S*\d\S*|(?<==)[^\s\"]+")


def clues_in(
    records: Sequence[Record], earlier: Sequence[Record], component: str, released: float, names: Collection[str]
) -> list[Clue]:
    """Return what is new in some services' records since a component was released, the weightiest first.

    `earlier` are from a known-good period, and `names` are the components' own, which say nothing about a diff."""
    start = released - EARLY_SECONDS
    before = [*earlier, *(record for record in records if time_of(record) < start)]
    after = [record for record in records if time_of(record) >= start]
    sample = before[:: len(before) // MOST_SAMPLED + 1]
    familiar = frozenset[str]().union(*(words_in(record.text[:LONGEST_TEXT]) for record in sample))
    groups = list(_new_errors(before, after, start))
    most = max((len(group) for group, _ in groups if group[0].level >= Level.ERROR), default=0)
    clues = []
    for group, weight in groups:
        first = group[0]
        minor = len(group) * GROWTH < most or len(group) == 1 or (most and first.level < Level.ERROR)
        weight *= (MINOR if minor and first.level < Level.FATAL else 1.0) * _promptness(time_of(first), released)
        clue = _clue(group, familiar, {word(name) for name in names})
        clues.append(replace(clue, weight=weight, own=first.service == component))
    clues += _slower(before, after, component, released)
    outage = any(clue.nature is Nature.OUTSIDE and clue.own and clue.weight > MINOR for clue in clues)
    surge = _request_rate(after) > SURGE * _request_rate(before[len(earlier) :]) > 0
    explained = any(clue.nature is Nature.BUG and clue.frames and clue.weight > MINOR for clue in clues)
    for at, clue in enumerate(clues):
        strained = clue.nature is Nature.STRAIN or Mechanism.SLOW in clue.mechanisms
        follows = outage and clue.nature is not Nature.OUTSIDE and not (clue.nature is Nature.BUG and clue.frames)
        if follows or (surge and strained) or (explained and clue.nature is Nature.REQUESTS):
            clues[at] = replace(clue, weight=clue.weight * SIDE_EFFECT)
    return sorted(clues, key=lambda clue: (-clue.weight, not clue.frames))[:MOST_CLUES]


def clue_of_fact(fact: Fact, cause: str | None, names: Collection[str], *, is_finding: bool) -> Clue:
    """Return what a series or a check shows. Only a check's words are the system's own."""
    words = _words(fact.text, frozenset(), {word(name) for name in names}) if is_finding else {}
    endpoint = _endpoint_in(" ".join([fact.text, *(citation.quote for citation in fact.citations)]))
    mechanisms = mechanisms_in(f"{cause or ''} {fact.text}")
    nature = Nature.BUG if is_finding and not mechanisms else Nature.REQUESTS
    return Clue(nature, fact.citations, fact.text, words=words, mechanisms=mechanisms, endpoint=endpoint)


def _promptness(began: float, released: float) -> float:
    return 1.0 if began - released <= PROMPT_SECONDS else LATE


def _request_rate(records: Sequence[Record]) -> float:
    times = [time_of(record) for record in records if record.access]
    return len(times) / max(times[-1] - times[0], 1.0) if len(times) > GROWTH else 0.0


def _frames(record: Record) -> tuple[Frame, ...]:
    return parse_frames(record.stack) if record.stack else ()


def _identities(record: Record) -> list[Hashable]:
    """Return what makes two errors the same one: where it was raised, or else what it says."""
    said = record.exceptions[0][1] if record.exceptions else record.text
    wording = record.key if record.access else " ".join(_VARYING.sub("", said[:LONGEST_TEXT]).split()[:20])
    own = next((frame for frame in _frames(record) if not frame.installed), None)
    kind = record.exceptions[0][0] if record.exceptions else ""
    return [*([(record.service, kind, stem(own.path), own.function)] if own else []), (record.service, wording)]


def _errors(records: Iterable[Record]) -> Iterator[Record]:
    return (
        row for row in records if row.level >= Level.WARNING or row.stack or (row.access and row.access.status >= 400)
    )


def _new_errors(
    before: Sequence[Record], after: Sequence[Record], start: float
) -> Iterator[tuple[list[Record], float]]:
    seen: dict[Hashable, list[float]] = defaultdict(list)
    for record in _errors(before):
        for identity in _identities(record):
            seen[identity].append(time_of(record))
    groups: dict[Hashable, list[Record]] = defaultdict(list)
    for record in _errors(after):
        groups[_identities(record)[0]].append(record)
    for group in groups.values():
        times = max((seen[identity] for identity in _identities(group[0])), key=len)
        rate = len(group) / max(time_of(after[-1]) - start, 1.0)
        if not times:
            yield group, 1.0
        elif rate >= GROWTH * len(times) / max(start - min(times), EARLY_SECONDS) and len(group) >= GROWTH:
            yield group, OLD


def _clue(group: Sequence[Record], familiar: frozenset[str], names: Collection[str]) -> Clue:
    first, last = group[0], group[-1]
    said, meaning = _said(first), meaning_of(first)
    text = f"{first.text[:LONGEST_TEXT]} {said}"
    mechanisms = mechanisms_in(
        f"{meaning.signature.cause if meaning and meaning.signature.cause != 'delay' else ''} {text}"
    )
    if _BUG.search(said) or (_REJECTED.search(said) and not first.access):
        nature, mechanisms = Nature.BUG, mechanisms - _STRAINS - {Mechanism.TIMEOUT}
    elif mechanisms & _STRAINS:
        nature = Nature.STRAIN
    elif first.access and not meaning and not _has_error(first):
        nature = Nature.REQUESTS
    elif (meaning and (not meaning.own or meaning.signature.name in _ENVIRONMENT)) or _OUTSIDE.search(said):
        nature = Nature.OUTSIDE
    else:
        nature = Nature.BUG
    # What differs from one record to the next is an id or a user's input, and not in the code.
    steady = _words(_said(last), familiar, names)
    words = {key: value for key, value in _words(said, familiar, names).items() if key in steady or not key.isdecimal()}
    endpoint = first.access.endpoint if first.access else _endpoint_in(_request_of(first))
    status = first.access.status if first.access else 0
    words = words if nature is not Nature.REQUESTS or status < SERVER_ERROR else {}
    frames = _frames(first) or _logged_at(first)
    return Clue(nature, (cite(first),), text, frames, words, mechanisms, endpoint, status, record=first)


def _has_error(record: Record) -> bool:
    return any(record.fields.get(key) for key in ("error", "err", "error.message", "err.message"))


def _said(record: Record) -> str:
    """Return an error's own words: those of its exceptions, with the lines that follow the first, or its message."""
    if not record.exceptions:
        more = [] if _frames(record) else record.stack.split("\n")[:3]
        return " ".join([record.text, *more, *([record.access.endpoint] if record.access else [])])[:LONGEST_TEXT]
    name, innermost = record.exceptions[0]
    following = record.stack.partition(innermost)[2].split("\n")[1:3]
    details = [line for line in following if not (parse_frames(line) or line.startswith(("goroutine", "[sig")))]
    messages = [line.removeprefix(kind) for kind, line in record.exceptions]
    return " ".join([name.rpartition(".")[2], *messages, *details])[:LONGEST_TEXT]


def _request_of(record: Record) -> str:
    path = next(filter(None, map(record.fields.get, ("route", "path", "url", "endpoint", "req.url"))), None)
    return f"{record.fields.get('method', '')} {path}" if path else record.text[:LONGEST_TEXT].partition(" … ")[0]


def _endpoint_in(text: str) -> str:
    match = _ENDPOINT.search(text)
    return f"{match[1] or ''} {match[2]}".strip() if match else ""


def _logged_at(record: Record) -> tuple[Frame, ...]:
    """Return the logging statement's own place, if the line gives it. It stands for its function alone."""
    where = str(record.fields.get("caller") or record.fields.get("source") or record.text[:LONGEST_TEXT])
    match = re.search(r"([\w/.-]+\.(?:go|py|js|ts|rb)):(\d{1,6})\b", where)
    return (Frame(match[1], int(match[2]), "", match[0]),) if match else ()


def _words(text: str, familiar: frozenset[str], names: Collection[str]) -> dict[str, tuple[str, float]]:
    text = re.sub(r"\b[\w.]+=(?=\S)|\[redacted:\w+\]", " ", text)  # the names of a log's fields
    singled_out = {*_QUOTED.findall(text), *_NAMED.findall(text), *_PATH.findall(text)}
    singled_out |= {quoted.rpartition(".")[2] for quoted in singled_out}
    found: dict[str, tuple[str, float]] = {}
    terms = _TERM.findall(text)
    for term in (*terms, *(part for whole in terms for part in whole.split(".")), *sorted(singled_out)):
        key = word(term)
        if len(key) < 3 or key in COMMON or key in names or term.endswith(("Error", "Exception")):
            continue
        if key.isdecimal():
            says = NUMBER if term in terms else 0.0
        else:
            says = TELLING if term in singled_out or _SHAPED.search(term) else PLAIN
        says *= FAMILIAR if key in familiar else 1.0
        if says > found.get(key, ("", 0.0))[1]:
            found[key] = (term, says)
    return found


def _slower(before: Sequence[Record], after: Sequence[Record], component: str, released: float) -> Iterator[Clue]:
    """Return a clue for each endpoint or logged step that takes much longer than it did."""
    was, now = _timings(before), _timings(after)
    judged = [key for key in now if min(len(now[key]), len(was.get(key, ()))) >= FEWEST_TIMINGS]
    usual = {key: _upper_quartile(was[key]) for key in judged}
    slow = [key for key in judged if _upper_quartile(now[key]) > SLOWER * usual[key] > 0]
    for key in slow:
        first = next(record for record, seconds in now[key] if seconds > SLOWER * usual[key])
        worst, _ = max(now[key], key=lambda pair: pair[1])
        # If every endpoint is slow, none of them is singled out.
        shared = sum(other[0] == key[0] for other in slow) >= max(3, sum(other[0] == key[0] for other in judged) - 1)
        yield Clue(
            Nature.REQUESTS,
            (cite(worst),),
            "" if shared else worst.text,
            mechanisms=frozenset([Mechanism.SLOW]),
            endpoint="" if shared or not worst.access else worst.access.endpoint,
            own=worst.service == component,
            weight=_promptness(time_of(first), released),
            record=worst,
        )


def _timings(records: Sequence[Record]) -> dict[tuple[str, str], list[tuple[Record, float]]]:
    found = defaultdict(list)
    for record in records[:: len(records) // (10 * MOST_SAMPLED) + 1]:
        times = (value for gauge, value in readings_in(record) if gauge.measure is Measure.DURATION)
        if (seconds := next(times, None)) is not None:
            found[record.service, record.access.endpoint if record.access else record.key].append((record, seconds))
    return found


def _upper_quartile(timings: Sequence[tuple[Record, float]]) -> float:
    return quantiles((seconds for _, seconds in timings), method="inclusive")[-1]
