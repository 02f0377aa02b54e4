"""A Prometheus with more series than the first round may read: real server, made-up history, a small budget."""

from urllib.parse import unquote_plus

import numpy as np
import pytest

import rootcall
from rootcall.app.wiring import open_store
from rootcall.gateway import StoredLedger
from rootcall.packs.prometheus.guessing import counts_failures
from rootcall.packs.prometheus.promql import narrowed
from tests.support.http import forwarded
from tests.support.prometheus import History

SERVED = "http_server_request_duration_seconds"
SERVICES = [f"svc{number}" for number in range(24)]


@pytest.fixture
def history(prometheus):
    return History(prometheus, step=30, points=120)


def fleet(history, slow=()):
    for service in SERVICES:
        labels = {"namespace": "shop", "pod": f"{service}-7d9f8b6c5-x2k4q"}
        history.gauge("up", 1, **labels)
        history.histogram(SERVED, history.level(20), history.level(0.05, 0.8 if service in slow else 0.05), **labels)
        history.counter(f"{service}_sync_errors_total", 0, **labels)
    return history


def investigated(history, settings=None, **question):
    config = {"packs": {"prometheus": {"url": history.load().url, "series_budget": 20, **(settings or {})}}}
    return rootcall.investigate(config=config, **question or {"start": history.onset})


def read_closely(report, signal):
    """The workloads for which a signal was read at the scrape interval."""
    ledger = StoredLedger(open_store(), report.case).load()
    tables = [ledger[read.id].data for read in report.evidence if read.call.startswith("prom_range")]
    rows = (row for table in tables if table and table.step < 60 for row in table.labels)
    return {row["workload"] for row in rows if row.get("signal", "").endswith(signal)}


def test_only_what_moved_is_read_closely_and_its_onset_is_as_exact(history):
    report = investigated(fleet(history, slow=["svc7"]))
    assert (report.diagnosis.component, report.diagnosis.cause) == ("svc7", "delay")
    assert abs(report.onset - history.onset) <= 30
    assert read_closely(report, "p95 latency") == read_closely(report, "requests") == {"svc7"}
    assert any("23 components showed no change" in spot for spot in report.diagnosis.blind_spots)


@pytest.mark.parametrize("shape", ["rises", "is born", "rises just now"])
def test_a_fault_that_only_a_services_own_counter_shows_is_found(history, shape):
    failing = history.times > history.end - 120 if shape == "rises just now" else history.after
    rate = np.where(failing, 8, np.nan if shape == "is born" else 0.01)
    fleet(history).counter("ledger_writes_rejected_total", rate, namespace="shop", pod="svc19-7d9f8b6c5-x2k4q")
    diagnosis = investigated(history, start=history.times[failing][0]).diagnosis
    assert (diagnosis.outcome, diagnosis.component) == ("cause_found", "svc19")


def test_a_limit_that_is_reached_with_little_movement_is_found(history):
    for service in SERVICES:
        history.gauge("kiln_trays_max", 100, job=service)
        history.gauge("kiln_trays_in_use", history.level(88, 100 if service == "svc3" else 88, noise=0), job=service)
        history.gauge("up", 1, job=service)
    assert investigated(history).diagnosis.component == "svc3"


def test_a_quiet_server_is_no_incident_and_says_how_it_was_read(history):
    diagnosis = investigated(fleet(history)).diagnosis
    assert diagnosis.outcome == "no_incident"
    assert any("a briefer fault there may be missed" in spot for spot in diagnosis.blind_spots)


def test_the_alerts_subject_is_read_closely_though_it_did_not_move(history):
    alert = history.alert("Slow", "", namespace="shop", pod="svc5-7d9f8b6c5-x2k4q")
    assert read_closely(investigated(fleet(history), alert=alert), "p95 latency") == {"svc5"}


def test_what_moved_and_was_not_read_is_named(history):
    diagnosis = investigated(fleet(history, slow=SERVICES[:22])).diagnosis
    assert diagnosis.confidence <= 0.7
    assert any("Too much moved" in spot for spot in diagnosis.blind_spots)


def test_what_the_query_budget_left_out_forbids_an_all_clear(history):
    report = investigated(fleet(history), {"query_budget": 1})
    assert report.diagnosis.outcome == "inconclusive"
    assert any("did not fit the query budget: svc0_sync" in spot for spot in report.diagnosis.blind_spots)


def test_a_server_that_cannot_count_its_series_is_spared(history, serve):
    def answer(request):
        if "count by (__name__)" in unquote_plus(request.body.decode()):
            return 422, {"status": "error", "error": "too many samples"}
        return forwarded(request, history.url)

    report = investigated(fleet(history, slow=["svc7"]), {"url": serve(answer).url, "series_budget": 5000})
    assert (report.diagnosis.component, read_closely(report, "p95 latency")) == ("svc7", {"svc7"})


def test_matchers_go_into_every_selector():
    query = 'sum by (job) (rate(a_total{x="}"}[RANGE])) / on (job) b or {__name__="c.d"} or e{}'
    expected = (
        'sum by (job) (rate(a_total{x="}",j="1"}[RANGE])) / on (job) b{j="1"} or {__name__="c.d",j="1"} or e{j="1"}'
    )
    assert narrowed(query, ['j="1"']) == expected


@pytest.mark.parametrize(
    ("counter", "fails"),
    [
        ("sync_errors_total", True),
        ("requests_rejected_total", True),
        ("lock_timeouts_total", True),
        ("messages_dead_lettered_total", True),
        ("timeout_wait_seconds_total", False),
        ("dropped_bytes_total", False),
        ("backdrops_total", False),
    ],
)
def test_a_counters_name_says_whether_it_counts_failures(counter, fails):
    assert counts_failures(counter) == fails
