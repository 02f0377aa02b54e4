"""What a process says of itself to Prometheus. No label holds anything of a case."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from rootcall.store import Database, StoreError
from rootcall.store.deliveries import Deliveries
from rootcall.store.jobs import Jobs
from rootcall.store.spending import spent_today
from rootcall.store.workers import beats


class Metrics:
    def __init__(self, database: Database) -> None:
        self._database, self._registry = database, CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = Counter(
            "rootcall_http_requests", "Requests answered", ["method", "route", "status"], registry=self._registry
        )
        self.latency = Histogram(
            "rootcall_http_request_seconds", "Until the reply began", ["route"], registry=self._registry
        )
        self.steps = Histogram(
            "rootcall_job_seconds",
            "Jobs done here",
            ["kind"],
            buckets=(0.5, 1, 2, 5, 15, 60, 300),
            registry=self._registry,
        )
        self.sent = Counter(
            "rootcall_deliveries", "Attempts made here", ["destination", "result"], registry=self._registry
        )
        self.takeovers = Counter("rootcall_takeovers", "Jobs taken over from other workers", registry=self._registry)
        self._up = self._gauge("store_up", "Whether the database answers")
        self._jobs = self._gauge("jobs", "Jobs owed, across all workers", "state")
        self._unsent = self._gauge("deliveries_pending", "News not yet delivered, across all workers")
        self._workers = self._gauge("workers", "Workers that are not known to be gone")
        self._tokens = self._gauge("model_tokens_today", "Tokens used since midnight UTC, across all workers")
        self._cost = self._gauge("model_dollars_today", "Spent since midnight UTC, where the price is known")

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"rootcall_{name}", meaning, labels, registry=self._registry)

    def text(self) -> bytes:
        try:
            for state, count in Jobs(self._database).counts().items():
                self._jobs.labels(state).set(count)
            self._unsent.set(Deliveries(self._database).pending())
            self._workers.set(len(beats(self._database)))
            tokens, cost = spent_today(self._database)
            self._tokens.set(tokens)
            self._cost.set(cost)
            self._up.set(1)
        except StoreError:
            self._up.set(0)
        return generate_latest(self._registry)
