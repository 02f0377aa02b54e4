"""Tells the other workers that this one lives, and notices when one of them does not."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from rootcall.store import Database, StoreError, workers

BEATS_PER_TAKEOVER = 8
LONGEST_BEAT = 1.0  # seconds

log = logging.getLogger(__name__)


class Silence:
    """Counts only the time for which we could hear, so that an outage of the database condemns nobody."""

    def __init__(self, takeover: float) -> None:
        self._takeover = takeover
        self._heard: dict[str, tuple[int, float]] = {}
        self._listened = 0.0

    def dead(self, beats: Mapping[str, int], now: float) -> list[str]:
        heard = self._heard if now - self._listened < self._takeover / 2 else {}
        self._heard = {
            name: old if (old := heard.get(name)) and old[0] == beat else (beat, now) for name, beat in beats.items()
        }
        self._listened = now
        return [
            name for name, (beat, since) in self._heard.items() if beat == workers.LEFT or now - since >= self._takeover
        ]

    def deafened(self) -> None:
        self._heard = {}


class Heartbeat(threading.Thread):
    """A thread, since a worker whose event loop is busy is still alive."""

    def __init__(
        self, database: Database, worker: str, takeover: float, folder: Path, take_over: Callable[[str], None]
    ) -> None:
        super().__init__(name="heartbeat", daemon=True)
        self._database, self._worker, self._folder, self._take_over = database, worker, folder, take_over
        self._silence, self._pause = Silence(takeover), min(takeover / BEATS_PER_TAKEOVER, LONGEST_BEAT)
        self._stopping = threading.Event()
        # The system frees this lock when the process dies, so a worker on the same machine need not wait to know.
        self._lock: IO[bytes] | None = None
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (folder / worker).open("wb")
            _took(self._lock)
        workers.beat(database, worker, 0)

    def run(self) -> None:
        count = 0
        while not self._stopping.is_set():
            count += 1
            try:
                workers.beat(self._database, self._worker, count)
                beats = workers.beats(self._database)
                del beats[self._worker]
                for peer in {*self._silence.dead(beats, time.monotonic()), *filter(self._has_exited, beats)}:
                    self._take_over(peer)
                    workers.forget(self._database, peer)
                    (self._folder / peer).unlink(missing_ok=True)
            except Exception as error:  # noqa: BLE001 - whatever failed, the next beat must come
                log.warning("a heartbeat failed: %s", error)
                self._silence.deafened()
            self._stopping.wait(self._pause)

    def leave(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join()
        with contextlib.suppress(StoreError):
            workers.beat(self._database, self._worker, workers.LEFT)
        if self._lock:
            (self._folder / self._worker).unlink(missing_ok=True)
            self._lock.close()

    def _has_exited(self, peer: str) -> bool:
        try:
            with (self._folder / peer).open("rb+") as file:
                return _took(file)
        except OSError:
            return False


def _took(file: IO[bytes]) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
