import time
from dataclasses import replace

import pytest

from rootcall.app.config import load_config
from rootcall.cases import fixes
from rootcall.cases.feedback import judge
from rootcall.core.case_options import CaseOptions
from rootcall.core.diagnosis import Outcome, Tie
from rootcall.plugin import AccessRole, ActionCall, Caller, InputError, Subject
from rootcall.remedy import decisions, gates
from rootcall.remedy.disposition import complete_diagnosis, doubts
from rootcall.remedy.settings import RemedySettings
from rootcall.triage.engine import triage
from tests.support.scenes import broken, inputs_of, question
from tests.support.valve import ADA, investigated, unfinished

pytestmark = pytest.mark.anyio
AUTO = {"mode": "auto", "namespaces": "plant"}


def reasons(report):
    assert (report.disposition, report.proposal) == ("escalated", None)
    return " ".join(report.escalation.reasons)


async def test_triage_proposes_a_findings_remedy_and_writes_nothing(plant, store):
    report = await investigated(plant.runtime(store))
    proposal = report.proposal
    assert (report.disposition, proposal.action, proposal.target) == ("proposal", "valve.set", "Valve plant/inlet")
    assert proposal.expires - proposal.created == pytest.approx(15 * 60, abs=1)
    assert [review.gate for review in proposal.reviews if review.passed] == [
        "subject",
        "relevance",
        "evidence",
        "blast_radius",
        "repeat",
    ]
    assert store.case(report.case).report.proposal.token == proposal.token
    assert not plant.writes


async def test_disposing_again_makes_no_second_proposal(plant, store):
    runtime = plant.runtime(store)
    report = await investigated(runtime)
    again = await fixes.dispose(runtime.resume(report.case), report.model_copy(update={"proposal": None}))
    assert again.proposal.token == report.proposal.token
    assert len(decisions.listing(store, ADA, 10)) == 1


@pytest.mark.parametrize(("cause", "proposed"), [("capacity", True), ("external", False)])
async def test_a_model_that_names_no_action_gets_the_remedy_only_for_the_same_cause(plant, store, cause, proposed):
    runtime = plant.runtime(store)
    report = await investigated(runtime, CaseOptions(escalate=True))
    diagnosis = report.diagnosis.model_copy(update={"author": "model", "cause": cause, "action": None})
    report = await fixes.dispose(runtime.resume(report.case), report.model_copy(update={"diagnosis": diagnosis}))
    assert bool(report.proposal) == proposed


async def test_a_healthy_system_needs_nothing(plant, store):
    plant.open = True
    report = await investigated(plant.runtime(store))
    assert (report.disposition, report.proposal, report.escalation) == ("none", None, None)


async def test_an_unsure_no_action_escalates_too(plant, store):
    plant.open = True
    assert "under 0.99" in reasons(await investigated(plant.runtime(store, escalate_below=0.99)))


async def test_asking_for_a_person_escalates_in_place_of_proposing(plant, store):
    report = await investigated(plant.runtime(store), CaseOptions(escalate=True))
    assert "asked" in reasons(report)
    assert doubts(report.diagnosis.model_copy(update={"escalate": True})) == ["The model asked for a person."]
    assert doubts(report.diagnosis.model_copy(update={"outcome": Outcome.NO_INCIDENT}))


@pytest.mark.parametrize(
    ("trouble", "settings", "reason"),
    [
        ({"offered": "outlet"}, {}, "targets Valve plant/outlet, but the diagnosis is about Valve plant/inlet"),
        ({"radius": 26}, {}, "blast radius is 26, and the limit is 25"),
        ({}, {"max_evidence_age": 0.0001}, "shows how things were"),
        ({}, {"policy": {"valve.*": "deny"}}, "denies valve.set"),
        ({}, {"review_model": "second"}, "second must review it"),
        ({"offered": "[redacted:1a2b3c4d]"}, {"gates": "off"}, "placeholder"),
    ],
)
@pytest.mark.slow
async def test_what_cannot_be_proposed_is_escalated_with_the_reason(plant, store, trouble, settings, reason):
    assert reason in reasons(await investigated(replace(plant, **trouble).runtime(store, **settings)))
    assert not decisions.listing(store, ADA, 10)
    assert [entry.action for entry in store.audit.entries(10, action="proposal")] == ["proposal.withheld"]


