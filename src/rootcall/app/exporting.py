"""Writes a stored case as a bundle that replays with no connection."""

from pathlib import Path

from rootcall.cases.gathering import STATE, inputs_of
from rootcall.core.errors import InputError
from rootcall.gateway import StoredLedger
from rootcall.packs.bundle.writing import bundle_files, save
from rootcall.store import CaseRecord, Store


def export_case(store: Store, record: CaseRecord, path: Path) -> None:
    inputs = inputs_of(store.state(record.id, STATE), record.signal, StoredLedger(store, record.id).load())
    if inputs is None:
        raise InputError(f"case {record.id} gathered no telemetry, so there is nothing to replay")
    values = inputs.values(range(len(inputs.metrics)))
    save(bundle_files(record.signal, inputs.telemetry, inputs.ledger, inputs.times, values), path)
