import json
import threading
import zipfile

import pytest

from lab.servers import wait_for
from tests.support.models import agree, call
from tests.support.served import webhook

pytestmark = pytest.mark.servers
ALERT = {"alert": webhook(service="frontend")}


def test_triage_is_streamed_before_the_model_answers(served, shop, scripted):
    heard = threading.Event()
    model = scripted(lambda seen: heard.wait(60) and agree(seen))
    server = served(shop, *model.flags)
    case = server.post("cases", ALERT | {"run_id": "run-marker", "scenario_id": "scenario-marker"}, code=202)["id"]
    headers, events = {"Authorization": f"Bearer {server.token('reader', 'viewer')}"}, []
    with server.client.stream("GET", f"/api/v1/cases/{case}/events", headers=headers) as stream:
        for line in stream.iter_lines():
            events += [json.loads(line[6:])] if line.startswith("data: ") else []
            if events and events[-1]["kind"] == "triaged":
                heard.set()
    triaged, closed = next(event for event in events if event["kind"] == "triaged"), events[-1]
    assert triaged["details"]["diagnosis"]["component"] == "payment"
    assert (closed["kind"], closed["case"]["diagnosis"]["author"], closed["case"]["run_id"]) == (
        "closed",
        "model",
        "run-marker",
    )
    assert "marker" not in json.dumps([seen.body for seen in model.seen])
    rest = server.events(case, headers={"Last-Event-ID": str(triaged["number"])})
    assert rest == events[events.index(triaged) + 1 :]


def test_cases_are_started_paged_read_judged_and_exported(served, shop, cli, database_url, tmp_path):
    server = served(shop)
    ticket = {"ticket": {"title": "Checkout is 100% slow_", "text": "password=hunter2hunter2"}, "run_id": "r1"}
    cases = [server.post("cases", body | {"wait": True}, code=200) for body in (ALERT, ticket, {"question": "Why?"})]
    assert [case["diagnosis"]["component"] for case in cases] == ["payment"] * 3
    assert "hunter2" not in json.dumps(cases)
    first = server.get("cases?limit=2")
    second = server.get("cases", params={"limit": 2, "cursor": first["next"]})
    assert [one["id"] for one in first["items"] + second["items"]] == [case["id"] for case in reversed(cases)]
    assert second["next"] is None
    for query in ("q=100%25+SLOW_", "kind=ticket", "run_id=r1", f"q={cases[1]['id']}"):
        assert [one["id"] for one in server.get(f"cases?{query}")["items"]] == [cases[1]["id"]]
    assert server.get("cases?q=%25%25")["items"] == server.get("cases?outcome=no_incident")["items"] == []

    case = cases[0]["id"]
    cited = cases[0]["diagnosis"]["facts"][0]["citations"][0]["evidence"]
    assert cited in [one["id"] for one in server.get(f"cases/{case}/evidence")["items"]]
    assert server.get(f"cases/{case}/evidence/{cited}")["data"]["series"]
    server.post(f"cases/{case}/feedback", {"right": True, "component": "cart"}, code=400)
    said = server.post(f"cases/{case}/feedback", {"right": False, "component": "cart", "cause": "CPU saturation"})
    assert said["cause"] == "cpu_saturation"
    assert server.get("audit?since=now-1h")["items"]
    assert server.get(f"cases/{case}")["feedback"]["component"] == "cart"
    (archive := tmp_path / "case.zip").write_bytes(server.request("GET", f"cases/{case}/export", code=200).content)
    assert zipfile.is_zipfile(archive)
    assert cli.json("investigate", "--bundle", archive)["diagnosis"]["component"] == "payment"

    for body, code, words in (
        ({}, 422, "give one of"),
        ({"txt": "slow"}, 422, "did you mean 'text'"),
        ({"text": "slow", "model": "nobodys"}, 400, "cannot tell who serves"),
        ({"text": "slow", "schema": {"type": 7}}, 400, "schema"),
        ({"text": "slow", "destinations": ["nowhere"]}, 400, "no destination 'nowhere'"),
        ({"alert": {"alerts": []}}, 400, "holds 0 alerts"),
    ):
        assert words in server.post("cases", body, code=code)["detail"]
    assert "need a model" in server.post(f"cases/{case}/chat", {"question": "And?"}, code=400)["detail"]
    assert len(server.get("cases")["items"]) == 4  # the three, and the replay


def test_a_request_can_name_its_model_and_schema_and_be_followed_up(served, shop, scripted):
    model = scripted(agree, call("submit_result", culprit="payment"), "It was payment.", "Nothing else.", "It is noon.")
    server = served(shop | {"models": {"mine": {"model": "scripted", "base_url": model.base_url}}})
    shape = {"type": "object", "properties": {"culprit": {"type": "string"}}, "required": ["culprit"]}
    case = server.post("cases?wait=60", ALERT | {"model": "mine", "schema": shape}, code=200)
    assert (case["result"], case["result_error"]) == ({"culprit": "payment"}, None)
    first = server.post(f"cases/{case['id']}/chat", {"question": "What broke?"})
    second = server.post(f"cases/{case['id']}/chat", {"question": "What else?", "wait": 60}, code=200)
    answers = [server.get(f"cases/{case['id']}/chat/{first['id']}")["answer"]["text"], second["answer"]["text"]]
    assert (answers, "What broke?" in model.seen[-1].all) == (["It was payment.", "Nothing else."], True)
    asked = server.post("cases", {"question": "What time is it?", "model": "mine", "wait": True}, code=200)
    assert (asked["status"], asked["questions"][0]["answer"]["text"]) == ("done", "It is noon.")
    assert "It is noon." in server.request("GET", asked["url"], code=200).text


