from contextlib import AsyncExitStack

import pytest

from rootcall.app.wiring import Options, open_runtime
from tests.support.watching import Time


@pytest.fixture
def time():
    return Time()


@pytest.fixture
async def runtime_with(anyio_backend):
    async with AsyncExitStack() as stack:
        yield lambda **options: stack.enter_async_context(open_runtime(Options(**options)))


@pytest.fixture
async def runtime(runtime_with):
    return await runtime_with()
