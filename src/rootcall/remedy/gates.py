"""What a proposal must pass before anyone is asked. Each gate is a pure function that gives its reason."""

from collections.abc import Mapping, Sequence

from rootcall.core.diagnosis import Tie
from rootcall.core.entities import VAGUE_KINDS, same_entity
from rootcall.core.evidence import Evidence, Status
from rootcall.core.frozen import frozen
from rootcall.core.remedy import UNCHANGED, Proposal, Recovery, Review, named
from rootcall.core.report import Report
from rootcall.core.signal import Subject
from rootcall.core.times import span
from rootcall.core.units import listed
from rootcall.remedy.settings import RemedySettings
from rootcall.store.proposals import StoredProposal

UNTARGETED = "Action"
"""The kind of the placeholder target that a user's action gets if it declares none."""
_BRIEF = "triage"


@frozen
class GateInput:
    proposal: Proposal
    report: Report
    ledger: Mapping[str, Evidence]
    earlier: Sequence[StoredProposal]
    """Recent proposals, in any case."""
    settings: RemedySettings
    now: float
    confirmed: bool = False
    """Whether the trouble has just been read again, and is still there."""


def reviews(gate_input: GateInput) -> list[Review]:
    gates = {
        "subject": _subject,
        "relevance": _relevance,
        "evidence": _evidence,
        "blast_radius": _blast_radius,
        "repeat": _repeat,
    }
    answers = {name: gate(gate_input) for name, gate in gates.items()}
    return [Review(gate=name, passed=passed, reason=reason) for name, (passed, reason) in answers.items()]


def _subject(gate_input: GateInput) -> tuple[bool, str]:
    report, targets = gate_input.report, gate_input.proposal.plan.targets
    if targets[0].kind == UNTARGETED:
        return True, "The action declares no target."
    alerts = (labels.get("alertname") for labels in (report.signal.labels, *report.signal.members))
    known = [*report.diagnosis.subjects, *(Subject(kind="Alert", name=name) for name in alerts if name)]
    if others := [target for target in targets if not any(_matches(subject, target) for subject in known)]:
        about = named(report.diagnosis.subjects) or "nothing"
        return False, f"The action targets {named(others)}, but the diagnosis is about {about}."
    return True, "The target is among the diagnosis's subjects."


def _matches(subject: Subject, target: Subject) -> bool:
    """Return whether a subject is the target. A missing field matches any value, but a different one does not."""
    alike = subject.kind == target.kind or subject.kind in VAGUE_KINDS or target.kind in VAGUE_KINDS
    return alike and same_entity(subject, target)


def _relevance(gate_input: GateInput) -> tuple[bool, str]:
    """Require the fault to be tied to the alert. Something is always broken, and fixing it may not help here."""
    diagnosis = gate_input.report.diagnosis
    fault = next(iter(diagnosis.faults), None)
    if fault is None:
        return False, "No fault was established."
    if fault.tie in (Tie.TIME, Tie.NONE):
        how = "Only their timing" if fault.tie is Tie.TIME else "Nothing that could be seen"
        return False, f"{how} ties {fault.component} to what was asked about; 'topology' can say who calls whom."
    return True, f"{fault.component} is tied to what was asked about."


def _evidence(gate_input: GateInput) -> tuple[bool, str]:
    ledger = gate_input.ledger
    keys = [citation.evidence for fact in gate_input.report.diagnosis.facts for citation in fact.citations]
    cited = [ledger[key] for key in keys if key in ledger]
    # Triage's brief is made by code, so to quote it is to quote the reads behind it.
    cited += [ledger[key] for evidence in cited if evidence.tool == _BRIEF for key in evidence.parents if key in ledger]
    primary = [
        evidence for evidence in cited if evidence.status is Status.OK and evidence.grounded and not evidence.parents
    ]
    if not primary:
        return False, "No fact cites a direct read of a live system."
    newest = max(primary, key=_seen_at)
    age = gate_input.now - _seen_at(newest)
    if gate_input.confirmed:
        return True, "The trouble was read again just now, and is still there."
    if age > gate_input.settings.max_evidence_age:
        return False, f"The newest evidence, {newest.id}, shows how things were {span(age)} ago."
    return True, f"{newest.id} is a direct read, and fresh."


def _seen_at(evidence: Evidence) -> float:
    return min(evidence.time, evidence.window.end) if evidence.window else evidence.time


def _blast_radius(gate_input: GateInput) -> tuple[bool, str]:
    radius, most = gate_input.proposal.plan.blast_radius, gate_input.settings.max_blast_radius
    return radius <= most, f"Its blast radius is {radius}, and the limit is {most}."


def _repeat(gate_input: GateInput) -> tuple[bool, str]:
    proposal = gate_input.proposal
    failed = [
        entry.proposal
        for entry in gate_input.earlier
        if entry.proposal.action == proposal.action
        and entry.proposal.overlaps(proposal)
        and entry.proposal.status not in UNCHANGED
        and entry.verdict
        and entry.verdict.outcome is not Recovery.RECOVERED
        and gate_input.now - entry.verdict.time < gate_input.settings.retry_after
    ]
    if failed:
        cases = listed(list(dict.fromkeys(proposal.case for proposal in failed)), 2)
        return False, f"The same fix was tried on {proposal.target} in case {cases}, and did not help."
    return True, "The same fix has not just failed."
