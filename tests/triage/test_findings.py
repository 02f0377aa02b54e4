import json
from dataclasses import replace

import pytest

import rootcall
from lab.manifests import deployment, inside
from rootcall.core.diagnosis import Change, Finding, Role, Severity, Tie
from rootcall.core.entities import Entity, Relation
from rootcall.triage.engine import triage
from tests.packs.kubernetes import recorded
from tests.support.bundles import START, Incident, slow_payment
from tests.support.scenes import NOW, alert, broken, crashing, edge, fact, inputs_of, question, thing

ON_WEB = alert(service="web", namespace="shop")


def diagnosed(signal, *findings, **fields):
    return triage(inputs_of(signal, *findings, **fields)).diagnosis


def components(faults):
    return [fault.component for fault in faults]


def test_a_weaker_fault_on_the_path_beats_a_stronger_one_off_it():
    diagnosis = diagnosed(ON_WEB, broken("batch"), crashing("api"), relations=(edge("web", "api"),))
    assert (components(diagnosis.faults), components(diagnosis.unrelated)) == (["api"], ["batch"])
    assert diagnosis.faults[0].tie is Tie.DEPENDENCY


def test_a_plugin_that_gives_bare_names_and_strengths_is_still_understood():
    def plain(name, strength):
        fields = {"severity": Severity.CRITICAL, "cause": "jam", "observation": fact(f"{name} is jammed.")}
        return Finding(subject=thing(name, namespace=None), strength=strength, **fields)

    found = (plain("api", 0.6), plain("batch", 1.0))
    bare = {"entities": (), "checked": ("web", "api", "batch"), "edges": (("web", "api"),)}
    assert components(diagnosed(question(), *found, **bare).faults) == ["batch", "api"]
    assert components(diagnosed(alert(service="web"), *found, **bare).faults) == ["api"]


def test_a_finding_that_gives_no_time_is_given_no_onset():
    dated, undated = (triage(inputs_of(question(), broken("api", since=at))) for at in (NOW - 60, None))
    assert (dated.onset, undated.onset) == (NOW - 60, None)
    assert dated.diagnosis.summary.endswith(", from 17:45:40 UTC.")
    assert undated.diagnosis.summary.endswith(". Nothing shows when it began.")


def test_independent_faults_are_all_reported_and_cast_no_doubt_on_each_other():
    alone, both = diagnosed(question(), broken("api")), diagnosed(question(), broken("api"), broken("batch"))
    assert components(both.faults) == ["api", "batch"]
    assert [fault.confidence for fault in both.faults] == [alone.confidence] * 2


def test_symptoms_fold_into_the_deepest_condition_along_any_edge():
    relations = (edge("web", "api"), edge("api", thing("data", "PersistentVolumeClaim"), Relation.USES))
    found = (crashing("web"), crashing("api"), broken(thing("data", "PersistentVolumeClaim"), "disk_pressure"))
    answer = triage(inputs_of(ON_WEB, *found, relations=relations))
    assert (components(answer.diagnosis.faults), answer.path) == (["data"], ("data", "api", "web"))


def test_a_stopped_consumer_explains_its_queues_backlog():
    queue = thing("jobs", "Queue")
    found = (broken(queue, "unknown", Role.SYMPTOM), broken("batch", "scaled_to_zero"))
    diagnosis = diagnosed(alert(service="jobs"), *found, relations=(edge("batch", queue, Relation.CONSUMES),))
    assert components(diagnosis.faults) == ["batch"]


def test_a_condition_of_its_own_is_not_explained_away_unless_the_other_brings_it_about():
    calls = {"relations": (edge("web", "api"),)}
    own = diagnosed(question(), broken("api", explains=("web", "batch")), broken("web"), **calls)
    assert components(own.faults) == ["api", "web"]
    assert own.summary.endswith("It reaches batch.")
    brought = diagnosed(question(), broken("web", "pool_exhausted"), broken("api", "lock_chain"), **calls)
    assert components(brought.faults) == ["api"]


def test_faults_that_explain_each_other_in_a_loop_leave_one():
    diagnosis = diagnosed(
        question(), crashing("web"), crashing("api"), relations=(edge("web", "api"), edge("api", "web"))
    )
    assert len(diagnosis.faults) == 1


def test_a_fault_that_had_ended_is_history():
    signal = question().model_copy(update={"start": NOW - 60})
    diagnosis = diagnosed(signal, broken("batch", since=NOW - 900, until=NOW - 600), crashing("api"))
    assert (components(diagnosis.faults), diagnosis.faults[0].ongoing) == (["api"], True)
    assert [past.text for past in diagnosis.history] == ["batch has out_of_memory; that had ended by 17:36:40."]


@pytest.mark.parametrize(
    ("finding", "outcome", "least", "most"),
    [
        (broken("api"), "cause_found", 0.8, 1),
        (broken("api", inferred=True), "cause_found", 0.5, 0.79),
        (broken("api", "unknown", Role.SYMPTOM), "cause_found", 0.5, 0.79),
        (broken("api", None, Role.SYMPTOM, severity=Severity.WARNING), "inconclusive", 0, 0.49),
    ],
)
def test_confidence_follows_the_kind_of_evidence_and_not_the_lack_of_a_rival(finding, outcome, least, most):
    diagnosis = diagnosed(question(), finding)
    assert diagnosis.outcome == outcome
    assert least <= diagnosis.confidence <= most


