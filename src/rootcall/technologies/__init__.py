"""What rootcall knows of the software that people run: one TOML file for each technology."""

from rootcall.technologies.catalogue import Catalogue, built_in, in_use, load_catalogue, using
from rootcall.technologies.schema import (
    PLACEHOLDER,
    Advice,
    LabelEdge,
    Layer,
    Measure,
    Requests,
    Rule,
    Technology,
    filled,
)
from rootcall.technologies.wording import LogRule, Whose

__all__ = [
    "PLACEHOLDER",
    "Advice",
    "Catalogue",
    "LabelEdge",
    "Layer",
    "LogRule",
    "Measure",
    "Requests",
    "Rule",
    "Technology",
    "Whose",
    "built_in",
    "filled",
    "in_use",
    "load_catalogue",
    "using",
]
