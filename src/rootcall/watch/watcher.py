"""A watcher monitors one skill: statistics on every snapshot, and a model only when something has changed."""

import asyncio
import secrets
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rootcall.cases.runtime import Case
from rootcall.core.evidence import Actor, Evidence, Status
from rootcall.core.times import HOUR, MINUTE, iso, span
from rootcall.core.watching import Look, Notification, State, Transition, WatcherStatus
from rootcall.plugin import Policy, Reading, Skill
from rootcall.plugin.skill import MOST_CULPRITS
from rootcall.sdk.errors import described
from rootcall.store import StoreError
from rootcall.watch.check_run import SNAPSHOT, CheckRun
from rootcall.watch.context import OwnershipLostError, WatchContext, job_key
from rootcall.watch.detector import Alarm, Detector, Judgement
from rootcall.watch.settings import WatcherSettings, tuned

HISTORY = 50  # transitions
MOST_NAMED = 50  # things at fault that a status lists
LEAD_UP = 4  # earlier snapshots that a woken model can read
SAVE_EVERY = 5 * MINUTE  # between saves of the baselines, so a crash loses no more than this
MISSED = 3  # snapshots, after which a stored state is treated as stale


class Watcher:
    def __init__(self, watch_context: WatchContext, skill: Skill, settings: WatcherSettings | None = None) -> None:
        self.watch_context, self.settings = watch_context, watch_context.settings.of(settings or WatcherSettings())
        self.skill, self.name = tuned(skill, self.settings.thresholds), skill.name
        self.key = job_key("watcher", skill.name, skill.subject.model_dump())
        policy = watch_context.runtime.toolbox.settings.policy.get(skill.tool.name, Policy.AUTO)
        description = "Measure the system now. The result's id, such as e1, is the snapshot's id."
        self.snapshot_tool = replace(self.skill.tool, name=SNAPSHOT, description=description, policy=policy)
        self._toolbox = watch_context.toolbox(own=[self.snapshot_tool])
        self._recent: deque[Evidence] = deque(maxlen=LEAD_UP)
        self._detector = Detector(self.skill.gauge, self.settings)
        self._status = self.status(None)
        self._raised = (State.HEALTHY, "", 0.0)
        self._saved = self._pruned = 0.0
        self._has_unstored_news = False
        """Whether the detector has marked as sent any notification that is not stored yet."""

    def status(self, stored: dict[str, Any] | None) -> WatcherStatus:
        """Return the stored status for display. A watcher that has stopped taking snapshots is not shown as healthy."""
        if stored is None:
            reason = "It has taken no snapshot yet."
            return WatcherStatus(name=self.name, subject=self.skill.subject, state=State.OBSERVING, reason=reason)
        status = WatcherStatus.model_validate(stored)
        silent = self.watch_context.clock.now() - (status.seen or 0)
        if silent < MISSED * self.settings.interval + self.watch_context.runtime.toolbox.settings.deadline:
            return status
        state = State.OBSERVING if status.state is State.HEALTHY else status.state
        return status.model_copy(update={"state": state, "reason": f"No snapshot for {span(silent)}: {status.reason}"})

    def resume(self) -> None:
        store = self.watch_context.store
        stored = store.statuses([self.key]).get(self.key)
        self._status = WatcherStatus.model_validate(stored) if stored else self.status(None)
        self._detector = Detector(self.skill.gauge, self.settings, store.memory(self.key))
        self._has_unstored_news = False

    def save(self) -> None:
        self._store(with_memory=True)

    async def tick(self, asked: str | None = None) -> float:
        """Take and judge one snapshot.

        `asked` is the reason for a requested run, which is recorded even if all is well."""
        watch_context, now = self.watch_context, self.watch_context.clock.now()
        snapshot = await self._take_snapshot()
        judged = self._detector.judge(now, *self._read(snapshot), at_once=bool(asked))
        self._has_unstored_news = bool(judged.news)
        await self._record(now, judged)
        if judged.news or asked:
            found = await self._start_run(snapshot, judged, asked, publish=True)
            self._has_unstored_news = False
            await asyncio.to_thread(self.save)
            wakes = watch_context.settings.wakes_per_hour if watch_context.runtime.models else 0
            if await asyncio.to_thread(watch_context.store.add_look, found.look.id, self.key, now, wakes):
                await self._consult(found, asked, self._recent)
            if found.state.gravity > judged.state.gravity:
                self._raised = (found.state, found.reason, watch_context.clock.now() + self.settings.cooldown)
                await self._record(watch_context.clock.now(), replace(judged, cleared=(), relapsed=()))
        self._recent.append(snapshot)
        if now - self._pruned >= HOUR:
            await asyncio.to_thread(watch_context.store.clear_unchecked, self.key, now, now - self.settings.cooldown)
            await asyncio.to_thread(watch_context.store.prune, self.key, now - watch_context.settings.keep)
            self._pruned = now
        return self.settings.interval - (watch_context.clock.now() - now)

    async def once(self, reason: str | None = None, *, use_model: bool = True) -> Look:
        """Judge one snapshot by its thresholds, with no streak. This leaves a running watcher's state alone."""
        watch_context, now = self.watch_context, self.watch_context.clock.now()
        snapshot = await self._take_snapshot()
        judged = Detector(self.skill.gauge, self.settings).judge(now, *self._read(snapshot), at_once=True)
        found = await self._start_run(snapshot, judged, reason, publish=False)
        await asyncio.to_thread(watch_context.store.add_look, found.look.id, self.key, now)
        if use_model and watch_context.runtime.models:
            await self._consult(found, reason or "A person asked for a look.")
        await asyncio.to_thread(watch_context.store.prune, self.key, now - watch_context.settings.keep)
        return await self.result(found)

    async def result(self, found: CheckRun) -> Look:
        return Look(
            watcher=self.name,
            state=found.state,
            reason=found.reason,
            notifications=tuple(found.notifications),
            look=found.look.id,
            usage=(await found.look.record()).usage,
            incomplete=found.incomplete,
        )

    def notification(self, look: Case, **fields: Any) -> Notification:
        known = {
            "subject": self.skill.subject,
            "related": tuple(self.skill.related),
            "time": self.watch_context.clock.now(),
        }
        return Notification(id=f"n{secrets.token_hex(5)}", watcher=self.name, look=look.id, **known | fields)

    async def _take_snapshot(self) -> Evidence:
        try:
            return await self.watch_context.unstored_gateway(self._toolbox).call(SNAPSHOT, {}, Actor.TRIAGE)
        except Exception as error:  # noqa: BLE001 - a broken skill must be reported, or it would look healthy
            why = self.watch_context.runtime.redactor.text(f"{type(error).__name__}: {error}")
            return Evidence("e0", SNAPSHOT, {}, Status.ERROR, why)

    def _read(self, snapshot: Evidence) -> tuple[list[Reading], str]:
        why = snapshot.digest if snapshot.failed else "its snapshot is empty"
        return [*map(Reading.restored, snapshot.data or ())], f"{self.skill.subject.name} could not be read: {why}"

    async def _record(self, now: float, judged: Judgement) -> None:
        """Record a judgement. A model may have raised the state above it for a while, but cannot lower it."""
        state, reason, until = self._raised
        if now >= until or state.gravity <= judged.state.gravity:
            state, reason = judged.state, judged.reason
        before = self._status
        changed = state is not before.state or before.since is None
        changes: dict[str, Any] = {"state": state, "reason": reason, "seen": now}
        changes["at_fault"] = tuple(dict.fromkeys(found or self.skill.subject for found in judged.at_fault))[
            :MOST_NAMED
        ]
        if changed:
            history = (Transition(time=now, state=state, reason=reason), *before.history)[:HISTORY]
            changes |= {"since": now, "history": history}
        self._status = before.model_copy(update=changes)

        def store() -> None:
            self._store(with_memory=bool(judged.cleared or judged.relapsed) or now - self._saved >= SAVE_EVERY)
            if judged.cleared or (changed and state is State.HEALTHY):
                self.watch_context.store.clear(self.key, now, None if state is State.HEALTHY else judged.cleared)
            if judged.relapsed:
                self.watch_context.store.reopen(self.key, judged.relapsed)

        await asyncio.to_thread(store)

    def _store(self, *, with_memory: bool) -> None:
        # The detector's memory is saved after its notifications, so a crash can repeat one but not lose it.
        memory = self._detector.memory() if with_memory and not self._has_unstored_news else None
        if not self.watch_context.store.save(self.key, self._status.model_dump(mode="json"), memory):
            raise OwnershipLostError
        if memory:
            self._saved = self.watch_context.clock.now()

    async def _start_run(self, snapshot: Evidence, judged: Judgement, asked: str | None, *, publish: bool) -> CheckRun:
        """Store the snapshot, and send the checks' notifications without waiting for any model."""
        look = await self.watch_context.open_case(f"Watcher {self.name}", {"watcher": self.name})
        found = CheckRun(look, judged.state, judged.reason, [], self.key if publish else None)
        async with look.worked():
            stored = await _store_snapshot(look, snapshot)
            culprits = await asyncio.gather(*(self._culprit(look, alarm) for alarm in judged.news[:MOST_CULPRITS]))
            subject, why = self.skill.subject, f" Asked: {look.runtime.redactor.text(asked)}" if asked else ""
            context = f"Snapshot of {subject.kind} {subject.name} at {iso(self.watch_context.clock.now())}.{why}"
            for alarm, culprit in zip(judged.news, [*culprits, *[""] * len(judged.news)], strict=False):
                notification = self.notification(
                    look,
                    type=alarm.gauge.name,
                    severity=alarm.severity,
                    context=context,
                    observation=f"{alarm.text} {culprit}".strip(),
                    snapshot_ids=(stored,),
                    subject=(alarm.reading and alarm.reading.subject) or subject,
                    series=alarm.series,
                    cause=alarm.gauge.cause,
                )
                found.add(notification)
        return found

    async def _culprit(self, look: Case, alarm: Alarm) -> str:
        async def read(tool: str, /, **arguments: Any) -> Evidence:
            return await look.gateway.call(tool, arguments, Actor.TRIAGE)

        if alarm.gauge.culprit is None or alarm.reading is None:
            return ""
        try:
            fact = await alarm.gauge.culprit(alarm.reading, read)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001 - the notification is sent even without its culprit
            look.notify(f"the culprit behind {alarm.series} could not be found: {described(error)}")
            return ""
        return look.runtime.redactor.text(fact.text) if fact else ""

    async def _consult(self, found: CheckRun, asked: str | None, earlier: Sequence[Evidence] = ()) -> None:
        from rootcall.watch.watcher_role import WatcherRun  # a watcher with no model never loads the loop

        for snapshot in earlier:
            await _store_snapshot(found.look, snapshot)
        await WatcherRun(self, found).run(asked)


async def _store_snapshot(look: Case, snapshot: Evidence) -> str:
    stored = replace(snapshot, id=await look.ledger.next_id())
    await look.ledger.add(stored)
    return stored.id
