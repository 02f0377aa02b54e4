"""Why a container keeps ending, going by how it ended and by what it logged."""

from dataclasses import replace

from rootcall.packs.kubernetes.addresses import resolved
from rootcall.packs.kubernetes.checks.context import Context, Fault, Message, sentences
from rootcall.packs.kubernetes.checks.databases import database_of, engine_in
from rootcall.packs.kubernetes.checks.starting import memory_limit_note, references
from rootcall.packs.kubernetes.checks.volumes import claims_of
from rootcall.packs.kubernetes.objects import UNNAMED, Fields, Resource, container_named, is_init, is_ready
from rootcall.packs.kubernetes.pod_logs import ErrorKind, PodLogLine, last_words
from rootcall.plugin import Citation, Role
from rootcall.sdk.logs import Level
from rootcall.sdk.signals import is_loopback
from rootcall.sdk.text import listed, plural, shortened

LAST_LINES = 150  # a process says why it ends near its end
QUOTED_LINES = 4  # the reason often takes a few lines, or comes just before the last
QUOTED_CHARACTERS = 400
LOOPING = 3  # restarts; one or two are usual while a system starts
SETTLING_SECONDS = 60
RESET_SECONDS = 600  # after a run this long, the kubelet starts its back-off afresh
SHORT_RUN_SECONDS = 1800
COMMAND_CHARACTERS = 120
_NOT_RUNNABLE = (126, 127, 128)  # what a shell or a runtime exits with when it cannot run the command
# In a container that dies of it, these have a more exact name than the log engine's.
_CAUSES: dict[str | None, str] = {ErrorKind.MEMORY: "out_of_memory", ErrorKind.CONNECTIONS: "database_at_max_clients"}


def ending(status: Fields) -> Fields:
    return status.at("state.terminated") or status.at("lastState.terminated")


def _is_looping(context: Context, pod: Resource, status: Fields) -> bool:
    """Return whether a container keeps restarting. One that has far outlived its last run has recovered."""
    began, ended = (status.time(f"lastState.terminated.{name}At") or 0.0 for name in ("started", "finished"))
    expected = max(SETTLING_SECONDS, 2 * (ended - began) if began else 2 * _short_run(pod, status))
    young = context.cluster.is_recent(status.time("state.running.startedAt"), expected)
    return status.count("restartCount") >= LOOPING and young


def _short_run(pod: Resource, status: Fields) -> float:
    """Return a container's mean run, if that is short. kubectl's table of pods gives no more than this."""
    started, count = status.time("state.running.startedAt"), status.count("restartCount")
    mean = (started - pod.created) / count if started and pod.created and count else 0.0
    return mean if mean <= SHORT_RUN_SECONDS else 0.0


def oom_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    if ending(status).text("reason") != "OOMKilled":
        return None
    container = container_named(pod, status.text("name"))
    limit = container.text("resources.limits.memory")
    text = f"{_container(pod, status)} was OOMKilled"
    text += f" at its limit of {limit}" if limit else ", with no limit of its own" if container else ""
    text += f", and has restarted {plural(status.count('restartCount'), 'time')}."
    quotes = (ending(status).quote("reason"), container.quote("resources.limits"))
    text = sentences(text, memory_limit_note(context, workload, pod))
    return Fault(workload, "out_of_memory", text, quotes, _since(pod, status))


def logged_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    if status.get("ready") and not _is_looping(context, pod, status):
        return None
    lines = _own_lines(context, workload, pod, status)
    entry = _best_error(lines)
    if entry is None or (meaning := entry.meaning) is None or ending(status).count("exitCode") in _NOT_RUNNABLE:
        return None
    if not (meaning.own or ending(status) or entry.error_kind == ErrorKind.DNS):
        return None  # it runs on, and waits for another
    log_text, cited = _quoted(lines, entry)
    text = sentences(_state(pod, status), log_text, _note(pod, status, entry.error_kind))
    fault = Fault(workload, "crash", text, (*cited, _quote(status)), _since(pod, status), symptom=True)
    if entry.error_kind == ErrorKind.DNS:
        return replace(fault, cause="dns_failure", symptom=False, inferred=True)
    if meaning.own and meaning.role is Role.CONDITION and meaning.signature.cause:
        # An exception in its own code may still come of a callee's failing.
        inferred = entry.error_kind == "bug" and has_troubled_callee(context, workload)
        return replace(
            fault, cause=_CAUSES.get(entry.error_kind, meaning.signature.cause), symptom=False, inferred=inferred
        )
    if entry.error_kind in (ErrorKind.REFUSED, ErrorKind.TIMEOUT) and (engine := engine_in(lines)):
        server, _ = database_of(context, workload, engine)
        if server and server is not workload:
            return _at_database(context, replace(fault, involves=(server,)), server, entry)
    return fault


