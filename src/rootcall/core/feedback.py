"""What a person says of a diagnosis: that it was right, or what was really wrong."""

from typing import Self

from rootcall.core.diagnosis import Diagnosis, Outcome, cause_words
from rootcall.core.times import Moment
from rootcall.core.values import Frozen

LONGEST_NAME, LONGEST_NOTE = 300, 10_000  # characters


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
        return "No incident" if self.no_incident else blame_words(self.blamed(diagnosed), self.cause)

    def sentence(self, diagnosed: str | None) -> str:
        """Return who said what, without the note."""
        if self.right:
            return f"{self.who} confirmed the diagnosis"
        finding = self.finding(diagnosed)
        return f"{self.who} corrected it to {finding}" if finding else f"{self.who} marked the diagnosis as wrong"

    def agrees_with(self, diagnosis: Diagnosis) -> bool:
        """Return whether all that it names is what the diagnosis says too."""
        if self.no_incident:
            return diagnosis.outcome is Outcome.NO_INCIDENT
        same_component = (self.component or "").lower() in ("", (diagnosis.component or "").lower())
        return same_component and self.cause in (None, diagnosis.cause)

    def restated(self, judged: Diagnosis, current: Diagnosis) -> Self | None:
        """Return what it means for a diagnosis that has replaced the judged one, as a model's does triage's.

        To have agreed that the cause was not known means nothing then.
        """
        if (judged.outcome, judged.component, judged.cause) == (current.outcome, current.component, current.cause):
            return self
        if self.right and judged.outcome is Outcome.INCONCLUSIVE:
            return None
        claim = {
            "component": self.blamed(judged.component),
            "cause": self.cause or (judged.cause if self.right else None),
            "no_incident": self.no_incident or (self.right and judged.outcome is Outcome.NO_INCIDENT),
        }
        if not any(claim.values()):
            note = f"(Said of the first answer, {diagnosis_words(judged)}.) {self.note}"
            return self.model_copy(update={"note": note.strip()})
        explicit = self.model_copy(update=claim)
        return explicit.model_copy(update={"right": explicit.agrees_with(current)})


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


def blame_words(component: str | None, cause: str | None) -> str:
    """Return `ledger: waits for a lock`, or as much of it as is known."""
    return ": ".join(filter(None, [component, cause and cause_words(cause)]))


def diagnosis_words(diagnosis: Diagnosis) -> str:
    found = diagnosis.outcome is Outcome.CAUSE_FOUND and diagnosis.component
    return blame_words(diagnosis.component, diagnosis.cause) if found else diagnosis.outcome.replace("_", " ")
