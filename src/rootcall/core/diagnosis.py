"""What we conclude: facts that cite evidence, kept apart from guesses."""

import math
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from rootcall.core.signal import Subject
from rootcall.core.times import Moment
from rootcall.core.units import Unit
from rootcall.core.values import Frozen

CAUSES = {
    "cpu_saturation": "CPU saturation",
    "memory_pressure": "memory growth or exhaustion",
    "disk_pressure": "a full or busy disk",
    "network_delay": "network delay or loss",
    "delay": "slow responses",
    "errors": "failing requests",
    "dependency_down": "down or unreachable",
    "slow_dependency": "a dependency that answers slowly",
    "crash": "crashes or restarts",
    "traffic_surge": "a surge in traffic",
    "traffic_drop": "a drop in traffic",
    "connection_exhaustion": "too many connections or open files",
    "change": "a recent change",
    "job_failed": "a failed job",
    "certificate_expiry": "an expiring certificate",
    "clock_skew": "a drifting clock",
    "replication_lag": "replication lag",
    "capacity": "a limit that was reached",
    "pool_exhausted": "an exhausted connection pool",
    "lock_contention": "waits for a lock",
    "slow_queries": "slow queries",
    "rate_limited": "a rate limit that was reached",
    "read_only_database": "a read-only database",
    "schema_mismatch": "a table, column or topic that does not exist",
    "bad_credentials": "bad credentials",
    "bad_configuration": "a missing or invalid setting",
    "missing_file": "a missing file or module",
    "permission_denied": "permission denied",
    "port_conflict": "a port conflict",
    "dns_failure": "a name that does not resolve",
    "tls_failure": "a failed TLS handshake",
    "code_error": "an exception in its own code",
    "stopped": "stopped, and not started again",
    "frozen": "frozen, with its processes suspended",
    "backlog": "a growing backlog",
    "no_consumer": "a queue that nothing consumes",
    "no_backend": "no backend to send requests to",
    "no_quorum": "a cluster with no leader, or with too few members",
    "external": "something outside what can be seen",
    "unknown": "an unknown fault",
}
"""The built-in cause labels, and how a report says each. Packs and configuration add more."""
SYMPTOM_CAUSES = (None, "unknown", "delay", "errors")
"""These say that something is in trouble, and not why."""
STATE_CAUSES = ("crash", "dependency_down", "job_failed")
"""The cause labels that say what is broken, and not what broke it."""


def cause_words(label: str) -> str:
    """Return what a cause label means, in words."""
    return CAUSES.get(label, label.replace("_", " "))


class Outcome(StrEnum):
    CAUSE_FOUND = "cause_found"
    INCONCLUSIVE = "inconclusive"
    NO_INCIDENT = "no_incident"


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


class Role(StrEnum):
    """What an observation can be used for."""

    SYMPTOM = "symptom"  # trouble that may come from elsewhere: errors, latency, a restart
    CONDITION = "condition"  # a mechanism in the thing itself: a limit reached, a lock held, a missing reference
    CHANGE = "change"  # something that was done to it
    CLEAR = "clear"  # it was measured, and is fine


class Tie(StrEnum):
    """What connects a fault with the thing that was asked about."""

    ITSELF = "itself"
    DEPENDENCY = "dependency"  # known edges lead from one to the other
    SCOPE = "scope"  # the whole scope was asked about
    TIME = "time"  # they began together, and no known edge says more
    NONE = "none"


class Citation(Frozen):
    evidence: str
    quote: str


_Number = Annotated[float | None, AfterValidator(lambda value: value if math.isfinite(value or 0.0) else None)]


class Figures(Frozen):
    """The numbers and times that a fact gives for a series. Its chart and its evidence mark these, and no others."""

    unit: Unit = Unit.NONE
    usual: _Number = None
    level: _Number = None
    """What it reached."""
    latest: _Number = None
    since: Moment | None = None
    until: Moment | None = None
    threshold: _Number = None
    limit: _Number = None
    """The value at which it runs out."""


class Fact(Frozen):
    text: str
    citations: tuple[Citation, ...]
    figures: Figures | None = Field(None, exclude_if=lambda figures: figures is None)
    """For a fact whose first citation is a series."""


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
    """Read only if `role` is not given: with the severity, it says whether the finding is a condition."""
    role: Role | None = None
    inferred: bool = False
    """Whether the cause was worked out from indirect signs, such as a client's errors, and not seen itself."""
    since: Moment | None = None
    until: Moment | None = None
    """When it ended; None if it is still going on."""
    part: str | None = None
    """The one part of the subject that it is about, as its kind and name: `filesystem /srv`, `queue mail`."""
    involves: tuple[Subject, ...] = ()
    """What else takes part in the cause, such as the cordoned node that starves a workload."""
    explains: tuple[str, ...] = ()
    """The components whose symptoms follow from this."""
    remedy: ActionCall | None = None
    """The one clear fix, if there is one. It is proposed when triage blames this finding."""
    confirm: str | None = None
    """A command with which a person can confirm it. It is shown, and never run."""
    cure: str | None = None
    """What usually fixes it, as a sentence for a person."""


