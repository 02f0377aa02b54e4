"""Files as people save them. In each, ledger or cart is in trouble for the last third of the time."""

import json
import textwrap
from datetime import UTC, datetime

from tests.support.bundles import START

STEP = 30


def moments(count):
    """Yields each time, whether the trouble has begun, and a factor that wobbles."""
    for n in range(count):
        yield START + STEP * (n - count * 2 // 3), n >= count * 2 // 3, 1 + 0.01 * (n * 7 % 5)


def written(time, form="%Y-%m-%dT%H:%M:%S.000Z"):
    return datetime.fromtimestamp(time, UTC).strftime(form)


def said(bad):
    return ("ERROR", "write /data/journal: no space left on device") if bad else ("INFO", "posted an entry")


def log(count=60, line=lambda time, level, text: f"{written(time)} {level} {text}"):
    return "".join(line(time, *said(bad)) + "\n" for time, bad, _ in moments(count))


def json_log(count=60):
    return log(count, lambda time, level, text: json.dumps({"ts": time, "level": level.lower(), "msg": text}))


def prefixed_log(count=60):
    return log(count, lambda time, *words: f"[pod/ledger-7d9f8b6c5d-x2k4q/app] {written(time)} {' '.join(words)}")


def log_table(count=60):
    rows = log(count, lambda time, level, text: f'{written(time)},ledger,{level},"{text}"')
    return f"Time,service,level,Message\n{rows}"


def latencies(count):
    """Yields each time with web's and ledger's latency."""
    return ((time, 0.06 * wobble, (1.5 if bad else 0.03) * wobble) for time, bad, wobble in moments(count))


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def panel(count=60, names=("web", "ledger"), cell=duration, sep=","):
    rows = ([written(time, "%Y-%m-%d %H:%M:%S"), *map(cell, both)] for time, *both in latencies(count))
    header = ['"' + name.replace('"', '""') + '"' for name in ("Time", *names)]
    return "".join(sep.join(row) + "\n" for row in (header, *rows))


def long_panel(count=60):
    rows = (
        f"{name};{written(row[0])};{duration(row[at])}\n"
        for at, name in ((1, "web"), (2, "ledger"))
        for row in latencies(count)
    )
    return "Series;Time;Value\n" + "".join(rows)


def reply(series):
    """`series` holds pairs of labels and samples."""
    result = [
        {"metric": labels, "values": [[time, str(value)] for time, value in samples]} for labels, samples in series
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def range_reply(count=60, name="http_latency_seconds"):
    named = {"__name__": name} if name else {}
    return reply(
        (named | {"job": job}, [(row[0], row[at]) for row in latencies(count)])
        for at, job in ((1, "web"), (2, "ledger"))
    )


def traces(count):
    """Yields each trace's id and its spans: an id, a parent, a service, a start and a duration."""
    for n, (time, _, own) in enumerate(latencies(count), 1):
        yield f"{n:032x}", [("a" * 16, "", "web", time, own + 0.005), ("b" * 16, "a" * 16, "ledger", time + 0.001, own)]


def jaeger(count=60):
    def span(trace, own, parent, service, start, seconds):
        references = [{"refType": "CHILD_OF", "traceID": trace, "spanID": parent}] if parent else []
        timing = {"startTime": round(start * 1e6), "duration": round(seconds * 1e6)}
        return {
            "traceID": trace,
            "spanID": own,
            "operationName": "post",
            "references": references,
            "processID": service,
        } | timing

    processes = {name: {"serviceName": name} for name in ("web", "ledger")}
    data = [
        {"traceID": trace, "spans": [span(trace, *one) for one in spans], "processes": processes}
        for trace, spans in traces(count)
    ]
    return json.dumps({"data": data})


def otlp(count=60):
    """A line for each trace, as the Collector's file exporter writes them."""

    def batch(trace, own, parent, service, start, seconds):
        timing = {"startTimeUnixNano": f"{start * 1e9:.0f}", "endTimeUnixNano": f"{(start + seconds) * 1e9:.0f}"}
        span = {"traceId": trace, "spanId": own, "parentSpanId": parent, "name": "post"} | timing
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
        return {"resource": resource, "scopeSpans": [{"spans": [span]}]}

    return "".join(
        json.dumps({"resourceSpans": [batch(trace, *one) for one in spans]}) + "\n" for trace, spans in traces(count)
    )


def stamp(time):
    return written(time, "%a, %d %b %Y %H:%M:%S +0000")


KILLED = f"""\
State:          Waiting
  Reason:       CrashLoopBackOff
Last State:     Terminated
  Reason:       OOMKilled
  Exit Code:    137
  Started:      {stamp(START + 580)}
  Finished:     {stamp(START + 582)}
Ready:          False
Restart Count:  6
"""
RUNNING = f"State:          Running\n  Started:      {stamp(START + 2)}\nReady:          True\nRestart Count:  0\n"
BACKING_OFF = "Warning  BackOff  20s (x40 over 10m)  kubelet  Back-off restarting failed container app"


def described_pod(name="cart", state=KILLED, event=BACKING_OFF, **variables):
    """The event's columns must line up with those of `BACKING_OFF`."""
    environment = "".join(f"\n      {key}:  {value}" for key, value in variables.items()) or "  <none>"
    return f"""\
Name:             {name}-7d9f8b6c5d-x2k4q
Namespace:        shop
Node:             node-a/10.0.0.5
Start Time:       {stamp(START)}
Labels:           app={name}
                  pod-template-hash=7d9f8b6c5d
Status:           Running
Controlled By:  ReplicaSet/{name}-7d9f8b6c5d
Containers:
  app:
    Image:          example.test/{name}:1
    Port:           8080/TCP
{textwrap.indent(state, "    ")}\
    Limits:
      memory:  64Mi
    Environment:{environment}
Conditions:
  Type    Status
  Ready   {"Ready:          True" in state}
Events:
  Type     Reason   Age                 From     Message
  ----     ------   ----                ----     -------
  {event}


"""


def described_pods(count=3):
    return described_pod() + "".join(described_pod(f"web{n}", RUNNING, "") for n in range(count - 1))


def pods_table(count=3):
    rows = [
        ("NAME", "READY", "STATUS", "RESTARTS", "AGE"),
        ("cart-7d9f8b6c5d-x2k4q", "0/1", "CrashLoopBackOff", "6 (2m ago)", "10m"),
    ]
    rows += ((f"web{n}-7d9f8b6c5d-b7zzt", "1/1", "Running", "0", "3d4h") for n in range(count - 1))
    return "".join(f"{name:32}{ready:8}{status:19}{restarts:13}{age}\n" for name, ready, status, restarts, age in rows)


def pod(name, state):
    metadata = {"name": f"{name}-7d9f8b6c5d-x2k4q", "namespace": "shop", "creationTimestamp": written(START)}
    metadata["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{name}-7d9f8b6c5d"}]
    status = {"phase": "Running", "containerStatuses": [{"name": "app"} | state]}
    return {"metadata": metadata, "spec": {"nodeName": "node-a", "containers": [{"name": "app"}]}, "status": status}


def pods(count=3, reason="OOMKilled"):
    ended = {"terminated": {"reason": reason, "exitCode": 1, "finishedAt": written(START + 582)}}
    crashing = {
        "ready": False,
        "restartCount": 6,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": ended,
    }
    return [
        pod("cart", crashing),
        *(pod(f"web{n}", {"ready": True, "state": {"running": {}}}) for n in range(count - 1)),
    ]


WARNING = "Warning: v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice\n"


def warned_dump(count=3):
    return WARNING + json.dumps({"apiVersion": "v1", "kind": "PodList", "items": pods(count)}, indent=4)


# Each format: what writes it, a name that says no more than a real one would, what it is read as, and the answer.
FORMATS = {
    "plain log": (log, "ledger.log", "log", ("ledger", "disk_pressure")),
    "JSON log": (json_log, "ledger.json", "log", ("ledger", "disk_pressure")),
    "kubectl logs": (prefixed_log, "out.txt", "log", ("ledger", "disk_pressure")),
    "CSV of logs": (log_table, "out.csv", "log", ("ledger", "disk_pressure")),
    "wide CSV": (panel, "panel-data.csv", "CSV of series", ("ledger", "delay")),
    "long CSV": (long_panel, "export.csv", "CSV of series", ("ledger", "delay")),
    "Prometheus reply": (range_reply, "range.json", "Prometheus reply", ("ledger", "delay")),
    "Jaeger": (jaeger, "traces.json", "Jaeger traces", ("ledger", "delay")),
    "OTLP": (otlp, "otlp.jsonl", "OTLP traces", ("ledger", "delay")),
    "kubectl describe": (described_pods, "pods.txt", "kubectl describe", ("cart", "out_of_memory")),
    "kubectl get": (pods_table, "pods.txt", "kubectl get", ("cart", "crash")),
    "dump with a warning": (warned_dump, "shop.json", "Kubernetes objects", ("cart", "out_of_memory")),
}
FAILING_LOG, PANEL = log(), panel()


def answer(report):
    """The component and the cause, or else the outcome."""
    found = report.diagnosis
    return (found.component, found.cause) if found.outcome == "cause_found" else found.outcome
