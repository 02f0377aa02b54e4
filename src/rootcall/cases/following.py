"""Reads how a deferred change, such as a pull request, stands: open, declined, accepted or live."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import Any

from rootcall.cases.desk import Case, Desk
from rootcall.cases.gathering import gather
from rootcall.cases.proposing import FAILURES, in_time
from rootcall.core.changes import STORE_TOOL
from rootcall.core.entities import same_entity
from rootcall.core.remedy import Progress, Stage
from rootcall.core.times import MINUTE, Window
from rootcall.plugin import Action, DeferredAction, Order
from rootcall.plugin.changes import changes_tool
from rootcall.remedy import approval
from rootcall.store import Store
from rootcall.store.proposals import Entry
from rootcall.triage.scene import Scene

CLOCK_SKEW = 5 * MINUTE  # between the system that accepted a change and the one that deployed it


def replaced_order(desk: Desk, entry: Entry) -> tuple[Action[Any], Order[Any]] | None:
    """Return the action that a proposal stands in for, with an order by which it can read the target."""
    if not entry.replaced or (action := desk.remedies.actions.get(entry.replaced.call.name)) is None:
        return None
    direct = {"parameters": entry.replaced.call.parameters, "plan": entry.replaced.plan}
    return action, approval.order_for(action, entry.proposal.model_copy(update=direct))


async def read_progress(case: Case, action: DeferredAction[Any], entry: Entry) -> Progress:
    """Ask the action until the change is accepted, and from then on look for it on the target.

    A read that fails leaves the stage as it was, and is given as the `problem`.
    """
    desk, proposal = case.desk, entry.proposal
    progress = proposal.progress or Progress(stage=Stage.OPEN, text="It was handed over.")
    found: dict[str, Any] = {"problem": None}
    try:
        if progress.stage is Stage.OPEN:
            progress = await in_time(desk, action.progress(approval.order_for(action, proposal)))
        elif progress.stage is Stage.ACCEPTED and (sign := await _deployment_seen(case, action, entry, progress)):
            found |= {"stage": Stage.LIVE, "text": f"It is live: {sign}"}
    except FAILURES as error:
        found["problem"] = desk.redactor.text(str(error))
    progress = progress.model_copy(update=found)
    # Recovery is waited for from when the change is seen, since nothing was measured before.
    since = time.time() if progress.stage is Stage.LIVE else progress.since
    return progress.model_copy(update={"text": desk.redactor.text(progress.text), "since": since})


async def _deployment_seen(case: Case, action: DeferredAction[Any], entry: Entry, accepted: Progress) -> str | None:
    """Return what shows that an accepted change is running: the target itself, or else a deploy that brought it."""
    desk, proposal = case.desk, entry.proposal
    if direct := replaced_order(desk, entry):
        shown = await in_time(desk, direct[0].took_effect(direct[1]))
        return f"{proposal.target} shows the change." if shown else None
    now = time.time()
    since = min(accepted.since or proposal.started or now, now) - CLOCK_SKEW
    order = approval.order_for(action, proposal)
    async with fresh_scene(case, Window(start=since, end=now)) as scene:
        changes = sorted(scene.telemetry.changes, key=lambda change: -change.time)
    for change in changes:
        ours = change.time >= since and any(same_entity(change.subject, target) for target in proposal.plan.targets)
        if ours and await in_time(desk, action.brought_by(order, change)):
            return change.observation.text
    return None


@asynccontextmanager
async def fresh_scene(case: Case, window: Window) -> AsyncIterator[Scene]:
    """Ask every feed again, in a case that is thrown away, so that waiting does not fill the ledger."""
    desk = case.desk
    recorded = [changes_tool(STORE_TOOL, desk.store.changes.between)] if desk.reads_changes else []
    with closing(Store(None)) as scratch:
        desk = replace(desk, store=scratch, toolbox=desk.toolbox.extended(recorded), listener=None, approver=None)
        yield await gather(desk.open(case.signal, window, case.terms), case.terms.namespace)
