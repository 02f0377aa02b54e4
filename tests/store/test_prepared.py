from contextlib import closing

import pytest
from sqlalchemy import JSON, Boolean, Column, Double, MetaData, String, Table, bindparam, insert, select, update
from sqlalchemy.exc import IntegrityError

from rootcall.store import Database
from rootcall.store.prepared import Prepared

things = Table(
    "things",
    MetaData(),
    Column("name", String(8), primary_key=True),
    Column("labels", JSON),
    Column("on", Boolean),
    Column("size", Double),
)
ROWS = [
    {"name": "a'?", "labels": {"pod": "é\n"}, "on": True, "size": 1},
    {"name": "b", "labels": None, "on": False, "size": None},
]


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        with database.writing() as db:
            things.create(db)
            Prepared(insert(things)).run(db, ROWS)
        yield database


def test_a_prepared_statement_writes_and_reads_what_a_plain_one_does(database):
    query = select(things).where(things.c.name == bindparam("name")).limit(1)
    prepared = Prepared(query)
    with database.reading() as db:
        for row in ROWS:
            key = {"name": row["name"]}
            [ours], [plain] = prepared.rows(db, key), db.execute(query, key).all()
            assert ours._asdict() == plain._asdict() == row
            assert list(map(type, ours)) == list(map(type, plain))
        assert not prepared.rows(db, {"name": "absent"})


def test_a_mistake_is_raised_as_ever_and_undoes_the_transaction(database):
    grow = update(things).where(things.c.name == bindparam("which")).values(size=things.c.size + 2)

    def write():
        with database.writing() as db:
            assert Prepared(grow.returning(things.c.size)).rows(db, {"which": "a'?"})[0].size == 3
            Prepared(insert(things)).run(db, ROWS[:1])

    with pytest.raises(IntegrityError):
        write()
    with database.reading() as db:
        assert db.scalar(select(things.c.size).where(things.c.on)) == 1
