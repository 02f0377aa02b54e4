"""Runbooks and earlier cases are evidence of what somebody wrote, never of what is happening now."""

from collections.abc import Mapping

from rootcall.core.evidence import Evidence
from rootcall.core.values import Frozen

ADVICE = "knowledge_search"
"""The tool that all advice is recorded under."""


class Passage(Frozen):
    """Part of a runbook, or the account of an earlier case. It is advice."""

    source: str
    text: str
    link: str | None = None
    case: str | None = None
    """The earlier case's id, if it tells of one."""
    evidence: str | None = None
    """Its id in the ledger of the case that retrieved it."""


def is_advice(key: str, ledger: Mapping[str, Evidence]) -> bool:
    """Return whether evidence is advice or was derived from it, so that advice cannot pass for an observation."""
    waiting, seen = [key], set()
    while waiting:
        evidence = ledger.get(waiting.pop())
        if evidence and evidence.id not in seen and evidence.tool != "triage":  # its parents are the whole ledger
            if evidence.tool == ADVICE:
                return True
            seen.add(evidence.id)
            waiting += evidence.parents
    return False
