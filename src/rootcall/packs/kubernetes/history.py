"""A workload's revisions, and what differs between two of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rootcall.packs.kubernetes.objects import Fields, Resource, inline
from rootcall.plugin import redacted
from rootcall.sdk.text import shortened

VALUE_CHARACTERS = 90
_NUMBERS = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")
_HISTORY = "deployment.kubernetes.io/revision-history"
_GENERATED = (
    "pod-template-hash",
    "controller-revision-hash",
    "creationTimestamp",
    "$patch",
    "terminationMessagePath",
    "terminationMessagePolicy",
)


@dataclass(frozen=True)
class Revision:
    number: int
    holder: Resource
    """A ReplicaSet or a ControllerRevision."""
    reused: bool = False
    """Whether this is a return to an earlier revision, whose holder is older than the rollout."""

    @property
    def template(self) -> Fields:
        return self.holder.at("data.spec.template") or self.holder.template


def revisions(holders: Sequence[Resource]) -> list[Revision]:
    """Return the revisions that ReplicaSets or ControllerRevisions hold, the oldest first."""
    numbers = [next(filter(None, map(holder.annotation, _NUMBERS)), holder.text("revision")) for holder in holders]
    found = (
        Revision(int(number), resource) for number, resource in zip(numbers, holders, strict=True) if number.isdecimal()
    )
    known: list[Revision] = []
    for revision in sorted(found, key=lambda revision: revision.number):
        older = any(revision.holder.created < earlier.holder.created for earlier in known)
        known.append(replace(revision, reused=older or bool(revision.holder.annotation(_HISTORY))))
    return known


def made_from(pod: Resource, revision: Revision) -> bool:
    made = pod.labels.get("controller-revision-hash")
    return pod.owner == revision.holder.key or bool(made and revision.holder.name.endswith(made))


def differences(old: Revision, new: Revision) -> list[str]:
    """Return a line for each field that differs between two templates.

    The revisions must be redacted already, as they are in a snapshot and in a listing.
    """
    before, after = (dict(_leaves(revision.template.raw, "")) for revision in (old, new))
    return [
        f"{path.removeprefix('.').removeprefix('spec.')}: "
        f"{_value_text(before.get(path))} -> {_value_text(after.get(path))}"
        for path in dict.fromkeys([*after, *before])
        if before.get(path) != after.get(path) and not path.endswith(_GENERATED)
    ]


def departures(applied: Fields, live: Fields) -> list[str]:
    """Return the applied values that have since been replaced. What the API server adds or drops does not count."""
    now = dict(_leaves(redacted(live.raw), ""))
    return [
        f"{path.removeprefix('.')}: {_value_text(value)} -> {_value_text(now[path])}"
        for path, value in _leaves(redacted(applied.raw), "")
        if value and now.get(path) and str(now[path]) != str(value)
    ]


def _value_text(value: Any) -> str:
    return (
        "(none)" if value is None else shortened(value if isinstance(value, str) else inline(value), VALUE_CHARACTERS)
    )


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield each value with its path. List items go by name, so that inserting one does not shift the others."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, f"{path}.{key}")
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            rest = {key: child for key, child in item.items() if key != "name"} or item
            yield from _leaves(rest, f"{path}[{item.get('name', position)}]")
    else:
        yield path, value
