"""Why pods that a workload wants were never created: quotas, policies, webhooks and service accounts."""

import re
from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, namespace_of, sentences
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.objects import Fields, Resource, amount, is_ready, pairs, wanted
from rootcall.sdk.text import listed

_QUOTA = r"exceeded quota: ([\w.-]+), requested: (\S+?),? used"
_OF_RESOURCE = (
    ("cpu", "cpu_quota_reached"),
    ("memory", "memory_quota_reached"),
    ("pods", "pod_quota_reached"),
    ("(?<!ephemeral-)storage|persistentvolumeclaims", "storage_quota_reached"),
)
_OUT_OF_RANGE = r"(?:maximum|minimum) \w+ usage per|limit to request ratio|must be less than or equal to \w+ limit"
_NO_CLASS = r'no PriorityClass with name \S+ was found|RuntimeClass "[^"]+" not found'
_POD_SECURITY = "pod-security.kubernetes.io/enforce"
_WEBHOOKS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


def check_admission(context: Context) -> Verdicts:
    cluster = context.cluster
    for workload in cluster.workloads:
        makers = [*cluster.children(workload, "ReplicaSet"), *cluster.children(workload, "Job")] or [workload]
        short = [maker for maker in makers if _existing(cluster, maker, workload) < wanted(maker)]
        if not short:
            if past := [message for maker in makers for message in context.messages(maker, "FailedCreate")]:
                yield Cleared(
                    workload,
                    f"{workload.name} has all its pods now, despite: {past[0].around('forbidden')}.",
                    over=True,
                )
            continue
        messages = [Message.of(resource.condition("ReplicaFailure")) for resource in (*short, workload)]
        messages += (message for maker in short for message in context.messages(maker, "FailedCreate"))
        failing = (maker.condition("ReplicaFailure").time("lastTransitionTime") for maker in (*short, workload))
        since = max(next(filter(None, failing), 0.0), *(maker.created for maker in short))
        account = workload.template.text("spec.serviceAccountName")
        if account and cluster.lacks("ServiceAccount", workload.namespace, account):
            text = f"{workload} cannot create pods: its service account, {account}, does not exist."
            quotes = (workload.template.quote("spec.serviceAccountName"),)
            yield Fault(workload, "missing_service_account", text, quotes, since=since)
        elif fault := next(
            filter(None, (_refusal(cluster, workload, message, since) for message in messages if message.text)), None
        ):
            yield fault


def _existing(cluster: Cluster, maker: Resource, workload: Resource) -> int:
    if maker is workload:
        return max(len(cluster.live_pods(workload)), workload.count("status.replicas"))
    return max(len(cluster.children(maker, "Pod")), maker.count("status.replicas"))


def _refusal(cluster: Cluster, workload: Resource, message: Message, since: float) -> Fault | None:
    excerpt = message.around("exceeded quota|failed calling webhook|admission webhook|forbidden|invalid")
    text = f"{workload} cannot create pods: {excerpt}."
    if match := message.search(_QUOTA):
        cause = next((cause for pattern, cause in _OF_RESOURCE if re.search(pattern, match[2])), "capacity")
        quota = cluster.find("ResourceQuota", workload.namespace, match[1])
        if cluster.lacks("ResourceQuota", workload.namespace, match[1]):
            return None
        involved = [quota, workload] if quota else [workload]
        return Fault(namespace_of(workload), cause, text, (excerpt.quote,), since, involved, (workload,))
    if match := message.search(r'serviceaccount "([^"]+)" not found'):
        if cluster.find("ServiceAccount", workload.namespace, match[1]):
            return None
        return Fault(workload, "missing_service_account", text, (excerpt.quote,), since=since)
    if match := message.search(r'(failed calling|admission) webhook "([^"]+)"'):
        hooks = ((owner, hook) for owner in cluster.all(*_WEBHOOKS) for hook in owner.each("webhooks"))
        owner, hook = next((pair for pair in hooks if pair[1].text("name") == match[2]), (None, Fields({})))
        if match[1] == "admission":
            text = sentences(text, f"That webhook belongs to {owner}." if owner else "")
            return Fault(workload, "admission_denied", text, (excerpt.quote,), since, [owner] if owner else [])
        note, servers = _webhook_server(cluster, owner, hook) if owner else ("", [])
        down = any(not cluster.ready_pods(server) for server in servers)  # then its own fault is the cause
        fault = Fault(
            owner or workload, "webhook_down", sentences(text, note), (excerpt.quote,), since, servers, (workload,)
        )
        return replace(fault, symptom=down)
    if message.search(_NO_CLASS):
        return Fault(workload, "missing_class", text, (excerpt.quote,), since)
    if match := message.search(r"failed quota: ([\w.-]+)"):
        quota = cluster.find("ResourceQuota", workload.namespace, match[1])
        return Fault(workload, "admission_denied", text, (excerpt.quote,), since, [quota] if quota else [])
    ranges = cluster.within(workload.namespace, "LimitRange") if message.search(_OUT_OF_RANGE) else []
    notes = [f"The bounds are those of LimitRange {listed([bounds.name for bounds in ranges])}." if ranges else ""]
    if message.search("violates PodSecurity") and (namespace := cluster.find("Namespace", "", workload.namespace)):
        enforced = {key: value for key, value in namespace.labels.items() if key == _POD_SECURITY}
        notes.append(f"{namespace} is labelled {pairs(enforced)}." if enforced else "")
    return Fault(workload, "admission_denied", sentences(text, *notes), (excerpt.quote,), since, ranges)


def _webhook_server(cluster: Cluster, owner: Resource, hook: Fields) -> tuple[str, list[Resource]]:
    """Return what is known of the server behind a webhook, and its workloads."""
    text = f"{owner} has failurePolicy {hook.text('failurePolicy') or 'Fail'}"
    namespace, name = hook.text("clientConfig.service.namespace"), hook.text("clientConfig.service.name")
    if name and cluster.lacks("Service", namespace, name):
        return f"{text}, and its Service, {namespace}/{name}, does not exist.", []
    service = cluster.find("Service", namespace, name)
    servers = cluster.backends(service) if service else []
    if service and cluster.knows("Pod", namespace) and not any(map(cluster.ready_pods, servers)):
        return f"{text}, and its Service, {namespace}/{name}, has no ready pod.", servers
    return f"{text}.", servers


def check_service_quotas(context: Context) -> Verdicts:
    """Find workloads that lack a Service because a quota is full. Such a refusal leaves no event."""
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
        peers = [
            workload
            for workload in cluster.workloads
            if workload.namespace == quota.namespace and _listens(cluster, workload)
        ]
        bare = [
            workload
            for workload in peers
            if not (cluster.services(workload) or cluster.find("Service", workload.namespace, workload.name))
        ]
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
                text += f" It is called by {listed([caller.name for caller in callers], 3)}." if callers else ""
                quotes = (quota.quote("status.used"), *[address.quote for address in callers.values()][:1])
                since = max(workload.created, quota.changed)
                about, involved = namespace_of(quota), (quota, workload)
                yield Fault(
                    about,
                    "service_quota_reached",
                    text,
                    quotes,
                    since,
                    involved,
                    (workload, *callers),
                    inferred=not callers,
                )


def _listens(cluster: Cluster, workload: Resource) -> bool:
    serving = workload.kind in ("Deployment", "StatefulSet", "Rollout") and any(map(is_ready, cluster.pods(workload)))
    return serving and any(container.each("ports") for container in workload.template.each("spec.containers"))
