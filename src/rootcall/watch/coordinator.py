"""Gathers notifications into problems, opens one case for each, and says when it is over."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rootcall.core.events import EventKind
from rootcall.core.times import HOUR
from rootcall.core.units import shortened
from rootcall.core.watching import Notification
from rootcall.plugin import Inbox, Severity
from rootcall.store.watching import Unsettled
from rootcall.watch.context import CALLER, WatchContext, job_key
from rootcall.watch.grouping import grouped, merged, near, signal_for
from rootcall.watch.watcher import Watcher

PAUSE = 5.0  # seconds between its reads of the store
IGNORED = ""  # stands for the case of a problem that a route ignores


class Coordinator:
    """It keeps nothing but in the store, and each step can be repeated, so any process can take over from another."""

    name = "coordinator"

    def __init__(self, watch_context: WatchContext, watchers: Sequence[Watcher], inbox: Inbox) -> None:
        self._watch_context, self._store, self._inbox = watch_context, watch_context.store, inbox
        self._watchers = {watcher.name: watcher for watcher in watchers}
        self._keys = sorted(watcher.key for watcher in watchers)
        self.key = job_key("coordinator", self._keys)
        self._edges = set(watch_context.runtime.topology)
        self._roused: set[str] = set()
        self._pruned = 0.0

    def resume(self) -> None:
        pass

    def save(self) -> None:
        pass

    async def tick(self, asked: str | None = None) -> float:
        now, settings = self._watch_context.clock.now(), self._watch_context.settings
        rows = await self._unsettled()
        fresh = [row.notification for row in rows if row.problem is None and _counts(row.notification)]
        if fresh:
            await self._rouse(fresh)
        # The wait lets the other watchers that see this fault finish their streaks.
        if fresh and now - fresh[0].time >= settings.gather:
            await self._assign(rows, fresh)
            rows = await self._unsettled()
        problems: dict[str | None, list[Notification]] = defaultdict(list)
        for row in rows:
            problems[row.problem].append(row.notification)
        if remarks := [notification.id for notification in problems.pop(None, []) if not _counts(notification)]:
            await asyncio.to_thread(self._store.settle, remarks)
        for problem, members in problems.items():
            await self._follow(f"watch:{problem}", members, now)
        if now - self._pruned >= HOUR:
            await asyncio.to_thread(self._store.prune, self.key, now - settings.keep)
            self._pruned = now
        return min(PAUSE, max(settings.gather, 0.2))

    async def _unsettled(self) -> list[Unsettled]:
        return await asyncio.to_thread(self._store.unsettled, self._keys)

    async def _rouse(self, fresh: Sequence[Notification]) -> None:
        """A watcher of something related that is too slow to speak before the case opens is asked to look now."""
        news = [notification for notification in fresh if notification.id not in self._roused]
        self._roused = {notification.id for notification in fresh}
        spoken = {notification.watcher for notification in fresh}
        for watcher in self._watchers.values():
            theirs = (watcher.skill.subject, *watcher.skill.related)
            cause = next(
                (
                    notification
                    for notification in news
                    if near((notification.subject, *notification.related), theirs, self._edges)
                ),
                None,
            )
            if cause and watcher.name not in spoken and watcher.settings.interval > self._watch_context.settings.gather:
                why = f"{cause.watcher} reported: {cause.observation}"
                await asyncio.to_thread(self._store.ask, watcher.key, cause.time, why)

    async def _assign(self, rows: Sequence[Unsettled], fresh: Sequence[Notification]) -> None:
        older = {row.notification.id: row for row in rows if row.problem and not self._over(row.notification)}
        groups = await asyncio.to_thread(grouped, fresh, [row.notification for row in older.values()], self._edges)
        # A model is woken only where there is something to decide: a new problem, and another watcher to think of.
        if self._watch_context.runtime.models and len(self._watchers) > 1 and any(map(older.keys().isdisjoint, groups)):
            from rootcall.watch.coordinator_role import CoordinatorRun

            known = [*fresh, *(row.notification for row in older.values())]
            groups = merged(
                [*groups, *await CoordinatorRun(self._watch_context, self._watchers, known).run(self.key, groups)]
            )
        for group in groups:
            if ids := [notification.id for notification in fresh if notification.id in group]:
                await asyncio.to_thread(self._store.assign, ids, _problem_of(group, older) or ids[0])

    async def _follow(self, key: str, members: Sequence[Notification], now: float) -> None:
        if untold := [notification for notification in members if notification.case is None]:
            case = await self._inbox.submit(signal_for(members, now), CALLER, key=key)
            if case and len(untold) < len(members):
                late = shortened(signal_for(untold, now).text, 2000)
                await asyncio.to_thread(self._watch_context.runtime.store.add_event, case, EventKind.JOINED, late, {})
            await asyncio.to_thread(self._store.set_case, [notification.id for notification in untold], case or IGNORED)
        elif all(map(self._over, members)):
            await self._inbox.resolve(key, CALLER)
            await asyncio.to_thread(self._store.settle, [notification.id for notification in members])

    def _over(self, notification: Notification) -> bool:
        """Not until the cooldown has passed, so that trouble which comes and goes is one case."""
        cooldown = self._watchers[notification.watcher].settings.cooldown
        return notification.cleared is not None and self._watch_context.clock.now() - notification.cleared >= cooldown


def _counts(notification: Notification) -> bool:
    return notification.severity is not Severity.INFO


def _problem_of(group: set[str], older: Mapping[str, Unsettled]) -> str | None:
    """The oldest open problem that the group touches."""
    return next((row.problem for key, row in older.items() if key in group), None)
