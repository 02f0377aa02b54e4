"""Finds the repository that holds a component's code, or that a change names."""

from collections.abc import Collection, Mapping

from rootcall.packs.git.clone import Clone
from rootcall.packs.git.hosted import hosted_repository
from rootcall.packs.git.hosts import Hosts
from rootcall.packs.git.reader import Repository
from rootcall.packs.git.remotes import Remote, parse_remote
from rootcall.packs.git.settings import RepositorySettings
from rootcall.plugin import BackendError
from rootcall.sdk.errors import understood
from rootcall.sdk.text import plural


class Repositories:
    def __init__(self, settings: Mapping[str, RepositorySettings], hosts: Hosts) -> None:
        self.settings, self._hosts = {name.lower(): entry for name, entry in settings.items()}, hosts

    async def find(self, component: str, url: str | None = None) -> Repository | None:
        """Return the repository of `name` or `namespace/name`, unless `url` names another that can be read.

        `url` is untrusted. It can select a configured repository or a configured host, and never a path."""
        own = self.settings.get(component.lower()) or self.settings.get(component.lower().rpartition("/")[2])
        if (remote := parse_remote(url or "")) is None:
            return await self.open(own) if own else None
        if own:
            repository = await self.open(own)
            known = parse_remote(repository.name)
            if known is None or known.same_as(remote):
                return repository
        for entry in self.settings.values():
            if entry.remote and entry.remote.same_as(remote):
                return await self.open(entry.model_copy(update={"folder": ""}))
        if own and not self._hosts.find(remote):
            return await self.open(own)  # it may be a mirror's
        return hosted_repository(self._hosts.of(remote), remote, "")

    async def open(self, entry: RepositorySettings) -> Repository:
        if entry.path is None:
            assert entry.remote is not None
            return hosted_repository(self._hosts.of(entry.remote), entry.remote, entry.folder)
        clone = await Clone.open(entry.path.expanduser(), entry.folder)
        if remote := entry.remote or parse_remote(clone.origin):
            clone.name, clone.commit_url = self._links(remote)
        return clone

    async def probe(self) -> str:
        """Read the newest commit of each configured repository."""
        for entry in self.settings.values():
            repository = await self.open(entry)
            with understood("the host's answer"):
                if await repository.resolve("HEAD") is None:
                    raise BackendError(f"{repository.name} has no commit: {repository.why_missing()}")
        return f"the code of {plural(len(self.settings), 'component')}"

    def _links(self, remote: Remote) -> tuple[str, str]:
        host = self._hosts.find(remote)
        return (host.web_url(remote), host.commit_url(remote)) if host else (str(remote), f"{remote}/commit/")

    def is_within(self, component: str, namespaces: Collection[str]) -> bool:
        """Whether the configuration itself places the repository in one of these namespaces."""
        namespace, slash, _ = component.partition("/")
        return bool(slash) and namespace in namespaces and component.lower() in self.settings
