"""Runs one schedule: finds what is due, has it investigated, and decides whether to report it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Protocol

import numpy as np

from rootcall.core.errors import BackendError, InputError, RootcallError
from rootcall.core.evidence import Actor
from rootcall.core.series import label_text
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.text import single_line
from rootcall.core.times import MINUTE, iso, span
from rootcall.core.units import listed, shortened
from rootcall.core.values import Frozen
from rootcall.core.watching import Run, ScheduleStatus
from rootcall.plugin import Inbox
from rootcall.store.database import StoreError
from rootcall.watch.context import CALLER, OwnershipLostError, WatchContext, job_key
from rootcall.watch.grouping import labels_of
from rootcall.watch.settings import Schedule

RUNS = 20  # past runs that are kept
ON_TIME = MINUTE  # a tick up to this late does not count as missed
CHECKS = 20  # times within `for` at which a condition must hold
ROLLOUTS = "k8s_rollouts"


class Announcer(Inbox, Protocol):
    async def announce(self, case: str, destinations: Sequence[str] | None) -> None:
        """Send a report that was held back when its case closed."""


class _Firing(Frozen):
    key: str
    """The same in every process that sees this tick, so that the inbox makes one case of it."""
    signal: Signal


class _Memory(Frozen):
    next: float | None = None
    holding: tuple[str, ...] = ()
    """The series that a PromQL condition has fired for, and that it still returns."""
    revisions: dict[str, str] | None = None
    due: tuple[_Firing, ...] = ()
    runs: tuple[Run, ...] = ()
    error: str | None = None


class Scheduler:
    def __init__(self, context: WatchContext, name: str, schedule: Schedule, inbox: Announcer) -> None:
        self._context, self.name, self._schedule, self._inbox = context, name, schedule, inbox
        self.key = job_key("schedule", name, schedule.trigger)
        self._toolbox = context.toolbox(["prom_query", "prom_range", ROLLOUTS])
        self._memory = _Memory()
        for key, tool, pack in (("promql", "prom_query", "prometheus"), ("rollout", ROLLOUTS, "kubernetes")):
            if getattr(schedule, key) and tool not in self._toolbox.tools:
                raise InputError(f"schedules.{name}.{key} needs packs.{pack}")
        self._sweep: Callable[..., Awaitable[list[str]]] | None = None
        if tickets := schedule.tickets:
            from rootcall.sdk.tickets.intake import sweep, tracker_named

            tracker = tracker_named(context.runtime.packs, tickets.tracker)
            self._sweep = partial(sweep, tracker, tickets.query, inbox, CALLER, limit=tickets.limit)

    def status(self, stored: dict[str, Any] | None) -> ScheduleStatus:
        memory = _Memory.model_validate(stored or {})
        known: dict[str, Any] = {"next": memory.next, "runs": memory.runs, "error": memory.error}
        known["timezone"] = self._schedule.timezone if self._schedule.cron else None
        return ScheduleStatus.model_validate({"name": self.name, "trigger": self._schedule.trigger, **known})

    def resume(self) -> None:
        self._memory = _Memory.model_validate(self._context.store.statuses([self.key]).get(self.key, {}))

    def save(self) -> None:
        if not self._context.store.save(self.key, self._memory.model_dump(mode="json")):
            raise OwnershipLostError

    async def tick(self, asked: str | None = None) -> float:
        """Run what is due. A firing is stored first and removed after, so a crash neither loses nor repeats it."""
        schedule, now = self._schedule, self._context.clock.now()
        try:
            trigger = self._on_cron if schedule.cron else self._on_promql if schedule.promql else self._on_rollout
            firings, changes = await trigger(now)
            changes["error"] = None
        except (BackendError, InputError) as error:
            firings, changes = [], {"error": str(error)}
        firings += [self._firing(f"asked {now}", now, asked)] if asked else []
        await self._remember(**changes, due=(*self._memory.due, *firings))
        while self._memory.due:
            runs = await self._run(self._memory.due[0], self._memory.runs)
            await self._remember(due=self._memory.due[1:], runs=(*runs, *self._memory.runs)[:RUNS])
        if self._memory.next:  # wait a minute at most, since the machine may sleep or its clock be reset
            return min(self._memory.next - self._context.clock.now(), MINUTE)
        return self._context.settings.interval

    async def once(self) -> list[Run]:
        """Run now, whatever the time. A PromQL condition must still hold. `report: change` compares with such runs."""
        store, now, key = self._context.store, self._context.clock.now(), job_key("check", self.key)
        try:
            holding = await self._holding() if self._schedule.promql else []
        except (BackendError, InputError) as error:
            return [Run(schedule=self.name, time=now, error=str(error))]
        if self._schedule.promql and not holding:
            return [Run(schedule=self.name, time=now, summary="Its condition does not hold.")]
        earlier = _Memory.model_validate((await asyncio.to_thread(store.statuses, [key])).get(key, {})).runs
        firing = self._held_firing(now, holding) if holding else self._firing(f"check {now}", now, "rootcall check")
        runs = await self._run(firing, earlier)

        def remember() -> None:
            store.hold([key])
            store.save(key, _Memory(runs=(*runs, *earlier)[:RUNS]).model_dump(mode="json"))
            store.release([key])

        await asyncio.to_thread(remember)
        return runs

    async def _remember(self, **changes: Any) -> None:
        if (memory := self._memory.model_copy(update=changes)) != self._memory:
            self._memory = memory
            await asyncio.to_thread(self.save)

    async def _on_cron(self, now: float) -> tuple[list[_Firing], dict[str, Any]]:
        """Fire once for all the ticks that have passed, if the last of them is no older than `catch_up`."""
        schedule, tick, latest = self._schedule, self._memory.next, None
        if tick is None:
            return [], {"next": schedule.tick_after(now)}
        if tick < (oldest := now - max(schedule.catch_up, ON_TIME)):
            tick = schedule.tick_after(oldest - 1)
        while tick <= now:
            latest, tick = tick, schedule.tick_after(tick)
        return [self._firing(f"{latest}", now, f"the tick of {iso(latest)}")] if latest else [], {"next": tick}

    async def _on_promql(self, now: float) -> tuple[list[_Firing], dict[str, Any]]:
        holding = await self._holding()
        fresh = [labels for labels in holding if label_text(labels) not in self._memory.holding]
        return [self._held_firing(now, fresh)] if fresh else [], {"holding": tuple(sorted(map(label_text, holding)))}

    async def _holding(self) -> list[dict[str, str]]:
        """Return the series that the expression has returned throughout `for`, by a range query."""
        query, held = self._schedule.promql, self._schedule.held
        stretch = {"start": f"now-{held:.0f}s", "step": f"{max(held / CHECKS, 1):.3f}s"} if held >= 1 else {}
        table = await self._read("prom_range" if stretch else "prom_query", query=query, **stretch)
        if isinstance(table, str):
            raise InputError("the condition gives text, not series")
        return [dict(labels) for labels, row in zip(table.labels, table.values, strict=True) if np.isfinite(row).all()]

    def _held_firing(self, now: float, series: Sequence[dict[str, str]]) -> _Firing:
        schedule = self._schedule
        why = f"{schedule.promql} has held for {span(schedule.held)}, of {listed([*map(label_text, series)])}"
        shared = {name: value for name, value in series[0].items() if all(other.get(name) == value for other in series)}
        shared.pop("__name__", None)
        return self._firing(f"{now}", now, why, shared, expression=schedule.promql)

    async def _on_rollout(self, now: float) -> tuple[list[_Firing], dict[str, Any]]:
        """Fire for each rollout that has finished since the last check. The first check only records the revisions."""
        namespace, _, pattern = (self._schedule.rollout or "").rpartition("/")
        known, revisions, firings = self._memory.revisions, {}, []
        for row in await self._read(ROLLOUTS, namespace=namespace.strip("*")):
            subject = Subject(**row["subject"])
            key = f"{subject.cluster}/{subject.kind}/{subject.namespace}/{subject.name}"
            if fnmatchcase(subject.name, pattern):
                revisions[key] = row["revision"] if row["finished"] else (known or {}).get(key, "")
                if known is not None and revisions[key] != known.get(key, ""):
                    why = f"{subject.kind} {subject.name} has finished rolling out revision {row['revision']}"
                    firings.append(self._firing(f"{key} {row['revision']} {now}", now, why, labels_of(subject)))
        return firings, {"revisions": revisions}

    async def _read(self, tool: str, **arguments: Any) -> Any:
        evidence = await self._context.unstored_gateway(self._toolbox).call(tool, arguments, Actor.TRIAGE)
        if evidence.failed:
            raise BackendError(evidence.digest)
        return evidence.data

    def _firing(self, tick: str, now: float, why: str, labels: dict[str, str] | None = None, **rest: Any) -> _Firing:
        schedule = self._schedule
        text = schedule.text(name=self.name, time=iso(now), trigger=why)
        namespace = schedule.namespace or (schedule.rollout or "").rpartition("/")[0].strip("*")
        labels = ({"namespace": namespace} if namespace else {}) | (labels or {}) | {"schedule": self.name}
        title = shortened(single_line(f"{self.name}: {text}"), 120)
        signal = Signal(
            kind=SignalKind.SCHEDULE, title=title, text=text, time=now, labels=labels, annotations={"why": why}, **rest
        )
        return _Firing(key=f"schedule:{job_key(self.key, tick)}", signal=self._context.runtime.redactor.signal(signal))

    async def _run(self, firing: _Firing, earlier: Sequence[Run]) -> list[Run]:
        schedule, blank = self._schedule, Run(schedule=self.name, time=firing.signal.time)
        quiet = schedule.report == "change"
        options: dict[str, Any] = {"model": schedule.model, "schema": schedule.result_schema}
        options["destinations"] = () if quiet else schedule.destinations
        try:
            if self._sweep:  # it returns the cases that its tickets had already, too
                began, store = time.time(), self._context.runtime.store
                records = [await asyncio.to_thread(store.case, case) for case in await self._sweep(**options)]
                cases = [record.id for record in records if record.created >= began]
            else:
                case = await self._inbox.submit(firing.signal, CALLER, key=firing.key, **options)
                cases = [case] if case else []
            runs = [await self._await_result(blank, case) for case in cases]
            last = next((run for run in earlier if run.outcome), None)
            for place, run in enumerate(runs):
                reported = not quiet or last is None or _conclusion(run) != _conclusion(last)
                if quiet and reported and run.case:
                    await self._inbox.announce(run.case, schedule.destinations)
                runs[place] = run.model_copy(update={"reported": reported})
        except StoreError:
            raise  # the firing stays due
        except RootcallError as error:
            return [blank.model_copy(update={"error": self._context.runtime.redactor.text(str(error))})]
        return runs or [blank.model_copy(update={"summary": "There was nothing new to investigate."})]

    async def _await_result(self, blank: Run, case: str) -> Run:
        diagnosis = (await self._inbox.report(case)).diagnosis
        found = diagnosis.model_dump(include={"outcome", "component", "cause", "summary"})
        return blank.model_copy(update={"case": case, **found})


def _conclusion(run: Run) -> tuple[object, ...]:
    """Return what `report: change` compares. The summary is left out, since its numbers differ every time."""
    return run.outcome, run.component, run.cause
