"""`packs.prometheus` in the configuration."""

import re

from pydantic import Field, FiniteFloat, field_validator

from rootcall.plugin import Kind, Unit
from rootcall.sdk.http import Connection
from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.times import DAY, Duration


class Query(Strict):
    """A query of the user's own that triage runs for every case."""

    name: str
    """What reports call this metric."""
    query: str
    """The PromQL expression to run."""
    kind: Kind | None = None
    """What the query measures, which decides how triage judges it. By default it is guessed from `name`."""
    unit: Unit | None = None
    """The unit of its values. By default it is guessed from `name`."""
    component: str | None = None
    """The component that all its series belong to. By default, each series' labels name it."""
    component_label: str | None = None
    """The label that names each series' component, if it is not a usual one such as `service` or `job`."""
    peer_label: str | None = None
    """For a query about calls from one component to another, the label that names the one that is called."""


class Watched(Strict):
    """A query that a watcher looks after. What is left out is guessed from its name."""

    name: str
    """The name of this gauge, in notifications and in a watcher's `thresholds`."""
    query: str = Field(min_length=1)
    """The PromQL expression to poll. Each of its series, up to 1,000, is judged by itself."""
    kind: Kind | None = None
    """What the query measures, which sets the defaults of `below` and `floor`. By default it is guessed from `name`."""
    unit: Unit | None = None
    """The unit of its values. By default it is guessed from `name`."""
    warning: FiniteFloat | None = None
    """The value past which a series is a warning."""
    critical: FiniteFloat | None = None
    """The value past which a series is critical."""
    below: bool | None = None
    """Whether low values are the bad ones. By default they are only for the kinds `success` and `up`."""
    limit: FiniteFloat | None = Field(None, gt=0)
    """The value at which a series is full. It turns on forecasts, and makes `warning` and `critical` shares of it."""
    floor: FiniteFloat | None = Field(None, ge=0)
    """The smallest change from a series' usual level that counts as trouble. A query with no threshold and no `limit`
    gets one that suits its `kind`."""
    may_be_empty: bool = False
    """Whether it is normal for the query to return no series. If false, that is a warning."""


class Settings(Connection):
    max_range: Duration = Field(31 * DAY, gt=0)
    """The longest time that a range query may cover. A longer one is refused."""
    min_step: Duration = Field(1.0, gt=0)
    """The smallest step of a range query. A smaller one is raised to this."""
    max_points: int = Field(1500, ge=2, le=11_000)
    """The most points in each series of a range query. The step is raised to fit."""
    max_series: int = Field(5000, ge=1)
    """The most series to keep from one query. With more, those that changed most are kept."""
    queries: tuple[Query, ...] = ()
    """Your own queries, for triage to run in every case. They do not count towards `query_budget`."""
    discover: bool = True
    """Whether triage finds metrics to read by itself. If false, it reads only the alert's rule and `queries`."""
    technologies: Names = ()
    """More files that describe software, added to those of the top-level `technologies`."""
    query_budget: int = Field(90, ge=0)
    """The most queries that triage runs on the metrics that it finds, in one case. Beyond it, the least useful are left
    out, and the report says so."""
    series_budget: int = Field(5000, ge=0)
    """The most series that triage's first round reads at full resolution. With more, it reads them coarsely first, and
    then reads the suspects closely."""
    scope_labels: Names = ("cluster", "namespace", "env", "environment")
    """Labels that, if the alert has them, limit triage's queries to series with the same value or without the label."""
    watch: dict[str, tuple[Watched, ...]] = Field(default_factory=dict)
    """Queries for a watcher to poll, as a list under each skill's name. A bare list is the skill `prometheus`."""

    @property
    def round_budget(self) -> int:
        """Return the queries that are kept back from `query_budget` for each of the two later rounds."""
        return self.query_budget // 6

    @field_validator("watch", mode="before")
    @classmethod
    def _named(cls, watch: object) -> object:
        return {"prometheus": watch} if isinstance(watch, list | tuple) else watch

    @field_validator("watch")
    @classmethod
    def _distinct(cls, watch: dict[str, tuple[Watched, ...]]) -> dict[str, tuple[Watched, ...]]:
        for name, queries in watch.items():
            if not re.fullmatch(r"[A-Za-z][\w-]{0,40}", name, re.ASCII):
                raise ValueError(f"{name[:60]!r} cannot name a skill; use letters, digits, - and _")
            if not queries or len({watched.name for watched in queries}) < len(queries):
                raise ValueError(f"must give {name} at least one query, and each a name of its own")
        return watch
