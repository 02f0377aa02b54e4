"""Pod templates that were read whole: how to compare two, and how to show the difference without a secret."""

import hashlib
import json
from copy import deepcopy
from typing import Any

from rootcall.packs.kubernetes.history import Revision
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource, containers
from rootcall.plugin import redacted

_MERGED_BY_NAME = ("containers", "initContainers", "env", "volumes", "imagePullSecrets")


def bare(template: Fields) -> Raw:
    """Return a copy of a template without what a controller adds when it keeps it as a revision."""
    copy = Fields(deepcopy(template.raw))
    copy.raw.pop("$patch", None)
    copy.at("metadata").raw.pop("creationTimestamp", None)
    copy.at("metadata.labels").raw.pop("pod-template-hash", None)
    return copy.raw


def fingerprint(template: Fields) -> str:
    return hashlib.sha256(json.dumps(bare(template), sort_keys=True).encode()).hexdigest()[:16]


def masked(old: Revision, new: Revision) -> tuple[Revision, Revision]:
    """Return copies that are safe to show. Any value may be a secret, so each is replaced by its revision number."""
    copies = [
        Revision(
            revision.number, Resource({"kind": "ReplicaSet", "spec": {"template": redacted(bare(revision.template))}})
        )
        for revision in (old, new)
    ]
    settings = [_settings(revision) for revision in copies]
    same = {key for key, fields in settings[0].items() if key in settings[1] and fields.raw == settings[1][key].raw}
    for revision, own in zip(copies, settings, strict=True):
        for key, setting in own.items():
            setting.raw["value"] = "(unchanged)" if key in same else f"(as in revision {revision.number})"
    return copies[0], copies[1]


def _settings(revision: Revision) -> dict[tuple[str, str, str], Fields]:
    places = ("env", *(f"{probe}Probe.httpGet.httpHeaders" for probe in ("liveness", "readiness", "startup")))
    return {
        (container.text("name"), place, fields.text("name")): fields
        for container in containers(revision.template)
        for place in places
        for fields in container.each(place)
        if "value" in fields.raw
    }


def merge_patch(old: Any, new: Any, key: str = "") -> Any:
    """Return the strategic merge patch that turns `old` into `new`."""
    if isinstance(old, dict) and isinstance(new, dict):
        changed = (name for name in old | new if old.get(name) != new.get(name))
        return {name: merge_patch(old.get(name), new.get(name), name) for name in changed}
    if isinstance(old, list) and isinstance(new, list) and key in _MERGED_BY_NAME:
        before, after = ({item.get("name"): item for item in items} for items in (old, new))
        return [
            {"name": name} | (merge_patch(before.get(name), after[name]) if name in after else {"$patch": "delete"})
            for name in before | after
            if before.get(name) != after.get(name)
        ]
    if isinstance(old, list) and isinstance(new, list) and key in ("ports", "volumeMounts"):
        return [*new, {"$patch": "replace"}]
    return new
