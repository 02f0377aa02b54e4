"""One service of the shop: `python -m lab.service NAME PORTS FOLDER`.

It reports as a real one would: OpenTelemetry's HTTP metrics, JSON logs, and a span for each request and call.
"""

import hashlib
import http.client
import json
import random
import secrets
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest

CALLS = {
    "frontend": ["catalog", "checkout"],
    "checkout": ["inventory", "payment"],
    "catalog": ["inventory"],
    "inventory": [],
    "payment": [],
}
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5)
BURN_SECONDS = 0.3  # of CPU for each request; a fixed amount of work is too quick to alert on a fast processor
LEAK_LIMIT = 300  # blocks of a mebibyte, so that the lab cannot exhaust its host

SERVED = Histogram("http_server_request_duration_seconds", "Requests.", ["http_response_status_code"], buckets=BUCKETS)
CALLED = Histogram("http_client_request_duration_seconds", "Calls.", ["server_address", "error_type"], buckets=BUCKETS)


class Service:
    def __init__(self, name, ports, folder):
        self.name, self.ports, self.fault, self.leaked = name, ports, "none", []
        self.writing = threading.Lock()
        self.logs = (folder / f"{name}.logs.jsonl").open("a", buffering=1)
        self.spans = (folder / f"{name}.traces.csv").open("a", buffering=1)
        self.spans.write("trace_id,span_id,parent_id,service,operation,start_us,duration_us,error\n")

    def handle(self, trace, parent):
        span, began = secrets.token_hex(8), time.time()
        self.log(trace, span, "info", "request received")
        status = self.work(trace, span)
        for callee in CALLS[self.name]:
            if status == 200 and (error := self.call(callee, trace, span)):
                self.log(trace, span, "error", f"call to {callee} failed", error=error)
                status = 502
        if status == 200:
            self.log(trace, span, "info", "request served", ms=round((time.time() - began) * 1e3))
        SERVED.labels(status).observe(time.time() - began)
        self.record(trace, span, parent, "GET /", began, status != 200)
        return status

    def work(self, trace, span):
        time.sleep(random.lognormvariate(-5, 0.4))
        # Like any service, a healthy one has its warnings and the odd error that it recovers from.
        if random.random() < 0.05:
            self.log(trace, span, "warn", "cache miss", key=secrets.token_hex(3))
        if random.random() < 0.005:
            self.log(trace, span, "error", "stale connection, retrying")
        if self.fault == "latency":
            time.sleep(random.uniform(0.35, 0.45))
        elif self.fault == "cpu":
            done = time.thread_time() + BURN_SECONDS
            while time.thread_time() < done:
                hashlib.pbkdf2_hmac("sha256", b"burn", b"salt", 20_000)
        elif self.fault == "memory":
            if len(self.leaked) < LEAK_LIMIT:
                self.leaked += [b"x" * 2**20 for _ in range(4)]
            time.sleep(len(self.leaked) * 0.0015)  # as a collector's pauses would grow
        elif self.fault == "errors" and random.random() < 0.6:
            self.log(trace, span, "error", "cannot write to the ledger", error="pool exhausted")
            return 500
        elif self.fault == "silent":  # it answers as ever, so only its log shows that the work was lost
            self.log(trace, span, "error", "cannot queue the order", error="the broker's certificate has expired")
        return 200

    def call(self, callee, trace, parent):
        span, began = secrets.token_hex(8), time.time()
        connection = http.client.HTTPConnection("127.0.0.1", self.ports[callee], timeout=5)
        try:
            connection.request("GET", "/", headers={"traceparent": f"00-{trace}-{span}-01"})
            status = connection.getresponse().status
            error = "" if status == 200 else str(status)
        except (OSError, http.client.HTTPException) as failure:
            error = type(failure).__name__
        finally:
            connection.close()
        CALLED.labels(callee, error).observe(time.time() - began)
        self.record(trace, span, parent, f"GET {callee}", began, bool(error))
        return error

    def log(self, trace, span, level, message, **fields):
        text = json.dumps({"level": level, "msg": message, **fields})
        line = {"time": time.time(), "service": self.name, "message": text, "trace_id": trace, "span_id": span}
        with self.writing:
            self.logs.write(json.dumps(line) + "\n")

    def record(self, trace, span, parent, operation, began, failed):
        timing = f"{began * 1e6:.0f},{(time.time() - began) * 1e6:.0f}"
        with self.writing:
            self.spans.write(f"{trace},{span},{parent},{self.name},{operation},{timing},{int(failed)}\n")


def serve(service):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 200, b""
            if self.path == "/metrics":
                body = generate_latest()
            elif self.path.startswith("/fault/"):
                service.fault, service.leaked = self.path.rpartition("/")[2], []
            else:
                _, trace, parent, _ = self.headers.get("traceparent", f"00-{secrets.token_hex(16)}--01").split("-")
                status = service.handle(trace, parent)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", service.ports[service.name]), Handler).serve_forever()


if __name__ == "__main__":
    serve(Service(sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3])))
