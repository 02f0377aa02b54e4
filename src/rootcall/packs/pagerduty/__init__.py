"""PagerDuty's incidents as tickets, and their notes as comments."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from rootcall.packs.alertmanager.payload import signal_of
from rootcall.plugin import BackendError, InputError, Pack, Signal, Webhook
from rootcall.sdk.http import StatusError, segment
from rootcall.sdk.outline import MARK, Outline, as_text
from rootcall.sdk.settings import validated
from rootcall.sdk.tickets import MOST_PAGES, Happening, Notice, Ticket, Tracker, TrackerSettings, pack_of, path_at
from rootcall.sdk.times import MINUTE
from rootcall.sdk.webhooks import signed_with

LONGEST_NOTE = 2_000  # characters; PagerDuty states no limit, and people read notes on a phone
PAGE = 100
WEBHOOK_TIMEOUT = 3.0  # seconds; PagerDuty waits five for an answer

_ID = r"[PQ][A-Z0-9]{6,13}"
_FILTERS = {"status": "statuses[]", "urgency": "urgencies[]", "service": "service_ids[]", "team": "team_ids[]"}
# How Grafana, and Alertmanager before 0.30, list an alert.
_LISTED_LABELS = re.compile(r"Labels:\s*\n((?: *- \w+ = .*\n?)+)")
_LISTED_SOURCE = re.compile(r"^Source: (\S+)", re.MULTILINE)


class Settings(TrackerSettings):
    url: str = "https://api.pagerduty.com"
    """The address of PagerDuty's API. For an account in the EU it is `https://api.eu.pagerduty.com`."""
    email: str | None = None
    """The email address of the PagerDuty user in whose name rootcall writes. An account's API key needs it."""
    service: str | None = None
    """The id of the service on which rootcall opens incidents, which pages someone. Without it, none can be opened."""


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.pagerduty")
    if given.token:
        given = given.model_copy(update={"auth_header": f"Token token={given.token.strip()}"})
    headers = {"Accept": "application/vnd.pagerduty+json;version=2", "From": given.email or ""}
    return pack_of(PagerDuty(given, headers))


