"""What is dropped from an object as soon as it is read: secret values, and bulk that says nothing."""

import json
import re
from typing import Any

from rootcall.packs.kubernetes.history import departures
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource, is_ready, restarts
from rootcall.plugin import redacted

LONGEST_CONFIG = 32_000  # characters of one ConfigMap value; dashboards and certificates run to megabytes
LONGEST_ANNOTATION = 1000  # longer ones are tools' copies of the whole object, env values and all
APPLIED_REPLICAS = "rootcall/applied-replicas"  # all that is kept of such a copy, for a workload that has none now
DRIFT = "rootcall/differs-from-applied"  # all that is kept of it for the kinds below
MOST_DRIFTS = 3
_EDITABLE = ("Service", "Ingress", "HTTPRoute", "NetworkPolicy", "ConfigMap")
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_REPLICAS = re.compile(r'"replicas":([1-9]\d{0,4})\b')
_COPIES = re.compile(r"last-applied|original|objectset\.rio\.cattle\.io/applied")
_NAMES = ("name", "namespace", "ownerReferences")
_EVENT_FIELDS = {
    "note": "message",
    "regarding": "involvedObject",
    "deprecatedCount": "count",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
}


def trimmed(raw: Raw) -> Raw:
    """Return an object without its secret values and bulk. `raw` may be changed in place."""
    resource = Resource(raw)
    if resource.kind == "Secret":
        # Only a recording has these times, since a live cluster is asked for nothing but names.
        names = _only(resource.at("metadata"), "name", "namespace", "creationTimestamp")
        names |= {"managedFields": [_only(resource.last_edit, "manager", "time")]} if resource.last_edit else {}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": names, "type": resource.text("type")}
    metadata, edit = resource.at("metadata").raw, resource.last_edit
    for key in ("managedFields", "resourceVersion", "selfLink", "generateName"):
        metadata.pop(key, None)
    if edit and resource.kind not in ("Pod", "Event"):
        metadata["managedFields"] = [{"manager": edit.text("manager"), "time": edit.text("time")}]
    if annotations := resource.mapping("metadata.annotations"):
        metadata["annotations"] = {
            key: text
            for key, text in annotations.items()
            if len(text) <= LONGEST_ANNOTATION and not _COPIES.search(key)
        }
        if resource.get("spec.replicas") == 0 and (applied := _REPLICAS.search(annotations.get(_APPLIED, ""))):
            metadata["annotations"][APPLIED_REPLICAS] = applied[1]
        if resource.kind in _EDITABLE and (drift := _drift(resource, annotations.get(_APPLIED, ""))):
            metadata["annotations"][DRIFT] = drift
    if resource.kind == "Event":
        return {_EVENT_FIELDS.get(key, key): value for key, value in raw.items() if value is not None}
    if resource.kind == "ConfigMap":
        raw["data"] = dict.fromkeys(resource.at("binaryData").raw, "(binary)") | {
            key: text if len(text) <= LONGEST_CONFIG else text[:LONGEST_CONFIG].rpartition("\n")[0] + "\n(cut)"
            for key, text in resource.mapping("data").items()
        }
        raw.pop("binaryData", None)
    elif resource.kind == "Node":
        resource.at("status").raw.pop("images", None)
    return raw


def _drift(resource: Resource, applied: str) -> str:
    """Describe how an object differs from what was last applied.

    Of a ConfigMap, only the names of the keys are kept.
    """
    try:
        was = Fields(json.loads(applied))
    except (ValueError, RecursionError):
        return ""
    if resource.kind == "ConfigMap":
        now = resource.mapping("data")
        changed = (key for key, text in was.mapping("data").items() if now.get(key) != text)
        found = [f"{key} {'changed' if key in now else 'removed'}" for key in changed]
    else:
        found = departures(was.at("spec"), resource.at("spec"))
    return "; ".join(found[:MOST_DRIFTS])


def redacted_object(raw: Raw) -> Raw:
    """Return a copy that is safe to summarise, compare and cut. The names by which it is found again are kept, and
    left to the gateway."""
    clean = redacted(raw)
    clean["metadata"] = Fields(clean).at("metadata").raw | _only(Fields(raw).at("metadata"), *_NAMES)
    return clean


class Thinner:
    """Shrinks a list of pods. One healthy pod of each owner is kept whole, and its twins keep only a few fields."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str, str]] = set()

    def __call__(self, raw: Raw) -> Raw:
        pod = Resource(raw)
        if pod.kind != "Pod" or not (owner := pod.owner) or not is_ready(pod) or restarts(pod):
            return raw
        if pod.get("metadata.deletionTimestamp"):
            return raw
        if owner not in self._seen:
            self._seen.add(owner)
            return raw
        metadata = _only(pod.at("metadata"), "name", "namespace", "labels", "creationTimestamp")
        return {
            "kind": "Pod",
            "metadata": metadata | {"ownerReferences": [{"kind": owner[0], "name": owner[2]}]},
            "spec": _only(pod.at("spec"), "nodeName"),
            "status": _only(pod.at("status"), "phase", "podIP"),
        }


def _only(fields: Fields, *keys: str) -> dict[str, Any]:
    return {key: fields.raw[key] for key in keys if key in fields.raw}
