"""What a model is shown of an object, a listing or a snapshot."""

import re
from collections import Counter, defaultdict
from typing import Any

from rootcall.packs.kubernetes.defaults import without_defaults
from rootcall.packs.kubernetes.objects import Resource, inline
from rootcall.packs.kubernetes.summaries import is_as_expected, summary, trouble
from rootcall.sdk.text import listed, plural, shortened
from rootcall.sdk.times import iso

DIGEST_CHARACTERS = 3600
HEALTHY_SHOWN = 15
NORMAL_SHOWN = 6  # events, where there are warnings
_EVENT = re.compile(r"\d\d:\d\d:\d\d (\w+ \S+) x\d+ (\S+): (.*)")
_METADATA = ("deletionTimestamp", "deletionGracePeriodSeconds", "finalizers", "generation", "labels", "annotations")


def get_digest(data: Any) -> str:
    return _object_digest(data) if isinstance(data, dict) else _listing_digest(data)


def snapshot_digest(data: Any) -> str:
    objects = list(map(Resource, data["objects"]))
    counts = ", ".join(
        plural(count, kind) for kind, count in Counter(resource.kind for resource in objects).most_common()
    )
    unwell = [resource for resource in objects if resource.kind not in ("Event", "ReplicaSet") and trouble(resource)]
    lines = [f"{resource.kind} {shortened(summary(resource, data['time']), 200)}" for resource in unwell[:10]]
    return "\n".join([f"At {iso(data['time'])}: {counts or 'nothing'}. {len(unwell)} look unhealthy.", *lines])


def _object_digest(data: dict[str, Any]) -> str:
    parts = [f"{key}: {inline(value)}" for key, value in _chosen(Resource(data["object"])).items() if value]
    head = [data["summary"], *(shortened(line, 400) for line in _merged(data["events"])[:6])]
    # What a short part does not need goes to the longer ones.
    room, most = DIGEST_CHARACTERS - sum(map(len, head)), 0
    for place, length in enumerate(sorted(map(len, parts))):
        most = max(min(length, room // (len(parts) - place)), 200)
        room -= min(length, most)
    cut = "; evidence_read, with search, finds what is cut off" if any(len(part) > most for part in parts) else ""
    return "\n".join([*head, *(shortened(part, most) for part in parts), f"(defaults are left out{cut})"])


def _chosen(resource: Resource) -> dict[str, Any]:
    """Return what is worth reading of an object. Each of its first few fields has a line that nothing crowds out."""
    metadata = {key: resource.at("metadata").raw.get(key) for key in _METADATA}
    owner = {"owner": f"{resource.owner[0]}/{resource.owner[2]}"} if resource.owner else {}
    rest = {key: value for key, value in resource.raw.items() if key not in ("apiVersion", "kind", "metadata")}
    if conditions := resource.each("status.conditions"):
        brief = [
            f"{condition.text('type')}={condition.text('status')}" if is_as_expected(condition) else condition.raw
            for condition in conditions
        ]
        rest["status"] = rest["status"] | {"conditions": brief}
    chosen: dict[str, Any] = without_defaults(metadata | owner | rest)
    return chosen


def _listing_digest(data: list[str]) -> str:
    lines = _merged(data)
    marked = sum(" !" in line for line in lines)
    most = marked + 1 if marked and len(lines) > HEALTHY_SHOWN and re.match(r"\d+ \w+; ", lines[0]) else len(lines)
    if warnings := sum(bool(_EVENT.match(line)) and " Normal " not in line[:16] for line in lines):
        most = 1 + warnings + NORMAL_SHOWN
    shown: list[str] = []
    for line in lines[:most]:
        if sum(map(len, shown)) > DIGEST_CHARACTERS:
            break
        shown.append(shortened(line, 400))
    rest = len(lines) - len(shown)
    return "\n".join(shown + ([f"({rest} more lines; evidence_read has them)"] if rest else []))


def _merged(lines: list[str]) -> list[str]:
    """Merge events that differ only in names and numbers, so that many of one kind do not hide a rare one."""
    alike: dict[object, list[str]] = defaultdict(list)
    for place, line in enumerate(lines):
        event = _EVENT.fullmatch(line)
        alike[(event[1], _wording(event[3])) if event else place].append(line)
    merged = []
    for group in alike.values():
        about = list(dict.fromkeys(event[2] for line in group if (event := _EVENT.fullmatch(line))))[1:]
        rest = f" (and {len(group) - 1} alike" + (f", also of {listed(about, 2)}" if about else "") + ")"
        merged.append(shortened(group[0], 400 - len(rest)) + rest if group[1:] else group[0])
    return merged


def _wording(message: str) -> tuple[str, ...]:
    words = re.sub(r"\bcontainer \S+", "container", message).split()
    return tuple(word for word in words if not any(map(str.isdigit, word)))
