"""Settings that are not what they seem: a variable that is set twice, or values that running pods have not read."""

import re

from rootcall.packs.kubernetes.addresses import ADDRESS_NAME
from rootcall.packs.kubernetes.checks.context import Context, Fault, Verdicts, sentences
from rootcall.packs.kubernetes.checks.starting import references
from rootcall.packs.kubernetes.cluster import SKEW_SECONDS
from rootcall.packs.kubernetes.objects import Fields, Resource, statuses
from rootcall.packs.kubernetes.pod_logs import UNREACHED, ErrorKind
from rootcall.sdk.text import shortened
from rootcall.sdk.times import clock

VALUE_CHARACTERS = 80


def check_duplicates(context: Context) -> Verdicts:
    """Find variables that are set twice.

    Charts often override a default this way, so only addresses and ports count.
    """
    for workload in context.cluster.workloads:
        for container in workload.template.each("spec.containers"):
            earlier: dict[str, Fields] = {}
            for variable in container.each("env"):
                name, value = variable.text("name"), variable.text("value")
                hidden, earlier[name] = earlier.get(name), variable
                if hidden and value and hidden.text("value") not in ("", value) and f"$({name})" not in value:
                    yield from _shadowed(context, workload, variable, hidden)


def _shadowed(context: Context, workload: Resource, variable: Fields, hidden: Fields) -> Verdicts:
    name, value = variable.text("name"), variable.text("value")
    if not (ADDRESS_NAME.search(name) or name.upper().endswith("PORT")):
        return
    hosts = [address.host for address in context.configured[workload] if address.setting == name] or [value]
    failed = context.failing(workload, *UNREACHED, naming=hosts[0])
    edited = workload.count("metadata.generation") > 1 and context.cluster.is_recent(workload.changed)
    first, last = (shortened(fields.text("value"), VALUE_CHARACTERS) for fields in (hidden, variable))
    text = sentences(
        f"{workload.name} sets {name} twice: the later value, {last}, shadows {first}.",
        f"Its log says: {failed[-1].words}" if failed else "",
    )
    quotes = (variable.quote("value"), hidden.quote("value"), failed[-1].citation if failed else "")
    if failed or edited or context.troubled_pods(workload):
        yield Fault(workload, "duplicate_setting", text, quotes, workload.changed, inferred=not failed)


def check_stale_config(context: Context) -> Verdicts:
    """Find pods that started before an edit of their settings. Variables and subPath mounts are read only once."""
    cluster = context.cluster
    for workload in context.logs:
        pod = cluster.sample_pod(workload)
        started = max(
            (status.time("state.running.startedAt") or cluster.now for status in statuses(pod)), default=cluster.now
        )
        sources = (cluster.find(kind, workload.namespace, name) for kind, name in _read_once(pod))
        edited = max(
            (source for source in sources if source and source.changed > started + SKEW_SECONDS),
            key=lambda resource: resource.changed,
            default=None,
        )
        if edited is None:
            continue
        values = " ".join(edited.mapping("data").values())
        failed = [
            entry
            for entry in context.failing(workload, ErrorKind.CREDENTIALS, *UNREACHED)
            if (
                entry.error_kind == ErrorKind.CREDENTIALS
                if edited.kind == "Secret"
                else entry.address and not _names(values, entry.address[0])
            )
        ]
        text = f"{edited} was changed at {clock(edited.changed)}, but {pod.name} started before that"
        text += " and has not been restarted, so its values are stale."
        quotes = (edited.quote("metadata.name"), failed[-1].citation if failed else "")
        if failed:
            yield Fault(
                workload, "stale_config", f"{text} Its log says: {failed[-1].words}", quotes, edited.changed, (edited,)
            )
        elif context.asked & {workload.name, edited.name} and cluster.is_recent(edited.changed):
            yield Fault(workload, "stale_config", text, quotes, edited.changed, (edited,), inferred=True, minor=True)


def _names(values: str, host: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(host)}(?![\w-])", values))


def _read_once(pod: Resource) -> set[tuple[str, str]]:
    """Return the kind and name of each ConfigMap and Secret that a pod reads only as it starts."""
    mounts = (mount for container in pod.each("spec.containers") for mount in container.each("volumeMounts"))
    fixed = {mount.text("name") for mount in mounts if mount.text("subPath")}
    volumes = [volume.raw for volume in pod.each("spec.volumes") if volume.text("name") in fixed]
    once = Fields({"spec": {"containers": pod.get("spec.containers"), "volumes": volumes}})
    return {(kind, name) for kind, name, _ in references(once)}