class ChangeKind(StrEnum):
    DEPLOY = "deploy"
    CONFIG = "config"
    FLAG = "flag"
    MIGRATION = "migration"
    RESTART = "restart"
    OTHER = "other"


class Change(Frozen):
    """Something that a person or a controller did: a rollout, a sync, a scaling, an edit."""

    subject: Subject
    time: Moment
    observation: Fact
    kind: ChangeKind = ChangeKind.OTHER
    version: str | None = None
    previous_version: str | None = None
    repository: str | None = None
    """The URL of the repository that `commit` is in, if the source of the change knows it."""
    commit: str | None = None
    previous_commit: str | None = None
    """What was running before. The change brought the commits after this one, up to `commit`."""
    author: str | None = None
    url: str | None = None
    inferred: bool = False
    """Whether it is known only from a log or a counter, which a crash or a routine job can make say the same."""


class Commit(Frozen):
    """A commit that the evidence ties to a fault."""

    id: str
    subject: str
    author: str
    url: str | None = None
    reason: str
    strong: bool = False
    """Whether the evidence singles it out well enough for its revert to be proposed."""
    repository: str | None = None
    path: str | None = None
    hunk: str | None = None
    """The part of its diff, in the file `path`, that the reason is about."""
    citations: tuple[Citation, ...] = ()
    rolled_back: bool = False
    """Whether the release took it away, so that the fault is its absence. The hunk is then reversed."""

    @property
    def fact(self) -> Fact:
        return Fact(text=self.reason, citations=self.citations)


class Suspect(Frozen):
    component: str
    score: float
    cause: str | None = None
    findings: tuple[Finding, ...] = ()


class Fault(Frozen):
    """One thing that is broken for a reason of its own."""

    component: str
    cause: str | None = None
    summary: str
    confidence: float
    subjects: tuple[Subject, ...] = ()
    facts: tuple[Fact, ...] = ()
    since: Moment | None = None
    ongoing: bool | None = None
    """Whether it was still going on when the window ended; None if nothing shows."""
    tie: Tie | None = None


class Diagnosis(Frozen):
    """What an investigation concluded, with the facts behind it."""

    outcome: Outcome
    component: str | None = None
    subjects: tuple[Subject, ...] = ()
    cause: str | None = None
    summary: str
    confidence: float
    author: Literal["triage", "model"]
    facts: tuple[Fact, ...] = ()
    faults: tuple[Fault, ...] = ()
    """Every independent fault that bears on the signal. The fields above are the first one's."""
    unrelated: tuple[Fault, ...] = ()
    """What else is broken, with nothing to tie it to the signal. No fix is proposed for these."""
    commits: tuple[Commit, ...] = ()
    """Suspect commits, the likeliest first."""
    history: tuple[Fact, ...] = ()
    """Trouble that had ended before this began."""
    next_steps: tuple[str, ...] = ()
    """What would settle an inconclusive case or, for a cause that was found, how to confirm and fix it."""
    hypotheses: tuple[str, ...] = ()
    ruled_out: tuple[str, ...] = ()
    blind_spots: tuple[str, ...] = ()
    action: ActionCall | None = None
    escalate: bool = False
    """Whether the model asked for a person."""
    dropped: tuple[str, ...] = ()
    """Why claims of the model's were left out: each failed its citation check."""

    @model_validator(mode="before")
    @classmethod
    def _with_first_fault(cls, given: Any) -> Any:
        """Give a found cause its fault, since reports that were stored before there were several have none."""
        if not isinstance(given, dict) or given.get("faults") or given.get("outcome") != Outcome.CAUSE_FOUND:
            return given
        first = {name: given[name] for name in Fault.model_fields if name in given}
        return given | {"faults": [first]} if first.get("component") else given


def cited_facts(diagnosis: Diagnosis) -> tuple[Fact, ...]:
    """Return every fact of the diagnosis once: its own, its other faults', what else is broken, its commits' reasons
    and its history."""
    others = (fact for fault in (*diagnosis.faults, *diagnosis.unrelated) for fact in fault.facts)
    reasons = (commit.fact for commit in diagnosis.commits)
    return tuple(dict.fromkeys([*diagnosis.facts, *others, *reasons, *diagnosis.history]))
