"""Chooses whose logs to read, within bounds that do not grow with the cluster, and reads them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rootcall.packs.kubernetes.checks.calls import leads_nowhere
from rootcall.packs.kubernetes.checks.context import Context
from rootcall.packs.kubernetes.checks.jobs import failed_run
from rootcall.packs.kubernetes.checks.starting import references
from rootcall.packs.kubernetes.inventory import Names
from rootcall.packs.kubernetes.objects import Fields, Resource, containers, is_init, statuses
from rootcall.packs.kubernetes.pod_logs import PodLogLine, pod_log_lines
from rootcall.packs.kubernetes.source import LOG_LINES, Source
from rootcall.plugin import Reader, Status
from rootcall.sdk.logs import technology_in
from rootcall.sdk.text import listed, shortened

MOST_IN_FULL = 12  # workloads of a live cluster whose logs are read to the usual length
MOST_WORKLOADS = 25  # whose logs are read at all
MOST_RECORDED = 500  # the same for a recording, which costs no requests
MOST_DUMPED = 100  # logs in a recording, for all of them to be read; more could fill the ledger
SAMPLED_LINES = 500
MOST_PODS = 3  # of a workload that is asked about, since one replica may fail alone
MOST_LOGS = 8  # of one workload, counting each container and run


@dataclass
class ReadLogs:
    lines: dict[Resource, list[PodLogLine]] = field(default_factory=dict)
    evidence: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


async def read_logs(
    context: Context, names: Names, source: Source, read: Reader, which: Mapping[str, object]
) -> ReadLogs:
    """Read the logs of the most relevant workloads.

    `which` holds extra tool arguments: the cluster, if there are several, and the end time, if one was given.
    """
    every_pod = 0 < source.log_count <= MOST_DUMPED
    wanted = await asyncio.to_thread(_by_interest, context, every_pod=every_pod)
    most = MOST_RECORDED if source.recorded else MOST_WORKLOADS
    chosen = list(wanted)[:most]
    in_full = most if source.recorded else MOST_IN_FULL
    batches = [(chosen[:in_full], LOG_LINES), (chosen[in_full:], SAMPLED_LINES)]
    calls = (
        read(
            "k8s_workload_logs",
            logs={log: names.of(workload) for workload in batch for log in wanted[workload]},
            lines=lines,
            **which,
        )
        for batch, lines in batches
        if batch
    )
    found, problems = ReadLogs(), list[str]()
    owners = {names.of(workload): workload for workload in chosen}
    for evidence in await asyncio.gather(*calls):
        problems += [evidence.digest] if evidence.failed else evidence.warnings
        if evidence.status is Status.OK:
            found.evidence.append(evidence.id)
            by_workload = defaultdict(list)
            for entry in await asyncio.to_thread(pod_log_lines, evidence.id, evidence.data.rows):
                by_workload[owners.get(entry.line.service)].append(entry)
            found.lines |= {workload: lines for workload, lines in by_workload.items() if workload}
    if problems:
        found.gaps.append(f"Some logs could not be read: {shortened(problems[0], 200)}")
    if source.log_count > MOST_DUMPED and (count := sum(len(wanted[own]) for own in chosen)) < source.log_count:
        found.gaps.append(f"Of {source.log_count:,} container logs, {count:,} were read: one pod's for most workloads.")
    if unread := [workload.name for workload in list(wanted)[most:]]:
        found.gaps.append(f"Logs were read for {most} of {len(wanted)} workloads, and not for {listed(unread, 3)}.")
    return found


def _by_interest(context: Context, *, every_pod: bool) -> dict[Resource, list[str]]:
    """Return the logs to read by workload, the most relevant first: what is asked about, its callees, what is in
    trouble, and its callers.
    """
    cluster = context.cluster
    asked = {workload for workload in cluster.workloads if workload.name in context.asked}
    below = {callee for workload in asked for callee in context.below(workload)}
    above = {caller for caller, callees in context.calls.items() if asked.intersection(callees)}

    def interest(workload: Resource) -> tuple[bool | float, ...]:
        troubled = bool(context.troubled_pods(workload) or failed_run(context, workload))
        addresses = context.addresses[workload]
        dangling = any(leads_nowhere(context, address) and not address.in_file for address in addresses)
        settings = [
            *(f"{address.scheme} {address}" for address in addresses),
            *(name for _, name, _ in references(workload.template)),
        ]
        client = technology_in(" ".join(settings)) is not None  # a database's trouble may show only in its clients
        near = workload in below
        return (
            workload in asked,
            near and troubled,
            near,
            troubled,
            workload in above,
            dangling,
            client,
            workload.changed,
        )

    def most_pods(workload: Resource) -> int:
        return max(MOST_PODS if workload in asked else 1, len(cluster.live_pods(workload)) if every_pod else 0)

    ordered = sorted(cluster.workloads, key=interest, reverse=True)
    logs = ((workload, _logs_of(context, workload, most_pods(workload))) for workload in ordered)
    return {workload: own[: MOST_DUMPED if every_pod else MOST_LOGS] for workload, own in logs if own}


def _logs_of(context: Context, workload: Resource, most_pods: int) -> list[str]:
    """Return the logs to read for a workload: of its troubled pods that have run, then of the others, newest first."""
    cluster = context.cluster
    pods = sorted(cluster.pods(workload), key=lambda pod: -pod.created)
    failed = [pod for pod in pods if pod.text("status.phase") == "Failed"] if failed_run(context, workload) else []
    sample_pod = cluster.sample_pod(workload)
    ordered = dict.fromkeys([*context.troubled_pods(workload), *failed, *cluster.ready_pods(workload), *pods])
    each = (list(_container_logs(pod, sample_pod)) for pod in ordered)
    return [log for logs in islice(filter(None, each), most_pods) for log in logs]


def _container_logs(pod: Resource, twin: Resource) -> Iterator[str]:
    """Yield each container that has run, as `k8s_workload_logs` names it. A thinned pod has those of its `twin`."""
    known: Sequence[Fields] = statuses(pod)
    if not known and pod.text("status.phase") in ("Running", "Succeeded", "Failed"):
        known = containers(pod) or containers(twin.template)
    for status in sorted(known, key=lambda status: (bool(status.get("ready")), is_init(pod, status))):
        log = f"{pod.namespace}/{pod.name}/{status.text('name')}"
        if status.count("restartCount") and not status.get("state.waiting"):  # one that waits shows its last run
            yield f"{log}/previous"
        if status.count("restartCount") or status.get("lastState.terminated") or not status.get("state.waiting"):
            yield log
