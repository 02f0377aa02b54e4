"""The parts of Compute Engine's resources that are read, each with the row that it becomes in evidence.

An instance's metadata holds start-up scripts and keys, so nothing of it is kept but which group made it.
"""

from typing import Any, TypeAlias

from pydantic import AliasPath, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from rootcall.sdk.text import single_line
from rootcall.sdk.times import Moment, iso

Row: TypeAlias = dict[str, Any]


class Resource(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, alias_generator=to_camel, coerce_numbers_to_str=True)


def _at(key: str, *path: str | int, default: Any) -> Any:
    return Field(default, validation_alias=AliasPath(key, *path))


def last(link: str) -> str:
    """Return the name at the end of a resource's URL."""
    return link.rpartition("/")[2]


def _row(**fields: Any) -> Row:
    return {key: value for key, value in fields.items() if value is not None and value not in ("", [], {})}


class Problem(Resource):
    code: str = ""
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.code, single_line(self.message)]))


class Instance(Resource):
    name: str
    id: str
    zone: str
    status: str
    status_message: str = ""
    machine_type: str = ""
    last_start_timestamp: Moment | None = None
    last_stop_timestamp: Moment | None = None
    model: str = _at("scheduling", "provisioningModel", default="")
    preemptible: bool = _at("scheduling", "preemptible", default=False)
    metadata: list[dict[str, Any]] = _at("metadata", "items", default=[])

    @property
    def group(self) -> tuple[str, str] | None:
        """The zone or region, and the name, of the group that made it."""
        link = next((str(item.get("value")) for item in self.metadata if item.get("key") == "created-by"), "")
        place, found, name = link.partition("/instanceGroupManagers/")
        return (last(place), name) if found else None

    def row(self) -> Row:
        return _row(
            instance=self.name,
            zone=last(self.zone),
            status=self.status,
            message=self.status_message,
            machine=last(self.machine_type),
            spot=self.preemptible or self.model == "SPOT" or None,
            group=self.group and self.group[1],
            started=self.last_start_timestamp and iso(self.last_start_timestamp),
            stopped=self.last_stop_timestamp and iso(self.last_stop_timestamp),
        )


class Member(Resource):
    instance: str = ""
    id: str = ""
    instance_status: str = ""
    current_action: str = "NONE"
    health: str = _at("instanceHealth", 0, "detailedHealthState", default="")
    template: str = _at("version", "instanceTemplate", default="")
    errors: list[Problem] = _at("lastAttempt", "errors", "errors", default=[])

    @property
    def name(self) -> str:
        return last(self.instance)

    @property
    def zone(self) -> str:
        return last(self.instance.rpartition("/instances/")[0])

    @property
    def serving(self) -> bool:
        """Whether it runs and passes its health check, if its group has one."""
        return (self.instance_status, self.current_action) == ("RUNNING", "NONE") and self.health in ("", "HEALTHY")

    def row(self) -> Row:
        return _row(
            instance=self.name,
            zone=self.zone,
            status=self.instance_status,
            action=self.current_action,
            health=self.health,
            template=last(self.template),
            errors=[str(error) for error in self.errors],
        )


class Group(Resource):
    name: str
    id: str
    zone: str = ""
    region: str = ""
    base_instance_name: str = ""
    target_size: int = 0
    instance_template: str = ""
    stable: bool = _at("status", "isStable", default=False)
    autoscaler: str = _at("status", "autoscaler", default="")
    stateful: bool = _at("status", "stateful", "hasStatefulConfig", default=False)

    @property
    def location(self) -> str:
        return last(self.zone or self.region)

    def row(self) -> Row:
        return _row(
            group=self.name,
            location=self.location,
            size=self.target_size,
            stable=self.stable,
            template=last(self.instance_template),
            prefix=self.base_instance_name,
            autoscaler=last(self.autoscaler),
            stateful=self.stateful or None,
        )


class Autoscaler(Resource):
    name: str
    mode: str = _at("autoscalingPolicy", "mode", default="ON")
    least: int = _at("autoscalingPolicy", "minNumReplicas", default=0)
    most: int = _at("autoscalingPolicy", "maxNumReplicas", default=0)
    status_details: list[dict[str, Any]] = Field(default_factory=list)

    def row(self) -> Row:
        states = [detail.get("type") for detail in self.status_details]
        return _row(autoscaler=self.name, mode=self.mode, least=self.least, most=self.most, states=states)


class Operation(Resource):
    name: str
    operation_type: str = ""
    target_link: str = ""
    status: str
    user: str = ""
    insert_time: Moment
    zone: str = ""
    region: str = ""
    client_operation_id: str = ""
    errors: list[Problem] = _at("error", "errors", default=[])

    def row(self) -> Row:
        return _row(
            time=iso(self.insert_time),
            operation=self.operation_type.rpartition(".")[2],
            kind=last(self.target_link.rpartition("/")[0]),
            target=last(self.target_link),
            location=last(self.zone or self.region),
            user=self.user,
            status=self.status,
            errors=[str(error) for error in self.errors],
        )


class Console(Resource):
    contents: str = ""
    start: int = 0
    next: int = 0
