"""What kubectl prints for people: `describe`, and the tables of `get`."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rootcall.packs.bundle.contents import Contents, counted
from rootcall.packs.bundle.folder import File
from rootcall.packs.bundle.formats.noise import NOISE, refusals
from rootcall.sdk.files import SMALL_FILE_BYTES, check_size
from rootcall.sdk.text import listed

MOST_BYTES = 4 * SMALL_FILE_BYTES
DESCRIBE, GET = "kubectl describe", "kubectl get"
HEAD = 4096  # characters in which the first object or table must begin

_OBJECT = r"Name: +\S+ *\n *(?:Namespace|Roles|Labels|Selector|Priority|Node|IsDefaultClass):"
_TABLE = r"(?:NAMESPACE +)?(?:NAME|LAST SEEN)(?: +[A-Z(%][A-Z()%/-]*)+ *$"
_START = re.compile(rf"^ *(?:{_OBJECT}|{_TABLE})", re.MULTILINE)
_PART = re.compile(rf"^(?:{_OBJECT}|(?P<table>{_TABLE}))", re.MULTILINE)
# What a container wrote as it ended is printed as it is, with no indentation.
_LAST_WORDS = re.compile(
    r"^( {6}Message:.*\n)((?:(?! {4,6}[A-Z][\w ]{1,20}:  ).*\n){1,200}?)(?= {6}Exit Code:)", re.MULTILINE
)
_EVENTS = re.compile(r"^Events: *\n", re.MULTILINE)


@dataclass(frozen=True)
class Printout:
    objects: list[dict[str, Any]]
    """As the API has them, but that a time may be an `Ago`."""
    saved: float


def is_printout(text: str) -> bool:
    """Return whether a text starts as kubectl's does, or does so after a line or two of a person's own."""
    found = _START.search(head := _tidied(text[:HEAD]))
    return found is not None and len([line for line in head[: found.start()].split("\n") if line.strip()]) <= 3


def read_printout(file: File, text: str) -> Contents:
    from rootcall.packs.bundle.kubectl.described import objects_of
    from rootcall.packs.bundle.kubectl.outline import Entry, rows_of
    from rootcall.packs.bundle.kubectl.tables import objects_in

    check_size(len(text), file.name, MOST_BYTES)
    said = [line[0] for line in NOISE.finditer(text)]
    text = _LAST_WORDS.sub(lambda found: found[1] + textwrap.indent(found[2], " " * 8), _unindented(_tidied(text)))
    objects: list[dict[str, Any]] = []
    others: list[str] = []
    stray = 0
    for is_table, part in _parts(NOISE.sub("", text)):
        if is_table:
            header, *lines = part.partition("\n\n")[0].rstrip().split("\n")
            rows = list(rows_of(header, lines))
            found = objects_in(rows) if rows else None
            names = [row.get("name", "").rpartition("/")[2] for row in rows] if found is None else []
            stray += len(part.strip().split("\n")) - 1 - len(rows) if "OBJECT" not in header else 0
        else:
            head, *events = _EVENTS.split(part, maxsplit=1)
            below = [line if line.startswith("  ") else f"    {line}" for rest in events for line in rest.split("\n")]
            described = Entry("object", "", [*head.split("\n"), "Events:", *below])
            found = objects_of(described)
            names = [described["Name"].value] if found is None else []
        objects += [made | {"readFrom": GET if is_table else DESCRIBE} for made in found or ()]
        others += names
    if not objects:
        raise file.unknown("kubectl's text for a kind that is not read from text; save it with -o yaml")
    counts = Counter(made["kind"] for made in objects)
    notes = [listed([counted(count, kind) for kind, count in counts.items()], 6)]
    notes += [f"passed over {listed(others, 3)}, of kinds that are read only from -o yaml"] if others else []
    notes += [f"passed over {counted(stray, 'other line')}"] if stray > 0 else []
    read_as = " and ".join(sorted({made["readFrom"] for made in objects})).replace("and kubectl", "and")
    printout = Printout(objects, file.modified)
    return Contents(read_as, "; ".join(notes), printout=printout, blind_spots=refusals(file.name, said))


def _tidied(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text).replace("\xa0", " ").replace("\t", "    ")


def _unindented(text: str) -> str:
    """Take away the indentation that a paste gave to every line."""
    first = _START.search(text)
    depth = len(first[0]) - len(first[0].lstrip(" ")) if first else 0
    return re.sub(rf"(?m)^ {{{depth}}}", "", text) if depth else text


def _parts(text: str) -> Iterator[tuple[bool, str]]:
    """Yield whether each part of a text is a table, and the part."""
    starts = list(_PART.finditer(text))
    for start, end in zip(starts, [*(start.start() for start in starts[1:]), len(text)], strict=False):
        yield bool(start["table"]), text[start.start() : end]
