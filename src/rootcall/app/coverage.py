"""What `doctor` says of coverage: what was recognised, what is ignored, what cannot be seen, and what would help."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rootcall.app.mapping import read_system
from rootcall.cases.desk import Desk
from rootcall.core.entities import Relation
from rootcall.core.system import System
from rootcall.core.times import MINUTE, Window, span
from rootcall.core.units import listed
from rootcall.core.values import validated
from rootcall.packs.prometheus.coverage import Coverage, coverage_of, exporter_for
from rootcall.packs.prometheus.feed import Survey, survey
from rootcall.packs.prometheus.settings import Settings
from rootcall.plugin import Reader, Scope, Telemetry
from rootcall.technologies import Technology, in_use

FREE_TO_READ = ("prometheus", "kubernetes", "files")  # other sources may charge for each query
WINDOW_SECONDS = 15 * MINUTE  # enough for rates, and cheap to query
PATIENCE_SECONDS = 10.0
MOST_NAMES = 8


async def coverage_notes(desk: Desk, settings: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Return headings with their lines, from one short read of the desk's packs. `settings` has each pack's."""
    packs = [pack for pack in desk.packs if pack.name in FREE_TO_READ]
    if not packs:
        return []
    own = validated(Settings, settings["prometheus"], "packs.prometheus") if "prometheus" in settings else None
    technologies, surveys = in_use().technologies, list[Survey]()

    async def keeping_survey(given: Settings, scope: Scope, read: Reader) -> Telemetry:
        if not isinstance(seen := await survey(given, technologies, scope, read), Survey):
            return seen
        surveys.append(seen)
        return seen.telemetry

    packs = [
        replace(pack, feed=partial(keeping_survey, own)) if own and pack.name == "prometheus" else pack
        for pack in packs
    ]
    window = Window(start=(now := time.time()) - WINDOW_SECONDS, end=now)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            system = await read_system(replace(desk, packs=packs), window, pod_logs=False)
    except TimeoutError:
        return [("coverage", f"not read within {span(PATIENCE_SECONDS)}; `rootcall map` waits for as long as it takes")]
    has_logs = any(name != "prometheus" for name in settings)
    return list(_notes(system, coverage_of(surveys[0]) if surveys else None, technologies, has_logs=has_logs))


def _notes(
    system: System, metrics: Coverage | None, technologies: Sequence[Technology], *, has_logs: bool
) -> Iterator[tuple[str, str]]:
    software = {entity.technology: [entity.name] for entity in system.entities if entity.technology and entity.seen_in}
    software |= {found.technology.name: list(found.jobs) for found in (metrics.recognised if metrics else ())}
    names = [name if jobs == [name] else f"{name} ({listed(jobs, 2)})" for name, jobs in sorted(software.items())]
    count = sum(bool(entity.seen_in) for entity in system.entities)
    seen = f"{count} of the system's parts in the last {span(system.window.seconds)}"
    yield "recognised", f"{seen}, running {listed(names, len(names))}" if names else seen
    for heading, families in (("guessed at", metrics.guessed), ("ignored", metrics.ignored)) if metrics else ():
        if families:
            counted = [f"{family} ({number})" for family, number in families.items()]
            yield heading, f"metrics of no known software: {listed(counted, MOST_NAMES)}"
    callers = {edge.target: edge.source for edge in system.edges if edge.relation is Relation.CALLS}
    unseen = [entity for entity in system.entities if entity.name in callers and not entity.seen_in]
    if unseen:
        named = [f"{entity.name} (called by {callers[entity.name]})" for entity in unseen]
        yield "cannot see", f"nothing measures {listed(named, MOST_NAMES)}"
    yield from (("cannot see", gap) for gap in system.blind_spots)
    only_logged = [entity for entity in system.entities if entity.seen_in == ("logs",)]
    exporters = (
        f"to measure {entity.name}, have Prometheus scrape {exporter}"
        for entity in (*unseen, *only_logged)
        if (exporter := exporter_for(entity.technology or "", technologies))
    )
    advice = [
        *([] if metrics or system.partial else ["connect Prometheus: `rootcall init --prometheus URL`"]),
        *exporters,
        *([] if has_logs else ["add logs, which name causes and calls: 'packs.files.logs', or a log store"]),
        *([] if callers or count < 2 else ["say who calls whom, with 'topology' in the configuration"]),
    ]
    yield from (("would help", line) for line in advice[:1])
