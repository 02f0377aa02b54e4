"""The catalogue of what is known about each piece of software."""

from rootcall.technologies import (
    PLACEHOLDER,
    Advice,
    LabelEdge,
    Layer,
    Measure,
    Requests,
    Rule,
    Technology,
    filled,
    in_use,
)

__all__ = [
    "PLACEHOLDER",
    "Advice",
    "LabelEdge",
    "Layer",
    "Measure",
    "Requests",
    "Rule",
    "Technology",
    "filled",
    "in_use",
]
