"""An investigation's steps, in order: gather, triage, ask the model if there is one, dispose."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rootcall.agent.citations import Checker
from rootcall.agent.loop import Loop
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.agent.submission import Submission
from rootcall.cases import briefing
from rootcall.cases.advice import advice_text, advise, passages_of
from rootcall.cases.commits import with_commits
from rootcall.cases.desk import Case
from rootcall.cases.equipment import equipped
from rootcall.cases.formatting import formatted
from rootcall.cases.gathering import gather_and_triage
from rootcall.cases.outbox import announce
from rootcall.cases.remedies import dispose
from rootcall.cases.shortlist import shortlisted
from rootcall.cases.surroundings import reads_text, shown_part
from rootcall.core.diagnosis import Diagnosis, Fact, Outcome, Tie, cited_facts
from rootcall.core.events import EventKind
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.report import Report
from rootcall.core.units import listed
from rootcall.plugin import News, Result
from rootcall.remedy.disposition import disposition_of
from rootcall.triage.charts import charts_for
from rootcall.triage.scene import Scene
from rootcall.triage.verdict import Triage

ROLE = "investigator"


@dataclass(frozen=True)
class Triaged:
    scene: Scene
    found: Triage
    brief: Evidence


async def investigate(case: Case, *, namespace: str | None = None, schema: Mapping[str, Any] | None = None) -> Report:
    """Every step in turn. The server runs the same ones, each of which can be run again after a crash."""
    with case.worked():
        preparing = case.desk.models[0].prepare() if case.desk.models else asyncio.sleep(0)
        first, _ = await asyncio.gather(triaged(case, namespace), preparing)
        report = await concluded(case, first, schema)
    announce(case.desk, case.id, News.CONCLUDED)
    return report


async def triaged(case: Case, namespace: str | None) -> Triaged:
    """Gathers and ranks the evidence, and stores that first answer."""
    scene, found = await gather_and_triage(case, namespace)
    found = replace(found, diagnosis=await with_commits(case, scene, found.diagnosis, found.onset))
    first = Triaged(scene, found, await _brief(case, scene, found))
    await advise(case, found.diagnosis)
    if not any(event.kind is EventKind.TRIAGED for event in case.desk.store.events(case.id)):
        model = case.desk.models[0].name if case.desk.models else None
        _saved(case, first, found.diagnosis, incomplete=model and "the model has not finished")
        diagnosis = found.diagnosis.model_dump(mode="json")
        case.ledger.note(EventKind.TRIAGED, found.diagnosis.summary, model=model, diagnosis=diagnosis)
    return first


async def concluded(case: Case, first: Triaged, schema: Mapping[str, Any] | None) -> Report:
    """Asks the model, if there is one, and stores the final report."""
    models = Fallbacks(case.desk.models, case.notify) if case.desk.models else None
    diagnosis, incomplete = await _consult(case, models, first) if models else (first.found.diagnosis, None)
    if diagnosis.author == "model":
        diagnosis = await with_commits(case, first.scene, diagnosis, first.found.onset)
        await advise(case, diagnosis)
    report = _saved(case, first, diagnosis, incomplete=incomplete)
    if schema:
        known = diagnosis.model_dump(mode="json") | {"root_cause": diagnosis.summary, "service": diagnosis.component}
        result, error = await formatted(case, models, schema, briefing.diagnosis_text(diagnosis), known, ROLE)
        report = _saved(case, first, diagnosis, incomplete=incomplete, result=result, result_error=error)
    return await dispose(case, report, escalate=case.terms.escalate)


async def _brief(case: Case, scene: Scene, found: Triage) -> Evidence:
    """Triage's findings are evidence too, so that a model can quote them."""
    if known := next((one for one in case.ledger.values() if one.tool == "triage"), None):
        return known
    text = briefing.triage_text(found, scene.placement)
    result = Result(text, case.gateway.window, parents=tuple(case.ledger), echoes=())
    return await case.gateway.record("triage", {}, result, Actor.TRIAGE, shown_part)


