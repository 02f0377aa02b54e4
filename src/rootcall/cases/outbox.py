"""A case's news is stored first and sent after, so that a destination's outage costs a retry and nothing else."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from rootcall.cases.desk import Desk
from rootcall.core.errors import RootcallError
from rootcall.core.report import CaseStatus
from rootcall.core.times import HOUR, MINUTE, span
from rootcall.core.units import shortened
from rootcall.plugin import Delivery, DeliveryError, News
from rootcall.store import StoreError
from rootcall.store.audit import record as audit
from rootcall.store.claims import all_resolved
from rootcall.store.deliveries import Deliveries, Parcel
from rootcall.store.questions import Questions
from rootcall.store.store import read_case
from rootcall.store.work import Wait, Work

DEADLINE = 30.0  # seconds for one attempt
LONGEST_PAUSE = 5 * MINUTE
GIVE_UP_AFTER = 24 * HOUR

log = logging.getLogger(__name__)


def announce_resolution(desk: Desk, db: Connection, case: str) -> None:
    """Queue the news that a case is over, once it has its report and all that share its cause are resolved too."""
    record = read_case(db, case)
    for speaker in filter(None, [record.id, record.leader]) if record.resolved else ():
        if all_resolved(db, speaker) and read_case(db, speaker).status is not CaseStatus.OPEN:
            desk.announce(db, speaker, News.RESOLVED)


def redeliver(desk: Desk, case: str, who: str) -> None:
    """Try now every delivery of a case that has failed. This blocks."""
    with desk.store.database.writing(f"deliveries:{case}") as db:
        for destination in Deliveries(desk.store.database).retry(db, case):
            desk.runner.start(db, Work.DELIVERY, f"{case}/{destination}")
        audit(db, who, "case.redelivered", case)


class DeliverySteps:
    """Sends a case's news to one destination, in order."""

    def __init__(self, desk: Desk, key: str, on_attempt: Callable[[str, bool], None] | None = None) -> None:
        self._desk, self._deliveries, self._on_attempt = desk, Deliveries(desk.store.database), on_attempt
        self._case, _, self._destination = key.partition("/")
        self.steps = (self.deliver,)

    async def deliver(self) -> Wait | None:
        if self._destination not in self._desk.destinations:
            return None
        claim = partial(self._deliveries.claim, self._case, self._destination, self._desk.store.process)
        while isinstance(found := await asyncio.to_thread(claim), Parcel):
            sent = await self._send(found)
            if self._on_attempt:
                self._on_attempt(self._destination, sent)
        return None if found is None else Wait(found, for_others=True)

    async def failed(self, why: str) -> Wait:
        return Wait(LONGEST_PAUSE, for_others=True)

    async def _send(self, parcel: Parcel) -> bool:
        """Make one attempt, record it, and return whether it succeeded."""
        desk = self._desk
        delivery = await asyncio.to_thread(_delivery, desk, parcel)
        try:
            async with asyncio.timeout(DEADLINE):
                memo = await desk.destinations[parcel.destination].deliver(delivery)
            await asyncio.to_thread(self._deliveries.sent, parcel, memo)
        except StoreError:
            raise
        except Exception as error:  # a destination may be anyone's code
            if not isinstance(error, RootcallError | TimeoutError):
                log.exception("the destination %s raised", parcel.destination)
            why = str(error) or repr(error)
            why = f"no answer within {span(DEADLINE)}" if isinstance(error, TimeoutError) else why
            why, pause = shortened(desk.redactor.text(why), 500), pause_after(parcel, error, time.time())
            await asyncio.to_thread(self._deliveries.failed, parcel, why, pause, desk.owner)
            log.warning(
                "case %s has not reached %s: %s", self._case, parcel.destination, why, extra={"case": self._case}
            )
            return False
        return True


async def flush(desk: Desk, case: str) -> list[Parcel]:
    """Send all of a case's news that is due, as a command does before it exits. Return what could not be sent."""
    await asyncio.gather(*(DeliverySteps(desk, f"{case}/{name}").deliver() for name in desk.destinations))
    return [parcel for parcel in await asyncio.to_thread(Deliveries(desk.store.database).of, case) if parcel.error]


def pause_after(parcel: Parcel, error: Exception, now: float) -> float | None:
    """The seconds until the next attempt; None if there is to be none."""
    if (isinstance(error, DeliveryError) and error.final) or now - parcel.created > GIVE_UP_AFTER:
        return None
    asked: float = getattr(error, "wait", None) or 0.0
    return max(min(asked, HOUR), min(2.0 ** min(parcel.attempts - 1, 20), LONGEST_PAUSE))


def _delivery(desk: Desk, parcel: Parcel) -> Delivery:
    record, database = desk.store.case(parcel.case_id), desk.store.database
    question = Questions(database).get(parcel.question) if parcel.question else None
    return Delivery(
        id=parcel.id,
        news=News(parcel.news),
        case=record.id,
        signal=record.signal,
        report=record.report,
        answer=question.answer if question else None,
        reply_to=question.terms.reply_to if question else None,
        caveat=record.caveat if parcel.news == News.RESOLVED else None,
        url=desk.url and f"{desk.url}/cases/{record.id}",
        attempt=parcel.attempts,
        memo=Deliveries(database).memo(record.id, parcel.destination),
    )
