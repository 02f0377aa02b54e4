"""The work behind the commands that decide on proposals, which `rootcall chat` shares."""

import sys
from contextlib import closing, nullcontext
from typing import Any

from rootcall.app.deciding import os_user, runtime_for, tidy
from rootcall.app.wiring import Options, open_store
from rootcall.cases import fixes
from rootcall.cases.runtime import Runtime
from rootcall.cases.steps import MAX_WAIT
from rootcall.cli import terminal
from rootcall.core.access import RefusedError
from rootcall.core.errors import RootcallError
from rootcall.core.remedy import NEVER_APPROVED, ProposalStatus, Recovery
from rootcall.core.times import iso
from rootcall.remedy import decisions, drafting
from rootcall.render import wording
from rootcall.store.proposals import StoredProposal

NOT_RECOVERED = 3
_BEFORE_APPROVAL = (ProposalStatus.PENDING, *NEVER_APPROVED)
_CARRIED_OUT = (ProposalStatus.WAITING, ProposalStatus.APPLIED)


async def listing(limit: int, *, pending: bool = False, json: bool = False) -> None:
    await tidy()
    with closing(open_store()) as store:
        entries = decisions.listing(store, os_user(), limit, status=ProposalStatus.PENDING if pending else None)
        halted_by = drafting.halted_by(store)
    if json:
        terminal.print_json({"items": list(map(_as_json, entries)), "halted_by": halted_by})
        return
    rows = [
        [
            proposal.token,
            iso(proposal.created)[:16].replace("T", " "),
            verdict.outcome if verdict and proposal.status is ProposalStatus.APPLIED else proposal.status,
            proposal.decided_by or "",
            f"{proposal.action} on {proposal.target}",
        ]
        for proposal, verdict in ((entry.proposal, entry.verdict) for entry in entries)
    ]
    table = terminal.grid(rows, ["Token", "Proposed (UTC)", "Status", "Decided by", "Fix"])
    terminal.show(table if rows else f"There are no {'pending ' if pending else ''}proposals.")
    if halted_by:
        terminal.say(f"{halted_by} has halted all actions.")


async def preview(token: str, options: Options, *, json: bool = False) -> None:
    async with runtime_for(token, options) as runtime:
        dry_run = await decisions.dry_run(runtime, token, os_user())
        entry = decisions.find(runtime.store, token)
    if json:
        terminal.print_json(_as_json(entry) | {"dry_run": dry_run})
    else:
        heading, lines = wording.proposal_section(entry.proposal)
        checked = [*entry.proposal.plan.preconditions, dry_run, "Nothing was changed, and the token is still good."]
        terminal.show(*terminal.section_parts([(heading, lines)]), *terminal.diff_parts(entry.proposal.plan.diff))
        terminal.print_sections([("Dry run", checked)])


async def approve(token: str, options: Options, max_wait: float = MAX_WAIT, *, json: bool = False) -> int:
    await tidy()
    async with runtime_for(token, options) as runtime:
        proposal = await decisions.decide(runtime, token, os_user(), approve=True)
        await fixes.execute(runtime, proposal.id)
        return await _follow(runtime, token, max_wait, json)


async def reject(token: str, options: Options, *, json: bool = False) -> None:
    async with runtime_for(token, options, offline=True) as runtime:
        proposal = await decisions.decide(runtime, token, os_user(), approve=False)
        if json:
            terminal.print_json(_as_json(decisions.find(runtime.store, token)))
        else:
            terminal.say(f"Rejected {proposal.action} on {proposal.target}. Nothing was changed.")


async def verify(token: str, options: Options, max_wait: float | None, *, json: bool = False) -> int:
    """Resume an approved proposal from wherever it was left, and return the exit code."""
    async with runtime_for(token, options) as runtime:
        proposal = decisions.find(runtime.store, token).proposal
        if proposal.status in _BEFORE_APPROVAL:
            raise RefusedError(f"the proposal is {proposal.status}, so there is nothing to verify")
        await fixes.execute(runtime, proposal.id)
        return await _follow(runtime, token, max_wait, json)


async def propose(token: str, options: Options, *, json: bool = False) -> None:
    async with runtime_for(token, options) as runtime:
        proposal = await fixes.propose_again(runtime, token, os_user())
    if json:
        terminal.print_json(proposal.model_dump(mode="json") | {"verdict": None, "escalation": None})
    else:
        terminal.print_sections([wording.proposal_section(proposal)], proposal)


async def _follow(runtime: Runtime, token: str, max_wait: float | None, json: bool) -> int:
    """Print what the action did, wait for its verdict, and return the exit code."""
    proposal = decisions.find(runtime.store, token).proposal
    applied = proposal.status in _CARRIED_OUT
    if applied and not json:
        terminal.say(proposal.result or "")
        sys.stdout.flush()
    watched = applied and sys.stderr.isatty() and not json
    with terminal.console().status(terminal.text(f"Waiting: {proposal.plan.success}")) if watched else nullcontext():
        await fixes.verify(runtime, proposal.id, max_wait=max_wait)
    entry, report = decisions.find(runtime.store, token), runtime.store.case(proposal.case).report
    proposal = entry.proposal
    applied = proposal.status in _CARRIED_OUT
    if applied and not json and proposal.progress:
        terminal.say(str(proposal.progress))
    latest = report and report.proposal
    undo = latest if latest and latest.undoes == proposal.id else None
    if json:
        terminal.print_json(_as_json(entry) | {"undo": undo and undo.model_dump(mode="json")})
    elif entry.unfinished:
        terminal.say(f"No verdict yet. `rootcall verify {proposal.token}` waits for one.")
    else:
        judged = [wording.verdict_section(entry.verdict)] if applied and entry.verdict else []
        escalated = [wording.escalation_section(entry.escalation)] if applied and entry.escalation else []
        terminal.print_sections([*judged, *escalated, *([wording.proposal_section(undo)] if undo else [])], undo)
    if not applied:
        raise RootcallError((entry.verdict.reason if entry.verdict else proposal.result) or proposal.status)
    return NOT_RECOVERED if entry.verdict and entry.verdict.outcome is not Recovery.RECOVERED else 0


def _as_json(entry: StoredProposal) -> dict[str, Any]:
    return entry.proposal.model_dump(mode="json") | entry.model_dump(mode="json", include={"verdict", "escalation"})
