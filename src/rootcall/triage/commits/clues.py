"""What went wrong after a release and not before it, in the terms that a diff can be searched for."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from statistics import quantiles
from typing import TypeAlias

from rootcall.core.diagnosis import Citation, Fact
from rootcall.logs import Level, Record, meaning_of
from rootcall.logs.frames import Frame, parse_frames
from rootcall.logs.numbers import Measure, readings_in
from rootcall.logs.records import SERVER_ERROR
from rootcall.logs.survey import time_of
from rootcall.triage.commits.text import COMMON, stem, word, words_in
from rootcall.triage.log_errors import cite

EARLY_SECONDS = 30.0  # a release is often recorded a little after its first instance has started
PROMPT_SECONDS = 600.0  # trouble that starts later than this after a release is less surely its doing
SETTLED_SECONDS = 300.0  # by now a release has reached its instances
ROLLED_OUT_SECONDS = 75.0  # trouble that starts sooner than this started with the release
GROWTH = 10.0  # times its earlier rate, for an error that was there before to count
SLOWER = 2.5  # times
LARGER = 1.5  # times, for memory or connections in use
SURGE = 2.5  # times the requests, which would strain any release
FEWEST_READINGS = 3
MOST_CLUES = 10
MOST_GROUPS = 100  # kinds of error that are looked at
MOST_SAMPLED = 2000  # records that are searched for the words of normal running
LONGEST_TEXT = 1000  # characters

# What is left of a clue's weight if…
LATE = 0.85  # it began long after the release
OLD = 0.85  # it was there before, though far rarer
MINOR = 0.6  # it is a warning, or rare, beside other errors
SIDE_EFFECT = 0.45  # it has no exception of its own, and something outside is failing
AFTER_AN_OUTAGE = 0.7  # it has one, which a failed call may have led to

# What is left of the trust in nearness if a bug…
SET_OFF = 0.65  # was set off by something later, such as new data
BAD_INPUT = 0.9  # is a complaint about the data that came in

VICTIM, STRAINED, SLOW_HANDLER = 0.4, 0.7, 0.78

# How much a word of an error says.
TELLING, NUMBER, PLAIN = 0.7, 0.4, 0.2
FAMILIAR = 0.45  # what is left if the service logged the word before the release too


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
    TOO_MANY_CALLS = r"rate_limited|too many requests|rate.?limit|throttl"
    TLS = r"^(?!.*(?:expired|validity check|handshake time)).*(?:tls_failure|unknown authority|self.signed|handshake|wrong.version.number|local issuer|PKIX)"
    CREDENTIALS = r"bad_credentials|unauthori[sz]ed|authentication failed|invalid (?:signature|audience|issuer)"
    LIMIT = (
        r"too (?:large|long|big|many (?!req|open|conn|clients))|larger than|(?<!retries )(?<!deadline )exceed|\b413\b"
        r"|RejectedExecution|TaskRejected|queue (?:is )?full|DataBufferLimit|out of range for|overflow\b(?! \d)"
    )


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
    logged_at: tuple[Frame, ...] = ()
    """The logging statement's own place, if the line gives it."""
    words: dict[str, tuple[str, float]] = field(default_factory=dict)
    """For each, as `word` spells it: how it was written, and how much it says."""
    mechanisms: frozenset[Mechanism] = frozenset()
    endpoint: str = ""
    status: int = 0
    own: bool = True
    """Whether the released component logged it, and not a neighbour."""
    weight: float = 1.0
    record: Record | None = None
    count: int = 0
    said: str = ""
    """The error's own words, without those of the line that logged it."""
    sudden: bool = False
    """Whether it is a bug that began with the release, and so is unlikely to have another cause."""
    trust: float = 1.0
    """What is left of a tie that only finds an edit near it. New input can break old code."""

    @property
    def trace_weight(self) -> float:
        """What its place in the code is worth. Whoever waits for a pool that is empty is only a victim."""
        if Mechanism.CONNECTIONS in self.mechanisms:
            return VICTIM
        if self.nature is Nature.STRAIN:
            return STRAINED
        return SLOW_HANDLER if Mechanism.SLOW in self.mechanisms else 1.0