def _best_error(lines: list[PodLogLine]) -> PodLogLine | None:
    """Return the line that best explains a crash: the last error if it names a mechanism, or else the best-ranked error
    before it.
    """
    if (last := last_words(lines)) is None or (last.meaning and last.meaning.role is Role.CONDITION):
        return last
    errors = [
        (entry.meaning.signature.rank, entry)
        for entry in reversed(lines)
        if entry.meaning and entry.record.level >= Level.ERROR
    ]
    return min(errors, key=lambda pair: pair[0])[1] if errors else last


def _note(pod: Resource, status: Fields, error_kind: str | None) -> str:
    """Return a note that points to the part of the pod's spec to look at."""
    if error_kind == ErrorKind.DISK and (claims := claims_of(pod)):
        return f"(It mounts the claim {listed(claims)}.)"
    if error_kind == ErrorKind.CREDENTIALS and (
        secrets := sorted({name for kind, name, _ in references(pod) if kind == "Secret"})
    ):
        return f"(It reads the Secret {listed(secrets)}.)"
    own = container_named(pod, status.text("name"))
    if error_kind == ErrorKind.PERMISSION and (
        user := own.text("securityContext.runAsUser") or pod.text("spec.securityContext.runAsUser")
    ):
        return f"(It has runAsUser {user}.)"
    return ""


def _at_database(context: Context, fault: Fault, server: Resource, entry: PodLogLine) -> Fault:
    """Refine a crash whose database is ready. If such a database refuses a client, the address or port is wrong."""
    cluster = context.cluster
    pods = cluster.live_pods(server)
    ports = sorted({port.text("port") for service in cluster.services(server) for port in service.each("spec.ports")})
    ready_since = max((pod.condition("Ready").time("lastTransitionTime") or 0.0 for pod in pods), default=0.0)
    if not (ports and pods and all(map(is_ready, pods))) or (entry.line.time or cluster.now) < ready_since:
        return fault
    ready = f"{server.name} is ready on port {listed(ports)}"
    host, port = entry.address or ("", None)
    if host and is_loopback(host):
        return replace(
            fault, cause="wrong_address", text=f"{fault.text} (That is its own pod; {ready}.)", symptom=False
        )
    if host and resolved(cluster, host, fault.about.namespace)[0] not in cluster.services(server):
        return replace(fault, involves=())
    if str(port) in ports or (not port and entry.error_kind != ErrorKind.REFUSED):
        return replace(fault, text=f"{fault.text} ({ready}.)")
    text = f"{fault.text} ({ready}" + (f", not {port}.)" if port else "; the port that was tried is not visible.)")
    return replace(fault, cause="wrong_database_port", text=text, symptom=False, inferred=not port)


def crash_fault(context: Context, workload: Resource, pod: Resource, status: Fields) -> Fault | None:
    """Return the fault for a crash that no other check could explain."""
    backing_off = status.text("state.waiting.reason") == "CrashLoopBackOff"
    down = not status.get("ready") and (status.count("restartCount") or status.count("state.terminated.exitCode"))
    if not (
        backing_off or down or _is_looping(context, pod, status) or (context.asks_why_restarted(pod) and ending(status))
    ):
        return None
    log_text, cited, complains = final_words(context, workload, pod, status)
    code, container = ending(status).count("exitCode"), container_named(pod, status.text("name"))
    command = " ".join(" ".join([*container.texts("command"), *container.texts("args")]).split())
    finishes = bool(ending(status)) and code == 0
    text = sentences(
        _state(pod, status),
        "Its command ends, though it should keep running." if finishes else "",
        f"It runs: {shortened(command, COMMAND_CHARACTERS)}." if command and (not log_text or finishes) else "",
        log_text,
    )
    cause = "cannot_start" if code in _NOT_RUNNABLE else "crash"
    own = cause == "cannot_start" or ((complains or finishes) and not has_troubled_callee(context, workload))
    return Fault(workload, cause, text, (*cited, _quote(status)), _since(pod, status), symptom=not own)


