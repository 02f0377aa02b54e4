"""An observation is one thing that got worse, scored from 0 to 1, before anything is made of it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar

import numpy as np

from rootcall.core.diagnosis import Change, Citation, Fact, Finding, Role
from rootcall.core.frozen import frozen
from rootcall.core.series import Floats
from rootcall.core.telemetry import Metric
from rootcall.technologies import Advice

FAINT = 0.01  # an observation that scores less changes no ranking
NOTABLE = 0.2  # one that scores less is not worth a sentence
CLEAR = 0.5  # one that scores this much is plainly there
HUGE_EFFECT = 1e6  # larger effects score the same, and their squares would overflow


class SymptomKind(StrEnum):
    SLOW = "slow"
    FAILING = "failing"
    SLOW_CALLS = "slow_calls"  # as the caller sees the peer
    FAILING_CALLS = "failing_calls"
    GAP = "gap"  # time between a caller and its peer that neither accounts for
    OWN_TIME = "own_time"
    FLOW = "flow"  # requests take another course, or log new errors
    LOGGED = "logged"  # a log names a mechanism
    RESOURCE = "resource"
    BACKLOG = "backlog"  # connections, threads or open files pile up
    RESTART = "restart"
    DOWN = "down"
    STALL = "stall"
    SURGE = "surge"
    CHANGE = "change"
    FINDING = "finding"
    HOSTED = "hosted"  # what runs on this node is in trouble
    REACHED = "reached"  # what its change reached is in trouble


@frozen(slots=True)
class Blamed:
    """The other party to an error, in the error's own words. The map works out which entity that is."""

    address: str | None = None
    """A host or a service's name, with its port if there is one."""
    technology: str | None = None
    """From a client library's exception, or the server's own wording: `redis`, `postgres`."""


@frozen(slots=True)
class Observation:
    component: str
    sign: SymptomKind
    score: float
    since: float
    peer: str | None = None
    size: float = 0.0
    """The score that it would have if it had never happened before."""
    added: float = 0.0
    """The mean rise in base units: for latency, the time added; for a flow, the requests that changed."""
    metric: Metric | None = None
    usual: float = 0.0
    level: float = 0.0
    text: str = ""
    """What happened, unless `metric`, `usual` and `level` say it."""
    citation: Citation | None = None
    firm: bool = True
    """Whether it is enough, alone, to say that something is wrong."""
    role: Role = Role.SYMPTOM
    cause: str | None = None
    """The mechanism, if the evidence names one."""
    until: float | None = None
    """When it ended; None if it is still going on."""
    times: Sequence[float] = ()
    """Of its log records."""
    standing: bool = False
    """Whether it was there from the first sample or line, so that `since` is only when it was first seen."""
    timed: bool = True
    """False for lines of a log that has no times, whose `since` only puts them in order."""
    rose: float | None = None
    """When its series left its usual level, if that was before `since`, which is never before the onset."""
    fading: bool = False
    """Whether its series' last samples are usual again, though too few to say that it has ended."""
    lasting: bool = False
    """Whether it is logged only when it begins, so that a silence does not show its end."""
    routine: bool = False
    """Whether the series reaches this level in the ordinary course of things. It is then no incident."""
    record: bool = False
    """Whether it counts only because its series never went so far before. That forbids an all-clear, and no more."""
    part: str | None = None
    """The one instance, endpoint, container or mount point that it is about."""
    blames: Blamed | None = None
    """For an error that shows the fault of another, who that is. `cause` is then that other's."""
    bare: bool = False
    """Whether it says only that requests failed, as an access log does."""
    witness: str | None = None
    """Who saw it, if not the component itself."""
    inferred: bool = False
    """Whether the cause was worked out from indirect signs."""
    alerted: bool = False
    """Whether it is only what the signal's own rule says."""
    fact: Fact | None = None
    """What a report says of it, where that is already written."""
    finding: Finding | None = None
    change: Change | None = None
    advice: Advice | None = None
    """What to do about a condition that was found in a log."""
    context: tuple[Fact, ...] = ()
    """What goes with it in a report, such as the lines just before the first error."""


Number = TypeVar("Number", float, Floats)


def squashed(effect: Number) -> Number:
    """Map an effect to a score: 0 at 0, a half at 1, and always under 1, so that no effect swamps other evidence."""
    square = np.clip(effect, 0.0, HUGE_EFFECT) ** 2
    result: Number = square / (1 + square)
    return result
