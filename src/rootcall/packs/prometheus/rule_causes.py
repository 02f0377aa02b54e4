"""Which fault an alerting rule watches, and what a firing alert says of its subject."""

import re

from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.conventions import Fault, conventions
from rootcall.plugin import Fact, Finding, Role, Severity, Subject
from rootcall.sdk.reports import STATE_CAUSES


def fault_in(expression: str) -> Fault | None:
    """Return the fault that a rule watches, from the names of its metrics alone: a label's value can hold any word.

    None for a rule that watches a symptom. A series that is absent may never have been scraped, so that is one too.
    """
    measure = promql.condition_of(expression).measure
    if any(token.text.startswith("absent") for token in promql.tokens(measure)):
        return None
    names = promql.metric_names(measure)
    return next(
        (fault for fault in conventions().faults if any(re.search(fault.metrics, name) for name in names)), None
    )


def alert_finding(subject: Subject, expression: str, fact: Fact, since: float | None, until: float | None) -> Finding:
    """Turn another alert into a finding. `since` is None if it has fired all along, which makes it weak evidence."""
    fault = fault_in(expression) if since else None
    return Finding(
        subject=subject,
        severity=Severity.CRITICAL if fault else Severity.WARNING,
        role=Role.CONDITION if fault and fault.cause not in STATE_CAUSES else Role.SYMPTOM,
        inferred=True,  # someone's threshold was passed, which need not do harm
        cause=fault.cause if fault else None,
        observation=fact,
        since=since,
        until=until,
    )
