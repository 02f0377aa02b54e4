"""Opens the database, SQLite or PostgreSQL, and brings its schema up to date."""

import asyncio
import logging
import sqlite3
import threading
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from traceback import format_stack
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Engine, StaticPool, Table, create_engine, event, func, inspect, make_url, select
from sqlalchemy import text as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, ProgrammingError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from rootcall.core.errors import InputError, RootcallError
from rootcall.store import schema

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

BUSY_SECONDS = 30.0  # how long to wait for another process's write
PROMPT_SECONDS = 4.0  # for a request whose sender will try again; Alertmanager waits 10 s
AFTER_COMMIT = "after_commit"
_SCHEMA = "schema"

log = logging.getLogger(__name__)


class StoreError(RootcallError):
    """The database cannot be used just now. Nothing of the transaction was kept, unless it failed in committing."""


@asynccontextmanager
async def promptly() -> AsyncIterator[None]:
    """Give up on the store calls inside after a few seconds. A write may still be committed later."""
    try:
        async with asyncio.timeout(PROMPT_SECONDS):
            yield
    except TimeoutError:
        raise StoreError(f"the store did not answer within {PROMPT_SECONDS:g} s") from None


def after_commit(db: Connection, callback: Callable[[], object]) -> None:
    """Have a function called if, and once, a write transaction commits."""
    db.get_execution_options()[AFTER_COMMIT].append(callback)


class Database:
    """A connection pool. Its methods block, each with a deadline, so async code calls them in a thread."""

    def __init__(self, location: Path | str | None) -> None:
        """Open a SQLite file or a database's URL. With None, the database is in memory."""
        self.url = url_of(location)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        # SQLite's own waiting is by sleeps of up to 100 ms, so the threads of one process queue here instead.
        self._turn = threading.RLock()
        with self.as_store_errors():
            self.engine = _sqlite(self.url) if self.is_sqlite else _postgresql(self.url)
        self.warns_of_blocking = False
        """Whether to log a transaction that is begun on an event loop, which is a bug in a server."""
        self._prepare()

    def __str__(self) -> str:
        if self.is_sqlite:
            return str(self.url.database)
        return self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    def close(self) -> None:
        with self._turn:  # to close a SQLite connection under another thread's write can crash the process
            self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if not self.url.database:  # a database in memory has one connection
            with self.writing() as db:
                yield db
            return
        self._check_thread()
        with self.as_store_errors(), self.engine.begin() as db:
            yield db

    @contextmanager
    def writing(self, lock: str | None = None) -> Iterator[Connection]:
        """Begin a write transaction. Those that name the same `lock` run one at a time, across processes."""
        self._check_thread()
        callbacks: list[Callable[[], object]] = []
        with (
            self._taking_turns(),
            self.as_store_errors(),
            self.engine.connect() as db,
            db.execution_options(writes=True, **{AFTER_COMMIT: callbacks}).begin(),
        ):
            if lock and not self.is_sqlite:
                if lock == _SCHEMA:  # a migration takes as long as it takes
                    db.connection.driver_connection.deadline = None  # type: ignore[union-attr]
                db.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"rootcall:{lock}".encode()))))
            yield db
        for callback in callbacks:
            callback()

    @contextmanager
    def _taking_turns(self) -> Iterator[None]:
        if not self.is_sqlite:
            yield
            return
        if not self._turn.acquire(timeout=BUSY_SECONDS):
            raise StoreError(f"cannot use the store at {self}: a write has held it for {BUSY_SECONDS:g} s")
        try:
            yield
        finally:
            self._turn.release()

    def _check_thread(self) -> None:
        with suppress(RuntimeError):
            if self.warns_of_blocking and asyncio.get_running_loop():
                log.warning("the store was called on the event loop, from:\n%s", "".join(format_stack(limit=8)))

    def insert(self, table: Table) -> "Insert":
        """Return an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update` in either dialect."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)  # type: ignore[return-value]

    def _prepare(self) -> None:
        """Create or migrate the schema. This is safe when many processes start at once."""
        with self.reading() as db:
            if _revision(db) == schema.REVISION:
                return
        with self.writing(_SCHEMA) as db:
            revision = _revision(db)
            if revision is None and self.is_sqlite:
                for statement in schema.for_sqlite():
                    db.exec_driver_sql(statement)
            elif revision is None:
                schema.create(db)
            elif revision > schema.REVISION:
                raise RootcallError(f"the store was written by a newer rootcall (schema {revision}); upgrade")
            elif revision < schema.REVISION:
                migrate(db)

    @contextmanager
    def as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, DBAPIError, PoolTimeoutError) as error:
            cause = getattr(error, "orig", None)
            forbidden = getattr(cause, "sqlstate", None) == "42501"
            if isinstance(error, IntegrityError | ProgrammingError) and not forbidden:
                raise  # our own mistake, not the machine's
            why = str(cause or getattr(error, "strerror", None) or error).strip().partition("\n")[0]
            hint = "ROOTCALL_HOME moves it" if self.is_sqlite else "check ROOTCALL_DATABASE_URL"
            hint = "grant its role CREATE on the database and on the schema" if forbidden else hint
            raise StoreError(f"cannot use the store at {self}: {why}; {hint}") from None


def url_of(location: Path | str | None) -> URL:
    if not isinstance(location, str):
        return URL.create("sqlite", database=str(location) if location else None)
    try:
        url = make_url(location.strip())
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url and url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=url.database)
    raise InputError("ROOTCALL_DATABASE_URL must look like postgresql://user:password@host/name or sqlite:///file.db")


def _postgresql(url: URL) -> Engine:
    from rootcall.store.postgresql import engine_for

    return engine_for(url)


def _sqlite(url: URL) -> Engine:
    if url.database:
        path = Path(url.database)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing any descriptor of the file would drop this process's locks on it
            path.touch(mode=0o600)
        # SQLite drops a connection's page cache when another one writes, so the last one that was used goes next.
        engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1, pool_use_lifo=True)
    else:
        engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.isolation_level = None  # `_begin` starts transactions, so that schema changes are in them too
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # This one statement does not wait for a lock by itself.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _begin(connection: Connection) -> None:
    # A writer takes its lock at once: SQLite fails, without waiting, one that reads first and asks later.
    driver: Any = connection.connection.driver_connection
    driver.execute("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


def migrate(connection: Connection, to: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rootcall.store:migrations")
    command.upgrade(config, to)


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(sql("SELECT version_num FROM alembic_version")).scalar()
