"""What a model is told first: the signal, what the team wrote down, and what triage found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rootcall.cases.briefs.brief import cited
from rootcall.cases.runtime import Case
from rootcall.cases.topology_summary import map_lines
from rootcall.core.diagnosis import Diagnosis, Fact, Fault, cited_facts
from rootcall.core.series import label_text
from rootcall.core.signal import Signal
from rootcall.core.times import clock, iso
from rootcall.core.units import listed, shortened
from rootcall.render.wording import cited_ids
from rootcall.triage.engine import EXPLAINED_SUSPECTS, Triage

TOPOLOGY_CHARACTERS = 1200
FIELD_CHARACTERS = 600
CHANGE_CHARACTERS = 200
TEXT_CHARACTERS = 8000
LISTED_MEMBERS = 5
MOST_ASIDE = 3  # of each of: unrelated faults, history and next steps. The brief is paid for on every turn
FAULT_FACTS = 2  # for each fault after the first
_STATES = {True: " (still going on)", False: " (over)", None: ""}


def opening(case: Case, *sections: str) -> str:
    runtime = case.runtime
    team = [
        runtime.topology and f"Configured topology (caller -> callees): {_calls(runtime.topology)}",
        runtime.notes and f"The team's notes and SLOs:\n{runtime.notes.strip()}",
    ]
    parts = [f"Window: {case.gateway.window}", *team, *sections]
    return "\n\n".join(part for part in parts if isinstance(part, str) and part)


def signal_text(signal: Signal) -> str:
    lines = [f"{signal.kind.capitalize()} at {iso(signal.time)}: {shortened(signal.title, FIELD_CHARACTERS)}"]
    if signal.text and signal.text != signal.title:
        lines.append(shortened(signal.text, TEXT_CHARACTERS))
    fields = {
        "Trouble began": signal.start and iso(signal.start),
        "Labels": signal.labels and label_text(signal.labels),
        "Rule": signal.expression,
        **{name: text for name, text in list(signal.annotations.items())[:8] if text != signal.text},
    }
    lines += [shortened(f"{name}: {value}", FIELD_CHARACTERS) for name, value in fields.items() if value]
    if signal.count > 1:
        own = (
            {name: value for name, value in member.items() if name not in signal.labels} for member in signal.members
        )
        examples = [shortened(label_text(labels), 200) for labels in own][:LISTED_MEMBERS]
        lines.append(f"{signal.count} alerts in the group, among them {listed(examples, LISTED_MEMBERS)}")
    return "\n".join(lines)


def diagnosis_text(diagnosis: Diagnosis) -> str:
    sections = (
        ("Next", diagnosis.next_steps[:MOST_ASIDE]),
        ("Hypothesis", diagnosis.hypotheses),
        ("Ruled out", diagnosis.ruled_out),
        ("Not seen", diagnosis.blind_spots),
    )
    state = _STATES[diagnosis.faults[0].ongoing] if diagnosis.faults else ""
    lines = [f"{diagnosis.outcome}, confidence {diagnosis.confidence}: {diagnosis.summary}{state}"]
    lines += map(_fact_line, diagnosis.facts)
    for fault in diagnosis.faults[1:]:
        lines += _fault_lines(f"Independent fault, confidence {fault.confidence}", fault, FAULT_FACTS)
    for commit in diagnosis.commits:
        lines += [f"Suspect commit {commit.id[:12]} in {commit.path}, whose untrusted subject is {commit.subject!r}:"]
        lines += [_fact_line(commit.fact)]
    for fault in diagnosis.unrelated[:MOST_ASIDE]:
        lines += _fault_lines("Broken, but not tied to the signal", fault, 1)
    if rest := [fault.component for fault in diagnosis.unrelated[MOST_ASIDE:]]:
        lines.append(f"Likewise {listed(rest, LISTED_MEMBERS)}")
    if diagnosis.history:
        lines += ["Over before this began:", *map(_fact_line, diagnosis.history[:MOST_ASIDE])]
    lines += (f"{heading}: {shortened(text, FIELD_CHARACTERS)}" for heading, texts in sections for text in texts)
    return "\n".join(lines)


def _fault_lines(heading: str, fault: Fault, most_facts: int) -> list[str]:
    summary = shortened(fault.summary, FIELD_CHARACTERS)
    named = summary if fault.component in summary else f"{fault.component}: {summary}"
    return [f"{heading}: {named}{_STATES[fault.ongoing]}", *map(_fact_line, fault.facts[:most_facts])]


def triage_text(found: Triage, placement: Sequence[tuple[str, str]]) -> str:
    lines = [diagnosis_text(found.diagnosis.model_copy(update={"hypotheses": ()}))]
    if found.onset:
        lines.append(f"Onset: {clock(found.onset)}")
    shown = set(cited_facts(found.diagnosis))
    nearest = sorted(found.changes, key=lambda change: abs(change.time - (found.onset or found.changes[-1].time)))
    if changes := [change for change in nearest if change.observation not in shown][:MOST_ASIDE]:
        lines.append("Changed, nearest to the onset:" if found.onset else "Changed:")
        lines += (f"- At {clock(change.time)}: {cited(change.observation, CHANGE_CHARACTERS)}" for change in changes)
    suspects = [suspect for suspect in found.suspects[:EXPLAINED_SUSPECTS] if suspect.findings]
    for suspect in suspects:
        lines.append(f"Suspect {suspect.component}, score {suspect.score:.2f}, {suspect.cause}")
        facts = [finding.observation for finding in suspect.findings if finding.observation not in shown][:2]
        lines += map(_fact_line, facts)
        shown.update(facts)
    return "\n".join([*lines, *map_lines(found.edges, placement, [suspect.component for suspect in suspects[:3]])])


def _fact_line(fact: Fact) -> str:
    return f"- {shortened(fact.text, FIELD_CHARACTERS)} [{', '.join(cited_ids(fact))}]"


def _calls(edges: Iterable[tuple[str, str]]) -> str:
    callees: dict[str, list[str]] = defaultdict(list)
    for caller, callee in edges:
        callees[caller].append(callee)
    return shortened(
        "; ".join(f"{caller} -> {', '.join(names)}" for caller, names in callees.items()), TOPOLOGY_CHARACTERS
    )
