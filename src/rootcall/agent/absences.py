"""Reads which things a sentence says are missing, so that a list can be checked for them."""

import re
from collections.abc import Iterator

from rootcall.agent.claims import holds, without_quotes
from rootcall.core.regex import regex

_NAME = r"\w(?:[\w.:/-]*\w)?"
# A preposition ends the thing that is denied: "no errors in cart" does not say that cart is missing.
_BETWEEN = rf"(?:(?!(?:in|from|for|on|of|at|to|with|by|and|but|so|than|is|are|was|were)\b){_NAME} ){{0,3}}"
_DENIAL = r"no|neither|nor|lacks?|without|, not|(?:not|n't) (?:include|contain|list|have|show|hold)"
_BEFORE = regex(rf"(?:\b|(?=,))(?:{_DENIAL}) (?=({_BETWEEN}{_NAME}))")
_NONE_IS = regex(rf"\bnone\b[^.;]{{0,60}}? (?:is|are|named|called) (?:named |called )?({_NAME})")
_IS_MISSING = (
    r"(?:(?:does|do|did)(?: not|n't)|no longer) exists?|(?:is|are|was|were) (?:(?:missing|absent)(?! (?:an?|the|its)\b)"
    r"|not (?:among|listed|one of|there|present|defined|found|in (?:the|that|this) (?:\w+ )?list))"
)
# The subject may be followed by a clause: "fast-ssd, which the claim names, does not exist".
_AFTER = regex(
    rf"({_NAME})(?:,[^,.;]{{1,80}},| \([^)]{{1,80}}\)| (?:that|which|in) [^,.;]{{1,60}}?|, (?:which|but it))? "
    rf"(?:{_IS_MISSING})"
)
_SELECTOR, _VALUE, _NAMESPACE = regex(r" with (\S+)"), regex(r"(?<!!)=([\w.-]+)"), regex(r" in namespace (\S+)")
_IN_NAMESPACE = regex(r"\b(?:in|from) (?:the )?namespace \w")
_PLURAL = regex(r"(?<=ss)es$|ies$|s$")
_KIND = regex(rf"\b(?!(?:The|This|That|Its|No|Neither)\b)([A-Z][a-z][A-Za-z]*) (?=`?({_NAME}))")
_STATED = regex(rf"\b(?:{_IS_MISSING}|there (?:is|are|was|were) no|no such|not found|lacks?)\b")


def denied_in(text: str) -> set[str]:
    """Return the words, in lower case, that may name what the text says is missing."""
    plain = " ".join(re.sub(r"[“”\"`]|(?<!\w)'|'(?!\w)", "", text.lower()).split())
    return {part for word in _denied(plain) for part in (word, *word.split("/"))}


def _denied(plain: str) -> Iterator[str]:
    for match in _BEFORE.finditer(plain):
        yield from match[1].split()
    yield from (match[1] for pattern in (_NONE_IS, _AFTER) for match in pattern.finditer(plain))


def states_absence(text: str) -> bool:
    """Return whether the text says that something does not exist, other than inside a message that it quotes."""
    return bool(_STATED.search(without_quotes(text).lower()))


def reports_absence(quote: str) -> bool:
    """Return whether a quote itself says that something does not exist, as an error may."""
    return bool(_STATED.search(quote.lower()))


def is_outside(text: str, listed: str) -> bool:
    """Return whether the text is about what a list, such as `pods in namespace shop with a=b`, would not hold."""
    plain, listed = text.lower(), listed.lower()
    selected = (value for selector in _SELECTOR.findall(listed) for value in _VALUE.findall(selector))
    namespaces = _NAMESPACE.findall(listed) if _IN_NAMESPACE.search(plain) else []
    return not all(holds(plain, word) for word in (*selected, *namespaces)) or _denies_another_kind(text, listed)


def _denies_another_kind(text: str, listed: str) -> bool:
    """`Class fast` is among storageclasses, and `Deployment web` is not."""
    stem, denied = _PLURAL.sub("", listed.partition(" ")[0]), denied_in(text)
    kinds = (match[1].lower() for match in _KIND.finditer(text) if match[2].lower() in denied)
    return stem not in text.lower().replace(" ", "") and any(not stem.endswith(kind) for kind in kinds)
