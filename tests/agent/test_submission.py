"""A model may report several faults, each under the checks that the first must pass."""

import pytest

import rootcall
from tests.support.bundles import START, Incident, slow_payment
from tests.support.models import agree

CPU = {"text": "catalog cpu rose.", "citations": [{"evidence": "e1", "quote": "catalog::cpu"}]}


@pytest.fixture
def diagnosed(tmp_path, scripted):
    bundle = slow_payment().write(tmp_path / "b")

    def run(*submissions):
        model = scripted(*(lambda seen, fields=fields: agree(seen, **fields) for fields in submissions))
        return rootcall.investigate(bundle=bundle, **model.options), model

    return run


def second(**fields):
    fault = {"component": "Catalog", "cause": "cpu_saturation", "summary": "It is busy.", "confidence": 0.7}
    return fault | {"facts": [CPU]} | fields


def test_the_first_fault_is_the_diagnosis_and_further_ones_follow_once_each(diagnosed):
    again = second(component="payment", cause="delay")
    report, _ = diagnosed({"other_faults": [second(), second(), again]})
    diagnosis = report.diagnosis
    first, other = diagnosis.faults
    own = {"component", "cause", "summary", "confidence", "subjects", "facts"}
    assert first.model_dump(include=own) == diagnosis.model_dump(include=own)
    assert (diagnosis.author, other.component, other.subjects[0].name) == ("model", "catalog", "catalog")
    assert [fact.text for fact in other.facts] == ["catalog cpu rose."]
    assert "catalog::cpu" in [chart.quote for chart in report.charts]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (second(facts=[CPU | {"text": "catalog cpu reached 73519."}]), "other_faults 1, fact 1:"),
        (second(facts=[]), "other_faults 1, a fault needs at least one fact"),
        (second(component="warehouse"), "other_faults 1, component: 'warehouse' occurs in no evidence"),
    ],
)
def test_an_unfounded_fault_goes_back_once_and_is_then_dropped(diagnosed, fault, problem):
    report, model = diagnosed({"other_faults": [fault]}, {"other_faults": [fault]})
    assert problem in model.seen[1].last
    assert [fault.component for fault in report.diagnosis.faults] == ["payment"]
    assert report.diagnosis.dropped[0].startswith(problem)


def test_a_fault_keeps_the_times_that_triage_gave_it_and_one_that_the_model_omits_is_not_lost(tmp_path, scripted):
    incident = Incident().set("payment", "cpu", 0.2, 0.97).set("catalog", "cpu", 0.2, 0.95)
    bundle = incident.slow("payment", "checkout", "catalog", "frontend").write(tmp_path / "b")
    model = scripted(lambda seen: agree(seen, cause="cpu_saturation"))
    diagnosis = rootcall.investigate(bundle=bundle, **model.options).diagnosis
    (fault,) = diagnosis.faults
    (other,) = {"payment", "catalog"} - {fault.component}
    assert (fault.since, fault.ongoing) == (START, True)
    assert "Independent fault, confidence" in model.seen[0].first
    assert diagnosis.hypotheses[-1].startswith(f"Triage also found: {other}")


def test_a_further_fault_needs_a_known_cause(diagnosed):
    _, model = diagnosed({"other_faults": [second(cause="gremlins")]}, {})
    assert "'cause' must be one of" in model.seen[1].last


def test_beside_an_inconclusive_answer_other_faults_are_unrelated(diagnosed):
    diagnosis = diagnosed({"outcome": "inconclusive", "other_faults": [second()]})[0].diagnosis
    assert (diagnosis.faults, diagnosis.unrelated[0].component) == ((), "catalog")


def test_nothing_with_a_fault_of_its_own_is_ruled_out(diagnosed):
    kept = ["checkout: it only waits for payment and not for catalog.", "payment's CPU is flat."]
    wrong = ["Catalog is fine.", "The pod catalog-7d9f8b6c5-x2k4q", "payment: healthy"]
    report, _ = diagnosed({"other_faults": [second()], "ruled_out": [*wrong, *kept]})
    assert list(report.diagnosis.ruled_out) == kept


def test_ruling_out_a_fault_that_triage_found_is_only_a_hypothesis(diagnosed):
    fields = {"outcome": "inconclusive", "ruled_out": ["payment is fine.", "cart is fine."]}
    report, _ = diagnosed(fields | {"summary": "Unclear."})
    assert "cart is fine." in report.diagnosis.ruled_out
    assert "payment is fine." in report.diagnosis.hypotheses
