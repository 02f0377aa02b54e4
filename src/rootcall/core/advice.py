"""Runbooks and earlier cases are evidence of what somebody wrote, never of what is happening now."""

from collections.abc import Mapping

from rootcall.core.evidence import Evidence

ADVICE = "knowledge_search"
"""The tool that all advice is recorded under."""


def is_advice(key: str, ledger: Mapping[str, Evidence]) -> bool:
    """True too of whatever was paged, printed or worked out from advice, which would otherwise launder it."""
    waiting, seen = [key], set()
    while waiting:
        evidence = ledger.get(waiting.pop())
        if evidence and evidence.id not in seen and evidence.tool != "triage":  # its parents are the whole ledger
            if evidence.tool == ADVICE:
                return True
            seen.add(evidence.id)
            waiting += evidence.parents
    return False
