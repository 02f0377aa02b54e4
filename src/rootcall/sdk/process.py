"""Runs a program within limits of time and output, and leaves none of its children behind."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from rootcall.core.errors import BackendError
from rootcall.core.text import last_lines
from rootcall.core.times import span
from rootcall.core.units import Unit, quantity

__all__ = ["secrets_among"]

MAX_OUTPUT_BYTES = 8 * 2**20
_OUR_SECRETS = ("ROOTCALL_TOKEN", "ROOTCALL_DATABASE_URL")
_SECRET_NAME = re.compile(r"(?i)key|token|secret|passw|credential|auth|(^|_)(pat|dsn)$")


async def output_of(
    program: Sequence[str], variables: Mapping[str, str], seconds: float, folder: Path | None = None
) -> str:
    """Run a program, and return what it printed on either stream. Any exit status but 0 raises `BackendError`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OUR_SECRETS}
    try:
        process = await asyncio.create_subprocess_exec(
            *program,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=inherited | dict(variables),
            cwd=folder,
            start_new_session=True,
        )
    except OSError as error:
        raise BackendError(f"cannot run {program[0]}: {(error.strerror or str(error)).lower()}") from None
    assert process.stdout is not None
    printed = bytearray()
    try:
        async with asyncio.timeout(seconds):
            while chunk := await process.stdout.read(2**16):
                printed += chunk
                if len(printed) > MAX_OUTPUT_BYTES:
                    limit = quantity(MAX_OUTPUT_BYTES, Unit.BYTES)
                    raise BackendError(f"the command printed more than {limit}; ask for less")
            status = await process.wait()
    except TimeoutError:
        raise BackendError(f"the command did not end within {span(seconds)}; raise its 'timeout'") from None
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(TimeoutError):  # a child that left the group can hold the pipe open
            await asyncio.wait_for(process.communicate(), 1)
    text = printed.decode(errors="replace").replace("\0", "").strip("\r\n").rstrip()
    if status:
        last = last_lines(text, 4)
        raise BackendError(
            f"the command ended with status {status}" + (f": {last}" if last else " and printed nothing")
        )
    return text


def secrets_among(variables: Mapping[str, str]) -> list[str]:
    """Return the values of the variables whose names say that they are credentials."""
    return [value for name, value in variables.items() if _SECRET_NAME.search(name) and not value.startswith("/")]
