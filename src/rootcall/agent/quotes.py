"""Finds a quote in a text, allowing for what changes when anyone copies it: case, spacing, escapes and an ellipsis."""

import re
from collections.abc import Iterable

LEAST_PIECE = 4  # characters; a shorter piece is in almost any line
_MARKS = re.compile("\\\\{0,3}[\"'“”\u2018\u2019]")
_ELLIPSIS = re.compile(r"\[?(?:\.{3}|…)\]?")


def flat(text: str) -> str:
    return " ".join(_MARKS.sub('"', text.lower()).split())


def pieces(quote: str) -> list[str]:
    return [piece.strip() for piece in _ELLIPSIS.split(quote) if piece.strip()]


def in_one_line(quote: str, lines: Iterable[str]) -> bool:
    """Return whether a flattened quote's pieces all occur, in order, in one line.

    Allowing two lines could pair the name in one with the number in the other.
    """
    parts = pieces(quote)
    if not parts or min(map(len, parts)) < LEAST_PIECE:
        return False

    def holds(line: str) -> bool:
        for part in parts:
            _, found, line = line.partition(part)
            if not found:
                return False
        return True

    return any(map(holds, lines))
