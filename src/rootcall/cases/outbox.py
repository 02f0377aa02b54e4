"""A case's news is stored first and sent after, so that a destination's outage costs a retry and nothing else."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from rootcall.cases.runtime import Runtime
from rootcall.core.errors import RootcallError
from rootcall.core.report import CaseStatus
from rootcall.core.times import HOUR, MINUTE, span
from rootcall.core.units import shortened
from rootcall.plugin import Delivery, DeliveryError, News
from rootcall.store import StoreError
from rootcall.store.audit import record as audit
from rootcall.store.dedup_keys import all_resolved
from rootcall.store.deliveries import Deliveries, OutboxMessage
from rootcall.store.questions import Questions
from rootcall.store.store import read_case
from rootcall.store.work import Wait, Work

DEADLINE = 30.0  # seconds for one attempt
LONGEST_PAUSE = 5 * MINUTE
GIVE_UP_AFTER = 24 * HOUR

log = logging.getLogger(__name__)


def announce_resolution(runtime: Runtime, db: Connection, case: str) -> None:
    """Queue the news that a case is over, once it has its report and all that share its cause are resolved too."""
    record = read_case(db, case)
    for related in filter(None, [record.id, record.leader]) if record.resolved else ():
        if all_resolved(db, related) and read_case(db, related).status is not CaseStatus.OPEN:
            runtime.announce(db, related, News.RESOLVED)


def redeliver(runtime: Runtime, case: str, who: str) -> None:
    """Try now every delivery of a case that has failed. This blocks."""
    with runtime.store.database.writing(f"deliveries:{case}") as db:
        for destination in Deliveries(runtime.store.database).retry(db, case):
            runtime.runner.start(db, Work.DELIVERY, f"{case}/{destination}")
        audit(db, who, "case.redelivered", case)


class DeliverySteps:
    """Sends a case's news to one destination, in order."""

    def __init__(self, runtime: Runtime, key: str, on_attempt: Callable[[str, bool], None] | None = None) -> None:
        self._runtime, self._deliveries, self._on_attempt = runtime, Deliveries(runtime.store.database), on_attempt
        self._case, _, self._destination = key.partition("/")
        self.steps = (self.deliver,)

    async def deliver(self) -> Wait | None:
        process = self._runtime.store.process
        if self._destination not in self._runtime.destinations:  # workers' configurations differ during a rollout
            await asyncio.to_thread(self._deliveries.leave, self._case, self._destination, process)
            return None
        claim = partial(self._deliveries.claim, self._case, self._destination, process)
        while isinstance(found := await asyncio.to_thread(claim), OutboxMessage):
            sent = await self._send(found)
            if self._on_attempt:
                self._on_attempt(self._destination, sent)
        return None if found is None else Wait(found, for_others=True)

    async def failed(self, why: str) -> Wait:
        return Wait(LONGEST_PAUSE, for_others=True)

    async def _send(self, message: OutboxMessage) -> bool:
        """Make one attempt, record it, and return whether it succeeded."""
        runtime = self._runtime
        delivery = await asyncio.to_thread(_delivery, runtime, message)
        try:
            async with asyncio.timeout(DEADLINE):
                memo = await runtime.destinations[message.destination].deliver(delivery)
            await asyncio.to_thread(self._deliveries.sent, message, memo)
        except StoreError:
            raise
        except Exception as error:  # a destination may be anyone's code
            if not isinstance(error, RootcallError | TimeoutError):
                log.exception("the destination %s raised", message.destination)
            why = str(error) or repr(error)
            why = f"no answer within {span(DEADLINE)}" if isinstance(error, TimeoutError) else why
            why, pause = shortened(runtime.redactor.text(why), 500), pause_after(message, error, time.time())
            await asyncio.to_thread(self._deliveries.failed, message, why, pause, runtime.owner)
            log.warning(
                "case %s has not reached %s: %s", self._case, message.destination, why, extra={"case": self._case}
            )
            return False
        return True


async def flush(runtime: Runtime, case: str) -> list[OutboxMessage]:
    """Send all of a case's news that is due, as a command does before it exits. Return what could not be sent."""
    await asyncio.gather(*(DeliverySteps(runtime, f"{case}/{name}").deliver() for name in runtime.destinations))
    return [
        message for message in await asyncio.to_thread(Deliveries(runtime.store.database).of, case) if message.error
    ]


def pause_after(message: OutboxMessage, error: Exception, now: float) -> float | None:
    """Return the seconds until the next attempt, or None to give up."""
    if (isinstance(error, DeliveryError) and error.final) or now - message.created > GIVE_UP_AFTER:
        return None
    asked: float = getattr(error, "wait", None) or 0.0
    return max(min(asked, HOUR), min(2.0 ** min(message.attempts - 1, 20), LONGEST_PAUSE))


def _delivery(runtime: Runtime, message: OutboxMessage) -> Delivery:
    record, database = runtime.store.case(message.case_id), runtime.store.database
    question = Questions(database).get(message.question) if message.question else None
    return Delivery(
        id=message.id,
        news=News(message.news),
        case=record.id,
        signal=record.signal,
        report=record.report,
        answer=question.answer if question else None,
        reply_to=question.terms.reply_to if question else None,
        caveat=record.caveat if message.news == News.RESOLVED else None,
        url=runtime.url and f"{runtime.url}/cases/{record.id}",
        attempt=message.attempts,
        memo=Deliveries(database).memo(record.id, message.destination),
    )
