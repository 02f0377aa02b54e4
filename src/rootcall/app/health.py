"""What `doctor` and `map` would say of a running server's own connections.

Everything is read in the background and kept, so that asking never waits for a source, and asking often reads no more.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar, cast

from rootcall.agent.external import PREFIX
from rootcall.agent.models import Model
from rootcall.app.connecting import Missing, not_connected
from rootcall.cases.running import cancel_all
from rootcall.cases.runtime import Runtime
from rootcall.core.errors import BackendError, RootcallError
from rootcall.core.frozen import frozen
from rootcall.core.system import System
from rootcall.core.times import MINUTE, Moment, Window, span
from rootcall.core.values import Frozen
from rootcall.gateway import Redactor
from rootcall.plugin import Pack
from rootcall.sdk.errors import described
from rootcall.store import Store, StoreError
from rootcall.store.work import Runner

if TYPE_CHECKING:
    from rootcall.agent.hosted import HostedModel

PROBE_SECONDS = 45.0  # longer than most connections' own timeouts, which give better messages
MAP_SECONDS = 2 * MINUTE
FORGOTTEN = 10 * MINUTE  # an older probe says nothing of the present, and is not shown while it is repeated
T = TypeVar("T")
Kind: TypeAlias = Literal["server", "pack", "model"]

log = logging.getLogger(__name__)


@frozen
class MaxAge:
    """How old a result may be, in seconds, before it is read again."""

    connections: float
    map: float


OPENED = MaxAge(MINUTE, 15 * MINUTE)
LEFT_OPEN = MaxAge(5 * MINUTE, math.inf)  # a page on a wall must not query sources that charge
ASKED = MaxAge(5.0, 5.0)


class Connection(Frozen):
    name: str
    kind: Kind
    state: Literal["ok", "failed", "checking", "untried"]
    detail: str = ""
    checked: Moment | None = None


class Note(Frozen):
    heading: str
    text: str


class Survey(Frozen):
    """One reading of every source. Its evidence is not kept."""

    time: Moment
    map: System | None = None
    coverage: tuple[Note, ...] = ()
    problem: str | None = None
    """Why there is no map."""


class SystemStatus(Frozen):
    connections: tuple[Connection, ...]
    not_connected: tuple[Missing, ...]
    survey: Survey | None
    """None until the first has been read, and if there is no source to read."""
    checking: bool
    """Whether anything is being read now."""


class Cached(Generic[T]):
    """The latest result of a slow read, of which at most one runs at a time."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read, self._ended = read, -math.inf
        self.value: T | None = None
        self.task: asyncio.Task[None] | None = None

    @property
    def age(self) -> float:
        return time.time() - self._ended

    def refresh(self, max_age: float) -> None:
        if self.task is None and self.age >= max_age:
            self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            self.value = await self._read()
        finally:
            self.task, self._ended = None, time.time()


class _Probe(Cached[Connection]):
    def __init__(self, name: str, kind: Kind, work: Callable[[], Awaitable[str]], redactor: Redactor) -> None:
        """`work` says what it reached, or returns an empty text if there is nothing to try."""
        super().__init__(self._try)
        self.name, self._kind, self._work, self._redactor = name, kind, work, redactor

    @property
    def shown(self) -> Connection:
        if self.task and (self.age > FORGOTTEN or self._kind == "model"):
            return Connection(name=self.name, kind=self._kind, state="checking")
        return self.value or Connection(name=self.name, kind=self._kind, state="untried")

    async def _try(self) -> Connection:
        from rootcall.app import doctor

        seconds = doctor.PROBE_SECONDS if self._kind == "model" else PROBE_SECONDS
        found = await doctor.run_probe(self.name, self._work(), seconds)
        return Connection(
            name=self.name,
            kind=self._kind,
            state="failed" if not found.ok else "ok" if found.detail else "untried",
            detail=self._redactor.text(found.detail),
            checked=time.time(),
        )


