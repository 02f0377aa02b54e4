"""The pack's three actions. A finished operation means only that the change began, so success is checked separately."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, Field

from rootcall.packs.gce import console
from rootcall.packs.gce.api import Api, group_path, instance_path
from rootcall.packs.gce.checks import GROUP, INSTANCE
from rootcall.packs.gce.resources import Group, Instance, Member, last
from rootcall.packs.gce.settings import Name
from rootcall.plugin import Action, ActionCall, ManagedError, Order, Plan, RefusedError, Sample
from rootcall.sdk.http import StatusError
from rootcall.sdk.reports import cause_words
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import listed, plural

POLL_SECONDS, MOST_POLLS = 1.0, 20  # an operation that is refused usually says so at once


class OnInstance(Strict):
    instance: Name
    zone: Name


class OnGroup(Strict):
    group: Name
    location: Name = Field(description="Its zone or region.")


class OnMember(OnGroup):
    instance: Name


class ToSize(OnGroup):
    size: int = Field(ge=0, le=10_000, strict=True)


class Request(NamedTuple):
    location: str
    path: str
    fields: Mapping[str, Any]
    body: Any = None


P = TypeVar("P", bound=BaseModel)


class _Action(Action[P]):
    def __init__(self, reader: Api, writer: Api) -> None:
        self._api, self._writer = reader, writer
        self._connection = f"{writer.address}, project {writer.project}"

    @abstractmethod
    def _request(self, order: Order[P]) -> Request: ...

    async def execute(self, order: Order[P]) -> str:
        location, path, fields, body = self._request(order)
        try:
            operation = await self._writer.change(path, order.key, fields, body)
        except StatusError as error:
            if error.status in (401, 403):
                refusal = str(error).rpartition("; ")[0]
                raise RefusedError(f"{refusal}; give packs.gce.actions credentials that may do this") from None
            raise RefusedError(str(error)) if 400 <= error.status < 500 else error from None
        for _ in range(MOST_POLLS):
            if operation.status == "DONE":
                break
            await asyncio.sleep(POLL_SECONDS)
            operation = await self._api.operation(location, operation.name)
        if operation.errors:
            raise RefusedError(f"Compute Engine refused: {operation.errors[0]}")
        return f"Compute Engine accepted it as {operation.name}."

    async def took_effect(self, order: Order[P]) -> bool | None:
        operation = await self._api.requested(self._request(order).location, order.key)
        return operation is not None and not operation.errors

    async def _membership(self, instance: Instance) -> list[Member]:
        """Return the members of an instance's group, or none if it has left it, which `created-by` does not show."""
        with suppress(_MissingError), _found("group"):
            members = await self._api.members(*instance.group) if instance.group else []
            return members if any(member.name == instance.name for member in members) else []
        return []


class InstanceReset(_Action[OnInstance]):
    name = "gce.instance_reset"
    description = "Hard-reset a hung Compute Engine instance; its disks stay."
    parameters = OnInstance

    def _request(self, order: Order[OnInstance]) -> Request:
        zone = order.parameters.zone
        return Request(zone, f"{instance_path(zone, order.parameters.instance)}/reset", {})

    async def plan(self, parameters: OnInstance) -> Plan:
        name, zone = parameters.instance, parameters.zone
        with _found(f"instance {name} in {zone}"):
            instance = await self._api.instance(zone, name)
        if instance.status != "RUNNING":
            raise RefusedError(f"{name} is {instance.status}, and only a running instance can be reset")
        _must_be_settled(await self._membership(instance))
        output = await self._api.console(zone, name)
        found = console.trouble(console.lines_of(output.contents))
        if found and found[0].fatal and found[0].cause == "boot_failure":
            raise RefusedError(f"{name} fails to boot, and would again")
        return Plan(
            targets=(self._api.subject(INSTANCE, zone, name),),
            preview=f"Reset instance {name} in {zone}.",
            details=("This is like pulling the plug: there is no shutdown, and what is only in memory is lost.",),
            preconditions=("It is running, and no group is acting on it.",),
            connection=self._connection,
            success="its console shows a whole new boot, and it passes any health check",
            # One that has come back by itself meanwhile must be left alone.
            pinned={"id": instance.id, "started": instance.last_start_timestamp, "sign": found and found[0].cause},
            baseline={"console": output.next},
        )

    async def sample(self, order: Order[OnInstance]) -> Sample:
        name, zone = order.parameters.instance, order.parameters.zone
        instance = await self._api.instance(zone, name)
        if instance.status != "RUNNING":
            return Sample(False, f"{name} is {instance.status}.")
        output = await self._api.console(zone, name, start := order.plan.baseline["console"])
        if output.next < start:  # the console has begun anew
            output = await self._api.console(zone, name, 0)
        lines = console.lines_of(output.contents)
        if found := console.trouble(lines):
            return Sample(False, f"The console of {name} shows a fault: {cause_words(found[0].cause)}.")
        member = next((member for member in await self._membership(instance) if member.name == name), None)
        if member and member.health:
            return Sample(member.serving, _status_text(member))
        if console.booted(lines):
            return Sample(True, f"{name} has booted.")
        return Sample(None if lines else False, f"The console of {name} shows no whole new boot.")


