from contextlib import closing

import pytest

from lab.postgres import NEWEST, Pair, binary
from tests.conftest import require
from tests.support.systems import System


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(None, id="postgresql"),
        pytest.param(NEWEST, id=f"postgresql-{NEWEST}", marks=pytest.mark.soak),
    ],
)
def shared_pair(request):
    require("postgres", request.param, find=binary)
    with closing(Pair(request.param)) as started:
        yield started


@pytest.fixture
def pair(shared_pair):
    """A real primary and replica, healthy again for the next test."""
    yield shared_pair
    shared_pair.heal()


@pytest.fixture
def database(pair):
    return System("postgres", pair.settings)
