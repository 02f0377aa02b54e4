"""What a metric's name means, and the values of series."""

from rootcall.core.arithmetic import constant
from rootcall.core.metrics import meaning_of, unit_of
from rootcall.core.series import MARK, Floats, gaps_as_none, label_text, quantile
from rootcall.core.telemetry import Threshold
from rootcall.core.units import base

__all__ = [
    "MARK",
    "Floats",
    "Threshold",
    "base",
    "constant",
    "gaps_as_none",
    "label_text",
    "meaning_of",
    "quantile",
    "unit_of",
]
