"""Amazon CloudWatch: logs, metrics and alarms."""

import asyncio
from collections.abc import Mapping
from typing import Any

from rootcall.packs.cloudwatch.api import Api, Settings
from rootcall.packs.cloudwatch.logs import LogGroups
from rootcall.packs.cloudwatch.metrics import Metrics
from rootcall.plugin import Pack, Reader, Scope, Telemetry, Tool, tool
from rootcall.sdk.settings import validated


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.cloudwatch")
    api = Api(settings)
    logs, metrics = LogGroups(settings, api), Metrics(settings, api)
    # By product: its tool, and a request that tries its permission.
    offered: dict[str, tuple[Tool, str, str, Mapping[str, Any]]] = {
        "logs": (tool(logs.cloudwatch_logs), "logs", "DescribeLogGroups", {"limit": 1}),
        "metrics": (tool(metrics.cloudwatch_metrics), "monitoring", "ListMetrics", {"Namespace": "AWS/Lambda"}),
        "alarms": (tool(metrics.cloudwatch_alarms), "monitoring", "DescribeAlarms", {"MaxRecords": 1}),
    }
    used = [entry for name, entry in offered.items() if name in settings.use]

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        return sum(await asyncio.gather(metrics.feed(scope, read), logs.feed(scope, read)), Telemetry())

    async def probe() -> str:
        for _, service, action, request in used:
            await api.call(service, action, request)
        return f"{settings.region} answered for {', '.join(settings.use)}"

    return Pack(name="cloudwatch", tools=[entry[0] for entry in used], feed=feed, probe=probe, close=api.close)
