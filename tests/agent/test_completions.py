"""Chat Completions, in the dialects of the servers that imitate it."""

import json
import subprocess
import sys

import pytest

from rootcall.agent import completions
from rootcall.agent.hosted import HostedModel
from rootcall.agent.messages import Message, Part, ToolSchema, result_of
from rootcall.agent.models import ModelEntry, ModelError, Request, TooLongError, choose
from tests.support.models import agree

pytestmark = pytest.mark.anyio

TOOL = ToolSchema(name="look", description="Looks.", parameters={"type": "object"})
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}


def whole(**message):
    return 200, {"choices": [{"message": message}], "usage": USAGE}


def stream(*deltas):
    """Cut into pieces of seven bytes, which split lines and characters."""
    events = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [], "usage": USAGE}]
    text = ": waiting\r\n\r\n" + "".join(f"data: {json.dumps(one, ensure_ascii=False)}\r\n\r\n" for one in events)
    data = f"{text}data: [DONE]".encode()
    return 200, (data[at : at + 7] for at in range(0, len(data), 7)), {"Content-Type": "text/event-stream"}


def called(name=None, arguments=None, **fields):
    return {"tool_calls": [fields | {"function": {"name": name, "arguments": arguments}}]}


@pytest.fixture
def ask(serve):
    async def asked(answer, *earlier, path="/v1", on_text=None, model="m", **entry):
        asked.server = serve(lambda request: answer)
        model = HostedModel(choose("m", {"m": ModelEntry(model=model, base_url=asked.server.url + path, **entry)}))
        try:
            return await model.reply(Request("Be brief.", [Message.of("Why?"), *earlier], [TOOL], 100, on_text=on_text))
        finally:
            await model.close()

    return asked


@pytest.mark.parametrize(
    "answer",
    [
        whole(
            tool_calls=[*called("look", '{"at": 1}', id="a")["tool_calls"], *called("look", "", id="b")["tool_calls"]]
        ),
        whole(tool_calls=[*called("look", {"at": 1})["tool_calls"], *called("look")["tool_calls"]]),
        stream(
            called("look", '{"at"', index=0, id="a"), called("look", index=1, id="b"), called(None, ": 1}", index=0)
        ),
        stream(called("look", '{"at": 1}', index=0, id="a"), called("look", "{}", index=0, id="b")),
        stream(called("look", '{"at"', id="a"), called(None, ": 1}"), called("look", id="b")),
        stream(called("look", '{"at": 1}', id=""), called("look", "{}", id="")),
    ],
    ids=["usual", "objects and no ids", "interleaved", "all numbered 0", "unnumbered", "only named"],
)
async def test_calls_are_told_apart_however_they_come(ask, answer):
    calls = (await ask(answer, on_text=print)).message.calls
    assert [(call.tool, json.loads(call.text)) for call in calls] == [("look", {"at": 1}), ("look", {})]
    assert len({call.call_id for call in calls} - {""}) == 2


async def test_a_stream_shows_its_text_but_not_its_thoughts_and_is_priced(ask):
    shown, pieces = [], ["<th", "ink>Hm, ", "the disk.</thi", "nk>Café ", "is <", " 5 <t"]
    price = {"input": 10, "cached_input": 1, "output": 100}
    reply = await ask(stream(*({"content": piece} for piece in pieces)), on_text=shown.append, price=price)
    assert "".join(shown) == reply.message.text == "Café is < 5 <t"
    assert len(shown) > 1
    assert reply.message.parts[0] == Part(kind="thinking", text="Hm, the disk.")
    assert reply.usage.cost == pytest.approx((400 * 10 + 600 + 100 * 100) / 1e6)


THOUGHT_FIRST = ['Hm, {"name": "look", "arguments": {}}', " or not.</th", "ink>\n\nThe disk", " is full."]


async def test_a_thought_with_only_a_closing_tag_is_not_the_answer(ask):
    said = (await ask(whole(content="".join(THOUGHT_FIRST)))).message
    assert (said.text, said.parts[0].kind) == ("The disk is full.", "thinking")
    for model, earlier in (("Qwen3-30B-Thinking", ()), ("m", (said, Message.of("Sure?")))):
        shown, pieces = [], stream(*({"content": piece} for piece in THOUGHT_FIRST))
        await ask(pieces, *earlier, model=model, on_text=shown.append)
        assert shown == ["\n\nThe disk", " is full."]


async def test_an_answer_is_shown_whole_after_a_thought_that_nothing_foretold(ask):
    shown = []
    reply = await ask(stream(*({"content": piece} for piece in THOUGHT_FIRST)), on_text=shown.append)
    assert "".join(shown).endswith(f"\n\n{reply.message.text}")
    assert reply.message.text == "The disk is full."


