import copy

import pytest

from lab.manifests import deployment, inside, manifest
from tests.packs.kubernetes.recorded import DAYS, NOW, ago, crashing, event, investigated, run, said


def rolled(name, status=None):
    deployed, old, pod = run(deployment(name), status, age=100)
    new = copy.deepcopy(old)
    old["metadata"] |= {"name": f"{name}-old", "creationTimestamp": ago(DAYS)}
    old["spec"] = deployment(name, 0, image=f"example.test/{name}:0")["spec"]
    new["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "2"}
    return [deployed, old, new, pod]


def test_changes_share_a_timeline_but_only_those_of_the_broken_workload_are_evidence():
    resources = [{"kind": "Deployment", "namespace": "shop", "name": "api"}]
    status = {"resources": resources, "history": [{"revision": "9f1c2ab", "deployedAt": ago(105)}]}
    argo = manifest("Application", "store", {"namespace": "argocd"}, status=status)
    status = {
        "lastAppliedRevision": "main@sha1:77aa",
        "conditions": [{"type": "Ready", "lastTransitionTime": ago(110)}],
    }
    flux = manifest("Kustomization", "apps", {"namespace": "flux-system"}, status=status)
    web = rolled("web")
    web[0]["metadata"]["labels"] = {
        f"kustomize.toolkit.fluxcd.io/{key}": flux["metadata"][key] for key in ("name", "namespace")
    }
    cordon = event("n2", "NodeNotSchedulable", "cordoned", kind="Node", level="Normal")
    report = investigated([*rolled("api", crashing()), *web, argo, flux, cordon], namespace="shop")
    assert [change.observation.text for change in report.changes] == [
        "Flux applied Kustomization apps at main@sha1:77aa.",
        "Argo CD synced store to 9f1c2ab.",
        "Deployment api rolled out revision 2 (containers[main].image: example.test/api:0 -> example.test/api:1).",
        "Deployment web rolled out revision 2 (containers[main].image: example.test/web:0 -> example.test/web:1).",
        "Node n2 reported NodeNotSchedulable.",
    ]
    assert report.diagnosis.component == "api"
    assert "9f1c2ab" in said(report) or "api:0 ->" in said(report)
    assert "web" not in said(report)


def test_a_config_edit_is_put_down_to_the_workloads_that_use_it():
    edited = {"creationTimestamp": ago(300), "managedFields": [{"manager": "kubectl-edit", "time": ago(110)}]}
    api = run(deployment("api", envFrom=[{"configMapRef": {"name": "flags"}}]), crashing(), age=100)
    report = investigated([*api, manifest("ConfigMap", "flags", edited), manifest("ConfigMap", "lock", edited)])
    assert [change.subject.name for change in report.changes] == ["api"]
    assert "ConfigMap flags was edited by kubectl-edit" in said(report)


def test_a_rollout_of_a_namesake_in_another_namespace_is_not_evidence():
    elsewhere = inside("staging", rolled("api"))
    report = investigated([*run(deployment("api"), crashing(), age=100), *elsewhere])
    assert said(report).startswith("In shop: ")
    assert "rolled out" not in said(report)
    assert "In staging: Deployment api rolled out" in report.changes[0].observation.text


@pytest.mark.parametrize("sign", ["event", "pod"])
def test_a_rollback_is_dated_when_it_was_made_and_not_when_its_replica_set_was(sign):
    deployed, bad, good, pod = rolled("api")
    bad["metadata"] |= {"creationTimestamp": ago(2400), "annotations": {"deployment.kubernetes.io/revision": "2"}}
    good["metadata"] |= {"creationTimestamp": ago(DAYS), "annotations": {"deployment.kubernetes.io/revision": "3"}}
    deployed["metadata"]["creationTimestamp"] = ago(DAYS)
    pod["metadata"]["creationTimestamp"] = ago(700 if sign == "pod" else 50)
    scalings = [
        event(
            "api", "ScalingReplicaSet", f"Scaled up replica set api-5d8f7b9c6d {how}", 1, seen, "Deployment", "Normal"
        )
        for how, seen in (("from 0 to 1", 700), ("from 1 to 2", 60))
    ]
    report = investigated([deployed, bad, good, pod, *(scalings if sign == "event" else ())])
    (back,) = (change for change in report.changes if "went back to revision 3" in change.observation.text)
    assert back.time == NOW - 700
