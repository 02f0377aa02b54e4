from dataclasses import replace

import numpy as np
import pytest

import rootcall
from rootcall.core.incident_map import Health
from rootcall.plugin import Signal, Subject, Telemetry
from rootcall.triage.engine import triage
from rootcall.triage.incident_map import redrawn
from rootcall.triage.inputs import TriageInput
from tests.support import scenarios
from tests.support.bundles import START, Incident, slow_payment


def investigated(incident, folder):
    incident.write(folder / "b")
    return rootcall.investigate(bundle=folder / "b")


def health(drawn):
    return {node.name: node.health for node in drawn.nodes}


def path(drawn):
    return {(edge.source, edge.target) for edge in drawn.edges if edge.taken}


def test_only_what_was_measured_through_the_onset_is_clear(tmp_path):
    incident = slow_payment()
    incident.edges += [["frontend", "search"], ["frontend", "young"]]
    incident.columns["young::latency_p95_ms"] = np.where(incident.times > incident.times[-3], 20.0, np.nan)
    drawn = investigated(incident, tmp_path).map
    assert health(drawn) == {
        "payment": "cause",
        **dict.fromkeys(["checkout", "frontend"], "affected"),
        **dict.fromkeys(["search", "young"], "unseen"),
        **dict.fromkeys(["cart", "catalog"], "clear"),
    }
    assert path(drawn) == {("payment", "checkout"), ("checkout", "frontend")}
    cart = next(node for node in drawn.nodes if node.name == "cart")
    assert cart.fact.text == "cart's errors, latency, traffic, CPU and memory did not get clearly worse."
    assert cart.fact.citations[0].quote == "cart::error_ratio"


def test_what_alerted_is_not_clear_even_if_it_hardly_moved(tmp_path):
    incident = Incident().set("payment", "cpu", 0.2, 0.97).slow("payment").slow("checkout", "frontend", by=25)
    report = investigated(scenarios.alerting(incident, "frontend", "latency_p95_ms"), tmp_path)
    assert health(report.map)["frontend"] == "affected"


def test_what_was_asked_about_is_affected_by_its_cause_even_if_its_own_state_is_fine(tmp_path):
    dump = scenarios.question_about_a_client_of_a_dead_database()
    drawn = investigated(replace(dump, logs=None), tmp_path).map
    assert (health(drawn)["billing"], path(drawn)) == ("affected", {("ledger-db", "billing")})


def test_a_model_that_blames_another_takes_the_path_away(tmp_path):
    report = investigated(slow_payment(), tmp_path)
    assert redrawn(report.map, report.diagnosis) == report.map
    faults = tuple(report.diagnosis.faults[0].model_copy(update={"component": name}) for name in ("cart", "vault"))
    drawn = redrawn(report.map, report.diagnosis.model_copy(update={"faults": faults}))
    assert (sorted(drawn.named(Health.CAUSE)), drawn.named(Health.CLEAR)) == (["cart", "vault"], ["catalog"])
    assert health(drawn)["payment"] == "troubled" and not path(drawn)


@pytest.mark.slow
def test_the_map_agrees_with_the_diagnosis_and_nothing_is_both_the_cause_and_ruled_out(tmp_path):
    resources = {"cpu_saturation": "CPU", "memory_pressure": "memory"}
    for name, scenario in scenarios.SCENARIOS.items():
        (tmp_path / name).mkdir()
        report = investigated(scenario.make(), tmp_path / name)
        assert sorted(report.map.named(Health.CAUSE)) == sorted(fault.component for fault in report.diagnosis.faults), (
            name
        )
        for fault in report.diagnosis.faults:
            own = [line for line in report.diagnosis.ruled_out if line.startswith(f"{fault.component}'s")]
            assert not [line for line in own if resources.get(fault.cause, "?") in line], name


@pytest.mark.parametrize(("partial", "expected"), [(False, "clear"), (True, "unseen")])
def test_what_only_a_check_looked_at_is_clear_if_every_read_worked(partial, expected):
    telemetry = Telemetry(subjects={"web-1": Subject(kind="Host", name="web-1")}, checked=("web-1",), partial=partial)
    inputs = TriageInput(Signal(kind="question", title="", time=START), telemetry, {})
    assert health(triage(inputs).map()) == {"web-1": expected}


def test_trouble_that_is_traced_to_a_suspect_who_is_not_blamed_is_not_put_down_to_the_cause(tmp_path):
    incident = scenarios.alerting(Incident().failing("payment", "checkout", "frontend"), "frontend", "error_ratio")
    incident.edges.append(["catalog", "index"])
    report = investigated(incident.set("index", "latency_p95_ms", 5).slow("index", "catalog", by=60), tmp_path)
    assert [fault.component for fault in report.diagnosis.faults] == ["payment"]
    assert health(report.map)["catalog"] == "troubled"
    assert path(report.map) == {("payment", "checkout"), ("checkout", "frontend")}
