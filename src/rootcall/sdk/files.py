"""Reads a user's file, gzipped or not, and refuses one that is too large before it costs anything."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import IO

from rootcall.core.errors import InputError
from rootcall.core.units import Unit, quantity

__all__ = ["SMALL_FILE_BYTES", "check_size", "read_file", "read_stream"]

SMALL_FILE_BYTES = 16 * 2**20
"""The size limit for what is parsed in one piece: alerts, schemas, a bundle's JSON files."""
_GZIP = b"\x1f\x8b"


def read_file(path: Path, limit: int = SMALL_FILE_BYTES) -> bytes:
    """Read a user's file, gzipped or not, within a size limit.

    The path `-` is standard input.
    """
    try:
        if str(path) == "-":
            return read_stream(sys.stdin.buffer, "standard input", limit)
        check_size(path.expanduser().stat().st_size, str(path), limit)
        with path.expanduser().open("rb") as stream:
            return read_stream(stream, str(path), limit)
    except OSError as error:
        raise InputError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from None


def read_stream(stream: IO[bytes], name: str, limit: int) -> bytes:
    """Read a stream, gzipped or not, within a size limit."""
    data = stream.read(limit + 1)
    check_size(len(data), name, limit)
    if not data.startswith(_GZIP):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as inner:
            while chunk := inner.read(2**22):
                unpacked.write(chunk)
                check_size(unpacked.tell(), name, limit)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged or incomplete gzip file") from None
    return unpacked.getvalue()


def check_size(size: int, name: str, limit: int) -> None:
    """Raise `InputError` if a size is over the limit."""
    if size > limit:
        raise InputError(f"{name} is larger than the limit of {quantity(limit, Unit.BYTES)}")
