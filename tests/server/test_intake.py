import base64
import hashlib
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.servers import wait_for
from tests.support.bundles import START
from tests.support.models import agree
from tests.support.served import webhook

pytestmark = pytest.mark.servers


def test_an_alerts_life_from_firing_to_recurrence(served, shop, receiver, database_url):
    shop["packs"]["webhook"] = receiver.settings
    server, began = served(shop), time.time() - 60
    with ThreadPoolExecutor(16) as pool:
        (case,) = set(pool.map(lambda _: server.alert(began=began, service="frontend"), range(40)))
    found = server.finished(case)
    assert (found["status"], found["diagnosis"]["component"], found["repeats"]) == ("done", "payment", 39)

    server.kill()
    server.start()
    assert server.alert(began=began, service="frontend") == case
    assert server.alert(began=began, service="frontend", status="resolved") == case
    assert server.alert(began=began, service="frontend") == case  # a second Alertmanager's late copy
    wait_for(lambda: (case, "resolved") in receiver.news(), "word of the resolution")
    again = server.finished(server.alert(began=began + 30, service="frontend"))
    assert server.alert(began=began, service="frontend", status="resolved") is None  # and its late resolution
    assert (again["predecessor"], again["leader"]) == (case, None)
    wait_for(lambda: (again["id"], "concluded") in receiver.news(), "word of the recurrence")
    assert list(dict.fromkeys(receiver.news())) == [(case, "concluded"), (case, "resolved"), (again["id"], "concluded")]


def test_thirty_alerts_with_one_cause_share_reads_a_model_run_and_a_notification(
    served, shop, receiver, scripted, tmp_path
):
    (counter := tmp_path / "counter.py").write_text(
        "from rootcall.plugin import Pack, Telemetry, tool\n"
        "def count() -> str:\n    open(__file__ + '.reads', 'a').write('x')\n    return 'counted'\n"
        "async def feed(scope, read):\n    await read('count')\n    return Telemetry()\n"
        "def load(settings):\n    return Pack(name='counter', tools=[tool(count)], feed=feed)\n"
    )
    shop["packs"]["webhook"], model = receiver.settings, scripted(agree)
    server = served(shop | {"plugins": [str(counter)]}, *model.flags)
    cases = [server.finished(case) for case in [server.alert(f"Alert{n}", service="frontend") for n in range(30)]]
    (leader,) = [case for case in cases if case["leader"] is None]
    assert {case["leader"] for case in cases} == {None, leader["id"]}
    assert {case["diagnosis"]["component"] for case in cases} == {"payment"}
    assert (leader["diagnosis"]["author"], len(model.seen)) == ("model", 1)
    wait_for(receiver.news, "the notification")
    assert receiver.news() == [(leader["id"], "concluded")]
    for number in range(30):
        assert [one["news"] for one in server.get(f"cases/{leader['id']}")["deliveries"]] == ["concluded"]
        server.alert(f"Alert{number}", service="frontend", status="resolved")
    wait_for(lambda: receiver.news()[1:] == [(leader["id"], "resolved")], "word that all are resolved")
    assert len((tmp_path / "counter.py.reads").read_text()) < 10
    for case in cases:  # a shared read has an id of its own in each case
        read = next(read for read in case["evidence"] if read["call"] == "count()")
        assert server.get(f"cases/{case['id']}/evidence/{read['id']}")["data"] == "counted"


def test_routes_choose_how_a_case_is_worked_and_who_hears(served, shop, receiver, scripted):
    shape = {"type": "object", "properties": {"service": {"type": "string"}}, "required": ["service"]}
    routes = [
        {"match": {"severity": ["none", "info"]}, "action": "ignore"},
        {"match_re": {"team": "db.*"}, "action": "triage", "schema": shape, "destinations": []},
    ]
    shop["packs"]["webhook"], model = receiver.settings, scripted(agree)
    server = served(shop | {"routes": routes}, *model.flags)
    assert [server.alert("Watchdog"), server.alert("InfoInhibitor"), server.alert(severity="info")] == [None] * 3
    quiet = server.finished(server.alert(team="dba", service="frontend"))
    assert (quiet["result"], quiet["deliveries"], model.seen) == ({"service": "payment"}, [], [])
    assert server.finished(server.alert(service="frontend"))["diagnosis"]["author"] == "model"
    assert len(server.get("cases")["items"]) == 2

    mixed = webhook("Watchdog", began=START, group="all")
    mixed["alerts"] += webhook("Slow", members=50)["alerts"]
    signal = server.get(f"cases/{server.post('webhooks/alertmanager', mixed | {'truncatedAlerts': 150})['case']}")[
        "signal"
    ]
    assert (signal["title"], signal["count"]) == ("Slow", 200)


