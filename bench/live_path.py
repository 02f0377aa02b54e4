"""Whether the live path loses anything: `python -m bench.live_path SET...`.

Each labelled bundle is loaded into a real Prometheus as Istio, cAdvisor and node-exporter would have reported
it, and investigated with no configuration. The sets are Cloud-OpsBench's, whose columns this knows.
"""

import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import rootcall
from lab.servers import Prometheus
from rootcall.app.labels import labelled_cases
from rootcall.packs.bundle import read_bundle
from tests.support.prometheus import CONFIG, History

EDGES_MS = (0.5, 1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, np.inf)  # Istio's own


def requests(history, name, columns, callers):
    """A histogram whose median and upper percentile are the recorded ones, as far as its buckets allow."""
    upper = next(column for column in columns if re.fullmatch(r"p9\dlatency", column))
    share = int(upper[1:3]) / 100
    median = np.maximum(np.nan_to_num(columns["p50latency"]), 1e-3)
    spread = np.log(np.maximum(np.nan_to_num(columns[upper]) / median, 1.05))
    rate, success = np.nan_to_num(columns["rps"]), np.nan_to_num(columns["success_rate"], nan=1)
    labels = {"destination_workload": name, "destination_workload_namespace": "shop", "reporter": "destination"}
    # The recording has latencies at moments when it counts no request, so a trickle carries them.
    timed = np.where(columns["p50latency"] > 0, np.maximum(rate, 0.01), 0)
    for edge in EDGES_MS:
        below = 1 / (1 + (median / edge) ** (np.log(share / (1 - share)) / spread))
        bound = f"{edge:g}".replace("inf", "+Inf")
        history.counter("istio_request_duration_milliseconds_bucket", timed * below, le=bound, **labels)
    for caller in callers or ["unknown"]:
        for code, part in (("200", success), ("503", 1 - success)):
            each = rate * part / max(len(callers), 1)
            history.counter("istio_requests_total", each, response_code=code, source_workload=caller, **labels)


def load(url, bundle):
    table = bundle.metrics
    history = History(url, step=table.step)
    history.times = table.times
    components = defaultdict(dict)
    for labels, values in zip(table.labels, table.values, strict=True):
        name, _, column = labels["__name__"].partition("::")
        components[name][column] = values
    for name, columns in components.items():
        if "tcp_retans" in columns:
            node = {"instance": f"{name}:9100", "job": "node-exporter"}
            history.counter("node_cpu_seconds_total", 1 - columns["cpu"] / 100, mode="idle", cpu="0", **node)
            history.counter("node_netstat_Tcp_RetransSegs", columns["tcp_retans"], **node)
            history.gauge("node_memory_MemAvailable_bytes", 1e8 * (100 - columns["mem"]), **node)
            history.gauge("node_memory_MemTotal_bytes", 1e10, **node)
            continue
        pod = {"namespace": "shop", "pod": f"{name}-7d9f8b6c5-x2k4q", "container": "app"}
        history.counter("container_cpu_usage_seconds_total", columns["cpu"], **pod)
        history.gauge("container_memory_working_set_bytes", columns["mem"], **pod)
        history.counter("container_cpu_cfs_throttled_periods_total", 10 * columns["cpu_cfs"], **pod)
        history.counter("container_cpu_cfs_periods_total", 10, **pod)
        requests(history, name, columns, [caller for caller, callee in bundle.edges if callee == name])
    history.load()


def main():
    right = {"bundle": 0, "live": 0}
    cases = [case for folder in sys.argv[1:] for case in labelled_cases(Path(folder))]
    for case in cases:
        bundle = read_bundle(case.path)
        with tempfile.TemporaryDirectory() as folder:
            server = Prometheus(Path(folder), CONFIG)
            try:
                load(server.url, bundle)
                live = rootcall.investigate(prometheus=server.url, start=bundle.incident.start, config={})
            finally:
                server.stop()
        reports = {"bundle": rootcall.investigate(bundle=case.path, config={}), "live": live}
        named = {path: report.suspects[0].component for path, report in reports.items()}
        for path, name in named.items():
            right[path] += name == case.component
        if len(set(named.values())) > 1:
            print(f"{case.set}/{case.case}: {case.component}; {named}")
    print(f"Top-1 of {len(cases)}: {right['bundle']} from the bundle, {right['live']} from Prometheus")


if __name__ == "__main__":
    main()
