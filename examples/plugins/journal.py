"""A destination: a line of JSON in a file for each conclusion."""

import asyncio
import json
from pathlib import Path

from rootcall.plugin import Delivery, Destination, News, Pack


def load(settings: dict) -> Pack:
    def append(entry: dict) -> None:
        with Path(settings["path"]).open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    async def deliver(delivery: Delivery) -> None:
        summary = delivery.report.diagnosis.summary if delivery.report else None
        await asyncio.to_thread(append, {"id": delivery.id, "case": delivery.case, "summary": summary})

    return Pack(name="journal", destinations=[Destination("journal", deliver, news=[News.CONCLUDED])])
