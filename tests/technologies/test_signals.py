"""Every query of every built-in signal, on a real Prometheus, with the series that signals.txt gives for it."""

import asyncio
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from lab.servers import Prometheus
from rootcall.packs.prometheus.api import Api, table_of
from rootcall.packs.prometheus.planning import measure_plans
from rootcall.packs.prometheus.queries import Server
from rootcall.packs.prometheus.settings import Settings
from rootcall.packs.prometheus.thresholds import crossing_of
from rootcall.technologies import in_use
from tests.conftest import require
from tests.support.prometheus import CONFIG, History

SERIES = re.compile(r"(\+?)(\w+)(?:\{(.*)\})? ([^ >]+)(?:>(\S+))?")
STALE_SECONDS = 300  # for which Prometheus repeats a backfilled series' last sample


class Case(NamedTuple):
    technology: str
    signal: str
    series: str

    @property
    def measure(self):
        return next(measure for measure in in_use().by_name[self.technology].signal if measure.name == self.signal)

    @property
    def parsed(self):
        return [SERIES.fullmatch(series).groups() for series in self.series.split("; ")]

    def server(self, job=""):
        labels = {"job", "instance", *re.findall(r"[{,](\w+)=", self.series)}
        return Server(frozenset(name for _, name, *_ in self.parsed), frozenset(labels), {}, {}, only=(f'job="{job}"',))

    def plan(self, job="", measure=None):
        return next(measure_plans(self.server(job), measure or self.measure, in_use().by_name[self.technology]), None)


def cases():
    for line in Path(__file__).with_name("signals.txt").read_text().splitlines():
        if line.startswith("["):
            technology = line[1:-1]
        elif line and not line.startswith("#"):
            yield Case(technology, *line.split(": ", 1))


CASES = list(cases())


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    """Each case's series, under a job of its own."""
    require("prometheus")
    server = Prometheus(tmp_path_factory.mktemp("prometheus"), CONFIG)
    history = History(server.url, points=160)
    named = {"none": np.nan, "onset": history.onset}
    for job, case in enumerate(CASES):
        for counts, name, labels, before, after in case.parsed:
            levels = (named.get(level) or float(level) for level in (before, after or before))
            labels = {"job": job, "instance": "a:1", **dict(re.findall(r"(\w+)=([^,]*)", labels or ""))}
            (history.counter if counts else history.gauge)(name, history.level(*levels, noise=0), **labels)
    yield history.load()
    server.stop()


def evaluated(history, plans):
    async def run():
        api, grid = (
            Api(Settings(url=history.url)),
            {"start": history.times[0], "end": history.end, "step": history.step},
        )
        fields = [(key, str(value)) for key, value in grid.items()]
        queries = (plan.query.replace("RANGE]", "45s]") for plan in plans)
        answers = [await api.call("query_range", [("query", query), *fields], dict, post=True) for query in queries]
        await api.close()
        return [table_of(answer.data, history.times).values for answer in answers]

    return asyncio.run(run())


def fires(measure, values, history):
    """Whether it is quiet until the fault, and shows it from then to the end."""
    if measure.threshold is None:
        return bool(np.isfinite(values[-1]) and not np.isclose(values[-1], np.nanmedian(values[~history.after])))
    crossing = crossing_of(values, history.times, measure)
    return bool(crossing and not crossing.until and 0 <= (crossing.since or 0) - history.onset <= STALE_SECONDS)


def test_every_query_of_every_signal_has_a_case():
    def chosen(case):
        alone = (case.measure.model_copy(update={"query": (query,)}) for query in case.measure.query)
        return next(measure.query[0] for measure in alone if case.plan(measure=measure))

    covered = {(case.technology, case.signal, chosen(case)) for case in CASES}
    written = [(one.name, measure) for one in in_use().technologies for measure in one.signal]
    assert {(name, measure.name, query) for name, measure in written for query in measure.query} == covered


@pytest.mark.servers
def test_every_signal_is_quiet_until_its_fault_and_then_fires(backfilled):
    tables = evaluated(backfilled, [case.plan(job) for job, case in enumerate(CASES)])
    silent = [
        case
        for case, rows in zip(CASES, tables, strict=True)
        if not any(fires(case.measure, values, backfilled) for values in rows)
    ]
    assert silent == []


@pytest.mark.servers
@pytest.mark.parametrize(
    "signal",
    ["probe fails at the TLS handshake", "probe is refused at connect", "time after which a probe gives up connecting"],
)
def test_a_probe_that_gets_no_connection_fails_in_one_way_only(backfilled, signal):
    job, case = next((job, case) for job, case in enumerate(CASES) if case.signal == signal)
    planned = [(measure, case.plan(job, measure)) for measure in in_use().by_name["blackbox"].signal]
    planned = [(measure, plan) for measure, plan in planned if plan and measure.threshold is not None]
    tables = evaluated(backfilled, [plan for _, plan in planned])
    fired = [
        measure.name
        for (measure, _), rows in zip(planned, tables, strict=True)
        if any(crossing_of(values, backfilled.times, measure) for values in rows)
    ]
    assert fired == [signal]


@pytest.mark.parametrize(("quiet", "usual"), [(0.5, 0.5), (np.nan, None)])
def test_a_series_that_exists_only_in_trouble_has_no_usual_level(quiet, usual):
    measure = next(measure for measure in in_use().by_name["postgres"].signal if "exclusive lock" in measure.name)
    values = np.array([quiet] * 100 + list(np.arange(1.0, 40, 2)))
    assert crossing_of(values, 2.0 * np.arange(len(values)), measure).usual == usual
