"""One connection to an MCP server, made when it is first needed and again after it breaks."""

import asyncio
import importlib
import logging
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import IO, TYPE_CHECKING, Any, TypeVar

import httpx2

from rootcall.packs.mcp.settings import Local, Remote
from rootcall.plugin import BackendError
from rootcall.sdk.errors import described
from rootcall.sdk.http import HttpClient, Reply
from rootcall.sdk.text import last_lines
from rootcall.sdk.times import span
from rootcall.sdk.tls import tls_problem

if TYPE_CHECKING:
    from mcp import Client, types

MOST_TOOLS = 1000
MOST_PAGES = 100
_ANSWERS = (-32601, -32602, -32603)  # no such method, bad parameters, a handler's fault: the connection works
T = TypeVar("T")


class Server:
    def __init__(self, settings: Local | Remote) -> None:
        self._settings, self._where = settings, f"the MCP server {settings.address}"
        self._http = HttpClient("the MCP server", settings) if isinstance(settings, Remote) else None
        self._link: _Link | None = None
        self._lock = asyncio.Lock()

    async def tools(self) -> list["types.Tool"]:
        async def listed(client: "Client") -> list["types.Tool"]:
            found: list[types.Tool] = []
            cursor = None
            for _ in range(MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if len(found) > MOST_TOOLS:
                    break
                if not (cursor := page.next_cursor):
                    return found
            raise BackendError(f"it lists more than {MOST_TOOLS:,} tools, or more than {MOST_PAGES} pages of them")

        return await self._request(listed)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> "types.CallToolResult":
        """Call a tool. A call is never retried, since it may have had an effect."""
        return await self._request(lambda client: client.call_tool(name, dict(arguments)))

    async def close(self) -> None:
        if link := self._link:
            self._link = None
            await link.close()

    async def _request(self, ask: Callable[["Client"], Awaitable[T]]) -> T:
        async with self._lock:
            mcp = await asyncio.to_thread(importlib.import_module, "mcp")  # it takes about a second
            if self._link is None or self._link.broken:
                await self.close()
                self._link = _Link(self._settings, self._http)
            link = self._link
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await ask(await link.client())
        except TimeoutError:
            link.broken |= not link.opened.is_set()
            limit = span(self._settings.timeout)
            raise BackendError(f"{self._where} did not answer within {limit}; raise its 'timeout'") from None
        except Exception as error:  # noqa: BLE001 - the library lets its transports' errors through as they are
            answered = isinstance(error, mcp.MCPError) and error.code in _ANSWERS and not link.refusal
            link.broken |= not answered
            raise BackendError(link.refusal or f"{self._where} failed: {link.explain(error)}") from None


class _Link:
    """One connection, held in a task of its own, since the library must open and close it in the same task."""

    def __init__(self, settings: Local | Remote, http: HttpClient | None) -> None:
        self._settings, self._http = settings, http
        self.opened, self.broken, self.refusal = asyncio.Event(), False, ""
        self._done = asyncio.Event()
        self._client: Client | None = None
        self._error: Exception | None = None
        self._printed: IO[str] = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._task = asyncio.create_task(self._hold())

    async def client(self) -> "Client":
        await self.opened.wait()
        if self._client is None:
            raise self._error or BackendError("the connection was closed")
        return self._client

    async def close(self) -> None:
        self._done.set()
        if not self.opened.is_set():
            self._task.cancel()
        if (await asyncio.wait([self._task], timeout=5))[1]:
            self._task.cancel()
        self._printed.close()

    def explain(self, error: Exception) -> str:
        cause: BaseException = self._error or error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, httpx2.ConnectError):
            if problem := tls_problem(cause, "give its CA with ca_file"):
                return problem
            return f"it cannot be reached ({cause}); check the URL and that the server is running"
        if isinstance(cause, FileNotFoundError | PermissionError):
            return f"it cannot be started ({(cause.strerror or '').lower()}); check 'command'"
        last = ""
        if not self._printed.closed:
            self._printed.seek(max(self._printed.seek(0, 2) - 2**16, 0))
            last = last_lines(self._printed.read())
        return described(cause) + (f"; it last printed: {last}" if last else "")

    async def _hold(self) -> None:
        from mcp import Client

        # What the library would log with a traceback is raised here too, and then shown as one line.
        if not (logger := logging.getLogger("mcp")).handlers:
            logger.addHandler(logging.NullHandler())
        try:
            async with AsyncExitStack() as stack:
                client = Client(await self._transport(stack), cache=None, validate_tool_results=False)
                self._client = await stack.enter_async_context(client)
                self.opened.set()
                await self._done.wait()
        except Exception as error:  # noqa: BLE001 - raised again in whoever asks next
            self._error = error
        finally:
            self._client, self.broken = None, True
            self.opened.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings = self._settings
        if isinstance(settings, Local):
            program = StdioServerParameters(command=settings.command, args=list(settings.args), env=settings.env)
            return stdio_client(program, self._printed)  # type: ignore[arg-type]
        assert self._http is not None
        session = self._http.session()
        session.event_hooks["response"].append(self._watch)
        if settings.by_sse:
            ours: Any = lambda **_: session  # noqa: E731
            return sse_client(settings.url, httpx_client_factory=ours, max_sse_event_size=settings.max_bytes)
        await stack.enter_async_context(session)
        return streamable_http_client(settings.url, http_client=session, max_sse_event_size=settings.max_bytes)

    async def _watch(self, response: httpx2.Response) -> None:
        """Record an HTTP refusal. The library hides the status, which is what tells a person what to fix."""
        assert self._http is not None and isinstance(self._settings, Remote)
        if response.request.method == "POST" or self._settings.by_sse:
            page = "html" in response.headers.get("content-type", "")
            reply = Reply(response.status_code, b"", dict(response.headers))
            self.refusal = str(self._http.refusal(reply)) if response.status_code >= 300 or page else ""
