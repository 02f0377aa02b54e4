"""Finds values in a YAML file by path, and replaces their characters alone, so that comments and layout stay."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from rootcall.plugin import RefusedError

LARGEST_FILE = 256 * 2**10  # bytes; the parser that keeps positions takes about a second for this much
Value: TypeAlias = str | int | float | bool
Step: TypeAlias = str | int | tuple[str, str]
"""A key, a position in a list, or the list's item in which a key has a value."""

_KEY = r"""[^.\[\]"=\s]+"""
_STEP = re.compile(
    rf"""(?:^|(?<!^)\.)(?P<key>{_KEY})|\[(?:(?P<index>\d{{1,6}})|"(?P<quoted>[^"]+)"|(?P<by>{_KEY})=(?P<value>[^\]]+))\]"""
)
_MERGE, _STRING, _NULL = (f"tag:yaml.org,2002:{name}" for name in ("merge", "str", "null"))
_SECRET_KINDS = {"secret", "secretlist", "sealedsecret", "sopssecret"}
_SECRET_IN_TEXT = re.compile(r"""\bkind["']?: *["']?Secret\b""")
_PLAIN = re.compile(r"[\w/](?:[\w./@+:-]*[\w./])?", re.ASCII)
# Strings to PyYAML, but numbers or booleans to the parsers of Kubernetes and Helm.
_AMBIGUOUS = re.compile(r"[yn]|[\d_.]+(?:e[-+]?\d+)?|0[box][\da-f_]+", re.IGNORECASE)
_LITERAL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?|true|false", re.ASCII)


def parse_path(path: str) -> tuple[Step, ...]:
    """Read a path like `spec.containers[name=web].args[0]`, or `metadata.annotations["a.io/b"]`."""
    steps: list[Step] = []
    position = 0
    while match := _STEP.match(path, position):
        selector = (match["by"], match["value"])
        steps.append(int(match["index"]) if match["index"] else match["key"] or match["quoted"] or selector)
        position = match.end()
    if not steps or position < len(path):
        raise RefusedError(f"{path!r} is not a path like spec.containers[name=web].image")
    return tuple(steps)


def join_path(path: str, key: str) -> str:
    return f"{path}.{key}".removeprefix(".") if re.fullmatch(_KEY, key) else f'{path}["{key}"]'


@dataclass(frozen=True)
class Document:
    root: Node

    @property
    def name(self) -> str:
        """As in `Deployment/web`."""
        return f"{self.text('kind')}/{self.text('metadata.name')}"

    def trail(self, path: str) -> list[Node] | None:
        """Return the nodes from the root to the value at a path, or None if it has none."""
        trail = [self.root]
        for step in parse_path(path):
            found = _children(trail[-1], step)
            if len(found) > 1:
                raise RefusedError(f"{path} is ambiguous: more than one key or item fits it")
            if not found:
                return None
            trail += found[0]
        return trail

    def text(self, path: str) -> str | None:
        trail = self.trail(path)
        return str(trail[-1].value) if trail and isinstance(trail[-1], ScalarNode) else None

    def count(self, path: str) -> int:
        """Return the length of the list at a path, which is 0 if there is none."""
        trail = self.trail(path)
        return len(trail[-1].value) if trail and isinstance(trail[-1], SequenceNode) else 0

    def scalars(self, path: str = "") -> dict[str, str]:
        """Return the values that mappings alone lead to from a path, by their own paths."""
        trail = self.trail(path) if path else [self.root]
        return dict(_scalars(trail[-1], path, set())) if trail else {}


def _children(node: Node, step: Step) -> list[list[Node]]:
    """Return each way to take a step: the child, after any mappings that it was merged in from with `<<`."""
    if isinstance(node, SequenceNode) and isinstance(step, int):
        return [[item] for item in node.value[step : step + 1]]
    if isinstance(node, SequenceNode) and isinstance(step, tuple):
        return [[item] for item in node.value if any(way[-1].value == step[1] for way in _children(item, step[0]))]
    if not (isinstance(node, MappingNode) and isinstance(step, str)):
        return []
    ways, seen = [[node]], set()
    for way in ways:
        if own := [[*way[1:], value] for key, value in way[-1].value if key.value == step and key.tag != _MERGE]:
            return own
        for merged in (value for key, value in way[-1].value if key.tag == _MERGE):
            for other in merged.value if isinstance(merged, SequenceNode) else [merged]:
                if isinstance(other, MappingNode) and other not in seen:
                    seen.add(other)
                    ways.append([*way, other])
    return []


def _scalars(node: Node, path: str, seen: set[Node]) -> Iterator[tuple[str, str]]:
    if isinstance(node, ScalarNode):
        yield path, str(node.value)
    elif isinstance(node, MappingNode) and node not in seen:
        seen.add(node)
        for key, value in node.value:
            if isinstance(key, ScalarNode) and key.value and '"' not in key.value:
                yield from _scalars(value, join_path(path, key.value), seen)


