"""CloudWatch's metrics and alarms, and which of them triage reads."""

import asyncio
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import quote

from rootcall.packs.cloudwatch.api import Api, Settings, Watched
from rootcall.plugin import Evidence, Kind, Metric, Reader, Result, Scope, SeriesTable, Telemetry, Unit, Window
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.paging import Batch
from rootcall.sdk.feeds.reads import blind_spots_of
from rootcall.sdk.feeds.series import Alarm, Series, alarm_telemetry, relevant_alarms, series_result
from rootcall.sdk.http import StatusError
from rootcall.sdk.metrics import meaning_of
from rootcall.sdk.times import DAY, HOUR, MINUTE, iso, parse_time

MOST_LISTED = 5000
MOST_POINTS = 360
RECENTLY = 3 * HOUR  # the only span to which a list of metrics can be narrowed
USUAL = tuple(
    Watched(namespace=f"AWS/{namespace}", metric=metric, by=by, stat=stat, kind=kind, unit=unit)
    for namespace, by, metric, stat, kind, unit in (
        ("ApplicationELB", "TargetGroup", "TargetResponseTime", "Average", Kind.LATENCY, Unit.SECONDS),
        ("ApplicationELB", "TargetGroup", "RequestCount", "Sum", Kind.TRAFFIC, None),
        ("ApplicationELB", "TargetGroup", "HTTPCode_Target_5XX_Count", "Sum", Kind.ERROR_COUNT, None),
        ("ApiGateway", "ApiName", "Latency", "Average", Kind.LATENCY, Unit.MILLISECONDS),
        ("ApiGateway", "ApiName", "Count", "Sum", Kind.TRAFFIC, None),
        ("ApiGateway", "ApiName", "5XXError", "Sum", Kind.ERROR_COUNT, None),
        ("Lambda", "FunctionName", "Duration", "Average", Kind.LATENCY, Unit.MILLISECONDS),
        ("Lambda", "FunctionName", "Invocations", "Sum", Kind.TRAFFIC, None),
        ("Lambda", "FunctionName", "Errors", "Sum", Kind.ERROR_COUNT, None),
        ("Lambda", "FunctionName", "Throttles", "Sum", Kind.ERROR_COUNT, None),
        ("ECS", "ServiceName", "CPUUtilization", "Average", Kind.CPU, Unit.PERCENT),
        ("ECS", "ServiceName", "MemoryUtilization", "Average", Kind.MEMORY, Unit.PERCENT),
        ("RDS", "DBInstanceIdentifier", "CPUUtilization", "Average", Kind.CPU, Unit.PERCENT),
        ("RDS", "DBInstanceIdentifier", "DatabaseConnections", "Average", Kind.CONNECTIONS, None),
        ("RDS", "DBInstanceIdentifier", "DiskQueueDepth", "Average", Kind.DISK, None),
        ("EC2", "InstanceId", "CPUUtilization", "Average", Kind.CPU, Unit.PERCENT),
    )
)
_NAMING = tuple(dict.fromkeys(watched.by for watched in USUAL))
_RARE = re.compile(r"(?i)5xx|error|throttl")  # such a count is not reported while it is 0
_COMPARISONS = {
    "GreaterThanThreshold": ">",
    "GreaterThanOrEqualToThreshold": ">=",
    "LessThanThreshold": "<",
    "LessThanOrEqualToThreshold": "<=",
}

Dimensions = Mapping[str, str]


