"""Alerts on a cluster in which something unrelated is always broken."""

import pytest

from lab.manifests import deployment, service
from tests.packs.kubernetes.recorded import ago, crashing, investigated, run, said

TIMEOUT = 'ERROR Get "http://quotes:8080/q": context deadline exceeded'


def cluster():
    caller = deployment("basket", env={"QUOTES_URL": "http://quotes:8080"})
    callee = [*run(deployment("quotes")), service("quotes", port=8080, targetPort=8080)]
    return [*run(caller), *callee, *run(deployment("collector"), crashing())]


def alert(**labels):
    return {"alerts": [{"status": "firing", "startsAt": ago(60), "labels": {"alertname": "Trouble", **labels}}]}


def test_timeouts_to_a_healthy_callee_are_told_of_and_no_bystander_is_blamed():
    report = investigated(cluster(), {"basket": [TIMEOUT] * 10}, alert=alert(namespace="shop", service="basket"))
    diagnosis = report.diagnosis
    assert (diagnosis.component, diagnosis.action) == ("basket", None)
    assert diagnosis.confidence < 0.8
    assert "no fault was found in quotes itself" in said(report)
    assert [fault.component for fault in diagnosis.unrelated] == ["collector"]


@pytest.mark.parametrize(
    "labels", [{}, {"mountpoint": "/data"}, {"namespace": "shop", "persistentvolumeclaim": "data"}]
)
def test_an_alert_about_no_workload_is_not_answered_with_one_that_crashes(labels):
    diagnosis = investigated(cluster(), alert=alert(**labels)).diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.action) == ("inconclusive", None, None)


def test_a_caller_that_repeats_its_callees_error_is_no_second_witness_to_a_wrong_port():
    front, basket = deployment("front", env={"BASKET_URL": "http://basket"}), deployment("basket", env={"KV": "kv:81"})
    objects = [*run(front), *run(basket), service("basket"), *run(deployment("kv")), service("kv")]
    repeated = "ERROR rpc error: code = FailedPrecondition desc = no storage: UnableToConnect on kv:81"
    diagnosis = investigated(objects, {"front": [repeated] * 5}).diagnosis
    assert (diagnosis.component, diagnosis.cause) == ("basket", "wrong_address")
