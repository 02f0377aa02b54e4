"""Why a pod's claim has no volume."""

from collections.abc import Callable

from rootcall.packs.kubernetes.checks.context import Context, Fault, Verdicts, namespace_of
from rootcall.packs.kubernetes.objects import Fields, Resource, amount, named, pairs
from rootcall.packs.kubernetes.selectors import requirement_text, selects
from rootcall.sdk.text import listed

SMALLEST_CLAIM = 2**30  # bytes; a quota with no more room than this refuses nearly any claim
_SIZE, _CLASS = "spec.resources.requests.storage", "spec.storageClassName"

# What a volume must have to be bound: the cause if it alone is lacking, the claim's field, and the test.
_NEEDS: tuple[tuple[str, str, Callable[[Resource, Resource], bool]], ...] = (
    ("wrong_storage_class", _CLASS, lambda claim, volume: claim.text(_CLASS) == volume.text(_CLASS)),
    ("unmet_volume_selector", "spec.selector", lambda claim, volume: selects(claim.at("spec.selector"), volume.labels)),
    (
        "wrong_access_mode",
        "spec.accessModes",
        lambda claim, volume: set(claim.texts("spec.accessModes")) <= set(volume.texts("spec.accessModes")),
    ),
    (
        "volume_too_small",
        _SIZE,
        lambda claim, volume: amount(claim.text(_SIZE)) <= amount(volume.text("spec.capacity.storage")),
    ),
    ("volume_already_bound", "status.phase", lambda claim, volume: _holder(volume) in ("", claim.name)),
)


def claim_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    cluster = context.cluster
    for volume in pod.each("spec.volumes"):
        if not (name := volume.text("persistentVolumeClaim.claimName")):
            continue
        claim = cluster.find("PersistentVolumeClaim", pod.namespace, name)
        if cluster.lacks("PersistentVolumeClaim", pod.namespace, name):
            return _missing(context, workload, pod, name, volume.quote("persistentVolumeClaim"))
        if claim and claim.text("status.phase") != "Bound" and (fault := _unbound(context, workload, claim)):
            return fault
    return None


def shared_claim_note(context: Context, workload: Resource, pod: Resource) -> str:
    """Return a note if the pod mounts a ReadWriteOnce claim that a pod on another node already has."""
    cluster = context.cluster
    for name in claims_of(pod):
        claim = cluster.find("PersistentVolumeClaim", pod.namespace, name)
        if not claim or not all(mode.startswith("ReadWriteOnce") for mode in claim.texts("spec.accessModes")):
            continue
        for other in cluster.workloads:
            placed = (
                resource
                for resource in cluster.live_pods(other)
                if resource.text("spec.nodeName") not in ("", pod.text("spec.nodeName"))
            )
            if holder := next(
                (other for other in placed if other.namespace == pod.namespace and name in claims_of(other)), None
            ):
                modes = listed(claim.texts("spec.accessModes"))
                node = holder.text("spec.nodeName")
                return f"Its claim {name} is {modes}, and {holder.name} already mounts it on {node}."
    return ""


def pinned_volume_note(context: Context, pod: Resource) -> str:
    """Return a note on which nodes the pod's volume is tied to, if any."""
    for name in claims_of(pod):
        claim = context.cluster.find("PersistentVolumeClaim", pod.namespace, name)
        volume = context.cluster.find("PersistentVolume", "", claim.text("spec.volumeName")) if claim else None
        if volume and (terms := volume.each("spec.nodeAffinity.required.nodeSelectorTerms")):
            where = " or ".join(" and ".join(map(requirement_text, term.each("matchExpressions"))) for term in terms)
            selector = pairs(pod.mapping("spec.nodeSelector"))
            asks = f", and the pod asks for {selector}" if selector else ""
            return f"The node affinity of {volume}, behind the claim {name}, requires {where}{asks}."
    return ""


def claims_of(template: Fields) -> list[str]:
    return [
        name for volume in template.each("spec.volumes") if (name := volume.text("persistentVolumeClaim.claimName"))
    ]


def check_claims(context: Context) -> Verdicts:
    """Check claims that no pod waits for: lost ones, ones that cannot grow, and unbound ones that are asked about."""
    cluster = context.cluster
    for claim in cluster.all("PersistentVolumeClaim"):
        phase = claim.text("status.phase")
        if phase == "Lost":
            text = f"The claim {claim.name} has lost its volume, {claim.text('spec.volumeName')}."
            yield Fault(claim, "volume_unavailable", text, (claim.quote("status.phase"),))
        elif phase == "Pending" and claim.name in context.asked and claim.key not in _mounted(context):
            yield from filter(None, [_unbound(context, claim, claim)])
        elif amount(claim.text("status.capacity.storage")) < amount(claim.text(_SIZE)):
            for message in context.messages(claim, "VolumeResizeFailed", "ExternalExpanding")[:1]:
                text = f"The claim {claim.name} has not grown to {claim.text(_SIZE)}: {message}."
                yield context.unless_standing(Fault(claim, "volume_too_small", text, (message.quote,), message.time))


