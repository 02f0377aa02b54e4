"""A real OpenSearch on loopback: one node, with a small heap."""

import json
import os
import pwd
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from lab.servers import Process, fetch, free_port, program, wait_for

JAVA_OPTIONS = "-Xms384m -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto"
START_SECONDS = 300  # it needs 20 s of a core to itself
_UNWANTED = ("logs/", "UseG1GC", "G1Reserve", "InitiatingHeap", "HeapDump", "AlwaysPreTouch")


class OpenSearch(Process):
    def __init__(self):
        launcher = Path(program("opensearch")).resolve()
        prefix = next(folder for folder in launcher.parents if (folder / "libexec/opensearch").exists())
        home = prefix / "libexec/opensearch"
        (home / "plugins").mkdir(exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="rootcall-opensearch-"))
        shutil.copytree(home / "config", self.folder / "config")
        # The usual options pick a collector, and write its log into the installation.
        options = self.folder / "config/jvm.options"
        kept = [line for line in options.read_text().splitlines() if not any(map(line.__contains__, _UNWANTED))]
        options.write_text("\n".join(kept))
        (self.folder / "tmp").mkdir()
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "path.data": self.folder / "data",
            "path.logs": self.folder / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_PATH_CONF": str(self.folder / "config"),
            "OPENSEARCH_TMPDIR": str(self.folder / "tmp"),
            "OPENSEARCH_JAVA_OPTS": JAVA_OPTIONS,
        }
        command = [home / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
        log = self.folder / "opensearch.log"
        super().__init__(command, log, cwd=self.folder, env=environment, **_identity(self.folder))

        def ready():
            if self.child.poll() is not None:
                raise RuntimeError(f"opensearch exited: {self.log.read_text()[-2000:]}")
            return fetch(f"{self.url}/_cluster/health?wait_for_status=yellow")

        wait_for(ready, "OpenSearch", START_SECONDS)

    def add(self, index, documents):
        """Returns once they can be found."""
        body = "".join(f'{{"create":{{}}}}\n{json.dumps(document)}\n' for document in documents).encode()
        reply = fetch(f"{self.url}/{index}/_bulk?refresh=true", body, {"Content-Type": "application/x-ndjson"})
        if json.loads(reply)["errors"]:
            raise RuntimeError(f"OpenSearch refused a document: {reply[:1000]}")

    def add_stream(self, name, documents):
        """As a data stream, which is where Elastic Agent, Filebeat and the OpenTelemetry Collector write."""
        template = json.dumps({"index_patterns": [name], "data_stream": {}}).encode()
        fetch(f"{self.url}/_index_template/{name}", template, {"Content-Type": "application/json"})
        self.add(name, documents)

    def stop(self):
        super().stop()
        shutil.rmtree(self.folder, ignore_errors=True)


def _identity(folder):
    """It refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.rglob("*")):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def document(line):
    """A `LogLine` as a shipper would index it, in Elastic's common schema."""
    ids = {"trace": {"id": line.trace_id}, "span": {"id": line.span_id}} if line.trace_id else {}
    stamp = datetime.fromtimestamp(line.time, UTC).isoformat(timespec="milliseconds")
    return {"@timestamp": stamp, "service": {"name": line.service}, "message": line.message, **ids}
