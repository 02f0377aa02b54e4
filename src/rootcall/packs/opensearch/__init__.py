"""OpenSearch and Elasticsearch, whose search API is one and the same as far as it is used here."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from pydantic import Field

from rootcall.plugin import BackendError, LogLine, Pack, Reader, Result, Scope, Telemetry, Window, tool
from rootcall.sdk.errors import shaped
from rootcall.sdk.feeds import fields
from rootcall.sdk.feeds.logs import Floor, log_result
from rootcall.sdk.feeds.paging import Batch, paged
from rootcall.sdk.feeds.reads import logs_read, namespace_of
from rootcall.sdk.http import Connection, HttpClient, StatusError, segment
from rootcall.sdk.settings import validated
from rootcall.sdk.times import exact_iso, iso, parse_time

PAGE_SIZE = 2000
MOST_VALUES = 50
# Names that begin with a dot are the server's own, but a data stream's indices are named `.ds-STREAM-…`, so those are
# put back. Left out again are the server's own streams, and those in which Elastic's shippers keep what is not a log.
_NOT_LOGS = (".", "ilm-history-", "metrics-", "metricbeat-", "synthetics-", "traces-")
USUAL_INDEX = ",".join(["*", "-.*", ".ds-*", *(f"-.ds-{prefix}*" for prefix in _NOT_LOGS)])

Query = Annotated[str, "Lucene syntax"]


class Settings(Connection):
    credentials_cure = "check the credentials, and that their role may read the index"
    path_cure = "check 'index'"

    index: str = Field(USUAL_INDEX, min_length=1)
    """The only indices that may be read, as names or patterns joined by commas. The default is every index
    and data stream, except the server's own and Elastic's streams of metrics and traces."""
    query: str = ""
    """A Lucene query that narrows the log lines that triage reads."""
    field_names: fields.FieldNames = Field(fields.FieldNames(), alias="fields")
    """The names of your documents' fields, if they are not those that ECS, OpenTelemetry or Fluent Bit use."""
    max_lines: int = Field(5000, ge=100, le=30_000)
    """The most log lines to read in one search. With more, a sample is taken."""
    ui_url: str | None = None
    """The address of OpenSearch Dashboards or Kibana, so that evidence links to Discover."""


def load(raw: Mapping[str, Any], vendor: str = "OpenSearch") -> Pack:
    name = vendor.lower()
    settings = validated(Settings, raw, f"packs.{name}")
    http = HttpClient(vendor, settings)
    search = Search(vendor, settings, http)

    async def feed(scope: Scope, read: Reader) -> Telemetry:
        parts = filter(None, [settings.query, _within(namespace_of(scope))])
        return logs_read(vendor, await read(f"{name}_logs", query=" AND ".join(f"({part})" for part in parts)))

    tools = [tool(search.logs, name=f"{name}_logs"), tool(search.values, name=f"{name}_fields")]
    return Pack(name=name, tools=tools, feed=feed, probe=search.probe, secrets=settings.secrets, close=http.close)


def load_elasticsearch(raw: Mapping[str, Any]) -> Pack:
    return load(raw, "Elasticsearch")


