"""A row for every pack that reads: how to point it at a server, what to ask each tool, and how its API holds data."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rootcall.plugin import LogLine, Span
from tests.support import vendors

TOKEN = vendors.Grafana.TOKEN


@dataclass(frozen=True)
class Reader:
    settings: Callable
    """From a server's URL."""
    holding: Callable | None = None
    """From some texts, a server that gives them as its data. None if the protocol is not HTTP."""
    calls: dict = field(default_factory=dict)
    """The arguments of each tool that needs any."""


def connection(**settings):
    return lambda url: {"url": url, "token": TOKEN, **settings}


def lines(texts):
    now = time.time() // 1
    return [LogLine(now - 3000 + n * 2900 // len(texts), "api", f"ERROR {text}") for n, text in enumerate(texts)]


def spans(texts):
    ids = (f"{n + 1:032x}" for n in range(len(texts)))
    return [Span(n, n[16:], "", "api", one.message, one.time, 0.1) for n, one in zip(ids, lines(texts), strict=True)]


def prometheus(texts):
    def answer(request):
        if "query" not in request.route:
            data = {} if request.route.endswith(("metadata", "rules", "buildinfo")) else texts
            data = ["up"] * bool(texts) if "__name__" in request.route else data
            return 200, {"status": "success", "data": data}
        result = [{"metric": {"note": text}, "values": [[time.time() - 60, "1"]]} for text in texts]
        return 200, {"status": "success", "data": {"resultType": "matrix", "result": result}}

    return answer


def kubeconfig(url):
    config = {
        "current-context": "main",
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
        "clusters": [{"name": "main", "cluster": {"server": url}}],
        "users": [{"name": "main", "user": {"token": TOKEN}}],
    }
    Path("kubeconfig").write_text(json.dumps(config))
    return {"kubeconfig": "kubeconfig"}


def kubernetes(texts):
    events = [
        {
            "kind": "Event",
            "metadata": {"name": f"e{n}", "namespace": "shop"},
            "involvedObject": {"kind": "Pod", "name": "api", "namespace": "shop"},
            "type": "Warning",
            "reason": "Failed",
            "message": text,
        }
        for n, text in enumerate(texts)
    ]
    return lambda request: (200, {"items": events if request.route.endswith("/events") else []})


def opensearch(texts):
    hits = [{"_index": "api", "_source": {"message": one.message}, "sort": [one.time * 1e3]} for one in lines(texts)]
    whole = {"timed_out": False, "_shards": {"total": 1, "failed": 0}, "fields": {}}
    return lambda request: (200, whole | {"hits": {"hits": hits[: request.json["size"] if request.body else 0]}})


def jaeger(texts):
    traces = [
        {
            "processes": {"p1": {"serviceName": span.service}},
            "spans": [
                {"traceID": span.trace_id, "spanID": span.span_id, "operationName": span.operation, "processID": "p1"}
                | {"startTime": span.start * 1e6, "duration": span.duration * 1e6}
            ],
        }
        for span in spans(texts)
    ]

    def answer(request):
        found = ["api"] * bool(texts) if request.route == "/api/services" else traces[: int(request.query["limit"])]
        return 200, {"data": found or None, "errors": None}

    return answer


def cloudwatch(texts):
    events = [{"timestamp": one.time * 1e3, "message": one.message} for one in lines(texts)]
    whole = {"logGroups": [{"logGroupName": "api"}], "Metrics": [], "MetricAlarms": []}
    return lambda request: (200, whole | {"events": events[: request.json.get("limit", 0)]})


def grafana(texts):
    notes = [{"time": one.time * 1e3, "text": f"deploy {one.message}"} for one in lines(texts)]
    return vendors.Grafana(annotations=notes, loki=vendors.Loki(lines(texts)))


def gce(texts):
    def answer(request):
        instances = [{"name": "api", "id": "1", "zone": "zones/europe-west1-b", "status": "RUNNING"}] * bool(texts)
        if request.route.endswith("/serialPort"):
            return 200, {"contents": "".join(f"{text}\n" for text in texts), "start": "0", "next": "1"}
        return 200, {"items": {"zones/europe-west1-b": {"instances": instances}}}

    return answer


def port_of(url):
    return int(url.rpartition(":")[2])


SELECTOR = '{app="api"}'
READERS = {
    "prometheus": Reader(
        connection(),
        prometheus,
        {
            "prom_label_values": {"label": "job"},
            "prom_query": {"query": "up"},
            "prom_range": {"query": "up"},
            "prom_series": {"match": "up"},
        },
    ),
    "kubernetes": Reader(
        kubeconfig,
        kubernetes,
        {
            "k8s_get": {"kind": "events", "namespace": "shop"},
            "k8s_logs": {"name": "api", "namespace": "shop"},
            "k8s_exec": {"name": "api", "namespace": "shop", "argv": ["ls"]},
        },
    ),
    "gce": Reader(
        connection(project="shop-prod"),
        gce,
        {
            "gce_group": {"group": "api", "location": "europe-west1-b"},
            "gce_serial": {"instance": "api", "zone": "europe-west1-b"},
        },
    ),
    "loki": Reader(
        connection(max_lines=100), lambda texts: vendors.Loki(lines(texts)), {"loki_query": {"query": SELECTOR}}
    ),
    "opensearch": Reader(connection(max_lines=100), opensearch),
    "elasticsearch": Reader(connection(max_lines=100), opensearch),
    "cloudwatch": Reader(
        lambda url: {"url": url, "region": "eu-west-1", "max_lines": 100},
        cloudwatch,
        {"cloudwatch_logs": {"group": "api"}, "cloudwatch_metrics": {"namespace": "AWS/Lambda", "metric": "Errors"}},
    ),
    "datadog": Reader(
        lambda url: {"url": url, "max_lines": 100, "max_traces": 32, **vendors.Datadog.KEYS},
        lambda texts: vendors.Datadog(lines(texts), spans(texts)),
        {"datadog_metrics": {"query": "avg:system.load.1{*}"}},
    ),
    "tempo": Reader(
        connection(max_traces=32), lambda texts: vendors.Tempo(spans(texts)), {"tempo_traces": {"query": "{}"}}
    ),
    "jaeger": Reader(connection(max_traces=32), jaeger, {"jaeger_traces": {"service": "api"}}),
    "grafana": Reader(
        connection(datasources={"Loki": {"max_lines": 100}}),
        grafana,
        {"grafana_query": {"datasource": "Loki", "query": SELECTOR}},
    ),
    # These speak other protocols. To them an HTTP server, which waits for a request line, is one that hangs.
    "postgres": Reader(lambda url: {"url": f"postgresql://reader:{TOKEN}@127.0.0.1:{port_of(url)}/shop"}),
    "beam": Reader(
        lambda url: {"node": "shop@127.0.0.1", "port": port_of(url), "cookie": TOKEN},
        calls={"beam_process": {"name": "init"}},
    ),
}

# These have no tools and no feed, which a test checks. Only their probes meet the faults.
PROBED = {
    "alertmanager": connection(),
    "confluence": connection(spaces=["OPS"]),
    "github": connection(repository="shop/api"),
    "jira": connection(project="OPS", edition="datacenter"),
    "linear": connection(team="OPS"),
    "notion": connection(),
    "pagerduty": connection(email="oncall@example.com"),
    "robusta": connection(),
    "slack": connection(channel="#incidents"),
}

EXEMPT = {
    "bundle": "it reads a folder, and no server",
    "files": "it reads files, and no server",
    "git": "it reads only when a release is suspected; tests/packs/git breaks its hosts",
    "host": "it reads this machine, and no server",
    "mcp": "its tools are a server's, and it has no feed; tests/packs/mcp breaks that server",
    "webhook": "it only sends",
}
