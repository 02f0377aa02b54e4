"""What a person says of a diagnosis."""

from rootcall.core.times import Moment
from rootcall.core.values import Frozen


class Feedback(Frozen):
    right: bool
    component: str | None = None
    """What was really at fault, if they know."""
    cause: str | None = None
    note: str = ""
    who: str
    time: Moment
