"""Writes the statements that create a new SQLite store."""

import re
from pathlib import Path

from sqlalchemy import create_mock_engine

from rootcall.store import schema

PATH = Path(__file__).parents[2] / "src/rootcall/store/sqlite.sql"


def generated():
    statements = []
    engine = create_mock_engine(
        "sqlite://", lambda sql, *_: statements.append(str(sql.compile(dialect=engine.dialect)))
    )
    schema.create(engine)
    statements = [re.sub(r" +\n", "\n", statement.strip()).replace("\t", "    ") for statement in statements]
    statements.sort(key=lambda statement: (not statement.startswith("CREATE TABLE"), statement))
    return "-- Written by `make reference` from the tables in this folder.\n" + "".join(f"{s};\n" for s in statements)
