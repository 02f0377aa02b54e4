"""Stand-ins for Loki, Tempo, Datadog, Grafana and a current Jaeger, none of which installs. Each follows its vendor's
replies and limits, and understands only as much of a query language as the packs and the tests use."""

import json
import re
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime

from tests.support.http import forwarded


class Loki:
    """`labels(line)` gives a line's stream."""

    warnings = ("Query was executed using the new experimental query engine and dataobj storage.",)

    def __init__(self, lines, labels=lambda line: {"app": line.service}, most=5000):
        self.entries, self.most = [(round(line.time * 1e6) * 1000, labels(line), line.message) for line in lines], most

    def __call__(self, request):
        route, fields = request.route.removeprefix("/loki/api/v1"), request.query
        if route == "/labels":
            return self._success(sorted({name for _, labels, _ in self.entries for name in labels}))
        if match := re.fullmatch(r"/label/(\w+)/values", route):
            return self._success(sorted({labels[match[1]] for _, labels, _ in self.entries if match[1] in labels}))
        if route != "/query_range":
            return 404, b"404 page not found\n"
        query, start, end = fields["query"], int(fields["start"]), int(fields["end"])
        matchers = re.findall(r'(\w+)(=~?)"([^"]*)"', re.search(r"\{(.*?)\}", query)[1])
        if all(_matches(matcher, {}) for matcher in matchers):
            return 400, b"parse error : queries require at least one matcher that does not have an empty value\n"
        found = [one for one in self.entries if start <= one[0] < end and all(_matches(m, one[1]) for m in matchers)]
        for text in re.findall(r'\|= "(.*?)"', query):
            found = [one for one in found if text in one[2]]
        for pattern in map(re.compile, re.findall(r"\|~ `(.*?)`", query)):
            found = [one for one in found if pattern.search(one[2])]
        for pattern in map(re.compile, re.findall(r"\| level=~`(.*?)`", query)):
            found = [one for one in found if pattern.fullmatch(one[1].get("level", ""))]
        if not query.startswith("{"):
            return self._counts(found, int(fields["step"]))
        if (limit := int(fields["limit"])) > self.most:
            return (
                400,
                f"max entries limit per query exceeded, limit > max_entries_limit ({limit} > {self.most})".encode(),
            )
        streams = {}
        for stamp, labels, text in sorted(found, key=lambda one: one[0], reverse=fields["direction"] == "backward")[
            :limit
        ]:
            streams.setdefault(json.dumps(labels), []).append([str(stamp), text])
        result = [{"stream": json.loads(labels), "values": values} for labels, values in streams.items()]
        return self._success({"resultType": "streams", "result": result, "stats": {}})

    def _counts(self, found, step):
        series = {}
        for stamp, labels, _ in found:
            counts = series.setdefault(json.dumps(labels), {})
            counts[moment] = counts.get(moment := stamp // 10**9 // step * step, 0) + 1
        result = [
            {"metric": json.loads(labels), "values": [[moment, str(count)] for moment, count in sorted(counts.items())]}
            for labels, counts in series.items()
        ]
        return self._success({"resultType": "matrix", "result": result})

    def _success(self, data):
        return 200, {"status": "success", "warnings": self.warnings, **({"data": data} if data else {})}


def _matches(matcher, labels):
    name, operator, value = matcher
    return bool(re.fullmatch(value if operator == "=~" else re.escape(value), labels.get(name, "")))


def _by_trace(spans):
    traces = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return traces


class Tempo:
    """`oversized` are the ids of the traces that pass its limit."""

    def __init__(self, spans, oversized=()):
        self.traces, self.oversized = _by_trace(spans), oversized

    def __call__(self, request):
        if request.route.startswith("/api/traces/"):
            spans = self.traces.get(trace := request.route.rpartition("/")[2].zfill(32))
            if trace in self.oversized:
                return 422, b"trace exceeds max size (max bytes: 5000000)"
            return (200, {"batches": [_batch(span) for span in spans]}) if spans else (404, b"trace not found")
        fields = request.query
        if (start := int(fields["start"])) >= (end := int(fields["end"])):
            return 400, b"http parameter start must be before end"
        if re.search(r"\|.*\) && \{|\bwith ?\(.*?\) ?\S", fields["q"]):
            return 400, b"invalid TraceQL query: parse error: syntax error"
        if start > (newest := datetime.now(UTC).timestamp() - 30):
            start, end = newest - 900, newest
        found = [
            {"traceID": trace.lstrip("0"), "startTimeUnixNano": f"{spans[-1].start * 1e9:.0f}"}
            for trace, spans in reversed(self.traces.items())
            if start <= spans[-1].start <= end and ("status = error" not in fields["q"] or spans[-1].error)
        ][: int(fields["limit"])]
        return 200, {**({"traces": found} if found else {}), "metrics": {"completedJobs": 1, "totalJobs": 1}}


class Jaeger:
    """As from 2.21, which finds traces only through version 3 of its API."""

    def __init__(self, spans):
        self.traces = _by_trace(spans)

    def __call__(self, request):
        if request.route == "/api/v3/services":
            names = sorted({span.service for spans in self.traces.values() for span in spans})
            return 200, {"services": names} if names else {}
        if request.route.startswith("/api/v3/traces/"):
            found = self.traces.get(request.route.rpartition("/")[2].zfill(32), ())
        elif request.route == "/api/v3/traces":
            asked = {name.removeprefix("query."): value for name, value in request.query.items()}
            matching = [spans for spans in self.traces.values() if any(_is_found(span, asked) for span in spans)]
            found = [span for spans in matching[-int(asked.get("searchDepth", 100)) :] for span in spans]
        else:
            return 404, b"404 page not found\n"
        if not found:
            return 404, {"error": {"httpCode": 404, "message": "No traces found"}}
        return 200, {"result": {"resourceSpans": [_batch(span, str, 2) for span in found]}}


def _is_found(span, asked):
    start, end = (datetime.fromisoformat(asked[name]).timestamp() for name in ("startTimeMin", "startTimeMax"))
    return (
        (span.service, span.operation) == (asked["serviceName"], asked.get("operationName", span.operation))
        and start <= span.start <= end
        and span.duration * 1e6 >= int(asked.get("durationMin", "0").removesuffix("us"))
        and (span.error or json.loads(asked.get("attributes", "{}")) != {"error": "true"})
    )


def _base64(digits):
    return b64encode(bytes.fromhex(digits)).decode()


def _batch(span, spelled=_base64, error="STATUS_CODE_ERROR"):
    ids = {"traceId": span.trace_id, "spanId": span.span_id, "parentSpanId": span.parent_id}
    entry = {
        **{key: spelled(value) for key, value in ids.items() if value},
        "name": span.operation,
        "startTimeUnixNano": f"{span.start * 1e9:.0f}",
        "endTimeUnixNano": f"{(span.start + span.duration) * 1e9:.0f}",
        "status": {"code": error} if span.error else {},
    }
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": span.service}}]}
    return {"resource": resource, "scopeSpans": [{"scope": {"name": "shop"}, "spans": [entry]}]}


class Datadog:
    """`series` maps a metric's name to its tags and (time, value) pairs; `monitors` are as the API gives them."""

    KEYS = {"api_key": "dd-api-0123456789", "app_key": "dd-app-0123456789"}  # noqa: RUF012
    tier = "indexes"  # where its logs are

    def __init__(self, lines=(), spans=(), series=None, monitors=()):
        self.series, self.monitors = series or {}, list(monitors)
        self.events = {
            "logs": [(line.time, _log_event(line)) for line in lines],
            "spans": [(span.start, _span_event(span)) for span in spans],
        }

    def __call__(self, request):
        if [request.headers[name] for name in ("DD-API-KEY", "DD-APPLICATION-KEY")] != list(self.KEYS.values()):
            return 403, {"errors": ["Forbidden"]}
        match request.route:
            case "/api/v2/logs/events/search":
                return self._search("logs", request.json)
            case "/api/v2/spans/events/search":
                assert request.json["data"]["type"] == "search_request"
                return self._search("spans", request.json["data"]["attributes"])
            case "/api/v1/metrics":
                return 200, {"metrics": list(self.series), "from": request.query["from"]}
            case "/api/v1/query":
                return self._query(request.query)
            case "/api/v1/monitor":
                size = int(request.query["page_size"])
                return 200, self.monitors[int(request.query["page"]) * size :][:size]
        return 404, {"errors": ["Not found"]}

    def _search(self, product, body):
        wanted, page = body["filter"], body["page"]
        if page["limit"] > 1000:
            return 400, {"errors": ["input_validation_error(Field 'page.limit' is invalid)"]}
        if product == "logs" and wanted.get("storage_tier", "indexes") != self.tier:
            return 200, {"data": []}
        keep = _event_filter(wanted["query"])
        start, end = int(wanted["from"]) / 1e3, int(wanted["to"]) / 1e3
        found = [one for one in self.events[product] if start <= one[0] <= end and keep(one[1])]
        found.sort(key=lambda one: one[0], reverse=body["sort"] == "-timestamp")
        first = int(page.get("cursor", 0))
        last = first + page["limit"]
        kind = {"logs": "log", "spans": "spans"}[product]
        data = [
            {"id": f"AQ{n}", "type": kind, "attributes": one} for n, (_, one) in enumerate(found[first:last], first)
        ]
        return 200, {
            "data": data,
            "meta": {"status": "done", **({"page": {"after": str(last)}} if found[last:] else {})},
        }

    def _query(self, fields):
        if not (match := re.search(r"\w+:([\w.]+)\{(.*?)\}", fields["query"])):
            return 200, {"status": "error", "error": "Error parsing query: unable to parse", "series": []}
        start, end, scope = int(fields["from"]), int(fields["to"]), set(match[2].split(",")) - {"*"}
        series = [
            {
                "metric": match[1],
                "scope": ",".join(tags),
                "tag_set": tags,
                "pointlist": [[time * 1e3, value] for time, value in points if start <= time <= end],
            }
            for tags, points in self.series.get(match[1], ())
            if scope <= set(tags)
        ]
        return 200, {"status": "ok", "series": series, "from_date": start * 1000, "to_date": end * 1000}


def _event_filter(query):
    """One of the clauses `trace_id:(…)`, `status:(…) OR words`, and `status:error`, or else everything."""
    if match := re.search(r"trace_id:\((.*?)\)", query):
        ids = set(match[1].split(" OR "))
        return lambda event: event["trace_id"] in ids
    if match := re.search(r"status:\((.*?)\) OR (.*?)\)", query):
        statuses, words = match[1].split(" OR "), re.compile(rf"(?i)\b({match[2].replace(' OR ', '|')})\b")
        return lambda event: event["status"] in statuses or words.search(event["message"])
    return lambda event: "status:error" not in query or event["status"] == "error"


def _stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _log_event(line):
    """Datadog takes the level out of the text, and keeps it as the status."""
    level, _, message = line.message.partition(" ")
    status = {"ERROR": "error", "FATAL": "emergency"}.get(level, "info")
    common = {"timestamp": _stamp(line.time), "service": line.service, "host": "i-0123", "tags": ["env:prod"]}
    return {**common, "status": status, "message": message, "attributes": {"logger": {"name": "main"}}}


def _span_event(span):
    return {
        "trace_id": span.trace_id,
        "span_id": str(int(span.span_id, 16)),
        "parent_id": str(int(span.parent_id or "0", 16)),
        "service": span.service,
        "resource_name": span.operation,
        "start_timestamp": _stamp(span.start),
        "end_timestamp": _stamp(span.start + span.duration),
        "status": "error" if span.error else "ok",
        "custom": {"duration": round(span.duration * 1e9)},
    }


class Grafana:
    """`sources` maps a type of data source to what stands behind the proxy: a stand-in, or a real server's URL."""

    TOKEN = "viewer-token-0123"

    def __init__(self, dashboards=(), annotations=(), admin=True, plugin=None, **sources):
        self.dashboards, self.annotations, self.admin, self.sources = dashboards, annotations, admin, sources
        self.plugin = plugin

    def __call__(self, request):
        if request.headers["Authorization"] != f"Bearer {self.TOKEN}":
            return 401, {"message": "Invalid API key"}
        listing = [{"name": kind.title(), "uid": f"{kind}-uid", "type": self.plugin or kind} for kind in self.sources]
        route, fields = request.route, request.query
        if match := re.match(r"/api/datasources/proxy/uid/(\w+)-uid", route):
            behind = self.sources[match[1]]
            if isinstance(behind, str):
                return forwarded(request, behind, match[0])
            return behind(replace(request, path=request.path.removeprefix(match[0])))
        if route == "/api/datasources":
            return (200, listing) if self.admin else (403, {"message": "Permissions needed: datasources:read"})
        if route == "/api/frontend/settings":
            return 200, {
                "datasources": {"-- Mixed --": {"type": "datasource"}, **{one["name"]: one for one in listing}}
            }
        if route == "/api/annotations":
            found = [one for one in self.annotations if int(fields["from"]) <= one["time"] <= int(fields["to"])]
            return 200, found[: int(fields["limit"])]
        if route == "/api/search":
            found = [one for one in self.dashboards if fields.get("query", "").lower() in one["title"].lower()]
            first = (int(fields["page"]) - 1) * int(fields["limit"])
            hits = found[first : first + int(fields["limit"])]
            return 200, [{"uid": one["uid"], "title": one["title"], "type": "dash-db", "tags": []} for one in hits]
        found = next((one for one in self.dashboards if route == f"/api/dashboards/uid/{one['uid']}"), None)
        return (200, {"dashboard": found, "meta": {}}) if found else (404, {"message": "Dashboard not found"})
