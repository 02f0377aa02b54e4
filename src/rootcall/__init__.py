"""rootcall: an on-call investigator.

What this module and `rootcall.plugin` export is the public API. Names load on first use, so that
importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rootcall.app.api import ask, ask_async, investigate, investigate_async
    from rootcall.core.diagnosis import Diagnosis, Outcome
    from rootcall.core.errors import InputError, RootcallError
    from rootcall.core.report import Answer, Report

__all__ = [
    "Answer",
    "Diagnosis",
    "InputError",
    "Outcome",
    "Report",
    "RootcallError",
    "ask",
    "ask_async",
    "investigate",
    "investigate_async",
]

_HOMES = ("core.errors", "core.diagnosis", "core.report", "app.api")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"rootcall.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'rootcall' has no attribute {name!r}")
