"""Runs every check. Triage, and not this pack, works out which fault accounts for which."""

from collections import defaultdict
from dataclasses import replace

from rootcall.packs.kubernetes.checks.admission import check_admission, check_service_quotas
from rootcall.packs.kubernetes.checks.calls import check_addresses
from rootcall.packs.kubernetes.checks.context import Check, Cleared, Context, Fault
from rootcall.packs.kubernetes.checks.controllers import (
    check_autoscalers,
    check_budgets,
    check_daemon_sets,
    check_replicas,
    check_rollouts,
)
from rootcall.packs.kubernetes.checks.databases import check_databases
from rootcall.packs.kubernetes.checks.deletion import check_deletions
from rootcall.packs.kubernetes.checks.dns import check_dns_server, check_resolvers
from rootcall.packs.kubernetes.checks.jobs import check_jobs
from rootcall.packs.kubernetes.checks.network import check_network_policies
from rootcall.packs.kubernetes.checks.nodes import check_controllers, check_nodes, check_service_proxy
from rootcall.packs.kubernetes.checks.pods import check_displaced, check_pods
from rootcall.packs.kubernetes.checks.rights import check_rights
from rootcall.packs.kubernetes.checks.routes import check_routes
from rootcall.packs.kubernetes.checks.services import check_services
from rootcall.packs.kubernetes.checks.variables import check_duplicates, check_stale_config
from rootcall.packs.kubernetes.checks.volumes import check_claims
from rootcall.packs.kubernetes.objects import Resource
from rootcall.sdk.times import DAY

# A check that names the setting at fault comes before one that sees only what the setting did.
CHECKS: tuple[Check, ...] = (
    check_nodes,
    check_controllers,
    check_admission,
    check_service_quotas,
    check_databases,
    check_rights,
    check_deletions,
    check_dns_server,
    check_resolvers,
    check_duplicates,
    check_stale_config,
    check_displaced,
    check_network_policies,
    check_pods,
    check_services,
    check_addresses,
    check_routes,
    check_replicas,
    check_claims,
    check_autoscalers,
    check_budgets,
    check_jobs,
    check_daemon_sets,
    check_rollouts,
    check_service_proxy,
)


def run_checks(context: Context) -> tuple[list[Fault], list[Cleared]]:
    """Run the checks. Return the faults, one per object and cause, the most specific first, and what was cleared."""
    cluster = context.cluster
    verdicts = [verdict for check in CHECKS for verdict in check(context)]

    def vagueness(fault: Fault) -> tuple[bool, ...]:
        chronic = not cluster.is_recent(fault.since or cluster.now, DAY)
        return fault.minor, fault.symptom, fault.inferred, chronic, bool(cluster.ready_pods(fault.about))

    alike: dict[tuple[tuple[str, str, str], str], list[Fault]] = defaultdict(list)
    for fault in sorted((verdict for verdict in verdicts if isinstance(verdict, Fault)), key=vagueness):
        alike[fault.about.key, fault.cause].append(fault)
    faults = [replace(same[0], explains=_explained_by(same)) for same in alike.values()]
    involved = {part.key[1:] for fault in faults for part in (fault.about, *fault.involves, *fault.explains)}
    return faults, [
        verdict for verdict in verdicts if isinstance(verdict, Cleared) and verdict.about.key[1:] not in involved
    ]


def _explained_by(faults: list[Fault]) -> list[Resource]:
    return list(dict.fromkeys(part for fault in faults for part in fault.explains if part.key != fault.about.key))
