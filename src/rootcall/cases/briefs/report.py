"""A report in a few hundred tokens. Its fields have the names and places that they have in the whole report."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rootcall.cases.briefs.brief import BRIEF_TOKENS, Ask, Brief, cited, clipped, most_tokens, present
from rootcall.core.diagnosis import Commit, Fact, Fault, Outcome
from rootcall.core.remedy import ProposalStatus
from rootcall.core.report import Report
from rootcall.core.times import iso
from rootcall.core.units import listed
from rootcall.knowledge.memory import cause_text
from rootcall.render import wording

QUOTE_CHARACTERS = 40  # enough to search the evidence for
NAME_CHARACTERS = 80
MOST_CITATIONS = 2  # of one fact
MOST_PATH = 6  # components


class _Room(NamedTuple):
    facts: int
    others: int
    """Items in each of the other lists."""
    characters: int


_ROOMS = (
    *(_Room(facts, 3, 300) for facts in (6, 4)),
    *(_Room(facts, 2, 220) for facts in (4, 3)),
    *(_Room(3, 1, characters) for characters in (220, 160)),
    *(_Room(2, 1, characters) for characters in (160, 110)),
    *(_Room(1, others, characters) for others, characters in ((1, 110), (0, 110), (0, 40))),
)


def report_brief(report: Report, **about: str) -> Brief:
    """Return the fullest brief that fits. An MCP client receives both its text and its JSON, so the two count.

    `about` are further fields for the JSON.
    """
    for room in _ROOMS:
        data = about | _data(report, room)
        brief = Brief(data, list(_lines(report, data, room)), list(_asks(report))[: 1 + max(room.others, 1)])
        if most_tokens(brief.text()) + most_tokens(json.dumps(brief.with_calls())) <= BRIEF_TOKENS:
            break
    return brief


def _data(report: Report, room: _Room) -> dict[str, Any]:
    diagnosis, left_out = report.diagnosis, {}

    def first(name: str, items: Sequence[Any], most: int = room.others) -> Sequence[Any]:
        if len(items) > most:
            left_out[name] = len(items) - most
        return items[:most]

    def texts(name: str, items: Sequence[str]) -> list[str]:
        return [clipped(text, room.characters) for text in first(name, items)]

    found = diagnosis.outcome is Outcome.CAUSE_FOUND
    faults = first("faults", diagnosis.faults, 1 + room.others + bool(room.others))
    conclusion = {
        "outcome": diagnosis.outcome,
        "component": diagnosis.component and clipped(diagnosis.component, NAME_CHARACTERS),
        "cause": diagnosis.cause,
        "confidence": diagnosis.confidence,
        "summary": clipped(diagnosis.summary, 2 * room.characters),
        "author": diagnosis.author,
        "facts": [_fact(fact, room) for fact in first("facts", diagnosis.facts, room.facts)],
    }
    details = present(
        subjects=[subject.model_dump(exclude_none=True) for subject in diagnosis.subjects[: min(room.others, 1)]],
        faults=[_fault(fault, room if place else None) for place, fault in enumerate(faults)],
        commits=[_commit(commit, room) for commit in first("commits", diagnosis.commits, min(room.others, 2))],
        unrelated=[_fault(fault, None) for fault in first("unrelated", diagnosis.unrelated)],
        next_steps=[clipped(step, 2 * room.characters) for step in first("next_steps", diagnosis.next_steps)],
        hypotheses=texts("hypotheses", diagnosis.hypotheses),
        ruled_out=[] if found else texts("ruled_out", diagnosis.ruled_out),
        blind_spots=texts("blind_spots", diagnosis.blind_spots),
    )
    passed_over = [f"{file.name}: {file.detail}" for file in report.files if not file.read_as]
    pending = report.proposal if report.proposal and report.proposal.status is ProposalStatus.PENDING else None
    return present(
        case=report.case,
        review=report.feedback and clipped(cause_text(report, report.feedback), 2 * room.characters),
        diagnosis=conclusion | details,
        onset=report.onset and iso(report.onset),
        path=[clipped(name, NAME_CHARACTERS) for name in report.path if room.others and len(report.path) <= MOST_PATH],
        # Without its token: an agent that can run commands is not handed the one that approves.
        proposal=pending and {"action": pending.action, "preview": clipped(pending.plan.preview, room.characters)},
        passages=[
            {"source": clipped(passage.source, NAME_CHARACTERS), "evidence": passage.evidence}
            for passage in first("passages", [each for each in report.passages if each.evidence], min(room.others, 1))
        ],
        incomplete=report.incomplete and clipped(report.incomplete, room.characters),
        passed_over=texts("passed_over", passed_over),
        left_out=left_out,
    )


def _fact(fact: Fact, room: _Room) -> dict[str, Any]:
    quotes = {citation.evidence: citation.quote[:QUOTE_CHARACTERS] for citation in reversed(fact.citations)}
    citations = [{"evidence": key, "quote": quotes[key]} for key in wording.cited_ids(fact)[:MOST_CITATIONS]]
    return {"text": clipped(fact.text, room.characters), "citations": citations}


def _fault(fault: Fault, room: _Room | None) -> dict[str, Any]:
    """With no room, only name the fault. The first one's facts are the diagnosis's own."""
    named = present(component=clipped(fault.component, NAME_CHARACTERS), cause=fault.cause, ongoing=fault.ongoing)
    if room is None:
        return named
    return named | {"confidence": fault.confidence, "facts": [_fact(fact, room) for fact in fault.facts[:1]]}


def _commit(commit: Commit, room: _Room) -> dict[str, Any]:
    return present(
        id=commit.id[:12],
        subject=clipped(commit.subject, NAME_CHARACTERS),
        path=commit.path and clipped(commit.path, NAME_CHARACTERS),
        reason=clipped(commit.reason, room.characters),
    )


def _lines(report: Report, data: dict[str, Any], room: _Room) -> Iterator[str]:
    diagnosis, shown = report.diagnosis, data["diagnosis"]
    if review := data.get("review"):
        yield review
    state = "".join(f" {wording.fault_state(fault)}" for fault in diagnosis.faults[:1])
    yield f"Case {report.case}: {diagnosis.outcome}, confidence {diagnosis.confidence:.2f}. {shown['summary']}{state}"
    yield from (f"- {cited(fact, room.characters)}" for fact in diagnosis.facts[: room.facts])
    for fault, named in list(zip(diagnosis.faults, shown.get("faults", ()), strict=False))[1:]:
        facts = "".join(f" {cited(fact, room.characters)}" for fact in fault.facts[:1])
        yield f"Another fault: {named['component']}, {fault.cause}.{facts}"
    for commit in shown.get("commits", ()):
        yield f"Suspect commit {commit['id']} “{commit['subject']}”: {commit['reason']}"
    if unrelated := shown.get("unrelated"):
        yield f"Broken, but not tied to this: {listed([fault['component'] for fault in unrelated])}"
    if proposal := data.get("proposal"):
        yield f"A fix awaits a person's approval: {proposal['preview']}"
    yield from (f"Advice to read: {each['source']} [{each['evidence']}]" for each in data.get("passages", ()))
    if incomplete := data.get("incomplete"):
        yield f"This is triage's report, because {incomplete}"
    headings = {"next_steps": "Step", "hypotheses": "A guess", "ruled_out": "Ruled out", "blind_spots": "Not seen"}
    yield from (f"{heading}: {text}" for name, heading in headings.items() for text in shown.get(name, ()))
    yield from (f"Passed over {text}" for text in data.get("passed_over", ()))
    if left_out := data.get("left_out"):
        yield f"Left out: {', '.join(f'{name} ({count})' for name, count in left_out.items())}"


def _asks(report: Report) -> Iterator[Ask]:
    """Yield the calls that would check a cause or, where there is none, carry the search on. The best come first."""
    diagnosis, case = report.diagnosis, {"case": report.case}
    around = present(component=diagnosis.component if len(diagnosis.component or "") <= NAME_CHARACTERS else None)
    check = [
        Ask("to check the first fact", "evidence_read", case | {"id": fact.citations[0].evidence})
        for fact in diagnosis.facts[:1]
        if fact.citations
    ]
    changes = [Ask("for what was changed", "change_timeline", case)] if report.changes else []
    if diagnosis.outcome is Outcome.CAUSE_FOUND:
        yield from (*check, *changes, Ask("for what it reaches", "system_map", case | around))
        return
    yield Ask("for what was seen, and what was not", "system_map", case | around)
    leads = [*(fault.component for fault in diagnosis.unrelated), *(s.component for s in report.suspects if s.findings)]
    lead = next((name for name in leads if name != diagnosis.component and len(name) <= NAME_CHARACTERS), None)
    if lead and (diagnosis.unrelated or diagnosis.outcome is Outcome.INCONCLUSIVE):
        times = present(start=report.onset and iso(report.onset), end=iso(report.window.end))
        yield Ask("with the same sources", "investigate", {"text": f"What is wrong with {lead}?"} | times)
    yield from (*changes, *check)
