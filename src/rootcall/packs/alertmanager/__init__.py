"""The Alertmanager pack: reads its payloads and Grafana's as signals, and lists the alerts that fire now."""

from collections.abc import Mapping, Sequence
from typing import Any

from rootcall.packs.alertmanager.payload import signal_of, signals_of
from rootcall.plugin import Pack, Result, Signal, tool
from rootcall.sdk.http import Connection, HttpClient, StatusError
from rootcall.sdk.settings import validated
from rootcall.sdk.text import whole_words

__all__ = ["firing", "load", "signal_of"]


class Settings(Connection):
    actions: Connection | None = None
    """Other credentials for the same Alertmanager, used only to apply approved silences. They are ignored unless their
    `url` is the pack's."""

    @property
    def for_actions(self) -> Connection:
        """Return the connection for actions. Its credentials are not used if a flag named another server."""
        return self.actions if self.actions and self.actions.address == self.address else self


def load(settings: Mapping[str, Any]) -> Pack:
    from rootcall.packs.alertmanager.feed import alert_rows, gather
    from rootcall.packs.alertmanager.silence import Silence, Unsilence

    connection = validated(Settings, settings, "packs.alertmanager")
    writing = connection.for_actions
    reader, writer = HttpClient("Alertmanager", connection), HttpClient("Alertmanager", writing, max_wait=0)

    async def probe() -> str:
        return f"{connection.address}, {sum(signal.count for signal in await firing(settings))} firing"

    async def alertmanager_firing() -> Result:
        """The alerts that are firing now, and neither silenced nor inhibited."""
        return Result(alert_rows(await firing(settings)), echoes=())

    async def close() -> None:
        await reader.close()
        await writer.close()

    actions = [kind(connection, reader, writer) for kind in (Silence, Unsilence)]
    secrets = [*connection.secrets, *writing.secrets]
    tools = [tool(alertmanager_firing, for_model=False)]
    return Pack(
        name="alertmanager", tools=tools, feed=gather, actions=actions, probe=probe, close=close, secrets=secrets
    )


async def firing(settings: Mapping[str, Any], filters: Sequence[str] = ()) -> list[Signal]:
    """Return what fires and is not silenced or inhibited, as a signal for each rule, cluster, namespace and time."""
    connection = validated(Settings, settings, "packs.alertmanager")
    client = HttpClient("Alertmanager", connection)
    fields = [("silenced", "false"), ("inhibited", "false"), *(("filter", matcher) for matcher in filters)]
    try:
        reply = await client.json("GET", "/api/v2/alerts", fields)
    finally:
        await client.close()
    if reply.status != 200 or not isinstance(reply.body, list):
        body = whole_words(str(reply.body), 200)
        raise StatusError(reply.status, f"Alertmanager at {connection.address} answered {reply.status}: {body}")
    return signals_of(reply.body, "Alertmanager's reply") if reply.body else []
