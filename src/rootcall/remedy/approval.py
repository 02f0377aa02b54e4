"""The digest that ties an approval to one exact proposal, and every reason to refuse an approval."""

import hmac
import json
import uuid
from collections.abc import Sequence
from typing import Any

from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.remedy import Plan, Proposal, ProposalStatus, named
from rootcall.core.times import HOUR, clock, span
from rootcall.core.units import listed
from rootcall.plugin import Action, Order, Policy
from rootcall.remedy.settings import GateMode, Remedies, RemedySettings, Rule
from rootcall.store.proposals import StoredProposal

BY_POLICY = "(policy)"
"""Who approved an action that is `auto`. No account has brackets in its name."""


def digest_of(entry: StoredProposal, key: bytes) -> str:
    bound = entry.proposal.model_dump(
        mode="json", include={"id", "token", "case", "action", "parameters", "target", "plan", "undoes"}
    )
    del bound["plan"]["baseline"]
    if not entry.proposal.plan.diff:  # so that proposals stored before plans had one keep their digests
        del bound["plan"]["diff"]
    if entry.replaced:
        bound["replaced"] = entry.replaced.model_dump(mode="json")
    text = json.dumps([bound, round(entry.proposal.expires), entry.terms.model_dump(mode="json")], sort_keys=True)
    return hmac.digest(key, text.encode(), "sha256").hex()


def require_intact(entry: StoredProposal, key: bytes) -> None:
    if not hmac.compare_digest(digest_of(entry, key).encode(), entry.proposal.digest.encode()):
        raise RefusedError("the proposal was altered after it was made; investigate again")


def require_pending(proposal: Proposal, now: float) -> None:
    if proposal.status is ProposalStatus.EXPIRED or (
        proposal.status is ProposalStatus.PENDING and now >= proposal.expires
    ):
        raise RefusedError(f"the proposal expired at {clock(proposal.expires)} UTC; {_again(proposal)}")
    if proposal.status is ProposalStatus.WITHDRAWN:
        raise RefusedError(f"the proposal was withdrawn: {proposal.result}")
    if proposal.status is not ProposalStatus.PENDING:
        how = "rejected" if proposal.status is ProposalStatus.REJECTED else "approved"
        since = "" if how == proposal.status else f", and the action's status is {proposal.status}"
        raise RefusedError(f"the token was already used: {proposal.decided_by} {how} the proposal{since}")


def _again(proposal: Proposal) -> str:
    return f"`rootcall propose {proposal.token}` proposes it again"


def require_running(halted_by: str | None) -> None:
    if halted_by:
        raise RefusedError(f"{halted_by} has halted all actions; `rootcall halt --lift` allows them again")


def require_sight(proposal: Proposal, caller: Caller) -> None:
    if not visible(proposal, caller):
        raise RefusedError(f"{caller.name} is confined to {listed(list(caller.namespaces or ())) or 'no namespace'}")


def visible(proposal: Proposal, caller: Caller) -> bool:
    return all(caller.sees(target.namespace) for target in proposal.plan.targets)


def require_approver(entry: StoredProposal, caller: Caller, settings: RemedySettings) -> None:
    """Refuse a caller who may not decide on this proposal.

    They must be an approver both now and when it was proposed, so another configuration file cannot add approvers."""
    if not caller.name.strip():
        raise RefusedError("a decision needs the name of whoever makes it")
    caller.require(AccessRole.APPROVER, "decide on a proposal")
    require_sight(entry.proposal, caller)
    for allowed in (entry.terms.approvers, settings.approvers):
        if allowed and {caller.name, *caller.groups}.isdisjoint(allowed):
            raise RefusedError(f"{caller.name} is not among remedy.approvers, so may not decide on a proposal")


def action_for(name: str, remedies: Remedies) -> Action[Any]:
    if remedies.settings.rule(name).mode is Policy.DENY:
        raise RefusedError(f"remedy.policy denies {name}")
    if name not in remedies.actions:
        raise RefusedError(f"nothing that is configured can run {name}")
    return remedies.actions[name]


def order_for(action: Action[Any], proposal: Proposal) -> Order[Any]:
    key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"rootcall:{proposal.case}/{proposal.id}"))
    return Order(action.bind(proposal.parameters), proposal.plan, key, proposal.decided_by or "", proposal.progress)


def require_unchanged(approved: Plan, fresh: Plan, settings: RemedySettings) -> None:
    if fresh.connection != approved.connection:
        raise RefusedError(f"it was proposed for {approved.connection}, and this connection is to {fresh.connection}")
    if fresh.targets != approved.targets:
        raise RefusedError(f"it was proposed for {named(approved.targets)}, and would now touch {named(fresh.targets)}")
    pinned = fresh.model_dump(mode="json")["pinned"]
    if moved := [key for key in approved.pinned | pinned if approved.pinned.get(key) != pinned.get(key)]:
        raise RefusedError(f"{named(approved.targets)} has changed since it was proposed ({listed(moved)})")
    largest = max(approved.blast_radius, settings.max_blast_radius)
    if settings.gates is GateMode.ENFORCE and fresh.blast_radius > largest:
        raise RefusedError(f"its blast radius has grown from {approved.blast_radius} to {fresh.blast_radius}")


def require_free(proposal: Proposal, running: Sequence[StoredProposal]) -> None:
    for other in (entry.proposal for entry in running):
        if other.id != proposal.id and other.overlaps(proposal):
            raise RefusedError(f"{other.action} is under way on {other.target}, in case {other.case}; one at a time")


def why_not_automatic(proposal: Proposal, rule: Rule, earlier: Sequence[StoredProposal], now: float) -> str | None:
    if not rule.covers(proposal.plan.targets):
        return "the target is outside the rule's scope"
    if not all(review.passed for review in proposal.reviews):
        return "a gate objected"
    automatic = [entry.proposal for entry in earlier if entry.proposal.decided_by == BY_POLICY]
    if any(past.overlaps(proposal) and now - past.created < rule.cooldown for past in automatic):
        return f"{proposal.target} is in its cooldown of {span(rule.cooldown)}"
    if sum(past.action == proposal.action and now - past.created < HOUR for past in automatic) >= rule.per_hour:
        return f"{proposal.action} has reached its cap of {rule.per_hour} an hour"
    return None
