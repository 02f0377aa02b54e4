"""Cordoning, uncordoning and draining nodes."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from pydantic import Field, field_validator

from rootcall.packs.kubernetes.actions.cluster_client import (
    ClusterAction,
    ClusterClient,
    DeclinedError,
    InCluster,
    Name,
    Right,
    path_of,
    uid_of,
)
from rootcall.packs.kubernetes.actions.owners import require_own_cordon
from rootcall.packs.kubernetes.actions.pods import (
    exhausted_budget,
    is_live,
    is_replaceable,
    options_for,
    ready_count,
    replaced,
)
from rootcall.packs.kubernetes.checks.nodes import node_problems
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.objects import Resource, is_ready
from rootcall.packs.kubernetes.snapshot import listing
from rootcall.plugin import ActionCall, Order, Plan, RefusedError, Sample
from rootcall.sdk.text import listed, plural

MOST_NODES = 20
EVICTION_PAUSE = 2.0  # seconds before a budget is asked again


class Nodes(InCluster):
    nodes: tuple[Name, ...] = Field(min_length=1, max_length=MOST_NODES)

    @field_validator("nodes")
    @classmethod
    def _each_once(cls, nodes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(nodes))


def _is_cordoned(node: Resource) -> bool:
    return bool(node.get("spec.unschedulable"))


async def _require_room(cluster_client: ClusterClient, closing: Sequence[str]) -> None:
    def takes_pods(node: Resource) -> bool:
        reserved = any(taint.text("key").startswith("node-role.kubernetes.io/") for taint in node.each("spec.taints"))
        return is_ready(node) and not (_is_cordoned(node) or reserved)

    if not any(takes_pods(node) for node in await cluster_client.all("Node") if node.name not in closing):
        raise RefusedError("no other node is ready and open to pods")


def _call(action: str, given: InCluster, nodes: Sequence[str]) -> ActionCall:
    cluster = {"cluster": given.cluster} if given.cluster else {}
    return ActionCall(name=action, parameters={"nodes": list(nodes)} | cluster)


class _Switch(ClusterAction[Nodes]):
    """Sets whether nodes take new pods."""

    parameters = Nodes
    closes: bool
    verb: str
    opposite: str

    async def read(self, given: Nodes) -> list[Resource]:
        return [await self.cluster_client(given).get("Node", "", name) for name in given.nodes]

    def planned(self, given: Nodes, nodes: Sequence[Resource], **fields: Any) -> Plan:
        if done := [node.name for node in nodes if _is_cordoned(node) == self.closes]:
            raise RefusedError(f"{listed(done)} {'is' if len(done) == 1 else 'are'} already {self.verb.lower()}ed")
        cluster_client = self.cluster_client(given)
        return Plan(
            targets=tuple(map(cluster_client.subject, nodes)),
            preview=f"{self.verb} {'node' if len(nodes) == 1 else 'nodes'} {listed(list(given.nodes), MOST_NODES)}.",
            blast_radius=len(nodes),
            connection=cluster_client.connection,
            undo=_call(self.opposite, given, given.nodes),
            pinned={"uids": [uid_of(node) for node in nodes]},
            **fields,
        )

    async def apply(self, cluster_client: ClusterClient, order: Order[Nodes], dry: bool) -> str:
        for node, uid in zip(await self.read(order.parameters), order.plan.pinned["uids"], strict=True):
            await cluster_client.patch(node, {"/metadata/uid": uid}, {"/spec/unschedulable": self.closes}, dry)
        return f"{self.verb}ed {listed(list(order.parameters.nodes), MOST_NODES)}."

    async def is_in_effect(self, cluster_client: ClusterClient, order: Order[Nodes]) -> bool | None:
        done = {_is_cordoned(node) == self.closes for node in await self.read(order.parameters)}
        return done.pop() if len(done) == 1 else None

    def rights(self, order: Order[Nodes]) -> Sequence[Right]:
        return [Right("patch", "Node", name=name) for name in order.parameters.nodes]


class Cordon(_Switch):
    name, description = "k8s.node_cordon", "Keep new pods off nodes."
    closes, verb, opposite, cures = True, "Cordon", "k8s.node_uncordon", False

    async def plan(self, parameters: Nodes) -> Plan:
        nodes = await self.read(parameters)
        await _require_room(self.cluster_client(parameters), parameters.nodes)
        held = ["Each takes pods now, and another node is ready and open to them."]
        return self.planned(parameters, nodes, preconditions=held, success="The nodes stay cordoned.")

    async def measure(self, cluster_client: ClusterClient, order: Order[Nodes]) -> Sample:
        still = [node.name for node in await self.read(order.parameters) if not _is_cordoned(node)]
        return Sample(not still, f"Open to pods: {listed(still)}." if still else "Every one of the nodes is cordoned.")


class Uncordon(_Switch):
    name, description = "k8s.node_uncordon", "Let cordoned nodes take pods."
    closes, verb, opposite = False, "Uncordon", "k8s.node_cordon"

    async def plan(self, parameters: Nodes) -> Plan:
        nodes = await self.read(parameters)
        for node in nodes:
            require_own_cordon(node)
            if wrong := node_problems(node):
                raise RefusedError(f"{node} is unfit to take pods ({listed(wrong)})")
        return self.planned(
            parameters,
            nodes,
            details=[f"{node.name} was last edited {edit}." for node in nodes if (edit := _last_edit(node))],
            preconditions=["Each is cordoned and healthy, and nothing is removing or rebooting it."],
            success="The nodes are open to pods, and those that were waiting and land there are ready.",
            baseline={"waiting": [uid_of(pod) for pod in await _pods_on(self.cluster_client(parameters), "")]},
        )

    async def measure(self, cluster_client: ClusterClient, order: Order[Nodes]) -> Sample:
        nodes = await self.read(order.parameters)
        if closed := [node.name for node in nodes if _is_cordoned(node) or node_problems(node)]:
            return Sample(False, f"Closed to pods: {listed(closed)}.")
        waited = set(order.plan.baseline["waiting"])
        landed = [pod for node in nodes for pod in await _pods_on(cluster_client, node.name) if uid_of(pod) in waited]
        ready = sum(map(is_ready, landed))
        pods = f"{ready} of the {plural(len(landed), 'waiting pod')} that landed there are ready"
        return Sample(ready == len(landed), f"Open to pods: {listed([node.name for node in nodes])}; {pods}.")


async def _pods_on(cluster_client: ClusterClient, node: str) -> list[Resource]:
    """Return a node's live pods in the namespaces that may be read or, with no node, the unscheduled pods."""
    found, _ = await listing(cluster_client.api, BUILT_IN["Pod"], "", fields=f"spec.nodeName={node}", keep=dict)
    return list(filter(is_live, map(Resource, found)))


