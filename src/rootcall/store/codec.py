"""Evidence data as bytes.

Everything is zlib-compressed JSON. For series that JSON holds the times and labels, and is followed
by a newline and the values, row by row, as little-endian doubles.
"""

import json
import zlib
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from rootcall.core.evidence import Data
from rootcall.core.records import LogLine, Logs, Span, Spans
from rootcall.core.series import SeriesTable, blocks

LEVEL = 1  # higher levels cost several times the CPU and gain little on numbers
LARGE_BYTES = 2**18  # from here on, ISA-L's speed repays its import


def _library(size: int) -> Any:
    """Return `zlib` or, for much data, ISA-L, which writes the same format six times as fast."""
    return import_module("isal.isal_zlib") if size >= LARGE_BYTES else zlib


def compressed(raw: bytes) -> bytes:
    packed: bytes = _library(len(raw)).compress(raw, LEVEL)
    return packed


def encode(data: Data) -> bytes:
    if not isinstance(data, SeriesTable):
        return compressed(_rows_json(data.rows) if isinstance(data, Logs | Spans) else json.dumps(data).encode())
    packer = _library(data.values.nbytes).compressobj(LEVEL)
    parts = [packer.compress(_rows_json([data.times.tolist(), data.labels]) + b"\n")]
    parts += (packer.compress(np.ascontiguousarray(data.values[rows], "<f8").tobytes()) for rows in blocks(len(data)))
    return b"".join([*parts, packer.flush()])


def _rows_json(rows: Sequence[Any]) -> bytes:
    try:
        return to_json(rows)  # which is several times as fast as `json`
    except PydanticSerializationError:  # half of a surrogate pair, which only an escape can hold
        return json.dumps(rows).encode()


def decode(shape: str, blob: bytes) -> Data:
    raw = zlib.decompress(blob)
    match shape:
        case "series":
            end = raw.index(b"\n")
            times, labels = json.loads(raw[:end])
            values = np.frombuffer(raw, "<f8", offset=end + 1).reshape(len(labels), len(times))
            return SeriesTable(np.array(times, float), labels, values)
        case "logs":
            return Logs([LogLine(*row) for row in json.loads(raw)])
        case "spans":
            return Spans([Span(*row) for row in json.loads(raw)])
        case _:
            return json.loads(raw)
