"""A repository's files at one commit, read folder by folder as they are needed."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Iterable
from typing import TypeVar

from rootcall.packs.git.pull_requests.clients import Client, Mode, TreeEntry
from rootcall.plugin import RefusedError

MOST_FOLDERS = 200  # each is a request
LARGEST_FILE = 2**20  # bytes
AT_ONCE = 8  # requests
_NOT_FILES: dict[str, str] = {Mode.LINK: "a symbolic link", Mode.SUBMODULE: "a submodule"}
_CI_FILE = re.compile(
    r"\.(?:github|gitea|forgejo|gitlab|circleci|buildkite|woodpecker|tekton|ci|azure-pipelines)/.*"
    r"|(?:.*/)?(?:[^/]*\.gitlab-ci|\.drone|\.woodpecker|\.travis|azure-pipelines[^/]*|bitbucket-pipelines|cloudbuild[^/]*)"
    r"\.ya?ml|(?:.*/)?(?:jenkinsfile[^/]*|codeowners)",
    re.IGNORECASE | re.DOTALL,
)

T = TypeVar("T")


class Files:
    def __init__(self, client: Client, commit: str, folders: dict[str, dict[str, TreeEntry]] | None = None) -> None:
        self.client, self.commit = client, commit
        self._folders = {} if folders is None else folders  # by their ids, so commits can share them

    def at(self, commit: str) -> "Files":
        return Files(self.client, commit, self._folders)

    async def listing(self, path: str) -> dict[str, TreeEntry]:
        """Return what is in a folder by name, which is nothing if there is no such folder."""
        entry = await self.entry(path) if path else TreeEntry(Mode.FOLDER, self.commit)
        if entry is None or entry.mode != Mode.FOLDER:
            return {}
        if entry.id not in self._folders:
            if len(self._folders) >= MOST_FOLDERS:
                raise RefusedError(f"more than {MOST_FOLDERS} folders of {self.client.name} would have to be read")
            self._folders[entry.id] = await self.client.folder(self.commit, path, entry.id)
        return self._folders[entry.id]

    async def entry(self, path: str) -> TreeEntry | None:
        folder, _, name = path.rpartition("/")
        return (await self.listing(folder)).get(name)

    async def content(self, path: str, entry: TreeEntry) -> bytes:
        """Return a plain file's bytes. They are checked against its id, since a host may cut or convert a file."""
        if entry.mode not in (Mode.FILE, Mode.EXECUTABLE):
            kind = _NOT_FILES.get(entry.mode, "a folder")
            raise RefusedError(f"{path} is {kind}, and only plain files are changed")
        data = await self.client.blob(entry.id)
        digest = hashlib.new("sha1" if len(entry.id) == 40 else "sha256", b"blob %d\0%s" % (len(data), data))
        if len(data) > LARGEST_FILE:
            raise RefusedError(f"{path} is larger than {LARGEST_FILE // 2**20} MiB")
        if digest.hexdigest() != entry.id:
            raise RefusedError(f"the host did not give {path} as it is stored; it may be too large")
        if data.startswith(b"version https://git-lfs"):
            raise RefusedError(f"{path} is kept in Git LFS")
        return data


def require_editable(path: str) -> None:
    """Refuse a CI file. On a new branch it would run, with the repository's secrets, before anyone reviewed it."""
    if _CI_FILE.fullmatch(path):
        raise RefusedError(f"{path} configures CI or reviews, and rootcall never edits such a file")


async def in_parallel(reads: Iterable[Awaitable[T]]) -> list[T]:
    """Run a few reads at a time. If any fails, the first failure is raised once they have all ended."""
    turns = asyncio.Semaphore(AT_ONCE)

    async def in_turn(read: Awaitable[T]) -> T:
        async with turns:
            return await read

    results = []
    for result in await asyncio.gather(*map(in_turn, reads), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
