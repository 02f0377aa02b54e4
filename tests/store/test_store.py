import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

from rootcall.core.errors import RootcallError
from rootcall.core.evidence import Evidence, Status, plain
from rootcall.plugin import LogLine, Logs, SeriesTable, Signal, Span, Spans, Window
from rootcall.store import Store, codec, database, schema
from rootcall.store.audit import record
from rootcall.store.batches import Batches
from rootcall.store.store import insert_evidence
from scripts.reference import schema as written_schema

WINDOW = Window(start=1e9, end=1e9 + 60)


def test_the_migrations_build_the_schema_that_a_new_store_gets(database_url):
    with create_engine(database.url_of(database_url), poolclass=NullPool).begin() as connection:
        database.migrate(connection)
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, schema.whole()) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_new_store_gets_every_table_and_index(database_url):
    assert written_schema.PATH.read_text() == written_schema.generated(), "run `make reference`"
    with closing(Store(database_url)) as store, store.database.reading() as db:
        context = MigrationContext.configure(db)
        assert compare_metadata(context, schema.whole()) == []
        assert context.get_current_revision() == schema.REVISION


@pytest.mark.parametrize(
    "data",
    [
        SeriesTable(np.array([1.0, 2.0]), [{"a": "é\n"}], np.array([[0.1, np.nan]])),
        Logs([LogLine(None, "a", "line\nbreak")]),
        Spans([Span("t", "s", "", "a", "GET", 1.5, 0.25, True)]),
        {"a": [1, None]},
    ],
    ids=["series", "logs", "spans", "json"],
)
def test_evidence_comes_back_whole(database_url, data):
    store = Store(database_url)
    case = store.open_case(Signal(kind="question", title="?", time=1e9), WINDOW)
    kept = Evidence("e1", "t", {"a": 1}, Status.OK, "d", data, WINDOW, "cut", ("w",), ("e0",))
    with store.database.writing() as db:
        assert insert_evidence(db, case, kept, codec.encode(data))
    (read,) = Store(database_url).evidence(case)
    assert (read.header(), plain(read.data)) == (kept.header(), plain(data))


def test_processes_that_start_together_share_one_new_store(bundle, cli, database_url):
    command = [sys.executable, "-m", "rootcall", "investigate", "--bundle", bundle]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert [item["status"] for item in cli.json("cases")["items"]] == ["done"] * 4


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    Store(tmp_path / "db").close()
    with sqlite3.connect(tmp_path / "db") as raw:
        raw.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RootcallError, match="newer rootcall"):
        Store(tmp_path / "db")


@pytest.mark.anyio
async def test_one_failure_in_a_batch_of_writes_spares_the_others(database_url):
    store = Store(database_url)
    batches = Batches(store.database, "test")

    def write(db, number):
        record(db, "someone", f"write.{number}")
        return 6 // number

    results = await asyncio.gather(
        *(batches.write(partial(write, number=n)) for n in (1, 0, 2)), return_exceptions=True
    )
    assert (results[0], type(results[1]), results[2]) == (6, ZeroDivisionError, 3)
    assert [entry.action for entry in store.audit.entries(10)] == ["write.2", "write.1"]
