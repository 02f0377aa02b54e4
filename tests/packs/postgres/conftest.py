from contextlib import closing

import pytest

from lab.postgres import Pair, binary
from lab.servers import MissingServerError
from tests.conftest import require
from tests.support.systems import System


@pytest.fixture(scope="session")
def shared_pair():
    try:
        binary("postgres")
    except MissingServerError:
        require("postgres")
    with closing(Pair()) as started:
        yield started


@pytest.fixture
def pair(shared_pair):
    """A real primary and replica, healthy again for the next test."""
    yield shared_pair
    shared_pair.heal()


@pytest.fixture
def database(pair):
    return System("postgres", pair.settings)
