"""Against a real API server, controller manager and scheduler. Only the status of pods is made up."""

import gzip
import json
import sys
import time
from pathlib import Path

import pytest

import rootcall
from lab.manifests import claim, ingress, inside, manifest, mounting, service, volume
from lab.manifests import deployment as anywhere
from lab.servers import free_port, wait_for
from rootcall.packs.kubernetes import api
from rootcall.packs.kubernetes.checks import scheduling
from tests.packs.kubernetes.recorded import checked, said, verdict
from tests.support.models import call

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("kubernetes")]

PATIENCE = 150  # seconds for controllers to act, on a machine that is busy with other tests
ROLE = Path(__file__).parents[3] / "deploy/read-only.yaml"
PLANTED = "plum-9Xq7-orchard"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def deployment(name, replicas=1, pod=None, **container):
    return anywhere(name, replicas, {"nodeSelector": {"pool": "general"}} | (pod or {}), **container)


def quota(**hard):
    return manifest("ResourceQuota", "allowance", spec={"hard": {key.replace("_", "."): hard[key] for key in hard}})


def asking(**requests):
    return {"resources": {"requests": requests}}


def shop(address="http://tickets", replicas=1, **exposed):
    kiosk = [deployment("kiosk", env={"TICKETS_URL": address}), service("kiosk")]
    return [*kiosk, deployment("tickets", replicas), service("tickets", **exposed)]


def webhook():
    hook = {
        "name": "stamp.example.test",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "webhook-down"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return manifest("ValidatingWebhookConfiguration", "stamper", webhooks=[hook])


IN_ZONE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["north"]}]}]}
APART = [{"labelSelector": {"matchLabels": {"app": "tickets"}}, "topologyKey": "kubernetes.io/hostname"}]
CLOSED = {"podSelector": {"matchLabels": {"app": "tickets"}}, "policyTypes": ["Ingress"]}
LIMITED = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cap"}}
LIMITED["spec"] = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
STORING = deployment("tickets", pod=mounting("rolls"))

# Each cause is staged in a namespace of its name: the component (None for the namespace), a detail, and the objects.
STAGED = {
    "unmet_node_selector": (
        "tickets",
        "disk=ssd, which no node has",
        [deployment("tickets", pod={"nodeSelector": {"disk": "ssd"}})],
    ),
    "unmet_node_affinity": (
        "tickets",
        "zone In (north)",
        [deployment("tickets", pod={"affinity": {"nodeAffinity": {REQUIRED: IN_ZONE}}})],
    ),
    "anti_affinity_conflict": (
        "tickets",
        "2 of 3 pods",
        [deployment("tickets", 3, {"affinity": {"podAntiAffinity": {REQUIRED: APART}}})],
    ),
    "untolerated_taint": ("tickets", "spot=yes", [deployment("tickets", pod={"nodeSelector": {"pool": "batch"}})]),
    "cordoned_node": ("tickets", "cedar", [deployment("tickets", pod={"nodeSelector": {"pool": "legacy"}})]),
    "insufficient_cpu": ("tickets", "100 cores", [deployment("tickets", **asking(cpu="100"))]),
    "insufficient_memory": ("tickets", "Insufficient memory", [deployment("tickets", 3, **asking(memory="40Gi"))]),
    "cpu_quota_reached": (None, "allowance", [quota(requests_cpu="1"), deployment("tickets", **asking(cpu="2"))]),
    "memory_quota_reached": (
        None,
        "allowance",
        [quota(requests_memory="1Gi"), deployment("tickets", **asking(memory="2Gi"))],
    ),
    "pod_quota_reached": (None, "allowance", [quota(pods="1"), deployment("tickets", 2)]),
    "service_quota_reached": (None, "1 of 1", [quota(services="1"), *shop()[:3]]),
    "storage_quota_reached": (None, "500Mi", [quota(requests_storage="500Mi"), STORING]),
    "admission_denied": ("tickets", "must be less than", [LIMITED, deployment("tickets", **asking(cpu="2"))]),
    "webhook_down": ("stamper", "stamp.example.test", [webhook(), deployment("tickets")]),
    "missing_service_account": ("tickets", "printer", [deployment("tickets", pod={"serviceAccountName": "printer"})]),
    "missing_secret": ("tickets", "till-keys", [deployment("tickets", envFrom=[{"secretRef": {"name": "till-keys"}}])]),
    "missing_config_map": ("tickets", "fares", [deployment("tickets", envFrom=[{"configMapRef": {"name": "fares"}}])]),
    "wrong_storage_class": ("tickets", "no storage class fats", [claim("rolls", storageClassName="fats"), STORING]),
    "volume_too_small": (
        "tickets",
        "5Gi",
        [volume("small", storageClassName="local"), claim("rolls", "5Gi", storageClassName="local"), STORING],
    ),
    "wrong_service_selector": ("tickets", "app=ticket,", shop(selector={"app": "ticket"})),
    "wrong_service_port": ("tickets", "8081", shop(targetPort=8081)),
    "wrong_service_protocol": ("tickets", "UDP", shop(protocol="UDP")),
    "wrong_address": ("kiosk", "listens on 80", shop("http://tickets:8000")),
    "wrong_route": ("door", "tikets", [*shop(), ingress("door", {"/buy": ("tikets", 80)})]),
    "network_policy_denial": ("tickets", "from kiosk", [*shop(), manifest("NetworkPolicy", "moat", spec=CLOSED)]),
    "scaled_to_zero": ("tickets", "kiosk calls it", shop(replicas=0)),
}
NEVER_START = ("missing_secret", "missing_config_map")


