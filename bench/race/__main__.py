"""The race: `python -m bench.race [--environments DIR] [--runs N] [EVENT...]`.

Both are installed into environments of their own, and take turns against one real Prometheus and one scripted model.
It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import shutil
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median

from bench.race.entrants import Entrant, Holmes, Question, Rootcall
from lab.kubernetes import ControlPlane
from lab.servers import Prometheus
from lab.shop import Shop
from tests.support.http import Server
from tests.support.models import ScriptedModel
from tests.support.prometheus import CONFIG, History

CALM_SECONDS = 60  # of the lab's history, before it is broken
SERIES, CULPRIT = 2000, 1337


@dataclass(frozen=True)
class Row:
    what: str
    theirs: float
    ours: float
    unit: str
    most: float | None = None
    """The target: ours as a share of theirs."""

    @property
    def met(self):
        return self.most is None or self.ours <= self.most * self.theirs

    def __str__(self):
        theirs, ours = (f"{value:,.{2 if self.unit == 's' else 0}f} {self.unit}" for value in (self.theirs, self.ours))
        target = f"{1 / self.most:.3g}×{'' if self.met else ', MISSED'}" if self.most else ""
        return f"| {self.what} | {theirs} | {ours} | {self.theirs / self.ours:.1f}× | {target} |"


@dataclass(frozen=True)
class Race:
    theirs: Holmes
    ours: Rootcall
    folder: Path
    runs: int

    def medians(self, *attempts):
        """Each attempt gives a tuple of figures. They take turns, after one round that warms the caches."""
        rounds = [[attempt() for attempt in attempts] for _ in range(self.runs + 1)][1:]
        return [[median(figure) for figure in zip(*own, strict=True)] for own in zip(*rounds, strict=True)]

    def both(self, attempt):
        return self.medians(lambda: attempt(self.theirs), lambda: attempt(self.ours))


def scripted(entrant: Entrant, question, *steps):
    """The run, the requests that it made of the model, and the seconds until the first of them."""
    arrivals = []

    def first(_):
        arrivals.append(time.time())
        return [*steps, entrant.conclusion][0]

    with closing(ScriptedModel(first, *steps[1:], entrant.conclusion)) as model:
        run = entrant.ask(question, model)
    return run, model.seen, arrivals[0] - run.began


def size(race):
    theirs, ours = race.theirs, race.ours
    yield Row("Default install", theirs.size(bytecode=False), ours.size(bytecode=False), "MiB", 0.6)
    yield Row("Default install, with bytecode", theirs.size(bytecode=True), ours.size(bytecode=True), "MiB", 0.6)


def usage(race):
    (theirs,), (ours,) = race.both(lambda entrant: [entrant.run("--help").cpu])
    yield Row("`--help`, CPU", theirs, ours, "s", 1 / 25)


def start(race):
    with Shop(race.folder / "shop") as shop:
        time.sleep(CALM_SECONDS)
        shop.inject("payment", "latency")
        question = Question("Why did this fire?", shop.prometheus.url, shop.alert())
        # As they stand when the alert fires, so that every run reads as much.
        records = shutil.copytree(
            shop.folder, race.folder / "records", ignore=shutil.ignore_patterns("*manager", "prom*")
        )
        files = {"logs": [str(records / "*.logs.jsonl")], "traces": [str(records / "*.traces.csv")]}

        def first_request(entrant):
            _, seen, seconds = scripted(entrant, question)
            assert entrant.range_query().name in seen[0].tools, f"{entrant.name} has no Prometheus tools"
            assert entrant is race.theirs or "payment" in seen[0].first.partition("] triage")[2], "triage is not done"
            return [seconds]

        def whole_answer(files):
            run = race.ours.ask(replace(question, files=files), None)
            assert json.loads(run.output)["diagnosis"]["component"] == "payment", run.output
            return [run.wall]

        asking = (partial(first_request, entrant) for entrant in (race.theirs, race.ours))
        answering = (partial(whole_answer, given) for given in (None, files))
        (theirs,), (ours,), (whole,), (wider,) = race.medians(*asking, *answering)
    yield Row("Start to first model request; ours has done triage", theirs, ours, "s", 1 / 3)
    yield Row("Its first request, against our whole answer with no model", theirs, whole, "s", 1 / 5)
    yield Row("The same, with ours also reading the lab's logs and traces", theirs, wider, "s", 1 / 7)


def tokens(race):
    with closing(ControlPlane(race.folder / "kubernetes")) as plane:
        prometheus = Prometheus(race.folder / "empty")
        try:
            question = Question("Why is checkout slow?", prometheus.url, kubeconfig=plane.kubeconfig)
            bodies = [scripted(entrant, question)[1][0].body for entrant in (race.theirs, race.ours)]
        finally:
            prometheus.stop()
    counts = []
    for body in bodies:
        names = " ".join(tool["function"]["name"] for tool in body["tools"])
        assert "prom" in names and ("k8s" in names or "kubernetes" in names), names
        instructions = [message["content"] for message in body["messages"] if message["role"] == "system"]
        instructions = [one if isinstance(one, str) else "".join(part["text"] for part in one) for one in instructions]
        counts.append(race.theirs.tokens("\n".join([*instructions, json.dumps(body["tools"], separators=(",", ":"))])))
    yield Row("Instructions and schemas, Prometheus and Kubernetes", *counts, "tokens", 1 / 3)


def wide(race):
    prometheus, named = Prometheus(race.folder / "wide", CONFIG), {}
    try:
        history = History(prometheus.url, recent=True)
        for number in range(SERIES):
            depth = history.level(20, 400 if number == CULPRIT else None)
            history.gauge("queue_depth", depth, pod=f"worker-{number}", namespace="jobs")
        history.load()
        first, last = (f"{datetime.fromtimestamp(one, UTC):%Y-%m-%dT%H:%M:%SZ}" for one in history.times[[0, -1]])

        def query(entrant):
            asked = entrant.range_query(query="queue_depth", start=first, end=last, step="15")
            run, seen, _ = scripted(entrant, Question("Which queue is backing up?", prometheus.url), asked)
            result = json.dumps([message for message in seen[1].body["messages"] if message["role"] == "tool"])
            assert str(SERIES) in result.replace(",", ""), f"{entrant.name}'s query failed: {result[:500]}"
            named[entrant.name] = f"worker-{CULPRIT}" in result
            return run.cpu, run.peak

        theirs, ours = race.both(query)
    finally:
        prometheus.stop()
    assert named[race.ours.name], "rootcall lost the culprit"
    yield Row(f"A {SERIES:,}-series range query, CPU", theirs[0], ours[0], "s", 1 / 5)
    yield Row("The same, peak memory", theirs[1], ours[1], "MiB", 1 / 3)
    print(f"| The one series that moved | {'named' if named[race.theirs.name] else 'lost'} | named | | |")


EVENTS = {event.__name__: event for event in (size, usage, start, tokens, wide)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", nargs="*", metavar="EVENT", help=f"of {', '.join(EVENTS)}; by default, all")
    parser.add_argument("--environments", type=Path, help="where to keep HolmesGPT's install between races")
    parser.add_argument("--runs", type=int, default=5, help="each figure is the median of this many")
    given = parser.parse_args()
    if given.runs < 1 or set(given.events) - set(EVENTS):
        parser.error(f"give at least one run, and events among {', '.join(EVENTS)}")

    with tempfile.TemporaryDirectory() as scratch, closing(Server(lambda _: (502, b""))) as dead_end:
        places = (given.environments or Path(scratch, "environments")).absolute(), Path(scratch), dead_end.url
        race = Race(Holmes(*places), Rootcall(*places), Path(scratch), given.runs)
        race.theirs.install()
        race.ours.install()
        print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
        print(f"| | HolmesGPT {Holmes.version} | rootcall | Ratio | Target |\n|---|---|---|---|---|")
        missed = False
        for name in given.events or EVENTS:
            for row in EVENTS[name](race):
                print(row, flush=True)
                missed |= not row.met
    sys.exit(missed)


if __name__ == "__main__":
    main()