class YamlFile:
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        if len(data) > LARGEST_FILE:
            raise RefusedError(f"{path} is larger than {LARGEST_FILE // 2**10} KiB")
        try:
            self._text = data.decode()
            self.documents = [Document(root) for root in yaml.compose_all(self._text, yaml.SafeLoader) if root]
        except UnicodeDecodeError:
            raise RefusedError(f"{path} is not UTF-8 text") from None
        except RecursionError:
            raise RefusedError(f"{path} nests too deeply") from None
        except yaml.YAMLError as error:  # its message quotes the file, which may hold a secret
            line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise RefusedError(f"{path} is not valid YAML{line}; a template cannot be edited") from None

    def document_with(self, paths: Sequence[str], name: str | None) -> Document:
        """Return the one document that has every path, among those with this `Kind/name` if one is given."""
        named = [document for document in self.documents if name is None or document.name.lower() == name.lower()]
        if not named:
            raise RefusedError(f"{self.path} has no {name or 'document'}")
        for path in paths:
            if not (named := [document for document in named if document.trail(path)]):
                raise RefusedError(f"{self.path} has no {path}, and only a value that is there can be set")
        if len(named) > 1:
            hint = "" if name else f"; give 'document', such as {named[0].name}"
            raise RefusedError(f"{len(named)} documents in {self.path} have {paths[0]}{hint}")
        return named[0]

    def with_values(self, document: Document, values: Mapping[str, Value]) -> bytes:
        """Return the file with values set in one of its documents, and every other byte as it was."""
        if document.trail("sops") or any(_is_secret(document, path) for path in values):
            raise RefusedError(f"{self.path} holds secrets, which rootcall does not edit")
        shared, tokens = _shared(document.root), list(yaml.scan(self._text, yaml.SafeLoader))
        scalars = {token.end_mark.index: token for token in tokens if isinstance(token, yaml.ScalarToken)}
        tags = [token.start_mark.index for token in tokens if isinstance(token, yaml.TagToken)]
        edits: dict[tuple[int, int], str] = {}
        for path, value in values.items():
            *_, node = trail = document.trail(path) or [document.root]
            where = f"{path} in {self.path}"
            if not isinstance(node, ScalarNode):
                raise RefusedError(f"{where} is not a single value")
            if shared.intersection(trail):
                raise RefusedError(f"{where} is shared through a YAML anchor, so other places would change too")
            # A node begins at its anchor or its tag, if it has one, and its token at the value itself.
            token, end = scalars.get(node.end_mark.index), node.end_mark.index
            if token is None or token.start_mark.line != token.end_mark.line or node.style in ("|", ">"):
                raise RefusedError(f"{where} is empty, or is not written on one line")
            if any(node.start_mark.index <= tag < end for tag in tags):
                raise RefusedError(f"{where} has a YAML tag")
            if (token.start_mark.index, end) in edits:
                raise RefusedError(f"{where} is given twice")
            edits[token.start_mark.index, end] = _spelling(value, node)
        text = self._text
        for (start, end), spelling in sorted(edits.items(), reverse=True):
            text = text[:start] + spelling + text[end:]
        return text.encode()


def _is_secret(document: Document, path: str) -> bool:
    """Return whether a path leads into a Secret, wherever that is: in a `List`, a template's objects or a chart's
    values."""
    trail = document.trail(path) or [document.root]
    return "secretGenerator" in parse_path(path) or any(map(_holds_secrets, trail))


def _holds_secrets(node: Node) -> bool:
    if isinstance(node, ScalarNode):  # a manifest that is written as text
        return bool(_SECRET_IN_TEXT.search(node.value))
    kinds = (str(way[-1].value).lower() for way in _children(node, "kind") if isinstance(way[-1], ScalarNode))
    return not _SECRET_KINDS.isdisjoint(kinds) or any(_children(way[-1], "mac") for way in _children(node, "sops"))


def _shared(root: Node) -> set[Node]:
    """Return the nodes that an alias refers to."""
    uses, waiting = Counter([root]), [root]
    while waiting:
        node = waiting.pop()
        pairs = node.value if isinstance(node, MappingNode) else [node.value] if isinstance(node, SequenceNode) else []
        for child in (child for pair in pairs for child in pair):
            uses[child] += 1
            if uses[child] == 1:
                waiting.append(child)
    return {node for node, count in uses.items() if count > 1}


def _spelling(value: Value, old: ScalarNode) -> str:
    """Spell a value in the quotes of the old one. Text stays text, and a number stays one if it can."""
    text = value if isinstance(value, str) else json.dumps(value)
    if not text.isprintable() or "{{" in text or "${" in text:
        raise RefusedError("a value must be one line of text, with no {{ or ${ for a template to expand")
    was_text = old.tag == _STRING or (old.tag == _NULL and isinstance(value, str))
    if not was_text and _LITERAL.fullmatch(text):
        return text
    if old.style == "'":
        return "'" + text.replace("'", "''") + "'"
    bare = _PLAIN.fullmatch(text) and not _AMBIGUOUS.fullmatch(text) and not old.style
    return (
        text
        if bare and next(yaml.compose_all(text, yaml.SafeLoader)).tag == _STRING
        else json.dumps(text, ensure_ascii=False)
    )
