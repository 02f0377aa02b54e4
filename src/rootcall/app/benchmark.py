"""Scores rootcall on a folder of labelled bundles. A label is read only after its case has been answered."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from rootcall.app import intake
from rootcall.app.wiring import Options, open_desk
from rootcall.cases.investigation import investigate
from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.report import Report
from rootcall.core.values import Frozen
from rootcall.packs.bundle.sheet import sheet_of
from rootcall.plugin.files import read_file

LABELS = "labels.csv"
CONFIDENT = 0.8
_ENDINGS = ("", ".zip", ".tar.gz", ".tgz")


@dataclass(frozen=True)
class Labelled:
    set: str
    case: str
    path: Path
    component: str
    """Empty if nothing was wrong."""
    fault: str


class Scored(Frozen):
    set: str
    case: str
    expected: str
    fault: str
    outcome: Outcome | None = None
    component: str | None = None
    cause: str | None = None
    confidence: float = 0.0
    rank: int | None = None
    seconds: float = 0.0
    tokens: int = 0
    error: str | None = None


class Tally(Frozen):
    set: str
    incidents: int
    top1: float | None
    top3: float | None
    missed: int
    """Incidents that were called "no incident"."""
    quiet: int
    false_alarms: int
    confident: int
    confident_right: int
    errors: int
    median_seconds: float
    tokens: int


def labelled_cases(folder: Path) -> list[Labelled]:
    """Those of `folder`, or of each folder directly inside it."""
    files = [folder / LABELS] if (folder / LABELS).is_file() else sorted(folder.glob(f"*/{LABELS}"))
    if not files:
        raise InputError(f"{folder} has no {LABELS} (columns case, component), nor has any folder in it")
    cases = []
    for file in files:
        sheet = sheet_of(
            read_file(file), str(file), lambda cells: {"case", "component"} <= set(cells), "case, component"
        )
        for line, cells in sheet.rows:
            row = {heading.lower(): cell.strip() for heading, cell in zip(sheet.header, cells, strict=True)}
            paths = [file.parent / f"{row['case']}{ending}" for ending in _ENDINGS if row["case"]]
            if not (path := next(filter(Path.exists, paths), None)):
                raise InputError(f"{file}, line {line}: there is no bundle {row['case']!r} beside it")
            cases.append(
                Labelled(file.parent.resolve().name, row["case"], path, row["component"], row.get("fault", ""))
            )
    if not cases:
        raise InputError(f"{files[0]} lists no cases")
    return list(dict.fromkeys(cases))


async def scored(cases: Sequence[Labelled], options: Options, *, find_onset: bool = False) -> AsyncIterator[Scored]:
    for labelled in cases:
        began = time.perf_counter()
        known = {"set": labelled.set, "case": labelled.case, "expected": labelled.component, "fault": labelled.fault}
        try:
            bundle = intake.read_bundle(labelled.path)
        except InputError as error:
            yield Scored.model_validate(known | {"error": str(error)})
            continue
        if bundle and find_onset:
            bundle = replace(bundle, incident=bundle.incident.model_copy(update={"start": None}))
        async with open_desk(replace(options, bundle=bundle, keep=False)) as desk:
            report = await investigate(intake.open_case(desk, bundle=bundle))
        found = report.diagnosis.model_dump(include={"outcome", "component", "cause", "confidence"})
        measured = {
            "rank": _rank(report, labelled.component),
            "seconds": round(time.perf_counter() - began, 3),
            "tokens": report.usage.input_tokens + report.usage.output_tokens,
            "error": report.incomplete,
        }
        yield Scored.model_validate(known | found | measured)


def _rank(report: Report, expected: str) -> int | None:
    """The diagnosis is the first guess. A suspect with no score is there only by the alphabet, so it has no rank."""
    guesses = [report.diagnosis.component, *(suspect.component for suspect in report.suspects if suspect.score > 0)]
    order = list(dict.fromkeys(guess.lower() for guess in guesses if guess))
    return order.index(expected.lower()) + 1 if expected.lower() in order else None


def tallies(results: Sequence[Scored]) -> list[Tally]:
    """One for each set and, if there are several, one for all."""
    sets = {name: [one for one in results if one.set == name] for name in dict.fromkeys(one.set for one in results)}
    return [_tally(name, members) for name, members in sets.items()] + [_tally("all", results)] * (len(sets) > 1)


def _tally(name: str, results: Sequence[Scored]) -> Tally:
    incidents = [one for one in results if one.expected]
    quiet = [one for one in results if not one.expected]
    confident = [one for one in results if one.outcome is Outcome.CAUSE_FOUND and one.confidence >= CONFIDENT]

    def within(places: int) -> float | None:
        return round(sum(0 < (one.rank or 0) <= places for one in incidents) / len(incidents), 3) if incidents else None

    return Tally(
        set=name,
        incidents=len(incidents),
        top1=within(1),
        top3=within(3),
        missed=sum(one.outcome is Outcome.NO_INCIDENT for one in incidents),
        quiet=len(quiet),
        false_alarms=sum(one.outcome is not Outcome.NO_INCIDENT for one in quiet),
        confident=len(confident),
        confident_right=sum(one.rank == 1 for one in confident),
        errors=sum(one.error is not None for one in results),
        median_seconds=round(median(one.seconds for one in results), 3),
        tokens=sum(one.tokens for one in results),
    )
