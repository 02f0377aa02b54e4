"""Earlier cases as passages.

They are built from the store each time, so a later verdict or correction shows at once.
"""

from collections.abc import Collection
from datetime import UTC, datetime

from rootcall.core.advice import Passage
from rootcall.core.diagnosis import Diagnosis, Outcome
from rootcall.core.feedback import Review, blame_words, diagnosis_words
from rootcall.core.remedy import ProposalStatus, Recovery
from rootcall.core.report import Report
from rootcall.core.units import shortened
from rootcall.store import CaseRecord, Store
from rootcall.store.recall import Earlier, Recall

MOST_RECALLED = 2
READ_WHOLE = 12  # cases; only a report tells whether its fix worked
SEARCHED_WORDS = 12
LEAST_STRENGTH = 1.0
NOTE_CHARACTERS = 400

_RESULTS = {
    Recovery.RECOVERED: "It worked",
    Recovery.NOT_RECOVERED: "It did not work",
    Recovery.UNKNOWN: "Whether it worked is not known",
}


class Memory:
    def __init__(self, store: Store) -> None:
        self._store = store

    def holds_any(self, namespaces: Collection[str] | None, besides: str) -> bool:
        return Recall(self._store.database, namespaces, besides).any()

    def like(self, case: CaseRecord, diagnosis: Diagnosis) -> list[Passage]:
        """Return the cases that this one repeats: first what people corrected or confirmed, then what was fixed."""
        if not case.namespace and case.terms.confinement is not None:
            return []
        found = diagnosis.outcome is Outcome.CAUSE_FOUND and diagnosis.component
        blamed = (found, diagnosis.cause) if found else None
        alert = case.signal.fingerprint if case.signal.labels else None
        candidates = Recall(self._store.database, [case.namespace], case.id).alike(alert, [found] if found else [])
        candidates = [earlier for earlier in candidates if earlier.created < case.created]
        alike = [earlier for earlier in candidates if blamed and _concerns(earlier, blamed)]
        # One alert has many causes, so it is a lead only where nothing better is known.
        alike = alike or [
            earlier for earlier in candidates if earlier.fingerprint == alert and (earlier.feedback or not blamed)
        ]
        alike.sort(key=lambda earlier: (not _corrected(earlier), not earlier.acted, not earlier.feedback))
        bare = [earlier for earlier in alike[:READ_WHOLE] if not (earlier.feedback or earlier.proposed)]
        worth_reading = (earlier for earlier in alike[:READ_WHOLE] if earlier not in bare[1:])
        records = [record for earlier in worth_reading if (record := self._store.find(earlier.id))]
        records.sort(key=_priority, reverse=True)
        # One that only repeats a diagnosis adds nothing to another, and must not dilute a correction.
        useful = [record for place, record in enumerate(records) if not place or any(_priority(record)[:-1])]
        return [_passage(record) for record in useful[:MOST_RECALLED]]

    def search(self, text: str, limit: int, namespaces: Collection[str] | None, besides: str | None) -> list[Passage]:
        from rootcall.knowledge import ranking
        from rootcall.knowledge.terms import keywords

        candidates = Recall(self._store.database, namespaces, besides).alike(None, keywords(text)[:SEARCHED_WORDS])
        # Repeats of one diagnosis are searched once, as the newest of them.
        distinct = {
            earlier.id if earlier.feedback else (earlier.blamed, earlier.acted): earlier
            for earlier in reversed(candidates)
        }
        candidates = sorted(distinct.values(), key=lambda earlier: -earlier.created)
        profiles = [
            ranking.profile(_cause(_truth(earlier)), [earlier.title, _note(earlier.feedback)], earlier.words)
            for earlier in candidates
        ]
        matches = ranking.ranked(ranking.query_of([(text, 1.0)]), profiles)
        close = [
            candidates[match.position]
            for match in matches
            if match.strength >= max(LEAST_STRENGTH, matches[0].strength / 2)
        ]
        close.sort(key=lambda earlier: not _corrected(earlier))
        return [_passage(record) for earlier in close[:limit] if (record := self._store.find(earlier.id))]