class Search:
    def __init__(self, vendor: str, settings: Settings, http: HttpClient) -> None:
        self._vendor, self._settings, self._http = vendor, settings, http
        self._names = settings.field_names
        self._time = self._names.time or "@timestamp"
        self._index = "/" + segment(settings.index)
        self._pattern = "the default pattern" if settings.index == USUAL_INDEX else settings.index

    async def probe(self) -> str:
        body, _ = await self._search({"size": 1, "query": {"exists": {"field": self._time}}, "sort": self._by("desc")})
        with shaped(self._vendor):
            newest = [self._line(hit) for hit in body["hits"]["hits"]]
        if not newest:
            raise BackendError(f"nothing in {self._pattern} has the field {self._time}; set fields.time")
        return f"{self._settings.address}, newest line from {newest[0].service} at {iso(newest[0].time or 0)}"

    async def logs(self, window: Window, query: Query = "", start: str | None = None, end: str | None = None) -> Result:
        """Search indexed log lines, shown as patterns."""
        asked = window.narrowed(start, end)
        return await log_result(partial(self._lines, query), asked, self._settings.max_lines, self._link(query, asked))

    async def values(self, window: Window, field: str = "", query: Query = "") -> Result:
        """The log index's fields, or the commonest values of one."""
        if not field:
            body = (await self._http.call("GET", f"{self._index}/_field_caps", {"fields": "*"})).body
            with shaped(self._vendor):
                kinds = {name: "/".join(types) for name, types in sorted(body["fields"].items()) if name[0] != "_"}
            return Result([f"{name}: {kind}" for name, kind in kinds.items() if kind != "object"])
        counted = {"values": {"terms": {"field": field, "size": MOST_VALUES}}}
        body, gaps = await self._search({"size": 0, "query": self._matching(query, window), "aggs": counted})
        with shaped(self._vendor):
            found = body["aggregations"]["values"]
            counts = [f"{bucket['key']}: {bucket['doc_count']}" for bucket in found["buckets"]]
            cut = f"{rest} more lines have other values" if (rest := found.get("sum_other_doc_count")) else None
        return Result(counts, window, cut, gaps, self._link(query, window), echoes=())

    async def _lines(self, query: str, window: Window, limit: int, floor: Floor) -> Batch[LogLine]:
        newest = floor is Floor.ANY
        request = {"query": self._matching(query, window, floor), "sort": self._by("desc" if newest else "asc")}

        async def step(cursor: Any, count: int) -> tuple[Batch[LogLine], Any]:
            size = min(count, PAGE_SIZE)
            body, gaps = await self._search(request | {"size": size} | ({"search_after": cursor} if cursor else {}))
            with shaped(self._vendor):
                hits = body["hits"]["hits"]
                return Batch(list(map(self._line, hits)), gaps=gaps), hits[-1]["sort"] if len(hits) >= size else None

        page = await paged(step, limit)
        return replace(page, items=page.items[::-1]) if newest else page

    def _line(self, hit: Mapping[str, Any]) -> LogLine:
        # The sort value is in milliseconds, however the document spells its time.
        time = parse_time(hit["sort"][0] / 1e3)
        stream = hit["_index"].removeprefix(".ds-").rstrip("0123456789.-_") or hit["_index"]
        return fields.line_of(fields.flattened(hit["_source"]), time, stream, self._names)

    def _by(self, order: str) -> list[Any]:
        return [{self._time: {"order": order, "unmapped_type": "date", "numeric_type": "date"}}, {"_doc": order}]

    def _matching(self, query: str, window: Window, floor: Floor = Floor.ANY) -> dict[str, Any]:
        times = {"gte": math.ceil(window.start * 1e3), "lte": math.floor(window.end * 1e3), "format": "epoch_millis"}
        filters: list[Any] = [{"range": {self._time: times}}]
        if query.strip():
            safe = {"default_operator": "AND", "allow_leading_wildcard": False, "lenient": True}
            filters.append({"query_string": {"query": query, **safe}})
        if floor is not Floor.ANY:
            # A level is often a keyword field, where case counts.
            words = " OR ".join(spelling for word in floor.value for spelling in (word, word.upper(), word.title()))
            names = [*filter(None, [self._names.level, self._names.message]), *fields.LEVEL, *fields.MESSAGE]
            numbered = {"terms": {"level": [60] if floor is Floor.FATAL else [50, 60]}}
            spoken = {"query_string": {"query": words, "fields": names, "lenient": True}}
            filters.append({"bool": {"should": [spoken, numbered]}})
        return {"bool": {"filter": filters}}

    async def _search(self, request: Mapping[str, Any]) -> tuple[Any, tuple[str, ...]]:
        """Search, and return the reply with its gaps.

        A search that lost shards or ran out of time still answers 200.
        """
        limits = {"track_total_hits": False, "timeout": f"{math.ceil(self._settings.timeout * 0.8)}s"}
        # One preference keeps every page on the same copies of the shards, whose orders differ.
        path, options = f"{self._index}/_search", {"preference": "rootcall"}
        reply = await self._http.json("POST", path, options, body={**request, **limits})
        with shaped(self._vendor):
            if reply.status != 200:
                raise StatusError(reply.status, f"{self._vendor} answered {reply.status}: {_reason(reply.body)}")
            shards = reply.body["_shards"]
            if not shards["total"]:
                raise BackendError(f"no {self._vendor} index matches {self._pattern}; check 'index'")
            gaps = ["the search ran out of time"] if reply.body["timed_out"] else []
            if shards["failed"]:
                reason = _reason({"error": (shards.get("failures") or [{}])[0].get("reason")})
                gaps.append(f"{shards['failed']} of {shards['total']} shards failed: {reason}")
            return reply.body, tuple(gaps)

    def _link(self, query: str, window: Window) -> str:
        start, end = exact_iso(window.start), exact_iso(window.end)
        if ui := self._settings.ui_url:
            text = query.replace("!", "!!").replace("'", "!'")  # Rison's escapes
            state = f"_g=(time:(from:'{start}',to:'{end}'))&_a=(query:(language:lucene,query:'%s'))"
            return f"{ui.rstrip('/')}/app/discover#/?" + state % quote(text, safe="", errors="replace")
        whole = f"{self._time}:[{start} TO {end}]" + (f" AND ({query})" if query.strip() else "")
        return f"{self._settings.address}{self._index}/_search?{urlencode({'q': whole}, errors='replace')}"


def _within(namespace: str | None) -> str:
    """Return a query for a namespace's lines, and for those with none, as from a machine outside the cluster."""
    if not namespace:
        return ""
    phrase = namespace.replace("\\", "\\\\").replace('"', '\\"')
    named = " OR ".join(f'{field}:"{phrase}"' for field in fields.NAMESPACE)
    return f"{named} OR (*:* {' '.join(f'-_exists_:{field}' for field in fields.NAMESPACE)})"


def _reason(body: Mapping[str, Any]) -> str:
    error = body.get("error") or body.get("message") or "no reason was given"
    if not isinstance(error, dict):
        return str(error)
    cause = (error.get("root_cause") or [error])[0]
    return str(cause.get("reason") or cause.get("type"))
