import pytest

from rootcall.packs.robusta import load
from rootcall.plugin import BackendError, InputError, Order, RefusedError, Subject

pytestmark = pytest.mark.anyio
ACTIONS = {"restart": {"action": "rollout_restart", "description": "Restart its pods.", "params": {"grace": 5}}}


@pytest.fixture
async def planned(serve):
    """The runner, which gives the `replies` in turn, and an order for its action."""
    replies = []
    runner = serve(lambda request: (200, b"") if request.route == "/healthz" else replies.pop(0))
    pack = load({"url": runner.url, "sinks": ["slack"], "actions": ACTIONS})
    (action,) = pack.actions
    parameters = action.bind({"name": "cart", "namespace": "shop"})
    yield runner, replies, action, Order(parameters, await action.plan(parameters), "key")
    await pack.close()


async def test_planning_runs_nothing_and_execution_sends_what_was_shown(planned):
    runner, replies, action, order = planned
    assert order.plan.targets == (Subject(kind="Deployment", namespace="shop", name="cart"),)
    assert [request.method for request in runner.requests] == ["GET"]
    replies.append((200, {"success": True}))
    assert (action.name, await action.execute(order)) == ("robusta.restart", "Robusta ran rollout_restart.")
    given = {"grace": 5, "kind": "Deployment", "name": "cart", "namespace": "shop"}
    expected = {"action_name": "rollout_restart", "action_params": given, "sinks": ["slack"], "sync_response": True}
    assert runner.requests[-1].json == order.plan.pinned["request"] == expected


@pytest.mark.parametrize(
    ("reply", "failure", "words"),
    [
        ((200, {"success": False, "msg": "Action not found"}), RefusedError, "Action not found"),
        ((429, b"", {"Retry-After": "0"}), RefusedError, "limiting"),
        ((502, b"<html>Bad gateway</html>"), BackendError, "502"),
        ((200, []), BackendError, "did not say"),
    ],
)
async def test_a_refusal_is_told_from_an_unknown_outcome_and_neither_is_retried(planned, reply, failure, words):
    runner, replies, action, order = planned
    replies.append(reply)
    with pytest.raises(failure, match=words):
        await action.execute(order)
    assert len(runner.requests) == 2 and await action.took_effect(order) is None


@pytest.mark.parametrize(
    "given", [{"name": "cart"}, {"name": "../a", "namespace": "b"}, {"name": "a", "namespace": "b", "grace": 0}]
)
async def test_a_model_chooses_the_object_and_nothing_else(planned, given):
    with pytest.raises(InputError):
        planned[2].bind(given)


def test_fixed_parameters_cannot_name_another_target():
    with pytest.raises(InputError, match="cannot set 'name'"):
        load({"url": "http://127.0.0.1:1", "actions": {"a": {"description": "A.", "params": {"name": "db"}}}})
