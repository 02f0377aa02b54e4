"""The Prometheus pack against a real VictoriaMetrics."""

import pytest

import rootcall
from lab.servers import fetch
from lab.victoriametrics import VictoriaMetrics
from rootcall.plugin import Window
from tests.conftest import require
from tests.support.prometheus import History
from tests.support.records import called, investigated, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.servers]
SERVED = "http_server_request_duration_seconds"


@pytest.fixture
def shop(tmp_path, stack):
    """Loads an hour in which the named services slowed."""
    require("victoria-metrics")
    server = VictoriaMetrics(tmp_path / "victoria")
    stack.callback(server.stop)

    def load(*slow, recent=False):
        history = History(server.url, recent=recent)
        for service, usual in (("frontend", 0.08), ("payment", 0.02), ("catalog", 0.015)):
            history.histogram(SERVED, 40, history.level(usual, usual + 0.5 * (service in slow)), service=service)
            history.counter("process_cpu_seconds_total", history.level(0.2), service=service)
        history.load()
        server.flush()
        return history

    return load


@pytest.mark.parametrize("prefix", ["", "/prometheus"])
def test_an_old_alert_is_run_again_and_traced_to_its_cause(shop, prefix):
    history = shop("frontend", "payment")
    rule = f"histogram_quantile(0.95, sum by (le, service) (rate({SERVED}_bucket[2m]))) > 0.3"
    alert = history.alert("Slow", rule, service="frontend")
    report = investigated(alert=alert, prometheus={"url": history.url + prefix})
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", "delay")
    assert "firing since" in report.diagnosis.facts[-1].text
    assert [one.call for one in report.evidence if one.status == "error"] == []


def test_a_healthy_hour_up_to_now_is_no_incident(shop):
    assert verdict(investigated(prometheus={"url": shop(recent=True).url})) == ("no_incident", None)


async def test_metricsql_passes_and_its_errors_come_back(shop):
    history = shop()
    packs, window = {"prometheus": {"url": history.url}}, Window(start=history.times[20], end=history.end)
    found = await called(packs, window, "prom_range", query=f"WITH (n = {SERVED}_count) sum(rate(n[2m])) default 0")
    assert found.data.values == pytest.approx(120, rel=0.01)
    assert "unexpected token" in (await called(packs, window, "prom_range", query="sum(")).digest
    assert (await called(packs, window, "prom_label_values", label="service")).data == [
        "catalog",
        "frontend",
        "payment",
    ]


@pytest.mark.parametrize("series_budget", [5000, 0])
def test_names_with_dots_give_errors_and_calls(shop, series_budget):
    history, served, calls = shop(), "http.server.duration_milliseconds", "http.client.request.duration_seconds"
    for service in ("till", "ledger"):
        for status, rate in (("200", 40), ("500", history.level(0, 20))):
            history.histogram(served, rate, 0.05, **{"service.name": service, "http.response.status_code": status})
    history.histogram(calls, 40, 0.05, **{"service.name": "till", "server.address": "ledger"})
    fetch(f"{history.load().url}/internal/force_flush")
    config = {"packs": {"prometheus": {"url": history.url, "series_budget": series_budget}}}
    report = rootcall.investigate(start=history.onset, config=config)
    assert not any("unavailable" in spot for spot in report.diagnosis.blind_spots)
    assert (report.diagnosis.cause, report.path) == ("errors", ("ledger", "till"))
