"""rootcall: an on-call investigator.

What this module, `rootcall.plugin` and the modules of `rootcall.sdk` export is the public API. Names load on first
use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rootcall.app.api import ask, ask_async, investigate, investigate_async
    from rootcall.app.watching import check, check_async, watch_once, watch_once_async, watching
    from rootcall.core.diagnosis import Diagnosis, Outcome
    from rootcall.core.errors import InputError, RootcallError
    from rootcall.core.report import Answer, Report
    from rootcall.core.watching import Look, Notification

__all__ = [
    "Answer",
    "Diagnosis",
    "InputError",
    "Look",
    "Notification",
    "Outcome",
    "Report",
    "RootcallError",
    "ask",
    "ask_async",
    "check",
    "check_async",
    "investigate",
    "investigate_async",
    "watch_once",
    "watch_once_async",
    "watching",
]

_HOMES = ("core.errors", "core.diagnosis", "core.report", "core.watching", "app.api", "app.watching")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"rootcall.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'rootcall' has no attribute {name!r}")
