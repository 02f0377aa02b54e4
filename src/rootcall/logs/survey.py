"""Sorts a case's records into groups of errors, lifecycle events and series of numbers."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rootcall.core.diagnosis import Role
from rootcall.core.regex import regex
from rootcall.core.signal import is_loopback
from rootcall.logs.episodes import SUSTAINED_RECORDS, Episode, episodes_of
from rootcall.logs.formats import HEAD, ZEROS, Level
from rootcall.logs.meanings import Meaning, meaning_of
from rootcall.logs.mentions import Services, peer_field
from rootcall.logs.numbers import Gauge, Measure, readings_in
from rootcall.logs.records import SERVER_ERROR, Pattern, Record, patterns_of

IDLE_SECONDS = 10.0  # this much time counts as one line, so that a log of errors alone still has quiet stretches
CALM_SHARE = 0.2  # a service with more calm lines than this would have logged earlier, had its log been read earlier
LAST_RECORDS = 3
TALKATIVE = 50  # records; with fewer, a late first line does not show that the log begins there
MOST_READINGS = 500  # of one pattern; more would not move a median

_PORT = regex(r"(?::|\bport[:=]? ?|\bon )(\d{2,5})(?![\d:.]\d)")


@dataclass(eq=False)
class Trouble:
    """One service's records that say the same thing is wrong, in order of time."""

    service: str
    meaning: Meaning | None = None
    address: str | None = None
    """Of the other party, if they name one."""
    records: list[Record] = field(default_factory=list)
    baseline: int = 0
    """How many such records a known-good period holds."""
    mixed: bool = False
    """Whether these are errors of many statements, each too rare to judge alone."""
    sampled: bool = False
    """Whether only some of the errors were read, so that the silences between these mean nothing."""
    final: bool = False
    """Whether it is among the last things that its service logged."""

    @cached_property
    def times(self) -> list[float]:
        return list(map(time_of, self.records))

    @cached_property
    def episodes(self) -> list[Episode]:
        if self.sampled:
            return [Episode(0, len(self.times), self.times[0], self.times[-1], float("inf"))]
        return episodes_of(self.times)


class Event(NamedTuple):
    """A start, a shutdown, a change, or the end of a condition."""

    record: Record
    meaning: Meaning


class Series(NamedTuple):
    service: str
    gauge: Gauge
    peer: str | None
    """The service whose call was timed."""
    readings: list[tuple[Record, float]]


def time_of(record: Record) -> float:
    return record.time or 0.0


