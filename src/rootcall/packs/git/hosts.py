"""The configured Git hosts, each with the one client that holds its credentials."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from rootcall.packs.git.remotes import Remote
from rootcall.packs.git.settings import API_PATHS, HostKind, HostSettings
from rootcall.plugin import BackendError
from rootcall.sdk.http import HttpClient, segment

_BRANDS = {HostKind.GITHUB: "GitHub", HostKind.GITLAB: "GitLab", HostKind.GITEA: "Gitea", HostKind.FORGEJO: "Forgejo"}
_GITHUB_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


class Host:
    def __init__(self, name: str, settings: HostSettings) -> None:
        if settings.kind is HostKind.GITHUB:
            settings = settings.model_copy(update={"headers": _GITHUB_HEADERS | settings.headers})
        self.name, self.settings, self.kind = name, settings, settings.kind
        self.brand = _BRANDS[self.kind]
        self.client = HttpClient(self.brand, settings)
        # A host that is served under a path has that path in front of its projects' names.
        path = urlsplit(settings.url).path
        self._prefix = path.removesuffix(API_PATHS[self.kind]).strip("/") if API_PATHS[self.kind] in path else ""

    def project(self, remote: Remote) -> str:
        """Return the repository's name on this host, such as `acme/shop`."""
        name = remote.project.removeprefix(f"{self._prefix}/")
        return name if self.kind is HostKind.GITLAB else "/".join(name.split("/")[:2])

    def api_path(self, remote: Remote) -> str:
        """Return the path under which the API has everything about a repository."""
        name = self.project(remote)
        return f"/projects/{segment(name)}" if self.kind is HostKind.GITLAB else f"/repos/{name}"

    def web_url(self, remote: Remote) -> str:
        scheme = urlsplit(self.settings.url).scheme
        return "/".join(filter(None, [f"{scheme}://{self.name}", self._prefix, self.project(remote)]))

    def commit_url(self, remote: Remote) -> str:
        """Return what a commit's id is appended to, to link to it."""
        return self.web_url(remote) + ("/-/commit/" if self.kind is HostKind.GITLAB else "/commit/")


class Hosts:
    """The configured hosts. A URL from an annotation or a pushed change can only select one of these."""

    def __init__(self, settings: Mapping[str, HostSettings]) -> None:
        self._hosts = {name: Host(name, host) for name, host in settings.items()}

    def __iter__(self) -> Iterator[Host]:
        return iter(self._hosts.values())

    def find(self, remote: Remote) -> Host | None:
        """Return a repository's host, if it is configured. An SSH address matches the host's name on any one port."""
        on_a_port = [host for name, host in self._hosts.items() if name.partition(":")[0] == remote.host]
        return self._hosts.get(remote.host) or (on_a_port[0] if len(on_a_port) == 1 else None)

    def of(self, remote: Remote) -> Host:
        """Return a repository's host, or raise a `BackendError` that says how to add it."""
        if host := self.find(remote):
            return host
        raise BackendError(f"{remote.host} is not contacted, since it is not under packs.git.hosts; add it there")

    @property
    def secrets(self) -> list[str]:
        return [secret for host in self for secret in host.settings.secrets]

    async def close(self) -> None:
        for host in self:
            await host.client.close()
