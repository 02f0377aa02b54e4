"""Turns an error or a fact into a clue: the frames, words and mechanisms to search a diff for."""

import re
from collections.abc import Collection, Sequence
from dataclasses import field
from enum import Enum, auto

from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.frozen import frozen
from rootcall.logs import Record, meaning_of
from rootcall.logs.frames import Frame, parse_frames
from rootcall.triage.commits.text import COMMON, word
from rootcall.triage.log_errors import cite

LONGEST_TEXT = 1000  # characters

VICTIM, STRAINED, SLOW_HANDLER = 0.4, 0.7, 0.78

# How much a word of an error says.
TELLING, NUMBER, PLAIN = 0.7, 0.4, 0.2
FAMILIAR = 0.45  # multiplies that if the service logged the word before the release too


class Mechanism(Enum):
    """Each value is a regular expression that finds the mechanism in an error, a fact or a cause's label."""

    TIMEOUT = r"time[d ]*out|deadline exceeded|ETIMEDOUT|aborted"
    CONNECTIONS = (
        r"pool_exhausted|connection_exhaustion|QueuePool|pool\b.{0,30}(?:exhaust|time[d ]*out|full)|EMFILE"
        r"|connection is not available|too many (?:open files|conn|clients)|(?:acquir|waiting for).{0,20}conn"
    )
    MEMORY = r"memory|\bheap\b|OOM(?:Kill|\b)|\brss\b|GC overhead|SIGKILL|signal: killed|code:? 137\b"
    SLOW = r"slow|^delay|cpu_saturation|latency|statement timeout|WORKER TIMEOUT|event loop|\bcpu\b|\bp9[059]\b"
    LOCKS = r"lock_contention|deadlock|lock wait|lock timeout|database is locked"
    TOO_MANY_CALLS = r"rate_limited|too many requests|rate.?limit|throttl"
    TLS = (
        r"^(?!.*(?:expired|validity check|handshake time))"
        r".*(?:tls_failure|unknown authority|self.signed|handshake|wrong.version.number|local issuer|PKIX)"
    )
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


@frozen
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
    """Whether it began with the release, and so is unlikely to have another cause."""
    set_off: bool = False
    """Whether the release ran well first, so that something later may have brought it on."""
    relayed: bool = False
    """Whether it complains of a value that was handed in, or passes on a server's answer."""
    trust: float = 1.0
    """Multiplies a tie that only finds an edit nearby, since new input can break old code."""

    @property
    def trace_weight(self) -> float:
        """The weight of its stack trace. Code that waits for an exhausted pool is only a victim."""
        if Mechanism.CONNECTIONS in self.mechanisms:
            return VICTIM
        if self.nature is Nature.STRAIN:
            return STRAINED
        return SLOW_HANDLER if Mechanism.SLOW in self.mechanisms else 1.0


