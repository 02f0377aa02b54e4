"""A tool's data in other forms, and facts that cite it."""

from rootcall.core.evidence import Data, lines_of, plain, shape_of
from rootcall.core.facts import fact_about

__all__ = ["Data", "fact_about", "lines_of", "plain", "shape_of"]