def _mounted(context: Context) -> set[tuple[str, str, str]]:
    return {
        ("PersistentVolumeClaim", pod.namespace, name) for pod in context.cluster.all("Pod") for name in claims_of(pod)
    }


def _missing(context: Context, workload: Resource, pod: Resource, name: str, quote: str) -> Fault:
    """Return the fault for a claim that does not exist.

    A full quota is looked for, since its refusal leaves no event.
    """
    text = f"Pod {pod.name} mounts the claim {name}, which does not exist"
    waiting = [
        amount(volume.text("spec.capacity.storage"))
        for volume in context.cluster.all("PersistentVolume")
        if not _holder(volume)
    ]
    for quota in context.cluster.within(pod.namespace, "ResourceQuota"):
        for key, hard in quota.mapping("status.hard").items():
            used = quota.mapping("status.used").get(key, "0")
            room = amount(hard) - amount(used)
            small = key.endswith("requests.storage") and (room <= SMALLEST_CLAIM or room < min(waiting, default=0.0))
            if small or (key.endswith("persistentvolumeclaims") and room <= 0):
                text += f", and {quota} leaves little room for it: {key} is at {used} of {hard}."
                quotes = (quote, quota.quote("status.hard"))
                return Fault(
                    namespace_of(pod), "storage_quota_reached", text, quotes, pod.created, (quota,), (workload,)
                )
    others = [claim.name for claim in context.cluster.within(pod.namespace, "PersistentVolumeClaim")]
    text += f"; there is {listed(others, 3)}." if others else "."
    absent = named("PersistentVolumeClaim", pod.namespace, name)
    return Fault(workload, "volume_unavailable", text, (quote,), pod.created, (absent,))


def _unbound(context: Context, workload: Resource, claim: Resource) -> Fault | None:
    cluster, wanted = context.cluster, claim.text(_CLASS)

    def fault_of(cause: str, why: str, quote: str, *others: Resource) -> Fault:
        text = f"The claim {claim.name} is {claim.text('status.phase') or 'unbound'}: {why}."
        return Fault(workload, cause, text, (quote, claim.quote("metadata.name")), claim.created, (claim, *others))

    volumes = cluster.all("PersistentVolume")
    chosen = [volume for volume in volumes if volume.name == claim.text("spec.volumeName")]
    storage = cluster.find("StorageClass", "", wanted)
    if (
        wanted
        and cluster.lacks("StorageClass", "", wanted)
        and all(volume.text(_CLASS) != wanted for volume in volumes)
    ):
        return fault_of("wrong_storage_class", f"there is no storage class {wanted}", claim.quote(_CLASS))
    dynamic = storage and not chosen and not storage.text("provisioner").endswith("no-provisioner")
    if dynamic or not volumes:
        if failed := context.messages(claim, "ProvisioningFailed", "FailedBinding"):
            return fault_of("volume_unavailable", str(failed[0]), failed[0].quote)
        if (storage and storage.text("volumeBindingMode") == "WaitForFirstConsumer") or not cluster.knows(
            "PersistentVolume"
        ):
            return None  # it waits for the pod to be placed, so the pod's trouble is something else
        why = f"{storage.text('provisioner')} has made it no volume" if storage and dynamic else "there is no volume"
        return fault_of("volume_unavailable", why, claim.quote("status.phase"))
    unmet = {volume: [need for need in _NEEDS if not need[2](claim, volume)] for volume in chosen or volumes}
    nearest = min(unmet, key=lambda volume: (len(unmet[volume]), bool(_holder(volume))))
    if not unmet[nearest]:
        return None
    cause, path, _ = unmet[nearest][0]
    selector = claim.at("spec.selector")
    selected = [pairs(selector.mapping("matchLabels")), *map(requirement_text, selector.each("matchExpressions"))]
    asks, has = {
        "wrong_storage_class": (f"class {wanted or '(none)'}", f"class {nearest.text(_CLASS) or '(none)'}"),
        "unmet_volume_selector": (f"labels {listed(list(filter(None, selected)))}", pairs(nearest.labels) or "none"),
        "wrong_access_mode": (listed(claim.texts("spec.accessModes")), listed(nearest.texts("spec.accessModes"))),
        "volume_too_small": (claim.text(_SIZE), nearest.text("spec.capacity.storage")),
        "volume_already_bound": ("a free volume", f"been bound to {_holder(nearest)}"),
    }[cause]
    why = f"it asks for {asks}, and the nearest volume, {nearest.name}, has {has}"
    return fault_of(cause, why, claim.quote(path), nearest)


def _holder(volume: Resource) -> str:
    """Return the name of the claim that holds a volume. A Released volume is still held by a deleted claim."""
    name = volume.text("spec.claimRef.name")
    return f"an earlier {name}" if volume.text("status.phase") == "Released" else name
