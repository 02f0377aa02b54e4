"""Remedies for the faults that have one clear fix. If there is any doubt, the report gives only a diagnosis."""

import re
from typing import Any

from rootcall.packs.kubernetes.changes import started
from rootcall.packs.kubernetes.checks.context import Context, Fault
from rootcall.packs.kubernetes.checks.nodes import node_problems
from rootcall.packs.kubernetes.checks.pods import MOST_PODS, pod_fault
from rootcall.packs.kubernetes.cluster import SKEW_SECONDS
from rootcall.packs.kubernetes.history import Revision, differences, made_from, revisions
from rootcall.packs.kubernetes.objects import Resource, event_time, is_ready
from rootcall.packs.kubernetes.pod_logs import UNREACHED, ErrorKind
from rootcall.packs.kubernetes.trimming import APPLIED_REPLICAS
from rootcall.plugin import ActionCall
from rootcall.sdk.times import HOUR

BLAMED_SECONDS = HOUR  # once it has replaced every pod, a rollout older than this has proved itself

_CODE = r"\.(?:image|command|args)\b"
_CRASHES = ("crash", "code_error", "bad_configuration", "missing_file")
# For each cause, the parts of a pod's template that can bring it about. A rollout that touched none is a bystander.
_RELEVANT_FIELDS = {
    "image_not_found": r"\.image\b",
    "image_pull_denied": r"\.image\b|imagePullSecrets",
    "registry_unreachable": r"\.image\b",
    "insufficient_cpu": r"resources\.\w+\.cpu",
    "insufficient_memory": r"resources\.\w+\.memory",
    "out_of_memory": rf"resources\.limits\.memory|{_CODE}",
    "unmet_node_selector": "nodeSelector",
    "unmet_node_affinity": "nodeAffinity",
    "anti_affinity_conflict": "podAntiAffinity",
    "untolerated_taint": "nodeSelector|affinity|tolerations",
    "missing_class": r"ClassName",
    "admission_denied": r"resources|securityContext|\.image\b|volumes|host",
    "missing_secret": "[sS]ecret",
    "missing_config_map": "configMap",
    "missing_service_account": "serviceAccount",
    "wrong_liveness_port": r"(?:liveness|startup)Probe|\.ports\[",
    "wrong_liveness_protocol": "(?:liveness|startup)Probe",
    "liveness_too_early": "(?:liveness|startup)Probe",
    "wrong_readiness_port": r"readinessProbe|\.ports\[",
    "wrong_readiness_protocol": "readinessProbe",
    "wrong_probe": "Probe",
    "stuck_init_container": "initContainers",
    "duplicate_setting": r"\.env\[",
    "failing_probe": rf"Probe|{_CODE}",
    "cannot_start": rf"{_CODE}|securityContext",
    "permission_denied": rf"{_CODE}|securityContext",
    "port_conflict": rf"{_CODE}|\.ports\[",
    **dict.fromkeys(_CRASHES, rf"{_CODE}|\.env(?:From)?\[|volume"),
    "volume_unavailable": "claimName",
    "wrong_address": rf"{_CODE}|\.env\[",
}
# These are the rollout's doing only if it brought in the very name that leads nowhere.
_BY_NAME = ("missing_secret", "missing_config_map", "missing_service_account", "volume_unavailable", "wrong_address")
# A process that cannot reach something else would fail in any revision.
_OUTSIDE = (*UNREACHED, ErrorKind.CREDENTIALS, ErrorKind.CONNECTIONS, ErrorKind.CERTIFICATE)


def remedy_for(context: Context, fault: Fault) -> ActionCall | None:
    about = fault.about
    where = {"namespace": about.namespace, "name": about.name, "kind": about.kind}
    if fault.cause == "cordoned_node" and (nodes := [node.name for node in fault.involves if not node_problems(node)]):
        return _call(context, "k8s.node_uncordon", nodes=nodes)
    if fault.cause == "scaled_to_zero" and about.kind != "Rollout" and (replicas := _former_size(context, about)):
        return _call(context, "k8s.scale", **where, replicas=replicas)
    if about.kind in ("Deployment", "DaemonSet") and (sound := _last_good_revision(context, fault)):
        return _call(context, "k8s.rollout_undo", **where, revision=sound.number)
    return None


def _call(context: Context, action: str, /, **parameters: Any) -> ActionCall:
    name = context.cluster.name
    return ActionCall(name=action, parameters=parameters | ({"cluster": name} if name else {}))


def _former_size(context: Context, workload: Resource) -> int:
    """Return the replicas from before a scale-down, from events or else from what was last applied. 0 if unknown."""
    cluster = context.cluster
    serving = [revision.holder.name for revision in revisions(cluster.children(workload, "ReplicaSet"))[-1:]]
    for event in cluster.events(workload, "ScalingReplicaSet"):
        match = re.search(
            r"down replica set (\S+) (?:from (\d{1,5}) to 0|to 0 from (\d{1,5}))\b", event.text("message")
        )
        if match and match[1] in serving:
            return int(match[2] or match[3])
    removals = cluster.events(workload, "SuccessfulDelete")  # a StatefulSet's pods are numbered from 0
    last = [event for event in removals if event_time(event) >= workload.changed - SKEW_SECONDS]
    if numbers := re.findall(r"[Pp]od \S+-(\d{1,5}) in", " ".join(event.text("message") for event in last)):
        return max(map(int, numbers)) + 1 - workload.count("spec.ordinals.start")
    applied = workload.annotation(APPLIED_REPLICAS)
    return int(applied) if applied.isdecimal() else 0


def _last_good_revision(context: Context, fault: Fault) -> Revision | None:
    """Return the revision to go back to, if the latest rollout is what broke a workload."""
    cluster, workload = context.cluster, fault.about
    known = revisions([*cluster.children(workload, "ReplicaSet"), *cluster.children(workload, "ControllerRevision")])
    if len(known) < 2 or fault.cause not in _RELEVANT_FIELDS:
        return None
    *earlier, latest = known
    pods = {
        revision.number: [pod for pod in cluster.live_pods(workload) if made_from(pod, revision)]
        for revision in earlier
    }
    serving = [revision for revision in earlier if any(map(is_ready, pods[revision.number]))]
    # A return to an earlier revision was somebody's fix for the one before it.
    if not serving and (latest.reused or not cluster.is_recent(started(cluster, workload, known), BLAMED_SECONDS)):
        return None
    sound = (serving or earlier)[-1]
    troubled = [pod for pod in context.troubled_pods(workload) if pod in pods[sound.number]]
    if any(pod_fault(context, workload, pod) for pod in troubled[:MOST_PODS]):
        return None
    if fault.cause in (*_CRASHES, "failing_probe") and context.error_lines(workload, *_OUTSIDE):
        return None
    changes = (line.partition(": ") for line in differences(sound, latest))
    suspect = {
        path: values.rpartition(" -> ")[2]
        for path, _, values in changes
        if re.search(_RELEVANT_FIELDS[fault.cause], path)
    }
    if fault.cause in _BY_NAME:
        blamed = any(_names(fault.text, value.rpartition("://")[2].partition("/")[0]) for value in suspect.values())
    elif fault.cause in _CRASHES and not serving:
        # With no old pod to compare, a changed setting counts only if the dying process speaks of it.
        variables = re.findall(r"\.env\[(\w+)\]", " ".join(suspect))
        blamed = any(re.search(_CODE, path) for path in suspect) or any(
            _names(fault.text, variable) for variable in variables
        )
    else:
        blamed = bool(suspect)
    return sound if blamed else None


def _names(text: str, name: str) -> bool:
    return bool(name and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
