"""Faults on a real node, most of them in pods that stay ready, so that only a log shows them.

Each has the same answer live and from `kubectl cluster-info dump`.
"""

import copy
import json

import pytest

import rootcall
from lab import node
from lab.manifests import deployment, inside, manifest, service
from lab.servers import wait_for
from rootcall.packs.kubernetes.checks import initialising
from tests.packs.kubernetes.recorded import checked, said, verdict

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("kubernetes")]

PATIENCE = 180  # seconds
REPEATS = 12
CALM = "INFO handled a request in 12 ms"
TRACEBACK = (
    "ERROR could not price the basket",
    "Traceback (most recent call last):",
    '  File "/srv/till/pricing.py", line 41, in total',
    "    rate = rates[basket.currency]",
    "KeyError: 'CHF'",
)


def container(name, *lines, then="exec sleep 9999"):
    """Prints the lines again and again, among ordinary ones. They are encoded, so that only its log shows them."""
    script = f'for turn in $(seq {REPEATS}); do echo "$SAYS"; done; {then}'
    says = [{"name": "SAYS", "value": "\n".join([CALM, *lines]).encode().hex()}]
    script = f"SAYS=$(echo $SAYS | xxd -r -p); {script}"
    return {"name": name, "image": node.IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script], "env": says}


def workload(name, *containers, **pod):
    return deployment(
        name,
        pod={
            "nodeName": node.NAME,
            "hostNetwork": True,
            "dnsPolicy": "ClusterFirstWithHostNet",
            "containers": list(containers),
        }
        | pod,
    )


def till(*lines):
    return workload("till", container("main", *lines))


DATABASE = [
    workload("ledger", container("main") | {"ports": [{"containerPort": 5432}]}),
    service("ledger", port=5432, targetPort=5432),
]
DENIED = (
    'pods is forbidden: User "system:serviceaccount:refused:till" cannot list resource "pods" in API group "" '
    'in the namespace "refused"'
)

# For each namespace: the component, the cause, what the facts must mention, and the objects.
STAGED = {
    "pooled": (
        "till",
        "pool_exhausted",
        "QueuePool limit",
        [till("ERROR QueuePool limit of size 5 overflow 10 reached")],
    ),
    "buggy": ("till", "code_error", "KeyError: 'CHF'", [till(*TRACEBACK)]),
    "spooling": (
        "till",
        "disk_pressure",
        "no space left",
        [
            workload(
                "till", container("main"), container("shipper", "ERROR write /spool/7.buf: no space left on device")
            )
        ],
    ),
    "throttled": (
        "till",
        "rate_limited",
        "rate limit exceeded",
        [till(json.dumps({"level": "error", "msg": "rate limit exceeded for tenant 7"}))],
    ),
    "chained": (
        "stock",
        "connection_exhaustion",
        "too many open files",
        [
            till("ERROR GET http://stock:80/items returned 503"),
            workload("stock", container("main", "ERROR accept4: too many open files")),
            service("stock"),
        ],
    ),
    "failed-over": (
        "ledger",
        "read_only_database",
        "read-only transaction",
        [till("ERROR pq: cannot execute INSERT in a read-only transaction"), *DATABASE],
    ),
    "refused": (
        "till",
        "missing_permission",
        "may not list pods",
        [
            manifest("ServiceAccount", "till"),
            workload("till", container("main", f"ERROR {DENIED}"), serviceAccountName="till"),
        ],
    ),
    "unserved": (
        "stock",
        "missing_service",
        "stock has no Service",
        [till("ERROR dial tcp: lookup stock on 10.96.0.10:53: no such host"), workload("stock", container("main"))],
    ),
    "awaiting": (
        "till",
        "stuck_init_container",
        "waiting on fare-table",
        [workload("till", container("main"), initContainers=[container("wait", "waiting for fare-table")])],
    ),
    "unset": (
        "till",
        "bad_configuration",
        "REGION",
        [workload("till", container("main", "FATAL environment variable REGION is not set", then="exit 1"))],
    ),
    "quiet": (None, None, "", [till("WARN slow client went away")]),
}


def has_spoken(plane, pod):
    """Whether each container that can start has printed all that it will."""
    status = pod["status"]
    started = status.get("initContainerStatuses") or status.get("containerStatuses", ())
    looping = any(one["restartCount"] for one in started)
    if not started or (pod["metadata"]["namespace"] == "unset") != looping:
        return False
    if not (looping or all("running" in one["state"] for one in started)):
        return False
    where = [f"-n={pod['metadata']['namespace']}", pod["metadata"]["name"]]
    return all(plane.kubectl("logs", *where, f"-c={one['name']}").count(CALM) == REPEATS for one in started)


@pytest.fixture(scope="module")
def dump(with_node, tmp_path_factory):
    """Stages every fault at once, and gives what kubectl dumps of them."""
    plane, folder = with_node, tmp_path_factory.mktemp("dump")
    plane.apply(
        *(one for namespace, (*_, objects) in STAGED.items() for one in inside(namespace, copy.deepcopy(objects)))
    )
    for namespace, (*_, objects) in STAGED.items():
        count = sum(one["kind"] == "Deployment" for one in objects)

        def staged(namespace=namespace, count=count):
            return sum(has_spoken(plane, pod) for pod in plane.items(namespace, "pods")) == count

        wait_for(staged, f"the pods in {namespace}", PATIENCE)
    plane.kubectl("cluster-info", "dump", f"--namespaces={','.join(STAGED)}", f"--output-directory={folder}")
    return folder


@pytest.mark.parametrize("namespace", STAGED)
def test_a_fault_has_the_same_right_answer_live_and_from_a_dump(with_node, dump, monkeypatch, namespace):
    monkeypatch.setattr(initialising, "WAITING_SECONDS", -1)
    component, cause, detail, _ = STAGED[namespace]
    for source in ({"kubeconfig": with_node.kubeconfig}, {"bundle": dump}):
        report = checked(rootcall.investigate("What is wrong with till?", namespace=namespace, no_model=True, **source))
        assert verdict(report) == ("cause_found" if cause else "no_incident", component, cause), source
        assert detail in said(report), source
        assert len(report.diagnosis.faults) == bool(cause), source
