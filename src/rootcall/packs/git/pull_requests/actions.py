"""`git.revert` and `git.set_value`: each opens one pull request, and follows it."""

import asyncio
import hashlib
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

from rootcall.packs.git.patches import LONGEST_LINE, WITHHELD, file_lines
from rootcall.packs.git.pull_requests import texts
from rootcall.packs.git.pull_requests.allowed import AllowedRepositories
from rootcall.packs.git.pull_requests.clients import REPLY, Client, PullRequest, State, Write
from rootcall.packs.git.pull_requests.reverting import revert
from rootcall.packs.git.pull_requests.settings import SourceSettings
from rootcall.packs.git.pull_requests.trees import Files, require_editable
from rootcall.packs.git.reader import checked_path, is_ref
from rootcall.plugin import (
    ActionSchema,
    Change,
    DeferredAction,
    FileEdit,
    GitSource,
    Handover,
    Order,
    Plan,
    Progress,
    RefusedError,
    Stage,
    Subject,
)
from rootcall.sdk.errors import understood
from rootcall.sdk.http import StatusError
from rootcall.sdk.reports import Diagnosis, Tie
from rootcall.sdk.settings import Strict
from rootcall.sdk.text import listed, whole_words

DESTINATION = "pull-requests"
BRANCH_PREFIX = "rootcall/"
MOST_VALUES = 20
LONGEST_SUBJECT = 120  # characters
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def _commit(text: str) -> str:
    if not _COMMIT.fullmatch(text := text.strip().lower()):
        raise ValueError("must be a commit's id, of 7 or more hexadecimal digits")
    return text


def _branch(name: str) -> str:
    if not is_ref(name):
        raise ValueError("must be the name of a branch")
    return name


class InRepository(Strict):
    component: str = Field(min_length=1)
    """What should recover."""
    namespace: str | None = None
    cluster: str | None = None
    repository: str
    branch: Annotated[str, AfterValidator(_branch)] | None = None


P = TypeVar("P", bound=InRepository)


@dataclass(frozen=True)
class _Edit:
    summary: str
    writes: Sequence[Write]
    trailer: str = ""
    """The rest of the commit's message."""


@dataclass(frozen=True)
class _Draft:
    """An edit, worked out against the tip of the branch that it is for."""

    client: Client
    base: str
    head: str
    edit: _Edit
    fingerprint: str
    """The same for as long as the same lines would be changed in the same way, whatever else changes around them."""


class PullRequestAction(DeferredAction[P]):
    confinable = False
    destination: str | None = DESTINATION

    def __init__(self, repositories: AllowedRepositories) -> None:
        self._repositories = repositories

    @property
    def schema(self) -> ActionSchema:
        """The schema without `cluster` and `branch`, which a model seldom needs and would read in every case."""
        schema = super().schema
        shown = {
            key: value for key, value in schema.parameters["properties"].items() if key not in ("cluster", "branch")
        }
        return replace(schema, parameters={**schema.parameters, "properties": shown})

    @abstractmethod
    async def edit(self, parameters: P, tip: Files) -> _Edit: ...

    async def plan(self, parameters: P) -> Plan:
        draft = await self._draft(parameters)
        client, where = draft.client, {"cluster": parameters.cluster, "namespace": parameters.namespace}
        return Plan(
            targets=(Subject(kind="Workload", name=parameters.component, **where),),
            preview=draft.edit.summary,
            details=(f"Approval opens a {client.noun} into {draft.base} of {client.url}, for a person to merge.",),
            files=tuple(map(_preview, draft.edit.writes)),
            preconditions=(
                f"It applies to the tip of {draft.base}, and no open {client.noun} of rootcall's makes it.",
            ),
            blast_radius=0,
            connection=client.url,
            success=f"The {client.noun} is merged and live, and the symptoms are gone.",
            pinned={"the branch": draft.base, "the lines to change": draft.fingerprint},
        )

    async def _draft(self, parameters: P) -> _Draft:
        client = self._repositories.of(parameters.repository)
        with understood(REPLY):
            base, tip = await _tip(client, parameters.branch)
            edit = await self.edit(parameters, tip)
            client.require_writable(edit.writes)
            fingerprint = await asyncio.to_thread(_fingerprint, base, edit.writes)
            async for other in client.open_pull_requests():
                if (other.branch or "").startswith(f"{BRANCH_PREFIX}{fingerprint}-"):
                    raise RefusedError(f"{other.url} already makes this change, and is waiting to be merged")
        return _Draft(client, base, tip.commit, edit, fingerprint)

    async def execute(self, order: Order[P]) -> str:
        draft = await self._draft(order.parameters)
        if draft.fingerprint != order.plan.pinned["the lines to change"]:
            raise RefusedError(f"{draft.base} has just changed, and the diff is no longer the one that was approved")
        client, branch, title = draft.client, _branch_of(order), texts.title_of(order)
        with understood(REPLY):
            message = "\n\n".join(filter(None, [title, draft.edit.trailer]))
            await client.create_branch(branch, draft.base, draft.head, message, draft.edit.writes)
            try:
                opened = await client.open(branch, draft.base, title, texts.body_of(order))
            except RefusedError as error:
                raise RefusedError(f"the branch {branch} was made, but not its {client.noun}: {error}") from None
        return f"Opened {opened.url}"

    async def took_effect(self, order: Order[P]) -> bool | None:
        """Whether the pull request exists. With only its branch there it is unknown, since it may be on its way."""
        if order.progress and order.progress.url:
            return True
        client, branch = self._repositories.of(order.parameters.repository), _branch_of(order)
        with understood(REPLY):
            return True if await client.find(branch) else None if await client.head(branch) else False

    async def sample(self, order: Order[P]) -> None:
        return None

    async def progress(self, order: Order[P]) -> Progress:
        client = self._repositories.of(order.parameters.repository)
        number = order.progress.memo.get("number") if order.progress else None
        with understood(REPLY):
            found = await client.pull_request(number) if number else await client.find(_branch_of(order))
        if found is None:
            raise RefusedError(f"{client.name} has no {client.noun} from {_branch_of(order)}")
        return _progress(client, found)

    async def brought_by(self, order: Order[P], change: Change) -> bool:
        """Whether a change deployed the merged commit, or a later one that contains it."""
        client, deployed = self._repositories.of(order.parameters.repository), (change.commit or "").lower()
        merged = order.progress.memo.get("commit") if order.progress else None
        elsewhere = change.repository and self._repositories.find(change.repository) is not client
        if not merged or not _COMMIT.fullmatch(deployed) or elsewhere:
            return False
        try:
            with understood(REPLY):
                return bool(merged.startswith(deployed)) or await client.contains(deployed, merged)
        except StatusError as error:
            if error.status == 404:  # the commit is another repository's
                return False
            raise


