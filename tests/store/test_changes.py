import time

from rootcall.core.changes import ChangeRecord
from rootcall.core.times import DAY, Window
from rootcall.store import Store, retention

NOW = 1_800_000_000
ALWAYS, TODAY = Window(start=0, end=NOW), Window(start=NOW - DAY, end=NOW)


def change(days_ago, version=None, component="cart", kind="deploy", **fields):
    commit = version and f"c{version}"
    return ChangeRecord(
        time=NOW - days_ago * DAY, component=component, kind=kind, version=version, commit=commit, **fields
    )


def ranges(found):
    return [(record.previous_commit, record.commit) for record in found]


def test_a_change_is_stored_once_and_a_deploy_starts_at_the_one_before(database_url):
    changes = Store(database_url).changes
    sent = [change(0.5, "3"), change(400, "2", "Cart"), change(500, "1"), change(2, "9", "web"), change(3, kind="flag")]
    assert [changes.add(batch, "ci") for batch in ([sent[0], sent[0]], sent, sent)] == [1, 4, 0]
    assert ranges(changes.between(TODAY, 10)) == [("c2", "c3")]
    assert ranges(changes.between(ALWAYS, 3, component="AR")) == [("c1", "c2"), (None, None), ("c2", "c3")]
    assert not changes.between(ALWAYS, 10, component="%")


def test_a_job_that_is_run_again_keeps_the_range_and_a_later_redeploy_has_none(database_url):
    changes = Store(database_url).changes
    changes.add([change(9, "1"), change(0.5, "2"), change(0.499, "2"), change(0.1, "2")], "ci")
    assert ranges(changes.between(TODAY, 2)) == [("c1", "c2"), ("c2", "c2")]


def test_a_range_never_comes_from_another_namespace(database_url):
    changes = Store(database_url).changes
    sent = [change(9, "1", namespace="shop"), change(5, "2"), change(3, "8", namespace="staging")]
    changes.add([*sent, change(0.5, "3", namespace="shop")], "ci")
    assert ranges(changes.between(TODAY, 10)) == [("c2", "c3")]
    assert ranges(changes.between(TODAY, 10, ["shop"])) == [("c1", "c3")]


def test_old_changes_expire_but_for_the_deploy_that_a_range_starts_at(database_url):
    store = Store(database_url)
    old = [change(50, "1"), change(40, "2"), change(45, kind="flag"), change(60, "7", "web")]
    store.changes.add(old, "ci")
    cutoff = time.time()
    store.changes.add([change(0.5, "3"), change(0.4, kind="config")], "ci")
    retention.expire(store.database, DAY, cutoff + DAY)
    kept = store.changes.between(ALWAYS, 10)
    assert [record.version or record.kind for record in kept] == ["7", "2", "3", "config"]
    assert kept[2].previous_commit == "c2"
