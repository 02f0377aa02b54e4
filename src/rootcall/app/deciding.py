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
    """Whoever the system says is running this, which the environment cannot change."""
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
    """The configuration and the connections of an earlier command, under whatever is given now."""
    packs = {name: dict(values) for name, values in origin.get("packs", {}).items()}
    for name, values in given.packs.items():
        named = {key: value for key, value in values.items() if value}
        packs[name] = named if "kubeconfig" in named else packs.get(name, {}) | named
    config = given.config or os.environ.get("ROOTCALL_CONFIG") or origin.get("config")
    return replace(given, config=Path(config) if isinstance(config, str) else config, packs=packs, use_model=False)


@asynccontextmanager
async def runtime_for(token: str, given: Options, *, offline: bool = False) -> AsyncIterator[Runtime]:
    """A desk that reaches what the token's proposal is about. With `offline`, one that reaches nothing will do."""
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
            await _send_news(runtime, entry)
            raise
        await _send_news(runtime, entry)


async def _send_news(runtime: Runtime, entry: StoredProposal | None) -> None:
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
