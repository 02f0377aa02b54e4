"""JSON and YAML as kubectl writes them: one document or several, one after another."""

import json
import re
from typing import Any, ClassVar

import yaml

from rootcall.plugin import InputError

MAX_DEPTH = 60  # no API object nests deeper, and the gateway refuses what does
MAX_ALIASED = 100_000  # values; aliases can make a small file stand for an enormous one
_BLANK = re.compile(r"[\s\ufeff]*")
_TIMESTAMP = "tag:yaml.org,2002:timestamp"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves times as the text that they are in JSON."""

    yaml_implicit_resolvers: ClassVar[dict[str, list[Any]]] = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_TIMESTAMP, "tag:yaml.org,2002:value")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def documents(text: str, where: str) -> list[Any]:
    text = text.strip().lstrip("\ufeff")
    if not text:
        raise InputError(f"{where} is empty")
    try:
        return _json(text, where) if text[0] in "{[" else _yaml(text, where)
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise InputError(f"{where} nests too deeply, or holds a value that cannot be read") from None


def _json(text: str, where: str) -> list[Any]:
    found, position, decoder = [], 0, json.JSONDecoder(strict=False)
    try:
        while position < len(text):
            document, position = decoder.raw_decode(text, position)
            found.append(document)
            position += len(blank[0]) if (blank := _BLANK.match(text, position)) else 0
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").lower()
        raise InputError(f"{where} is not valid JSON: {problem} at line {error.lineno}") from None
    return found


def _yaml(text: str, where: str) -> list[Any]:
    try:
        _check_bounds(text, where)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{where} is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None


def _check_bounds(text: str, where: str) -> None:
    """Refuse YAML that is too deep or too large.

    The fast parser recurses without a limit, so both are measured on its flat event stream first.
    """
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    aliased = 0
    for seen, event in enumerate(yaml.parse(text, _Loader)):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, seen + aliased))
            sizes[event.anchor] = MAX_ALIASED + 1  # until it closes, an alias to it is endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = seen + aliased - before
        elif isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 1)
        if len(opened) > MAX_DEPTH or aliased > MAX_ALIASED:
            raise InputError(f"{where} nests too deeply, or its aliases expand too far, to be read")
