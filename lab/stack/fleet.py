"""Traefik (ingress) → two of inventory → MongoDB (catalog-db), etcd (locks), and rates by CoreDNS (resolver)."""

import base64
import contextlib
import json
import signal
import urllib.error

from lab.servers import fetch, free_port
from lab.stack.base import FROZEN, HOST, PYTHON, STOPPED, Stack, fault, installed, run

QUOTA_BYTES = 4_000_000
COREFILE = """
.:{port} {{
  bind {host}
  errors
  prometheus {host}:{metrics}
  {answers}
}}
"""
RECORDS = f"hosts /dev/null {{\n    {HOST} rates.fleet.test\n  }}"


class Fleet(Stack):
    PAGES = ("/items", "/reserve", "/price")

    def build(self):
        port = free_port()
        (self.folder / "mongodb").mkdir()
        command = [installed("mongod"), "--bind_ip", HOST, "--port", port, "--dbpath=mongodb", "--nounixsocket"]
        self.database = self.start("catalog-db", [*command, "--wiredTigerCacheSizeGB=0.25", "--maxConns=60"], port)
        standalone = ("--mongodb.collect.oplog=false", "--mongodb.collect.replset=false")
        self.export("catalog-db", "mongodb", f"--mongodb.uri=mongodb://{HOST}:{port}", "--logtostderr", *standalone)
        self._start_etcd()
        self.dns = {"port": free_port(), "metrics": free_port()}
        command = [installed("coredns"), "-conf", self._write_resolver(RECORDS)]
        self.resolver = self.start("resolver", command, self.dns["metrics"])
        self.scrape("resolver", self.dns["metrics"])
        self.rates = self.application("rates")
        dependencies = {"mongodb": port, "etcd": self.etcd_port, "dns": self.dns["port"], "rates": self.rates.port}
        self.backends = [self.application("inventory", name, **dependencies) for name in ("api1", "api2")]
        self._start_ingress()
        self.alert_on_requests("inventory")

    def _start_etcd(self):
        """Three members. The application uses the first."""
        peers = {f"locks{number}": f"http://{HOST}:{free_port()}" for number in (1, 2, 3)}
        cluster = ",".join(f"{name}={url}" for name, url in peers.items())
        self.members, ports = [], [free_port() for _ in peers]
        for (name, peer), port in zip(peers.items(), ports, strict=True):
            flags = {
                "name": name,
                "listen-client-urls": f"http://{HOST}:{port}",
                "advertise-client-urls": f"http://{HOST}:{port}",
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": cluster,
                "quota-backend-bytes": QUOTA_BYTES,
                "heartbeat-interval": 250,
                "election-timeout": 2500,
                "unsafe-no-fsync": "true",
            }
            command = [installed("etcd"), *(f"--{flag}={value}" for flag, value in flags.items())]
            self.members.append(self.start(f"locks/{name}", command, port))
            self.scrape("locks", port)
        self.etcd_port = ports[0]

    def _start_ingress(self):
        port, metrics = free_port(), free_port()
        routes = self._write_routes([backend.port for backend in self.backends])
        flags = [
            f"--entrypoints.web.address={HOST}:{port}",
            f"--entrypoints.metrics.address={HOST}:{metrics}",
            "--metrics.prometheus.entrypoint=metrics",
            f"--providers.file.filename={routes}",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
            "--accesslog",
            "--log.level=INFO",
            "--log.nocolor",
        ]
        self.ingress = self.start("ingress", [installed("traefik"), *flags], port)
        self.scrape("ingress", metrics)
        self.url = f"http://{HOST}:{port}"
        self.probe(f"{self.url}/health")
        rate = "sum by (job, service) (rate(traefik_service_requests_total{}[12s]))"
        unanswered = rate.format('{code=~"50[234]"}')
        self.alerts["GatewayErrors"] = (
            f"{unanswered} / {rate.format('')} > 0.05",
            "More than 5% of requests get no answer",
        )

    def _write_routes(self, ports):
        service = {"loadBalancer": {"servers": [{"url": f"http://{HOST}:{port}"} for port in ports]}}
        router = {"rule": "PathPrefix(`/`)", "service": "inventory", "entryPoints": ["web"]}
        draft = self.write("routes.new", {"http": {"routers": {"site": router}, "services": {"inventory": service}}})
        return draft.replace(self.folder / "routes.yml")  # Traefik would load a file that is half written

    def _write_resolver(self, answers):
        return self.write("Corefile", COREFILE.format(host=HOST, answers=answers, **self.dns))

    def _etcd(self, path, member=0, **request):
        return json.loads(fetch(f"http://{HOST}:{self.members[member].port}/v3/{path}", json.dumps(request).encode()))

    def _mongo(self, command):
        run(
            PYTHON,
            "-c",
            f"import pymongo; pymongo.MongoClient('{HOST}', {self.database.port}).admin.command({command})",
        )

    def _release_rates(self, version):
        self.rates.stop()
        self.rates.variables |= self.settings("rates", version)
        self.rates.start()

    @fault("catalog-db", STOPPED)
    def mongodb_stopped(self):
        """MongoDB is shut down"""
        with self.database.stopped():
            yield

    @fault("locks", r"quota|space")
    def etcd_quota(self):
        """etcd's database passes its quota, and the alarm refuses writes"""
        key, value = base64.b64encode(b"export").decode(), base64.b64encode(bytes(200_000)).decode()
        with contextlib.suppress(urllib.error.HTTPError):
            while True:
                self._etcd("kv/put", key=key, value=value)
        yield
        self._etcd("kv/compaction", revision=self._etcd("kv/deleterange", key=key)["header"]["revision"], physical=True)
        for member in range(len(self.members)):
            self._etcd("maintenance/defragment", member)
        for alarm in self._etcd("maintenance/alarm", action="GET").get("alarms", ()):
            self._etcd("maintenance/alarm", action="DEACTIVATE", **alarm)

    @fault("resolver", STOPPED)
    def coredns_stopped(self):
        """CoreDNS is stopped"""
        with self.resolver.stopped():
            yield

    @fault("rates", r"slow|latency|time.?out|timed out")
    def flask_slow(self):
        """rates takes 3 s, and its caller gives up after 2 s"""
        with self.bug("rates", "slow"):
            yield

    @fault("catalog-db", r"\block|fsync|queue")
    def mongodb_lock(self):
        """A backup leaves MongoDB locked against writes"""
        self._mongo("'fsync', lock=True")
        yield
        self._mongo("'fsyncUnlock'")

    @fault("inventory|api2", STOPPED)
    def traefik_dead_backend(self):
        """One of two backends is killed, and Traefik has no health check"""
        with self.backends[1].killed():
            yield

    @fault("locks", r"leader|quorum")
    def etcd_quorum(self):
        """Two of etcd's three members are killed"""
        with self.members[1].killed(), self.members[2].killed():
            yield

    @fault("resolver", r"servfail|forward|upstream|reload")
    def coredns_forward(self):
        """CoreDNS is reloaded to forward to a server that is not there"""
        self._write_resolver(f"forward . {HOST}:{free_port()}")
        self.resolver.child.send_signal(signal.SIGUSR1)
        yield
        self._write_resolver(RECORDS)
        self.resolver.child.send_signal(signal.SIGUSR1)

    @fault("catalog-db", FROZEN)
    def mongodb_frozen(self):
        """MongoDB is frozen"""
        with self.database.frozen():
            yield

    @fault("ingress", r"reload|config|502|bad gateway")
    def traefik_routes(self):
        """Traefik is reloaded with a wrong port for its backends"""
        self._write_routes([free_port()])
        yield
        self._write_routes([backend.port for backend in self.backends])

    @fault("locks", FROZEN)
    def etcd_frozen(self):
        """The member of etcd that the application uses is frozen"""
        with self.members[0].frozen():
            yield

    @fault("rates", r"3\.2\.0|KeyError")
    def flask_release(self):
        """rates 3.2.0 raises KeyError"""
        self._release_rates("3.2.0")
        yield
        self._release_rates("3.1.0")
