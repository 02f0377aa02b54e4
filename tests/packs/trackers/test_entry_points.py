"""Tickets through the command line, Python and a real `rootcall serve`."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rootcall
from lab.servers import wait_for
from rootcall.app.wiring import open_store
from rootcall.cli import app
from rootcall.plugin import BackendError, InputError
from rootcall.store.deliveries import Deliveries
from tests.support.bundles import START
from tests.support.served import webhook
from tests.support.trackers import JiraCloud

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("fake", [JiraCloud], indirect=True)]


@pytest.fixture
def config(fake, bundle):
    packs = {"packs": {"bundle": {"path": str(bundle)}, "jira": fake.settings}}
    Path("rootcall.yaml").write_text(json.dumps(packs))
    return packs


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_ticket_is_investigated_and_written_to_only_when_asked_and_only_once(fake, config):
    issue = fake.add(
        "[checkout] Orders are slow", "Component: backend\nSince 03:00 UTC. The cart and the catalog look fine."
    )
    found = rootcall.investigate(fake.page(issue))
    assert (found.path, found.onset) == (("payment", "checkout"), START)
    assert not issue.comments and not Deliveries(open_store().database).pending()

    first, second = (run("investigate", "OPS-1", "--update", "--json") for _ in range(2))
    assert json.loads(first.stdout)["diagnosis"]["component"] == "payment"
    assert (first.stderr, second.stderr) == ("Commented on OPS-1.\n", "OPS-1 has this conclusion already.\n")
    assert len(issue.comments) == 1


def test_a_batch_goes_on_past_a_failed_write_which_can_be_tried_again_without_investigating(fake, config):
    issues = [fake.add() for _ in range(5)]
    original = fake.answer
    fake.answer = lambda request: (503, b"") if "OPS-2/comment" in request.path else original(request)
    with pytest.raises(BackendError, match="503") as failed:
        run("investigate", "--query", "project = OPS", "--limit", "4", "--update")
    assert [len(issue.comments) for issue in issues] == [1, 0, 1, 1, 0]

    fake.answer = original
    assert run(*str(failed.value).split("`")[1].split()[1:]).stderr == "Commented on OPS-2.\n"
    assert len(open_store().cases(10)) == 4
    listed = run("investigate", "--query", "project = OPS", "--limit", "2", "--json")
    assert len(json.loads(listed.stdout)["items"]) == 2 and "more than 2" in listed.stderr


def test_an_alert_opens_one_ticket_however_often_it_is_investigated(fake, config):
    Path("alert.json").write_text(json.dumps(webhook(began=START + 60, service="frontend")))
    said = [run("investigate", "--alert", "alert.json", "--open-ticket", "jira").stderr for _ in range(2)]
    assert said[0].startswith("Opened OPS-1: ") and "already" in said[1] and len(fake.issues) == 1


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["it is slow", "--update"], "--update needs"),
        (["OPS-1", "--update", "--bundle", "incident"], "go with none of"),
        (["--query", " "], "empty"),
        (["--query", "x", "--tracker", "trello"], "no tracker 'trello'"),
        (["--open-ticket", "linear"], "no tracker 'linear'"),
        (["it is slow", "--tracker", "jira"], "not the key"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(fake, config, arguments, problem):
    with pytest.raises(InputError, match=problem):
        run("investigate", *arguments)
    assert not fake.server.requests and not open_store().cases(1)


def test_a_server_answers_a_ticket_once_through_an_outage_and_opens_one_for_an_alert(fake, config, served):
    server = served(config | {"routes": [{"match": {"alertname": "Slow"}, "destinations": ["jira"]}]})

    def tell(*arguments, code=200, **details):
        hook = fake.webhook(*arguments, **details)
        return server.post("webhooks/jira", content=hook.body, headers=hook.headers, token=None, code=code).get("case")

    issue, fake.faults, fake.lose = fake.add(), [(503, b"")], True
    tell("opened", issue, secret="guess", code=403)
    case = tell("opened", issue)
    assert tell("opened", issue) == case
    wait_for(lambda: issue.comments and fake.server.requests[-1].method == "GET", "the retry after the lost reply")
    assert tell("commented", issue, comment=issue.comments[0]) is None

    server.alert(began=START + 60, service="frontend")
    wait_for(lambda: len(fake.issues) == 2, "the alert's ticket")
    assert tell("opened", fake.issues[1]) is None
    assert len(issue.comments) == 1 and len(server.get("cases")["items"]) == 2

    assert server.post("cases", {"ticket": "OPS-1", "wait": True})["signal"]["labels"]["ticket"] == "OPS-1"
    server.post("cases", {"ticket": "OPS-1"}, token=server.token("team", "operator", "shop"), code=403)
    server.post("cases", {"ticket": "it is slow"}, code=400)
