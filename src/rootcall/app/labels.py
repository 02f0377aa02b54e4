"""Reads `labels.csv`, which says what was really wrong in each bundle beside it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from unicodedata import normalize

from rootcall.core.diagnosis import Outcome
from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.units import shortened
from rootcall.packs.bundle.sheet import sheet_of
from rootcall.sdk.files import read_file

LABELS = "labels.csv"
_ENDINGS = ("", ".zip", ".tar.gz", ".tgz")
_COLUMNS = ("case", "component", "also", "expect", "must_mention", "cause_label", "fault")
REJECTED = "not "
_GUARDED = re.compile(r"^'(?=[-=+@'])")  # the apostrophe that keeps a spreadsheet from running a cell as a formula
# What people and tools put in an empty cell. A report may well have to mention "null", so that column has fewer.
_DASHES = frozenset(("-", "–", "—", "n/a", "#n/a"))
_BLANKS = dict.fromkeys(("component", "also", "expect", "cause_label"), _DASHES | {"null", "none", "nan"})
_BLANKS["must_mention"] = _DASHES


@frozen
class Truth:
    """What a right answer says."""

    faults: tuple[frozenset[str], ...] = ()
    """For each fault, the names that are accepted for its component, in lower case."""
    outcome: Outcome = Outcome.NO_INCIDENT
    must_mention: re.Pattern[str] | None = None
    causes: frozenset[str] = frozenset()
    """The cause labels that are accepted for the first fault, if not all are."""
    wrong_causes: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*self.faults)


@frozen
class Labelled:
    set: str
    case: str
    path: Path
    component: str
    """As it was written; empty if there was no fault to name."""
    fault: str
    truth: Truth


def labelled_cases(folder: Path) -> list[Labelled]:
    """Return the cases of `folder`, or of each folder directly inside it."""
    files = [folder / LABELS] if (folder / LABELS).is_file() else sorted(folder.glob(f"*/{LABELS}"))
    if not files:
        raise InputError(f"{folder} has no {LABELS} (columns case, component), nor has any folder in it")
    if not (cases := [case for file in files for case in _cases_in(file)]):
        raise InputError(f"{files[0]} lists no cases")
    return cases


def _cases_in(file: Path) -> Iterator[Labelled]:
    sheet = sheet_of(read_file(file), str(file), lambda cells: {"case", "component"} <= set(cells), "case, component")
    headings = [_key(heading) for heading in sheet.header]
    if twice := next((name for name in _COLUMNS if headings.count(name) > 1), None):
        raise InputError(f"{file} has two columns named {twice!r}; keep one")
    earlier: dict[str, tuple[int, Truth]] = {}
    for line, cells in sheet.rows:
        row = {heading: cell.strip() for heading, cell in zip(headings, cells, strict=True)}
        row = without_blanks(row | {name: _GUARDED.sub("", row.get(name, "")) for name in ("component", "fault")})
        try:
            path, truth = _bundle(file.parent, row["case"]), truth_of(row)
        except InputError as error:
            raise InputError(f"{file}, line {line}: {error}") from None
        first_line, first = earlier.setdefault(row["case"], (line, truth))
        if first != truth:
            raise InputError(
                f"{file}: lines {first_line} and {line} give {row['case']!r} different labels; "
                "write two faults in one cell, like cart & payment"
            )
        if first_line == line:
            yield Labelled(file.parent.resolve().name, row["case"], path, row["component"], row.get("fault", ""), truth)


def without_blanks(row: dict[str, str]) -> dict[str, str]:
    return row | {name: "" for name, blanks in _BLANKS.items() if row.get(name, "").lower() in blanks}


def _bundle(folder: Path, case: str) -> Path:
    """Return the case's folder or archive. File systems differ in how they store an accent, so each way is tried."""
    spellings = (case, normalize("NFC", case), normalize("NFD", case)) if case else ()
    for name, ending in product(spellings, _ENDINGS):
        with suppress(OSError, ValueError):  # a name that no file can have
            if (path := folder / f"{name}{ending}").exists():
                return path
    raise InputError(f"there is no bundle {shortened(case, 80)!r} beside it")


def _key(words: str) -> str:
    """Return `must_mention` for "Must mention", and `no_incident` for "No-incident"."""
    return "_".join(words.lower().replace("-", " ").split())


def truth_of(row: Mapping[str, str]) -> Truth:
    """Read one row. In `component`, `&` parts two faults and `|` the accepted names of one."""
    component, also = (normalize("NFKC", row.get(column, "")).lower() for column in ("component", "also"))
    if not component.isprintable():
        raise InputError(f"component {shortened(component, 80)!r} holds a control character; write it like db & cart")
    faults = [{name.strip() for name in fault.split("|")} for fault in component.split("&")] if component else []
    if any("" in names for names in faults):
        raise InputError(f"component {shortened(component, 80)!r} has an empty name; write it like db|db-pvc & cart")
    if also and not faults:
        raise InputError("'also' gives further names for the component, but that is empty")
    if faults:
        faults[0].update(re.findall(r"[^\s,|]+", also))
    causes = " ".join(row.get("cause_label", "").lower().split())
    if causes and not faults:
        raise InputError("'cause_label' gives the cause of the component, but that is empty")
    labels = frozenset(filter(None, map(_key, causes.removeprefix(REJECTED).split("|"))))
    return Truth(
        tuple(map(frozenset, faults)),
        _outcome(row.get("expect", ""), has_fault=bool(faults)),
        _pattern(row.get("must_mention", "")),
        **{"wrong_causes" if causes.startswith(REJECTED) else "causes": labels},
    )


def _outcome(expect: str, *, has_fault: bool) -> Outcome:
    if not expect:
        return Outcome.CAUSE_FOUND if has_fault else Outcome.NO_INCIDENT
    try:
        outcome = Outcome(_key(expect))
    except ValueError:
        raise InputError(f"'expect' is {shortened(expect, 40)!r}, and must be one of {', '.join(Outcome)}") from None
    if has_fault != (outcome is Outcome.CAUSE_FOUND):
        raise InputError(f"'expect' is {outcome}, so the component must be {'empty' if has_fault else 'given'}")
    return outcome


def _pattern(text: str) -> re.Pattern[str] | None:
    if not text:
        return None
    try:
        pattern = re.compile(text, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"must_mention {shortened(text, 80)!r} is not a regular expression: {error}") from None
    if pattern.search(""):
        raise InputError(f"must_mention {shortened(text, 80)!r} is matched by any answer; look for a stray | or *")
    return pattern
