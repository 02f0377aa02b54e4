"""Actions on a Deployment, a StatefulSet or a DaemonSet."""

import re
import time
from abc import abstractmethod
from collections.abc import Sequence
from math import isclose
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field

from rootcall.packs.kubernetes.actions.cluster_client import (
    ClusterAction,
    ClusterClient,
    InCluster,
    Name,
    Namespace,
    Right,
    uid_of,
)
from rootcall.packs.kubernetes.actions.owners import require_no_autoscaler, require_unmanaged
from rootcall.packs.kubernetes.actions.sources import field_changes, settable
from rootcall.packs.kubernetes.actions.templates import bare, fingerprint, masked, merge_patch
from rootcall.packs.kubernetes.history import Revision, differences, revisions
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource, amount, containers
from rootcall.plugin import ActionCall, Handover, Order, Plan, RefusedError, Sample
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import iso

MOST_REPLICAS = 10_000
MOST_DIFFERENCES = 20
UNSET = "none"
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_AT_SOURCE = "values set at the source"
_UNMANAGED = "Nothing else, such as Argo CD, Flux or an operator, manages it."
_QUANTITY = re.compile(r"\d{1,15}(\.\d{1,6})?(m|[kMGT]|[KMGT]i)?")


class Workload(InCluster):
    namespace: Namespace
    name: Name
    kind: Literal["Deployment", "StatefulSet", "DaemonSet"] = "Deployment"


W = TypeVar("W", bound=Workload)


def size_of(workload: Resource) -> int:
    if workload.kind == "DaemonSet":
        return workload.count("status.desiredNumberScheduled")
    return workload.count("spec.replicas", 1)


class WorkloadAction(ClusterAction[W]):
    @abstractmethod
    async def change(
        self, cluster_client: ClusterClient, workload: Resource, order: Order[W]
    ) -> tuple[dict[str, Any], str]:
        """Return the fields to set, by JSON pointer, and what that does, in the past tense."""

    @abstractmethod
    def shows(self, workload: Resource, order: Order[W]) -> bool: ...

    async def read(self, given: W) -> Resource:
        return await self.cluster_client(given).get(given.kind, given.namespace, given.name)

    def planned(self, given: W, workload: Resource, pinned: dict[str, Any], **fields: Any) -> Plan:
        cluster_client = self.cluster_client(given)
        usual = {"blast_radius": size_of(workload), "success": f"Every pod of {workload.name} is up to date and ready."}
        return Plan(
            targets=(cluster_client.subject(workload),),
            connection=cluster_client.connection,
            pinned={"uid": uid_of(workload)} | pinned,
            baseline={"generation": workload.count("metadata.generation")},
            **usual | fields,
        )

    async def require_unmanaged(self, given: W, workload: Resource, patch: Raw, wanted: Raw) -> None:
        """Raise if a controller would revert the change.

        `wanted` is the part of the spec that would be replaced, and `patch` the same change with no secret in it.
        """
        spec = workload.at("spec").raw
        fields = field_changes(spec, spec | wanted)
        pinned = {_AT_SOURCE: {field.path: field.new for field in fields}}
        plan = self.planned(given, workload, pinned, preview=f"Change {workload} at its source.")
        await require_unmanaged(self.cluster_client(given), workload, patch, Handover(plan=plan, fields=fields))

    def again(self, given: W, **changes: Any) -> ActionCall:
        return ActionCall(name=self.name, parameters=given.model_dump(exclude_none=True) | changes)

    async def apply(self, cluster_client: ClusterClient, order: Order[W], dry: bool) -> str:
        workload = await self.read(order.parameters)
        wanted, did = await self.change(cluster_client, workload, order)
        expected = {
            "/metadata/uid": order.plan.pinned["uid"],
            "/metadata/generation": order.plan.baseline["generation"],
        }
        await cluster_client.patch(workload, expected, wanted, dry)
        return did

    async def is_in_effect(self, cluster_client: ClusterClient, order: Order[W]) -> bool:
        given = order.parameters
        workload = await cluster_client.find(given.kind, given.namespace, given.name)
        if workload and (wanted := order.plan.pinned.get(_AT_SOURCE)):
            now = settable(workload.at("spec").raw)
            return all(now.get(path) == value or _same_amount(now.get(path), value) for path, value in wanted.items())
        return bool(workload and uid_of(workload) == order.plan.pinned["uid"] and self.shows(workload, order))

    async def measure(self, cluster_client: ClusterClient, order: Order[W]) -> Sample:
        workload = await self.read(order.parameters)
        if workload.count("status.observedGeneration") < workload.count("metadata.generation"):
            return Sample(False, f"No controller has acted on {workload} yet.")
        paths = ("numberAvailable", "updatedNumberScheduled", "currentNumberScheduled")
        paths = paths if workload.kind == "DaemonSet" else ("availableReplicas", "updatedReplicas", "replicas")
        ready, updated, running = (workload.count(f"status.{path}") for path in paths)
        wanted = size_of(workload)
        held_back = workload.count("spec.updateStrategy.rollingUpdate.partition")
        done = ready == running == wanted and (updated >= wanted - held_back or _waits_for_deletion(workload))
        counts = f"wants {plural(wanted, 'pod')} and has {running}: {ready} ready, {updated} up to date"
        return Sample(done, f"{workload} {counts}.")

    def rights(self, order: Order[W]) -> Sequence[Right]:
        given = order.parameters
        return [Right("patch", given.kind, given.namespace, given.name)]


