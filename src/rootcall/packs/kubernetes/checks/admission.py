"""Why pods that a workload wants were never created: quotas, policies, webhooks and service accounts."""

import re

from rootcall.core.units import listed, plural
from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, namespace_of
from rootcall.packs.kubernetes.cluster import STARTING_SECONDS, Cluster
from rootcall.packs.kubernetes.objects import Resource, amount, is_ready

_QUOTA = r"exceeded quota: ([\w.-]+), requested: (\S+?),? used"
_OF_RESOURCE = (
    ("cpu", "cpu_quota_reached"),
    ("memory", "memory_quota_reached"),
    ("pods", "pod_quota_reached"),
    ("(?<!ephemeral-)storage|persistentvolumeclaims", "storage_quota_reached"),
)
_WEBHOOKS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


def wanted(workload: Resource) -> int:
    if workload.kind == "DaemonSet":
        return workload.count("status.desiredNumberScheduled")
    if workload.kind == "Job":
        over = workload.get("spec.suspend") or any(workload.condition(name) for name in ("Complete", "Failed"))
        return 0 if over or workload.count("status.succeeded") else 1
    return workload.count("spec.replicas", 1) if workload.get("spec") and workload.kind not in ("CronJob", "Pod") else 0


def check_admission(context: Context) -> Verdicts:
    cluster = context.cluster
    for workload in cluster.workloads:
        makers = [*cluster.children(workload, "ReplicaSet"), *cluster.children(workload, "Job")] or [workload]
        short = [one for one in makers if _existing(cluster, one, workload) < wanted(one)]
        if not short:
            if past := [said for maker in makers for said in context.messages(maker, "FailedCreate")]:
                yield Cleared(
                    workload,
                    f"{workload.name} has all its pods now, despite: {past[0].around('forbidden')}.",
                    over=True,
                )
            continue
        said = [Message.of(one.condition("ReplicaFailure")) for one in (*short, workload)]
        said += (message for maker in short for message in context.messages(maker, "FailedCreate"))
        since = max(maker.created for maker in short)
        account = workload.template.text("spec.serviceAccountName")
        if account and cluster.lacks("ServiceAccount", workload.namespace, account):
            text = f"{workload} cannot create pods: its service account, {account}, does not exist."
            quotes = (workload.template.quote("spec.serviceAccountName"),)
            yield Fault(workload, "missing_service_account", text, quotes, since=since)
        elif fault := next(filter(None, (_refusal(cluster, workload, one, since) for one in said if one.text)), None):
            yield fault
        elif _is_podless(cluster, workload) and not cluster.is_recent(max(since, workload.changed), STARTING_SECONDS):
            text = f"{workload} wants {plural(wanted(workload), 'pod')} and has none; no event says why."
            yield Fault(workload, "unknown", text, (workload.quote("metadata.name"),), 0.56, secondary=True)


def _is_podless(cluster: Cluster, workload: Resource) -> bool:
    serves = workload.kind not in ("Job", "CronJob") and wanted(workload) > 0
    return serves and cluster.knows("Pod", workload.namespace) and not cluster.live_pods(workload)


def _existing(cluster: Cluster, maker: Resource, workload: Resource) -> int:
    if maker is workload:
        return max(len(cluster.live_pods(workload)), workload.count("status.replicas"))
    return max(len(cluster.children(maker, "Pod")), maker.count("status.replicas"))


def _refusal(cluster: Cluster, workload: Resource, said: Message, since: float) -> Fault | None:
    told = said.around("exceeded quota|failed calling webhook|denied the request|forbidden|invalid")
    text = f"{workload} cannot create pods: {told}."
    if match := said.search(_QUOTA):
        cause = next((cause for pattern, cause in _OF_RESOURCE if re.search(pattern, match[2])), "capacity")
        quota = cluster.find("ResourceQuota", workload.namespace, match[1])
        if cluster.lacks("ResourceQuota", workload.namespace, match[1]):
            return None
        involved = [quota, workload] if quota else [workload]
        return Fault(namespace_of(workload), cause, text, (told.quote,), 1.0, since, involved, (workload,))
    if match := said.search(r'serviceaccount "([^"]+)" not found'):
        if cluster.find("ServiceAccount", workload.namespace, match[1]):
            return None
        return Fault(workload, "missing_service_account", text, (told.quote,), since=since)
    if match := said.search(r'failed calling webhook "([^"]+)"'):
        owners = (
            one for one in cluster.all(*_WEBHOOKS) if match[1] in [hook.text("name") for hook in one.each("webhooks")]
        )
        return Fault(next(owners, workload), "webhook_down", text, (told.quote,), 1.0, since, (workload,), (workload,))
    return Fault(workload, "admission_denied", text, (told.quote,), 0.9, since)


def check_service_quotas(context: Context) -> Verdicts:
    """A Service that a quota refused leaves no event, so look for the gap where it should be."""
    cluster = context.cluster
    for quota in cluster.all("ResourceQuota"):
        used = quota.mapping("status.used")
        full = [
            f"{key} is at {used.get(key, '0')} of {hard}"
            for key, hard in quota.mapping("status.hard").items()
            if key in ("services", "count/services") and amount(used.get(key, "0")) >= amount(hard)
        ]
        if not full or not cluster.knows("Service", quota.namespace):
            continue
        peers = [one for one in cluster.workloads if one.namespace == quota.namespace and _listens(cluster, one)]
        bare = [one for one in peers if not (cluster.services(one) or cluster.find("Service", one.namespace, one.name))]
        usual = len(bare) * 4 <= len(peers)  # nearly every server here has a Service
        for workload in bare:
            callers = {
                caller: address
                for caller, addresses in context.addresses.items()
                for address in addresses
                if (address.namespace, address.host.partition(".")[0]) == (workload.namespace, workload.name)
            }
            if callers or (usual and cluster.is_recent(workload.created)):
                text = f"{workload} has no Service, and {quota} allows no more: {full[0]}."
                text += f" It is called by {listed([one.name for one in callers], 3)}." * bool(callers)
                quotes = (quota.quote("status.used"), *[address.quote for address in callers.values()][:1])
                strength, since = 0.95 if callers else 0.7, max(workload.created, quota.changed)
                about, involved = namespace_of(quota), (quota, workload)
                yield Fault(
                    about, "service_quota_reached", text, quotes, strength, since, involved, (workload, *callers)
                )


def _listens(cluster: Cluster, workload: Resource) -> bool:
    serving = workload.kind in ("Deployment", "StatefulSet", "Rollout") and any(map(is_ready, cluster.pods(workload)))
    return serving and any(one.each("ports") for one in workload.template.each("spec.containers"))
