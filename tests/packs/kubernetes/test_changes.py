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
        "Deployment api rolled out revision 2 (containers[main].image: example.test/api:0 -> example.test/api:1); "
        "Argo CD synced store to 9f1c2ab.",
        "Deployment web rolled out revision 2 (containers[main].image: example.test/web:0 -> example.test/web:1); "
        "Flux applied Kustomization apps at main@sha1:77aa.",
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


@pytest.mark.parametrize(("worker", "blamed"), [(crashing(), ["flags"]), (None, ["api"])], ids=["both", "one"])
def test_a_shared_config_map_is_the_one_cause_if_several_of_its_users_break(worker, blamed):
    edited = {"creationTimestamp": ago(300), "managedFields": [{"manager": "kubectl-edit", "time": ago(110)}]}
    uses = {"envFrom": [{"configMapRef": {"name": "flags"}}]}
    api, worker = (
        run(deployment("api", **uses), crashing(), age=100),
        run(deployment("worker", **uses), worker, age=100),
    )
    report = investigated([*api, *worker, manifest("ConfigMap", "flags", edited)])
    assert [fault.component for fault in report.diagnosis.faults] == blamed
    assert "ConfigMap flags was edited by kubectl-edit" in said(report)
    assert not report.diagnosis.hypotheses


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


OLD, NEW = "1a" * 20, "2b" * 20
RANGE = ("kind", "previous_version", "version", "repository", "previous_commit", "commit")


def only_change(*objects):
    (change,) = investigated(list(objects), namespace="shop").changes
    return change


def range_of(change):
    return tuple(getattr(change, name) for name in RANGE)


def with_templates(old_image, new_image, old_annotations=None, new_annotations=None):
    objects = rolled("api")
    for holder, image, annotations in zip(
        objects[1:3], (old_image, new_image), (old_annotations, new_annotations), strict=True
    ):
        holder["spec"] = deployment("api", image=image)["spec"]
        holder["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    return objects


def oci(commit):
    return {"org.opencontainers.image.revision": commit, "org.opencontainers.image.source": "https://git.test/a/api"}


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        (
            ("r.test:5000/api:1.4", "r.test:5000/api:1.5@sha256:" + "e1" * 32),
            ("deploy", "1.4", "1.5", None, None, None),
        ),
        (("api:main-1a1a1a1", "api:main-2b2b2b2"), ("deploy", "main-1a1a1a1", "main-2b2b2b2", None, OLD[:7], NEW[:7])),
        (("api:20260301", "api:20260302"), ("deploy", "20260301", "20260302", None, None, None)),
        (("api:1", "api:2", oci(OLD), oci(NEW)), ("deploy", "1", "2", "https://git.test/a/api", OLD, NEW)),
        (("api", "api", oci(OLD), oci(NEW)), ("deploy", None, None, "https://git.test/a/api", OLD, NEW)),
        (("api:1", "api:1", {}, {"kubectl.kubernetes.io/restartedAt": ago(100)}), ("restart", *[None] * 5)),
        (("api:1", "api:1", {"checksum/config": "a"}, {"checksum/config": "b"}), ("config", *[None] * 5)),
    ],
    ids=["tags", "commits as tags", "dates as tags", "OCI", "OCI alone", "restart", "config"],
)
def test_a_rollout_says_what_it_brought(templates, expected):
    assert range_of(only_change(*with_templates(*templates))) == expected


def test_argos_history_gives_the_range_of_the_source_that_moved():
    sources = [{"repoURL": "https://charts.test", "chart": "api"}, {"repoURL": "https://git.test/a/manifests"}]
    history = [
        {"revisions": ["1.0.0", commit], "sources": sources, "deployedAt": ago(age), "initiatedBy": {"username": "ana"}}
        for commit, age in ((OLD, DAYS), (NEW, 105))
    ]
    status = {"resources": [{"kind": "Deployment", "namespace": "shop", "name": "api"}], "history": history}
    change = only_change(*rolled("api"), manifest("Application", "store", {"namespace": "argocd"}, status=status))
    assert (*range_of(change), change.author) == ("deploy", "0", "1", sources[1]["repoURL"], OLD, NEW, "ana")


def test_flux_gives_the_range_and_its_source_gives_the_repository():
    history = [
        {"firstReconciled": ago(age), "metadata": {"revision": f"main@sha1:{commit}"}}
        for commit, age in ((NEW, 105), (OLD, DAYS))
    ]
    home, reference = {"namespace": "flux-system"}, {"sourceRef": {"kind": "GitRepository", "name": "fleet"}}
    status = {"lastAppliedRevision": f"main@sha1:{NEW}", "history": history}
    source = manifest("GitRepository", "fleet", home, spec={"url": "ssh://git@git.test/a/fleet"})
    api = with_templates("api:1", "api:1", {"limit": "9"}, {"limit": "1"})
    api[0]["metadata"]["labels"] = {
        "kustomize.toolkit.fluxcd.io/name": "apps",
        "kustomize.toolkit.fluxcd.io/namespace": "flux-system",
    }
    change = only_change(*api, source, manifest("Kustomization", "apps", home, spec=reference, status=status))
    assert range_of(change) == ("config", None, None, "ssh://git@git.test/a/fleet", OLD, NEW)


def test_a_helm_revision_is_read_from_names_and_is_put_down_to_what_it_rolled_out():
    api, web = rolled("api"), run(deployment("web"))
    for workload in (api[0], web[0]):
        workload["metadata"] |= {
            "annotations": {"meta.helm.sh/release-name": "store"},
            "labels": {"helm.sh/chart": "store-2.1.0"},
            "managedFields": [{"manager": "helm", "time": ago(101)}],
        }
    secrets = [
        manifest(
            "Secret", f"sh.helm.release.v1.store.v{number}", {"creationTimestamp": ago(age)}, data={"release": "x"}
        )
        for number, age in ((9, DAYS), (10, 102))
    ]
    change = only_change(*api, *web, *secrets)
    assert (change.subject.name, change.kind) == ("api", "deploy")
    assert change.observation.text.endswith("; Helm upgraded store to its revision 10 (chart store-2.1.0).")
    assert only_change(*api, *web).observation.text.endswith("; Helm upgraded store (chart store-2.1.0).")
