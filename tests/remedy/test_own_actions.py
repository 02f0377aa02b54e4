"""Users' own actions and silences, named by a scripted model and approved from the command line."""

import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import rootcall
from lab.servers import Alertmanager, fetch, wait_for
from lab.shop import Shop
from rootcall.app.deciding import os_user
from rootcall.app.wiring import Options, open_runtime
from rootcall.cli import app
from rootcall.cli.conversation import Chat
from rootcall.plugin import InputError, RefusedError
from rootcall.render.html import html
from rootcall.render.markdown import markdown
from tests.conftest import require
from tests.support.models import agree, call, submit
from tests.support.valve import QUICK

pytestmark = pytest.mark.servers

ALERT = {"alerts": [{"status": "firing", "labels": {"alertname": "Stale", "service": "cache"}}]}
HOSTILE = "x; touch pwned $(touch pwned) <img src=y> ```"


def status():
    """Says how the cache is."""
    return "cache is stale"


def configure(actions=None, packs=None, **remedy):
    config = {"actions": actions or {}, "packs": packs or {}, "remedy": {"verify": QUICK} | remedy}
    Path("rootcall.yaml").write_text(yaml.safe_dump(config))


def flush(**fields):
    usual = {
        "description": "Flush a cache.",
        "target": "{{ service }}",
        "command": "echo {{ service }} >> flushed",
        "check": {"command": ["test", "-e", "flushed"]},
    }
    return {"cache.flush": usual | fields}


@pytest.fixture
def propose(scripted):
    def run(name="cache.flush", /, **parameters):
        def conclude(seen):
            fact = ("cache is stale", seen.evidence, "cache is stale")
            return submit(
                "cache", facts=[fact], action={"name": name, "parameters": parameters or {"service": "cache"}}
            )

        model = scripted(call("status"), conclude)
        return rootcall.investigate(alert=ALERT, tools=[status], **model.options)

    return run


def command(*arguments):
    """In this process, which is quicker. A refusal is raised."""
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_command_is_previewed_approved_run_once_and_checked(propose):
    configure(flush(dry_run={"command": "echo would flush {{ service }}"}))
    token = propose().proposal.token
    assert "would flush cache" in command("approve", token, "--dry-run").stdout
    assert token in command("proposals", "--pending").stdout
    assert not Path("flushed").exists()
    done = command("approve", token)
    assert (done.exit_code, Path("flushed").read_text()) == (0, "cache\n")
    assert "Recovered" in done.stdout
    (listed,) = json.loads(command("proposals", "--json").stdout)["items"]
    assert (listed["decided_by"], listed["verdict"]["outcome"]) == (os_user().name, "recovered")


def test_a_parameter_stays_text_in_the_command_and_in_every_rendering(propose):
    configure(flush(command="echo {{ note }} >> flushed", target="cache"))
    report = propose(note=HOSTILE)
    assert "<img" not in html(report)
    assert "<img" not in markdown(report).replace("\\<img", "")
    assert all(f"rootcall approve {report.proposal.token}" in page for page in (html(report), markdown(report)))
    command("approve", report.proposal.token)
    assert (Path("flushed").read_text(), Path("pwned").exists()) == (f"{HOSTILE}\n", False)


def test_a_request_that_does_not_help_exits_3_and_its_undo_can_be_approved(propose, serve):
    server = serve(lambda request: (200, {"healthy": False}))

    def switch(method):
        request = {"method": method, "url": server.url + "/flags/{{ service }}", "token": "sesame-41"}
        schema = {"type": "object", "properties": {"service": {"enum": ["cache"]}}, "required": ["service"]}
        return {"description": "Switch a flag.", "parameters": schema, "http": request}

    check = {"http": {"url": f"{server.url}/health"}, "contains": "healthy: true"}
    actions = {"flag.off": switch("DELETE") | {"check": check, "undo": "flag.on"}, "flag.on": switch("PUT")}
    configure(actions, verify=QUICK | {"timeout": 0.05})
    done = command("approve", propose("flag.off").proposal.token)
    assert done.exit_code == 3
    assert "Needs a person" in done.stdout
    assert command("approve", done.stdout.split()[-1]).exit_code == 0
    writes = [(one.method, one.path, one.headers["Authorization"]) for one in server.requests if one.method != "GET"]
    assert writes == [(method, "/flags/cache", "Bearer sesame-41") for method in ("DELETE", "PUT")]


