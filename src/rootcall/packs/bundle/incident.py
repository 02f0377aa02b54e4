"""The shapes of `incident.json` and `series.json`."""

from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from rootcall.plugin import Change, Edge, Entity, Finding, Kind, Metric, Signal, Subject, Unit
from rootcall.sdk.settings import Frozen
from rootcall.sdk.times import Moment

FORMAT = 1


class Typed(Frozen):
    """A JSON object as a person may have typed it: keys in any case, stray spaces, blanks for nothing."""

    @model_validator(mode="before")
    @classmethod
    def _tidied(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy = {
            str(key).strip().lower(): value.strip() if isinstance(value, str) else value for key, value in data.items()
        }
        return {key: value for key, value in tidy.items() if value not in ("", None)}


class Alert(Typed):
    component: str
    metric: str = ""


class Column(Typed):
    """What a column of `metrics.csv` measures, where its name is not enough."""

    kind: Kind | None = None
    unit: Unit | None = None
    subject: Subject | None = None
    node: str | tuple[str, ...] = ()
    peer: str | None = None
    part: str | None = None
    """The one instance, endpoint or version that the series is about."""
    name: str | None = None
    """The metric's name in reports, where several columns share it."""


class RuleSeries(Frozen):
    """A series that an exported alert's rule watched. It has its own times, so it is not in `metrics.csv`."""

    component: str
    name: str
    kind: Kind
    unit: Unit
    peer: str | None = None
    part: str | None = None
    labels: dict[str, str]
    times: tuple[float, ...]
    values: tuple[float | None, ...]
    holds: bool | None = None
    since: float | None = None
    comparison: str | None = None
    threshold: float | None = None
    cause: str | None = None
    limit: float | None = None

    @model_validator(mode="after")
    def _paired(self) -> "RuleSeries":
        if not 0 < len(self.times) == len(self.values):
            raise ValueError("must have one value for each time")
        return self


class Export(Frozen):
    """What `rootcall export` adds, so that a case replays to the same result."""

    signal: Signal
    alerts: tuple[RuleSeries, ...] = ()
    subjects: dict[str, Subject] = Field(default_factory=dict)
    placement: tuple[tuple[str, str], ...] = ()
    findings: tuple[Finding, ...] = ()
    changes: tuple[Change, ...] = ()
    ruled_out: tuple[str, ...] = ()
    checked: tuple[str, ...] = ()
    blind_spots: tuple[str, ...] = ()
    partial: bool = False
    scant: bool = False
    entities: tuple[Entity, ...] = ()
    relations: tuple[Edge, ...] = ()
    folders: dict[str, str] = Field(default_factory=dict)
    earlier_days: tuple[Metric, ...] = ()
    """Each is a row of a call in `evidence.jsonl`."""
    files: dict[str, str] = Field(default_factory=dict)
    """For each piece of evidence that was written as logs or spans, the file that holds it now."""


# Building an export's validator takes longer than reading a small bundle, and most bundles are not exports.
_IF_GIVEN = GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(Export.model_validate))


class Incident(Typed):
    format: int = FORMAT
    start: Moment | None = None
    time: Moment | None = None
    title: str | None = None
    namespace: str | None = None
    alert: Alert | None = None
    export: Annotated[Export | None, _IF_GIVEN] = None
