"""A quoted field, in its object, written as YAML with the far parts left out."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rootcall.core.evidence import inline
from rootcall.server.excerpts.rows import GAP, Lines, Quoted, Row, row

WHOLE_OBJECT = 20  # lines; a shorter object is shown whole
AROUND = 3
MOST_MARKED = 60
MOST_PLACES = 4  # of one quote in one object
MOST_MENTIONED = 12  # fields that the fact's words give, besides those that it quotes
SHORTEST_DISTINCT = 4  # characters; a shorter value, such as 1, counts only if the fact has a word of its key too
_KEY_WORD = re.compile(r"[A-Z]?[a-z]{4,}")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT(\d\d:\d\d:\d\d)[\d.]*Z")
_NAMING = ("name", "kind", "namespace", "type")  # these say which of several like things a field is in


class _Field(NamedTuple):
    """One line of the YAML, and where the same text lies in the object's compact JSON, which quotes are from."""

    indent: str
    key: str
    text: str
    start: int
    end: int
    parents: tuple[int, ...]
    """The lines that it is nested under."""
    value: str = ""


def object_excerpts(
    data: list[Any] | dict[str, Any], quotes: Sequence[str], quoted: Quoted
) -> tuple[list[Lines], list[str]]:
    """Return an excerpt of each object that holds some of the quotes, and the quotes that none holds."""
    written = ((item, inline(item)) for item in _items(data) if isinstance(item, dict | list))
    holders = [(item, text) for item, text in written if any(quote in text for quote in quotes)]

    def fit(at: int) -> tuple[float, ...]:
        """Many objects have a field such as `"reason":"OOMKilled"`. The fact is about the one that it names."""
        item, text = holders[at]
        name, kind = _name(item), _text(item, "kind")
        parts = name.split("-")
        owners = ["-".join(parts[:count]) for count in range(len(parts), 0, -1)]  # a pod's name starts with its owner's
        named, about = (
            max((-at for at, owner in enumerate(owners) if owner in known), default=-math.inf)
            for known in (quoted.words, quoted.names)
        )
        of_the_kind = not quoted.words.isdisjoint((kind, kind.lower(), f"{kind.lower()}s"))
        return named > -math.inf, sum(quote in text for quote in quotes), of_the_kind, named, about, len(text)

    order = sorted(range(len(holders)), key=fit, reverse=True)
    held: dict[int, list[str]] = defaultdict(list)
    missing: list[str] = []
    for quote in quotes:
        at = next((at for at in order if quote in holders[at][1]), None)
        (missing if at is None else held[at]).append(quote)
    return [_excerpt(*holders[at], own, quoted.fact.text) for at, own in held.items()], missing


def _items(data: list[Any] | dict[str, Any]) -> Iterator[Any]:
    """Yield the objects in some data: the items of its lists, and the rest of it as one."""
    if isinstance(data, list):
        yield from data
        return
    lists = {key for key, value in data.items() if isinstance(value, list) and value and isinstance(value[0], dict)}
    yield from (item for key in data if key in lists for item in data[key])
    yield {key: value for key, value in data.items() if key not in lists}
    yield data


def _text(item: Any, *path: str) -> str:
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item if isinstance(item, str) else ""


def _name(item: Any) -> str:
    return _text(item, "involvedObject", "name") or _text(item, "metadata", "name") or _text(item, "name")


def _excerpt(item: Any, written: str, quotes: Sequence[str], said: str) -> Lines:
    fields: list[_Field] = []
    _walk(item, fields, 0, "", "", ())
    marked: dict[int, str] = {}
    for quote in quotes:
        start = -1
        for _ in range(MOST_PLACES):
            if (start := written.find(quote, start + 1)) < 0:
                break
            inside = (at for at, field in enumerate(fields) if field.start < start + len(quote) and start < field.end)
            marked |= dict.fromkeys(inside, quote)
    first = sorted(marked)[:MOST_MARKED]
    mentioned = _mentioned(fields, first, said, _name(item))
    parents = {parent for at in (*first, *mentioned) for parent in fields[at].parents}
    shown = {near for at in first for near in range(at - AROUND, at + AROUND + 1)} | parents | mentioned
    if all(fields[at].key == "name" for at in first):  # the fact is about the object as a whole, so show its state
        status = next((at for at, field in enumerate(fields) if field.key == "status" and not field.parents), None)
        shown.update([at for at, field in enumerate(fields) if status in (at, *field.parents)][:WHOLE_OBJECT])
    rows: list[Row] = []
    for at, field in enumerate(fields):
        naming = field.key in _NAMING and (not field.parents or field.parents[-1] in parents)
        if len(fields) <= WHOLE_OBJECT or at in shown or naming:
            style = "mentioned" if at in mentioned else ""
            line = row(field.text, _unescaped(marked[at]) if at in marked else None, style)
            rows.append(line._replace(before=field.indent + line.before))
        elif rows[-1:] != [GAP]:
            rows.append(GAP)
    kind, about = _text(item, "kind"), _text(item, "involvedObject", "kind")
    return Lines(" ".join(filter(None, [kind, about and f"about {about}", _name(item)])), rows)


def _mentioned(fields: Sequence[_Field], marked: Sequence[int], said: str, name: str) -> set[int]:
    """Return the fields whose values the fact gives in its own words. Of several with one value, the nearest."""
    lower = said.lower()

    def is_given(field: _Field) -> bool:
        value = stamp[1] if (stamp := _TIMESTAMP.fullmatch(field.value)) else field.value
        if not value or value not in said or field.key in ("kind", "type"):
            return False
        if not re.search(rf"(?<![\w.:/-]){re.escape(value)}(?![\w/-]|[.:]\d)", said):
            return False
        distinct = len(value) >= SHORTEST_DISTINCT and value not in name
        return distinct or any(word.lower() in lower for word in _KEY_WORD.findall(field.key))

    given = [at for at, field in enumerate(fields) if is_given(field)]
    given.sort(key=lambda at: min((abs(at - place) for place in marked), default=0))
    nearest: dict[tuple[str, str], int] = {}
    for at in given:
        nearest.setdefault((fields[at].key, fields[at].value), at)
    return set([at for at in nearest.values() if at not in marked][:MOST_MENTIONED])


def _unescaped(quote: str) -> str:
    """Return a quote from inside a JSON string as that string reads, and nothing for any other quote."""
    with suppress(ValueError):
        return str(json.loads(f'"{quote}"'))
    return ""


def _walk(value: Any, fields: list[_Field], at: int, first: str, indent: str, parents: tuple[int, ...]) -> int:
    """Add the lines of a list or a mapping that begins at `at` in the JSON, and return where it ends there.

    `first` is the indent of its first line, which has the dash of an item in a list.
    """
    for key, child in value.items() if isinstance(value, dict) else ((None, child) for child in value):
        start = at = at + 1  # past the bracket or the comma
        at += 0 if key is None else len(json.dumps(key, ensure_ascii=False)) + 1
        nested = isinstance(child, dict | list) and bool(child)
        if nested and key is None:
            at = _walk(child, fields, at, f"{first}- ", f"{indent}  ", (*parents, len(fields)))
        elif nested:
            fields.append(_Field(first, str(key), f"{key}:", start, at, parents))
            at = _walk(child, fields, at, f"{indent}  ", f"{indent}  ", (*parents, len(fields) - 1))
        else:
            at += len(json.dumps(child, ensure_ascii=False))
            lead, text = (f"{first}- ", inline(child)) if key is None else (first, f"{key}: {inline(child)}")
            fields.append(_Field(lead, key or "", text, start, at, parents, inline(child)))
        first = indent
    return at + 1
