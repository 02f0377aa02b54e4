"""Writes the cases that people have reviewed as a labelled folder, which `rootcall bench` scores."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from rootcall.app.exporting import export_case
from rootcall.app.labels import LABELS, REJECTED, truth_of, without_blanks
from rootcall.core.diagnosis import STATE_CAUSES, SYMPTOM_CAUSES, Diagnosis, Outcome, cause_words
from rootcall.core.errors import InputError, RootcallError
from rootcall.core.feedback import Review
from rootcall.core.frozen import frozen
from rootcall.core.text import single_line
from rootcall.core.times import iso
from rootcall.packs.bundle.writing import csv_text
from rootcall.store import CaseRecord, Store

LEFT_OUT = "left-out.txt"
COLUMNS = ("case", "component", "expect", "cause_label", "fault", "review")


@frozen
class Exported:
    cases: list[str]
    left_out: dict[str, str]
    """Why each of the other cases is not in the folder."""


def export_labelled(
    store: Store,
    records: Iterable[CaseRecord],
    folder: Path,
    causes: Collection[str],
    left_out: Mapping[str, str] | None = None,
) -> Exported:
    """Write a bundle for each reviewed case, and then their labels.

    `causes` are the known cause labels, and `left_out` says why the caller has passed over some cases.
    """
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose another path")
    exported, rows = Exported([], dict(left_out or {})), []
    for record in records:
        name = f"{iso(record.created)[:10]}-{record.id}"  # a spreadsheet would take some ids alone for numbers
        try:
            row = _row(record, causes) | {"case": name}
            export_case(store, record, folder / f"{name}.zip")
        except InputError as error:
            exported.left_out[record.id] = str(error)
        else:
            exported.cases.append(record.id)
            rows.append([row.get(column, "") for column in COLUMNS])
    if not rows:
        first = next((f"; case {case}: {why}" for case, why in exported.left_out.items()), "")
        raise InputError(f"there is no reviewed case that can be exported{first}")
    reasons = "".join(f"{case}: {why}\n" for case, why in exported.left_out.items())
    try:
        (folder / LABELS).write_text(csv_text(COLUMNS, rows), encoding="utf-8")
        if reasons:
            (folder / LEFT_OUT).write_text(reasons, encoding="utf-8")
    except OSError as error:
        raise RootcallError(f"cannot write {folder}: {error.strerror}") from None
    return exported


def has_label(record: CaseRecord) -> bool:
    """Return whether a reviewed case says enough to be labelled, and still has its evidence."""
    try:
        return bool(_row(record, ())) and not record.expired
    except InputError:
        return False


def _row(record: CaseRecord, causes: Collection[str]) -> dict[str, str]:
    review, report = record.feedback, record.report
    assert review is not None
    assert report is not None
    row = _confirmed(report.diagnosis) if review.right else _corrected(review, report.diagnosis, causes)
    truth_of(without_blanks(row))  # one bad label would stop the whole folder from being scored
    said = f"{'confirmed' if review.right else 'corrected'} by {review.who}"
    return row | {"review": f"{said}: {single_line(review.note)}" if review.note else said}


def _confirmed(diagnosis: Diagnosis) -> dict[str, str]:
    if diagnosis.outcome is not Outcome.CAUSE_FOUND:
        return {"expect": diagnosis.outcome}
    return {
        "component": " & ".join(dict.fromkeys(fault.component for fault in diagnosis.faults)),
        "expect": Outcome.CAUSE_FOUND,
        "cause_label": diagnosis.cause if diagnosis.cause and _is_specific(diagnosis.cause) else "",
        "fault": cause_words(diagnosis.cause or ""),
    }


def _corrected(review: Review, diagnosis: Diagnosis, causes: Collection[str]) -> dict[str, str]:
    component = review.blamed(diagnosis.component)
    if not (component or review.no_incident):
        raise InputError("its correction names no component, and does not say that nothing was broken")
    if review.agrees_with(diagnosis) and (review.cause or review.no_incident):
        raise InputError("its correction says the same as the diagnosis that it calls wrong")
    if not component:
        return {"expect": Outcome.NO_INCIDENT}
    label = ""
    if review.cause and review.cause in causes and _is_specific(review.cause):
        label = review.cause
    elif diagnosis.cause and component.lower() == (diagnosis.component or "").lower():
        label = f"{REJECTED}{diagnosis.cause}"  # or the answer that was corrected would be graded as right
    fault = cause_words(review.cause or "")
    return {"component": component, "expect": Outcome.CAUSE_FOUND, "cause_label": label, "fault": fault}


def _is_specific(cause: str) -> bool:
    """Return whether it says why. One that does not is not required, since a better answer would lack it."""
    return cause not in (*SYMPTOM_CAUSES, *STATE_CAUSES)
