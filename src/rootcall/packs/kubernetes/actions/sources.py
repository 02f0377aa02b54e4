"""Where in Git Argo CD or Flux takes a workload from, and which of its fields a pull request can set there."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from posixpath import join, normpath

from rootcall.packs.kubernetes.actions.cluster_client import ClusterClient
from rootcall.packs.kubernetes.changes import FLUX_LABELS
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource, containers
from rootcall.packs.kubernetes.snapshot import listing
from rootcall.packs.kubernetes.source import AbsentError, ForbiddenError
from rootcall.plugin import FieldChange, GitSource


def settable(spec: Raw) -> dict[str, str | int]:
    """Return a workload's replicas, images and resources by path. A variable is left out: it may be a secret."""
    values: dict[str, str | int] = {"spec.replicas": spec["replicas"]} if "replicas" in spec else {}
    for group in ("containers", "initContainers"):
        for container in Fields(spec).each(f"template.spec.{group}"):
            path = f"spec.template.spec.{group}[name={container.text('name')}]"
            values[f"{path}.image"] = container.text("image")
            for side in ("requests", "limits"):
                amounts = container.mapping(f"resources.{side}").items()
                values |= {
                    f'{path}.resources.{side}["{name}"]' if "." in name else f"{path}.resources.{side}.{name}": amount
                    for name, amount in amounts
                }
    return values


def field_changes(old: Raw, new: Raw) -> list[FieldChange]:
    """Return the new values that turn one spec into another, or none if it takes more than that.

    A template's labels and annotations do not count, since charts and controllers write their own.
    """
    before, after = settable(old), settable(new)
    if before.keys() != after.keys() or _rest(old) != _rest(new):
        return []
    return [FieldChange(path, before[path], value) for path, value in after.items() if value != before[path]]


def _rest(spec: Raw) -> Raw:
    template = Fields(deepcopy(spec)).at("template")
    for container in containers(template):
        container.raw.update(image=None, resources=None)
    return template.at("spec").raw


async def controller_objects(cluster_client: ClusterClient, kind: str) -> list[Resource]:
    """Return every object of an add-on's kind, or none if the cluster lacks it or it may not be read."""
    for served in await cluster_client.api.add_ons():
        if served.name == kind:
            with suppress(ForbiddenError, AbsentError):
                return [Resource(raw) for raw in (await listing(cluster_client.api, served, "", keep=dict))[0]]
    return []


def argo_sources(application: Resource) -> Iterator[GitSource]:
    """Yield an Application's Git sources.

    A values file is beside its chart or, if it starts with `$name/`, in the source whose `ref` is that name.
    """
    sources = application.each("spec.sources") or [application.at("spec.source")]
    named = {f"${source.text('ref')}": source for source in sources if source.text("ref")}
    for source in sources:
        folder = source.text("path")
        files: dict[Fields, list[str]] = {}
        for file in source.texts("helm.valueFiles"):
            ref, _, rest = file.partition("/")
            if ref in named:
                files.setdefault(named[ref], []).append(normpath(rest))
            elif folder:
                files.setdefault(source, []).append(normpath(join(folder, file)).lstrip("/"))
        for holder, values in files.items():
            yield GitSource(repository=holder.text("repoURL"), branch=_argo_branch(holder), values=values)
        if folder and not files:
            where = {"repository": source.text("repoURL"), "folder": folder}
            yield GitSource(**where, branch=_argo_branch(source), recursive=source.get("directory.recurse") is True)


def _argo_branch(source: Fields) -> str | None:
    revision = source.text("targetRevision").removeprefix("refs/heads/")
    return None if revision in ("", "HEAD") else revision


async def flux_sources(cluster_client: ClusterClient, workload: Resource) -> list[GitSource]:
    """Return a workload's Git sources in Flux.

    A HelmRelease's values are in its own manifest, which a Kustomization deploys in turn.
    """
    release = await _flux_owner(cluster_client, workload, "HelmRelease")
    kustomization = await _flux_owner(cluster_client, release or workload, "Kustomization")
    if kustomization is None:
        return []
    reference = kustomization.at("spec.sourceRef")
    key = (reference.text("kind"), reference.text("namespace") or kustomization.namespace, reference.text("name"))
    return [
        GitSource(
            repository=repository.text("spec.url"),
            branch=_flux_branch(repository.at("spec.ref")),
            folder=kustomization.text("spec.path"),
            release=release.name if release else None,
        )
        for repository in await controller_objects(cluster_client, "GitRepository")
        if repository.key == key
    ]


async def _flux_owner(cluster_client: ClusterClient, managed: Resource, kind: str) -> Resource | None:
    namespace, name = (managed.labels.get(f"{FLUX_LABELS[kind]}/{part}") for part in ("namespace", "name"))
    owners = await controller_objects(cluster_client, kind) if name else []
    return next((owner for owner in owners if owner.key == (kind, namespace, name)), None)


def _flux_branch(ref: Fields) -> str:
    """Return what it follows, by Flux's order of precedence. Whatever is not a branch is refused later."""
    keys = ("commit", "name", "semver", "tag", "branch")
    return next(filter(None, map(ref.text, keys)), "master").removeprefix("refs/heads/")
