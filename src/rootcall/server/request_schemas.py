"""A request for a new case, as the API and MCP take it."""

import time
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from rootcall.app import intake
from rootcall.app.service import Service
from rootcall.app.tickets import ticket_for
from rootcall.core.access import Caller
from rootcall.core.case_options import CaseOptions
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import parse_time
from rootcall.core.values import Strict

Text = Annotated[str, Field(min_length=1, max_length=intake.LONGEST_TEXT)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Namespace = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
Wait = Annotated[bool | Annotated[float, Field(ge=0, le=3600)], Field(description="Seconds to wait; true is 600")]
USUAL_WAIT = 600.0


class Body(Strict):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body whose schema is built late


class Ticket(Strict):
    title: Annotated[str, Field(min_length=1, max_length=1000)]
    text: Annotated[str, Field(max_length=intake.LONGEST_TEXT)] = ""
    labels: dict[str, str] = Field(default_factory=dict)
    time: str | None = Field(None, description="When it was filed")
    url: str | None = None


class Asking(Body):
    model: Name | None = Field(None, description="A configured name, provider:name, or external-NAME")
    result_schema: dict[str, Any] | None = Field(None, alias="schema", description="A JSON Schema for `result`")
    wait: Wait = False

    @property
    def max_wait(self) -> float:
        return USUAL_WAIT if self.wait is True else float(self.wait)


class NewCase(Asking):
    alert: dict[str, Any] | None = Field(None, description="An Alertmanager or Grafana payload, or one alert")
    ticket: Ticket | Name | None = Field(None, description="A ticket, or its key or address in a configured tracker")
    text: Text | None = Field(None, description="What seems to be wrong; alone, or beside an alert or a ticket")
    question: Text | None = Field(None, description="A model answers it. With no model, it is investigated as `text`")
    namespace: Namespace | None = None
    start: str | None = Field(None, description="When the trouble began, like now-20m")
    end: str | None = Field(None, description="Where the window closes; nothing later is read")
    no_model: bool = False
    escalate: bool = Field(False, description="Hand it to a person, whatever is found")
    destinations: tuple[Name, ...] | None = Field(None, description="By default, those of its route")
    run_id: Name | None = Field(None, description="Stored, and never shown to a model")
    scenario_id: Name | None = Field(None, description="Stored, and never shown to a model")

    @model_validator(mode="after")
    def _one_signal(self) -> Self:
        given = [self.alert is not None, self.ticket is not None, self.question is not None]
        if sum(given) > 1 or (self.question and self.text) or not (any(given) or self.text or self.namespace):
            raise ValueError("give one of 'alert', 'ticket', 'question' and 'text'")
        return self

    async def opened(self, service: Service, caller: Caller) -> str:
        runtime, inbox = service.runtime, service.inbox
        kept = self.model_dump(include={"namespace", "model", "result_schema", "escalate", "run_id", "scenario_id"})
        terms = CaseOptions(caller=caller, use_model=not self.no_model, **kept)
        if self.question and not self.no_model and (self.model or runtime.models):
            return (await inbox.put(self.question, terms)).case_id
        given = await self._ticket(service, caller) if self.alert is None else intake.read_alert(self.alert)
        signal = intake.signal_of(runtime, text=self.text or self.question, alert=given, start=self.start, end=self.end)
        return await inbox.start(signal, terms, destinations=self.destinations)

    async def _ticket(self, service: Service, caller: Caller) -> Signal | None:
        if self.ticket is None:
            return None
        if isinstance(self.ticket, str):
            await service.access_control.require(caller, "case.start")
            return await ticket_for(caller, service.runtime.packs, self.ticket)
        filed = parse_time(self.ticket.time) if self.ticket.time else time.time()
        return Signal(kind=SignalKind.TICKET, **self.ticket.model_dump() | {"time": filed})
