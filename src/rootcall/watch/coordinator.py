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
from rootcall.watch.fixes import WatchedFixes
from rootcall.watch.grouping import grouped, merged, near, signal_for
from rootcall.watch.watcher import Watcher

PAUSE = 5.0  # seconds between its reads of the store
IGNORED = ""  # stands for the case of a problem that a route ignores


class Coordinator:
    """Keeps all its state in the store, and can repeat any step, so any process can take over from another."""

    name = "coordinator"

    def __init__(self, context: WatchContext, watchers: Sequence[Watcher], inbox: Inbox) -> None:
        self._context, self._store, self._inbox = context, context.store, inbox
        self._watchers = {watcher.name: watcher for watcher in watchers}
        self._keys = sorted(watcher.key for watcher in watchers)
        self.key = job_key("coordinator", self._keys)
        self._edges = set(context.runtime.topology)
        self._fixes = WatchedFixes(context.runtime)
        self._seen: set[str] = set()
        self._pruned = 0.0

    def resume(self) -> None:
        pass

    def save(self) -> None:
        pass

    async def tick(self, asked: str | None = None) -> float:
        now, settings = self._context.clock.now(), self._context.settings
        rows = await self._unsettled()
        fresh = [row.notification for row in rows if row.problem is None and _is_trouble(row.notification)]
        if fresh:
            await self._wake_related(fresh)
        # The wait lets the other watchers that see this fault finish their streaks.
        if fresh and now - fresh[0].time >= settings.gather:
            await self._assign(rows, fresh)
            rows = await self._unsettled()
        problems: dict[str | None, list[Notification]] = defaultdict(list)
        for row in rows:
            problems[row.problem].append(row.notification)
        if informational := [
            notification.id for notification in problems.pop(None, []) if not _is_trouble(notification)
        ]:
            await asyncio.to_thread(self._store.settle, informational)
        for problem, members in problems.items():
            await self._follow(f"watch:{problem}", members, now)
        if now - self._pruned >= HOUR:
            await asyncio.to_thread(self._store.prune, self.key, now - settings.keep)
            self._pruned = now
        return min(PAUSE, max(settings.gather, 0.2))

    async def _unsettled(self) -> list[Unsettled]:
        return await asyncio.to_thread(self._store.unsettled, self._keys)

    async def _wake_related(self, fresh: Sequence[Notification]) -> None:
        """Ask related watchers to run now, if their intervals are too long for them to report before the case opens."""
        news = [notification for notification in fresh if notification.id not in self._seen]
        self._seen = {notification.id for notification in fresh}
        reported = {notification.watcher for notification in fresh}
        for watcher in self._watchers.values():
            theirs = (watcher.skill.subject, *watcher.skill.related)
            cause = next((new for new in news if near((new.subject, *new.related), theirs, self._edges)), None)
            if cause and watcher.name not in reported and watcher.settings.interval > self._context.settings.gather:
                why = f"{cause.watcher} reported: {cause.observation}"
                await asyncio.to_thread(self._store.ask, watcher.key, cause.time, why)

    async def _assign(self, rows: Sequence[Unsettled], fresh: Sequence[Notification]) -> None:
        older = {row.notification.id: row for row in rows if row.problem and not self._is_over(row.notification)}
        groups = await asyncio.to_thread(grouped, fresh, [row.notification for row in older.values()], self._edges)
        # A model is woken only where there is something to decide: a new problem, and another watcher to think of.
        if self._context.runtime.models and len(self._watchers) > 1 and any(map(older.keys().isdisjoint, groups)):
            from rootcall.watch.coordinator_role import CoordinatorRun

            known = [*fresh, *(row.notification for row in older.values())]
            groups = merged(
                [*groups, *await CoordinatorRun(self._context, self._watchers, known).run(self.key, groups)]
            )
        for group in groups:
            if ids := [notification.id for notification in fresh if notification.id in group]:
                await asyncio.to_thread(self._store.assign, ids, _problem_of(group, older) or ids[0])

    async def _follow(self, key: str, members: Sequence[Notification], now: float) -> None:
        if unsent := [notification for notification in members if notification.case is None]:
            case = await self._inbox.submit(signal_for(members, now), CALLER, key=key)
            if case and len(unsent) < len(members):
                late = shortened(signal_for(unsent, now).text, 2000)
                await asyncio.to_thread(self._context.runtime.store.add_event, case, EventKind.JOINED, late, {})
            await asyncio.to_thread(self._store.set_case, [notification.id for notification in unsent], case or IGNORED)
        elif all(map(self._is_over, members)):
            await self._inbox.resolve(key, CALLER)
            await asyncio.to_thread(self._store.settle, [notification.id for notification in members])
        else:
            is_clear = all(notification.cleared is not None for notification in members)
            for case in dict.fromkeys(filter(None, (notification.case for notification in members))):
                await (self._fixes.cleared(case) if is_clear else self._fixes.in_trouble(case))

    def _is_over(self, notification: Notification) -> bool:
        """Return whether a notification has been clear for its cooldown, so that flapping trouble is one case."""
        cooldown = self._watchers[notification.watcher].settings.cooldown
        return notification.cleared is not None and self._context.clock.now() - notification.cleared >= cooldown


def _is_trouble(notification: Notification) -> bool:
    return notification.severity is not Severity.INFO


def _problem_of(group: set[str], older: Mapping[str, Unsettled]) -> str | None:
    """Return the oldest open problem that the group touches."""
    return next((row.problem for key, row in older.items() if key in group), None)
