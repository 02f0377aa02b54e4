"""Reaches a data source through Grafana, by pointing that source's own pack at Grafana's proxy."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, Any
from urllib.parse import urlsplit

from rootcall.packs.explore import Explore
from rootcall.plugin import Evidence, InputError, Pack, Reader, Result, Scope, Telemetry, Want, Window
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds.reads import blind_spots_of
from rootcall.sdk.http import Connection, HttpClient, StatusError, segment
from rootcall.sdk.text import listed

# By type of data source, which is also its pack's name: the tool that runs a query, that tool's word for the
# query, and Explore's.
QUERIED_BY = {
    "prometheus": ("prom_range", "query", "expr"),
    "loki": ("loki_query", "query", "expr"),
    "tempo": ("tempo_traces", "query", "query"),
    "jaeger": ("jaeger_traces", "service", "service"),
}
# Plugins whose servers speak Prometheus's API.
_PROMQL = (
    "grafana-amazonprometheus-datasource",
    "grafana-azureprometheus-datasource",
    "victoriametrics-datasource",
    "victoriametrics-metrics-datasource",
)
_INTERVAL = re.compile(r"\$\{?(?:__rate_interval|__interval|__auto|__range)\b\}?")


@dataclass(frozen=True)
class DataSource:
    name: str
    uid: str
    type: str
    default: bool

    def is_named(self, name: str) -> bool:
        return name in (self.name, self.uid, "default" if self.default else "")


class Proxy:
    def __init__(self, connection: Connection, fed: Mapping[str, Mapping[str, Any]], http: HttpClient) -> None:
        self._connection, self._fed, self._http = connection, fed, http
        self._sources: list[DataSource] = []
        self._packs: dict[str, Pack] = {}

    async def close(self) -> None:
        await asyncio.gather(*(pack.close() for pack in self._packs.values() if pack.close))

    async def probe(self) -> list[str]:
        """Probe each data source that triage reads, and return the names of all data sources."""
        await self._list()
        for name in self._fed:
            if probe := self._pack(self._known(name)).probe:
                await probe()
        return [source.name for source in self._sources]

    async def feed(self, scope: Scope, read: Reader) -> Telemetry:
        return await self._each(read, lambda pack, through: pack.feed and pack.feed(scope, through))

    async def follow_up(self, scope: Scope, wants: Sequence[Want], read: Reader) -> Telemetry:
        if self._fed and (await read("grafana_query")).failed:
            return Telemetry()  # the feed has said so
        return await self._each(read, lambda pack, through: pack.follow_up and pack.follow_up(scope, wants, through))

    async def _each(self, read: Reader, ask: Callable[[Pack, Reader], Awaitable[Telemetry] | None]) -> Telemetry:
        """Ask the pack of each data source that triage reads, with its reads sent through Grafana."""
        if not self._fed:
            return Telemetry()
        if (listing := await read("grafana_query")).failed:
            return blind_spots_of("Grafana data sources", [listing])

        async def fed(name: str) -> Telemetry:
            async def through(tool: str, /, **arguments: Any) -> Evidence:
                return await read("grafana_proxy", datasource=name, tool=tool, arguments=arguments)

            try:
                asked = ask(self._pack(self._known(name)), through)
                return await asked if asked else Telemetry()
            except InputError as error:
                return Telemetry(blind_spots=(f"{name} could not be read through Grafana: {error}",), partial=True)

        return sum(await asyncio.gather(*map(fed, self._fed)), Telemetry())

    async def grafana_query(
        self,
        window: Window,
        datasource: Annotated[str, "a name or uid; leave out to list them"] = "",
        query: Annotated[str, "PromQL, LogQL, TraceQL or a Jaeger service"] = "",
        start: str | None = None,
        end: str | None = None,
    ) -> Result:
        """Query one of Grafana's data sources."""
        if not datasource:
            return Result([f"{source.name} [{source.uid}]: {source.type}" for source in await self._list()])
        tool, word, _ = QUERIED_BY[(await self._found(datasource)).type]
        arguments = {word: _INTERVAL.sub("5m", query), "start": start, "end": end}
        return await self.grafana_proxy(window, datasource, tool, arguments)

    async def grafana_proxy(self, window: Window, datasource: str, tool: str, arguments: dict[str, Any]) -> Result:
        """Runs a tool of a data source's own pack."""
        source = await self._found(datasource)
        chosen = next((offered for offered in self._pack(source).tools if offered.name == tool), None)
        if chosen is None:
            raise InputError(f"a {source.type} data source has no tool {tool!r}")
        result = await chosen.run(chosen.bind(arguments, window))
        _, word, key = QUERIED_BY[source.type]
        query = {key: arguments[word]} if arguments.get(word) else {}
        query |= {"queryType": kind} if (kind := {"tempo": "traceql", "jaeger": "search"}.get(source.type)) else {}
        link = Explore(url=self._connection.address, datasource=source.uid).link(result.window, **query)
        return replace(result, link=result.link and link)

    async def _list(self) -> list[DataSource]:
        try:
            body = (await self._http.call("GET", "/api/datasources")).body
        except StatusError as error:
            if error.status != 403:
                raise
            # A Viewer may not list data sources, but may read what Grafana's own page is told of them.
            settings = (await self._http.call("GET", "/api/frontend/settings")).body
            with shaped("Grafana"):
                body = [datasource for datasource in settings["datasources"].values() if datasource.get("uid")]
        with shaped("Grafana"):
            self._sources = [
                DataSource(
                    str(item["name"]), str(item["uid"]), _type_of(str(item["type"])), bool(item.get("isDefault"))
                )
                for item in body[:]
            ]
        return self._sources

    async def _found(self, name: str) -> DataSource:
        if not any(name in (source.name, source.uid) for source in self._sources):
            await self._list()
        return self._known(name)

    def _known(self, name: str) -> DataSource:
        found = next((source for source in self._sources if source.is_named(name)), None)
        if found is None:
            known = listed([source.name for source in self._sources], 20) or "none"
            raise InputError(f"Grafana has no data source {name!r}; it has {known}")
        if found.type not in QUERIED_BY:
            raise InputError(f"{found.name} is of type {found.type}; only {listed(list(QUERIED_BY))} can be queried")
        return found

    def _pack(self, source: DataSource) -> Pack:
        if source.uid not in self._packs:
            own = self._fed.get(source.name) or self._fed.get(source.uid) or {}
            shared = self._connection.model_dump(include=set(Connection.model_fields), exclude_unset=True)
            base = urlsplit(self._connection.url)
            url = base._replace(path=f"{base.path}/api/datasources/proxy/uid/{segment(source.uid)}").geturl()
            load = import_module(f"rootcall.packs.{source.type}").load
            self._packs[source.uid] = load({**shared, **own, "url": url})
        return self._packs[source.uid]


def _type_of(plugin: str) -> str:
    return "prometheus" if plugin in _PROMQL else plugin
