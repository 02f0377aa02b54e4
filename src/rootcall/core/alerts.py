"""Alerts as their senders report them, and how several become one signal."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field
from typing import TypeVar
from urllib.parse import parse_qs

from rootcall.core.frozen import frozen
from rootcall.core.signal import Signal, SignalKind, subject_of

KEPT_MEMBERS = 50  # the labels of this many alerts are enough to know what a signal is about
T = TypeVar("T")


@frozen(kw_only=True)
class Alert:
    labels: Mapping[str, str]
    """They tell it from every other alert."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    start: float | None = None
    """When it began to fire, if the sender says."""
    resolved: bool = False
    end: float | None = None
    """When it was resolved, if the sender says."""
    url: str | None = None

    @property
    def name(self) -> str:
        return rule_of(self.labels)

    def time(self, now: float) -> float:
        """Return when it fired. One that has no date, or a date in the future, fired when we heard of it."""
        return now if self.start is None else min(self.start, now)


@frozen(kw_only=True)
class AlertGroup:
    """One notification: the alerts that a sender groups together, firing and resolved."""

    key: str
    """The same in every notification about this group."""
    alerts: Sequence[Alert]
    left_out: int = 0
    """How many more alerts the group holds than it lists."""
    resolved: bool = False
    """Whether nothing in the group fires any more, listed or not."""
    sender: str = ""
    """Which of several peers sent it, such as its address. One peer's notifications come in order."""
    tenant: str = ""
    """Two tenants' alerts are different alerts, even with the same labels."""


def rule_of(labels: Mapping[str, str]) -> str:
    # Grafana reports a broken rule under a name of its own, and puts the rule's in another label.
    name, rule = labels.get("alertname", "Alert"), labels.get("rulename")
    return f"{name} in {rule}" if rule else name


def alert_title(labels: Mapping[str, str]) -> str:
    """Return `KubePodCrashLooping on cart-0`. It names the pod, since that tells one replica's alert from another's."""
    subject = subject_of(labels)
    pod = subject and subject.kind == "Workload" and (labels.get("exported_pod") or labels.get("pod"))
    return f"{rule_of(labels)} on {pod or subject.name}" if subject else rule_of(labels)


def split_by_time(items: Iterable[T], time_of: Callable[[T], float], span: float) -> list[list[T]]:
    """Split into runs that each last no longer than `span`, the latest run first."""
    runs: list[list[T]] = []
    for item in sorted(items, key=time_of, reverse=True):
        if runs and time_of(runs[-1][0]) - time_of(item) <= span:
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def signal_for(alerts: Sequence[Alert], now: float, left_out: int = 0) -> Signal:
    """Return one signal. The earliest alert leads, and the others of its rule come next, since that rule is re-run."""

    def start(alert: Alert) -> float:
        return now if alert.start is None else alert.start

    ordered = sorted(alerts, key=lambda alert: (start(alert), sorted(alert.labels.items())))
    lead = ordered[0]
    ordered.sort(key=lambda alert: alert.name != lead.name)
    notes = {name.lower(): text for name, text in lead.annotations.items()}
    shared = {name: text for name, text in lead.labels.items() if all(a.labels.get(name) == text for a in alerts)}
    expressions = parse_qs((lead.url or "").partition("?")[2]).get("g0.expr")
    return Signal(
        kind=SignalKind.ALERT,
        title=", ".join(list(dict.fromkeys(alert.name for alert in ordered))[:3]),
        text=notes.get("summary") or notes.get("description") or notes.get("message") or "",
        time=start(lead),
        labels=shared,
        members=tuple(dict(alert.labels) for alert in ordered[:KEPT_MEMBERS]),
        count=len(alerts) + left_out,
        annotations=dict(lead.annotations),
        expression=expressions[0] if expressions else None,
        url=lead.url,
    )