def test_past_the_days_budget_triage_still_answers_even_after_a_restart(served, shop, scripted):
    model = scripted(agree)
    server = served(shop | {"server": {"daily_tokens": 1000, "share_within": 0}}, *model.flags)
    assert server.finished(server.alert("First", service="frontend"))["diagnosis"]["author"] == "model"
    server.kill()
    server.start()
    second = server.finished(server.alert("Second", service="frontend"))
    assert (second["diagnosis"]["author"], second["diagnosis"]["component"], len(model.seen)) == (
        "triage",
        "payment",
        1,
    )
    assert "budget is spent (server.daily_tokens)" in second["incomplete"]


def test_a_full_server_answers_503_and_what_it_accepted_is_worked_later(served, shop):
    config = shop | {"server": {"backlog": 2, "max_body": "10KiB"}}
    server = served(config, "--no-worker")
    cases = [server.alert("One"), server.alert("Two")]
    refused = server.request("POST", "webhooks/alertmanager", webhook("Three"), code=503)
    assert (refused.headers["Retry-After"], "server.backlog" in refused.text) == ("5", True)
    assert server.alert("One") == cases[0]
    server.post("webhooks/alertmanager", webhook(members=500), code=413)
    chunked = server.request("POST", "cases", content=(b" " * 4096 for _ in range(4)))
    assert chunked.status_code == 413
    assert "not valid JSON" in server.request("POST", "webhooks/alertmanager", content=b"{", code=400).text

    served(config, command="worker")
    assert [server.finished(case)["status"] for case in cases] == ["done", "done"]
    assert server.alert("Three")


def test_grafana_is_known_by_its_signature_and_any_json_by_its_mapping(served, shop):
    mapping = {
        "title": "{event.name}",
        "labels": {"service": "{tags.app.kubernetes.io/name}"},
        "key": "{id}",
        "resolved": {"state": "ok"},
    }
    shop["packs"]["webhook"] = {"receive": {"probe": mapping}}
    server = served(shop | {"server": {"grafana": {"secret": "shared", "timestamp_header": "X-Time"}}})
    body = json.dumps(webhook(service="frontend")).encode()

    def signed(secret, age=0):
        stamp = str(int(time.time() - age))
        signature = hmac.new(secret, f"{stamp}:".encode() + body, hashlib.sha256).hexdigest()
        headers = {"X-Grafana-Alerting-Signature": signature, "X-Time": stamp}
        return server.request("PUT", "webhooks/grafana", content=body, headers=headers, token=None).status_code

    assert [signed(b"guess"), signed(b"shared", age=900), signed(b"shared")] == [403, 403, 202]
    event = {"id": 7, "event": {"name": "Half an emoji \ud83d\0"}, "tags": {"app.kubernetes.io/name": "frontend"}}
    case = server.request("POST", "webhooks/probe", content=json.dumps(event), code=202).json()["case"]
    assert server.finished(case)["signal"]["labels"]["service"] == "frontend"
    assert server.post("webhooks/probe", {"id": 7, "state": "OK"}) == {"case": case, "status": "resolved"}
    assert "nothing for the key" in server.post("webhooks/probe", {"event": {"name": "x"}}, code=400)["detail"]
    assert "nothing for the title" in server.post("webhooks/probe", {"id": 8}, code=400)["detail"]


def test_a_delivery_is_signed_and_retried_without_running_the_model_again(
    served, shop, receiver, scripted, database_url
):
    receiver.statuses += [500, 429]
    shop["packs"]["webhook"], model = receiver.settings, scripted(agree)
    server = served(shop | {"server": {"url": "https://rootcall.example"}}, *model.flags)
    case = server.alert(service="frontend")
    (message,) = server.when(case, lambda found: [one["state"] for one in found["deliveries"]] == ["sent"])[
        "deliveries"
    ]
    assert (message["attempts"], len(receiver.requests), len(model.seen)) == (3, 3, 1)
    assert {request.headers["webhook-id"] for request in receiver.requests} == {message["id"]}
    last = receiver.requests[-1]
    signed = f"{message['id']}.{last.headers['webhook-timestamp']}.".encode() + last.body
    assert (
        last.headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(b"s3cret-of-the-team", signed, "sha256")).decode()
    )
    assert (last.json["url"], last.json["report"]["diagnosis"]["author"]) == (
        f"https://rootcall.example/cases/{case}",
        "model",
    )

    receiver.statuses.append(410)
    server.alert(service="frontend", status="resolved")
    server.when(case, lambda found: found["deliveries"][-1]["state"] == "failed")
    server.post(f"cases/{case}/redeliver")
    server.when(case, lambda found: found["deliveries"][-1]["state"] == "sent")
