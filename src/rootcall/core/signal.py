"""The signal that starts a case, and how to tell its subject from its labels."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from enum import StrEnum

from pydantic import Field

from rootcall.core.regex import regex
from rootcall.core.times import Moment
from rootcall.core.units import listed
from rootcall.core.values import Frozen

# Kubernetes draws generated suffixes from consonants and some digits, which tells them from words.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_HASH = "[abcdefghjklmnpqrstvwxz0-9]"  # also hexadecimal digests and a CronJob's minutes
POD_SUFFIX = rf"-(?:{_HASH}{{8,10}}-[a-z0-9]{{5}}|(?:{_RANDOM}{{5,7}}-)?{_RANDOM}{{5}}|[0-9]{{1,3}})"
"""A regular expression for what Kubernetes adds to a workload's name to name a pod."""
_POD = regex(rf"(.+?){POD_SUFFIX}")

# The labels that can name an alert's subject, the most specific first, and the kind of thing that each names.
_SUBJECT_LABELS = (
    ("persistentvolumeclaim", "PersistentVolumeClaim"),
    ("persistentvolume", "PersistentVolume"),
    ("horizontalpodautoscaler", "HorizontalPodAutoscaler"),
    ("deployment", "Deployment"),
    ("statefulset", "StatefulSet"),
    ("daemonset", "DaemonSet"),
    ("cronjob", "CronJob"),
    ("job_name", "Job"),
    ("resourcequota", "ResourceQuota"),
    ("component", "Service"),
    ("destination_workload", "Service"),
    ("service_name", "Service"),
    ("workload", "Workload"),
    ("exported_pod", "Pod"),
    ("pod", "Pod"),
    ("exported_service", "Service"),
    ("service", "Service"),
    ("app", "Service"),
    ("application", "Service"),
    ("node", "Node"),
    ("nodename", "Node"),
    ("job", "Service"),
    ("instance", "Host"),
    ("namespace", "Namespace"),
)
# Labels that name a second party to an alert: the backend behind a proxy, or the consumer of a queue.
PARTY_LABELS = ("proxy", "backend", "upstream", "queue", "key", "topic", "consumergroup", "consumer_group", "groupname")
"""The labels that name another party, such as a backend or a queue."""
# A scrape of one of these stamps its own pod, service and job on series that are about something else.
EXPORTER = regex(r"kube-state-metrics|node[-_]?exporter|^node$|kubelet|cadvisor|blackbox|^probe")
"""Matches the job of an exporter that reports on things other than itself."""
ALWAYS_FIRING = ("Watchdog", "InfoInhibitor")
"""The names of the alerts that fire by design."""
_IDENTITY_LABELS = frozenset(
    ["__name__", "alertname", "severity", "job", "prometheus", "endpoint", "uid", "id", "metrics_path", "namespace"]
)


class SignalKind(StrEnum):
    ALERT = "alert"
    TICKET = "ticket"
    QUESTION = "question"
    SCHEDULE = "schedule"
    ANOMALY = "anomaly"
    CALL = "call"  # a person ran one tool by hand, or a watcher took a look


class Subject(Frozen):
    """A typed reference to a thing."""

    kind: str
    cluster: str | None = None
    namespace: str | None = None
    name: str


