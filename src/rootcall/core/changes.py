"""A change as a person or a pipeline records it: a line of `changes.jsonl`, or a body sent to the API."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator, model_validator

from rootcall.core.diagnosis import ChangeKind
from rootcall.core.entities import same_place
from rootcall.core.regex import regex
from rootcall.core.signal import Subject
from rootcall.core.times import MINUTE, Moment
from rootcall.core.values import Frozen

STORE_TOOL, BUNDLE_TOOL = TOOLS = ("recorded_changes", "bundle_changes")
"""The names of the tools that read recorded changes: the store's and a bundle's."""
ROLLOUT_SECONDS = 30 * MINUTE
"""Reports of one version that are at most this many seconds apart are of one release."""
# An id stands alone, or follows a separator as in `main-4be77c0`, `v1.2-3-g4be77c0` and `main@sha1:4be77c0…`.
_COMMIT = regex(r"(?:^|[-_.+/:]|-g)([0-9a-f]{7,40})(?=$|[-_.+])")

Name = Annotated[str, Field(max_length=253)]
Link = Annotated[str, Field(max_length=2000)]


class ChangeRecord(Frozen):
    """A deploy or another change, as a person or a pipeline recorded it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    time: Moment
    component: Name
    kind: ChangeKind
    namespace: Name | None = None
    cluster: Name | None = None
    version: Name | None = None
    commit: Name | None = None
    repository: Link | None = None
    author: Name | None = None
    summary: Annotated[str, Field(max_length=10_000)] | None = None
    url: Link | None = None
    previous_version: Name | None = None
    previous_commit: Name | None = None
    """With `previous_version`, taken from the component's previous deploy unless it is given."""

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        """Accept keys in any case and stray spaces. A blank, as an unset variable leaves, is no value."""
        if not isinstance(given, Mapping):
            return given
        pairs = ((str(key).strip().lower(), value) for key, value in given.items())
        tidy = {key: value.strip() if isinstance(value, str) else value for key, value in pairs}
        return {key: value for key, value in tidy.items() if value not in ("", None)}

    @field_validator("kind", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return given.lower() if isinstance(given, str) else given

    @field_validator("component", "namespace", "cluster", mode="before")
    @classmethod
    def _in_one_form(cls, given: Any) -> Any:
        return unicodedata.normalize("NFKC", given) if isinstance(given, str) else given

    @property
    def subject(self) -> Subject:
        return Subject(kind="Service", cluster=self.cluster, namespace=self.namespace, name=self.component)

    def row(self) -> dict[str, Any]:
        """Return the record as JSON values, without the fields that it lacks."""
        return self.model_dump(mode="json", exclude_none=True)


def commit_in(text: str) -> str | None:
    """Return the commit id in a tag, a label or a revision. Digits alone are taken for a date or a build's number."""
    found = (match[1] for match in _COMMIT.finditer(text.lower()[:300]))
    return next((word for word in found if not word.isdigit() and not word.isalpha()), None)


def with_previous(records: Iterable[ChangeRecord]) -> list[ChangeRecord]:
    """Return the records once each and in order of time, with what each deploy replaced."""
    deploys: dict[str, dict[Subject, ChangeRecord]] = defaultdict(dict)
    ordered = []
    for record in sorted(dict.fromkeys(records), key=lambda record: record.time):
        if record.kind is ChangeKind.DEPLOY:
            latest, subject = deploys[record.component.lower()], record.subject
            here = (deploy for place, deploy in latest.items() if same_place(place, subject))
            record = latest[subject] = _with_replaced(record, max(here, key=lambda deploy: deploy.time, default=None))
        ordered.append(record)
    return ordered


def _with_replaced(deploy: ChangeRecord, earlier: ChangeRecord | None) -> ChangeRecord:
    """Fill in what a deploy replaced. A repeated report of one release, as from a retried job, does not replace it."""
    if earlier is None:
        return deploy
    again = (deploy.version, deploy.commit) == (earlier.version, earlier.commit)
    if again and deploy.time - earlier.time <= ROLLOUT_SECONDS:
        version, commit = earlier.previous_version, earlier.previous_commit
    else:
        version, commit = earlier.version, earlier.commit
    known = {
        "previous_version": deploy.previous_version or version,
        "previous_commit": deploy.previous_commit or commit,
    }
    return deploy.model_copy(update=known)