class Health:
    def __init__(self, runtime: Runtime, settings: Mapping[str, Mapping[str, Any]]) -> None:
        """`settings` has each configured pack's."""
        self._runtime, self._settings, probe = runtime, settings, partial(_Probe, redactor=runtime.redactor)
        packs = [(pack, probe(pack.name, "pack", partial(self._of_pack, pack))) for pack in runtime.packs]
        # A source that loaded only in part fails its probe, and is still read.
        self._sources = [own for pack, own in packs if (pack.feed or pack.checks) and not pack.problems]
        self._packs = [own for _, own in packs]
        self._models = [probe(model.name, "model", partial(_of_model, model)) for model in runtime.models]
        self._own = [probe("store", "server", self._of_store), probe("workers", "server", self._of_workers)]
        self._survey, self._left_out = Cached(self._read_sources), list[str]()
        self.reads_nothing = runtime.reads_nothing
        self.not_connected = tuple(not_connected(runtime, settings))

    def refresh(self, max_age: MaxAge) -> None:
        """Start reading whatever is too old. The map is also read again once a source that it lacks has come back."""
        for probe in (*self._packs, *self._own):
            probe.refresh(max_age.connections)
        if not self.reads_nothing:
            self._survey.refresh(max_age.map if set(self._left_out) <= set(self._failing()) else 0)

    def try_models(self) -> None:
        """Start a short conversation with each model. That costs tokens, so it is never done unasked."""
        for probe in self._models:
            probe.refresh(ASKED.connections)

    async def status(self, wait: float = 0.0) -> SystemStatus:
        """Return what is known, after waiting this many seconds at most for what is being read."""
        if wait and (tasks := self._tasks()):
            await asyncio.wait(tasks, timeout=wait)
        return SystemStatus(
            connections=tuple(probe.shown for probe in (*self._packs, *self._models, *self._own)),
            not_connected=self.not_connected,
            survey=self._survey.value,
            checking=bool(self._tasks()),
        )

    async def close(self) -> None:
        await cancel_all(self._tasks())

    def _tasks(self) -> list[asyncio.Task[None]]:
        reads: list[Cached[Any]] = [*self._packs, *self._models, *self._own, self._survey]
        return [read.task for read in reads if read.task]

    def _failing(self) -> list[str]:
        return [probe.name for probe in self._sources if probe.value and probe.value.state == "failed"]

    async def _of_store(self) -> str:
        try:
            await asyncio.to_thread(self._runtime.store.check_writable)
        except StoreError as error:  # its text names the database
            log.warning("%s", error)
            raise BackendError("it cannot be written to; the server's log says why") from None
        return "SQLite" if self._runtime.store.database.is_sqlite else "PostgreSQL"

    async def _of_workers(self) -> str:
        try:
            count = await asyncio.to_thread(self._runtime.store.process.count_workers)
        except StoreError:
            raise BackendError("they cannot be counted without the store") from None
        if not count:
            raise BackendError("none is running, so cases wait; start `rootcall worker`")
        return f"{count} running"

    async def _of_pack(self, pack: Pack) -> str:
        from rootcall.app.doctor import probe_pack

        reached = await probe_pack(self._runtime, pack, pack.problems)
        return reached if pack.probe or pack.discover else ""

    async def _read_sources(self) -> Survey:
        """Read the sources that answer. One that hangs would cost the others their place on the map."""
        if probes := [probe.task for probe in self._sources if probe.task]:
            await asyncio.wait(probes)
        self._left_out, now, clean = self._failing(), time.time(), self._runtime.redactor.text
        runtime = replace(
            self._runtime, packs=[pack for pack in self._runtime.packs if pack.name not in self._left_out]
        )
        if runtime.reads_nothing:
            return Survey(time=now, problem="no source answers, so there is nothing to draw")
        try:
            system, notes = await self._read_coverage(runtime, Window(start=now - runtime.triage.lookback, end=now))
        except TimeoutError:
            return Survey(time=now, problem=f"it was not read within {span(MAP_SECONDS)}; `rootcall map` waits longer")
        except Exception as error:
            log.warning("the map could not be read: %s", error, exc_info=not isinstance(error, RootcallError))
            return Survey(time=now, problem=clean(described(error)))
        unread = [("cannot see", f"whatever only {name} knows, since it does not answer") for name in self._left_out]
        return Survey(
            time=now,
            map=system.model_copy(update={"partial": system.partial or bool(unread)}),
            coverage=tuple(Note(heading=heading, text=clean(text)) for heading, text in (*notes, *unread)),
        )

    async def _read_coverage(self, runtime: Runtime, window: Window) -> tuple[System, list[tuple[str, str]]]:
        from rootcall.app.coverage import read_coverage

        with closing(await asyncio.to_thread(Store, None)) as in_memory:
            runtime = replace(runtime, store=in_memory, runner=Runner(), models=(), listener=None)
            async with asyncio.timeout(MAP_SECONDS):
                return await read_coverage(runtime, self._settings, window, pod_logs=True)


async def _of_model(model: Model) -> str:
    """Try a model, unless it is an outside client. It is a hosted one behind the meter of the day's budget."""
    from rootcall.agent.probe import probe_model

    return "" if model.name.startswith(PREFIX) else await probe_model(cast("HostedModel", model))
