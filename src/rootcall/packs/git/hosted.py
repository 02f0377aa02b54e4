"""Reads a repository through the API of GitHub, GitLab, or Gitea and Forgejo."""

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from rootcall.packs.git.hosts import Host
from rootcall.packs.git.patches import file_diff, split_diff
from rootcall.packs.git.reader import LARGEST_DIFF, LARGEST_FILE, Repository, TooLargeError, is_ref
from rootcall.packs.git.remotes import Remote
from rootcall.packs.git.settings import HostKind
from rootcall.sdk.diffs import FileDiff, Omitted, Revision
from rootcall.sdk.http import StatusError, segment

MOST_PAGES = 10  # of one commit's files, or of a repository's paths
PAGE = 100
_NOT_FOUND = (404, 422)
_ID = re.compile(r"[0-9a-f]{40,64}")
_BARE_LISTS = {"stat": "false", "verification": "false", "files": "false"}


def hosted_repository(host: Host, remote: Remote, folder: str) -> Repository:
    if host.kind is HostKind.GITHUB:
        return _GitHub(host, remote, folder)
    return _GitLab(host, remote, folder) if host.kind is HostKind.GITLAB else _Gitea(host, remote, folder)


class _Hosted:
    def __init__(self, host: Host, remote: Remote, folder: str) -> None:
        self.name, self.folder = host.web_url(remote), folder
        self._host, self._base, self._commit_url = host, host.api_path(remote), host.commit_url(remote)

    def why_missing(self) -> str:
        if self._host.settings.secrets or self._host.settings.token_file:
            return "it was not pushed there, or this host's token may not read the repository"
        return f"if the repository is private, give packs.git.hosts.{self._host.name} a 'token'"

    async def _get(self, path: str, **fields: Any) -> Any:
        return (await self._host.client.call("GET", self._base + path, fields)).body

    async def _find(self, path: str, **fields: Any) -> Any:
        """Return what `_get` does, or None if there is no such thing."""
        try:
            return await self._get(path, **fields)
        except StatusError as error:
            if error.status in _NOT_FOUND:
                return None
            raise

    async def _bytes(self, path: str, most: int, **fields: Any) -> bytes | None:
        reply = await self._host.client.send("GET", self._base + path, fields)
        if reply.status == 404:
            return None
        if reply.status != 200:
            raise self._host.client.refusal(reply)
        return _within(reply.body, most)

    async def _pages(self, path: str, key: str | None = None, **fields: Any) -> list[Any]:
        items: list[Any] = []
        for page in range(1, MOST_PAGES + 1):
            body = await self._get(path, **fields, per_page=PAGE, page=page)
            items += (found := (body.get(key) or []) if key else body)
            if len(found) < PAGE:
                break
        return items

    def _revision(self, key: str, parents: list[str], author: str | None, date: str, message: str) -> Revision:
        subject = message.strip().partition("\n")[0]
        return Revision(_id(key), tuple(map(_id, parents)), author or "", date, subject, self._commit_url + key)

    def _commit(self, item: Mapping[str, Any]) -> Revision:
        """Read a commit in GitHub's form, which Gitea shares."""
        commit, parents = item["commit"], [parent["sha"] for parent in item["parents"] or ()]
        author, date = (commit["author"] or {}).get("name"), (commit["committer"] or {}).get("date", "")
        return self._revision(item["sha"], parents, author, date, commit["message"])


def _id(text: str) -> str:
    """Check a commit's id from the host, since it goes into the paths of later requests."""
    if not _ID.fullmatch(text):
        raise ValueError("not a commit's id")
    return text


def _within(content: bytes, most: int) -> bytes:
    if len(content) > most:
        raise TooLargeError(f"it is larger than {most // 1024} KiB")
    return content


