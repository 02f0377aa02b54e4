"""Deals with the work of a process that is gone: a command that exited or was killed, or an earlier release."""

from sqlalchemy import update

from rootcall.cases.runtime import Runtime
from rootcall.core.events import EventKind
from rootcall.core.remedy import ProposalStatus
from rootcall.core.report import CaseStatus
from rootcall.remedy.verdicts import is_abandoned, write_off
from rootcall.store import Store
from rootcall.store.deliveries import deliveries
from rootcall.store.processes import QUEUED_BY_0005
from rootcall.store.proposals import ProposalRepository, StoredProposal, reading, writing
from rootcall.store.store import CaseStep, append_event, read_case, update_case
from rootcall.store.tables import cases
from rootcall.store.unfinished import ownerless_cases, ownerless_deliveries, queued_by_first_release
from rootcall.store.work import Work


def close_killed(store: Store) -> None:
    """Close the cases of commands that were killed. No other process can finish one: it may read other systems.

    A command on another machine may only be asleep. So its case keeps its owner and its step, and goes on if it wakes.
    """
    with store.database.reading() as db:
        killed = ownerless_cases(db, store.process)
    for case, owner in killed.items():
        with store.database.writing() as db:
            unchanged = (cases.c.status == CaseStatus.OPEN) & (cases.c.owner == owner)
            if update_case(db, case, unchanged, status=CaseStatus.CANCELLED):
                append_event(db, case, EventKind.NOTICE, "The process that was working on this case has gone.")
                append_event(db, case, EventKind.CLOSED, CaseStatus.CANCELLED)
    store.process.forget_gone()


def reopen(runtime: Runtime, case: str) -> None:
    """Go on with a case that an earlier run of this command was stopped in, now that its signal has come again."""
    with runtime.store.database.writing() as db:
        record = read_case(db, case)
        was_left = record.owner not in (None, QUEUED_BY_0005) and not runtime.store.process.is_alive(db, record.owner)
        if was_left or record.owner == runtime.owner or record.status is CaseStatus.CANCELLED:
            step = record.next_step or CaseStep.TRIAGE
            update_case(db, case, status=CaseStatus.OPEN, owner=runtime.owner, next_step=step)
            runtime.runner.start(db, Work.CASE, case)


def take_over(runtime: Runtime) -> None:
    """Hand the fixes, deliveries and queued cases that were left to this process's runner, which can reach them."""
    # Read first: a worker checks every second or two, and write transactions run one at a time.
    with reading(runtime.store.database) as repository:
        if not (any(_left_behind(runtime, repository)) or _abandoned_elsewhere(runtime, repository)):
            return
    with writing(runtime.store.database) as repository:
        for entry in _abandoned_elsewhere(runtime, repository):
            write_off(repository, entry)
        db, (queued, fixes, news) = repository.db, _left_behind(runtime, repository)
        for case in queued:
            update_case(db, case, owner=None)
            runtime.runner.start(db, Work.CASE, case)
        for entry in fixes:
            repository.put(entry.having(owner=runtime.owner))
            runtime.runner.start(db, Work.FIX, entry.proposal.id)
        for delivery, key in news.items():
            db.execute(update(deliveries).where(deliveries.c.id == delivery).values(owner=runtime.owner))
            runtime.runner.start(db, Work.DELIVERY, key)


def _abandoned_elsewhere(runtime: Runtime, repository: ProposalRepository) -> list[StoredProposal]:
    """Return the abandoned fixes that were approved over other connections than this process has."""
    foreign = (entry for entry in repository.unfinished() if entry.origin != runtime.remedies.origin)
    return [entry for entry in foreign if is_abandoned(runtime, repository, entry)]


def _left_behind(
    runtime: Runtime, repository: ProposalRepository
) -> tuple[list[str], list[StoredProposal], dict[str, str]]:
    process, db = runtime.store.process, repository.db
    fixes = [
        entry
        for entry in (*repository.pending(), *repository.unfinished())
        if entry.owner
        and (entry.proposal.status is ProposalStatus.PENDING or entry.origin == runtime.remedies.origin)
        and not process.is_alive(db, entry.owner)
    ]
    news = {
        delivery: f"{case}/{destination}"
        for delivery, (case, destination) in ownerless_deliveries(db, process).items()
        if destination in runtime.destinations
    }
    return queued_by_first_release(db) if runtime.runner.is_durable else [], fixes, news
