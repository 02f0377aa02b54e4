"""Watchers over systems that a test controls, on a clock that it moves."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from rootcall.app.config import load_config
from rootcall.app.watching import schedulers_of, watchers_of
from rootcall.cases.authorisation import AccessControl
from rootcall.cases.inbox import StoredInbox
from rootcall.cases.running import TaskRunner
from rootcall.cases.steps import steps_of
from rootcall.core.times import parse_time
from rootcall.plugin import BackendError, Destination, Gauge, Pack, Reading, Skill, Subject
from rootcall.store.processes import Process as StoredProcess
from rootcall.store.watching import WatchStore
from rootcall.watch.context import Clock, WatchContext
from rootcall.watch.findings import with_watchers_findings
from rootcall.watch.supervisor import Supervisor

_LATEST = WeakKeyDictionary()
GAUGES = (
    Gauge("queue", warning=100, critical=1000),
    Gauge("disk", warning=0.9, fills=True, cause="disk_pressure"),
    Gauge("errors", floor=5),
)


class Time:
    def __init__(self, start="2026-03-02T00:00:00Z"):
        self.now = parse_time(start)
        self.clock = Clock(lambda: self.now, self._sleep)

    async def _sleep(self, seconds):
        self.now += seconds


class System:
    """Its readings are its attributes. With `down` set, it cannot be reached."""

    def __init__(self, name="shop", *, host="node-1", gauges=GAUGES, **skill):
        self.queue, self.disk, self.errors, self.down, self.snapshots = 3, 40, 0, None, 0
        self.skill = Skill(
            name=name,
            subject=Subject(kind="Service", name=name),
            related=[Subject(kind="Host", name=host)],
            snapshot=self._snapshot,
            gauges=gauges,
            **skill,
        )

    async def _snapshot(self):
        self.snapshots += 1
        if self.down:
            raise BackendError(self.down)
        return [Reading("queue", self.queue), Reading("disk", self.disk, 100), Reading("errors", self.errors)]


class Process:
    """What one rootcall process holds. Another on the same store is a restart, unless it runs `beside` the first."""

    def __init__(self, runtime, time, systems=(), config=None, *, packs=(), beside=False):
        if (earlier := _LATEST.get(runtime.store)) and not beside:
            earlier.die()
        _LATEST[runtime.store] = self
        self.time, self.delivered, self.process = time, [], StoredProcess(runtime.store.database)

        async def deliver(delivery):
            self.delivered.append(delivery)

        feeds = [Pack(name=one.skill.name, skills=[one.skill], feed=one.skill.feed) for one in systems]
        toolbox = runtime.toolbox.extended([*(one.skill.tool for one in systems), *(t for p in packs for t in p.tools)])
        chat = Pack(name="chat", destinations=[Destination("chat", deliver)])
        self.runtime = replace(runtime, packs=[*runtime.packs, *feeds, *packs, chat], toolbox=toolbox)
        config = load_config(config or {})
        # The cases that are opened get no model, so that a test's script serves the watching alone.
        self.runner = TaskRunner(lambda work, key: steps_of(self.inbox.runtime, work, key), 4)
        for_cases = replace(self.runtime, models=(), runner=self.runner, limits=config.server)
        for_cases = with_watchers_findings(for_cases, config.watchers) if systems else for_cases
        self.inbox = StoredInbox(AccessControl(for_cases), config.routes)
        self.watch_context = WatchContext(self.runtime, config.watch, time.clock)
        self.watch_context.store = WatchStore(runtime.store.database, self.process)
        self.watchers = watchers_of(self.watch_context, config, [one.skill.name for one in systems])
        schedulers = schedulers_of(self.watch_context, config, [*config.schedules], self.inbox)
        self.supervisor = Supervisor(self.watch_context, self.watchers, schedulers, self.inbox)
        self._held = set()

    async def tick(self):
        """Ticks every post that this process can own."""
        store = self.watch_context.store
        held = store.hold(self.supervisor.jobs)
        for key, post in self.supervisor.jobs.items():
            if key in held:
                if key not in self._held:
                    post.resume()
                await post.tick(held[key] and store.take_request(key, self.time.now))
        self._held = set(held)

    def die(self):
        self.process.stop()

    async def run(self, ticks, step=30):
        for _ in range(ticks):
            await self.tick()
            self.time.now += step
        for case in self.cases:
            await self.inbox.report(case.id)
        await self.runner.drain(60)

    @property
    def cases(self):
        return self.runtime.store.cases(1000)[::-1]

    @property
    def board(self):
        return self.supervisor.board(1000)

    @property
    def state(self):
        return self.board.watchers[0].state
