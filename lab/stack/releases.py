"""Seven small services, of which several are released at once. At most one of those releases is bad."""

import contextlib
import functools
import hashlib
import itertools
import json
import random
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from lab.servers import free_port, wait_for
from lab.stack.base import HOST, PYTHON, Fault, Server, Stack
from lab.stack.releases_runs import RUNS

SERVICE = Path(__file__).with_name("releases_service.py")
INSTANCES = {"ledger": 1, "payments": 1, "pricing": 2, "checkout": 1, "catalog": 2, "search": 1, "web": 1}
VERSIONS = {
    "ledger": "1.{minor}.{patch}",
    "payments": "v4.{minor}.{patch}",
    "pricing": "2.{minor}.{patch}",
    "checkout": "{commit}",
    "catalog": "7.{minor}.{patch}",
    "search": "{commit}",
    "web": "v12.{minor}.{patch}",
}
CRASHING = {"crash", "unconfigured"}
# In seconds.
BETWEEN_STEPS = (0.5, 2)
AFTER_STEPS = 10
BACK_OFF = 4  # before a crashed service is started again


def version_of(service, number, patch=0):
    """Returns the version that a service gets in the run `number`, which is known before the run for its label."""
    commit = hashlib.sha256(f"{service} {number} {patch}".encode()).hexdigest()[:7]
    return VERSIONS[service].format(minor=10 + number, patch=patch, commit=commit)


def parse(step):
    """Returns the service of a release, how many of its instances get it, and its traits."""
    service, canary, trait = re.fullmatch(r"!?(\w+)(/1)?(?::(.+))?", step).groups()
    return service, 1 if canary else INSTANCES[service], [trait] if trait else []


@dataclass
class Instance:
    service: str
    log: str
    port: int
    version: str = ""
    traits: tuple = ()
    server: Server | None = None


