"""Keeps watchers, schedules and the coordinator running, each in one process at a time."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence

from rootcall.cases.guard import AbsentError
from rootcall.core.errors import RootcallError
from rootcall.core.units import listed, shortened
from rootcall.core.values import Frozen
from rootcall.core.watching import Notification, ScheduleStatus, WatcherStatus
from rootcall.plugin import Inbox
from rootcall.store.work import Wait, Work
from rootcall.watch.coordinator import Coordinator
from rootcall.watch.post import LeaseLostError, Post, Station
from rootcall.watch.scheduler import Scheduler
from rootcall.watch.watcher import Watcher

LOOK_SECONDS = 4.0  # between looks for posts that are free, and for requests
AFTER_FAILURE = 10.0  # seconds before a post that failed is taken up again

log = logging.getLogger("rootcall.watch")


class Board(Frozen):
    watchers: tuple[WatcherStatus, ...]
    notifications: tuple[Notification, ...]
    """The newest first."""
    schedules: tuple[ScheduleStatus, ...]


class Duty:
    def __init__(
        self, station: Station, watchers: Sequence[Watcher], schedulers: Sequence[Scheduler], inbox: Inbox
    ) -> None:
        self.station, self.watchers, self.schedulers = station, watchers, schedulers
        posts: list[Post] = [*watchers, *schedulers, *([Coordinator(station, watchers, inbox)] if watchers else [])]
        # A server's schedules are workflows. A watcher is not, since it keeps its baselines in memory.
        workflows = schedulers if station.desk.runner.is_durable else ()
        self._supervised = [post.key for post in posts if post not in workflows]
        self.posts = {post.key: post for post in posts}
        self._running: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._resumed: set[str] = set()

    def board(self, notifications: int = 50) -> Board:
        """From the store, so it is the same in every process, whichever does the work."""
        store = self.station.store
        stored = store.statuses(self.posts)
        return Board(
            watchers=tuple(one.status(stored.get(one.key)) for one in self.watchers),
            notifications=tuple(store.recent([one.key for one in self.watchers], notifications)),
            schedules=tuple(one.status(stored.get(one.key)) for one in self.schedulers),
        )

    def ask(self, among: Sequence[Post], name: str, why: str) -> None:
        """Has a watcher look, or a schedule fire, within a few seconds."""
        post = next((one for one in among if one.name == name), None)
        if post is None:
            raise AbsentError(
                f"there is no {shortened(name, 60)!r} among {listed([one.name for one in among]) or 'none'}"
            )
        self.station.store.ask(post.key, self.station.clock.now(), self.station.desk.redactor.text(why))
        if post.key not in self._supervised:
            with self.station.desk.store.database.writing() as db:
                self.station.desk.runner.start(db, Work.SCHEDULE, post.key)

    def schedule_steps(self, key: str) -> "ScheduleSteps":
        return ScheduleSteps(self.station, self.posts.get(key))

    async def run(self) -> None:
        """Until it is cancelled."""
        clock, store = self.station.clock, self.station.store
        try:
            while self._supervised:
                try:
                    await self._share(await asyncio.to_thread(store.hold, self._supervised), clock.now())
                except RootcallError as error:  # if another process takes a post meanwhile, our next save fails
                    log.warning("watching cannot reach the store: %s", error)
                await clock.sleep(LOOK_SECONDS)
        finally:
            held = [self.posts[key] for key in self._resumed]
            await self._share({}, 0.0)
            await asyncio.to_thread(self._leave, held)

    def _leave(self, held: Sequence[Post]) -> None:
        with contextlib.suppress(RootcallError):
            for post in held:
                with contextlib.suppress(LeaseLostError):
                    post.save()
            self.station.store.release(self._supervised)

    async def _share(self, held: dict[str, float | None], now: float) -> None:
        gone = [key for key, (task, _) in self._running.items() if key not in held or task.done()]
        tasks = [self._running.pop(key)[0] for key in gone]
        self._resumed.difference_update(gone)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for key, asked_at in held.items():
            if key not in self._running:
                asked = asyncio.Event()
                self._running[key] = asyncio.create_task(self._keep(self.posts[key], asked)), asked
            if asked_at is not None and asked_at <= now:
                self._running[key][1].set()

    async def _keep(self, post: Post, asked: asyncio.Event) -> None:
        """Ends when the post is lost or fails; the next look then resumes it from the store."""
        store, clock = self.station.store, self.station.clock
        try:
            await asyncio.to_thread(post.resume)
            self._resumed.add(post.key)
            while True:
                why = await asyncio.to_thread(store.take_request, post.key, clock.now()) if asked.is_set() else None
                asked.clear()
                pause = await post.tick(why)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(max(pause, 0.01)):
                        await asked.wait()
        except LeaseLostError:
            return
        except Exception as error:  # one post's failure must not end the others
            log.error("%s failed: %s", post.name, error, exc_info=not isinstance(error, RootcallError))
            await clock.sleep(AFTER_FAILURE)


class ScheduleSteps:
    """A schedule as a workflow's one step. It owns the post while it ticks, since `rootcall watch` may run it too."""

    def __init__(self, station: Station, post: Post | None) -> None:
        """`post` is None for a schedule that is no longer configured."""
        self._station, self._post = station, post
        self.steps = (self.tick,)

    async def tick(self) -> Wait | None:
        store, post = self._station.store, self._post
        if post is None:
            return None
        if not await asyncio.to_thread(store.hold, [post.key]):
            return Wait(LOOK_SECONDS, for_others=True)
        try:
            await asyncio.to_thread(post.resume)
            asked = await asyncio.to_thread(store.take_request, post.key, self._station.clock.now())
            return Wait(max(await post.tick(asked), 0.0), for_others=True)
        except LeaseLostError:
            return Wait(LOOK_SECONDS, for_others=True)
        finally:
            await asyncio.to_thread(store.release, [post.key])

    async def failed(self, why: str) -> Wait:
        return Wait(AFTER_FAILURE, for_others=True)
