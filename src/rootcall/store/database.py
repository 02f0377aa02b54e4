"""Opens the database and brings its schema up to date."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, inspect, text

from rootcall.core.errors import RootcallError
from rootcall.store import tables

BUSY_SECONDS = 30.0  # how long to wait for another process's write


def connect(path: Path | None) -> Engine:
    """An engine on the SQLite file at `path`, or on memory."""
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": BUSY_SECONDS})
    else:
        engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.isolation_level = None  # `_begin` starts transactions, so that schema changes are in them too
    give_up = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # This one statement does not wait for a lock by itself.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _begin(connection: Connection) -> None:
    # A writer takes its lock at once: SQLite fails, without waiting, one that reads first and asks later.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


def prepare(engine: Engine) -> None:
    """Creates or migrates the schema. Safe when many processes start at once."""
    with engine.connect() as connection:
        if _revision(connection) == tables.REVISION:
            return
    with engine.execution_options(writes=True).begin() as connection:
        revision = _revision(connection)
        if revision is None:
            # Alembic takes half a second to import, which a first run need not pay.
            tables.metadata.create_all(connection)
            connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
            connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": tables.REVISION})
        elif revision > tables.REVISION:
            raise RootcallError(f"the store was written by a newer rootcall (schema {revision}); upgrade to open it")
        elif revision < tables.REVISION:
            migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "rootcall.store:migrations")
    command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()
