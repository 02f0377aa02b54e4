"""Against a real server, built with the official SDK, on each transport. Faults come from a loopback fake."""

import socket
import sys
import threading
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from lab.servers import Process, free_port, wait_for
from rootcall.cases.calls import call_by_hand
from rootcall.core.errors import InputError
from rootcall.packs.mcp.tools import tamed
from tests.support.models import call, submit
from tests.support.plugins import EXAMPLES, failures, investigated, tools_of, with_runtime, written

pytestmark = pytest.mark.servers

SERVER = EXAMPLES / "mcp_server.py"
PATHS = {"streamable-http": "/mcp", "sse": "/sse"}


def started(transport, port, folder):
    process = Process([sys.executable, SERVER, transport, port], folder / f"{transport}.log")
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "the MCP server")
    return process


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    with ExitStack() as stack:
        ports = {transport: free_port() for transport in PATHS}
        for transport, port in ports.items():
            stack.callback(started(transport, port, tmp_path_factory.mktemp("mcp")).stop)
        yield {transport: f"http://127.0.0.1:{port}" for transport, port in ports.items()}


@pytest.fixture(params=["stdio", *PATHS])
def settings(request):
    if request.param == "stdio":
        return {"command": sys.executable, "args": [str(SERVER)], "timeout": 60}
    return {"url": request.getfixturevalue("origins")[request.param] + PATHS[request.param]}


def test_a_model_reads_what_is_configured_as_read_only_and_must_ask_for_the_rest(settings, scripted):
    calls = [call("flags_get_flag", name="new-mailer"), call("flags_get_flag", name="other")]
    model = scripted(
        [*calls, call("flags_set_flag", name="new-mailer", on=False)], submit(None, outcome="inconclusive")
    )
    config = {"packs": {"mcp/flags": settings | {"read_only": ["get_*"]}}}
    report = investigated(config=config, **model.options)
    assert [read.status for read in report.evidence if read.call.startswith("flags_")] == ["ok", "error", "denied"]
    assert "on: true" in model.seen[1].all and "there is no flag other" in model.seen[1].all


def test_holmes_entries_load_and_every_tool_needs_approval(origins):
    servers = {
        "old": {"url": origins["sse"], "description": "The older form"},
        "new": {"config": {"mode": "streamable-http", "url": origins["streamable-http"] + "/mcp"}},
    }
    tools = tools_of(toolsets=[written("servers.yaml", {"mcp_servers": servers})])
    assert {name: tool.policy for name, tool in tools.items() if "flag" in name} == {
        f"{server}_{name}": "ask" for server in servers for name in ("get_flag", "set_flag")
    }


@pytest.mark.parametrize("transport", PATHS)
def test_a_server_that_restarts_is_connected_to_again(transport, tmp_path, stack):
    port = free_port()
    stack.callback((first := started(transport, port, tmp_path)).stop)

    async def work(runtime):
        async def read():
            return await call_by_hand(runtime, "get_flag", {"name": "dark-mode"}, None, None)

        assert (await read()).status == "ok"
        first.stop()
        assert "MCP server" in (await read()).digest
        stack.callback(started(transport, port, tmp_path).stop)
        assert (await read()).status == "ok"

    with_runtime(work, config={"packs": {"mcp": {"url": f"http://127.0.0.1:{port}{PATHS[transport]}"}}})


@pytest.mark.parametrize("path", PATHS.values())
@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, {}), "check the credentials"),
        ((429, {}), "limiting requests"),
        ((503, b""), "503"),
        ((200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), "a proxy"),
    ],
)
def test_a_refusal_is_named_with_its_cure(serve, path, answer, words):
    server = serve(lambda request: answer)
    (failure,) = failures(config={"packs": {"mcp": {"url": server.url + path, "token": "for-mcp-only"}}})
    assert words in failure
    assert server.requests[0].headers["Authorization"] == "Bearer for-mcp-only"


def test_a_server_that_fails_is_a_blind_spot_and_is_left_alone_when_no_model_needs_it(serve, scripted, stack):
    stack.callback((released := threading.Event()).set)
    hanging = serve(lambda request: released.wait() and (500, {}))
    packs = {
        "mcp/hanging": {"url": hanging.url, "timeout": 0.3},
        "mcp/missing": {"command": "no-such-program"},
        "mcp/dying": {"command": "sh", "args": ["-c", "echo bad $API_KEY >&2"], "env": {"API_KEY": "words-of-a-key"}},
    }
    investigated(config={"packs": packs})
    assert not hanging.requests
    model = scripted(submit(None, outcome="inconclusive"))
    spots = "\n".join(investigated(config={"packs": packs}, **model.options).diagnosis.blind_spots)
    assert "did not answer within" in spots and "cannot be started" in spots
    assert "it last printed: bad" in spots and "words-of-a-key" not in spots


def test_settings_name_one_way_to_the_server():
    with pytest.raises(InputError, match="either 'url' or 'command'"):
        tools_of(config={"packs": {"mcp": {}}})


def test_a_servers_schema_is_made_plain():
    schema = {
        "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
        "properties": {
            "tree": {"$ref": "#/$defs/Node"},
            "far": {"$ref": "https://example.test/schema"},
            "limit": {"type": ["integer", "null"], "title": "Limit"},
            "tags": {"anyOf": [{"type": "array", "items": {"type": "string", "pattern": "(a+)+"}}, {"type": "null"}]},
        },
        "required": ["tree", "absent"],
    }
    plain = tamed(schema)
    assert "$ref" not in str(plain) and plain["required"] == ["tree"]
    assert plain["properties"]["limit"] == {"type": "integer"}
    assert plain["properties"]["tags"] == {"type": "array", "items": {"type": "string"}}
    Draft202012Validator(plain).validate({"tree": {"next": {"next": {"next": {"next": {}}}}}, "far": 3})


KEYS = st.sampled_from(["type", "properties", "items", "anyOf", "allOf", "$ref", "enum", "required", "default", "a"])
LEAVES = st.sampled_from(["object", "array", "string", "null", "#", "#/properties/a", "a", True, None, 3])


@given(
    st.dictionaries(
        KEYS,
        st.recursive(
            LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
        ),
    )
)
def test_any_schema_becomes_a_valid_one(schema):
    Draft202012Validator.check_schema(plain := tamed(schema))
    assert plain["type"] == "object"
