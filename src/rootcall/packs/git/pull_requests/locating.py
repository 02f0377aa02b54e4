"""Finds where in Git a workload's field is set: in a manifest, a kustomization or Helm values.

Nothing is rendered. A place counts only if it holds the value that is running now, and only if it is the only one.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isclose
from posixpath import join, normpath

from rootcall.packs.git.pull_requests.clients import Mode
from rootcall.packs.git.pull_requests.trees import Files, in_parallel
from rootcall.packs.git.pull_requests.yaml_files import Document, Step, Value, YamlFile, join_path, parse_path
from rootcall.packs.kubernetes.objects import amount
from rootcall.plugin import FieldChange, GitSource, RefusedError, Subject
from rootcall.sdk.text import listed

MOST_FILES = 100
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_LISTS = {"resources": "", "bases": "", "components": "", "patchesStrategicMerge": "", "patches": ".path"}
_IMAGE = re.compile(r"(?P<name>.+?)(?::(?P<tag>[\w][\w.-]*))?(?:@(?P<digest>\w+:\w+))?")
_REPLICAS, _IMAGE_FIELD = "spec.replicas", "].image"


@dataclass(frozen=True)
class Place:
    file: str
    document: str | None
    values: dict[str, Value]
    """What to set there, by path."""


@dataclass(frozen=True)
class _Image:
    name: str
    tag: str | None
    digest: str | None

    @classmethod
    def of(cls, reference: str | int) -> "_Image":
        match = _IMAGE.fullmatch(str(reference))
        return cls(*match.groups()) if match else cls(str(reference), None, None)


@dataclass(frozen=True)
class _Layer:
    """A document that may set a field."""

    file: str
    document: Document
    name: str | None = None
    root: str = ""
    """The path of the Helm values in it."""


async def locate(files: Files, source: GitSource, workload: Subject, fields: Sequence[FieldChange]) -> Place:
    """Return the one document in which all the fields can be changed, or raise `RefusedError` with why not."""
    folder, values = _inside("", source.folder) or "", list(source.values)
    if not values and await files.entry(join(folder, "Chart.yaml")):
        values = [join(folder, "values.yaml")]
    if values:
        layers = [_Layer(file.path, file.documents[0]) for file in await _read(files, values) if file.documents]
        options = [list(_in_values(layers, workload, field)) for field in fields]
    elif source.release:
        _, layers = await _documents(files, folder, source, Subject(kind="HelmRelease", name=source.release))
        layers.sort(key=lambda layer: not layer.document.text("spec.interval"))  # the whole object, then its patches
        options = [list(_in_values(layers, workload, field)) for field in fields]
    else:
        kustomization, layers = await _documents(files, folder, source, workload)
        options = [
            list(_in_kustomization(kustomization, workload, field)) or list(_in_manifests(layers, field))
            for field in fields
        ]
    where = f"{listed(values) or folder or 'the root'} of {files.client.name}"
    return _only([_one_place(found, field, where) for found, field in zip(options, fields, strict=True)])


async def _documents(
    files: Files, folder: str, source: GitSource, wanted: Subject
) -> tuple[YamlFile | None, list[_Layer]]:
    """Return a folder's kustomization, and the manifests and patches of one object."""
    paths, kustomization = await _manifests(files, folder, source.recursive)
    name = _unaffixed(wanted.name, kustomization)
    anywhere = not wanted.namespace or (kustomization and kustomization.documents[0].text("namespace"))
    return kustomization, [
        _Layer(file.path, document, document.name, "spec.values")
        for file in await _read(files, paths, mentioning=name)
        for document in file.documents
        if document.name == f"{wanted.kind}/{name}"
        and (anywhere or document.text("metadata.namespace") in (None, wanted.namespace))
    ]


def _one_place(places: Sequence[Place], field: FieldChange, where: str) -> Place:
    label = field.path.removeprefix("spec.template.spec.").removeprefix("spec.")
    if not places:
        cause = "it may come from a shared base, a chart's default, an override, or an edit in the cluster"
        raise RefusedError(f"nothing in {where} sets {label} to {field.old}, as it runs now; {cause}")
    if len(places) > 1:
        named = listed([f"{next(iter(place.values))} in {place.file}" for place in places])
        raise RefusedError(f"{label} could come from more than one place: {named}")
    return places[0]


def _only(places: Sequence[Place]) -> Place:
    first = places[0]
    if any((place.file, place.document) != (first.file, first.document) for place in places):
        raise RefusedError(f"the change is spread over {listed(sorted({place.file for place in places}))}")
    return Place(first.file, first.document, {path: value for place in places for path, value in place.values.items()})


async def _read(files: Files, paths: Sequence[str], mentioning: str = "") -> list[YamlFile]:
    entries = {path: entry for path in dict.fromkeys(paths) if (entry := await files.entry(path))}
    contents = await in_parallel(files.content(path, entry) for path, entry in entries.items())
    wanted = [(path, data) for path, data in zip(entries, contents, strict=True) if mentioning.encode() in data]
    return [await asyncio.to_thread(YamlFile, path, data) for path, data in wanted]


