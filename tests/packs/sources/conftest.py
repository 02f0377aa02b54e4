"""The real servers, each started once, and a way to put the same records into every kind of store."""

import logging
import uuid
from collections import defaultdict

import pytest

from lab.jaeger import Jaeger
from lab.opensearch import OpenSearch, document
from rootcall.core.times import exact_iso
from tests.conftest import require
from tests.support import vendors

REGION = "eu-west-1"


@pytest.fixture(scope="session")
def opensearch():
    """Tests that use it are in the `opensearch` group, so that one worker starts it."""
    require("opensearch")
    server = OpenSearch()
    yield server
    server.stop()


@pytest.fixture
def jaeger(tmp_path):
    require("jaeger-all-in-one")
    server = Jaeger(tmp_path / "jaeger")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


class Aws:
    """An empty account in moto, with botocore's own clients to fill it."""

    def __init__(self, url):
        from botocore.session import Session
        from moto.cloudwatch.models import cloudwatch_backends
        from moto.logs.models import logs_backends

        for backends in (cloudwatch_backends, logs_backends):
            for account in backends.values():
                account[REGION].reset()
        options = {"endpoint_url": url, "aws_access_key_id": "dummy-key-id", "aws_secret_access_key": "dummy-secret"}
        self.logs, self.metrics = (Session().create_client(name, REGION, **options) for name in ("logs", "cloudwatch"))
        self.settings = {"region": REGION, "url": url}

    def add_lines(self, lines):
        groups = defaultdict(list)
        for line in lines:
            groups[f"/ecs/{line.service}"].append({"timestamp": round(line.time * 1e3), "message": line.message})
        for group, events in groups.items():
            self.logs.create_log_group(logGroupName=group)
            self.logs.create_log_stream(logGroupName=group, logStreamName="one")
            self.logs.put_log_events(logGroupName=group, logStreamName="one", logEvents=events)


@pytest.fixture
def aws(moto):
    return Aws(moto)


@pytest.fixture
def stored(request, serve, tmp_path):
    """Puts an hour's lines or spans into the store that the test's parameter names, and returns its pack's name and
    settings. `limit` is the most lines or traces that the pack may read."""

    def put(hour, limit):
        match request.param:
            case "loki":
                return {"loki": {"url": serve(vendors.Loki(hour.lines)).url, "max_lines": limit}}
            case "grafana to loki":
                url = serve(vendors.Grafana(loki=vendors.Loki(hour.lines))).url
                sources = {"Loki": {"max_lines": limit}}
                return {"grafana": {"url": url, "token": vendors.Grafana.TOKEN, "datasources": sources}}
            case "opensearch" | "elasticsearch":
                server, index = request.getfixturevalue("opensearch"), f"logs-{uuid.uuid4().hex}"
                server.add(index, map(document, hour.lines))
                return {request.param: {"url": server.url, "index": index, "max_lines": limit}}
            case "cloudwatch":
                (aws := request.getfixturevalue("aws")).add_lines(hour.lines)
                return {"cloudwatch": aws.settings | {"use": ["logs"], "max_lines": max(100, limit // 4)}}
            case "datadog logs":
                settings = {"url": serve(vendors.Datadog(hour.lines)).url, "use": ["logs"], "max_lines": limit}
                return {"datadog": vendors.Datadog.KEYS | settings}
            case "files":
                for service in {line.service for line in hour.lines}:
                    own = (f"{exact_iso(one.time)} {one.message}\n" for one in hour.lines if one.service == service)
                    (tmp_path / f"{service}.log").write_text("".join(own))
                return {"files": {"logs": [str(tmp_path / "*.log")], "max_lines": limit}}
            case "jaeger":
                (server := request.getfixturevalue("jaeger")).add(hour.spans)
                return {"jaeger": {"url": server.url, "max_traces": limit}}
            case "jaeger v3":
                return {"jaeger": {"url": serve(vendors.Jaeger(hour.spans)).url, "max_traces": limit}}
            case "grafana to jaeger v3":
                url = serve(vendors.Grafana(jaeger=vendors.Jaeger(hour.spans))).url
                sources = {"Jaeger": {"max_traces": limit}}
                return {"grafana": {"url": url, "token": vendors.Grafana.TOKEN, "datasources": sources}}
            case "tempo":
                return {"tempo": {"url": serve(vendors.Tempo(hour.spans)).url, "max_traces": limit}}
            case "datadog spans":
                settings = {"url": serve(vendors.Datadog(spans=hour.spans)).url, "use": ["spans"], "max_traces": limit}
                return {"datadog": vendors.Datadog.KEYS | settings}

    return put
