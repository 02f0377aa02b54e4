"""`rootcall serve` and `rootcall worker`, each in a process of its own."""

import json
import os
import re
import signal
import sys
import time
from datetime import UTC, datetime

import httpx2

from lab.servers import Process, free_port, wait_for
from tests.support.forked import Forked

TOKEN = "the-admin-token-of-the-tests"


class _ForkedProcess(Process):
    def __init__(self, arguments, log, environment):
        log.touch()
        self.log, self.child = log, Forked(arguments, environment, os.devnull, log, log)


class Served:
    """Its verbs call the API as an admin, or with `token`, and check the status if they are given a `code`."""

    def __init__(
        self,
        folder,
        config=None,
        *flags,
        command="serve",
        environment=None,
        port=None,
        ready=True,
        name=None,
        forked=False,
    ):
        """Processes that are given one `name` share a configuration file, and so carry on with each other's fixes."""
        self.port = port or free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / f"{command}-{self.port}.log"
        path = folder / f"{name or f'{command}-{self.port}'}.yaml"
        if not (name and path.exists()):
            path.write_text(json.dumps(config or {}))
        self._forked = forked
        self._arguments = [command, "--port", self.port, "--config", path, *flags]
        self._environment = os.environ | {"ROOTCALL_TOKEN": TOKEN} | (environment or {})
        self.client = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        self.start(ready=ready)

    def start(self, *, ready=True):
        if self._forked:
            self.process = _ForkedProcess(self._arguments, self.log, self._environment)
        else:
            self.process = Process(
                [sys.executable, "-m", "rootcall", *self._arguments], self.log, env=self._environment
            )
        if ready:
            self.wait_until_up()

    def wait_until_up(self):
        self.process.wait_until_up(f"{self.url}/readyz")

    def kill(self):
        self.process.stop()

    def terminate(self):
        self.process.child.send_signal(signal.SIGTERM)
        return self.process.child.wait(60)

    def close(self):
        self.client.close()
        self.kill()
        assert not re.search("Traceback|py.warnings|called on the event loop", self.log.read_text()), (
            self.log.read_text()[-5000:]
        )

    def request(self, method, path, body=None, *, token=TOKEN, code=None, headers=None, **options):
        path = path if path.startswith("/") else f"/api/v1/{path}"
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        reply = self.client.request(method, path, json=body, headers=headers, **options)
        assert reply.status_code == code if code else reply.status_code != 500, (reply.status_code, reply.text)
        return reply

    def get(self, path, *, code=200, **options):
        return self.request("GET", path, code=code, **options).json()

    def post(self, path, body=None, **options):
        reply = self.request("POST", path, body, **options)
        assert "code" in options or reply.is_success, (reply.status_code, reply.text)
        return reply.json()

    def token(self, name, role, *namespaces):
        return self.post("tokens", {"name": name, "role": role, "namespaces": namespaces or None})["token"]

    def sign_in(self, page, token=TOKEN, path="/"):
        """Signs a browser in, and opens a page."""
        page.request.get(f"{self.url}/login?token={token}", max_redirects=0)
        page.goto(self.url + path)

    def alert(self, *arguments, **options):
        """Sends a webhook as Alertmanager does, and returns its case's id."""
        return self.post("webhooks/alertmanager", webhook(*arguments, **options))["case"]

    def finished(self, case):
        found = self.get(f"cases/{case}?wait=100")
        assert found["status"] != "open", self.log.read_text()[-3000:]
        return found

    def when(self, case, condition):
        """The case, once `condition` holds of it."""
        return wait_for(lambda: condition(found := self.get(f"cases/{case}")) and found, f"a change in case {case}")

    def events(self, case, **options):
        text = self.request("GET", f"cases/{case}/events", code=200, **options).text
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]


def webhook(name="Slow", *, status="firing", began=None, members=1, group=None, **labels):
    started = datetime.fromtimestamp(time.time() - 30 if began is None else began, UTC).isoformat()
    own = [{"instance": f"i{number}"} if members > 1 else {} for number in range(members)]
    alerts = [{"status": status, "labels": {"alertname": name} | labels | one, "startsAt": started} for one in own]
    key = group or json.dumps([name, labels])
    return {"version": "4", "status": status, "groupKey": key, "truncatedAlerts": 0, "alerts": alerts}
