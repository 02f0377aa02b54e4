"""What we conclude: facts that cite evidence, kept apart from guesses."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from rootcall.core.signal import Subject
from rootcall.core.times import Moment
from rootcall.core.values import Frozen

CAUSES = {
    "cpu_saturation": "CPU saturation",
    "memory_pressure": "memory growth or exhaustion",
    "disk_pressure": "a full or busy disk",
    "network_delay": "network delay or loss",
    "delay": "slow responses",
    "errors": "failing requests",
    "dependency_down": "down or unreachable",
    "crash": "crashes or restarts",
    "traffic_surge": "a surge in traffic",
    "connection_exhaustion": "too many connections or open files",
    "change": "a recent change",
    "job_failed": "a failed job",
    "certificate_expiry": "an expiring certificate",
    "clock_skew": "a drifting clock",
    "replication_lag": "replication lag",
    "capacity": "a limit that was reached",
    "external": "something outside what can be seen",
    "unknown": "an unknown fault",
}
"""The built-in cause labels, and how a report says each. Packs and configuration add more."""


def cause_words(label: str) -> str:
    return CAUSES.get(label, label.replace("_", " "))


class Outcome(StrEnum):
    CAUSE_FOUND = "cause_found"
    INCONCLUSIVE = "inconclusive"
    NO_INCIDENT = "no_incident"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


class Citation(Frozen):
    evidence: str
    quote: str


class Fact(Frozen):
    text: str
    citations: tuple[Citation, ...]


class ActionCall(Frozen):
    """An action from the catalogue, named and not yet run."""

    name: str
    parameters: dict[str, Any] = Field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(self.name)  # findings are hashed, and a dictionary cannot be


class Finding(Frozen):
    """A factual observation about one subject and, apart from it, what it may mean."""

    subject: Subject
    severity: Severity
    observation: Fact
    cause: str | None = None
    hypothesis: str | None = None
    strength: float = Field(1.0, ge=0, le=1)
    """How surely the observation shows that cause. It orders findings of one severity."""
    since: Moment | None = None
    involves: tuple[Subject, ...] = ()
    """What else takes part in the cause, such as the cordoned node that starves a workload."""
    explains: tuple[str, ...] = ()
    """The components whose symptoms follow from this."""
    remedy: ActionCall | None = None
    """The one clear cure, if there is one. It is proposed when triage blames this finding."""


class Change(Frozen):
    """Something that a person or a controller did: a rollout, a sync, a scaling, an edit."""

    subject: Subject
    time: Moment
    observation: Fact


class Suspect(Frozen):
    component: str
    score: float
    cause: str | None = None
    findings: tuple[Finding, ...] = ()


class Diagnosis(Frozen):
    outcome: Outcome
    component: str | None = None
    subjects: tuple[Subject, ...] = ()
    cause: str | None = None
    summary: str
    confidence: float
    author: Literal["triage", "model"]
    facts: tuple[Fact, ...] = ()
    hypotheses: tuple[str, ...] = ()
    ruled_out: tuple[str, ...] = ()
    blind_spots: tuple[str, ...] = ()
    action: ActionCall | None = None
    escalate: bool = False
    """Whether the model asked for a person."""
    dropped: tuple[str, ...] = ()
    """Why claims of the model's were left out: each failed its citation check."""