async def _consult(case: Case, models: Fallbacks, first: Triaged) -> tuple[Diagnosis, str | None]:
    """The model's diagnosis or, with the reason, triage's."""
    desk, scene, found, signal = case.desk, first.scene, first.found, briefing.signal_text(case.signal)
    checker = Checker(case.ledger, case.gateway.window, found.components, briefing.opening(case, signal))
    faulty = frozenset(fault.component for fault in (*found.diagnosis.faults, *found.diagnosis.unrelated))
    submission = Submission(
        checker, desk.causes, desk.actions, scene.subject, found.components, found.calm_possible, faulty
    )
    role = Role(ROLE, desk.prompts.of(ROLE), desk.budget, submission.schema, submission.accept)
    desk.store.set_model(case.id, models.current.name, role.version)
    brief = first.brief.brief()
    opening = briefing.opening(case, signal, brief, reads_text(case.ledger, brief), advice_text(case))
    tools = shortlisted(case, equipped(case, scene, found.onset), role, opening)
    ending = await Loop(role, models, tools).run(opening, ROLE)
    desk.store.set_model(case.id, models.current.name, role.version)

    ours, theirs = found.diagnosis, ending.outcome
    if theirs is None:
        return ours, f"the model gave no diagnosis: {ending.why}"
    overrules = theirs.outcome is Outcome.NO_INCIDENT and ours.outcome is not Outcome.NO_INCIDENT
    if not theirs.facts and (theirs.dropped or overrules):
        reasons = listed(list(theirs.dropped), 2) or "it gave no facts"
        return ours.model_copy(
            update={"dropped": theirs.dropped}
        ), f"the model's diagnosis failed its checks: {reasons}"
    differs = ours.outcome is Outcome.CAUSE_FOUND and (theirs.component, theirs.outcome) != (
        ours.component,
        ours.outcome,
    )
    merged = {
        "hypotheses": (*theirs.hypotheses, *[f"Triage concluded otherwise: {ours.summary}"] * differs),
        "blind_spots": tuple(dict.fromkeys([*theirs.blind_spots, *ours.blind_spots, *_failed_reads(case)])),
    }
    return _tied(theirs.model_copy(update=merged), found), None


def _tied(diagnosis: Diagnosis, found: Triage) -> Diagnosis:
    """Says what connects each of a model's faults with the anchor. That is the map's to say, not the model's."""
    ours = found.diagnosis
    times = {
        (fault.component, fault.cause): {"since": fault.since, "ongoing": fault.ongoing}
        for fault in (*ours.unrelated, *ours.faults)
    }
    faults = tuple(
        fault.model_copy(
            update=times.get((fault.component, fault.cause), {})
            | {"tie": found.tie_of(fault.subjects[0]) if fault.subjects else Tie.NONE}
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
    """Whether triage's next steps still fit. A cure is for one cause, in one component."""
    same_fault = (theirs.component, theirs.cause) == (ours.component, ours.cause)
    return theirs.outcome is ours.outcome and (same_fault or ours.outcome is Outcome.INCONCLUSIVE)


def _failed_reads(case: Case) -> list[str]:
    """A query that the model mistyped is no blind spot."""
    failed = [
        one for one in case.ledger.values() if one.failed and one.actor is Actor.MODEL and one.tool != "python_repl"
    ]
    return [f"{one.tool} ({one.id}): {one.digest}" for one in failed if " answered 400" not in one.digest][:3]


def _charted(diagnosis: Diagnosis) -> list[Fact]:
    return [*diagnosis.facts, *(fact for fault in diagnosis.faults[1:] for fact in fault.facts)]


def _saved(case: Case, first: Triaged, diagnosis: Diagnosis, **notes: Any) -> Report:
    record, scene, found = case.record, first.scene, first.found
    report = Report(
        case=case.id,
        diagnosis=diagnosis,
        suspects=found.suspects,
        disposition=disposition_of(diagnosis),
        usage=record.usage,
        signal=case.signal,
        window=record.window,
        onset=found.onset,
        path=found.path if diagnosis.component == found.diagnosis.component else (),
        impact=() if diagnosis.outcome is Outcome.NO_INCIDENT else found.impact(),
        changes=found.changes,
        charts=charts_for(_charted(diagnosis), cited_facts(found.diagnosis), scene),
        passages=passages_of(case),
        evidence=case.ledger.index(),
        model=record.model,
        prompt_version=record.prompt_version,
        duration=round(time.time() - record.created, 3),
        **notes,
    )
    case.desk.store.set_report(case.id, report)
    return report
