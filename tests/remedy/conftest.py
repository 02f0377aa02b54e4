from contextlib import closing

import pytest

from lab import kubernetes
from lab.campaign.running import Lab
from rootcall.app.wiring import open_store
from tests.conftest import require
from tests.support.valve import Plant


@pytest.fixture
def store(stack):
    return stack.enter_context(closing(open_store()))


@pytest.fixture
def plant():
    return Plant()


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A control plane of its own, since its stand-in kubelet tends every pod."""
    for name in kubernetes.PROGRAMS:
        require(name)
    with Lab(tmp_path_factory.mktemp("lab")) as started:
        yield started