@pytest.mark.parametrize(("mode", "objections"), [("shadow", ["blast_radius"]), (False, [])])
async def test_only_enforced_gates_hold_a_proposal_back(plant, store, mode, objections):
    plant.radius = 100
    proposal = (await investigated(plant.runtime(store, gates=mode))).proposal
    assert [review.gate for review in proposal.reviews if not review.passed] == objections


async def test_a_caller_gets_no_proposal_outside_their_namespaces(plant, store):
    runtime = plant.runtime(store)
    report = await investigated(runtime, CaseOptions(escalate=True))
    confined = CaseOptions(caller=Caller(name="bo", role=AccessRole.OPERATOR, namespaces=("office",)))
    case = runtime.open(report.signal, report.window, confined)
    assert "that bo is confined to" in reasons(await fixes.dispose(case, report.model_copy(update={"case": case.id})))


async def test_a_halt_escalates_what_would_have_been_proposed(plant, store):
    decisions.halt(store, ADA)
    assert "ada has halted all actions" in reasons(await investigated(plant.runtime(store)))


async def test_a_fix_that_just_failed_is_not_proposed_again(plant, store):
    runtime = plant.runtime(store)
    proposal = (await investigated(runtime)).proposal
    await decisions.decide(runtime, proposal.token, ADA, approve=True)
    await fixes.execute(runtime, proposal.id)
    plant.open = False
    await fixes.verify(runtime, proposal.id)
    assert f"in case {proposal.case}, and did not help" in reasons(await investigated(runtime))
    assert (await investigated(plant.runtime(store, retry_after=0))).proposal


async def gate_input(plant, store):
    runtime = plant.runtime(store)
    report = await investigated(runtime)
    return gates.GateInput(
        report.proposal, report, dict(runtime.resume(report.case).ledger), [], RemedySettings(), time.time()
    )


def objections(gate_input):
    return [review.gate for review in gates.reviews(gate_input) if not review.passed]


@pytest.mark.parametrize("flaw", [{"grounded": False}, {"parents": ("e0",)}, {"status": "error"}])
async def test_advice_derived_and_failed_reads_are_not_primary_evidence(plant, store, flaw):
    heard = await gate_input(plant, store)
    heard.ledger["e1"] = replace(heard.ledger["e1"], **flaw)
    assert objections(heard) == ["evidence"]


@pytest.mark.parametrize(
    ("subject", "passes"),
    [
        ({"kind": "Service", "name": "inlet"}, True),
        ({"kind": "Valve", "namespace": "office", "name": "inlet"}, False),
        ({"kind": "Node", "name": "inlet"}, False),
    ],
)
async def test_a_namesake_is_not_the_diagnosis_subject(plant, store, subject, passes):
    heard = await gate_input(plant, store)
    diagnosis = heard.report.diagnosis.model_copy(update={"subjects": (Subject(**subject),)})
    heard = replace(heard, report=heard.report.model_copy(update={"diagnosis": diagnosis}))
    assert objections(heard) == ["subject"] * (not passes)


async def test_an_automatic_action_runs_once_and_then_waits_out_its_cooldown(plant, store):
    runtime = plant.runtime(store, policy={"valve.set": AUTO})
    first = await investigated(runtime)
    assert (first.proposal.status, first.proposal.decided_by, plant.open) == ("applied", "(policy)", True)
    assert (first.verdict.outcome, unfinished(runtime)) == ("recovered", [])
    plant.open = False
    second = await investigated(runtime)
    assert (second.proposal.status, len(plant.writes)) == ("pending", 1)
    assert any("cooldown" in event.text for event in store.events(second.case))


