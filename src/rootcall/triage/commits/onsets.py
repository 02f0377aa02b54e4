"""Finds what is new in some services' logs since a release, and how much each finding is worth."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import quantiles
from typing import TypeAlias

from rootcall.logs import Level, Record
from rootcall.logs.numbers import Measure, readings_in
from rootcall.logs.records import SERVER_ERROR
from rootcall.logs.survey import time_of
from rootcall.triage.commits.clues import (
    ABOUT_INPUT,
    LONGEST_TEXT,
    QUOTED,
    STATUS,
    STRAINS,
    Clue,
    Mechanism,
    Nature,
    clue_of,
    frames_of,
    is_bare,
)
from rootcall.triage.commits.text import stem, word, words_in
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

# A clue's weight is multiplied by these if…
LATE = 0.85  # it began long after the release
OLD = 0.85  # it was there before, though far rarer
MINOR = 0.6  # it is a warning, or rare, beside other errors
SIDE_EFFECT = 0.45  # it has no exception of its own, and something outside is failing
AFTER_AN_OUTAGE = 0.7  # it has one, which a failed call may have led to

# A tie that only finds an edit nearby is multiplied by these if a bug…
SET_OFF = 0.65  # was set off by something later, such as new data
DELAYED = 0.74  # came a little later, which a slow rollout would explain too
BAD_INPUT = 0.9  # is a complaint about the data that came in

# These take time or luck to show, so a quiet start says nothing for the release.
_BUILDS_UP = re.compile(r"(?i)concurrent ?m|data race|changed size during|no space left|ENOSPC|disk quota|MaxListeners")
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
    errors = [group for group, _ in groups if group[0].level >= Level.ERROR and not is_bare(group[0])]
    most = max((len(group) for group in errors if group[0].service == component), default=0)
    clues = []
    for group, weight in groups:
        first, clue = group[0], clue_of(group, familiar, set(map(word, names)))
        is_rare = len(group) == 1 or len(group) * GROWTH < most
        is_minor = (is_rare and first.level < Level.FATAL) or (most and first.level < Level.ERROR and not clue.frames)
        weight *= (MINOR if is_minor else 1.0) * _promptness(time_of(first), released)
        set_off, own = _ran_well_first(clue, group, released), first.service == component
        trust = _trust(clue, time_of(first) - released, set_off=set_off)
        sudden = own and trust == 1.0 and time_of(first) - released <= ROLLED_OUT_SECONDS
        clues.append(replace(clue, weight=weight, trust=trust, set_off=set_off, sudden=sudden, own=own))
    was, now = _readings(before), _readings(after)
    clues += [*_slower(was, now, component, released), *_grown_resources(was, now, component)]
    if _request_rate(after) > SURGE * _request_rate(before[len(earlier) :]) > 0:
        return [replace(clue, weight=clue.weight * SIDE_EFFECT) if _is_strain(clue) else clue for clue in clues]
    return clues


def weighed(clues: Sequence[Clue]) -> list[Clue]:
    """Return the strongest clues, discounting those that may be side effects, as slow requests are of an outage."""
    firm = [clue for clue in clues if clue.own and clue.weight > MINOR and clue.record and not is_bare(clue.record)]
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


def _is_strain(clue: Clue) -> bool:
    return bool(clue.mechanisms & {*STRAINS, Mechanism.TIMEOUT, Mechanism.TOO_MANY_CALLS})


def _promptness(began: float, released: float) -> float:
    return 1.0 if began - released <= PROMPT_SECONDS else LATE


def _ran_well_first(clue: Clue, group: Sequence[Record], released: float) -> bool:
    """Return whether the release ran cleanly for long enough that, at this error rate, it should have failed.

    Wrong code, like a wrong address or password, fails from its first use.
    """
    if clue.nature is Nature.STRAIN or _is_strain(clue) or _BUILDS_UP.search(clue.text):
        return False
    began, quiet = time_of(group[0]), time_of(group[0]) - released
    rate = (len(group) - 1) / max(time_of(group[-1]) - began, EARLY_SECONDS)
    return quiet > ROLLED_OUT_SECONDS and quiet * rate > FEWEST_READINGS * 2


def _trust(clue: Clue, quiet: float, *, set_off: bool) -> float:
    if set_off:
        return SET_OFF if clue.relayed or quiet > SETTLED_SECONDS else DELAYED
    return BAD_INPUT if clue.nature is Nature.BUG and ABOUT_INPUT.search(clue.said) else 1.0


def _request_rate(records: Sequence[Record]) -> float:
    times = [time_of(record) for record in records if record.access]
    return len(times) / max(times[-1] - times[0], 1.0) if len(times) > GROWTH else 0.0


def _identities(record: Record) -> list[Hashable]:
    """Return what makes two errors the same one: the function that raised it, or else the file and the words."""
    if is_bare(record):
        return [(record.service, record.key)]
    said = record.exceptions[0][1] if record.exceptions else record.text
    statuses = re.findall(rf"(?i){STATUS}([45]\d\d)\b", said[:LONGEST_TEXT])[:1]
    words = [*statuses, *_VARYING.sub("", said[:LONGEST_TEXT]).split()[:20]]
    if not (own := next((frame for frame in frames_of(record) if not frame.installed), None)):
        return [(record.service, *words)]
    opening = QUOTED.sub("", " ".join(words)).split()[:3]
    if not record.exceptions:  # a logger's trace is the same for each error that it reports, whose cause comes last
        opening += QUOTED.sub("", " ".join(words)).rpartition(": ")[2].split()[:3]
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
            sudden=singled_out and time_of(first) - released <= ROLLED_OUT_SECONDS,
        )


def _grown_resources(was: _Readings, now: _Readings, component: str) -> Iterator[Clue]:
    """Return a clue if the component logs that it holds more memory or more connections than it did."""
    for key, growth in _growths(was, now, Measure.MEMORY, Measure.POOL).items():
        if key[0] == component and growth > LARGER:
            worst, _ = max(now[key], key=lambda pair: pair[1])
            mechanism = Mechanism.CONNECTIONS if re.search("conn|pool", key[2]) else Mechanism.MEMORY
            yield Clue(Nature.STRAIN, (cite(worst),), mechanisms=frozenset([mechanism]))
