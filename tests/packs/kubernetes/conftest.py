from contextlib import closing

import pytest

from lab import kubernetes, node
from lab.servers import MissingServerError, program
from tests.conftest import require


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    """A real control plane, with a pool of nodes for each way that a pod can be kept off them."""
    for name in kubernetes.PROGRAMS:
        require(name)
    with closing(kubernetes.ControlPlane(tmp_path_factory.mktemp("kubernetes"))) as started:
        started.add_node("alder", {"pool": "general"})
        started.add_node("birch", {"pool": "general"})
        started.add_node("cedar", {"pool": "legacy"}, unschedulable=True)
        started.add_node("damson", {"pool": "batch"}, taints=[{"key": "spot", "value": "yes", "effect": "NoSchedule"}])
        started.add_node("elm", {"node-role.kubernetes.io/control-plane": ""}, unschedulable=True)
        yield started


@pytest.fixture(scope="session")
def with_node(plane):
    """The control plane, with a real kubelet and containerd. This alone may skip in CI, where a node cannot run."""
    try:
        for name in node.PROGRAMS:
            program(name)
        real = node.Node(plane)
    except (MissingServerError, node.UnfitMachineError) as error:
        pytest.skip(str(error))
    with closing(real):
        yield plane
