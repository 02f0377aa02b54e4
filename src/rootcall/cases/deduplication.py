"""Decides when a signal joins an existing case, and when one case's report covers another with the same cause."""

from rootcall.core.diagnosis import Diagnosis, Outcome
from rootcall.core.events import EventKind
from rootcall.core.feedback import Feedback
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import HOUR, MINUTE
from rootcall.store import CaseRecord, Database, Store, dedup_keys
from rootcall.store.dedup_keys import DedupKey
from rootcall.store.store import append_event, update_case

RETRY_AFTER = MINUTE  # a repeat tries a failed case again, but a storm of them must not
SAME_INCIDENT = HOUR  # alerts that fired further apart are reported separately, even if they arrive together


def is_repeat(held: DedupKey, signal: Signal, now: float) -> bool:
    """Return whether a signal that is not an alert joins the case that holds its key."""
    if held.has_verdict and signal.kind is SignalKind.ANOMALY:  # a watcher sends a signal only for new trouble
        return False
    return held.resolved is None and not (held.failed and now - held.taken > RETRY_AFTER)


def first_start(earlier: DedupKey | None, signal: Signal) -> float:
    """Return the earliest start that belongs to a new case. Resolving an alert from before then does not end it."""
    if earlier is None:
        return 0.0
    return earlier.last_start + 0.001 if signal.time > earlier.last_start else earlier.first_start


def leaders_review(store: Store, record: CaseRecord) -> Feedback | None:
    """Return the review of the case that speaks for this one, unless this has its own."""
    leader = store.find(record.leader) if record.leader and not record.feedback else None
    return leader.feedback if leader else None


def leader_of(database: Database, record: CaseRecord, diagnosis: Diagnosis, within: float) -> str | None:
    """Return the earlier case with this cause, if any. Otherwise record this case as the leader for later ones."""
    terms = record.terms
    if not (terms.shares and within and diagnosis.outcome is Outcome.CAUSE_FOUND):
        return None
    where = diagnosis.subjects[0] if diagnosis.subjects else (record.namespace, diagnosis.component)
    # Only cases that have the same options and destinations can share a report.
    alike = (terms.model, terms.use_model, terms.result_schema, terms.destinations, terms.confinement)
    key = dedup_keys.key_of("cause", where, diagnosis.cause, alike)
    own = DedupKey(key, record.id, record.created, record.signal.time, record.signal.time)
    with database.writing(key) as db:
        held = dedup_keys.find(db, key)
        if held and held.case_id == record.id:
            return None
        if held and abs(record.created - held.taken) <= within and dedup_keys.may_lead(db, held.case_id):
            if abs(record.signal.time - held.last_start) > max(within, SAME_INCIDENT):
                if record.signal.time > held.last_start:
                    dedup_keys.put(db, own)
                return None
            update_case(db, record.id, leader=held.case_id)
            append_event(db, held.case_id, EventKind.JOINED, f"Case {record.id} has the same cause", case=record.id)
            append_event(
                db, record.id, EventKind.JOINED, f"Case {held.case_id} has this cause already", case=held.case_id
            )
            return held.case_id
        dedup_keys.put(db, own)
    return None
