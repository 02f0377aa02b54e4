"""Against a stand-in, which Datadog's own SDK vouches for."""

import json

import numpy as np
import pytest

from rootcall.packs.datadog.settings import Settings
from tests.support.records import Hour, called, investigated, verdict
from tests.support.vendors import Datadog

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
LATENCIES = {"frontend": 0.08, "checkout": 0.05, "payment": 0.02, "catalog": 0.015}


def points(before, after=None):
    hour = Hour(0)
    times = np.arange(hour.window.start, hour.end, 20.0)
    noise = 1 + 0.03 * np.random.default_rng(1).standard_normal(len(times))
    return list(zip(times, np.where(times >= hour.onset, after or before, before) * noise, strict=True))


def shop(*slow, busy=None):
    def each(tag, levels):
        return [([f"{tag}:{name}", "env:prod"], points(*levels(name))) for name in LATENCIES]

    return {
        "trace.flask.request": each("service", lambda name: (LATENCIES[name], LATENCIES[name] + 0.4 * (name in slow))),
        "trace.flask.request.hits": each("service", lambda name: (40,)),
        "trace.flask.request.errors": [(["service:payment", "env:prod"], [(Hour(0).onset, None)])],
        "trace.requests.request.hits": [],
        "kubernetes.cpu.usage.total": each("kube_deployment", lambda name: (0.2, 1.9 if name == busy else 0.2)),
    }


def monitor(name, since, number=1):
    query = "percentile(last_5m):p95:trace.flask.request{env:prod} by {service} > 0.3"
    state = {"groups": {"service:frontend": {"status": "Alert", "last_triggered_ts": int(since)}}}
    return {"id": number, "name": name, "type": "query alert", "query": query, "overall_state": "Alert", "state": state}


@pytest.fixture
def datadog(serve):
    def start(fake, **settings):
        start.server = serve(fake)
        return {"datadog": Datadog.KEYS | {"url": start.server.url, "use": ["metrics", "monitors"]} | settings}

    return start


def test_the_monitor_that_alerted_is_traced_to_the_service_that_is_short_of_cpu(datadog):
    fake = Datadog(series=shop("frontend", "checkout", "payment", busy="payment"))
    fake.monitors = [monitor("Pages are slow", Hour(0).onset + 200)]
    alert = {"labels": {"alertname": "Pages are slow", "env": "prod"}}
    report = investigated(alert=alert, **datadog(fake))
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "payment", "cpu_saturation")
    assert "(the rule: > 0.3); firing since" in report.diagnosis.facts[-1].text
    asked = [request.query["query"] for request in datadog.server.requests if request.route == "/api/v1/query"]
    assert all("{env:prod}" in query and "trace.requests" not in query for query in asked)


@pytest.mark.parametrize(("age", "outcome"), [(300, "inconclusive"), (9 * 86400, "no_incident")])
def test_a_monitor_that_just_went_off_forbids_no_incident_and_an_old_one_does_not(datadog, age, outcome):
    fake = Datadog(series=shop(), monitors=[monitor("Pages are slow", Hour(0).end - age)])
    assert investigated(**datadog(fake)).diagnosis.outcome == outcome


def test_a_query_of_ones_own_is_read_for_each_group(datadog):
    series = {"jobs.wait": [(["queue:mail"], points(0.1, 9)), (["queue:print"], points(0.1))]}
    queries = [{"name": "wait", "query": "avg:jobs.wait{*} by {queue}", "kind": "latency", "unit": "s"}]
    assert verdict(investigated(**datadog(Datadog(series=series), queries=queries))) == ("cause_found", "mail")


async def test_an_error_that_comes_with_200_is_an_error(datadog):
    found = await called(datadog(Datadog()), Hour(0).window, "datadog_metrics", query="avg{")
    assert (found.status, found.digest) == ("error", "Datadog refused the query: Error parsing query: unable to parse")


