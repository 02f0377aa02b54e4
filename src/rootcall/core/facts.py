"""Facts about JSON evidence, quoted as the ledger writes it out."""

import json
from typing import Any

from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.evidence import Evidence


def fact_about(evidence: Evidence, text: str, *rows: Any) -> Fact:
    """Return a fact that cites JSON evidence. `rows` are the parts of its data that support the text."""
    quotes = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in rows)
    return Fact(text=text, citations=tuple(Citation(evidence=evidence.id, quote=quote) for quote in quotes))
