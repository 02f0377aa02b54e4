"""Datadog's metrics and monitors, and which of them triage reads."""

import asyncio
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from rootcall.packs.datadog.settings import Query, Settings, tag_value
from rootcall.plugin import (
    BackendError,
    Evidence,
    Kind,
    Metric,
    Reader,
    Result,
    Scope,
    SeriesTable,
    Telemetry,
    Unit,
    Window,
)
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch, paged
from rootcall.sdk.feeds.reads import blind_spots_of, namespace_of
from rootcall.sdk.feeds.series import Alarm, Series, alarm_telemetry, relevant_alarms, series_result
from rootcall.sdk.http import HttpClient
from rootcall.sdk.metrics import meaning_of
from rootcall.sdk.text import listed
from rootcall.sdk.times import MINUTE, iso, parse_time

PAGE_SIZE = 1000
MOST_MONITORS = 10_000
MOST_OPERATIONS = 6
COMPONENT_TAGS = ("service", "kube_deployment", "kube_stateful_set", "kube_daemon_set", "functionname", "host")

# APM names its metrics for the operation that a service's requests arrive by, such as `trace.flask.request.hits`.
_SERVED = re.compile(r"trace\.([\w.]*(?:request|server|Server)[\w.]*)\.hits")
_CLIENT = re.compile(r"client|requests\.|urllib|httpx|okhttp|faraday")
_OF_OPERATION = (
    ("requests", "sum:trace.%s.hits{%s} by {service}.as_rate()", Kind.TRAFFIC, Unit.PER_SECOND),
    ("errors", "default_zero(sum:trace.%s.errors{%s} by {service}.as_rate())", Kind.ERROR_COUNT, Unit.PER_SECOND),
    ("p95 latency", "p95:trace.%s{%s} by {service}", Kind.LATENCY, Unit.SECONDS),
)
_OF_AGENT = (
    ("CPU", "kubernetes.cpu.usage.total", "sum:%s{%s} by {kube_deployment} / 1000000000", Kind.CPU, Unit.CORES),
    ("memory", "kubernetes.memory.working_set", "max:%s{%s} by {kube_deployment}", Kind.MEMORY, Unit.BYTES),
    ("restarts", "kubernetes.containers.restarts", "sum:%s{%s} by {kube_deployment}", Kind.RESTARTS, Unit.NONE),
    ("CPU", "system.cpu.user", "avg:%s{%s} by {host}", Kind.CPU, Unit.PERCENT),
    ("memory", "system.mem.used", "avg:%s{%s} by {host}", Kind.MEMORY, Unit.BYTES),
)
_THRESHOLD = re.compile(r"\w+\(last_\w+\):(.+) ([<>]=?) (-?\d+(?:\.\d+)?)")


