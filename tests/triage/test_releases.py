"""Several services are released together, and at most one release is bad."""

import json

import numpy as np
import pytest

from rootcall.triage.engine import triage
from tests.support.bundles import START, Incident

ABOVE = {"payment": ("checkout", "frontend"), "checkout": ("frontend",)}


def released(incident, *services, warming=True, **others):
    """Deploys the services ten seconds before the start. Each then burns CPU for a minute, as it warms up."""
    rows = [{"time": START - 10, "component": name, "kind": "deploy", "version": "2.0"} for name in services]
    rows += [{"time": START - 10, "component": name, **fields} for name, fields in others.items()]
    incident.files["changes.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows)
    for name in services if warming else ():
        incident.columns[f"{name}::cpu"] += 2.0 * (incident.after & (incident.times < START + 60))
    return incident


def by_version(incident, service, metric, old, new):
    """Splits a series as it is while a canary runs."""
    incident.set(service, f"{metric}_v1", 0.0, old).set(service, f"{metric}_v2", np.nan, new)
    parts = {f"{service}::{metric}_v{n}": {"name": metric, "part": f"version {n}.0"} for n in (1, 2)}
    incident.files["series.json"] = json.dumps(parts)
    return incident


@pytest.fixture
def diagnose(tmp_path):
    return lambda incident: triage(incident.inputs(tmp_path)).diagnosis


def blamed(diagnosis):
    return [(fault.component, fault.cause) for fault in diagnosis.faults]


def said(diagnosis):
    return " ".join(fact.text for fact in diagnosis.facts)


def test_the_release_that_got_worse_is_named_and_the_others_are_ruled_out_with_their_figures(diagnose):
    incident = Incident().failing("payment", *ABOVE["payment"])
    diagnosis = diagnose(released(incident, "payment", "checkout", "catalog"))
    assert blamed(diagnosis) == [("payment", "change")]
    assert "payment: a recent release (2.0)" in diagnosis.summary
    assert "after against before, error_ratio 29.8% against 0%" in said(diagnosis)
    (catalog,) = (line for line in diagnosis.ruled_out if line.startswith("catalog's release 2.0"))
    assert "compares well" in catalog
    assert "error_ratio 0% against 0%, latency_p95_ms 15" in catalog
    assert "checkout's release 2.0 at 02:59:50: the trouble of checkout comes from payment." in diagnosis.ruled_out


def test_releases_that_only_warm_up_are_no_incident(diagnose):
    diagnosis = diagnose(released(Incident(), "payment", "cart"))
    assert diagnosis.outcome == "no_incident"
    assert sum("compares well" in line for line in diagnosis.ruled_out) == 2


def test_a_release_that_goes_on_burning_cpu_is_named(diagnose):
    incident = Incident().set("cart", "cpu", 0.2, 1.2).slow("cart", "checkout", "frontend", by=60)
    assert blamed(diagnose(released(incident, "payment", "cart"))) == [("cart", "change")]


def test_memory_that_doubles_beside_every_canary_singles_out_none(diagnose):
    incident, services = Incident(), ("payment", "cart", "catalog")
    for name in services:
        incident.set(name, "memory_bytes", 2e8, 5e8)
    assert diagnose(released(incident, *services)).outcome == "no_incident"


def test_a_blip_at_a_restart_yields_to_trouble_that_outlasts_it(diagnose):
    incident = Incident().slow("catalog", "frontend", by=60)
    for name in ("payment", "checkout"):
        incident.columns[f"{name}::error_ratio"] += 0.5 * (incident.after & (incident.times < START + 45))
    assert blamed(diagnose(released(incident, "payment", "catalog"))) == [("catalog", "change")]


def test_a_release_that_looks_well_is_named_when_its_caller_fails(diagnose):
    diagnosis = diagnose(released(Incident().failing("checkout", "frontend"), "payment", "catalog"))
    assert blamed(diagnosis) == [("payment", "change")]
    assert diagnosis.confidence < 0.8
    assert "payment is called by checkout" in said(diagnosis)
    assert "checkout error_ratio went from 0%" in said(diagnosis)
    assert not any(line.startswith("payment's release") for line in diagnosis.ruled_out)


def test_a_callee_that_is_no_slower_is_not_blamed_for_a_slow_caller(diagnose):
    diagnosis = diagnose(released(Incident().slow("checkout", "frontend"), "payment"))
    assert blamed(diagnosis) == [("checkout", "delay")]


def test_two_released_callees_that_fit_alike_leave_the_case_open(diagnose):
    diagnosis = diagnose(released(Incident().failing("checkout", "frontend"), "payment", "cart"))
    assert diagnosis.confidence < 0.6
    assert {"payment", "cart"} <= {diagnosis.component, *" ".join(diagnosis.hypotheses).split()}
    assert not any("release" in line for line in diagnosis.ruled_out)


def test_a_failing_service_whose_callee_was_released_with_it_is_not_blamed_with_confidence(diagnose):
    diagnosis = diagnose(released(Incident().failing("checkout", "frontend"), "payment", "checkout"))
    assert (diagnosis.component, diagnosis.confidence < 0.8) == ("checkout", True)
    assert "release 2.0 of payment" in diagnosis.hypotheses[-1]


def test_a_release_that_floods_its_callee_is_named_though_the_callee_was_released_too(diagnose):
    incident = Incident().slow("payment", *ABOVE["payment"]).set("payment", "rps", 40, 400)
    diagnosis = diagnose(released(incident.set("payment", "cpu", 0.2, 1.5), "payment", "checkout", "catalog"))
    assert blamed(diagnosis) == [("checkout", "change")]
    assert "while the traffic of checkout did not follow" in said(diagnosis)


def test_a_surge_that_comes_from_above_is_not_put_down_to_a_release_on_its_way(diagnose):
    incident = Incident().slow("payment", *ABOVE["payment"])
    for name in ("payment", *ABOVE["payment"]):
        incident.set(name, "rps", 40, 400)
    assert blamed(diagnose(released(incident, "checkout"))) == [("payment", "traffic_surge")]


def test_a_dead_service_is_not_put_down_to_a_release_of_its_caller(diagnose):
    incident = Incident().failing(*ABOVE["payment"]).set("payment", "up", 1, 0)
    assert blamed(diagnose(released(incident, "checkout"))) == [("payment", "dependency_down")]


def test_a_flag_is_the_one_cause_of_trouble_in_several_services(diagnose):
    incident = Incident().failing("payment", "catalog", *ABOVE["payment"])
    diagnosis = diagnose(released(incident, "cart", "payment", flags={"kind": "flag", "summary": "new_pricing on"}))
    assert blamed(diagnosis) == [("flags", "change")]
    assert "new_pricing on" in said(diagnosis)
    assert "It reaches catalog, checkout, frontend and payment" in diagnosis.summary


def test_a_flag_that_was_set_minutes_before_is_not_blamed_for_one_services_trouble(diagnose):
    incident = released(Incident().slow("payment", *ABOVE["payment"]), flags={"kind": "flag", "time": START - 480})
    assert blamed(diagnose(incident)) == [("payment", "delay")]


def test_a_canary_is_compared_with_the_old_version_that_runs_beside_it(diagnose):
    incident = by_version(Incident().failing("checkout", "frontend", share=0.1), "checkout", "error_ratio", 0.0, 0.5)
    diagnosis = diagnose(released(incident, "checkout", "payment"))
    assert (blamed(diagnosis), diagnosis.confidence >= 0.8) == ([("checkout", "change")], True)
    assert "for the new version 2.0" in said(diagnosis)
    assert "the new version beside the old, error_ratio 50" in said(diagnosis)


def test_a_canary_that_fails_no_more_than_the_old_version_is_not_the_cause(diagnose):
    incident = by_version(Incident().failing("checkout", "frontend"), "checkout", "error_ratio", 0.3, 0.3)
    assert blamed(diagnose(released(incident, "checkout", "payment"))) == [("payment", "change")]


def test_errors_that_began_before_a_services_own_release_come_from_the_one_before_it(diagnose):
    lines = [
        {"time": START + second, "service": "checkout", "message": "INFO order taken"} for second in range(-300, 0)
    ]
    lines += [{"time": START + n, "service": "checkout", "message": "ERROR no price in the reply"} for n in range(240)]
    incident = released(
        Incident().failing("checkout", "frontend"), "payment", checkout={"kind": "deploy", "time": START + 40}
    )
    incident.files["logs.jsonl"] = "".join(json.dumps(line) + "\n" for line in lines)
    assert blamed(diagnose(incident)) == [("payment", "change")]


def test_a_release_of_something_that_is_not_measured_is_never_ruled_out(diagnose):
    diagnosis = diagnose(released(Incident().failing("payment", *ABOVE["payment"]), "payment", "mailer", warming=False))
    assert blamed(diagnosis) == [("payment", "change")]
    assert not any("mailer" in line for line in diagnosis.ruled_out)


def test_a_release_that_had_been_replaced_is_no_suspect(diagnose):
    incident = released(Incident().failing("payment", *ABOVE["payment"]), "payment")
    earlier = {"time": START - 200, "component": "payment", "kind": "deploy", "version": "1.9"}
    incident.files["changes.jsonl"] += json.dumps(earlier) + "\n"
    assert "deployed as 1.9" not in said(diagnose(incident))


def test_a_process_that_ran_well_after_its_release_and_then_died_is_reported_as_down(diagnose):
    incident = Incident().failing(*ABOVE["payment"]).set("payment", "up", 1, 0)
    diagnosis = diagnose(released(incident, payment={"kind": "deploy", "time": START - 300}))
    assert blamed(diagnosis) == [("payment", "dependency_down")]
    assert "payment was deployed" in said(diagnosis)


def test_a_callee_that_suddenly_answers_at_once_is_taken_to_refuse_its_released_caller(diagnose):
    incident = Incident().failing("checkout", "frontend").set("payment", "latency_p95_ms", 20, 1)
    diagnosis = diagnose(released(incident, "checkout", "payment"))
    assert blamed(diagnosis) == [("payment", "change")]
    assert "payment now answers in" in said(diagnosis)


def counting_calls(incident, **calls):
    """Adds callers' own counts of their calls, each named `CALLER_CALLEE`."""
    about = {}
    for edge, levels in calls.items():
        caller, callee = edge.split("_")
        incident.set(caller, f"calls_{callee}", *levels)
        about[f"{caller}::calls_{callee}"] = {"kind": "call_traffic", "peer": callee, "name": "calls"}
    incident.files["series.json"] = json.dumps(about)
    return incident


def test_of_two_released_callers_the_one_whose_calls_multiplied_is_named(diagnose):
    incident = Incident().slow("payment", "catalog", *ABOVE["payment"]).set("payment", "rps", 40, 220)
    incident = counting_calls(incident, checkout_payment=(20,), catalog_payment=(20, 200))
    assert blamed(diagnose(released(incident, "checkout", "catalog", "payment"))) == [("catalog", "change")]


def test_a_service_whose_caller_reports_no_calls_is_found_behind_that_caller(diagnose):
    incident = Incident().set("ledger", "rps", 40).set("ledger", "latency_p95_ms", 8)
    incident = counting_calls(incident.failing("ledger", "payment", *ABOVE["payment"]), checkout_payment=(40,))
    incident.about["alert"] = {"component": "frontend", "metric": "error_ratio"}
    diagnosis = diagnose(released(incident, "payment", "ledger", warming=False))
    assert (blamed(diagnosis), diagnosis.faults[0].tie) == ([("ledger", "change")], "time")
