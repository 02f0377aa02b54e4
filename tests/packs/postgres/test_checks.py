import json
from contextlib import closing

import psycopg
import pytest

from lab.servers import free_port, wait_for
from rootcall.plugin import BackendError, InputError
from rootcall.technologies import in_use
from tests.support.systems import System, blamed, said

pytestmark = pytest.mark.servers


def warn_at(level, name, monkeypatch):
    rules = in_use().by_name["postgres"].rule
    monkeypatch.setitem(rules, name, rules[name].model_copy(update={"warning": level}))


def test_an_idle_pair_is_healthy_and_says_what_was_looked_at(database):
    diagnosis = database.investigate().diagnosis
    assert diagnosis.outcome == "no_incident"
    assert diagnosis.ruled_out[0].endswith("0 of 20 connections, no lasting lock wait and 1 replica connected.")
    assert diagnosis.ruled_out[1].endswith("0 B to replay.")


def test_a_paused_replica_is_to_be_resumed(pair, database):
    pair.pause_replay()
    report = database.investigate()
    assert blamed(report) == ("orders-replica", "replay_paused")
    assert report.diagnosis.action.parameters == {"server": "orders-replica"}


def test_a_lock_chain_is_traced_to_its_head_without_showing_values(pair, database):
    head = pair.chain_locks()
    report = database.investigate()
    assert blamed(report) == ("orders-db", "lock_chain")
    assert f"3 sessions wait behind session {head} (shop, checkout), which has been idle in transaction" in said(report)
    assert report.diagnosis.summary.endswith("It reaches checkout.")
    assert "UPDATE orders SET note = ? WHERE id = ?" in said(report)
    assert report.diagnosis.action.parameters == {"server": "orders-db", "pid": head}
    for tool in ("pg_locks", "pg_connections", "pg_statements"):
        assert "4111111111111111" not in json.dumps(database.read(tool, server="orders-db").data)


@pytest.mark.parametrize("head", [{"then": "SELECT pg_sleep(600)"}, {"application": "pg_dump"}])
def test_a_head_that_is_at_work_or_is_a_backup_is_left_to_a_person(pair, database, head):
    pair.chain_locks(**head)
    report = database.investigate()
    assert (blamed(report), report.diagnosis.action) == (("orders-db", "lock_chain"), None)


def test_where_two_hold_the_lock_ending_one_is_no_cure(pair, database):
    for _ in range(2):
        pair.session("BEGIN", "LOCK orders IN SHARE MODE", "SELECT 1")
    pair.session("DELETE FROM orders WHERE id = 0")
    pair.await_waits(1)
    report = database.investigate()
    assert (blamed(report), report.diagnosis.action) == (("orders-db", "lock_chain"), None)


def test_a_prepared_transaction_at_the_head_is_named(pair, database):
    pair.primary.run("BEGIN; LOCK orders IN SHARE MODE; PREPARE TRANSACTION 'lost'")
    try:
        pair.session("DELETE FROM orders WHERE id = 0")
        pair.await_waits(1)
        report = database.investigate()
    finally:
        pair.primary.run("ROLLBACK PREPARED 'lost'")
    assert "1 session waits behind a prepared transaction" in said(report)
    assert report.diagnosis.action is None


def test_a_short_wait_is_no_incident(pair, database):
    pair.chain_locks()
    assert database.but(lock_wait="1h").investigate().diagnosis.outcome == "no_incident"


def test_crowded_connections_name_their_owner_and_a_full_server_says_so_itself(pair, database):
    for _ in range(17):
        pair.session(application="importer")
    report = database.investigate()
    assert blamed(report) == ("orders-db", "connection_exhaustion")
    assert "17 of its 20 connections in use; 17 of them are alike (shop, importer, idle)" in said(report)
    for _ in range(3):
        pair.session(user="postgres")
    report = database.investigate()
    assert blamed(report) == ("orders-db", "connection_exhaustion")
    assert "it has no connection left to give" in said(report)


