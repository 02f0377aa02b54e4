"""Drafts a postmortem from what a case stored. No model is used, so every line comes from a record."""

from collections.abc import Iterator, Sequence

from rootcall.core.diagnosis import Commit, Fact, Fault, Outcome, cited_facts
from rootcall.core.errors import InputError
from rootcall.core.events import Event, EventKind
from rootcall.core.feedback import LONGEST_NOTE, Feedback
from rootcall.core.remedy import Proposal, Recovery
from rootcall.core.report import Impact, Read, Report
from rootcall.core.times import Moment, iso, span
from rootcall.core.units import listed, shortened
from rootcall.core.values import Frozen
from rootcall.knowledge.memory import cause_text, fix_text
from rootcall.render import wording
from rootcall.render.markdown import escaped
from rootcall.store import CaseRecord, Store
from rootcall.store.proposals import reading

LONGEST_ENTRY = 400  # characters
_EVENT_PREFIXES = {
    EventKind.TRIAGED: "Triage: ",
    EventKind.ASKED: "Asked: ",
    EventKind.ANSWERED: "Answered: ",
    EventKind.JOINED: "",
    EventKind.ALERT_ENDED: "",
    EventKind.RESOLVED: "",
    EventKind.APPROVAL: "",
    EventKind.DELIVERED: "",
}
_FOR_PEOPLE = ("Impact on customers", "What went well, and what did not", "Follow-ups")


class TimelineEntry(Frozen):
    time: Moment
    text: str
    evidence: tuple[str, ...] = ()


class Postmortem(Frozen):
    case: str
    feedback: Feedback | None = None
    title: str
    summary: str
    durations: dict[str, float]
    """Seconds from the start of the trouble to each of: signal, diagnosis, fix, recovery."""
    timeline: tuple[TimelineEntry, ...]
    impact: tuple[Impact, ...] = ()
    outcome: Outcome | None = None
    facts: tuple[Fact, ...]
    other_faults: tuple[Fault, ...] = ()
    """The independent faults after the one that the summary and `facts` tell."""
    commits: tuple[Commit, ...] = ()
    unrelated: tuple[Fault, ...] = ()
    history: tuple[Fact, ...] = ()
    next_steps: tuple[str, ...] = ()
    verification: tuple[Fact, ...]
    """What was read after the fix."""
    ruled_out: tuple[str, ...]
    unknown: tuple[str, ...]
    earlier: tuple[str, ...]
    runbooks: tuple[str, ...]
    evidence: tuple[Read, ...]
    """The reads that the draft cites."""


def draft_postmortem(store: Store, record: CaseRecord) -> Postmortem:
    if (report := record.report) is None:
        raise InputError(f"case {record.id} has no diagnosis to write up; `rootcall cases` shows which cases have")
    diagnosis, events, wrong = report.diagnosis, store.events(record.id), record.feedback and not record.feedback.right
    with reading(store.database) as repository:
        proposals = [entry.proposal for entry in repository.of_case(record.id)]
    timeline = sorted(_timeline(record, report, events, proposals), key=lambda entry: entry.time)
    after = report.verdict.after if report.verdict else ()
    counted = [impact.fact for impact in report.impact]
    settled = record.feedback and (wrong or diagnosis.outcome is not Outcome.CAUSE_FOUND)
    cited = {key for entry in timeline for key in entry.evidence}
    cited |= {key for fact in (*cited_facts(diagnosis), *after, *counted) for key in wording.cited_ids(fact)}
    stored = store.evidence(record.id, data=False)
    reads = {read.id: read for read in report.evidence} | {
        evidence.id: Read(
            id=evidence.id, call=evidence.call, status=evidence.status, duration=evidence.duration, link=evidence.link
        )
        for evidence in stored
    }
    signal, cause = f"{wording.signal_line(report)}.", cause_text(report, record.feedback, LONGEST_NOTE)
    sentences = [cause, signal] if wrong else [signal, cause, wording.summary(report)]
    return Postmortem(
        case=record.id,
        feedback=record.feedback,
        title=_title(report),
        summary=" ".join(filter(None, [*sentences, fix_text(report) or "No fix is on record."])),
        durations=_durations(record, report),
        timeline=tuple(timeline),
        impact=report.impact,
        outcome=diagnosis.outcome,
        facts=diagnosis.facts,
        other_faults=() if wrong else diagnosis.faults[1:],
        commits=() if wrong else diagnosis.commits,
        unrelated=() if wrong else diagnosis.unrelated,
        history=diagnosis.history,
        next_steps=() if settled else diagnosis.next_steps,
        verification=after,
        ruled_out=() if wrong else diagnosis.ruled_out,
        unknown=(
            *diagnosis.blind_spots,
            *(() if wrong else (f"Not checked: {hypothesis}" for hypothesis in diagnosis.hypotheses)),
        ),
        earlier=tuple(passage.text for passage in report.passages if passage.case),
        runbooks=tuple(passage.source for passage in report.passages if not passage.case),
        evidence=tuple(read for read in reads.values() if read.id in cited),
    )


def _title(report: Report) -> str:
    diagnosed = report.diagnosis.component
    if report.feedback and not report.feedback.right:
        return report.feedback.finding(diagnosed) or report.signal.title
    return wording.headline(report) if diagnosed else report.signal.title


