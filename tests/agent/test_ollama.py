"""Ollama's context size. The tests marked `ollama` need a real one; see docs/contributing.md."""

import json
import os
from contextlib import asynccontextmanager

import pytest

import rootcall
from lab.servers import fetch
from rootcall.agent.hosted import HostedModel
from rootcall.agent.messages import Message, Part, ToolSchema, result_of
from rootcall.agent.models import ModelEntry, ModelError, Request, TooLongError, choose
from tests.support.models import agree, call

pytestmark = pytest.mark.slow

READ = call("series_range", component="payment")
LOOK = ToolSchema(name="look", description="Looks.", parameters={"type": "object", "properties": {"at": {}}})


def investigated(bundle, server, **entry):
    models = {"local": {"model": "ollama:qwen3", "base_url": server.base_url} | entry}
    return rootcall.investigate(bundle=bundle, model="local", config={"models": models})


def test_with_its_defaults_the_model_sees_its_results_and_keeps_its_own_sampling(bundle, scripted):
    server = scripted(READ, agree)
    assert investigated(bundle, server).incomplete is None
    *_, said, result = server.seen[1].body["messages"]
    assert (result["tool_name"], "payment::latency_p95_ms" in result["content"]) == ("series_range", True)
    assert (said["thinking"], said["tool_calls"][0]["function"]["arguments"]) == ("Let me look.", READ.arguments)
    assert server.seen[1].body["options"] == {"num_ctx": 32_000, "num_predict": 4000}


@pytest.mark.parametrize(
    ("loaded", "trained", "entry", "asked"),
    [
        (4096, 131_072, {}, 32_000),
        (65_536, 131_072, {}, 65_536),
        (65_536, 131_072, {"context_window": 20_000}, 20_000),
        (4096, 8192, {}, 8192),
    ],
)
def test_the_context_asked_for_is_ample_and_shared_but_no_more_than_the_model_has(
    bundle, scripted, loaded, trained, entry, asked
):
    server = scripted(agree)
    server.ollama["ps"]["models"] = [{"name": "qwen3:latest", "context_length": loaded}]
    server.ollama["show"]["model_info"]["x.context_length"] = trained
    investigated(bundle, server, **entry)
    assert server.seen[0].body["options"]["num_ctx"] == asked


def test_behind_a_gateway_with_only_chat_completions_a_small_context_is_blamed_and_not_the_model(bundle, scripted):
    server = scripted(lambda _: call("evidence_read", id="e1", offset=len(server.seen)))
    server.ollama = {}
    assert "context of 4,096 tokens could not hold" in investigated(bundle, server).incomplete
    assert server.requests[-1].route == "/v1/chat/completions"


@asynccontextmanager
async def real(name=None, **entry):
    if not (url := os.environ.get("ROOTCALL_OLLAMA_URL")):
        pytest.skip("set ROOTCALL_OLLAMA_URL and ROOTCALL_OLLAMA_MODEL")
    name = f"ollama:{name or os.environ['ROOTCALL_OLLAMA_MODEL']}"
    model = HostedModel(choose(name, {name: ModelEntry(model=name, base_url=url, timeout=300, **entry)}))
    try:
        yield model
    finally:
        await model.close()


@pytest.mark.ollama
@pytest.mark.anyio
async def test_a_real_ollama_loads_the_context_that_the_loop_counts_on_and_says_when_it_cuts_off():
    shown = []
    async with real() as model:
        reply = await model.reply(Request("Go on.", [Message.of("Tell a long story.")], [], 4, on_text=shown.append))
    (loaded,) = json.loads(fetch(os.environ["ROOTCALL_OLLAMA_URL"].removesuffix("/v1") + "/api/ps"))["models"]
    assert loaded["context_length"] == model.context_window > 4096
    assert (reply.cut_off, reply.usage.output_tokens, len(shown) > 1) == (True, 4, True)
    assert "".join(shown).strip() == reply.message.text


@pytest.mark.ollama
@pytest.mark.anyio
async def test_a_real_ollama_reads_a_calls_result_and_refuses_what_does_not_fit():
    looked = Part(kind="call", tool="look", text='{"at": "api"}', call_id="call_1")

    def asked(words):
        result = Message(speaker="user", parts=(result_of(looked, "word " * words),))
        return Request("Be brief.", [Message.of("Why?"), Message(speaker="model", parts=(looked,)), result], [LOOK], 1)

    async with real(context_window=512) as model:
        short, longer = [(await model.reply(asked(words))).usage.input_tokens for words in (1, 51)]
        assert longer - short == 50
        with pytest.raises(TooLongError):
            await model.reply(asked(900))


@pytest.mark.ollama
@pytest.mark.anyio
@pytest.mark.parametrize("on_text", [None, print], ids=["whole", "streamed"])
async def test_a_real_ollamas_call_is_read_as_one(on_text):
    examples = []
    for name in ("api", "db", "web", "mq", "auth", "pay"):  # which even a tiny model goes on with
        looked = Part(kind="call", tool="look", text=json.dumps({"at": name}), call_id=name)
        examples += [Message.of(f"Look at {name}"), Message(speaker="model", parts=(looked,))]
        examples.append(Message(speaker="user", parts=(result_of(looked, "up"),)))
    async with real(context_window=1024, temperature=0) as model:
        reply = await model.reply(
            Request("Be brief.", [*examples, Message.of("Look at cart")], [LOOK], 60, None, on_text)
        )
    (made,) = reply.message.calls
    assert (made.tool, type(json.loads(made.text)), reply.cut_off) == ("look", dict, False)


@pytest.mark.ollama
@pytest.mark.anyio
async def test_a_real_ollama_that_lacks_the_model_says_how_to_get_it():
    async with real("no-such-model") as model:
        with pytest.raises(ModelError, match="ollama pull no-such-model"):
            await model.reply(Request("Be brief.", [Message.of("Why?")], [], 1))


@pytest.mark.ollama
def test_a_tiny_model_in_a_real_ollama_cannot_spoil_the_report(bundle):
    if not (url := os.environ.get("ROOTCALL_OLLAMA_URL")):
        pytest.skip("set ROOTCALL_OLLAMA_URL and ROOTCALL_OLLAMA_MODEL")
    name = f"ollama:{os.environ['ROOTCALL_OLLAMA_MODEL']}"
    entry = {"model": name, "base_url": url, "max_output_tokens": 30, "timeout": "10m"}
    config = {"model": "local", "models": {"local": entry}, "agent": {"max_turns": 2, "deadline": "20m"}}
    report = rootcall.investigate(bundle=bundle, config=config)
    print(report.usage, report.diagnosis.author, report.incomplete)
    assert (report.usage.input_tokens > 1000, report.diagnosis.component) == (True, "payment")
