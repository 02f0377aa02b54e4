"""Joins a node as a hidden peer, in Erlang's distribution protocol, and makes calls from a fixed list.

The cookie lets a peer run anything, so `Call` is the only boundary. It holds nothing that writes, sends a message
to an application's process, or evaluates code.
"""

import asyncio
import hashlib
import hmac
import re
import secrets
import socket
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from enum import Enum
from typing import Any

from rootcall.packs.beam.settings import Settings, epmd_port
from rootcall.packs.beam.terms import VERSION, Export, Handle, TermError, decode, encode
from rootcall.plugin import BackendError
from rootcall.sdk.times import span

MAX_FRAME = 128 * 2**20  # bytes; the pids of three million processes
BATCH = 2000  # things asked about in one call, which keeps a scheduler for a few milliseconds

# All that OTP 25 and 26 made mandatory; then monitors, spawn requests, and a name of the node's choosing.
# "Published" is left out, which hides us from `nodes()`.
_FLAGS = 0x4_0307_0F94 | 0x28 | 1 << 32 | 1 << 33
_OUR_HOST = b"rootcall"
_PASS_THROUGH = b"p"
_MONITOR_EXIT, _SPAWN_REQUEST, _SPAWN_REPLY = 21, 29, 31


class Call(Enum):
    SYSTEM_INFO = Export("erlang", "system_info", 1)
    STATISTICS = Export("erlang", "statistics", 1)
    MEMORY = Export("erlang", "memory", 0)
    CLOCK = Export("erlang", "monotonic_time", 0)
    TIME_UNIT = Export("erlang", "convert_time_unit", 3)
    NODES = Export("erlang", "nodes", 0)
    PROCESSES = Export("erlang", "processes", 0)
    REGISTERED = Export("erlang", "registered", 0)
    WHEREIS = Export("erlang", "whereis", 1)
    PROCESS_INFO = Export("erlang", "process_info", 2)
    INITIAL_CALL = Export("proc_lib", "translate_initial_call", 1)
    PORTS = Export("erlang", "ports", 0)
    PORT_INFO = Export("erlang", "port_info", 2)
    TABLES = Export("ets", "all", 0)
    TABLE_INFO = Export("ets", "info", 2)
    TERM = Export("erlang", "binary_to_term", 1)
    ATOM_TEXT = Export("erlang", "atom_to_binary", 1)
    CHECKSUM = Export("erlang", "crc32", 1)


_MAP, _ZIP, _FOLD = Export("lists", "map", 2), Export("lists", "zipwith", 3), Export("lists", "foldl", 3)


class CallError(BackendError):
    """The node ran the call, and it raised."""


