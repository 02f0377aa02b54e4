"""Jaeger's traces, for triage and for a model."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import Field

from rootcall.packs.jaeger.api import Api, Query, Trace
from rootcall.plugin import Pack, Reader, Result, Scope, Span, Telemetry, Window, tool
from rootcall.sdk.feeds.paging import Batch, merged, or_gap
from rootcall.sdk.feeds.reads import spans_read
from rootcall.sdk.feeds.traces import checked_trace_id, sampled_traces, span_result
from rootcall.sdk.http import Connection, HttpClient
from rootcall.sdk.settings import Names, validated
from rootcall.sdk.text import listed, plural

MOST_SEARCHES = 8  # a search takes one service, and each search may take twenty requests
COVERED = 20  # a service that is in this many of the traces in hand needs no search of its own
_ITSELF = ("jaeger", "jaeger-query", "jaeger-all-in-one")


class Settings(Connection):
    path_cure = "give the address of Jaeger's page, usually on port 16686"

    services: Names = ()
    """The services whose traces triage searches. By default it chooses among all, beginning with the alert's."""
    max_traces: int = Field(240, ge=32, le=1400)
    """The most traces to read for the first service, with a quarter as many for each other. With more, a sample is
    taken."""
    ui_url: str | None = None
    """The address at which people open Jaeger, for links. By default, `url`."""


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.jaeger")
    http = HttpClient("Jaeger", settings)
    jaeger = Jaeger(settings, http)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        subject = scope.signal.subject
        return spans_read("Jaeger", await read("jaeger_sample", first=subject and subject.name))

    tools = [tool(jaeger.jaeger_traces), tool(jaeger.jaeger_sample, for_model=False)]
    return Pack(name="jaeger", tools=tools, feed=feed, probe=jaeger.probe, secrets=settings.secrets, close=http.close)


class Jaeger:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._settings, self._api = settings, Api(http)
        self._page = (settings.ui_url or settings.address).rstrip("/")

    async def probe(self) -> str:
        return f"{self._settings.address}, {plural(len(await self._services()), 'service')}"

    async def jaeger_traces(
        self,
        window: Window,
        service: Annotated[str, "leave out to list them"] = "",
        operation: str = "",
        min_ms: Annotated[float, Field(ge=0, le=1e9)] = 0,
        trace_id: str = "",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Search Jaeger's traces, or get one."""
        if trace_id:
            trace_id = checked_trace_id(trace_id)
            return span_result(_spans(await self._api.trace(trace_id)), None, f"{self._page}/trace/{trace_id}")
        if not service:
            return Result(await self._services())
        asked, query = window.narrowed(start, end), Query(service, operation, min_ms)
        found = await sampled_traces(partial(self._api.search, query), asked, self._settings.max_traces)
        return span_result(_spans(found), asked, self._link(query, asked))

    async def jaeger_sample(self, window: Window, first: str = "") -> Result:
        """Traces of every service, those of `first` before the others."""
        names = list(self._settings.services or await self._services())
        pending = sorted(names, key=lambda name: name != first)
        link = self._link(Query(pending[0]), window) if pending else None
        pages: list[Batch[Trace]] = []
        while pending and len(pages) < MOST_SEARCHES and not (pages and pages[-1].gaps):
            limit = self._settings.max_traces // (4 if any(page.items for page in pages) else 1)
            search = sampled_traces(partial(self._api.search, Query(pending.pop(0))), window, limit)
            pages.append(await (or_gap(search) if pages else search))
            seen = Counter(name for trace in merged(pages).items for name in {span.service for span in trace})
            pending = [name for name in pending if seen[name] < COVERED]
        if pending:
            pages.append(Batch((), gaps=(f"no search was made for {listed(pending)}; set 'services' to choose",)))
        return span_result(_spans(merged(pages)), window, link)

    async def _services(self) -> list[str]:
        return sorted(name for name in await self._api.services() if name not in _ITSELF)

    def _link(self, query: Query, window: Window) -> str:
        return f"{self._page}/search?{urlencode(query.page_fields(window) | {'lookback': 'custom'}, errors='replace')}"


def _spans(traces: Batch[Trace]) -> Batch[Span]:
    return Batch([span for trace in traces.items for span in trace], traces.more, traces.gaps)
