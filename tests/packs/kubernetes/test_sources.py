import pytest

from lab.manifests import deployment, manifest
from rootcall.packs.kubernetes.actions import sources
from rootcall.packs.kubernetes.actions.sources import argo_sources, field_changes, flux_sources
from rootcall.packs.kubernetes.objects import Resource
from rootcall.plugin import FieldChange, GitSource

URL = "git@example.test:acme/deploy.git"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"source": {"repoURL": URL, "path": "web", "targetRevision": "HEAD"}},
            [{"folder": "web", "recursive": False}],
        ),
        (
            {
                "source": {
                    "repoURL": URL,
                    "path": "charts/web",
                    "helm": {"valueFiles": ["a.yaml", "../b.yaml", "/c.yaml"]},
                }
            },
            [{"values": ["charts/web/a.yaml", "charts/b.yaml", "c.yaml"]}],
        ),
        (
            {
                "sources": [
                    {"repoURL": "charts.example.test", "chart": "web", "helm": {"valueFiles": ["a.yaml", "$v/b.yaml"]}},
                    {"repoURL": URL, "ref": "v", "targetRevision": "refs/heads/prod"},
                ]
            },
            [{"values": ["b.yaml"], "branch": "prod"}],
        ),
        ({"source": {"repoURL": "charts.example.test", "chart": "web"}}, []),
    ],
)
def test_an_applications_sources(spec, expected):
    found = argo_sources(Resource(manifest("Application", "web", spec=spec)))
    assert list(found) == [GitSource(repository=URL, **fields) for fields in expected]


@pytest.mark.anyio
async def test_a_helm_release_is_followed_to_the_repository_that_holds_it(monkeypatch):
    def owned(tool, name):
        labels = {f"{tool}.toolkit.fluxcd.io/name": name, f"{tool}.toolkit.fluxcd.io/namespace": "flux"}
        return {"namespace": "flux", "labels": labels}

    reference = {"kind": "GitRepository", "name": "deploy"}
    objects = [
        manifest("HelmRelease", "shop", owned("kustomize", "apps")),
        manifest("Kustomization", "apps", {"namespace": "flux"}, spec={"path": "./apps", "sourceRef": reference}),
        manifest("GitRepository", "deploy", {"namespace": "other"}, spec={"url": "https://example.test/a/namesake"}),
        manifest(
            "GitRepository", "deploy", {"namespace": "flux"}, spec={"url": URL, "ref": {"branch": "a", "tag": "v1"}}
        ),
    ]

    async def listed(reach, kind):
        return [Resource(raw) for raw in objects if raw["kind"] == kind]

    monkeypatch.setattr(sources, "controller_objects", listed)
    found = await flux_sources(None, Resource(manifest("Deployment", "web", owned("helm", "shop"))))
    assert found == [GitSource(repository=URL, branch="v1", folder="./apps", release="shop")]


def test_a_change_is_handed_over_only_if_new_values_make_all_of_it():
    old, new = deployment("web")["spec"], deployment("web", image="web:2")["spec"]
    new["template"]["metadata"]["annotations"] = {"checksum": "0f"}
    path = "spec.template.spec.containers[name=main].image"
    assert field_changes(old, new) == [FieldChange(path, "example.test/web:1", "web:2")]
    for more in ({"env": {"KEY": "secret"}}, {"resources": {"limits": {"cpu": "1"}}}):
        assert field_changes(old, deployment("web", image="web:2", **more)["spec"]) == []
