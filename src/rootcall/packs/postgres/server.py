"""One PostgreSQL server: how it is connected to, and what its refusals mean."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, LiteralString, TypeAlias

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.sql import Composed

from rootcall.packs.postgres.settings import Access
from rootcall.plugin import BackendError, InputError, Subject, redacted
from rootcall.sdk.text import listed
from rootcall.sdk.times import span
from rootcall.sdk.tls import tls_problem

Row: TypeAlias = dict[str, Any]

OLDEST = 14  # the first release that says how long a lock has been waited for, and whether a pause has taken hold

# Local to the transaction, so that a pooler cannot pass them on. With only the catalogue on the search path,
# no user's function can stand in for a built-in one.
_GUARDS = """
SELECT pg_catalog.set_config('statement_timeout', %(limit)s, true),
       pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true),
       pg_catalog.set_config('transaction_read_only', 'on', true)
"""

# What a failure to connect says, the cause that this points to if it is the server's own trouble, and what we say.
_REFUSALS = (
    ("too many clients|connection slots are reserved", "connection_exhaustion", "it has no connection left to give"),
    ("database system is", "dependency_down", "it is starting, recovering or shutting down"),
    ("connection refused|no such file", "dependency_down", "nothing accepts a connection there"),
    ("password|authentication failed", None, "the credentials were refused; check the user and the password"),
    ("pg_hba.conf", None, "pg_hba.conf has no entry for this role from this machine"),
    ("resolve host|translate host", None, "the name does not resolve"),
)


class UnreachableError(BackendError):
    def __init__(self, message: str, cause: str | None) -> None:
        super().__init__(message)
        self.cause = cause


class _LenientText(Loader):
    """Other sessions' statements come in their own databases' encodings."""

    def load(self, data: Buffer) -> str:
        return bytes(data).decode(errors="replace")


class Session:
    def __init__(self, connection: psycopg.AsyncConnection[Row]) -> None:
        self._connection = connection

    async def rows(self, query: LiteralString | Composed, **values: Any) -> list[Row]:
        """Run a query, and return its rows without the columns that are null or empty."""
        cursor = await self._connection.execute(query, values or None)
        rows = await cursor.fetchall()
        return [{key: value for key, value in row.items() if value not in (None, "", [])} for row in rows]

    async def row(self, query: LiteralString, **values: Any) -> Row:
        return next(iter(await self.rows(query, **values)), {})

    def savepoint(self) -> AbstractAsyncContextManager[object]:
        """Open a savepoint, so that a statement that fails inside it does not abort the transaction."""
        return self._connection.transaction()


class Server:
    def __init__(self, name: str, access: Access, timeout: float) -> None:
        self.name, self.subject = name, Subject(kind="Database", name=name)
        self._timeout, self._url = timeout, access.url or ""
        self._action_url = access.actions.url if access.actions else self._url
        self._turn = asyncio.Lock()  # a server in trouble has few connections to spare

    @property
    def host(self) -> str:
        host = str(conninfo_to_dict(self._url).get("host") or "/")
        return "localhost" if host.startswith(("/", "@")) else host

    @property
    def has_action_role(self) -> bool:
        return self._action_url != self._url

    @property
    def secrets(self) -> list[str]:
        parts = [conninfo_to_dict(url) for url in (self._url, self._action_url)]
        return [str(part[key]) for part in parts for key in ("password", "sslpassword") if part.get(key)]

    def address(self, *, acting: bool = False) -> str:
        parts = conninfo_to_dict(self._action_url if acting else self._url)
        return f"{parts.get('host') or 'localhost'}:{parts.get('port') or 5432}"

    @asynccontextmanager
    async def session(self, *, acting: bool = False) -> AsyncIterator[Session]:
        """Open one read-only transaction, on a connection of its own."""
        where = f"{self.name} at {self.address(acting=acting)}"
        try:
            async with self._turn, asyncio.timeout(self._timeout):
                connection = await self._connect(self._action_url if acting else self._url, where)
                try:
                    if connection.info.server_version < OLDEST * 10_000:
                        raise BackendError(f"{where} is older than PostgreSQL {OLDEST}, which the pack needs")
                    await connection.execute(_GUARDS, {"limit": f"{math.ceil(self._timeout * 1000 / 2)}ms"})
                    yield Session(connection)
                finally:
                    await connection.close()
        except TimeoutError:
            raise BackendError(f"{where} did not answer within {span(self._timeout)}") from None
        except psycopg.Error as error:
            raise BackendError(f"{where}: {_first_line(error)}") from None

    async def _connect(self, url: str, where: str) -> psycopg.AsyncConnection[Row]:
        try:
            connection = await psycopg.AsyncConnection.connect(
                url,
                row_factory=dict_row,
                prepare_threshold=None,
                client_encoding="utf8",
                fallback_application_name="rootcall",
            )
        except psycopg.OperationalError as error:
            known = (found for sign, *found in _REFUSALS if re.search(sign, str(error), re.IGNORECASE))
            cause, words = next(known, (None, tls_problem(error, "give its CA with sslrootcert") or _first_line(error)))
            raise UnreachableError(f"cannot connect to {where}: {words}", cause) from None
        for kind in ("text", "name"):
            connection.adapters.register_loader(kind, _LenientText)
        return connection


def chosen(servers: Mapping[str, Server], name: str | None) -> Server:
    if name in servers or (name is None and len(servers) == 1):
        return servers[name or next(iter(servers))]
    raise InputError(f"'server' must be one of {listed(list(servers), 20)}")


def _first_line(error: psycopg.Error) -> str:
    line = redacted(str(error)).strip().partition("\n")[0]
    return " ".join(line.rpartition("FATAL:")[2].split()) or type(error).__name__
