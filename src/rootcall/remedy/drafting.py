"""Works out what an action would do, from live reads: first for a proposal, and again before it runs."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable
from typing import Any

from rootcall.core.access import RefusedError
from rootcall.core.diagnosis import ActionCall
from rootcall.core.remedy import Plan, Proposal, named
from rootcall.plugin import Action
from rootcall.remedy import approval
from rootcall.remedy.context import Context, in_time
from rootcall.remedy.diffs import redacted_diff
from rootcall.store import Store
from rootcall.store.proposals import ApprovalConstraints, Replaced, StoredProposal, reading

KEY = "proposals"


async def draft(
    context: Context, case: str, call: ActionCall, undoes: str | None = None, replaced: Replaced | None = None
) -> StoredProposal:
    """Return a proposal that is ready to be stored. Raise one of `FAILURES` if there can be none."""
    settings = context.remedies.settings
    action = approval.action_for(call.name, context.remedies)
    approval.require_running(await asyncio.to_thread(halted_by, context.store))
    parameters = action.bind(call.parameters)
    given = parameters.model_dump(mode="json", exclude_none=True, by_alias=True)
    # A placeholder from the ledger would be written in place of the secret that it stands for.
    if "[redacted" in json.dumps(context.redactor.data(given)):
        raise RefusedError("a parameter holds a secret, or the placeholder of one")
    plan, now = await _redacted_plan(context, action.plan(parameters)), time.time()
    proposal = Proposal(
        id=secrets.token_hex(6),
        token=f"fix-{secrets.token_hex(10)}",
        case=case,
        action=action.name,
        parameters=given,
        target=named(plan.targets),
        plan=plan,
        created=now,
        expires=round(now + settings.expiry),
        undoes=undoes,
    )
    terms = ApprovalConstraints(
        origin=dict(context.remedies.origin), approvers=settings.approvers, access_review=settings.access_review
    )
    entry = StoredProposal(proposal=proposal, terms=terms, replaced=replaced, owner=context.owner)
    return entry.having(digest=approval.digest_of(entry, await asyncio.to_thread(context.store.secret, KEY)))


async def plan_again(context: Context, entry: StoredProposal) -> tuple[Action[Any], Plan]:
    """Return the action and its plan as of now. Raise one of `FAILURES` unless all that was proposed still holds."""
    proposal = entry.proposal
    approval.require_intact(entry, await asyncio.to_thread(context.store.secret, KEY))
    action = approval.action_for(proposal.action, context.remedies)
    fresh = await _redacted_plan(context, action.plan(action.bind(proposal.parameters)))
    approval.require_unchanged(proposal.plan, fresh, context.remedies.settings)
    return action, proposal.plan.model_copy(update={"baseline": fresh.baseline})


def halted_by(store: Store) -> str | None:
    with reading(store.database) as repository:
        return repository.halted_by()


async def _redacted_plan(context: Context, planning: Awaitable[Plan]) -> Plan:
    plan, redactor = await in_time(context, planning), context.redactor
    words = redactor.data(plan.model_dump(include={"preview", "details", "preconditions", "success"}))
    diff = await asyncio.to_thread(redacted_diff, plan.files, redactor.text) if plan.files else None
    return Plan.model_validate(plan.model_dump(mode="json") | words | {"diff": diff})