def _last_edit(node: Resource) -> str:
    """Say who last edited a node and when, since whoever cordoned it may have had a reason."""
    edit = node.last_edit
    return f"by {edit.text('manager')} at {edit.text('time')}" if edit else ""


class Draining(InCluster):
    node: Name
    wait_seconds: int = Field(120, ge=0, le=1800, description="for disruption budgets")


class Drain(ClusterAction[Draining]):
    name, parameters, cures = "k8s.node_drain", Draining, False
    description = "Cordon a node and evict its pods."

    async def _evictable_pods(self, cluster_client: ClusterClient, node: str) -> list[Resource]:
        """Return the pods that a drain evicts: all but static pods and those of DaemonSets."""
        pods = await cluster_client.all("Pod", fields=f"spec.nodeName={node}")
        return [pod for pod in pods if is_live(pod) and not (pod.owner and pod.owner[0] in ("DaemonSet", "Node"))]

    async def plan(self, parameters: Draining) -> Plan:
        cluster_client = self.cluster_client(parameters)
        if cluster_client.api.namespaces:
            raise RefusedError("a drain touches every namespace, and only some are configured")
        node = await cluster_client.get("Node", "", parameters.node)
        pods = await self._evictable_pods(cluster_client, parameters.node)
        if orphans := [_full_name(pod) for pod in pods if not is_replaceable(pod)]:
            raise RefusedError(f"no controller would replace {listed(orphans)}")
        if _is_cordoned(node) and not pods:
            raise RefusedError(f"{node} is already drained")
        await _require_room(cluster_client, [node.name])
        budgets = await cluster_client.all("PodDisruptionBudget")
        held = dict.fromkeys(_full_name(budget) for pod in pods if (budget := exhausted_budget(budgets, pod)))
        local = [
            _full_name(pod) for pod in pods if any("emptyDir" in volume.raw for volume in pod.each("spec.volumes"))
        ]
        details = {
            f"It evicts {listed([_full_name(pod) for pod in pods], 10)}.": pods,
            f"It will stop if no disruption is allowed by then, as now, by {listed(list(held))}.": held,
            f"What {listed(local)} keep in emptyDir volumes will be lost.": local,
        }
        return Plan(
            targets=(cluster_client.subject(node),),
            preview=f"Cordon {node} and evict its {plural(len(pods), 'pod')}, within their disruption budgets.",
            details=tuple(text for text, holds in details.items() if holds),
            preconditions=("A controller would replace each pod, and another node is ready and open to pods.",),
            blast_radius=len(pods),
            connection=cluster_client.connection,
            success="The node runs none of those pods, and each has a ready replacement.",
            undo=None if _is_cordoned(node) else _call(Uncordon.name, parameters, [node.name]),
            pinned={"uid": uid_of(node), "cordoned": _is_cordoned(node)},
            baseline={"owners": await ready_count(cluster_client, pods), "pods": [uid_of(pod) for pod in pods]},
        )

    async def apply(self, cluster_client: ClusterClient, order: Order[Draining], dry: bool) -> str:
        node = await cluster_client.get("Node", "", order.parameters.node)
        await cluster_client.patch(
            node, {"/metadata/uid": order.plan.pinned["uid"]}, {"/spec/unschedulable": True}, dry
        )
        left = pods = [pod for pod in await self._evictable_pods(cluster_client, node.name) if is_replaceable(pod)]
        give_up = time.monotonic() + order.parameters.wait_seconds
        while left := [pod for pod in left if not await _evict(cluster_client, pod, dry)]:
            budgets = await cluster_client.all("PodDisruptionBudget")
            blockers = [exhausted_budget(budgets, pod) for pod in left]
            if dry or time.monotonic() >= give_up or all(budget and _is_settled(budget) for budget in blockers):
                why = listed(list(dict.fromkeys(str(budget) for budget in blockers if budget))) or "a disruption budget"
                moved = f"; {len(pods) - len(left)} of {plural(len(pods), 'pod')} were evicted" if not dry else ""
                raise RefusedError(f"{why} allows no eviction of {listed([_full_name(pod) for pod in left])}{moved}")
            await asyncio.sleep(EVICTION_PAUSE)
        return f"Cordoned {node} and evicted {plural(len(pods), 'pod')}."

    async def is_in_effect(self, cluster_client: ClusterClient, order: Order[Draining]) -> bool | None:
        name = order.parameters.node
        if not _is_cordoned(await cluster_client.get("Node", "", name)):
            return False
        left = {uid_of(pod) for pod in await self._evictable_pods(cluster_client, name)}
        before = set(order.plan.baseline["pods"])
        if left.isdisjoint(before):
            return True
        return False if order.plan.pinned["cordoned"] and left >= before else None

    async def measure(self, cluster_client: ClusterClient, order: Order[Draining]) -> Sample:
        baseline = order.plan.baseline
        if left := await self._evictable_pods(cluster_client, order.parameters.node):
            return Sample(False, f"{order.parameters.node} runs {plural(len(left), 'pod')}.")
        return await replaced(cluster_client, baseline["owners"], baseline["pods"])

    def rights(self, order: Order[Draining]) -> Sequence[Right]:
        return [Right("patch", "Node", name=order.parameters.node), Right("create", "Pod", subresource="eviction")]


def _full_name(resource: Resource) -> str:
    return f"{resource.namespace}/{resource.name}"


def _is_settled(budget: Resource) -> bool:
    """Return whether all of a budget's pods are healthy, so that waiting would not make it allow more."""
    counted = budget.count("status.observedGeneration") >= budget.count("metadata.generation")
    healthy = budget.count("status.currentHealthy") >= budget.count("status.expectedPods")
    return counted and healthy and not budget.get("status.disruptedPods")


async def _evict(cluster_client: ClusterClient, pod: Resource, dry: bool) -> bool:
    """Evict a pod, and return False if the server says to wait. A pod is never deleted instead."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": options_for(uid_of(pod), dry),
    }
    try:
        await cluster_client.writer.send("POST", f"{path_of(pod)}/eviction", eviction, dry=dry)
    except DeclinedError as error:
        if error.status not in (404, 409, 429):  # with the first two, the pod has gone by itself
            raise
        return error.status != 429
    return True
