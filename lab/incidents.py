"""The shop with real stores for its logs and traces, for the incidents that metrics cannot explain."""

import uuid

from lab.jaeger import Jaeger
from lab.opensearch import document
from lab.servers import Prometheus
from lab.shop import SERVICES, Shop
from rootcall.packs.bundle.records import read_logs, read_spans


class ObservedShop(Shop):
    """Only the services in `measured` have metrics in the Prometheus that rootcall is given."""

    def __init__(self, folder, opensearch, measured=SERVICES):
        super().__init__(folder, pending="3s")
        self._opensearch, self._measured = opensearch, measured

    def _start(self):
        super()._start()
        self.jaeger = Jaeger(self.folder / "jaeger")
        self.callback(self.jaeger.stop)
        targets = [
            {"targets": [f"127.0.0.1:{self.ports[name]}"], "labels": {"service": name}} for name in self._measured
        ]
        scraping = {"job_name": "shop", "scrape_interval": "1s", "static_configs": targets}
        self.given = Prometheus(self.folder / "given", {"scrape_configs": [scraping]})
        self.callback(self.given.stop)

    def shipped(self):
        """Sends what the services have written so far to the stores, and returns each pack's settings."""
        spans = [span for name in SERVICES for span in read_spans(self._written(f"{name}.traces.csv"), name).rows]
        self.jaeger.add(spans)
        lines = [line for name in SERVICES for line in read_logs(self._written(f"{name}.logs.jsonl"), name).rows]
        self._opensearch.add(index := f"shop-{uuid.uuid4().hex}", map(document, lines))
        return {
            "prometheus": {"url": self.given.url},
            "opensearch": {"url": self._opensearch.url, "index": index},
            "jaeger": {"url": self.jaeger.url},
        }

    def _written(self, name):
        data = (self.folder / name).read_bytes()
        return data[: data.rfind(b"\n") + 1]
