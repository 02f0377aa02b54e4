import pytest

from tests.support.alerting import Intake


@pytest.fixture
async def intake(monkeypatch):
    opened = await Intake(monkeypatch).restart()
    yield opened
    await opened.close()
