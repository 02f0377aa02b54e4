"""Records a person's feedback on a diagnosis, from any entry point."""

import time
from collections.abc import Mapping

from rootcall.cases.runtime import Runtime
from rootcall.core.diagnosis import cause_words
from rootcall.core.errors import InputError
from rootcall.core.feedback import Feedback
from rootcall.store import CaseRecord

LONGEST_NAME, LONGEST_NOTE = 300, 10_000  # characters


def judge(
    runtime: Runtime, record: CaseRecord, who: str, right: bool | None, component: str, cause: str, note: str
) -> Feedback:
    """Store feedback in place of any earlier. With no `right`, it is inferred from the component and the cause."""
    if record.report is None:
        raise InputError(f"case {record.id} has no diagnosis to judge")
    if max(len(component), len(cause)) > LONGEST_NAME or len(note) > LONGEST_NOTE:
        raise InputError(f"a component or a cause may have {LONGEST_NAME} characters, and a note {LONGEST_NOTE:,}")
    component, cause, note = (runtime.redactor.text(text.strip()) for text in (component, cause, note))
    cause, ours = _label(cause, runtime.causes), record.report.diagnosis
    differs = component.lower() not in ("", (ours.component or "").lower()) or cause not in ("", ours.cause)
    if right is None and not (component or cause):
        raise InputError("say --right or --wrong, or name the real --component or --cause")
    if right and differs:
        raise InputError("a component or a cause that is not the diagnosis's contradicts its being right")
    feedback = Feedback(
        right=not differs if right is None else right,
        component=component or None,
        cause=cause or None,
        note=note,
        who=who,
        time=time.time(),
    )
    runtime.store.set_feedback(record.id, feedback)
    return feedback


def _label(words: str, causes: Mapping[str, str]) -> str:
    """Return the known cause that the words name, as a label or as a report words it; or else the words."""
    matching = (
        label for label in causes if words.lower() in (label, label.replace("_", " "), cause_words(label).lower())
    )
    return next(matching, words)
