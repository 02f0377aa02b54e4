"""Why a container on a node has not started: its image, what it refers to, its volumes, its command."""

from collections.abc import Iterator

from rootcall.packs.kubernetes.checks.context import Context, Fault, Message, sentences
from rootcall.packs.kubernetes.checks.volumes import shared_claim_note
from rootcall.packs.kubernetes.objects import Fields, Resource, amount, container_named, containers, named, statuses
from rootcall.sdk.text import listed

RUNTIME_BYTES = 12 * 2**20  # about what the container runtime itself needs to start a process
_PULLING = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
# What a registry's answer means, the most telling first.
_PULLS = (
    (r"no space left on device|disk quota exceeded", "disk_pressure"),
    (
        r"no such host|name resolution|server misbehaving|i/o timeout|connection refused|unreachable|x509"
        r"|no route to host|TLS handshake|deadline exceeded|toomanyrequests|429 Too Many",
        "registry_unreachable",
    ),
    (r"\b40[13] |unauthorized|forbidden|denied|authoriz|authenticat|no basic auth", "image_pull_denied"),
    (
        r"not ?found|manifest unknown|invalid reference|couldn't parse|no match for platform|not present",
        "image_not_found",
    ),
)
# What the kubelet says, what that means, and how a report puts it.
_FAILURES = (
    (r"OOM-killed|memory limit too low", "out_of_memory", "is killed at its memory limit as it starts"),
    (r'secrets? "[^"]+" not found|key \S+ in Secret|non-existent secret key', "missing_secret", "cannot start"),
    (
        r'configmaps? "[^"]+" not found|key \S+ in ConfigMap|non-existent config key',
        "missing_config_map",
        "cannot start",
    ),
    (r"Multi-Attach|MountVolume|AttachVolume|Unable to attach or mount", "volume_unavailable", "has no volume"),
    (r"executable file not found|exec: |exec format error|runAsNonRoot|non-root", "cannot_start", "cannot be run"),
    (r"PostStartHook|lifecycle hook", "cannot_start", "is killed by its postStart hook"),
    (r"(?:setup|set up) network|network plugin|failed to (?:assign|allocate)", "node_not_ready", "gets no network"),
)
# Short of memory, the runtime fails at any of its steps, and seldom says why.
_STARVED = (r"OCI runtime|runc |containerd task", "out_of_memory", "has too little memory to be started")
_EVENTS = ("Failed", "FailedPostStartHook", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
_UNSTARTED = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError")
_STATES = ("state.waiting", "state.terminated", "lastState.terminated")
_PASSING = r"failed to sync \w+ cache|kube-api-access"  # a busy kubelet says this, and then mounts the volume

# A pod names something that must exist: where, its kind, the fields of its name and its key, and the cause.
_REFERENCES = (
    ("env", "valueFrom.secretKeyRef", "Secret", "name"),
    ("env", "valueFrom.configMapKeyRef", "ConfigMap", "name"),
    ("envFrom", "secretRef", "Secret", "name"),
    ("envFrom", "configMapRef", "ConfigMap", "name"),
    ("volumes", "secret", "Secret", "secretName"),
    ("volumes", "configMap", "ConfigMap", "name"),
    ("sources", "secret", "Secret", "name"),
    ("sources", "configMap", "ConfigMap", "name"),
)
_OF_KIND = {"Secret": "missing_secret", "ConfigMap": "missing_config_map"}
_PUBLISHED = "kube-root-ca.crt"  # the control plane puts it in every namespace


def references(template: Fields) -> Iterator[tuple[str, str, Fields]]:
    """Yield the kind and name of each Secret and ConfigMap that a pod uses, with the reference itself."""
    volumes = template.each("spec.volumes")
    places = {
        "volumes": volumes,
        "sources": [source for volume in volumes for source in volume.each("projected.sources")],
        **{
            key: [fields for container in containers(template) for fields in container.each(key)]
            for key in ("env", "envFrom")
        },
    }
    for place, path, kind, key in _REFERENCES:
        for holder in places[place]:
            if (name := holder.text(f"{path}.{key}")) and name != _PUBLISHED:
                yield kind, name, holder.at(path)


def image_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    status = next((status for status in statuses(pod) if status.text("state.waiting.reason") in _PULLING), None)
    if status is None:
        return None
    image = container_named(pod, status.text("name")).text("image")
    messages = [
        Message.of(status.at("state.waiting")),
        *context.messages(pod, "Failed", "InspectFailed", "ErrImageNeverPull"),
    ]
    text = f"Pod {pod.name} cannot pull {image or status.text('image')}"
    given = [secret.text("name") for secret in pod.each("spec.imagePullSecrets")]
    unread = " ".join(message.text for message in context.messages(pod, "FailedToRetrieveImagePullSecret"))
    absent = [name for name in given if name in unread or context.cluster.lacks("Secret", pod.namespace, name)]
    unseen = pod.get("readFrom")  # kubectl's text leaves pull secrets out
    secrets = (
        f" Its pull secret {listed(absent)} does not exist."
        if absent
        else ""
        if given or unseen
        else " It has no pull secret."
    )
    for pattern, cause in _PULLS:
        for message in messages:
            # An image's own name may hold any of these words.
            answer = Message(message.text.rpartition(f'{image}"')[2] if image else message.text)
            if answer.search(pattern):
                excerpt = Message(answer.text.lstrip(": ")).around(pattern)
                node = context.cluster.find("Node", "", pod.text("spec.nodeName"))
                if cause == "disk_pressure":
                    text += f", because the disk of node {pod.text('spec.nodeName')} is full: {excerpt}."
                    node = node or named("Node", "", pod.text("spec.nodeName"))
                    return Fault(node, cause, text, (excerpt.quote,), pod.created, explains=(workload,))
                if cause == "image_pull_denied" and image and "/" not in image and not absent:
                    text += f": {excerpt}. A name with no owner cannot be private, so there is no such image."
                    return Fault(workload, "image_not_found", text, (excerpt.quote,), pod.created)
                text += f": {excerpt}." + (secrets if cause == "image_pull_denied" else "")
                return Fault(workload, cause, text, (excerpt.quote,), since=pod.created)
    if failure := next((message for message in messages if message.search("failed to pull") and not absent), None):
        return Fault(workload, "image_pull_failed", f"{text}: {failure}.", (failure.quote,), pod.created)
    cause, reason = "image_pull_denied" if absent else "image_not_found", status.text("state.waiting.reason")
    text += f" ({reason}); the registry's answer is not on record.{secrets if absent else ''}"
    return Fault(workload, cause, text, (status.quote("state.waiting.reason"),), pod.created, inferred=True)


def reference_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    """Find a missing Secret, ConfigMap or key, for a pod that has not started. A running one has read them already."""
    waits = {status.text("state.waiting.reason") for status in statuses(pod)}
    if pod.text("status.phase") != "Pending" and "CreateContainerConfigError" not in waits:
        return None
    for kind, name, reference in references(pod):
        found, key = context.cluster.find(kind, pod.namespace, name), reference.text("key")
        if reference.get("optional"):
            continue
        if context.cluster.lacks(kind, pod.namespace, name):
            what = f"{kind} {name}, which does not exist"
        elif found and kind == "ConfigMap" and key and key not in found.mapping("data"):
            what = f"the key {key} of {found}, which has only {listed(sorted(found.mapping('data'))) or 'no keys'}"
        else:
            continue
        quote = reference.quote("name") or reference.quote("secretName")
        absent = found or named(kind, pod.namespace, name)
        return Fault(workload, _OF_KIND[kind], f"Pod {pod.name} needs {what}.", (quote,), pod.created, (absent,))
    return None


def start_fault(context: Context, workload: Resource, pod: Resource) -> Fault | None:
    stopped = [status for status in statuses(pod) if not status.get("state.running") and not status.get("ready")]
    if not stopped and pod.text("status.phase") != "Pending":
        return None
    messages = [Message.of(status.at(path)) for status in stopped for path in _STATES]
    ran = any(status.count("restartCount") for status in stopped)
    messages += context.messages(pod, *_EVENTS[: 2 if ran else None])
    limits = [
        limit for container in pod.each("spec.containers") if (limit := container.text("resources.limits.memory"))
    ]
    starved = any(0 < amount(limit) < RUNTIME_BYTES for limit in limits)
    for pattern, cause, what in (*_FAILURES, *([_STARVED] if starved else [])):
        if message := next(
            (message for message in messages if message.search(pattern) and not message.search(_PASSING)), None
        ):
            excerpt = message.around(pattern)
            node = context.cluster.find("Node", "", pod.text("spec.nodeName")) if cause == "node_not_ready" else None
            note = memory_limit_note(context, workload, pod) if cause == "out_of_memory" else ""
            note = shared_claim_note(context, workload, pod) if message.search("Multi-Attach") else note
            limit = f"The limit is {listed(limits)}." if cause == "out_of_memory" and limits else ""
            text = sentences(f"Pod {pod.name} {what}: {excerpt}.", limit, note)
            cause = "no_pod_network" if cause == "node_not_ready" and node is None else cause
            return Fault(node or workload, cause, text, (excerpt.quote,), pod.created, explains=(workload,))
    for status in stopped:
        for state in map(status.at, _STATES):
            if (
                state.text("reason") in _UNSTARTED
                and (message := Message.of(state)).text
                and not message.search(_PASSING)
            ):
                text = f"Container {status.text('name')} of {pod.name} cannot be started: {message}."
                return Fault(workload, "cannot_start", text, (message.quote,), pod.created)
    return None


def memory_limit_note(context: Context, workload: Resource, pod: Resource) -> str:
    """Return a note on where a pod's memory limit came from, if not from its workload."""
    if "memory" in (defaulted := pod.annotation("kubernetes.io/limit-ranger")) and "limit" in defaulted:
        return "That limit is the default of the namespace's LimitRange."
    # Only a ReplicaSet or a Job is sure to hold the template that its pod was made from.
    maker = context.cluster.find(*pod.owner) if pod.owner and pod.owner[0] in ("ReplicaSet", "Job") else None
    for container in pod.each("spec.containers") if maker else ():
        own = container_named((maker or workload).template, container.text("name"))
        given, asked = (amount(spec.text("resources.limits.memory")) for spec in (container, own))
        if own and given and given < (asked or float("inf")):
            stated = own.text("resources.limits.memory") or "no limit"
            hooks = listed([hook.name for hook in context.cluster.all("MutatingWebhookConfiguration")])
            return f"{workload} asks for {stated}, so a mutating webhook {f'({hooks}) ' if hooks else ''}set this one."
    return ""
