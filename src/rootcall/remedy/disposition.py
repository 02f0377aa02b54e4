"""Whether a diagnosis needs a person, and which fix it leads to."""

from collections.abc import Collection, Sequence

from rootcall.core.diagnosis import Diagnosis, Finding, Outcome
from rootcall.core.entities import same_entity
from rootcall.core.report import Disposition
from rootcall.core.signal import Subject
from rootcall.remedy.settings import ESCALATE_BELOW
from rootcall.triage.findings import is_decisive, score_of


def doubts(diagnosis: Diagnosis, below: float = ESCALATE_BELOW) -> list[str]:
    """Return the reasons to escalate to a person. High confidence cancels none of them."""
    reasons = (
        (diagnosis.escalate, "The model asked for a person."),
        (diagnosis.outcome is Outcome.INCONCLUSIVE, "No cause was established."),
        (
            diagnosis.outcome is not Outcome.INCONCLUSIVE and diagnosis.confidence < below,
            f"Confidence is {diagnosis.confidence:.2f}, which is under {below:g}.",
        ),
        (diagnosis.dropped, "Some of the model's claims failed their checks."),
        (diagnosis.outcome is Outcome.NO_INCIDENT and diagnosis.action, "An action was named, but no incident."),
    )
    return [reason for holds, reason in reasons if holds]


def disposition_of(diagnosis: Diagnosis) -> Disposition:
    """Return a report's disposition before any proposal. An action that is only named is escalated to a person."""
    return Disposition.ESCALATED if doubts(diagnosis) or diagnosis.action else Disposition.NONE


def findings_on(subject: Subject, findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if same_entity(finding.subject, subject)]


def complete_diagnosis(diagnosis: Diagnosis, findings: Sequence[Finding], actions: Collection[str]) -> Diagnosis:
    """Add what checks know of the blamed component: the other subjects involved, and the remedy for its cause."""
    if diagnosis.outcome is not Outcome.CAUSE_FOUND or not diagnosis.subjects:
        return diagnosis
    own = findings_on(diagnosis.subjects[0], findings)
    if diagnosis.author == "model":
        subjects = [*diagnosis.subjects, *(subject for finding in own for subject in finding.involves)]
        wider = {"subjects": tuple(dict.fromkeys(subjects))}
        faults = (*(fault.model_copy(update=wider) for fault in diagnosis.faults[:1]), *diagnosis.faults[1:])
        diagnosis = diagnosis.model_copy(update=wider | {"faults": faults})
    # A watcher and a check may both have found the cause, and only one of them know its remedy.
    named = [finding for finding in own if finding.cause == diagnosis.cause and is_decisive(finding)]
    remedy = next((finding.remedy for finding in sorted(named, key=score_of, reverse=True) if finding.remedy), None)
    if remedy and remedy.name in actions and not diagnosis.action:
        return diagnosis.model_copy(update={"action": remedy})
    return diagnosis
