"""Seeded timelines of a made-up Alertmanager. After each step, the store is checked against what it has been told."""

import random
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import pytest

from rootcall.core.times import DAY, HOUR, MINUTE
from rootcall.server.views import case_view
from tests.support.alerting import SENDER, Intake, firing, resolved

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

GROUPINGS = ((), ("alertname",), ("namespace",), ("namespace", "alertname"), ("alertname", "namespace", "pod"))
PAUSES = (6, 6, 20, 20, MINUTE, 4 * MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, 3 * DAY)
PEER_DELAY = 45  # seconds
LOOKAHEAD = 15 * MINUTE


@dataclass
class Fired:
    body: dict
    start: float
    is_recurrence: bool
    """It has the start of the alert's last firing."""
    end: float | None = None
    time: float | None = None
    """The time that its case must look at, once it has been sent."""
    is_over: bool = False
    """Its resolution has been sent."""


class Timeline:
    def __init__(self, intake, seed):
        self.intake, self.random, self.seed = intake, random.Random(seed), seed
        self.possible = list(product(("Slow", "Crashing"), ("shop", "bank"), ("cart-0", "cart-1", "search-0")))
        self.possible = self.random.sample(self.possible, self.random.randint(2, 8))
        self.alerts, self.sent, self.group_by = {}, [], self.random.choice(GROUPINGS)

    async def fire(self):
        name, namespace, pod = which = self.random.choice(self.possible)
        last, now = self.alerts.get(which), self.intake.now
        if last and not last.is_over:
            return
        if last:  # it may keep its start, but cannot have begun anew before it ended
            start = self.random.choice([last.start, now - 1, now - 1, now + self.random.randint(1, 400) * DAY])
        else:
            start = now + self.random.choice([-1, -1, -5 * MINUTE, -6 * HOUR, -30 * DAY, HOUR, 400 * DAY])
        body = firing(name, start, namespace=namespace, pod=pod, seed=str(self.seed))
        self.alerts[which] = Fired(body, start, is_recurrence=bool(last) and start == last.start)

    async def resolve(self):
        if told := [alert for alert in self.alerts.values() if alert.time and not alert.end]:
            self.random.choice(told).end = self.intake.now

    async def notify(self, *, everything=False):
        groups, now = defaultdict(list), self.intake.now
        for alert in self.alerts.values():
            if not alert.is_over:
                groups[str([self.seed, *(alert.body["labels"][name] for name in self.group_by)])].append(alert)
        for key, alerts in groups.items():
            if everything or self.random.random() < 0.7:
                bodies = [resolved(alert.body, alert.end) if alert.end else alert.body for alert in alerts]
                await self.intake.send(*bodies, group=key)
                self.sent.append((now, key, bodies))
                for alert in alerts:
                    alert.time = alert.time or (now if alert.is_recurrence else min(alert.start, now))
                    alert.is_over = alert.end is not None

    async def send_late(self):
        if recent := [sent for sent in self.sent if self.intake.now - sent[0] <= PEER_DELAY]:
            _, key, bodies = self.random.choice(recent)
            await self.intake.send(*bodies, group=key, sender="http://alertmanager-1")

    async def regroup(self):
        self.group_by = self.random.choice(GROUPINGS)

    async def restart(self):
        await self.intake.restart()

    def check(self):
        records = [self.intake.store.case(case) for case in self.intake.unresolved()]
        live = [alert for alert in self.alerts.values() if alert.time and not alert.is_over]
        assert all(any(explains(record, alert) for record in records) for alert in live), "an alert has no case"
        held = [
            (record, alert.labels)
            for record in records
            for alert in case_view(self.intake.service, SENDER, record).alerts.items
            if alert.ended is None
        ]
        for alert in live:
            (own,) = [record for record, labels in held if labels == alert.body["labels"]]
            assert explains(own, alert)
        assert len(held) == len(live), "a case waits for an alert that is over"
        assert {record.id for record, _ in held} == {record.id for record in records}, "a case waits for nothing"

    async def run(self, steps):
        moves = {self.fire: 6, self.notify: 7, self.resolve: 4, self.send_late: 4, self.regroup: 1, self.restart: 0.3}
        for move in self.random.choices(list(moves), list(moves.values()), k=steps):
            self.intake.wait(6 if move == self.send_late else self.random.choice(PAUSES))
            await move()
            if move in (self.notify, self.send_late, self.restart):
                self.check()
        await self.notify(everything=True)
        self.intake.wait(MINUTE)
        for alert in self.alerts.values():
            alert.end = alert.end or self.intake.now
        await self.notify(everything=True)
        assert self.intake.unresolved() == set()


def explains(record, alert):
    """Whether the case is about the alert's rule and workload, and its time."""

    def about(labels):
        return labels["alertname"], labels["namespace"], labels["pod"].split("-")[0]

    covers = record.window.start <= alert.time and abs(alert.time - record.signal.time) <= LOOKAHEAD
    return covers and about(alert.body["labels"]) in map(about, record.signal.members)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 200), marks=pytest.mark.soak)], ids=["few", "many"])
async def test_each_firing_alert_has_one_open_case_at_its_time_and_each_case_resolves(database_url, monkeypatch, seeds):
    intake = await Intake(monkeypatch).restart(server={"backlog": 100_000})
    try:
        for seed in seeds:
            print("seed", seed)
            await Timeline(intake, seed).run(60)
        cases = [case.id for case in intake.cases()]
        assert sorted(intake.told_resolved()) == sorted(cases)
        assert len(cases) > 3 * len(seeds)
    finally:
        await intake.close()
