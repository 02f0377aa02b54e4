"""Silencing an alert for a while, and ending that silence."""

import time
from typing import Any, TypeVar

from pydantic import Field, field_validator

from rootcall.plugin import Action, ActionCall, BackendError, Order, Plan, RefusedError, Sample, Subject
from rootcall.sdk.http import Connection, HttpClient, StatusError, segment
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import plural
from rootcall.sdk.times import DAY, Duration, iso, span

LONGEST = 7 * DAY  # a silence is a pause; what should never page needs its rule changed
MARK = "rootcall proposal"


class Matching(Strict):
    alertname: str = Field(min_length=1, max_length=200)
    labels: dict[str, str] = Field(default_factory=dict, max_length=20, description="that narrow it")

    @field_validator("labels")
    @classmethod
    def _narrow(cls, labels: dict[str, str]) -> dict[str, str]:
        if "alertname" in labels:
            raise ValueError("must not hold alertname")
        return labels

    @property
    def matchers(self) -> dict[str, str]:
        return {"alertname": self.alertname} | self.labels

    def __str__(self) -> str:
        return self.alertname + "".join(f" {name}={value}" for name, value in self.labels.items())


class Silencing(Matching):
    duration: Duration = Field(gt=0, le=LONGEST, description="in seconds")


M = TypeVar("M", bound=Matching)


class _OnAlertmanager(Action[M]):
    cures = False

    def __init__(self, connection: Connection, reader: HttpClient, writer: HttpClient) -> None:
        self._connection, self._reader, self._writer = connection, reader, writer

    async def _list(self, path: str) -> list[dict[str, Any]]:
        items = (await self._reader.call("GET", f"/api/v2/{path}")).body
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise BackendError(f"Alertmanager at {self._connection.address} did not answer with a list of {path}")
        return items

    async def unsilenced(self, given: M) -> list[dict[str, Any]]:
        """Return the matching alerts that no silence covers."""
        listed = await self._list("alerts")
        alerts = (alert for alert in listed if given.matchers.items() <= alert.get("labels", {}).items())
        return [alert for alert in alerts if not alert.get("status", {}).get("silencedBy")]

    async def own_silences(self, given: M, mark: str = MARK) -> list[str]:
        """Return the ids of the live silences that rootcall made with exactly these matchers."""
        return [
            silence["id"]
            for silence in await self._list("silences")
            if silence.get("status", {}).get("state") != "expired"
            and mark in silence.get("comment", "")
            and {matcher.get("name"): matcher.get("value") for matcher in silence.get("matchers", ())} == given.matchers
        ]

    async def write(self, method: str, path: str, body: Any = None) -> None:
        try:
            reply = await self._writer.send(method, f"/api/v2/{path}", body=body)
            if not 200 <= reply.status < 300:
                raise self._writer.refusal(reply)
        except StatusError as error:
            raise (RefusedError(str(error)) if error.status < 500 else error) from None

    def plan_for(self, given: M, **fields: Any) -> Plan:
        target = Subject(kind="Alert", namespace=given.labels.get("namespace"), name=given.alertname)
        return Plan(targets=(target,), connection=f"Alertmanager at {self._connection.address}", **fields)


class Silence(_OnAlertmanager[Silencing]):
    name, parameters = "alertmanager.silence", Silencing
    description = "Silence a firing alert; it fixes nothing."

    async def plan(self, parameters: Silencing) -> Plan:
        if not (alerts := await self.unsilenced(parameters)):
            raise RefusedError(f"no alert that matches {parameters} is firing unsilenced")
        return self.plan_for(
            parameters,
            preview=f"Silence {parameters} for {span(parameters.duration)}.",
            details=["It also covers any alert with these labels that fires meanwhile."],
            preconditions=[f"It matches {plural(len(alerts), 'firing alert')} that no silence covers."],
            blast_radius=len(alerts),
            success="Every alert that matches is silenced.",
            undo=ActionCall(name=Unsilence.name, parameters=parameters.model_dump(exclude={"duration"})),
        )

    async def execute(self, order: Order[Silencing]) -> str:
        given, now = order.parameters, time.time()
        silence = {
            "matchers": [{"name": name, "value": value, "isRegex": False} for name, value in given.matchers.items()],
            "startsAt": iso(now),
            "endsAt": iso(now + given.duration + 1),
            "createdBy": order.approver,
            "comment": f"{MARK} {order.key}",
        }
        await self.write("POST", "silences", silence)
        return f"Silenced {given} for {span(given.duration)}."

    async def took_effect(self, order: Order[Silencing]) -> bool:
        return bool(await self.own_silences(order.parameters, order.key))

    async def sample(self, order: Order[Silencing]) -> Sample:
        alerts = await self.unsilenced(order.parameters)
        return Sample(not alerts, f"{order.parameters} has {plural(len(alerts), 'alert')} that no silence covers.")


class Unsilence(_OnAlertmanager[Matching]):
    name, parameters = "alertmanager.unsilence", Matching
    description = "End a silence that rootcall made."

    async def plan(self, parameters: Matching) -> Plan:
        if not (silences := await self.own_silences(parameters)):
            raise RefusedError(f"rootcall has no live silence of {parameters}")
        return self.plan_for(
            parameters,
            preview=f"End the silence of {parameters}.",
            success="It has ended.",
            pinned={"ids": sorted(silences)},
        )

    async def execute(self, order: Order[Matching]) -> str:
        for silence in order.plan.pinned["ids"]:
            await self.write("DELETE", f"silence/{segment(silence)}")
        return f"Ended the silence of {order.parameters}."

    async def took_effect(self, order: Order[Matching]) -> bool:
        return not await self.own_silences(order.parameters)

    async def sample(self, order: Order[Matching]) -> Sample:
        live = await self.own_silences(order.parameters)
        return Sample(not live, f"{order.parameters} has {plural(len(live), 'live silence')} from rootcall.")
