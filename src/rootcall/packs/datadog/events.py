"""Datadog's logs and spans, which share a search syntax and a way of paging."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

from rootcall.packs.datadog.settings import Settings, tag_value
from rootcall.plugin import LogLine, Reader, Result, Scope, Span, Telemetry, Window
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.fields import FieldNames, flattened, line_of
from rootcall.sdk.feeds.logs import Floor, log_result
from rootcall.sdk.feeds.paging import Batch, each, merged, paged
from rootcall.sdk.feeds.reads import logs_read, namespace_of, spans_read
from rootcall.sdk.feeds.traces import checked_span, checked_trace_id, sampled_traces, span_result
from rootcall.sdk.http import HttpClient
from rootcall.sdk.times import MINUTE, parse_time

Item = TypeVar("Item")

PAGE_SIZE = 1000
SLICES = 4  # few, because a whole organisation shares 300 span searches an hour
SPANS_PER_TRACE = 10  # about how many must be read to meet another trace
IDS_AT_ONCE = 50
SPANS_AT_ONCE = 4000
_STATUSES = {Floor.ERROR: "error OR critical OR alert OR emergency", Floor.FATAL: "critical OR alert OR emergency"}
_NAMES = FieldNames(level="status")

Search = Annotated[str, "like service:api status:error"]


class Events:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._settings, self._http = settings, http

    async def probe(self) -> None:
        recent = Window(start=time.time() - MINUTE, end=time.time())
        for product in ("logs", "spans"):
            if product in self._settings.use:
                await self._search(product, "", recent, 0, dict)

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        tags, use = self._settings.tags_for(scope), self._settings.use
        namespace = namespace_of(scope)
        # Lines with no namespace, as from a machine outside the cluster, stay in. Traces cross namespaces.
        within = [f"(kube_namespace:{tag_value(namespace)} OR -kube_namespace:*)"] if namespace else []

        async def logs() -> Telemetry:
            return logs_read("Datadog", await read("datadog_logs", query=" ".join(tags + within)))

        async def spans() -> Telemetry:
            return spans_read("Datadog", await read("datadog_spans", query=" ".join(tags)))

        parts = [part() for name, part in (("logs", logs), ("spans", spans)) if name in use]
        return sum(await asyncio.gather(*parts), Telemetry())

    async def datadog_logs(
        self, window: Window, query: Search = "", start: str | None = None, end: str | None = None
    ) -> Result:
        """Search Datadog's logs, shown as patterns."""
        asked = window.narrowed(start, end)
        link = self._settings.link("logs", asked, query=query)
        return await log_result(partial(self._lines, query), asked, self._settings.max_lines, link, SLICES)

    async def datadog_spans(
        self, window: Window, query: Search = "", start: str | None = None, end: str | None = None
    ) -> Result:
        """Whole traces from Datadog that have a matching span."""
        asked = window.narrowed(start, end)
        ids = await sampled_traces(partial(self._trace_ids, query), asked, self._settings.max_traces, SLICES)
        around = Window(start=max(asked.start - MINUTE, 0), end=asked.end + MINUTE)

        async def whole(first: int) -> Batch[Span]:
            wanted = f"trace_id:({' OR '.join(ids.items[first : first + IDS_AT_ONCE])})"
            page = await self._search("spans", wanted, around, SPANS_AT_ONCE, _span)
            return replace(page, gaps=page.gaps + (("some traces were too long to read whole",) if page.more else ()))

        spans = merged(await each(whole, range(0, len(ids.items), IDS_AT_ONCE)))
        link = self._settings.link("apm/traces", asked, query=query)
        return span_result(Batch(spans.items, ids.more, ids.gaps + spans.gaps), asked, link)

    async def _lines(self, query: str, window: Window, limit: int, floor: Floor) -> Batch[LogLine]:
        if floor is Floor.ANY:
            page = await self._search("logs", query, window, limit, _line)
            return replace(page, items=page.items[::-1])
        bad = f"(status:({_STATUSES[floor]}) OR {' OR '.join(floor.value)})"
        return await self._search("logs", _both(query, bad), window, limit, _line, "timestamp")

    async def _trace_ids(self, query: str, window: Window, limit: int, failed: bool) -> Batch[str]:
        query = _both(query, "status:error") if failed else query
        page = await self._search("spans", query, window, min(limit * SPANS_PER_TRACE, PAGE_SIZE - 1), _span)
        ids = list(dict.fromkeys(span.trace_id for span in page.items))
        return Batch(ids[:limit], page.more or len(ids) > limit, page.gaps)

    async def _search(
        self,
        product: str,
        query: str,
        window: Window,
        limit: int,
        parse: Callable[[Mapping[str, Any]], Item],
        order: str = "-timestamp",
    ) -> Batch[Item]:
        times = {"from": str(math.ceil(window.start * 1e3)), "to": str(math.floor(window.end * 1e3))}
        tier = {"storage_tier": self._settings.storage_tier} if product == "logs" else {}

        async def step(cursor: str | None, count: int) -> tuple[Batch[Item], str | None]:
            page = {"limit": min(count, PAGE_SIZE), **({"cursor": cursor} if cursor else {})}
            request: Any = {"filter": {"query": query.strip() or "*", **times, **tier}, "sort": order, "page": page}
            if product == "spans":
                request = {"data": {"type": "search_request", "attributes": request}}
            body = (await self._http.call("POST", f"/api/v2/{product}/events/search", body=request)).body
            with shaped("Datadog"):
                items, meta = [parse(event["attributes"]) for event in body["data"] or ()], body.get("meta") or {}
                gaps = [str(warning.get("detail") or warning.get("title")) for warning in meta.get("warnings") or ()]
                gaps += ["the search ran out of time"] if meta.get("status") == "timeout" else []
                return Batch(items, gaps=tuple(gaps)), (meta.get("page") or {}).get("after") or None

        return await paged(step, limit)


def _both(query: str, more: str) -> str:
    return f"({query}) {more}" if query.strip() else more


def _line(event: Mapping[str, Any]) -> LogLine:
    reserved = {key: event[key] for key in ("message", "service", "status") if event.get(key)}
    flat = flattened({**(event.get("attributes") or {}), **reserved})
    return line_of(flat, parse_time(event["timestamp"]), str(event.get("host") or "unnamed"), _NAMES)


def _span(event: Mapping[str, Any]) -> Span:
    custom, start = event.get("custom") or {}, parse_time(event["start_timestamp"])
    # The timestamps are in milliseconds, and the duration in nanoseconds.
    duration = custom["duration"] / 1e9 if "duration" in custom else parse_time(event["end_timestamp"]) - start
    ids = (checked_trace_id(event["trace_id"]), str(event["span_id"]), str(event.get("parent_id") or ""))
    failed = event.get("status") == "error" or bool(event.get("error") or custom.get("error"))
    return checked_span(ids, str(event["service"]), str(event.get("resource_name", "")), start, duration, failed)
