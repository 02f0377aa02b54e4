"""From a symptom's alert to its cause, on a real Prometheus with made-up history and no topology."""

import json

import numpy as np
import pytest

import rootcall
from lab.servers import Alertmanager, fetch
from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.rule_causes import fault_in
from tests.conftest import require

ERRORS = 'sum by (job) (rate(web_requests_total{code=~"5.."}[1m])) / sum by (job) (rate(web_requests_total[1m])) > 0.05'


def serve(history, job, failing=(), instances=("10.0.0.1:80",), route="/"):
    for instance in instances:
        share = history.level(0, 0.6 if instance in failing else 0, noise=0)
        labels = {"job": job, "instance": instance, "route": route}
        history.counter("web_requests_total", 20 * (1 - share), code="200", **labels)
        history.counter("web_requests_total", 20 * share, code="500", **labels)
        history.gauge("up", 1, job=job, instance=instance)


def diagnosed(history, name="StoreErrors", rule=ERRORS, **labels):
    payload = history.load().alert(name, rule, **labels)
    return rootcall.investigate(alert=payload, prometheus=history.url).diagnosis


def said(diagnosis):
    return " ".join([diagnosis.summary, *(fact.text for fact in diagnosis.facts)])


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('histogram_quantile(0.9, rate(latency_bucket{job="showroom"}[5m])) > 1', None),
        ('rate(errors_total{route="/sign-up"}[5m]) > 1', None),
        ("rate(bookings_room_errors_total[5m]) > 1", None),
        ("probe_success == 0", None),
        ('absent(up{job="scheduler"} == 1)', None),
        ("increase(container_oom_events_total[5m]) > 0", "memory_pressure"),
        ("redis_up == 0", "dependency_down"),
    ],
)
def test_a_rules_fault_is_read_from_its_metric_names_alone(rule, cause):
    assert getattr(fault_in(rule), "cause", None) == cause


def test_an_offset_goes_after_every_selector_and_its_range():
    query = 'sum by (job) (rate(a_total{x="}"}[30s])) / b or {__name__="c.d"}'
    expected = 'sum by (job) (rate(a_total{x="}"}[30s] offset 1d)) / b offset 1d or {__name__="c.d"} offset 1d'
    assert promql.offset(query, "1d") == expected


def test_errors_with_nothing_behind_them_are_only_the_alert_again(history):
    serve(history, "store", failing=["10.0.0.1:80"])
    diagnosis = diagnosed(history, job="store")
    assert (diagnosis.outcome, diagnosis.component) == ("inconclusive", "store")


def test_the_one_instance_that_differs_is_named(history):
    serve(history, "store", ["10.0.0.2:80"], ["10.0.0.1:80", "10.0.0.2:80", "10.0.0.3:80"])
    diagnosis = diagnosed(history, job="store")
    assert diagnosis.outcome == "cause_found"
    assert "instance 10.0.0.2:80" in diagnosis.summary


def test_an_exporter_stands_for_what_it_watches_and_its_own_cpu_is_not_that_things(history):
    serve(history, "store", failing=["10.0.0.1:80"])
    for job, state in (("sessions-exporter", history.level(1, 0, noise=0)), ("pages-exporter", 1)):
        history.gauge("redis_up", state, job=job, instance=f"{job}:9121")
        history.counter("process_cpu_seconds_total", history.level(0.01, 2), job=job, instance=f"{job}:9121")
    diagnosis = diagnosed(history, job="store")
    assert [(fault.component, fault.cause, fault.tie) for fault in diagnosis.faults] == [
        ("sessions", "dependency_down", "time")
    ]
    assert diagnosis.confidence < 0.8


def test_another_alert_that_began_with_the_symptom_is_evidence_and_one_that_had_ended_is_history(history):
    serve(history, "store", failing=["10.0.0.1:80"])
    earlier = (history.times > history.onset - 900) & (history.times < history.onset - 600)
    for job, firing in (("mailer", history.after), ("indexer", earlier)):
        history.gauge("up", 1, job=job)
        history.gauge("ALERTS", np.where(firing, 1, np.nan), alertname="MemoryFull", alertstate="firing", job=job)
    diagnosis = diagnosed(history, job="store")
    assert [fault.component for fault in diagnosis.faults] == ["mailer"]
    assert "The alert MemoryFull is firing for mailer" in said(diagnosis)
    assert "MemoryFull fired for indexer" in diagnosis.history[0].text


def test_a_version_that_appears_with_the_errors_is_the_cause(history):
    serve(history, "store", failing=["10.0.0.1:80"])
    for version, runs in (("2.3.0", ~history.after), ("2.4.0", history.after)):
        history.gauge("store_build_info", np.where(runs, 1, np.nan), job="store", version=version)
    diagnosis = diagnosed(history, job="store")
    assert (diagnosis.outcome, diagnosis.cause) == ("cause_found", "change")
    assert "from version 2.3.0 to 2.4.0" in said(diagnosis)


def test_a_failed_probe_is_a_symptom_to_explain(history):
    target = {"job": "blackbox", "instance": "https://store.example/health"}
    history.gauge("probe_success", history.level(1, 0, noise=0), **target)
    history.gauge("nginx_up", history.level(1, 0, noise=0), job="edge")
    assert diagnosed(history, "ProbeFailed", "probe_success == 0", **target).component == "edge"


def test_a_target_that_was_never_scraped_is_not_found_to_be_down(history):
    serve(history, "store")
    diagnosis = diagnosed(history, "SchedulerDown", 'absent(up{job="scheduler"} == 1)')
    assert (diagnosis.outcome, diagnosis.cause) == ("inconclusive", None)


def test_the_one_instance_that_is_down_is_named(history):
    serve(history, "store", ["10.0.0.1:80"], ["10.0.0.1:80"])
    for host in (5, 6, 7):
        history.gauge("up", history.level(1, int(host != 6), noise=0), job="seats", instance=f"10.0.0.{host}:80")
    assert "seats: down or unreachable on instance 10.0.0.6:80" in diagnosed(history, job="store").summary


def test_what_else_a_real_alertmanager_holds_is_evidence(tmp_path, stack):
    require("prometheus-alertmanager", "alertmanager")
    server = Alertmanager(tmp_path / "alertmanager")
    stack.callback(server.stop)
    rule = "http://127.0.0.1/graph?g0.expr=app_memory_bytes+%3E+1e9"
    alerts = [
        {"labels": {"alertname": "Slow", "service": "store"}},
        {"labels": {"alertname": "MemoryFull", "service": "store"}, "generatorURL": rule},
    ]
    fetch(f"{server.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"})
    config = {"packs": {"alertmanager": {"url": server.url}}}
    diagnosis = rootcall.investigate(alert={"alerts": alerts[:1]}, config=config).diagnosis
    assert (diagnosis.component, diagnosis.cause) == ("store", "memory_pressure")
    assert "The alert Slow" not in said(diagnosis)


def test_an_exporter_of_many_things_is_still_reported_when_it_is_down(history):
    history.gauge("node_uname_info", 1, job="machines", instance="10.0.0.5:9100")
    history.gauge("up", history.level(1, 0, noise=0), job="machines", instance="10.0.0.5:9100")
    assert rootcall.investigate(prometheus=history.load().url, start=history.onset).diagnosis.cause == "dependency_down"
