"""A tracker as a pack: its webhook, its destination and its probe."""

from functools import partial
from typing import Any

from rootcall.plugin.destination import Destination, News
from rootcall.plugin.pack import Pack
from rootcall.plugin.source import Source
from rootcall.sdk.errors import understood
from rootcall.sdk.tickets.intake import receive
from rootcall.sdk.tickets.posting import deliver, require_place
from rootcall.sdk.tickets.tracker import Tracker


def pack_of(tracker: Tracker[Any]) -> Pack:
    """Return a pack with a tracker's webhook, destination and probe."""
    settings = tracker.settings
    if settings.reply == "ticket":
        require_place(tracker)

    async def probe() -> str:
        with understood(f"{tracker.brand}'s reply"):
            return f"{settings.address}, as {await tracker.whoami()}"

    news = [news for news in News if news is not News.TRIAGED]
    return Pack(
        name=tracker.name,
        tracker=tracker,
        sources=[Source(tracker.name, partial(receive, tracker), signed=bool(settings.webhook_secret))],
        destinations=[Destination(tracker.name, partial(deliver, tracker), news, default=False)],
        probe=probe,
        secrets=settings.secrets,
        close=tracker.client.close,
    )
