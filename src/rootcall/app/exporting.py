"""Writes a stored case as a bundle that replays with no connection."""

from pathlib import Path

from rootcall.cases.gathering import stored_scene
from rootcall.core.errors import InputError
from rootcall.gateway import Ledger
from rootcall.packs.bundle.writing import bundle_files, save
from rootcall.store import CaseRecord, Store


def export_case(store: Store, record: CaseRecord, path: Path) -> None:
    scene = stored_scene(store, record.id, record.signal, Ledger(store, record.id))
    if scene is None:
        raise InputError(f"case {record.id} gathered no telemetry, so there is nothing to replay")
    values = scene.values(range(len(scene.metrics)))
    save(bundle_files(record.signal, scene.telemetry, scene.ledger, scene.times, values), path)
