"""Triage on a stranger's Prometheus: real server, made-up history, no configuration."""

import numpy as np
import pytest

import rootcall
from rootcall.agent.citations import Checker
from rootcall.app.exporting import export_case
from rootcall.app.wiring import open_store
from rootcall.gateway import StoredLedger
from tests.support.bundles import EDGES, LATENCIES
from tests.support.prometheus import History
from tests.support.reports import gist

CHAIN = ("payment", "checkout", "frontend")
POD = "{}-7d9f8b6c5-x2k4q".format

# For each convention: its histogram and counter, how it names a service, and how it marks a failure.
SERVERS = {
    "istio": (
        "istio_request_duration_milliseconds",
        "istio_requests_total",
        lambda name: {
            "reporter": "destination",
            "destination_workload": name,
            "destination_workload_namespace": "shop",
        },
        {"response_code": "503"},
    ),
    "linkerd": (
        "response_latency_ms",
        "response_total",
        lambda name: {"direction": "inbound", "deployment": name},
        {"classification": "failure"},
    ),
    "otel http": (
        "http_server_request_duration_seconds",
        None,
        lambda name: {"job": f"shop/{name}"},
        {"http_response_status_code": "500"},
    ),
    "otel rpc": (
        "rpc_server_duration_milliseconds",
        None,
        lambda name: {"service_name": name},
        {"rpc_grpc_status_code": "14"},
    ),
    "span metrics": (
        "traces_span_metrics_duration_milliseconds",
        None,
        lambda name: {"service_name": name, "span_kind": "SPAN_KIND_SERVER", "job": "collector"},
        {"status_code": "STATUS_CODE_ERROR"},
    ),
    "micrometer": (
        "http_server_requests_seconds",
        None,
        lambda name: {"application": name, "uri": "/"},
        {"outcome": "SERVER_ERROR"},
    ),
    "grpc": (
        "grpc_server_handling_seconds",
        "grpc_server_handled_total",
        lambda name: {"pod": POD(name)},
        {"grpc_code": "Unavailable"},
    ),
    "home-made": ("acme_handler_latency_seconds", "acme_requests_total", lambda name: {"app": name}, {"code": "500"}),
}


def shop(history, convention="otel http", *, slow=(), failing=(), **extra):
    histogram, counter, labels, failure = SERVERS[convention]
    scale = 1000 if histogram.endswith(("ms", "milliseconds")) else 1
    for name, usual in LATENCIES.items():
        seconds = history.level(usual / 1000, usual / 1000 + 0.4 * (name in slow))
        failed = history.level(0, 20 * (name in failing))
        for rate, marks in ((history.level(50), {}), (failed + 1e-9, failure)):
            history.histogram(histogram, rate, seconds, scale=scale, **labels(name), **marks, **extra)
            if counter:
                history.counter(counter, rate, **labels(name), **marks, **extra)
    return history


def calls(history, *, slow=(), failing=(), edges=EDGES):
    for caller, callee in edges:
        usual = LATENCIES.get(callee, 30) / 1000
        seconds, labels = (
            history.level(usual, usual + 0.4 * (callee in slow)),
            {"job": f"shop/{caller}", "server_address": callee},
        )
        history.histogram("http_client_request_duration_seconds", history.level(50), seconds, **labels)
        failed = history.level(0, 20 * (callee in failing)) + 1e-9
        history.histogram("http_client_request_duration_seconds", failed, seconds, error_type="timeout", **labels)
    return history


def pods(history, name, *, cpu=(0.2, 0.2), node="node-1"):
    labels = {"namespace": "shop", "pod": POD(name), "container": "app", "job": "kubelet"}
    history.counter("container_cpu_usage_seconds_total", history.level(*cpu), **labels)
    history.gauge("container_memory_working_set_bytes", history.level(2e8), **labels)
    history.gauge("kube_pod_info", 1, namespace="shop", pod=POD(name), node=node)


def investigated(history, **more):
    return rootcall.investigate(prometheus=history.load().url, start=history.onset, **more)


def found(report):
    return report.diagnosis.component, report.diagnosis.cause


