"""Where cases, their evidence, their conversations and their events are kept."""

from rootcall.store.database import Database, StoreError
from rootcall.store.store import CaseRecord, LedgerFullError, Store

__all__ = ["CaseRecord", "Database", "LedgerFullError", "Store", "StoreError"]