def has_troubled_callee(context: Context, workload: Resource) -> bool:
    return any(context.troubled_pods(callee) for callee in context.below(workload))


def final_words(
    context: Context, workload: Resource, pod: Resource, status: Fields
) -> tuple[str, list[str | Citation], bool]:
    """Return how a container's log ends, the quotes for that, and whether it blames the process itself."""
    lines = _own_lines(context, workload, pod, status)
    if (reason := last_words(lines)) is None:
        message = Message.of(ending(status))
        return (f"It says: {message}.", [message.quote], True) if message.text else ("", [], False)
    return (*_quoted(lines, reason), reason.complains and not (reason.meaning and not reason.meaning.own))


def _quoted(lines: list[PodLogLine], reason: PodLogLine) -> tuple[str, list[str | Citation]]:
    """Return the text and quotes for a reason, with the last lines of the log if those are short."""
    tail = list(
        {entry.words: entry for entry in lines[-QUOTED_LINES:] if entry.line.previous == reason.line.previous}.values()
    )
    if reason.meaning and reason.words in (words := [entry.words for entry in tail]):
        tail = tail[words.index(reason.words) :]  # it speaks for itself, and what came before may only mislead
    tail = tail if sum(len(entry.words) for entry in tail) <= QUOTED_CHARACTERS else []
    ends = "Its log ends: " + " | ".join(entry.words for entry in tail)
    if any(entry.words == reason.words for entry in tail):
        return ends, [entry.citation for entry in tail]
    tail = tail if any(entry.complains for entry in tail) else []
    text = sentences(f"Its log says: {reason.words}", ends if tail else "")
    return text, [entry.citation for entry in (reason, *tail)]


def _own_lines(context: Context, workload: Resource, pod: Resource, status: Fields) -> list[PodLogLine]:
    """Return the end of each run that was read, ordered so that the run that ended comes last."""
    lines = context.lines(workload, pod, status.text("name"))
    runs = ([entry for entry in lines if entry.line.previous == previous] for previous in (False, True))
    current, earlier = (run[-LAST_LINES:] for run in runs)
    return [*earlier, *current] if status.get("state.terminated") else [*current, *earlier]


def _container(pod: Resource, status: Fields) -> str:
    if (name := status.text("name")) == UNNAMED:
        return f"{'An init container' if is_init(pod, status) else 'A container'} of {pod.name}"
    return f"{'Init container' if is_init(pod, status) else 'Container'} {name} of {pod.name}"


def _state(pod: Resource, status: Fields) -> str:
    text = _container(pod, status)
    if not ending(status):
        waits, count = status.text("state.waiting.reason"), status.count("restartCount")
        text += " is not ready" + (f" ({waits})" if waits else "")
        return text + (f", and has restarted {plural(count, 'time')}." if count else ".")
    text += f" exited with code {ending(status).count('exitCode')}"
    if count := status.count("restartCount"):
        text += f" and has restarted {plural(count, 'time')}"
    return text + (" (CrashLoopBackOff)." if status.text("state.waiting.reason") == "CrashLoopBackOff" else ".")


def _quote(status: Fields) -> str:
    return status.quote("state.waiting.reason") or ending(status).quote("exitCode") or status.quote("name")


def _since(pod: Resource, status: Fields) -> float | None:
    """Estimate when the restarts began. The kubelet's back-off doubles from ten seconds to five minutes."""
    ended, earlier = ending(status).time("finishedAt"), max(status.count("restartCount") - 1, 0)
    if ended is None:
        return pod.created or None
    lasted = ended - (ending(status).time("startedAt") or ended)
    if earlier and lasted > RESET_SECONDS and pod.get("readFrom"):
        return None  # the earlier restarts may have been at any time
    waited = 10 * (2 ** min(earlier, 5) - 1) + 300 * max(earlier - 5, 0)
    return max(pod.created, ended - waited - earlier * lasted) or None