def _waits_for_deletion(workload: Resource) -> bool:
    return workload.text("spec.updateStrategy.type") == "OnDelete"


def _require_rolling(workload: Resource) -> None:
    if workload.get("spec.paused"):
        raise RefusedError(f"{workload} is paused, so no pod would be replaced")
    if _waits_for_deletion(workload):
        raise RefusedError(f"{workload} updates only on deletion, so no pod would be replaced")
    if not size_of(workload):
        raise RefusedError(f"{workload} has no pods")


def _downtime(workload: Resource) -> list[str]:
    stops = workload.text("spec.strategy.type") == "Recreate" or (
        workload.kind == "StatefulSet" and size_of(workload) == 1
    )
    return ["It will have no pods for a while, since the old stop before the new start."] if stops else []


class Restart(WorkloadAction[Workload]):
    name, parameters = "k8s.rollout_restart", Workload
    description = "Replace a workload's pods."

    async def plan(self, parameters: Workload) -> Plan:
        workload = await self.read(parameters)
        _require_rolling(workload)
        return self.planned(
            parameters,
            workload,
            {"template": fingerprint(workload.template), "last restart": _last_restart(workload)},
            preview=f"Restart the {plural(size_of(workload), 'pod')} of {workload}.",
            details=_downtime(workload),
            preconditions=[f"{workload} has pods, and is not paused."],
        )

    async def change(
        self, cluster_client: ClusterClient, workload: Resource, order: Order[Workload]
    ) -> tuple[dict[str, Any], str]:
        annotations = workload.template.mapping("metadata.annotations") | {_RESTARTED: iso(time.time())}
        return {"/spec/template/metadata/annotations": annotations}, f"Began a restart of {workload}."

    def shows(self, workload: Resource, order: Order[Workload]) -> bool:
        return bool(_last_restart(workload) != order.plan.pinned["last restart"])


def _last_restart(workload: Resource) -> str:
    return workload.template.mapping("metadata.annotations").get(_RESTARTED, "")


class Rollback(Workload):
    revision: int | None = Field(None, ge=1, description="by default, the one before")


