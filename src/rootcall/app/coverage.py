"""What `doctor` says of coverage: what was recognised, what is ignored, what cannot be seen, and what would help."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from rootcall.app.connecting import WITH_LOGS, has_any
from rootcall.app.loading import Settings
from rootcall.app.mapping import read_system
from rootcall.cases.runtime import Runtime
from rootcall.core.entities import Relation
from rootcall.core.frozen import frozen
from rootcall.core.system import MapEntity, System
from rootcall.core.times import Window, span
from rootcall.core.units import listed, plural
from rootcall.core.values import validated
from rootcall.packs.prometheus.coverage import Coverage, Recognised, coverage_of
from rootcall.packs.prometheus.feed import Survey, survey
from rootcall.packs.prometheus.settings import Settings as PrometheusSettings
from rootcall.plugin import Reader, Scope, Telemetry
from rootcall.technologies import Layer, Technology, in_use

FREE_TO_READ = ("prometheus", "kubernetes", "files")  # other sources may charge for each query
TIMEOUT_SECONDS = 30.0
MOST_NAMES = 8
MOST_SIGNALS = 4  # that are named of those that one technology lacks


async def coverage_notes(runtime: Runtime, settings: Settings, window: Window) -> list[tuple[str, str]]:
    """Return headings with their lines, from one read of those of the runtime's packs that are free to read."""
    if not (packs := [pack for pack in runtime.packs if pack.name in FREE_TO_READ]):
        return []
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return (await read_coverage(replace(runtime, packs=packs), settings, window, pod_logs=False))[1]
    except TimeoutError:
        return [("coverage", f"not read within {span(TIMEOUT_SECONDS)}; `rootcall map` waits for as long as it takes")]


async def read_coverage(
    runtime: Runtime, settings: Settings, window: Window, *, pod_logs: bool
) -> tuple[System, list[tuple[str, str]]]:
    """Read the runtime's packs once, and return the map and its notes. `settings` has every configured pack's."""
    technologies, surveys = in_use().technologies, list[Survey]()

    async def keeping_survey(scope: Scope, read: Reader) -> Telemetry:
        given = validated(PrometheusSettings, settings["prometheus"], "packs.prometheus")
        if not isinstance(seen := await survey(given, technologies, scope, read), Survey):
            return seen
        surveys.append(seen)
        return seen.telemetry

    packs = [replace(pack, feed=keeping_survey) if pack.name == "prometheus" else pack for pack in runtime.packs]
    system = await read_system(replace(runtime, packs=packs), window, pod_logs=pod_logs)
    metrics = await asyncio.to_thread(coverage_of, surveys[0]) if surveys else None
    has_logs = has_any(settings, WITH_LOGS) or any("logs" in entity.seen_in for entity in system.entities)
    found = _Found(system, metrics, technologies, has_any(settings, ["prometheus"]), has_logs)
    return system, [
        *(("recognised", line) for line in found.recognised()),
        *(("lacks", line) for line in found.lacking()),
        *found.unknown(),
        *(("cannot see", line) for line in found.unseen()),
        *(("would help", line) for line in islice(found.advice(), 1)),
    ]