class RecreateInstance(_Action[OnMember]):
    name = "mig.recreate_instance"
    description = "Rebuild one instance of a managed group from the group's template."
    parameters = OnMember

    def _request(self, order: Order[OnMember]) -> Request:
        location, body = order.parameters.location, {"instances": [order.plan.pinned["link"]]}
        return Request(location, f"{group_path(location, order.parameters.group)}/recreateInstances", {}, body)

    async def plan(self, parameters: OnMember) -> Plan:
        name = parameters.instance
        group, members = await _group(self._api, parameters)
        member = next((member for member in members if member.name == name), None)
        if member is None:
            raise RefusedError(f"{name} is not an instance of {group.name}")
        _must_be_settled(members)
        others = sum(other.serving for other in members if other is not member)
        if member.serving and not others:
            raise RefusedError(f"{name} is the only instance of {group.name} that serves")
        old, new = last(member.template), last(group.instance_template)
        return Plan(
            targets=(self._api.subject(INSTANCE, member.zone, name),),
            preview=f"Delete {name}, and build it anew from template {new}.",
            details=(
                "Its stateful disks are kept, and all else on it is lost." if group.stateful else "All on it is lost.",
                *([f"It was built from {old}, so this is an update too."] if old != new else []),
            ),
            preconditions=(f"{group.name} is acting on no instance, and has {others} more serving.",),
            connection=self._connection,
            success="the instance has started anew, and passes any health check",
            pinned={"id": member.id, "template": new, "link": member.instance, "serving": member.serving},
            baseline={"started": (await self._api.instance(member.zone, name)).last_start_timestamp},
        )

    async def sample(self, order: Order[OnMember]) -> Sample:
        name = order.parameters.instance
        members = await self._api.members(order.parameters.location, order.parameters.group)
        if not (member := next((member for member in members if member.name == name), None)):
            return Sample(False, f"{name} has left the group.")
        if not member.serving:
            return Sample(False, _status_text(member))
        anew = (await self._api.instance(member.zone, name)).last_start_timestamp != order.plan.baseline["started"]
        return Sample(anew, _status_text(member) + ("" if anew else " It has not been rebuilt."))


class Resize(_Action[ToSize]):
    name = "mig.resize"
    description = "Set how many instances a managed group has."
    parameters = ToSize

    def _request(self, order: Order[ToSize]) -> Request:
        location, fields = order.parameters.location, {"size": order.parameters.size}
        return Request(location, f"{group_path(location, order.parameters.group)}/resize", fields)

    async def plan(self, parameters: ToSize) -> Plan:
        group, _ = await _group(self._api, parameters)
        old, new = group.target_size, parameters.size
        if old == new:
            raise RefusedError(f"{group.name} has a size of {new} already")
        await self._must_be_unowned(group, new)
        loss = f"The group chooses which {plural(old - new, 'instance')} to delete."
        return Plan(
            targets=(self._api.subject(GROUP, group.location, group.name),),
            preview=f"Resize {group.name} in {group.location} from {old} to {plural(new, 'instance')}.",
            details=(loss if new < old else f"New instances are built from template {last(group.instance_template)}.",),
            preconditions=("No autoscaler sets its size.",),
            blast_radius=abs(new - old),
            connection=self._connection,
            success=f"it has {plural(new, 'instance')}, and each serves",
            undo=ActionCall(name=self.name, parameters=parameters.model_dump() | {"size": old}),
            pinned={"id": group.id, "size": old},
        )

    async def took_effect(self, order: Order[ToSize]) -> bool | None:
        group = await self._api.group(order.parameters.location, order.parameters.group)
        if group.target_size == order.parameters.size:
            return True
        operation = await self._api.requested(order.parameters.location, order.key)
        return None if operation and operation.status != "DONE" else False

    async def sample(self, order: Order[ToSize]) -> Sample:
        members = await self._api.members(order.parameters.location, order.parameters.group)
        serving, size = sum(member.serving for member in members), order.parameters.size
        errors = [f": {error}" for member in members if not member.serving for error in member.errors]
        text = f"{serving} serving of {plural(len(members), 'instance')}, where {size} should be" + "".join(errors[:1])
        return Sample(serving == len(members) == size, f"{text.rstrip('.')}.")

    async def _must_be_unowned(self, group: Group, size: int) -> None:
        where = f"--{'zone' if group.zone else 'region'} {group.location} --project {self._api.project}"
        if group.name.startswith(("gke-", "gk3-")):
            patch = f"gcloud container clusters resize CLUSTER --node-pool POOL --num-nodes {size}"
            raise ManagedError(f"{group.name} belongs to a GKE node pool", owner="GKE", patch=patch)
        scaler = group.autoscaler and await self._api.autoscaler(group.location, last(group.autoscaler))
        if scaler and scaler.mode != "OFF":
            least, most = (
                (size, max(size, scaler.most)) if size > group.target_size else (min(size, scaler.least), size)
            )
            bounds = f"--min-num-replicas {least} --max-num-replicas {most}"
            patch = f"gcloud compute instance-groups managed update-autoscaling {group.name} {where} {bounds}"
            owner = f"autoscaler {scaler.name}"
            raise ManagedError(f"{owner} sets the size of {group.name}", owner=owner, patch=patch)


class _MissingError(RefusedError):
    pass


@contextmanager
def _found(what: str) -> Iterator[None]:
    try:
        yield
    except StatusError as error:
        raise _MissingError(f"there is no {what}") if error.status == 404 else error from None


async def _group(api: Api, parameters: OnGroup) -> tuple[Group, list[Member]]:
    with _found(f"instance group {parameters.group} in {parameters.location}"):
        location, name = parameters.location, parameters.group
        return await api.group(location, name), await api.members(location, name)


def _must_be_settled(members: list[Member]) -> None:
    if busy := [f"{member.name} is {member.current_action}" for member in members if member.current_action != "NONE"]:
        raise RefusedError(f"its group is at work already: {listed(busy, 3)}")


def _status_text(member: Member) -> str:
    doing = member.instance_status if member.current_action == "NONE" else member.current_action
    return f"{member.name} is {listed([word for word in (doing, member.health) if word])}."
