"""The processes that use the store, and the heartbeat that tells whether each is alive.

Work that is under way names the process that owns it. This heartbeat is the only lease: no work has one of its own.
"""

import contextlib
import logging
import secrets
import socket
import sys
import threading
import time
from pathlib import Path
from typing import IO, Any, ClassVar

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Row,
    Select,
    String,
    Table,
    cast,
    delete,
    func,
    literal,
    select,
)

from rootcall.store.database import Database, StoreError
from rootcall.store.schema import metadata

COMMAND_TIMEOUT = 30.0  # seconds with no heartbeat, after which a command is presumed dead
BEATS_PER_TIMEOUT = 8
LEFT = 0.0  # the `until` that earlier releases gave a server that shut down cleanly
QUEUED_BY_0005 = "schema-0005"
"""The owner that the migration gives to work which the first release had queued."""

processes = Table(
    "processes",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("until", Double, nullable=False),  # by the database's clock, so that machines need not agree
    Column("is_server", Boolean, nullable=False),
    Column("takes_cases", Boolean, nullable=False),
)

log = logging.getLogger(__name__)


class Process:
    """This process, as the store knows it. Its methods block."""

    _open_here: ClassVar[set[str]] = set()

    def __init__(self, database: Database, locks: Path | None = None) -> None:
        self.id = f"{socket.gethostname()[:40]}-{secrets.token_hex(4)}"
        self.executing: set[str] = set()
        """The proposals whose actions are running in it now."""
        self._database, self._timeout = database, COMMAND_TIMEOUT
        self._role = {"is_server": False, "takes_cases": False}
        self._folder = locks
        self._lock: IO[bytes] | None = None
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._keep_beating, daemon=True)
        self._connected = self._last_beat = 0.0
        self._open_here.add(self.id)

    def start(self, server_timeout: float | None = None, *, takes_cases: bool = False) -> None:
        """Start the heartbeat, in a thread so that a busy event loop does not stop it.

        The process also locks a file. The system frees the lock when the process dies, so others on this machine know
        at once, and can tell that from its being suspended."""
        self._timeout = server_timeout or COMMAND_TIMEOUT
        self._role = {"is_server": server_timeout is not None, "takes_cases": takes_cases}
        with contextlib.suppress(OSError):
            if self._folder:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._lock = (self._folder / f"{self.id}.lock").open("wb")
                _try_lock(self._lock)
        self._beat()
        self._thread.start()

    def stop(self) -> None:
        """Stop the heartbeat, which leaves this process's work for others to take over."""
        self._open_here.discard(self.id)
        if not self._thread.is_alive():
            return
        self._stopping.set()
        self._thread.join()
        if self._lock:
            self._lock.close()
        with contextlib.suppress(StoreError):
            self._forget(self.id)

    def is_alive(self, db: Connection, process: str | None) -> bool:
        if process is None or process in self._open_here:
            return process is not None
        return any(not self._is_gone(row) for row in db.execute(self._rows().where(processes.c.id == process)))

    def holds_lock(self, process: str) -> bool | None:
        """Return whether a process on this machine still exists, if only suspended. Of any other, return None."""
        if process in self._open_here:
            return True
        if self._folder is None:
            return None
        try:
            with (self._folder / f"{process}.lock").open("rb") as file:
                return not _try_lock(file, shared=True)
        except OSError:
            return None

    def forget_gone(self) -> None:
        """Delete what is left of the processes that have gone. One that comes back announces itself again.

        A command cannot tell a server's silence from an outage of the database, so it leaves servers alone."""
        judged = self._rows() if self._role["is_server"] else self._rows().where(~processes.c.is_server)
        with self._database.reading() as db:
            gone = [row for row in db.execute(judged) if self._is_gone(row) and not self.holds_lock(row.id)]
        for row in gone:
            self._forget(row.id, processes.c.until == row.until)

    def count_workers(self) -> int:
        with self._database.reading() as db:
            return sum(not self._is_gone(row) for row in db.execute(self._rows().where(processes.c.takes_cases)))

    def _forget(self, process: str, *only_if: ColumnElement[bool]) -> None:
        with self._database.writing() as db:
            db.execute(delete(processes).where(processes.c.id == process, *only_if))
        if self._folder:
            (self._folder / f"{process}.lock").unlink(missing_ok=True)

    def _rows(self) -> Select[Any]:
        return select(processes, self._now().label("now"))

    def _is_gone(self, row: Row[Any]) -> bool:
        """Return whether a process has left, exited or let its heartbeat expire.

        In a server, time when the database was unreachable or the machine was asleep does not count."""
        now = time.time()
        was_connected = now - self._connected >= self._timeout and not self._missed_beats(now)
        has_expired = row.until < row.now and (was_connected or not self._role["is_server"])
        return bool(row.until == LEFT or has_expired or self.holds_lock(row.id) is False)

    def _missed_beats(self, now: float) -> bool:
        return abs(now - self._last_beat) >= self._timeout / 2  # by the wall clock, since the monotonic one sleeps too

    def _keep_beating(self) -> None:
        while not self._stopping.wait(self._timeout / BEATS_PER_TIMEOUT):
            try:
                self._beat()
            except StoreError as error:
                log.log(logging.WARNING if self._role["is_server"] else logging.DEBUG, "a heartbeat failed: %s", error)

    def _beat(self) -> None:
        with self._database.writing() as db:
            until = {"until": self._now() + self._timeout}
            row = self._database.insert(processes).values(id=self.id, **self._role, **until)
            db.execute(row.on_conflict_do_update(index_elements=["id"], set_=until))
        if self._missed_beats(now := time.time()):
            self._connected = now
        self._last_beat = now

    def _now(self) -> ColumnElement[float]:
        if self._database.is_sqlite:
            return literal(time.time())
        return cast(func.extract("epoch", func.clock_timestamp()), Double)


def _try_lock(file: IO[bytes], *, shared: bool = False) -> bool:
    """Return whether the lock was free. Raise `OSError` where files cannot be locked."""
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
