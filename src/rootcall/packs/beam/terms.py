"""Erlang's external term format, as far as the pack's calls and their answers need it.

Atoms are `str`, lists and strings are `list`, and a pid, port or reference stays as the bytes that it came in.
"""

import struct
from typing import Any, NamedTuple

VERSION = b"\x83"
MAX_DEPTH = 32  # no answer to the pack's calls nests half as deep

_FLOAT, _NEW_PID, _NEW_PORT, _REFERENCE, _BYTE, _INTEGER, _LATIN_ATOM, _TUPLE, _LONG_TUPLE, _NIL = (
    70, 88, 89, 90, 97, 98, 100, 104, 105, 106,
)  # fmt: skip
_STRING, _LIST, _BINARY, _BIG, _EXPORT, _SHORT_LATIN_ATOM, _MAP, _ATOM, _SHORT_ATOM, _PORT = (
    107, 108, 109, 110, 113, 115, 116, 118, 119, 120,
)  # fmt: skip
_ATOMS = {
    _SHORT_ATOM: (1, "utf-8"),
    _ATOM: (2, "utf-8"),
    _SHORT_LATIN_ATOM: (1, "latin-1"),
    _LATIN_ATOM: (2, "latin-1"),
}
_AFTER_NODE = {_NEW_PID: 12, _NEW_PORT: 8, _PORT: 12}  # bytes


class TermError(ValueError):
    """The bytes are not terms."""


class Handle(bytes):
    """A pid, a port or a reference."""

    __slots__ = ()

    @classmethod
    def pid(cls, node: str, creation: int) -> "Handle":
        return cls(bytes([_NEW_PID]) + encode(node) + struct.pack(">III", 1, 0, creation))

    @classmethod
    def reference(cls, node: str, creation: int, number: int) -> "Handle":
        return cls(struct.pack(">BH", _REFERENCE, 3) + encode(node) + struct.pack(">IIII", creation, 0, number, 0))

    @property
    def node(self) -> str:
        """The node of a pid or a port."""
        return str(_term(self, 1, 0)[0])

    def __str__(self) -> str:
        """A pid as its own node prints it."""
        return "<0.{}.{}>".format(*struct.unpack(">II", self[-12:-4])) if self[0] == _NEW_PID else "a handle"


class Export(NamedTuple):
    """`fun module:function/arity`."""

    module: str
    function: str
    arity: int


def encode(term: Any) -> bytes:
    match term:
        case Handle():
            return term
        case str():
            name = term.encode()
            return struct.pack(">BH", _ATOM, len(name)) + name
        case int() if 0 <= term < 256:
            return bytes([_BYTE, term])
        case int():
            return struct.pack(">Bi", _INTEGER, term)
        case bytes():
            return struct.pack(">BI", _BINARY, len(term)) + term
        case Export():
            return bytes([_EXPORT]) + b"".join(map(encode, term))
        case tuple():
            return bytes([_TUPLE, len(term)]) + b"".join(map(encode, term))
        case list() if term:
            return struct.pack(">BI", _LIST, len(term)) + b"".join(map(encode, term)) + bytes([_NIL])
        case list():
            return bytes([_NIL])
    raise TypeError(f"{type(term).__name__} is no term")


def decode(data: bytes) -> list[Any]:
    """Decode consecutive terms, each after its version byte. Raise `TermError` for anything else."""
    terms, at = [], 0
    try:
        while at < len(data):
            if data[at] != VERSION[0]:
                raise TermError("a term has no version")
            term, at = _term(data, at + 1, 0)
            terms.append(term)
    except (IndexError, struct.error, UnicodeError):
        at = -1
    if at != len(data):
        raise TermError("a term is cut short or garbled")
    return terms


def _term(data: bytes, at: int, depth: int) -> tuple[Any, int]:
    tag = data[at]
    at += 1
    if tag == _BYTE:
        return data[at], at + 1
    if tag in _ATOMS:
        width, encoding = _ATOMS[tag]
        end = at + width + int.from_bytes(data[at : at + width])
        return data[at + width : end].decode(encoding), end
    if depth > MAX_DEPTH:
        raise TermError("a term nests too deeply")
    if tag == _TUPLE:
        items, at = _several(data, at + 1, data[at], depth)
        return tuple(items), at
    if tag == _INTEGER:
        return struct.unpack_from(">i", data, at)[0], at + 4
    if tag in _AFTER_NODE:
        end = _term(data, at, depth + 1)[1] + _AFTER_NODE[tag]
        return Handle(data[at - 1 : end]), end
    if tag == _NIL:
        return [], at
    if tag in (_LIST, _LONG_TUPLE, _MAP):
        (count,) = struct.unpack_from(">I", data, at)
        items, at = _several(data, at + 4, 2 * count if tag == _MAP else count + (tag == _LIST), depth)
        if tag == _MAP:  # as pairs, since a key may be a list
            return list(zip(items[::2], items[1::2], strict=True)), at
        return (items[:-1] if tag == _LIST else tuple(items)), at
    if tag in (_STRING, _BINARY):
        start = at + (2 if tag == _STRING else 4)
        end = start + int.from_bytes(data[at:start])
        return (list(data[start:end]) if tag == _STRING else data[start:end]), end
    if tag == _BIG:
        end = at + 2 + data[at]
        return int.from_bytes(data[at + 2 : end], "little") * (-1 if data[at + 1] else 1), end
    if tag == _FLOAT:
        return struct.unpack_from(">d", data, at)[0], at + 8
    if tag == _REFERENCE:
        end = _term(data, at + 2, depth + 1)[1] + 4 + 4 * int.from_bytes(data[at : at + 2])
        return Handle(data[at - 1 : end]), end
    if tag == _EXPORT:
        items, at = _several(data, at, 3, depth)
        return Export(*items), at
    raise TermError(f"a term has the unexpected tag {tag}")


def _several(data: bytes, at: int, count: int, depth: int) -> tuple[list[Any], int]:
    items = []
    for _ in range(count):
        item, at = _term(data, at, depth + 1)
        items.append(item)
    return items, at
