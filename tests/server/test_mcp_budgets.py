"""What the official MCP client receives, in tokens. With -s, the counts are printed."""

import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from lab.stack.catalog import KEPT, STACKS
from lab.stack.replay import Replay
from rootcall.app.grading import grade
from rootcall.app.labels import truth_of
from rootcall.cases.briefs.brief import most_tokens
from rootcall.core.diagnosis import Diagnosis
from rootcall.plugin import tool
from rootcall.server.mcp_tools import INSTRUCTIONS, OWN, own_tool, within_budget
from tests.conftest import require
from tests.support.plugins import EXAMPLES, every_pack
from tests.support.tokens import counted

pytestmark = pytest.mark.anyio


def client_of(folder, config, *flags):
    (folder / "rootcall.yaml").write_text(json.dumps(config, default=str))
    arguments = ["-m", "rootcall", "mcp", "--no-model", *flags]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=folder))


def as_sent(tools):
    return json.dumps([each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in tools])


def received(result):
    return "".join(part.text for part in result.content) + json.dumps(result.structured_content)


async def answers(stack, most=None):
    """Yields a recorded fault's label, and the result of one call about it."""
    with Replay(KEPT / f"{stack}.zip") as replay:
        packs = {"prometheus": {"url": replay.url}, "files": {"logs": ["logs/**/*.gz"], "timezone": "UTC"}}
        async with client_of(replay.folder, {"packs": packs, "knowledge": {"memory": False}}) as client:
            for fault in list(STACKS[stack].faults())[:most]:
                label, alert = replay.labels[fault.name], replay.folder / "alerts" / f"{fault.name}.json"
                asked = {"alert": json.loads(alert.read_text())} if alert.exists() else {"start": label["start"]}
                yield label, await client.call_tool("investigate", asked | {"end": label["end"]})


def mark_of(result, label):
    short = result.structured_content["diagnosis"]
    return grade(Diagnosis.model_validate(short | {"faults": [], "unrelated": [], "commits": []}), truth_of(label))


@pytest.mark.servers
@pytest.mark.parametrize(
    ("stack", "most"), [("store", 1), *(pytest.param(stack, None, marks=pytest.mark.soak) for stack in STACKS)]
)
async def test_a_lab_incidents_right_answer_takes_one_call_and_at_most_1500_tokens(stack, most):
    require("prometheus")
    found = [answer async for answer in answers(stack, most)]
    assert found
    for label, result in found:
        assert mark_of(result, label) == "right", label["case"]
        assert result.structured_content["diagnosis"]["component"] in result.content[0].text
        assert counted(received(result)) <= 1500 and most_tokens(received(result)) <= 1500
    print(stack, sorted(counted(received(result)) for _, result in found))


@pytest.mark.slow
async def test_with_every_pack_on_each_tool_is_listed_within_3500_tokens_and_can_be_called(serve, bundle, tmp_path):
    config = {"packs": every_pack(serve, bundle), "plugins": [EXAMPLES / "toolset.yaml"]}
    async with client_of(tmp_path, config) as client:
        tools = (await client.list_tools()).tools
        size = counted(client.instructions + as_sent(tools))
        print(f"{len(tools)} tools over MCP: {size} tokens")
        assert size <= 3500
        every = (await client.call_tool("find_tools", {})).content[0].text
        named = {name for line in every.splitlines() for name in line.partition(": ")[2].replace(",", "").split()}
        assert len(named) > 50 and named - {"and"} <= {each.name for each in tools}
        assert '"component"' in (await client.call_tool("find_tools", {"query": "series_range"})).content[0].text
        for name, arguments in (("host_snapshot", {}), ("call_tool", {"name": "host_snapshot"})):
            assert "host_snapshot: ok" in (await client.call_tool(name, arguments)).content[0].text


def test_a_few_tools_are_listed_whole_and_hundreds_still_fit():
    def report(region: str, year: int = 2020) -> None:
        """The sales of one region."""

    own = list(map(own_tool, OWN))
    few, many = (within_budget(own, {f"r{n}": tool(report, name=f"r{n}") for n in range(count)}) for count in (9, 400))
    assert [each.description for each in few[len(own) :]] == ["The sales of one region."] * 9
    assert counted(INSTRUCTIONS + as_sent(many)) <= 3500 and [each.name for each in many[-2:]] == [
        "find_tools",
        "call_tool",
    ]
