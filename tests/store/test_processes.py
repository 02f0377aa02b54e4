import time
from contextlib import closing

import pytest
from sqlalchemy import insert

from rootcall.store import Store
from rootcall.store.processes import processes


@pytest.fixture
def store(database_url, tmp_path):
    with closing(Store(database_url, tmp_path)) as store:
        yield store


def register(store, name, seconds):
    with store.database.writing() as db:
        db.execute(insert(processes).values(id=name, until=time.time() + seconds, is_server=True, takes_cases=True))


def test_a_process_is_gone_once_it_is_silent_or_its_lock_is_free(store, tmp_path):
    for name, seconds in (("live", 60), ("silent", -60), ("killed", 60)):
        register(store, name, seconds)
    (tmp_path / "killed.lock").touch()
    assert set(store.process.gone()) == {"silent", "killed"}
    with store.database.reading() as db:
        alive = [name for name in ("live", "silent", "killed", "unknown") if store.process.is_alive(db, name)]
    assert alive == ["live"]


def test_a_server_counts_only_the_silence_that_it_could_have_heard(store, monkeypatch):
    register(store, "silent", -60)
    store.process.start(server_timeout=80)
    began, verdicts = time.monotonic(), []
    for seconds in (30, 60, 90, 300, 330, 360, 390):  # with an outage of the database after the third
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda seconds=seconds: began + seconds)
            assert seconds != 300 or not store.process.gone()
            store.process._beat()
            verdicts.append("silent" in store.process.gone())
    assert verdicts == [False, False, True, False, False, False, True]
