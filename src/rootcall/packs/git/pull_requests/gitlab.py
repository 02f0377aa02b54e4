"""GitLab's API, where a pull request is a merge request."""

from base64 import b64encode
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from rootcall.packs.git.pull_requests.clients import (
    PAGE,
    Client,
    CommitInfo,
    Mode,
    PullRequest,
    State,
    TreeEntry,
    Write,
)
from rootcall.sdk.http import segment

_STATES = {"merged": State.MERGED, "closed": State.CLOSED}  # `locked` is a moment on the way to being merged


class GitLab(Client):
    noun = "merge request"
    sigil = "!"

    async def _head(self, branch: str) -> str:
        return str((await self._read(f"/repository/branches/{segment(branch)}"))["commit"]["id"])

    async def commit(self, commit: str) -> CommitInfo:
        found = await self._read(f"/repository/commits/{commit}")
        return CommitInfo(found["id"], found["message"].strip().partition("\n")[0], tuple(found["parent_ids"]))

    async def contains(self, head: str, commit: str) -> bool:
        return not (await self._read("/repository/compare", **{"from": head, "to": commit}))["commits"]

    async def folder(self, commit: str, path: str, tree: str) -> dict[str, TreeEntry]:
        fields = {"ref": commit, "per_page": PAGE} | ({"path": path} if path else {})
        pages = self._pages(self._reader, "/repository/tree", fields)
        return {entry["name"]: TreeEntry(entry["mode"], entry["id"]) async for entry in pages}

    async def blob(self, blob: str) -> bytes:
        """Read a blob from the raw endpoint, since the JSON one converts text to UTF-8."""
        reply = await self._reader.send("GET", f"{self._path}/repository/blobs/{blob}/raw")
        if reply.status != 200:
            raise self._reader.refusal(reply)
        return bytes(reply.body)

    async def create_branch(self, branch: str, base: str, head: str, message: str, writes: Sequence[Write]) -> None:
        actions: list[dict[str, Any]] = []
        for write in writes:
            if write.after is None:
                actions.append({"action": "delete", "file_path": write.path})
                continue
            content = {"content": b64encode(write.after).decode(), "encoding": "base64"}
            actions.append({"action": "update" if write.entry else "create", "file_path": write.path, **content})
            if write.mode != (write.entry.mode if write.entry else Mode.FILE):
                executable = write.mode == Mode.EXECUTABLE
                actions.append({"action": "chmod", "file_path": write.path, "execute_filemode": executable})
        commit = {"branch": branch, "start_sha": head, "commit_message": message, "actions": actions}
        await self._write("/repository/commits", commit)

    async def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        request = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return _parsed(await self._write("/merge_requests", request | {"remove_source_branch": True}))

    async def pull_request(self, number: int) -> PullRequest:
        return _parsed(await self._read_as_writer(f"/merge_requests/{number}"))

    async def open_pull_requests(self) -> AsyncIterator[PullRequest]:
        async for found in self._pages(self._writer, "/merge_requests", {"state": "opened", "per_page": PAGE}):
            yield _parsed(found)

    async def find(self, branch: str) -> PullRequest | None:
        found = map(_parsed, await self._read_as_writer("/merge_requests", state="all", source_branch=branch))
        return next((request for request in found if request.branch == branch), None)

    async def comments(self, number: int) -> list[str]:
        pages = self._pages(self._writer, f"/merge_requests/{number}/notes", {"per_page": PAGE})
        return [note["body"] async for note in pages]

    async def comment(self, number: int, body: str) -> None:
        await self._write(f"/merge_requests/{number}/notes", {"body": body})


def _parsed(found: Mapping[str, Any]) -> PullRequest:
    state = _STATES.get(found["state"], State.OPEN)
    # A fast-forward makes no merge commit.
    commit = found.get("merge_commit_sha") or found.get("squash_commit_sha") or found["sha"]
    return PullRequest(
        number=found["iid"],
        url=found["web_url"],
        state=state,
        branch=found["source_branch"] if found["source_project_id"] == found["target_project_id"] else None,
        commit=commit if state is State.MERGED else None,
        merged_at=found.get("merged_at"),
    )
