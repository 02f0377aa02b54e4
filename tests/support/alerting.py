"""A server's intake with no worker and no socket, on a clock that the test sets. It is driven through its webhooks."""

import json
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime

from sqlalchemy import select

from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.core.report import CaseStatus
from rootcall.plugin import AccessRole, Caller, Webhook
from rootcall.store import tables
from rootcall.store.deliveries import deliveries
from rootcall.store.store import close_case
from rootcall.store.work import Runner

NOW = 1_800_000_000.0
SENDER = Caller(name="sender", role=AccessRole.OPERATOR)
# Nothing sends the news that is queued for it.
TEAM = {"send": {"team": {"url": "http://127.0.0.1:9/unused", "secret": "s3cret-of-the-team"}}}


def stamp(moment):
    return "0001-01-01T00:00:00Z" if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()


def firing(name, start, **labels):
    labels = {"alertname": name, "namespace": "shop"} | labels
    return {"status": "firing", "labels": labels, "startsAt": stamp(start), "endsAt": stamp(None)}


def resolved(alert, end):
    return alert | {"status": "resolved", "endsAt": stamp(end)}


def notification(*alerts, group="shop", sender="http://alertmanager-0", **fields):
    status = "firing" if any(alert["status"] == "firing" for alert in alerts) else "resolved"
    body = {"version": "4", "status": status, "groupKey": group, "externalURL": sender, "alerts": alerts}
    return body | fields


class NoWorker(Runner):
    """Cases wait, as they do in a server whose workers are down."""

    is_durable = True


class Intake:
    def __init__(self, monkeypatch):
        self.now, self.config, self._stack = NOW, {}, AsyncExitStack()
        monkeypatch.setattr(time, "time", lambda: self.now)

    async def restart(self, **config):
        await self.close()
        self.config |= config
        packs = {"webhook": TEAM | self.config.get("packs", {}).get("webhook", {})}
        self.service = await self._stack.enter_async_context(
            open_service(Options(config=self.config | {"packs": packs}, runner=NoWorker()))
        )
        self.store = self.service.store
        return self

    async def close(self):
        await self._stack.aclose()

    def wait(self, seconds):
        self.now += seconds

    async def post(self, body, source="alertmanager", caller=SENDER):
        (receive,) = [known.receive for known in self.service.sources if known.name == source]
        return (await receive(Webhook(body=json.dumps(body).encode(), caller=caller), self.service.inbox)).body

    async def send(self, *alerts, **options):
        """Send one notification, let each new case end as a worker would, and return the reply's case."""
        reply = await self.post(notification(*alerts, **options))
        for case in reply.get("cases", [reply["case"]] if reply["case"] else []):
            with self.store.database.writing() as db:
                close_case(db, case, CaseStatus.DONE)
        return reply["case"]

    def cases(self):
        return self.store.cases(limit=100_000)

    def unresolved(self):
        with self.store.database.reading() as db:
            return set(db.scalars(select(tables.cases.c.id).where(tables.cases.c.resolved.is_(None))))

    def told_resolved(self):
        with self.store.database.reading() as db:
            query = select(deliveries.c.case_id).where(deliveries.c.news == "resolved")
            return list(db.scalars(query.order_by(deliveries.c.number)))

    def timeline(self, case):
        return [event.text for event in self.store.events(case) if event.kind not in ("opened", "closed")]