async def test_policy_approves_nothing_for_a_diagnosis_that_was_called_wrong_in_the_meantime(plant, store):
    runtime = plant.runtime(store, policy={"valve.set": AUTO})
    report = await investigated(runtime, CaseOptions(escalate=True))
    judge(runtime, store.case(report.case), "ada", False, "", "", "")
    report = await fixes.dispose(runtime.resume(report.case), report)
    assert (report.proposal.status, plant.writes) == ("pending", [])
    assert "since ada said that the diagnosis is wrong" in store.events(report.case)[-1].text


@pytest.mark.slow
async def test_automatic_actions_stop_at_their_hourly_cap(plant, store):
    runtime, statuses = plant.runtime(store, policy={"valve.set": AUTO | {"cooldown": 0, "per_hour": 2}}), []
    for _ in range(3):
        plant.open = False
        statuses.append((proposal := (await investigated(runtime)).proposal).status)
        await fixes.verify(runtime, proposal.id)
    assert statuses == ["applied", "applied", "pending"]


@pytest.mark.parametrize(
    ("rule", "settings"),
    [(AUTO | {"namespaces": "staging-*"}, {}), (AUTO, {"gates": "shadow", "max_evidence_age": 0.0001})],
)
async def test_outside_its_scope_or_past_an_objection_auto_asks(plant, store, rule, settings):
    report = await investigated(plant.runtime(store, policy={"valve.set": rule}, **settings))
    assert (report.proposal.status, plant.writes) == ("pending", [])


@pytest.mark.parametrize(
    ("policy", "cure"),
    [
        ({"k8s.scale": "auto"}, "auto needs a scope"),
        ({"k8s.*": AUTO}, "auto must name one action"),
        ({"k8s.scale": {"mode": "deny", "namespaces": ["prod"]}}, "deny holds everywhere"),
        ({"k8s.scale": "never"}, "must be 'auto', 'ask' or 'deny'"),
    ],
)
def test_a_policy_that_could_be_misread_is_refused(policy, cure):
    with pytest.raises(InputError, match=cure):
        load_config({"remedy": {"policy": policy}})


def test_a_misspelt_rule_is_noticed_but_one_for_another_pack_is_not():
    def typo(name):
        return RemedySettings(policy={name: "deny"}).typo(["k8s.node_drain", "k8s.scale"])

    assert "did you mean 'k8s.node_drain'" in typo("k8s.drain")
    assert (typo("db.terminate_backend"), typo("k8s.node_*")) == (None, None)


def test_a_finding_with_a_remedy_can_still_be_hashed():
    assert len({ActionCall(name="a", parameters={"n": [1]}), ActionCall(name="a", parameters={"n": [2]})}) == 2


@pytest.mark.parametrize(("tie", "passes"), [(tie, tie not in (Tie.TIME, Tie.NONE)) for tie in Tie])
async def test_a_fix_passes_only_for_a_fault_that_is_tied_to_what_was_asked_about(plant, store, tie, passes):
    report = await investigated(plant.runtime(store))
    faults = (report.diagnosis.faults[0].model_copy(update={"tie": tie}),)
    report = report.model_copy(update={"diagnosis": report.diagnosis.model_copy(update={"faults": faults})})
    reviews = gates.reviews(gates.GateInput(report.proposal, report, {}, [], RemedySettings(), time.time()))
    assert {review.gate: review.passed for review in reviews}["relevance"] is passes


def test_of_a_watcher_and_a_check_that_found_one_cause_the_one_with_a_remedy_gives_the_fix():
    cure = ActionCall(name="valve.set")
    findings = (broken("api", "capacity"), broken("api", "capacity", remedy=cure))
    diagnosis = triage(inputs_of(question(), *findings)).diagnosis
    assert complete_diagnosis(diagnosis, findings, ["valve.set"]).action == cure
