"""Looks up an error's wording in `signatures.toml`, and the technology that it names."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from rootcall.core.diagnosis import Role

REACH = 2000  # characters of a text that are searched, half from each end
GAP = 80  # characters that a `*` in a phrase may stand for

_WORDS = re.compile(r"[a-z]+")
_HUMPS = re.compile(r"[A-Za-z]+")
_FIRST_HUMP = re.compile(r"[A-Z][a-z]+")
_PORT = re.compile(r"(?::|port[ =])(\d{4,5})\b")


class Whose(StrEnum):
    """Whose fault an error shows."""

    OWN = "own"  # the writer's
    OTHER = "other"  # that of whatever the writer called
    SERVER = "server"  # the server's, whether the server logs it or a client repeats it
    CLIENT = "client"  # the client's, whichever of the two logs it


@dataclass(frozen=True)
class Signature:
    name: str
    """The kind of error, such as `refused`. Several technologies' rows may share one."""
    cause: str | None
    role: Role
    whose: Whose
    technology: str | None
    any_level: bool
    """Whether it counts in a line that calls itself INFO."""
    grave: bool
    """Whether one occurrence is enough to say that something is wrong."""
    lasts: bool
    """Whether it is logged only when it begins, and holds until a line says that it has cleared."""
    rank: int
    """Its place in the table. Where several match, the first is believed."""


@dataclass(frozen=True)
class Match:
    signature: Signature
    start: int
    end: int


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("signatures.toml").read_text(encoding="utf-8"))


@cache
def signatures() -> tuple[tuple[Signature, tuple[str, ...]], ...]:
    """Return each row of the table, with its phrases."""
    return tuple(
        (
            Signature(
                row["name"],
                row.get("cause"),
                Role(row.get("role", "condition")),
                Whose(row.get("whose", "own")),
                row.get("technology"),
                row.get("any_level", False),
                row.get("grave", False),
                row.get("lasts", False),
                rank,
            ),
            tuple(row["says"]),
        )
        for rank, row in enumerate(_table()["signature"])
    )


@cache
def _phrases_by_word() -> dict[str, list[tuple[Signature, str, frozenset[str]]]]:
    """Each phrase under its longest word, so that a text is tried only against phrases that it could hold."""
    index = defaultdict(list)
    for signature, phrases in signatures():
        for phrase in phrases:
            words = _WORDS.findall(phrase.lower())
            index[max(words, key=len)].append((signature, phrase, frozenset(words)))
    return dict(index)


@cache
def _compiled(phrase: str) -> re.Pattern[str]:
    pattern = re.escape(phrase).replace(r"\ \*\ ", rf"\b.{{0,{GAP}}}?\b").replace(r"\#", r"\d{1,14}")
    return re.compile(rf"(?<![a-z]){pattern}(?![a-z])", re.IGNORECASE)


@lru_cache(maxsize=2**12)
def matches_in(text: str) -> tuple[Match, ...]:
    """Return every signature that a text has, the most believable first."""
    half = REACH // 2
    parts = [(0, len(text))] if len(text) <= REACH else [(0, half), (len(text) - half, len(text))]
    index, found = _phrases_by_word(), []
    for start, end in parts:
        words = set(_WORDS.findall(text[start:end].lower()))
        for word in words & index.keys():
            for signature, phrase, needed in index[word]:
                if needed <= words and (match := _compiled(phrase).search(text, start, end)):
                    found.append(Match(signature, *match.span()))
    return tuple(sorted(found, key=lambda match: (match.signature.rank, match.start, -match.end)))


def signature_of(text: str) -> Signature | None:
    """Return what a text's wording means, whatever its level. For a whole record, use `meaning_of`."""
    found = matches_in(text)
    return found[0].signature if found else None


@cache
def _technologies() -> dict[str, str]:
    rows = _table()["technology"].items()
    return {str(word): name for name, row in rows for word in (name, *row.get("words", ()), *row.get("ports", ()))}


def ports_of(technology: str) -> tuple[int, ...]:
    """Return the ports on which a technology usually listens."""
    return tuple(_table()["technology"].get(technology, {}).get("ports", ()))


def technology_in(text: str) -> str | None:
    """Return the server that a text names first: by its name, its client library, its own wording or its port."""
    known = _technologies()
    named = next((known[word] for word in _names(text[:REACH]) if word in known), None)
    worded = (match.signature.technology for match in matches_in(text) if match.signature.technology)
    ported = (known[port] for port in _PORT.findall(text, 0, REACH) if port in known)
    return named or next(worded, None) or next(ported, None)


def _names(text: str) -> Iterator[str]:
    """Each word, and the start of a class's name, which `RedisTimeoutException` takes from its library."""
    for word in _HUMPS.findall(text):
        yield word.lower()
        if hump := _FIRST_HUMP.match(word):
            yield hump[0].lower()
