"""Objects that are stuck in Terminating: pods, claims, namespaces, and anything with a finalizer."""

from collections.abc import Iterator

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, sentences
from rootcall.packs.kubernetes.checks.volumes import claims_of
from rootcall.packs.kubernetes.cluster import Cluster
from rootcall.packs.kubernetes.objects import Resource, is_finished, is_ready, wanted
from rootcall.sdk.text import listed
from rootcall.sdk.times import DAY, span

STUCK_SECONDS = 120  # past its grace period; a kubelet or a controller that works has let go by then


def stuck_objects(context: Context) -> Iterator[tuple[Resource, float]]:
    """Yield each stuck object with the time when it should have gone.

    Cluster-scoped ones may be another tenant's, so they count only when the whole cluster, or that object, is asked
    about.
    """
    cluster = context.cluster
    for resource in cluster.everything():
        due = resource.time("metadata.deletionTimestamp")
        ours = resource.namespace or "" in cluster.namespaces or resource.name in (*cluster.namespaces, *context.asked)
        if due and ours and not cluster.is_recent(due, STUCK_SECONDS):
            yield resource, due


def check_deletions(context: Context) -> Verdicts:
    cluster = context.cluster
    for resource, due in stuck_objects(context):
        about = cluster.workload_of(resource) if resource.kind == "Pod" else resource
        finalizers = [*resource.texts("metadata.finalizers"), *resource.texts("spec.finalizers")]
        message, users = _last_message(context, resource), _users(cluster, resource)
        text = sentences(
            f"{resource} has been Terminating for {span(cluster.now - due)}.",
            f"It waits for the finalizer {listed(finalizers)}." if finalizers else "",
            f"{users[0]} still uses it." if users else "",
            f"Kubernetes says: {message}." if message.text else "",
        )
        short = about is not resource and len(cluster.ready_pods(about)) < wanted(about)
        if not (short or cluster.is_recent(due, DAY) or {about.name, resource.name} & context.asked):
            yield Cleared(about, f"{text} Nothing here is known to wait for it.")
            continue
        node = cluster.find("Node", "", resource.text("spec.nodeName"))
        stranded = node is not None and not is_ready(node)  # only its kubelet can confirm that a pod has stopped
        quotes = (resource.quote("metadata.deletionTimestamp"), resource.quote("metadata.finalizers"), message.quote)
        involved = [cluster.workload_of(pod) for pod in users[:1]]
        yield Fault(
            about,
            "stuck_deletion",
            text,
            quotes,
            due,
            involved,
            symptom=stranded,
            inferred=not (finalizers or message.text),
        )


def _last_message(context: Context, resource: Resource) -> Message:
    if resource.kind == "Namespace":
        held = [
            Message.of(condition)
            for condition in resource.each("status.conditions")
            if condition.text("status") == "True"
        ]
        return next(reversed(held), Message(""))
    reasons = ("FailedKillPod", "FailedPreStopHook") if resource.kind == "Pod" else ()
    return next(iter(context.messages(resource, *reasons)), Message(""))


def _users(cluster: Cluster, resource: Resource) -> list[Resource]:
    pods = cluster.within(resource.namespace, "Pod") if resource.kind == "PersistentVolumeClaim" else []
    return [pod for pod in pods if resource.name in claims_of(pod) and not is_finished(pod)]
