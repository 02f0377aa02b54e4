import asyncio
import signal

import pytest

from lab.erlang import FAULTS
from lab.servers import wait_for
from rootcall.packs.beam import load
from rootcall.packs.beam.distribution import Link
from rootcall.plugin import BackendError, InputError
from tests.support.systems import System, blamed, said

pytestmark = pytest.mark.servers

RANKINGS = ("memory", "mailbox", "reductions", "binaries", "gc")


def read_everything(settings):
    pack = load(settings)
    calls = [(one, {}) for one in pack.tools if one.name not in ("beam_process", "beam_processes")]
    tools = {one.name: one for one in pack.tools}
    calls += [(tools["beam_process"], {"name": "ledger"}), *((tools["beam_processes"], {"by": by}) for by in RANKINGS)]

    async def run():
        return [(await one.run(arguments)).data for one, arguments in calls]

    return asyncio.run(run())


def test_the_tools_agree_with_the_node_itself(node, beam):
    node.run("shop:named(hoarder, fun() -> [binary:copy(<<0>>, 1000000) || _ <- lists:seq(1, 5)] end)")
    node.run("shop:named('Elixir.Shop.Index', fun() -> lists:seq(1, 500000) end)")
    node.run("shop:named(spinner, fun() -> spawn(fun() -> register(hot, self()), shop:spin() end) end)")
    top = {by: beam.read("beam_processes", by=by, limit=1).data[0] for by in ("memory", "binaries", "reductions", "gc")}
    assert [row["name"] for row in top.values()] == ["Shop.Index", "hoarder", "hot", "Shop.Index"]
    assert top["binaries"]["binary_bytes"] == pytest.approx(5e6, rel=0.01)

    ledger = beam.read("beam_process", name="ledger").data
    assert (ledger["pid"], ledger["parent"]) == (node.run("whereis(ledger)"), "shop_sup")
    assert beam.read("beam_process", name=f"#PID{ledger['pid']}").data["started_as"] == "shop:init/1"
    assert beam.read("beam_process", name="Shop.Index").data["memory_bytes"] == top["memory"]["memory_bytes"]

    node.run("sys:suspend(shop_sup)")
    trees = [(row["depth"], row["supervisor"], row["workers"]) for row in beam.read("beam_supervisors").data]
    assert trees[trees.index((0, "shop_sup", ["ledger"])) + 1] == (1, "cart_sup", ["cart"])

    node.run("erlang:system_flag(scheduler_wall_time, true)")
    overview = beam.read("beam_node").data
    assert overview["otp"] == node.run("list_to_integer(erlang:system_info(otp_release))")
    assert overview["scheduler_utilisation"] > 0.5
    assert overview["connected_to"] == []
    assert beam.probe() == f"app@127.0.0.1, OTP {overview['otp']}, 1 scheduler"


def test_a_healthy_node_is_no_incident_and_a_stuck_process_is_the_cause(node, beam):
    assert beam.investigate().diagnosis.outcome == "no_incident"
    node.run(FAULTS["stuck mailbox"])
    node.run("shop:named(mailer, fun() -> [self() ! N || N <- lists:seq(1, 1500)] end)")
    report = beam.investigate()
    assert blamed(report) == (node.name, "mailbox_backlog")
    assert "mailbox is 20000" in said(report)
    assert "Messages also wait for mailer (1500)" in said(report)


def test_a_dead_node_is_the_cause_and_a_frozen_one_is_a_blind_spot(node, beam):
    node.process.child.send_signal(signal.SIGSTOP)
    diagnosis = beam.but(timeout=0.3).investigate().diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "did not answer within" in diagnosis.blind_spots[0]
    node.process.stop()
    wait_for(lambda: blamed(beam.investigate()) == (node.name, "dependency_down"), "epmd to notice")


