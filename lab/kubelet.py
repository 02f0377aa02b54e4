"""Stands in for the kubelets of lab/kubernetes.py's nodes, so that rollouts finish and deleted pods go.

It runs nothing. A pod's fate follows from its spec: the tags `missing` and `crashing` do as they say, a memory limit
under 32Mi is exceeded, a Secret must exist, and any other pod becomes ready.
"""

import threading
from contextlib import suppress
from datetime import UTC, datetime

import httpx2

from lab import node
from rootcall.packs.kubernetes.objects import amount

NEEDED_BYTES = 32 * 2**20


class Kubelet:
    def __init__(self, plane):
        self._plane, self._stop = plane, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.wait(0.2):
            with suppress(httpx2.HTTPError):  # a pod may go between the list and the write
                for pod in self._plane.get("/api/v1/pods")["items"]:
                    if pod["spec"].get("nodeName", node.NAME) != node.NAME:
                        self._tend(pod)

    def _tend(self, pod):
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if "deletionTimestamp" in metadata:
            self._plane.delete(f"{path}?gracePeriodSeconds=0")
        elif not pod["status"].get("containerStatuses"):
            states = [self._state(metadata["namespace"], one) for one in pod["spec"]["containers"]]
            ready = all(one["ready"] for one in states)
            began = ready or any(one["restartCount"] for one in states)
            conditions = [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": str(ready)}]
            conditions = [one | {"lastTransitionTime": _now()} for one in conditions]
            status = {"phase": "Running" if began else "Pending", "conditions": conditions, "containerStatuses": states}
            self._plane.patch(f"{path}/status", {"status": status})

    def _state(self, namespace, container):
        image, limit = container["image"], container["resources"].get("limits", {}).get("memory")
        usual = {"name": container["name"], "image": image, "imageID": "", "ready": False, "restartCount": 0}
        wanted = [one["secretRef"]["name"] for one in container.get("envFrom", ()) if "secretRef" in one]
        if image.endswith(":missing"):
            return usual | _waiting("ErrImagePull", f'failed to resolve reference "{image}": not found')
        if wanted and wanted[0] not in {one["metadata"]["name"] for one in self._plane.items(namespace, "secrets")}:
            return usual | _waiting("CreateContainerConfigError", f'secret "{wanted[0]}" not found')
        if (starved := limit and amount(limit) < NEEDED_BYTES) or image.endswith(":crashing"):
            ending = {"exitCode": 137, "reason": "OOMKilled"} if starved else {"exitCode": 1, "reason": "Error"}
            last = {"restartCount": 4, "lastState": {"terminated": ending | {"finishedAt": _now()}}}
            return usual | last | _waiting("CrashLoopBackOff", "back-off restarting failed container")
        return usual | {"ready": True, "state": {"running": {"startedAt": _now()}}}


def _waiting(reason, message):
    return {"state": {"waiting": {"reason": reason, "message": message}}}


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
