"""The other alerts that are firing now, as evidence for a case."""

from collections.abc import Iterable, Iterator
from typing import Any

from rootcall.packs.prometheus.other_alerts import MOST_ALERTS
from rootcall.packs.prometheus.rule_causes import alert_finding
from rootcall.plugin import Evidence, Finding, Reader, Scope, Signal, Telemetry
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.signals import alert_details, is_noise, is_own_alert, subject_of
from rootcall.sdk.times import clock, iso, parse_time


def alert_rows(signals: Iterable[Signal]) -> list[dict[str, Any]]:
    return [
        {"labels": labels, "since": iso(signal.time), "rule": signal.expression}
        for signal in signals
        for labels in signal.members
    ]


async def gather(scope: Scope, read: Reader) -> Telemetry:
    """Report other firing alerts. A confined case reads none, since Alertmanager holds those of every namespace."""
    if scope.confined:
        return Telemetry()
    evidence = await read("alertmanager_firing")
    if evidence.failed:
        return Telemetry(blind_spots=(f"Other alerts could not be read: {evidence.digest}",))
    findings = sorted(_findings(scope, evidence), key=lambda finding: -(finding.since or 0))
    return Telemetry(findings=tuple(findings[:MOST_ALERTS]))


def _findings(scope: Scope, evidence: Evidence) -> Iterator[Finding]:
    namespace = scope.namespace or scope.signal.namespace
    for row in evidence.data or ():
        labels, since = row["labels"], parse_time(row["since"])
        if is_noise(labels) or is_own_alert(scope.signal, labels) or since > scope.window.end:
            continue
        if (subject := subject_of(labels)) and (namespace is None or subject.namespace in (None, namespace)):
            fresh = since >= scope.window.start
            text = f"The alert {labels.get('alertname')} is firing for {subject.name}"
            text += f"{alert_details(labels, subject.name)} from {clock(since) if fresh else iso(since)}."
            fact = fact_about(evidence, text, row)
            yield alert_finding(subject, row["rule"] or "", fact, since if fresh else None, None)
