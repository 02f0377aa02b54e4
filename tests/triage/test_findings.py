import json

import pytest

import rootcall
from lab.manifests import deployment, inside
from rootcall.core.diagnosis import Change, Citation, Fact, Finding, Severity
from rootcall.core.signal import Signal, SignalKind, Subject
from rootcall.core.telemetry import Telemetry
from rootcall.triage.findings import decided, set_aside
from rootcall.triage.scene import Scene
from rootcall.triage.verdict import triage
from tests.packs.kubernetes.recorded import crashing, run
from tests.support.bundles import Incident

NOW = 1_900_000_000


def about(name, text):
    fact = Fact(text=text, citations=(Citation(evidence="e1", quote=name),))
    return {"subject": Subject(kind="Deployment", name=name), "observation": fact}


def finding(name, strength=1.0, explains=()):
    fields = {"severity": Severity.CRITICAL, "cause": "crash", "since": NOW - 60}
    return Finding(**about(name, f"{name} crashes."), **fields, strength=strength, explains=explains)


def scene_of(*findings, alerting=None, **fields):
    signal = Signal(kind=SignalKind.QUESTION, title="Why?", time=NOW, labels={"service": alerting} if alerting else {})
    return Scene(signal, Telemetry(findings=findings, checked=("web", "api", "batch"), **fields), {})


def test_a_weaker_fault_on_the_path_beats_a_stronger_one_off_it():
    scene = scene_of(finding("batch"), finding("api", 0.6), alerting="web", edges=(("web", "api"),))
    assert triage(scene).diagnosis.component == "api"
    assert set_aside(scene) == ["batch crashes. But web is not known to depend on batch."]
    assert decided(scene) == {"api"}


def test_a_finding_that_gives_no_time_is_given_no_onset():
    dated, undated = (triage(scene_of(finding("api").model_copy(update={"since": at}))) for at in (NOW - 60, None))
    assert (dated.onset, undated.onset) == (NOW - 60, None)
    assert dated.diagnosis.summary.endswith(", from 17:45:40 UTC.")
    assert undated.diagnosis.summary.endswith(". Nothing shows when it began.")


def test_with_no_known_calls_a_fault_elsewhere_is_a_less_certain_answer():
    asked, unasked = (triage(scene_of(finding("batch"), alerting=name)).diagnosis for name in ("web", None))
    assert asked.component == unasked.component == "batch"
    assert asked.confidence < unasked.confidence


@pytest.mark.parametrize(
    ("labels", "edges", "outcome"),
    [
        ({"service": "web", "namespace": "shop"}, (), "inconclusive"),
        ({"service": "billing"}, (), "inconclusive"),
        ({"service": "web", "namespace": "shop"}, (("web", "batch"),), "cause_found"),
        ({"service": "another-name", "namespace": "shop"}, (), "cause_found"),
        ({"namespace": "shop"}, (), "cause_found"),
    ],
)
def test_a_broken_workload_answers_an_alert_only_if_something_ties_the_two(labels, edges, outcome):
    broken = finding("batch").model_copy(update={"subject": Subject(kind="Deployment", namespace="shop", name="batch")})
    signal = Signal(kind=SignalKind.ALERT, title="Errors", time=NOW, labels=labels)
    diagnosis = triage(
        Scene(signal, Telemetry(findings=(broken,), checked=("web", "batch"), edges=edges), {})
    ).diagnosis
    assert (diagnosis.outcome, diagnosis.component) == (outcome, "batch")
    assert ("Nothing that could be seen ties it" in diagnosis.summary) == (outcome == "inconclusive")


def test_a_component_with_a_fault_of_its_own_is_not_explained_away():
    found = triage(scene_of(finding("api", explains=("web", "batch")), finding("web", 0.9)))
    assert found.diagnosis.summary.endswith("It reaches batch.")
    assert found.suspects[1].score > 0.5


def test_a_fault_that_explains_the_path_from_outside_it_keeps_its_whole_score():
    calls = {"edges": (("web", "api"),), "subjects": {"batch": Subject(kind="Node", name="batch")}}
    asked, unasked = (
        triage(scene_of(finding("batch", explains=("api",)), alerting=name, **calls)) for name in ("web", None)
    )
    assert asked.suspects[0].score == unasked.suspects[0].score


def test_callees_are_not_said_to_be_well_when_one_is_down(tmp_path):
    incident = Incident().failing("frontend").set("catalog", "up", 1, 0)
    suspects = rootcall.investigate(bundle=incident.write(tmp_path / "incident")).suspects
    (frontend,) = [one for one in suspects if one.component == "frontend"]
    assert frontend.findings
    assert not [one for one in frontend.findings if "did not fail" in one.observation.text]


def test_a_change_alone_is_no_incident():
    change = Change(**about("api", "api rolled out."), time=NOW - 30)
    found = triage(scene_of(changes=(change,)))
    assert (found.diagnosis.outcome, found.changes) == ("no_incident", (change,))


def test_metrics_name_the_suspect_when_its_objects_are_sound_and_a_check_names_the_cause_when_not(bundle):
    def diagnosed(status):
        objects = [*run(deployment("frontend")), *run(deployment("checkout")), *run(deployment("payment"), status)]
        (bundle / "k8s.json").write_text(json.dumps(inside("shop", objects)))
        found = rootcall.investigate(bundle=bundle).diagnosis
        return found.component, found.cause, found.subjects[0].kind

    assert diagnosed(None) == ("payment", "delay", "Deployment")
    assert diagnosed(crashing(137, "OOMKilled")) == ("payment", "out_of_memory", "Deployment")
