"""Against a stand-in, with a real Prometheus behind its proxy."""

import pytest

from rootcall.plugin import InputError
from tests.support import vendors
from tests.support.prometheus import History
from tests.support.records import Hour, called, investigated, verdict

pytestmark = pytest.mark.anyio
DASHBOARD = {
    "uid": "shop",
    "title": "Shop overview",
    "templating": {"list": [{"name": "namespace", "current": {"value": "shop"}}]},
    "panels": [
        {
            "title": "Rate",
            "datasource": {"uid": "prom"},
            "targets": [{"expr": "sum(\n rate(x[1m]))"}, {"expr": "y", "hide": True}],
        },
        {"type": "row", "panels": [{"title": "Errors", "targets": [{"datasource": "Loki", "expr": '{app="a"}'}]}]},
        {"type": "text", "title": "Read me"},
    ],
}


@pytest.fixture
def grafana(serve):
    def start(datasources=(), **contents):
        url = serve(vendors.Grafana(**contents)).url
        return {"grafana": {"url": url, "token": vendors.Grafana.TOKEN, "datasources": datasources}}

    return start


async def test_dashboards_are_searched_page_by_page_and_give_their_queries(grafana):
    others = [{"uid": f"u{n}", "title": f"Shop {n}"} for n in range(230)]
    packs, window = grafana(dashboards=[*others, DASHBOARD, {"uid": "x", "title": "Nodes"}]), Hour(0).window
    found = await called(packs, window, "grafana_dashboards", search="shop")
    assert (len(found.data), found.data[-1]) == (231, "shop: Shop overview")
    board = await called(packs, window, "grafana_dashboards", uid="shop")
    assert board.data == ["$namespace = shop", "Rate [prom]: sum( rate(x[1m]))", 'Errors [Loki]: {app="a"}']
    assert "/d/shop?from=" in board.link


@pytest.mark.parametrize(
    ("text", "tags", "cause"),
    [
        ("v2.4.1", ["deploy", "prod", "payment"], "change"),
        ("Rolled out <b>v2.4.1</b>", ["service:payment", "team-b"], "change"),
        ("Deployed payment v2.4.1", [], "change"),
        ("Deployed catalog v2.4.1", [], "pool_exhausted"),
        ("errors began here", ["payment"], "pool_exhausted"),
    ],
)
@pytest.mark.slow
def test_an_annotation_of_a_change_to_the_broken_service_names_the_cause(grafana, text, tags, cause):
    hour = Hour(failing="payment")
    note = {"time": round(hour.onset - 40) * 1000, "text": text, "tags": tags}
    report = investigated(**grafana(["Loki"], annotations=[note], loki=vendors.Loki(hour.lines)))
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", cause)
    assert [change.observation.text.count("v2.4.1") for change in report.changes] == [1] * ("began" not in text)
    assert all((change.kind, change.version) == ("deploy", "v2.4.1") for change in report.changes)


async def test_a_viewer_queries_a_real_prometheus_through_the_proxy_and_so_does_triage(grafana, prometheus):
    history = History(prometheus, recent=True)
    for service, slow in (("cart", 0.02), ("payment", 0.9)):
        history.histogram("http_server_request_duration_seconds", 40, history.level(0.02, slow), service=service)
    history.load()
    packs = grafana("prometheus-uid", admin=False, prometheus=prometheus)
    query = "sum by (service) (rate(http_server_request_duration_seconds_count[$__rate_interval]))"
    found = await called(packs, Hour(0).window, "grafana_query", datasource="Prometheus", query=query)
    assert found.data.values[:, -1] == pytest.approx([40, 40], rel=0.05)
    assert found.link.startswith(f"{packs['grafana']['url']}/explore?")
    assert verdict(investigated(**packs)) == ("cause_found", "payment")


async def test_another_plugin_that_speaks_promql_is_queried_as_prometheus(grafana, prometheus):
    packs = grafana(plugin="victoriametrics-metrics-datasource", prometheus=prometheus)
    found = await called(packs, Hour(0).window, "grafana_query", datasource="Prometheus", query="vector(7)")
    assert found.data.values[0, -1] == 7


async def test_a_data_source_that_is_missing_or_of_another_type_is_named(grafana):
    packs = grafana(["Logs"], loki=vendors.Loki([]), mysql=None)
    assert "no data source 'Logs'; it has Loki and Mysql" in investigated(**packs).diagnosis.blind_spots[0]
    with pytest.raises(InputError, match="Mysql is of type mysql; only prometheus, loki, tempo and jaeger"):
        await called(packs, Hour(0).window, "grafana_query", datasource="Mysql", query="DROP TABLE orders")
