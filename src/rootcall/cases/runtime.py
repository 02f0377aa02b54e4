"""The runtime, which every case in a process shares, and one open case."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import field
from typing import TYPE_CHECKING

from pydantic import Field
from sqlalchemy import Connection

from rootcall.agent.models import Model
from rootcall.agent.roles import Budget, Prompts
from rootcall.cases.limits import Limits
from rootcall.core.access import Caller
from rootcall.core.case_options import CaseOptions
from rootcall.core.changes import STORE_TOOL
from rootcall.core.diagnosis import CAUSES
from rootcall.core.events import EventKind
from rootcall.core.frozen import frozen
from rootcall.core.report import CaseStatus
from rootcall.core.signal import Signal
from rootcall.core.times import HOUR, MINUTE, Duration, Window
from rootcall.core.values import Strict
from rootcall.gateway import Approver, Gateway, Ledger, Listener, Redactor, StoredLedger, Toolbox
from rootcall.knowledge.settings import KnowledgeSettings
from rootcall.plugin import ActionSchema, Destination, News, Pack
from rootcall.remedy.settings import Remedies
from rootcall.sdk.changes import changes_tool
from rootcall.store import CaseRecord, Store, StoreError
from rootcall.store.store import CaseStep, append_event, close_case, insert_case, read_case, update_case
from rootcall.store.work import Runner, Work

if TYPE_CHECKING:
    from rootcall.store.questions import Question


class TriageSettings(Strict):
    lookback: Duration = Field(HOUR, gt=0)
    """How far before the alert, or `--start`, to read. That stretch shows what is normal."""
    lookahead: Duration = Field(15 * MINUTE, ge=0)
    """How far after the alert, or `--start`, to read, though never past the present. `--end` overrides it."""

    def window(self, signal: Signal, now: float) -> Window:
        """Return the window around a signal, so that an alert from this morning is seen as it was then."""
        anchor = min(signal.time if signal.start is None else signal.start, now)
        end = max(anchor + self.lookahead, signal.time) if signal.end is None else signal.end
        return Window(start=max(anchor - self.lookback, 0), end=min(now, end))


@frozen(kw_only=True)
class Runtime:
    store: Store
    packs: Sequence[Pack]
    toolbox: Toolbox
    redactor: Redactor
    models: Sequence[Model] = ()
    """The chosen model and then its fallbacks; none for triage alone."""
    models_named: Callable[[str], Sequence[Model]] | None = None
    """Gives another model and its fallbacks, for a case that asks for one."""
    summariser: Model | None = None
    reviewer: Model | None = None
    budget: Budget = field(default_factory=Budget)
    prompts: Prompts = field(default_factory=Prompts)
    triage: TriageSettings = field(default_factory=TriageSettings)
    topology: tuple[tuple[str, str], ...] = ()
    notes: str = ""
    knowledge: KnowledgeSettings = field(default_factory=KnowledgeSettings)
    causes: Mapping[str, str] = field(default_factory=lambda: CAUSES)
    actions: Mapping[str, ActionSchema] = field(default_factory=dict)
    remedies: Remedies = field(default_factory=Remedies)
    listener: Listener | None = None
    approver: Approver | None = None
    url: str | None = None
    """Where the server's pages are."""
    limits: Limits = field(default_factory=Limits)
    runner: Runner = field(default_factory=Runner)
    reads_changes: bool = False
    """Whether cases see the changes that are recorded in the store. A replay does not."""

    @property
    def destinations(self) -> dict[str, Destination]:
        return {destination.name: destination for pack in self.packs for destination in pack.destinations}

    @property
    def owner(self) -> str | None:
        """The owner of the work that is started here: this process, unless a workflow will carry it."""
        return None if self.runner.is_durable else self.store.process.id

    @property
    def reads_nothing(self) -> bool:
        """Whether no pack gives triage anything to read."""
        return not any(pack.feed or pack.checks for pack in self.packs)

    def announce(
        self,
        db: Connection,
        case: str,
        news: News,
        key: str = "",
        *,
        to: Iterable[str] | None = None,
        question: "Question | None" = None,
    ) -> None:
        """Queue news for the case's destinations, or for those in `to`, once for each `key`."""
        if not (known := self.destinations):
            return
        from rootcall.store.deliveries import Deliveries

        record = read_case(db, case)
        routed = (() if record.leader else record.terms.destinations) if to is None else to
        addresses = filter(None, [record.signal.reply_to, question.terms.reply_to if question else None])
        deliveries, asked = Deliveries(self.store.database), question.id if question else None
        for name in dict.fromkeys([*routed, *(address.partition(":")[0] for address in addresses)]):
            wanted = name in known and news in known[name].news
            if wanted and deliveries.add(db, case, name, news, key, question=asked, owner=self.owner):
                self.runner.start(db, Work.DELIVERY, f"{case}/{name}")

    def open(self, signal: Signal, window: Window, terms: CaseOptions | None = None) -> "Case":
        """Open a case that this process works on. This blocks."""
        signal, owner = self.redactor.signal(signal), self.store.process.id
        with self.store.database.writing() as db:
            case = insert_case(db, signal, window, terms or CaseOptions(), owner=owner, next_step=CaseStep.TRIAGE)
            event = append_event(db, case, EventKind.OPENED, signal.title)
        if self.listener:
            self.listener(event)
        return self.resume(case)

    def resume(self, case: str, window: Window | None = None, caller: Caller | None = None) -> "Case":
        """Load a case with its evidence. This blocks."""
        record = self.store.case(case)
        ledger = StoredLedger(self.store, record.id, self.listener, self.limits.max_evidence)
        return self.case_of(record, ledger.load(), window, caller)

    def case_of(
        self, record: CaseRecord, ledger: Ledger, window: Window | None = None, caller: Caller | None = None
    ) -> "Case":
        """Give a case its gateway, whose tools follow the role of `caller` or of whoever opened it. This blocks."""
        caller = caller or record.terms.caller
        toolbox = self.toolbox.limited(caller.role, record.terms.confinement) if caller else self.toolbox
        if self.reads_changes and self.store.changes.any():
            toolbox = toolbox.extended([changes_tool(STORE_TOOL, self.store.changes.between)])
        return Case(self, record, Gateway(toolbox, ledger, self.redactor, window or record.window, self.approver))


