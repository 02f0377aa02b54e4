"""Decodes files and HTTP bodies into text and JSON, and cuts text without exposing a secret."""

import contextlib
import json
import math
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rootcall.core.errors import InputError
from rootcall.core.redaction import redacted
from rootcall.core.regex import regex

LENIENT_JSON = json.JSONDecoder(strict=False)
"""Allows control characters in strings. `json.loads` would build such a decoder for each text."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # any bytes are valid Latin-1, so a damaged file still opens
_CHARSET = regex(r'charset="?((?:utf|iso|windows|cp|latin|us|euc|shift|gb|big|koi)[\w-]*)', re.IGNORECASE)
# Compact JSON has commas and no spaces, and some scripts have neither. No token is written in those.
_IN_A_WORD = string.ascii_letters + string.digits + string.punctuation.replace(",", "")
_ESCAPE = regex(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def encoding_of(data: bytes) -> str:
    """Return the encoding of a file.

    The library samples one character, so that valid UTF-8 always wins. When it judges by how much a text looks like
    language, it takes coloured logs, regular expressions and passwords for other encodings.
    """
    if data.isascii():
        return "utf_8"
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    )
    return matches[0].encoding


def decoded(data: bytes) -> str:
    """Return a file's text with Unix line ends, and without the NULs that `copytruncate` or a crash leaves."""
    text = data.decode(encoding_of(data)).removeprefix("\ufeff").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def body_text(body: bytes, headers: Mapping[str, str]) -> str:
    """Return an HTTP body's text, in the charset of its Content-Type. With none that is known, JSON's rule holds."""
    if declared := _CHARSET.search(headers.get("content-type", "")):
        with contextlib.suppress(LookupError):
            return body.decode(declared[1], errors="replace").removeprefix("\ufeff")
    return body.decode(json.detect_encoding(body), errors="replace")


def _without_lone_surrogates(text: str) -> str:
    """Replace lone surrogate escapes, which cannot be stored. A sender that cuts an emoji in two makes them."""
    return _ESCAPE.sub(lambda match: "\ufffd" if match[1] else match[0], text) if "\\u" in text else text


def parsed_json(text: str, where: str) -> Any:
    """Parse JSON, or raise `InputError` that says where the mistake is."""
    if not text.strip():
        raise InputError(f"{where} is empty")
    try:
        return LENIENT_JSON.decode(_without_lone_surrogates(text.strip(" \t\n\xa0\ufeff")))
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
    """Map each name to the commonest of its spellings that differ only in case or in Unicode form."""
    counts = Counter(names)
    keys = {name: unicodedata.normalize("NFKC", name).casefold() for name in counts}
    chosen = {keys[name]: name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: chosen[key] for name, key in keys.items()}


def lower_keys(record: Any, where: str) -> dict[str, Any]:
    """Return a JSON object with its keys trimmed and in lower case. Anything else raises `InputError`."""
    if not isinstance(record, Mapping):
        raise InputError(f"{where} must be a JSON object")
    return {str(key).strip().lower(): value for key, value in record.items()}
