"""Why a probe fails: it asks at the wrong port, in the wrong protocol or too soon, or the process is unwell."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rootcall.packs.kubernetes.checks.context import Context, Fault, Message, sentences
from rootcall.packs.kubernetes.checks.ports import logged_ports, main_logged_ports, main_ports, mentioned_ports
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS
from rootcall.packs.kubernetes.objects import Fields, Resource, container_named, containers, event_count, is_ready
from rootcall.packs.kubernetes.pod_logs import PodLogLine, last_words
from rootcall.plugin import Citation
from rootcall.sdk.text import listed, plural, shortened
from rootcall.sdk.times import span

HASTY_SECONDS = 15  # few servers start in less, so a probe that kills sooner kills healthy ones
_HANDLERS = {"httpGet": "HTTP", "grpc": "gRPC", "tcpSocket": "TCP"}
_OTHER_PROTOCOL = (
    r"malformed HTTP|HTTP response to HTTPS|not look like a TLS|frame too large|server preface"
    r"|not implement the grpc health|HTTP request (?:was sent )?to (?:an )?HTTPS"
)
_NO_ANSWER = r"refused|failed to connect|timeout|deadline exceeded|no route"
_NO_SUCH_CHECK = r"statuscode: 40[45]"
_NO_SUCH_COMMAND = r"executable file not found|exec: .{0,200}no such file|: (?:command )?not found"
COMMAND_CHARACTERS = 100
_TIMING = ("initialDelaySeconds", "periodSeconds", "failureThreshold")
_KILLED = (137, 143)
_NAMED_PROTOCOL = re.compile(r"(?i)^(?:(grpc)|(https?)(?!2))")


@dataclass(frozen=True)
class _Probe:
    kind: str
    spec: Fields
    container: Fields
    message: Message | None
    failures: int
    relayed: bool
    """Whether a mesh's proxy made the call, and reports any failure to connect as a 500."""

    @property
    def unanswered(self) -> bool:
        return self.relayed or not self.message or bool(self.message.search(_NO_ANSWER))

    @property
    def handler(self) -> str:
        return next((name for name in _HANDLERS if self.spec.get(name) is not None), "")

    @property
    def port(self) -> str:
        port = self.spec.text(f"{self.handler}.port")
        return next(
            (exposed.text("containerPort") for exposed in self.container.each("ports") if exposed.text("name") == port),
            port,
        )

    @property
    def action(self) -> str:
        if not self.handler:
            return f"runs `{shortened(' '.join(self.spec.texts('exec.command')), COMMAND_CHARACTERS)}`"
        path = self.spec.text("httpGet.path")
        return f"asks port {self.port} for {path}" if path else f"tries port {self.port}"

    @property
    def max_wait(self) -> float:
        """Return how long after the container starts the probe may first give up on it."""
        tries = self.spec.count("failureThreshold", 3) - 1
        return self.spec.count("initialDelaySeconds") + tries * self.spec.count("periodSeconds", 10)


class _Served(NamedTuple):
    ports: list[str]
    quote: str | Citation
    seen: bool
    """Whether something shows them to be open, which a declaration does not."""


def _probes(context: Context, workload: Resource, pod: Resource, name: str) -> list[_Probe]:
    """Return a container's probes with their failures.

    If a mesh has rewritten them in the pod, those of the workload's template are used.
    """
    maker = context.cluster.find(*pod.owner) if pod.owner else None
    own = container_named(pod, name)
    rewritten = any(
        own.text(f"{kind}Probe.httpGet.path").startswith("/app-health/") for kind in ("liveness", "readiness")
    )
    meant = (container for container in containers((maker or workload).template) if container.text("name") == name)
    container = next(meant, own) if rewritten else own
    events = [
        event
        for event in context.cluster.warnings(pod, "Unhealthy")
        if context.cluster.is_recent(Message.of(event).time, ACTIVE_SECONDS)
        and (f"{{{name}}}" in event.text("involvedObject.fieldPath") or not event.text("involvedObject.fieldPath"))
    ]
    probes = []
    for kind in ("startup", "liveness", "readiness"):
        failed = [event for event in events if event.text("message").lower().startswith(f"{kind} probe failed")]
        if spec := container.at(f"{kind}Probe"):
            message = Message.of(max(failed, key=event_count)) if failed else None
            relayed = bool(rewritten and message and message.search("statuscode: 500"))
            probes.append(_Probe(kind, spec, container, message, sum(map(event_count, failed)), relayed))
    return probes


