"""Against a real Mix release, which unlike a plain Erlang node loads no module on demand."""

from contextlib import closing

import pytest

from lab.elixir import FAULTS, Elixir, build
from tests.conftest import require
from tests.support.systems import blamed, said

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("elixir")]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    require("elixir")
    return build(tmp_path_factory.mktemp("elixir"))


@pytest.fixture
def node(release, tmp_path, monkeypatch):
    with closing(Elixir(tmp_path / "node", release)) as started:
        monkeypatch.setenv("ERL_EPMD_PORT", str(started.epmd_port))
        yield started


def test_a_release_is_read_with_its_own_cookie_file_and_shown_in_elixirs_names(node, beam):
    assert node.run(":code.get_mode()") == ":embedded"
    assert beam.investigate().diagnosis.outcome == "no_incident"
    for tool in ("beam_node", "beam_processes", "beam_origins", "beam_ets", "beam_ports", "beam_atoms"):
        assert beam.read(tool).status == "ok"

    cart = node.run("elem(Shop.Cart.open(1), 1)")
    found = beam.read("beam_process", name=cart).data
    assert (found["started_as"], found["parent"]) == ("Shop.Cart.init/1", "Shop.Carts")
    assert beam.read("beam_process", name="Shop.Cache").data["started_as"] == "anonymous fn in Shop.Cache.start_link/1"
    trees = {row["supervisor"]: row for row in beam.read("beam_supervisors").data}
    assert trees["Shop.Supervisor"]["workers"][:2] == ["Shop.Ledger", "Shop.Cache"]
    assert (trees["Shop.Carts"]["depth"], trees["Shop.Carts"]["workers"]) == (1, [cart.removeprefix("#PID")])

    node.run("Enum.each(1..50, fn _ -> spawn(fn -> Process.sleep(:infinity) end) end)")
    assert beam.read("beam_origins").data[0]["in"] == "Process.sleep/1"


@pytest.mark.soak
@pytest.mark.parametrize(
    ("fault", "cause", "culprit"),
    [
        ("process leak", "process_leak", "were started as Shop.Cart.init/1, have the parent Shop.Carts"),
        ("atom growth", "atom_leak", "begin with `tenant_`"),
        ("run queue", "cpu_saturation", "anonymous fn in Shop.Report.start/0, have the parent Shop.Tasks"),
        ("stuck mailbox", "mailbox_backlog", "started as Shop.Ledger.init/1, is waiting in Process.sleep/1"),
        ("ets growth", "ets_growth", "belongs to Shop.Cache"),
    ],
)
def test_each_fault_is_named_with_the_code_behind_it(node, beam, fault, cause, culprit):
    node.run(FAULTS[fault])
    report = beam.investigate()
    assert blamed(report) == (node.name, cause)
    assert culprit in said(report)
