"""Jaeger, through the JSON API that its own page uses."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import Field

from rootcall.core.units import listed, plural
from rootcall.core.values import Names, validated
from rootcall.plugin import BackendError, Pack, Reader, Result, Scope, Span, Telemetry, Window, tool
from rootcall.plugin.feeds.paging import Batch, merged, or_gap
from rootcall.plugin.feeds.reads import spans_read
from rootcall.plugin.feeds.traces import checked_span, checked_trace_id, sampled_traces, span_result
from rootcall.plugin.http import Connection, HttpClient
from rootcall.plugin.shapes import shaped

MOST_SEARCHES = 8  # a search takes one service, and each search may take twenty requests
COVERED = 20  # a service that is in this many of the traces in hand needs no search of its own
_ITSELF = ("jaeger", "jaeger-query", "jaeger-all-in-one")

Trace = tuple[Span, ...]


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
        self._settings, self._http = settings, http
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
            return span_result(_spans(await self._traces(f"/{trace_id}", {})), None, f"{self._page}/trace/{trace_id}")
        if not service:
            return Result(await self._services())
        asked = window.narrowed(start, end)
        given = {"service": service, "operation": operation, "minDuration": f"{min_ms * 1e3:.0f}us" * bool(min_ms)}
        wanted = {name: value for name, value in given.items() if value}
        found = await sampled_traces(partial(self._search, wanted), asked, self._settings.max_traces)
        return span_result(_spans(found), asked, self._link(wanted, asked))

    async def jaeger_sample(self, window: Window, first: str = "") -> Result:
        """Traces of every service, those of `first` before the others."""
        names = list(self._settings.services or await self._services())
        pending = sorted(names, key=lambda name: name != first)
        link = self._link({"service": pending[0]}, window) if pending else None
        pages: list[Batch[Trace]] = []
        while pending and len(pages) < MOST_SEARCHES and not (pages and pages[-1].gaps):
            limit = self._settings.max_traces // (4 if any(page.items for page in pages) else 1)
            search = sampled_traces(partial(self._search, {"service": pending.pop(0)}), window, limit)
            pages.append(await (or_gap(search) if pages else search))
            seen = Counter(name for trace in merged(pages).items for name in {span.service for span in trace})
            pending = [name for name in pending if seen[name] < COVERED]
        if pending:
            pages.append(Batch((), gaps=(f"{listed(pending)} had no search; 'services' can say which matter",)))
        return span_result(_spans(merged(pages)), window, link)

    async def _services(self) -> list[str]:
        body = (await self._http.call("GET", "/api/services")).body
        with shaped("Jaeger"):
            return sorted(str(name) for name in body["data"] or () if name not in _ITSELF)

    async def _search(self, wanted: Mapping[str, str], window: Window, limit: int, failed: bool) -> Batch[Trace]:
        tags = {"tags": '{"error":"true"}'} if failed else {}
        found = await self._traces("", {**wanted, **_times(window), **tags, "limit": limit + 1})
        return Batch(found.items[:limit], len(found.items) > limit, found.gaps)

    async def _traces(self, path: str, fields: Mapping[str, Any]) -> Batch[Trace]:
        reply = await self._http.json("GET", f"/api/traces{path}", fields)
        with shaped("Jaeger"):
            problems = tuple(str(error["msg"]) for error in reply.body.get("errors") or ())
            if reply.status == 404 and path and problems:
                return Batch(())
            if reply.status != 200:
                raise BackendError(f"Jaeger answered {reply.status}: {problems[0] if problems else reply.body}")
            traces = [tuple(_span(span, one["processes"]) for span in one["spans"]) for one in reply.body["data"] or ()]
        return Batch(traces, gaps=problems[:1])

    def _link(self, wanted: Mapping[str, str], window: Window) -> str:
        fields = {**wanted, **_times(window), "lookback": "custom"}
        return f"{self._page}/search?{urlencode(fields, errors='replace')}"


def _times(window: Window) -> dict[str, int]:
    return {"start": round(window.start * 1e6), "end": round(window.end * 1e6)}


def _spans(traces: Batch[Trace]) -> Batch[Span]:
    return Batch([span for trace in traces.items for span in trace], traces.more, traces.gaps)


def _span(span: Mapping[str, Any], processes: Mapping[str, Any]) -> Span:
    parents = [one for one in span.get("references") or () if one["traceID"] == span["traceID"]]
    parents.sort(key=lambda one: one["refType"] != "CHILD_OF")
    tags = {tag["key"]: str(tag["value"]).lower() for tag in span.get("tags") or ()}
    return checked_span(
        (span["traceID"], span["spanID"], parents[0]["spanID"] if parents else ""),
        str(processes[span["processID"]]["serviceName"]),
        str(span["operationName"]),
        span["startTime"] / 1e6,
        span["duration"] / 1e6,
        tags.get("error") == "true" or tags.get("otel.status_code") == "error",
    )