_BUG = re.compile(
    r"\b(?:Type|Key|Attribute|Index|Name|Reference|Range|Syntax|ZeroDivision|UnboundLocal|NoMethod|Import)Error\b"
    r"|NullPointer|NullReference|ClassCast|OutOfBounds|NumberFormat|NoSuchMethod|runtime error|interface conversion"
)
STATUS = r"\b(?:status\w*|code|HTTP\S*|returned|answered|responded|with)\W{0,3}"
_REJECTED = re.compile(rf"(?i:{STATUS})4(?:0[045]|1[05]|22)\b|\b4(?:0[045]|22) [A-Z]")
_OUTSIDE = re.compile(
    r"(?i)ECONN|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|socket hang up|connection (?:refused|reset|closed|error)|timed? ?out\b"
    r"|deadline exceeded|unavailable|unreachable|bad gateway|no such host|circuit|broken pipe|no space left|certificate"
    r"|Connect\w*(?:Error|Exception)|Socket\w*Exception|disconnect|connection (?:attempt|lost|terminated)|bad conn"
    r"|unexpected EOF|no ?(?:brokers|healthy|route to|servers?\b)|ServerSelection|overloaded|shutting down|quota"
    rf"|{STATUS}(?:5(?!00)\d\d|401|403)\b|\b5\d\d Server Error"
)
ABOUT_INPUT = re.compile(
    r"(?i)pars(?:e(?!r)|ing)|malformed|decod|unmarshal|deserializ|validation|InvalidOperation|NumberFormat"
    r"|invalid (?:literal|character|syntax|input|date|time|isof)|unexpected (?:token|character|end)"
    r"|does not match format|could not convert|signature|invalid \w+: |is not a valid"
)
_A_SERVERS_ANSWER = re.compile(
    r"(?:Reply|Response|Operational|Integrity|Data|Database|Client|Request|A[Pp][Ii]|HTTP\w*|Rpc|MongoServer)Error"
    r"|(?:SQL|StatusRuntime|DataIntegrity\w+|Feign|S3|Service)Exception|SQLSTATE|\bpq: |rpc error"
)
# These look like bugs: Node's word for a failed call, and a proxy's error page where JSON was expected.
_DISGUISED = re.compile(r"fetch failed|(?:token|character) \(?'?<")
_ENVIRONMENT = ("disk", "clock", "certificate", "credentials", "read_only", "rate_limit")
STRAINS = {Mechanism.CONNECTIONS, Mechanism.MEMORY, Mechanism.SLOW, Mechanism.LOCKS}
_STATUS_MEANS = {401: "unauthorized", 429: "too many requests", 502: "", 503: "", 504: "timeout"}
QUOTED = re.compile(r"(?<!\w)['\"`‘“]([\w./:-]{2,80})['\"`’”]")  # noqa: RUF001
_TERM = re.compile(r"\w+(?:[.-]\w+)*", re.ASCII)
_PATH = re.compile(r"(?=(/[A-Za-z][\w-]*/[A-Za-z][\w-]*))")
_NAMED = re.compile(
    r"(?i)\b(?:column|table|relation|field|key|property|variable|module|attribute|type|host|lookup|ENOTFOUND):? (\w+)"
)
_QUALIFIED = re.compile(r"(?i)\b(?:column|field):? (?:\w+\.)+(\w+)")
_ECHOED_QUERY = re.compile(r"\s*(?:LINE \d+:|\[SQL:|\[parameters:)")
_CONSTANT = re.compile(r"(?:[a-z]\.|(?:constant|enum|value|status|state|kind):? )([A-Z]{3,})\b")
_UNTELLING = COMMON | {"req", "request", "res", "response"}
_ABSENT = re.compile(r"(\w+) is not (?:a function|a constructor|defined|iterable)")
_SHORT_PORT = re.compile(r"(?:\.\d+|[a-z]):(\d\d)\b(?!:)")
_SHAPED = re.compile(r"[a-z][A-Z]|[A-Za-z\d][_.-][A-Za-z]")
_ENDPOINT = re.compile(r"(?:\b(GET|POST|PUT|PATCH|DELETE) |(?<![\w/.:]))(/[A-Za-z][\w/{}:*<>-]*)")
_FIELD_NAME = re.compile(r"\b[\w.]+=(?=\S)|\[redacted:\w+\]")


def mechanisms_in(text: str) -> frozenset[Mechanism]:
    text = _FIELD_NAME.sub("", text).strip()
    found = {mechanism for mechanism in Mechanism if re.search(mechanism.value, text, re.IGNORECASE)}
    return frozenset(found - {Mechanism.TIMEOUT} if Mechanism.CONNECTIONS in found else found)


def is_bare(record: Record) -> bool:
    """Return whether it is an access line that says no more than its status."""
    return bool(record.access) and not any(map(record.fields.get, ("error", "err", "error.message", "err.message")))


