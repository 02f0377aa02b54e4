"""The project's own labelled incidents, made up here and written as a folder that `rootcall bench` scores.

Each label says what an on-call engineer would call right. None is fitted to what the engine answers.
"""

import csv
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lab.manifests import deployment, service
from rootcall.core.times import DAY, HOUR
from tests.packs.kubernetes import recorded as cluster
from tests.support.bundles import LATENCIES, START, Incident

LABELS = ("component", "expect", "must_mention")


@dataclass(frozen=True)
class Scenario:
    make: Callable
    component: str = ""
    expect: str = ""
    must_mention: str = ""


SCENARIOS = {}


def scenario(*label, **more):
    def register(make):
        SCENARIOS[make.__name__] = Scenario(make, *label, **more)
        return make

    return register


def write_scenarios(folder):
    for name, case in SCENARIOS.items():
        case.make().write(folder / name)
    with (folder / "labels.csv").open("w", newline="") as file:
        rows = ([name, *(getattr(case, column) for column in LABELS)] for name, case in SCENARIOS.items())
        csv.writer(file).writerows([["case", *LABELS], *rows])
    return folder


def alerting(incident, component, metric):
    """Like a real alert, it does not say when the trouble began."""
    incident.about = {"alert": {"component": component, "metric": metric}}
    return incident


def add_between(incident, column, first, last, by):
    """Raises a series from `first` to `last`, in seconds from the start."""
    incident.columns[column] += by * ((incident.times >= START + first) & (incident.times < START + last))


def week(seed, start_hour=0):
    """A week of a service whose load follows the day, to two hours after a start `start_hour` hours past 03:00."""
    incident = Incident(seed)
    start = START + start_hour * HOUR
    incident.times = start + np.arange(-7 * DAY, 2 * HOUR, 600)
    incident.after, incident.columns, incident.edges = incident.times >= start, {}, []
    incident.about = {"start": start}
    day = 1.2 - np.cos(2 * np.pi * (incident.times - START) / DAY)
    incident.set("gateway", "rps", 300 * day).set("gateway", "cpu", 0.15 * day).set("gateway", "latency_p95_ms", 40)
    return incident


def logged(*troubles, seed=0):
    """Twenty minutes of three services' logs, with no series and no start. A trouble is (service, from, fields)."""
    incident, lines = Incident(seed), []
    incident.columns, incident.edges, incident.about = {}, [], {}
    for moment in range(START - 900, START + 300, 4):
        for name in ("storefront", "orders", "stock"):
            lines.append({"time": moment, "service": name, "message": f"INFO request {moment % 9973} served"})
        lines += [{"time": moment + 1, "service": name} | fields for name, since, fields in troubles if moment >= since]
    incident.files["logs.jsonl"] = "".join(json.dumps(line) + "\n" for line in lines)
    return incident


@dataclass(frozen=True)
class Dump:
    """A cluster's objects and its pods' logs, with the question that was asked."""

    objects: list
    question: str | None = None
    logs: dict | None = None

    def write(self, folder):
        shutil.move(cluster.bundle_of([*healthy("web"), *self.objects], self.logs), folder)
        about = {"time": cluster.NOW, "namespace": "shop", "title": self.question}
        (folder / "incident.json").write_text(json.dumps(about))


def healthy(name, **container):
    return [*cluster.run(deployment(name, **container), age=cluster.DAYS), service(name)]


def killed_for_memory(name):
    workload = deployment(name, resources={"limits": {"memory": "64Mi"}})
    return cluster.run(workload, cluster.crashing(137, "OOMKilled"))


# Faults in series, on a known topology.


@scenario("payment", must_mention="cpu")
def saturated_callee():
    return Incident(1).set("payment", "cpu", 0.2, 0.97).slow("payment", "checkout", "frontend")


@scenario("cart", must_mention="latency|slow")
def slow_leaf_behind_an_alert():
    return alerting(Incident(2).slow("cart", "checkout", "frontend"), "frontend", "latency_p95_ms")


@scenario("checkout", must_mention="error|fail")
def failing_middle_with_healthy_callees():
    return Incident(3).failing("checkout", "frontend")


@scenario("catalog", must_mention="memory")
def leaking_memory():
    incident = Incident(4).slow("catalog", "frontend", by=150)
    incident.columns["catalog::memory_bytes"] += np.maximum(incident.times - START + 15, 0) * 6e6
    return incident


@scenario("cart", must_mention="down|up ")
def stopped_callee():
    incident = Incident(5).failing("checkout", "frontend").set("cart", "rps", 40, 0)
    incident.columns |= {f"{name}::up": np.where(incident.after & (name == "cart"), 0.0, 1.0) for name in LATENCIES}
    return alerting(incident, "frontend", "error_ratio")


@scenario("payment")
def slow_callee_times_its_caller_out():
    incident = Incident(6).slow("payment", by=3000).slow("checkout", "frontend", by=1000)
    return alerting(incident.failing("checkout", "frontend"), "frontend", "error_ratio")


@scenario("payment")
def slow_only_in_traces():
    incident = Incident(7).traced(own="payment")
    incident.columns = {}
    return incident


# More than one thing at once.


@scenario("payment & catalog", must_mention="cpu")
def two_saturated_services():
    incident = Incident(8).set("payment", "cpu", 0.2, 0.97).set("catalog", "cpu", 0.2, 0.95)
    return incident.slow("payment", "checkout", "catalog", "frontend")


@scenario("cart & catalog")
def errors_in_one_branch_and_saturation_in_another():
    incident = Incident(9).failing("cart", "checkout", "frontend").set("catalog", "cpu", 0.2, 0.96)
    return incident.slow("catalog", "frontend")


