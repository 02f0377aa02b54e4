import pytest

from lab.postgres import Postgres
from lab.servers import wait_for
from rootcall.plugin import RefusedError
from tests.support.systems import System, blamed, said

pytestmark = pytest.mark.servers


def alive(pair, pid):
    return bool(pair.primary.run(f"SELECT 1 FROM pg_stat_activity WHERE pid = {pid}"))


def test_the_reading_role_cannot_act_and_the_refusal_says_what_to_grant(pair):
    pair.pause_replay()
    head = pair.chain_locks()
    replica, primary = (System("postgres", {"url": one.url(user="rootcall")}) for one in (pair.replica, pair.primary))
    with pytest.raises(RefusedError, match=r"set actions\.url .* EXECUTE on pg_wal_replay_resume"):
        replica.order("db.replay_resume")
    with pytest.raises(RefusedError, match="pg_signal_backend"):
        primary.order("db.terminate_backend", pid=head)


def test_action_credentials_for_another_server_are_refused(pair):
    pair.pause_replay()
    crossed = {"url": pair.replica.url(user="rootcall"), "actions": {"url": pair.primary.url(user="rootcall_actions")}}
    with pytest.raises(RefusedError, match="leads to another server"):
        System("postgres", crossed).order("db.replay_resume")


@pytest.mark.parametrize(("server", "reason"), [("orders-db", "is a primary"), ("orders-replica", "is not paused")])
def test_only_paused_replay_can_be_resumed(database, server, reason):
    with pytest.raises(RefusedError, match=reason):
        database.order("db.replay_resume", server=server)


def test_a_replica_paused_at_its_recovery_target_is_not_resumed(pair, stack):
    restored = Postgres("max_prepared_transactions=2", "recovery_target_name=before_the_mistake", primary=pair.primary)
    stack.callback(restored.stop)
    pair.primary.run("SELECT pg_create_restore_point('before_the_mistake')")
    pair.primary.run("INSERT INTO orders (note) VALUES ('the mistake')")
    wait_for(lambda: restored.run("SELECT pg_is_wal_replay_paused()")[0][0], "the target")
    database = System("postgres", {"url": restored.url(user="rootcall"), "actions": {"url": restored.url()}})
    report = database.investigate()
    assert (blamed(report), report.diagnosis.action) == (("postgres", "replay_paused"), None)
    with pytest.raises(RefusedError, match="ends recovery for good"):
        database.order("db.replay_resume")


def test_a_replica_that_paused_itself_for_too_small_a_limit_is_not_resumed(shared_pair, stack):
    primary = Postgres(version=shared_pair.primary.version)
    stack.callback(primary.stop)
    replica = Postgres("wal_retrieve_retry_interval=100ms", primary=primary)
    stack.callback(replica.stop)
    primary.run("ALTER SYSTEM SET max_locks_per_transaction = 200")
    primary.crash()
    primary.start()
    wait_for(lambda: replica.run("SELECT pg_is_wal_replay_paused()")[0][0], "the replica to stop")
    database = System("postgres", {"servers": {"main": {"url": primary.url()}, "copy": {"url": replica.url()}}})
    report = database.investigate()
    assert "lower max_locks_per_transaction than its primary" in said(report)
    assert report.diagnosis.action is None
    with pytest.raises(RefusedError, match="would shut down"):
        database.order("db.replay_resume", server="copy")


def test_only_the_head_of_a_chain_may_be_ended(pair, database):
    pair.chain_locks(user="postgres")
    (chain,) = database.read("pg_locks", server="orders-db").data["chains"]
    ((sender,),) = pair.primary.run("SELECT pid FROM pg_stat_replication")
    for pid, reason in (
        (chain["waiters"][0]["pid"], "is itself waiting"),
        (chain["head"]["pid"], "only a superuser may end it"),
        (pair.session("BEGIN", "SELECT 1"), "holds nobody up"),
        (sender, "no client session"),
    ):
        with pytest.raises(RefusedError, match=reason):
            database.order("db.terminate_backend", server="orders-db", pid=pid)


def test_a_session_that_has_gone_on_to_other_work_is_not_ended(pair, database):
    head = pair.chain_locks()
    step = database.order("db.terminate_backend", server="orders-db", pid=head)
    pair.carry_on(head, "SELECT 2")
    with pytest.raises(RefusedError, match="gone on to other work"):
        step("execute")
    assert (alive(pair, head), step("took_effect")) == (True, False)


def test_a_chain_that_forms_again_behind_the_next_in_line_is_no_recovery(pair, database):
    head = pair.session("BEGIN", "LOCK orders", "SELECT 1")
    pair.session("BEGIN", "LOCK orders")
    pair.await_waits(1)
    pair.session("BEGIN", "LOCK orders")
    pair.await_waits(2)
    step = database.order("db.terminate_backend", server="orders-db", pid=head)
    step("execute")
    assert (step("took_effect"), step("sample").good) == (True, False)
