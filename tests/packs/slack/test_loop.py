"""From an alert to a thread, a button, the fix and the verdict, through a real `rootcall serve`."""

import json
import threading
import time
from contextlib import closing

import pytest

from lab import kubernetes
from lab.kubelet import Kubelet
from lab.servers import Alertmanager, fetch, wait_for
from lab.shop import Shop
from lab.site import Site
from tests.conftest import require
from tests.support.bundles import START
from tests.support.models import agree
from tests.support.served import TOKEN
from tests.support.slack import APPROVER, OPERATOR, STRANGER, buttons, click, event, shown, signed

QUICK = {"verify": {"wait": 0, "interval": "200ms", "samples": 2}}


def send(server, payload, code=200, **signing):
    body, headers = signed(payload, **signing)
    server.request("POST", "webhooks/slack", content=body, headers=headers, token=None, code=code)


def card_with(slack, condition):
    """The first message in the channel, as it stood when the condition first held."""
    return wait_for(
        lambda: next((dict(one) for one in slack.at("alerts")[:1] if condition(one)), None), "the card", 120
    )


def replies(slack, card, count):
    wait_for(lambda: len(slack.at("alerts", card["ts"])) >= count, f"{count} replies", 120)
    return [shown(one) for one in slack.at("alerts", card["ts"])]


def test_a_workload_is_restored_by_a_click_that_is_genuine_fresh_and_an_approvers(served, slack, stack, tmp_path):
    for name in (*kubernetes.PROGRAMS, "prometheus-alertmanager"):
        require(name)
    plane = stack.enter_context(closing(kubernetes.ControlPlane(tmp_path / "kubernetes")))
    stack.enter_context(closing(Kubelet(plane)))
    packs = {"kubernetes": {"kubeconfig": str(plane.kubeconfig)}, "slack": slack.settings}
    server, site = served({"packs": packs, "remedy": QUICK}), Site(plane)
    hook = f"http://alertmanager:{TOKEN}@127.0.0.1:{server.port}/api/v1/webhooks/alertmanager"
    stack.callback((alertmanager := Alertmanager(tmp_path / "alertmanager", hook)).stop)

    site.scale("tickets", 0)
    slack.faults = [(503, b"<html>Slack is down</html>")]
    alert = {"labels": {"alertname": "KioskDegraded", "namespace": site.namespace, "deployment": "kiosk"}}
    fetch(f"{alertmanager.url}/api/v2/alerts", json.dumps([alert]).encode(), {"Content-Type": "application/json"})
    card = card_with(slack, buttons)
    assert shown(card).startswith("tickets: scaled to zero")

    send(server, click(card, "Approve", APPROVER), 403, secret="guess")
    send(server, click(card, "Approve", APPROVER), 403, age=600)
    for user in (OPERATOR, STRANGER):
        send(server, click(card, "Approve", user))
    assert ["takes approver" in one["text"] for one in slack.whispers] == [True, True]
    assert site.deployments()["tickets"]["spec"]["replicas"] == 0 and buttons(slack.messages[0])

    send(server, click(card, "Approve", APPROVER))
    decided, verdict = replies(slack, card, 2)
    assert "Approved by ana" in decided and verdict.startswith("Recovered")
    assert site.healthy() and len(site.pods("tickets")) == 3

    send(server, click(card, "Reject", APPROVER))
    assert "ana" in slack.whispers[2]["text"]
    assert len(slack.messages) == 3 and not buttons(slack.messages[0])


def test_triage_answers_at_once_the_model_updates_it_and_a_question_is_answered_in_the_thread(
    served, slack, scripted, bundle
):
    may_answer = threading.Event()
    model = scripted(
        lambda seen: may_answer.wait(120) and agree(seen, summary="The model's words."), "It is not the cart."
    )
    server = served({"packs": {"bundle": {"path": str(bundle)}, "slack": slack.settings}}, *model.flags)
    server.alert(began=START + 120, service="frontend")
    card = card_with(slack, lambda one: "by triage" in shown(one))
    may_answer.set()
    assert card_with(slack, lambda one: "The model's words." in shown(one))["ts"] == card["ts"]

    question = slack.say(card["channel"], "<@U0BOT> is it the cart?", thread_ts=card["ts"])
    for _ in range(2):
        send(server, event(question, OPERATOR))
    assert "It is not the cart." in replies(slack, card, 2)[1] and len(model.seen) == 2

    mention = slack.say("C0RANDOM", "<@U0BOT> the frontend is slow")
    model.steps = (*model.steps, agree)
    send(server, event(mention, OPERATOR))
    (answer,) = wait_for(lambda: slack.at("random", mention["ts"]), "an answer to the mention")
    assert "payment" in shown(answer) and len(slack.at("alerts")) == 1


@pytest.mark.soak
def test_a_slow_shop_is_healed_by_a_robusta_playbook_and_the_alerts_own_rule_gives_the_verdict(
    served, slack, scripted, serve, stack, tmp_path
):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    shop = stack.enter_context(Shop(tmp_path / "shop"))

    def runner(request):
        if request.method == "POST":
            shop.inject(request.json["action_params"]["name"], "none")
        return 200, {"success": True}

    robusta = {"url": serve(runner).url, "actions": {"rollout_restart": {"description": "Restart its pods."}}}
    action = {"name": "robusta.rollout_restart", "parameters": {"name": "payment", "namespace": "shop"}}
    model = scripted(lambda seen: agree(seen, action=action))
    server = served({"packs": shop.config["packs"] | {"slack": slack.settings, "robusta": robusta}}, *model.flags)
    time.sleep(20)
    shop.inject("payment", "latency")
    server.post("webhooks/alertmanager", shop.alert())
    card = card_with(slack, buttons)
    send(server, click(card, "Approve", APPROVER))
    verdict = replies(slack, card, 2)[1]
    assert verdict.startswith("Recovered") and "the alert HighLatency is no longer met" in verdict
