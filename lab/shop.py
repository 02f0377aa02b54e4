"""Starts the shop, its load and its monitoring, and breaks it on request."""

import contextlib
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from lab.servers import Alertmanager, Process, Prometheus, fetch, free_port, wait_for

SERVICES = ("frontend", "checkout", "catalog", "inventory", "payment")
FAULTS = ("latency", "errors", "cpu", "memory", "dead")
REQUESTS_PER_SECOND = 6
MOST_IN_FLIGHT = 8

_SERVED = 'http_server_request_duration_seconds_%s{service="frontend"%s}'
_ALL = _SERVED % ("count", "")
_FAILED = _SERVED % ("count", ',http_response_status_code=~"5.."')
# Only the frontend has alerts, as in a team that pages on what its users feel.
RULES = [
    {
        "alert": "HighLatency",
        "expr": f"histogram_quantile(0.95, sum by (le, service) (rate({_SERVED % ('bucket', '')}[5s]))) > 0.25",
        "annotations": {"summary": "The shop's pages are slow."},
    },
    {
        "alert": "HighErrorRate",
        "expr": f"sum by (service) (rate({_FAILED}[5s])) / sum by (service) (rate({_ALL}[5s])) > 0.1",
        "annotations": {"summary": "The shop's pages are failing."},
    },
]


class Shop(contextlib.ExitStack):
    """Everything stops when the `with` block ends."""

    def __init__(self, folder, *, pending="8s"):
        super().__init__()
        self.folder, self.pending = Path(folder), pending
        self.ports = {name: free_port() for name in SERVICES}
        self.payloads, self._services = [], {}
        self.open = True
        """Whether customers come."""

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.alertmanager = Alertmanager(self.folder / "alertmanager", self._listen())
        self.callback(self.alertmanager.stop)
        self.callback(lambda: [process.stop() for process in self._services.values()])
        self._run(*SERVICES)
        rules = [rule | {"for": self.pending, "labels": {"severity": "page"}} for rule in RULES]
        (self.folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "shop", "rules": rules}]}))
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"service": name}} for name, port in self.ports.items()]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(self.folder.resolve() / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [self.alertmanager.address]}]}]},
            "scrape_configs": [{"job_name": "shop", "static_configs": targets}],
        }
        self.prometheus = Prometheus(self.folder / "prometheus", config)
        self.callback(self.prometheus.stop)
        self._load()
        wait_for(lambda: b'"service"' in fetch(f"{self.prometheus.url}/api/v1/query?query=up"), "the first scrape")

    @property
    def config(self):
        """A rootcall configuration that reads the shop's metrics, logs and traces."""
        files = {"logs": [str(self.folder / "*.logs.jsonl")], "traces": [str(self.folder / "*.traces.csv")]}
        return {"packs": {"prometheus": {"url": self.prometheus.url}, "files": files}}

    def inject(self, service, fault):
        self.payloads.clear()
        if fault == "dead":
            self._services.pop(service).stop()
        else:
            fetch(f"http://127.0.0.1:{self.ports[service]}/fault/{fault}")

    def heal(self):
        self._run(*(name for name in SERVICES if name not in self._services))
        for name in SERVICES:
            self.inject(name, "none")

    def alert(self):
        """Waits for Alertmanager's next webhook, and returns its payload."""
        return wait_for(lambda: next((one for one in self.payloads if one["status"] == "firing"), None), "an alert", 90)

    def _run(self, *names):
        for name in names:
            command = [sys.executable, "-m", "lab.service", name, json.dumps(self.ports), self.folder.resolve()]
            self._services[name] = Process(command, self.folder / f"{name}.log", cwd=Path(__file__).parent.parent)
        for name in names:
            self._services[name].wait_until_up(f"http://127.0.0.1:{self.ports[name]}/metrics")

    def _listen(self):
        payloads = self.payloads

        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Hook)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/"

    def _load(self):
        stop, room = threading.Event(), threading.Semaphore(MOST_IN_FLIGHT)
        pool = ThreadPoolExecutor(MOST_IN_FLIGHT)

        def visit():
            with contextlib.suppress(OSError):  # a failing shop is the point
                fetch(f"http://127.0.0.1:{self.ports['frontend']}/")
            room.release()

        def pace():
            while not stop.wait(1 / REQUESTS_PER_SECOND - time.time() % (1 / REQUESTS_PER_SECOND)):
                if self.open and room.acquire(blocking=False):
                    pool.submit(visit)

        pacer = threading.Thread(target=pace, daemon=True)
        pacer.start()
        self.callback(pool.shutdown)
        self.callback(pacer.join)
        self.callback(stop.set)