_BUG = re.compile(
    r"\b(?:Type|Key|Attribute|Index|Name|Reference|Range|Syntax|ZeroDivision|UnboundLocal|NoMethod|Import)Error\b"
    r"|NullPointer|NullReference|ClassCast|OutOfBounds|NumberFormat|NoSuchMethod|runtime error|interface conversion"
)
_STATUS = r"\b(?:status\w*|code|HTTP\S*|returned|answered|responded|with)\W{0,3}"
_REJECTED = re.compile(rf"(?i:{_STATUS})4(?:0[045]|1[05]|22)\b|\b4(?:0[045]|22) [A-Z]")
_OUTSIDE = re.compile(
    r"(?i)ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|socket hang up|connection (?:refused|reset|closed|error)|timed? ?out\b"
    r"|deadline exceeded|unavailable|unreachable|bad gateway|no such host|circuit|broken pipe|no space left|certificate"
    r"|Connect\w*(?:Error|Exception)|Socket\w*Exception|disconnect|connection (?:attempt|lost|terminated)|bad conn"
    r"|unexpected EOF|no ?(?:brokers|healthy|route to|servers?\b)|ServerSelection|overloaded|shutting down|quota"
    rf"|{_STATUS}(?:5(?!00)\d\d|401|403)\b|\b5\d\d Server Error"
)
# These look like bugs: Node's word for a failed call, and a proxy's error page where JSON was expected.
_DISGUISED = re.compile(r"fetch failed|(?:token|character) \(?'?<")
_ABOUT_INPUT = re.compile(
    r"(?i)pars(?:e|ing)|malformed|decod|unmarshal|deserializ|invalid (?:literal|character|syntax|input|date|time|isof)"
    r"|unexpected (?:token|character|end)|NumberFormat|does not match format|could not convert|validation|InvalidOperation"
)
_ENVIRONMENT = ("disk", "clock", "certificate", "credentials", "read_only", "rate_limit")
_STRAINS = {Mechanism.CONNECTIONS, Mechanism.MEMORY, Mechanism.SLOW, Mechanism.LOCKS}
_STATUS_MEANS = {401: "unauthorized", 429: "too many requests", 502: "", 503: "", 504: "timeout"}
_QUOTED = re.compile(r"(?<!\w)['\"`‘“]([\w./:-]{2,80})['\"`’”]")  # noqa: RUF001
_TERM = re.compile(r"\w+(?:[.-]\w+)*", re.ASCII)
_PATH = re.compile(r"(?=(/[A-Za-z][\w-]*/[A-Za-z][\w-]*))")
_NAMED = re.compile(
    r"(?i)\b(?:column|table|relation|field|key|property|variable|module|attribute|type|host|lookup|ENOTFOUND):? (\w+)"
)
_CONSTANT = re.compile(r"(?:[a-z]\.|(?:constant|enum|value|status|state|kind):? )([A-Z]{3,})\b")
_UNTELLING = COMMON | {"req", "request", "res", "response"}
_ABSENT = re.compile(r"(\w+) is not (?:a function|a constructor|defined|iterable)")
_SHAPED = re.compile(r"[a-z][A-Z]|[A-Za-z\d][_.-][A-Za-z]")
_ENDPOINT = re.compile(r"(?:\b(GET|POST|PUT|PATCH|DELETE) |(?<![\w/.:]))(/[A-Za-z][\w/{}:*<>-]*)")
_FIELD_NAME = re.compile(r"\b[\w.]+=(?=\S)|\[redacted:\w+\]")
_VARYING = re.compile(r"\S*\d\S*|(?<==)[^\s\"]+")


