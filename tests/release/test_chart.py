"""The Helm chart, installed into a real control plane. No node runs its pods, since there is no image."""

import base64
import json
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

import rootcall
from lab import kubernetes
from lab.manifests import deployment, inside, manifest
from lab.servers import wait_for
from rootcall.packs.kubernetes import kubeconfig
from tests.conftest import require

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("chart")]

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/rootcall"
SCALED = {"database": {"secret": "store"}, "server": {"replicas": 2}, "workers": {"replicas": 2}}


def helm(*arguments, values, check=True):
    command = [require("helm"), *map(str, arguments), "--values=-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=180)
    assert not (check and done.returncode), done.stderr
    return done


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    for name in ("helm", *kubernetes.PROGRAMS):
        require(name)
    with closing(kubernetes.ControlPlane(tmp_path_factory.mktemp("kubernetes"))) as started:
        started.apply(*inside("shop", [deployment("cart")]), manifest("Namespace", "bank"))
        yield started


@pytest.fixture
def install(plane, monkeypatch, tmp_path):
    """Installs or upgrades, in a namespace that admits only pods of the strictest standard."""
    monkeypatch.setenv("HELM_CACHE_HOME", str(tmp_path / "helm"))

    def installed(namespace, **values):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.apply(manifest("Namespace", namespace, {"labels": labels}))
        helm(
            "upgrade", "--install", "rootcall", CHART, "-n", namespace, "--kubeconfig", plane.kubeconfig, values=values
        )

    return installed


def may(plane, account, verb, resource, namespace=None):
    name, _, group = resource.partition(".")
    name, _, part = name.partition("/")
    asked = {"verb": verb, "resource": name, "subresource": part, "group": group, "namespace": namespace or ""}
    spec = {"user": f"system:serviceaccount:{account}", "resourceAttributes": asked}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return json.loads(plane.kubectl("create", "--raw", path, "-f-", stdin=json.dumps(review)))["status"]["allowed"]


def pods(plane, namespace, count):
    return wait_for(lambda: len(found := plane.items(namespace, "pods")) == count and found, f"{count} admitted pods")


def as_its_pod(plane, namespace, folder, monkeypatch):
    """Lays out what a kubelet would mount, and returns the configuration file."""
    account = folder / "serviceaccount"
    account.mkdir()
    (account / "token").write_text(plane.kubectl("create", "token", "rootcall", "-n", namespace))
    (account / "namespace").write_text(namespace)
    (account / "ca.crt").write_text(plane.ca.read_text())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", account)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(plane.url).port))
    for name, text in plane.get(f"/api/v1/namespaces/{namespace}/configmaps/rootcall")["data"].items():
        text = text.replace("/etc/rootcall", str(folder)).replace("/var/run/rootcall-actions", str(folder))
        (folder / name).write_text(text.replace("https://kubernetes.default.svc", plane.url))
    return folder / "rootcall.yaml"


def test_by_default_it_is_one_pod_that_can_investigate_and_cannot_write(plane, install, tmp_path, monkeypatch):
    install("plain")
    (pod,) = pods(plane, "plain", 1)
    assert pod["spec"]["containers"][0]["args"][:2] == ["serve", "--host"]
    assert [claim["metadata"]["name"] for claim in plane.items("plain", "persistentvolumeclaims")] == ["rootcall"]
    assert {one["metadata"]["name"] for one in plane.items("plain", "serviceaccounts")} <= {"default", "rootcall"}
    for verb, resource in (
        ("patch", "deployments.apps"),
        ("delete", "pods"),
        ("list", "secrets"),
        ("get", "pods/exec"),
    ):
        assert not may(plane, "plain:rootcall", verb, resource, "shop")

    report = rootcall.investigate(config=as_its_pod(plane, "plain", tmp_path, monkeypatch), namespace="shop")
    assert "cart" in report.diagnosis.model_dump_json()  # no node can take its pod
    assert not [one for one in report.evidence if one.status in ("denied", "error")]


def test_an_upgrade_keeps_the_token_and_replaces_pods_whose_configuration_changed(plane, install):
    def state():
        (server,) = plane.items("kept", "deployments", "apis/apps/v1")
        token = plane.get("/api/v1/namespaces/kept/secrets/rootcall")["data"]["token"]
        return base64.b64decode(token), server["spec"]["template"]

    install("kept")
    token, template = state()
    install("kept", config={"notes": "Payments go through an outside provider."})
    assert len(token) == 40
    assert state()[0] == token
    assert state()[1] != template


def test_actions_have_an_account_of_their_own_in_the_named_namespaces(plane, install, tmp_path, monkeypatch):
    install("acting", reads={"namespaces": ["shop", "bank"]}, actions={"enabled": True, "namespaces": ["shop"]})
    assert may(plane, "acting:rootcall-actions", "patch", "deployments.apps", "shop")
    assert not may(plane, "acting:rootcall-actions", "patch", "deployments.apps", "bank")
    assert not may(plane, "acting:rootcall-actions", "patch", "nodes")
    assert not may(plane, "acting:rootcall", "patch", "deployments.apps", "shop")
    assert may(plane, "acting:rootcall", "list", "pods", "bank")
    assert not may(plane, "acting:rootcall", "list", "pods", "default")

    config = as_its_pod(plane, "acting", tmp_path, monkeypatch)
    filled = wait_for(lambda: plane.get("/api/v1/namespaces/acting/secrets/rootcall-actions").get("data"), "its token")
    for name, value in filled.items():
        (tmp_path / name).write_bytes(base64.b64decode(value))
    signed_in = plane.kubectl("auth", "whoami", f"--kubeconfig={tmp_path / 'actions.kubeconfig'}")
    assert "system:serviceaccount:acting:rootcall-actions" in signed_in
    assert "cart" in rootcall.investigate(config=config, namespace="shop").diagnosis.model_dump_json()

    install("acting", actions={"enabled": True, "nodes": True}, config={"remedy": {"access_review": True}})
    assert may(plane, "acting:rootcall-actions", "patch", "nodes")
    assert may(plane, "acting:rootcall-actions", "create", "subjectaccessreviews.authorization.k8s.io")


def test_with_postgresql_servers_leave_the_work_to_workers_that_scale(plane, install):
    install("scaled", **SCALED)
    started = sorted(pod["spec"]["containers"][0]["args"][:2] for pod in pods(plane, "scaled", 4))
    assert started == [["serve", "--no-worker"]] * 2 + [["worker", "--host"]] * 2
    assert not plane.items("scaled", "persistentvolumeclaims")
    (service,) = plane.items("scaled", "services")
    assert service["spec"]["selector"]["app.kubernetes.io/component"] == "server"

    install("scaled", **SCALED | {"workers": {"replicas": 2, "maxReplicas": 5}})
    (scaler,) = (one["spec"] for one in plane.items("scaled", "horizontalpodautoscalers", "apis/autoscaling/v2"))
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 5)
    assert plane.get(f"/apis/apps/v1/namespaces/scaled/deployments/{scaler['scaleTargetRef']['name']}")


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"workers": {"replicas": 1}}, "needs PostgreSQL"),
        ({"server": {"replicas": 2}}, "needs PostgreSQL"),
        ({"database": {"secret": "store"}, "workers": {"maxReplicas": 3}}, "needs workers.replicas"),
        ({"actions": {"enabled": True}, "reads": {"enabled": False}}, "needs reads.enabled"),
        ({"actions": {"namespace": ["shop"]}}, "namespace"),
        ({"actions": {"enabled": "false"}}, "boolean"),
        ({"actions": {"enabled": True, "namespaces": [""]}}, "namespaces"),
    ],
)
def test_values_that_would_not_work_or_would_grant_too_much_are_refused(values, why):
    done = helm("template", CHART, values=values, check=False)
    assert done.returncode
    assert why in done.stderr


def test_the_chart_grants_exactly_the_rules_of_the_plain_manifests():
    def roles(text, prefix):
        found = (one for one in yaml.safe_load_all(text) if one and one["kind"] == "ClusterRole")
        return {one["metadata"]["name"].removeprefix(prefix): one["rules"] for one in found}

    everything = {"actions": {"enabled": True, "nodes": True}, "config": {"remedy": {"access_review": True}}}
    rendered = helm("template", "rootcall", CHART, "-n", "own", values=everything).stdout
    plain = "---\n".join((DEPLOY / name).read_text() for name in ("read-only.yaml", "actions.yaml"))
    assert roles(rendered, "rootcall-own-") == roles(plain, "rootcall-")
