"""A clue is one thing that got worse, scored from 0 to 1, before anything is made of it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

import numpy as np

from rootcall.core.diagnosis import Citation
from rootcall.core.series import Floats
from rootcall.core.telemetry import Metric

FAINT = 0.01  # a clue that scores less changes no ranking
NOTABLE = 0.2  # one that scores less is not worth a sentence
CLEAR = 0.5  # one that scores this much is plainly there


class Sign(StrEnum):
    SLOW = "slow"
    FAILING = "failing"
    SLOW_CALLS = "slow_calls"  # as the caller sees the peer
    FAILING_CALLS = "failing_calls"
    GAP = "gap"  # time between a caller and its peer that neither accounts for
    OWN_TIME = "own_time"
    FLOW = "flow"  # requests take another course, or log new errors
    RESOURCE = "resource"
    BACKLOG = "backlog"  # connections, threads or open files pile up
    RESTART = "restart"
    DOWN = "down"
    STALL = "stall"
    SURGE = "surge"
    CHANGE = "change"
    FINDING = "finding"
    HOSTED = "hosted"  # what runs on this node is in trouble


@dataclass(frozen=True, slots=True)
class Clue:
    component: str
    sign: Sign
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


Number = TypeVar("Number", float, Floats)


def squashed(effect: Number) -> Number:
    """0 at 0, a half at 1, never 1: huge effects stay in order but cannot swamp other evidence."""
    square = np.maximum(effect, 0.0) ** 2
    result: Number = square / (1 + square)
    return result