async def test_logs_and_monitors_are_paged(datadog):
    hour = Hour(400)
    fine = [monitor(f"m{n}", 0, n) | {"overall_state": "OK", "state": {}} for n in range(1000)]
    packs = datadog(Datadog(hour.lines, monitors=[*fine, monitor("last", Hour(0).onset)]), use=["logs", "monitors"])
    assert len((await called(packs, hour.window, "datadog_logs")).data) == len(hour.lines) > 1000
    assert [one["name"] for one in (await called(packs, hour.window, "datadog_monitors")).data] == ["last"]


def test_a_case_spends_few_of_the_hours_300_span_searches(datadog):
    packs = datadog(Datadog(spans=Hour(1200, failing="payment").spans), use=["spans"])
    assert verdict(investigated(**packs)) == ("cause_found", "payment")
    assert len(datadog.server.requests) <= 16


@pytest.mark.parametrize(
    ("site", "api", "page"),
    [
        ("datadoghq.eu", "https://api.datadoghq.eu", "https://app.datadoghq.eu/logs"),
        ("https://us5.datadoghq.com/", "https://api.us5.datadoghq.com", "https://us5.datadoghq.com/logs"),
        ("app.datadoghq.com", "https://api.datadoghq.com", "https://app.datadoghq.com/logs"),
    ],
)
def test_a_site_gives_the_api_and_the_pages(site, api, page):
    settings = Settings.model_validate(Datadog.KEYS | {"site": site})
    assert (settings.url, settings.link("logs").rstrip("?")) == (api, page)


@pytest.mark.servers
def test_datadogs_sdk_accepts_the_requests_and_the_stand_ins_replies(datadog):
    from datadog_api_client import Configuration
    from datadog_api_client.model_utils import validate_and_convert_types
    from datadog_api_client.v1.model.metrics_list_response import MetricsListResponse
    from datadog_api_client.v1.model.metrics_query_response import MetricsQueryResponse
    from datadog_api_client.v1.model.monitor import Monitor
    from datadog_api_client.v2.model.logs_list_request import LogsListRequest
    from datadog_api_client.v2.model.logs_list_response import LogsListResponse
    from datadog_api_client.v2.model.spans_list_request import SpansListRequest
    from datadog_api_client.v2.model.spans_list_response import SpansListResponse

    def check(value, model):
        parsed = validate_and_convert_types(
            json.loads(json.dumps(value)), (model,), ["body"], True, True, Configuration()
        )
        for one in parsed if isinstance(parsed, list) else [parsed]:
            assert not one._unparsed
            assert set(one._data_store) <= set(one.attribute_map)

    models = {
        "/api/v1/metrics": (None, MetricsListResponse),
        "/api/v1/query": (None, MetricsQueryResponse),
        "/api/v1/monitor": (None, [Monitor]),
        "/api/v2/logs/events/search": (LogsListRequest, LogsListResponse),
        "/api/v2/spans/events/search": (SpansListRequest, SpansListResponse),
    }
    hour = Hour(3)
    fake = Datadog(hour.lines, hour.spans, shop(), [monitor("Pages are slow", Hour(0).onset)])
    investigated(**datadog(fake, use=["logs", "spans", "metrics", "monitors"]))
    requests = {request.route: request for request in datadog.server.requests}
    assert set(requests) == set(models)
    for route, (asked, answered) in models.items():
        if asked:
            check(requests[route].json, asked)
        check(fake(requests[route])[1], answered)


async def test_flex_logs_are_read_when_that_tier_is_named(datadog):
    fake = Datadog((hour := Hour(3)).lines)
    fake.tier = "flex"
    assert (await called(datadog(fake, use="logs"), hour.window, "datadog_logs")).status == "empty"
    found = await called(datadog(fake, use="logs", storage_tier="flex"), hour.window, "datadog_logs")
    assert len(found.data.rows) == len(hour.lines)
