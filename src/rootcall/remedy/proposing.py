"""From a diagnosis to a disposition: nothing, a proposal that has passed its gates, or an escalation."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence

from rootcall.core.access import Caller, RefusedError
from rootcall.core.diagnosis import ActionCall, Diagnosis, Finding, Outcome
from rootcall.core.evidence import Evidence
from rootcall.core.frozen import frozen
from rootcall.core.remedy import NEVER_APPROVED, Escalation, Proposal, Review
from rootcall.core.report import Disposition, Report
from rootcall.core.times import DAY
from rootcall.plugin import Handover, ManagedError, News, Policy
from rootcall.remedy import approval, decisions, gates
from rootcall.remedy.context import FAILURES, Context, Observer, in_time, tell
from rootcall.remedy.disposition import complete_diagnosis, doubts
from rootcall.remedy.drafting import draft
from rootcall.remedy.settings import GateMode
from rootcall.store import CaseRecord
from rootcall.store.audit import ROOTCALL
from rootcall.store.proposals import ProposalRepository, Replaced, StoredProposal, reading, writing
from rootcall.store.store import read_case
from rootcall.store.work import Work


@frozen
class Proposer:
    """Proposes the fix for one case."""

    context: Context
    case: CaseRecord
    ledger: Mapping[str, Evidence]
    review: Callable[[str, Report, Proposal], Awaitable[Review]]
    """Asks the named model for a second opinion."""

    async def dispose(self, report: Report, findings: Sequence[Finding], *, escalate: bool = False) -> Report:
        """Store any proposal, and return the report with its disposition. A case gets at most one this way."""
        remedies = self.context.remedies
        diagnosis = complete_diagnosis(report.diagnosis, findings, remedies.actions)
        report = report.model_copy(update={"diagnosis": diagnosis})
        reasons = ["A person asked for it."] if escalate else []
        escalation = None
        if reasons := reasons + doubts(diagnosis, remedies.settings.escalate_below):
            escalation = Escalation(reasons=tuple(reasons))
        elif not (self.case.leader or await self._entries(lambda repository: repository.of_case(self.case.id))):
            fix = await self._fix_for(diagnosis)
            escalation = await self._propose(report, fix) if isinstance(fix, StoredProposal) else fix
        disposition = Disposition.ESCALATED if escalation else Disposition.NONE
        return report.model_copy(update={"disposition": disposition, "escalation": escalation})

    async def propose_again(self, old: StoredProposal, caller: Caller, observer: Observer) -> Proposal:
        """Plan a fix afresh that was rejected, expired or withdrawn. It passes the gates again, and needs a person."""
        proposal, report = old.proposal, self.case.report
        if proposal.status not in NEVER_APPROVED or report is None:
            raise RefusedError(f"the proposal is {proposal.status}; only one that never ran can be proposed again")
        call = ActionCall(name=proposal.action, parameters=proposal.parameters)
        entry = await draft(self.context, self.case.id, call, proposal.undoes, old.replaced)
        approval.require_sight(entry.proposal, caller)
        if not proposal.undoes:
            now = await observer.symptoms()
            if now and now.good:
                raise RefusedError(f"the trouble is over: {now.text.rstrip('.')}")
            entry = await self._reviewed(report, entry, confirmed=bool(now and now.good is False))
        entry = entry.having(cause=old.cause)
        if refusal := await asyncio.to_thread(self._register, entry, caller.name, proposal.id):
            raise RefusedError(" ".join(refusal.reasons).rstrip("."))
        return entry.proposal

    async def _fix_for(self, diagnosis: Diagnosis) -> StoredProposal | Escalation | None:
        """Draft the action that the diagnosis names or, if there is none or its target is managed, one on offer."""
        if (call := diagnosis.action) is None:
            return await self._offered(diagnosis, None) if diagnosis.outcome is Outcome.CAUSE_FOUND else None
        try:
            action, caller = self.context.remedies.actions.get(call.name), self.case.terms.caller
            if action and not action.confinable and caller and caller.namespaces is not None:
                raise RefusedError(f"it can read beyond the namespaces that {caller.name} is confined to")
            return await self._draft(call)
        except ManagedError as error:
            offered = await self._offered(diagnosis, error.handover) if error.handover else None
            if isinstance(offered, StoredProposal):
                return offered
            reasons = (await self._withhold(call.name, error), *(offered.reasons if offered else ()))
            return Escalation(reasons=reasons, owner=error.owner, patch=self.context.redactor.text(error.patch))
        except FAILURES as error:
            return Escalation(reasons=(await self._withhold(call.name, error),))

    async def _offered(self, diagnosis: Diagnosis, handover: Handover | None) -> StoredProposal | Escalation | None:
        """Draft the first offer that can be drafted, or say why none could. Return None if nothing is offered."""
        remedies, reasons = self.context.remedies, []
        for name, action in remedies.actions.items():
            if remedies.settings.rule(name).mode is Policy.DENY:
                continue
            try:
                if (parameters := await in_time(self.context, action.offer_fix(diagnosis, handover))) is None:
                    continue
                replaced = None
                if handover and handover.fields and diagnosis.action:
                    replaced = Replaced(call=diagnosis.action, plan=handover.plan)
                return await self._draft(ActionCall(name=name, parameters=dict(parameters)), replaced)
            except FAILURES as error:
                reasons.append(await self._withhold(name, error))
        return Escalation(reasons=tuple(reasons)) if reasons else None

    async def _draft(self, call: ActionCall, replaced: Replaced | None = None) -> StoredProposal:
        # Even the reason for a refusal would tell a confined caller something of another namespace.
        if (caller := self.case.terms.caller) and not caller.sees(call.parameters.get("namespace")):
            raise RefusedError(f"it is not within the namespaces that {caller.name} is confined to")
        entry = await draft(self.context, self.case.id, call, replaced=replaced)
        if caller:
            approval.require_sight(entry.proposal, caller)
        return entry

    async def _withhold(self, action: str, error: Exception) -> str:
        """Audit that an action was not proposed, and return the reason."""
        reason, audit = self.context.redactor.text(f"{action} was not proposed: {error}."), self.context.store.audit
        await asyncio.to_thread(audit.add, ROOTCALL, "proposal.withheld", self.case.id, name=action, reason=reason)
        return reason

    async def _propose(self, report: Report, entry: StoredProposal) -> Escalation | None:
        entry = await self._reviewed(report, entry.having(cause=report.diagnosis.cause))
        return await asyncio.to_thread(self._register, entry, ROOTCALL)

    async def _reviewed(self, report: Report, entry: StoredProposal, *, confirmed: bool = False) -> StoredProposal:
        settings = self.context.remedies.settings
        if settings.gates is GateMode.OFF:
            return entry
        earlier = await self._entries(lambda repository: repository.since(self._history_start(entry)))
        gate_input = gates.GateInput(entry.proposal, report, self.ledger, earlier, settings, time.time(), confirmed)
        reviews = gates.reviews(gate_input)
        if settings.review_model and all(review.passed for review in reviews):
            reviews.append(await self.review(settings.review_model, report, entry.proposal))
        return entry.having(reviews=tuple(reviews))

    def _register(self, entry: StoredProposal, who: str, instead_of: str | None = None) -> Escalation | None:
        """Store the proposal, or say why not. `instead_of` must be the case's latest one."""
        context, proposal = self.context, entry.proposal
        objections = [review.reason for review in proposal.reviews if not review.passed]
        with writing(context.store.database) as repository:
            if next((known.proposal.id for known in repository.of_case(proposal.case)), None) != instead_of:
                return Escalation(reasons=("the case has a newer proposal",)) if instead_of else None
            if objections and context.remedies.settings.gates is GateMode.ENFORCE:
                repository.audit(proposal, who, "withheld", objections=objections)
                return Escalation(reasons=(f"{proposal.action} on {proposal.target} did not pass review.", *objections))
            why = f"case {proposal.case} has a newer proposal for this fault"
            decisions.withdraw_others(context, repository, entry, why)
            repository.save(entry, who, "made", objections=objections)
            manual = None if instead_of else self._approve_by_policy(repository, entry)
            text = f"Proposed{' undo' if proposal.undoes else ''}: {proposal.plan.preview}"
            text += f" It needs approval, since {manual}." if manual else ""
            tell(context, repository, proposal, text)
            if instead_of:
                context.announce(repository.db, proposal.case, News.CONCLUDED, proposal.id)
            context.runner.start(repository.db, Work.FIX, proposal.id)
        return None

    def _approve_by_policy(self, repository: ProposalRepository, entry: StoredProposal) -> str | None:
        """Approve an `auto` action, or say why not. It shares a transaction, so two cases cannot slip under a cap."""
        rule = self.context.remedies.settings.rule(entry.proposal.action)
        if rule.mode is not Policy.AUTO:
            return None
        if (feedback := read_case(repository.db, self.case.id).feedback) and not feedback.right:
            return f"{feedback.who} said that the diagnosis is wrong"
        earlier = repository.since(self._history_start(entry))
        if reason := approval.why_not_automatic(entry.proposal, rule, earlier, time.time()):
            return reason
        repository.save(decisions.approved(self.context, entry, approval.BY_POLICY), approval.BY_POLICY, "approved")
        return None

    def _history_start(self, entry: StoredProposal) -> float:
        """Return how far back another proposal can matter. One may wait a day for approval, and then to go live."""
        settings = self.context.remedies.settings
        cooldown = settings.rule(entry.proposal.action).cooldown
        return time.time() - DAY - settings.verify.live_timeout - max(settings.retry_after, cooldown)

    async def _entries(self, which: Callable[[ProposalRepository], list[StoredProposal]]) -> list[StoredProposal]:
        def read() -> list[StoredProposal]:
            with reading(self.context.store.database) as repository:
                return which(repository)

        return await asyncio.to_thread(read)
