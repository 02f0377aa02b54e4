import json
import os
import re
import textwrap

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.errors import InputError
from rootcall.packs.bundle import kubectl, read_bundle
from rootcall.packs.bundle.kubectl.outline import rows_of
from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import RUNNING, answer, described_pod, stamp


def events(*rows):
    rows = [("Type", "Reason", "Age", "From", "Message"), *(("Warning", *row) for row in rows)]
    return "Events:\n" + "".join(f"  {a:9}{b:24}{c:22}{d:30}{e}\n" for a, b, c, d, e in rows)


NODE = f"""\
Name:               node-a
Roles:              <none>
Labels:             pool=general
CreationTimestamp:  {stamp(START - 9e6)}
Taints:             <none>
Conditions:
  Type    Status   LastHeartbeatTime                 LastTransitionTime                Reason             Message
  ----    ------   -----------------                 ------------------                ------             -------
  Ready   Unknown  {stamp(START)}   {stamp(START - 9e4)}   NodeStatusUnknown  Kubelet stopped posting node status.
Events:  <none>
"""
CLAIM = "Name:  data\nNamespace:  shop\nStorageClass:  fast\nStatus:  Pending\nVolume:\n" + events(
    ("ProvisioningFailed", "9s (x8 over 2m)", "persistentvolume-controller", 'storageclass "fast" not found')
)
JOB = (
    f"Name:  migrate\nNamespace:  shop\nStart Time:  {stamp(START)}\n"
    "Pods Statuses:  0 Active (0 Ready) / 0 Succeeded / 3 Failed\n"
    + events(("BackoffLimitExceeded", "4m", "job-controller", "Job has reached the specified backoff limit"))
)
DEPLOYMENT = f"""\
Name:               cart
Namespace:          shop
CreationTimestamp:  {stamp(START)}
Selector:           app=cart
Replicas:           3 desired | 3 updated | 3 total | 0 available | 3 unavailable
Events:             <none>
"""
PENDING = (
    "Name:  cart-0\nNamespace:  shop\nNode:  <none>\nStatus:  Pending\nControlled By:  StatefulSet/cart\n"
    "Containers:\n  app:\n    Image:  cart:1\nNode-Selectors:  pool=big\n"
    + events(("FailedScheduling", "5m", "default-scheduler", "0/3 nodes are available: 3 Insufficient cpu."))
)
EVENTS = """\
LAST SEEN   TYPE      REASON   OBJECT                      MESSAGE
50m         Warning   BackOff  pod/web-7d9f8b6c5d-b7zzt    Back-off restarting failed container app
12s         Warning   Failed   pod/cart-7d9f8b6c5d-x2k4q   Error: secret "keys" not found
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (NODE, ("node-a", "kubelet_down")),
        (CLAIM, ("data", "volume_unavailable")),
        (JOB, ("migrate", "job_failed")),
        (DEPLOYMENT, ("cart", "unknown")),
        (EVENTS, ("cart", "missing_secret")),
        (NODE.replace("Unknown  ", "True     ", 1) + PENDING, ("cart", "insufficient_cpu")),
        (saved.pods_table() + "\n" + described_pod() + DEPLOYMENT, ("cart", "out_of_memory")),
        ("Here it is:\n```\n" + textwrap.indent(described_pod(), "    ") + "```\n", ("cart", "out_of_memory")),
    ],
    ids=["node", "claim", "job", "deployment", "events", "one node of three", "several", "pasted"],
)
def test_kubectls_text_gets_the_checks(investigate, text, expected):
    report = investigate({"x.txt": text})
    assert answer(report) == expected
    assert len(report.diagnosis.faults) == 1


def test_a_described_pod_has_what_the_api_would_give(save):
    more = """\
    Command:
      sh
      -c
    Readiness:  http-get http://:http/ready delay=5s timeout=1s period=10s #success=1 #failure=3
    Limits:"""
    words = "Reason:       Error\n  Message:      first\nError: second\n"
    text = described_pod(
        state=saved.KILLED.replace("Reason:       OOMKilled\n", words),
        KEY="<set to the key 'k' in secret 's'>  Optional: false",
    )
    text = text.replace("    Limits:", more).replace("    Error: second", "Error: second")
    cluster = read_bundle(*save({"x": text})).kubernetes
    (pod,), (event,) = cluster.resources("Pod"), cluster.resources("Event")
    (container,), (status,) = pod.each("spec.containers"), pod.each("status.containerStatuses")
    assert container.texts("command") == ["sh", "-c"]
    assert container.get("ports") == [{"containerPort": 8080, "protocol": "TCP", "name": "http"}]
    assert container.get("readinessProbe.httpGet") == {"scheme": "HTTP", "port": "http", "path": "/ready"}
    assert container.each("env")[0].text("valueFrom.secretKeyRef.name") == "s"
    assert (status.text("lastState.terminated.message"), status.get("lastState.terminated.exitCode")) == (
        "first\nError: second",
        137,
    )
    # The kubelet's first warning is ten minutes old, and cannot be older than the pod.
    assert (cluster.now(), event.time("lastTimestamp"), event.get("count")) == (START + 600, START + 580, 40)


def test_what_was_not_described_is_not_taken_to_be_missing(investigate):
    service = "Name:  db\nNamespace:  shop\nSelector:  app=db\nType:  ClusterIP\n"
    service += "IP:  10.0.0.9\nPort:  <unset>  5432/TCP\nEndpoints:  10.1.0.4:5432\n"
    caller = described_pod(
        state=RUNNING, event="", DB_URL="postgres://db:5432", CACHE_URL="redis://cache.shop.svc:6379"
    )
    report = investigate({"x": service + caller + "Name:  conf\nNamespace:  shop\n\nData\n====\n"})
    assert (answer(report), report.diagnosis.component) == ("inconclusive", None)
    assert "passed over conf" in report.files[0].detail


def refusal(ago):
    return (
        "LAST SEEN   TYPE      REASON         OBJECT                       MESSAGE\n"
        f"{ago:12}Warning   FailedCreate   replicaset/cart-7d9f8b6c5d   "
        'Error creating: pods "cart-7d9f8b6c5d-x2k4q" is forbidden: exceeded quota: compute, '
        "requested: limits.memory=512Mi, used: limits.memory=4Gi, limited: limits.memory=4Gi\n"
    )


def deployments(ready):
    return (
        f"NAME   READY   UP-TO-DATE   AVAILABLE   AGE\ncart   {ready}/2     {ready}            {ready}           3d\n"
    )


@pytest.mark.parametrize("beside", [{}, {"deployments": deployments(0)}])
def test_a_replica_set_is_known_from_the_event_that_says_why_it_has_no_pods(investigate, beside):
    assert answer(investigate({"events": refusal("2m"), **beside})) == ("cart", "memory_quota_reached")


@pytest.mark.parametrize(("ago", "ready"), [("2m", 2), ("50m", 0)])
def test_a_refusal_that_is_over_is_not_the_cause(investigate, ago, ready):
    diagnosis = investigate({"events": refusal(ago), "deployments": deployments(ready)}).diagnosis
    assert diagnosis.cause != "memory_quota_reached"


def test_a_workloads_age_is_not_when_its_trouble_began(investigate):
    report = investigate({"deployments": deployments(0)})
    assert (report.diagnosis.component, report.onset) == ("cart", None)


def test_a_copy_of_a_terminal_is_read_command_by_command(investigate):
    session = f"ana@box:~$ kubectl get pods\n{saved.pods_table()}"
    session += "ana@box:~$ kubectl logs -n shop cart-7d9f8b6c5d-x2k4q -p\nbind: address already in use\n"
    report = investigate({"x": session})
    assert answer(report) == ("cart", "port_conflict")
    assert [file.read_as for file in report.files] == ["kubectl get", "log"]


CELL = st.text("abz09/-", min_size=1, max_size=12)


@given(st.lists(st.tuples(CELL, st.just("") | CELL, st.tuples(CELL, CELL).map(" ".join)), min_size=1, max_size=5))
def test_any_table_comes_back_cell_for_cell(rows):
    widths = [max(len(row[at]) for row in [("NAME", "LAST SEEN"), *rows]) + 3 for at in range(2)]
    header, *lines = (f"{a:{widths[0]}}{b:{widths[1]}}{c}" for a, b, c in [("NAME", "LAST SEEN", "MESSAGE"), *rows])
    assert [tuple(row.values()) for row in rows_of(header, lines)] == rows


def test_text_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(kubectl, "MOST_BYTES", 1024)
    with pytest.raises(InputError, match="larger than the limit of 1 KiB"):
        read_bundle(*save({"x": saved.described_pods()}))


def test_kubectls_complaints_around_yaml_become_a_blind_spot(investigate):
    listed = yaml.safe_dump({"apiVersion": "v1", "kind": "PodList", "items": saved.pods()})
    report = investigate({"x": f"{saved.WARNING}{listed}Error from server (Forbidden): nodes is forbidden\n"})
    assert answer(report) == ("cart", "out_of_memory")
    assert "nodes is forbidden" in " ".join(report.diagnosis.blind_spots)


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_sign_in_plugins_words_above_a_dump_are_skipped(save, dump):
    text = "Kubeconfig user entry is deprecated.\nTo learn more, see the guide.\n"
    text += dump({"apiVersion": "v1", "kind": "PodList", "items": saved.pods()})
    assert read_bundle(*save({"x": text})).files[0].detail == "3 Pods"


def test_a_failed_job_is_seen_in_a_dump_that_lists_only_its_pods(investigate):
    pod = saved.pod("migrate", {"state": {"terminated": {"exitCode": 1, "finishedAt": saved.written(START + 9)}}})
    pod["metadata"]["ownerReferences"], pod["status"]["phase"] = [{"kind": "Job", "name": "migrate"}], "Failed"
    assert answer(investigate({"x": json.dumps({"kind": "PodList", "items": [pod]})})) == ("migrate", "job_failed")


@pytest.mark.parametrize("wrap", [lambda items: {"kind": "PodList", "items": items}, list], ids=["lists", "arrays"])
def test_a_support_bundle_is_read_with_its_pods_logs(investigate, save, tmp_path, wrap):
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "gone"}, "spec": {"replicas": 2}}
    files = {
        "cluster-resources/pods/shop.json": json.dumps(wrap(saved.pods(reason="Error"))),
        "cluster-resources/pods/logs/shop/cart-7d9f8b6c5d-x2k4q/app-previous.log": "bind: address already in use\n",
        "cluster-resources/events/shop.json": "null",
        "cluster-resources/nodes-errors.json": '["nodes is forbidden"]',
        "cluster-resources/auth-cani-list/shop.json": '[{"verbs": ["*"]}]',
        "cluster-resources/pods/logs/shop/web0-7d9f8b6c5d-x2k4q/app-logs-errors.log": "failed to get log stream",
        "cluster-resources/custom-resources/things/shop.yaml": "- kind: Thing\n  metadata: {}",
        "analysis.json": '[{"name": "nodes", "severity": "error"}]',
        "version.yaml": "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n",
        "wanted.yaml": yaml.safe_dump(manifest),
    }
    save({f"support/{name}": text for name, text in files.items()})
    report = investigate(tmp_path / "support")
    assert [(fault.component, fault.cause) for fault in report.diagnosis.faults] == [("cart", "port_conflict")]
    assert {file.name for file in report.files} == set(files)
    assert {file.name for file in report.files if file.read_as} == set(list(files)[:3])


def test_a_pod_that_has_run_for_days_is_dated_by_its_warnings(investigate, save):
    text = described_pod(state=RUNNING.replace("True", "False")).partition("Events:")[0]
    (path,) = save({"x": text + events(("Unhealthy", "5s (x40 over 10m)", "kubelet", "Readiness probe failed"))})
    printed = START + 3 * 86400
    os.utime(path, (printed, printed))
    assert investigate([path]).diagnosis.faults[0].since == printed - 600


@pytest.mark.parametrize("row", ["0/1     CrashLoopBackOff   6 (2m ago)", "0/1     Running            0         "])
def test_an_old_pods_age_is_not_when_its_trouble_began(investigate, row):
    table = saved.pods_table().replace("0/1     CrashLoopBackOff   6 (2m ago)   10m", f"{row}   30d")
    report = investigate({"x": table})
    assert (report.diagnosis.component, report.onset) == ("cart", None)
    assert not re.search(r"30d|unnamed", report.diagnosis.facts[0].text)


def test_a_claim_in_a_table_is_that_of_the_pod_that_it_is_named_after(investigate):
    pods = "NAME     READY   STATUS    RESTARTS   AGE\ncart-0   0/1     Pending   0          9m\n"
    claim = CLAIM.replace("Name:  data", "Name:  data-cart-0")
    assert answer(investigate({"pods": pods, "claim": claim})) == ("cart", "volume_unavailable")


@pytest.mark.parametrize(("heading", "cause"), [("LABELS", "wrong_service_selector"), ("IP", "no_backend")])
def test_a_service_with_no_endpoints_is_a_fault_beside_a_table_of_pods(investigate, heading, cause):
    service = "Name:  cart\nNamespace:  shop\nSelector:  app=basket\nType:  ClusterIP\nPort:  <unset>  80/TCP\n"
    pods = f"NAME                    READY   STATUS    RESTARTS   AGE   {heading}\n"
    pods += "cart-7d9f8b6c5d-x2k4q   1/1     Running   0          9m    app=cart\n"
    report = investigate({"service": f"{service}Endpoints:  <none>\n", "pods": pods})
    assert answer(report) == ("cart", cause)
    assert ("have app=cart" in report.diagnosis.facts[0].text) is (heading == "LABELS")


@pytest.mark.parametrize(
    "files",
    [
        {"pods": saved.pods_table(), "previous.txt": "ERROR bind: address already in use\n"},
        {
            "pods": described_pod(state=saved.KILLED.replace("OOMKilled", "Error")).replace("  app:", "  till:")
            + described_pod("web", RUNNING, ""),
            "till.log": "ERROR bind: address already in use\n",
        },
    ],
    ids=["previous", "container"],
)
def test_a_log_is_given_to_the_only_workload_that_it_can_be_of(investigate, files):
    assert answer(investigate(files)) == ("cart", "port_conflict")


def one_event(kind, reason, message):
    header = f"LAST SEEN   TYPE      {'REASON':<25}{'OBJECT':<30}MESSAGE\n"
    return {"events.txt": f"{header}15s         {kind:<10}{reason:<25}{'pod/ledger-6c8d7f9b54-q7w2z':<30}{message}\n"}


def test_events_alone_ask_for_more_files(investigate):
    steps = investigate(one_event("Normal", "Started", "Started container ledger")).diagnosis.next_steps
    assert steps[0].startswith("Save what is listed")


def test_a_node_that_was_not_seen_is_not_called_unready(investigate):
    files = one_event("Warning", "FailedCreatePodSandBox", "add cmd: failed to assign an IP address to container")
    assert investigate(files).diagnosis.cause == "no_pod_network"


@pytest.mark.parametrize(("restarts", "age", "looping"), [("47 (2m ago)", "5h", True), ("4 (2m ago)", "90d", False)])
def test_a_ready_pod_that_restarts_every_few_minutes_is_crashing(investigate, restarts, age, looping):
    table = f"{'NAME':<26}READY   STATUS    RESTARTS      AGE\n"
    table += f"ledger-6c8d7f9b54-q7w2z   1/1     Running   {restarts:<14}{age}\n"
    assert (investigate({"pods.txt": table}).diagnosis.outcome == "cause_found") is looping
