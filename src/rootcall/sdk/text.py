"""Decoding other people's text, cutting it without exposing a secret, and wording numbers and lists."""

from rootcall.core.text import (
    body_text,
    decoded,
    encoding_of,
    last_lines,
    lower_keys,
    one_spelling,
    parsed_json,
    single_line,
    whole_words,
    without_tags,
)
from rootcall.core.units import listed, no_such, plural, quantity, shortened

__all__ = [
    "body_text",
    "decoded",
    "encoding_of",
    "last_lines",
    "listed",
    "lower_keys",
    "no_such",
    "one_spelling",
    "parsed_json",
    "plural",
    "quantity",
    "shortened",
    "single_line",
    "whole_words",
    "without_tags",
]
