"""`packs.git.pull_requests`: the repositories in which a pull request may be opened."""

from typing import Annotated

from pydantic import AfterValidator, Field

from rootcall.packs.git.remotes import parse_remote
from rootcall.sdk.settings import OR_ONE, Names, Strict


def _repository(url: str) -> str:
    if (remote := parse_remote(url)) is None:
        raise ValueError("must be a repository's URL, like https://github.com/acme/deploy")
    return str(remote)


RepositoryUrl = Annotated[str, AfterValidator(_repository)]


class SourceSettings(Strict):
    """Where a workload's manifests or Helm values are, if the cluster does not say."""

    repository: RepositoryUrl
    """The URL of the repository that holds them."""
    branch: str | None = None
    """The branch that is deployed, which pull requests go into. By default, the repository's default branch."""
    folder: str = ""
    """The folder of the manifests, the kustomization or the chart. By default, the repository's root."""
    values: Names = ()
    """The Helm values files, as paths from the repository's root; a later one overrides an earlier. By default, the
    `values.yaml` of a chart in `folder`."""


class PullRequestSettings(Strict):
    repositories: Annotated[tuple[RepositoryUrl, ...], OR_ONE, Field(min_length=1)]
    """The URLs of the only repositories in which a pull request may be opened."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """Where a workload's manifests or Helm values are, by its name or `namespace/name`. By default, its Argo CD or Flux
    objects say."""
