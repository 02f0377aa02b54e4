"""Observations from the errors in logs: what they mean, whose fault they show, and what led up to them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from rootcall.core.diagnosis import Citation, Fact, Role
from rootcall.core.frozen import frozen
from rootcall.core.times import clock
from rootcall.core.units import plural, shortened
from rootcall.logs import Level, Record, meaning_of
from rootcall.logs.episodes import SHORTEST_PAUSE, SUSTAINED_SECONDS
from rootcall.logs.survey import Survey, time_of
from rootcall.triage.log_turns import Turn, turns_of
from rootcall.triage.observations import CLEAR, NOTABLE, Blamed, Observation, SymptomKind, squashed
from rootcall.triage.shares import FIRM_NATS, FIRM_SAMPLES, NATS

QUOTED = 300  # characters of a record that a fact shows
MOST_TURNS = 6  # for one service; the rest say the same less clearly
GRAVE_SCORE = 0.7  # for a mechanism that is trouble even once
STANDING_SCORE = 0.75  # with no before to compare, the count cannot make it surer
QUIET_SCORE = 0.05  # errors that did not change are seen, and decide nothing
WARNING_WEIGHT = 0.3  # a new warning that means nothing known is a lead at most
RELAYED_WEIGHT = 0.7  # an error that says only that another failed is seldom the cause
STARTUP_SECONDS = 60.0  # a service may take this long to start, and complain until it has
FEW = 3  # records of a known mechanism that make it more than an accident
ASKED_SHARE = 0.05  # of its lines; standing errors this common are an answer to "what is wrong with it?"
PLAIN_SHARE = 0.3  # and these are trouble whoever asks
LEAST_TAIL = 50  # lines at the end of an undated log; a few errors among fewer may be an accident
ONE_PART = 0.9  # of the records, for the trouble to be one instance's or one endpoint's
CONTEXT_RECORDS, CONTEXT_SECONDS, MOST_CONTEXT = 30, 120.0, 3
_GATEWAY_STATUSES = (502, 504)


@frozen
class Asked:
    """What is known of the incident before the logs are read."""

    onset: float
    dated: bool
    """Whether the onset was stated or measured, and not found by a search."""
    about: frozenset[str]
    """The services that a person or an alert named."""


def observe_errors(survey: Survey, asked: Asked) -> Iterator[Observation]:
    turns: dict[tuple[str, bool], list[tuple[float, bool, Turn]]] = defaultdict(list)
    for trouble in survey.troubles:
        for turn in turns_of(survey, trouble, asked.onset, dated=asked.dated):
            score, firm = _weigh_standing(survey, turn, asked) if turn.standing else _weigh_new(turn, asked)
            firm = firm and not _is_transient(survey, turn, asked)
            if score > 0:
                turns[trouble.service, (turn.until or asked.onset) < asked.onset].append((score, firm, turn))
    # Once something new has been found, what was there before it is background.
    new = {
        service
        for (service, past), weighed in turns.items()
        if not past and any(firm and not turn.standing for _, firm, turn in weighed)
    }
    for (service, _), weighed in turns.items():
        if new and service not in asked.about:
            weighed[:] = [(QUIET_SCORE, False, entry[2]) if entry[2].standing else entry for entry in weighed]
        weighed.sort(key=lambda entry: (not entry[1], not _is_condition(entry[2]), -entry[0]))
        yield from (_observation(survey, turn, score, firm=firm) for score, firm, turn in weighed[:MOST_TURNS])


def _is_condition(turn: Turn) -> bool:
    """Return whether it names a mechanism, and whose that is."""
    meaning = turn.trouble.meaning
    if meaning is None or meaning.role is not Role.CONDITION:
        return False
    # A FATAL that its writer outlives ended one request or one session.
    outlived = turn.records[0].level is Level.FATAL and len(turn.records) < FEW and not turn.trouble.final
    return bool(meaning.own or turn.trouble.address or meaning.technology) and (meaning.signature.grave or not outlived)


def _is_transient(survey: Survey, turn: Turn, asked: Asked) -> bool:
    """Return whether a trouble was transient: it ended after a moment, or once its service had started."""
    last = time_of(turn.records[-1])
    dying = turn.trouble.final and (_is_condition(turn) or turn.records[-1].level is Level.FATAL)
    if dying or (turn.until is None and survey.end - last < SHORTEST_PAUSE):
        return False
    meaning, first = turn.trouble.meaning, survey.by_service[turn.trouble.service][0]
    grave = turn.records[0].level is Level.FATAL or (meaning is not None and meaning.signature.grave)
    holds = meaning is not None and meaning.signature.lasts and turn.until is None
    at_start = first.level is Level.INFO and last - time_of(first) < STARTUP_SECONDS and not turn.standing
    brief = last - turn.since < SUSTAINED_SECONDS
    return (at_start or (brief and not grave)) and not holds and not (turn.trouble.service in asked.about and brief)


def _weigh_new(turn: Turn, asked: Asked) -> tuple[float, bool]:
    """Return its score, and whether it is firm."""
    meaning, first, count = turn.trouble.meaning, _example(turn), len(turn.records)
    score, firm = float(squashed(turn.nats / NATS)), turn.nats >= FIRM_NATS and count >= FIRM_SAMPLES
    # Slowness is only ever logged as a warning.
    newly_slow = meaning is not None and meaning.signature.cause == "slow_queries" and not turn.before
    if first.level < Level.ERROR and not (_is_condition(turn) or newly_slow):
        return score * WARNING_WEIGHT * (2 if meaning else 1), False
    if not turn.before:
        recent = turn.until is None or asked.dated or turn.trouble.service in asked.about
        if meaning and meaning.signature.grave and recent:
            return max(score, GRAVE_SCORE), True
        if first.level is Level.FATAL or (meaning and meaning.signature.name == "credentials" and first.writer):
            return max(score, CLEAR), True
        if _is_condition(turn) or first.exceptions:  # a rare new exception counts
            firm |= count >= FEW and turn.nats >= FIRM_NATS / 2
            return max(score, CLEAR if firm else NOTABLE + 0.1 * min(count, FEW - 1)), firm
    relayed = (meaning and not meaning.own) or (first.access and first.access.status in _GATEWAY_STATUSES)
    return score * (RELAYED_WEIGHT if relayed and not _is_condition(turn) else 1.0), firm


def _weigh_standing(survey: Survey, turn: Turn, asked: Asked) -> tuple[float, bool]:
    """Return the score and firmness of errors that were always there. They count only if many, and with no onset."""
    trouble, count = turn.trouble, len(turn.records)
    meaning, records = trouble.meaning, survey.by_service[trouble.service]
    if turn.records[0].level < Level.ERROR and not _is_condition(turn):
        return 0.0, False
    if (asked.dated and trouble.times[0] < asked.onset) or turn.until is not None:
        return QUIET_SCORE if count >= FIRM_SAMPLES else 0.0, False
    if turn.records[0].line.time is None:  # such a log has an order, so errors that fill its end still show
        records = records[min(records.index(turn.records[0]), max(0, len(records) - LEAST_TAIL)) :]
    share, is_asked = count / len(records), trouble.service in asked.about
    if meaning and meaning.signature.grave and not asked.dated and (is_asked or count >= FEW):
        return STANDING_SCORE, True
    named = _is_condition(turn) and meaning is not None and meaning.signature.name != "bug"
    least = PLAIN_SHARE if not is_asked else 0.0 if named else ASKED_SHARE
    if count >= FIRM_SAMPLES and share >= least and (is_asked or _keeps_coming(turn, records)):
        return STANDING_SCORE, True
    return (NOTABLE if is_asked and not trouble.mixed else QUIET_SCORE), False


def _keeps_coming(turn: Turn, records: Sequence[Record]) -> bool:
    """Return whether a trouble is among a service's last lines, unlike errors at startup."""
    return time_of(turn.records[-1]) >= time_of(records[-1 - len(records) // 10])


def _observation(survey: Survey, turn: Turn, score: float, *, firm: bool) -> Observation:
    trouble, condition = turn.trouble, _is_condition(turn)
    example = _example(turn)
    meaning = meaning_of(example) if trouble.meaning else None
    words = _words(example, meaning.words if meaning else "")
    part, server = _part(survey, turn), _mostly(turn.records, lambda record: record.access and record.access.server)
    address, technology = trouble.address or _backend(turn), trouble.meaning.technology if trouble.meaning else None
    blamed = not (meaning and meaning.own) and (address or technology)

    timed = turn.records[0].line.time is not None
    since = f" from {clock(turn.since)}" if timed else ""
    is_rare = 2 * sum(record.key == example.key for record in turn.records) < len(turn.records)
    if len(turn.records) > 1 and (trouble.mixed or is_rare or (example.access and not meaning)):
        text = f"{plural(len(turn.records), 'error')}{since}, such as “{words}”"
    else:
        text = f"“{words}” {plural(len(turn.records), 'time')}{since}"
    if timed:
        text += ", with no earlier lines to compare" if turn.standing else f", against {turn.before} before"
    if timed and turn.left_out:
        text += f", apart from {turn.left_out} in bursts that had ended"
    if example.access and example.access.endpoint.partition(" ")[2] not in words:
        text += f"; that was {example.access.endpoint}, answered {example.access.status}"
    if server and part and server in part:
        text += f"; nearly all went to {server}"
    elif part:
        text += f"; only {part} has it"
    return Observation(
        trouble.service,
        SymptomKind.LOGGED if condition else SymptomKind.FLOW,
        score,
        turn.since,
        added=len(turn.records),
        text=f"{trouble.service} logged {text}",
        citation=cite(example, meaning.words if meaning else ""),
        firm=firm,
        role=Role.CONDITION if condition else Role.SYMPTOM,
        cause=meaning.signature.cause if meaning and condition else None,
        until=turn.until,
        times=tuple(map(time_of, turn.records)),
        standing=turn.standing,
        timed=timed,
        lasting=bool(meaning and meaning.signature.lasts) or (example.level is Level.FATAL and trouble.final),
        routine=turn.routine,
        part=part,
        bare=bool(example.access and not meaning),
        blames=Blamed(address, technology) if blamed else None,
        advice=meaning.advice if meaning and condition else None,
        context=tuple(_lead_up(survey, turn)) if score >= NOTABLE and not turn.standing else (),
    )


def _example(turn: Turn) -> Record:
    """Return the first record that names the other party or, of failed requests, the first of the commonest kind."""
    records, host = turn.records, _host(turn.trouble.address)
    if records[0].access and not turn.trouble.meaning:
        key, _ = Counter(record.key for record in records).most_common(1)[0]
        return next(record for record in records if record.key == key)
    return next((record for record in records if host in record.text), records[0])


def _words(record: Record, relevant: str) -> str:
    if relevant in record.text and len(record.text) <= QUOTED:
        return record.text
    return relevant or (f"{record.text[: QUOTED // 2]}…{record.text[-QUOTED // 2 :]}")


def _host(address: str | None) -> str:
    return (address or "").partition(":")[0]


def _mostly(records: Sequence[Record], name_of: Callable[[Record], str | None]) -> str | None:
    """Return the name that nearly all of the records have."""
    name, count = Counter(map(name_of, records)).most_common(1)[0]
    return name if name and count >= ONE_PART * len(records) else None


def _backend(turn: Turn) -> str | None:
    """Return the backend of HAProxy's `backend/server`, which is usually named after the service."""
    return _mostly(turn.records, lambda record: record.access and record.access.server.partition("/")[0])


def _part(survey: Survey, turn: Turn) -> str | None:
    """Return the one instance, container, server or endpoint that has the trouble while others do not."""
    if len(turn.records) < FIRM_SAMPLES:
        return None
    kinds: dict[str, Callable[[Record], str | None]] = {
        "container": lambda record: record.line.container,
        "instance": lambda record: record.line.pod,
        "server": lambda record: record.access and record.access.server,
        "endpoint": lambda record: record.access and record.access.endpoint,
    }
    every = survey.by_service[turn.trouble.service]
    meanwhile = every[bisect_left(every, turn.since, key=time_of) :]
    for kind, name_of in kinds.items():
        if not (name := _mostly(turn.records, name_of)):
            continue
        # A file has an instance only if it is one of several, whose logs may well be empty.
        among_files = kind == "instance" and not turn.records[0].line.container
        others = sum(other not in (name, "", None) for other in map(name_of, meanwhile))
        if others > (1 - ONE_PART) * len(meanwhile) or (among_files and any(other.line.pod != name for other in every)):
            return f"{kind} {name}"
    return None


def _lead_up(survey: Survey, turn: Turn) -> Iterator[Fact]:
    """Yield the relevant lines just before the first error: those that name its address, and new warnings."""
    first, every = turn.records[0], survey.by_service[turn.trouble.service]
    at = bisect_left(every, turn.since, key=time_of)
    at = next((index for index in range(at, len(every)) if every[index] is first), at)
    start = max(0, at - CONTEXT_RECORDS)
    host = _host(turn.trouble.address)
    events = {event.record for event in survey.events.get(first.service, ())}
    fresh = [
        record
        for record in every[start:at]
        if turn.since - time_of(record) <= CONTEXT_SECONDS and record.line.pod == first.line.pod
        if record not in events and not record.access
    ]
    relevant = [record for record in fresh if host and host in record.text and record.level is Level.INFO][-1:]
    relevant += [record for record in fresh if record.level > Level.INFO and record in survey.first_seen]
    for record in sorted(relevant[:MOST_CONTEXT], key=time_of):
        at_time = "" if record.line.time is None else f" at {clock(time_of(record))},"
        text = f"Just before,{at_time} {record.service} logged “{shortened(record.text, QUOTED)}”."
        yield Fact(text=text, citations=(cite(record),))


def cite(record: Record, words: str = "") -> Citation:
    return Citation(evidence=record.source, quote=record.quote(words))