def misdirected_probe(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    probes = _probes(context, workload, pod, status.text("name"))
    lines = context.lines(workload, pod, status.text("name"))
    for probe in probes:
        if not _is_failing(context, probe, pod, status) or _has_passed(context, workload, pod, probe, status):
            continue
        role = "readiness" if probe.kind == "readiness" else "liveness"
        text = f"The {probe.kind} probe of {status.text('name')} in {pod.name}"
        quotes = (probe.spec.quote(probe.handler or "exec"), probe.message.quote if probe.message else "")
        detail = f" It says: {probe.message}." if probe.message else ""
        if probe.message and probe.message.search(_NO_SUCH_CHECK if probe.handler else _NO_SUCH_COMMAND):
            return Fault(
                workload, "wrong_probe", f"{text} {probe.action}, which is not there.{detail}", quotes, pod.created
            )
        if not probe.handler:
            continue
        if probe.unanswered and (served := _served_instead(context, workload, pod, probe, probes, lines)):
            text += f" tries port {probe.port}, but the container serves {listed(served.ports)}.{detail}"
            return Fault(
                workload, f"wrong_{role}_port", text, (*quotes, served.quote), pod.created, inferred=not served.seen
            )
        spoken = _port_protocol(context, workload, probe, probes) if probe.handler != "tcpSocket" else None
        differs = (
            spoken not in (None, _HANDLERS[probe.handler])
            and probe.message
            and (probe.relayed or not probe.message.search("refused|statuscode"))
        )
        if differs or (probe.message and probe.message.search(_OTHER_PROTOCOL)):
            scheme = probe.spec.text("httpGet.scheme") or _HANDLERS[probe.handler]
            actual = spoken if differs else "something else"
            text += f" speaks {scheme} to port {probe.port}, which speaks {actual}.{detail}"
            return Fault(workload, f"wrong_{role}_protocol", text, quotes, pod.created)
    return None


def _has_passed(context: Context, workload: Resource, pod: Resource, probe: _Probe, status: Fields) -> bool:
    """Return whether the probe is known to work: an injector wrote it, or it has made this pod or a twin ready."""
    meant = containers(workload.template)
    if meant and status.text("name") not in (container.text("name") for container in meant):
        return True
    twins = (other for other in context.cluster.ready_pods(workload) if other.owner == pod.owner)
    alike = workload.kind == "Deployment" and any(twins)  # the pods of one StatefulSet may be of two revisions
    return probe.kind != "liveness" and (alike or (_was_ready(pod) and not status.count("restartCount")))


def _was_ready(pod: Resource) -> bool:
    turned = pod.condition("Ready").time("lastTransitionTime") or 0.0
    began = pod.condition("Initialized").time("lastTransitionTime") or pod.time("status.startTime") or pod.created
    return is_ready(pod) or turned > began + HASTY_SECONDS


def _served_instead(
    context: Context, workload: Resource, pod: Resource, probe: _Probe, probes: list[_Probe], lines: list[PodLogLine]
) -> _Served | None:
    """Return the ports that the container serves, if there is evidence that the probe's is not among them."""
    if probe.port in mentioned_ports(pod) or probe.port in logged_ports(lines):
        return None
    if logged := main_logged_ports(lines):
        return _Served(sorted(logged), next(iter(logged.values())).citation, seen=True)
    passing = {
        other.port
        for other in probes
        if other.handler
        and probe.message
        and (other.failures * 2 < probe.failures or (other.kind == "readiness" and _was_ready(pod)))
    }
    if passing and probe.port not in passing:
        return _Served(sorted(passing), "", seen=True)
    targets = {
        port.text("targetPort") or port.text("port")
        for service in context.cluster.services(workload)
        for port in service.each("spec.ports")
    }
    declared = main_ports(probe.container) or {port for port in targets if port.isdecimal()}
    # A process that logs an error may simply not have opened its port yet.
    if declared and probe.port not in declared | passing and not any(entry.error_kind for entry in lines):
        return _Served(sorted(declared), probe.container.quote("ports"), seen=False)
    return None


def _is_failing(context: Context, probe: _Probe, pod: Resource, status: Fields) -> bool:
    """Return whether a probe fails with a lasting effect. Any probe fails a few times while its container starts."""
    if probe.kind != "readiness" and status.count("restartCount"):
        exited = status.count("lastState.terminated.exitCode")
        return probe.failures >= probe.spec.count("failureThreshold", 3) or (exited in _KILLED and not probe.message)
    started = status.time("state.running.startedAt") or pod.created
    lasting = (
        probe.failures >= probe.spec.count("failureThreshold", 3)
        or context.cluster.now - started > probe.max_wait + HASTY_SECONDS
    )
    waits = probe.kind == "readiness" or (probe.kind == "startup" and probe.message is not None)
    return waits and lasting and status.get("state.running") is not None and not status.get("ready")


def _port_protocol(context: Context, workload: Resource, probe: _Probe, probes: list[_Probe]) -> str | None:
    """Return the protocol of a port, going by a probe that succeeds there or by the port's names."""
    for other in probes:
        passes = other.failures * 2 < probe.failures and other.port == probe.port
        if passes and other.handler in ("httpGet", "grpc"):
            return _HANDLERS[other.handler]
    ports = [port for port in probe.container.each("ports") if port.text("containerPort") == probe.port]
    for service in context.cluster.services(workload):
        ports += (port for port in service.each("spec.ports") if port.text("targetPort") == probe.port)
    for port in ports:
        if match := _NAMED_PROTOCOL.match(port.text("appProtocol") or port.text("name")):
            return "gRPC" if match[1] else "HTTP"
    listening = any(
        other.handler == "tcpSocket" and other.port == probe.port and other.failures * 2 < probe.failures
        for other in probes
    )
    return (
        "something else"
        if listening and probe.message and probe.message.search(r"EOF|reset by peer|failed to connect")
        else None
    )


def failing_probe(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    probes = _probes(context, workload, pod, status.text("name"))
    guarded = any(probe.kind == "startup" for probe in probes)
    kills = [event for event in context.cluster.events(pod, "Killing") if "probe" in event.text("message")]
    for probe in probes:
        if not (probe.message and _is_failing(context, probe, pod, status)):
            continue
        name = status.text("name")
        last = last_words(context.lines(workload, pod, name))
        last = last if last and last.complains else None
        quotes = [probe.message.quote, last.citation if last else ""]
        logged = f"Its log says: {last.words}" if last else ""
        if probe.kind == "readiness" or not status.count("restartCount"):
            if status.count("restartCount") > 1:
                continue  # it is not ready because it keeps exiting
            text = sentences(
                f"Container {name} of {pod.name} is not ready: its {probe.kind} probe {probe.action}.",
                f"{probe.message}.".replace(":.", "."),
                logged,
            )
            return Fault(workload, "failing_probe", text, quotes, pod.created, symptom=True)
        if not (kills or status.count("lastState.terminated.exitCode") in _KILLED):
            continue
        text = (
            f"The {probe.kind} probe has restarted {name} in {pod.name} {plural(status.count('restartCount'), 'time')}"
        )
        hasty = probe.max_wait < HASTY_SECONDS or probe.message.search("refused|failed to connect")
        if hasty and probe.unanswered and (probe.kind == "startup" or not guarded):
            timing = ", ".join(f"{key} {probe.spec.text(key)}" for key in _TIMING if probe.spec.text(key))
            text += f": it gives up {span(probe.max_wait)} after the start" + (f" ({timing})" if timing else "")
            text += f", before the port answers. {probe.message}."
            quotes.append(probe.container.quote(f"{probe.kind}Probe"))
            return Fault(
                workload, "liveness_too_early", text, quotes, pod.created, symptom=probe.max_wait >= HASTY_SECONDS
            )
        if status.count("restartCount") > 1 or not status.get("ready"):
            return Fault(
                workload,
                "failing_probe",
                sentences(f"{text}; it {probe.action}. {probe.message}.", logged),
                quotes,
                pod.created,
                symptom=True,
            )
    return None
