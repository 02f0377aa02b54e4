"""What a notification means for one alert. Each decision is a pure function that returns its reason."""

import re
from collections.abc import Mapping
from enum import StrEnum

from rootcall.cases.deduplication import RETRY_AFTER
from rootcall.core.alerts import Alert
from rootcall.core.report import CaseStatus
from rootcall.core.signal import PARTY_LABELS, subject_of
from rootcall.core.times import DAY, MINUTE
from rootcall.store.firings import Firing, Sibling

RESTARTED_AFTER = 5 * MINUTE  # two Prometheus replicas date one alert differently, but not by this much
LATE_COPY = 2 * MINUTE  # Alertmanager's peers wait 15 s each for their turn, and then send what they saw before it
CROSSED = 5.0  # seconds; peers may share one address, and then their requests can still cross
FORGOTTEN_AFTER = DAY  # longer than the silences that are set while people work on an alert

_NUMBERS = re.compile(r"[-_.]?\d+")


class Reason(StrEnum):
    NEW = "new"
    AGAIN = "again"  # it fires after its resolution
    RESTARTED = "restarted"  # it has a later start, so its resolution went missing
    RETRY = "retry"  # its case failed
    REPEAT = "repeat"
    LATE = "late"  # the notification is about a firing that is over
    RESOLVED = "resolved"
    UNKNOWN = "unknown"  # it is resolved, and we never heard that it fired
    UNLISTED = "unlisted"  # its group no longer lists it

    @property
    def needs_case(self) -> bool:
        return self in (Reason.NEW, Reason.AGAIN, Reason.RESTARTED, Reason.RETRY)


def decide(alert: Alert, known: Firing | None, sender: str | None, now: float) -> Reason:
    """Return what it means that `sender` lists this alert now. `known` is the alert's latest firing."""
    if known is None:
        return Reason.UNKNOWN if alert.resolved else Reason.NEW
    if alert.resolved:
        if _is_earlier_resolution(alert, known):
            return Reason.LATE
        unheard = known.ended is not None and alert.start is not None and alert.start > known.ended
        return Reason.UNKNOWN if unheard and alert.start != known.start else Reason.RESOLVED
    if known.ended is not None:
        in_order = sender is not None and sender == known.sender and now - known.seen > CROSSED
        late = _has_old_start(alert, known) and now - known.ended <= LATE_COPY and not in_order
        return Reason.LATE if late else Reason.AGAIN
    if _has_restarted(alert, known, now):
        return Reason.RESTARTED
    if known.case.status is CaseStatus.FAILED and now - known.case.created > RETRY_AFTER:
        return Reason.RETRY
    return Reason.REPEAT


def time_of(alert: Alert, known: Firing | None, reason: Reason, now: float) -> float:
    """Return the time at which to investigate. An alert that fires again with its old start is looked at now."""
    if known and reason is Reason.RETRY:
        return known.time
    return now if known and reason is Reason.AGAIN and _has_old_start(alert, known) else alert.time(now)


def explains(sibling: Sibling, time: float, span: float) -> bool:
    """Return whether the case of an alert with the same topic explains one that fired at `time`."""
    case = sibling.case
    stands = case.status in (CaseStatus.OPEN, CaseStatus.DONE) and not (case.resolved or case.has_verdict)
    return stands and abs(time - sibling.case_time) <= span


def namespace_of(labels: Mapping[str, str]) -> str | None:
    return labels.get("exported_namespace") or labels.get("namespace")


def topic_of(labels: Mapping[str, str]) -> tuple[str | None, ...]:
    """Return what an alert is about. Replicas of one thing, and names that differ only in numbers, have one topic."""
    subject = subject_of(labels)
    names = [subject.name if subject else "", *(labels.get(label, "") for label in PARTY_LABELS)]
    return (namespace_of(labels), *[name and _NUMBERS.sub("", name) for name in names])


def is_unlisted(known: Firing, sender: str | None, ended_by: float | None, now: float) -> bool:
    """Return whether a firing alert is over, given that a notification of its group does not list it.

    Alertmanager leaves out what is silenced or inhibited, and never tells of its resolution. `ended_by` is when
    the group's last alert ended, if the notification says that all have.
    """
    if known.sender not in (None, sender):  # two Alertmanagers can give one key to groups of their own
        return False
    return now - known.seen >= FORGOTTEN_AFTER or (ended_by is not None and known.time <= ended_by)


def _has_old_start(alert: Alert, known: Firing) -> bool:
    if alert.start is None or known.start is None:
        return False
    dated_ahead = known.start > known.last_start
    return alert.start in (known.start, known.previous_start) or (alert.start < known.start and not dated_ahead)


def _has_restarted(alert: Alert, known: Firing, now: float) -> bool:
    if alert.start is None:
        return now - known.seen >= FORGOTTEN_AFTER
    if alert.start in (known.start, known.previous_start):
        return False
    if known.case.judged_at and alert.time(now) > known.case.judged_at:
        return True
    # A sender that dates each notification anew moves the start on a little at a time.
    return alert.time(now) > min(known.last_start + RESTARTED_AFTER, known.time + FORGOTTEN_AFTER)


def _is_earlier_resolution(alert: Alert, known: Firing) -> bool:
    start, end = alert.start, alert.end
    if end is not None and known.previous_end is not None and end <= known.previous_end and end < known.time:
        return True
    if start is None or known.start is None or start == known.start:
        return False
    before = known.previous_start
    if before is not None and (start == before or start < before < known.start):
        return True
    return end is not None and end < min(known.start, known.time)
