"""The repositories in which pull requests may be opened, and the clients that hold the write tokens."""

from rootcall.packs.git.hosts import Host, Hosts
from rootcall.packs.git.pull_requests.clients import REPLY, Client
from rootcall.packs.git.pull_requests.github import Gitea, GitHub
from rootcall.packs.git.pull_requests.gitlab import GitLab
from rootcall.packs.git.pull_requests.settings import PullRequestSettings
from rootcall.packs.git.remotes import Remote, parse_remote
from rootcall.packs.git.settings import HostKind, HostSettings
from rootcall.plugin import InputError, RefusedError
from rootcall.sdk.errors import understood
from rootcall.sdk.http import HttpClient
from rootcall.sdk.text import listed

_CLIENTS: dict[HostKind, type[Client]] = {
    HostKind.GITHUB: GitHub,
    HostKind.GITLAB: GitLab,
    HostKind.GITEA: Gitea,
    HostKind.FORGEJO: Gitea,
}
_READ_HEADERS = ("authorization", "private-token")


class _WriterSettings(HostSettings):
    credentials_cure = "this host's 'write_token' must be able to write the repository and its pull requests"
    path_cure = "it does not exist, or this host's 'write_token' may not write the repository"


class AllowedRepositories:
    def __init__(self, settings: PullRequestSettings, hosts: Hosts) -> None:
        self._writers: dict[str, HttpClient] = {}
        self._clients: dict[Remote, Client] = {}
        for remote in filter(None, map(parse_remote, settings.repositories)):
            host = hosts.find(remote)
            if host is None or not (host.settings.write_token or host.settings.write_token_file):
                raise InputError(f"packs.git.pull_requests: {remote.host} needs a 'write_token' under packs.git.hosts")
            if host.name not in self._writers:
                self._writers[host.name] = _writer(host)
            self._clients[remote] = _CLIENTS[host.kind](host, self._writers[host.name], remote)

    def find(self, repository: str) -> Client | None:
        """Return the client of an allowed repository, named by a URL or, if no other has that name, as `acme/shop`."""
        remote = parse_remote(repository)
        found = [
            client
            for allowed, client in self._clients.items()
            if (allowed.same_as(remote) if remote else client.name.lower() == repository.strip().lower())
        ]
        return found[0] if len(found) == 1 else None

    def of(self, repository: str) -> Client:
        if client := self.find(repository):
            return client
        allowed = listed([client.url for client in self._clients.values()], 5)
        named = parse_remote(repository) or repository  # a URL may hold credentials
        raise RefusedError(f"{named} is not among packs.git.pull_requests.repositories, which are {allowed}")

    async def probe(self) -> str:
        """Read each repository with both tokens. Whether the second may also write is not known until it does."""
        for client in self._clients.values():
            with understood(REPLY):
                await client.default_branch()
                [_ async for _ in client.open_pull_requests()]
        return f"pull requests in {listed([client.name for client in self._clients.values()], 5)}"

    async def close(self) -> None:
        for writer in self._writers.values():
            await writer.close()


def _writer(host: Host) -> HttpClient:
    """Return a client with the host's address and TLS settings, and the write token for its only credential."""
    reading = host.settings
    if reading.write_token and reading.write_token == reading.token:
        raise InputError(f"packs.git.hosts.{host.name}: 'write_token' must not be the 'token' with which it reads")
    if reading.write_token_file and reading.write_token_file == reading.token_file:
        raise InputError(f"packs.git.hosts.{host.name}: 'write_token_file' must not be the 'token_file'")
    credentials = dict.fromkeys(("auth_header", "username", "password")) | {
        "url": reading.address,
        "token": reading.write_token,
        "token_file": reading.write_token_file,
        "headers": {name: value for name, value in reading.headers.items() if name.lower() not in _READ_HEADERS},
    }
    return HttpClient(host.brand, _WriterSettings.model_validate(dict(reading) | credentials), max_wait=0)
