"""`packs.datadog` in the configuration."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from pydantic import Field, model_validator

from rootcall.plugin import Kind, Scope, Unit, Window
from rootcall.sdk.http import Connection
from rootcall.sdk.settings import OR_ONE, Names, Strict

USUAL_SITE = "datadoghq.com"
Product = Literal["logs", "spans", "metrics", "monitors"]


class Query(Strict):
    """A metric query of the user's own that triage runs for every case."""

    name: str
    """What reports call this metric."""
    query: str
    """The query, in Datadog's syntax for metrics."""
    kind: Kind | None = None
    """What the query measures, which decides how triage judges it. By default it is guessed from `name`."""
    unit: Unit | None = None
    """The unit of its values. By default it is guessed from `name`."""
    component: str | None = None
    """The component that all its series belong to. By default, each series' tags name it."""


class Settings(Connection):
    credentials_cure = "check api_key, app_key and its scopes, and 'site': keys work only on their own"
    path_cure = "check 'site'"

    url: str = ""
    """The address of Datadog's API, as for a proxy. By default it follows from `site`."""
    site: str = USUAL_SITE
    """The Datadog site of your organisation, such as `datadoghq.eu`."""
    api_key: str = Field(min_length=1)
    """Your organisation's Datadog API key."""
    app_key: str = Field(min_length=1)
    """A Datadog application key that may read what `use` lists."""
    use: Annotated[tuple[Product, ...], OR_ONE] = get_args(Product)
    """The Datadog products to read. Leave out those that you do not have, or they are reported as blind spots."""
    tags: Names = ()
    """Tags, such as `env:prod`, that narrow the logs, spans and usual metrics that triage reads. The alert's `env`
    label is added unless one of these is an `env`."""
    storage_tier: Literal["indexes", "flex", "online-archives"] = "indexes"
    """The storage tier in which your logs are searched."""
    queries: tuple[Query, ...] = ()
    """Your own metric queries, for triage to run in every case."""
    max_lines: int = Field(2000, ge=100, le=15_000)
    """The most log lines to read in one search. With more, a sample is taken."""
    max_traces: int = Field(100, ge=32, le=500)
    """The most traces to read in one search. With more, a sample is taken."""
    max_series: int = Field(1000, ge=1)
    """The most series to keep from one metric query."""

    @model_validator(mode="before")
    @classmethod
    def _located(cls, given: Any) -> Any:
        """Derive `url` from `site`, which may be given as the address in the browser."""
        if not isinstance(given, Mapping):
            return given
        site = re.sub(r"^(?:https?://)?(?:app\.|api\.)?|/.*", "", str(given.get("site", USUAL_SITE)).strip())
        return {"url": f"https://api.{site}", **given, "site": site}

    @property
    def keyed(self) -> "Settings":
        keys = {"DD-API-KEY": self.api_key, "DD-APPLICATION-KEY": self.app_key}
        return self.model_copy(update={"headers": self.headers | keys})

    def tags_for(self, scope: Scope) -> list[str]:
        """Return the configured tags, and the signal's environment unless they name one."""
        env = scope.signal.labels.get("env")
        named = any(tag.startswith("env:") for tag in self.tags)
        return [*self.tags, *([f"env:{tag_value(env)}"] if env and not named else [])]

    def link(self, page: str, window: Window | None = None, **fields: str) -> str:
        host = self.site if self.site.count(".") > 1 else f"app.{self.site}"
        if window:
            names = ("start", "end") if page.startswith("apm") else ("from_ts", "to_ts")
            fields |= {names[0]: f"{window.start * 1e3:.0f}", names[1]: f"{window.end * 1e3:.0f}"}
            fields |= {"paused": "true"} if page.startswith("apm") else {"live": "false"}
        return f"https://{host}/{page}?{urlencode(fields, errors='replace')}"


def tag_value(text: str) -> str:
    """Normalise a tag's value as Datadog does, which also removes anything that a query would take for syntax."""
    return re.sub(r"[^\w./-]", "_", text.lower())
