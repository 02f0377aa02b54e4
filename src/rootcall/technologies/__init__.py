"""What rootcall knows of the software that people run: one TOML file for each technology."""

from rootcall.technologies.catalogue import Catalogue, built_in, load_catalogue
from rootcall.technologies.schema import PLACEHOLDER, LabelEdge, Layer, Measure, Requests, Technology, filled

__all__ = [
    "PLACEHOLDER",
    "Catalogue",
    "LabelEdge",
    "Layer",
    "Measure",
    "Requests",
    "Technology",
    "built_in",
    "filled",
    "load_catalogue",
]
