"""What an investigation costs on a large Prometheus, where only one service's own counter shows the fault.

python -m bench.prometheus_scale [--shape own|shared] [--keep FOLDER] [ANOTHER_ROOTCALL]

Each shape has 300 services, about 1,500 metric names and about 100,000 series. With the path of another release's
command, that is measured in the same run. `--keep` saves the data, which takes minutes to make, for the next run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from lab.servers import Prometheus
from tests.support.prometheus import CONFIG, History

SERVICES, NAMESPACES, PODS = 300, 10, 4
SHARED_NAMES = 52  # that every service has; with five of its own and its requests, about 100,000 series in all
OWN_NAMES = ("sync_errors_total", "items_total", "queue_depth", "open_connections", "cache_entries")
ENDINGS = ("failures_total", "timeouts_total", "jobs_total", "connections", "heap_bytes", "entries")
BROKEN = 287


def own_names(history):
    """Every service has one histogram, the same gauges, and a few metrics that are named for it."""
    for number in range(SERVICES):
        service = f"service{number}"
        for pod in range(PODS):
            labels = {"job": service, "namespace": f"team{number % NAMESPACES}", "instance": f"{service}-{pod}:80"}
            history.gauge("up", 1, **labels)
            for code, rate in (("200", 20), ("500", 0.01)):
                history.histogram(
                    "http_server_request_duration_seconds",
                    history.level(rate),
                    history.level(0.05),
                    code=code,
                    **labels,
                )
            for name in range(SHARED_NAMES):
                history.gauge(f"runtime_gauge_{name}", history.level(100), **labels)
            for name in OWN_NAMES:
                broken = number == BROKEN and "errors" in name
                record = history.counter if name.endswith("_total") else history.gauge
                record(f"{service}_{name}", history.level(0, 8) if broken else history.level(0.01), **labels)
        history.load()


def shared_names(history):
    """Pods in a cluster, with several routes. Each metric belongs to a library that some twenty services use."""
    random = np.random.default_rng(2)
    names = [f"library{number}_{ending}" for number in range(1500 // len(ENDINGS)) for ending in ENDINGS]
    for number in range(SERVICES):
        service, used = f"service{number}", random.choice(names, 80, replace=False).tolist()
        broken = next(name for name in used if name.endswith("timeouts_total")) if number == BROKEN else None
        for pod in ("x2k4q", "b7wzn", "m9c5t"):
            pod = f"{service}-7d9f8b6c5-{pod}"
            labels = {"app": service, "namespace": f"team{number % NAMESPACES}", "pod": pod, "instance": f"{pod}:80"}
            history.gauge("up", 1, **labels)
            history.counter("container_cpu_usage_seconds_total", history.level(0.2), container="app", **labels)
            for route in ("/items", "/orders"):
                history.histogram("web_latency_seconds", history.level(10), history.level(0.05), route=route, **labels)
                for status, rate in (("200", 10), ("503", 0.005)):
                    counts = random.poisson(rate * history.step, len(history.times))
                    history.counter("web_requests_total", counts / history.step, route=route, status=status, **labels)
            for name in used:
                if name.endswith("_total"):
                    rate = np.where(history.after & (name == broken), 4, 5 if "jobs" in name else 0.002)
                    history.counter(name, random.poisson(rate * history.step) / history.step, **labels)
                else:
                    history.gauge(name, history.level(100, noise=0.05), **labels)
        history.load()


SHAPES = {"own": own_names, "shared": shared_names}


def measure(command, server, history, flags, home):
    before, began = sum(server.cpu_times()[:2]), time.monotonic()
    window = ["--start", f"{history.onset:.0f}"]
    arguments = [command, "investigate", "--prometheus", history.url, *window, "--no-model", "--json", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env={**os.environ, "ROOTCALL_HOME": home}) as run:
        report = json.load(run.stdout)
        peak = os.wait4(run.pid, 0)[2].ru_maxrss / 1024
    diagnosis = report["diagnosis"]
    return (
        f"{diagnosis['outcome']} {diagnosis['component']} at {diagnosis['confidence']}; "
        f"{len(report['evidence'])} reads, "
        f"{time.monotonic() - began:.0f} s, Prometheus {sum(server.cpu_times()[:2]) - before:.1f} s of CPU, "
        f"rootcall {peak:.0f} MiB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*")
    parser.add_argument("--shape", choices=SHAPES, default="own")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = (arguments.keep or Path(folder)) / arguments.shape
        prometheus = Prometheus(data, CONFIG)
        try:
            (server,) = psutil.Process().children()
            history = History(prometheus.url, step=30, points=120)
            if not (data / "loaded").exists():
                SHAPES[arguments.shape](history)
                (data / "loaded").touch()
            print(f"The fault is in service{BROKEN}.")
            for place, command in enumerate([str(Path(sys.executable).with_name("rootcall")), *arguments.others]):
                for flags in ([], ["--namespace", f"team{BROKEN % NAMESPACES}"]):
                    result = measure(command, server, history, flags, f"{folder}/home{place}")
                    print(f"{command} {' '.join(flags)}: {result}", flush=True)
        finally:
            prometheus.stop()


if __name__ == "__main__":
    main()
