import json
import os
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

pytestmark = [pytest.mark.servers, pytest.mark.anyio]


def over_http(server, token):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=120)
    return Client(streamable_http_client(f"{server.url}/mcp", http_client=http))


async def investigates_and_reads(client, tmp_path):
    tools = {tool.name for tool in (await client.list_tools()).tools}
    assert {"investigate", "evidence_read", "survey"} <= tools
    assert not [name for name in tools if name == "poke" or "approve" in name]
    result = await client.call_tool("investigate", {"text": "The shop is slow"})
    report = result.structured_content
    assert (report["diagnosis"]["component"], "payment" in result.content[0].text) == ("payment", True)

    (listed,) = (await client.list_resources()).resources
    assert json.loads((await client.read_resource(listed.uri)).contents[0].text)["id"] == report["id"]
    cited = report["diagnosis"]["facts"][0]["citations"][0]["evidence"]
    assert json.loads((await client.read_resource(f"{listed.uri}/evidence/{cited}")).contents[0].text)["data"]
    paged = await client.call_tool("evidence_read", {"case": report["id"], "id": cited, "search": "payment"})
    assert "payment" in paged.content[0].text
    walked = await client.call_tool("system_map", {"case": report["id"], "component": "payment"})
    assert "checkout calls payment" in walked.content[0].text
    for ask in report["next"]:
        assert not (await client.call_tool(ask["tool"], ask["arguments"])).is_error
    assert "0 of 0 changes" in (await client.call_tool("change_timeline", {})).content[0].text
    whole = await client.call_tool("investigate", {"text": "The shop is slow", "full": True})
    assert {"suspects", "evidence", "url"} <= set(whole.structured_content)
    assert "7 keys" in (await client.call_tool("survey", {})).content[0].text
    for name, arguments in (
        ("poke", {"target": "db", "approved": True}),
        ("peek", {}),
        ("investigate", {"start": "soon"}),
    ):
        assert (await client.call_tool(name, arguments)).is_error
    assert not (tmp_path / "poked").exists()
    return listed.uri


async def test_the_official_client_over_stdio(shop, tmp_path):
    (tmp_path / "rootcall.yaml").write_text(json.dumps(shop))
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "rootcall", "mcp"], env=dict(os.environ), cwd=tmp_path
    )
    async with Client(command) as client:
        await investigates_and_reads(client, tmp_path)


async def test_the_official_client_over_http_with_the_apis_tokens(served, shop, tmp_path):
    server = served(shop)
    async with over_http(server, server.token("op", "operator")) as client:
        case = await investigates_and_reads(client, tmp_path)
    async with over_http(server, server.token("reader", "viewer")) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["evidence_read"]
        assert (await client.call_tool("investigate", {})).is_error
    async with over_http(server, server.token("shopkeeper", "operator", "shop")) as client:
        refused = [
            (await client.call_tool(*one)).is_error
            for one in (("peek", {"namespace": "shop"}), ("peek", {"namespace": "bank"}), ("survey", {}))
        ]
        assert refused == [False, True, True]
        for arguments in ({"case": case.rpartition("/")[2]}, {"namespace": "bank"}):
            assert (await client.call_tool("system_map", arguments)).is_error
        with pytest.raises(MCPError, match="no case"):
            await client.read_resource(case)
