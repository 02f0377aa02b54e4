"""Runs a stack under load, breaks it one way after another, and saves what its owners would have had."""

import contextlib
import csv
import gzip
import itertools
import json
import shutil
import socket
import sys
import tempfile
import threading
import time
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab.servers import Alertmanager, Prometheus, fetch, wait_for
from lab.stack.base import APPLICATION, HOST, INSTALLED, PYTHON, run, unverified_tls

REQUESTS_PER_SECOND = 5
COLUMNS = ("case", "start", "end", "component", "must_mention", "cause")
# In seconds.
WARM_UP = 30  # for the first requests' imports and connections
HEALTHY = 50
FAULT = 25
AFTER_ALERT = 10  # a fault lasts at least this much longer than its alert took
PATIENCE = 60  # for an alert to fire, or to resolve


class Webhooks(ThreadingHTTPServer):
    """Keeps what Alertmanager sends."""

    def __init__(self):
        received = self.received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__((HOST, 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def first_since(self, start):
        for webhook in list(self.received):
            fired = min(datetime.fromisoformat(alert["startsAt"]) for alert in webhook["alerts"])
            if webhook["status"] == "firing" and fired.timestamp() >= start:
                return webhook
        return None


@contextlib.contextmanager
def visitors(stack):
    """Asks for the stack's pages at a steady rate, however slowly they come."""
    done = threading.Event()
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=unverified_tls())
    opener = urllib.request.build_opener(*handlers)

    def visit(page):
        with contextlib.suppress(OSError, HTTPException), opener.open(stack.url + page, timeout=10) as reply:
            reply.read()

    def arrive():
        for page in itertools.cycle(stack.PAGES):
            if done.wait(1 / REQUESTS_PER_SECOND):
                return
            threading.Thread(target=visit, args=(page,), daemon=True).start()

    threading.Thread(target=arrive, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Recorder:
    def __init__(self, stack, output):
        self.stack, self.output, self.rows = stack, output, []
        (output / "alerts").mkdir(parents=True)
        self.webhooks = stack.enter_context(Webhooks())
        stack.callback(self.webhooks.shutdown)
        alertmanager = Alertmanager(stack.folder / "alertmanager", f"http://{HOST}:{self.webhooks.server_port}")
        stack.callback(alertmanager.stop)
        rules = [
            {
                "alert": name,
                "expr": query,
                "for": "4s",
                "labels": {"severity": "page"},
                "annotations": {"summary": text},
            }
            for name, (query, text) in stack.alerts.items()
        ]
        (output / "rules.yml").write_text(json.dumps({"groups": [{"name": "symptoms", "rules": rules}]}, indent=1))
        config = {
            "global": {"scrape_interval": "2s", "scrape_timeout": "2s", "evaluation_interval": "2s"},
            "rule_files": [str(output.resolve() / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
            "scrape_configs": list(stack.jobs.values()),
        }
        self.prometheus = Prometheus(stack.folder / "prometheus", config, flags=["--web.enable-admin-api"])
        stack.callback(self.prometheus.stop)

    def _api(self, path, data=None):
        return json.loads(fetch(f"{self.prometheus.url}/api/v1/{path}", data))["data"]

    def _troubles(self):
        targets = self._api("targets")["activeTargets"]
        down = [f"{target['scrapePool']}: {target['lastError']}" for target in targets if target["health"] != "up"]
        firing = [alert["labels"]["alertname"] for alert in self._api("alerts")["alerts"]]
        return down + firing if targets else ["no targets"]

    def _await_health(self):
        give_up = time.monotonic() + PATIENCE
        while troubles := self._troubles():
            if time.monotonic() > give_up:
                raise TimeoutError(f"the stack is not healthy: {'; '.join(troubles)}")
            time.sleep(1)

    def healthy(self, case, description):
        """Labels a window that starts as soon as no alert is firing, unless another fires."""
        self._await_health()
        start = time.time()
        time.sleep(HEALTHY)
        if not self.webhooks.first_since(start):
            self.rows.append((case, stamp(start), stamp(time.time()), "", "", description))

    def warm_up(self):
        self._await_health()
        time.sleep(WARM_UP)
        self.metadata = self._api("metadata")

    def inject(self, fault):
        """Records one fault, and returns the name of its alert. A fault that fires none is not labelled.

        One with no component is harmless, and is labelled whether or not an alert fires.
        """
        self._await_health()
        start, webhook = time.time(), None
        patience = PATIENCE if fault.component else AFTER_ALERT
        with fault.applied(self.stack):
            with contextlib.suppress(TimeoutError):
                webhook = wait_for(lambda: self.webhooks.first_since(start), "an alert", patience)
            time.sleep(max(AFTER_ALERT, start + FAULT - time.time()))
            end = time.time()
            self.metadata |= self._api("metadata")
        if webhook or not fault.component:
            self.rows.append((fault.name, stamp(start), stamp(end), fault.component, fault.must_mention, fault.cause))
        if webhook:
            (self.output / "alerts" / f"{fault.name}.json").write_text(json.dumps(webhook, indent=1))
        return webhook and webhook["groupLabels"]["alertname"]

    def save(self):
        snapshot = self._api("admin/tsdb/snapshot", b"")["name"]
        shutil.copytree(self.stack.folder / "prometheus/data/snapshots" / snapshot, self.output / "tsdb")
        (self.output / "metadata.json").write_text(json.dumps({"status": "success", "data": self.metadata}))
        with (self.output / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([COLUMNS, *self.rows])
        if changes := self.stack.changes:
            (self.output / "changes.jsonl").write_text("".join(f"{json.dumps(change)}\n" for change in changes))
        places = self._private_places()
        for log in self.stack.logs.rglob("*.log"):
            text = log.read_text(errors="replace")
            for place, substitute in places.items():
                text = text.replace(place, substitute)
            saved = self.output / "logs" / f"{log.relative_to(self.stack.logs)}.gz"
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(gzip.compress(text.encode(), mtime=0))

    def _private_places(self):
        """This machine's paths and name, each with what stands for it in the saved logs."""
        return {
            **{str(folder): substitute for folder, substitute in self.stack.places.items()},
            str(INSTALLED): "/opt",
            str(INSTALLED.parent): "/opt",
            str(APPLICATION.parent): "/app",
            run(PYTHON, "-c", "import sys; print(sys.base_prefix, end='')") + "/lib/python": "/usr/lib/python",
            f'"{socket.gethostname()}"': '"lab"',
        }


def record(kind, output, only=()):
    """Records a stack into the new folder `output`. Returns the faults that fired no alert."""
    silent = []
    with tempfile.TemporaryDirectory(prefix="rootcall-stack-") as folder, kind(Path(folder)) as stack:
        stack.folder.chmod(0o755)  # some servers give up root
        stack.build()
        stack.enter_context(visitors(stack))
        recorder = Recorder(stack, output)
        recorder.warm_up()
        try:
            recorder.healthy("healthy", "Healthy")
            for number, fault in enumerate(fault for fault in kind.faults() if not only or fault.name in only):
                time.sleep(kind.GAP if number else 0)
                alert = recorder.inject(fault)
                print(f"{fault.name}: {alert or 'no alert fired'}", file=sys.stderr, flush=True)
                silent += [] if alert or not fault.component else [fault.name]
            recorder.healthy("recovered", "Healthy, just after the last fault")
        finally:
            recorder.save()
    return silent
