"""The address at which a page opens a citation."""

import zlib
from urllib.parse import quote

from rootcall.core.diagnosis import Fact


def fact_key(fact: Fact) -> str:
    """Return a name for a fact that stays the same when a model's report replaces triage's."""
    return f"{zlib.crc32(fact.text.encode(errors='replace')):08x}"


def evidence_address(case: str, evidence: str, fact: Fact | None = None) -> str:
    return f"/cases/{case}/evidence/{quote(evidence, safe='')}" + (f"?fact={fact_key(fact)}#quoted" if fact else "")
