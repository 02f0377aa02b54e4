"""What a search for cases looks in. It is kept in lower case, with a line for each label, annotation or sentence.

Most of a case's text fits in `cases.words`, which an index covers. The rest, and its review, are in `search_texts`.
Each alert's own labels and annotations are in `firings.words`, so that storing an alert takes no further statement.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, Text, column, delete, exists, func, insert, or_, select, table

from rootcall.core.diagnosis import Diagnosis, cause_words
from rootcall.core.feedback import Review
from rootcall.core.signal import Signal
from rootcall.store.tables import cases, search_texts

INDEXED_CHARACTERS = 500  # PostgreSQL refuses an index entry of more than 2,700 bytes
LONGEST_TEXT = 64_000  # characters of one case or one alert
MOST_WORDS = 10  # in a query
AROUND_MATCH = 45  # characters

_firings = table("firings", column("case_id"), column("words", Text))  # its own module imports this one
_ELSEWHERE = ((search_texts.c.case_id, search_texts.c.text), (_firings.c.case_id, _firings.c.words))


def searchable(texts: Iterable[str | None]) -> str:
    """Return texts, which must be redacted already, in the form that is searched."""
    text = "\n".join(dict.fromkeys(filter(None, texts)))[:LONGEST_TEXT].lower()
    return text.replace("\0", "�").encode(errors="replace").decode()  # SQLite's LIKE reads no further than a NUL


def text_of(signal: Signal, diagnosis: Diagnosis | None) -> str:
    """Return all that finds a case, with what tells most of it first."""
    faults = diagnosis.faults if diagnosis else ()
    causes = [text for fault in faults for text in (fault.component, *_spellings(fault.cause))]
    summaries = [diagnosis.summary, *(fault.summary for fault in faults)] if diagnosis else []
    alerts = (signal.annotations, *signal.members, *signal.other_annotations)
    details = (text for pairs in alerts for text in pairs.values())
    return searchable([signal.title, *causes, *signal.labels.values(), *summaries, signal.text, *details])


def index(db: Connection, case: str, signal: Signal, diagnosis: Diagnosis | None) -> None:
    """Store the lines of a case's text that `cases.words` has no room for."""
    text = text_of(signal, diagnosis)
    rest = text[text.rfind("\n", 0, INDEXED_CHARACTERS) + 1 :] if len(text) > INDEXED_CHARACTERS else ""
    if rest or diagnosis:  # a new case has nothing to replace
        _replace(db, case, "case", rest)


def index_review(db: Connection, case: str, review: Review | None) -> None:
    texts = (review.component, *_spellings(review.cause), review.note, review.who) if review else ()
    _replace(db, case, "review", searchable(texts))


def words_in(query: str) -> list[str]:
    return searchable([query]).split()[:MOST_WORDS]


def holds(word: str) -> ColumnElement[bool]:
    """Return the condition that a case has a word, or a part of one, anywhere."""
    further = (exists().where(case == cases.c.id, text.contains(word, autoescape=True)) for case, text in _ELSEWHERE)
    return or_(cases.c.words.contains(word, autoescape=True), cases.c.id == word, *further)


def excerpts(db: Connection, among: Collection[str], word: str) -> dict[str, str]:
    """Return, for each of these cases, the text around one place where it has the word."""
    found: dict[str, str] = {}
    for case, text in ((cases.c.id, cases.c.words), *_ELSEWHERE):
        if left := set(among) - found.keys():
            query = select(case, func.min(text)).where(case.in_(left), text.contains(word, autoescape=True))
            found |= {key: _around(whole, word) for key, whole in db.execute(query.group_by(case))}
    return found


def _around(text: str, word: str) -> str:
    before, match, after = text.partition(word)
    before, after = before.rpartition("\n")[2], after.partition("\n")[0]
    if len(before) > AROUND_MATCH:
        before = "…" + before[-AROUND_MATCH:].split(" ", 1)[-1]
    if len(after) > AROUND_MATCH:
        after = after[:AROUND_MATCH].rsplit(" ", 1)[0] + "…"
    return before + match + after


def _spellings(cause: str | None) -> tuple[str, ...]:
    return (cause, cause_words(cause)) if cause else ()


def _replace(db: Connection, case: str, part: str, text: str) -> None:
    db.execute(delete(search_texts).where(search_texts.c.case_id == case, search_texts.c.part == part))
    if text:
        db.execute(insert(search_texts), {"case_id": case, "part": part, "text": text})
