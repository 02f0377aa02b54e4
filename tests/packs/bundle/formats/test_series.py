import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.errors import InputError
from rootcall.packs.bundle import metrics_csv, read_bundle
from rootcall.packs.bundle.formats.legends import labels_in
from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import answer


def series(paths):
    """Each series' kind and its values, by name."""
    bundle = read_bundle(*paths)
    names = [labels["__name__"] for labels in bundle.metrics.labels]
    return {name: (bundle.columns[name].kind, row) for name, row in zip(names, bundle.metrics.values, strict=True)}


@pytest.mark.parametrize(
    ("legend", "owner", "name"),
    [
        ("checkout - p95", "checkout", "p95"),
        ("p99 latency (checkout)", "checkout", "p99 latency"),
        ("ledger_latency_ms", "ledger", "latency_ms"),
        ("order-api-errors", "order-api", "errors"),
        ("memory-store", "memory-store", None),
        ("prometheus", "prometheus", None),
        ("http_requests_total", None, "http_requests_total"),
        ("sum(rate(http_errors_total[5m]))", None, "http_errors"),
        ("Value #A", None, None),
    ],
)
def test_a_legend_is_divided_into_an_owner_and_a_measure(legend, owner, name):
    labels = labels_in(legend)
    assert (labels.get("__owner__"), labels.get("__name__")) == (owner, name)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("x.csv", saved.panel(names=('{job="web", code="a;b"}', '{job="ledger", le2="1"}'), sep=";"), "delay"),
        (
            "x.csv",
            "sep=;\n" + saved.panel(cell=lambda value: saved.duration(value).replace(".", ","), sep=";"),
            "delay",
        ),
        ("x.csv", saved.panel().replace('"Time"', "Zeit"), "delay"),
        (
            "Memory-data-2026-03-01 03_10_00.csv",
            saved.panel(names=("web-0", "ledger-7d9f8b6c5d-x2k4q"), cell=lambda value: f"{value * 2:.3f} GiB"),
            "memory_pressure",
        ),
        ("Errors by service-data.csv", saved.panel(cell=lambda value: f"{value**2 * 10:.2f}%"), "errors"),
        ("p95.json", saved.range_reply(name=None), "delay"),
    ],
    ids=["labels", "decimal commas", "another language", "bytes", "percent", "a query's result"],
)
def test_a_measure_is_found_in_the_cells_the_legend_or_the_files_name(investigate, name, text, expected):
    assert answer(investigate({name: text})) == ("ledger", expected)


def test_a_move_in_a_series_of_unknown_meaning_is_only_a_lead(investigate):
    found = investigate({"result.json": saved.range_reply(name=None)}).diagnosis
    assert (found.outcome, found.component) == ("inconclusive", "ledger")
    assert "at 03:00:00" in found.facts[0].text


def counter(name, rate, **labels):
    """It restarts from nothing after five samples."""
    return {"__name__": name, "job": "cart"} | labels, [(START + 10 * n, 10 * rate * (n % 5 + 1)) for n in range(9)]


def test_counters_become_rates_a_share_of_errors_and_a_percentile(save):
    buckets = (
        counter("rpc_duration_seconds_bucket", rate, le=le) for le, rate in (("0.1", 9), ("0.3", 10), ("+Inf", 10))
    )
    statuses = [counter("http_requests_total", rate, code=code) for code, rate in (("200", 6), ("404", 1), ("503", 1))]
    found = series(save({"x": saved.reply([*buckets, *statuses, counter("process_cpu_seconds_total", 0.5)])}))
    assert {name: (kind, set(row[1:].round(6))) for name, (kind, row) in found.items()} == {
        "cart::rpc_duration_seconds p95": ("latency", {0.2}),
        "cart::rpc_duration_seconds requests": ("traffic", {10}),
        "cart::http_requests_total": ("traffic", {8}),
        "cart::http_requests_total error ratio": ("errors", {0.125}),
        "cart::process_cpu_seconds_total": ("cpu", {0.5}),
    }


def test_failures_alone_are_not_taken_for_every_request(save):
    (found,) = series(save({"x": saved.reply([counter("http_requests_total", 2, code="500")])})).values()
    assert found[0] == "error_count"


def test_a_grafana_frame_reads_like_the_reply_behind_it(save):
    times, _, values = zip(*saved.latencies(12), strict=True)
    fields = [
        {"name": "Time", "type": "time"},
        {"name": "http_latency_seconds", "type": "number", "labels": {"job": "ledger"}},
    ]
    frame = {"schema": {"fields": fields}, "data": {"values": [[time * 1000 for time in times], values]}}
    inspected = {"request": {}, "response": {"results": {"A": {"frames": [frame]}}}}
    name = "ledger::http_latency_seconds"
    np.testing.assert_equal(
        series(save({"a": json.dumps(inspected)}))[name], series(save({"b": saved.range_reply(12)}))[name]
    )


@pytest.mark.slow
@given(
    st.lists(st.floats(1e-3, 50).map(lambda value: round(value, 2) or 0.01), min_size=2, max_size=9),
    st.sampled_from(",;\t"),
    st.randoms(use_true_random=False),
)
def test_any_series_read_the_same_wide_long_and_in_a_reply(tmp_path_factory, values, sep, shuffler):
    samples = [(START + 30 * n, value) for n, value in enumerate(values)]
    wide = [f"{time}{sep}{saved.duration(value)}{sep}1 s" for time, value in samples]
    long = [
        f"{name}{sep}{time}{sep}{saved.duration(value if name == 'cart' else 1)}"
        for name in ("cart", "web")
        for time, value in samples
    ]
    folder = tmp_path_factory.mktemp("series")
    for text in (
        "\n".join([sep.join(["Time", "cart", "web"]), *shuffler.sample(wide, len(wide))]),
        "\n".join([sep.join(["Metric", "Time", "Value"]), *shuffler.sample(long, len(long))]),
        saved.reply([({"__name__": "latency", "job": "cart"}, samples)]),
    ):
        (folder / "x").write_text(text)
        np.testing.assert_allclose(series([folder / "x"])["cart::latency"][1], values)


def test_files_of_different_steps_share_their_times_and_a_series_goes_on_across_them(save):
    def rows(name, times):
        return f"Time,{name}\n" + "".join(f"{START + time},{time} ms\n" for time in times)

    found = series(save({"a": rows("cart", (0, 10, 20)), "b": rows("cart", (30, 40)), "c": rows("web", (0, 40, 80))}))
    np.testing.assert_allclose(found["cart::latency"][1], [0, 0.01, 0.02, 0.03, 0.04, np.nan])
    np.testing.assert_allclose(found["web::latency"][1], [0, 0, 0, 0.04, 0.04, 0.08])


@pytest.mark.parametrize(
    "text", [saved.panel(), saved.long_panel(), saved.range_reply()], ids=["wide", "long", "reply"]
)
def test_too_many_values_are_refused(save, monkeypatch, text):
    monkeypatch.setattr(metrics_csv, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="limit of 100 values"):
        read_bundle(*save({"x": text}))