SIGNED = {"extra_content": {"google": {"thought_signature": "c2VhbGVk"}}}
THOUGHT = {"type": "reasoning.text", "index": 0, "text": "Hm, the disk.", "signature": "sealed"}
SEALED = {"type": "reasoning.encrypted", "index": 0, "id": "a", "data": "c2VhbGVk"}


@pytest.mark.parametrize(
    "answer",
    [
        whole(reasoning_details=[THOUGHT, SEALED], reasoning_content="", **called("look", "{}", id="a", **SIGNED)),
        stream(
            {"reasoning_details": [THOUGHT | {"text": "Hm, ", "signature": None}], "reasoning_content": ""},
            {"reasoning_details": [THOUGHT | {"text": "the disk."}]},
            called("look", "{", id="a", **SIGNED) | {"reasoning_details": [SEALED]},
            called(None, "}"),
        ),
    ],
    ids=["whole", "streamed"],
)
async def test_signatures_and_empty_reasoning_are_stored_and_go_back_unchanged(ask, answer):
    said = Message.model_validate_json((await ask(answer, on_text=print)).message.model_dump_json())
    await ask(whole(content="Done."), said, Message(speaker="user", parts=(result_of(said.calls[0], "Full."),)))
    turn = ask.server.requests[0].json["messages"][2]
    assert (turn["reasoning_details"], turn["reasoning_content"]) == ([THOUGHT, SEALED], "")
    assert turn["tool_calls"][0]["extra_content"] == SIGNED["extra_content"]


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
async def test_reasoning_goes_back_under_its_own_name_and_a_broken_call_as_an_object(ask, name):
    said = (await ask(whole(**{name: "Hm."}, **called("look", '{"at": ', id="a")))).message
    told = Message(speaker="user", parts=(result_of(said.calls[0], "Cut off.", failed=True),))
    await ask(whole(content="Done."), said, told, Message.of("One."), Message.of("Two."))
    _, _, turn, *rest = ask.server.requests[0].json["messages"]
    assert (turn[name], turn["content"]) == ("Hm.", None)
    assert json.loads(turn["tool_calls"][0]["function"]["arguments"]) == {"INVALID_JSON": '{"at": '}
    assert rest == [
        {"role": "tool", "tool_call_id": "a", "content": "Cut off."},
        {"role": "user", "content": "One.\n\nTwo."},
    ]


async def test_a_base_url_keeps_its_prefix_and_its_query(ask):
    reply = await ask(whole(content=[{"type": "text", "text": "Fine."}]), path="/team/v1/?api-version=2")
    assert ask.server.requests[0].path == "/team/v1/chat/completions?api-version=2"
    assert reply.message.text == "Fine."


UPSTREAM = json.dumps({"error": {"message": "no quota"}})
BROKEN_OFF = b'data: {"choices": [{"delta": {"content": "It is safe to"}}]}\n\ndata: {"cho'


@pytest.mark.parametrize(
    ("answer", "kind", "transient", "words"),
    [
        ((200, {"error": {"code": 503, "message": "upstream is busy"}}), ModelError, True, "upstream is busy"),
        ((200, {"error": "no such model"}), ModelError, False, "no such model"),
        ((400, {"error": {"message": "exceeds the context size"}}), TooLongError, False, "context size"),
        ((502, b"<html><h1>Bad Gateway</h1></html>"), ModelError, True, "answered 502: Bad Gateway"),
        ((400, [{"error": {"code": 400, "message": "bad schema"}}]), ModelError, False, "400: bad schema$"),
        (
            (400, {"error": {"message": "It failed", "metadata": {"raw": UPSTREAM}}}),
            ModelError,
            False,
            "400: no quota$",
        ),
        ((200, BROKEN_OFF, {"Content-Type": "text/event-stream"}), ModelError, True, "broke off"),
        (whole(content=7), ModelError, False, "check the base URL"),
        (whole(content="x" * 5000), ModelError, False, "does not end"),
    ],
)
async def test_a_failure_says_why_and_whether_it_may_pass(ask, monkeypatch, answer, kind, transient, words):
    monkeypatch.setattr(completions, "MAX_BYTES", 4096)
    with pytest.raises(kind, match=words) as failure:
        await ask(answer)
    assert failure.value.transient is transient


@pytest.mark.slow
def test_a_case_through_chat_completions_imports_no_library_that_it_does_not_use(bundle, scripted):
    command = [
        "-X",
        "importtime",
        "-m",
        "rootcall",
        "investigate",
        "--bundle",
        bundle,
        *scripted(agree).flags,
        "--json",
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["diagnosis"]["author"] == "model"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {
        "openai",
        "pydantic_ai",
        "anthropic",
        "fastapi",
        "dbos",
        "mcp",
        "alembic",
        "psycopg",
        "jinja2",
    }