class Undo(WorkloadAction[Rollback]):
    name, parameters = "k8s.rollout_undo", Rollback
    description = "Go back to an earlier revision."

    async def _revisions(self, workload: Resource, given: Rollback) -> tuple[Revision, Revision]:
        """Return the current revision, and the one to go back to."""
        holders = await self.cluster_client(given).all(
            "ReplicaSet" if given.kind == "Deployment" else "ControllerRevision", given.namespace
        )
        known = revisions([resource for resource in holders if resource.owner == workload.key])
        if not known or fingerprint(known[-1].template) != fingerprint(workload.template):
            raise RefusedError(f"no controller has acted on the latest change to {workload} yet")
        *earlier, current = known
        if wanted := [revision for revision in earlier if given.revision in (None, revision.number)]:
            return current, wanted[-1]
        kept = listed([str(revision.number) for revision in earlier], 10) or "none"
        raise RefusedError(f"{workload} is at revision {current.number}, and of earlier ones it has kept {kept}")

    async def plan(self, parameters: Rollback) -> Plan:
        workload = await self.read(parameters)
        _require_rolling(workload)
        current, wanted = await self._revisions(workload, parameters)
        old, new = masked(current, wanted)
        patch = {"template": merge_patch(old.template.raw, new.template.raw)}
        await self.require_unmanaged(parameters, workload, patch, {"template": bare(wanted.template)})
        changes = differences(old, new)
        more = [f"… and {len(changes) - MOST_DIFFERENCES} more."] if len(changes) > MOST_DIFFERENCES else []
        return self.planned(
            parameters,
            workload,
            {"template": fingerprint(current.template), "earlier template": fingerprint(wanted.template)},
            preview=f"Roll {workload} back from revision {current.number} to revision {wanted.number}.",
            details=[*changes[:MOST_DIFFERENCES], *more, *_downtime(workload)],
            preconditions=[f"Revision {current.number} is the latest, and {wanted.number} is still kept.", _UNMANAGED],
            undo=self.again(parameters, revision=current.number),
        )

    async def change(
        self, cluster_client: ClusterClient, workload: Resource, order: Order[Rollback]
    ) -> tuple[dict[str, Any], str]:
        _, wanted = await self._revisions(workload, order.parameters)
        return {"/spec/template": bare(wanted.template)}, f"Rolled {workload} back to revision {wanted.number}."

    def shows(self, workload: Resource, order: Order[Rollback]) -> bool:
        return bool(fingerprint(workload.template) == order.plan.pinned["earlier template"])


class Size(Workload):
    kind: Literal["Deployment", "StatefulSet"] = "Deployment"
    replicas: int = Field(ge=0, le=MOST_REPLICAS)


class Scale(WorkloadAction[Size]):
    name, parameters = "k8s.scale", Size
    description = "Set a workload's replicas."

    async def plan(self, parameters: Size) -> Plan:
        cluster_client, workload = self.cluster_client(parameters), await self.read(parameters)
        old, new = size_of(workload), parameters.replicas
        if old == new:
            raise RefusedError(f"{workload} already has {plural(new, 'replica')}")
        await require_no_autoscaler(cluster_client, workload, new)
        await self.require_unmanaged(parameters, workload, {"replicas": new}, {"replicas": new})
        return self.planned(
            parameters,
            workload,
            {"replicas": old},
            preview=f"Scale {workload} from {old} to {plural(new, 'replica')}.",
            details=["It will serve nothing."] if not new else [],
            preconditions=[f"It has {plural(old, 'replica')}, and no autoscaler.", _UNMANAGED],
            blast_radius=abs(new - old),
            success=f"{workload.name} has {plural(new, 'ready pod')}.",
            undo=self.again(parameters, replicas=old),
        )

    async def change(
        self, cluster_client: ClusterClient, workload: Resource, order: Order[Size]
    ) -> tuple[dict[str, Any], str]:
        replicas = order.parameters.replicas
        return {"/spec/replicas": replicas}, f"Scaled {workload} to {plural(replicas, 'replica')}."

    def shows(self, workload: Resource, order: Order[Size]) -> bool:
        return size_of(workload) == order.parameters.replicas


