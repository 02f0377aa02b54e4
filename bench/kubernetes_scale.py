"""How an investigation grows with a cluster: 500 and then 5,000 pods on a real API server, three of them broken.

    python -m bench.kubernetes_scale

It fails if the brief passes 1,500 tokens, if time or memory grows faster than the pods, or if requests grow at all.
"""

import os
import sys
import tempfile
import time
import tracemalloc
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import rootcall
from lab.kubernetes import ControlPlane
from lab.manifests import deployment, inside, service
from lab.servers import wait_for
from rootcall.app.wiring import open_store
from rootcall.core.units import tokens
from rootcall.packs.kubernetes.api import Api

SIZES = (500, 5000)
REPLICAS = 10
NODES = 20
MOST_TOKENS = 1500
RUNS = 3
BROKEN = [
    deployment("ledger", pod={"nodeSelector": {"disk": "ssd"}}),
    deployment("mailer", resources={"requests": {"cpu": "100"}}),
    deployment("search", envFrom=[{"configMapRef": {"name": "gone"}}]),
]


def grow(plane, before, after):
    """Each workload has a Service, and calls the one before it."""
    objects = []
    for number in range(before // REPLICAS, after // REPLICAS):
        placed, calls = {"nodeName": f"node-{number % NODES}"}, {"NEXT_URL": f"http://web-{max(number - 1, 0)}"}
        objects += [deployment(f"web-{number}", REPLICAS, placed, calls), service(f"web-{number}")]
    plane.apply(*inside("shop", objects))
    wait_for(lambda: plane.start_pods("shop", "web-") == after, "the pods", 1800)

    def settled():
        time.sleep(2)
        found = plane.items("shop", "deployments", "apis/apps/v1")
        return sum(one["status"].get("readyReplicas", 0) for one in found) == after

    wait_for(settled, "the controllers", 600)


def measure(plane):
    def investigate():
        began = time.perf_counter()
        report = rootcall.investigate(kubeconfig=plane.kubeconfig, namespace="shop", no_model=True, config={})
        return time.perf_counter() - began, report

    seconds = min(investigate()[0] for _ in range(RUNS))
    exchange, continued = Api._exchange, []

    def counted(api, path, query, *rest):
        continued.append("continue" in query)
        return exchange(api, path, query, *rest)

    tracemalloc.start()
    with patch.object(Api, "_exchange", counted):
        _, report = investigate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = {suspect.component for suspect in report.suspects if suspect.findings}
    if found != {one["metadata"]["name"] for one in BROKEN}:
        sys.exit(f"the suspects were {found}")
    with closing(open_store()) as store:
        brief = next(one for one in store.evidence(report.case) if one.tool == "triage").brief()
    requests = {"requests": continued.count(False), "more pages": continued.count(True)}
    return {"seconds": seconds, "peak MiB": peak / 2**20, **requests, "brief tokens": tokens(brief)}


def main():
    with tempfile.TemporaryDirectory() as folder, closing(ControlPlane(Path(folder))) as plane:
        os.environ["ROOTCALL_HOME"] = folder
        for number in range(NODES):
            plane.add_node(f"node-{number}")
        plane.apply(*inside("shop", BROKEN))
        figures = []
        for before, after in zip((0, *SIZES), SIZES, strict=False):
            grow(plane, before, after)
            figures.append(measure(plane))
    small, large = figures
    print(f"{'pods':14}{SIZES[0]:8}{SIZES[1]:8}{SIZES[1] / SIZES[0]:7.1f}x")
    for name in small:
        ratio = f"{large[name] / small[name]:7.1f}x" if small[name] else ""
        print(f"{name:14}{small[name]:8.4g}{large[name]:8.4g}{ratio}")
    linear = all(large[name] / small[name] <= SIZES[1] / SIZES[0] for name in ("seconds", "peak MiB"))
    return not (linear and large["requests"] <= small["requests"] and large["brief tokens"] <= MOST_TOKENS)


if __name__ == "__main__":
    sys.exit(main())