def stage(plane, namespace, objects):
    """What governs admission goes first, so that it is in force by the time that pods are made."""
    objects = inside(namespace, json.loads(json.dumps(objects)))
    plane.apply(*[one for one in objects if one["kind"] != "Deployment"])
    return [one for one in objects if one["kind"] == "Deployment"]


def look(plane, namespace, kubeconfig=None, **options):
    options = options or {"no_model": True}
    return checked(rootcall.investigate(kubeconfig=kubeconfig or plane.kubeconfig, namespace=namespace, **options))


def settled(plane, namespace, done, kubeconfig=None):
    """The report once `done` holds of it, since controllers take their time, or else the last one."""
    give_up = time.monotonic() + PATIENCE
    while True:
        if namespace.replace("-", "_") not in NEVER_START:
            plane.start_pods(namespace)
        report = look(plane, namespace, kubeconfig)
        if done(report) or time.monotonic() > give_up:
            return report
        time.sleep(0.5)


@pytest.fixture(scope="module")
def staged(plane):
    namespaces = {cause: cause.replace("_", "-") for cause in STAGED}
    workloads = [one for cause, (*_, objects) in STAGED.items() for one in stage(plane, namespaces[cause], objects)]
    wait_for(lambda: all(one["status"] for one in plane.get("/api/v1/resourcequotas")["items"]), "quotas", PATIENCE)
    plane.apply(*workloads)
    return namespaces


@pytest.fixture(scope="module")
def healthy(plane):
    """Beside its sound workloads it has oddities, and a secret in every place that one can be put."""
    env = {"DB_PASSWORD": PLANTED, "CACHE_URL": f"redis://app:{PLANTED}@cache.example.test"}
    objects = [
        *shop(),
        deployment("worker", env=env, args=["--password", PLANTED], envFrom=[{"secretRef": {"name": "keys"}}]),
        manifest("Secret", "keys", stringData={"anything": PLANTED}),
        manifest("ConfigMap", "settings", data={"app.ini": f"[db]\npassword = {PLANTED}\n"}),
        service("retired", targetPort=9),
        deployment("spare", 0),
        quota(pods="50"),
        ingress("door", {"/": ("kiosk", 80)}),
    ]
    plane.apply(*stage(plane, "fair", objects))
    wait_for(lambda: plane.start_pods("fair") == 3, "the pods", PATIENCE)
    return "fair"


@pytest.fixture(scope="module")
def reader(plane):
    """A kubeconfig with nothing but the shipped role."""
    plane.kubectl("apply", "-f", ROLE)
    return _signed_in(plane, "rootcall", "rootcall")


def _signed_in(plane, namespace, account):
    def allowed():
        try:
            return plane.kubectl(
                "auth", "can-i", "list", "pods", f"-n={namespace}", f"--as=system:serviceaccount:{namespace}:{account}"
            )
        except RuntimeError:
            return False

    wait_for(allowed, "the role to take effect", PATIENCE)
    return plane.kubeconfig_for(
        account, {"token": plane.kubectl("create", "token", account, "-n", namespace).strip()}, namespace
    )


def tool(cli, plane, name, /, kubeconfig=None, **arguments):
    flags = ["--kubeconfig", kubeconfig or plane.kubeconfig, "--args", json.dumps(arguments)]
    return cli("tools", "call", name, *flags).stdout


