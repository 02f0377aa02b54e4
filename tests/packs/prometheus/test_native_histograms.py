"""Native histograms on a real Prometheus, from the fault to the verdict."""

import json

import pytest

import rootcall
from lab.servers import Prometheus, fetch, wait_for
from tests.conftest import require
from tests.support.prometheus import History, exposition

pytestmark = pytest.mark.servers
KNOWN, HOME_MADE = "http_server_request_duration_seconds", "acme_checkout_seconds"
PROTOBUF = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"


@pytest.fixture
def start(tmp_path, stack):
    def started(config=None):
        require("prometheus")
        server = Prometheus(tmp_path / "prometheus", config, flags=["--enable-feature=native-histograms"])
        stack.callback(server.stop)
        return server.url

    return started


def shop(history, metric, *, slow=None, failing=None):
    for service in ("cart", "payment", "catalog"):
        seconds = history.level(0.05, 0.9 if service == slow else 0.05)
        history.native(metric, history.level(40), seconds, service=service, code="200")
        history.native(metric, history.level(0, 20 * (service == failing)), seconds, service=service, code="500")
    return history


def investigated(url, history, **settings):
    config = {"packs": {"prometheus": {"url": url, **settings}}}
    report = rootcall.investigate(config=config, start=history.onset)
    assert [read.call for read in report.evidence if read.status == "error"] == []
    return report


@pytest.mark.parametrize(("metric", "series_budget"), [(KNOWN, 5000), (HOME_MADE, 0)])
def test_a_pushed_histogram_gives_latency_with_no_metadata(start, metric, series_budget):
    history = shop(History(start()), metric, slow="payment").load()
    report = investigated(history.url, history, series_budget=series_budget)
    assert (report.diagnosis.component, report.diagnosis.cause) == ("payment", "delay")
    assert report.impact[0].requests == pytest.approx(40 * 12 * 60, rel=0.1)


def test_a_pushed_histogram_gives_errors(start):
    history = shop(History(start()), KNOWN, failing="cart").load()
    report = investigated(history.url, history)
    assert (report.diagnosis.component, report.diagnosis.cause) == ("cart", "errors")
    assert report.impact[0].affected == pytest.approx(20 * 12 * 60, rel=0.1)


@pytest.mark.slow
def test_a_scraped_histogram_gives_latency_and_errors(start, serve):
    history = shop(History(None, points=160, recent=True), HOME_MADE, slow="payment", failing="cart")
    body = exposition(history.times, history.series)
    target = serve(lambda _request: (200, body, {"Content-Type": PROTOBUF}))
    job = {"job_name": "shop", "static_configs": [{"targets": [target.url.removeprefix("http://")]}]}
    url = start({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
    wait_for(lambda: json.loads(fetch(f"{url}/api/v1/query?query={HOME_MADE}"))["data"]["result"], "a scrape")
    suspects = investigated(url, history).suspects
    assert {(suspect.component, suspect.cause) for suspect in suspects if suspect.score > 0.5} == {
        ("payment", "delay"),
        ("cart", "errors"),
    }


def test_a_pushed_gauge_of_seconds_is_not_taken_for_a_histogram(start):
    history = History(start())
    for service in ("cart", "payment"):
        history.gauge("acme_sync_latency_seconds", history.level(0.05, 2 if service == "cart" else 0.05), app=service)
    assert investigated(history.load().url, history).diagnosis.component == "cart"
