"""Investigates files that were sent to a server.

The process that receives them does all of the work, as a command would. So the files are never stored, only the
redacted evidence that is read from them, and no worker takes them for news of the systems that it can act on.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rootcall.app import intake
from rootcall.app.loading import packs_of
from rootcall.app.service import Service
from rootcall.cases import steps
from rootcall.cases.limits import FullError
from rootcall.cases.runtime import Case, Runtime
from rootcall.core.access import Caller
from rootcall.core.case_options import CaseOptions
from rootcall.core.redaction import redacting
from rootcall.gateway import Toolbox
from rootcall.store.work import Runner

if TYPE_CHECKING:
    from rootcall.packs.bundle import Bundle
    from rootcall.packs.bundle.folder import Upload

MOST_UNPACKED = 16  # times `server.max_body`; text packs to about a tenth

log = logging.getLogger(__name__)


class Uploads:
    """One process's investigations of uploaded files."""

    def __init__(self, service: Service) -> None:
        self._service, self._slots = service, asyncio.Semaphore(service.settings.concurrency)

    async def start(
        self, files: Sequence["Upload"], caller: Caller, text: str | None, namespace: str | None
    ) -> tuple[str, "asyncio.Task[None]"]:
        """Open a case, and return its id and the task that works on it. Files that cannot be read open none."""
        if self._slots.locked():
            raise FullError("as many uploads as server.concurrency allows are being investigated; try again")
        await self._slots.acquire()
        try:
            async with self._service.access_control.auditing():
                case = await asyncio.to_thread(self._open, files, caller, text, namespace)
        except BaseException:
            self._slots.release()
            raise
        task = asyncio.create_task(_investigate(case))
        task.add_done_callback(lambda _: self._slots.release())
        return case.id, task

    def _open(self, files: Sequence["Upload"], caller: Caller, text: str | None, namespace: str | None) -> Case:
        from rootcall.packs.bundle import read_bundle

        service = self._service
        with redacting(service.runtime.redactor):
            bundle = read_bundle(*files, most_bytes=MOST_UNPACKED * service.settings.max_body)
        runtime = _replaying(service.runtime, bundle)
        intake.check_namespace(runtime, namespace)
        signal = intake.signal_of(runtime, text=text, alert=None, bundle=bundle, recorded=bundle.window, start=None)
        terms = service.inbox.confine(CaseOptions(caller=caller, namespace=namespace), signal.namespace)
        # An exported case says where it was asked for, and a file must not choose where the server posts.
        case = runtime.open(signal.model_copy(update={"reply_to": None}), bundle.window, terms)
        service.store.audit.add(caller.name, "case.opened", case.id, kind=signal.kind, files=len(bundle.files))
        return case


def _replaying(runtime: Runtime, bundle: "Bundle") -> Runtime:
    """Return the server's runtime with the bundle as its only source, and with no action or destination."""
    packs, toolbox = packs_of(bundle), Toolbox(runtime.toolbox.settings)
    for pack in packs:
        # The files are the caller's own, so confinement has nothing in them to keep from that caller.
        toolbox.add(replace(tool, confined=lambda *_: True) for tool in pack.tools)
    return replace(
        runtime,
        packs=packs,
        toolbox=toolbox,
        causes={**{label: text for pack in packs for label, text in pack.causes.items()}, **runtime.causes},
        remedies=replace(runtime.remedies, actions={}),
        runner=Runner(),
        reads_changes=False,
    )


async def _investigate(case: Case) -> None:
    try:
        with redacting(case.runtime.redactor):
            await steps.investigate(case)
    except Exception:  # nobody waits for this, and the case has been closed as failed
        log.exception("the case of an upload failed", extra={"case": case.id})
