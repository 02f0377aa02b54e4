"""The steps from a diagnosis to a verdict: dispose, decide, execute, verify.

Each works over the store and may be run again, by any process. The command line calls them in order, and the server
runs them as durable steps.
"""

import time
from contextlib import closing
from itertools import islice

from rootcall.cases.acting import execute, is_deferred, rechecked, tell, verify, written_off
from rootcall.cases.desk import Case, Desk
from rootcall.cases.proposing import FAILURES, ROOTCALL, approved, disposed, in_time, require_running
from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.errors import BackendError
from rootcall.core.remedy import Proposal, ProposalStatus
from rootcall.core.report import Report
from rootcall.core.times import HOUR
from rootcall.plugin import News
from rootcall.remedy import approval
from rootcall.store import Store
from rootcall.store.proposals import Book, Entry, reading, writing

__all__ = [
    "decide",
    "dispose",
    "dry_run",
    "execute",
    "expire",
    "find",
    "halt",
    "halted_by",
    "listing",
    "unfinished",
    "verify",
]

ABANDONED = HOUR  # by when whoever was to carry on with a proposal would have, and it must stop holding its target


async def dispose(case: Case, report: Report, *, escalate: bool = False) -> Report:
    """Stores and returns the report with its disposition. An action that policy approves is also carried out."""
    report = await disposed(case, report, escalate=escalate)
    if report.proposal and report.proposal.decided_by == approval.BY_POLICY:
        await execute(case.desk, report.proposal.id)
        return case.record.report or report
    return report


def find(store: Store, token: str, caller: Caller | None = None) -> Entry:
    """The proposal that a token names, however it was pasted."""
    typed = token.strip().strip("`'\".").lower()
    with reading(store.database) as book:
        entry = book.by_token(typed) if typed.isascii() and typed.isprintable() else None
    if entry is None:
        raise RefusedError("the token is unknown: no proposal has it; `rootcall proposals` lists them")
    if caller:
        approval.require_sight(entry.proposal, caller)
    return entry


async def decide(desk: Desk, token: str, caller: Caller, *, approve: bool) -> Proposal:
    """Uses a token up. A refusal, which is audited too, leaves the proposal as it was."""
    entry = None
    try:
        entry = find(desk.store, token)
        approval.require_approver(entry, caller, desk.remedies.settings)
        approval.require_pending(entry.proposal, time.time())
        unfit = await _objection(desk, entry, caller) if approve else None
        with writing(desk.store.database) as book:
            entry = book.by_id(entry.proposal.id) or entry
            approval.require_pending(entry.proposal, time.time())  # first, since a rival's action makes it unfit
            if approve:
                require_running(book)
                approval.require_free(entry.proposal, book.running())
                if unfit:
                    raise RefusedError(unfit)
                entry = approved(desk, entry, caller.name)
            else:
                entry = entry.having(status=ProposalStatus.REJECTED, decided_by=caller.name, decided=time.time())
            book.save(entry, caller.name, entry.proposal.status)
    except RefusedError as error:
        case, about = (entry.proposal.case, {"proposal": entry.proposal.id}) if entry else (None, {})
        desk.store.audit.add(
            caller.name, "proposal.decision_refused", case, approve=approve, reason=str(error), **about
        )
        await expire(desk)
        raise
    proposal = entry.proposal
    # The news of a deferred change is sent once it has been handed over, so that it can say where.
    news = None if approve and is_deferred(desk, proposal) else News.DECIDED
    tell(desk, proposal, f"{caller.name} {proposal.status} {proposal.action} on {proposal.target}.", news)
    return proposal


async def _objection(desk: Desk, entry: Entry, caller: Caller) -> str | None:
    """Why the live system rules an approval out, if it does."""
    try:
        action, _ = await rechecked(desk, entry)
        if entry.terms.access_review or desk.remedies.settings.access_review:
            order = approval.order_for(action, entry.proposal)
            if await in_time(desk, action.permits(order, caller)) is False:
                return f"an access review says that {caller.name} may not do this to {entry.proposal.target}"
    except FAILURES as error:
        return desk.redactor.text(str(error))
    return None


