"""Log analysis: joins lines into records, groups records into patterns, and classifies errors.

Everything here is a pure function, whether the lines came from a file, a store, a bundle or a pod.
"""

from rootcall.logs.addresses import address_in
from rootcall.logs.formats import Level
from rootcall.logs.last_words import last_words
from rootcall.logs.meanings import Meaning, meaning_of
from rootcall.logs.records import Pattern, Record, patterns_of, record_of, records_of
from rootcall.logs.signatures import Signature, ports_of, signature_of, technology_in
from rootcall.technologies import Whose

__all__ = [
    "Level",
    "Meaning",
    "Pattern",
    "Record",
    "Signature",
    "Whose",
    "address_in",
    "last_words",
    "meaning_of",
    "patterns_of",
    "ports_of",
    "record_of",
    "records_of",
    "signature_of",
    "technology_in",
]
