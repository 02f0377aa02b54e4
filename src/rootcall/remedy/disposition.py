"""Whether a diagnosis needs a person."""

from rootcall.core.diagnosis import Diagnosis, Outcome
from rootcall.core.report import Disposition

ESCALATE_BELOW = 0.5


def disposition_of(diagnosis: Diagnosis) -> Disposition:
    """Confidence can only add a reason to escalate; a high one removes none of the others."""
    unsure = diagnosis.outcome is Outcome.INCONCLUSIVE or diagnosis.confidence < ESCALATE_BELOW
    # Nothing here can run an action, so one that is named is for a person to take.
    needs_person = unsure or diagnosis.dropped or diagnosis.action
    return Disposition.ESCALATED if needs_person else Disposition.NONE
