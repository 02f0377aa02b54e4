"""Reads alerts as Alertmanager's and Grafana's webhooks send them, and as their APIs list them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rootcall.plugin import Alert, AlertGroup, InputError, Signal
from rootcall.sdk.signals import ALWAYS_FIRING, is_noise, signal_for, split_by_time
from rootcall.sdk.text import listed, lower_keys, plural
from rootcall.sdk.times import MINUTE, parse_time

SAME_TIME = 15 * MINUTE  # how far past its first alert a case looks, unless `triage.lookahead` says otherwise

MAX_ALERTS = 50_000
MOST_ANNOTATED = 50  # alerts of one signal, as for their labels
NOT_INVESTIGATED = "not_investigated"
"""The annotation that names the firing alerts of a payload that its one signal is not about."""
# Alertmanager's state for what is silenced or inhibited, and Prometheus's and Grafana's for what does not fire yet.
_QUIET_STATES = ("suppressed", "pending", "inactive", "normal")


@dataclass(frozen=True)
class _Payload:
    alerts: list[Alert]
    """Those that fire or are resolved."""
    quiet: list[Alert]
    """Those that an API lists but that notify nobody, such as silenced or pending ones."""
    left_out: int


def signal_of(payload: Any, where: str) -> Signal:
    """Return one signal for the payload, about the latest alerts that matter and at their time."""
    read, now = _read(payload, where), time.time()
    firing = _preferring(read.alerts or read.quiet, lambda alert: not alert.resolved)
    alerts = _preferring(firing, lambda alert: alert.name not in ALWAYS_FIRING)
    wanted = _preferring(alerts, lambda alert: not is_noise(alert.labels))
    wanted = _preferring(wanted, lambda alert: (alert.start or now) <= now + SAME_TIME)
    latest = split_by_time(wanted, lambda alert: alert.start or now, SAME_TIME)[0]
    signal, chosen = _whole_signal(latest, now, read.left_out), set(map(id, latest))
    if others := [alert.name for alert in alerts if id(alert) not in chosen and not alert.resolved]:
        note = f"{plural(len(others), 'other firing alert')}: {listed(sorted(set(others)))}"
        return signal.model_copy(update={"annotations": signal.annotations | {NOT_INVESTIGATED: note}})
    return signal


def signals_of(payload: Any, where: str) -> list[Signal]:
    """Return a signal for each rule, cluster, namespace and time that is firing, the earliest first."""
    rules: dict[object, list[Alert]] = defaultdict(list)
    for alert in _read(payload, where).alerts:
        if not (alert.resolved or alert.name in ALWAYS_FIRING):
            rules[alert.name, alert.labels.get("cluster"), alert.labels.get("namespace")].append(alert)
    now = time.time()
    runs = (run for alerts in rules.values() for run in split_by_time(alerts, lambda a: a.time(now), SAME_TIME))
    return sorted((_whole_signal(run, now) for run in runs), key=lambda signal: signal.time)


def _whole_signal(alerts: list[Alert], now: float, left_out: int = 0) -> Signal:
    """Return the alerts' signal with every alert's annotations, since nothing else will keep them for a search."""
    signal = signal_for(alerts, now, left_out)
    own = (dict(sorted(alert.annotations.items() - signal.annotations.items())) for alert in alerts)
    return signal.model_copy(update={"other_annotations": tuple(filter(None, own))[:MOST_ANNOTATED]})


def group_of(payload: Any, where: str) -> AlertGroup:
    read = _read(payload, where)
    fields = {} if isinstance(payload, list) else lower_keys(payload, where)
    alerts = _preferring(read.alerts or read.quiet, lambda alert: alert.name not in ALWAYS_FIRING)
    firing = _preferring(alerts, lambda alert: not alert.resolved)
    grouped_by = sorted(_texts(fields.get("grouplabels"), f"{where}: 'groupLabels'").items())
    group_key = fields.get("groupkey")
    named = (group_key, grouped_by) if group_key or grouped_by else signal_for(firing, time.time()).fingerprint
    # Two clusters' Alertmanagers give one key to their own groups, and Grafana gives one to all of its broken rules.
    # Stores hold keys of this form, so it must not change.
    key = repr((named, fields.get("orgid"), _shared(firing, "cluster"), _shared(firing, "rulename")))
    said_resolved = _word(fields.get("status")) == "resolved"
    return AlertGroup(
        key=key,
        alerts=[replace(alert, resolved=True) for alert in read.alerts] if said_resolved else read.alerts,
        left_out=read.left_out,
        resolved=said_resolved or (not read.left_out and all(alert.resolved for alert in alerts)),
        sender=str(fields.get("externalurl") or ""),
        tenant=str(fields.get("orgid") or ""),
    )


def _shared(alerts: Sequence[Alert], label: str) -> str | None:
    """Return the label's value, if all of the alerts have the same one."""
    values = {alert.labels.get(label) for alert in alerts}
    return values.pop() if len(values) == 1 else None


