"""What every stack has: servers that can be stopped and frozen, scrape targets, symptom alerts and labelled faults."""

import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lab.servers import ROOT, MissingServerError, Process, free_port, wait_for

HOST = "127.0.0.1"
INSTALLED = ROOT.resolve() / "stacks"
PYTHON = INSTALLED / "python/bin/python"
APPLICATION = Path(__file__).with_name("application.py")
STOPPED = r"\bdown\b|stopp|refused|unreachable|shut|exit|not running|no process"
FROZEN = r"\bdown\b|time.?out|timed out|frozen|hung|unresponsive|not (answer|respond)|unreachable|stopped"
PASSWORD = r"password|auth|credential|denied"


def installed(name):
    for folder in (INSTALLED / "usr/bin", INSTALLED / "usr/sbin", ROOT / "usr/bin"):
        if (folder / name).exists():
            return (folder / name).parent.resolve() / name
    raise MissingServerError(f"{name} is not installed; `scripts/install-servers --stacks` installs it on Debian 12")


def environment(**more):
    libraries = os.pathsep.join(
        str(path) for lib in ("lib", "usr/lib") for path in INSTALLED.glob(f"{lib}/*-linux-gnu")
    )
    basics = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": "UTC", "PYTHONDONTWRITEBYTECODE": "1"}
    return basics | {"LD_LIBRARY_PATH": libraries} | more


def run(*command, **variables):
    done = subprocess.run(list(map(str, command)), env=environment(**variables), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr or done.stdout}")
    return done.stdout


def unverified_tls():
    """For the lab's own visitors, who click through a warning about the lab's own certificate."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@dataclass(frozen=True)
class Fault:
    """One way to break a stack. `component` and `must_mention` are as in a benchmark's labels.csv."""

    name: str
    component: str
    must_mention: str
    cause: str
    applied: Callable


def fault(component, must_mention):
    """Labels a method that breaks something, yields, and mends it. Its docstring is the true cause."""

    def label(method):
        name = method.__name__.replace("_", "-")
        return Fault(name, component, must_mention, method.__doc__, contextlib.contextmanager(method))

    return label


class Server:
    """A program in a process group of its own. With a `port`, it has started once that port accepts connections."""

    def __init__(self, command, log, port=None, variables=None, **options):
        self.command, self.log, self.port, self.variables, self._options = command, log, port, variables or {}, options
        self.start()

    def start(self):
        options = {"env": environment(**self.variables), "start_new_session": True, **self._options}
        self.child = Process(self.command, self.log, **options).child
        self._killed = False
        if self.port:
            wait_for(lambda: self.listens(self.port), f"{self.log.stem} to listen", seconds=120)

    def listens(self, port):
        if self.child.poll() is not None:
            raise RuntimeError(f"{self.log.stem} exited: {self.log.read_text()[-2000:]}")
        socket.create_connection((HOST, port), timeout=1).close()
        return True

    def stop(self):
        self.child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.child.wait(10)
        self.kill()

    def kill(self):
        """Kills the process group, once only: afterwards its id may be given to another program."""
        if self._killed:
            return
        self._killed = True
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        yield
        self.start()

    @contextlib.contextmanager
    def killed(self):
        self.kill()
        yield
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        os.killpg(self.child.pid, signal.SIGSTOP)
        yield
        os.killpg(self.child.pid, signal.SIGCONT)