class Metrics:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._settings, self._http = settings, http

    async def probe(self) -> None:
        if "metrics" in self._settings.use:
            await self.datadog_metrics(Window(start=time.time() - MINUTE, end=time.time()), "avg:system.load.1{*}")
        if "monitors" in self._settings.use:
            await self._monitors(0, 1)

    async def datadog_metrics(
        self,
        window: Window,
        query: Annotated[str, "like avg:system.cpu.user{*} by {host}; mere words search the names"] = "",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Query Datadog's metrics over time."""
        asked = window.narrowed(start, end)
        if "{" not in query:
            body = (await self._http.call("GET", "/api/v1/metrics", {"from": math.floor(asked.start)})).body
            with shaped("Datadog"):
                words = query.lower().split()
                return Result([name for name in body["metrics"] or () if all(word in name.lower() for word in words)])
        fields = {"query": query, "from": math.floor(asked.start), "to": math.ceil(asked.end)}
        body = (await self._http.call("GET", "/api/v1/query", fields)).body
        link = self._settings.link("metric/explorer", asked, exp_query=query)
        with shaped("Datadog"):
            if body["status"] != "ok":  # a bad query is answered with 200
                raise BackendError(f"Datadog refused the query: {body.get('error')}")
            series = [_series(item) for item in body.get("series") or ()]
            return series_result(Batch(series), asked, self._settings.max_series, link)

    async def datadog_monitors(
        self, name: Annotated[str, "part of one; by default, all that are not OK"] = ""
    ) -> Result:
        """Datadog's monitors, with their queries and states."""

        async def step(number: int | None, _: int) -> tuple[Batch[list[dict[str, Any]]], int | None]:
            monitors = await self._monitors(number or 0, PAGE_SIZE)
            return Batch(monitors), (number or 0) + 1 if len(monitors) >= PAGE_SIZE else None

        found = await paged(step, MOST_MONITORS)
        states = [state for monitor in found.items for state in monitor]
        kept = [
            state for state in states if (name.lower() in state["name"].lower() if name else state["state"] != "OK")
        ]
        gaps = found.gaps + ((f"only the first {MOST_MONITORS} monitors were read",) if found.more else ())
        return Result(kept, warnings=gaps, link=self._settings.link("monitors/manage", q=name), echoes=())

    async def _monitors(self, page: int, size: int) -> list[list[dict[str, Any]]]:
        fields = {"group_states": "alert,warn", "page": page, "page_size": size}
        body = (await self._http.call("GET", "/api/v1/monitor", fields)).body
        with shaped("Datadog"):
            return [list(_states(monitor)) for monitor in body[:]]

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        use = self._settings.use
        measured = await self._measured(scope, read) if "metrics" in use else Telemetry()
        if "monitors" not in use:
            return measured
        monitors = await read("datadog_monitors")
        firing = [monitor for monitor in monitors.data or () if monitor["state"] == "Alert" and monitor["since"]]
        alarms = [await self._alarm(alarm, monitors.id, read) for alarm in relevant_alarms(scope, firing)]
        return alarm_telemetry(scope, alarms, measured) + blind_spots_of(
            "Datadog monitors", [monitors], may_be_empty=True
        )

    async def _measured(self, scope: Scope, read: Reader) -> Telemetry:
        names = await read("datadog_metrics")
        operations = [
            match[1] for name in names.data or () if (match := _SERVED.fullmatch(name)) and not _CLIENT.search(name)
        ]
        queries = [*self._usual(scope, operations[:MOST_OPERATIONS], names.data or ()), *self._settings.queries]
        reads = await asyncio.gather(*(read("datadog_metrics", query=query.query) for query in queries))
        metrics = [metric for query, found in zip(queries, reads, strict=True) for metric in _metrics(query, found)]
        telemetry = blind_spots_of("Datadog metrics", [*reads, *([names] if names.failed else [])])
        if left := operations[MOST_OPERATIONS:]:
            telemetry += Telemetry(blind_spots=(f"Datadog's metrics for {listed(left)} were not read.",), partial=True)
        return replace(telemetry, metrics=tuple(metrics))

    def _usual(self, scope: Scope, operations: Sequence[str], names: Sequence[str]) -> Iterator[Query]:
        tags, namespace = self._settings.tags_for(scope), namespace_of(scope)
        for operation in operations:
            for title, template, kind, unit in _OF_OPERATION:
                yield Query(name=title, query=template % (operation, ",".join(tags) or "*"), kind=kind, unit=unit)
        for title, name, template, kind, unit in _OF_AGENT:
            within = [f"kube_namespace:{tag_value(namespace)}"] if namespace and name.startswith("kube") else []
            if name in names:
                yield Query(name=title, query=template % (name, ",".join(tags + within) or "*"), kind=kind, unit=unit)

    async def _alarm(self, monitor: Mapping[str, Any], evidence: str, read: Reader) -> Alarm:
        group = _tags(monitor["group"].split(","))
        scoped = _tags(re.findall(r"[{,] ?([\w.]+:[\w./-]+)", monitor["query"]))
        component = _component(group) or _component(_tags(monitor["tags"])) or _component(scoped) or monitor["name"]
        alarm = Alarm(monitor["name"], component, parse_time(monitor["since"]), evidence)
        if not (rule := _THRESHOLD.fullmatch(monitor["query"])) or "metrics" not in self._settings.use:
            return alarm
        found = await read("datadog_metrics", query=rule[1])
        for row, labels in enumerate(found.data.labels if isinstance(found.data, SeriesTable) else ()):
            if group.items() <= labels.items():
                kind, unit, _ = meaning_of(name := labels["__name__"])
                metric = Metric(found.id, row, component, name, kind, unit)
                return replace(alarm, metric=metric, comparison=rule[2], threshold=float(rule[3]))
        return alarm


def _series(series: Mapping[str, Any]) -> Series:
    name = str(series["metric"])
    points = [(stamp / 1e3, float(value)) for stamp, value in series["pointlist"] if value is not None]
    tags = _tags([*str(series.get("scope", "")).split(","), *(series.get("tag_set") or ())])
    return {"__name__": name, **tags}, points


def _tags(tags: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (tag.partition(":") for tag in tags) if value not in ("", "N/A")}


def _component(tags: Mapping[str, str]) -> str | None:
    return next((tags[name] for name in COMPONENT_TAGS if name in tags), None)


def _metrics(query: Query, found: Evidence) -> Iterator[Metric]:
    kind, unit, _ = meaning_of(query.name)
    for row, labels in enumerate(found.data.labels if isinstance(found.data, SeriesTable) else ()):
        # The tag that the query groups by, as in `by {queue}`.
        grouped = next((value for name, value in labels.items() if f"{{{name}}}" in query.query), None)
        single = len(found.data) == 1 and " by " not in query.query
        if component := query.component or _component(labels) or grouped or (query.name if single else None):
            yield Metric(found.id, row, component, query.name, query.kind or kind, query.unit or unit)


def _states(monitor: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield an entry for each group that is in trouble or, with none, for the monitor itself."""
    groups = (monitor.get("state") or {}).get("groups") or {"*": {"status": monitor["overall_state"]}}
    for group, state in groups.items():
        since = state.get("last_triggered_ts") or monitor.get("overall_state_modified")
        yield {
            "name": str(monitor["name"]),
            "group": group,
            "state": str(state["status"]),
            "since": since and iso(parse_time(since)),
            "query": str(monitor["query"]),
            "tags": [str(tag) for tag in monitor.get("tags") or ()],
        }
