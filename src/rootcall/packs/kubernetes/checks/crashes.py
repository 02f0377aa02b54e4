"""Why a container keeps ending, going by how it ended and by what it logged."""

from dataclasses import replace

from rootcall.core.units import listed, plural
from rootcall.packs.kubernetes.checks.context import Context, Fault
from rootcall.packs.kubernetes.checks.databases import database_of
from rootcall.packs.kubernetes.objects import Fields, Resource, containers, is_ready
from rootcall.packs.kubernetes.signs import Said, Sign, engine_in, last_words

LAST_LINES = 150  # a process says why it ends near its end, though a stack trace may follow
LOOPING = 3  # restarts; one or two are usual while a system starts
SETTLING_SECONDS = 60
# What each sign means, and whether trouble in something that the workload calls would account for it.
_MEANINGS = {
    Sign.CREDENTIALS: ("bad_credentials", False),
    Sign.CONNECTIONS: ("database_at_max_clients", True),
    Sign.READ_ONLY: ("read_only_database", True),
    Sign.PORT_TAKEN: ("port_conflict", False),
    Sign.MEMORY: ("out_of_memory", False),
    Sign.DISK: ("disk_pressure", False),
    Sign.PERMISSION: ("permission_denied", False),
    Sign.DNS: ("dns_failure", True),
    Sign.CERTIFICATE: ("certificate_expiry", False),
    Sign.REFUSED: ("crash", True),
    Sign.TIMEOUT: ("crash", True),
}


def ending(status: Fields) -> Fields:
    return status.at("state.terminated") or status.at("lastState.terminated")


def _is_looping(context: Context, status: Fields) -> bool:
    """A container that has far outlived its last run has got over whatever ended it."""
    began, ended = (status.time(f"lastState.terminated.{name}At") or 0.0 for name in ("started", "finished"))
    expected = max(SETTLING_SECONDS, 2 * (ended - began) if began else 0.0)
    young = context.cluster.is_recent(status.time("state.running.startedAt"), expected)
    return status.count("restartCount") >= LOOPING and young


def oom_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    if ending(status).text("reason") != "OOMKilled":
        return None
    container = next((one for one in containers(pod) if one.text("name") == status.text("name")), Fields({}))
    limit = container.text("resources.limits.memory")
    text = f"Container {status.text('name')} of {pod.name} was OOMKilled"
    text += f" at its limit of {limit}" if limit else ", with no limit of its own"
    text += f", and has restarted {plural(status.count('restartCount'), 'time')}."
    quotes = (ending(status).quote("reason"), container.quote("resources.limits"))
    settled = status.get("ready") and status.count("restartCount") < 2
    return Fault(workload, "out_of_memory", text, quotes, 0.6 if settled else 1.0, _since(pod, status))


def logged_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    if status.get("ready") and not _is_looping(context, status):
        return None
    lines = _own_lines(context, workload, status)
    said = next((one for sign in Sign for one in reversed(lines) if one.sign is sign), None)
    if said is None or said.sign is None:
        return None
    cause, secondary = _MEANINGS[said.sign]
    text = f"{_state(pod, status)} Its log says: {said.words}"
    fault = Fault(workload, cause, text, (said.citation, _quote(status)), 0.9, _since(pod, status), secondary=secondary)
    if said.sign is Sign.DNS and (own := _own_resolver(pod)):
        return replace(
            fault, text=f"{text} ({own})", quotes=(*fault.quotes, pod.quote("spec.dnsPolicy")), secondary=False
        )
    if said.sign in (Sign.REFUSED, Sign.TIMEOUT) and (engine := engine_in(" ".join(one.line.message for one in lines))):
        server, _ = database_of(context, workload, engine)
        if server and server is not workload:
            pods = context.cluster.live_pods(server)
            if pods and all(map(is_ready, pods)):
                ports = {
                    port.text("port") for one in context.cluster.services(server) for port in one.each("spec.ports")
                }
                text += f" ({server.name} is ready{f' on port {listed(sorted(ports))}' if ports else ''}.)"
                return replace(
                    fault,
                    cause="wrong_database_port",
                    text=text,
                    strength=0.75 if said.sign is Sign.REFUSED else 0.65,
                    involves=(server,),
                )
            return replace(fault, strength=0.6, involves=(server,))
    return replace(fault, strength=0.7) if cause == "crash" else fault


def crash_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    """For a crash that nothing above could name."""
    backing_off = status.text("state.waiting.reason") == "CrashLoopBackOff"
    down = not status.get("ready") and (status.count("restartCount") or status.count("state.terminated.exitCode"))
    if not (backing_off or down or _is_looping(context, status)):
        return None
    said = last_words(_own_lines(context, workload, status))
    text = _state(pod, status) + (f" Its log ends: {said.words}" if said else "")
    cause = "cannot_start" if ending(status).count("exitCode") in (126, 127, 128) else "crash"
    quotes = (said.citation if said else "", _quote(status))
    return Fault(
        workload,
        cause,
        text,
        quotes,
        0.6 if status.get("ready") else 0.7,
        _since(pod, status),
        secondary=cause == "crash",
    )


def _own_lines(context: Context, workload: Resource, status: Fields) -> list[Said]:
    """The end of each run that was read."""
    runs: dict[str, list[Said]] = {}
    for one in context.logs.get(workload, ()):
        if one.container == status.text("name"):
            runs.setdefault(one.evidence, []).append(one)
    return [one for lines in runs.values() for one in [line for line in lines if not line.is_frame][-LAST_LINES:]]


def _own_resolver(pod: Resource) -> str:
    policy, servers = pod.text("spec.dnsPolicy"), pod.texts("spec.dnsConfig.nameservers")
    if policy in ("None", "Default"):
        return (
            f"With dnsPolicy {policy}, it asks {listed(servers) or 'the resolver of its node'}, not the cluster's DNS."
        )
    return ""


def _state(pod: Resource, status: Fields) -> str:
    text = f"Container {status.text('name')} of {pod.name}"
    if not ending(status):
        return f"{text} is not ready."
    text += f" exited with code {ending(status).count('exitCode')}"
    if count := status.count("restartCount"):
        text += f" and has restarted {plural(count, 'time')}"
    return text + (" (CrashLoopBackOff)." if status.text("state.waiting.reason") == "CrashLoopBackOff" else ".")


def _quote(status: Fields) -> str:
    return status.quote("state.waiting.reason") or ending(status).quote("exitCode") or status.quote("name")


def _since(pod: Resource, status: Fields) -> float | None:
    """About when the restarts began: the kubelet's back-off doubles from ten seconds to five minutes."""
    ended, earlier = ending(status).time("finishedAt"), max(status.count("restartCount") - 1, 0)
    if ended is None:
        return pod.created or None
    lasted = ended - (ending(status).time("startedAt") or ended)
    waited = 10 * (2 ** min(earlier, 5) - 1) + 300 * max(earlier - 5, 0)
    return max(pod.created, ended - waited - earlier * lasted) or None
