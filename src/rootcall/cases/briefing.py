"""What a model is told first: the signal, what the team wrote down, and what triage found."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rootcall.cases.desk import Case
from rootcall.cases.surroundings import map_lines
from rootcall.core.diagnosis import Diagnosis, Fact
from rootcall.core.series import label_text
from rootcall.core.signal import Signal
from rootcall.core.times import clock, iso
from rootcall.core.units import listed, shortened
from rootcall.triage.verdict import EXPLAINED_SUSPECTS, Triage

TOPOLOGY_CHARACTERS = 1200
FIELD_CHARACTERS = 600
TEXT_CHARACTERS = 8000
LISTED_MEMBERS = 5


def opening(case: Case, *sections: str) -> str:
    desk = case.desk
    team = [
        desk.topology and f"Configured topology (caller -> callees): {_calls(desk.topology)}",
        desk.notes and f"The team's notes and SLOs:\n{desk.notes.strip()}",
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
        ("Hypothesis", diagnosis.hypotheses),
        ("Ruled out", diagnosis.ruled_out),
        ("Not seen", diagnosis.blind_spots),
    )
    return "\n".join(
        [
            f"{diagnosis.outcome}, confidence {diagnosis.confidence}: {diagnosis.summary}",
            *map(_fact_line, diagnosis.facts),
            *(f"{heading}: {shortened(text, FIELD_CHARACTERS)}" for heading, texts in sections for text in texts),
        ]
    )


def triage_text(found: Triage, placement: Sequence[tuple[str, str]]) -> str:
    lines = [diagnosis_text(found.diagnosis.model_copy(update={"hypotheses": ()}))]
    if found.onset:
        lines.append(f"Onset: {clock(found.onset)}")
    said = set(found.diagnosis.facts)
    suspects = [suspect for suspect in found.suspects[:EXPLAINED_SUSPECTS] if suspect.findings]
    for suspect in suspects:
        lines.append(f"Suspect {suspect.component}, score {suspect.score:.2f}, {suspect.cause}")
        facts = [finding.observation for finding in suspect.findings if finding.observation not in said][:2]
        lines += map(_fact_line, facts)
        said.update(facts)
    return "\n".join([*lines, *map_lines(found.edges, placement, [suspect.component for suspect in suspects[:3]])])


def _fact_line(fact: Fact) -> str:
    return f"- {shortened(fact.text, FIELD_CHARACTERS)} [{', '.join(citation.evidence for citation in fact.citations)}]"


def _calls(edges: Iterable[tuple[str, str]]) -> str:
    callees: dict[str, list[str]] = defaultdict(list)
    for caller, callee in edges:
        callees[caller].append(callee)
    return shortened(
        "; ".join(f"{caller} -> {', '.join(names)}" for caller, names in callees.items()), TOPOLOGY_CHARACTERS
    )
