"""Processes and files are real. How full the machine is, which a test cannot choose, is put in its place."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from rootcall.packs.host import disks, processes, vitals
from rootcall.plugin import BackendError, InputError
from tests.support.systems import System, blamed, said

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]
GIB = 2**30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An idle one, with room to spare."""
    state = SimpleNamespace(busy=0.1, available=12 * GIB, free=60 * GIB, free_inodes=900, folder=tmp_path / "disk")
    state.folder.mkdir()
    ticks, strangers = iter(range(0, 10**9, 1000)), set(psutil.Process().children())  # other tests' servers

    def cpu_times():
        seconds = next(ticks)
        return SimpleNamespace(_asdict=lambda: {"user": state.busy * seconds, "idle": (1 - state.busy) * seconds})

    monkeypatch.setattr(processes, "INTERVAL", 0.05)
    monkeypatch.setattr(vitals, "PROC", tmp_path / "proc")
    monkeypatch.setattr(vitals, "CGROUP", tmp_path / "cgroup")
    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB, available=state.available))
    monkeypatch.setattr(psutil, "disk_usage", lambda _: SimpleNamespace(used=100 * GIB - state.free, free=state.free))
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_files=1000, f_ffree=state.free_inodes))
    monkeypatch.setattr(psutil, "process_iter", lambda: set(psutil.Process().children()) - strangers)
    return state


@pytest.fixture
def host(machine):
    return System("host", {"name": "web-1", "mounts": str(machine.folder)})


@pytest.fixture
def start(machine, stack):
    """A process that runs some Python, says that it has, and then runs `forever`."""

    def started(code, forever="input()"):
        program = f"import os, resource\n{code}\nprint(flush=True)\n{forever}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = stack.enter_context(
            subprocess.Popen([sys.executable, "-Sc", program, "--key=s3cr3t-argument"], **pipes)
        )
        stack.callback(child.kill)
        child.stdout.readline()
        return child.pid

    return started


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_this_very_machine_can_be_read_with_no_settings():
    rows = {row["gauge"]: row for row in System("host", {}).read("host_snapshot").data}
    assert rows["memory"]["limit"] == psutil.virtual_memory().total
    assert 0 <= rows["cpu"]["value"] <= rows["cpu"]["limit"] == psutil.cpu_count()
    assert 0 <= rows["disk"]["value"] <= rows["disk"]["limit"]


def test_a_healthy_machine_is_described(host, start):
    pid = start("")
    diagnosis = host.investigate().diagnosis
    assert diagnosis.outcome == "no_incident"
    assert "memory is 4 GiB (25% of 16 GiB)" in diagnosis.ruled_out[0]
    assert "is 40 GiB (40% of 100 GiB)" in diagnosis.ruled_out[0]
    assert f"(pid {pid}, " in diagnosis.ruled_out[-1]


@pytest.mark.servers
def test_a_busy_machine_names_the_process_and_not_its_arguments(machine, host, start, monkeypatch):
    monkeypatch.setattr(processes, "INTERVAL", 0.5)
    machine.busy, pid = 0.99, start("", "while True: pass")
    report = host.investigate()
    assert blamed(report) == ("web-1", "cpu_saturation")
    assert f"(pid {pid}, " in said(report)
    details = host.read("host_process", pid=pid)
    assert details.data["parents"][0].endswith(f"({os.getpid()})")
    assert "s3cr3t" not in report.model_dump_json() + details.brief()


@pytest.mark.servers
def test_full_memory_names_its_holder(machine, host, start):
    machine.available, pid = GIB // 10, start("kept = b'x' * 300 * 2**20")
    report = host.investigate()
    assert blamed(report) == ("web-1", "memory_pressure")
    assert f"(pid {pid}, 3" in said(report)


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": GIB, "memory.current": GIB, "memory.stat": "active_file 9\ninactive_file {}"},
        {
            "memory/memory.limit_in_bytes": GIB,
            "memory/memory.usage_in_bytes": GIB,
            "memory/memory.stat": "inactive_file 9\ntotal_inactive_file {}",
        },
    ],
)
def test_a_containers_limit_counts_and_its_cache_does_not(host, files):
    for cache, outcome in ((GIB // 2, "no_incident"), (2**20, "cause_found")):
        for name, text in files.items():
            write(vitals.CGROUP / name, f"{text}\n".format(cache))
        assert host.investigate().diagnosis.outcome == outcome


def test_pressure_is_trouble_and_old_kills_are_not(host):
    write(vitals.PROC / "vmstat", "pgfault 1\noom_kill 7\n")
    write(vitals.PROC / "pressure/io", "some avg10=90.00 avg60=1.00\nfull avg10=61.50 avg60=1.00\n")
    report = host.investigate()
    assert blamed(report) == ("web-1", "disk_pressure")
    assert [fact.text[:20] for fact in report.diagnosis.facts] == ["io_pressure is 61.5%"]


def test_a_full_disk_names_its_largest_file_even_once_that_is_deleted(machine, host, start):
    machine.free, log = GIB, machine.folder / "logs/app.log"
    write(machine.folder / "small", "x")
    write(log, "x" * 2**20)
    assert f"The largest file on it is {log}: 1 MiB." in said(host.investigate())
    pid = start(f"log = open({str(log)!r}); os.unlink(log.name)")
    assert f"{log} (deleted): 1 MiB, open in {psutil.Process(pid).name()} (pid {pid})" in said(host.investigate())


def test_spent_inodes_name_the_fullest_folder_and_a_search_cut_short_says_so(machine, host, monkeypatch):
    machine.free_inodes = 0
    for number in range(30):
        write(machine.folder / f"sessions/{number}", "")
    assert f"on it is {machine.folder}/sessions (30 entries)" in said(host.investigate())
    monkeypatch.setattr(disks, "WALK_SECONDS", -1)
    assert "found in a short search" in said(host.investigate())


@pytest.mark.servers
def test_a_process_near_its_own_limit_of_files_is_found(host, start):
    start("files = [open('/dev/null') for _ in range(200)]")
    pid = start("resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)); files = [open('/dev/null') for _ in range(60)]")
    report = host.investigate()
    assert blamed(report) == ("web-1", "connection_exhaustion")
    assert f"its pid is {pid}" in said(report)


def test_only_a_watched_file_system_can_be_searched(host):
    with pytest.raises(InputError, match="the file systems are"):
        host.read("host_disk", mount="/etc")
    with pytest.raises(InputError, match="there is no process"):
        host.read("host_process", pid=2**31 - 1)
    with pytest.raises(BackendError, match=r"packs\.host\.mounts"):
        host.but(mounts=["absent"]).probe()


def test_a_watcher_is_silent_and_then_names_what_fills_the_disk(machine, host):
    assert host.watch() == ("healthy", {})
    machine.free = GIB
    write(machine.folder / "core.1234", "x" * 2**20)
    state, found = host.watch()
    assert (state, list(found)) == ("critical", ["disk"])
    assert "core.1234" in found["disk"]


@pytest.mark.servers
def test_the_flag_needs_no_configuration(cli):
    assert [one["component"] for one in cli.json("investigate", "--host")["suspects"]] == [socket.gethostname()]