class Reversal(InRepository):
    commit: Annotated[str, AfterValidator(_commit)]


class Revert(PullRequestAction[Reversal]):
    name, parameters = "git.revert", Reversal
    description = "Revert a commit, by pull request."

    async def edit(self, parameters: Reversal, tip: Files) -> _Edit:
        commit = await tip.client.commit(parameters.commit)
        if not await tip.client.contains(tip.commit, commit.id):
            raise RefusedError(f"{commit.id[:10]} is not on {parameters.branch or 'the default branch'}")
        summary = f'Revert {commit.id[:10]}, "{whole_words(commit.subject, LONGEST_SUBJECT)}".'
        return _Edit(summary, await revert(tip, commit), f"This reverts commit {commit.id}.")

    async def offer_fix(self, diagnosis: Diagnosis, handover: Handover | None) -> Mapping[str, Any] | None:
        """Offer the likeliest commit, if it is strongly tied to a fault that is itself tied to the signal."""
        commit, fault = next(iter(diagnosis.commits), None), next(iter(diagnosis.faults), None)
        if not (commit and commit.strong and fault and diagnosis.subjects) or fault.tie in (Tie.TIME, Tie.NONE):
            return None
        if fault.ongoing is False or (client := self._repositories.find(commit.repository or "")) is None:
            return None
        sources = handover.sources if handover else ()
        branch = next(
            (source.branch for source in sources if self._repositories.find(source.repository) is client), None
        )
        return _about(diagnosis.subjects[0]) | {"repository": client.url, "branch": branch, "commit": commit.id}


class Setting(InRepository):
    file: Annotated[str, AfterValidator(checked_path)]
    document: str | None = Field(None, description="Kind/name")
    values: dict[str, Any] = Field(min_length=1, max_length=MOST_VALUES, description="by path, as a.b[name=c].d")


