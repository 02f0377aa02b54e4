import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from lab.postgres import Postgres
from lab.servers import wait_for
from tests.support.models import agree, call
from tests.support.served import webhook

pytestmark = pytest.mark.servers
TURNS = 3
# Every case's fix is approved by policy. It takes a while, so that some kills fall in the middle of one.
NOTING = {
    "actions": {
        "note": {
            "description": "Write a name down.",
            "parameters": {"name": {"type": "string"}},
            "target": "{{ name }}",
            "script": "echo {{ name }} >> noted; sleep 0.4",
            "applied": {"command": ["grep", "-qx", "{{ name }}", "noted"]},
            "check": {"command": ["true"]},
        }
    },
    "remedy": {
        "gates": "off",
        "policy": {"note": {"mode": "auto", "names": "*", "per_hour": 10_000}},
        "verify": {"wait": 0, "interval": 0.1, "samples": 1, "timeout": 0.1},
    },
}


def three_turns(seen):
    time.sleep(0.05)
    asked = sum(message["role"] == "assistant" for message in seen.body["messages"])
    fix = {"name": "note", "parameters": {"name": "storm" + seen.first.split("Storm")[1].split()[0]}}
    return [call("survey"), call("peek", namespace="shop"), agree(seen, action=fix)][asked]


def turns_asked(model):
    """How often each case's each turn was asked for."""
    return Counter((seen.first.split("Storm")[1].split()[0], len(seen.body["messages"])) for seen in model.seen)


def survive(served, shop, scripted, monkeypatch, stack, kind, cases, kills):
    """Kills a server or a worker at random moments while cases come in; on PostgreSQL, the database too."""
    database = None
    if kind == "postgresql":
        stack.callback((database := Postgres()).stop)
        monkeypatch.setenv("ROOTCALL_DATABASE_URL", database.url())
    model, chance, at_once = scripted(three_turns), random.Random(5), 2
    config = shop | {"server": {"share_within": 0, "concurrency": at_once, "takeover": 30, "rate": 1000}}
    config |= NOTING
    server = served(config, *model.flags, name="shared")
    workers = range(3 if kills > 5 else 1)
    processes = [server, *(served(config, *model.flags, command="worker", ready=False, name="shared") for _ in workers)]
    allowed = threading.Semaphore(0)

    def send(number):
        """Twice, and until it is accepted, as a pair of Alertmanagers would."""
        allowed.acquire()
        payload = webhook(f"Storm{number}", service="frontend")

        def accepted():
            try:
                reply = server.request("POST", "webhooks/alertmanager", payload)
            except httpx2.TransportError:
                return None
            return reply.status_code == 202 and reply.json()["case"]

        return {wait_for(accepted, "a webhook to be accepted", 300) for _ in range(2)}

    with ThreadPoolExecutor(8) as pool:
        sent = pool.map(send, range(cases))
        try:
            for kill in range(kills):
                before = len(model.seen)
                allowed.release(cases // kills)
                wait_for(lambda before=before: len(model.seen) > before, "some work to be under way", 300)
                time.sleep(chance.uniform(0, 0.3))
                (victim := chance.choice(processes)).kill()
                victim.start(ready=False)
                if database and kill == kills // 2:
                    database.crash()
                    database.start()
        finally:
            allowed.release(cases)
        accepted = list(sent)
    server.wait_until_up()

    assert all(len(answers) == 1 for answers in accepted)
    wait_for(lambda: not server.get("cases?status=open")["items"], "every case to end", 600)
    listed = server.get("cases?limit=1000")["items"]
    assert sorted(one["id"] for one in listed) == sorted(case for (case,) in accepted)
    for one in listed:
        case = server.get(f"cases/{one['id']}")
        assert (case["status"], case["diagnosis"]["author"]) == ("done", "model")
        kinds = Counter(event["kind"] for event in server.events(one["id"]))
        assert (kinds["opened"], kinds["triaged"], kinds["closed"]) == (1, 1, 1)
    asked = turns_asked(model)
    order = [(seen.first.split("Storm")[1].split()[0], len(seen.body["messages"])) for seen in model.seen]
    for name in {name for name, _ in order}:  # only the latest turn is ever asked again
        lengths = [length for one, length in order if one == name]
        assert lengths == sorted(lengths)
    repeated = asked.total() - len(asked)
    assert len(asked) == cases * TURNS
    assert repeated <= at_once * (kills + len(processes) * bool(database))

    def fixes():
        return server.get("proposals?limit=1000")["items"]

    wait_for(lambda: all(fix["verdict"] for fix in fixes()), "every fix to have a verdict", 600)
    noted = Counter((server.log.parent / "noted").read_text().split())
    assert sorted(fix["case"] for fix in fixes()) == sorted(one["id"] for one in listed)
    assert set(noted.values()) == {1}
    assert {fix["parameters"]["name"] for fix in fixes() if fix["status"] == "applied"} <= set(noted)
    interrupted = sum("did not finish" in fix["result"] for fix in fixes())
    assert interrupted or kills < 100
    print(f"{kind}: {cases} cases, {kills} kills, {repeated} of {len(asked)} model calls repeated")
    print(f"{interrupted} of {len(fixes())} fixes were interrupted, and none was repeated")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_nothing_is_lost_or_doubled_when_processes_are_killed(served, shop, scripted, monkeypatch, stack, kind):
    survive(served, shop, scripted, monkeypatch, stack, kind, cases=9, kills=3)


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_hundred_kills_on_each_store(served, shop, scripted, monkeypatch, stack, kind):
    survive(served, shop, scripted, monkeypatch, stack, kind, cases=200, kills=100)


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGTERM], ids=["frozen", "told to stop"])
def test_another_worker_takes_over_in_the_middle_of_a_run(served, shop, scripted, tmp_path, how):
    moved = threading.Event()
    model = scripted(call("survey"), lambda seen: moved.wait(120) and agree(seen), agree)
    config = shop | {"server": {"takeover": 2, "grace": 0}}
    first = served(config, *model.flags)
    case = first.alert(service="frontend")
    wait_for(lambda: len(model.seen) == 2, "the second turn")
    second = served(config, *model.flags)
    first.process.child.send_signal(how)
    assert second.finished(case)["diagnosis"]["author"] == "model"
    assert (len(model.seen), model.seen[2].body["messages"]) == (3, model.seen[1].body["messages"])
    moved.set()
    first.process.child.send_signal(signal.SIGCONT)
    assert (first.terminate() if how == signal.SIGSTOP else first.process.child.wait(60)) == 0
    assert [event["kind"] for event in second.events(case)].count("closed") == 1
    assert 'rootcall_job_seconds_count{kind="consult"} 1' in second.request("GET", "/metrics", token=None).text
