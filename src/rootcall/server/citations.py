"""The address at which a page opens a citation."""

import zlib
from urllib.parse import quote

from rootcall.core.diagnosis import Fact, Figures


def fact_key(fact: Fact) -> str:
    """Return a name for a fact that stays the same when a model's report replaces triage's."""
    return f"{zlib.crc32(fact.text.encode(errors='replace')):08x}"


def evidence_address(case: str, evidence: str, fact: Fact | None = None) -> str:
    """Return the address of some evidence, at a fact. A change's fact has only a time, and the address carries it."""
    page = f"/cases/{case}/evidence/{quote(evidence, safe='')}"
    if fact is None:
        return page
    since = fact.figures and fact.figures.since
    at = f"&at={int(since)}" if since and fact.figures == Figures(since=since) else ""
    return f"{page}?fact={fact_key(fact)}{at}#quoted"
