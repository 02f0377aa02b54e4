"""Deleting a pod, and what that shares with a drain: budgets, and whether pods were replaced."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rootcall.packs.kubernetes.actions.cluster_client import (
    ClusterAction,
    ClusterClient,
    InCluster,
    Name,
    Namespace,
    Right,
    path_of,
    uid_of,
)
from rootcall.packs.kubernetes.objects import Resource, is_finished, is_ready
from rootcall.packs.kubernetes.selectors import selects
from rootcall.plugin import Order, Plan, RefusedError, Sample
from rootcall.sdk.text import listed, plural


def is_live(pod: Resource) -> bool:
    return not (is_finished(pod) or pod.get("metadata.deletionTimestamp"))


def is_replaceable(pod: Resource) -> bool:
    return bool(pod.owner and pod.owner[0] != "Node")


def exhausted_budget(budgets: Iterable[Resource], pod: Resource) -> Resource | None:
    """Return the budget that allows no disruption of a pod just now."""
    own = (
        budget for budget in budgets if budget.namespace == pod.namespace and budget.get("spec.selector") is not None
    )
    covering = (budget for budget in own if selects(budget.at("spec.selector"), pod.labels))
    return next((budget for budget in covering if not budget.count("status.disruptionsAllowed")), None)


def options_for(uid: str, dry: bool) -> dict[str, Any]:
    """Return delete options that pin the pod's uid, since a StatefulSet gives a new pod the old one's name."""
    return {"preconditions": {"uid": uid}} | ({"dryRun": ["All"]} if dry else {})


async def ready_count(cluster_client: ClusterClient, leaving: Sequence[Resource]) -> list[list[Any]]:
    """Return each owner of these pods, with how many ready pods it should have once they are replaced."""
    owners = Counter(pod.owner for pod in leaving if pod.owner and pod.owner[0] != "Job")
    ready = await _ready(cluster_client, owners, set(map(uid_of, leaving)))
    return [[*owner, count + ready[owner]] for owner, count in owners.items()]


async def replaced(cluster_client: ClusterClient, wanted: Sequence[Sequence[Any]], gone: Iterable[str]) -> Sample:
    counts = {(kind, namespace, name): count for kind, namespace, name, count in wanted}
    ready = await _ready(cluster_client, counts, set(gone))
    if short := [f"{key[2]} has {ready[key]} of {count}" for key, count in counts.items() if ready[key] < count]:
        return Sample(False, f"Of ready pods, {listed(short)}.")
    return Sample(True, f"The owners of the old pods have {plural(ready.total(), 'other pod')} ready.")


async def _ready(
    cluster_client: ClusterClient, owners: Iterable[tuple[str, str, str]], apart: set[str]
) -> Counter[Any]:
    keys = set(owners)
    pods = [pod for namespace in sorted({key[1] for key in keys}) for pod in await cluster_client.all("Pod", namespace)]
    return Counter(
        pod.owner for pod in pods if pod.owner in keys and is_live(pod) and is_ready(pod) and uid_of(pod) not in apart
    )


class Pod(InCluster):
    namespace: Namespace
    name: Name


class DeletePod(ClusterAction[Pod]):
    name, parameters = "k8s.delete_pod", Pod
    description = "Delete one pod, so that it is replaced."

    async def plan(self, parameters: Pod) -> Plan:
        cluster_client = self.cluster_client(parameters)
        pod = await cluster_client.get("Pod", parameters.namespace, parameters.name)
        if not (is_replaceable(pod) and pod.owner):
            raise RefusedError(f"no controller would replace {pod}")
        if not is_live(pod):
            raise RefusedError(f"{pod} has already ended, or is being deleted")
        if is_ready(pod) and (
            budget := exhausted_budget(await cluster_client.all("PodDisruptionBudget", pod.namespace), pod)
        ):
            raise RefusedError(f"{pod} is ready, and {budget} allows no disruption")
        between = await cluster_client.find(*pod.owner) if pod.owner[0] in ("ReplicaSet", "Job") else None
        kind, namespace, name = (between and between.owner) or pod.owner
        workload = Resource({"kind": kind, "metadata": {"namespace": namespace, "name": name}})
        return Plan(
            targets=(cluster_client.subject(workload),),
            preview=f"Delete {pod}, which {workload} then replaces.",
            preconditions=("A controller owns the pod, and no disruption budget forbids its loss.",),
            connection=cluster_client.connection,
            success="A new pod is ready in its place.",
            pinned={"uid": uid_of(pod)},
            baseline={"owners": await ready_count(cluster_client, [pod])},
        )

    async def apply(self, cluster_client: ClusterClient, order: Order[Pod], dry: bool) -> str:
        pod = await cluster_client.get("Pod", order.parameters.namespace, order.parameters.name)
        await cluster_client.writer.send("DELETE", path_of(pod), options_for(order.plan.pinned["uid"], dry), dry=dry)
        return f"Deleted {pod}."

    async def is_in_effect(self, cluster_client: ClusterClient, order: Order[Pod]) -> bool:
        pod = await cluster_client.find("Pod", order.parameters.namespace, order.parameters.name)
        return not pod or uid_of(pod) != order.plan.pinned["uid"] or bool(pod.get("metadata.deletionTimestamp"))

    async def measure(self, cluster_client: ClusterClient, order: Order[Pod]) -> Sample:
        return await replaced(cluster_client, order.plan.baseline["owners"], [order.plan.pinned["uid"]])

    def rights(self, order: Order[Pod]) -> Sequence[Right]:
        return [Right("delete", "Pod", order.parameters.namespace, order.parameters.name)]
