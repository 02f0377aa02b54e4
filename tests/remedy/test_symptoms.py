import numpy as np
import pytest

from rootcall.core.diagnosis import Diagnosis, Suspect
from rootcall.plugin import (
    AlertSeries,
    Evidence,
    Fact,
    Finding,
    Kind,
    Metric,
    Report,
    SeriesTable,
    Signal,
    Status,
    Subject,
    Telemetry,
    Unit,
    Window,
)
from rootcall.remedy.symptoms import symptoms
from rootcall.triage.inputs import TriageInput

SIGNAL = Signal(kind="alert", title="Failing", time=100, labels={"service": "web"})
DIAGNOSIS = Diagnosis(outcome="cause_found", component="web", summary="", confidence=1, author="triage")
REPORT = Report(case="c", diagnosis=DIAGNOSIS, signal=SIGNAL, window=Window(start=0, end=200), onset=100)
ERRORS, TRAFFIC = (
    Metric("e1", 0, "web", "errors", Kind.ERRORS, Unit.RATIO),
    Metric("e1", 1, "web", "requests", Kind.TRAFFIC),
)
GONE = np.nan


def inputs(errors, traffic, holds, *, counted=True, partial=False):
    """Each level lasts for ten samples. `holds` is "no rule" for a case that has none."""
    values = np.repeat([errors, traffic], 10, axis=1).astype(float)
    table = SeriesTable(10.0 * np.arange(values.shape[1]), [{"a": "1"}, {"a": "2"}], values)
    alerts = () if holds == "no rule" else (AlertSeries(ERRORS, holds),)
    telemetry = Telemetry(metrics=(ERRORS, TRAFFIC)[: 1 + counted], alerts=alerts, partial=partial)
    return TriageInput(SIGNAL, telemetry, {"e1": Evidence("e1", "read", {}, Status.OK, "", table)})


@pytest.mark.parametrize(
    ("errors", "traffic", "holds", "good", "words"),
    [
        (0.01, 45, False, True, "is no longer met"),
        (0.4, 50, True, False, "is still met"),
        (0, 2, False, False, "traffic has vanished"),
        (GONE, GONE, False, False, "traffic has vanished"),
        (GONE, 50, False, True, "traffic is 50"),
        (0.01, 50, None, None, "could not be checked"),
        (0.02, 50, "no rule", True, "errors is 2%"),
        (0.3, 50, "no rule", False, "errors is 30%"),
        (0, 0, "no rule", False, "traffic has vanished"),
    ],
)
def test_errors_must_fall_while_requests_still_come(errors, traffic, holds, good, words):
    before = inputs([0.01, 0.4], [50, 50], holds if holds == "no rule" else True)
    sample = symptoms(before, inputs([0.01, 0.4, errors], [50, 50, traffic], holds), REPORT)
    assert sample.good is good
    assert words in sample.text


def test_the_end_of_a_surge_is_not_vanished_traffic():
    assert symptoms(inputs([0, 0.4], [50, 900], True), inputs([0, 0.4, 0], [50, 900, 50], False), REPORT).good


@pytest.mark.parametrize("counted", [True, False])
def test_silence_that_may_be_blindness_is_unknown(counted):
    before = inputs([0.01, 0.4], [50, 50], True, counted=counted)
    after = inputs([0.01, 0.4, GONE], [50, 50, GONE], False, counted=False, partial=counted)
    assert symptoms(before, after, REPORT).good is None


def test_a_case_with_nothing_to_read_again_has_no_symptoms():
    steady = inputs([0.01, 0.01], [50, 50], "no rule")
    assert symptoms(steady, steady, REPORT) is None


@pytest.mark.parametrize("blamed", ["web", "cache"])
def test_a_fault_that_a_check_still_finds_is_no_recovery_whatever_was_blamed(blamed):
    fault = Finding(
        subject=Subject(kind="Service", name="web"),
        severity="critical",
        observation=Fact(text="No pods.", citations=()),
    )
    faulty, mended, unread = (
        TriageInput(SIGNAL, Telemetry(findings=found, checked=checked), {})
        for found, checked in (((fault,), ("web",)), ((), ("web",)), ((), ()))
    )
    diagnosis = DIAGNOSIS.model_copy(update={"subjects": (Subject(kind="Deployment", name=blamed),)})
    suspects = (Suspect(component="web", score=1),) if blamed != "web" else ()
    report = REPORT.model_copy(update={"diagnosis": diagnosis, "suspects": suspects})
    assert [symptoms(faulty, after, report).good for after in (faulty, mended, unread)] == [False, True, None]