def test_an_action_with_no_way_to_be_checked_is_not_called_a_recovery(propose):
    configure(flush(check=None))
    assert json.loads(command("approve", propose().proposal.token, "--json").stdout)["verdict"]["outcome"] == "unknown"


def test_an_approval_binds_the_command_as_it_was_configured(propose, monkeypatch):
    configure(flush(), approvers=[os_user().name])
    token = propose().proposal.token
    configure(flush(command="touch flushed {{ service }}"))
    monkeypatch.setenv("USER", "eve")
    with pytest.raises(RefusedError, match="what it runs"):
        command("approve", token)
    Path("rootcall.yaml").unlink()
    assert "Nothing was changed" in command("reject", token).stdout
    assert not Path("flushed").exists()


def test_a_precondition_that_fails_escalates(propose):
    configure(flush(requires={"command": "echo busy", "contains": "idle"}))
    assert "precondition does not hold" in propose().escalation.reasons[0]


def test_the_switch_and_chat(propose, scripted, monkeypatch, capsys):
    configure(flush())
    token = propose().proposal.token
    command("halt")
    model = scripted(f"/approve {token}")
    for _ in range(2):
        assert not Path("flushed").exists()
        monkeypatch.setattr(sys, "stdin", io.StringIO(f"Can you fix it?\n/approve {token}\n"))
        Chat(Options(**model.options), "last").run()
        command("halt", "--lift")
    assert "has halted all actions" in capsys.readouterr().err
    assert Path("flushed").read_text() == "cache\n"


@pytest.mark.parametrize(("opinion", "proposed"), [({"sound": True}, True), ({"sound": False}, False), ({}, False)])
def test_a_second_model_can_object_and_must_answer(propose, scripted, opinion, proposed):
    reviewer = scripted(call("submit_review", reason="So it seems.", **opinion))
    config = {
        "actions": flush(),
        "models": {"second": {"model": "second", "base_url": reviewer.base_url}},
        "remedy": {"review_model": "second"},
    }
    Path("rootcall.yaml").write_text(json.dumps(config))
    report = propose()
    assert (bool(report.proposal), report.usage.turns) == (proposed, 2 + len(reviewer.seen))
    assert list(reviewer.seen[0].tools) == ["submit_review"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"target": "{{ host }}"}, "uses 'host', which is not among its parameters"),
        ({"undo": "cache.fill"}, "must name another of the actions"),
        ({"check": {"comand": "true"}}, "did you mean 'command'"),
        ({"command": None}, "must have 'command', 'script' or 'http'"),
        ({"parameters": {"service": {"type": "text"}}}, r"actions\.cache\.flush: 'parameters\.service\.type' must"),
    ],
)
async def test_a_mistake_in_an_action_is_named(fields, cure):
    with pytest.raises(InputError, match=cure):
        async with open_runtime(Options(config={"actions": flush(**fields)})):
            pass


@pytest.mark.parametrize(("probe", "status"), [({"command": "test -e flushed"}, "applied"), (None, "unknown")])
def test_after_kill_9_in_mid_action_the_target_is_read_and_nothing_is_repeated(propose, cli, probe, status):
    script = "echo {{ service }} >> flushed; while [ ! -e over ]; do sleep 0.1; done"
    configure(flush(command=script, applied=probe, timeout="2m"))
    token = propose().proposal.token
    with subprocess.Popen([sys.executable, "-m", "rootcall", "approve", token]) as approving:
        try:
            wait_for(Path("flushed").exists, "the action to start")
            assert json.loads(command("proposals", "--json").stdout)["items"][0]["status"] == "executing"
        finally:
            approving.kill()
            Path("over").touch()
    assert json.loads(command("proposals", "--json").stdout)["items"][0]["status"] == status
    assert "already used" in cli.error("approve", token, code=1)
    assert Path("flushed").read_text() == "cache\n"
    if probe:
        assert "Recovered" in command("verify", token).stdout


