"""The technologies' thresholds as a skill, so that a watcher needs no queries of its own."""

import asyncio
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.api import Api, table_of
from rootcall.packs.prometheus.components import subject_in
from rootcall.packs.prometheus.planning import measure_plans
from rootcall.packs.prometheus.queries import RANGE, Plan, Server, dotted_names, plain
from rootcall.packs.prometheus.skill import CALLBACKS, MOST_SERIES
from rootcall.packs.prometheus.thresholds import crossing_of, risen_to
from rootcall.plugin import BackendError, Gauge, Kind, Reading, Role, Skill, Subject
from rootcall.sdk.metrics import Floats
from rootcall.sdk.technologies import Advice, Measure, Technology, filled
from rootcall.sdk.text import quantity
from rootcall.sdk.times import HOUR, MINUTE

NAME = "technologies"
HISTORY_SECONDS, STEP_SECONDS = HOUR, MINUTE  # of the series from which the usual levels are learnt
RELEARN_SECONDS = 10 * MINUTE  # and how soon a new exporter is noticed
RATE_RANGE = "2m"  # holds two samples at the slowest usual scrape interval
AT_ONCE = 4  # queries
GUIDANCE = "Each reading is one series of a signal in a technology's file. prom_range shows how it got there."

# Shows since when a service has been scraped, in case its other series appear only once it is in trouble.
_SCRAPED = Measure(name="scraped", query=("<up>",), kind=Kind.UP)

Labels: TypeAlias = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Signal:
    gauge: Gauge
    measure: Measure
    plan: Plan
    query: str


@dataclass(frozen=True)
class _Usual:
    """What a series must pass as well as its threshold."""

    risen: float = -math.inf
    standing: bool = False
    """Whether it is past its threshold as a rule, as a replica is read-only."""


def conditions_skill(api: Api, technologies: Sequence[Technology]) -> Skill:
    watched = [
        (_gauge(technology, measure), technology, measure)
        for technology in technologies
        for measure in technology.signal
        if measure.threshold is not None and measure.cause
    ]
    return Skill(
        name=NAME,
        subject=Subject(kind="Service", name="prometheus"),
        snapshot=_Conditions(api, watched).snapshot,
        gauges=[*(gauge for gauge, _, _ in watched), Gauge("query_failed", warning=0)],
        callbacks=CALLBACKS,
        guidance=GUIDANCE,
    )


def _gauge(technology: Technology, measure: Measure) -> Gauge:
    """Build the gauge for a signal. Only a condition carries its cause, or triage would take a symptom for a root."""
    direct = measure.evidence == "direct"
    return Gauge(
        re.sub(r"\W+", "_", f"{technology.name} {measure.name}".lower()),
        measure.unit,
        warning=measure.warning if direct else measure.threshold,
        critical=measure.threshold if direct else None,
        below=measure.below is not None,
        cause=measure.cause if measure.role is Role.CONDITION and measure.evidence != "weak" else None,
    )