@scenario("payment")
def alert_beside_a_louder_bystander():
    incident = Incident(10).slow("payment", "checkout", by=200).set("reports", "cpu", 0.1, 0.99)
    incident.set("reports", "latency_p95_ms", 30, 9000).set("reports", "error_ratio", 0.0, 0.9)
    incident.edges.append(["scheduler", "reports"])
    return alerting(incident, "checkout", "latency_p95_ms")


@scenario("cart")
def alert_after_another_fault_has_recovered():
    incident = Incident(11, points=120).failing("cart", "checkout", "frontend")
    add_between(incident, "payment::cpu", -600, -360, 0.78)
    for name in ("payment", "checkout", "frontend"):
        add_between(incident, f"{name}::latency_p95_ms", -600, -360, 900)
    return alerting(incident, "frontend", "error_ratio")


# What is, and is not, an incident.


@scenario()
def steady_system():
    return Incident(12)


@scenario()
def calm_since_a_fault_recovered():
    incident = Incident(13, points=120)
    for name in ("payment", "checkout", "frontend"):
        add_between(incident, f"{name}::latency_p95_ms", -700, -400, 900)
    return incident


@scenario()
def morning_rise_in_load():
    return week(14, start_hour=5)


@scenario()
def nightly_batch():
    incident = week(15)
    incident.columns["gateway::cpu"] += 0.8 * ((incident.times - START) % DAY < 2 * HOUR)
    return incident


@scenario()
def quiet_of_the_night():
    return week(16, start_hour=22)


@scenario("gateway", must_mention="cpu")
def saturation_at_an_unusual_hour():
    incident = week(17, start_hour=9)
    incident.columns["gateway::cpu"] += 0.65 * incident.after
    incident.columns["gateway::latency_p95_ms"] += 500 * incident.after
    return incident


@scenario("gateway", must_mention="rps|traffic")
def traffic_collapses_at_noon():
    incident = week(18, start_hour=10)
    incident.columns["gateway::rps"] *= np.where(incident.after, 0.01, 1)
    return incident


# Logs alone.


@scenario("orders", must_mention="no space left")
def full_disk_in_a_log():
    return logged(("orders", START, {"message": "ERROR cannot append to the journal: no space left on device"}))


@scenario("stock", must_mention="reservation")
def errors_known_only_by_their_level_field():
    return logged(("stock", START, {"level": "error", "message": "reservation was not written"}))


@scenario("orders", must_mention="KeyError")
def new_exception_behind_a_callers_errors():
    trace = (
        "ERROR unhandled exception\nTraceback (most recent call last):\n"
        '  File "/srv/orders/totals.py", line 41, in total\n    rate = rates[currency]\n'
        "KeyError: 'NOK'"
    )
    caller = {"message": "ERROR POST http://orders:8080/orders answered 500"}
    return logged(("orders", START, {"message": trace}), ("storefront", START, caller))


@scenario("sessions-db", must_mention="refused")
def refusals_name_the_address_at_fault():
    refused = {"message": "ERROR dial tcp sessions-db:5432: connect: connection refused"}
    return logged(("orders", START, refused), ("stock", START, refused))


@scenario()
def logs_with_a_standing_warning():
    return logged(("stock", 0, {"message": "WARN the setting cache.ttl is deprecated"}))


# Kubernetes.


@scenario("resizer", must_mention="OOM|memory")
def container_outgrows_its_limit():
    return Dump(killed_for_memory("resizer"), "Why does resizer keep restarting?")


@scenario("api", must_mention="api:9")
def image_that_does_not_exist():
    image = "registry.test/shop/api:9"
    failed = cluster.event("api", "Failed", f'Failed to pull image "{image}": manifest unknown')
    return Dump([*cluster.run(deployment("api", image=image), cluster.waiting("ImagePullBackOff")), failed])


@scenario("importer", must_mention="BUCKET_NAME")
def crash_explained_by_its_last_line():
    lines = [
        "INFO starting",
        "NOTICE no config file, using defaults",
        "FATAL environment variable BUCKET_NAME is not set",
    ]
    return Dump(
        cluster.run(deployment("importer"), cluster.crashing()), "What is wrong with importer?", {"importer": lines}
    )


@scenario("invoices", must_mention="certificate")
def ready_pod_that_fails_only_in_its_log():
    lines = ["ERROR cannot sign the invoice: x509: certificate has expired or is not yet valid"] * 12
    return Dump(healthy("invoices"), "What is wrong with invoices?", {"invoices": lines})


@scenario("ledger-db", must_mention="OOM|memory")
def question_about_a_client_of_a_dead_database():
    client = healthy("billing", env={"DATABASE_URL": "postgres://ledger-db:5432/ledger"})
    lines = ["ERROR could not connect to ledger-db:5432: connection refused"] * 8
    objects = [*client, *cluster.database(status=cluster.crashing(137, "OOMKilled"))]
    return Dump(objects, "Why is billing failing?", {"billing": lines})


@scenario("resizer & api")
def two_broken_workloads_in_a_namespace():
    return Dump(
        [*killed_for_memory("resizer"), *image_that_does_not_exist().objects], "What is wrong in namespace shop?"
    )


@scenario(expect="inconclusive", must_mention="fraud-scorer")
def question_about_an_absent_workload():
    return Dump(killed_for_memory("resizer"), "Why is the fraud-scorer deployment failing?")


@scenario(must_mention="search")
def question_about_a_healthy_workload():
    return Dump([*healthy("search"), *killed_for_memory("resizer")], "Is search healthy?", {"search": ["INFO ready"]})


@scenario()
def healthy_namespace():
    return Dump([*healthy("search"), *cluster.database()])