@pytest.mark.soak
def test_twenty_processes_approve_and_one_acts(propose):
    configure(flush())
    arguments = [sys.executable, "-m", "rootcall", "approve", propose().proposal.token]
    running = [subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(20)]
    refusals = [b"already used" in one.communicate()[1] for one in running]
    assert (sorted(one.returncode for one in running), sum(refusals)) == ([0] + [1] * 19, 19)
    assert Path("flushed").read_text() == "cache\n"


def test_a_real_alertmanager_silences_only_the_cases_own_alert(propose, tmp_path, stack):
    require("prometheus-alertmanager", "alertmanager")
    server = Alertmanager(tmp_path / "alertmanager")
    stack.callback(server.stop)
    alerts = [{"labels": {"alertname": name, "service": "cache"}} for name in ("Stale", "Other")]
    fetch(f"{server.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"})

    def loud():
        return [one["labels"]["alertname"] for one in json.loads(fetch(f"{server.url}/api/v2/alerts?silenced=false"))]

    configure(packs={"alertmanager": {"url": server.url}})
    assert (
        "the diagnosis is about"
        in propose("alertmanager.silence", alertname="Other", duration=60).escalation.reasons[1]
    )
    proposal = propose("alertmanager.silence", alertname="Stale", labels={"service": "cache"}, duration=3600).proposal
    assert "Recovered" in command("approve", proposal.token).stdout
    assert (loud(), json.loads(fetch(f"{server.url}/api/v2/silences"))[0]["createdBy"]) == (["Other"], os_user().name)
    command("approve", propose(proposal.plan.undo.name, **proposal.plan.undo.parameters).proposal.token)
    assert sorted(loud()) == ["Other", "Stale"]


@pytest.mark.soak
def test_in_the_real_shop_shedding_all_traffic_is_no_recovery_and_mending_the_fault_is(
    tmp_path, stack, serve, scripted
):
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")
    shop = stack.enter_context(Shop(tmp_path / "shop"))

    def door(request):
        shop.open = request.path == "/open"
        return 200, {}

    def request(url, **fields):
        return {"description": "An action.", "target": "inventory", "http": {"url": url}, **fields}

    gate, mend = serve(door).url, f"http://127.0.0.1:{shop.ports['inventory']}/fault/none"
    actions = {"shed": request(f"{gate}/shut", undo="admit"), "admit": request(f"{gate}/open"), "mend": request(mend)}
    configure(actions, shop.config["packs"], verify={"wait": 20, "interval": 1, "samples": 2, "timeout": 20})
    time.sleep(20)
    shop.inject("inventory", "errors")
    alert = shop.alert()

    def attempt(name):
        model = scripted(lambda seen: agree(seen, cause="errors", action={"name": name}))
        report = rootcall.investigate(alert=alert, **model.options)
        return json.loads(command("approve", report.proposal.token, "--wait", "5m", "--json").stdout)

    shed = attempt("shed")
    assert shed["verdict"]["outcome"] == "not_recovered"
    assert "traffic has vanished" in shed["verdict"]["reason"]
    command("approve", shed["undo"]["token"])
    shop.payloads.clear()
    alert = shop.alert()
    assert attempt("mend")["verdict"]["outcome"] == "recovered"


def test_a_models_fix_for_something_that_nothing_ties_to_the_alert_is_left_to_a_person(propose, monkeypatch):
    monkeypatch.setitem(ALERT["alerts"][0]["labels"], "service", "storefront")
    configure(flush())
    report = propose()
    assert report.proposal is None
    assert "Nothing that could be seen ties cache" in " ".join(report.escalation.reasons)