def test_cancelling_in_a_tool_call_stops_the_model_and_frees_the_worker(served, shop, scripted):
    model = scripted(call("hang"), agree)
    server = served(shop | {"server": {"concurrency": 1}, "tools": {"deadline": "10m"}}, *model.flags)
    case = server.post("cases", ALERT)["id"]
    server.when(case, lambda _: model.seen)
    cancelled = server.post(f"cases/{case}/cancel")
    assert (cancelled["status"], cancelled["diagnosis"]["author"]) == ("cancelled", "triage")
    assert server.finished(server.post("cases", ALERT)["id"])["diagnosis"]["author"] == "model"
    assert (server.get(f"cases/{case}")["status"], len(model.seen)) == ("cancelled", 2)


def test_a_chat_whose_first_question_was_stopped_is_done_once_another_is_answered(served, shop, scripted):
    model = scripted(call("hang"), "It is noon.")
    server = served(shop | {"tools": {"deadline": "10m"}}, *model.flags)
    case = server.post("cases", {"question": "What time is it?"})["id"]
    (first,) = server.when(case, lambda _: model.seen)["questions"]
    server.post(f"cases/{case}/chat/{first['id']}/cancel")
    assert server.get(f"cases/{case}")["status"] == "cancelled"
    server.post(f"cases/{case}/chat", {"question": "And now?", "wait": 60}, code=200)
    assert server.get(f"cases/{case}")["status"] == "done"


def test_a_call_that_asks_waits_across_a_restart_and_runs_once(served, shop, scripted, tmp_path, database_url):
    model = scripted([call("poke", target="db"), call("poke", target="vault"), call("survey")], agree)
    server = served(shop, *model.flags)
    case = server.post("cases", ALERT)["id"]
    server.when(case, lambda found: len(found["approvals"]) == 2)
    server.kill()
    server.start()
    waiting = {one["call"]: one["id"] for one in server.get("approvals")["items"]}
    assert set(waiting) == {"poke(target='db')", "poke(target='vault')"}
    assert not (tmp_path / "poked").exists()
    of_db, of_vault = (waiting[key] for key in sorted(waiting))
    approver = server.token("ana", "approver")
    server.post(f"approvals/{of_db}/approve", token=approver)
    assert "already approved" in server.post(f"approvals/{of_db}/reject", code=403)["detail"]
    server.post(f"approvals/{of_vault}/reject", token=approver)
    assert server.finished(case)["diagnosis"]["author"] == "model"
    assert ((tmp_path / "poked").read_text(), len(model.seen)) == ("db\n", 2)
    assert all(words in model.seen[-1].all for words in ("db answered", "poke was not approved", "7 keys"))
    decisions = [(one["who"], one["action"]) for one in server.get("audit?action=call")["items"]]
    assert decisions == [("ana", "call.rejected"), ("ana", "call.approved")]


def test_any_outside_client_can_be_the_model(served, shop):
    server = served(shop | {"agent": {"deadline": 0.01}})
    server.request("GET", "/external/next", code=204)
    case = server.post("cases", ALERT | {"model": "external-me"})["id"]
    turn = server.get("/external/next?wait=60")
    assert (turn["case"], turn["messages"][0]["role"]) == (case, "system")
    assert "submit_diagnosis" in [tool["function"]["name"] for tool in turn["tools"]]
    server.post("/external/reply", {"id": turn["id"], "tool_calls": [{"name": "survey"}]})
    server.post("/external/reply", {"id": turn["id"], "content": "again"}, code=404)
    turn = server.get("/external/next?wait=60&model=external-me")
    assert (turn["messages"][-1]["role"], "7 keys" in turn["messages"][-1]["content"]) == ("tool", True)

    server.kill()
    server.start()
    verdict = agree(type("Seen", (), {"first": turn["messages"][1]["content"]}))
    function = {"name": verdict.name, "arguments": json.dumps(verdict.arguments)}
    server.post("/external/reply", {"id": turn["id"], "tool_calls": [{"type": "function", "function": function}]})
    done = server.finished(case)
    assert (done["model"], done["diagnosis"]["author"], done["usage"]["turns"]) == ("external-me", "model", 2)


def test_evidence_is_capped_and_expires_while_the_report_stays(served, shop):
    server = served(shop | {"server": {"max_evidence": 1000}})
    capped = server.post("cases", ALERT | {"wait": True})
    assert capped["diagnosis"]["outcome"] == "inconclusive"
    assert "limit of 1,000 bytes" in " ".join(capped["diagnosis"]["blind_spots"])
    server.kill()

    server = served(shop | {"server": {"keep_evidence": 0.001}})
    expired = server.when(capped["id"], lambda found: found["expired"])
    assert expired["diagnosis"] == capped["diagnosis"]
    assert "expired on" in server.get(f"cases/{capped['id']}/evidence/e1", code=404)["detail"]
    assert wait_for(lambda: server.get(f"audit?case={capped['id']}")["items"], "the audit log")


def test_a_case_can_be_given_an_end(served):
    server, asked = served(), {"text": "cart is slow", "start": "2026-03-01T03:00:00Z", "wait": True}
    window = server.post("cases", asked | {"end": "2026-03-01T03:40:00Z"})["window"]
    assert window == {"start": "2026-03-01T02:00:00Z", "end": "2026-03-01T03:40:00Z"}
    assert "must be after the start" in str(server.post("cases", asked | {"end": "2026-03-01T02:59:00Z"}, code=400))