def markdown(draft: Postmortem) -> str:
    def cited(text: str, evidence: Sequence[str]) -> str:
        return f"{text} ({', '.join(evidence)})" if evidence else text

    def facts(some: Sequence[Fact]) -> list[str]:
        return [cited(fact.text, wording.cited_ids(fact)) for fact in some]

    def section(heading: str, items: Sequence[str]) -> list[str]:
        return [f"## {heading}", "\n".join(f"- {escaped(item)}" for item in items)] if items else []

    rows = [
        f"| {iso(entry.time)[:-1].replace('T', ' ')} | {escaped(cited(entry.text, entry.evidence))} |"
        for entry in draft.timeline
    ]
    durations = [f"{span(seconds)} to the {name}" for name, seconds in draft.durations.items()]
    blocks = [
        f"# Postmortem: {escaped(draft.title)}",
        f"A draft from case `{draft.case}`. `rootcall show {draft.case} ID` prints a piece of evidence.",
        "## Summary",
        escaped(draft.summary),
        *([f"From the start of the trouble, it took {listed(durations)}."] if durations else []),
        *section("Impact", facts([impact.fact for impact in draft.impact])),
        "## Timeline",
        "\n".join(["| Time (UTC) | What happened |", "|---|---|", *rows]),
    ]
    wrong = draft.feedback and not draft.feedback.right
    for heading, items in (
        ("What the first diagnosis rested on" if wrong else "What was observed", facts(draft.facts)),
        *(
            (f"Fault {number} of {len(draft.other_faults) + 1}", [wording.fault_line(fault), *facts(fault.facts)])
            for number, fault in enumerate(draft.other_faults, 2)
        ),
        (wording.commits_heading(draft.commits), [wording.commit_line(commit) for commit in draft.commits]),
        ("After the fix", facts(draft.verification)),
        ("Also broken, but not tied to this", wording.unrelated_lines(draft.unrelated)),
        ("Over before this began", facts(draft.history)),
        ("Ruled out", draft.ruled_out),
        ("Not known", draft.unknown),
        (wording.steps_heading(draft.outcome or Outcome.INCONCLUSIVE), draft.next_steps),
        ("Earlier cases", draft.earlier),
        ("Runbooks that matched", draft.runbooks),
        ("Evidence", [f"{read.id}: {shortened(read.call, LONGEST_ENTRY)}" for read in draft.evidence]),
    ):
        blocks += section(heading, items)
    return "\n\n".join([*blocks, *(f"## {heading}\n\n_For the team to write._" for heading in _FOR_PEOPLE)])


def _timeline(
    record: CaseRecord, report: Report, events: Sequence[Event], proposals: Sequence[Proposal]
) -> Iterator[TimelineEntry]:
    def entry(time: float, text: str, *facts: Fact) -> TimelineEntry:
        evidence = dict.fromkeys(key for fact in facts for key in wording.cited_ids(fact))
        return TimelineEntry(time=time, text=shortened(text, LONGEST_ENTRY), evidence=tuple(evidence))

    signal, diagnosis = report.signal, report.diagnosis
    yield from (entry(change.time, change.observation.text, change.observation) for change in report.changes)
    if began := _began(report):
        yield entry(began, "The trouble began.", *diagnosis.facts[:1])
    for fault in diagnosis.faults[1:]:
        if fault.since:
            yield entry(fault.since, f"Another fault began. {wording.fault_title(fault)}.", *fault.facts[:1])
    changed = {change.observation for change in report.changes}
    for suspect in report.suspects:
        if suspect.component in (diagnosis.component, *report.path):
            dated = [(finding.since, finding.observation) for finding in suspect.findings if finding.since]
            yield from (entry(since, fact.text, fact) for since, fact in dated[:2] if fact not in changed)
    subject = f" on {signal.subject.name}" if signal.subject else ""
    yield entry(signal.time, f"{signal.kind.capitalize()}: {signal.title}{subject}")
    yield from (
        entry(proposal.created, f"Proposed {proposal.action} on {proposal.target}: {proposal.plan.preview}")
        for proposal in proposals
    )
    first_notices = {event.details.get("proposal"): event for event in reversed(events)}
    for event in events:
        # A proposal's first notice would repeat its entry above.
        is_later_notice = "proposal" in event.details and first_notices[event.details["proposal"]] is not event
        if event.kind in _EVENT_PREFIXES or is_later_notice:
            yield entry(event.time, _EVENT_PREFIXES.get(event.kind, "") + event.text)
    if diagnosis.author == "model":
        yield entry(record.created + report.duration, f"{report.model}: {diagnosis.summary}")
    if record.feedback:
        yield from (entry(said.time, cause_text(report, said)) for said in (*record.feedback.earlier, record.feedback))


def _began(report: Report) -> float | None:
    return report.onset or report.signal.start


def _durations(record: CaseRecord, report: Report) -> dict[str, float]:
    """Return the seconds from the trouble's start to each milestone. A replayed incident has none to diagnosis."""
    verdict, began = report.verdict, _began(report)
    worked = verdict and verdict.outcome is Recovery.RECOVERED
    live = record.created <= report.window.end + report.window.seconds
    right = report.diagnosis.component and (not record.feedback or record.feedback.right)
    moments = {
        "signal": report.signal.time,
        "diagnosis": record.created + report.duration if live and right else None,
        "fix": report.proposal.started if worked and report.proposal else None,
        "recovery": min(
            filter(None, [None if record.caveat else record.resolved, verdict.time if verdict and worked else None]),
            default=None,
        ),
    }
    return {name: round(moment - began, 3) for name, moment in moments.items() if began and moment and moment > began}
