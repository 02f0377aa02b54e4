"""Indexes the configured libraries: once for a command, or repeatedly for a server."""

import asyncio
import logging
import os
import time
from typing import TYPE_CHECKING

from rootcall.cases.retrieval import has_libraries, indexes_of
from rootcall.cases.runtime import Runtime
from rootcall.core.errors import InputError
from rootcall.core.times import DAY, MINUTE
from rootcall.sdk.retry import Backoff
from rootcall.store import StoreError
from rootcall.store.passages import Index

if TYPE_CHECKING:
    from rootcall.knowledge.indexing import Tally

KEPT_UNUSED = 30 * DAY  # a library that this configuration lacks may be another's, on the same store
BACKOFF = Backoff(first=MINUTE, longest=5 * MINUTE)

log = logging.getLogger(__name__)


async def sync(runtime: Runtime) -> list["Tally"]:
    if not has_libraries(runtime):
        raise InputError("there is nothing to index; set knowledge.folders, packs.confluence or packs.notion")
    for entry in runtime.knowledge.folders:
        if not os.path.isdir(entry.path.expanduser()):  # noqa: ASYNC240, PTH112 - one look, which never raises
            raise InputError(f"knowledge.folders: {entry.path} is not a folder")
    library_indexes = indexes_of(runtime)
    tallies = await asyncio.gather(*(library_index.sync() for library_index in library_indexes))
    keeping = [library_index.id for library_index in library_indexes]
    await asyncio.to_thread(Index(runtime.store.database).discard, keeping, time.time() - KEPT_UNUSED)
    return tallies


async def keep_synced(runtime: Runtime) -> None:
    """Re-index the libraries until cancelled. One that another worker has just indexed is skipped."""
    if not has_libraries(runtime):
        return
    every, failures = runtime.knowledge.sync_every, 0
    while True:
        failures = 0 if await _sync_stale(runtime, every) else failures + 1
        await asyncio.sleep(min(every, BACKOFF.pause(failures) if failures else BACKOFF.longest))


async def _sync_stale(runtime: Runtime, age: float) -> bool:
    """Index the libraries that were last indexed at least `age` ago, and return whether all went well."""
    try:
        synced = await asyncio.to_thread(Index(runtime.store.database).synced)
        tallies = [
            await library_index.sync()
            for library_index in indexes_of(runtime)
            if time.time() - synced.get(library_index.id, 0) >= age
        ]
    except StoreError as error:
        log.warning("runbooks were not indexed: %s", error)
        return False
    failed = [tally for tally in tallies if tally.error]
    for tally in failed:
        log.warning("%s was not indexed: %s", tally.library, tally.error)
    return not failed