async def dry_run(desk: Desk, token: str, caller: Caller) -> str:
    """Checks a proposal against the live system and says what would happen. It changes nothing, the token included."""
    caller.require(AccessRole.OPERATOR, "preview an action")
    entry = find(desk.store, token, caller)
    proposal = entry.proposal
    approval.require_pending(proposal, time.time())
    desk.store.audit.add(caller.name, "proposal.previewed", proposal.case, proposal=proposal.id)
    try:
        action, plan = await rechecked(desk, entry)
        order = approval.order_for(action, proposal.model_copy(update={"plan": plan}))
        said = await in_time(desk, action.dry_run(order))
    except FAILURES as error:
        kind = BackendError if isinstance(error, BackendError) else RefusedError
        raise kind(desk.redactor.text(str(error))) from None
    return desk.redactor.text(said or "Its preconditions hold. The system offers no dry run of its own.")


async def expire(desk: Desk) -> list[Proposal]:
    """Closes, and returns, the proposals that nobody decided on in time. Abandoned ones are closed too."""
    now = time.time()
    with reading(desk.store.database) as book:  # a server asks every second, and writers must take turns
        if not any(_overdue(book, now)):
            return []
    with writing(desk.store.database) as book:
        undecided, abandoned = _overdue(book, now)
        lapsed = [entry.having(status=ProposalStatus.EXPIRED) for entry in undecided]
        for entry in lapsed:
            book.save(entry, ROOTCALL, "expired")
        for entry in abandoned:
            book.save(written_off(entry), ROOTCALL, "abandoned")
    for proposal in (entry.proposal for entry in lapsed):
        tell(desk, proposal, f"Nobody decided on {proposal.action} in time.", News.DECIDED)
    return [entry.proposal for entry in lapsed]


def _overdue(book: Book, now: float) -> tuple[list[Entry], list[Entry]]:
    undecided = [one for one in book.pending() if now >= one.proposal.expires]
    left = (entry for entry in book.unfinished() if entry.lease and now - entry.lease.until > ABANDONED)
    waiting = ProposalStatus.WAITING
    return undecided, [
        entry for entry in left if entry.proposal.status is not waiting or now > (entry.follow_until or 0)
    ]


def unfinished(desk: Desk) -> list[Proposal]:
    """Approved proposals that await `execute` or `verify`, and that are this process's to carry on with.

    Those that a live process elsewhere attends to are left out, as are those begun over other connections.
    """
    with reading(desk.store.database) as book:
        leases = [(entry.proposal, entry.lease) for entry in reversed(book.unfinished())]
    origin = desk.remedies.origin
    return [one for one, lease in leases if lease and lease.origin == origin and (lease.mine or not lease.alive)]


def listing(
    store: Store, caller: Caller, limit: int, *, status: ProposalStatus | None = None, before: float | None = None
) -> list[Entry]:
    """The newest first, each with its verdict. For the next page, `before` is the last one's `created`."""
    with reading(store.database) as book, closing(book.newest(status, before)) as entries:
        return list(islice((one for one in entries if approval.visible(one.proposal, caller)), limit))


def halt(store: Store, caller: Caller, *, halted: bool = True) -> None:
    """Stops every action, or allows them again, for each process that shares the store."""
    caller.require(AccessRole.OPERATOR if halted else AccessRole.ADMIN, "halt actions" if halted else "lift a halt")
    if caller.namespaces is not None:
        raise RefusedError(f"{caller.name} is confined to some namespaces, and the switch is for all")
    with writing(store.database) as book:
        book.set_halted(caller.name, halted)


def halted_by(store: Store) -> str | None:
    with reading(store.database) as book:
        return book.halted_by()
