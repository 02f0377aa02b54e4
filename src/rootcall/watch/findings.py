"""Gives a case what its watchers saw. A forecast or a departure from a baseline shows in no snapshot taken later."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rootcall.cases.runtime import Runtime
from rootcall.core.diagnosis import SYMPTOM_CAUSES
from rootcall.core.facts import fact_about
from rootcall.core.watching import ANNOTATION, MOST_LINES, Notification
from rootcall.plugin import Finding, Pack, Reader, Role, Scope, Severity, SignalKind, Subject, Telemetry, tool
from rootcall.watch.settings import WatcherSettings, tuned

TOOL = "watch_notifications"


def with_watchers_findings(runtime: Runtime, watchers: Mapping[str, WatcherSettings]) -> Runtime:
    """Return the runtime with each skill's notifications added to its pack's feed."""
    skills = [skill for pack in runtime.packs for skill in pack.skills]

    async def watch_notifications(ids: list[str]) -> list[dict[str, Any]]:
        """What watchers' checks measured."""
        fields = {"id", "watcher", "time", "severity", "observation", "subject", "cause", "look"}
        return [found.model_dump(mode="json", include=fields) for found in await _notifications(runtime, ids)]

    known = runtime.toolbox.tools
    hidden = {skill.tool.name: replace(skill.tool, for_model=False) for skill in skills if skill.tool.name not in known}
    packs = [
        replace(pack, feed=partial(_feed, runtime, pack, watchers)) if pack.skills else pack for pack in runtime.packs
    ]
    toolbox = runtime.toolbox.extended([tool(watch_notifications, for_model=False), *hidden.values()])
    return replace(runtime, packs=packs, toolbox=toolbox)


async def _notifications(runtime: Runtime, ids: list[str]) -> list[Notification]:
    from rootcall.store.watching import WatchStore

    return await asyncio.to_thread(WatchStore(runtime.store.database, runtime.store.process).named, ids)


async def _feed(
    runtime: Runtime, pack: Pack, watchers: Mapping[str, WatcherSettings], scope: Scope, read: Reader
) -> Telemetry:
    """Return what the pack finds now, with what its watchers saw. What a watcher's model wrote is no evidence."""
    now = await pack.feed(scope, read) if pack.feed else Telemetry()
    ids = scope.signal.annotations.get(ANNOTATION, "").split()[:MOST_LINES]
    if scope.signal.kind is not SignalKind.ANOMALY or not ids:
        return now
    skills = {skill.name: skill for skill in pack.skills}
    seen = [
        found for found in await _notifications(runtime, ids) if found.author == "checks" and found.watcher in skills
    ]
    if scope.recheck:  # a notification tells of the past, so its gauges are read again instead
        for name in dict.fromkeys(found.watcher for found in seen):
            now += await tuned(skills[name], watchers.get(name, WatcherSettings()).thresholds).feed(scope, read)
        return now
    if not seen:
        return now
    from rootcall.triage.findings import score_of  # every command imports this module, and few need triage

    evidence, findings = await read(TOOL, ids=[found.id for found in seen]), list(now.findings)
    for row in evidence.data or ():
        fact = fact_about(evidence, f"At {row['time'][11:19]}, {row['observation']}", row["observation"])
        known = {"subject": Subject(**row["subject"]), "observation": fact}
        weight = {"severity": row["severity"], "cause": row["cause"], "role": Role.CONDITION}
        lead = {"severity": Severity.WARNING, "role": Role.SYMPTOM}
        notified = Finding.model_validate(known | (lead if row["cause"] in SYMPTOM_CAUSES else weight))
        # Of two findings of one cause in one thing, the more severe is kept.
        same = (found for found in now.findings if (found.subject, found.cause) == (notified.subject, row["cause"]))
        if (twin := next((found for found in same if found in findings), None)) is None:
            findings.append(notified)
        elif score_of(notified) >= score_of(twin):
            findings[findings.index(twin)] = notified.model_copy(update={"remedy": twin.remedy})
    return replace(now, findings=tuple(findings))