def clue_of_fact(fact: Fact, cause: str | None, names: Collection[str], *, is_finding: bool) -> Clue:
    """Build a clue from a series' or a check's fact. Only a check quotes the system, so only its words are kept."""
    words = _words(fact.text, frozenset(), {word(name) for name in names}) if is_finding else {}
    endpoint = _endpoint_in(" ".join([fact.text, *(citation.quote for citation in fact.citations)]))
    mechanisms = mechanisms_in(f"{cause or ''} {fact.text}")
    nature = Nature.BUG if is_finding and not mechanisms else Nature.REQUESTS
    return Clue(
        nature, fact.citations, fact.text, said=fact.text, words=words, mechanisms=mechanisms, endpoint=endpoint
    )


def frames_of(record: Record) -> tuple[Frame, ...]:
    """Return the frames of a record's trace, which may be in a field of any name, or have its line breaks escaped."""
    fields = (value for value in record.fields.values() if isinstance(value, str) and "\n" in value)
    escaped = [record.text.replace("\\n", "\n").replace("\\t", "\t")] if "\\n" in record.text else []
    return next(filter(None, map(parse_frames, filter(None, [record.stack, *fields, *escaped]))), ())


def clue_of(group: Sequence[Record], familiar: frozenset[str], names: Collection[str]) -> Clue:
    first, last = group[0], group[-1]
    said, meaning = _said(first), meaning_of(first)
    text = f"{first.text[:LONGEST_TEXT]} {said}"
    cause = meaning.signature.cause if meaning and meaning.signature.cause != "delay" else ""
    status = first.access.status if first.access else 0
    mechanisms = mechanisms_in(_STATUS_MEANS.get(status, "") if is_bare(first) else f"{cause} {text}")
    if is_bare(first):
        nature = Nature.OUTSIDE if status in _STATUS_MEANS.keys() - {401} else Nature.REQUESTS
    elif _DISGUISED.search(said):
        nature = Nature.OUTSIDE
    elif _BUG.search(said) or (_REJECTED.search(said) and not first.access):
        nature, mechanisms = Nature.BUG, mechanisms - STRAINS - {Mechanism.TIMEOUT}
    elif mechanisms & STRAINS:
        nature = Nature.STRAIN
    elif (meaning and (not meaning.own or meaning.signature.name in _ENVIRONMENT)) or _OUTSIDE.search(said):
        nature = Nature.OUTSIDE
    else:  # a bare 500 may be the service's own answer, and one in an exception is another's
        nature = Nature.OUTSIDE if first.exceptions and re.search(rf"(?i){STATUS}500\b", said) else Nature.BUG
    # What differs from one record to the next is an id or a user's input, and not in the code.
    steady = _words(_said(last), familiar, names)
    words = {key: value for key, value in _words(said, familiar, names).items() if key in steady or not key.isdecimal()}
    endpoint = first.access.endpoint if first.access else _endpoint_in(_request_of(first))
    if is_bare(first):
        text, words = "", words if status in (404, 405) else {}
    frames, where = frames_of(first), _logged_at(first)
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
        relayed=bool(ABOUT_INPUT.search(said) or _REJECTED.search(said) or _A_SERVERS_ANSWER.search(text)),
    )


def _said(record: Record) -> str:
    """Return an error's own words: those of its exceptions, with the lines that follow the first, or its message."""
    if not record.exceptions:
        more = [] if frames_of(record) else record.stack.split("\n")[:3]
        return " ".join([record.text, *more, *([record.access.endpoint] if record.access else [])])[:LONGEST_TEXT]
    name, innermost = record.exceptions[0]
    following = record.stack.partition(innermost)[2].split("\n")[1:3]
    details = [line for line in following if not (parse_frames(line) or line.startswith(("goroutine", "[sig")))]
    details = [line for line in details if not _ECHOED_QUERY.match(line)]  # it names every column, sound or not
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
    singled_out = {*QUOTED.findall(text), *_NAMED.findall(text), *_CONSTANT.findall(text), *_PATH.findall(text)}
    singled_out |= {*_ABSENT.findall(text), *_QUALIFIED.findall(text)}
    singled_out |= {quoted.rpartition(".")[2] for quoted in singled_out}
    found = {port: (port, NUMBER) for port in _SHORT_PORT.findall(text)}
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