class Signal(Frozen):
    kind: SignalKind
    title: str
    text: str = ""
    time: Moment
    """When it was raised. The case's window is anchored here."""
    start: Moment | None = None
    """When the trouble began, if someone knows; an alert does not, since it fires late."""
    end: Moment | None = None
    """Where the case's window closes, if someone says."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What every alert in the group shares."""
    members: tuple[dict[str, str], ...] = ()
    """The labels of each alert in the group."""
    count: int = 1
    """How many alerts the group holds, with those that the sender left out."""
    annotations: dict[str, str] = Field(default_factory=dict)
    other_annotations: tuple[dict[str, str], ...] = ()
    """Those of the group's other alerts that differ, where the alerts are not stored one by one."""
    expression: str | None = None
    url: str | None = None
    reply_to: str | None = None

    @property
    def fingerprint(self) -> str:
        identity = repr((self.kind.value, sorted(self.labels.items()) or (self.title, self.text)))
        return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]

    @property
    def namespace(self) -> str | None:
        """The namespace that all of its alerts are in, if there is one."""
        groups = self.members or (self.labels,)
        named = {labels.get("exported_namespace") or labels.get("namespace") for labels in groups}
        whole = len(groups) >= self.count or "namespace" in self.labels
        return named.pop() if len(named) == 1 and whole else None

    @property
    def subject(self) -> Subject | None:
        return subject_of(self.members[0] if self.members else self.labels)


def workload_of(pod: str) -> str:
    """Return the workload that a pod's name implies: `checkout` for `checkout-7d9f8b6c5-x2k4q`, and `db` for `db-0`."""
    match = _POD.fullmatch(pod)
    return match[1] if match else pod


def host_of(address: str) -> str:
    """Return the host in `node-1:9100` or `https://shop.example/health`."""
    authority = address.rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    return re.sub(r":\d+$", "", authority) or address


def is_loopback(host: str) -> bool:
    """Return whether the host means "this machine", and so says nothing of which thing is meant."""
    return host.startswith("127.") or host.strip("[]") in ("localhost", "::1", "0.0.0.0", "::")


def name_of(address: str) -> str:
    """Return the name of the thing at an address: its host, with the port if the host is loopback."""
    host = host_of(address)
    return address.rpartition("://")[2].partition("/")[0].rpartition("@")[2] if is_loopback(host) else host


def pinned_labels(expression: str) -> dict[str, str]:
    """Return the labels that a rule's selectors pin to one value. A sum drops them, yet they say what it is about."""
    pairs = set(re.findall(r'[{,] ?(\w+) ?= ?"([^"\\]*)"', expression))
    counts = Counter(label for label, _ in pairs)
    return {label: value for label, value in pairs if counts[label] == 1}


def is_noise(labels: Mapping[str, str]) -> bool:
    """Return whether an alert is of the kind that fires by design, or that its own rule calls unimportant."""
    return labels.get("alertname") in ALWAYS_FIRING or labels.get("severity") in ("none", "info")


def is_own_alert(signal: Signal, labels: Mapping[str, str]) -> bool:
    """Return whether these are the labels of one of the signal's own alerts. Alertmanager may have added some."""
    return any(
        own.get("alertname") == labels.get("alertname")
        and all(own.get(key, text) == text for key, text in labels.items())
        for own in signal.members or (signal.labels,)
    )


def alert_details(labels: Mapping[str, str], component: str) -> str:
    """Return the labels that say more than which component an alert is about, as ` (mountpoint=/var)`."""
    details = [
        f"{name}={text}"
        for name, text in labels.items()
        if name not in _IDENTITY_LABELS and component not in (text, name_of(text)) and not EXPORTER.search(text)
    ]
    return f" ({listed(details)})" if details else ""


def subject_of(labels: Mapping[str, str]) -> Subject | None:
    """Return the thing that a set of labels is about. A pod stands for its workload."""
    present = [(label, kind) for label, kind in _SUBJECT_LABELS if labels.get(label)]
    own = [
        (label, kind)
        for label, kind in present
        if not (label in ("pod", "service", "app", "job") and EXPORTER.search(labels[label]))
    ]
    for label, kind in own or present:
        name = labels[label]
        if kind == "Pod":
            kind, name = "Workload", workload_of(name)
        elif kind == "Host":
            name = name_of(name)
        namespace = labels.get("exported_namespace") or labels.get("namespace")
        scoped = kind not in ("Node", "Host", "Namespace", "PersistentVolume")
        return Subject(kind=kind, cluster=labels.get("cluster"), namespace=namespace if scoped else None, name=name)
    return None
