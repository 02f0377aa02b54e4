"""The ranker, the digest, an alert's fact, a watcher and verification tell the same story about any one series."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from rootcall.gateway.series_trends import SeriesTrends
from rootcall.plugin import AlertSeries, Gauge, Reading
from rootcall.remedy.symptoms import symptoms
from rootcall.triage.facts import alert_fact
from rootcall.triage.from_series import observe_series
from rootcall.triage.observations import NOTABLE
from rootcall.watch.detector import Detector
from rootcall.watch.settings import Pace
from tests.support.series import course, inputs_of, position

STEP = 30


@dataclass
class Opinions:
    changed: dict
    recovered: dict
    digest: str
    fact: str


def opinions(values, start):
    inputs = inputs_of({"cart::latency_ms": values}, step=STEP, start=start)
    seen = [seen for seen in observe_series(inputs, inputs.signal.start).observations if seen.score >= NOTABLE]
    digest = SeriesTrends(inputs.table("e0")).describe(0)
    fact = alert_fact(AlertSeries(inputs.metrics[0]), inputs).text
    watcher = Detector(lambda name: Gauge(name, floor=1), Pace(interval=STEP))
    states = [
        watcher.judge(time, [Reading("latency", value)]).state
        for time, value in zip(inputs.times.tolist(), values.tolist(), strict=True)
        if np.isfinite(value)
    ]
    about = SimpleNamespace(component="cart", subjects=())
    verdict = symptoms(inputs, inputs, SimpleNamespace(diagnosis=about, suspects=(), onset=inputs.signal.start))
    changed = {
        "ranker": bool(seen),
        "digest": "went from" in digest,
        "fact": "it was" in fact or "briefly" in fact,
        "watcher": any(state.troubled for state in states),
        "verification": verdict is not None,
    }
    recovered = {
        "ranker": bool(seen) and position(inputs, seen[0].until) is not None,
        "digest": "was back" in digest,
        "fact": "until" not in fact,
        "watcher": not states[-1].troubled,
        "verification": bool(verdict and verdict.good),
    }
    return Opinions(changed, recovered, digest, fact)


@pytest.mark.parametrize("seed", range(60))
def test_all_agree_on_whether_a_series_changed_and_whether_it_is_back(seed):
    random = np.random.default_rng(seed)
    usual, before, during, after = random.uniform(10, 500), *random.integers((45, 6, 6), (120, 40, 30)).tolist()
    factor = random.choice([1, random.uniform(3, 8), random.uniform(20, 200)])
    left = random.choice([0, 0, 0.45, 1])  # the share of the rise that is still there at the end
    last = usual * (1 + left * (factor - 1))
    values = course((usual, before), (usual * factor, during), (last, after), noise=random.uniform(0, 0.04), seed=seed)
    values[random.integers(0, before, random.integers(0, 5))] = np.nan
    said = opinions(values, before)
    assert said.changed == dict.fromkeys(said.changed, factor > 1), (said.digest, said.fact)
    if factor > 1:
        assert said.recovered == dict.fromkeys(said.recovered, left == 0), (said.digest, said.fact)


@pytest.mark.parametrize("seed", range(60))
def test_nobody_finds_trouble_in_a_series_that_the_digest_calls_steady_however_noisy_or_short(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(6, 80))
    start = int(random.integers(3, count - 2))
    values = 100 * random.lognormal(0, random.choice([0.01, 0.05, 0.3]), count)
    values[start : start + random.integers(2, count)] *= random.choice([1, 1.05, 1.6, 3])
    said = opinions(values, start)
    assert said.digest.startswith("steady") == said.fact.endswith("it is steady.")
    assert not (said.digest.startswith("steady") and any(said.changed.values()))


def test_an_alert_whose_series_has_only_just_come_back_gives_the_level_that_it_went_to():
    inputs = inputs_of({"cart::latency_ms": course((100, 60), (900, 10), (100, 1), noise=0)}, step=STEP)
    assert "is 100 ms; it went to 900 ms at 00:30:00, and" in alert_fact(AlertSeries(inputs.metrics[0]), inputs).text
