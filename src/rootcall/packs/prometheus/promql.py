"""The little PromQL handling that triage needs. It works on the text, so that dialects pass through unchanged."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rootcall.sdk.metrics import constant

MAX_NESTING = 50

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)|(?P<comment>\#[^\n]*)"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*)|(?P<word>[A-Za-z_:][\w:]*)|(?P<sign>[=!<>]=|[=!]~|\S)",
    re.ASCII,
)
_FLIPPED = {">": "<", "<": ">", ">=": "<=", "<=": ">=", "==": "==", "!=": "!="}
_LABEL_LISTS = frozenset(("by", "without", "on", "ignoring", "group_left", "group_right"))
_KEYWORDS = _LABEL_LISTS | {"and", "or", "unless", "bool", "offset", "atan2", "inf", "nan"}
_PLAIN_NAME = re.compile(r"[A-Za-z_:][A-Za-z0-9_:]*")


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int
    inside: str
    """The brackets that are open around it."""


@dataclass(frozen=True)
class Condition:
    """`measure comparison threshold`, the heart of an alerting rule."""

    measure: str
    comparison: str | None = None
    threshold: float | None = None


def tokens(query: str) -> list[Token]:
    found, inside = [], ""
    for match in _TOKEN.finditer(query):
        if match[0] in ")]}":
            inside = inside[:-1]
        if match.lastgroup != "comment":
            found.append(Token(match.lastgroup or "", match[0], match.start(), match.end(), inside))
        if match[0] in "([{":
            inside = (inside + match[0])[-MAX_NESTING * 4 :]
    return found


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def selector(metric: str, *matchers: str) -> str:
    inner = [matcher for matcher in matchers if matcher]
    if metric and not _PLAIN_NAME.fullmatch(metric):
        return "{" + ",".join([f"__name__={quoted(metric)}", *inner]) + "}"
    return metric + ("{" + ",".join(inner) + "}" if inner else "")


def equal_or_absent(label: str, value: str) -> str:
    """Return a matcher for series with that value, or without that label."""
    return f"{label}=~{quoted(any_of([value, '']))}"


def any_of(values: Iterable[str]) -> str:
    """Return a regular expression for these values and no others."""
    return "|".join(re.sub(r"[][.+*?(){}|^$\\]", r"\\\g<0>", value) for value in values)


def condition_of(rule: str) -> Condition:
    """Return the first comparison of a rule, without the conditions and joins around it."""
    for _ in range(MAX_NESTING):
        top = [token for token in tokens(rule) if not token.inside]
        joint = next((token for token in top if token.text.lower() in ("and", "or", "unless")), None)
        signs = [token for token in top if token.text in _FLIPPED]
        if extra := joint or next(iter(signs[1:]), None):
            rule = rule[: extra.start]
        elif signs:
            (sign,) = signs
            left, right = rule[: sign.start].strip(), rule[sign.end :].strip()
            if right.lower().startswith("bool"):
                break
            if (threshold := _value(left)) is not None:
                return Condition(right, _FLIPPED[sign.text], threshold)
            return Condition(left, sign.text, _value(right))
        elif [token.text.lower() for token in top[:4]] in (["(", ")"], ["(", ")", "*", "on"]):
            rule = rule[top[0].end : top[1].start]
        else:
            break
    return Condition(rule.strip())


def _value(text: str) -> float | None:
    try:
        return constant(ast.parse(" ".join(text.replace("^", "**").split())[:200], mode="eval").body)
    except (SyntaxError, ValueError):
        return None


def metric_names(query: str) -> list[str]:
    found = tokens(query)
    return [
        token.text if token.kind == "word" else token.text[1:-1].replace(".", "_")
        for at, token in enumerate(found)
        if _is_metric(found, at) or _is_quoted_metric(found, at)
    ]


def _is_quoted_metric(found: list[Token], at: int) -> bool:
    """Return whether a token is a quoted metric name: `{__name__="a.b"}` or, in Prometheus 3, `{"a.b"}`."""
    if found[at].kind == "string" and [token.text for token in found[max(0, at - 2) : at]] == ["__name__", "="]:
        return True
    inside = found[at].kind == "string" and found[at].inside.endswith("{") and at + 1 < len(found)
    return inside and found[at - 1].text in "{," and found[at + 1].text in ",}"


def _is_metric(found: list[Token], at: int) -> bool:
    token = found[at]
    if token.kind != "word" or token.text.lower() in _KEYWORDS or token.inside[-1:] in ("{", "["):
        return False
    following = found[at + 1].text.lower() if at + 1 < len(found) else ""
    if following in ("(", "by", "without"):
        return False
    if not token.inside:
        return True
    opening = next((index for index in range(at, 0, -1) if len(found[index].inside) < len(token.inside)), 0)
    return not opening or found[opening - 1].text.lower() not in _LABEL_LISTS


def _selectors(found: list[Token]) -> Iterator[tuple[int, int]]:
    """Yield, for each selector, the index of its last token without its range and with it."""
    for at, token in enumerate(found):
        bare = token.text == "{" and not (at and _is_metric(found, at - 1))
        if bare or _is_metric(found, at):
            last, ends = at - 1 if bare else at, []
            for opening in "{[":
                if last + 1 < len(found) and found[last + 1].text == opening:
                    closings = (index for index in range(last + 2, len(found)) if found[index].inside == token.inside)
                    last = next(closings, len(found) - 1)
                ends.append(last)
            yield ends[0], ends[1]


def offset(query: str, duration: str) -> str:
    """Add an offset to every selector, so that the query gives earlier values at today's times."""
    found = tokens(query)
    for _, last in reversed(list(_selectors(found))):
        query = f"{query[: found[last].end]} offset {duration}{query[found[last].end :]}"
    return query


def narrowed(query: str, matchers: Sequence[str]) -> str:
    """Add these matchers to every selector of a query."""
    found, added = tokens(query) if matchers else [], ",".join(matchers)
    for last, _ in reversed(list(_selectors(found))):
        if (token := found[last]).text == "}":
            comma = "" if found[last - 1].text in "{," else ","
            query = f"{query[: token.start]}{comma}{added}{query[token.start :]}"
        else:
            query = f"{query[: token.end]}{{{added}}}{query[token.end :]}"
    return query


def respelled(query: str, dotted: Mapping[str, str], *, bare: bool = False) -> str:
    """Spell a query's labels as the server does. Names with dots are quoted unless `bare` is set."""
    found = tokens(query) if dotted else []
    for at in reversed(range(len(found))):
        token = found[at]
        if token.kind == "word" and token.text in dotted and not _is_metric(found, at):
            name = dotted[token.text]
            query = query[: token.start] + (name if bare else quoted(name)) + query[token.end :]
    return query


def reads_data(query: str) -> bool:
    return bool(metric_names(query)) or any(token.text == "{" for token in tokens(query))


def literals(query: str) -> Iterator[str]:
    """Yield the literals that a query could put into its own result. Matchers and thresholds only select."""
    found = tokens(query)
    invents = any(token.text.startswith("absent") for token in found)
    for at, token in enumerate(found):
        if token.kind == "string" and (invents or "{" not in token.inside):
            yield token.text[1:-1]
        elif token.kind == "number" and "[" not in token.inside and (not at or found[at - 1].text not in _FLIPPED):
            yield token.text
    for arithmetic in re.findall(r"\(([-+*/^\d.\s]{3,80})\)", query):
        if (value := _value(arithmetic)) is not None:
            yield repr(value)
