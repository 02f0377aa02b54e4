"""Releases that were followed by trouble, each with one guilty commit or none. `python -m bench.commits` scores them.

They were written without sight of how commits are ranked, and are model-labelled. The logs are written, not recorded:
an application's frames are computed from its code, and a library's frames only resemble the real ones.
`LATER_SCENARIOS` is a second set, with applications of its own and names that end in `-b`.
`THIRD_SCENARIOS` is another such set, with names that end in `-c`. `SCENARIOS` holds all three.
"""

from . import (
    go_inventory,
    go_meters,
    go_scooters,
    go_webhooks,
    java_billing,
    java_claims,
    java_parking,
    java_tracking,
    node_boxoffice,
    node_cart,
    node_gyms,
    node_search,
    python_clinic,
    python_lending,
    python_orders,
    python_payroll,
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
LATER_MODULES = (python_clinic, python_payroll, java_claims, go_scooters, node_boxoffice)
LATER_SCENARIOS = {scenario.name: scenario for module in LATER_MODULES for scenario in module.SCENARIOS}
THIRD_MODULES = (python_lending, java_parking, go_meters, node_gyms)
THIRD_SCENARIOS = {scenario.name: scenario for module in THIRD_MODULES for scenario in module.SCENARIOS}
SCENARIOS = {scenario.name: scenario for module in MODULES for scenario in module.SCENARIOS}
SCENARIOS |= LATER_SCENARIOS | THIRD_SCENARIOS

__all__ = ["LATER_SCENARIOS", "SCENARIOS", "THIRD_SCENARIOS", "Built", "Scenario", "build"]
