from contextlib import closing

import pytest

from lab.erlang import Erlang
from tests.conftest import require
from tests.support.systems import System


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A real node of its own, since a leak cannot be undone."""
    require("erl")
    with closing(Erlang(tmp_path / "node")) as started:
        monkeypatch.setenv("ERL_EPMD_PORT", str(started.epmd_port))
        yield started


@pytest.fixture
def beam(node):
    return System("beam", node.settings)
