"""What a case ends with. Every entry point and destination renders this one value."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from rootcall.core.advice import Passage
from rootcall.core.diagnosis import Change, Diagnosis, Fact, Figures, Suspect, cited_facts
from rootcall.core.evidence import Status
from rootcall.core.feedback import Feedback
from rootcall.core.incident_map import IncidentMap
from rootcall.core.remedy import Escalation, Proposal, Verdict
from rootcall.core.signal import Signal
from rootcall.core.times import Moment, Window
from rootcall.core.units import Unit
from rootcall.core.values import Frozen


class CaseStatus(StrEnum):
    OPEN = "open"
    DONE = "done"
    CANCELLED = "cancelled"
    FAILED = "failed"


class Disposition(StrEnum):
    """What came of a diagnosis: nothing, a proposal or an escalation."""

    NONE = "none"
    PROPOSAL = "proposal"
    ESCALATED = "escalated"


class Usage(Frozen):
    """What the model used, summed over every turn. Triage's own reads are not counted."""

    turns: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars; None if no price is known."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            turns=self.turns + other.turns,
            tool_calls=self.tool_calls + other.tool_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=sum(costs) if costs else None,
        )


class Chart(Frozen):
    """The series behind a fact, found by that fact's citation."""

    evidence: str
    quote: str
    title: str
    unit: Unit
    start: Moment
    end: Moment
    values: tuple[float | None, ...]
    """Evenly spaced from `start` to `end`. Each is a sample that occurred, and None is a gap."""
    figures: Figures | None = None


class Impact(Frozen):
    """The requests to one component that failed, or that slowed. A request that passes several counts in each."""

    component: str
    effect: Literal["failed", "slowed"]
    affected: int | None
    """None if only a mean or a high percentile is known. From a median, it is the least that there can have been."""
    requests: int
    """All that the component had between `since` and `until`."""
    estimated: bool
    """Whether the figures come from rates, and not from counting requests."""
    since: Moment
    until: Moment
    ongoing: bool
    """Whether `until` is only where the window ends."""
    fact: Fact
    slower_than: float | None = None
    """The seconds beyond which a request counted as slowed."""


class Read(Frozen):
    """A line of the ledger's index."""

    id: str
    call: str
    status: Status
    duration: float
    link: str | None = None


class InputFile(Frozen):
    """A file that was given to investigate, and what became of it."""

    name: str
    read_as: str | None = None
    """What it was taken for, such as `plain log` or `Jaeger export`. None if it was passed over."""
    detail: str = ""
    """What it held, such as `1,204 lines of ledger`, or why it was passed over."""


class Report(Frozen):
    case: str
    feedback: Feedback | None = None
    """A person's confirmation or correction. A correction leads every rendering of the report."""
    diagnosis: Diagnosis
    suspects: tuple[Suspect, ...] = ()
    disposition: Disposition = Disposition.NONE
    proposal: Proposal | None = None
    """The latest, which after a fix that did not work is its undo."""
    undone: Proposal | None = Field(None, exclude_if=lambda fix: fix is None)
    """If `proposal` is an undo, the fix that it reverses."""
    verdict: Verdict | None = None
    escalation: Escalation | None = None
    passages: tuple[Passage, ...] = ()
    """The runbooks that best match, and then the earlier cases that this one repeats."""
    usage: Usage = Usage()
    signal: Signal
    window: Window
    onset: Moment | None = None
    path: tuple[str, ...] = ()
    """The components from the cause to the symptom."""
    map: IncidentMap | None = None
    impact: tuple[Impact, ...] = ()
    """Empty where requests cannot be counted."""
    changes: tuple[Change, ...] = ()
    """What was changed around the onset, in order."""
    charts: tuple[Chart, ...] = ()
    evidence: tuple[Read, ...] = ()
    model: str | None = None
    prompt_version: str | None = None
    incomplete: str | None = None
    """Why the diagnosis is triage's although a model was asked."""
    result: Any = None
    """The answer in the caller's own schema, if one was given."""
    result_error: str | None = None
    """Why `result` is a fallback that code filled in from the diagnosis."""
    duration: float = 0.0
    files: tuple[InputFile, ...] = ()


def facts_in(report: Report) -> tuple[Fact, ...]:
    """Return every fact that a report shows, once."""
    verdict, nodes = report.verdict, report.map.nodes if report.map else ()
    return tuple(
        dict.fromkeys(
            [
                *cited_facts(report.diagnosis),
                *(impact.fact for impact in report.impact),
                *((*verdict.before, *verdict.after) if verdict else ()),
                *(change.observation for change in report.changes),
                *(node.fact for node in nodes),
            ]
        )
    )


class Answer(Frozen):
    """The reply to a question."""

    case: str
    text: str
    evidence: tuple[Read, ...] = ()
    """What the text cites."""
    unverified: tuple[str, ...] = ()
    """Names, numbers and ids in the text that no evidence holds."""
    usage: Usage = Usage()
    model: str | None = None
    incomplete: str | None = None
    result: Any = None
    result_error: str | None = None
