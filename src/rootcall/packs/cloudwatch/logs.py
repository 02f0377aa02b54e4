"""CloudWatch Logs, by `FilterLogEvents`, which unlike Logs Insights is not billed for what it scans."""

import asyncio
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from rootcall.packs.cloudwatch.api import Api, Settings
from rootcall.plugin import LogLine, Reader, Result, Scope, Telemetry, Window
from rootcall.sdk.feeds.fields import FieldNames, flattened, line_of, plain_line
from rootcall.sdk.feeds.logs import Floor, log_result
from rootcall.sdk.feeds.paging import Batch
from rootcall.sdk.feeds.reads import blind_spots_of, logs_read
from rootcall.sdk.text import listed, plural
from rootcall.sdk.times import parse_time

SLICES = 4  # few, because an account may search only a few times a second
MOST_GROUPS = 900
LARGEST_PAGE = 10_000
BACKWARDS_FROM = 1_704_067_200  # 2024-01-01; the API refuses to read anything earlier newest first
_STREAMS = ("application", "error", "general", "slowquery", "postgresql", "audit", "access", "logs", "stdout", "stderr")


class LogGroups:
    def __init__(self, settings: Settings, api: Api) -> None:
        self._settings, self._api = settings, api

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        if "logs" not in self._settings.use:
            return Telemetry()
        wanted, most = self._settings.log_groups or ("*",), self._settings.max_groups
        lists = await asyncio.gather(*(read("cloudwatch_logs", group=name) for name in wanted if name.endswith("*")))
        groups = [name for name in wanted if not name.endswith("*")] + [
            name for evidence in lists for name in evidence.data or ()
        ]
        if not groups:
            return blind_spots_of("CloudWatch log groups", lists)
        signal = scope.signal
        words = set(re.findall(r"[\w-]+", " ".join([signal.title, signal.text, *signal.labels.values()]).lower()))
        groups = sorted(dict.fromkeys(groups), key=lambda group: _service(group).lower() not in words)
        reads = await asyncio.gather(*(read("cloudwatch_logs", group=group) for group in groups[:most]))
        telemetry = logs_read("CloudWatch", *reads) + blind_spots_of("CloudWatch log groups", lists, may_be_empty=True)
        if left := groups[most:]:
            gap = f"{plural(len(left), 'log group')} went unread ({listed(left, 3)}); set log_groups to choose."
            telemetry += Telemetry(blind_spots=(gap,), partial=True)
        return telemetry

    async def cloudwatch_logs(
        self,
        window: Window,
        group: Annotated[str, "a log group; PREFIX* lists them"] = "*",
        pattern: Annotated[str, "a filter pattern"] = "",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Search CloudWatch Logs, shown as patterns."""
        if group.endswith("*") or not group:
            request = {"logGroupNamePrefix": prefix} if (prefix := group.rstrip("*")) else {}
            found = await self._api.listing("logs", "DescribeLogGroups", request, MOST_GROUPS, _names)
            gaps = found.gaps + ((f"only the first {MOST_GROUPS} were listed",) if found.more else ())
            return Result(found.items, warnings=gaps, echoes=())
        asked = window.narrowed(start, end)
        fields = f"?start={asked.start * 1e3:.0f}&end={asked.end * 1e3:.0f}&filterPattern={_escaped(pattern)}"
        place = f"log-group/{_escaped(_escaped(group))}/log-events{_escaped(fields)}".replace("%", "$")
        link = f"{self._settings.console}#logsV2:log-groups/{place}"
        return await log_result(partial(self._lines, group, pattern), asked, self._settings.max_lines, link, SLICES)

    async def _lines(self, group: str, pattern: str, window: Window, limit: int, floor: Floor) -> Batch[LogLine]:
        backwards = floor is Floor.ANY and window.start >= BACKWARDS_FROM
        found = await self._events(group, pattern, window, limit, floor, backwards=backwards)
        if found.items and (found.items[0].time or 0.0) > (found.items[-1].time or 0.0):
            return replace(found, items=found.items[::-1])
        if floor is not Floor.ANY or not found.more:
            return found
        # It was read forwards. The time that those lines took says how far back the newest begin.
        took = (found.items[-1].time or 0.0) - (found.items[0].time or 0.0)
        tail = Window(start=max(window.start, window.end - max(took, 0.001)), end=window.end)
        newest = await self._events(group, pattern, tail, limit, floor)
        return replace(newest, more=True) if newest.items else found

    async def _events(
        self, group: str, pattern: str, window: Window, limit: int, floor: Floor, *, backwards: bool = False
    ) -> Batch[LogLine]:
        # Patterns cannot be joined, so with the caller's own it falls to `bad` to pick the errors out.
        bad = None if floor is Floor.ANY else re.compile(floor.pattern)
        pattern = pattern or " ".join(
            f"?{spelling}" for word in floor.value for spelling in (word, word.upper(), word.title())
        )
        request = {
            "logGroupName": group,
            "startTime": math.ceil(window.start * 1e3),
            "endTime": math.floor(window.end * 1e3),
            "limit": LARGEST_PAGE if bad else min(limit + 1, LARGEST_PAGE),
            **({"filterPattern": pattern} if pattern else {}),
            **({"startFromHead": False} if backwards else {}),
        }

        def parse(body: Mapping[str, Any]) -> Iterator[LogLine]:
            return (_line(event, group) for event in body["events"] if not bad or bad.search(event["message"]))

        return await self._api.listing("logs", "FilterLogEvents", request, limit, parse)


def _names(body: Mapping[str, Any]) -> list[str]:
    return [str(group["logGroupName"]) for group in body["logGroups"]]


def _service(group: str) -> str:
    """Return a log group's service: `checkout` for `/aws/lambda/checkout`, `db` for `/aws/rds/instance/db/error`."""
    return next((part for part in reversed(group.split("/")) if part and part not in _STREAMS), group)


def _line(event: Mapping[str, Any], group: str) -> LogLine:
    time, text = parse_time(event["timestamp"] / 1e3), event["message"].rstrip("\r\n")
    if text.startswith("{"):
        try:
            return line_of(flattened(json.loads(text)), time, _service(group), FieldNames())
        except (ValueError, RecursionError):
            pass
    return plain_line(time, _service(group), text)


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="replace")
