"""Runs a server or worker process, from start to shutdown."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import replace

import uvicorn

from rootcall.app.metrics import Metrics
from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.core.errors import RootcallError
from rootcall.server.application import application
from rootcall.server.dependencies import AppState
from rootcall.server.logs import log_to_stderr
from rootcall.worker.queues import Queues
from rootcall.worker.worker import Worker

THREADS = 32  # they mostly wait for the database
REQUEST_GRACE = 5  # seconds

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` handles the signals, since the worker must stop too


async def serve(options: Options, address: tuple[str, int] | None, *, all_routes: bool, work: bool) -> None:
    """Run until SIGTERM or SIGINT. Without `all_routes`, only health checks and metrics are served."""
    loop = asyncio.get_running_loop()
    # A writing thread releases the GIL at each statement, and by default would wait 5 ms to get it back from triage.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(5000, 10, 10)  # commands collect rarely, but a server runs for long
    loop.set_default_executor(ThreadPoolExecutor(THREADS))
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(*address)) if address else None
        queues = Queues()
        service = await stack.enter_async_context(open_service(replace(options, runner=queues, takes_cases=work)))
        log_to_stderr(service.runtime.redactor, service.settings.log)
        app_state, metrics = await asyncio.to_thread(AppState, service), Metrics(service.store)
        service.store.database.warns_of_blocking = True
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(app_state.closing.set))
        await stack.enter_async_context(Worker(service, queues, metrics, takes_cases=work).working())
        about = {
            "store": str(service.store.database),
            "model": service.runtime.models[0].name if service.runtime.models else None,
        }
        if listener is None:
            log.info("working", extra=about)
            await app_state.closing.wait()
            return
        app = application(app_state, metrics, all_routes=all_routes)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, proxy_headers=False, server_header=False, ws="none",
            timeout_graceful_shutdown=REQUEST_GRACE,
        )  # fmt: skip
        server = _Server(config)
        gc.freeze()  # or every full collection would search all the modules again
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: app_state.closing.set())
        url = service.runtime.url or _url(listener)
        log.info("serving" if all_routes else "working", extra=about | {"url": _url(listener)})
        if all_routes and (token := await asyncio.to_thread(app_state.identities.first_token)):
            print(
                f"Sign in at {url}/login?token={token}\nThat is an admin's token, and it is not shown again.",
                flush=True,
            )
        await app_state.closing.wait()
        server.should_exit = True
        await serving


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise RootcallError(f"cannot listen on {host}:{port}: {why}; choose another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}"
