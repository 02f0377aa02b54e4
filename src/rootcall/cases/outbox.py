"""A case's news is stored first and sent after, so that a destination's outage costs a retry and nothing else."""

import asyncio
import logging
import time
from collections.abc import Iterable

from rootcall.cases.alerts.notes import caveat_of
from rootcall.cases.desk import Desk
from rootcall.core.errors import RootcallError
from rootcall.core.report import CaseStatus
from rootcall.core.times import HOUR, MINUTE, span
from rootcall.core.units import shortened
from rootcall.plugin import Delivery, DeliveryError, News
from rootcall.store import StoreError
from rootcall.store.claims import all_resolved
from rootcall.store.deliveries import Deliveries, Parcel
from rootcall.store.questions import Question, Questions

DEADLINE = 30.0  # seconds for one attempt
LEASE = DEADLINE + 10  # after which another worker takes a delivery whose sender died
LONGEST_PAUSE = 5 * MINUTE
GIVE_UP_AFTER = 24 * HOUR

log = logging.getLogger(__name__)


def announce(
    desk: Desk,
    case: str,
    news: News,
    key: str = "",
    *,
    to: Iterable[str] | None = None,
    question: Question | None = None,
) -> None:
    """Queues news for the case's destinations, or for those in `to`, once for each `key`."""
    if not (known := desk.destinations):
        return
    record = desk.store.case(case)
    routed = (() if record.leader else record.terms.destinations) if to is None else to
    addresses = filter(None, [record.signal.reply_to, question.terms.reply_to if question else None])
    names = dict.fromkeys([*routed, *(address.partition(":")[0] for address in addresses)])
    if wanted := [name for name in names if name in known and news in known[name].news]:
        with desk.store.database.writing() as db:
            Deliveries(desk.store.database).add(db, case, wanted, news, key, question.id if question else None)


def announce_resolution(desk: Desk, case: str) -> None:
    """Once the case has its report. If it speaks for others, or another for it, once they are all resolved."""
    record = desk.store.case(case)
    for speaker in filter(None, [record.id, record.leader]) if record.resolved else ():
        with desk.store.database.reading() as db:
            over = all_resolved(db, speaker)
        if over and desk.store.status(speaker) is not CaseStatus.OPEN:
            announce(desk, speaker, News.RESOLVED)


def due(desk: Desk, limit: int, case: str | None = None) -> list[Parcel]:
    return Deliveries(desk.store.database).lease(desk.destinations, LEASE, limit, case)


async def flush(desk: Desk, case: str | None = None) -> list[Parcel]:
    """Sends all that is due, as a command does before it exits, and returns what could not be sent."""
    unsent: list[Parcel] = []
    while parcels := due(desk, 8, case):
        unsent += filter(None, await asyncio.gather(*(send(desk, parcel) for parcel in parcels)))
    return unsent


async def send(desk: Desk, parcel: Parcel) -> Parcel | None:
    """Makes one attempt, and records it. If that failed, the parcel comes back with the reason."""
    deliveries = Deliveries(desk.store.database)
    delivery = await asyncio.to_thread(_delivery, desk, parcel)
    try:
        async with asyncio.timeout(DEADLINE):
            memo = await desk.destinations[parcel.destination].deliver(delivery)
        await asyncio.to_thread(deliveries.sent, parcel, memo)
    except StoreError:
        raise
    except Exception as error:  # a destination may be anyone's code
        if not isinstance(error, RootcallError | TimeoutError):
            log.exception("the destination %s raised", parcel.destination)
        why = f"no answer within {span(DEADLINE)}" if isinstance(error, TimeoutError) else str(error) or repr(error)
        why = shortened(desk.redactor.text(why), 500)
        await asyncio.to_thread(deliveries.failed, parcel, why, pause_after(parcel, error, time.time()))
        return parcel.model_copy(update={"error": why})
    return None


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
        caveat=caveat_of(desk.store.events(record.id)) if parcel.news == News.RESOLVED else None,
        url=desk.url and f"{desk.url}/cases/{record.id}",
        attempt=parcel.attempts,
        memo=Deliveries(database).memo(record.id, parcel.destination),
    )