def test_a_slow_statement_is_shown_running_and_in_the_totals(pair, database):
    pair.session("SELECT pg_sleep(0.2), 'done before'", "SELECT pg_sleep(600), 'secret'")
    wait_for(lambda: pair.primary.run("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "the sleep")
    report = database.but(slow=0.0).investigate
    assert "`SELECT pg_sleep(?), ?`" in wait_for(lambda: said(report()), "it to have run for a while")
    rows = database.read("pg_statements", server="orders-db", by="mean").data
    assert any(row["statement"] == "SELECT pg_sleep($1), $2" and row["mean_ms"] >= 200 for row in rows)


def test_commits_that_wait_for_a_missing_synchronous_replica_are_found(pair, database):
    def require(names):
        pair.primary.run(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        pair.primary.run("SELECT pg_reload_conf()")
        wait_for(lambda: pair.primary.run("SHOW synchronous_standby_names") == [(names,)], "the setting")

    def stalled():
        pair.session("INSERT INTO orders (note) VALUES ('waits')")
        return pair.primary.run("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")

    require("absent")
    try:
        wait_for(stalled, "a commit to wait")
        assert blamed(database.but(lock_wait=0).investigate()) == ("orders-db", "replication_broken")
    finally:
        require("")


def test_a_lagging_replica_is_seen_from_either_side_and_blamed_once(pair, database, monkeypatch):
    warn_at(1000, "replay_lag", monkeypatch)
    pair.pause_replay()
    assert [one.component for one in database.investigate().suspects if one.score] == ["orders-replica"]
    report = System("postgres", {"url": pair.primary.url(user="rootcall")}).investigate()
    assert blamed(report) == ("postgres", "replication_lag")
    assert "walreceiver at 127.0.0.1" in said(report)


def test_a_slot_that_nobody_reads_is_found(pair, database, monkeypatch):
    warn_at(1000, "idle_slot_wal", monkeypatch)
    pair.primary.run("SELECT pg_create_physical_replication_slot('old_replica', true)")
    try:
        pair.primary.run("INSERT INTO orders (note) SELECT 'x' FROM generate_series(1, 100)")
        report = database.investigate()
    finally:
        pair.primary.run("SELECT pg_drop_replication_slot('old_replica')")
    assert blamed(report) == ("orders-db", "abandoned_slot")
    assert "old_replica" in said(report)
    assert "pg_replication_slots" in report.diagnosis.next_steps[0]


def test_a_primary_that_is_down_is_blamed_and_not_its_cut_off_replica(pair, database):
    pair.primary.crash()
    try:
        wait_for(lambda: not pair.replica.run("SELECT 1 FROM pg_stat_wal_receiver"), "the replica to notice")
        report = database.investigate()
    finally:
        pair.primary.start()
    assert blamed(report) == ("orders-db", "dependency_down")
    assert [one.cause for one in report.suspects] == ["dependency_down", "replication_broken"]


def test_a_role_that_cannot_see_is_a_blind_spot_and_never_health(pair):
    pair.chain_locks(user="postgres")
    blind = System("postgres", {"url": pair.primary.url(user="shop"), "lock_wait": "1h"})
    diagnosis = blind.investigate().diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "shop is not a member of pg_monitor" in diagnosis.blind_spots[0]
    assert blind.read("pg_replication").warnings
    with pytest.raises(BackendError, match="GRANT pg_monitor TO shop"):
        blind.probe()


def test_the_probe_names_both_roles_and_never_a_password(pair, database):
    assert "orders-replica: replica" in (reached := database.probe())
    assert reached.endswith("read as rootcall, acted on as rootcall_actions")
    for port, complaint in ((pair.primary.port, 'role "nobody" does not exist'), (free_port(), "nothing accepts")):
        with pytest.raises(BackendError, match=complaint) as failure:
            System("postgres", {"url": f"postgresql://nobody:hunter2@127.0.0.1:{port}/postgres"}).probe()
        assert "hunter2" not in str(failure.value)


def test_tables_are_listed_even_behind_an_exclusive_lock(pair, database):
    pair.session("BEGIN", "LOCK orders", "SELECT 1")
    assert [row["table"] for row in database.read("pg_tables", server="orders-db").data] == ["public.orders"]
    with pytest.raises(InputError, match="one of orders-db and orders-replica"):
        database.read("pg_tables")


def test_a_statement_in_another_encoding_does_not_spoil_the_read(pair, database):
    pair.primary.run("CREATE DATABASE legacy ENCODING 'LATIN1' TEMPLATE template0")
    with psycopg.connect(pair.primary.url("legacy")) as legacy:
        legacy.execute("SELECT 1 AS café")
        (row,) = database.read("pg_connections", server="orders-db").data["transactions"]
    assert row["statement"].startswith("SELECT ? AS caf")


AS_AURORA = """
ALTER FUNCTION pg_catalog.pg_last_xact_replay_timestamp() RENAME TO replaced;
CREATE FUNCTION pg_catalog.pg_last_xact_replay_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN
  RAISE feature_not_supported
    USING MESSAGE = 'Function pg_last_xact_replay_timestamp() is currently not supported for Aurora';
END $$
"""


def test_a_reader_that_refuses_the_functions_for_wal_as_aurora_does_is_still_read(pair, stack):
    name = pair.primary.new_database().rpartition("/")[2]
    pair.primary.run(AS_AURORA, name)
    pair.await_receipt("replay")
    reader = System("postgres", {"url": pair.replica.url(name, "rootcall"), "lock_wait": 0.1})
    diagnosis = reader.investigate().diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "Replication could not be read on postgres: Function" in diagnosis.blind_spots[0]
    assert reader.watch()[0] == "healthy"

    holder, waiter = (stack.enter_context(closing(psycopg.connect(pair.replica.url(user="shop")))) for _ in range(2))
    holder.execute("SELECT pg_advisory_xact_lock(1)")
    waiter.pgconn.send_query(b"SELECT pg_advisory_xact_lock(1)")
    waited = "SELECT 1 FROM pg_locks WHERE now() - waitstart > interval '0.2 s'"
    wait_for(lambda: pair.replica.run(waited), "the wait")
    assert blamed(reader.investigate()) == ("postgres", "lock_chain")
