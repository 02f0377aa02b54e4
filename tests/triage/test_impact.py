"""How many requests suffered, checked against how many the test made suffer."""

import json

import pytest

import rootcall
from rootcall.core.times import iso
from rootcall.triage.engine import triage
from tests.support.bundles import START, Incident
from tests.support.prometheus import History
from tests.support.series import course, inputs_of

pytestmark = pytest.mark.slow

FAILING = course((0, 40), (0.25, 20))


def impact(series, **more):
    return triage(inputs_of(series, start=40, **more)).impact()


def test_failures_are_the_share_of_errors_times_the_rate_for_as_long_as_it_lasted():
    (failed,) = impact({"api::rps": course((40, 60), noise=0), "api::error_ratio": course((0, 40), (0.25, 12), (0, 8))})
    assert (
        failed.fact.text == "About 1,800 of 7,200 requests to api failed (25%), for 3m, from 00:10:00 UTC to 00:13:00."
    )
    assert (failed.estimated, failed.ongoing, len(failed.fact.citations)) == (True, False, 2)


def test_a_success_rate_in_percent_counts_the_same():
    (failed,) = impact({"api::rps": course((40, 60)), "api::success_percent": course((100, 40), (75, 20), noise=0)})
    assert (failed.affected, failed.requests, failed.ongoing) == (3000, 12000, True)


@pytest.mark.parametrize(("name", "slowed"), [("latency_p50_ms", 6000), ("latency_p99_ms", None), ("latency_ms", None)])
def test_only_a_median_says_how_many_were_slow(name, slowed):
    (found,) = impact({"api::rps": course((40, 60)), f"api::{name}": course((50, 40), (900, 20))})
    assert (found.effect, found.affected, found.requests) == ("slowed", slowed, 12000)


@pytest.mark.parametrize(
    "series",
    [
        {"api::error_ratio": FAILING},
        {"api::error_ratio": FAILING, "api::workload": course((40, 60))},
        {"api::error_ratio": FAILING, "web::rps": course((40, 60))},
        {"api::error_rate": FAILING, "api::rps": course((40, 60))},
        {"api::cpu": course((0.2, 40), (0.95, 20)), "api::rps": course((40, 60))},
    ],
)
def test_nothing_is_said_without_a_rate_and_a_share_whose_units_are_known(series):
    assert impact(series) == ()


def test_a_bystanders_failures_are_not_the_alerts():
    series = {
        f"{name}::{metric}": values
        for name in ("web", "db", "mail")
        for metric, values in (("error_ratio", FAILING), ("rps", course((40, 60))))
    }
    series["db::rps"] = course((90, 60))
    found = impact(series, rule=(">", 0.05), edges=[("web", "db"), ("cron", "mail")])
    assert [counted.component for counted in found] == ["web", "db"]


def access_log(folder, failing):
    folder.mkdir()
    lines = (
        f'{iso(START + second)} 10.0.0.1 - - "GET /cart HTTP/1.1" {502 if failing(second) else 200} 9\n'
        for second in range(-900, 300)
    )
    (folder / "edge.log").write_text("".join(lines))
    return folder


def test_access_lines_are_counted_exactly_and_an_earlier_fault_is_left_out(tmp_path):
    logs = access_log(tmp_path / "logs", lambda second: -600 < second < -540 or (0 <= second <= 120 and not second % 2))
    (failed,) = rootcall.investigate(logs=logs, start=START, end=START + 299).impact
    assert failed.fact.text == "61 of 121 requests to edge failed (50%), for 2m, from 03:00:00 UTC to 03:02:00."
    assert not failed.estimated and "502" in failed.fact.citations[0].quote


def test_a_sample_of_a_log_is_not_counted(tmp_path):
    logs = access_log(tmp_path / "logs", lambda second: second >= 0 and not second % 2)
    config = {"packs": {"files": {"max_lines": 400}}}
    report = rootcall.investigate(logs=logs, start=START, end=START + 299, config=config)
    assert report.diagnosis.outcome != "no_incident" and report.impact == ()


def test_spans_count_only_the_requests_that_were_traced(tmp_path):
    incident = Incident().traced(own="payment")
    incident.columns = {}
    report = rootcall.investigate(bundle=incident.write(tmp_path / "b"))
    assert report.impact[0].fact.text.startswith("29 of 29 traced requests to ")
    assert {counted.effect for counted in report.impact} == {"slowed"}


def test_rates_from_prometheus_come_near_to_the_true_count(prometheus):
    history = History(prometheus)
    history.counter("http_requests_total", history.level(50, 40), job="api", code="200")
    history.counter("http_requests_total", history.level(0, 10), job="api", code="500")
    history.load()
    report = rootcall.investigate(prometheus=prometheus, start=history.onset, end=history.end)
    (failed,) = report.impact
    assert failed.affected == pytest.approx(10 * (history.end - history.onset), rel=0.1)
    assert failed.requests == pytest.approx(5 * failed.affected, rel=0.1)
    assert json.loads(report.model_dump_json())["impact"][0]["estimated"]


@pytest.mark.parametrize("order", [1, -1])
def test_errors_are_paired_with_their_own_requests_in_any_order(order):
    series = [
        ("api::grpc_rps", course((400, 60), noise=0)),
        ("api::http_error_ratio", FAILING),
        ("api::admin_rps", course((2, 60), noise=0)),
        ("api::http_rps", course((40, 60), noise=0)),
    ]
    assert [failed.requests for failed in impact(dict(series[::order]))] == [12000]


def test_nothing_is_counted_if_the_errors_could_be_those_of_either_rate():
    rates = {"api::grpc_rps": course((400, 60)), "api::http_rps": course((40, 60))}
    assert impact({"api::error_ratio": FAILING, **rates}) == ()


def test_each_family_in_prometheus_is_counted_against_its_own_rate(history):
    history.counter("api_requests_total", history.level(500), job="api", code="200")
    for code, rate in (("200", history.level(50, 40)), ("500", history.level(0, 10))):
        history.histogram("http_server_request_duration_seconds", rate, 0.05, job="api", code=code)
    (failed,) = rootcall.investigate(prometheus=history.load().url, start=history.onset, end=history.end).impact
    assert failed.requests == pytest.approx(50 * (history.end - history.onset), rel=0.1)
