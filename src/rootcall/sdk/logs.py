"""The log engine: whole records from lines, and what their wording means."""

from rootcall.logs import (
    Level,
    Meaning,
    Record,
    last_words,
    meaning_of,
    ports_of,
    record_of,
    records_of,
    signature_of,
    technology_in,
)
from rootcall.logs.meanings import excerpt
from rootcall.logs.records import QUOTE_CHARACTERS
from rootcall.logs.stacks import Entry

__all__ = [
    "QUOTE_CHARACTERS",
    "Entry",
    "Level",
    "Meaning",
    "Record",
    "excerpt",
    "last_words",
    "meaning_of",
    "ports_of",
    "record_of",
    "records_of",
    "signature_of",
    "technology_in",
]
