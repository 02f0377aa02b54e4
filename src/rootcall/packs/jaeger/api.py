"""Jaeger's two HTTP APIs: the one that its page used until 2.20, and version 3, which answers in OTLP."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from rootcall.packs.otlp import spans_of
from rootcall.plugin import Span, Window
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch
from rootcall.sdk.feeds.traces import checked_span
from rootcall.sdk.http import HttpClient, StatusError
from rootcall.sdk.times import exact_iso

T = TypeVar("T")
Trace: TypeAlias = tuple[Span, ...]

_FAILED = '{"error":"true"}'


@dataclass(frozen=True)
class Query:
    service: str
    operation: str = ""
    min_ms: float = 0

    @property
    def min_duration(self) -> str:
        return f"{self.min_ms * 1e3:.0f}us" if self.min_ms else ""

    def page_fields(self, window: Window) -> dict[str, Any]:
        """Return the search's parameters as Jaeger's web page and its API take them."""
        times = {"start": round(window.start * 1e6), "end": round(window.end * 1e6)}
        return _given({"service": self.service, "operation": self.operation, "minDuration": self.min_duration}) | times


class Api:
    """Uses the page's API for as long as the server has it, since an old server's version 3 lacks some filters."""

    def __init__(self, http: HttpClient) -> None:
        self._v3 = _V3(http)
        self._current: _PageApi | _V3 = _PageApi(http)

    async def services(self) -> list[str]:
        return await self._ask(lambda api: api.services())

    async def trace(self, trace_id: str) -> Batch[Trace]:
        return await self._ask(lambda api: api.trace(trace_id))

    async def search(self, query: Query, window: Window, limit: int, failed: bool) -> Batch[Trace]:
        found = await self._ask(lambda api: api.search(query, window, limit + 1, failed))
        return Batch(found.items[:limit], len(found.items) > limit, found.gaps)

    async def _ask(self, call: Callable[["_PageApi | _V3"], Awaitable[T]]) -> T:
        api = self._current
        try:
            return await call(api)
        except StatusError as error:
            if error.status != 404 or api is self._v3:
                raise
        answer = await call(self._v3)
        self._current = self._v3
        return answer


class _PageApi:
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def services(self) -> list[str]:
        body = (await self._http.call("GET", "/api/services")).body
        with shaped("Jaeger"):
            return [str(name) for name in body["data"] or ()]

    async def trace(self, trace_id: str) -> Batch[Trace]:
        return await self._traces(f"/{trace_id}", {})

    async def search(self, query: Query, window: Window, limit: int, failed: bool) -> Batch[Trace]:
        return await self._traces("", query.page_fields(window) | _given({"tags": failed and _FAILED, "limit": limit}))

    async def _traces(self, path: str, fields: Mapping[str, Any]) -> Batch[Trace]:
        reply = await self._http.json("GET", f"/api/traces{path}", fields)
        with shaped("Jaeger"):
            problems = tuple(str(error["msg"]) for error in reply.body.get("errors") or ())
        if reply.status == 404 and path and problems:
            return Batch(())
        if reply.status != 200:
            said = problems[0] if problems else reply.body
            raise StatusError(reply.status, f"Jaeger answered {reply.status}: {said}")
        with shaped("Jaeger"):
            traces = [trace_of(trace) for trace in reply.body["data"] or ()]
        return Batch(traces, gaps=problems[:1])


class _V3:
    def __init__(self, http: HttpClient) -> None:
        self._http = http

    async def services(self) -> list[str]:
        body = (await self._http.call("GET", "/api/v3/services")).body
        with shaped("Jaeger"):
            return [str(name) for name in (body["services"] if body != {} else ())]  # an empty list is left out

    async def trace(self, trace_id: str) -> Batch[Trace]:
        return await self._traces(f"/{trace_id}", {})

    async def search(self, query: Query, window: Window, limit: int, failed: bool) -> Batch[Trace]:
        fields = {
            "serviceName": query.service,
            "operationName": query.operation,
            "durationMin": query.min_duration,
            "startTimeMin": exact_iso(window.start),
            "startTimeMax": exact_iso(window.end),
            "attributes": failed and _FAILED,
            "searchDepth": limit,
        }
        return await self._traces("", {f"query.{name}": value for name, value in _given(fields).items()})

    async def _traces(self, path: str, fields: Mapping[str, Any]) -> Batch[Trace]:
        """Read traces from lines of JSON. No match is a 404 with a JSON body, unlike the 404 of a wrong path."""
        reply = await self._http.send("GET", f"/api/v3/traces{path}", fields)
        try:
            chunks = [json.loads(line) for line in reply.body.splitlines() if line.strip()]
            unmatched = reply.status == 404 and chunks[0]["error"]["httpCode"] == 404
        except (ValueError, LookupError, TypeError, RecursionError):
            raise self._http.refusal(reply) from None
        if unmatched:
            return Batch(())
        if reply.status != 200 or not chunks:
            raise self._http.refusal(reply)
        traces: dict[str, list[Span]] = defaultdict(list)
        with shaped("Jaeger"):
            for span in spans_of(batch for chunk in chunks for batch in chunk["result"].get("resourceSpans", ())):
                traces[span.trace_id].append(span)
        return Batch([tuple(spans) for spans in traces.values()])


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def trace_of(trace: Mapping[str, Any]) -> Trace:
    """Read a trace as the page's API gives it, and as the page saves it."""
    return tuple(_span(span, trace["processes"]) for span in trace["spans"])


def _span(span: Mapping[str, Any], processes: Mapping[str, Any]) -> Span:
    parents = [reference for reference in span.get("references") or () if reference["traceID"] == span["traceID"]]
    parents.sort(key=lambda reference: reference["refType"] != "CHILD_OF")
    tags = {tag["key"]: str(tag["value"]).lower() for tag in span.get("tags") or ()}
    return checked_span(
        (span["traceID"], span["spanID"], parents[0]["spanID"] if parents else ""),
        str(processes[span["processID"]]["serviceName"] or "unnamed"),
        str(span["operationName"]),
        float(span["startTime"]) / 1e6,
        float(span["duration"]) / 1e6,
        tags.get("error") == "true" or tags.get("otel.status_code") == "error",
    )
