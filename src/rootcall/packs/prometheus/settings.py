"""`packs.prometheus` in the configuration."""

import re

from pydantic import Field, FiniteFloat, field_validator

from rootcall.core.times import DAY, Duration
from rootcall.core.values import Names, Strict
from rootcall.plugin import Kind, Unit
from rootcall.plugin.http import Connection


class Query(Strict):
    """A query of the user's own that triage runs for every case."""

    name: str
    query: str
    kind: Kind | None = None
    unit: Unit | None = None
    component: str | None = None
    """The component that every series belongs to; by default its labels say."""
    component_label: str | None = None
    peer_label: str | None = None


class Watched(Strict):
    """A query that a watcher looks after. What is left out is guessed from its name."""

    name: str
    query: str = Field(min_length=1)
    kind: Kind | None = None
    unit: Unit | None = None
    warning: FiniteFloat | None = None
    critical: FiniteFloat | None = None
    below: bool | None = None
    limit: FiniteFloat | None = Field(None, gt=0)
    floor: FiniteFloat | None = Field(None, ge=0)
    may_be_empty: bool = False


class Settings(Connection):
    max_range: Duration = Field(31 * DAY, gt=0)
    min_step: Duration = Field(1.0, gt=0)
    max_points: int = Field(1500, ge=2, le=11_000)
    max_series: int = Field(5000, ge=1)
    queries: tuple[Query, ...] = ()
    discover: bool = True
    technologies: Names = ()
    """The same as the top-level `technologies`, and read with it."""
    query_budget: int = Field(90, ge=0)
    series_budget: int = Field(5000, ge=0)
    """The series that the first round may read at the scrape interval. With more, it takes a coarse look first."""
    scope_labels: Names = ("cluster", "namespace", "env", "environment")
    watch: dict[str, tuple[Watched, ...]] = Field(default_factory=dict)
    """Lists of queries by the name of their skill. A bare list is the skill `prometheus`."""

    @property
    def round_budget(self) -> int:
        """The queries that are kept back from `query_budget` for each of the two later rounds."""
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
            if not queries or len({one.name for one in queries}) < len(queries):
                raise ValueError(f"must give {name} at least one query, and each a name of its own")
        return watch