def slow_scene(tmp_path, edges, *findings, **fields):
    """Payment is slow and the frontend alerts, with some findings beside the metrics."""
    incident = slow_payment()
    incident.edges += edges
    incident.about["alert"] = {"component": "frontend", "metric": "latency_p95_ms"}
    inputs = incident.inputs(tmp_path)
    return triage(replace(inputs, telemetry=replace(inputs.telemetry, findings=findings, **fields))).diagnosis


def test_a_database_that_nothing_calls_does_not_take_over_but_one_known_by_its_address_does(tmp_path):
    database = thing("analytics", "Database", None)
    lock, known = broken(database, "lock_chain", since=START), (Entity(subject=database, aliases=("db.internal",)),)
    apart = slow_scene(tmp_path / "apart", [], lock, entities=known)
    assert (components(apart.faults), components(apart.unrelated)) == (["payment"], ["analytics"])
    called = slow_scene(tmp_path / "called", [["payment", "db.internal"]], lock, entities=known)
    assert components(called.faults) == ["analytics"]


def test_a_symptom_over_a_dependency_that_nothing_measures_is_where_the_trail_ends(tmp_path):
    diagnosis = slow_scene(tmp_path, [["payment", "ledger"]])
    assert (diagnosis.outcome, diagnosis.component) == ("inconclusive", "payment")
    assert "did not slow" not in diagnosis.facts[0].text
    assert diagnosis.next_steps[0].startswith("Look at ledger")


def test_the_alert_again_is_no_cause(tmp_path):
    incident = Incident().failing("frontend")
    incident.about["alert"] = {"component": "frontend", "metric": "error_ratio"}
    diagnosis = triage(incident.inputs(tmp_path)).diagnosis
    assert (diagnosis.outcome, diagnosis.faults) == ("inconclusive", ())
    assert diagnosis.next_steps


def test_two_callers_and_their_callees_on_a_node_with_a_slow_network_name_the_node(tmp_path):
    incident = Incident()
    incident.edges = [["frontend", "catalog"], ["checkout", "payment"]]
    for caller, callee in incident.edges:
        incident.slow(caller).set(caller, f"to_{callee}_latency_ms", 21, 420).set(caller, "to_cart_latency_ms", 11, 400)
    inputs = incident.inputs(tmp_path)
    placement = (*((name, "n1") for pair in incident.edges for name in pair), ("cart", "n2"))
    diagnosis = triage(replace(inputs, telemetry=replace(inputs.telemetry, placement=placement))).diagnosis
    assert diagnosis.outcome != "no_incident"
    assert diagnosis.facts


def test_callees_are_not_said_to_be_well_when_one_is_down(tmp_path):
    incident = Incident().failing("frontend").set("catalog", "up", 1, 0)
    suspects = rootcall.investigate(bundle=incident.write(tmp_path / "incident")).suspects
    (frontend,) = [one for one in suspects if one.component == "frontend"]
    assert frontend.findings
    assert not [one for one in frontend.findings if "did not fail" in one.observation.text]


def test_a_change_alone_is_no_incident():
    change = Change(subject=thing("api"), observation=fact("api rolled out."), time=NOW - 30)
    found = triage(inputs_of(question(), changes=(change,)))
    assert (found.diagnosis.outcome, found.changes) == ("no_incident", (change,))


def test_metrics_name_the_suspect_when_its_objects_are_sound_and_a_check_names_the_cause_when_not(bundle):
    def diagnosed(status):
        run = recorded.run
        objects = [*run(deployment("frontend")), *run(deployment("checkout")), *run(deployment("payment"), status)]
        (bundle / "k8s.json").write_text(json.dumps(inside("shop", objects)))
        found = rootcall.investigate(bundle=bundle).diagnosis
        return found.component, found.cause, found.subjects[0].kind

    assert diagnosed(None) == ("payment", "delay", "Deployment")
    assert diagnosed(recorded.crashing(137, "OOMKilled")) == ("payment", "out_of_memory", "Deployment")


def test_a_question_with_no_map_is_answered_by_a_fault_that_is_going_on_but_gets_no_sure_answer():
    unchecked = tuple(Entity(subject=thing(name)) for name in ("web", "api"))
    diagnosis = diagnosed(question("Why is web slow?"), broken("api"), entities=unchecked)
    assert [(fault.component, fault.tie) for fault in diagnosis.faults] == [("api", Tie.TIME)]
    assert diagnosis.confidence < 0.8


def test_restarts_that_were_counted_before_the_start_are_no_incident(tmp_path):
    incident = Incident()
    incident.columns["cart::restarts"] = 4.0 * (incident.times >= START - 120)
    assert triage(incident.inputs(tmp_path)).diagnosis.outcome == "no_incident"


def test_an_earlier_faults_restart_does_not_pull_the_onset_back(tmp_path):
    incident = Incident().failing("frontend", "checkout")
    incident.columns["catalog::restarts"] = 1.0 * (incident.times >= START - 90)
    incident.about = {"alert": {"component": "frontend", "metric": "error_ratio"}}
    inputs = incident.inputs(tmp_path)
    rule = replace(inputs.telemetry.alerts[0], holds=True, since=START, comparison=">", threshold=0.05)
    assert triage(replace(inputs, telemetry=replace(inputs.telemetry, alerts=(rule,)))).onset == START


def test_a_victim_that_only_a_finding_names_ties_that_finding_to_an_alert_on_it():
    lock = broken(thing("orders", "Database", None), "lock_chain", explains=("basket",))
    (fault,) = diagnosed(alert(service="basket"), lock, entities=()).faults
    assert (fault.component, fault.tie) == ("orders", Tie.DEPENDENCY)
