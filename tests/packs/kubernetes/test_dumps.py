"""What kubectl leaves out of a dump: the times of edits and of log lines, and whole kinds."""

import json
import re
from copy import deepcopy
from pathlib import Path

import pytest

import rootcall
from lab.manifests import deployment, inside, manifest, service
from rootcall.packs.kubernetes import log_reading
from tests.packs.kubernetes.recorded import (
    DAYS,
    NOW,
    ago,
    checked,
    crashing,
    event,
    investigated,
    node,
    pod_name,
    run,
    said,
    verdict,
)
from tests.support.saved import written

pytestmark = pytest.mark.slow

OLD = {"creationTimestamp": ago(DAYS)}
EDITED_LONG_AGO = {"managedFields": [{"manager": "kubectl", "time": ago(DAYS)}]}


def dumped(logs):
    """The report on a `cluster-info dump` in which till has one ready pod for each log."""
    *owners, pod = run(deployment("till", len(logs)), age=DAYS)
    pods = [deepcopy(pod) for _ in logs]
    for number, own in enumerate(pods):
        own["metadata"]["name"] += str(number)
    host = node("n1")
    host["status"]["conditions"][0]["lastHeartbeatTime"] = ago(0)
    text = json.dumps({"kind": "List", "items": inside("shop", [host, *owners, *pods])})
    for own, lines in zip(pods, logs, strict=True):
        whose = f"logs for container main of pod shop/{own['metadata']['name']} ===="
        text += "\n".join(["", f"==== START {whose}", *lines, f"==== END {whose}", ""])
    Path("cluster.dump").write_text(text)
    return checked(rootcall.investigate(bundle="cluster.dump", no_model=True))


def as_json(time, level, text):
    return json.dumps({"level": level, "ts": time + 0.5, "msg": text})


def log(errors, line=as_json):
    """600 lines, five seconds apart, of which the last are errors."""
    kinds = [("info", "served")] * (600 - errors) + [("error", "token check failed")] * errors
    return [line(NOW - 3000 + 5 * number, *kind) for number, kind in enumerate(kinds)]


def as_access_line(time, level, _):
    status = 502 if level == "error" else 200
    return f'10.0.0.1 - - [{written(time, "%d/%b/%Y:%H:%M:%S")} +0000] "GET / HTTP/1.1" {status} 9'


def as_klog(time, level, text):
    return f"{level[0].upper()}{written(time, '%m%d %H:%M:%S')}.000000       1 main.go:{len(level)}] {text}"


def as_bare(_, level, text):
    return f"{level.upper()} {text}"


@pytest.mark.parametrize("line", [as_json, as_access_line, as_klog])
def test_a_log_with_no_times_from_the_kubelet_is_dated_by_its_own(line):
    report = dumped([log(60, line)])
    assert verdict(report) == ("cause_found", "till", "errors")
    assert report.onset == pytest.approx(NOW - 300, abs=1)
    assert re.search("60 (times|errors) from", said(report))


@pytest.mark.parametrize(("errors", "outcome"), [(60, "cause_found"), (5, "no_incident")])
def test_errors_that_fill_the_end_of_an_undated_log_are_trouble(errors, outcome):
    assert dumped([log(errors, as_bare)]).diagnosis.outcome == outcome


@pytest.mark.parametrize("failing", range(3))
def test_a_replica_that_fails_alone_is_found_whichever_it_is(failing):
    report = dumped([log(60 if number == failing else 0) for number in range(3)])
    assert f"only instance {pod_name('till')}{failing} has it" in said(report)


def test_logs_that_are_too_many_to_read_are_a_blind_spot(monkeypatch):
    monkeypatch.setattr(log_reading, "MOST_DUMPED", 2)
    assert any(gap.startswith("Of 3 container logs, 1 ") for gap in dumped([log(0)] * 3).diagnosis.blind_spots)


@pytest.mark.parametrize(("edits", "outcome"), [({}, "inconclusive"), (EDITED_LONG_AGO, "no_incident")])
def test_an_old_services_wrong_selector_is_ruled_out_only_if_its_last_edit_is_known(edits, outcome):
    wrong = service("till", {"app": "till-v2"})
    wrong["metadata"] |= OLD | edits
    report = investigated([*run(deployment("till"), age=DAYS), wrong])
    assert report.diagnosis.outcome == outcome
    assert ("Nothing shows since when" in said(report)) == (not edits)


def without_a_database(status=None):
    stopped = deployment("ledger-db", 0) | {"kind": "StatefulSet"}
    address = service("ledger-db", port=5432)
    address["spec"]["clusterIP"] = "10.96.0.7"
    for part in (stopped, address):
        part["metadata"] |= OLD
    return [*run(deployment("till", env={"DB_HOST": "ledger-db"}), status, age=DAYS), stopped, address]


def test_a_server_at_zero_replicas_is_the_cause_if_its_address_is_refused_and_else_a_lead():
    refused = {"till": ["ERROR dial tcp 10.96.0.7:5432: connect: connection refused"]}
    report = investigated(without_a_database(crashing()), refused)
    assert verdict(report) == ("cause_found", "ledger-db", "scaled_to_zero")
    assert investigated(without_a_database()).diagnosis.outcome == "inconclusive"


def test_a_stateful_set_is_dated_by_the_deletion_of_its_last_pod():
    message = "delete Pod ledger-db-0 in StatefulSet ledger-db successful"
    deleted = event("ledger-db", "SuccessfulDelete", message, seen=300, kind="StatefulSet", level="Normal")
    report = investigated([*without_a_database(), deleted])
    assert (*verdict(report), report.onset) == ("cause_found", "ledger-db", "scaled_to_zero", NOW - 300)


def test_a_rollout_past_its_deadline_is_trouble_though_no_pod_is_seen():
    late = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    report = investigated([deployment("till", 2) | {"status": {"readyReplicas": 2, "conditions": [late]}}])
    assert report.diagnosis.component == "till"
    assert "has passed its deadline" in said(report)


def test_a_refusal_is_dated_by_its_condition_and_not_by_an_old_replica_set():
    message = "exceeded quota: cap, requested: pods=1, used: pods=1, limited: pods=1"
    failure = {"type": "ReplicaFailure", "status": "True", "message": message, "lastTransitionTime": ago(200)}
    workload, replicas, pod = run(deployment("till", 2), age=DAYS)
    replicas["status"] = {"conditions": [failure]}
    report = investigated([workload, replicas, pod, manifest("ResourceQuota", "cap")])
    assert (report.diagnosis.cause, report.onset) == ("pod_quota_reached", NOW - 200)


def test_a_crash_loop_is_dated_by_its_first_back_off():
    first = event("till", "BackOff", "Back-off restarting failed container") | {"firstTimestamp": ago(400)}
    assert investigated([*run(deployment("till"), crashing(), age=DAYS), first]).onset == NOW - 400