@pytest.mark.parametrize("convention", SERVERS)
def test_each_convention_gives_latency(history, convention):
    report = investigated(
        shop(history, convention, slow=CHAIN), config={"topology": {"frontend": "checkout", "checkout": "payment"}}
    )
    assert (*found(report), report.path) == ("payment", "delay", CHAIN)
    assert " ms " in report.diagnosis.facts[0].text


@pytest.mark.parametrize("convention", SERVERS)
def test_each_convention_gives_errors(history, convention):
    assert found(investigated(shop(history, convention, failing=["cart"]))) == ("cart", "errors")


@pytest.mark.parametrize(
    ("histogram", "counter", "labels"),
    [
        (
            None,
            "istio_requests_total",
            lambda a, b: {"reporter": "destination", "source_workload": a, "destination_workload": b},
        ),
        (None, "response_total", lambda a, b: {"direction": "outbound", "deployment": a, "dst_deployment": b}),
        (None, "traces_service_graph_request_total", lambda a, b: {"client": a, "server": b}),
        (
            "http_client_requests_seconds",
            None,
            lambda a, b: {"application": a, "client_name": f"{b}.shop.svc.cluster.local"},
        ),
    ],
    ids=["istio", "linkerd", "service graph", "micrometer"],
)
def test_topology_comes_from_metrics(history, histogram, counter, labels):
    for edge in EDGES:
        history.counter(counter or f"{histogram}_count", 5, **labels(*edge))
    assert investigated(shop(history, slow=CHAIN)).path == CHAIN


def test_ingress_blackbox_and_postgres_each_point_at_their_subject(history):
    labels = {"service": "ingress-nginx-metrics", "exported_service": "web", "exported_namespace": "shop"}
    history.histogram(
        "nginx_ingress_controller_request_duration_seconds", 9, history.level(0.05, 0.9), status="200", **labels
    )
    history.gauge("probe_success", history.level(1, 0, noise=0), instance="https://status.example/ping", job="blackbox")
    history.gauge("pg_stat_database_numbackends", history.level(10, 95), service="orders-db", datname="orders")
    suspects = {one.component: one.cause for one in investigated(history).suspects if one.score > 0.3}
    assert suspects == {"web": "external", "status.example": "errors", "orders-db": "connection_exhaustion"}


def test_a_pod_belongs_to_its_workload_and_its_node_is_not_blamed_for_it(history):
    for name in LATENCIES:
        pods(history, name, cpu=(0.2, 2.0 if name == "payment" else 0.2))
    history.counter("node_cpu_seconds_total", history.level(0.8, 0.1), mode="idle", cpu="0", instance="node-1:9100")
    assert found(investigated(calls(shop(history, slow=CHAIN), slow=CHAIN))) == ("payment", "cpu_saturation")


def test_trouble_in_everything_on_one_node_is_the_nodes(history):
    for name in LATENCIES:
        pods(history, name, node="node-2" if name in ("payment", "catalog") else "node-1")
    slow = (*CHAIN, "catalog")
    report = investigated(calls(shop(history, slow=slow), slow=slow))
    assert (report.diagnosis.component, report.diagnosis.subjects[0].kind) == ("node-2", "Node")


def test_a_rollout_at_the_onset_is_the_cause(history):
    generation = history.level(7, 8, noise=0)
    history.gauge("kube_deployment_status_observed_generation", generation, deployment="payment", namespace="shop")
    assert found(investigated(calls(shop(history, failing=CHAIN), failing=CHAIN))) == ("payment", "change")


def test_an_outside_provider_is_named_and_a_nearby_rollout_and_restart_are_not(history):
    history.gauge(
        "kube_deployment_status_observed_generation",
        history.level(7, 8, noise=0),
        deployment="mailer",
        namespace="shop",
    )
    history.gauge(
        "kube_pod_container_status_restarts_total", history.level(0, 2, noise=0), pod=POD("mailer"), namespace="shop"
    )
    calls(shop(history, slow=CHAIN), slow=(*CHAIN, "api.bank.example"), edges=[*EDGES, ["payment", "api.bank.example"]])
    report = investigated(history, alert=history.alert("Slow", "", service="frontend"))
    diagnosis = report.diagnosis
    assert (diagnosis.component, diagnosis.cause, diagnosis.action) == ("api.bank.example", "external", None)
    assert "known only from its callers" in diagnosis.blind_spots[0]
    assert [fault.component for fault in diagnosis.faults] == ["api.bank.example"]
    # Nothing measures how the mailer serves, so its rollout is on the timeline, and is not ruled out.
    assert {change.subject.name for change in report.changes} == {"mailer"}
    assert not any("mailer" in reason for reason in diagnosis.ruled_out)


