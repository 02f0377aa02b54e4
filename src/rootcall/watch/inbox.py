"""The inbox of a command. It stores as the server's does, and then works each case itself."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from rootcall.cases import investigation, outbox
from rootcall.cases.desk import Desk
from rootcall.cases.guard import Guard
from rootcall.cases.inbox import StoredInbox
from rootcall.cases.limits import Limits
from rootcall.cases.routes import Route
from rootcall.core.errors import RootcallError
from rootcall.core.report import CaseStatus, Report
from rootcall.core.signal import Signal
from rootcall.core.terms import Terms
from rootcall.plugin import News

RETRY_SECONDS = 10.0  # between looks for deliveries that are due again

log = logging.getLogger("rootcall.watch")


class LocalInbox(StoredInbox):
    def __init__(self, desk: Desk, routes: Sequence[Route], limits: Limits) -> None:
        super().__init__(Guard(desk), routes, limits)
        self._working: dict[str, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(limits.concurrency)

    def _queue(self, db: Connection, case: str) -> None:
        """No job is stored, or a server that shares the store might take it, and read with other packs."""

    async def start(self, signal: Signal, terms: Terms, **options: Any) -> str:
        case = await super().start(signal, terms, **options)
        if case not in self._working and self.desk.store.status(case) in (CaseStatus.OPEN, CaseStatus.CANCELLED):
            self.desk.store.set_status(case, CaseStatus.OPEN)  # an earlier command may have been stopped in it
            self._working[case] = asyncio.create_task(self._work(case))
        return case

    async def report(self, case: str) -> Report:
        if task := self._working.get(case):
            await asyncio.shield(task)
        return await super().report(case)

    async def deliver(self) -> None:
        """Keeps sending what is due, until it is cancelled."""
        while True:
            self.arrived.clear()
            await self.flush()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS):
                    await self.arrived.wait()

    async def flush(self) -> None:
        try:
            for parcel in await outbox.flush(self.desk) if self.desk.destinations else ():
                log.warning("case %s has not reached %s: %s", parcel.case_id, parcel.destination, parcel.error)
        except RootcallError as error:
            log.warning("%s", error)

    async def close(self) -> None:
        for task in self._working.values():
            task.cancel()
        await asyncio.gather(*self._working.values(), return_exceptions=True)

    async def _work(self, case: str) -> None:
        desk, terms = self.desk, self.desk.store.case(case).terms
        try:
            models = desk.models_named(terms.model) if terms.model and desk.models_named else desk.models
            async with self._slots:
                opened = replace(desk, models=models if terms.use_model else ()).resume(case)
                await investigation.investigate(opened, namespace=terms.namespace, schema=terms.result_schema)
            if opened.record.resolved:
                outbox.announce(desk, case, News.RESOLVED)
        except Exception as error:  # the case is stored as failed, and watching goes on
            log.error("case %s failed: %s", case, error, exc_info=not isinstance(error, RootcallError))
        finally:
            del self._working[case]
            self.arrived.set()