class Link:
    """One connection, which makes one call at a time."""

    def __init__(self, node: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.node, self._reader, self._writer = node, reader, writer
        self._name, self._creation, self._calls = "", 0, 0

    async def call(self, call: Call, *arguments: Any) -> Any:
        return await self._run(call.value, list(arguments))

    async def each(self, things: Sequence[Any], *calls: Call) -> list[Any]:
        """Pass each thing through the calls in turn, on the node, and return the results."""
        chain = [call.value for call in calls]
        return [result for batch in _batches(things) for result in await self._run(_FOLD, [_MAP, batch, chain])]

    async def ask(self, things: Sequence[Any], call: Call, item: Any) -> list[Any]:
        """Return `call(thing, item)` for each thing."""
        return [
            result
            for batch in _batches(things)
            for result in await self._run(_ZIP, [call.value, batch, [item] * len(batch)])
        ]

    async def _run(self, function: Export, arguments: list[Any]) -> Any:
        self._calls += 1
        us, request = Handle.pid(self._name, self._creation), Handle.reference(self._name, self._creation, self._calls)
        # At normal priority, every call would wait behind the very run queue that it came to measure.
        control = (_SPAWN_REQUEST, request, us, us, ("erpc", "execute_call", 4), ["monitor", ("priority", "high")])
        body = [0, function.module, function.function, arguments]
        self._send(4, _PASS_THROUGH + VERSION + encode(control) + VERSION + encode(body))
        while True:
            if not (frame := await self._receive(4)):
                self._send(4, b"")  # a tick
                continue
            terms = decode(frame[1:]) if len(frame) < 2**20 else await asyncio.to_thread(decode, frame[1:])
            match terms[:1]:
                case [(kind, _, _, _, str())] if kind == _SPAWN_REPLY:
                    raise BackendError(f"{self.node} cannot start a process to answer: its process table is full")
                case [(kind, _, _, _, (0, "return", value))] if kind == _MONITOR_EXIT:
                    return value
                case [(kind, *_)] if kind == _MONITOR_EXIT:  # the reason is not shown, as it holds the arguments
                    raise CallError(f"{self.node} failed a call to {function.module}:{function.function}")

    async def introduce(self, cookie: str) -> None:
        """Do the handshake. The node picks our name from a pool that it reuses, so reconnecting creates no atoms."""
        self._send(2, b"N" + struct.pack(">QIH", _FLAGS, 0, len(_OUR_HOST)) + _OUR_HOST)
        try:
            status = await self._receive(2)
        except (EOFError, ConnectionError):
            causes = "it may be out of processes or ports, want TLS, or be older than OTP 23"
            raise BackendError(f"{self.node} hung up before the handshake; {causes}") from None
        if not status.startswith(b"snamed:"):
            raise BackendError(f"{self.node} does not let this peer in; see net_kernel:allow/1 and 'port'")
        self._name, self._creation = status[9:-4].decode(), int.from_bytes(status[-4:])
        greeting = await self._receive(2)
        challenge, _, length = struct.unpack_from(">IIH", greeting, 9)
        if (name := greeting[19 : 19 + length].decode()).partition("@")[0] != self.node.partition("@")[0]:
            raise BackendError(f"{name[:80]} answers where {self.node} was expected; check 'node' and 'port'")
        ours = secrets.randbits(32)
        self._send(2, b"r" + ours.to_bytes(4) + _digest(cookie, challenge))
        try:
            proof = await self._receive(2)
        except (EOFError, ConnectionError):
            proof = b""
        if not hmac.compare_digest(proof, b"a" + _digest(cookie, ours)):
            raise BackendError(f"{self.node} is running, but refused the cookie; set packs.beam.cookie to the node's")

    def _send(self, width: int, frame: bytes) -> None:
        self._writer.write(len(frame).to_bytes(width) + frame)

    async def _receive(self, width: int) -> bytes:
        if (size := int.from_bytes(await self._reader.readexactly(width))) > MAX_FRAME:
            raise BackendError(f"an answer from {self.node} is larger than {MAX_FRAME // 2**20} MiB")
        return await self._reader.readexactly(size)


@asynccontextmanager
async def linked(settings: Settings, cookie: str) -> AsyncIterator[Link]:
    """Connect to the node. Any failure of the node or its answers, also inside the block, is a `BackendError`."""
    node = settings.node
    try:
        async with asyncio.timeout(settings.timeout):
            port = settings.port or await _port_of(settings)
            async with _connected(settings.host, port, f"{node} is down or unreachable") as streams:
                link = Link(node, *streams)
                await link.introduce(cookie)
                yield link
    except TimeoutError:
        raise BackendError(
            f"{node} did not answer within {span(settings.timeout)}; it is frozen, overloaded or unreachable"
        ) from None
    except (EOFError, OSError):
        raise BackendError(f"{node} went down, or dropped the connection, while it was being read") from None
    except (TermError, struct.error, UnicodeError):
        raise BackendError(f"what answers for {node} does not speak Erlang's distribution protocol") from None


async def running(settings: Settings) -> dict[str, int]:
    """Return the nodes that epmd knows on the node's host, with their ports."""
    port = epmd_port()
    async with _connected(settings.host, port, f"{settings.node} is down or unreachable, as is its epmd") as streams:
        reader, writer = streams
        writer.write(b"\x00\x01n")
        listing = b""
        while len(listing) < 2**20 and (more := await reader.read(2**16)):
            listing += more
    if not listing.startswith(b"\0\0"):  # its own port, in four bytes
        raise BackendError(f"what answers on {settings.host}:{port} is not epmd; check ERL_EPMD_PORT")
    found = re.findall(r"name (\S+) at port (\d{1,5})\n", listing[4:].decode(errors="replace"))
    return {name: int(number) for name, number in found if int(number) < 2**16}


async def _port_of(settings: Settings) -> int:
    nodes = await running(settings)
    if (port := nodes.get(settings.node.partition("@")[0])) is None:
        others = f"only {', '.join(sorted(nodes)[:5])}" if nodes else "no node"
        raise BackendError(f"{settings.node} is down: it is not running, and epmd on {settings.host} knows {others}")
    return port


@asynccontextmanager
async def _connected(
    host: str, port: int, failure: str
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    try:
        reader, writer = await asyncio.open_connection(host, port)
    except (socket.gaierror, UnicodeError):
        raise BackendError(f"{failure}: the name {host} does not resolve") from None
    except OSError:
        raise BackendError(f"{failure}: nothing accepts a connection on {host}:{port}") from None
    try:
        yield reader, writer
    finally:
        writer.close()


def _digest(cookie: str, challenge: int) -> bytes:
    return hashlib.md5(f"{cookie}{challenge}".encode("latin-1"), usedforsecurity=False).digest()


def _batches(things: Sequence[Any]) -> list[list[Any]]:
    return [list(things[start : start + BATCH]) for start in range(0, len(things), BATCH)]
