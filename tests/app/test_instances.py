import asyncio
from unittest.mock import AsyncMock

from rootcall.app.instances import as_instance
from rootcall.plugin import (
    AccessRole,
    Caller,
    Delivery,
    Destination,
    Gauge,
    News,
    Pack,
    Reading,
    Signal,
    SignalKind,
    Skill,
    Source,
    Subject,
    tool,
)
from tests.support.plugins import investigated, tools_of

CALLER = Caller(name="ada", role=AccessRole.OPERATOR)


def signal(reply_to):
    return Signal(kind=SignalKind.QUESTION, title="why?", time=1_700_000_000, reply_to=reply_to)


def test_each_instance_reads_its_own_server(serve):
    usual, eu = (serve(lambda request: (401, {})) for _ in range(2))
    config = {"packs": {"prometheus": {"url": usual.url}, "prometheus/eu": {"url": eu.url, "token": "only-for-eu"}}}
    assert {"prom_range", "eu_prom_range"} <= set(tools_of(config=config))
    report = investigated(config=config)
    assert {request.headers["Authorization"] for request in usual.requests} == {None}
    assert {request.headers["Authorization"] for request in eu.requests} == {"Bearer only-for-eu"}
    assert len(usual.requests) == len(eu.requests)
    assert any(spot.startswith("[eu] ") for spot in report.diagnosis.blind_spots)


def test_a_skill_digs_with_the_tools_of_its_own_instance():
    def db_locks():
        """Use with db_snapshot."""

    gauge = Gauge("locks", warning=1, culprit=lambda reading, read: read("db_locks"))
    skill = Skill(
        name="db", subject=Subject(kind="Database", name="db"), snapshot=None, gauges=[gauge], callbacks=["db_locks"]
    )
    pack = as_instance(Pack(name="db", tools=[skill.tool, tool(db_locks)], skills=[skill]), "us-east")
    (own,), read = pack.skills, AsyncMock()
    assert (
        [one.name for one in pack.tools]
        == [own.tool.name, *own.callbacks]
        == ["us_east_db_snapshot", "us_east_db_locks"]
    )
    assert pack.tools[1].description == "[us-east] Use with us_east_db_snapshot."
    asyncio.run(own.gauges[0].culprit(Reading("locks", 2), read))
    read.assert_awaited_once_with("us_east_db_locks")


def test_replies_go_to_the_instance_that_was_asked():
    async def receive(webhook, inbox):
        await inbox.submit(signal("chat:room"), CALLER, key="12")
        await inbox.resolve("12", CALLER)
        await inbox.ask("why?", CALLER, case=await inbox.case_at("chat", "room"), reply_to="chat:room")

    deliver, inbox = AsyncMock(), AsyncMock()
    plain = Pack(
        name="chat", sources=[Source("chat", receive, "/chat/events")], destinations=[Destination("chat", deliver)]
    )
    pack = as_instance(plain, "eu")
    (source,), (destination,) = pack.sources, pack.destinations
    assert (source.name, source.path, destination.name) == ("eu-chat", "/eu/chat/events", "eu-chat")

    asyncio.run(source.receive(None, inbox))
    inbox.submit.assert_awaited_once_with(signal("eu-chat:room"), CALLER, key="eu/12")
    inbox.resolve.assert_awaited_once_with("eu/12", CALLER)
    inbox.case_at.assert_awaited_once_with("eu-chat", "room")
    assert inbox.ask.await_args.kwargs["reply_to"] == "eu-chat:room"

    for address, seen in [("eu-chat:room", "chat:room"), ("chat:room", None), ("jira:OPS-1", "jira:OPS-1")]:
        asyncio.run(
            destination.deliver(
                Delivery(id="1", news=News.ANSWERED, case="c", signal=signal(address), reply_to=address)
            )
        )
        (delivery,) = deliver.await_args.args
        assert delivery.reply_to == delivery.signal.reply_to == seen