def _corrected(case: Earlier | CaseRecord) -> bool:
    return bool(case.feedback and not case.feedback.right)


def _truth(case: Earlier) -> tuple[str, str | None] | None:
    """Return what is best known of a case's cause."""
    if not (case.feedback and _corrected(case)):
        return case.blamed
    component = case.feedback.blamed(case.blamed[0] if case.blamed else None)
    return (component, case.feedback.cause) if component else None


def _concerns(case: Earlier, blamed: tuple[str, str | None]) -> bool:
    """Return whether it had this cause, or was wrongly thought to.

    A person's words for a cause need not be our label.
    """
    truth = _truth(case)
    return case.blamed == blamed or bool(_corrected(case) and truth and truth[0].lower() == blamed[0].lower())


def _priority(record: CaseRecord) -> tuple[bool, bool, bool, bool, float]:
    report = record.report
    worked = bool(report and report.verdict and report.verdict.outcome is Recovery.RECOVERED)
    return _corrected(record), worked, bool(record.feedback), bool(report and fix_text(report)), record.created


def _passage(record: CaseRecord) -> Passage:
    assert record.report is not None
    signal, moment = record.signal, datetime.fromtimestamp(record.signal.time, UTC)
    subject = f" on {signal.subject.name}" if signal.subject else ""
    title = shortened(signal.title, 120)
    when = f"On {moment.day} {moment:%B %Y at %H:%M} UTC: {title}{subject} (case {record.id})."
    text = " ".join(filter(None, [when, cause_text(record.report, record.feedback), fix_text(record.report)]))
    return Passage(source=f"case {record.id}", text=text, case=record.id)


def cause_text(report: Report, feedback: Review | None, most: int = NOTE_CHARACTERS) -> str:
    """Return what is known of a case's cause, and who says so. A note is cut to `most` characters."""
    diagnosis, ours = report.diagnosis, diagnosis_words(report.diagnosis)
    if feedback is None:
        return f"The diagnosis was {ours}."
    note = f' {feedback.who} wrote: "{shortened(" ".join(feedback.note.split()), most)}"' if feedback.note else ""
    note += "." if note and note[-2] not in ".!?…" else ""
    if feedback.right:
        what = "cause" if diagnosis.outcome is Outcome.CAUSE_FOUND else "diagnosis"
        return f"The {what} was {ours}, as {feedback.who} confirmed.{note}"
    if not (theirs := feedback.finding(diagnosis.component)):
        return f"{feedback.who} said that the diagnosis ({ours}) was wrong.{note}"
    truth = "Nothing was broken" if feedback.no_incident else f"The cause was {theirs}"
    return f"{truth}, as corrected by {feedback.who}; the diagnosis ({ours}) was wrong.{note}"


def fix_text(report: Report) -> str:
    """Return what was done, and what came of it. Empty if nobody decided on anything."""
    proposal, verdict = report.proposal, report.verdict
    if verdict:
        what = proposal.plan.preview if proposal and proposal.id == verdict.proposal else f"On {verdict.target}"
        return (
            f"The fix was {verdict.action}: {_sentence(what)} {_RESULTS[verdict.outcome]}: {_sentence(verdict.reason)}"
        )
    if proposal is None or not proposal.decided_by:
        return ""
    what = f"{proposal.action} on {proposal.target}"
    if proposal.status is ProposalStatus.REJECTED:
        return f"{proposal.decided_by} rejected {what}."
    return f"{proposal.decided_by} approved {what}; it is {proposal.status}, with no verdict."


def _cause(blamed: tuple[str, str | None] | None) -> str:
    return blame_words(*blamed) if blamed else ""


def _note(feedback: Review | None) -> str:
    return feedback.note[:NOTE_CHARACTERS] if feedback else ""


def _sentence(text: str) -> str:
    return shortened(text, NOTE_CHARACTERS).rstrip(". ") + "."