class Survey:
    def __init__(
        self,
        records: Sequence[Record],
        baseline: Sequence[Record],
        *,
        now: float,
        read_from: float | None = None,
        services: Iterable[str] = (),
        traced: Collection[Record] = (),
        sampled: bool = False,
    ) -> None:
        """Sort and group the records.

        `read_from` is the start of the window that was read, and `now` dates records that have no time at all. The
        `traced` records belong to spans, which show their errors better, so only their meanings are kept. `sampled`
        says that there were too many errors to read them all.
        """
        self.records = sorted(_fill_times(records, now), key=time_of)
        self.times = list(map(time_of, self.records))
        self.baseline_lines = len(baseline)
        self.end = self.times[-1] if self.times else now
        self.start = min(self.times[0] if self.times else now, read_from or now)
        self.by_service: dict[str, list[Record]] = defaultdict(list)
        for record in self.records:
            self.by_service[record.service].append(record)
        self.events: dict[str, list[Event]] = defaultdict(list)
        self._services, self._traced = Services((*services, *self.by_service)), traced
        self._patterns = patterns_of(self.records)
        self.troubles = self._troubles(patterns_of(baseline))
        for trouble in self.troubles:
            trouble.sampled = sampled

    def exposure(self, start: float, end: float) -> float:
        """Return how many chances a record had to be logged between two times: the lines then, and the idle time."""
        lines = bisect_right(self.times, end) - bisect_left(self.times, start)
        return max(0, lines) + max(0.0, end - start) / IDLE_SECONDS

    @cached_property
    def covered(self) -> dict[str, tuple[float, float]]:
        """For each service, the time in which its errors would have been seen. A pod's log may be only a tail."""
        spans = {}
        for service, records in self.by_service.items():
            talks = sum(record.level is Level.INFO for record in records) > CALM_SHARE * len(records)
            from_pod = bool(records[0].line.container)
            start = time_of(records[0]) if from_pod or (talks and len(records) > TALKATIVE) else self.start
            spans[service] = (start, time_of(records[-1]) if from_pod and talks else self.end)
        return spans

    @cached_property
    def first_seen(self) -> set[Record]:
        """The first record of each pattern."""
        return {pattern.records[0] for pattern in self._patterns}

    @cached_property
    def series(self) -> list[Series]:
        found: dict[tuple[str, Gauge, str | None], list[tuple[Record, float]]] = defaultdict(list)
        for pattern in self._patterns:
            for record in pattern.records[:: len(pattern.records) // MOST_READINGS + 1]:
                for gauge, value in readings_in(record):
                    peer = self._peer(record) if gauge.measure is Measure.DURATION and not record.access else None
                    found[record.service, gauge, peer].append((record, value))
        return [Series(*key, sorted(readings, key=lambda pair: time_of(pair[0]))) for key, readings in found.items()]

    def _peer(self, record: Record) -> str | None:
        return peer_field(record) or self._services.called_in(record)

    def _troubles(self, baseline: list[Pattern]) -> list[Trouble]:
        found: dict[Hashable, Trouble] = {}
        complaints = []
        for record, meaning in _notable(self._patterns):
            if meaning and _is_event(meaning):
                self.events[record.service].append(Event(record, meaning))
            else:
                complaints.append((record, meaning))
        for record, meaning in complaints:
            if key := self._key(record, meaning):
                if key not in found:
                    found[key] = Trouble(record.service, meaning, key[2])
                found[key].records.append(record)
        gone: Counter[tuple[str, Hashable, str | None]] = Counter()
        for record, meaning in _notable(baseline):
            if (key := self._key(record, meaning)) in found:
                found[key].baseline += 1
            elif key and not meaning and record.level >= Level.ERROR:
                gone[key] += 1
        for events in self.events.values():
            events.sort(key=lambda event: time_of(event.record))
        troubles = _merge_by_address(list(found.values()))
        for trouble in troubles:
            trouble.records.sort(key=time_of)
            trouble.final = trouble.records[-1] in self.by_service[trouble.service][-LAST_RECORDS:]
        rare_before = Counter(key[0] for key, count in gone.items() if count < SUSTAINED_RECORDS for _ in range(count))
        return [*filter(_stands_alone, troubles), *_pool_rare_errors(troubles, rare_before)]

    def _key(self, record: Record, meaning: Meaning | None) -> tuple[str, Hashable, str | None] | None:
        """Return the writer, what is wrong and the other party."""
        names_a_fault = meaning is not None and meaning.role is Role.CONDITION
        if record in self._traced and not names_a_fault:
            return None
        if meaning is None:
            if record.access and record.access.status >= SERVER_ERROR:
                return record.service, SERVER_ERROR, None
            return record.service, record.key, self._peer(record)
        name = meaning.signature.name
        if meaning.own:
            # Each exception is a fault of its own, while a full disk is one however it is worded.
            return record.service, (name, record.key if name == "bug" else meaning.signature.lasts), None
        address = meaning.address or (None if meaning.technology else self._peer(record))
        if not address and record.access and record.access.server.endswith("/<NOSRV>"):  # HAProxy's empty backend
            address = record.access.server.partition("/")[0]
        return record.service, (name, meaning.technology), address and self._listening_at(address, record.service)

    def _listening_at(self, address: str, caller: str) -> str:
        """Return the one service that said it listens on a local address's port, or else the address."""
        host, _, port = address.rpartition(":")
        listeners = self._listeners.get(port, set()) - {caller} if is_loopback(host) else set()
        return min(listeners) if len(listeners) == 1 else address

    @cached_property
    def _listeners(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for service, events in self.events.items():
            for record, meaning in events:
                for port in _PORT.findall(record.text, 0, 2 * HEAD) if meaning.signature.name == "start" else ():
                    found[port].add(service)
        return found


def _fill_times(records: Sequence[Record], now: float) -> Sequence[Record]:
    """Give each record that has no time that of its service's record before it, or else of its first that has one.

    A log with no times at all is put at the end of the others, since nothing shows that its trouble is over.
    """
    if len(dated := [record for record in records if record.time is not None]) == len(records):
        return records
    latest, end = {record.service: record.time for record in reversed(dated)}, max(map(time_of, dated), default=now)
    for record in records:
        if record.time is None:
            record.time = latest.get(record.service, end)
        latest[record.service] = record.time
    return records


def _notable(patterns: list[Pattern]) -> Iterator[tuple[Record, Meaning | None]]:
    """Yield the records that are warnings or worse, or that have a meaning.

    For speed, an INFO pattern is skipped if neither its first record nor its last has a meaning.
    """
    for pattern in patterns:
        records, calm = pattern.records, pattern.level is Level.INFO
        if calm and not any(map(meaning_of, {records[0], records[-1]})):
            continue
        if len(records) == 1:
            yield records[0], meaning_of(records[0])
            continue
        by_shape: dict[Hashable, Meaning | None] = {}
        for record in records:
            shape = (record.text[: 5 * HEAD].translate(ZEROS), record.exceptions)
            meaning = by_shape[shape] if shape in by_shape else meaning_of(record)
            if meaning is None or meaning.own:  # another's address may differ in its digits alone
                by_shape[shape] = meaning
            if meaning or not calm:
                yield record, meaning


def _is_event(meaning: Meaning) -> bool:
    return meaning.role in (Role.CHANGE, Role.CLEAR) or meaning.signature.name == "shutdown"


def _merge_by_address(troubles: list[Trouble]) -> list[Trouble]:
    """Add errors that name no address to those of their kind that do, if that leaves no doubt about which."""
    addressed: dict[tuple[str, str], list[Trouble]] = defaultdict(list)
    for trouble in troubles:
        if trouble.meaning and trouble.address:
            addressed[trouble.service, trouble.meaning.signature.name].append(trouble)
    kept = []
    for trouble in troubles:
        meaning = trouble.meaning
        alike = addressed.get((trouble.service, meaning.signature.name), []) if meaning and not meaning.own else []
        alike = [other for other in alike if meaning and other.meaning and _same_party(meaning, other.meaning)]
        if len(alike) == 1 and not trouble.address:
            alike[0].records += trouble.records
            alike[0].baseline += trouble.baseline
        else:
            kept.append(trouble)
    return kept


def _same_party(vague: Meaning, addressed: Meaning) -> bool:
    return vague.technology in (None, addressed.technology)


def _stands_alone(trouble: Trouble) -> bool:
    """Return whether a trouble has records enough to be judged by itself, or one that matters even once."""
    first = trouble.records[0]
    significant = trouble.meaning or trouble.address or first.exceptions or first.level is Level.FATAL
    return bool(significant) or len(trouble.records) >= SUSTAINED_RECORDS


def _pool_rare_errors(troubles: list[Trouble], baseline: Counter[str]) -> list[Trouble]:
    """Pool each service's rare errors.

    Errors whose words vary make many patterns of one record each, which together may still be an incident.
    """
    rare = [
        trouble
        for trouble in troubles
        if len(trouble.records) < SUSTAINED_RECORDS and not trouble.meaning and trouble.records[0].level >= Level.ERROR
    ]
    pools: dict[str, Trouble] = {}
    for trouble in rare:
        if (pool := pools.get(trouble.service)) is None:
            pool = pools[trouble.service] = Trouble(trouble.service, baseline=baseline[trouble.service], mixed=True)
        pool.records += trouble.records
        pool.baseline += trouble.baseline
    for pool in pools.values():
        pool.records.sort(key=time_of)
    alone = Counter(trouble.service for trouble in rare if not _stands_alone(trouble))
    return [pool for pool in pools.values() if alone[pool.service] or len(pool.records) >= SUSTAINED_RECORDS]
