"""What rootcall can change in a cluster, once a proposal is approved. docs/fixes.md lists it."""

from collections.abc import Sequence
from typing import Any

from rootcall.packs.kubernetes.actions.cluster_client import ClusterClient
from rootcall.packs.kubernetes.actions.nodes import Cordon, Drain, Uncordon
from rootcall.packs.kubernetes.actions.pods import DeletePod
from rootcall.packs.kubernetes.actions.workloads import Restart, Scale, SetResources, Undo
from rootcall.plugin import Action

__all__ = ["ClusterClient", "actions_on"]


def actions_on(clusters: Sequence[ClusterClient]) -> list[Action[Any]]:
    return [kind(clusters) for kind in (Restart, Undo, Scale, DeletePod, SetResources, Cordon, Drain, Uncordon)]
