"""Git repositories: local clones, GitHub, GitLab, Gitea and Forgejo."""

from collections.abc import Mapping
from typing import Any

from rootcall.core.values import validated
from rootcall.packs.git.hosts import Hosts
from rootcall.packs.git.settings import Settings
from rootcall.plugin import Pack

__all__ = ["Settings", "load"]


def load(given: Mapping[str, Any]) -> Pack:
    settings = validated(Settings, given, "packs.git")
    hosts = Hosts(settings.hosts)
    return Pack(name="git", secrets=hosts.secrets, close=hosts.close)
