"""What a person says of a diagnosis: that it was right, or what was really wrong."""

from rootcall.core.diagnosis import cause_words
from rootcall.core.times import Moment
from rootcall.core.values import Frozen


class Review(Frozen):
    """One person's confirmation or correction."""

    right: bool
    component: str | None = None
    """What was really at fault, if they know."""
    cause: str | None = None
    """A cause label, or their own words."""
    no_incident: bool = False
    """Whether they say that nothing was broken."""
    note: str = ""
    who: str
    time: Moment

    def blamed(self, diagnosed: str | None) -> str | None:
        """Return the component at fault, if it is known. A cause that is given alone is about the diagnosed one."""
        return self.component or (diagnosed if self.right or self.cause else None)

    def finding(self, diagnosed: str | None) -> str:
        """Return what a correction says instead, as `ledger: waits for a lock`. It is empty if it says only "wrong"."""
        if self.no_incident:
            return "No incident"
        return ": ".join(filter(None, [self.blamed(diagnosed), self.cause and cause_words(self.cause)]))


class Feedback(Review):
    """The review that stands."""

    earlier: tuple[Review, ...] = ()
    """Those that it replaced, the oldest first."""
    number: int = 1
    """How many reviews the case has had, with this one. Whoever replaces it can say that this is the one they saw."""

    @property
    def latest(self) -> Review:
        """This review, without the earlier ones."""
        return Review(**{name: getattr(self, name) for name in Review.model_fields})
