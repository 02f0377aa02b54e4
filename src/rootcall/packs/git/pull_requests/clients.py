"""What opening a pull request needs of a Git host. Nothing here can merge, or write to a branch that exists."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from rootcall.packs.git.hosts import Host
from rootcall.packs.git.remotes import Remote
from rootcall.plugin import RefusedError
from rootcall.sdk.http import HttpClient, StatusError

PAGE = 100  # items
MOST_PAGES = 20
REPLY = "the Git host's answer"


class Mode(StrEnum):
    FILE = "100644"
    EXECUTABLE = "100755"
    FOLDER = "040000"
    LINK = "120000"
    SUBMODULE = "160000"


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    id: str


@dataclass(frozen=True)
class CommitInfo:
    id: str
    subject: str
    parents: tuple[str, ...]


@dataclass(frozen=True)
class Write:
    """A change to one file. Without `entry` it is created, and without `after` it is deleted."""

    path: str
    entry: TreeEntry | None
    before: bytes | None
    after: bytes | None
    mode: str = Mode.FILE


class State(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    MERGED = "merged"


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: State
    branch: str | None
    """None if it comes from a fork, where anyone can name a branch as we do."""
    commit: str | None = None
    """Once it is merged, the commit that brought it into its base."""
    merged_at: str | None = None


class Client(ABC):
    """One repository. Its content is read with the host's read token, and pull requests take the write token."""

    noun = "pull request"
    sigil = "#"

    def __init__(self, host: Host, writer: HttpClient, remote: Remote) -> None:
        self.name, self.url = host.project(remote), host.web_url(remote)
        self._reader, self._writer, self._path = host.client, writer, host.api_path(remote)

    async def default_branch(self) -> str:
        return str((await self._read(""))["default_branch"])

    async def head(self, branch: str) -> str | None:
        """Return the commit at the tip of a branch, or None if there is no such branch."""
        try:
            return await self._head(branch)
        except StatusError as error:
            if error.status == 404:
                return None
            raise

    @abstractmethod
    async def _head(self, branch: str) -> str: ...

    @abstractmethod
    async def commit(self, commit: str) -> CommitInfo: ...

    @abstractmethod
    async def contains(self, head: str, commit: str) -> bool:
        """Whether `commit` is `head` or one of its ancestors."""

    @abstractmethod
    async def folder(self, commit: str, path: str, tree: str) -> dict[str, TreeEntry]:
        """List a folder by name. `tree` is its own id or, for the root, the commit's."""

    @abstractmethod
    async def blob(self, blob: str) -> bytes: ...

    def require_writable(self, writes: Sequence[Write]) -> None:  # noqa: B027
        """Refuse what this host's API cannot express."""

    @abstractmethod
    async def create_branch(self, branch: str, base: str, head: str, message: str, writes: Sequence[Write]) -> None:
        """Make a new branch with one commit on top of `base`, whose tip was `head` when its files were read."""

    @abstractmethod
    async def open(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    async def pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    def open_pull_requests(self) -> AsyncIterator[PullRequest]: ...

    @abstractmethod
    async def find(self, branch: str) -> PullRequest | None:
        """Return the pull request from a branch, in any state."""

    @abstractmethod
    async def comments(self, number: int) -> list[str]: ...

    @abstractmethod
    async def comment(self, number: int, body: str) -> None: ...

    async def _read(self, path: str, **fields: Any) -> Any:
        return (await self._reader.call("GET", self._path + path, fields)).body

    async def _read_as_writer(self, path: str, **fields: Any) -> Any:
        return (await self._writer.call("GET", self._path + path, fields)).body

    async def _pages(self, client: HttpClient, path: str, fields: Mapping[str, Any]) -> AsyncIterator[Any]:
        """`fields` sets a page's size, for which each host has its own name. A host may give fewer than asked for."""
        for page in range(1, MOST_PAGES + 1):
            reply = await client.call("GET", self._path + path, {**fields, "page": page})
            for item in reply.body:
                yield item
            if 'rel="next"' not in reply.headers.get("link", ""):
                return
        raise RefusedError(f"{self.name} has more than {MOST_PAGES} pages of {path.rpartition('/')[2]}")

    async def _write(self, path: str, body: Any) -> Any:
        try:
            return (await self._writer.call("POST", self._path + path, body=body)).body
        except StatusError as error:
            if 400 <= error.status < 500:
                raise RefusedError(str(error)) from None
            raise
