"""Gives triage what the checks found: three listings, and then the few groups and consoles that matter."""

import asyncio
import re

from rootcall.packs.gce import checks
from rootcall.packs.gce.api import Api
from rootcall.packs.gce.checks import FAILING, Project, key_of
from rootcall.packs.gce.resources import Row
from rootcall.plugin import Reader, Scope, Telemetry
from rootcall.sdk.text import plural

MOST_GROUPS = 30  # so that requests do not grow with the project
MOST_CONSOLES = 10
MOST_FINDINGS, MOST_CHANGES = 50, 200
_NAMING_LABELS = ("instance_name", "instance_group", "instance_group_name", "instance", "node", "nodename")


async def gather(api: Api, scope: Scope, read: Reader) -> Telemetry:
    listings = await asyncio.gather(read("gce_instances"), read("gce_groups"), read("gce_operations"))
    instances, groups, operations = listings
    project = Project(api, _mentioned_names(scope), instances, operations)
    machines: list[Row] = instances.data or []
    wanted = project.asked | {row.get("group") for row in machines if row["instance"] in project.asked}
    ranked = sorted(groups.data or (), key=lambda row: row["group"] not in wanted)
    details = await asyncio.gather(
        *(read("gce_group", group=row["group"], location=row["location"]) for row in ranked[:MOST_GROUPS])
    )
    project.groups += [evidence for evidence in details if not evidence.failed]

    suspects = _suspects(project, machines)
    consoles = await asyncio.gather(
        *(read("gce_serial", instance=row["instance"], zone=row["zone"], lines=200) for row in suspects[:MOST_CONSOLES])
    )
    project.consoles |= zip(map(key_of, suspects), consoles, strict=False)

    failed = [evidence for evidence in (*listings, *details, *consoles) if evidence.failed]
    gaps = [f"Compute Engine could not be read in full: {evidence.digest}" for evidence in failed[:1]]
    gaps += [f"Compute Engine's listing leaves out {evidence.cut}." for evidence in listings if evidence.cut]
    if len(ranked) > MOST_GROUPS:
        gaps.append(f"Members' health was read for {MOST_GROUPS} of the {len(ranked)} instance groups.")
    partial = bool(gaps)
    if len(suspects) > MOST_CONSOLES:
        gaps.append(
            f"Consoles were read for {MOST_CONSOLES} of the {plural(len(suspects), 'instance')} that may need it."
        )
    if not machines and not failed:
        gaps.append(f"Project {api.project} has no instances.")
    subjects = {subject.name: subject for subject in (*map(project.instance, machines), *map(project.group, ranked))}
    return Telemetry(
        findings=tuple(checks.findings(project))[:MOST_FINDINGS],
        changes=tuple(checks.changes(project))[:MOST_CHANGES],
        subjects=subjects,
        checked=tuple(subjects),
        blind_spots=tuple(gaps),
        partial=partial,
    )


def _mentioned_names(scope: Scope) -> frozenset[str]:
    """Return the names that the signal mentions. An alert may name `web-1` as `web-1.c.shop.internal:9100`."""
    signal = scope.signal
    labelled = [labels.get(key, "") for labels in (signal.labels, *signal.members) for key in _NAMING_LABELS]
    named = [signal.subject.name if signal.subject else signal.text, *labelled]
    return frozenset(re.findall(r"(?<![\w.-])[a-z][a-z0-9-]*", " ".join(named).lower()))


def _suspects(project: Project, machines: list[Row]) -> list[Row]:
    """Return the running instances not known to be healthy: first those that the signal names, then failing ones."""
    health = {key: member.get("health") for key, (_, member) in project.membership.items()}
    found = [row for row in machines if row["status"] == "RUNNING" and health.get(key_of(row)) != "HEALTHY"]
    return sorted(found, key=lambda row: (row["instance"] not in project.asked, health.get(key_of(row)) not in FAILING))
