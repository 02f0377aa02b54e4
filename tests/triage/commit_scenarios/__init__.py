"""Releases that were followed by trouble, each with one guilty commit or none. `python -m bench.commits` scores them.

They were written without sight of how commits are ranked, and are model-labelled. The logs are written, not recorded:
an application's frames are computed from its code, and a library's frames only resemble the real ones.
"""

from . import (
    go_inventory,
    go_webhooks,
    java_billing,
    java_tracking,
    node_cart,
    node_search,
    python_orders,
    python_previews,
)
from .building import Built, build
from .scenario import Scenario

MODULES = (
    python_orders,
    python_previews,
    java_billing,
    java_tracking,
    go_inventory,
    go_webhooks,
    node_cart,
    node_search,
)
SCENARIOS = {scenario.name: scenario for module in MODULES for scenario in module.SCENARIOS}

__all__ = ["SCENARIOS", "Built", "Scenario", "build"]
