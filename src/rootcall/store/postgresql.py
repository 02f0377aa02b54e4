"""Connections to PostgreSQL, with a deadline for each statement."""

from typing import Any

import psycopg
from psycopg.errors import _WaitTimeout
from sqlalchemy import URL, Engine, create_engine, event

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 20.0


class _Connection(psycopg.Connection[Any]):
    """Times statements out in the client, since `statement_timeout` is no help when the server has frozen."""

    deadline: float | None = STATEMENT_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.deadline)
        except _WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"it did not answer within {self.deadline:g} s") from None


def engine_for(url: URL) -> Engine:
    options = {} if "connect_timeout" in url.query else {"connect_timeout": CONNECT_SECONDS}
    pool = {"pool_pre_ping": True, "pool_size": 5, "max_overflow": 15, "pool_timeout": STATEMENT_SECONDS}
    engine = create_engine(url, connect_args=options, **pool)
    event.listen(engine, "do_connect", lambda _dialect, _record, args, options: _Connection.connect(*args, **options))
    event.listen(engine, "checkin", _restore_deadline)
    event.listen(engine, "before_cursor_execute", _without_nuls, retval=True)
    return engine


def _restore_deadline(connection: _Connection | None, _record: Any) -> None:
    if connection is not None:
        connection.deadline = STATEMENT_SECONDS


def _without_nuls(_db: Any, _cursor: Any, statement: str, values: Any, _context: Any, many: bool) -> tuple[str, Any]:
    """Replace NUL characters, which a log line can hold and PostgreSQL's text cannot."""

    def clean(row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        return {name: value.replace("\0", "�") if isinstance(value, str) else value for name, value in row.items()}

    return statement, [clean(row) for row in values] if many and isinstance(values, list) else clean(values)
