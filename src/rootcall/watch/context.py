"""What watchers, schedules and the coordinator share: the runtime, a clock, and gateways."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from rootcall.cases.runtime import Case, Runtime
from rootcall.core.access import AccessRole, Caller
from rootcall.core.frozen import frozen
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Window
from rootcall.gateway import Gateway, Ledger, Toolbox
from rootcall.plugin import Tool
from rootcall.store.watching import WatchStore
from rootcall.watch.settings import WatchSettings

CALLER = Caller(name="watch", role=AccessRole.OPERATOR)


@frozen
class Clock:
    now: Callable[[], float] = time.time
    sleep: Callable[[float], Any] = asyncio.sleep


class OwnershipLostError(Exception):
    """Another process has taken over a periodic job."""


class PeriodicJob(Protocol):
    """Work that one process at a time does at intervals."""

    key: str
    name: str

    def resume(self) -> None:
        """Load what the last owner saved."""

    async def tick(self, asked: str | None = None) -> float:
        """Do what is due, or what someone has `asked` for, and return the seconds until the next tick."""

    def save(self) -> None: ...


def job_key(*identity: object) -> str:
    """Return a job's key. Two configurations on one store share a job only if they define it alike."""
    return hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:24]


class WatchContext:
    def __init__(self, runtime: Runtime, settings: WatchSettings, clock: Clock | None = None) -> None:
        self.runtime, self.settings, self.clock = runtime, settings, clock or Clock()
        self.store = WatchStore(runtime.store.database, runtime.store.process)

    def toolbox(self, shared: Iterable[str] = (), own: Iterable[Tool] = ()) -> Toolbox:
        """Return a toolbox with the packs' tools named in `shared`, under their usual policy, and those in `own`."""
        toolbox, known = Toolbox(self.runtime.toolbox.settings), self.runtime.toolbox.tools
        toolbox.add(known[name] for name in dict.fromkeys(shared) if name in known)
        return toolbox.extended(own)

    def unstored_gateway(self, toolbox: Toolbox) -> Gateway:
        """Return a gateway that stores nothing, for the reads that are repeated every few seconds."""
        return Gateway(toolbox, Ledger(), self.runtime.redactor, self._window())

    async def open_case(self, title: str, labels: Mapping[str, str]) -> Case:
        """Open a case to hold a check run's evidence and model turns. Lists of cases leave it out."""
        signal = Signal(kind=SignalKind.CALL, title=title, labels=dict(labels), time=self.clock.now())
        return await asyncio.to_thread(self.runtime.open, signal, self._window())

    def gateway_for(self, look: Case, toolbox: Toolbox) -> Gateway:
        return Gateway(toolbox, look.ledger, self.runtime.redactor, look.gateway.window, self.runtime.approver)

    def _window(self) -> Window:
        now = self.clock.now()
        return Window(start=max(now - self.runtime.triage.lookback, 0), end=now)
