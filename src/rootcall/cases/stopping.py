"""Stops one answer, and leaves the investigation and the other questions alone."""

from rootcall.cases.authorisation import AbsentError, AccessControl
from rootcall.core.access import Caller
from rootcall.core.report import Answer, CaseStatus
from rootcall.store.approvals import withdraw
from rootcall.store.audit import record as audit
from rootcall.store.questions import Questions, give_answer
from rootcall.store.store import close_case
from rootcall.store.work import Work


def stop_answer(access_control: AccessControl, caller: Caller, case: str, question: str) -> None:
    """Stop answering a question. One that has its answer keeps it. This blocks."""
    record, runner = access_control.case(caller, case, "case.cancel"), access_control.runtime.runner
    access_control.require_all_of(caller, record)
    database = access_control.runtime.store.database
    asked = Questions(database).of(record.id)
    if all(known.id != question for known in asked):
        raise AbsentError(f"case {record.id} has no such question")
    if question not in (waiting := [known.id for known in asked if known.answer is None]):
        return
    # Questions are answered in order, once the investigation is over. Any other has asked for no approval.
    has_begun = record.next_step is None and question == waiting[0]
    with database.writing() as db:
        give_answer(db, question, Answer(case=record.id, text="", incomplete=f"{caller.name} stopped it"))
        audit(db, caller.name, "case.answer_stopped", record.id, question=question)
        if has_begun:
            withdraw(db, record.id)
            if len(waiting) == 1:  # a case that is only this question ends with it
                close_case(db, record.id, CaseStatus.CANCELLED)
            runner.start(db, Work.CASE, record.id)
