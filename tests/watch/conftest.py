from contextlib import AsyncExitStack

import pytest

from rootcall.app.wiring import Options, open_desk
from tests.support.watching import Time


@pytest.fixture
def time():
    return Time()


@pytest.fixture
async def desk_with(anyio_backend):
    async with AsyncExitStack() as stack:
        yield lambda **options: stack.enter_async_context(open_desk(Options(**options)))


@pytest.fixture
async def desk(desk_with):
    return await desk_with()
