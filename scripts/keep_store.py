"""Keeps what this version stores, for every later one to open: `python -m scripts.keep_store NAME`.

It works made-up cases, and writes the store, an exported bundle and all that it read back from them to
tests/release/kept/NAME. Run it for each release that stores something new; never edit what is there.
With `--in-flight`, the server is killed while work is queued, paused and executing.
"""

import getpass
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from contextlib import chdir, closing
from importlib.util import find_spec
from pathlib import Path

from lab.servers import wait_for
from tests.support.bundles import Incident
from tests.support.http import Server
from tests.support.models import ScriptedModel, agree, call, submit

KEPT = Path(__file__).parents[1] / "tests/release/kept"
RUNBOOK = "# The mail queue is long\n\nWhen queue_depth grows on mailer, flush the queue.\n"


def rootcall(*arguments):
    return subprocess.check_output([sys.executable, "-m", "rootcall", *map(str, arguments)], text=True)


def by_command(kept):
    """A model's investigation with the scratchpad, a question, and an export. Returns commands that read them."""
    incident = Incident(points=30).slow("payment", "checkout", "frontend").traced(own="payment", requests=24)
    bundle = incident.write(Path("incident"))
    steps = call("series_range", component="payment"), call("python_repl", code="kept = 41\nkept + 1"), agree
    with closing(ScriptedModel(*steps)) as model:
        case = json.loads(rootcall("investigate", "--bundle", bundle, *model.flags, "--json"))["case"]
    with closing(ScriptedModel("Payment is slow.")) as model:
        rootcall("ask", "What is slow?", "--bundle", bundle, *model.flags)
    rootcall("export", case, kept / "bundle")
    return [["cases"]]


def by_server():
    """A watcher's case, an alert's, fixes, feedback, a token and deliveries. Returns what the API says of them."""
    from tests.support.served import Served

    def prometheus(request):
        series = {"metric": {"service": "mailer"}, "value": [time.time(), "500"]}
        found = {"resultType": "vector", "result": [series]} if request.route.endswith("/query") else None
        return 200, {"status": "success", "data": found}

    def step(seen):
        if "submit_diagnosis" not in seen.tools:
            return "The queue is long."
        if "prom_query_0" not in seen.all:
            return call("prom_query", query="queue_depth")
        action = {"name": "queue.flush", "parameters": {"service": "mailer"}}
        return submit("mailer", facts=[("mailer is at 500", seen.evidence, "mailer")], action=action)

    Path("runbooks").mkdir()
    Path("runbooks/queue.md").write_text(RUNBOOK)
    flush = {"description": "Flush a queue.", "target": "{{ service }}", "command": ["echo", "{{ service }}"]}
    with closing(Server(prometheus)) as metrics, closing(ScriptedModel(step)) as model:
        watch = {"queues": [{"name": "depth", "query": "queue_depth", "warning": 100}]}
        config = {
            "packs": {
                "prometheus": {"url": metrics.url, "watch": watch, "discover": False},
                "webhook": {"send": {"trail": {"url": metrics.url, "secret": "a-dummy-that-signs-nothing"}}},
            },
            "models": {"scripted": {"model": "scripted", "base_url": model.base_url}},
            "actions": {"queue.flush": flush | {"check": {"command": ["true"]}}},
            "remedy": {"gates": "off", "verify": {"wait": 0, "interval": 0.1, "timeout": 3}},
            "knowledge": {"folders": ["runbooks"]},
            "watch": {"interval": 1, "gather": 1},
            "watchers": ["queues"],
            "schedules": {"round": {"cron": "0 0 1 1 *"}},
        }
        with closing(Served(Path.cwd(), config)) as served:
            served.finished(
                wait_for(
                    lambda: [one["case"] for one in served.get("notifications")["items"] if one["case"]], "a watcher"
                )[0]
            )
            served.finished(served.alert("QueueLong", service="mailer"))
            served.post("schedules/round/run")
            for decision in ("reject", "approve"):
                asked = {"text": f"mailer queue_depth, to {decision}", "model": "scripted", "destinations": ["trail"]}
                case = served.finished(served.post("cases", asked)["id"])
                token = case["proposal"]["token"]
                served.post(f"proposals/{token}/{decision}")
            wait_for(lambda: served.get(f"proposals/{token}")["verdict"], "the verdict")
            served.post(f"cases/{case['id']}/chat", {"question": "How long?", "model": "scripted", "wait": True})
            served.post(f"cases/{case['id']}/feedback", {"right": False, "component": "relay", "cause": "stuck"})
            served.post(f"cases/{case['id']}/feedback", {"right": True, "note": "Flushing cured it."})
            served.token("val", "viewer", "shop")
            wait_for(lambda: served.get("schedules")["items"][0]["runs"], "the schedule's run")
            wait_for(lambda: all(one["status"] != "open" for one in served.get("cases")["items"]), "the last case")
            cases = [f"cases/{one['id']}{part}" for one in served.get("cases")["items"] for part in ("", "/evidence")]
            seen = {path: served.get(path) for path in ("notifications", "proposals", "tokens", *cases)}
            served.terminate()
    return seen


