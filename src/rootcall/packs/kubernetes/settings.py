"""`packs.kubernetes` in the configuration."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from rootcall.plugin import InputError
from rootcall.sdk.settings import Names, Strict
from rootcall.sdk.times import Duration

_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_NAME = re.compile(r"[A-Za-z0-9][\w.:@-]{0,252}", re.ASCII)


def checked_namespace(text: str) -> str:
    if text and not _NAMESPACE.fullmatch(text):
        raise InputError(f"{text[:80]!r} cannot name a namespace, which has only a-z, 0-9 and hyphens")
    return text


def checked_name(text: str) -> str:
    if text and not _NAME.fullmatch(text):
        raise InputError(f"{text[:80]!r} cannot name a Kubernetes object")
    return text


class SignIn(Strict):
    kubeconfig: str | None = None
    """The kubeconfig file, or several joined as in `KUBECONFIG`. `~/.kube/config` is read only if you name it."""
    context: str | None = None
    """The kubeconfig's context to use. By default, its current one."""
    in_cluster: bool = False
    """Whether to use the service account of the pod that rootcall runs in, in place of a kubeconfig."""


class ClusterSettings(SignIn):
    namespaces: Names = ()
    """The only namespaces to read. By default, all that the credentials allow."""
    actions: SignIn | None = None
    """Other credentials, used only to apply approved fixes, and from the same kubeconfig unless they name one. Without
    it, fixes use the same credentials as reads."""

    @property
    def for_actions(self) -> SignIn | None:
        """Return the credentials for actions, which use the same kubeconfig unless they name their own."""
        own = self.actions
        return own and own.model_copy(update={"kubeconfig": own.kubeconfig or self.kubeconfig})

    @field_validator("namespaces")
    @classmethod
    def _named(cls, namespaces: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(checked_namespace(name) for name in namespaces if name)


class Settings(ClusterSettings):
    clusters: dict[str, ClusterSettings] = Field(default_factory=dict)
    """Several clusters, each by the name in its alerts' `cluster` label. Each inherits `kubeconfig` and `namespaces`
    unless it sets its own."""
    timeout: Duration = Field(20.0, gt=0)
    """How long one request to the API server may take. A list with all its pages counts as one."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if not all(
            cluster_settings.kubeconfig or cluster_settings.in_cluster for cluster_settings in self.each().values()
        ):
            raise ValueError(
                "must name a cluster; give --kubeconfig, or set 'kubeconfig', or 'in_cluster: true' inside a pod"
            )
        if any(
            own and not (own.kubeconfig or own.in_cluster)
            for own in (cluster_settings.for_actions for cluster_settings in self.each().values())
        ):
            raise ValueError("'actions' must have 'kubeconfig' or 'in_cluster: true'")
        if self.clusters and self.actions:
            raise ValueError("must have 'actions' under each of its clusters, not beside them")
        return self

    def each(self) -> dict[str | None, ClusterSettings]:
        """Return each cluster's settings by name. A cluster inherits the kubeconfig and namespaces that it omits."""
        shared = {"kubeconfig": self.kubeconfig, "namespaces": self.namespaces}
        named: dict[str | None, ClusterSettings] = {
            name: cluster_settings.model_copy(
                update={key: value for key, value in shared.items() if not getattr(cluster_settings, key)}
            )
            for name, cluster_settings in self.clusters.items()
        }
        return named or {None: self}