class Stack(contextlib.ExitStack):
    """A subclass starts its servers in `build`, sets `url`, and lists the `PAGES` that visitors ask for."""

    PAGES = ()
    GAP = 33  # seconds between two faults

    def __init__(self, folder):
        super().__init__()
        self.folder, self.logs = folder, folder / "logs"
        self.logs.mkdir()
        self.jobs, self.alerts = {}, {}
        self.changes = []  # what its owners would have pushed to rootcall
        self.places = {folder: "/var/lib/lab"}  # its folders, each with what stands for it in the saved logs

    @classmethod
    def faults(cls):
        return [value for value in vars(cls).values() if isinstance(value, Fault)]

    def build(self):
        raise NotImplementedError

    def write(self, name, content):
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def start(self, name, command, port=None, variables=None, *, recorded=True, **options):
        """Starts a server whose output is the log called `name`."""
        log = (self.logs if recorded else self.folder) / f"{name}.log"
        log.parent.mkdir(exist_ok=True)
        server = Server(command, log, port, {"HOME": str(self.folder), **(variables or {})}, cwd=self.folder, **options)
        self.callback(server.kill)
        return server

    def scrape(self, job, port):
        config = self.jobs.setdefault(job, {"job_name": job, "static_configs": [{"targets": []}]})
        config["static_configs"][0]["targets"].append(f"{HOST}:{port}")

    def export(self, job, exporter, *flags, variables=None, within=()):
        """Starts one of Debian's exporters, and scrapes it as `job`."""
        port = free_port()
        command = [*within, installed(f"prometheus-{exporter}-exporter"), f"--web.listen-address={HOST}:{port}", *flags]
        self.start(f"{job}-exporter", command, port, variables, recorded=False)
        self.scrape(job, port)

    def watch_processes(self, **patterns):
        """Starts process-exporter, with a group for each pattern of a command line."""
        groups = [{"name": name, "cmdline": [pattern]} for name, pattern in patterns.items()]
        config = self.write("processes.yml", {"process_names": groups})
        self.export("processes", "process", f"--config.path={config}", "--threads=false", "--gather-smaps=false")

    def probe(self, url, **http):
        """Probes the site from outside with blackbox-exporter, and alerts when that fails."""
        module = {"prober": "http", "http": {"preferred_ip_protocol": "ip4", **http}}
        self.export(
            "uptime", "blackbox", f"--config.file={self.write('probes.yml', {'modules': {'http_2xx': module}})}"
        )
        (exporter,) = self.jobs["uptime"]["static_configs"][0]["targets"]
        self.jobs["uptime"] |= {
            "metrics_path": "/probe",
            "static_configs": [{"targets": [url]}],
            "relabel_configs": [
                {"source_labels": ["__address__"], "target_label": "__param_target"},
                {"source_labels": ["__param_target"], "target_label": "instance"},
                {"target_label": "__address__", "replacement": exporter},
            ],
        }
        self.alerts["SiteUnreachable"] = ("probe_success == 0", "The probe of {{ $labels.instance }} fails")

    def settings(self, name, version="3.1.0", **dependencies):
        """The environment in which application.py runs as `name`."""
        return {
            "LAB_SETTINGS": json.dumps({"name": name, "version": version, "bugs": str(self.folder), **dependencies})
        }

    def application(self, job, instance=None, within=(), **dependencies):
        port = free_port()
        log = f"{job}/{instance}" if instance else job
        self.scrape(job, port)
        return self.start(
            log, [*within, PYTHON, APPLICATION, port], port, self.settings(instance or job, **dependencies)
        )

    def alert_on_requests(self, job):
        requests, durations = "flask_http_request_total", "flask_http_request_duration_seconds_bucket"
        failed = f'sum by (job) (rate({requests}{{job="{job}",status=~"5.."}}[12s]))'
        self.alerts["HighErrorRate"] = (
            f'{failed} / sum by (job) (rate({requests}{{job="{job}"}}[12s])) > 0.05',
            "More than 5% of requests fail",
        )
        self.alerts["HighLatency"] = (
            f'histogram_quantile(0.9, sum by (job, le) (rate({durations}{{job="{job}"}}[12s]))) > 1',
            "The 90th percentile of requests is over 1 s",
        )

    @contextlib.contextmanager
    def bug(self, application, name):
        """Turns on one of the bugs of application.py."""
        flag = self.write(f"{application}.{name}", "")
        yield
        flag.unlink()

    @contextlib.contextmanager
    def idle_connections(self, port, count):
        with contextlib.ExitStack() as connections:
            for _ in range(count):
                connections.enter_context(socket.create_connection((HOST, port), timeout=5))
            yield
