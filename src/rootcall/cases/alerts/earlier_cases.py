"""Upgrades cases from before the store tracked each alert, when one dedup key stood for a whole group."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection

from rootcall.cases.alerts.arrivals import Arrival, Notification, redacted_labels
from rootcall.cases.alerts.decisions import RESTARTED_AFTER, Reason
from rootcall.core.alerts import rule_of
from rootcall.core.signal import Signal, SignalKind
from rootcall.gateway import Redactor
from rootcall.store import CaseRecord, dedup_keys, firings
from rootcall.store.dedup_keys import DedupKey
from rootcall.store.firings import Firing
from rootcall.store.store import find_case


def carry_over(db: Connection, notification: Notification, redactor: Redactor, now: float) -> bool:
    """Replace the group's dedup key, if it has one, with a firing for each alert that its case was about."""
    held = dedup_keys.find(db, notification.group_key)
    record = held and find_case(db, held.case_id)
    if not (held and record and record.signal.kind is SignalKind.ALERT):
        return False
    dedup_keys.drop(db, held.key)
    taken = firings.latest(db, [arrival.key for arrival in notification.arrivals])
    known = [_as_firing(arrival, held, record, redactor, now) for arrival in notification.arrivals]
    own = [firing for firing in known if firing and firing.key not in taken]
    # A case whose alerts are not listed, or whose dedup key a later case took, ends when the group does.
    stranded = [case for case in unresolved(db, record) if not (own and case == record.id)]
    firings.save(db, (), [*(unnamed_alerts(held.key, case, seen=now) for case in stranded), *own])
    return True


def unresolved(db: Connection, record: CaseRecord | None) -> Iterator[str]:
    """Yield the case and, if it is an alert's, those that held its dedup key before it, unless they are resolved."""
    while record:
        if record.resolved is None:
            yield record.id
        earlier = record.predecessor if record.signal.kind is SignalKind.ALERT else None
        record = find_case(db, earlier) if earlier else None


def unnamed_alerts(group_key: str, case: str, *, seen: float) -> Firing:
    """Return a firing that stands for alerts whose labels we lack. It is never listed, so it ends with its group."""
    return Firing(
        key=dedup_keys.key_of(group_key, case), group_key=group_key, case_id=case, time=0, last_start=0, seen=seen
    )


def _as_firing(arrival: Arrival, held: DedupKey, record: CaseRecord, redactor: Redactor, now: float) -> Firing | None:
    """Return the firing that the case was about, if it was about this alert."""
    labels, by_key = redacted_labels(arrival.alert.labels, redactor), arrival.peers is None
    if not (by_key or _is_member(labels, record.signal)):
        return None
    start = None if arrival.alert.start is None else _start_then(arrival.alert.start, held)
    time = held.taken if start is None else min(start, held.taken)
    return Firing(
        key=arrival.key,
        topic=arrival.topic,
        group_key=held.key,
        case_id=record.id,
        case_time=min(record.signal.time, held.taken),
        labels=labels,
        time=time,
        start=start,
        last_start=time if start is None or start > now else start,
        seen=now,
        ended=record.resolved,
        ending=Reason.RESOLVED if record.resolved else None,
    )


def _is_member(labels: Mapping[str, str], signal: Signal) -> bool:
    """Return whether the signal covers this alert. Past its limit of members, only the rule can be compared."""
    members = signal.members or (signal.labels,)
    return labels in members or (signal.count > len(members) and rule_of(labels) in set(map(rule_of, members)))


def _start_then(start: float, held: DedupKey) -> float:
    """Return the start that the alert had in that case. One that is later than the case belongs to a new firing."""
    latest = held.last_start if held.resolved else max(held.last_start, held.taken) + RESTARTED_AFTER
    return start if start <= latest else held.last_start