@pytest.mark.parametrize("cause", STAGED)
def test_a_staged_fault_is_named(plane, staged, cause):
    component, detail, _ = STAGED[cause]
    expected = ("cause_found", component or staged[cause], cause)
    report = settled(plane, staged[cause], lambda report: verdict(report) == expected and detail in said(report))
    assert verdict(report) == expected
    assert detail in said(report)
    assert not any("known only from its callers" in gap for gap in report.diagnosis.blind_spots)


def test_a_healthy_namespace_is_no_incident_whatever_is_wrong_next_door(plane, staged, healthy, cli):
    found = cli.json("investigate", "--kubeconfig", plane.kubeconfig, "--namespace", healthy)["diagnosis"]
    assert found["outcome"] == "no_incident"
    assert any("retired" in reason for reason in found["ruled_out"])


def test_a_namespace_that_does_not_exist_is_not_called_healthy(plane):
    found = look(plane, "fiar").diagnosis
    assert found.outcome == "inconclusive"
    assert "no namespace fiar" in found.summary


def test_the_shipped_role_is_enough_and_what_it_hides_is_a_blind_spot(plane, staged, healthy, reader, cli):
    report = settled(plane, staged["cordoned_node"], lambda report: report.diagnosis.cause == "cordoned_node", reader)
    assert verdict(report) == ("cause_found", "tickets", "cordoned_node")
    assert [gap.split()[0] for gap in report.diagnosis.blind_spots] == ["Secrets"]
    assert look(plane, healthy, reader).diagnosis.outcome == "no_incident"
    flags = ["--kubeconfig", reader, "--args", '{"kind": "secrets", "namespace": "fair"}']
    assert "403" in cli.error("tools", "call", "k8s_get", *flags, code=1)
    rules = json.loads(plane.kubectl("get", "clusterrole", "rootcall-read-only", "-o=json"))["rules"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list"}


def test_rights_in_one_namespace_find_its_fault_and_state_the_gap(plane, staged, reader):
    namespace = staged["unmet_node_selector"]
    plane.kubectl("create", "serviceaccount", "tenant", "-n", namespace)
    plane.kubectl(
        "create",
        "rolebinding",
        "tenant",
        "-n",
        namespace,
        "--clusterrole=rootcall-read-only",
        f"--serviceaccount={namespace}:tenant",
    )
    settled(plane, namespace, lambda report: report.diagnosis.cause == "unmet_node_selector")
    report = look(plane, None, _signed_in(plane, namespace, "tenant"))
    assert verdict(report) == ("cause_found", "tickets", "unmet_node_selector")
    gaps = " ".join(report.diagnosis.blind_spots)
    assert f"only in {namespace}" in gaps
    assert "nodes" in gaps


def test_a_service_with_no_selector_is_broken_until_it_is_given_endpoints(plane):
    bare = manifest("Service", "tickets", spec={"ports": [{"port": 80}]})
    plane.apply(*stage(plane, "by-hand", [shop()[0], bare]))
    assert "no selector" in said(settled(plane, "by-hand", lambda report: "no selector" in said(report)))
    metadata = {"namespace": "by-hand", "labels": {"kubernetes.io/service-name": "tickets"}}
    plane.apply(
        manifest("EndpointSlice", "own", metadata, addressType="IPv4", endpoints=[{"addresses": ["192.0.2.7"]}])
    )
    mended = settled(plane, "by-hand", lambda report: report.diagnosis.outcome == "no_incident")
    assert mended.diagnosis.outcome == "no_incident"


def test_a_bad_rollout_is_shown_with_its_diff(plane, cli):
    plane.apply(*stage(plane, "rollout", [deployment("tickets")]))
    wait_for(lambda: plane.start_pods("rollout"), "the first pod", PATIENCE)
    plane.kubectl("set", "resources", "deployment/tickets", "--requests=cpu=90", "-n=rollout")
    report = settled(plane, "rollout", lambda report: report.diagnosis.cause == "insufficient_cpu")
    diff = "containers[main].resources.requests.cpu: (none) -> 90"
    assert f"revision 2 ({diff})" in said(report)
    named = {"name": "tickets", "namespace": "rollout", "kind": "deploy"}
    assert diff in tool(cli, plane, "k8s_get", view="history", **named)
    tree = tool(cli, plane, "k8s_get", view="tree", **named).splitlines()[1:]
    assert [line.split()[0] for line in tree] == ["Deployment", "ReplicaSet", "Pod", "ReplicaSet", "Pod"]
    assert "!Unschedulable" in tree[2]


def test_custom_resources_are_listed_and_an_argo_sync_reaches_the_timeline(plane, healthy, cli):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": "Application", "plural": "applications", "shortNames": ["app"]}
    versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": "argoproj.io", "scope": "Namespaced", "names": names, "versions": versions}
    metadata = {"name": "applications.argoproj.io"}
    plane.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata,
            "spec": spec,
        }
    )
    wait_for(lambda: "argoproj.io" in json.dumps(plane.get("/apis")), "the new kind", PATIENCE)
    made = plane.items(healthy, "deployments", "apis/apps/v1")[0]["metadata"]
    status = {
        "health": {"status": "Degraded"},
        "resources": [{"kind": "Deployment", "namespace": healthy, "name": made["name"]}],
        "history": [{"revision": "4be77c0", "deployedAt": made["creationTimestamp"]}],
    }
    plane.apply(manifest("Application", "fairground", {"namespace": "default"}, status=status))
    assert "default/fairground !Degraded" in tool(cli, plane, "k8s_get", kind="app")
    assert "Argo CD synced fairground to 4be77c0." in [one.observation.text for one in look(plane, healthy).changes]


