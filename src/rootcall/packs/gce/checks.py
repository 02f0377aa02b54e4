"""Turns a project's instances, groups, operations and consoles into findings, with a fix where one is clear."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rootcall.packs.gce.api import Api
from rootcall.packs.gce.console import Symptom, trouble
from rootcall.packs.gce.resources import Row
from rootcall.plugin import ActionCall, Change, ChangeKind, Citation, Evidence, Fact, Finding, Severity, Subject
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.text import shortened
from rootcall.sdk.times import clock, parse_time

INSTANCE, GROUP = "Instance", "InstanceGroup"
FAILING = ("UNHEALTHY", "TIMEOUT")
LONGEST_LINE = 200  # characters

CAUSES = {
    "kernel_hang": "a machine's kernel has panicked or locked up",
    "boot_failure": "a machine does not finish booting",
    "unhealthy_instance": "one instance of a group fails its health check",
    "unhealthy_group": "most instances of a group fail their health check",
    "instance_stopped": "a machine was stopped, preempted or lost its host",
    "cannot_create": "a group's new instances are refused, as for a missing image or network",
    "scaled_to_zero": "a workload that is called has no replicas",
}
_KINDS = {"instances": INSTANCE, "instanceGroupManagers": GROUP}
_UNEXPECTED_STOPS = {
    "preempted": "was preempted",
    "hostError": "lost its host",
    "guestTerminate": "was shut down from inside",
    "terminateOnHostMaintenance": "was stopped for its host's maintenance",
}
_CHANGE_KINDS = {
    **dict.fromkeys(("setInstanceTemplate", "applyUpdatesToInstances"), ChangeKind.DEPLOY),
    **dict.fromkeys(("reset", "start", "resume", "recreateInstances"), ChangeKind.RESTART),
}
_REQUESTED_STOPS = {"stop": "was stopped", "suspend": "was suspended"}


@dataclass
class Project:
    """What the feed read, as it is in the ledger."""

    api: Api
    asked: frozenset[str]
    """The names that the signal mentions."""
    instances: Evidence
    operations: Evidence
    groups: list[Evidence] = field(default_factory=list)
    consoles: dict[tuple[str, str], Evidence] = field(default_factory=dict)
    """By zone and instance."""

    def instance(self, row: Row) -> Subject:
        return self.api.subject(INSTANCE, row["zone"], row["instance"])

    def group(self, row: Row) -> Subject:
        return self.api.subject(GROUP, row["location"], row["group"])

    def latest(self, location: str, target: str, *operations: str) -> Row | None:
        done = (row for row in self.operations.data or () if "errors" not in row and row.get("operation") in operations)
        return next((row for row in done if (row.get("location"), row.get("target")) == (location, target)), None)

    @cached_property
    def membership(self) -> dict[tuple[str, str], tuple[Evidence, Row]]:
        return {key_of(row): (group, row) for group in self.groups for row in group.data["members"]}


def key_of(row: Row) -> tuple[str, str]:
    return row.get("zone", ""), row.get("instance", "")


def findings(project: Project) -> Iterator[Finding]:
    for evidence in project.groups:
        yield from _of_group(project, evidence)
    for row in project.instances.data or ():
        group, member = project.membership.get(key_of(row), (None, {}))
        if group and _mostly_failing(group):
            continue
        if found := _stopped(project, row) or _unhealthy(project, row, group, member):
            whole = [project.group(group.data["group"])] if group else []
            yield found.model_copy(
                update={"involves": tuple(whole), "explains": tuple(subject.name for subject in whole)}
            )


def changes(project: Project) -> Iterator[Change]:
    """Yield the changes that people and their tools made. Those of Google's own agents only follow from them."""
    for row in project.operations.data or ():
        user = row.get("user", "system")
        by_user = user != "system" and not user.endswith("@cloudservices.gserviceaccount.com")
        if by_user and "errors" not in row and (kind := _KINDS.get(row.get("kind", ""))):
            fact = fact_about(project.operations, f"{user} ran {row.get('operation')} on {row.get('target')}", row)
            subject = project.api.subject(kind, row.get("location", ""), row.get("target", ""))
            time, did = parse_time(row["time"]), _kind_of(row.get("operation", ""))
            yield Change(subject=subject, time=time, observation=fact, kind=did, author=user)


def _kind_of(operation: str) -> ChangeKind:
    edits = operation.startswith(("set", "update", "patch"))
    return _CHANGE_KINDS.get(operation, ChangeKind.CONFIG if edits else ChangeKind.OTHER)


def _finding(subject: Subject, cause: str, *facts: Fact, critical: bool = True, **more: Any) -> Finding:
    whole = Fact(text=" ".join(fact.text for fact in facts), citations=sum((fact.citations for fact in facts), ()))
    severity = Severity.CRITICAL if critical else Severity.WARNING
    return Finding(subject=subject, severity=severity, cause=cause, observation=whole, **more)


def _failing(group: Evidence) -> list[Row]:
    return [row for row in group.data["members"] if row.get("health") in FAILING]


def _mostly_failing(group: Evidence) -> bool:
    failing = len(_failing(group))
    return failing > 1 and 2 * failing >= len(group.data["members"])