def clues_in(
    records: Sequence[Record], earlier: Sequence[Record], component: str, released: float, names: Collection[str]
) -> list[Clue]:
    """Return what is new in some services' records since a component was released.

    `earlier` are from a known-good period, and `names` are the components' own, which say nothing about a diff."""
    start = released - EARLY_SECONDS
    before = [*earlier, *(record for record in records if time_of(record) < start)]
    after = [record for record in records if time_of(record) >= start]
    sample = before[:: len(before) // MOST_SAMPLED + 1]
    familiar = frozenset[str]().union(*(words_in(record.text[:LONGEST_TEXT]) for record in sample))
    groups = sorted(_new_errors(before, after, start), key=lambda pair: -len(pair[0]))[:MOST_GROUPS]
    errors = [group for group, _ in groups if group[0].level >= Level.ERROR and not _is_bare(group[0])]
    most = max((len(group) for group in errors if group[0].service == component), default=0)
    clues = []
    for group, weight in groups:
        first, clue = group[0], _clue(group, familiar, set(map(word, names)))
        is_rare = len(group) == 1 or len(group) * GROWTH < most
        is_minor = (is_rare and first.level < Level.FATAL) or (most and first.level < Level.ERROR and not clue.frames)
        weight *= (MINOR if is_minor else 1.0) * _promptness(time_of(first), released)
        trust, own = _trust(clue, group, released), first.service == component
        sudden = own and clue.nature is Nature.BUG and trust == 1.0 and time_of(first) - released <= ROLLED_OUT_SECONDS
        clues.append(replace(clue, weight=weight, trust=trust, sudden=sudden, own=own))
    was, now = _readings(before), _readings(after)
    clues += [*_slower(was, now, component, released), *_fuller(was, now, component)]
    if _request_rate(after) > SURGE * _request_rate(before[len(earlier) :]) > 0:
        return [replace(clue, weight=clue.weight * SIDE_EFFECT) if _is_strain(clue) else clue for clue in clues]
    return clues


def weighed(clues: Sequence[Clue]) -> list[Clue]:
    """Return the weightiest clues, less what each owes to another: an outage slows requests and fails them."""
    firm = [clue for clue in clues if clue.own and clue.weight > MINOR and clue.record and not _is_bare(clue.record)]
    outages = [clue for clue in firm if clue.nature is Nature.OUTSIDE]
    explained = any(clue.nature is Nature.BUG and any(not frame.installed for frame in clue.frames) for clue in firm)
    strained = any(clue.nature is Nature.STRAIN for clue in firm)

    def share(clue: Clue) -> float:
        beside = [outage for outage in outages if outage.count * FEWEST_READINGS >= clue.count]
        if clue.nature is Nature.STRAIN:  # which causes timeouts of its own
            beside = [outage for outage in beside if Mechanism.TIMEOUT not in outage.mechanisms]
        if beside and clue.nature is not Nature.OUTSIDE:
            return AFTER_AN_OUTAGE if clue.nature is Nature.BUG and clue.frames else SIDE_EFFECT
        is_echo = explained or (strained and clue.status >= SERVER_ERROR)  # the request that a logged error failed
        return SIDE_EFFECT if is_echo and clue.nature is Nature.REQUESTS else 1.0

    clues = [replace(clue, weight=clue.weight * share(clue)) for clue in clues]
    return sorted(clues, key=lambda clue: (-clue.weight, not clue.own, not clue.frames))[:MOST_CLUES]


def mechanisms_in(text: str) -> frozenset[Mechanism]:
    text = _FIELD_NAME.sub("", text).strip()
    found = {mechanism for mechanism in Mechanism if re.search(mechanism.value, text, re.IGNORECASE)}
    return frozenset(found - {Mechanism.TIMEOUT} if Mechanism.CONNECTIONS in found else found)


def _is_strain(clue: Clue) -> bool:
    return bool(clue.mechanisms & {*_STRAINS, Mechanism.TIMEOUT, Mechanism.TOO_MANY_CALLS})


def _is_bare(record: Record) -> bool:
    """Whether it is an access line that says no more than its status."""
    return bool(record.access) and not any(map(record.fields.get, ("error", "err", "error.message", "err.message")))


def clue_of_fact(fact: Fact, cause: str | None, names: Collection[str], *, is_finding: bool) -> Clue:
    """Return what a series or a check shows. Only a check's words are the system's own."""
    words = _words(fact.text, frozenset(), {word(name) for name in names}) if is_finding else {}
    endpoint = _endpoint_in(" ".join([fact.text, *(citation.quote for citation in fact.citations)]))
    mechanisms = mechanisms_in(f"{cause or ''} {fact.text}")
    nature = Nature.BUG if is_finding and not mechanisms else Nature.REQUESTS
    return Clue(
        nature, fact.citations, fact.text, said=fact.text, words=words, mechanisms=mechanisms, endpoint=endpoint
    )


def _promptness(began: float, released: float) -> float:
    return 1.0 if began - released <= PROMPT_SECONDS else LATE


def _trust(clue: Clue, group: Sequence[Record], released: float) -> float:
    """A bug was set off if the release ran well for a time in which, at the present rate, it would have failed often."""
    if clue.nature is not Nature.BUG:
        return 1.0
    began, quiet = time_of(group[0]), time_of(group[0]) - released
    rate = (len(group) - 1) / max(time_of(group[-1]) - began, EARLY_SECONDS)
    is_input = _ABOUT_INPUT.search(clue.said)
    if quiet > (ROLLED_OUT_SECONDS if is_input else SETTLED_SECONDS) and quiet * rate > FEWEST_READINGS * 2:
        return SET_OFF
    return BAD_INPUT if is_input else 1.0


def _request_rate(records: Sequence[Record]) -> float:
    times = [time_of(record) for record in records if record.access]
    return len(times) / max(times[-1] - times[0], 1.0) if len(times) > GROWTH else 0.0


def _frames(record: Record) -> tuple[Frame, ...]:
    """Return the frames of a record's trace, which may be in a field of any name, or have its line breaks escaped."""
    fields = (value for value in record.fields.values() if isinstance(value, str) and "\n" in value)
    escaped = [record.text.replace("\\n", "\n").replace("\\t", "\t")] if "\\n" in record.text else []
    return next(filter(None, map(parse_frames, filter(None, [record.stack, *fields, *escaped]))), ())


def _identities(record: Record) -> list[Hashable]:
    """Return what makes two errors the same one: the function that raised it, or else the file and the words."""
    if _is_bare(record):
        return [(record.service, record.key)]
    said = record.exceptions[0][1] if record.exceptions else record.text
    statuses = re.findall(rf"(?i){_STATUS}([45]\d\d)\b", said[:LONGEST_TEXT])[:1]
    words = [*statuses, *_VARYING.sub("", said[:LONGEST_TEXT]).split()[:20]]
    if not (own := next((frame for frame in _frames(record) if not frame.installed), None)):
        return [(record.service, *words)]
    opening = _QUOTED.sub("", " ".join(words)).split()[:3]
    if not record.exceptions:  # a logger's trace is the same for each error that it reports, whose cause comes last
        opening += _QUOTED.sub("", " ".join(words)).rpartition(": ")[2].split()[:3]
    return [(record.service, own.function, stem(own.path), *opening), (record.service, stem(own.path), *words)]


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
    cause = meaning.signature.cause if meaning and meaning.signature.cause != "delay" else ""
    status = first.access.status if first.access else 0
    mechanisms = mechanisms_in(_STATUS_MEANS.get(status, "") if _is_bare(first) else f"{cause} {text}")
    if _is_bare(first):
        nature = Nature.OUTSIDE if status in _STATUS_MEANS else Nature.REQUESTS
    elif _DISGUISED.search(said):
        nature = Nature.OUTSIDE
    elif _BUG.search(said) or (_REJECTED.search(said) and not first.access):
        nature, mechanisms = Nature.BUG, mechanisms - _STRAINS - {Mechanism.TIMEOUT}
    elif mechanisms & _STRAINS:
        nature = Nature.STRAIN
    elif (meaning and (not meaning.own or meaning.signature.name in _ENVIRONMENT)) or _OUTSIDE.search(said):
        nature = Nature.OUTSIDE
    else:  # a bare 500 may be the service's own answer, and one in an exception is another's
        nature = Nature.OUTSIDE if first.exceptions and re.search(rf"(?i){_STATUS}500\b", said) else Nature.BUG
    # What differs from one record to the next is an id or a user's input, and not in the code.
    steady = _words(_said(last), familiar, names)
    words = {key: value for key, value in _words(said, familiar, names).items() if key in steady or not key.isdecimal()}
    endpoint = first.access.endpoint if first.access else _endpoint_in(_request_of(first))
    if _is_bare(first):
        text, words = "", words if status in (404, 405) else {}
    frames, where = _frames(first), _logged_at(first)
    return Clue(
        nature,
        (cite(first),),
        text,
        frames,
        where,
        words,
        mechanisms,
        endpoint,
        status,
        record=first,
        count=len(group),
        said=said,
    )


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
    """Return the place that a line gives as its own, as in `caller=cart/total.go:42`."""
    where = str(record.fields.get("caller") or record.fields.get("source") or record.text[:LONGEST_TEXT])
    match = re.search(r"([\w/.-]+\.(?:go|py|js|ts|rb)):(\d{1,6})\b", where)
    return (Frame(match[1], int(match[2]), "", match[0]),) if match else ()


def _words(text: str, familiar: frozenset[str], names: Collection[str]) -> dict[str, tuple[str, float]]:
    text = _FIELD_NAME.sub(" ", text)
    singled_out = {*_QUOTED.findall(text), *_NAMED.findall(text), *_CONSTANT.findall(text), *_PATH.findall(text)}
    singled_out |= {*_ABSENT.findall(text)}
    singled_out |= {quoted.rpartition(".")[2] for quoted in singled_out}
    found: dict[str, tuple[str, float]] = {}
    terms = _TERM.findall(text)
    for term in (*terms, *(part for whole in terms for part in whole.split(".")), *sorted(singled_out)):
        key = word(term)
        if len(key) < 3 or key in _UNTELLING or key in names or term.endswith(("Error", "Exception")):
            continue
        if key.isdecimal():
            says = NUMBER if term in terms else 0.0
        else:
            says = TELLING if term in singled_out or _SHAPED.search(term) else PLAIN
        says *= FAMILIAR if key in familiar else 1.0
        if says > found.get(key, ("", 0.0))[1]:
            found[key] = (term, says)
    return found


_Readings: TypeAlias = Mapping[tuple[str, Measure, str], Sequence[tuple[Record, float]]]


def _readings(records: Sequence[Record]) -> _Readings:
    """Return the numbers in records: by service, by what they measure, and by endpoint or statement."""
    found = defaultdict(list)
    for record in records[:: len(records) // (10 * MOST_SAMPLED) + 1]:
        for gauge, value in readings_in(record):
            step = record.access.endpoint if record.access else f"{record.key.partition(' ')[2]} {gauge.name}"
            found[record.service, gauge.measure, step].append((record, value))
    return found


def _growths(was: _Readings, now: _Readings, *measures: Measure) -> dict[tuple[str, Measure, str], float]:
    """Return by what factor the upper quartile of each series has grown."""
    keys = (key for key in now if key[1] in measures and min(len(now[key]), len(was.get(key, ()))) >= FEWEST_READINGS)
    return {key: _upper_quartile(now[key]) / usual for key in keys if (usual := _upper_quartile(was[key]))}


def _upper_quartile(readings: Sequence[tuple[Record, float]]) -> float:
    return quantiles((value for _, value in readings), method="inclusive")[-1]


def _slower(was: _Readings, now: _Readings, component: str, released: float) -> Iterator[Clue]:
    """Return a clue for each endpoint or logged step that takes much longer than it did."""
    growths = _growths(was, now, Measure.DURATION)
    for key in (key for key, growth in growths.items() if growth > SLOWER):
        usual = _upper_quartile(was[key])
        first = next(record for record, seconds in now[key] if seconds > SLOWER * usual)
        worst, _ = max(now[key], key=lambda pair: pair[1])
        slow = [growth > SLOWER for other, growth in growths.items() if other[0] == key[0]]
        singled_out = sum(slow) < max(FEWEST_READINGS, len(slow) - 1)  # a health check stays fast whatever happens
        yield Clue(
            Nature.REQUESTS,
            (cite(worst),),
            worst.text if singled_out and not worst.access else "",
            mechanisms=frozenset([Mechanism.SLOW]),
            endpoint=worst.access.endpoint if singled_out and worst.access else "",
            own=worst.service == component,
            weight=_promptness(time_of(first), released),
        )


def _fuller(was: _Readings, now: _Readings, component: str) -> Iterator[Clue]:
    """Return a clue if the component logs that it holds more memory or more connections than it did."""
    for key, growth in _growths(was, now, Measure.MEMORY, Measure.POOL).items():
        if key[0] == component and growth > LARGER:
            worst, _ = max(now[key], key=lambda pair: pair[1])
            mechanism = Mechanism.CONNECTIONS if re.search("conn|pool", key[2]) else Mechanism.MEMORY
            yield Clue(Nature.STRAIN, (cite(worst),), mechanisms=frozenset([mechanism]))
