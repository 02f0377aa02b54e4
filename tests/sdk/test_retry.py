import pytest

from rootcall.sdk.retry import Backoff


def test_pauses_grow_to_the_longest():
    assert [Backoff(first=1, longest=20).pause(failures) for failures in (1, 2, 3, 4, 10**6)] == [1, 4, 16, 20, 20]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("statuses", "wait", "budget", "last", "pauses"),
    [
        ([429, 200, 500], None, 60, 200, [1]),
        ([429] * 4, None, 60, 429, [1, 4]),
        ([429, 429, 200], 0, 60, 200, [0, 0]),
        ([429, 429, 200], 99, 60, 200, [10, 10]),
        ([429, 429, 200], 3, 5, 429, [3]),
    ],
)
async def test_retries_end_with_success_their_number_or_the_budget(monkeypatch, statuses, wait, budget, last, pauses):
    replies, slept = iter(statuses), []

    async def attempt():
        return next(replies)

    async def sleep(seconds):
        slept.append(seconds)

    with monkeypatch.context() as patch:
        patch.setattr("asyncio.sleep", sleep)
        got = await Backoff(1, 10).retry(attempt, lambda code: code == 429, lambda _: wait, retries=2, budget=budget)
    assert (got, slept) == (last, pauses)
