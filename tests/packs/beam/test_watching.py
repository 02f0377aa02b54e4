import json

import pytest

from lab.erlang import FAULTS
from lab.servers import wait_for

pytestmark = pytest.mark.servers


@pytest.mark.parametrize(
    ("fault", "state", "gauge", "culprit"),
    [
        ("process leak", "warning", "processes", "1536 were started as shop:session/0, have the parent acceptor"),
        ("port leak", "warning", "ports", "768 are udp_inet and belong to prober"),
        ("atom growth", "critical", "atoms", "begin with `tenant_`"),
        ("run queue", "warning", "run_queue", "40 were started as shop:spin/0, have the parent batch"),
        ("stuck mailbox", "critical", "mailbox", "of 10000: ledger (<0."),
        ("ets growth", "warning", "ets_table", "ets_table of page_cache"),
    ],
)
def test_a_node_is_healthy_and_silent_until_a_fault_whose_culprit_is_then_named(
    node, beam, fault, state, gauge, culprit
):
    assert beam.watch() == ("healthy", {})
    node.run(FAULTS[fault])
    found, notifications = beam.watch()
    assert (found, list(notifications)) == (state, [gauge])
    assert culprit in notifications[gauge]


def test_a_mailbox_is_a_warning_only_past_a_thousand(node, beam):
    node.run("sys:suspend(ledger), [ledger ! N || N <- lists:seq(1, 1000)]")
    assert beam.watch()[0] == "healthy"
    node.run("ledger ! 1001")
    assert beam.watch()[0] == "warning"


def test_a_wrong_cookie_and_a_dead_node_are_each_reported_as_that(node, beam, cli, tmp_path):
    (tmp_path / "rootcall.yaml").write_text(json.dumps(beam.but(cookie="not-the-cookie").config()))
    done = cli("watch", "once", "beam", "--json")
    look = json.loads(done.stdout)
    assert look["state"] == "critical"
    assert "is running, but refused the cookie" in look["notifications"][0]["observation"]
    stored = b"".join(file.read_bytes() for file in (tmp_path / "home").iterdir() if file.is_file())
    assert b"not-the-cookie" not in stored + (done.stdout + done.stderr).encode()

    node.process.stop()
    wait_for(lambda: "app@127.0.0.1 is down: it is not running" in str(beam.watch()), "epmd to notice")
    assert beam.watch()[0] == "critical"