def in_flight(bundle):
    """Kills a server in the middle of every kind of work. Returns what the API says of it afterwards."""
    from tests.support.served import Served

    over = threading.Event()

    def step(seen):
        if "to fix" in seen.first:
            return agree(seen, action={"name": "pool.reset", "parameters": {}})
        if "to pause" in seen.first:
            return call("series_range", component="payment")
        return call("python_repl", code="1 + 1") if len(seen.body["messages"]) < 3 else over.wait(60) and "Late."

    with closing(Server(lambda _: (503, {}))) as chat, closing(ScriptedModel(step)) as model:
        config = in_flight_config(bundle, chat.url, "echo ran >> ran; sleep 30")
        with closing(Served(Path.cwd(), config, *model.flags, port=8080)) as served:

            def start(text):
                return served.post("cases", {"text": f"payment is slow, {text}"})["id"]

            fixed, undecided = (served.finished(start(text)) for text in ("to fix", "to fix later"))
            served.post(f"proposals/{fixed['proposal']['token']}/approve")
            wait_for(Path("ran").exists, "the action")
            served.when(start("to pause"), lambda case: case["approvals"])
            served.when(start("to interrupt"), lambda case: case["usage"]["turns"])
            served.when(start("to queue for the model"), lambda case: case["diagnosis"])
            served.post(f"cases/{undecided['id']}/chat", {"question": "Since when?"})
        over.set()
        with closing(Served(Path.cwd(), config, *model.flags, "--no-worker", port=8081)) as served:
            served.post("cases", {"text": "payment is slow, to queue for triage"})
            cases = [f"cases/{one['id']}{part}" for one in served.get("cases")["items"] for part in ("", "/evidence")]
            return {path: served.get(path) for path in ("proposals", *cases)}


def in_flight_config(bundle, chat, command):
    reset = {"description": "Reset the pool.", "script": command, "applied": {"command": "test -e ran"}}
    return {
        "packs": {"bundle": {"path": str(bundle)}, "webhook": {"send": {"chat": {"url": chat, "secret": "a-dummy"}}}},
        "tools": {"policy": {"series_range": "ask"}},
        "actions": {"pool.reset": reset | {"check": {"command": ["true"]}}},
        "remedy": {"gates": "off", "verify": {"wait": 0, "interval": 0.1, "timeout": 1}},
        "knowledge": {"memory": False},
        "server": {"concurrency": 1},
    }


def dump(path, scrubbed):
    """Its keys become zeros, so that it holds no secret."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("UPDATE settings SET value = printf('%064d', 0) WHERE length(value) = 64")
        for (blob,) in db.execute("SELECT data FROM evidence WHERE data IS NOT NULL"):
            assert str(Path.cwd()).encode() not in zlib.decompress(blob), "evidence names this machine"
        return "".join(f"{scrubbed(line)}\n" for line in db.iterdump())


def main(name, *flags):
    (kept := KEPT / name).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        own = {
            folder: "/etc/rootcall",
            f"{socket.gethostname()}-": "host-",
            f"{socket.gethostname()} pid": "host pid",
            f'"{getpass.getuser()}"': '"someone"',
        }

        def scrubbed(text):
            for ours, neutral in own.items():
                text = text.replace(ours, neutral)
            return text

        for variable in [one for one in os.environ if one.startswith(("ROOTCALL_", "KUBE"))]:
            del os.environ[variable]
        os.environ |= {"ROOTCALL_HOME": folder, "XDG_CONFIG_HOME": folder}
        commands = by_command(kept)
        if "--in-flight" in flags:
            api = in_flight(Path("incident").absolute())
        else:
            api = by_server() if find_spec("rootcall.server") else {}
        for case in json.loads(rootcall("cases", "--json"))["items"]:
            commands.append(["show", case["case"]])
            commands += [
                ["show", case["case"], one["id"]]
                for one in json.loads(rootcall(*commands[-1], "--json")).get("evidence", ())
            ]
        seen = {"commands": {" ".join(one): json.loads(rootcall(*one, "--json")) for one in commands}, "api": api}
        (kept / "store.sql").write_text(dump("rootcall.db", scrubbed))
        (kept / "seen.json").write_text(scrubbed(json.dumps(seen)))


if __name__ == "__main__":
    main(*sys.argv[1:])