@frozen
class _Found:
    system: System
    metrics: Coverage | None
    technologies: Sequence[Technology]
    has_prometheus: bool
    has_logs: bool

    @property
    def _recognised(self) -> Sequence[Recognised]:
        return self.metrics.recognised if self.metrics else ()

    @cached_property
    def _callers(self) -> dict[str, list[str]]:
        callers: dict[str, list[str]] = defaultdict(list)
        for edge in self.system.edges:
            if edge.relation is Relation.CALLS:
                callers[edge.target].append(edge.source)
        return dict(callers)

    @cached_property
    def _unwatched(self) -> list[MapEntity]:
        """What is called and has no metrics, or runs known software with no exporter, the most called first."""
        exported = {(job, found.technology.name) for found in self._recognised for job in found.jobs}
        found = (
            entity
            for entity in self.system.entities
            if (
                (entity.name, entity.technology) not in exported
                if self._exporter_of(entity)
                else self._is_only_named(entity)
            )
        )
        return sorted(found, key=lambda entity: -len(self._callers.get(entity.name, ())))

    def _is_only_named(self, entity: MapEntity) -> bool:
        return entity.name in self._callers and not entity.seen_in

    def _exporter_of(self, entity: MapEntity) -> str:
        return next((known.exporter for known in self.technologies if known.name == entity.technology), "")

    def recognised(self) -> Iterator[str]:
        software: dict[str, set[str]] = defaultdict(set)
        seen = [entity for entity in self.system.entities if entity.seen_in]
        for entity in seen:
            if entity.technology:
                software[entity.technology].add(entity.name)
        for found in self._recognised:
            software[found.technology.name].update(found.jobs)
        calls = plural(sum(map(len, self._callers.values())), "call")
        yield f"{plural(len(seen), 'component')} and {calls} ({self.system.window}); `rootcall map` lists them"
        names = [
            name if jobs == {name} else f"{name} ({listed(sorted(jobs), 3)})" for name, jobs in sorted(software.items())
        ]
        if names:
            yield f"software: {listed(names, len(names))}"

    def lacking(self) -> Iterator[str]:
        """Yield the signals that each server's metrics lack.

        An application's library is skipped, since it has signals for much that it may not use.
        """
        for found in self._recognised:
            if found.missing and found.technology.layer is not Layer.APPLICATION:
                count = f"{len(found.missing)} of its {len(found.signals) + len(found.missing)} signals"
                yield f"{found.technology.name} has no metrics for {count}: {listed([*found.missing], MOST_SIGNALS)}"

    def unknown(self) -> Iterator[tuple[str, str]]:
        if not self.metrics:
            return
        for heading, fate, families in (
            ("guessed at", "judged by their names", self.metrics.guessed),
            ("ignored", "read only for a suspect, since their names say nothing", self.metrics.ignored),
        ):
            if families:
                counted = [f"{family}* ({number})" for family, number in families.items()]
                yield heading, f"metrics of no known software, {fate}: {listed(counted, MOST_NAMES)}"

    def unseen(self) -> Iterator[str]:
        for entity in self._unwatched[:MOST_NAMES]:
            runs = f" ({entity.technology})" if entity.technology not in (None, entity.name) else ""
            called = f", called by {listed(callers, 3)}," if (callers := self._callers.get(entity.name)) else ""
            yield f"{entity.name}{runs}{called} has no {'exporter' if entity.seen_in else 'metrics or logs'}"
        if more := self._unwatched[MOST_NAMES:]:
            yield f"nor have {listed([entity.name for entity in more], MOST_NAMES)}"
        if addresses := [f"{call.address} (called by {call.caller})" for call in self.system.unplaced]:
            yield f"what listens at {listed(addresses, 3)}"
        yield from self.system.blind_spots

    def advice(self) -> Iterator[str]:
        """Yield suggestions for better coverage, the most useful first."""
        if not self.has_prometheus:
            yield "connect Prometheus: `rootcall init --prometheus URL`"
        if self.metrics and not self.metrics.has_symptoms:
            yield "measure your services' latency and errors, with a Prometheus client library or OpenTelemetry"
        for entity in filter(self._exporter_of, self._unwatched) if self.metrics else ():
            yield f"to measure {entity.name}, have Prometheus scrape {self._exporter_of(entity)}"
        if not self.has_logs:
            yield "add logs, which name causes and calls: --logs PATH, 'packs.files.logs', or a log store"
        if not self._callers and sum(bool(entity.seen_in) for entity in self.system.entities) > 1:
            yield "say who calls whom, with 'topology' in the configuration"
        for found in self._recognised:
            if found.technology.is_server and len(found.missing) > len(found.signals) and found.technology.exporter:
                yield f"for the rest of {found.technology.name}'s signals, use {found.technology.exporter}"
        if self.metrics and not any(entity.kind == "Node" for entity in self.system.entities):
            for known in (known for known in self.technologies if known.subject == "Node"):
                yield f"to see full disks and memory, have Prometheus scrape {known.exporter}"
