"""Writes a stored case as a bundle that replays with no connection."""

import json
from pathlib import Path

from rootcall.cases.gathering import STATE, inputs_of
from rootcall.core.errors import InputError
from rootcall.core.times import iso
from rootcall.gateway import StoredLedger
from rootcall.packs.bundle.writing import bundle_files, save
from rootcall.store import CaseRecord, Store


def export_case(store: Store, record: CaseRecord, path: Path) -> None:
    inputs = inputs_of(store.state(record.id, STATE), record.signal, StoredLedger(store, record.id).load())
    if inputs is None and record.expired:
        raise InputError(f"the evidence of case {record.id} expired on {iso(record.expired)[:10]}")
    if inputs is None:
        raise InputError(f"case {record.id} gathered no telemetry, so there is nothing to replay")
    values = inputs.values(range(len(inputs.metrics)))
    files = bundle_files(record.signal, inputs.telemetry, inputs.ledger, inputs.times, values)
    if record.feedback:  # for whoever opens the bundle; a replay does not read it
        incident = {"feedback": record.feedback.model_dump(mode="json")} | json.loads(files["incident.json"])
        files["incident.json"] = json.dumps(incident).encode()
    save(files, path)
