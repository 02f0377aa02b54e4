import pytest

from rootcall.packs.kubernetes.digests import get_digest
from rootcall.packs.kubernetes.objects import Resource
from rootcall.packs.kubernetes.summaries import listing_lines, summary


def event(name, reason, message, minute):
    about = {"involvedObject": {"kind": "Pod", "name": name}, "lastTimestamp": f"2026-03-01T03:{minute:02}:00Z"}
    said = {"type": "Warning", "reason": reason, "message": message}
    return Resource({"kind": "Event", "metadata": {"name": f"{name}.{reason}"}} | about | said)


def test_many_events_of_one_kind_do_not_hide_one_of_another():
    crashes = [
        event(f"web-{n}", "BackOff", f"Back-off restarting failed container web in pod web-{n}", n)
        for n in range(1, 59)
    ]
    mounts = [event("db-0", "FailedMount", f'secret "{name}" not found', 0) for name in ("tls", "login")]
    _, crash, *rest = get_digest(listing_lines([*crashes, *mounts], "events", 0)).splitlines()
    assert crash.endswith("(and 57 alike, also of Pod/web-57, Pod/web-56 and 55 more)")
    assert [line.rpartition(": ")[2] for line in rest] == ['secret "tls" not found', 'secret "login" not found']


def test_a_long_spec_gets_the_room_that_a_short_status_leaves():
    def shown(length):
        parts = {"spec": {"args": "a" * length, "last": "the clue"}, "status": {"replicas": 1}}
        raw = {"kind": "Deployment", "metadata": {"labels": {"app": "web"}}} | parts
        return get_digest({"summary": "web", "events": [], "object": raw})

    assert "the clue" in shown(3300) and "evidence_read" not in shown(3300)
    assert len(shown(9000)) < 3700 and shown(9000).endswith("finds what is cut off)")


def test_endpoints_say_how_many_are_ready():
    named, ports = {"metadata": {"name": "web"}}, {"ports": [{"port": 80}]}
    subsets = [{"addresses": [{"ip": "10.0.0.1"}], "notReadyAddresses": [{"ip": "10.0.0.2"}]} | ports]
    endpoints = [{"conditions": {"ready": ready}} for ready in (True, False)]
    assert summary(Resource({"kind": "Endpoints", "subsets": subsets} | named), 0) == "web ready=1/2 ports=80"
    assert summary(Resource({"kind": "Endpoints"} | named), 0) == "web ready=0/0"
    assert (
        summary(Resource({"kind": "EndpointSlice", "endpoints": endpoints} | ports | named), 0)
        == "web ready=1/2 ports=80"
    )


def described(raw):
    return get_digest({"summary": summary(Resource(raw), 0), "events": [], "object": raw})


def test_a_deletion_and_its_finalizers_show_however_long_the_rest_is():
    metadata = {"name": "data", "deletionTimestamp": "2026-03-01T03:00:00Z", "finalizers": ["example.com/backup"]}
    text = described({"kind": "Widget", "metadata": metadata, "spec": {"a": "x" * 9000}})
    assert text.startswith("data !Terminating deletionTimestamp=2026-03-01T03:00:00Z finalizers=example.com/backup")
    assert 'finalizers: ["example.com/backup"]' in text


def test_defaults_are_dropped_and_what_differs_from_them_or_is_empty_on_purpose_is_kept():
    probe = {"httpGet": {"port": 80, "scheme": "HTTP"}, "timeoutSeconds": 1, "successThreshold": 1}
    toleration = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    spec = {
        "containers": [{"name": "web", "imagePullPolicy": "IfNotPresent", "livenessProbe": probe, "resources": {}}],
        "initContainers": [{"name": "proxy", "restartPolicy": "Always", "imagePullPolicy": "Never"}],
        "volumes": [{"name": "kube-api-access-x2k4q", "projected": {}}, {"name": "tmp", "emptyDir": {}}],
        "tolerations": [toleration | {"tolerationSeconds": 300}],
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "batch",
    }
    conditions = [
        {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2026-03-01T03:00:00Z"},
        {"type": "Ready", "status": "False", "reason": "ContainersNotReady"},
    ]
    _, shown, status, _ = described({"kind": "Pod", "spec": spec, "status": {"conditions": conditions}}).splitlines()
    assert shown == (
        'spec: {"containers":[{"name":"web","livenessProbe":{"httpGet":{"port":80},"timeoutSeconds":1}}],'
        '"initContainers":[{"name":"proxy","restartPolicy":"Always","imagePullPolicy":"Never"}],'
        '"volumes":[{"name":"tmp","emptyDir":{}}],"schedulerName":"batch"}'
    )
    assert '["PodScheduled=True",{"type":"Ready","status":"False","reason":"ContainersNotReady"}]' in status
    settings = {"protocol": "TCP", "url": ""}
    assert '{"protocol":"TCP","url":""}' in described({"kind": "ConfigMap", "data": settings})


BEGUN, ENDED = {"startTime": "2026-03-01T03:00:00Z"}, {"completionTime": "2026-03-01T03:02:00Z"}
COMPLETE, FAILED = (
    {"conditions": [{"type": name, "status": "True", "reason": "Why"}]} for name in ("Complete", "Failed")
)
RUNS = {"name": "wait-for-db", "state": {"running": {}}}
WAITS, DONE = {"state": {"waiting": {"reason": "PodInitializing"}}}, {"state": {"terminated": {"reason": "Completed"}}}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "line"),
    [
        ("Job", {}, BEGUN | {"active": 1}, "Running succeeded=0/1 active=1 started=2026-03-01T03:00:00Z"),
        ("Job", {}, BEGUN | ENDED | COMPLETE | {"succeeded": 1}, "Complete succeeded=1/1 took=2m"),
        ("Job", {"completions": 3}, FAILED | {"failed": 6}, "!Failed=True Why Failed succeeded=0/3 failed=6"),
        ("Job", {"suspend": True, "activeDeadlineSeconds": 60}, {}, "Suspended succeeded=0/1 deadline=60"),
        ("CronJob", {"schedule": "@daily", "suspend": True}, {"active": [{}]}, "Suspended @daily active=1 last=-"),
        ("Pod", {}, {"initContainerStatuses": [DONE, RUNS], "containerStatuses": [WAITS]}, "!Init:1/2 wait-for-db"),
        ("Pod", {}, {"containerStatuses": [DONE | {"name": "work"}, RUNS]}, "ended=work"),
        ("PersistentVolumeClaim", {"storageClassName": "fast"}, {"phase": "Pending"}, "class=fast"),
        ("Ingress", {"ingressClassName": "edge"}, {}, "class=edge hosts=* address=-"),
    ],
)
def test_a_listing_shows_the_state_of_each_object(kind, spec, status, line):
    assert line in summary(Resource({"kind": kind, "metadata": {"name": "a"}, "spec": spec, "status": status}), 0)
