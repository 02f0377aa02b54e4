"""Finds the function that handles an endpoint, from the routes in the code."""

import re
from collections.abc import Iterator, Sequence

from rootcall.triage.commits.code import Code, Function
from rootcall.triage.commits.text import code_of, is_code, names_in, stem, word

SHORT_STEP = 3  # characters; a step this short, such as `api` or `v1`, names nothing

_ROUTE = re.compile(
    r"(?i)(?:[@.\[]|^)(?:Http|Map)?(?P<verb>get|post|put|patch|delete|route|request|handle(?:func)?|(?:re_)?path)(?:Mapping)?"
    r"(?:[( ] ?(?:(?:value|path) ?= ?)?r?[\"'`](?:(?P<method>[A-Z]+) )?(?P<path>[^\"'`]*)[\"'`]|(?<=Mapping)$)"
)
_PREFIX = re.compile(r"(?:Mapping|Group|Route|prefix ?=|Controller|Path)\(? ?(?:value ?= ?)?[\"']([^\"']+)")
_PARAMETER = re.compile(r"[{<:*(]|.*\d{2}|\d")
_METHODS = frozenset(("GET", "POST", "PUT", "PATCH", "DELETE"))


def steps_of(path: str) -> list[str]:
    """Return the parts of an endpoint's or a route's path, with `*` for each parameter."""
    parts = path.rpartition(" ")[2].strip("^$").split("/")
    return ["*" if _PARAMETER.match(part) else part.lower() for part in parts if part]


def route_in(code: str) -> tuple[str, list[str]] | None:
    """Return the method, if any, and the path of the route that a line declares."""
    if not (match := _ROUTE.search(code)):
        return None
    path, declares = match["path"] or "", code.startswith(("@", "[", "path(", "re_path("))
    if not (declares or (path.startswith("/") and not re.search(r"=|\breturn\b|\bawait\b", code[: match.start()]))):
        return None
    method = (match["method"] or match["verb"]).upper()
    return method if method in _METHODS else "", steps_of(path)


def ends_with(steps: Sequence[str], route: Sequence[str]) -> bool:
    """Return whether a route with some fixed part is the end of an endpoint.

    What comes before is where it was mounted.
    """
    pairs = zip(reversed(steps), reversed(route), strict=False)
    return bool(set(route) - {"*"}) and len(route) <= len(steps) and all(b in (a, "*") for a, b in pairs)


def handlers_of(endpoint: str, code: Code) -> list[Function]:
    """Return the handlers of the routes that fit an endpoint best or, with no route, those named after it."""
    found = list(_candidates(endpoint, code))
    best = max((fit for fit, _ in found), default=None)
    fixed = [word(step) for step in steps_of(endpoint) if len(step) > SHORT_STEP]
    return [function for fit, function in found if fit == best] or (code.named_like(fixed[-1]) if fixed else [])


def _candidates(endpoint: str, code: Code) -> Iterator[tuple[tuple[int, int], Function]]:
    method, steps = endpoint.rpartition(" ")[0], steps_of(endpoint)
    for path, lines in code.sources.items():
        if not is_code(path):
            continue
        # A router is often mounted in another file, under the name that its own file has.
        prefixes = [
            [],
            *([step] for step in steps if step != "*" and word(step).rstrip("s") in word(stem(path))),
            *map(steps_of, _PREFIX.findall("\n".join(lines))),
        ]
        for number, line in enumerate(lines, 1):
            if not (route := route_in(text := code_of(line))) or (method and route[0] not in ("", method)):
                continue
            fitting = [whole for prefix in prefixes if ends_with(steps, whole := [*prefix, *route[1]])]
            if fitting:
                fit = max((len(whole), -whole.count("*")) for whole in fitting)
                yield from ((fit, function) for function in _handlers_at(path, number, text, code))


def _handlers_at(path: str, number: int, text: str, code: Code) -> list[Function]:
    here = code.function_at(path, number)
    if here and (text.startswith(("@", "[")) or here.first == number):
        return [here]
    arguments = re.sub(r"[\"'`][^\"'`]*[\"'`]", "", text.partition(",")[2])
    names = names_in(arguments) | set(map(word, re.findall(r"\.(\w+)\)", arguments)))
    return [function for name in sorted(names) for function in code.named(name)]
