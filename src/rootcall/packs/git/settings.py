"""The git pack's settings: where each component's code is, and the hosts that may be contacted."""

from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from rootcall.packs.git.pull_requests.settings import PullRequestSettings
from rootcall.packs.git.remotes import Remote, parse_remote
from rootcall.sdk.http import Connection
from rootcall.sdk.settings import Strict


class HostKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"
    FORGEJO = "forgejo"


_PUBLIC_HOSTS = {"github.com": "github", "gitlab.com": "gitlab", "gitea.com": "gitea", "codeberg.org": "forgejo"}
API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1", "forgejo": "/api/v1"}


class HostSettings(Connection):
    """One Git host. `url` is its API's, and `token` need only read."""

    credentials_cure: ClassVar[str] = "give this host a 'token' that may read the repository, under packs.git.hosts"
    path_cure: ClassVar[str] = "the repository or the commit does not exist, or this host's 'token' may not read it"

    kind: HostKind
    """The software that the host runs. It may be left out for github.com, gitlab.com, gitea.com and codeberg.org."""
    write_token: str | None = None
    """A token that may push branches and open pull requests, and is used for nothing else. It must differ from `token`,
    which need only read."""
    write_token_file: Path | None = None
    """A file that holds `write_token`. It is read for each request, so the token can be rotated."""

    @property
    def secrets(self) -> list[str]:
        return [*super().secrets, *(self.write_token or "").split()]


class RepositorySettings(Strict):
    """Where a component's code is. With both `path` and `url`, the clone is read and the URL gives the links."""

    path: Path | None = None
    """A local clone to read. rootcall never fetches, so keep it up to date."""
    url: str | None = None
    """The repository's URL, to read through its host's API. With `path`, the clone is read and this gives the links."""
    folder: str = ""
    """The component's folder, in a repository that holds several. By default, the whole repository."""
    environment: str | None = None
    """The GitHub or GitLab environment whose deployments count as changes to this component. It needs `url`."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        return {"url" if is_url(str(given)) else "path": given}

    @field_validator("url")
    @classmethod
    def _names_a_repository(cls, url: str | None) -> str | None:
        if url is not None and parse_remote(url) is None:
            raise ValueError("must be a repository's URL, like https://github.com/acme/shop")
        return url

    @field_validator("folder")
    @classmethod
    def _inside(cls, folder: str) -> str:
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        if ".." in parts:
            raise ValueError("must be a folder inside the repository")
        return "/".join(parts)

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if not (self.path or self.url):
            raise ValueError("must have the 'path' of a clone, or a 'url'")
        if self.environment and not self.url:
            raise ValueError("must have a 'url', for the deployments to its 'environment' to be read")
        return self

    @property
    def remote(self) -> Remote | None:
        return parse_remote(self.url) if self.url else None


class Settings(Strict):
    repositories: dict[str, RepositorySettings] = Field(default_factory=dict)
    """Where each component's code is, by its name or `namespace/name`. A bare path or URL will do as the value."""
    hosts: dict[str, HostSettings] = Field(default_factory=dict)
    """The only Git hosts that rootcall may contact, each by the name in its repositories' URLs, such as `github.com`. A
    host's `url` is its API's, and is needed only if that is not in the usual place."""
    pull_requests: PullRequestSettings | None = None
    """Lets rootcall propose fixes as pull requests. Without it, none is ever opened."""

    @field_validator("hosts", mode="before")
    @classmethod
    def _with_defaults(cls, hosts: Any) -> Any:
        if not isinstance(hosts, dict):
            return hosts
        return {str(name).lower(): _host_defaults(str(name).lower(), given) for name, given in hosts.items()}


def is_url(text: str) -> bool:
    """Whether a repository's short form is a URL, and not the path of a clone."""
    return "://" in text or parse_remote(text) is not None


def _host_defaults(name: str, given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    if "/" in name:
        raise ValueError("must be keyed by a host's name, like github.com, and not by a URL")
    kind = given.get("kind", _PUBLIC_HOSTS.get(name))
    url = "https://api.github.com" if name == "github.com" else f"https://{name}{API_PATHS.get(str(kind), '')}"
    return {"url": url} | ({"kind": kind} if kind else {}) | given
