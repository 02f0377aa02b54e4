"""Whether a query provably reads nothing outside some namespaces. Whatever is in doubt does not."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

from rootcall.packs.prometheus.promql import Token, tokens

# Words that may stand before a bracket and read series that no selector names: templates, and joins to `target_info`.
_REACHING = ("with", "info")
_LABEL_LISTS = ("by", "without", "on", "ignoring", "group_left", "group_right")
_OPERATORS = ("and", "or", "unless", "offset", "atan2", "by", "without")
_SIGNS = {*"+-*/%^()[]{},<>=:@", "==", "!=", "<=", ">=", "=~", "!~"}


def by(argument: str, *, selector: bool = False) -> Callable[[Mapping[str, Any], Collection[str]], bool]:
    """The test of a tool whose `argument` is a query or, with `selector`, one that filters only if it has braces."""
    return lambda given, allowed: (not selector or "{" in given[argument]) and confined(given[argument], allowed)


def confined(query: str, allowed: Collection[str]) -> bool:
    """Every selector must say `namespace="…"`, with one of the allowed names spelled plainly."""
    found = tokens(query)
    edges = [0, *(edge for token in found for edge in (token.start, token.end)), len(query)]
    # Dialects disagree on where a comment ends, so there may be none.
    if any(query[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)):
        return False
    if any(token.kind == "sign" and token.text not in _SIGNS for token in found):
        return False
    at = 0
    while at < len(found):
        token, following = found[at], found[at + 1].text if at + 1 < len(found) else ""
        word = token.text.lower() if token.kind == "word" else None
        if token.text == "{" or (word in _LABEL_LISTS and following == "("):
            closing = "}" if token.text == "{" else ")"
            end = next((index for index in range(at, len(found)) if found[index].text == closing), None)
            if end is None or not (
                _names(found[at + 1 : end], allowed) if closing == "}" else _plain(found[at + 2 : end])
            ):
                return False
            at = end
        elif word and not _harmless(word, found[at - 1] if at else None, following, token.inside):
            return False
        at += 1
    return True


def _harmless(word: str, before: Token | None, following: str, inside: str) -> bool:
    """Whether a word is anything but a metric's bare name."""
    if word in _REACHING:
        return False
    if following in ("{", "(") or (word.startswith(":") and inside.endswith("[")):
        return True
    if word == "bool":
        return before is not None and before.text in ("<", ">", "<=", ">=", "==", "!=")
    if word in _OPERATORS:
        return before is not None and (before.text in (")", "]", "}") or before.kind == "number")
    if word in ("group_left", "group_right"):
        return before is not None and before.text == ")" and following != ""
    return following.lower() in ("by", "without")  # an aggregation, since a selector takes neither


def _plain(labels: Sequence[Token]) -> bool:
    return all(token.kind in ("word", "string") or token.text == "," for token in labels)


def _names(matchers: Sequence[Token], allowed: Collection[str]) -> bool:
    """MetricsQL lets `or` stand between matchers, and either side would then be read."""
    texts = [",", *(token.text for token in matchers), ","]
    if "or" in map(str.lower, texts) or "{" in texts:
        return False
    commas = [index for index, text in enumerate(texts) if text == ","]
    wanted = [["namespace", "=", f"{quote}{name}{quote}"] for name in allowed for quote in "\"'"]
    return any(texts[start + 1 : end] in wanted for start, end in pairwise(commas))
