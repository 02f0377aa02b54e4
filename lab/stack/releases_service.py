"""One instance of a service of the `releases` stack. LAB_SETTINGS gives its name, version, traits and callees' ports.

A trait is what one version does differently, for good or ill. No trait's name reaches a log or a metric.
"""

import contextlib
import hashlib
import http.client
import itertools
import json
import logging
import os
import random
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import prometheus_client as prometheus

# Each service's endpoints, with the calls that each makes.
ROUTES = {
    "web": {
        "/product": [("catalog", "/item")],
        "/search": [("search", "/query")],
        "/checkout": [("checkout", "/order")],
    },
    "search": {"/query": [("catalog", "/items")]},
    "catalog": {"/item": [("pricing", "/price")], "/items": [("pricing", "/price")]},
    "checkout": {"/order": [("pricing", "/quote"), ("payments", "/charge")]},
    "pricing": {"/price": [], "/quote": []},
    "payments": {"/charge": [("ledger", "/entries")]},
    "ledger": {"/entries": []},
}
# Teams instrument their services differently.
CLIENT_METRICS = {"web", "catalog", "checkout"}
VERSION_ON_REQUESTS = {"search", "catalog", "payments"}
JSON_LOGS = {"catalog", "checkout", "ledger"}
ACCESS_LOGS = {"web", "checkout", "pricing"}
ONE_CONNECTION = {"pricing", "ledger"}  # to a database, so that an instance serves about 16 requests a second
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
START_UP = 0.3  # seconds for which a restart refuses connections
LEAK_LIMIT = 50  # blocks of 3 MiB, so that the lab cannot exhaust its host

log = logging.getLogger("app")


class ReplyError(Exception):
    """Ends a request with a status other than 200."""

    def __init__(self, status):
        self.status = status


