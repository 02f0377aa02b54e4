"""Statements that a storm runs for every webhook. SQLite runs one in a fraction of the time that SQLAlchemy adds."""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Dialect, Float, Insert, Select, Update
from sqlalchemy.exc import DBAPIError

Values = Mapping[str, Any]
Converter = Callable[[Any], Any]


class Prepared:
    """On SQLite it is compiled once and given straight to the driver. On PostgreSQL it is run like any other.

    Every run must name the same values. None may be a list for an IN, or a column's default that Python computes.
    """

    def __init__(self, statement: Select[Any] | Insert | Update) -> None:
        self._statement = statement
        self._compiled: _Compiled | None = None

    def rows(self, db: Connection, values: Values) -> Sequence[Any]:
        """Run the statement, and return its rows as named tuples."""
        if db.dialect.name != "sqlite":
            return db.execute(self._statement, values).all()
        return self._for_sqlite(db, values).execute(db, [values])

    def run(self, db: Connection, each: Sequence[Values]) -> None:
        """Run a statement that returns nothing, once for each set of values."""
        if each and db.dialect.name == "sqlite":
            self._for_sqlite(db, each[0]).execute(db, each)
        elif each:
            db.execute(self._statement, each)

    def _for_sqlite(self, db: Connection, values: Values) -> "_Compiled":
        if self._compiled is None:
            self._compiled = _Compiled(self._statement, db.dialect, list(values))
        return self._compiled


class _Compiled:
    """A statement's text, with the conversions that its types make on the way in and out."""

    def __init__(self, statement: Select[Any] | Insert | Update, dialect: Dialect, names: list[str]) -> None:
        compiled: Any = statement.compile(dialect=dialect, column_keys=names)
        binds, columns = compiled.binds, statement.exported_columns
        self._text = str(compiled)
        self._names: list[str] = compiled.positiontup
        self._constants = {name: binds[name].value for name in self._names if not binds[name].required}
        types = [binds[name].type.dialect_impl(dialect) for name in self._names]
        # SQLite itself stores any number as its column's type.
        self._encoders = _by_position(
            None if isinstance(kind, Float) else kind.bind_processor(dialect) for kind in types
        )
        self._decoders = _by_position(
            column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns
        )
        self._row: Any = namedtuple("Row", [column.name for column in columns])  # type: ignore[misc]

    def execute(self, db: Connection, each: Sequence[Values]) -> list[Any]:
        driver: Any = db.connection.driver_connection
        bound = [
            _convert(map({**self._constants, **values}.__getitem__, self._names), self._encoders) for values in each
        ]
        try:
            cursor = driver.execute(self._text, bound[0]) if len(bound) == 1 else driver.executemany(self._text, bound)
            return [self._row._make(_convert(row, self._decoders)) for row in cursor.fetchall()]
        except sqlite3.Error as error:
            raise DBAPIError.instance(self._text, None, error, sqlite3.Error) from error


def _by_position(converters: Iterable[Converter | None]) -> dict[int, Converter]:
    """Return the converters of the few values that need one."""
    return {position: convert for position, convert in enumerate(converters) if convert}


def _convert(values: Iterable[Any], converters: Mapping[int, Converter]) -> list[Any]:
    converted = list(values)
    for position, convert in converters.items():
        converted[position] = convert(converted[position])
    return converted