def test_labels_and_fields_narrow_a_listing(plane, healthy, cli):
    listed = tool(
        cli,
        plane,
        "k8s_get",
        kind="Pods",
        namespace=healthy,
        labels="app in (kiosk,worker)",
        fields="status.phase=Running",
    )
    assert "2 pods" in listed
    assert "tickets" not in listed
    flags = ["--kubeconfig", plane.kubeconfig, "--args"]
    assert "did you mean deployments" in cli.error("tools", "call", "k8s_get", *flags, '{"kind": "deploymnts"}')
    assert "metrics-server" in cli.error(
        "tools", "call", "k8s_get", *flags, '{"kind": "pods", "view": "usage"}', code=1
    )


def test_small_pages_give_the_same_answer(plane, healthy, monkeypatch):
    whole = look(plane, healthy)
    monkeypatch.setattr(api, "PAGE", 1)
    paged = look(plane, healthy)
    assert {"kiosk", "tickets", "worker", "spare"} <= {suspect.component for suspect in paged.suspects}
    assert paged.suspects == whole.suspects


def test_no_secret_reaches_the_model_the_store_or_an_export(plane, healthy, scripted, cli, tmp_path):
    reads = [("Secret", "keys"), ("secrets", ""), ("cm", "settings"), ("deploy", "worker")]
    model = scripted([call("k8s_get", kind=kind, name=name, namespace=healthy) for kind, name in reads], "Done.")
    report = look(plane, healthy, **model.options)
    assert "fair/keys Opaque" in model.seen[1].all
    assert "DB_PASSWORD" in model.seen[1].all
    cli("export", report.case, tmp_path / "export")
    kept = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    kept = [gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data for data in kept]
    kept += [json.dumps(seen.body).encode() for seen in model.seen]
    assert any(b"DB_PASSWORD" in data for data in kept[:-2])
    for secret in (PLANTED, "cGx1bS05WHE3LW9yY2hhcmQ", plane.token):
        assert not any(secret.encode() in data for data in kept)


def test_an_exported_case_replays_to_the_same_diagnosis(plane, staged, cli, tmp_path):
    live = settled(plane, staged["wrong_service_port"], lambda report: report.diagnosis.cause == "wrong_service_port")
    cli("export", live.case, tmp_path / "case.zip")
    replayed = checked(rootcall.investigate(bundle=tmp_path / "case.zip", no_model=True))
    assert (verdict(replayed), said(replayed)) == (verdict(live), said(live))
    assert replayed.diagnosis.model_dump(exclude={"facts"}) == live.diagnosis.model_dump(exclude={"facts"})


@pytest.mark.parametrize("form", ["json", "yaml"])
@pytest.mark.parametrize("how", ["get", "stream", "folder"])
def test_what_kubectl_wrote_gives_the_live_answer(plane, staged, tmp_path, how, form):
    namespace, path = staged["untolerated_taint"], tmp_path / ("dump" if how == "folder" else f"dump.{form}")
    live = settled(plane, namespace, lambda report: report.diagnosis.cause == "untolerated_taint")
    dump = ["cluster-info", "dump", f"--namespaces={namespace}", f"-o={form}"]
    if how == "folder":
        plane.kubectl(*dump, f"--output-directory={path}")
    else:
        path.write_text(
            plane.kubectl(*dump if how == "stream" else ["get", "all,nodes,events", "-n", namespace, f"-o={form}"])
        )
    report = checked(rootcall.investigate(bundle=path, no_model=True))
    assert (verdict(report), said(report)) == (verdict(live), said(live))