class JsonFormatter(logging.Formatter):
    def format(self, record):
        time = f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S')}.{int(record.msecs):03}Z"
        line = {"time": time, "level": record.levelname.lower(), "msg": record.getMessage()}
        return json.dumps(line | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


class Service:
    def __init__(self, name, version, traits, ports, shared):
        self.name, self.version, self.traits, self.shared = name, version, set(traits), Path(shared)
        self.ports = {callee: itertools.cycle(instances) for callee, instances in ports.items()}
        self.connection, self.cache = threading.Lock(), [b"x" * 2**23] if "bigger" in traits else []
        prometheus.disable_created_metrics()
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        prometheus.Info(f"{name}_build", "The running build.", registry=registry).info({"version": version})
        self.labels = {"version": version} if name in VERSION_ON_REQUESTS else {}
        labels, timed = ["endpoint", "status", *self.labels], {"buckets": BUCKETS, "registry": registry}
        self.requests = prometheus.Counter("http_requests", "Requests served.", labels, registry=registry)
        self.durations = prometheus.Histogram("http_request_duration_seconds", "Time to serve.", labels, **timed)
        self.calls = prometheus.Histogram(
            "http_client_request_duration_seconds", "Time of outgoing calls.", ["server_address", "status"], **timed
        )

    def respond(self, endpoint, query):
        began = time.monotonic()
        try:
            status, body = 200, self.handle(endpoint, query)
        except ReplyError as error:
            status, body = error.status, "{}"
        except Exception:
            log.exception("Exception on %s [GET]", endpoint)
            status, body = 500, "{}"
        seconds = time.monotonic() - began
        self.requests.labels(endpoint=endpoint, status=status, **self.labels).inc()
        self.durations.labels(endpoint=endpoint, status=status, **self.labels).observe(seconds)
        if self.name in ACCESS_LOGS:
            log.info("GET %s %d %dms", endpoint, status, seconds * 1000)
        return status, body

    def handle(self, endpoint, query):
        if "strict" in self.traits and "tenant" not in query:
            raise ReplyError(400)
        amount = int(query.get("quantity", 1))
        self.chatter()
        self.follow_shared_settings()
        self.work()
        if "exception" in self.traits and endpoint == next(iter(ROUTES[self.name])):
            amount -= query.get("promotion").discount
        if "silent" in self.traits and random.random() < 0.7:
            raise ReplyError(500)
        for callee, path in ROUTES[self.name][endpoint]:
            amount += self.fetch(callee, path)
        if "renamed" in self.traits:
            return json.dumps({"amount_cents": amount * 100})
        return json.dumps({"amount": f"{amount}.00" if "retyped" in self.traits else amount})

    def chatter(self):
        """Logs what a healthy service does, which includes warnings and the odd error that it recovers from."""
        if random.random() < 0.03:
            log.warning("cache miss for key %04x", random.getrandbits(16))
        if random.random() < 0.004:
            log.error("stale connection in the pool, reconnecting")
        if "info" in self.traits and random.random() < 0.5:
            log.info("audit event queued for account %d", random.randrange(1000))
        if "warning" in self.traits and random.random() < 0.4:
            log.warning("option 'legacy_ids' is deprecated and will be removed")

    def follow_shared_settings(self):
        settings = json.loads(self.shared.read_text())
        if settings.get("regional-tax") and self.name in ("catalog", "checkout"):
            raise LookupError("no rate for region 'EU-27'")
        if settings.get("personalised-results") and self.name in ("search", "checkout"):
            time.sleep(random.uniform(0.7, 0.9))
        if settings.get("db.statement_timeout_ms", 5000) < 50 and self.name in ONE_CONNECTION:
            log.error("query failed: canceling statement due to statement timeout")
            raise ReplyError(500)

    def work(self):
        seconds = random.uniform(0.8, 1.2) * (0.8 if "faster" in self.traits else 1)
        if self.name not in ONE_CONNECTION:
            time.sleep(0.015 * seconds)
        elif self.connection.acquire(timeout=1.5):
            time.sleep(0.06 * seconds)
            self.connection.release()
        else:
            log.error("timed out after 1500ms waiting for a database connection")
            raise ReplyError(503)
        if "slow" in self.traits:
            time.sleep(random.uniform(0.7, 0.9))
        if "cpu" in self.traits:
            until = time.thread_time() + 0.1
            while time.thread_time() < until:
                hashlib.pbkdf2_hmac("sha256", b"key", b"salt", 5000)
            time.sleep(0.55)  # as a CPU quota would hold it back, which spares the host
        if "leak" in self.traits:
            if len(self.cache) < LEAK_LIMIT:
                self.cache.append(b"x" * 3 * 2**20)
            time.sleep(len(self.cache) * 0.025)  # as a collector's pauses would grow

    def fetch(self, callee, path):
        """Returns the amount that a callee answers."""
        path += "?quantity=1.0" if "arguments" in self.traits else "?quantity=1"
        if "prefetch" in self.traits:  # answers from its cache, and refreshes that item by item afterwards
            for _ in range(14):
                threading.Thread(target=self.attempt, args=(callee, path, 3), daemon=True).start()
            return 1
        if "retries" in self.traits and callee == "pricing":  # gives up too soon, and then uses the last price
            any(self.attempt(callee, path, 0.012) for _ in range(26))
            return 1
        for _ in range(12 if "n+1" in self.traits else 1):
            try:
                reply = self.call(callee, path, 3)
            except (OSError, http.client.HTTPException) as error:
                log.error("GET http://%s%s failed: %s", callee, path, error)
                raise ReplyError(502) from None
        return reply["amount"]

    def attempt(self, callee, path, timeout):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self.call(callee, path, timeout)

    def call(self, callee, path, timeout):
        began, status = time.monotonic(), "error"
        connection = http.client.HTTPConnection("127.0.0.1", next(self.ports[callee]), timeout=timeout)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            if (status := reply.status) != 200:
                raise http.client.HTTPException(f"{status} {reply.reason}")
            return json.load(reply)
        finally:
            connection.close()
            if self.name in CLIENT_METRICS:
                self.calls.labels(callee, status).observe(time.monotonic() - began)


def serve(service, port):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            endpoint, _, query = self.path.partition("?")
            if endpoint == "/metrics":
                status, kind, body = 200, "text/plain; version=0.0.4", prometheus.generate_latest(service.registry)
            else:
                status, text = service.respond(endpoint, dict(parse_qsl(query)))
                kind, body = "application/json", text.encode()
            with contextlib.suppress(ConnectionError):  # the caller gave up
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    log.info("Listening on 127.0.0.1:%d", port)


def shut_down(*_):
    log.info("Received SIGTERM, shutting down")
    os._exit(0)


def main(port, turn):
    """Starts once the file `turn` exists, so that a restart's gap does not grow with the time that imports take."""
    service = Service(**json.loads(os.environ["LAB_SETTINGS"]))
    handler, plain = logging.StreamHandler(), logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonFormatter() if service.name in JSON_LOGS else plain)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    signal.signal(signal.SIGTERM, shut_down)
    turn.with_suffix(".ready").touch()
    while not turn.exists():
        time.sleep(0.05)
    log.info("Starting %s version %s", service.name, service.version)
    time.sleep(START_UP)
    try:
        if "unconfigured" in service.traits:
            service.signing_key = os.environ["SIGNING_KEY_PATH"]
        serve(service, port)
        if "crash" in service.traits:
            time.sleep(3)
            service.cache.pop()
    except Exception:
        log.critical("Unhandled exception, exiting", exc_info=True)
        os._exit(1)
    threading.Event().wait()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
