import json
import re

import numpy as np
import pytest

import rootcall
from rootcall.core.units import tokens
from tests.support.models import call, submit
from tests.support.prometheus import History


@pytest.fixture
def shown(scripted, history):
    """What the model is shown for each call, in a case about the history's window."""

    def run(*calls, **settings):
        model = scripted(*calls, "Done.")
        config = {"packs": {"prometheus": {"url": history.url, "discover": False, **settings}}}
        config["triage"] = {"lookback": "48m", "lookahead": history.end - history.onset}
        rootcall.investigate(start=history.onset, config=config, **model.options)
        return [seen.last for seen in model.seen[1 : len(calls) + 1]]

    return run


def test_one_pod_in_2000_at_ten_times_its_level_is_named_in_1200_tokens(history, shown):
    levels = np.random.default_rng(3).lognormal(0, 1.5, 2000)
    for number, level in enumerate(levels):
        values = history.level(level, level * 10 if number == 1234 else level, noise=0.1)
        history.gauge("pod_load", values, pod=f"web-{number}", namespace="shop", node=f"node-{number % 50}")
    history.load()
    whole, capped = shown(call("prom_range", query="pod_load")) + shown(
        call("prom_range", query="pod_load"), max_series=50
    )
    assert tokens(whole) <= 1200
    assert "2000 series" in whole
    assert whole.count('namespace="shop"') == 1
    ratio = re.search(r'the most first:\n.*pod="web-1234"}: went from .* \(([\d.]+)x\)', whole)
    assert float(ratio[1]) == pytest.approx(10, rel=0.1)
    assert "Cut: 2000 series matched" in capped
    assert "web-1234" in capped


def test_forty_thousand_names_are_searched_and_not_dumped(prometheus, history, shown):
    few = History(prometheus)
    few.times = history.times[-1:]
    for number in range(40_000):
        few.gauge(f"app{number % 7}_thing_{number}", 1)
    few.gauge("checkout_queue_depth", 1)
    few.load()
    every, found = shown(call("prom_metrics"), call("prom_metrics", match="queue checkout"))
    assert tokens(every) < 600
    assert int(re.search(r"(\d+) names", every)[1]) > 40_000
    assert found.splitlines()[1] == "checkout_queue_depth"


def test_guardrails_raise_the_step_and_refuse_what_is_too_much(history, shown):
    history.gauge("depth", history.level(5), job="a")
    history.load()
    fine, long, backwards, wrong, path = shown(
        call("prom_range", query="depth", step="10ms"),
        call("prom_range", query="depth", start="now-400d"),
        call("prom_range", query="depth", start="now", end="1h ago"),
        call("prom_range", query="rate(depth"),
        call("prom_label_values", label="../../admin"),
        max_points=100,
    )
    assert "the step was raised to 37s" in fine
    assert "over the limit of 31d (max_range)" in long
    assert "is after end" in backwards
    assert "answered 400" in wrong
    assert "is not a label name" in path
    assert "raise 'max_bytes'" in shown(call("prom_range", query="depth"), max_bytes=500)[0]


def test_scalars_strings_raw_samples_and_infinities_are_all_read(history, shown):
    history.gauge("depth", 5, job="a")
    history.load()
    queries = ("1 + 2", '"hello"', "depth[1m]", "depth / 0", "no_such_metric")
    scalar, string, raw, infinite, empty = shown(*(call("prom_query", query=query) for query in queries))
    assert scalar.endswith("{} 3")
    assert string.endswith("hello")
    assert "steady near 5" in raw
    assert infinite.endswith("nan")
    assert "does not show that all is well" in empty


def test_a_number_written_into_a_query_supports_nothing(history, scripted):
    claim = "There were 73519 errors."
    model = scripted(
        call("prom_query", query="vector(73519)"), lambda seen: submit(facts=[(claim, seen.evidence, "73519")])
    )
    report = rootcall.investigate(prometheus=history.url, start=history.onset, **model.options)
    assert "supports nothing" in model.seen[2].last
    assert report.diagnosis.author == "triage"


def test_every_prom_command_works_for_a_person(cli, prometheus):
    history = History(prometheus, recent=True, points=100)
    for shelf in "abc":
        history.gauge(
            "stock_level", history.level(10, 90 if shelf == "b" else 10, noise=0), shelf=shelf, token="planted"
        )
    history.load()

    def prom(*arguments):
        return cli("prom", *arguments, "--prometheus", prometheus).stdout

    assert prom("ping").startswith("ok")
    assert "version: 2." in prom("buildinfo") or "version: 3." in prom("buildinfo")
    assert prom("metrics", "--match", "stock", "--limit", "5") == "stock_level\n"
    assert prom("labels", "--limit", "1") == "__name__\n"
    assert prom("label-values", "shelf", "--match", 'stock_level{shelf!="a"}', "--limit", "1") == "b\n"
    assert prom("query", "sum(stock_level)", "--time", "20m ago") == "{} 30\n"
    series = prom("series", "--match", "stock_level", "--start=-1h", "--max-series", "2")
    assert len(series.splitlines()) == 2
    assert "planted" not in series
    chart = prom("range", "stock_level", "--start", "20m", "--step", "30s")
    assert re.search("90 ┤.*[⠁-⣿]", chart)
    assert 'shelf="b"}: went from 10 to 90' in chart
    printed = cli("prom", "--url", prometheus, "--output", "json", "range", "sum(stock_level)", "--start", "now-10m")
    assert json.loads(printed.stdout)["data"]["series"][0]["values"][-1] == 110
    assert "queue_depth > 100" in cli("tools", "call", "prom_rules", "--prometheus", prometheus).stdout