def _preferring(alerts: Sequence[Alert], wanted: Callable[[Alert], bool]) -> Sequence[Alert]:
    """Return the alerts that are wanted or, if none is, all of them."""
    return [alert for alert in alerts if wanted(alert)] or alerts


def _read(payload: Any, where: str) -> _Payload:
    items, left_out = _items(payload, where)
    if not 0 < len(items) <= MAX_ALERTS:
        raise InputError(f"{where} holds {len(items):,} alerts; it must hold from 1 to {MAX_ALERTS:,}")
    found: dict[bool, dict[object, Alert]] = {False: {}, True: {}}
    for number, fields in enumerate(items, 1):
        alert = _alert(fields, f"{where}, alert {number}")
        alike, identity = found[_is_quiet(fields)], frozenset(alert.labels.items())
        if identity not in alike or (alert.start or 0) >= (alike[identity].start or 0):
            alike[identity] = alert
    return _Payload(list(found[False].values()), list(found[True].values()), left_out)


def _items(payload: Any, where: str) -> tuple[list[dict[str, Any]], int]:
    """Return each alert's fields, and the count of those left out. A list may hold alerts, or groups of them."""
    top = {"alerts": payload} if isinstance(payload, list) else lower_keys(payload, where)
    if isinstance(data := top.get("data"), dict | list):  # Prometheus's API, and the first of Alertmanager's
        top = {"alerts": data} if isinstance(data, list) else lower_keys(data, where)
    entries = [top] if "labels" in top and "alerts" not in top else top.get("alerts")
    if not isinstance(entries, list):
        raise InputError(f"{where} is not an Alertmanager or Grafana payload: it has no list of 'alerts'")
    items, left_out = [], _left_out(top, where)
    for number, entry in enumerate(entries, 1):
        fields = lower_keys(entry, f"{where}, alert {number}")
        if "alerts" not in fields and "blocks" not in fields:
            items.append(fields)
        elif "blocks" not in fields and isinstance(fields["alerts"] or [], list):
            members = enumerate(fields["alerts"] or [], len(items) + 1)
            items += [lower_keys(member, f"{where}, alert {place}") for place, member in members]
            left_out += _left_out(fields, where)
        else:
            raise InputError(f"{where}, group {number} has no list of 'alerts'")
    return items, left_out


def _left_out(group: Mapping[str, Any], where: str) -> int:
    count = str(group.get("truncatedalerts") or 0).strip()
    if not (count.isascii() and count.isdigit() and len(count) < 10):
        raise InputError(f"{where}: 'truncatedAlerts' must be a count")
    return int(count)


def _is_quiet(fields: Mapping[str, Any]) -> bool:
    status = fields.get("status")
    return _word(status.get("state") if isinstance(status, dict) else fields.get("state")).startswith(_QUIET_STATES)


def _alert(fields: Mapping[str, Any], where: str) -> Alert:
    labels = _texts(fields.get("labels"), f"{where}: 'labels'")
    if not labels:
        raise InputError(f"{where} has no labels")
    if "alertname" not in labels:  # label names are case-sensitive, but not if even this one was changed
        labels = {name.lower(): value for name, value in labels.items()}
    resolved = _word(fields.get("status")) == "resolved"
    try:
        start = _time(fields.get("startsat") or fields.get("activeat"))
    except InputError as error:
        raise InputError(f"{where}: startsAt {error}") from None
    try:
        end = _time(fields.get("endsat")) if resolved else None
    except InputError:
        end = None  # it is resolved all the same
    return Alert(
        labels=labels,
        annotations=_texts(fields.get("annotations"), f"{where}: 'annotations'"),
        start=start,
        resolved=resolved,
        end=end,
        url=str(fields.get("generatorurl") or "").strip() or None,
    )


def _time(value: Any) -> float | None:
    """Parse a time. Go writes an unset time as the year 1, which gives None."""
    text = str(value or "").strip()
    return parse_time(text) if text and not text.startswith("0001-") else None


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _texts(values: Any, where: str) -> dict[str, str]:
    values = values or {}
    if not isinstance(values, Mapping) or any(isinstance(value, dict | list) for value in values.values()):
        raise InputError(f"{where} must map names to text")
    return {str(name).strip(): str(value).strip() for name, value in values.items() if value is not None}