async def _manifests(files: Files, top: str, recursive: bool) -> tuple[list[str], YamlFile | None]:
    """Return the files that a folder deploys, and its kustomization.

    A base outside the folder is left out: other environments share it, and would change too.
    """
    paths: list[str] = []
    folders, outermost = [top], None
    for folder in folders:
        listing = await files.listing(folder)
        own = await _read(files, [join(folder, name) for name in _KUSTOMIZATIONS if name in listing][:1])
        if own and own[0].documents:
            outermost = own[0] if folder == top else outermost
            named = [path for item in _references(own[0].documents[0]) if (path := _inside(top, join(folder, item)))]
        else:
            named = [join(folder, name) for name in listing]
        for path in named:
            entry = await files.entry(path)
            if entry and entry.mode == Mode.FOLDER and (own or recursive) and path not in folders:
                folders.append(path)
            elif entry and entry.mode in (Mode.FILE, Mode.EXECUTABLE) and path.endswith((".yaml", ".yml", ".json")):
                paths.append(path)
        if len(paths) > MOST_FILES:
            raise RefusedError(f"{top or 'the root'} of {files.client.name} has more than {MOST_FILES} manifests")
    return paths, outermost


def _references(kustomization: Document) -> Iterator[str]:
    for key, field in _LISTS.items():
        for position in range(kustomization.count(key)):
            if item := kustomization.text(f"{key}[{position}]{field}"):
                yield item


def _inside(folder: str, path: str) -> str | None:
    """Return a path without its dots, or None if it is not within the folder."""
    path = normpath(path.strip("/") or ".")
    return (
        path
        if f"/{path}".startswith(f"/{folder}/" if folder else "/") and path.split("/")[0] not in (".", "..")
        else None
    )


def _unaffixed(name: str, kustomization: YamlFile | None) -> str:
    if kustomization is None:
        return name
    own = kustomization.documents[0]
    return name.removeprefix(own.text("namePrefix") or "").removesuffix(own.text("nameSuffix") or "")


def _holds(text: str | None, field: FieldChange) -> bool:
    """Whether text is a field's running value. The cluster rewrites quantities: 0.5 as 500m, and 1024Mi as 1Gi."""
    if text and ".resources." in field.path and amount(text):
        return isclose(amount(text), amount(str(field.old)))
    return text == str(field.old)


def _in_manifests(layers: Sequence[_Layer], field: FieldChange) -> Iterator[Place]:
    for layer in layers:
        if _holds(layer.document.text(field.path), field):
            yield Place(layer.file, layer.name, {field.path: field.new})


def _in_kustomization(kustomization: YamlFile | None, workload: Subject, field: FieldChange) -> Iterator[Place]:
    """Yield where a kustomization's `images` or `replicas` set a field. They override any manifest or patch."""
    if kustomization is None:
        return
    own, count = kustomization.documents[0], f"replicas[name={_unaffixed(workload.name, kustomization)}].count"
    if field.path == _REPLICAS and _holds(own.text(count), field):
        yield Place(kustomization.path, None, {count: field.new})
    old, new = _Image.of(field.old), _Image.of(field.new)
    for position in range(own.count("images") if field.path.endswith(_IMAGE_FIELD) else 0):
        name = own.text(f"images[{position}].name")
        entry = f"images[name={name}]"
        if (own.text(f"{entry}.newName") or name) != old.name:
            continue
        parts = {"newName": (old.name, new.name), "newTag": (old.tag, new.tag), "digest": (old.digest, new.digest)}
        changed = {f"{entry}.{key}": pair for key, pair in parts.items() if pair[0] != pair[1]}
        if all(was and wanted and own.text(path) == was for path, (was, wanted) in changed.items()):
            yield Place(kustomization.path, None, {path: str(wanted) for path, (_, wanted) in changed.items()})
        elif any(own.text(path) for path in changed):
            raise RefusedError(f"{entry} in {kustomization.path} cannot be turned from {field.old} into {field.new}")


def _in_values(layers: Sequence[_Layer], workload: Subject, field: FieldChange) -> Iterator[Place]:
    """Yield where Helm values set a field, by the names that charts usually use. Later layers override earlier ones."""
    values: dict[str, str] = {}
    setters: dict[str, _Layer] = {}
    for layer in layers:
        own = layer.document.scalars(layer.root)
        values |= own
        setters |= dict.fromkeys(own, layer)
    for path, layer in setters.items():
        keys = parse_path(path.removeprefix(layer.root).removeprefix("."))
        ours = partial(_is_ours, keys, workload, field)
        new: Value | None
        if field.path.endswith(_IMAGE_FIELD):
            new = _image_value(values, path, field, ours("image", "tag"))
        elif field.path == _REPLICAS:
            new = field.new if _holds(values[path], field) and (ours("replicaCount") or ours("replicas")) else None
        else:
            new = field.new if _holds(values[path], field) and ours(*parse_path(field.path)[-3:]) else None
        if new is not None:
            yield Place(layer.file, layer.name, {path: new})


def _image_value(values: dict[str, str], path: str, field: FieldChange, our_tag: bool) -> Value | None:
    """Return what to set at a path that holds the running image, or its tag.

    A tag is ours by the repository beside it or, if that is left to the chart's default, by where it stands.
    """
    if values[path] == field.old:
        return field.new
    old, new = _Image.of(field.old), _Image.of(field.new)
    parent, _, key = path.rpartition(".")
    if key != "tag" or values[path] != old.tag or old.name != new.name or old.digest or new.digest:
        return None
    names = [values[beside] for other in ("repository", "name") if (beside := join_path(parent, other)) in values]
    ours = any(f"/{old.name}".endswith(f"/{name}") for name in names) if names else our_tag
    return new.tag if ours else None


def _is_ours(keys: Sequence[Step], workload: Subject, field: FieldChange, *ending: Step) -> bool:
    """Whether a value's keys end so, at the top or under keys that name the workload or the field's container."""
    owners, own = keys[: -len(ending)], tuple(keys[-len(ending) :])
    containers = [step[1] for step in parse_path(field.path) if isinstance(step, tuple)]
    return own == ending and all(f"-{key}-".lower() in f"-{workload.name}-" or key in containers for key in owners)
