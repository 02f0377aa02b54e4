"""A proposed fix: what it would do, who decided, and whether it worked."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from pydantic import Field

from rootcall.core.diagnosis import ActionCall, Fact
from rootcall.core.signal import Subject
from rootcall.core.times import Moment
from rootcall.core.units import listed
from rootcall.core.values import Frozen


def named(subjects: Sequence[Subject]) -> str:
    """Return the subjects in words, such as `Deployment shop/web`."""
    return listed(
        [
            f"{subject.kind} {'/'.join(filter(None, [subject.cluster, subject.namespace, subject.name]))}"
            for subject in subjects
        ],
        5,
    )


class FileEdit(Frozen):
    """A file's whole text before and after a change. None means that the file does not exist."""

    path: str
    before: str | None
    after: str | None


class Plan(Frozen):
    """What an action would do, worked out from live reads. It is stored and shown, so it holds no secret."""

    targets: tuple[Subject, ...] = Field(min_length=1)
    """Each must be among the diagnosis's subjects, and no other action may be under way on any."""
    preview: str
    """One sentence that says what changes, from what, to what."""
    details: tuple[str, ...] = ()
    """The change line by line, and whatever else an approver should know."""
    files: tuple[FileEdit, ...] = Field((), exclude=True, repr=False)
    """The files that it would change. They may hold secrets: they are redacted whole, and only `diff` is kept."""
    diff: str | None = None
    preconditions: tuple[str, ...] = ()
    """What was found to hold."""
    blast_radius: int = 1
    """How many running things, such as pods, machines or sessions, it would stop or start."""
    connection: str
    """Tells this system from every other, as by its address and its own id."""
    success: str
    """What `Action.sample` will look for."""
    undo: ActionCall | None = None
    pinned: dict[str, Any] = Field(default_factory=dict)
    """JSON that must read the same at execution as when it was proposed, such as a uid and the old value."""
    baseline: dict[str, Any] = Field(default_factory=dict)
    """JSON that may drift. It is read again, and stored, just before the action runs."""


class ProposalStatus(StrEnum):
    """How far a proposal has got."""

    PENDING = "pending"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"  # the fault ended, or a newer proposal for it was made
    APPROVED = "approved"
    REFUSED = "refused"  # approved, but no longer fit to run; nothing was changed
    EXECUTING = "executing"
    WAITING = "waiting"  # handed over, as a pull request is, and not live yet
    NOT_APPLIED = "not_applied"  # handed over, and turned down there; nothing was changed
    APPLIED = "applied"
    FAILED = "failed"
    UNKNOWN = "unknown"  # it was interrupted, and the target does not show whether it took effect


NEVER_APPROVED = (ProposalStatus.REJECTED, ProposalStatus.EXPIRED, ProposalStatus.WITHDRAWN)
UNCHANGED = (ProposalStatus.REFUSED, ProposalStatus.NOT_APPLIED)
"""The ways in which an approved proposal can end with its target untouched."""


class Stage(StrEnum):
    """How far a change that was handed over has come."""

    OPEN = "open"
    DECLINED = "declined"
    ACCEPTED = "accepted"  # merged, say, and not yet seen to be running
    LIVE = "live"


class Progress(Frozen):
    stage: Stage
    text: str
    """One sentence that says how it stands."""
    url: str | None = None
    since: Moment | None = None
    """When it reached this stage, if that is known."""
    problem: str | None = None
    """Why the latest look failed, if it did."""
    memo: dict[str, Any] = Field(default_factory=dict)
    """JSON that the action wants to have again, such as a pull request's number."""

    def __str__(self) -> str:
        return f"{self.text} The latest look failed: {self.problem}." if self.problem else self.text


class Review(Frozen):
    """What one gate made of a proposal."""

    gate: str
    passed: bool
    reason: str


class Proposal(Frozen):
    """A fix that was proposed for a case, and how far it has got."""

    id: str
    token: str
    """Names the proposal to whoever decides. It grants nothing in itself."""
    case: str
    action: str
    parameters: dict[str, Any] = Field(default_factory=dict)
    target: str
    """The plan's targets, in words."""
    plan: Plan
    status: ProposalStatus = ProposalStatus.PENDING
    created: Moment
    expires: Moment
    digest: str = ""
    """A keyed hash of all that an approval binds."""
    reviews: tuple[Review, ...] = ()
    undoes: str | None = None
    """The id of the proposal that this one would reverse."""
    decided_by: str | None = None
    decided: Moment | None = None
    started: Moment | None = None
    result: str | None = None
    """What the action did, or why it did not."""
    progress: Progress | None = None
    """For a change that goes live later, how it stood when last looked at."""

    @property
    def what(self) -> str:
        """The action and its target, in words that tell an undo from a fix."""
        return f"{self.action} on {self.target}{' (the undo)' if self.undoes else ''}"

    def overlaps(self, other: "Proposal") -> bool:
        """Return whether they share a target. A cluster may go by two names, so its connection counts too."""
        ours, theirs = (
            {(subject.kind, subject.namespace, subject.name) for subject in each.plan.targets} for each in (self, other)
        )
        same = self.plan.connection == other.plan.connection
        return not ours.isdisjoint(theirs) and (same or not set(self.plan.targets).isdisjoint(other.plan.targets))


class Recovery(StrEnum):
    RECOVERED = "recovered"
    NOT_RECOVERED = "not_recovered"
    UNKNOWN = "unknown"


class Verdict(Frozen):
    """Whether the system recovered after a fix, and how that is known."""

    proposal: str
    """The id of the proposal that was judged. The report's own may by now be its undo."""
    action: str
    target: str
    outcome: Recovery
    reason: str
    before: tuple[Fact, ...] = ()
    after: tuple[Fact, ...] = ()
    time: Moment


class Escalation(Frozen):
    """Why a case needs a person."""

    reasons: tuple[str, ...]
    owner: str | None = None
    """What manages the target, and would revert a change made behind its back."""
    patch: str | None = None
    """The change to make at the source instead."""
