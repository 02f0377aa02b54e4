import asyncio
from types import SimpleNamespace

import pytest

from rootcall.gateway import sharing
from rootcall.gateway.sharing import CaseClock


@pytest.fixture
def wall(monkeypatch):
    wall = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(sharing, "time", SimpleNamespace(monotonic=lambda: wall.seconds))
    return wall


def test_a_cases_clock_stops_only_while_it_waits_and_has_no_read_running(wall):
    async def readings():
        clock = CaseClock()
        wall.seconds += 1
        with clock.waiting():
            wall.seconds += 100
            waited = clock.now()
            async with clock.slot(asyncio.Semaphore(1)):
                wall.seconds += 2
        return waited, clock.now()

    assert asyncio.run(readings()) == (1, 3)


def test_a_deadline_passes_by_the_cases_clock(wall):
    reached = []

    async def work():
        clock = CaseClock()
        async with clock.timeout_at(0.01):
            with clock.waiting():
                wall.seconds += 100
                await asyncio.sleep(0.05)
            reached.append("the end of the wait")
            wall.seconds += 1
            await asyncio.sleep(30)

    with pytest.raises(TimeoutError):
        asyncio.run(work())
    assert reached == ["the end of the wait"]
