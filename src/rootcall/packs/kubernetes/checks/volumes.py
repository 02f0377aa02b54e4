"""Why a pod's claim has no volume."""

from collections.abc import Callable

from rootcall.core.units import listed
from rootcall.packs.kubernetes.checks.context import Context, Fault, namespace_of
from rootcall.packs.kubernetes.objects import Resource, amount, pairs
from rootcall.packs.kubernetes.selectors import selects, worded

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


def _missing(context: Context, workload: Resource, pod: Resource, name: str, quote: str) -> Fault:
    """A claim that a quota refused leaves no event, only its absence."""
    text = f"Pod {pod.name} mounts the claim {name}, which does not exist"
    waiting = [
        amount(one.text("spec.capacity.storage")) for one in context.cluster.all("PersistentVolume") if not _holder(one)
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
                    namespace_of(pod), "storage_quota_reached", text, quotes, 0.8, pod.created, (quota,), (workload,)
                )
    return Fault(workload, "volume_unavailable", f"{text}.", (quote,), since=pod.created)


def _unbound(context: Context, workload: Resource, claim: Resource) -> Fault | None:
    cluster, wanted = context.cluster, claim.text(_CLASS)

    def fault_of(cause: str, why: str, quote: str, *others: Resource) -> Fault:
        text = f"The claim {claim.name} is {claim.text('status.phase') or 'unbound'}: {why}."
        return Fault(workload, cause, text, (quote, claim.quote("metadata.name")), 1.0, claim.created, (claim, *others))

    volumes = cluster.all("PersistentVolume")
    named = [one for one in volumes if one.name == claim.text("spec.volumeName")]
    storage = cluster.find("StorageClass", "", wanted)
    if wanted and cluster.lacks("StorageClass", "", wanted) and all(one.text(_CLASS) != wanted for one in volumes):
        return fault_of("wrong_storage_class", f"there is no storage class {wanted}", claim.quote(_CLASS))
    dynamic = storage and not named and not storage.text("provisioner").endswith("no-provisioner")
    if dynamic or not volumes:
        if failed := context.messages(claim, "ProvisioningFailed", "FailedBinding"):
            return fault_of("volume_unavailable", str(failed[0]), failed[0].quote)
        if (storage and storage.text("volumeBindingMode") == "WaitForFirstConsumer") or not cluster.knows(
            "PersistentVolume"
        ):
            return None  # it waits for the pod to be placed, so the pod's trouble is something else
        why = f"{storage.text('provisioner')} has made it no volume" if storage and dynamic else "there is no volume"
        return fault_of("volume_unavailable", why, claim.quote("status.phase"))
    unmet = {volume: [need for need in _NEEDS if not need[2](claim, volume)] for volume in named or volumes}
    nearest = min(unmet, key=lambda volume: (len(unmet[volume]), bool(_holder(volume))))
    if not unmet[nearest]:
        return None
    cause, path, _ = unmet[nearest][0]
    selector = claim.at("spec.selector")
    selected = [pairs(selector.mapping("matchLabels")), *map(worded, selector.each("matchExpressions"))]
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
    """The claim that a volume is bound to. One that is released is still held by a claim that is gone."""
    name = volume.text("spec.claimRef.name")
    return f"an earlier {name}" if volume.text("status.phase") == "Released" else name
