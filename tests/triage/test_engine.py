import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rootcall
from rootcall.plugin import Signal, Telemetry
from rootcall.triage.engine import triage
from rootcall.triage.inputs import TriageInput
from tests.support.bundles import LATENCIES, START, Incident, slow_payment

CHAIN = ("payment", "checkout", "frontend")


def triaged(incident):
    with tempfile.TemporaryDirectory() as folder:
        return rootcall.investigate(bundle=incident.write(Path(folder)))


def records_only(incident):
    incident.columns, incident.edges = {}, []
    return incident


def link_delay():
    incident = Incident().slow("checkout", "frontend").set("checkout", "to_payment_latency_ms", 21, 420)
    return incident.set("checkout", "to_cart_latency_ms", 11)


FAULTS = {
    "cpu": (lambda: slow_payment().set("payment", "cpu", 0.2, 1.9), "payment", "cpu_saturation"),
    "memory": (lambda: slow_payment().set("payment", "memory_bytes", 2e8, 2e9), "payment", "memory_pressure"),
    "disk": (lambda: slow_payment().set("payment", "disk_io", 0, 5e7), "payment", "disk_pressure"),
    "link": (link_delay, "payment", "network_delay"),
    "errors": (lambda: Incident().failing(*CHAIN), "payment", "errors"),
    "down": (lambda: Incident().failing(*CHAIN[1:]).set("payment", "up", 1, 0), "payment", "dependency_down"),
    "surge": (lambda: slow_payment().set("payment", "rps", 40, 400), "payment", "traffic_surge"),
    "a caller's link": (
        lambda: Incident().slow("payment", "cart", "checkout", "checkout", "frontend", "frontend"),
        "checkout",
        "network_delay",
    ),
    "own time in traces": (lambda: records_only(Incident().traced(own="cart")), "cart", "delay"),
    "a gap in traces": (lambda: records_only(Incident().traced(gap="payment")), "payment", "network_delay"),
    "a new error in logs": (lambda: Incident().traced(error="catalog"), "catalog", "errors"),
    "a call that vanished": (lambda: Incident().traced(skip="checkout"), "checkout", "errors"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow
def test_the_component_and_the_kind_of_fault_are_named(name):
    make, component, cause = FAULTS[name]
    diagnosis = triaged(make()).diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.cause) == ("cause_found", component, cause)
    assert diagnosis.facts
    assert all(fact.citations for fact in diagnosis.facts)


def test_a_fact_gives_both_levels_the_time_and_what_the_callees_did():
    incident = Incident()
    incident.columns["checkout::latency_p95_ms"] = np.where(incident.after, 910.0, 40.0)
    text = triaged(incident).diagnosis.facts[0].text
    assert text == "checkout latency_p95_ms went from 40 ms to 910 ms at 03:00:00; its callees did not slow."


@pytest.mark.parametrize("make", [slow_payment, lambda: records_only(Incident().traced(own="payment"))])
def test_the_onset_is_found_when_none_is_given(make):
    incident = make()
    incident.about = {}
    report = triaged(incident)
    assert report.diagnosis.component == "payment"
    assert report.onset == pytest.approx(START, abs=20)


def test_logs_alone_can_name_a_service():
    incident = records_only(Incident().traced(error="cart"))
    del incident.files["traces.csv"]
    diagnosis = triaged(incident).diagnosis
    assert diagnosis.component == "cart"
    assert "cannot reach the vault" in diagnosis.facts[0].citations[0].quote


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_noise_a_spike_a_disk_flush_and_a_tiny_series_tripling_are_no_incident(seed, told):
    incident = Incident(seed).traced().set("cron", "latency_p95_ms", 1, 3)
    incident.columns["cart::latency_p95_ms"][45] = 5000
    incident.set("cart", "disk_io", 0).columns["cart::disk_io"][44:48] = 5e7
    incident.about = incident.about if told else {}
    assert triaged(incident).diagnosis.outcome == "no_incident"


def test_a_job_that_ended_is_no_incident_but_a_service_that_vanished_is():
    job, service = Incident().set("backup", "cpu", 0.2, np.nan), Incident()
    for name, values in service.columns.items():
        values[service.after & name.startswith("cart")] = np.nan
    assert triaged(job).diagnosis.outcome == "no_incident"
    assert triaged(service).diagnosis.summary.startswith("cart: down or unreachable")


@pytest.mark.parametrize("symptom", ["slow", "failing"])
def test_with_no_topology_the_deepest_of_a_chain_still_leads(symptom):
    incident = getattr(Incident(), symptom)(*CHAIN)
    incident.edges = []
    incident.about["alert"] = {
        "component": "frontend",
        "metric": "latency_p95_ms" if symptom == "slow" else "error_ratio",
    }
    assert triaged(incident).diagnosis.component == "payment"


@pytest.mark.parametrize(
    "incident",
    [
        Incident().failing("cart", "catalog"),
        Incident().slow("cart", "catalog").set("cart", "cpu", 0.2, 1.9).set("catalog", "cpu", 0.2, 1.9),
    ],
)
def test_two_plain_faults_that_no_edge_joins_are_both_reported(incident):
    diagnosis = triaged(incident).diagnosis
    assert diagnosis.outcome == "cause_found"
    assert {fault.component for fault in diagnosis.faults} == {"cart", "catalog"}
    assert not any(name in reason for reason in diagnosis.ruled_out for name in ("cart:", "catalog:"))


def test_data_that_does_not_span_the_start_proves_nothing():
    incident = slow_payment()
    incident.about = {"start": START + 86400}
    diagnosis = triaged(incident).diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "both before and after" in diagnosis.summary


def test_loud_trouble_that_the_alert_does_not_depend_on_is_listed_as_unrelated():
    incident = Incident().slow("payment", "checkout").set("catalog", "cpu", 0.2, 4)
    incident.about["alert"] = {"component": "checkout", "metric": "latency_p95_ms"}
    diagnosis = triaged(incident).diagnosis
    assert diagnosis.component == "payment"
    assert [(fault.component, fault.cause) for fault in diagnosis.unrelated] == [("catalog", "cpu_saturation")]
    assert not any("catalog" in reason for reason in diagnosis.ruled_out)


def test_a_callee_that_slowed_later_did_not_slow_its_caller():
    incident = Incident().slow("checkout", "frontend")
    incident.columns["cart::latency_p95_ms"] += 400 * (incident.times >= START + 150)
    assert triaged(incident).diagnosis.component == "checkout"


def test_placement_from_series_json_tells_a_nodes_fault_from_a_pods():
    nodes = {f"{name}::cpu": {"node": "n2" if name in ("payment", "catalog") else "n1"} for name in LATENCIES}
    both, one = slow_payment().slow("catalog"), slow_payment()
    both.files["series.json"] = one.files["series.json"] = json.dumps(nodes)
    assert [triaged(incident).diagnosis.component for incident in (both, one)] == ["n2", "payment"]


@st.composite
def incidents(draw):
    incident = Incident(draw(st.integers(0, 99)))
    for name in draw(st.lists(st.sampled_from(sorted(incident.columns)), max_size=5, unique=True)):
        factor, first = draw(st.floats(0.05, 30)), draw(st.integers(40, 55))
        incident.columns[name][first:] = incident.columns[name][first:] * factor + 0.01 * factor * ("error" in name)
    return incident


def scores(incident, name=str):
    report = triaged(incident)
    return report.diagnosis.outcome, {
        name(one.component): pytest.approx(one.score, abs=0.002) for one in report.suspects
    }


@settings(max_examples=20)
@given(incidents(), st.permutations(list(LATENCIES)), st.randoms(use_true_random=False))
@pytest.mark.slow
def test_renaming_components_and_reordering_columns_change_nothing(incident, order, shuffler):
    renamed = {old: f"svc{order.index(old)}" for old in LATENCIES}
    expected = scores(incident, renamed.get)
    columns = shuffler.sample(list(incident.columns.items()), len(incident.columns))
    incident.columns = {f"{renamed[name.split('::')[0]]}::{name.split('::')[1]}": values for name, values in columns}
    incident.edges = [[renamed[caller], renamed[callee]] for caller, callee in reversed(incident.edges)]
    assert scores(incident) == expected


@settings(max_examples=20)
@given(incidents())
@pytest.mark.slow
def test_changing_units_changes_nothing(incident):
    expected = scores(incident)
    units = {
        "latency_p95_ms": ("latency_p95_seconds", 1e-3),
        "cpu": ("cpu", 1e3),
        "memory_bytes": ("memory", 2**-30),
        "rps": ("requests", 60),
        "error_ratio": ("error_percent", 100),
    }
    split = ((*name.split("::"), values) for name, values in incident.columns.items())
    incident.columns = {f"{owner}::{units[name][0]}": values * units[name][1] for owner, name, values in split}
    assert scores(incident) == expected


def test_an_all_clear_from_resources_alone_is_not_sure():
    whole, resources = Incident(), Incident()
    resources.columns = {name: values for name, values in resources.columns.items() if name.endswith("cpu")}
    seen, unseen = triaged(whole).diagnosis, triaged(resources).diagnosis
    assert seen.outcome == unseen.outcome == "no_incident"
    assert unseen.confidence < 0.8 <= seen.confidence


@pytest.mark.parametrize(("start", "advice"), [(None, "Give --start, or connect a"), (START, "Connect a source")])
def test_a_start_is_asked_for_only_if_none_was_given(start, advice):
    signal = Signal(kind="question", title="", time=START + 60, start=start)
    assert triage(TriageInput(signal, Telemetry(), {})).diagnosis.next_steps[0].startswith(advice)
