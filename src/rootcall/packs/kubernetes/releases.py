"""What a rollout brought: its kind, and the version and commit that its images and annotations name."""

from rootcall.packs.kubernetes.history import Revision, differences
from rootcall.packs.kubernetes.objects import containers
from rootcall.plugin import ChangeKind
from rootcall.sdk.changes import commit_in
from rootcall.sdk.settings import Frozen

_OCI = "org.opencontainers.image"
_RESTARTED = "restartedAt"  # the annotation that `kubectl rollout restart` sets
_DIGEST_CHARACTERS = 19  # `sha256:` and twelve more


class ChangeDetails(Frozen):
    """The fields of a `Change` that say what it brought."""

    kind: ChangeKind = ChangeKind.OTHER
    version: str | None = None
    previous_version: str | None = None
    repository: str | None = None
    commit: str | None = None
    previous_commit: str | None = None
    author: str | None = None


def rollout_details(new: Revision, old: Revision | None) -> ChangeDetails:
    """Describe a rollout, which is a deploy if it runs other code. `old` is None if that revision is no longer kept."""
    images, before = _images(new), _images(old) if old else {}
    replaced = [name for name, image in images.items() if image != before.get(name, image)]
    if old and not replaced and _stated(old, "revision") == _stated(new, "revision"):
        changed = differences(old, new)
        restart = changed and all(_RESTARTED in difference for difference in changed)
        return ChangeDetails(kind=ChangeKind.RESTART if restart else ChangeKind.CONFIG)
    container = next(iter(replaced or images), "")
    version, commit = _release(new, images.get(container, ""))
    previous_version, previous_commit = _release(old, before.get(container, "")) if old else (None, None)
    return ChangeDetails(
        kind=ChangeKind.DEPLOY,
        version=version,
        previous_version=previous_version,
        repository=_stated(new, "source"),
        commit=commit,
        previous_commit=previous_commit,
    )


def _images(revision: Revision) -> dict[str, str]:
    return {container.text("name"): container.text("image") for container in containers(revision.template)}


def _release(revision: Revision, image: str) -> tuple[str | None, str | None]:
    """Return the version and the commit."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    version = (tag != "latest" and tag) or _stated(revision, "version") or digest[:_DIGEST_CHARACTERS] or tag
    return version or None, commit_in(_stated(revision, "revision") or "") or commit_in(tag)


def _stated(revision: Revision, name: str) -> str | None:
    """Return an OCI annotation of the pod template, or the workload's own, which each revision keeps a copy of."""
    places = (revision.template.mapping(f"metadata.{place}") for place in ("annotations", "labels"))
    key = f"{_OCI}.{name}"
    return next(filter(None, (place.get(key) for place in places)), None) or revision.holder.annotation(key) or None
