"""HolmesGPT's API on a real `rootcall serve`, called as Robusta's runner and other clients call it."""

import json
import re

from tests.support.models import Failure, agree, call
from tests.support.served import TOKEN

ALERT = {
    "source": "prometheus",
    "title": "HighLatency",
    "subject": {"name": "frontend", "kind": "Deployment", "namespace": None},
    "context": {"issue_type": "HighLatency", "start_timestamp": "2026-03-01T03:02:00Z"},
}


def as_runner(server, path, body, code=200, password=TOKEN):
    """With no Content-Type, and the token where a URL's user-info puts it."""
    return server.request("POST", path, content=json.dumps(body), auth=("robusta", password), token=None, code=code)


def events(reply):
    return [(name, json.loads(data)) for name, data in re.findall(r"event: (\w+)\ndata: (.*)", reply.text)]


def test_with_no_model_and_no_setting_for_it_the_runner_gets_triages_answer(served, bundle):
    server = served({"packs": {"bundle": {"path": str(bundle)}}})
    as_runner(server, "/api/investigate", ALERT, 401, "wrong")
    as_runner(server, "/api/investigate", ALERT, 403, server.token("looker", "viewer"))
    assert "'title' is required" in as_runner(server, "/api/investigate", {}, 400).text

    detailed = ALERT | {
        "include_tool_calls": True,
        "include_tool_call_results": True,
        "sections": {"Next": "What to do"},
    }
    reply = as_runner(server, "/api/investigate", detailed).json()
    assert reply["analysis"].startswith("### payment: slow responses") and reply["instructions"] == []
    assert reply["sections"]["Next"] is None and "payment" in reply["sections"]["Evidence"]
    assert reply["tool_calls"][-1]["tool_name"] == "triage" and "payment" in reply["tool_calls"][-1]["result"]
    assert as_runner(server, "/api/investigate", ALERT).json()["tool_calls"] == []

    streamed = events(as_runner(server, "/api/stream/investigate", ALERT))
    assert re.fullmatch(
        "(start_tool_calling tool_calling_result )+ai_answer_end", " ".join(name for name, _ in streamed)
    )
    worded = (
        "Investigate the following alert: HighLatency\nResource: name: checkout, kind: Deployment\nUse your toolsets."
    )
    for ask, subject in ((worded, "checkout"), ("What is wrong?", None)):
        chat = as_runner(server, "/api/chat", {"ask": ask, "model": None, "stream": False}).json()
        assert "payment" in chat["analysis"]
        assert server.get(f"cases/{chat['metadata']['case']}")["signal"]["labels"].get("deployment") == subject
    assert (
        "payment"
        in as_runner(
            server, "/api/chat", {"ask": "And now?", "conversation_history": chat["conversation_history"]}
        ).json()["analysis"]
    )

    older = as_runner(server, "/api/conversation", OLDER_FORM).json()
    assert server.get(f"cases/{older['metadata']['case']}")["signal"]["labels"]["deployment"] == "frontend"

    finding = {"title": "Crashing pod", "fingerprint": "f00d"}
    assert server.post("webhooks/robusta", finding)["case"] == server.post("webhooks/robusta", finding)["case"]


def test_with_a_model_a_chat_keeps_its_evidence_and_takes_a_schema_and_sections(served, bundle, scripted):
    look = call("series_range", component="payment", start="2026-03-01T02:50:00Z", end="2026-03-01T03:05:00Z")
    model = scripted(
        look, lambda seen: f"Payment is slow [{seen.evidence}].", "Still.", call("submit_result", slow=True)
    )
    server = served({"packs": {"bundle": {"path": str(bundle)}}}, *model.flags)
    keyed = {"token": None, "headers": {"X-API-Key": TOKEN}}
    assert server.get("/api/model", **keyed) == {"model_name": ["compatible:scripted"]}

    elsewhere = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "We run a shop."}]
    first = server.post("/api/chat", {"ask": "What is slow?", "conversation_history": elsewhere}, **keyed)
    (read,) = (one for one in first["tool_calls"] if one["tool_name"] == "series_range")
    assert first["analysis"].startswith("Payment is slow") and "We run a shop." in model.seen[0].all
    assert read["result"]["status"] == "success" and "payment" in read["result"]["data"]
    assert [one["role"] for one in first["conversation_history"]] == ["system", "user", "user", "assistant"]

    schema = {"type": "object", "properties": {"slow": {"type": "boolean"}}, "required": ["slow"]}
    again = {"ask": "Is it still?", "conversation_history": first["conversation_history"], "stream": True}
    again["response_format"] = {"type": "json_schema", "json_schema": {"name": "r", "schema": schema}}
    ((name, end),) = events(server.request("POST", "/api/chat", again, code=200, **keyed))
    assert (name, json.loads(end["analysis"]), end["metadata"]["case"]) == (
        "ai_answer_end",
        {"slow": True},
        first["metadata"]["case"],
    )
    assert "Payment is slow" in model.seen[2].all

    model.steps = (*model.steps, agree, call("submit_result", Next="Ask @here."), Failure(400))
    reply = as_runner(server, "/api/investigate", ALERT | {"sections": {"Next": "What to do"}}).json()
    assert reply["sections"] == {"Next": "Ask @\u200bhere."}
    assert "gave no answer" in server.post("/api/chat", {"ask": "Why?"})["analysis"]


EARLIER = {"issue_type": "HighLatency", "investigation_result": {"result": "The ledger was slow.", "tools": []}}
OLDER_FORM = {
    "user_prompt": "Since when?",
    "conversation_type": "issue",
    "resource": {"name": "frontend", "kind": "Deployment", "namespace": None},
    "context": EARLIER | {"conversation_history": [{"ask": "Which one?", "answer": {"result": "The second."}}]},
}


def test_a_question_about_an_investigation_is_answered_on_both_of_the_runners_routes(served, bundle, scripted):
    look = call("series_range", component="payment", start="2026-03-01T02:50:00Z", end="2026-03-01T03:05:00Z")
    model = scripted(look, lambda seen: f"Payment is slow [{seen.evidence}].", "Still.", "For a while.")
    server = served({"packs": {"bundle": {"path": str(bundle)}}}, *model.flags)
    assert "'issue_type' is required" in as_runner(server, "/api/issue_chat", {"ask": "Why?"}, 400).text

    first = as_runner(server, "/api/issue_chat", EARLIER | {"ask": "Why?", "conversation_history": None}).json()
    assert first["analysis"].startswith("Payment is slow")
    assert "HighLatency" in model.seen[0].all and "The ledger was slow." in model.seen[0].all
    assert any(one["tool_name"] == "series_range" and "payment" in one["result"] for one in first["tool_calls"])
    again = EARLIER | {"ask": "Is it still?", "conversation_history": first["conversation_history"], "stream": True}
    assert as_runner(server, "/api/issue_chat", again).json()["metadata"]["case"] == first["metadata"]["case"]

    assert as_runner(server, "/api/conversation", OLDER_FORM).json()["analysis"].startswith("For a while.")
    assert all(words in model.seen[-1].all for words in ("Since when?", "The second.", "deployment=frontend"))
