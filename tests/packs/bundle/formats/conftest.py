import asyncio

import pytest

from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import steps


@pytest.fixture
def save(tmp_path):
    """Writes files by name, and returns their paths."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tmp_path / name for name in files]

    return write


@pytest.fixture
def investigate(save):
    """Returns the report on these files, or on a path. Nothing is stored, which is quicker."""

    async def work(paths):
        bundle = intake.read_bundle(paths)
        async with open_runtime(Options(config={}, bundle=bundle, use_model=False, keep=False)) as runtime:
            return await steps.investigate(intake.open_case(runtime, bundle=bundle))

    return lambda given: asyncio.run(work(save(given) if isinstance(given, dict) else given))
