"""Any list of PromQL, as a skill: each query is a gauge, and each of its series a reading."""

import asyncio
import math
import time
from collections.abc import Sequence

import numpy as np

from rootcall.packs.prometheus.api import Api, table_of
from rootcall.packs.prometheus.settings import Watched
from rootcall.plugin import BackendError, Gauge, Kind, Reading, Skill, Subject, Unit
from rootcall.sdk.metrics import base, label_text, meaning_of
from rootcall.sdk.signals import subject_of

MOST_SERIES = 1000  # of one query, which runs every few seconds for ever
CALLBACKS = ("prom_query", "prom_range", "prom_metrics", "prom_labels", "prom_label_values")
GUIDANCE = "Each reading is one series of a query that the team chose. prom_range shows how it got there."

_TIME = {Unit.SECONDS: 0.1, Unit.NONE: 0.1}
_SHARE = {Unit.RATIO: 0.01, Unit.NONE: 0.01}
# For each kind: the cause that it points to, and by base unit the least departure that a person would care about.
_KINDS: dict[Kind, tuple[str, dict[Unit, float]]] = {
    Kind.LATENCY: ("delay", _TIME),
    Kind.CALL_LATENCY: ("delay", _TIME),
    Kind.ERRORS: ("errors", _SHARE),
    Kind.CALL_ERRORS: ("errors", _SHARE),
    Kind.SUCCESS: ("errors", _SHARE),
    Kind.CPU: ("cpu_saturation", {Unit.RATIO: 0.3, Unit.CORES: 0.3, Unit.NONE: 0.3}),
    Kind.THROTTLING: ("cpu_saturation", {Unit.RATIO: 0.2, Unit.NONE: 0.2}),
    Kind.MEMORY: ("memory_pressure", {Unit.RATIO: 0.2, Unit.BYTES: 2.0**27, Unit.NONE: 0.2}),
    Kind.CONNECTIONS: ("connection_exhaustion", {Unit.NONE: 20}),
    Kind.UP: ("dependency_down", {}),
}


def gauge_of(watched: Watched) -> Gauge:
    """Build a query's gauge. One with no threshold and no limit is judged against its usual level."""
    meaning = meaning_of(watched.name)
    kind, unit = watched.kind or meaning.kind, watched.unit or meaning.unit
    cause, floors = _KINDS.get(kind, (None, {}))
    floor, critical = watched.floor, watched.critical
    if (floor, watched.warning, watched.critical, watched.limit) == (None,) * 4:
        floor = floors.get(base(unit)[0], 0.0) / base(unit)[1]
        if kind is Kind.UP:  # what has always been down is down all the same
            floor, critical = None, 1
    below = kind in (Kind.SUCCESS, Kind.UP) if watched.below is None else watched.below
    return Gauge(watched.name, unit, watched.warning, critical, below, bool(watched.limit), floor=floor, cause=cause)


def skill_of(name: str, api: Api, queries: Sequence[Watched]) -> Skill:
    async def read(watched: Watched) -> list[Reading]:
        now = time.time()
        try:
            answer = await api.call("query", [("query", watched.query), ("time", f"{now:.3f}")], dict, post=True)
            table = table_of(answer.data, np.array([now]))
            if answer.partial:
                raise BackendError("the server says that this is only part of its data")
            if len(table) > MOST_SERIES:
                raise BackendError(f"it gives {len(table)} series, over the limit of {MOST_SERIES}; aggregate it")
            if not len(table) and not watched.may_be_empty:
                raise BackendError("it matches nothing; if that is normal, set may_be_empty")
        except BackendError as error:
            return [Reading("query_failed", 1, of=watched.name, note=str(error))]
        readings = [Reading("query_failed", 0, of=watched.name)]
        for labels, value in zip(table.labels, table.values[:, 0].tolist(), strict=True):
            if math.isfinite(value):
                of = label_text(labels) if labels else None
                readings.append(Reading(watched.name, value, watched.limit, of, subject=subject_of(labels)))
        return readings

    async def snapshot() -> list[Reading]:
        readings = [reading for found in await asyncio.gather(*map(read, queries)) for reading in found]
        if all(reading.gauge == "query_failed" and reading.value for reading in readings):
            raise BackendError(f"{readings[0].of}: {readings[0].note}")
        return readings

    return Skill(
        name=name,
        subject=Subject(kind="Service", name=name),
        snapshot=snapshot,
        gauges=[*map(gauge_of, queries), Gauge("query_failed", warning=0)],
        callbacks=CALLBACKS,
        guidance=GUIDANCE,
    )
