"""What to look for in the runbooks, given a signal and a diagnosis."""

import re
from collections.abc import Mapping

from rootcall.core.diagnosis import Diagnosis, Outcome, cause_words
from rootcall.core.frozen import frozen
from rootcall.core.signal import EXPORTER, Signal, SignalKind, workload_of

LONGEST_TEXT = 2000  # characters of any one field

# What each part counts for.
NAME, SERVICE, CAUSE, WORDS, ERRORS, LABEL, RULE = 1.0, 1.0, 1.2, 1.0, 0.5, 0.3, 0.4
CONTEXT = 0.25  # the alert's share in the search for the cause's runbook

_RUNBOOK = re.compile(r"(?:run|play)book(?:[_-]?(?:url|link))?", re.IGNORECASE)
# These say where an alert came from and where it goes, not what is wrong.
_ROUTING = re.compile(
    r"alertname|severity|priority|prometheus.*|receiver|env(ironment)?|cluster|region|zone|instance|uid|id|endpoint"
    r"|grafana_folder|__.*|.*(url|link)|dashboard|value.*",
    re.IGNORECASE,
)
_METRIC = re.compile(r"\b[a-z]+(?:[_:][a-z0-9]+)+\b(?!\s*[(=!])")


@frozen
class Wanted:
    url: str | None
    name: str
    """The few words to give a library's own search."""
    alert: tuple[tuple[str, float], ...]
    cause: tuple[tuple[str, float], ...]
    """Texts, each with its weight. The cause may lie in another service, which has other runbooks."""


def wanted_for(signal: Signal, diagnosis: Diagnosis, causes: Mapping[str, str]) -> Wanted:
    labels = {**signal.labels, **(signal.members[0] if signal.members else {})}
    named = [value for name, value in (labels | signal.annotations).items() if _RUNBOOK.fullmatch(name)]
    service = signal.subject.name if signal.subject else ""
    alert = [
        (signal.title, NAME),
        (service, SERVICE),
        (signal.text, WORDS),
        *(
            (text, WORDS)
            for name, text in list(signal.annotations.items())[:8]
            if text != signal.text and not _ROUTING.fullmatch(name)
        ),
        *(
            (workload_of(value) if name == "pod" else value, LABEL)
            for name, value in list(labels.items())[:30]
            if not (_ROUTING.fullmatch(name) or EXPORTER.search(value) or value == service)
        ),
        *((metric, RULE) for metric in _METRIC.findall((signal.expression or "")[:LONGEST_TEXT])),
    ]
    cause: list[tuple[str, float]] = []
    if diagnosis.outcome is Outcome.CAUSE_FOUND and diagnosis.component:
        label = diagnosis.cause or "unknown"
        cause = [
            (f"{diagnosis.component} {cause_words(label)}", CAUSE),
            (causes.get(label, ""), ERRORS),
            *((fact.text, ERRORS) for fact in diagnosis.facts[:3]),
            *((text, weight * CONTEXT) for text, weight in alert),
        ]
    words = [signal.title, service, diagnosis.component] if signal.kind is SignalKind.ALERT else [signal.title]
    return Wanted(
        named[-1].strip() if named else None,
        " ".join(filter(None, words)),
        *(tuple((text[:LONGEST_TEXT], weight) for text, weight in texts if text) for texts in (alert, cause)),
    )
