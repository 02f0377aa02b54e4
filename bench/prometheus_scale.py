"""What an investigation costs on a large Prometheus, where only one service's own counter shows the fault.

python -m bench.prometheus_scale [ANOTHER_ROOTCALL]

With the path of another release's command, that is measured in the same run.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from lab.servers import Prometheus
from tests.support.prometheus import CONFIG, History

SERVICES, NAMESPACES, PODS = 300, 10, 4
SHARED_NAMES = 52  # that every service has; with five of its own and its requests, about 100,000 series in all
OWN_NAMES = ("sync_errors_total", "items_total", "queue_depth", "open_connections", "cache_entries")
BROKEN = 287


def load(history):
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
    with tempfile.TemporaryDirectory() as folder:
        prometheus = Prometheus(Path(folder) / "prometheus", CONFIG)
        try:
            (server,) = psutil.Process().children()
            load(history := History(prometheus.url, step=30, points=120))
            print(f"The fault is in service{BROKEN}.")
            for place, command in enumerate([str(Path(sys.executable).with_name("rootcall")), *sys.argv[1:]]):
                for flags in ([], ["--namespace", f"team{BROKEN % NAMESPACES}"]):
                    result = measure(command, server, history, flags, f"{folder}/home{place}")
                    print(f"{command} {' '.join(flags)}: {result}", flush=True)
        finally:
            prometheus.stop()


if __name__ == "__main__":
    main()
