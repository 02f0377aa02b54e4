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
        blind_spots_of(f"{vendor} logs", reads), logs=tuple(one.id for one in reads if one.status is Status.OK)
    )


def spans_read(vendor: str, *reads: Evidence) -> Telemetry:
    """Return telemetry that holds the reads of traces that worked, with blind spots for the rest."""
    return replace(
        blind_spots_of(f"{vendor} traces", reads), spans=tuple(one.id for one in reads if one.status is Status.OK)
    )


def blind_spots_of(what: str, reads: Sequence[Evidence], *, may_be_empty: bool = False) -> Telemetry:
    """Return the blind spots that some reads leave.

    An even sample is noted but still allows "no incident"; a failure, a warning or no data at all does not.
    """
    reasons: dict[str, list[str]] = {}
    for one in reads:
        for reason in [one.digest] if one.failed else one.warnings:
            reasons.setdefault(shortened(reason, 400), []).append(one.id)
    extent = " in part" if any(one.status is Status.OK for one in reads) else ""
    gaps = [f"{what} unavailable{extent} ({listed(ids, 3)}): {reason}" for reason, ids in reasons.items()]
    if not (gaps or extent or may_be_empty):
        gaps = [f"No {what} were found in the window."]
    notes = [f"{what} ({one.id}): {one.cut}." for one in reads if one.cut][:1]
    return Telemetry(blind_spots=(*gaps[:MOST_REASONS], *notes), partial=bool(gaps))


def namespace_of(scope: Scope) -> str | None:
    """Return the namespace of a scope, or else that of its signal's subject."""
    if scope.namespace or not (subject := scope.signal.subject):
        return scope.namespace
    return subject.name if subject.kind == "Namespace" else subject.namespace
