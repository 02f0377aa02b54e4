"""Gives a case what its watchers saw. A forecast or a departure from a baseline shows in no snapshot taken later."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Any

from rootcall.cases.desk import Desk
from rootcall.core.diagnosis import SYMPTOM_CAUSES
from rootcall.plugin import Finding, Pack, Reader, Role, Scope, Severity, SignalKind, Subject, Telemetry, tool
from rootcall.plugin.facts import fact_about
from rootcall.store.watching import WatchStore
from rootcall.triage.findings import score_of
from rootcall.watch.grouping import ANNOTATION, MOST_LINES


def with_testimony(desk: Desk) -> Desk:
    if not any(pack.skills for pack in desk.packs):
        return desk
    store = WatchStore(desk.store.database)

    async def watch_notifications(ids: list[str]) -> list[dict[str, Any]]:
        """What watchers' checks measured."""
        fields = {"id", "watcher", "time", "severity", "observation", "subject", "cause", "look"}
        return [one.model_dump(mode="json", include=fields) for one in await asyncio.to_thread(store.named, ids)]

    packs = [replace(pack, feed=partial(_feed, store, pack)) if pack.skills else pack for pack in desk.packs]
    return replace(desk, packs=packs, toolbox=desk.toolbox.extended([tool(watch_notifications, for_model=False)]))


async def _feed(store: WatchStore, pack: Pack, scope: Scope, read: Reader) -> Telemetry:
    """What the pack finds now, and what its watchers saw. Of two findings about one reading, the graver stays."""
    now = await pack.feed(scope, read) if pack.feed else Telemetry()
    if not (ids := await _testifying(store, pack, scope)):
        return now
    evidence, findings = await read("watch_notifications", ids=ids), list(now.findings)
    for row in evidence.data or ():
        fact = fact_about(evidence, f"At {row['time'][11:19]}, {row['observation']}", row["observation"])
        known = {"subject": Subject(**row["subject"]), "observation": fact}
        weight = {"severity": row["severity"], "cause": row["cause"], "role": Role.CONDITION}
        lead = {"severity": Severity.WARNING, "role": Role.SYMPTOM}
        told = Finding.model_validate(known | (lead if row["cause"] in SYMPTOM_CAUSES else weight))
        twin = next((one for one in findings if one.subject == told.subject and _repeats(one, row)), None)
        if twin is None:
            findings.append(told)
        elif score_of(told) >= score_of(twin):
            findings[findings.index(twin)] = told.model_copy(update={"remedy": twin.remedy})
    return replace(now, findings=tuple(findings))


async def _testifying(store: WatchStore, pack: Pack, scope: Scope) -> list[str]:
    """The signal's notifications from the checks of this pack's watchers. What a model wrote is no evidence."""
    ids = scope.signal.annotations.get(ANNOTATION, "").split()[:MOST_LINES]
    if scope.signal.kind is not SignalKind.ANOMALY or not ids:
        return []
    watchers = {skill.name for skill in pack.skills}
    found = await asyncio.to_thread(store.named, ids)
    return [one.id for one in found if one.author == "checks" and one.watcher in watchers]


def _repeats(finding: Finding, row: dict[str, Any]) -> bool:
    """`Gauge.describe` wrote both, and begins by naming the reading."""
    return bool(finding.observation.text.partition(" is ")[0] == row["observation"].partition(" is ")[0])
