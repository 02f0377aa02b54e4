"""Gives a case what its watchers saw. A forecast or a departure from a baseline shows in no snapshot taken later."""

import asyncio
from dataclasses import replace
from typing import Any

from rootcall.cases.desk import Desk
from rootcall.plugin import Finding, Pack, Reader, Scope, Severity, SignalKind, Subject, Telemetry, tool
from rootcall.plugin.facts import fact_about
from rootcall.store.watching import WatchStore
from rootcall.watch.grouping import ANNOTATION, MOST_LINES

SYMPTOMS = (None, "delay", "errors")  # these say that something is in trouble, and not why
LEAD = 0.9  # the strength of a warning that forbids "no incident" and names no cause


def with_testimony(desk: Desk) -> Desk:
    if not any(pack.skills for pack in desk.packs):
        return desk
    store = WatchStore(desk.store.database)

    async def watch_notifications(ids: list[str]) -> list[dict[str, Any]]:
        """What watchers' checks measured. What a model wrote is no evidence."""
        fields = {"id", "watcher", "time", "severity", "observation", "subject", "cause", "look"}
        found = await asyncio.to_thread(store.named, ids)
        return [one.model_dump(mode="json", include=fields) for one in found if one.author == "checks"]

    reader = tool(watch_notifications, for_model=False)
    pack = Pack(name="watch", tools=[reader], feed=_feed)
    return replace(desk, packs=[*desk.packs, pack], toolbox=desk.toolbox.extended([reader]))


async def _feed(scope: Scope, read: Reader) -> Telemetry:
    ids = scope.signal.annotations.get(ANNOTATION, "").split()[:MOST_LINES]
    if scope.signal.kind is not SignalKind.ANOMALY or not ids:
        return Telemetry()
    evidence, findings = await read("watch_notifications", ids=ids), []
    for row in evidence.data or ():
        fact = fact_about(evidence, f"At {row['time'][11:19]}, {row['observation']}", row["observation"])
        known = {"subject": Subject(**row["subject"]), "observation": fact}
        weight = {"severity": row["severity"], "cause": row["cause"]}
        lead = {"severity": Severity.WARNING, "strength": LEAD}
        findings.append(Finding.model_validate(known | (lead if row["cause"] in SYMPTOMS else weight)))
    return Telemetry(findings=tuple(findings))
