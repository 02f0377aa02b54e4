"""What an action can say of its target: whether the change is there, whether it helped, and whether it is live."""

import time
from contextlib import suppress
from typing import Any

from rootcall.core.entities import same_entity
from rootcall.core.remedy import Progress, Stage
from rootcall.core.times import MINUTE, Window
from rootcall.plugin import Action, DeferredAction, Order, Sample
from rootcall.remedy import approval
from rootcall.remedy.context import FAILURES, Context, Observer, in_time
from rootcall.store.proposals import StoredProposal

CLOCK_SKEW = 5 * MINUTE  # between the system that accepted a change and the one that deployed it


async def took_effect(context: Context, entry: StoredProposal) -> bool | None:
    if action := context.remedies.actions.get(entry.proposal.action):
        with suppress(*FAILURES):
            return await is_shown(context, action, approval.order_for(action, entry.proposal))
    return None


async def is_shown(context: Context, action: Action[Any], order: Order[Any]) -> bool | None:
    with suppress(*FAILURES):
        return await in_time(context, action.took_effect(order))
    return None


async def success_check(context: Context, action: Action[Any], order: Order[Any]) -> Sample | None:
    try:
        return await in_time(context, action.sample(order))
    except FAILURES as error:
        return Sample(None, f"The success check could not be read: {error}.")


def replaced_order(context: Context, entry: StoredProposal) -> tuple[Action[Any], Order[Any]] | None:
    """Return the action that a proposal stands in for, with an order by which it can read the target."""
    if not entry.replaced or (action := context.remedies.actions.get(entry.replaced.call.name)) is None:
        return None
    direct = {"parameters": entry.replaced.call.parameters, "plan": entry.replaced.plan}
    return action, approval.order_for(action, entry.proposal.model_copy(update=direct))


async def read_progress(
    context: Context, action: DeferredAction[Any], entry: StoredProposal, observer: Observer
) -> Progress:
    """Ask the action until its change is accepted, and from then on look for the change on the target.

    A read that fails leaves the stage as it was, and is given as the `problem`.
    """
    proposal = entry.proposal
    progress = proposal.progress or Progress(stage=Stage.OPEN, text="It was handed over.")
    found: dict[str, Any] = {"problem": None}
    try:
        if progress.stage is Stage.OPEN:
            progress = await in_time(context, action.progress(approval.order_for(action, proposal)))
        elif progress.stage is Stage.ACCEPTED and (proof := await _deployment(context, action, entry, observer)):
            found |= {"stage": Stage.LIVE, "text": f"It is live: {proof}"}
    except FAILURES as error:
        found["problem"] = context.redactor.text(str(error))
    progress = progress.model_copy(update=found)
    # Recovery is waited for from when the change is seen, since nothing was measured before.
    since = time.time() if progress.stage is Stage.LIVE else progress.since
    return progress.model_copy(update={"text": context.redactor.text(progress.text), "since": since})


async def _deployment(
    context: Context, action: DeferredAction[Any], entry: StoredProposal, observer: Observer
) -> str | None:
    """Return what shows that an accepted change is running: the target itself, or else a deploy that brought it."""
    proposal, now = entry.proposal, time.time()
    if direct := replaced_order(context, entry):
        shown = await in_time(context, direct[0].took_effect(direct[1]))
        return f"{proposal.target} shows the change." if shown else None
    since = min((proposal.progress and proposal.progress.since) or proposal.started or now, now) - CLOCK_SKEW
    order = approval.order_for(action, proposal)
    for change in sorted(await observer.changes(Window(start=since, end=now)), key=lambda change: -change.time):
        ours = change.time >= since and any(same_entity(change.subject, target) for target in proposal.plan.targets)
        if ours and await in_time(context, action.brought_by(order, change)):
            return change.observation.text
    return None
