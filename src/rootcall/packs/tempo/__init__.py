"""Grafana Tempo. A search gives only ids, so each trace is then fetched by itself."""

import math
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import Field

from rootcall.packs.explore import Explore
from rootcall.packs.otlp import spans_of
from rootcall.plugin import Pack, Reader, Result, Scope, Span, Telemetry, Window, tool
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch, each, merged
from rootcall.sdk.feeds.reads import spans_read
from rootcall.sdk.feeds.traces import checked_trace_id, sampled_traces, span_result
from rootcall.sdk.http import Connection, HttpClient, StatusError
from rootcall.sdk.settings import validated
from rootcall.sdk.times import HOUR

FETCH_SECONDS = 15.0  # for all of one search's traces, so that a slow server gives some within a call's deadline
# The answers that are about one trace, and so are no reason to stop fetching the others.
_UNREADABLE = {404: "a trace was not found by its id", 422: "a trace was larger than Tempo's max_bytes_per_trace"}
_HINTS = re.compile(r"\bwith\s*\([^(){}]*\)\s*$")


class Settings(Connection):
    path_cure = "give the address of Tempo's query frontend, usually on port 3200"

    query: str = "{}"
    """The TraceQL query that selects the traces that triage reads. The default selects all."""
    max_traces: int = Field(160, ge=32, le=2000)
    """The most traces to read in one search, each with a request of its own. With more, a sample is taken."""
    explore: Explore | None = None
    """Makes evidence link to Grafana Explore. Without it, links go to Tempo's API."""


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.tempo")
    http = HttpClient("Tempo", settings)
    tempo = Tempo(settings, http)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        return spans_read("Tempo", await read("tempo_traces", query=settings.query))

    tools = [tool(tempo.tempo_traces)]
    return Pack(name="tempo", tools=tools, feed=feed, probe=tempo.probe, secrets=settings.secrets, close=http.close)


class Tempo:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._settings, self._http = settings, http

    async def probe(self) -> str:
        now = time.time()
        found = await self._search(self._settings.query, Window(start=now - HOUR, end=now), 1, False)
        return f"{self._settings.address}, {'with' if found.items else 'with no'} traces from the last hour"

    async def tempo_traces(
        self,
        window: Window,
        query: Annotated[str, "TraceQL, or a trace id"],
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Search Tempo's traces, or get one."""
        if "{" not in query:
            trace_id = checked_trace_id(query).zfill(32)
            return span_result(await self._trace(trace_id), None, self._link(trace_id, None))
        asked = window.narrowed(start, end)
        ids = await sampled_traces(partial(self._search, query), asked, self._settings.max_traces)
        give_up = time.monotonic() + FETCH_SECONDS

        async def fetch(trace_id: str) -> Batch[Span]:
            late = Batch[Span]((), gaps=("there was not time to fetch every trace; lower max_traces",))
            return late if time.monotonic() > give_up else await self._trace(trace_id)

        # Ids are random, so in their order the traces that there is time for still cover the window.
        spans = merged(await each(fetch, sorted(ids.items, key=lambda trace_id: trace_id[::-1])))
        return span_result(Batch(spans.items, ids.more, ids.gaps + spans.gaps), asked, self._link(query, asked))

    async def _search(self, query: str, window: Window, limit: int, failed: bool) -> Batch[str]:
        query = _only_failed(query) if failed else query
        body = (await self._http.call("GET", "/api/search", {"q": query, **_times(window), "limit": limit + 1})).body
        with shaped("Tempo"):
            if not {"traces", "metrics"} & body.keys():  # an empty list is left out
                raise KeyError("traces")
            # Asked only for its newest seconds, which it hides, Tempo 3 answers with earlier traces.
            found = body.get("traces") or ()
            traces = [trace for trace in found if not _ended_before(trace, window.start - 1)]
            ids = [checked_trace_id(trace["traceID"]).zfill(32) for trace in traces]
            jobs = body.get("metrics") or {}
            unfinished = len(found) <= limit and int(jobs.get("completedJobs", 0)) < int(jobs.get("totalJobs", 0))
        gaps = ("the search did not reach every block",) if unfinished else ()
        return Batch(ids[:limit], bool(ids) and len(found) > limit, gaps)

    async def _trace(self, trace_id: str) -> Batch[Span]:
        try:
            body = (await self._http.call("GET", f"/api/traces/{trace_id}")).body
        except StatusError as error:
            if error.status not in _UNREADABLE:
                raise
            return Batch((), gaps=(_UNREADABLE[error.status],))
        with shaped("Tempo"):
            return Batch(spans_of(body.get("batches") or body["resourceSpans"]))

    def _link(self, query: str, window: Window | None) -> str:
        if self._settings.explore:
            return self._settings.explore.link(window, queryType="traceql", query=query)
        if window is None:
            return f"{self._settings.address}/api/traces/{query}"
        return f"{self._settings.address}/api/search?{urlencode({'q': query, **_times(window)}, errors='replace')}"


def _times(window: Window) -> dict[str, int]:
    """Return the window in whole seconds, at least one second long as Tempo requires."""
    return {"start": math.floor(window.start), "end": math.floor(window.end) + 1}


def _only_failed(query: str) -> str:
    """Narrow a query to failed traces. TraceQL needs each pipeline in brackets, and hints at the very end."""
    hints = match[0] if (match := _HINTS.search(query)) else ""
    return f"({query.removesuffix(hints).strip()}) && ({{ status = error }}) {hints}".strip()


def _ended_before(trace: Mapping[str, Any], moment: float) -> bool:
    began = int(trace.get("startTimeUnixNano", 0)) / 1e9
    return began > 0 and began + trace.get("durationMs", 0) / 1e3 < moment
