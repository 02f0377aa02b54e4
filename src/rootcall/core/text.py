"""Bytes as people save them, turned into text and JSON."""

import codecs
import json
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rootcall.core.errors import InputError
from rootcall.core.redaction import redacted

_SAMPLE = 2**20  # bytes; enough to tell one encoding from another
# Compact JSON has commas and no spaces, and some scripts have neither. No token is written in those.
_IN_A_WORD = string.ascii_letters + string.digits + string.punctuation.replace(",", "")
_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def encoding_of(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(data) > 1 and 0 in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data[:_SAMPLE])
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def decoded(data: bytes) -> str:
    return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _whole_characters(text: str) -> str:
    """JSON can spell half of a character, as when a sender cuts an emoji in two, and nothing can store that."""
    return _ESCAPE.sub(lambda match: "\ufffd" if match[1] else match[0], text) if "\\u" in text else text


def parsed_json(text: str, where: str) -> Any:
    if not text.strip():
        raise InputError(f"{where} is empty")
    try:
        return json.loads(_whole_characters(text.strip(" \t\n\xa0\ufeff")), strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text.strip() else f"column {error.colno}"
        raise InputError(f"{where} is not valid JSON: {error.msg.removesuffix(' at').lower()} at {place}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{where} nests too deeply, or holds a number too long, to be read") from None


def whole_words(text: str, most: int) -> str:
    """Cut a text between words, redacting it first."""
    if len(text) > most:
        text = redacted(text)
    return text if len(text) <= most else text[:most].rstrip(_IN_A_WORD).rstrip() + "…"


def single_line(text: str) -> str:
    """Join a text's lines, redacting it first, since where a line ends can say where a secret does."""
    return " ".join(redacted(text).split())


def without_tags(page: str) -> str:
    """Return the words of HTML or XML on one line, redacting it first, since a tag can be a secret's name."""
    return " ".join(re.sub(r"<[^<>]*>", " ", redacted(page)).split())


def last_lines(text: str, most: int = 1) -> str:
    """Return the end of what a program printed, on one line, redacting all of it first."""
    return " | ".join(redacted(text).strip().splitlines()[-most:])


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of its spellings that differ only in case or in Unicode form."""
    counts = Counter(names)
    keys = {name: unicodedata.normalize("NFKC", name).casefold() for name in counts}
    chosen = {keys[name]: name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: chosen[key] for name, key in keys.items()}


def lower_keys(record: Any, where: str) -> dict[str, Any]:
    """A JSON object whose keys may have been typed in any case."""
    if not isinstance(record, Mapping):
        raise InputError(f"{where} must be a JSON object")
    return {str(key).strip().lower(): value for key, value in record.items()}