class PagerDuty(Tracker[Settings]):
    name, brand, opens_in = "pagerduty", "PagerDuty", "service"
    max_wait = 0.0  # its limits last for up to a minute

    def key_of(self, text: str) -> str | None:
        site = re.match(r"https://([\w.-]+\.pagerduty\.com)/", text)
        path = path_at(site[1], text) if site else f"/incidents/{text}"
        match = re.fullmatch(rf"/incidents/({_ID})" + (r"(?:[/?].*)?" if site else ""), path or "")
        return match[1] if match else None

    async def whoami(self) -> str:
        await self._call("GET", "/abilities")
        return self.settings.email or "the token's owner"

    async def fetch(self, key: str) -> Ticket:
        return _ticket((await self._call("GET", f"/incidents/{key}"))["incident"], await self._alerts(key))

    async def search(self, query: str) -> AsyncIterator[Ticket]:
        terms = [term.partition(":")[::2] for term in query.split()]
        if not all(name in _FILTERS and value for name, value in terms):
            raise InputError(
                "a PagerDuty query is made of status:, urgency:, service:ID and team:ID, like status:triggered"
            )
        fields = [(_FILTERS[name], choice) for name, value in terms for choice in value.split(",")]
        if "status" not in dict(terms):
            fields += [("statuses[]", "triggered"), ("statuses[]", "acknowledged")]
        async for incident in self._incidents(fields):
            yield _ticket(incident, await self._alerts(incident["id"]))

    async def has_comment(self, key: str, mark: str) -> bool:
        return any(mark in note["content"] for note in (await self._call("GET", f"/incidents/{key}/notes"))["notes"])

    async def comment(self, key: str, outline: Outline, mark: str) -> None:
        await self._call("POST", f"/incidents/{key}/notes", body={"note": {"content": _text(outline)}})

    async def find(self, mark: str, since: float) -> Ticket | None:
        found = [_ticket(incident) async for incident in self._incidents([("incident_key", mark)])]
        return found[0] if found else None

    async def create(self, title: str, outline: Outline, mark: str) -> Ticket:
        incident = {
            "type": "incident",
            "title": title,
            "service": {"id": self.settings.service, "type": "service_reference"},
            "incident_key": mark,
            "body": {"type": "incident_body", "details": _text(outline)},
        }
        return _ticket((await self._call("POST", "/incidents", body={"incident": incident}))["incident"])

    def is_signed(self, webhook: Webhook, secret: str) -> bool:
        return signed_with(secret, webhook.body, webhook.headers.get("x-pagerduty-signature", "").split(","), "v1=")

    async def notice(self, webhook: Webhook, payload: Mapping[str, Any]) -> Notice | None:
        kind, data = payload["event"]["event_type"], payload["event"].get("data")
        if kind == "incident.resolved":
            return Notice(Happening.CLOSED, data["id"])
        if kind == "incident.annotated":
            return Notice(Happening.COMMENTED, data["incident"]["id"], None, data["content"], data["id"])
        if kind not in ("incident.triggered", "incident.reopened"):
            return None
        alerts: Sequence[Any] = ()
        with contextlib.suppress(BackendError, TimeoutError):  # its title and service are enough to begin with
            alerts = await asyncio.wait_for(self._alerts(data["id"]), WEBHOOK_TIMEOUT)
        return Notice(
            Happening.OPENED if kind == "incident.triggered" else Happening.REOPENED, data["id"], _ticket(data, alerts)
        )

    async def _alerts(self, key: str) -> Sequence[Any]:
        alerts: list[Any] = (await self._call("GET", f"/incidents/{segment(key)}/alerts", [("limit", 1)]))["alerts"]
        return alerts

    async def _incidents(self, fields: Sequence[tuple[str, Any]]) -> AsyncIterator[Any]:
        seen = 0
        for _ in range(MOST_PAGES):
            # With no range of dates, the list has only the last month's.
            paging = [("date_range", "all"), ("sort_by", "created_at:desc"), ("limit", PAGE), ("offset", seen)]
            page = await self._call("GET", "/incidents", [*fields, *paging])
            for incident in page["incidents"]:
                yield incident
            seen += len(page["incidents"])
            if not page["more"]:
                return

    async def _call(self, method: str, path: str, fields: Sequence[tuple[str, Any]] = (), body: Any = None) -> Any:
        reply = await self.client.send(method, path, fields, body=body)
        if reply.status == 429:
            reset = reply.headers.get("ratelimit-reset", "")
            raise StatusError(429, "PagerDuty is limiting requests", int(reset) if reset.isdecimal() else MINUTE)
        if reply.status == 400 and body and not self.settings.email:
            raise InputError("PagerDuty wants to know who writes; set packs.pagerduty.email to one of its users")
        if reply.status >= 300:
            raise self.client.refusal(reply)
        return json.loads(reply.body)


def _text(outline: Outline) -> str:
    return outline.fitted(as_text, lambda text: len(text) <= LONGEST_NOTE)


def _ticket(incident: Mapping[str, Any], alerts: Sequence[Any] = ()) -> Ticket:
    """Convert an incident. It has little but a title, so the details come from its first alert."""
    details = ((alerts[0].get("body") or {}).get("details") if alerts else None) or {}
    named = details if isinstance(details, dict) else {"details": details}
    said = "\n".join(f"{name}: {_as_text(value)}" for name, value in named.items())
    alert = _alert_in(named.get("firing"), said)
    assigned = (
        [assignment["assignee"] for assignment in incident.get("assignments") or ()] or incident.get("assignees") or ()
    )
    key = incident.get("incident_key") or ""
    return Ticket(
        key=incident["id"],
        url=incident["html_url"],
        title=incident["title"],
        text=f"{said}\n{key}" if MARK.fullmatch(key) else said,
        created=incident["created_at"],
        labels=tuple(filter(None, [incident["service"].get("summary")])),
        assignees=tuple(assignee["summary"] for assignee in assigned),
        details=alert.members[0] if alert else {},
        expression=alert.expression if alert else None,
    )


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)


def _alert_in(firing: Any, said: str) -> Signal | None:
    """Return the Alertmanager alert in an incident's details, if there is one.

    From 0.30, `firing` is a list of alerts, or JSON in a string. Before that it was a listing in plain text.
    """
    with contextlib.suppress(InputError, ValueError, RecursionError):
        return signal_of(json.loads(firing) if isinstance(firing, str) else firing, "the incident")
    if not (listed := _LISTED_LABELS.search(said)):
        return None
    labels, source = dict(re.findall(r"- (\w+) = (.*\S)", listed[1])), _LISTED_SOURCE.search(said, listed.end())
    return signal_of([{"labels": labels, "generatorURL": source and source[1]}], "the incident") if labels else None
