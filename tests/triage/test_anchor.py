import pytest

from rootcall.core.diagnosis import Role, Severity
from rootcall.core.entities import Entity
from rootcall.triage.anchor import Standing
from rootcall.triage.engine import triage
from tests.support.scenes import alert, broken, cluster_of, edge, fact, inputs_of, question, thing

NAMES = ("web", "cartservice", "order-api", "shop")


@pytest.mark.parametrize(
    ("text", "entities"),
    [
        ("Why is web slow?", ["web"]),
        ("what's wrong with the ORDER-API deployment", ["order-api"]),
        ("Why does order-api-7d9f8b6c5-x2k4q restart?", ["order-api"]),
        ("Why can't web reach order-api?", ["web", "order-api"]),
        ("Why is cart failing?", ["cartservice"]),
        ("Why is web down in namespace shop?", ["web"]),
    ],
)
def test_a_question_is_about_the_things_that_it_names(text, entities):
    assert list(inputs_of(question(text), entities=cluster_of(*NAMES)).anchor.entities) == entities


@pytest.mark.parametrize(
    "text",
    [
        "What is wrong?",
        "Something is wrong in namespace shop.",
        "Why is the site slow?",
        "Why are customers seeing errors?",
        "Why is everything so slow?",
        "Why is latency up?",
        "Why are pods pending?",
        "Why can't users log in?",
        "Is anything broken?",
    ],
)
def test_a_question_that_names_nothing_is_about_the_whole_scope(text):
    assert inputs_of(question(text), entities=cluster_of(*NAMES)).anchor.standing is Standing.SCOPE


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Why is invoice-mailer crashing?", "invoice-mailer"),
        ("Why is billing down?", "billing"),
        ("What is the issue with the ledger pod?", "ledger"),
        ("Why is my Hetzner VM unreachable?", "hetzner vm"),
    ],
)
def test_a_thing_that_is_absent_is_said_to_be_and_no_bystander_stands_in_for_it(text, name):
    diagnosis = triage(inputs_of(question(text), broken("batch"))).diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.faults) == ("inconclusive", None, ())
    assert diagnosis.summary.startswith(f"{name} was not found")
    assert [fault.component for fault in diagnosis.unrelated] == ["batch"]
    assert diagnosis.next_steps


def test_a_healthy_workload_is_called_so_beside_a_broken_one_though_less_surely():
    alone, beside = (
        triage(inputs_of(question("Why is web down?"), *found)).diagnosis for found in ([], [broken("batch")])
    )
    assert alone.outcome == beside.outcome == "no_incident"
    assert beside.confidence < 0.8 <= alone.confidence
    assert [fault.component for fault in beside.unrelated] == ["batch"]
    assert not any("batch" in reason for reason in beside.ruled_out)


@pytest.mark.parametrize(
    ("labels", "blamed"),
    [
        ({"service": "web", "namespace": "shop"}, None),
        ({"service": "api", "namespace": "shop"}, "batch"),
        ({"service": "billing", "namespace": "shop"}, None),
        ({"persistentvolumeclaim": "data-0", "namespace": "shop", "node": "n1"}, None),
        ({"instance": "files.example:9100", "mountpoint": "/var"}, None),
        ({"datasource_uid": "abc"}, None),
        ({"namespace": "shop"}, "batch"),
        ({"namespace": "other"}, None),
    ],
)
def test_a_broken_workload_answers_an_alert_only_if_something_ties_the_two(labels, blamed):
    diagnosis = triage(inputs_of(alert(**labels), broken("batch"), relations=(edge("api", "batch"),))).diagnosis
    assert (diagnosis.outcome, diagnosis.component) == ("cause_found" if blamed else "inconclusive", blamed)
    assert [fault.component for fault in diagnosis.unrelated] == ([] if blamed else ["batch"])


def test_an_alert_on_a_volume_is_answered_by_a_fault_that_the_volume_takes_part_in():
    claim = thing("data-0", "PersistentVolumeClaim")
    inputs = inputs_of(alert(persistentvolumeclaim="data-0", namespace="shop"), broken("api", involves=(claim,)))
    assert triage(inputs).diagnosis.component == "api"


def test_a_namesake_in_another_cluster_is_no_evidence():
    signal = alert(cluster="eu", namespace="shop", pod="api-7d9f8b6c5-x2k4q")
    inputs = inputs_of(signal, broken(thing("api", cluster="us")), entities=cluster_of("api", cluster="us"))
    diagnosis = triage(inputs).diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert diagnosis.summary.startswith("The alert is from cluster eu, which is not connected")


def test_staging_is_not_blamed_for_an_alert_that_could_be_productions():
    entities = (*cluster_of("api", cluster="production"), *cluster_of("api", cluster="staging"))

    def diagnosed(signal):
        return triage(inputs_of(signal, broken(thing("api", cluster="staging")), entities=entities)).diagnosis

    unsaid = diagnosed(alert(service="api", namespace="shop"))
    assert (unsaid.outcome, unsaid.faults) == ("inconclusive", ())
    assert "production/api or staging/api" in unsaid.summary
    assert diagnosed(alert(service="api", namespace="shop", cluster="production")).outcome == "inconclusive"
    assert diagnosed(alert(service="api", namespace="shop", cluster="staging")).outcome == "cause_found"
    assert diagnosed(question("Why is api down in staging?")).outcome == "cause_found"


def test_an_alert_with_no_labels_is_about_what_its_rule_selects():
    signal = alert().model_copy(update={"expression": 'absent(up{job="api", env=~"prod"} == 1)'})
    assert inputs_of(signal).anchor.entities == ("api",)


def test_a_cluster_with_no_name_is_taken_for_the_alerts_and_the_report_says_so():
    diagnosis = triage(inputs_of(alert(cluster="eu", service="api"), broken("api"))).diagnosis
    assert diagnosis.component == "api"
    assert "is taken to be that one" in diagnosis.blind_spots[0]


def test_a_machine_is_found_by_its_full_name():
    machine = thing("files", "Host", None)
    inputs = inputs_of(alert(instance="files.internal:9100"), broken(machine), entities=(Entity(subject=machine),))
    assert triage(inputs).diagnosis.component == "files"


def test_an_alert_on_a_missing_series_finds_nothing_down_in_a_thing_that_works():
    signal = alert().model_copy(update={"expression": 'absent(up{job="api"} == 1)'})
    works = broken("api", None, Role.CLEAR, severity=Severity.INFO, observation=fact("api served a request."))
    diagnosis = triage(inputs_of(signal, works)).diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert diagnosis.summary.endswith("api served a request.")
    assert "being scraped" in diagnosis.next_steps[0]
