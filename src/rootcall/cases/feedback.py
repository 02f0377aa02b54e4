"""A person's verdict on a diagnosis, given at the command line."""

import time
from collections.abc import Mapping

from rootcall.cases.desk import Desk
from rootcall.core.diagnosis import cause_words
from rootcall.core.errors import InputError
from rootcall.core.feedback import Feedback
from rootcall.knowledge.memory import cause_text

LONGEST_NAME, LONGEST_NOTE = 300, 10_000  # characters


def judge(desk: Desk, case: str, who: str, right: bool | None, component: str, cause: str, note: str) -> str:
    """Stores the verdict in place of any earlier one, and says how the case will be remembered."""
    record = desk.store.case(case)
    if record.report is None:
        raise InputError(f"case {record.id} has no diagnosis to judge")
    if max(len(component), len(cause)) > LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise InputError(f"a component or a cause may have {LONGEST_NAME} characters, and a note {LONGEST_NOTE:,}")
    component, cause, note = (desk.redactor.text(text.strip()) for text in (component, cause, note))
    cause, ours = _label(cause, desk.causes), record.report.diagnosis
    differs = component.lower() not in ("", (ours.component or "").lower()) or cause not in ("", ours.cause)
    if right is None and not (component or cause):
        raise InputError("say --right or --wrong, or name the real --component or --cause")
    if right and differs:
        raise InputError("--right contradicts a --component or --cause that is not the diagnosis's; use --wrong")
    feedback = Feedback(
        right=not differs if right is None else right,
        component=component or None,
        cause=cause or None,
        note=note,
        who=who,
        time=time.time(),
    )
    desk.store.set_feedback(record.id, feedback)
    return f"Case {record.id} will be remembered so: {cause_text(record.report, feedback)}"


def _label(words: str, causes: Mapping[str, str]) -> str:
    """A known label, however it was typed or if it was copied from a report; else the words as they are."""
    spelled = (
        label for label in causes if words.lower() in (label, label.replace("_", " "), cause_words(label).lower())
    )
    return next(spelled, words)
