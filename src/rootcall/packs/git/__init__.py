"""Git repositories: local clones, GitHub, GitLab, Gitea and Forgejo."""

from collections.abc import Mapping
from typing import Any

from rootcall.packs.git.deployments import Deployments
from rootcall.packs.git.hosts import Hosts
from rootcall.packs.git.repositories import Repositories
from rootcall.packs.git.settings import Settings
from rootcall.packs.git.tools import git_tools
from rootcall.plugin import Pack
from rootcall.sdk.settings import validated

__all__ = ["Settings", "load"]


def load(given: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, given, "packs.git")
    hosts = Hosts(settings.hosts)
    repositories, deployments = Repositories(settings.repositories, hosts), Deployments(settings.repositories, hosts)
    pack = Pack(
        name="git",
        tools=git_tools(repositories, deployments),
        feed=deployments.feed if deployments.followed else None,
        probe=repositories.probe,
        secrets=hosts.secrets,
        close=hosts.close,
    )
    if settings.pull_requests:
        from rootcall.packs.git.pull_requests.pack import with_pull_requests

        return with_pull_requests(pack, settings.pull_requests, hosts)
    return pack