def _of_group(project: Project, evidence: Evidence) -> Iterator[Finding]:
    group, members = evidence.data["group"], evidence.data["members"]
    subject, name = project.group(group), group["group"]
    explains = tuple(row["instance"] for row in members if "instance" in row)
    if refused := [row for row in members if "errors" in row and row["action"] != "NONE"]:
        error = shortened(refused[0]["errors"][0], LONGEST_LINE)
        text = f"{name} has {group['serving']} of {group['size']} instances serving, and cannot make more: `{error}`."
        cause = "capacity" if "QUOTA" in error or "EXHAUSTED" in error else "cannot_create"
        yield _finding(subject, cause, fact_about(evidence, text, group, refused[0]), explains=explains)
    if _mostly_failing(evidence):  # they share the fault, so a new instance would have it too
        failing = _failing(evidence)
        text = f"{name} has {group['serving']} of {group['size']} instances serving; others fail their health check."
        said = [found[1] for row in failing if (found := _console(project, row))]
        facts = [fact_about(evidence, text, group, failing[0]), *said[:1]]
        yield _finding(subject, "unhealthy_group", *facts, explains=explains)
    for scaler in evidence.data["scaling"]:
        if "CAPPED_AT_MAX_NUM_REPLICAS" in scaler.get("states", ()):
            text = f"The autoscaler of {name} wants more instances than its maximum of {scaler['most']}."
            yield _finding(subject, "capacity", fact_about(evidence, text, scaler), critical=False)
    # An empty group is ordinary, unless the signal names it.
    if not group["size"] and name in project.asked:
        yield _emptied(project, evidence)


def _emptied(project: Project, evidence: Evidence) -> Finding:
    group = evidence.data["group"]
    name, subject = group["group"], project.group(group)
    facts = [fact_about(evidence, f"{name} has a size of 0.", group)]
    if not (resize := project.latest(group["location"], name, "resize")):
        return _finding(subject, "scaled_to_zero", *facts)
    # No operation records a size, but the group deleted one instance for each that it had.
    deleted = {
        row["target"]
        for row in project.operations.data
        if (row.get("operation"), row.get("kind")) == ("delete", "instances")
        and row["time"] >= resize["time"]
        and row.get("location", "").startswith(group["location"])
        and row.get("target", "").rpartition("-")[0] == group.get("prefix")
    }
    since = parse_time(resize["time"])
    facts.append(fact_about(project.operations, f"{resize.get('user')} resized it at {clock(since)}.", resize))
    remedy = ActionCall(
        name="mig.resize", parameters={"group": name, "location": group["location"], "size": len(deleted)}
    )
    known = deleted and not project.operations.cut
    return _finding(subject, "scaled_to_zero", *facts, since=since, remedy=remedy if known else None)


def _stopped(project: Project, row: Row) -> Finding | None:
    """Report a stopped instance, if it stopped unexpectedly or the signal names it."""
    if row["status"] not in ("TERMINATED", "STOPPED", "SUSPENDED", "REPAIRING"):
        return None
    name, ways = row["instance"], _UNEXPECTED_STOPS | _REQUESTED_STOPS
    why = project.latest(row["zone"], name, *ways)
    # A group replaces what it loses.
    unexpected = row["status"] == "REPAIRING" or (why and why["operation"] in _UNEXPECTED_STOPS and "group" not in row)
    if not (unexpected or name in project.asked):
        return None
    facts, since = [fact_about(project.instances, f"{name} is {row['status']}.", row)], None
    if why:
        since, by = parse_time(why["time"]), f" by {why.get('user')}" if why["operation"] in _REQUESTED_STOPS else ""
        facts.append(fact_about(project.operations, f"It {ways[why['operation']]}{by} at {clock(since)}.", why))
    critical = name in project.asked or not row.get("spot")
    return _finding(project.instance(row), "instance_stopped", *facts, critical=critical, since=since)


def _console(project: Project, row: Row) -> tuple[Symptom, Fact] | None:
    evidence = project.consoles.get(key_of(row))
    if not (evidence and evidence.data and (found := trouble(evidence.data))):
        return None
    symptom, line = found
    text = f"The console of {row['instance']} says `{shortened(line.strip(), LONGEST_LINE)}`."
    return symptom, Fact(text=text, citations=(Citation(evidence=evidence.id, quote=line[:LONGEST_LINE]),))


def _unhealthy(project: Project, row: Row, group: Evidence | None, member: Row) -> Finding | None:
    name, failing = row["instance"], member.get("health") in FAILING
    symptom, said = _console(project, row) or (None, None)
    if not failing and not (symptom and (symptom.fatal or name in project.asked) and member.get("health") != "HEALTHY"):
        return None
    facts = [said] if said else []
    repairing = member.get("action", "NONE") != "NONE"
    if group and failing:
        whole = group.data["group"]
        text = f"{name} fails its health check; {whole['group']} has {whole['serving']} of {whole['size']} serving"
        text += ", and is repairing it." if repairing else "."
        facts.insert(0, fact_about(group, text, member, whole))
    cause, remedy = symptom.cause if symptom else "unhealthy_instance", None
    if symptom and cause == "kernel_hang" and (symptom.fatal or failing):
        remedy = ActionCall(name="gce.instance_reset", parameters={"instance": name, "zone": row["zone"]})
    elif group and failing and _can_rebuild(group):
        which = {"group": whole["group"], "location": whole["location"], "instance": name}
        remedy = ActionCall(name="mig.recreate_instance", parameters=which)
    return _finding(project.instance(row), cause, *facts, remedy=None if repairing else remedy)


def _can_rebuild(group: Evidence) -> bool:
    """Whether rebuilding is safe: the group is not stateful, and a healthy member runs its current template."""
    whole = group.data["group"]
    healthy = (row for row in group.data["members"] if row.get("health") == "HEALTHY")
    return not whole.get("stateful") and any(row.get("template") == whole.get("template") for row in healthy)
