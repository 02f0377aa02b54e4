"""The second step of an investigation: a model is consulted on what triage found. Only then is this imported."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rootcall.agent.citations import Checker
from rootcall.agent.loop import Loop
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.agent.submission import Submission
from rootcall.cases import prompting
from rootcall.cases.builtin_tools import with_builtin_tools
from rootcall.cases.commits import with_commits
from rootcall.cases.formatting import format_result
from rootcall.cases.gathering import discover
from rootcall.cases.investigation import Triaged, charted
from rootcall.cases.retrieval import advice_text, advise, passages_of
from rootcall.cases.runtime import Case
from rootcall.cases.tool_selection import select_tools
from rootcall.cases.topology_summary import reads_text
from rootcall.core.diagnosis import Diagnosis, Outcome, Tie, cited_facts
from rootcall.core.evidence import Actor
from rootcall.core.report import Report
from rootcall.core.units import listed
from rootcall.remedy.disposition import disposition_of
from rootcall.triage.charts import charts_for
from rootcall.triage.engine import tie_of
from rootcall.triage.incident_map import redrawn

ROLE = "investigator"


async def consult_model(case: Case, first: Triaged) -> Report:
    """Return the report with the model's diagnosis or, with the reason, triage's."""
    await discover(case.runtime)
    models, ours = Fallbacks(case.runtime.models, case.notify), first.report.diagnosis
    diagnosis, incomplete = await _consult(case, models, first)
    if diagnosis.author == "model":
        diagnosis = await with_commits(case, first.inputs, diagnosis, first.report.onset)
        await advise(case, diagnosis)
    drawn = first.report.map
    changes = {
        "diagnosis": diagnosis,
        "incomplete": incomplete,
        "disposition": disposition_of(diagnosis),
        "path": first.report.path if diagnosis.component == ours.component else (),
        "map": drawn and (redrawn(drawn, diagnosis) if diagnosis.author == "model" else drawn),
        "impact": () if diagnosis.outcome is Outcome.NO_INCIDENT else first.summary.impact,
        "charts": charts_for(charted(diagnosis), cited_facts(ours), first.inputs),
        "passages": await passages_of(case),
    }
    return await with_result(case, first.report.model_copy(update=changes), models)


async def with_result(case: Case, report: Report, models: Fallbacks | None = None) -> Report:
    """Add the result in the caller's own schema, if one was given."""
    schema: Mapping[str, Any] | None = case.terms.result_schema
    if not schema:
        return report
    diagnosis = report.diagnosis
    known = diagnosis.model_dump(mode="json") | {"root_cause": diagnosis.summary, "service": diagnosis.component}
    result, error = await format_result(case, models, schema, prompting.diagnosis_text(diagnosis), known, ROLE)
    return report.model_copy(update={"result": result, "result_error": error})


async def _consult(case: Case, models: Fallbacks, first: Triaged) -> tuple[Diagnosis, str | None]:
    """Return the model's diagnosis or, with the reason, triage's."""
    runtime, inputs, summary, signal = case.runtime, first.inputs, first.summary, prompting.signal_text(case.signal)
    ours = first.report.diagnosis
    checker = Checker(case.ledger, case.gateway.window, summary.components, prompting.opening(case, signal))
    faulty = frozenset(fault.component for fault in (*ours.faults, *ours.unrelated))
    submission = Submission(
        checker, runtime.causes, runtime.actions, inputs.subject, summary.components, summary.calm_possible, faulty
    )
    role = Role(ROLE, runtime.prompts.of(ROLE), runtime.budget, submission.schema, submission.accept)
    case.set_model(models.current.name, role.version)
    brief = next(evidence for evidence in case.ledger.values() if evidence.tool == "triage").brief()
    opening = prompting.opening(case, signal, brief, reads_text(case.ledger, brief), await advice_text(case))
    tools = await select_tools(case, await with_builtin_tools(case, inputs, first.report), role, opening)
    ending = await Loop(role, models, tools).run(opening, ROLE)
    case.set_model(models.current.name, role.version)

    theirs = ending.outcome
    if theirs is None:
        return ours, f"the model gave no diagnosis: {ending.why}"
    overrules = theirs.outcome is Outcome.NO_INCIDENT and ours.outcome is not Outcome.NO_INCIDENT
    if not theirs.facts and (theirs.dropped or overrules):
        reasons = listed(list(theirs.dropped), 2) or "it gave no facts"
        why = f"the model's diagnosis failed its checks: {reasons}"
        return ours.model_copy(update={"dropped": theirs.dropped}), why
    same_answer = (theirs.component, theirs.outcome) == (ours.component, ours.outcome)
    differs = ours.outcome is Outcome.CAUSE_FOUND and not same_answer
    merged = {
        "hypotheses": (*theirs.hypotheses, *([f"Triage concluded otherwise: {ours.summary}"] if differs else [])),
        "blind_spots": tuple(dict.fromkeys([*theirs.blind_spots, *ours.blind_spots, *_failed_reads(case)])),
    }
    return _with_ties(theirs.model_copy(update=merged), first), None


def _with_ties(diagnosis: Diagnosis, first: Triaged) -> Diagnosis:
    """Set what ties each of a model's faults to the signal. The topology decides that, not the model."""
    ours, tie = first.report.diagnosis, partial(tie_of, inputs=first.inputs, ties=first.summary.ties)
    times = {
        (fault.component, fault.cause): {"since": fault.since, "ongoing": fault.ongoing}
        for fault in (*ours.unrelated, *ours.faults)
    }
    faults = tuple(
        fault.model_copy(
            update=times.get((fault.component, fault.cause), {})
            | {"tie": tie(fault.subjects[0]) if fault.subjects else Tie.NONE}
        )
        for fault in diagnosis.faults
    )
    named = {fault.component for fault in (*faults, *diagnosis.unrelated)}
    left_out = [f"Triage also found: {fault.summary}" for fault in ours.faults[1:] if fault.component not in named]
    return diagnosis.model_copy(
        update={
            "faults": faults,
            "unrelated": (*diagnosis.unrelated, *(fault for fault in ours.unrelated if fault.component not in named)),
            "history": ours.history,
            "next_steps": ours.next_steps if _agrees(diagnosis, ours) else (),
            "hypotheses": (*diagnosis.hypotheses, *left_out),
        }
    )


def _agrees(theirs: Diagnosis, ours: Diagnosis) -> bool:
    """Return whether triage's next steps still apply. They are for one cause, in one component."""
    same_fault = (theirs.component, theirs.cause) == (ours.component, ours.cause)
    return theirs.outcome is ours.outcome and (same_fault or ours.outcome is Outcome.INCONCLUSIVE)


def _failed_reads(case: Case) -> list[str]:
    """Return the model's failed reads as blind spots, leaving out queries that it mistyped."""
    failed = [
        evidence
        for evidence in case.ledger.values()
        if evidence.failed and evidence.actor is Actor.MODEL and evidence.tool != "python_repl"
    ]
    return [
        f"{evidence.tool} ({evidence.id}): {evidence.digest}" for evidence in failed if evidence.http_status != 400
    ][:3]
