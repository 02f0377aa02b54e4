import fcntl
import time
from contextlib import closing

import pytest
from sqlalchemy import insert, select

from rootcall.store import Store
from rootcall.store.processes import processes


@pytest.fixture
def store(database_url, tmp_path):
    with closing(Store(database_url, tmp_path)) as store:
        yield store


def register(store, name, seconds, *, is_server=True):
    with store.database.writing() as db:
        db.execute(
            insert(processes).values(id=name, until=time.time() + seconds, is_server=is_server, takes_cases=True)
        )


def is_alive(store, name):
    with store.database.reading() as db:
        return store.process.is_alive(db, name)


def known(store):
    with store.database.reading() as db:
        return set(db.scalars(select(processes.c.id))) - {store.process.id}


def test_a_process_is_gone_once_it_is_silent_or_its_lock_is_free(store, tmp_path):
    for name, seconds in (("live", 60), ("silent", -60), ("killed", 60)):
        register(store, name, seconds)
    (tmp_path / "killed.lock").touch()
    assert [name for name in ("live", "silent", "killed", "unknown") if is_alive(store, name)] == ["live"]


def test_a_command_forgets_neither_a_server_nor_what_is_only_suspended(store, tmp_path):
    for name in ("silent", "suspended"):
        register(store, name, -60, is_server=False)
    register(store, "server", -60)
    with (tmp_path / "suspended.lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        store.process.forget_gone()
        assert known(store) == {"server", "suspended"}
    store.process.forget_gone()
    assert (known(store), list(tmp_path.glob("*.lock"))) == ({"server"}, [])


def test_a_server_counts_only_the_silence_that_it_could_have_heard(store, monkeypatch):
    register(store, "silent", -60)
    store.process.start(server_timeout=80)
    began, verdicts = time.time(), []
    for seconds in (30, 60, 90, 300, 330, 360, 390):  # after the third, the database is away or the machine sleeps
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda seconds=seconds: began + seconds)
            assert seconds != 300 or is_alive(store, "silent")
            store.process._beat()
            verdicts.append(is_alive(store, "silent"))
    assert verdicts == [True, True, False, True, True, True, False]
