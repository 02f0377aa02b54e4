"""The first step of an investigation: triage gathers and ranks the evidence, and gives the first answer."""

import time
from dataclasses import replace

from rootcall.cases import prompting
from rootcall.cases.commits import with_commits
from rootcall.cases.gathering import gather_and_triage, stored_inputs
from rootcall.cases.retrieval import advise, passages_of
from rootcall.cases.runtime import Case
from rootcall.cases.topology_summary import shown_part
from rootcall.core.diagnosis import Diagnosis, Fact, Outcome, Tie, cited_facts
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.frozen import frozen
from rootcall.core.report import Impact, Report
from rootcall.core.values import Frozen
from rootcall.plugin import Result
from rootcall.remedy.disposition import disposition_of
from rootcall.triage.charts import charts_for
from rootcall.triage.engine import Triage
from rootcall.triage.inputs import TriageInput

SUMMARY = "triage"


class _Summary(Frozen):
    """What a model's run needs of triage, beyond its report."""

    components: frozenset[str]
    calm_possible: bool
    ties: dict[str, Tie]
    impact: tuple[Impact, ...]


@frozen
class Triaged:
    inputs: TriageInput
    report: Report
    summary: _Summary


async def run_triage(case: Case) -> Triaged:
    """Gather and rank the evidence, and return the first answer. All but its report is stored."""
    inputs, found = await gather_and_triage(case, case.terms.namespace)
    diagnosis = await with_commits(case, inputs, found.diagnosis, found.onset)
    await _record_brief(case, inputs, replace(found, diagnosis=diagnosis))
    await advise(case, diagnosis)
    ties, impact = (found.ties(), found.impact()) if case.runtime.models else ({}, ())
    summary = _Summary(components=found.components, calm_possible=found.calm_possible, ties=ties, impact=impact)
    if case.runtime.models:
        case.ledger.set_state(SUMMARY, summary.model_dump_json().encode())
    report = Report(
        case=case.id,
        diagnosis=diagnosis,
        suspects=found.suspects,
        disposition=disposition_of(diagnosis),
        usage=case.opened.usage,
        signal=case.signal,
        window=case.opened.window,
        onset=found.onset,
        path=found.path,
        map=found.map(),
        impact=() if diagnosis.outcome is Outcome.NO_INCIDENT else found.impact(),
        changes=found.changes,
        charts=charts_for(charted(diagnosis), cited_facts(diagnosis), inputs),
        passages=await passages_of(case),
        evidence=case.ledger.index(),
        files=inputs.telemetry.files,
        duration=round(time.time() - case.opened.created, 3),
    )
    return Triaged(inputs, report, summary)


async def stored_triage(case: Case) -> Triaged | None:
    """Return what triage left for a model. There is nothing if the process that ran it had no model."""
    inputs, summary, report = await stored_inputs(case), await case.ledger.state(SUMMARY), case.opened.report
    return Triaged(inputs, report, _Summary.model_validate_json(summary)) if inputs and summary and report else None


async def _record_brief(case: Case, inputs: TriageInput, found: Triage) -> Evidence:
    """Record triage's findings as evidence, so that a model can quote them."""
    if known := next((evidence for evidence in case.ledger.values() if evidence.tool == "triage"), None):
        return known
    text = prompting.triage_text(found, inputs.placement)
    result = Result(text, case.gateway.window, parents=tuple(case.ledger), echoes=())
    return await case.gateway.record("triage", {}, result, Actor.TRIAGE, shown_part)


def charted(diagnosis: Diagnosis) -> list[Fact]:
    """Return the facts that get a chart."""
    return [*diagnosis.facts, *(fact for fault in diagnosis.faults[1:] for fact in fault.facts)]
