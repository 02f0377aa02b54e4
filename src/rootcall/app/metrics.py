"""The process's own Prometheus metrics. No label holds anything from a case."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from rootcall.store import Store, StoreError, spending, unfinished
from rootcall.store.deliveries import Deliveries


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store, self._registry = store, CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = Counter(
            "rootcall_http_requests", "Requests answered", ["method", "route", "status"], registry=self._registry
        )
        self.latency = Histogram(
            "rootcall_http_request_seconds", "Seconds until the reply began", ["route"], registry=self._registry
        )
        self._steps = Histogram(
            "rootcall_job_seconds",
            "Seconds that each triage, model run or answer took in this process",
            ["kind"],
            buckets=(0.5, 1, 2, 5, 15, 60, 300),
            registry=self._registry,
        )
        self._sent = Counter(
            "rootcall_deliveries",
            "Delivery attempts by this process",
            ["destination", "result"],
            registry=self._registry,
        )
        self.takeovers = Counter(
            "rootcall_takeovers", "Workflows taken over from other workers", registry=self._registry
        )
        self._up = self._gauge("store_up", "Whether the database answers")
        self._jobs = self._gauge("jobs", "Unfinished cases and questions, across all workers", "state")
        self._unsent = self._gauge("deliveries_pending", "Notifications not yet delivered, across all workers")
        self._workers = self._gauge("workers", "Workers that are not known to be gone")
        self._tokens = self._gauge("model_tokens_today", "Tokens used since midnight UTC, across all workers")
        self._cost = self._gauge("model_dollars_today", "Spent since midnight UTC, where the price is known")

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"rootcall_{name}", meaning, labels, registry=self._registry)

    def time_step(self, kind: str, seconds: float) -> None:
        self._steps.labels(kind).observe(seconds)

    def count_delivery(self, destination: str, sent: bool) -> None:
        self._sent.labels(destination, "sent" if sent else "failed").inc()

    def text(self, *, read_store: bool = True) -> bytes:
        """Return Prometheus's text format. Reading the store blocks; without that, it is reported as down."""
        self._up.set(read_store and self._read_store())
        return generate_latest(self._registry)

    def _read_store(self) -> bool:
        try:
            with self._store.database.reading() as db:
                counts, spent = unfinished.counts(db), spending.today(db)
            self._unsent.set(Deliveries(self._store.database).pending())
            self._workers.set(self._store.process.count_workers())
        except StoreError:
            return False
        for state, count in counts.items():
            self._jobs.labels(state).set(count)
        self._tokens.set(spent.tokens)
        self._cost.set(spent.cost)
        return True
