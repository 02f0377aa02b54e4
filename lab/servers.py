"""Starts real servers on loopback, and stops them. The lab and the tests both use this."""

import contextlib
import ctypes
import fcntl
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cache
from pathlib import Path

ROOT = Path(os.environ.get("ROOTCALL_SERVERS", Path(__file__).parent.parent / ".servers"))
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SET_PARENT_DEATH_SIGNAL = 1
_GIVEN = set()
_RESERVATIONS = Path(tempfile.gettempdir(), f"rootcall-lab-ports-{os.getuid()}")


class MissingServerError(RuntimeError):
    pass


def program(*names):
    for name in names:
        if found := shutil.which(name, path=f"{ROOT / 'usr/bin'}{os.pathsep}{os.environ.get('PATH', '')}"):
            return found
    raise MissingServerError(f"{names[0]} is not installed; scripts/install-servers installs it on Debian and Ubuntu")


def free_port(among=range(10_000, 32_000)):
    """From below the range that the system hands out, where any connection could take it before its server does.

    For as long as this process lives, no other is given the port: each locks the byte of that number in one file.
    """
    reservations = _reservations()
    while True:
        if (port := secrets.choice(among)) in _GIVEN:
            continue
        with socket.socket() as probe, contextlib.suppress(OSError):
            fcntl.lockf(reservations, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            _GIVEN.add(port)
            return port


@cache
def _reservations():
    return os.open(_RESERVATIONS, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600)


def fetch(url, data=None, headers=None):
    with DIRECT.open(urllib.request.Request(url, data, headers or {}), timeout=30) as reply:
        return reply.read()


def wait_for(condition, what, seconds=60):
    """Polls until `condition` returns something true, and returns that."""
    give_up, pause = time.monotonic() + seconds, 0.01
    while time.monotonic() < give_up:
        try:
            if result := condition():
                return result
        except OSError:
            pass
        time.sleep(pause := min(1.5 * pause, 0.1))
    raise TimeoutError(f"gave up waiting for {what}")


class Process:
    """A child that logs to a file and, on Linux, cannot outlive its parent."""

    def __init__(self, command, log, **options):
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        self.log = log
        with log.open("ab") as output:
            self.child = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=prctl and (lambda: prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)),
                **options,
            )

    def wait_until_up(self, url):
        def up():
            if self.child.poll() is not None:
                raise RuntimeError(f"{self.child.args[0]} exited: {self.log.read_text()[-2000:]}")
            return fetch(url) is not None

        wait_for(up, url)

    def stop(self):
        self.child.kill()
        self.child.wait()


class Prometheus(Process):
    def __init__(self, folder, config=None, *, prefix="", flags=()):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prometheus.yml").write_text(json.dumps(config or {}))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}{prefix}"
        command = [
            program("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--storage.tsdb.retention.time=100y",
            f"--web.listen-address={address}",
            f"--web.external-url={self.url}",
            "--web.enable-remote-write-receiver",
            "--rules.alert.resend-delay=1s",
            *flags,
        ]
        super().__init__(command, folder / "prometheus.log")
        self.wait_until_up(f"{self.url}/-/ready")


class Alertmanager(Process):
    def __init__(self, folder, webhook=None, *, config=None):
        folder.mkdir(parents=True, exist_ok=True)
        route = {"receiver": "hook", "group_by": ["alertname"], "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "hook", "webhook_configs": [{"url": webhook, "send_resolved": True}] if webhook else []}
        (folder / "alertmanager.yml").write_text(json.dumps(config or {"route": route, "receivers": [receiver]}))
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = [
            _with_templates(Path(program("prometheus-alertmanager", "alertmanager")), folder),
            f"--config.file={folder / 'alertmanager.yml'}",
            f"--storage.path={folder / 'silences'}",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]
        super().__init__(command, folder / "alertmanager.log", cwd=folder)
        self.wait_until_up(f"{self.url}/-/ready")


def _with_templates(binary, folder):
    """Debian's build reads its templates from /usr/share, where an unpacked package has none.

    A private copy with that one path made relative finds them without root or a mount namespace.
    """
    shared = ROOT / "usr/share"
    if not binary.is_relative_to(ROOT):
        return binary
    copy = folder / "alertmanager"
    copy.write_bytes(binary.read_bytes().replace(b"/usr/share/prometheus/", b".//./share/prometheus/"))
    copy.chmod(0o755)
    if not (folder / "share").exists():
        (folder / "share").symlink_to(shared.resolve())
    return copy
