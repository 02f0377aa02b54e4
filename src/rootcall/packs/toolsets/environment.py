"""`{{ env.NAME }}` in a toolset file."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rootcall.plugin import InputError

MAX_VALUES = 100_000  # once YAML's aliases are expanded
MAX_DEPTH = 40

VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")


def strings_in(document: Any, where: str) -> Iterator[str]:
    """Yield every string in a document. Raise `InputError` if it is too large or too deep to walk."""
    waiting = [(document, 0)]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            break
        if isinstance(node, str):
            yield node
        children = node.values() if isinstance(node, Mapping) else node if isinstance(node, list) else ()
        waiting += [(child, depth + 1) for child in children]
    raise InputError(f"{where} holds more than {MAX_VALUES:,} values, or nests more than {MAX_DEPTH} deep")


def changed(node: Any, change: Callable[[str], str]) -> Any:
    """Return the document with each string changed, and without the keys that were left blank."""
    if isinstance(node, Mapping):
        return {str(key): changed(value, change) for key, value in node.items() if value is not None}
    if isinstance(node, list):
        return [changed(item, change) for item in node]
    return change(node) if isinstance(node, str) else node


def expanded(node: Any) -> Any:
    return changed(node, lambda text: VARIABLE.sub(lambda match: required(match[1]), text))


def required(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"it needs the environment variable {name}, which is not set")
    return os.environ[name]
