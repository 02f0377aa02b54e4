"""Reads alerts as Alertmanager's and Grafana's webhooks send them, and as their APIs list them."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from rootcall.core.signal import ALWAYS_FIRING
from rootcall.core.text import lower_keys
from rootcall.core.times import parse_time
from rootcall.plugin import InputError, Signal, SignalKind

MAX_ALERTS = 50_000
KEPT_MEMBERS = 50  # the labels of this many alerts are enough to know what a group is about


@dataclass(frozen=True)
class _Alert:
    labels: dict[str, str]
    annotations: dict[str, str]
    start: float
    url: str | None
    resolved: bool

    @property
    def name(self) -> str:
        # Grafana reports a broken rule under a name of its own, and puts the rule's in another label.
        name, rule = self.labels.get("alertname", "Alert"), self.labels.get("rulename")
        return f"{name} in {rule}" if rule else name


def signal_of(payload: Any, where: str) -> Signal:
    """One payload is one group, and so one signal."""
    alerts, left_out = _alerts(payload, where)
    return _signal([alert for alert in alerts if not alert.resolved] or alerts, left_out)


@dataclass(frozen=True)
class Group:
    key: str
    """The same in every webhook about this group."""
    signal: Signal
    resolved: bool


def group_of(payload: Any, where: str) -> Group:
    alerts, left_out = _alerts(payload, where)
    alerts = [alert for alert in alerts if alert.name not in ALWAYS_FIRING] or alerts
    firing = [alert for alert in alerts if not alert.resolved]
    signal = _signal(firing or alerts, left_out)
    fields = {} if isinstance(payload, list) else lower_keys(payload, where)
    grouped_by = sorted(_texts(fields.get("grouplabels"), f"{where}: 'groupLabels'").items())
    named = (fields.get("groupkey"), grouped_by) if fields.get("groupkey") or grouped_by else signal.fingerprint
    # Two clusters' Alertmanagers give one key to their own groups, and Grafana gives one to all of its broken rules.
    key = repr((named, fields.get("orgid"), signal.labels.get("cluster"), signal.labels.get("rulename")))
    said_resolved = str(fields.get("status")).strip().lower() == "resolved"
    return Group(key, signal, said_resolved or not (firing or left_out))  # an alert that was left out may still fire


def signals_of(payload: Any, where: str) -> list[Signal]:
    groups: dict[object, list[_Alert]] = defaultdict(list)
    for alert in _alerts(payload, where)[0]:
        if alert.name not in ALWAYS_FIRING:
            groups[alert.name, alert.labels.get("cluster"), alert.labels.get("namespace")].append(alert)
    return sorted((_signal(alerts, 0) for alerts in groups.values()), key=lambda signal: signal.time)


def _alerts(payload: Any, where: str) -> tuple[list[_Alert], int]:
    group = {"alerts": payload} if isinstance(payload, list) else lower_keys(payload, where)
    if isinstance(group.get("data"), dict):  # Prometheus's own list of alerts
        group = lower_keys(group["data"], where)
    listed = [group] if "labels" in group else group.get("alerts")
    if not isinstance(listed, list):
        raise InputError(f"{where} is not an Alertmanager or Grafana payload: it has no list of 'alerts'")
    if not 0 < len(listed) <= MAX_ALERTS:
        raise InputError(f"{where} holds {len(listed):,} alerts; it must hold from 1 to {MAX_ALERTS:,}")
    left_out = str(group.get("truncatedalerts") or 0).strip()
    if not (left_out.isascii() and left_out.isdigit() and len(left_out) < 10):
        raise InputError(f"{where}: 'truncatedAlerts' must be a count")
    alerts = [_alert(item, f"{where}, alert {number}") for number, item in enumerate(listed, 1)]
    return list({repr(sorted(alert.labels.items())): alert for alert in alerts}.values()), int(left_out)


def _alert(item: Any, where: str) -> _Alert:
    fields = lower_keys(item, where)
    labels = _texts(fields.get("labels"), f"{where}: 'labels'")
    if not labels:
        raise InputError(f"{where} has no labels")
    if "alertname" not in labels:  # label names are case-sensitive, but not if even this one was changed
        labels = {name.lower(): value for name, value in labels.items()}
    started = str(fields.get("startsat") or fields.get("activeat") or "").strip()
    try:
        start = parse_time(started) if started and not started.startswith("0001-") else time.time()
    except InputError as error:
        raise InputError(f"{where}: startsAt {error}") from None
    return _Alert(
        labels=labels,
        annotations=_texts(fields.get("annotations"), f"{where}: 'annotations'"),
        start=start,
        url=str(fields.get("generatorurl") or "").strip() or None,
        resolved=str(fields.get("status")).strip().lower() == "resolved",
    )


def _texts(values: Any, where: str) -> dict[str, str]:
    values = values or {}
    if not isinstance(values, Mapping) or any(isinstance(value, dict | list) for value in values.values()):
        raise InputError(f"{where} must map names to text")
    return {str(name).strip(): str(value).strip() for name, value in values.items() if value is not None}


def _signal(alerts: Sequence[_Alert], left_out: int) -> Signal:
    # The earliest leads, and the other alerts of its rule come next, since that rule is the one re-run.
    lead = min(alerts, key=lambda alert: (alert.start, sorted(alert.labels.items())))
    ordered = sorted(alerts, key=lambda alert: (alert.name != lead.name, alert.start, sorted(alert.labels.items())))
    notes = {name.lower(): text for name, text in lead.annotations.items()}
    expressions = parse_qs((lead.url or "").partition("?")[2]).get("g0.expr")
    return Signal(
        kind=SignalKind.ALERT,
        title=", ".join(list(dict.fromkeys(alert.name for alert in ordered))[:3]),
        text=notes.get("summary") or notes.get("description") or notes.get("message") or "",
        time=lead.start,
        labels={
            name: value for name, value in lead.labels.items() if all(one.labels.get(name) == value for one in alerts)
        },
        members=tuple(alert.labels for alert in ordered[:KEPT_MEMBERS]),
        count=len(alerts) + left_out,
        annotations=lead.annotations,
        expression=expressions[0] if expressions else None,
        url=lead.url,
    )