def _quantity(text: str) -> str:
    if text != UNSET and not (_QUANTITY.fullmatch(text) and amount(text)):
        raise ValueError(f"must be a quantity above zero, like 250m or 512Mi, or {UNSET!r} to remove it")
    return text


Quantity = Annotated[str, AfterValidator(_quantity)]


class Resources(Workload):
    container: Name | None = None
    cpu_request: Quantity | None = None
    cpu_limit: Quantity | None = None
    memory_request: Quantity | None = None
    memory_limit: Quantity | None = None

    @property
    def wanted(self) -> dict[str, str]:
        values = self.model_dump(exclude_none=True).items()
        return {name: value for name, value in values if name.endswith(("_request", "_limit"))}


def _path(field: str) -> str:
    """Turn a parameter's name into its path: `cpu_limit` is at `limits.cpu`."""
    resource, side = field.split("_")
    return f"{side}s.{resource}"


class SetResources(WorkloadAction[Resources]):
    name, parameters = "k8s.set_resources", Resources
    description = "Set a container's requests or limits."

    def _resized(self, workload: Resource, given: Resources) -> tuple[Raw, Fields, dict[str, str]]:
        """Return the new template, the container in it, and the values that it had."""
        template = Fields(bare(workload.template))
        choice = containers(template) if given.container else template.each("spec.containers")
        chosen = [container for container in choice if given.container in (None, container.text("name"))]
        if len(chosen) != 1:
            raise RefusedError(
                f"'container' must be {' or '.join(container.text('name') for container in containers(template))}"
            )
        resources = Fields(chosen[0].raw.setdefault("resources", {}))
        old = {field: resources.text(_path(field)) or UNSET for field in given.wanted}
        for field, value in given.wanted.items():
            side, resource = _path(field).split(".")
            others = {name: kept for name, kept in resources.mapping(side).items() if name != resource}
            resources.raw[side] = others | ({} if value == UNSET else {resource: value})
        return template.raw, chosen[0], old

    async def plan(self, parameters: Resources) -> Plan:
        workload = await self.read(parameters)
        _require_rolling(workload)
        template, container, old = self._resized(workload, parameters)
        if _same(old, parameters.wanted):
            raise RefusedError("it gives no request or limit that differs from the present one")
        for resource in ("cpu", "memory"):
            request, limit = (container.text(f"resources.{side}.{resource}") for side in ("requests", "limits"))
            if limit and amount(request) > amount(limit):
                raise RefusedError(f"the {resource} request, {request}, would be above its limit, {limit}")
        patch = {"template": merge_patch(bare(workload.template), template)}
        await self.require_unmanaged(parameters, workload, patch, {"template": template})
        changes = [f"{_path(field)}: {old[field]} -> {value}" for field, value in parameters.wanted.items()]
        return self.planned(
            parameters,
            workload,
            {"template": fingerprint(workload.template)},
            preview=f"Change the resources of container {container.text('name')} in {workload}, replacing its pods.",
            details=[*changes, *_downtime(workload)],
            preconditions=["No request would be above its limit.", _UNMANAGED],
            undo=self.again(parameters, **old),
        )

    async def change(
        self, cluster_client: ClusterClient, workload: Resource, order: Order[Resources]
    ) -> tuple[dict[str, Any], str]:
        template, container, _ = self._resized(workload, order.parameters)
        return {"/spec/template": template}, f"Set the resources of {container.text('name')} in {workload}."

    def shows(self, workload: Resource, order: Order[Resources]) -> bool:
        return _same(self._resized(workload, order.parameters)[2], order.parameters.wanted)


def _same_amount(old: object, new: object) -> bool:
    return bool(amount(str(new))) and isclose(amount(str(old)), amount(str(new)))


def _same(old: dict[str, str], new: dict[str, str]) -> bool:
    """Compare quantities by value, since the server writes 1024Mi back as 1Gi."""
    return all(isclose(amount(old[field]), amount(value)) for field, value in new.items())
