"""Removes from an object what the API server fills in, so that what is left is what someone chose or what happened."""

from typing import Any

from rootcall.packs.kubernetes.objects import Fields

_NOISE = frozenset(
    """
    terminationMessagePath terminationMessagePolicy containerID imageID uid lastProbeTime lastHeartbeatTime
    lastUpdateTime hostIP hostIPs podIPs clusterIPs ipFamilies ipFamilyPolicy revisionHistoryLimit collisionCount
    serviceAccount allocatedResources daemonEndpoints machineID systemUUID bootID runtimeHandlers
    uncountedTerminatedPods pod-template-hash controller-revision-hash controller-uid job-name
    batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name kubectl.kubernetes.io/default-container
    """.split()  # noqa: SIM905 - as a list it would take a line for each word
)
# A probe's timings are kept even when they are the defaults, since they are what kills a slow starter.
_DEFAULTS: dict[str, Any] = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "serviceAccountName": "default",
    "terminationGracePeriodSeconds": 30,
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "imagePullPolicy": "IfNotPresent",
    "protocol": "TCP",
    "scheme": "HTTP",
    "successThreshold": 1,
    "defaultMode": 420,
    "progressDeadlineSeconds": 600,
    "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
    "podManagementPolicy": "OrderedReady",
    "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    "sessionAffinity": "None",
    "internalTrafficPolicy": "Cluster",
    "volumeMode": "Filesystem",
    "completionMode": "NonIndexed",
    "podReplacementPolicy": "TerminatingOrFailed",
    "manualSelector": False,
    "suspend": False,
    "successfulJobsHistoryLimit": 3,
    "failedJobsHistoryLimit": 1,
}
_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for taint in ("not-ready", "unreachable")
]
_TOKEN_VOLUME = "kube-api-access"
_OF_CONTAINER_STATUS = ("image", "resources", "volumeMounts", "user")  # these repeat the spec
_VERBATIM = ("data", "parameters")  # their keys are the user's own, and an empty value may be the fault
_MEANINGFUL_IF_EMPTY = ("emptyDir", "podSelector", "namespaceSelector", "selector", "storageClassName")


def without_defaults(value: Any, key: str = "") -> Any:
    """Return a part of an object, which is found under `key`, without defaults, noise and empty values."""
    if isinstance(value, list):
        return [without_defaults(item, key) for item in value if not _is_injected(item)]
    if not isinstance(value, dict) or key in _VERBATIM:
        return value
    repeated = _OF_CONTAINER_STATUS if key.lower().endswith("containerstatuses") else ()
    kept = (
        (name, without_defaults(child, name))
        for name, child in value.items()
        if name not in _NOISE and name not in repeated and not _is_default(name, child, key)
    )
    return {name: child for name, child in kept if child not in ({}, [], None, "") or name in _MEANINGFUL_IF_EMPTY}


def _is_default(name: str, value: Any, parent: str) -> bool:
    if (parent, name) == ("initContainers", "restartPolicy"):  # here it makes the container a sidecar
        return False
    return name in _DEFAULTS and value == _DEFAULTS[name]


def _is_injected(item: Any) -> bool:
    return item in _DEFAULT_TOLERATIONS or Fields(item).text("name").startswith(_TOKEN_VOLUME)
