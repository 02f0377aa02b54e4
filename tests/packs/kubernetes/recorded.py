"""Builds recordings of a cluster, for states that need a real network, registry or database to arise."""

import json
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

import rootcall
from lab.manifests import deployment, inside, manifest, service
from rootcall.app.wiring import open_store
from rootcall.cases import gathering
from rootcall.core.times import iso

NOW = 1_900_000_000
DAYS = 5 * 86400
HEALTHY = {"ready": True, "restartCount": 0}


def ago(seconds):
    return iso(NOW - seconds)


def node(name, ready="True", message="", labels=None, **spec):
    condition = {"type": "Ready", "status": ready, "message": message, "lastTransitionTime": ago(120)}
    status = {"conditions": [condition], "allocatable": {"cpu": "4", "memory": "8Gi"}}
    return manifest("Node", name, {"labels": labels or {}}, spec=spec, status=status)


def pod_name(workload):
    return f"{workload}-5d8f7b9c6d-x2k4q"


def run(workload, status=None, on="n1", age=600):
    """The Deployment with its ReplicaSet and one pod, whose container has `status`. With no node, it is pending."""
    name, template = workload["metadata"]["name"], workload["spec"]["template"]
    made = {"creationTimestamp": ago(age)}
    workload["metadata"] |= made
    revision = {"annotations": {"deployment.kubernetes.io/revision": "1"}}
    owned = made | revision | {"ownerReferences": [{"kind": "Deployment", "name": name}]}
    replicas = manifest("ReplicaSet", f"{name}-5d8f7b9c6d", owned, spec=workload["spec"])
    container = {"name": "main", "state": {"running": {"startedAt": ago(age)}}} | (status or HEALTHY)
    started = "running" in container["state"] or container.get("restartCount")
    state = (
        {"phase": "Running" if started else "Pending", "containerStatuses": [container]} if on else {"phase": "Pending"}
    )
    owned = made | template["metadata"] | {"ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-5d8f7b9c6d"}]}
    return [
        workload,
        replicas,
        manifest("Pod", pod_name(name), owned, spec=template["spec"] | {"nodeName": on}, status=state),
    ]


def waiting(reason, message=""):
    return {"ready": False, "state": {"waiting": {"reason": reason, "message": message}}}


def crashing(code=1, reason="Error"):
    ended = {"exitCode": code, "reason": reason, "startedAt": ago(50), "finishedAt": ago(30)}
    return waiting("CrashLoopBackOff") | {"restartCount": 4, "lastState": {"terminated": ended}}


def event(workload, reason, message, count=5, seen=20, kind="Pod", level="Warning"):
    about = {"kind": kind, "name": pod_name(workload) if kind == "Pod" else workload}
    fields = {"reason": reason, "message": message, "count": count, "lastTimestamp": ago(seen), "type": level}
    return manifest("Event", f"{workload}.{reason}.{len(message)}.{seen}", involvedObject=about, **fields)


def database(name="ledger-db", status=None):
    server = deployment(name, image="postgres:16", ports=[{"containerPort": 5432}])
    return [*run(server, status), service(name, port=5432, targetPort=5432)]


def bundle_of(objects, logs=None, none_of=()):
    """`logs` has lines by workload, or by workload/container. `none_of` are kinds that were listed, and had nothing."""
    folder = Path(mkdtemp(dir="."))
    items = inside("shop", [node("n1"), node("n2"), event("gone", "Pulled", "Pulled", level="Normal"), *objects])
    lists = [{"kind": "List", "items": items}, *({"kind": f"{kind}List", "items": []} for kind in none_of)]
    (folder / "k8s.json").write_text("\n".join(map(json.dumps, lists)))
    (folder / "incident.json").write_text(json.dumps({"time": iso(NOW)}))
    if logs:
        whose = {name: dict(zip(("service", "container"), name.split("/"), strict=False)) for name in logs}
        lines = ({"time": NOW - 10, "message": text} | whose[name] for name in logs for text in logs[name])
        (folder / "logs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder


def checked(report):
    """The report, once each of its quotes has been found in the evidence that it cites."""
    with closing(open_store()) as store:
        texts = {one.id: "\n".join([one.digest, *one.lines()]) for one in store.evidence(report.case)}
    found = [finding.observation for suspect in report.suspects for finding in suspect.findings]
    for fact in (*report.diagnosis.facts, *found, *(change.observation for change in report.changes)):
        assert fact.citations, fact
        for citation in fact.citations:
            assert citation.quote
            assert citation.quote in texts[citation.evidence], fact
    return report


def investigated(objects, logs=None, none_of=(), question=None, **options):
    return checked(rootcall.investigate(question, bundle=bundle_of(objects, logs, none_of), no_model=True, **options))


def telemetry_of(report):
    with closing(open_store()) as store:
        return gathering.inputs_of(store.state(report.case, gathering.STATE), report.signal, {}).telemetry


def verdict(report):
    return report.diagnosis.outcome, report.diagnosis.component, report.diagnosis.cause


def said(report):
    return " ".join(fact.text for fact in report.diagnosis.facts)