class _GitHub(_Hosted):
    async def resolve(self, ref: str) -> str | None:
        found = await self._find(f"/commits/{segment(ref)}", per_page=1) if is_ref(ref) else None
        return _id(found["sha"]) if found else None

    async def log(self, head: str, base: str | None, most: int) -> list[Revision]:
        if base is None:
            return list(map(self._commit, await self._get("/commits", sha=head, per_page=min(most, PAGE))))
        # With no page asked for, GitHub gives the newest 250, oldest first.
        return list(map(self._commit, (await self._get(f"/compare/{base}...{head}"))["commits"][::-1][:most]))

    async def diff(self, revision: Revision) -> list[FileDiff]:
        files = []
        for file in await self._pages(f"/commits/{revision.id}", "files"):
            only_renamed = file["status"] == "renamed" and not file["changes"]
            why = Omitted.TOO_LARGE if file["changes"] else Omitted.BINARY
            omitted = "" if "patch" in file or only_renamed else why
            files.append(file_diff(file["filename"], file.get("previous_filename"), file.get("patch", ""), omitted))
        return files

    async def paths(self, commit: str) -> list[str]:
        tree = (await self._get(f"/git/trees/{commit}", recursive="1"))["tree"]
        return [entry["path"] for entry in tree if entry["type"] == "blob"]

    async def file(self, commit: str, path: str) -> bytes | None:
        found = await self._find(f"/contents/{segment(path)}", ref=commit)
        if not isinstance(found, dict) or found["type"] != "file":
            return None
        if found["size"] > LARGEST_FILE:
            raise TooLargeError(f"it is larger than {LARGEST_FILE // 1024} KiB")
        return b64decode(found["content"])


class _GitLab(_Hosted):
    async def resolve(self, ref: str) -> str | None:
        found = await self._find(f"/repository/commits/{segment(ref)}", stats="false") if is_ref(ref) else None
        return _id(found["id"]) if found else None

    async def log(self, head: str, base: str | None, most: int) -> list[Revision]:
        items: list[Any] = []
        for page in range(1, (most - 1) // PAGE + 2):
            wanted = f"{base}..{head}" if base else head
            items += (found := await self._get("/repository/commits", ref_name=wanted, per_page=PAGE, page=page))
            if len(found) < PAGE:
                break
        return [
            self._revision(item["id"], item["parent_ids"], item["author_name"], item["committed_date"], item["message"])
            for item in items[:most]
        ]

    async def diff(self, revision: Revision) -> list[FileDiff]:
        files = []
        for file in await self._pages(f"/repository/commits/{revision.id}/diff"):
            large = file.get("too_large") or file.get("collapsed")
            omitted = Omitted.TOO_LARGE if large else Omitted.BINARY if file["diff"].startswith("Binary files") else ""
            files.append(file_diff(file["new_path"], file["old_path"], file["diff"], omitted))
        return files

    async def paths(self, commit: str) -> list[str]:
        within = {"path": self.folder} if self.folder else {}
        tree = await self._pages("/repository/tree", ref=commit, recursive="true", **within)
        return [entry["path"] for entry in tree if entry["type"] == "blob"]

    async def file(self, commit: str, path: str) -> bytes | None:
        return await self._bytes(f"/repository/files/{segment(path)}/raw", LARGEST_FILE, ref=commit)


class _Gitea(_Hosted):
    async def resolve(self, ref: str) -> str | None:
        found = await self._find("/commits", sha=ref, limit=1, **_BARE_LISTS) if is_ref(ref) else None
        return _id(found[0]["sha"]) if found else None

    async def log(self, head: str, base: str | None, most: int) -> list[Revision]:
        fields = {"sha": head, "limit": PAGE, **_BARE_LISTS} | ({"not": base} if base else {})
        items: list[Any] = []
        for page in range(1, most + 1):  # the server decides how long a page is
            reply = await self._host.client.call("GET", f"{self._base}/commits", fields | {"page": page})
            items += reply.body
            if len(items) >= most or reply.headers.get("x-hasmore") != "true":
                break
        return list(map(self._commit, items[:most]))

    async def diff(self, revision: Revision) -> list[FileDiff]:
        content = await self._bytes(f"/git/commits/{revision.id}.diff", LARGEST_DIFF)
        return split_diff((content or b"").decode(errors="replace"))

    async def paths(self, commit: str) -> list[str]:
        paths: list[str] = []
        for page in range(1, MOST_PAGES + 1):
            body = await self._get(f"/git/trees/{commit}", recursive="true", page=page)
            paths += [entry["path"] for entry in body["tree"] or () if entry["type"] == "blob"]
            if not (body["truncated"] and body["tree"]):
                break
        return paths

    async def file(self, commit: str, path: str) -> bytes | None:
        return await self._bytes(f"/raw/{quote(path)}", LARGEST_FILE, ref=commit)
