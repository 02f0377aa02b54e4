"""What the command line needs in order to decide on a proposal that another command made."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rootcall.app.wiring import Options, open_runtime, open_store
from rootcall.cases import fixes, outbox, takeover
from rootcall.cases.runtime import Runtime
from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.errors import InputError
from rootcall.core.remedy import ProposalStatus
from rootcall.gateway import GatewaySettings, RedactionSettings, Redactor, Toolbox
from rootcall.remedy import decisions
from rootcall.remedy.executing import is_running
from rootcall.remedy.verdicts import write_off_abandoned
from rootcall.store import Store
from rootcall.store.proposals import StoredProposal, reading


def os_user() -> Caller:
    """Return the operating system's user as a caller. Environment variables cannot change who that is."""
    if os.name != "posix":
        return Caller(name=os.getlogin(), role=AccessRole.ADMIN)
    import grp
    import pwd

    name, groups = f"uid {os.getuid()}", []
    with suppress(KeyError):  # a container's user may have no name
        name = pwd.getpwuid(os.getuid()).pw_name
    for group in {os.getgid(), *os.getgroups()}:
        with suppress(KeyError):
            groups.append(grp.getgrgid(group).gr_name)
    return Caller(name=name, role=AccessRole.ADMIN, groups=tuple(sorted(groups)))


def options_for(origin: Mapping[str, Any], given: Options) -> Options:
    """Return an earlier command's configuration and connections, overridden by whatever is given now."""
    packs = {name: dict(values) for name, values in origin.get("packs", {}).items()}
    for name, values in given.packs.items():
        named = {key: value for key, value in values.items() if value}
        packs[name] = named if "kubeconfig" in named else packs.get(name, {}) | named
    config = given.config or os.environ.get("ROOTCALL_CONFIG") or origin.get("config")
    return replace(given, config=Path(config) if isinstance(config, str) else config, packs=packs, use_model=False)


@asynccontextmanager
async def runtime_for(token: str, given: Options, *, offline: bool = False) -> AsyncIterator[Runtime]:
    """Open a runtime that reaches the target of the token's proposal.

    With `offline`, fall back to one with no connections.
    """
    async with AsyncExitStack() as stack:
        store = stack.enter_context(closing(open_store()))
        runtime, entry = _bare(store), None
        with suppress(RefusedError):  # the decision itself says so, and audits it
            entry = decisions.find(store, token)
        if entry:
            origin = entry.terms.origin if entry.origin is None else entry.origin
            try:
                runtime = await stack.enter_async_context(open_runtime(options_for(origin, given)))
            except InputError:
                if not offline:
                    raise
        try:
            yield runtime
        except RefusedError:
            await _send_notifications(runtime, entry)
            raise
        await _send_notifications(runtime, entry)


async def _send_notifications(runtime: Runtime, entry: StoredProposal | None) -> None:
    if entry and runtime.destinations:
        await outbox.flush(runtime, entry.proposal.case)


def _bare(store: Store) -> Runtime:
    redactor = Redactor(store.secret("redaction"), RedactionSettings())
    return Runtime(store=store, packs=(), toolbox=Toolbox(GatewaySettings()), redactor=redactor)


async def tidy() -> None:
    """Do what a server would: settle interrupted actions, close expired proposals, and forget killed commands."""
    with closing(open_store()) as store:
        bare = _bare(store)
        with reading(store.database) as repository:
            started = [entry for entry in repository.unfinished() if entry.proposal.status is ProposalStatus.EXECUTING]
        for proposal in (entry.proposal for entry in started if not is_running(bare, entry)):
            async with runtime_for(proposal.token, Options(), offline=True) as runtime:
                await fixes.execute(runtime, proposal.id)
        decisions.expire(bare)
        write_off_abandoned(bare)
        takeover.close_killed(store)