class _Conditions:
    """Takes snapshots with instant queries. Which to run, and each series' usual level, is relearnt periodically."""

    def __init__(self, api: Api, watched: Sequence[tuple[Gauge, Technology, Measure]]) -> None:
        self._api, self._watched = api, watched
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._learnt = -math.inf
        self._signals: list[_Signal] = []
        self._unlearnt: dict[str, str] = {}
        """Why a signal has no usual levels, by its gauge."""
        self._usual: dict[tuple[str, Labels], _Usual] = {}
        self._targets: set[tuple[Subject | None, str | None]] = set()
        """Those that have a history."""
        self._troubled: set[tuple[str, Labels]] = set()

    async def snapshot(self) -> list[Reading]:
        now = time.time()
        if now - self._learnt >= RELEARN_SECONDS:
            await self._learn(now)
        found = await asyncio.gather(*(self._read(signal, now) for signal in self._signals))
        if all(readings[0].value for readings in found):
            await self._api.probe()  # raises if it is the server that fails, and not its queries
        return [Reading("signals", len(found)), *(reading for readings in found for reading in readings)]

    async def _learn(self, now: float) -> None:
        times = now - np.arange(HISTORY_SECONDS, -1, -STEP_SECONDS)
        span = [("start", f"{times[0]:.3f}"), ("end", f"{now:.3f}")]
        listings = await asyncio.gather(
            *(self._api.call(path, span, list) for path in ("label/__name__/values", "labels"))
        )
        metrics, labels = (list(map(str, listing.data)) for listing in listings)
        dotted = dotted_names(metrics, labels)
        server = Server(frozenset(map(plain, metrics)), frozenset(map(plain, labels)), {}, {}, dotted=dotted)
        scraped = [_signal(Gauge("up"), _SCRAPED, plan, server) for plan in measure_plans(server, _SCRAPED)]
        signals = [
            _signal(gauge, measure, plan, server)
            for gauge, technology, measure in self._watched
            if any(map(server.first, technology.recognised_by))
            for plan in measure_plans(server, measure, technology)
        ]

        async def history(signal: _Signal) -> list[tuple[_Signal, Labels, Floats]]:
            try:
                rows = await self._evaluate(signal, "query_range", [*span, ("step", f"{STEP_SECONDS:g}")], times)
            except BackendError as error:
                self._unlearnt[signal.gauge.name] = f"its history could not be read: {error}"
                return []
            return [(signal, labels, values) for labels, values in rows]

        self._unlearnt = {}
        histories = await asyncio.gather(*map(history, (*scraped, *signals)))
        self._remember([series for found in histories for series in found], times)
        self._signals, self._learnt = signals, now

    def _remember(self, histories: Sequence[tuple[_Signal, Labels, Floats]], times: Floats) -> None:
        """Learn each series' usual level, from when its target was first scraped.

        One in trouble keeps its old level.
        """
        first: dict[tuple[Subject | None, str | None], int] = defaultdict(lambda: len(times) - 1)
        for signal, labels, values in histories:
            target = _target(signal, labels)
            first[target] = min(first[target], int(np.isfinite(values).argmax()))
        usual = {}
        for signal, labels, values in histories:
            start = first[_target(signal, labels)]
            if not signal.measure.harmful:
                usual[signal.gauge.name, labels] = _usual(signal.measure, values[start:], times[start:])
        self._usual = usual | {key: self._usual.get(key, _Usual()) for key in self._troubled}
        self._targets = set(first)

    async def _read(self, signal: _Signal, now: float) -> list[Reading]:
        """Return a signal's readings. The first says whether the query failed."""
        if why := self._unlearnt.get(signal.gauge.name):
            return [Reading("query_failed", 1, of=signal.gauge.name, note=why)]
        try:
            rows = await self._evaluate(signal, "query", [("time", f"{now:.3f}")], np.array([now]))
        except BackendError as error:
            return [Reading("query_failed", 1, of=signal.gauge.name, note=str(error))]
        readings = dict(self._unusual(signal, rows))
        self._troubled = {key for key in self._troubled if key[0] != signal.gauge.name}
        self._troubled |= {(signal.gauge.name, labels) for labels, reading in readings.items() if reading.note}
        return [Reading("query_failed", 0, of=signal.gauge.name), *readings.values()]

    def _unusual(self, signal: _Signal, rows: Sequence[tuple[Labels, Floats]]) -> Iterator[tuple[Labels, Reading]]:
        """Yield the readings, except for series that are always past their threshold or are too new to judge."""
        for labels, (value,) in rows:
            usual = self._usual.get((signal.gauge.name, labels), _Usual())
            known = signal.measure.harmful or _target(signal, labels) in self._targets
            if known and value > usual.risen and not usual.standing and (reading := _reading(signal, labels, value)):
                yield labels, reading

    async def _evaluate(
        self, signal: _Signal, path: str, fields: list[tuple[str, str]], times: Floats
    ) -> list[tuple[Labels, Floats]]:
        async with self._turns:
            answer = await self._api.call(path, [("query", signal.query), *fields], dict, post=True)
        table = table_of(answer.data, times)
        if answer.partial:
            raise BackendError("the server says that this is only part of its data")
        if len(table) > MOST_SERIES:
            raise BackendError(f"it gives {len(table)} series, over the limit of {MOST_SERIES}")
        names = (tuple(sorted((plain(name), text) for name, text in labels.items())) for labels in table.labels)
        return [
            (labels, values) for labels, values in zip(names, table.values, strict=True) if np.isfinite(values).any()
        ]


def _signal(gauge: Gauge, measure: Measure, plan: Plan, server: Server) -> _Signal:
    query = plan.query.replace(f"{RANGE}]", f"{RATE_RANGE}]")
    return _Signal(gauge, measure, plan, promql.respelled(query, server.dotted))


def _target(signal: _Signal, labels: Labels) -> tuple[Subject | None, str | None]:
    return subject_in(dict(labels), signal.plan), dict(labels).get("instance")


def _usual(measure: Measure, values: Floats, times: Floats) -> _Usual:
    if measure.rise:
        return _Usual(risen=risen_to(values, measure))
    crossing = crossing_of(values, times, measure.model_copy(update={"once": True}))
    return _Usual(standing=crossing is not None and crossing.since is None and crossing.until is None)


def _reading(signal: _Signal, labels: Labels, value: float) -> Reading | None:
    measure, named = signal.measure, dict(labels)
    if (subject := subject_in(named, signal.plan)) is None:
        return None
    parts = (f"{label}={named[label]}" for label in ("cluster", "namespace", *signal.plan.apart) if label in named)
    of = f"{subject.name} ({listed})" if (listed := ", ".join(parts)) else subject.name
    note = None
    if signal.gauge.crossed(Reading(signal.gauge.name, value)):
        names = {**named, "component": subject.name, "value": quantity(value, measure.unit)}
        confirm, cure = Advice(measure.confirm, measure.cure).naming(names)
        note = f"{subject.name} {filled(measure.says or 'is past it', names)}."
        note += (f" The usual cure: {cure}" if cure else "") + (f" To confirm it, run: `{confirm}`" if confirm else "")
    return Reading(signal.gauge.name, float(value), of=of, note=note, subject=subject)
