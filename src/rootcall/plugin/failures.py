"""One line for an exception out of other people's code."""

import sysconfig
import traceback
from pathlib import Path

from rootcall.core.errors import RootcallError
from rootcall.core.text import single_line

_NOT_THEIRS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")


def described(error: BaseException) -> str:
    """`KeyError: 'url' (queue.py, line 12)`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RootcallError):
        return str(error)
    frames = [one for one in traceback.extract_tb(error.__traceback__) if not one.filename.startswith(_NOT_THEIRS)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return single_line(f"{type(error).__name__}: {error}".removesuffix(": ")) + where