class SetValue(PullRequestAction[Setting]):
    name, parameters = "git.set_value", Setting
    description = "Set YAML values, by pull request."

    def __init__(self, repositories: AllowedRepositories, sources: Mapping[str, SourceSettings]) -> None:
        super().__init__(repositories)
        self._sources = sources

    async def edit(self, parameters: Setting, tip: Files) -> _Edit:
        path = parameters.file
        require_editable(path)
        if (entry := await tip.entry(path)) is None:
            raise RefusedError(f"{tip.client.name} has no file {path}")
        before = await tip.content(path, entry)
        after = await asyncio.to_thread(_with_values, parameters, before)
        if after == before:
            raise RefusedError(f"{path} already has {'these values' if len(parameters.values) > 1 else 'this value'}")
        changes = [f"{_short(key)} to {value}" for key, value in parameters.values.items()]
        summary = f"Set {listed(changes)} for {parameters.component}, in {path}."
        return _Edit(summary, [Write(path, entry, before, after, entry.mode)])

    async def offer_fix(self, diagnosis: Diagnosis, handover: Handover | None) -> Mapping[str, Any] | None:
        """Offer to make, at its source, a change that was refused because the workload is managed."""
        from rootcall.packs.git.pull_requests.locating import locate

        if handover is None:
            return None
        workload = handover.plan.targets[0]
        configured = self._sources.get(f"{workload.namespace}/{workload.name}") or self._sources.get(workload.name)
        sources = [GitSource(**dict(configured))] if configured else handover.sources
        if not sources:
            raise RefusedError(f"where {workload.name} is in Git is not known; set packs.git.pull_requests.sources")
        if not handover.fields:
            raise RefusedError("the change is more than new values for an image, replicas or resources")
        offers, reasons = [], []
        for source in sources:
            try:
                client = self._repositories.of(source.repository)
                with understood(REPLY):
                    place = await locate((await _tip(client, source.branch))[1], source, workload, handover.fields)
                offers.append({"repository": client.url, "branch": source.branch} | vars(place))
            except RefusedError as error:
                reasons.append(str(error))
        if len(offers) != 1:
            raise RefusedError("more than one of its sources sets it" if offers else "; ".join(dict.fromkeys(reasons)))
        return _about(workload) | offers[0]


def _with_values(parameters: Setting, data: bytes) -> bytes:
    from rootcall.packs.git.pull_requests.yaml_files import Value, YamlFile

    if not all(isinstance(value, Value) for value in parameters.values.values()):
        raise RefusedError("each value must be a text, a number, or true or false")
    file = YamlFile(parameters.file, data)
    return file.with_values(file.document_with(list(parameters.values), parameters.document), parameters.values)


def _short(path: str) -> str:
    """Return what follows a path's last list item, as `resources.limits.memory`, or the whole if it ends in one."""
    return path.rpartition("].")[2].removeprefix("spec.")


def _about(subject: Subject) -> dict[str, Any]:
    return {"component": subject.name, "namespace": subject.namespace, "cluster": subject.cluster}


async def _tip(client: Client, branch: str | None) -> tuple[str, Files]:
    """Return a branch's name, which is the default one's if none is given, and the files at its tip."""
    base = branch or await client.default_branch()
    if not is_ref(base) or (head := await client.head(base)) is None:
        raise RefusedError(f"{base} is not a branch of {client.name}; a tag or a commit cannot be merged into")
    return base, Files(client, head)


def _branch_of(order: Order[Any]) -> str:
    """Return the branch's name: the fingerprint, for finding duplicates, and the proposal, for after a crash."""
    return f"{BRANCH_PREFIX}{order.plan.pinned['the lines to change']}-{order.key[:8]}"


def _fingerprint(base: str, writes: Sequence[Write]) -> str:
    """Hash the lines that change, but not their numbers, which other commits shift.

    Identical lines, such as two workloads' `replicas: 1`, are told apart by how many of them come earlier in the file.
    """
    digest = hashlib.sha256(base.encode())
    for write in writes:
        old, new = ((data or b"").splitlines(keepends=True) for data in (write.before, write.after))
        steps = SequenceMatcher(None, old, new).get_opcodes()
        changed = [
            (old[start:end], new[first:last], old[:start].count(old[start]) if start < end else 0)
            for kind, start, end, first, last in steps
            if kind != "equal"
        ]
        digest.update(repr((write.path, str(write.mode), write.after is None, changed)).encode())
    return digest.hexdigest()[:12]


def _preview(write: Write) -> FileEdit:
    """Return a write as it is shown for approval. A line whose content is hidden is marked if it changes."""
    sides = (write.before, write.after)
    old, new = (file_lines(write.path, data) if data else [] for data in sides)
    was, now = ([line.rstrip(b"\r") for line in (data or b"").split(b"\n")] for data in sides)
    kept = set(was)
    new = [
        f"{line} (changed)" if _is_hidden(line, raw) and raw not in kept else line
        for line, raw in zip(new, now, strict=False)
    ]
    before, after = (None if data is None else "\n".join(lines) for data, lines in zip(sides, (old, new), strict=True))
    return FileEdit(path=write.path, before=before, after=after)


def _is_hidden(shown: str, raw: bytes) -> bool:
    return WITHHELD in shown or len(raw.decode(errors="replace")) > LONGEST_LINE


def _progress(client: Client, found: PullRequest) -> Progress:
    stage, how = {
        State.OPEN: (Stage.OPEN, "is waiting to be merged"),
        State.CLOSED: (Stage.DECLINED, "was closed without being merged"),
        State.MERGED: (Stage.ACCEPTED, f"was merged as {(found.commit or '')[:10]}, and is not yet seen to be live"),
    }[found.state]
    text = f"{client.noun.capitalize()} {client.sigil}{found.number} of {client.name} {how}."
    memo = {"number": found.number, "commit": found.commit}
    return Progress.model_validate(
        {"stage": stage, "text": text, "url": found.url, "since": found.merged_at, "memo": memo}
    )