class Releases(Stack):
    """The runs are shared among four copies of the stack, so that they can be recorded side by side."""

    PAGES = ("/product", "/search", "/checkout")
    GAP = 62
    SHARE = slice(None)

    @classmethod
    def faults(cls):
        return [cls._fault(number, run) for number, run in enumerate(RUNS, 1)][cls.SHARE]

    @classmethod
    def _fault(cls, number, run):
        (component, must_mention), cause, steps = run.label, run.cause, run.steps.split()
        if bad := next((step for step in steps if step[0] == "!"), None):
            component = parse(bad)[0]
            version = version_of(component, number)
            must_mention = rf"releas|deploy|rollout|rolled out|{re.escape(version.removeprefix('v'))}"
            cause = f"{component} {version} is bad. {cause}"
        harmless = ", ".join(parse(step)[0] for step in steps if step[0] not in "!@")
        applied = functools.partial(cls.perform, number=number, run=run)
        return Fault(run.name, component, must_mention, f"{cause}. Harmless releases: {harmless}", applied)

    def build(self):
        self.program = self.write("service.py", SERVICE.read_text())  # so that no traceback says "releases"
        self.shared, self.turns = self.write("shared.json", {}), itertools.count()
        self.instances = {
            service: [Instance(service, f"{service}/{service}-{n + 1}", free_port()) for n in range(count)]
            for service, count in INSTANCES.items()
        }
        for instance in itertools.chain(*self.instances.values()):
            self.scrape(instance.service, instance.port)
            self._restart(instance, version_of(instance.service, 0), [])
        self.url = f"http://{HOST}:{self.instances['web'][0].port}"
        requests, durations = "http_requests_total", "http_request_duration_seconds_bucket"
        failed = f'sum by (job) (rate({requests}{{job="web",status=~"5.."}}[12s]))'
        self.alerts["HighErrorRate"] = (
            f'{failed} / sum by (job) (rate({requests}{{job="web"}}[12s])) > 0.12',
            "More than 12% of requests fail",
        )
        self.alerts["HighLatency"] = (
            f'histogram_quantile(0.9, sum by (job, le) (rate({durations}{{job="web"}}[12s]))) > 0.6',
            "The 90th percentile of requests is over 600 ms",
        )

    @contextlib.contextmanager
    def perform(self, number, run):
        """Takes a run's steps. Afterwards the harmless releases stay, and what was bad is mended."""
        pauses = random.Random(run.name)
        with contextlib.ExitStack() as mend:
            for step in run.steps.split():
                if step[0] == "@":
                    mend.enter_context(getattr(self, step[1:])())
                elif step[0] == "!":
                    mend.enter_context(self._bad_release(number, *parse(step), pushed=run.pushed))
                else:
                    service, count, traits = parse(step)
                    self._release(service, count, traits, version_of(service, number), pushed=run.pushed)
                    if count < INSTANCES[service]:  # a harmless canary is promoted in the end
                        promote = self.instances[service][-1], version_of(service, number), traits
                        mend.callback(self._restart, *promote)
                time.sleep(pauses.uniform(*BETWEEN_STEPS))
            time.sleep(AFTER_STEPS)
            yield

    @contextlib.contextmanager
    def _bad_release(self, number, service, count, traits, *, pushed):
        """Ends with a rollback, or in every third run with a fixed version."""
        first = self.instances[service][0]
        rollback = count, first.traits, first.version
        self._release(service, count, traits, version_of(service, number), pushed=pushed)
        with self._supervised(first) if CRASHING.intersection(traits) else contextlib.nullcontext():
            yield
        fix = INSTANCES[service], [], version_of(service, number, patch=1)
        self._release(service, *(rollback if number % 3 else fix), pushed=pushed)

    def _release(self, service, count, traits, version, *, pushed):
        if pushed:
            self._push(service, "deploy", version=version, author="ci")
        for instance in self.instances[service][:count]:
            self._restart(instance, version, traits)

    def _restart(self, instance, version, traits):
        """Loads the new process, stops the old one, and then lets the new one start."""
        turn = self.folder / f"turn-{next(self.turns)}"
        ports = {service: [callee.port for callee in callees] for service, callees in self.instances.items()}
        settings = {"name": instance.service, "version": version, "traits": traits, "ports": ports}
        variables = {"LAB_SETTINGS": json.dumps(settings | {"shared": str(self.shared)})}
        server = self.start(instance.log, [PYTHON, self.program, instance.port, turn], variables=variables)
        wait_for(turn.with_suffix(".ready").exists, f"{instance.log} to load")
        if instance.server:
            instance.server.stop()
        turn.touch()
        instance.version, instance.traits, instance.server = version, traits, server
        if not CRASHING.intersection(traits):
            wait_for(lambda: server.listens(instance.port), f"{instance.log} to listen")

    @contextlib.contextmanager
    def _supervised(self, instance):
        done = threading.Event()

        def supervise():
            while not done.wait(0.2):
                if instance.server.child.poll() is not None and not done.wait(BACK_OFF):
                    instance.server.start()

        supervisor = threading.Thread(target=supervise, daemon=True)
        supervisor.start()
        yield
        done.set()
        supervisor.join()

    def _push(self, component, kind, **details):
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.changes.append({"time": now, "component": component, "kind": kind, **details})

    @contextlib.contextmanager
    def _setting(self, kind, components, key, old, new):
        """Changes a setting that the services read on every request, and of which they log nothing."""

        def change(before, after):
            self.write("shared.new", {key: after}).replace(self.shared)
            for component in components:
                self._push(component, kind, summary=f"{key}: {before} -> {after}".lower(), author="ops")

        change(old, new)
        yield
        change(new, old)

    def regional_tax(self):
        return self._setting("flag", ["feature-flags"], "regional-tax", old=False, new=True)

    def personalised_results(self):
        return self._setting("flag", ["feature-flags"], "personalised-results", old=False, new=True)

    def statement_timeout(self):
        return self._setting("config", ["pricing", "ledger"], "db.statement_timeout_ms", old=5000, new=5)

    def ledger_killed(self):
        return self.instances["ledger"][0].server.killed()

    def pricing_frozen(self):
        return self.instances["pricing"][1].server.frozen()


class ReleasesA(Releases):
    SHARE = slice(0, None, 4)


class ReleasesB(Releases):
    SHARE = slice(1, None, 4)


class ReleasesC(Releases):
    SHARE = slice(2, None, 4)


class ReleasesD(Releases):
    SHARE = slice(3, None, 4)
