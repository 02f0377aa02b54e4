"""What a feed makes of its reads: those that worked go to triage, and the others become blind spots."""

from collections.abc import Sequence
from dataclasses import replace

from rootcall.core.evidence import Evidence, Status
from rootcall.core.telemetry import Telemetry
from rootcall.core.units import listed, shortened
from rootcall.plugin.feed import Scope

__all__ = ["blind_spots_of", "logs_read", "namespace_of", "spans_read"]

MOST_REASONS = 3


def logs_read(vendor: str, *reads: Evidence) -> Telemetry:
    """Return telemetry that holds the reads of logs that worked, with blind spots for the rest."""
    return replace(
        blind_spots_of(f"{vendor} logs", reads),
        logs=tuple(evidence.id for evidence in reads if evidence.status is Status.OK),
    )


def spans_read(vendor: str, *reads: Evidence) -> Telemetry:
    """Return telemetry that holds the reads of traces that worked, with blind spots for the rest."""
    return replace(
        blind_spots_of(f"{vendor} traces", reads),
        spans=tuple(evidence.id for evidence in reads if evidence.status is Status.OK),
    )


def blind_spots_of(what: str, reads: Sequence[Evidence], *, may_be_empty: bool = False) -> Telemetry:
    """Return the blind spots that some reads leave.

    An even sample is noted but still allows "no incident"; a failure, a warning or no data at all does not.
    """
    reasons: dict[str, list[str]] = {}
    for evidence in reads:
        for reason in [evidence.digest] if evidence.failed else evidence.warnings:
            reasons.setdefault(shortened(reason, 400), []).append(evidence.id)
    extent = " in part" if any(evidence.status is Status.OK for evidence in reads) else ""
    gaps = [f"{what} unavailable{extent} ({listed(ids, 3)}): {reason}" for reason, ids in reasons.items()]
    if not (gaps or extent or may_be_empty):
        gaps = [f"No {what} were found in the window."]
    notes = [f"{what} ({evidence.id}): {evidence.cut}." for evidence in reads if evidence.cut][:1]
    return Telemetry(blind_spots=(*gaps[:MOST_REASONS], *notes), partial=bool(gaps))


def namespace_of(scope: Scope) -> str | None:
    """Return the namespace of a scope, or else that of its signal's subject."""
    if scope.namespace or not (subject := scope.signal.subject):
        return scope.namespace
    return subject.name if subject.kind == "Namespace" else subject.namespace
