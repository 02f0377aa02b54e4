import json

import pytest

from rootcall.plugin import FieldChange, GitSource, Handover, Plan, RefusedError, Subject

pytestmark = pytest.mark.anyio

CONTAINER = "spec.template.spec.containers[name=main]"
IMAGE = FieldChange(f"{CONTAINER}.image", "example.test/shop/web:1.10", "example.test/shop/web:1.9")
MEMORY = FieldChange(f"{CONTAINER}.resources.limits.memory", "1Gi", "2Gi")
REPLICAS = FieldChange("spec.replicas", 0, 3)


def workload(name="web", namespace=None, replicas=None, **container):
    spec = {"template": {"spec": {"containers": [{"name": "main"} | container]}}}
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return json.dumps(
        {
            "kind": "Deployment",
            "metadata": metadata,
            "spec": spec | ({} if replicas is None else {"replicas": replicas}),
        }
    )


def limited(memory):
    return workload(resources={"limits": {"memory": memory}})


def release(values, **spec):
    return json.dumps({"kind": "HelmRelease", "metadata": {"name": "shop"}, "spec": spec | {"values": values}})


async def offered(bench, files, fields, name="web", **source):
    bench.repository.commit("Begin", files)
    plan = Plan(
        targets=[Subject(kind="Deployment", namespace="shop", name=name)], preview="", connection="", success=""
    )
    handover = Handover(plan=plan, fields=fields, sources=[GitSource(repository=f"{bench.url}.git", **source)])
    offer = await bench.pack.actions[0].offer_fix(None, handover)
    await bench.pack.actions[0].plan(bench.pack.actions[0].bind(offer))  # what is offered can be set
    return offer["file"], offer["values"]


FOUND = {
    "a manifest, and not its namesakes": (
        {
            "prod/apps/all.yaml": "\n---\n".join(
                [workload("other", image=IMAGE.old), workload(image=IMAGE.old, replicas=0)]
            ),
            "prod/elsewhere.yaml": workload(namespace="staging", image=IMAGE.old),
            "staging/web.yaml": workload(image=IMAGE.old),
        },
        [IMAGE, REPLICAS],
        {"folder": "./prod/"},
        ("prod/apps/all.yaml", {IMAGE.path: IMAGE.new, "spec.replicas": 3}),
    ),
    "a kustomization's image and replicas, over the manifest's": (
        {
            "kustomization.yaml": "namePrefix: prod-\nresources: [web.yaml]\nreplicas: [{name: web, count: 0}]\n"
            "images:\n- {name: db, newTag: '1.10'}\n- {name: app, newName: example.test/shop/web, newTag: '1.10'}\n",
            "web.yaml": workload(image="app", replicas=0),
        },
        [IMAGE, REPLICAS],
        {"name": "prod-web"},
        ("kustomization.yaml", {"images[name=app].newTag": "1.9", "replicas[name=web].count": 3}),
    ),
    "the patch that holds what runs, however it is spelt": (
        {
            "prod/kustomization.yaml": "resources: [base]\npatches: [{path: small.yaml}]",
            "prod/base/kustomization.yaml": "resources: [web.yaml]",
            "prod/base/web.yaml": limited("4Gi"),
            "prod/small.yaml": limited("1024Mi"),
            "prod/unused.yaml": limited("1Gi"),
        },
        [MEMORY],
        {"folder": "prod"},
        ("prod/small.yaml", {MEMORY.path: "2Gi"}),
    ),
    "a chart's own values": (
        {
            "chart/Chart.yaml": "name: web",
            "chart/values.yaml": "image: {repository: shop/web, tag: '1.10'}\nreplicaCount: 0\n"
            "cache: {image: {repository: redis, tag: '1.10'}, replicaCount: 0, resources: {limits: {memory: 1Gi}}}\n"
            "web: {resources: {limits: {memory: 1Gi}, requests: {memory: 1Gi}}}",
        },
        [IMAGE, REPLICAS, MEMORY],
        {"folder": "chart"},
        ("chart/values.yaml", {"image.tag": "1.9", "replicaCount": 3, "web.resources.limits.memory": "2Gi"}),
    ),
    "the last values file that sets it": (
        {"all.yaml": "image: {tag: '1.10'}", "prod.yaml": "image: {tag: '1.10'}\ndb: {image: {tag: '1.10'}}"},
        [IMAGE],
        {"values": ["all.yaml", "prod.yaml"]},
        ("prod.yaml", {"image.tag": "1.9"}),
    ),
    "a HelmRelease's patch": (
        {"a.yaml": release({"image": IMAGE.old}), "b.yaml": release({"image": "other:1"}, interval="5m")},
        [IMAGE],
        {"release": "shop"},
        ("a.yaml", {"spec.values.image": IMAGE.new}),
    ),
}
NOT_FOUND = {
    "a base that others share": (
        {"prod/kustomization.yaml": "resources: [../base]", "base/web.yaml": limited("1Gi")},
        [MEMORY],
        {"folder": "prod"},
        r"nothing in prod of acme/deploy sets containers\[name=main\].resources.limits.memory to 1Gi",
    ),
    "an edit in the cluster": ({"web.yaml": limited("2Gi")}, [MEMORY], {}, "nothing in the root"),
    "a subfolder that is not deployed": ({"old/web.yaml": limited("1Gi")}, [MEMORY], {"recursive": False}, "nothing"),
    "an overridden value": (
        {"a.yaml": "replicas: 0", "b.yaml": "replicas: 1"},
        [REPLICAS],
        {"values": ["a.yaml", "b.yaml"]},
        "nothing",
    ),
    "two places": ({"a.yaml": limited("1Gi"), "b.yaml": limited("1Gi")}, [MEMORY], {}, "more than one place"),
    "two files": (
        {"a.yaml": limited("1Gi"), "b.yaml": workload(replicas=0)},
        [MEMORY, REPLICAS],
        {},
        "spread over a.yaml and b.yaml",
    ),
    "a tag": ({"a.yaml": limited("1Gi")}, [MEMORY], {"branch": "v1.2.0"}, "v1.2.0 is not a branch"),
}


@pytest.mark.parametrize("name", FOUND)
async def test_a_field_is_found_where_it_is_set(bench, name):
    files, fields, source, place = FOUND[name]
    assert await offered(bench, files, fields, **source) == place


@pytest.mark.parametrize("name", NOT_FOUND)
async def test_nothing_is_guessed(bench, name):
    files, fields, source, reason = NOT_FOUND[name]
    with pytest.raises(RefusedError, match=reason):
        await offered(bench, files, fields, **source)
