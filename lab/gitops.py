"""Stands in for Argo CD and for Flux: it applies a folder of a repository, and keeps their objects as they would."""

import time

import yaml

from lab.manifests import manifest
from lab.servers import wait_for
from rootcall.core.times import iso
from rootcall.packs.kubernetes.kinds import ADD_ONS

FOLDER = "apps/site"


def install(plane, *kinds):
    """Teaches the API server some kinds of `ADD_ONS`, with no schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in map(ADD_ONS.get, kinds):
        versions = [{"name": kind.api.partition("/")[2], "served": True, "storage": True, "schema": schema}]
        names = {"kind": kind.name, "plural": kind.plural}
        spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": versions}
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        plane.apply(header | {"metadata": {"name": f"{kind.plural}.{kind.group}"}, "spec": spec})
        wait_for(lambda kind=kind: kind.group in str(plane.get("/apis")), f"the kind {kind.name}")


class Controller:
    """Nothing happens until `sync`. `FOLDER` must hold a kustomization."""

    def __init__(self, site, repository):
        self.site, self.repository, self.history = site, repository, []
        install(site.plane, *self.kinds)

    def sync(self):
        self.repository.pull()
        commit = self.repository.git("rev-parse", "HEAD").strip()
        objects = list(yaml.safe_load_all(self.site.kubectl("kustomize", self.repository.clone / FOLDER)))
        for one in objects:
            one["metadata"] |= self.marks(one)
        self.history.append((commit, iso(time.time())))
        self.site.add(*objects, *self.own_objects(objects))
        return commit


class Argo(Controller):
    kinds = ("Application",)

    def marks(self, one):
        key = f"{self.site.namespace}:apps/{one['kind']}:{self.site.namespace}/{one['metadata']['name']}"
        return {"annotations": {"argocd.argoproj.io/tracking-id": key}}

    def own_objects(self, objects):
        source = {"repoURL": f"{self.repository.url}.git", "path": FOLDER, "targetRevision": "HEAD"}
        status = {
            "sync": {"status": "Synced", "revision": self.history[-1][0]},
            "resources": [
                {"kind": one["kind"], "namespace": self.site.namespace, "name": one["metadata"]["name"]}
                for one in objects
            ],
            "history": [{"revision": commit, "deployedAt": at, "source": source} for commit, at in self.history],
        }
        return [manifest("Application", self.site.namespace, spec={"source": source}, status=status)]


class Flux(Controller):
    kinds = ("Kustomization", "GitRepository")

    def marks(self, one):
        owner = {"name": "site", "namespace": self.site.namespace}
        return {"labels": {f"kustomize.toolkit.fluxcd.io/{key}": value for key, value in owner.items()}}

    def own_objects(self, objects):
        history = [
            {
                "firstReconciled": at,
                "lastReconciledStatus": "ReconciliationSucceeded",
                "metadata": {"revision": f"main@sha1:{commit}"},
            }
            for commit, at in reversed(self.history)
        ]
        status = {"lastAppliedRevision": history[0]["metadata"]["revision"], "history": history}
        spec = {"path": f"./{FOLDER}", "sourceRef": {"kind": "GitRepository", "name": "deploy"}}
        return [
            manifest("GitRepository", "deploy", spec={"url": self.repository.url, "ref": {"branch": "main"}}),
            manifest("Kustomization", "site", spec=spec, status=status),
        ]
