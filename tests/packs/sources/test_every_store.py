"""The same incidents in every store of logs and of traces, found with no model."""

import pytest

import rootcall
from rootcall.plugin import LogLine
from tests.support import vendors
from tests.support.records import Hour, investigated, verdict
from tests.support.reports import gist

pytestmark = pytest.mark.slow

SERVERS = pytest.mark.servers
SEARCH = [SERVERS, pytest.mark.xdist_group("opensearch")]
LOGS = [
    "loki",
    "datadog logs",
    "files",
    pytest.param("cloudwatch", marks=SERVERS),
    pytest.param("opensearch", marks=SEARCH),
]
TRACES = [pytest.param("jaeger", marks=SERVERS), pytest.param("tempo", marks=SERVERS), "jaeger v3", "datadog spans"]


def stores(names):
    return pytest.mark.parametrize("stored", names, indirect=True)


@stores([*LOGS, "grafana to loki", pytest.param("elasticsearch", marks=SEARCH)])
def test_the_service_whose_errors_began_it_is_named_and_not_those_that_only_complain_of_it(stored):
    hour = Hour(failing="payment")
    report = investigated(**stored(hour, 4000))
    assert verdict(report) == ("cause_found", "payment")
    assert report.path == ("payment", "checkout", "frontend")
    assert report.onset == pytest.approx(hour.onset, abs=30)
    fact = report.diagnosis.facts[0]
    assert "cannot write to the ledger: pool exhausted" in fact.text
    assert report.diagnosis.blind_spots == ()
    (cited,) = (one for one in report.evidence if one.id == fact.citations[0].evidence)
    assert cited.call == "file_logs()" or cited.link.startswith("http")


@stores(LOGS)
@SERVERS
def test_a_sample_of_many_lines_still_shows_the_cause_and_says_that_it_is_a_sample(stored):
    report = investigated(**stored(Hour(600, failing="payment"), 600))
    assert verdict(report) == ("cause_found", "payment")
    assert any("a sample from across the window" in gap for gap in report.diagnosis.blind_spots)


@stores(LOGS)
@SERVERS
def test_a_sample_of_a_healthy_hour_raises_no_alarm(stored):
    report = investigated(**stored(Hour(600), 600))
    assert verdict(report) == ("no_incident", None)
    assert "with all of the errors" in report.diagnosis.blind_spots[0]


@stores(LOGS)
def test_one_fatal_is_kept_from_among_more_errors_than_can_be_read(stored):
    hour = Hour(0)
    times = [hour.window.start + 1 + n * 3.4 for n in range(1000)]
    hour.lines = [LogLine(time, "api", "ERROR retrying" if n % 2 else "INFO starting") for n, time in enumerate(times)]
    hour.lines[777] = LogLine(times[777], "api", "FATAL the licence has expired")
    report = investigated(**stored(hour, 100))
    assert verdict(report) == ("inconclusive", "api")
    assert "the licence has expired" in report.diagnosis.facts[0].text
    assert "too many errors to read them all" in report.diagnosis.blind_spots[0]


@stores(TRACES)
@pytest.mark.parametrize(("fault", "cause"), [("slow", "delay"), ("failing", "errors")])
def test_a_sample_of_traces_names_the_service_where_the_trouble_begins(stored, fault, cause):
    report = investigated(**stored(Hour(300, **{fault: "payment"}), 80))
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", cause)
    assert any("traces are a sample" in gap for gap in report.diagnosis.blind_spots)
    assert report.evidence[0].link.startswith("http")


@stores([*TRACES, "grafana to jaeger v3"])
def test_a_sample_of_healthy_traces_raises_no_alarm(stored):
    assert verdict(investigated(**stored(Hour(300), 80))) == ("no_incident", None)


@SERVERS
def test_two_instances_and_another_store_make_one_case_that_replays_from_its_export(serve, cli):
    hour = Hour(100, failing="payment")
    halves = ([line for line in hour.lines if (line.service == "payment") is wanted] for wanted in (True, False))
    packs = {
        name: {"url": serve(vendors.Loki(half)).url} for name, half in zip(("loki", "loki/eu"), halves, strict=True)
    }
    report = investigated(**packs, tempo={"url": serve(vendors.Tempo(hour.spans)).url})
    assert verdict(report) == ("cause_found", "payment")
    assert {"loki_query", "eu_loki_query"} <= {one.call.partition("(")[0] for one in report.evidence}
    cli("export", report.case, "--output", "case.zip")
    assert gist(rootcall.investigate(bundle="case.zip")) == gist(report)
