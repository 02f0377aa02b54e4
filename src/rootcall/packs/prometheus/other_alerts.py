"""The other alerts that fired in the window, from the `ALERTS` series."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from rootcall.packs.prometheus.alert_rule import FRESH_POINTS
from rootcall.packs.prometheus.components import Components
from rootcall.packs.prometheus.rule_causes import alert_finding
from rootcall.plugin import Citation, Evidence, Fact, Finding, SeriesTable, Signal
from rootcall.sdk.metrics import label_text
from rootcall.sdk.signals import alert_details, is_noise, is_own_alert
from rootcall.sdk.times import clock

MOST_ALERTS = 50
_STATE = ("__name__", "alertstate")


def other_alerts(signal: Signal, alerts: Evidence, rules: Evidence, components: Components) -> list[Finding]:
    """Return a finding for each alert's latest firing: those that still fire first, then the newest."""
    expressions = {rule.get("name"): rule.get("query", "") for rule in rules.data or ()}
    found = []
    for labels, row, since, until in _firings(alerts.data):
        name = labels["alertname"]
        if is_noise(labels) or is_own_alert(signal, labels) or not (component := components.of_alert(labels)):
            continue
        began = f"from {clock(since)}" if since else f"since before {clock(alerts.data.times[0])}"
        text = f"The alert {name} {'fired' if until else 'is firing'} for {component}{alert_details(labels, component)}"
        text += f" {began}" + (f" to {clock(until)}" if until else "")
        text += f"; its rule is {' '.join(expressions[name].split())}." if expressions.get(name) else "."
        fact = Fact(text=text, citations=(Citation(evidence=alerts.id, quote=label_text(alerts.data.labels[row])),))
        found.append(alert_finding(components.subjects[component], expressions.get(name, ""), fact, since, until))
    return sorted(found, key=lambda finding: (finding.until is not None, -(finding.since or 0)))[:MOST_ALERTS]


def _firings(table: SeriesTable) -> Iterator[tuple[Mapping[str, str], int, float | None, float | None]]:
    """Yield each alert's labels, its firing row, and when its latest firing began to be pending and when it ended."""
    states: dict[tuple[tuple[str, str], ...], dict[str, int]] = defaultdict(dict)
    for row, labels in enumerate(table.labels):
        identity = tuple((name, value) for name, value in sorted(labels.items()) if name not in _STATE)
        states[identity][labels.get("alertstate", "")] = row
    for identity, rows in states.items():
        if "firing" not in rows or "alertname" not in dict(identity):
            continue
        if not len(firing := np.flatnonzero(np.isfinite(table.values[rows["firing"]]))):
            continue
        last = firing[-1]
        quiet = np.flatnonzero(~np.isfinite(table.values[list(rows.values()), :last]).any(axis=0))
        since = float(table.times[quiet[-1] + 1]) if len(quiet) else None
        until = None if last >= len(table.times) - FRESH_POINTS else float(table.times[last])
        yield dict(identity), rows["firing"], since, until
