"""GitHub's API, and that of Gitea and Forgejo, which follow it in all but a few calls."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from rootcall.packs.git.pull_requests.clients import (
    MOST_PAGES,
    PAGE,
    Client,
    CommitInfo,
    Mode,
    PullRequest,
    State,
    TreeEntry,
    Write,
)
from rootcall.plugin import RefusedError
from rootcall.sdk.http import segment


class GitHub(Client):
    _page_size = "per_page"
    _head_field = "ref"

    async def _head(self, branch: str) -> str:
        return str((await self._read(f"/branches/{segment(branch)}"))["commit"]["sha"])

    async def commit(self, commit: str) -> CommitInfo:
        return _commit(await self._read(f"/commits/{commit}", per_page=1))

    async def contains(self, head: str, commit: str) -> bool:
        return bool((await self._read(f"/compare/{head}...{commit}"))["total_commits"] == 0)

    async def folder(self, commit: str, path: str, tree: str) -> dict[str, TreeEntry]:
        found = await self._read(f"/git/trees/{tree}")
        if found["truncated"]:
            raise RefusedError(f"the folder {path or '/'} is too large to list")
        return _entries(found["tree"])

    async def blob(self, blob: str) -> bytes:
        return b64decode((await self._read(f"/git/blobs/{blob}"))["content"] or "")

    async def create_branch(self, branch: str, base: str, head: str, message: str, writes: Sequence[Write]) -> None:
        """Create the blobs, the tree, the commit and the branch. Nothing is visible until the last request."""
        entries = []
        for write in writes:
            blob = None
            if write.after is not None:
                content = {"content": b64encode(write.after).decode(), "encoding": "base64"}
                blob = (await self._write("/git/blobs", content))["sha"]
            entries.append({"path": write.path, "mode": write.mode, "type": "blob", "sha": blob})
        base_tree = (await self._read(f"/git/commits/{head}"))["tree"]["sha"]
        tree = await self._write("/git/trees", {"base_tree": base_tree, "tree": entries})
        commit = await self._write("/git/commits", {"message": message, "tree": tree["sha"], "parents": [head]})
        await self._write("/git/refs", {"ref": f"refs/heads/{branch}", "sha": commit["sha"]})

    async def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        return self._parsed(await self._write("/pulls", {"head": branch, "base": base, "title": title, "body": body}))

    async def pull_request(self, number: int) -> PullRequest:
        return self._parsed(await self._read_as_writer(f"/pulls/{number}"))

    async def open_pull_requests(self) -> AsyncIterator[PullRequest]:
        async for found in self._pages(self._writer, "/pulls", {"state": "open", self._page_size: PAGE}):
            yield self._parsed(found)

    async def find(self, branch: str) -> PullRequest | None:
        found = await self._read_as_writer("/pulls", state="all", head=f"{self.name.partition('/')[0]}:{branch}")
        return self._parsed(found[0]) if found else None

    async def comments(self, number: int) -> list[str]:
        pages = self._pages(self._writer, f"/issues/{number}/comments", {self._page_size: PAGE})
        return [comment["body"] or "" async for comment in pages]

    async def comment(self, number: int, body: str) -> None:
        await self._write(f"/issues/{number}/comments", {"body": body})

    def _parsed(self, found: Mapping[str, Any]) -> PullRequest:
        head, merged = found["head"], found["merged_at"]
        own = (head["repo"] or {}).get("id") == found["base"]["repo"]["id"]
        return PullRequest(
            number=found["number"],
            url=found["html_url"],
            state=State.MERGED if merged else State.OPEN if found["state"] == "open" else State.CLOSED,
            branch=head[self._head_field] if own else None,
            commit=found.get("merge_commit_sha") if merged else None,  # until then it is a trial merge
            merged_at=merged,
        )


class Gitea(GitHub):
    _page_size = "limit"
    _head_field = "label"  # `ref` no longer names the branch once that is deleted

    async def _head(self, branch: str) -> str:
        return str((await self._read(f"/branches/{quote(branch)}"))["commit"]["id"])

    async def commit(self, commit: str) -> CommitInfo:
        return _commit(await self._read(f"/git/commits/{commit}", stat="false", files="false", verification="false"))

    async def folder(self, commit: str, path: str, tree: str) -> dict[str, TreeEntry]:
        entries: dict[str, TreeEntry] = {}
        for page in range(1, MOST_PAGES + 1):
            found = await self._read(f"/git/trees/{tree}", page=page)
            entries |= _entries(found["tree"] or ())
            if len(entries) >= found["total_count"]:
                return entries
        raise RefusedError(f"the folder {path or '/'} is too large to list")

    def require_writable(self, writes: Sequence[Write]) -> None:
        for write in writes:
            if write.after is not None and write.mode != (write.entry.mode if write.entry else Mode.FILE):
                raise RefusedError(f"{write.path} needs its mode set, which Gitea's API cannot do")

    async def create_branch(self, branch: str, base: str, head: str, message: str, writes: Sequence[Write]) -> None:
        """Branch from the current tip of `base`. Gitea refuses if a file is no longer the one that was read."""
        files = []
        for write in writes:
            operation = "delete" if write.after is None else "update" if write.entry else "create"
            file = {"operation": operation, "path": write.path, "content": b64encode(write.after or b"").decode()}
            files.append(file | ({"sha": write.entry.id} if write.entry else {}))
        await self._write("/contents", {"branch": base, "new_branch": branch, "message": message, "files": files})

    async def find(self, branch: str) -> PullRequest | None:
        """Search the pull requests, newest first, since Gitea has no filter by branch."""
        async for found in self._pages(self._writer, "/pulls", {"state": "all", "limit": PAGE}):
            if (pull_request := self._parsed(found)).branch == branch:
                return pull_request
        return None


def _commit(found: Mapping[str, Any]) -> CommitInfo:
    parents = tuple(parent["sha"] for parent in found["parents"] or ())
    return CommitInfo(found["sha"], found["commit"]["message"].strip().partition("\n")[0], parents)


def _entries(tree: Sequence[Mapping[str, Any]]) -> dict[str, TreeEntry]:
    return {entry["path"]: TreeEntry(entry["mode"].zfill(6), entry["sha"]) for entry in tree}
