"""Grafana Loki."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import Field

from rootcall.packs.explore import Explore
from rootcall.plugin import BackendError, InputError, LogLine, Pack, Reader, Result, Scope, Telemetry, Window, tool
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.fields import first, plain_line
from rootcall.sdk.feeds.logs import Floor, log_result
from rootcall.sdk.feeds.paging import Batch, merged, paged
from rootcall.sdk.feeds.reads import blind_spots_of, logs_read, namespace_of
from rootcall.sdk.feeds.series import Series, series_result
from rootcall.sdk.http import Connection, HttpClient, segment
from rootcall.sdk.settings import validated
from rootcall.sdk.signals import workload_of
from rootcall.sdk.text import plural
from rootcall.sdk.times import HOUR, parse_time

POINTS = 240
MOST_SERIES = 2000
SERVICE_LABELS = ("service_name", "service", "app", "app_kubernetes_io_name", "container", "pod", "unit", "job")
NAMESPACE_LABELS = ("namespace", "k8s_namespace_name")
_HARMLESS = "Query was executed using the new"  # the new engine says so in a warning, on every query
_REWRITES = re.compile(r"line_format|label_format|label_replace|vector\s*\(")


class Settings(Connection):
    path_cure = "give the URL without /loki/api/v1"

    selector: str | None = None
    """The LogQL log query that triage runs. By default it reads every stream that names a service, so set it on a large
    installation."""
    service_label: str | None = None
    """The label that names a stream's service. It is tried before the usual ones, such as `service_name` and `app`."""
    max_lines: int = Field(4000, ge=100, le=50_000)
    """The most log lines to read in one search. With more, a sample is taken."""
    page_size: int = Field(5000, ge=10)
    """How many lines to ask for in one request. It must not exceed Loki's `max_entries_limit_per_query`."""
    explore: Explore | None = None
    """Makes evidence link to Grafana Explore. Without it, links go to Loki's API."""


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.loki")
    if settings.selector and not settings.selector.lstrip().startswith("{"):
        raise InputError("packs.loki: 'selector' must be a log query, like '{namespace=\"shop\"}'")
    http = HttpClient("Loki", settings)
    loki = Loki(settings, http)
    tools = [tool(loki.loki_query), tool(loki.loki_labels)]
    return Pack(name="loki", tools=tools, feed=loki.feed, probe=loki.probe, secrets=settings.secrets, close=http.close)