PLUGIN = """
import json, os, pathlib, sys
issued, statuses = pathlib.Path(sys.argv[1]), json.loads(os.environ["STATUSES"])
count = len(issued.read_text()) if issued.exists() else 0
issued.write_text("x" * (count + 1))
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps(asked | {"status": statuses[min(count, len(statuses) - 1)]}))
"""


@pytest.mark.parametrize("first", ["refused", "expired", "certificate"])
def test_an_exec_plugin_is_run_again_only_when_its_credential_lapses(plane, healthy, tmp_path, first):
    own = plane.authority.issue_cert("person.test", common_name="person", organization_name="system:masters")
    pair = {
        "clientCertificateData": own.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": own.private_key_pem.bytes().decode(),
    }
    statuses = {
        "refused": [{"token": "revoked"}, {"token": plane.token}],
        "expired": [{"token": plane.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}, {"token": plane.token}],
        "certificate": [pair],
    }[first]
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", PLUGIN, str(tmp_path / "issued")],
        "env": [{"name": "STATUSES", "value": json.dumps(statuses)}],
    }
    assert look(plane, healthy, plane.kubeconfig_for(first, {"exec": plugin})).diagnosis.outcome == "no_incident"
    assert len((tmp_path / "issued").read_text()) == len(statuses)


def test_inside_a_pod_the_service_account_signs_in(plane, healthy, reader, tmp_path, monkeypatch):
    token = json.loads(reader.read_text())["users"][0]["user"]["token"]
    for name, text in {"token": token, "ca.crt": plane.ca.read_text(), "namespace": "rootcall"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("rootcall.packs.kubernetes.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])
    report = rootcall.investigate(namespace=healthy, config={"packs": {"kubernetes": {"in_cluster": True}}})
    assert report.diagnosis.outcome == "no_incident"


def test_named_clusters_are_read_together_unless_the_alert_names_one(plane, staged, healthy):
    settled(plane, staged["cordoned_node"], lambda report: report.diagnosis.cause == "cordoned_node")
    clusters = {"east": {"namespaces": [healthy]}, "west": {"namespaces": [staged["cordoned_node"]]}}
    config = {"packs": {"kubernetes": {"kubeconfig": str(plane.kubeconfig), "clusters": clusters}}}
    assert rootcall.investigate(config=config).diagnosis.subjects[0].cluster == "west"
    alert = {"alerts": [{"status": "firing", "labels": {"alertname": "Slow", "cluster": "east"}}]}
    assert "west" not in str(rootcall.investigate(config=config, alert=alert).evidence)


def test_kubeconfig_in_the_environment_names_the_cluster(plane, cli, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
    assert "pods readable in every namespace" in cli("doctor").stdout


def test_the_map_and_the_coverage_of_a_real_cluster(plane, cli, tmp_path):
    calls = {"CACHE_URL": "redis://basket:80", "PAY_URL": "https://pay.example.com"}
    objects = [deployment("till", env=calls), service("till"), deployment("basket", image="redis:7"), service("basket")]
    plane.apply(*stage(plane, "mapped", [*objects, ingress("door", {"/": ("till", 80)})]))
    wait_for(lambda: plane.start_pods("mapped") == 2, "the pods", PATIENCE)
    config = tmp_path / "mapped.yaml"
    config.write_text(
        json.dumps({"packs": {"kubernetes": {"kubeconfig": str(plane.kubeconfig), "namespaces": ["mapped"]}}})
    )
    edges = cli.json("map", "--config", config)["edges"]
    called = {(edge["source"], edge["target"]) for edge in edges if edge["relation"] == "calls"}
    assert called == {("door", "till"), ("till", "basket"), ("till", "pay.example.com")}
    assert {edge["source"] for edge in edges if edge["relation"] == "runs_on"} == {"till", "basket"}
    assert all(edge["evidence"][0]["citation"] for edge in edges)
    said = " ".join(cli("doctor", "--config", config).stdout.split())
    assert "basket (redis), called by till, has no exporter" in said
    assert "pay.example.com, called by till, has no metrics or logs" in said
    assert "would help connect Prometheus" in said


def test_a_stopped_scheduler_is_blamed_on_the_control_plane(plane, monkeypatch):
    monkeypatch.setattr(scheduling, "SCHEDULER_SECONDS", 1)
    plane.scheduler.stop()
    try:
        plane.apply(*stage(plane, "stalled", [deployment("tickets")]))
        report = settled(plane, "stalled", lambda report: report.diagnosis.cause == "scheduler_down")
    finally:
        plane.start_scheduler()
    assert verdict(report) == ("cause_found", "elm", "scheduler_down")
