"""From a fault to a verdict on real servers, with no model; and the same faults as a watcher sees them."""

import json

import pytest

from lab.servers import free_port
from tests.support.systems import VERIFY

pytestmark = pytest.mark.servers


def test_a_paused_replica_is_resumed_from_the_command_line(pair, database, cli, tmp_path):
    (tmp_path / "rootcall.yaml").write_text(json.dumps(database.config(remedy={"verify": VERIFY})))
    pair.pause_replay()
    rows = "SELECT count(*) FROM orders"
    proposal = cli.json("investigate")["proposal"]
    assert proposal["action"] == "db.replay_resume"
    assert pair.replica.run(rows) != pair.primary.run(rows)
    assert "recovered" in cli("approve", proposal["token"]).stdout.lower()
    assert pair.replica.run(rows) == pair.primary.run(rows)


def test_a_lock_chain_is_cleared_and_only_its_head_is_ended(pair, database):
    head = pair.chain_locks()
    sessions = "SELECT pid FROM pg_stat_activity WHERE usename = 'shop'"
    before = set(pair.primary.run(sessions))
    verdict = database.approve(database.investigate().proposal)
    assert (verdict.action, verdict.outcome) == ("db.terminate_backend", "recovered")
    assert before - set(pair.primary.run(sessions)) == {(head,)}
    assert pair.primary.run("SELECT note FROM orders WHERE id = 1") == [("card 4111111111111111",)]


def test_without_credentials_for_actions_the_case_is_escalated_with_the_cure(pair, database):
    pair.pause_replay()
    report = database.but(servers={"copy": {"url": pair.replica.url(user="rootcall")}}).investigate()
    assert (report.disposition, report.proposal) == ("escalated", None)
    assert "set actions.url" in " ".join(report.escalation.reasons)


def test_a_watcher_is_silent_and_then_names_each_fault_on_its_own_server(pair, database):
    assert database.watch() == ("healthy", {})
    pair.pause_replay()
    head = pair.chain_locks()
    absent = {"url": f"postgresql://rootcall@127.0.0.1:{free_port()}/postgres"}
    state, found = database.but(servers=pair.settings["servers"] | {"reports": absent}).watch()
    assert (state, sorted(found)) == ("critical", ["lock_wait", "replay_paused", "unreadable"])
    assert f"behind session {head}" in found["lock_wait"]
    assert "orders-replica" in found["replay_paused"]
    assert "cannot connect to reports" in found["unreadable"]