def test_reading_adds_no_atom_even_with_a_wrong_cookie_or_made_up_names(node, beam, monkeypatch):
    monkeypatch.setattr("rootcall.packs.beam.processes.INTERVAL", 0.01)
    monkeypatch.setattr("rootcall.packs.beam.resources.INTERVAL", 0.01)
    skill, wrong = load(node.settings).skills[0], load(node.settings | {"cookie": "another"}).skills[0]

    def round_of_reads(number):
        read_everything(node.settings)
        asyncio.run(skill.snapshot())
        with pytest.raises(BackendError, match="refused the cookie"):
            asyncio.run(wrong.snapshot())
        with pytest.raises(InputError, match="no such process"):
            beam.read("beam_process", name=f"made_up_{number}")
        return int(node.run("erlang:system_info(atom_count)"))

    _, first, *_, last = map(round_of_reads, range(12))
    # The node keeps one more name for us if we are back before it has seen us go; 170 connections were made.
    assert last - first <= 2


def test_no_cookie_message_state_or_row_ever_crosses_the_wire(node, monkeypatch):
    node.run('gen_server:call(ledger, "state-4242"), sys:suspend(ledger), ledger ! <<"message-4242">>')
    node.run('shop:named(cache, fun() -> ets:insert(ets:new(keys, []), {<<"row-4242">>}) end)')
    node.run('shop:named(runner, fun() -> open_port({spawn, "KEY=env-2424 cat - -- argument-2424"}, []) end)')
    cookie = f"changed{node.cookie}"  # which makes it a recent atom
    monkeypatch.setattr("rootcall.packs.beam.resources.SAMPLED_ATOMS", 10_000)
    node.run(f"erlang:set_cookie(node(), {cookie})")
    frames, receive, send = [], Link._receive, Link._send

    async def received(self, width):
        frames.append(await receive(self, width))
        return frames[-1]

    monkeypatch.setattr(Link, "_receive", received)
    monkeypatch.setattr(Link, "_send", lambda self, width, frame: frames.append(frame) or send(self, width, frame))
    shown, wire = str(read_everything(node.settings | {"cookie": cookie})), b"".join(frames)
    assert b"ledger" in wire
    assert b"-4242" not in wire
    assert node.cookie.encode() not in wire
    assert "-2424" not in shown


def test_a_node_too_large_to_scan_is_sampled_with_every_registered_process(node, beam):
    node.run("[spawn(fun() -> ok end) || _ <- lists:seq(1, 70000), erlang:yield()], ok")  # pids past 15 bits
    late = node.run("shop:named(late, fun() -> ok end)")
    assert beam.read("beam_process", name="late").data["pid"] == late
    node.run(f"{FAULTS['process leak']}, {FAULTS['stuck mailbox']}")
    evidence = beam.but(max_processes=100).read("beam_processes", by="mailbox")
    assert evidence.data[0]["name"] == "ledger"
    assert "processes were looked at (max_processes)" in evidence.cut


def test_tables_and_processes_that_come_and_go_do_not_fail_a_read(node):
    churn = "fun Loop() -> [spawn(fun() -> ets:new(brief, []), timer:sleep(1) end) || _ <- lists:seq(1, 20)]"
    node.run(f"spawn({churn}, timer:sleep(1), Loop() end)")
    skill = load(node.settings).skills[0]
    assert all(len(asyncio.run(skill.snapshot())) >= 11 for _ in range(5))


def test_a_node_without_epmd_is_reached_by_port_with_its_cookie_file(node, monkeypatch):
    port = int(node.run('element(2, erl_epmd:port_please("app", {127,0,0,1}))'))
    monkeypatch.setenv("ERL_EPMD_PORT", str(port))
    (file := node.folder / "cookie").write_text(f"\ufeff{node.cookie}\r\n")
    beam = System("beam", {"node": f":'{node.name}'", "cookie_file": str(file), "port": port})
    assert beam.probe().startswith(node.name)
    with pytest.raises(BackendError, match=r"app@127\.0\.0\.1 answers where web@127\.0\.0\.1 was expected"):
        beam.but(node="web@127.0.0.1").probe()
    with pytest.raises(BackendError, match="is not epmd"):
        beam.but(port=None).probe()
