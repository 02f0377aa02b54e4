"""`packs.git.pull_requests`: the repositories in which a pull request may be opened."""

from typing import Annotated

from pydantic import AfterValidator, Field

from rootcall.core.values import OR_ONE, Names, Strict
from rootcall.packs.git.remotes import parse_remote


def _repository(url: str) -> str:
    if (remote := parse_remote(url)) is None:
        raise ValueError("must be a repository's URL, like https://github.com/acme/deploy")
    return str(remote)


RepositoryUrl = Annotated[str, AfterValidator(_repository)]


class SourceSettings(Strict):
    """Where a workload's manifests or Helm values are, if the cluster does not say."""

    repository: RepositoryUrl
    branch: str | None = None
    folder: str = ""
    values: Names = ()
    """Helm values files, from the repository's root. A later one overrides an earlier."""


class PullRequestSettings(Strict):
    repositories: Annotated[tuple[RepositoryUrl, ...], OR_ONE, Field(min_length=1)]
    """No pull request is opened in any other."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """By the workload's name, or by `namespace/name`."""
