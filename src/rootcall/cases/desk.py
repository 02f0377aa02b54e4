"""What every case in a process shares, and one open case's hold on it."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import Field

from rootcall.agent.models import Model
from rootcall.agent.roles import Budget, Prompts
from rootcall.core.access import Caller
from rootcall.core.changes import STORE_TOOL
from rootcall.core.diagnosis import CAUSES
from rootcall.core.events import EventKind
from rootcall.core.report import CaseStatus
from rootcall.core.signal import Signal
from rootcall.core.terms import Terms
from rootcall.core.times import HOUR, MINUTE, Duration, Window
from rootcall.core.values import Strict
from rootcall.gateway import Approver, Gateway, Ledger, Listener, Redactor, Toolbox
from rootcall.knowledge.settings import KnowledgeSettings
from rootcall.plugin import ActionSchema, Destination, Pack
from rootcall.plugin.changes import changes_tool
from rootcall.remedy.settings import Remedies
from rootcall.store import CaseRecord, Store


class TriageSettings(Strict):
    lookback: Duration = Field(HOUR, gt=0)
    """How far before the alert, or `--start`, to read. That stretch shows what is normal."""
    lookahead: Duration = Field(15 * MINUTE, ge=0)
    """How far after the alert, or `--start`, to read, though never past the present. `--end` overrides it."""

    def window(self, signal: Signal, now: float) -> Window:
        """Anchored on the signal, so that an alert from this morning is seen as it was then."""
        anchor = min(signal.time if signal.start is None else signal.start, now)
        end = max(anchor + self.lookahead, signal.time) if signal.end is None else signal.end
        return Window(start=max(anchor - self.lookback, 0), end=min(now, end))


@dataclass(frozen=True, kw_only=True)
class Desk:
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
    evidence_cap: int | None = None
    reads_changes: bool = False
    """Whether cases see the changes that are recorded in the store. A replay does not."""

    @property
    def destinations(self) -> dict[str, Destination]:
        return {destination.name: destination for pack in self.packs for destination in pack.destinations}

    def open(self, signal: Signal, window: Window, terms: Terms | None = None) -> "Case":
        case = self.resume(self.store.open_case(self.redactor.signal(signal), window, terms))
        case.ledger.note(EventKind.OPENED, case.signal.title)
        return case

    def resume(self, case: str, window: Window | None = None, caller: Caller | None = None) -> "Case":
        """The tools follow the role of `caller`, or else of whoever opened the case."""
        record = self.store.case(case)
        caller = caller or record.terms.caller
        toolbox = self.toolbox.limited(caller.role, record.terms.confinement) if caller else self.toolbox
        if self.reads_changes and self.store.changes.any():
            toolbox = toolbox.extended([changes_tool(STORE_TOOL, self.store.changes.between)])
        ledger = Ledger(self.store, record.id, self.listener, self.evidence_cap)
        return Case(self, record, Gateway(toolbox, ledger, self.redactor, window or record.window, self.approver))


@dataclass(frozen=True)
class Case:
    desk: Desk
    opened: CaseRecord
    gateway: Gateway

    @property
    def id(self) -> str:
        return self.opened.id

    @property
    def signal(self) -> Signal:
        return self.opened.signal

    @property
    def terms(self) -> Terms:
        return self.opened.terms

    @property
    def caller(self) -> Caller | None:
        return self.terms.caller

    @property
    def ledger(self) -> Ledger:
        return self.gateway.ledger

    @property
    def record(self) -> CaseRecord:
        """The case as it is stored now."""
        return self.desk.store.case(self.id)

    def notify(self, text: str) -> None:
        self.ledger.note(EventKind.NOTICE, self.desk.redactor.text(text))

    @contextmanager
    def worked(self) -> Iterator[None]:
        """Stores how the work inside ended, however it does."""
        status = CaseStatus.FAILED
        try:
            yield
            status = CaseStatus.DONE
        except (asyncio.CancelledError, KeyboardInterrupt):
            status = CaseStatus.CANCELLED
            raise
        finally:
            self.desk.store.set_status(self.id, status)
            self.ledger.note(EventKind.CLOSED, status)
