from contextlib import closing

import pytest

from tests.support.gce import Compute
from tests.support.systems import System


@pytest.fixture
def compute(stack, monkeypatch):
    monkeypatch.setattr("rootcall.packs.gce.actions.POLL_SECONDS", 0)
    return stack.enter_context(closing(Compute()))


@pytest.fixture
def gce(compute):
    return System("gce", compute.settings)