@frozen
class Case:
    runtime: Runtime
    opened: CaseRecord
    gateway: Gateway

    @property
    def id(self) -> str:
        return self.opened.id

    @property
    def signal(self) -> Signal:
        return self.opened.signal

    @property
    def terms(self) -> CaseOptions:
        return self.opened.terms

    @property
    def caller(self) -> Caller | None:
        return self.terms.caller

    @property
    def ledger(self) -> Ledger:
        return self.gateway.ledger

    async def record(self) -> CaseRecord:
        """Return the case as it is stored now."""
        await self.ledger.flush()
        return await asyncio.to_thread(self.runtime.store.case, self.id)

    def notify(self, text: str) -> None:
        self.ledger.note(EventKind.NOTICE, self.runtime.redactor.text(text))

    def set_model(self, model: str, prompt_version: str) -> None:
        self.ledger.write(lambda db: update_case(db, self.id, model=model, prompt_version=prompt_version))

    @asynccontextmanager
    async def worked(self) -> AsyncIterator[None]:
        """Close the case when the work inside ends, however it does. Another process's case is left as it is."""
        status = CaseStatus.FAILED
        try:
            yield
            await self.ledger.flush()
            status = CaseStatus.DONE
        except (asyncio.CancelledError, KeyboardInterrupt):
            status = CaseStatus.CANCELLED
            raise
        finally:
            with suppress(StoreError):
                await self.ledger.flush()
            if self.opened.owner == self.runtime.store.process.id:
                await asyncio.to_thread(self._close, status)

    def _close(self, status: CaseStatus) -> None:
        with self.runtime.store.database.writing() as db:
            event = close_case(db, self.id, status)
        if event and self.runtime.listener:
            self.runtime.listener(event)
