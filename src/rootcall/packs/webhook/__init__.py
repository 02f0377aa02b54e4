"""Generic webhooks: incoming JSON is mapped to a signal, and a case's events are sent out as signed JSON."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from rootcall.packs.webhook.receiving import Receiver
from rootcall.packs.webhook.sending import Endpoint, Sender
from rootcall.plugin import Destination, Pack, Source
from rootcall.sdk.settings import Strict, validated

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class Settings(Strict):
    receive: dict[Name, Receiver] = Field(default_factory=dict)
    """Incoming webhooks that turn any JSON into a case, each at `/api/v1/webhooks/NAME`. In their settings, `{a.b.0}`
    stands for a field of the request's body."""
    send: dict[Name, Endpoint] = Field(default_factory=dict)
    """Outgoing webhooks that are sent each case's events as signed JSON, each under a name that routes can use."""


def load(settings: Mapping[str, Any]) -> Pack:
    given = validated(Settings, settings, "packs.webhook")
    senders = {name: Sender(name, endpoint) for name, endpoint in given.send.items()}

    async def close() -> None:
        await asyncio.gather(*(sender.close() for sender in senders.values()))

    return Pack(
        name="webhook",
        sources=[Source(name, receiver.handler(name)) for name, receiver in given.receive.items()],
        destinations=[
            Destination(name, senders[name].deliver, endpoint.news, endpoint.default)
            for name, endpoint in given.send.items()
        ],
        secrets=[secret for endpoint in given.send.values() for secret in (endpoint.secret, *endpoint.secrets)],
        close=close,
    )
