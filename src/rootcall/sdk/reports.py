"""The parts of a report, for destinations and actions that read one."""

from rootcall.core.diagnosis import STATE_CAUSES, Diagnosis, Tie, cause_words
from rootcall.core.remedy import Proposal, ProposalStatus, Verdict
from rootcall.core.report import Disposition, InputFile, Usage

__all__ = [
    "STATE_CAUSES",
    "Diagnosis",
    "Disposition",
    "InputFile",
    "Proposal",
    "ProposalStatus",
    "Tie",
    "Usage",
    "Verdict",
    "cause_words",
]
