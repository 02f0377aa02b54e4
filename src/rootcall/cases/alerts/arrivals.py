"""The tracker's input: a notification's alerts, each with its key and the options for its case."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from rootcall.cases.alerts.decisions import namespace_of, topic_of
from rootcall.cases.routes import Handling, Route, place_of
from rootcall.core.access import Caller, RefusedError
from rootcall.core.alerts import Alert, AlertGroup, rule_of
from rootcall.core.case_options import CaseOptions
from rootcall.core.frozen import frozen
from rootcall.core.signal import Signal, SignalKind
from rootcall.gateway import Redactor
from rootcall.store.dedup_keys import key_of


@frozen(eq=False)
class Plan:
    """How some alerts would be investigated. Alerts with the same plan that fired together share a case."""

    options: CaseOptions
    signal: Signal | None = None
    """What the case is about, if the source made the signal itself."""


@frozen
class Arrival:
    key: str
    alert: Alert
    plan: Plan | None = None
    """None if it is to get no case."""
    peers: object = None
    """What it shares with the alerts whose case it may join. By default there are none."""

    @cached_property
    def topic(self) -> str:
        return self.key if self.peers is None else key_of(self.peers, topic_of(self.alert.labels))


@frozen(kw_only=True)
class Notification:
    group_key: str
    arrivals: Sequence[Arrival]
    sender: str | None = None
    left_out: int = 0
    resolved: bool = False
    refusal: RefusedError | None = None
    """Why the caller may not start a case for some of these alerts."""


def of_group(
    group: AlertGroup, caller: Caller, ordered: Sequence[Route], options_for: Callable[[int, str | None], CaseOptions]
) -> Notification:
    """Build a group's notification. Each alert is routed alone; those of one route, rule and cluster share a plan.

    `options_for` is given a route's place among the `ordered`, and the namespace that its alerts are all in."""
    group_key, refusal = key_of(group.key, caller.namespaces), None
    alike: dict[tuple[int, str, str | None], list[Alert]] = defaultdict(list)
    for alert in group.alerts:
        alike[place_of(ordered, alert.labels), alert.name, alert.labels.get("cluster")].append(alert)
    arrivals = []
    for kind, alerts in alike.items():
        plan, firing = None, [alert for alert in alerts if not alert.resolved]
        if firing and ordered[kind[0]].action is not Handling.IGNORE:
            namespaces = {namespace_of(alert.labels) for alert in firing}
            try:
                plan = Plan(options_for(kind[0], namespaces.pop() if len(namespaces) == 1 else None))
            except RefusedError as error:
                refusal = error
        for alert in alerts:
            key = key_of("alert", sorted(alert.labels.items()), group.tenant, caller.namespaces)
            arrivals.append(Arrival(key, alert, plan, peers=(group_key, kind)))
    return Notification(
        group_key=group_key,
        arrivals=arrivals,
        sender=key_of(group.sender) if group.sender else None,
        left_out=group.left_out,
        resolved=group.resolved,
        refusal=refusal,
    )


def of_signal(signal: Signal, group_key: str, options: CaseOptions, *, dated: bool) -> Notification:
    """Build the notification for a keyed signal: one alert or, if it has members, one for each of their rules."""
    rules = {rule_of(labels): labels for labels in reversed(signal.members)}
    plan, start = Plan(options, signal), signal.time if dated else None
    arrivals = []
    for rule, labels in (rules or {"": {"alertname": signal.title} | signal.labels}).items():
        arrivals.append(Arrival(key_of(group_key, rule), Alert(labels=labels, start=start), plan))
    return Notification(group_key=group_key, arrivals=arrivals)


def redacted_labels(labels: Mapping[str, str], redactor: Redactor) -> Mapping[str, str]:
    """Return the labels as a case's signal would have them, where a secret is also taken out of the other labels."""
    if redactor.labels(labels) == labels:
        return labels
    return redactor.signal(Signal(kind=SignalKind.ALERT, title="", time=0, labels=dict(labels))).labels
