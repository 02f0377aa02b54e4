"""Runs a command's work: live progress on standard error, approvals, and a clean stop on a signal."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Coroutine
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from rootcall.core.events import Event, EventKind
from rootcall.render.wording import one_line

if TYPE_CHECKING:
    from rich.status import Status

INTERRUPTED = 130
R = TypeVar("R")


def run(work: Coroutine[Any, Any, R]) -> R:
    async def stoppable() -> R:
        if task := asyncio.current_task():
            with contextlib.suppress(NotImplementedError, RuntimeError):  # on Windows, or off the main thread
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await work

    try:
        return asyncio.run(stoppable())
    except (KeyboardInterrupt, asyncio.CancelledError):
        print("rootcall: cancelled; `rootcall cases` lists what was saved", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


class Progress:
    """Shows a case's events as they happen, if a person is watching."""

    def __init__(self) -> None:
        self._status: Status | None = None

    def __enter__(self) -> "Progress":
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True, highlight=False).status("Starting")
            self._status.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop()

    def stop(self) -> None:
        if self._status:
            self._status.stop()

    def __call__(self, event: Event) -> None:
        if not self._status:
            return
        from rich.text import Text

        text, console = one_line(event.text), self._status.console
        by_model = event.details.get("actor") == "model"
        if event.kind is EventKind.TOOL_CALLED:
            line = Text(f"{event.details['evidence']} {text}", "dim")
            line.truncate(console.width - 4, overflow="ellipsis")
            if by_model:
                console.print(line)
            self._status.update("Thinking" if by_model else line)
        elif event.kind is EventKind.TRIAGED and event.details.get("model"):
            console.print(Text.assemble(("Triage: ", "bold"), text))
            self._status.update(Text(f"Asking {event.details['model']}"))
        elif event.kind is EventKind.NOTICE:
            console.print(Text(text, "yellow"))

    async def approve(self, call: str) -> bool:
        if not (self._status and sys.stdin.isatty()):
            return False
        self._status.stop()
        try:
            return typer.confirm(f"Run {one_line(call)}?", err=True)
        finally:
            self._status.start()

    @property
    def hooks(self) -> dict[str, Any]:
        """The `Options` that connect a runtime to this display."""
        return {"listener": self, "approver": self.approve if sys.stdin.isatty() and sys.stderr.isatty() else None}
