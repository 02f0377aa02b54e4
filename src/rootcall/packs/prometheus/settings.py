"""`packs.prometheus` in the configuration."""

from pydantic import Field

from rootcall.core.times import DAY, Duration
from rootcall.core.values import Strict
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


class Settings(Connection):
    max_range: Duration = Field(31 * DAY, gt=0)
    min_step: Duration = Field(1.0, gt=0)
    max_points: int = Field(1500, ge=2, le=11_000)
    max_series: int = Field(5000, ge=1)
    queries: tuple[Query, ...] = ()
    discover: bool = True
    query_budget: int = Field(60, ge=0)
    scope_labels: tuple[str, ...] = ("cluster", "namespace", "env", "environment")
