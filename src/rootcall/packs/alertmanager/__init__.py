"""Alertmanager: its payloads, and Grafana's, as signals, and the alerts that it holds now."""

from collections.abc import Mapping, Sequence
from typing import Any

from rootcall.core.values import validated
from rootcall.packs.alertmanager.payload import signal_of, signals_of
from rootcall.plugin import BackendError, Pack, Signal
from rootcall.plugin.http import Connection, HttpClient

__all__ = ["firing", "load", "signal_of"]


def load(settings: Mapping[str, Any]) -> Pack:
    connection = validated(Connection, settings, "packs.alertmanager")
    HttpClient("Alertmanager", connection)  # refuses bad headers and certificates now, not at first use

    async def probe() -> str:
        return f"{connection.address}, {sum(signal.count for signal in await firing(settings))} firing"

    return Pack(name="alertmanager", probe=probe, secrets=connection.secrets)


async def firing(settings: Mapping[str, Any], filters: Sequence[str] = ()) -> list[Signal]:
    """What is firing and neither silenced nor inhibited: a signal for each rule, cluster and namespace."""
    connection = validated(Connection, settings, "packs.alertmanager")
    client = HttpClient("Alertmanager", connection)
    fields = [("silenced", "false"), ("inhibited", "false"), *(("filter", matcher) for matcher in filters)]
    try:
        reply = await client.json("GET", "/api/v2/alerts", fields)
    finally:
        await client.close()
    if reply.status != 200 or not isinstance(reply.body, list):
        raise BackendError(f"Alertmanager at {connection.address} answered {reply.status}: {str(reply.body)[:200]}")
    return signals_of(reply.body, "Alertmanager's reply") if reply.body else []
