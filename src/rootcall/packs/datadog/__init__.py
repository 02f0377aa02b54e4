"""Datadog: logs, spans, metrics and monitors."""

import asyncio
from collections.abc import Mapping
from typing import Any

from rootcall.packs.datadog.events import Events
from rootcall.packs.datadog.metrics import Metrics
from rootcall.packs.datadog.settings import Settings
from rootcall.plugin import Pack, Reader, Scope, Telemetry, tool
from rootcall.sdk.http import HttpClient
from rootcall.sdk.settings import validated


def load(raw: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, raw, "packs.datadog")
    http = HttpClient("Datadog", settings.keyed)
    events, metrics = Events(settings, http), Metrics(settings, http)
    offered = {
        "logs": tool(events.datadog_logs),
        "spans": tool(events.datadog_spans),
        "metrics": tool(metrics.datadog_metrics),
        "monitors": tool(metrics.datadog_monitors),
    }

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        return sum(await asyncio.gather(metrics.feed(scope, read), events.feed(scope, read)), Telemetry())

    async def probe() -> str:
        """Try each product, since each has its own permission."""
        await metrics.probe()
        await events.probe()
        return f"{settings.address} answered for {', '.join(settings.use)}"

    tools = [tool for name, tool in offered.items() if name in settings.use]
    return Pack(name="datadog", tools=tools, feed=feed, probe=probe, secrets=settings.keyed.secrets, close=http.close)
