"""A real Jaeger on loopback, which keeps its traces in memory."""

import json
import os

from lab.servers import Process, fetch, free_port, program, wait_for

_LISTENERS = (
    *("query.http-server.host-port", "collector.zipkin.host-port", "collector.grpc-server.host-port"),
    *("collector.http-server.host-port", "admin.http.host-port", "http-server.host-port"),
    *("query.grpc-server.host-port", "processor.jaeger-binary.server-host-port"),
    *("processor.jaeger-compact.server-host-port", "processor.zipkin-compact.server-host-port"),
)
BATCH = 1000  # spans; its queue holds 2,000 and drops the rest


class Jaeger(Process):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        at = {name: f"127.0.0.1:{free_port()}" for name in _LISTENERS}
        self.url, self._zipkin = (f"http://{at[name]}" for name in _LISTENERS[:2])
        flags = [f"--{name}={address}" for name, address in at.items()]
        flags.append(f"--reporter.grpc.host-port={at['collector.grpc-server.host-port']}")
        # It would otherwise trace itself, to the usual agent's port.
        agent = at["processor.jaeger-compact.server-host-port"].split(":")
        quiet = {"JAEGER_DISABLED": "true", "JAEGER_AGENT_HOST": agent[0], "JAEGER_AGENT_PORT": agent[1]}
        super().__init__([program("jaeger-all-in-one"), *flags], folder / "jaeger.log", env=os.environ | quiet)
        self.wait_until_up(f"{self.url}/api/services")

    def add(self, spans):
        """Takes `Span`s, and returns once they can be found."""
        for first in range(0, len(spans), BATCH):
            batch = spans[first : first + BATCH]
            body = json.dumps([_zipkin(span) for span in batch]).encode()
            fetch(f"{self._zipkin}/api/v2/spans", body, {"Content-Type": "application/json"})
            for span in batch[-3:]:
                wait_for(lambda span=span: span.span_id.encode() in self._trace(span.trace_id), "Jaeger's queue")

    def _trace(self, trace_id):
        return fetch(f"{self.url}/api/traces/{trace_id}")


def _zipkin(span):
    return {
        "traceId": span.trace_id,
        "id": span.span_id,
        **({"parentId": span.parent_id} if span.parent_id else {}),
        "name": span.operation,
        "timestamp": round(span.start * 1e6),
        "duration": max(1, round(span.duration * 1e6)),
        "localEndpoint": {"serviceName": span.service},
        "tags": {"error": "true"} if span.error else {},
    }