class Metrics:
    def __init__(self, settings: Settings, api: Api) -> None:
        self._settings, self._api = settings, api

    async def cloudwatch_metrics(
        self,
        window: Window,
        namespace: str,
        metric: Annotated[str, "leave out to list them"] = "",
        dimensions: Annotated[str, "like FunctionName=api, or FunctionName for each"] = "",
        stat: str = "Average",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """A CloudWatch metric over time."""
        parts = (part.strip().partition("=") for part in dimensions.split(",") if part.strip())
        wanted, asked = {name: value for name, _, value in parts}, window.narrowed(start, end)
        if not metric:
            known = await self._list(namespace, "", wanted)
            names = {f"{name} by {', '.join(sorted(found)) or 'nothing'}" for name, found in known.items}
            return Result(sorted(names), warnings=known.gaps, echoes=())
        chosen, most = await self._chosen(namespace, metric, wanted), self._settings.max_series
        # The list has whatever reported in two weeks, which in a fleet that scales is mostly gone.
        if (chosen.more or len(chosen.items) > most) and time.time() - asked.start <= RECENTLY:
            chosen = await self._chosen(namespace, metric, wanted, recent=True)
        series = await self._series(namespace, metric, chosen.items[:most], stat, asked)
        link = f"{self._settings.console}#metricsV2?graph=~()&namespace={quote(namespace, safe='', errors='replace')}"
        found = Batch(series.items, len(chosen.items) > most, chosen.gaps + series.gaps)
        with shaped("CloudWatch"):
            return series_result(found, asked, most, link)

    async def _chosen(
        self, namespace: str, metric: str, wanted: Dimensions, *, recent: bool = False
    ) -> Batch[Dimensions]:
        """Return the dimensions of each series to fetch. A series under 15 minutes old may not be listed yet."""
        is_status_count = namespace == "AWS/ApplicationELB" and metric.startswith("HTTPCode_")
        names = [metric, "RequestCount"] if is_status_count else [metric]
        lists = [await self._list(namespace, name, wanted, recent=recent) for name in names]
        listed = {frozenset(found.items()): found for known in lists for _, found in known.items}
        matching = [found for found in listed.values() if wanted.keys() <= found.keys()]
        if not matching and wanted and all(wanted.values()):
            matching = [wanted]
        # A metric is also reported by zone, version and the like, which would only say the same again.
        fewest = min(map(len, matching), default=0)
        gaps = tuple(dict.fromkeys(gap for known in lists for gap in known.gaps))
        return Batch([found for found in matching if len(found) == fewest], any(known.more for known in lists), gaps)

    async def _list(
        self, namespace: str, metric: str, wanted: Dimensions, *, recent: bool = False
    ) -> Batch[tuple[str, Dimensions]]:
        filters = [{"Name": name, **({"Value": value} if value else {})} for name, value in wanted.items()]
        request = {"Namespace": namespace, "MetricName": metric, "Dimensions": filters}
        given = {key: value for key, value in request.items() if value} | ({"RecentlyActive": "PT3H"} if recent else {})
        known = await self._api.listing("monitoring", "ListMetrics", given, MOST_LISTED, _listed)
        cut = (f"only the first {MOST_LISTED} metrics were listed",) if known.more else ()
        return replace(known, gaps=known.gaps + cut)

    async def _series(
        self, namespace: str, name: str, chosen: Sequence[Dimensions], stat: str, window: Window
    ) -> Batch[Series]:
        if not chosen:
            return Batch(())
        period = _period(window)
        # The period under way is left out: its sums are only partly counted.
        first, last = (int(moment // period * period) for moment in (window.start, window.end))
        queries = [
            {
                "Id": f"m{number}",
                "MetricStat": {
                    "Metric": {
                        "Namespace": namespace,
                        "MetricName": name,
                        "Dimensions": [{"Name": key, "Value": value} for key, value in dimensions.items()],
                    },
                    "Period": period,
                    "Stat": stat,
                },
            }
            for number, dimensions in enumerate(chosen)
        ]
        request = {"MetricDataQueries": queries, "StartTime": first, "EndTime": max(last, first + period)}
        points: dict[str, dict[float, float]] = {f"m{number}": {} for number in range(len(chosen))}

        def parse(body: Mapping[str, Any]) -> Iterator[str]:
            """Store a page's points, and yield its warnings."""
            for result in body["MetricDataResults"]:
                points[result["Id"]] |= zip(
                    map(parse_time, result["Timestamps"]), map(float, result["Values"]), strict=True
                )
                if result.get("StatusCode") in ("InternalError", "Forbidden"):
                    yield f"a series came back as {result['StatusCode']}"
            yield from (str(message["Value"]) for message in body.get("Messages") or ())

        complaints = await self._api.listing("monitoring", "GetMetricData", request, MOST_LISTED, parse)
        series: list[Series] = []
        for dimensions, found in zip(chosen, points.values(), strict=True):
            if found and stat == "Sum" and _RARE.search(name):
                found = dict.fromkeys(range(first, min(int(max(found)), last), period), 0.0) | found
            series.append(({"__name__": name, **dimensions}, list(found.items())))
        return Batch(series, gaps=(*dict.fromkeys(complaints.items), *complaints.gaps))

    async def cloudwatch_alarms(self, name: Annotated[str, "its beginning; by default, all in ALARM"] = "") -> Result:
        """CloudWatch's alarms, with their metrics and states."""
        wanted = {"AlarmNamePrefix": name} if name else {"StateValue": "ALARM"}

        async def of_types(*types: str) -> Batch[dict[str, Any]]:
            request = {"MaxRecords": 100, "AlarmTypes": ["MetricAlarm", "CompositeAlarm", *types], **wanted}
            return await self._api.listing("monitoring", "DescribeAlarms", request, MOST_LISTED, _alarms)

        try:
            found = await of_types("LogAlarm")
        except StatusError as error:
            if error.status != 400:
                raise
            found = await of_types()  # for a region or an emulator that has no log alarms
        return Result(found.items, warnings=found.gaps, link=f"{self._settings.console}#alarmsV2:", echoes=())

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        settings = self._settings
        measured = Telemetry()
        if "metrics" in settings.use and (watched := [*(USUAL if settings.discover else ()), *settings.metrics]):
            reads = await asyncio.gather(*(_read(wanted, wanted.by, read) for wanted in watched))
            metrics = [
                metric for wanted, found in zip(watched, reads, strict=True) for metric in _metrics(wanted, found)
            ]
            measured = replace(blind_spots_of("CloudWatch metrics", reads), metrics=tuple(metrics))
        if "alarms" not in settings.use:
            return measured
        listing = await read("cloudwatch_alarms")
        # Auto scaling has alarms of its own, which fire whenever it scales.
        firing = [alarm for alarm in listing.data or () if not alarm["name"].startswith("TargetTracking-")]
        alarms = await asyncio.gather(
            *(self._alarm(alarm, listing.id, read) for alarm in relevant_alarms(scope, firing))
        )
        return alarm_telemetry(scope, alarms, measured) + blind_spots_of(
            "CloudWatch alarms", [listing], may_be_empty=True
        )

    async def _alarm(self, entry: Mapping[str, Any], evidence: str, read: Reader) -> Alarm:
        dimensions = entry["dimensions"]
        by = next((name for name in (*_NAMING, *dimensions) if name in dimensions), "")
        alarm = Alarm(
            entry["name"], _component(dimensions.get(by, entry["name"])), parse_time(entry["since"]), evidence
        )
        if not entry["metric"] or "metrics" not in self._settings.use:
            return alarm
        own = Watched(namespace=entry["namespace"], metric=entry["metric"], by=by, stat=entry["stat"])
        known = (*self._settings.metrics, *USUAL)
        meant = next(
            (watched for watched in known if (watched.namespace, watched.metric) == (own.namespace, own.metric)), own
        )
        found = await _read(own, ",".join(f"{name}={value}" for name, value in dimensions.items()), read)
        metric = next(_metrics(meant, found), None)
        return replace(
            alarm,
            metric=metric and replace(metric, component=alarm.component),
            comparison=entry["comparison"],
            threshold=entry["threshold"] if entry["comparison"] else None,
        )


async def _read(watched: Watched, dimensions: str, read: Reader) -> Evidence:
    return await read(
        "cloudwatch_metrics",
        namespace=watched.namespace,
        metric=watched.metric,
        dimensions=dimensions,
        stat=watched.stat,
    )


def _period(window: Window) -> int:
    """Choose a period. CloudWatch keeps points by the minute for 15 days, by five minutes for 63, then by the hour."""
    age = time.time() - window.start
    finest = MINUTE if age < 15 * DAY else 5 * MINUTE if age < 63 * DAY else 60 * MINUTE
    return int(finest * max(1, math.ceil(window.seconds / MOST_POINTS / finest)))


def _component(value: str) -> str:
    """Return the component in a dimension's value: `checkout` for `targetgroup/checkout/73e2d6bc24d8a067`."""
    match = re.fullmatch(r"(?:targetgroup|app|net)/([^/]+)/\w+", value)
    return match[1] if match else value


def _metrics(watched: Watched, found: Evidence) -> Iterator[Metric]:
    kind, unit, _ = meaning_of(watched.metric)
    for row, labels in enumerate(found.data.labels if isinstance(found.data, SeriesTable) else ()):
        component = _component(labels.get(watched.by, watched.namespace))
        yield Metric(found.id, row, component, watched.metric, watched.kind or kind, watched.unit or unit)


def _dimensions(holder: Mapping[str, Any]) -> dict[str, str]:
    return {str(dimension["Name"]): str(dimension["Value"]) for dimension in holder.get("Dimensions") or ()}


def _listed(body: Mapping[str, Any]) -> list[tuple[str, Dimensions]]:
    return [(str(metric["MetricName"]), _dimensions(metric)) for metric in body["Metrics"]]


def _alarms(body: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for alarm in (*body["MetricAlarms"], *(body.get("CompositeAlarms") or ()), *(body.get("LogAlarms") or ())):
        yield {
            "name": str(alarm["AlarmName"]),
            "state": str(alarm["StateValue"]),
            "since": iso(parse_time(alarm.get("StateTransitionedTimestamp") or alarm["StateUpdatedTimestamp"])),
            "reason": alarm.get("StateReason"),
            "namespace": str(alarm.get("Namespace", "")),
            "metric": str(alarm.get("MetricName", "")),
            "dimensions": _dimensions(alarm),
            "stat": str(alarm.get("Statistic") or alarm.get("ExtendedStatistic") or "Average"),
            "comparison": _COMPARISONS.get(alarm.get("ComparisonOperator")),
            "threshold": float(alarm["Threshold"]) if "Threshold" in alarm else None,
        }