class Loki:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._settings, self._http = settings, http
        self._service_labels = (settings.service_label, *SERVICE_LABELS)

    async def probe(self) -> str:
        return f"{self._settings.address}, {plural(len(await self._names('labels', {})), 'label')}"

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        if selector := self._settings.selector:
            return logs_read("Loki", await read("loki_query", query=selector))
        labels = await read("loki_labels")
        if not labels.data:
            return blind_spots_of("Loki logs", [labels])
        naming = next((label for label in self._service_labels if label in labels.data), None)
        if naming is None:
            return Telemetry(blind_spots=("No Loki label names a service; set its service_label.",), partial=True)
        matchers = [f'{naming}=~".+"']
        if namespace := namespace_of(scope):
            # A stream with no such label, as from a machine outside the cluster, stays in.
            either = json.dumps(re.sub(r"\W", lambda odd: odd[0] if odd[0] == "-" else ".", namespace) + "|")
            matchers += [f"{label}=~{either}" for label in NAMESPACE_LABELS if label in labels.data]
        return logs_read("Loki", await read("loki_query", query=f"{{{','.join(matchers)}}}"))

    async def loki_query(self, window: Window, query: str, start: str | None = None, end: str | None = None) -> Result:
        """Run LogQL: log lines as patterns, or a metric query's series."""
        asked, query = window.narrowed(start, end), query.strip()
        if "{" not in query:
            raise InputError('the query needs a selector, like {app="api"} |= "timeout"')
        link = self._link(query, asked)
        if query.startswith("{"):
            result = await log_result(partial(self._lines, query), asked, self._settings.max_lines, link)
        else:
            result = await self._series(query, asked, link)
        return replace(result, echoes=(query,)) if _REWRITES.search(query) else result

    async def loki_labels(self, window: Window, label: Annotated[str, "give one to list its values"] = "") -> Result:
        """Loki's label names."""
        # An index is written in chunks, so a short window can lack streams that have lines in it.
        times = {"start": _nanos(min(window.start, window.end - HOUR)), "end": _nanos(window.end)}
        return Result(await self._names(f"label/{segment(label)}/values" if label else "labels", times), window)

    async def _names(self, path: str, fields: Mapping[str, Any]) -> list[str]:
        body = await self._get(path, fields)
        with shaped("Loki"):
            return [str(name) for name in body.get("data") or ()]

    async def _lines(self, query: str, window: Window, limit: int, floor: Floor) -> Batch[LogLine]:
        if floor is Floor.ANY:
            return await self._entries(query, window, limit, "backward")
        # LogQL cannot ask for a word in the line or a level in the labels at once.
        levels = f"`(?i){'|'.join(floor.value)}`"
        stages = (f"|~ `{floor.pattern}`", f"| level=~{levels} or detected_level=~{levels}")
        found = merged([await self._entries(f"{query}\n{stage}", window, limit, "forward") for stage in stages])
        lines = sorted(found.items, key=lambda line: line.time or 0.0)
        return Batch(lines[:limit], found.more or len(lines) > limit, found.gaps)

    async def _entries(self, query: str, window: Window, limit: int, direction: str) -> Batch[LogLine]:
        backward = direction == "backward"

        async def step(cursor: int | None, count: int) -> tuple[Batch[LogLine], int | None]:
            start, end = _nanos(window.start), _nanos(window.end) + 1
            if cursor is not None:
                start, end = (start, cursor + 1) if backward else (cursor, end)
            size = min(count, self._settings.page_size) if cursor is None else self._settings.page_size
            fields = {"query": query, "start": start, "end": end, "limit": size, "direction": direction}
            body = await self._get("query_range", fields)
            with shaped("Loki"):
                entries = [entry for stream in body["data"]["result"] for entry in self._parsed(stream)]
                gaps = _gaps(body)
            entries.sort(key=lambda entry: entry[0], reverse=backward)
            if not size <= len(entries) < count:
                return Batch([line for _, line in entries], gaps=gaps), None
            # The cursor is a time, so the lines that share the last one are left for the next page.
            last = entries[-1][0]
            if earlier := [line for stamp, line in entries if stamp != last]:
                return Batch(earlier, gaps=gaps), last
            gaps += (f"over {size} lines share one timestamp",)
            return Batch([line for _, line in entries], gaps=gaps), last + (-1 if backward else 1)

        page = await paged(step, limit)
        return replace(page, items=page.items[::-1]) if backward else page

    def _parsed(self, stream: Mapping[str, Any]) -> list[tuple[int, LogLine]]:
        labels = {name: value for name, value in stream["stream"].items() if value != "unknown_service"}
        ids: dict[str, Any] = {key: labels[key] for key in ("trace_id", "span_id", "pod", "container") if key in labels}
        labels |= {"pod": workload_of(labels["pod"])} if "pod" in labels else {}
        service = first(labels, self._service_labels).rpartition("/")[2] or "unnamed"
        level = first(labels, ("level", "severity_text", "detected_level"))
        return [
            (int(stamp), plain_line(parse_time(int(stamp) / 1e9), service, text.rstrip("\n"), level)._replace(**ids))
            for stamp, text, *_ in stream["values"]
        ]

    async def _series(self, query: str, window: Window, link: str) -> Result:
        times = {"start": _nanos(window.start), "end": _nanos(window.end)}
        body = await self._get(
            "query_range", {"query": query, **times, "step": math.ceil(window.seconds / POINTS) or 1}
        )
        with shaped("Loki"):
            series: list[Series] = [
                (
                    {name: str(value) for name, value in item["metric"].items()},
                    [(float(time), float(value)) for time, value in item["values"]],
                )
                for item in body["data"]["result"]
            ]
            gaps = _gaps(body)
            return series_result(Batch(series, gaps=gaps), window, MOST_SERIES, link)

    async def _get(self, path: str, fields: Mapping[str, Any]) -> Any:
        body = (await self._http.call("GET", f"/loki/api/v1/{path}", fields)).body
        if not isinstance(body, dict) or body.get("status") != "success":
            raise BackendError(f"{self._settings.address} did not answer as Loki does; check the URL")
        return body

    def _link(self, query: str, window: Window) -> str:
        if self._settings.explore:
            return self._settings.explore.link(window, expr=query)
        fields = {"query": query, "start": _nanos(window.start), "end": _nanos(window.end)}
        return f"{self._settings.address}/loki/api/v1/query_range?{urlencode(fields, errors='replace')}"


def _gaps(body: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(text for text in map(str, body.get("warnings") or ()) if not text.startswith(_HARMLESS))


def _nanos(moment: float) -> int:
    return round(moment * 1e6) * 1000