def test_counter_resets_and_gaps_are_no_incident(history):
    calls(shop(history))
    for _, values in history.series:
        values[200:] -= values[199]
        values[[50, 51, 52, 215]] = np.nan
    assert investigated(history).diagnosis.outcome == "no_incident"


@pytest.mark.parametrize("scraped", [True, False], ids=["up is 0", "its series vanish"])
def test_a_dead_service_is_named_and_not_its_callers(history, scraped):
    calls(shop(history, failing=CHAIN[1:]), failing=CHAIN)
    for labels, values in history.series:
        values[history.after & (labels["job"] == "shop/payment")] = np.nan
    if scraped:
        history.gauge("up", history.level(1, 0, noise=0), job="shop/payment")
    assert found(investigated(history)) == ("payment", "dependency_down")


def test_the_alerts_labels_set_the_scope_and_stay_text(history):
    odd = 'sh.op"} or vector(1) #\\'
    shop(shop(history, slow=["cart"], namespace=odd), failing=["catalog"], namespace="other")
    report = investigated(history, alert=history.alert("Slow", "", namespace=odd, service="frontend"))
    assert (report.diagnosis.component, report.diagnosis.subjects[0].namespace) == ("cart", odd)
    assert all(read.status != "error" for read in report.evidence)
    assert any("outside namespace" in spot for spot in report.diagnosis.blind_spots)


def test_the_query_budget_holds_and_what_it_left_out_is_reported(history):
    for number in range(200):
        history.gauge(f"acme_thing_{number}_connections", history.level(10, 20), job="shop/catalog")
    report = investigated(shop(history, slow=["cart"]), config={"packs": {"prometheus": {"query_budget": 12}}})
    assert report.diagnosis.component == "cart"
    assert report.diagnosis.confidence <= 0.7
    assert sum(read.call.startswith("prom_range") for read in report.evidence) <= 12 + 1
    assert any("did not fit the query budget: acme_thing" in spot for spot in report.diagnosis.blind_spots)


def test_configured_queries_are_run(history):
    for name in ("a", "b"):
        history.gauge("x1", history.level(0.1, 2 if name == "b" else 0.1), unit=name)
    query = {"name": "wait", "query": "x1", "kind": "latency", "unit": "s", "component_label": "unit"}
    report = investigated(history, config={"packs": {"prometheus": {"discover": False, "queries": [query]}}})
    assert report.diagnosis.facts[0].text.startswith("b wait went from")


def test_an_old_alert_is_re_run_its_onset_found_its_facts_hold_and_it_replays(history, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    calls(shop(history, slow=CHAIN), slow=CHAIN).load()
    buckets = 'http_server_request_duration_seconds_bucket{job="shop/frontend"}'
    rule = f"histogram_quantile(0.95, sum by (le, job) (rate({buckets}[2m]))) > 0.5"
    report = rootcall.investigate(alert=history.alert("HighLatency", rule, job="shop/frontend"), prometheus=history.url)
    assert (*found(report), report.path) == ("payment", "delay", CHAIN)
    assert abs(report.onset - history.onset) <= 30
    assert "firing since" in report.diagnosis.facts[-1].text
    store = open_store()
    checker = Checker(StoredLedger(store, report.case).load(), report.window, set(CHAIN), "")
    assert [checker.problem(fact) for fact in report.diagnosis.facts[:-1]] == [None] * (len(report.diagnosis.facts) - 1)
    export_case(store, store.case(report.case), tmp_path / "out")
    assert gist(rootcall.investigate(bundle=tmp_path / "out")) == gist(report)


def test_history_that_arrived_out_of_order_is_still_discovered(history):
    live = History(history.url, recent=True, points=5)
    live.gauge("up", 1, job="prometheus")
    live.load()
    assert found(investigated(shop(history, slow=["cart"]))) == ("cart", "delay")
