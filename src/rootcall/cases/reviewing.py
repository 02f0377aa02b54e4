"""A second model's review of a proposal. It can only object."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from pydantic import Field

from rootcall.agent.loop import Loop
from rootcall.agent.messages import ToolSchema
from rootcall.agent.models import Fallbacks
from rootcall.agent.roles import Role
from rootcall.cases import prompting
from rootcall.cases.runtime import Case
from rootcall.core.remedy import Proposal, Review
from rootcall.core.report import Report
from rootcall.core.units import shortened
from rootcall.core.values import Strict, validated
from rootcall.plugin.schema import simplified

TURNS = 2  # one try and one repair
LONGEST_REASON = 400  # characters


class _Opinion(Strict):
    sound: bool = Field(description="true only if the facts support this action on this target")
    reason: str = Field(description="one sentence")


async def second_opinion(case: Case, name: str, report: Report, proposal: Proposal) -> Review:
    """Ask the reviewer about a proposal. No answer counts as an objection."""
    if (model := case.runtime.reviewer) is None:
        return Review(gate="model", passed=False, reason=f"{name} must review it, and models are turned off.")

    def accept(arguments: Mapping[str, Any], _last: bool) -> _Opinion:
        return validated(_Opinion, arguments, "invalid")

    schema = simplified(_Opinion.model_json_schema())
    finish = ToolSchema(name="submit_review", description="Finish with your opinion.", parameters=schema)
    budget = case.runtime.budget.model_copy(update={"max_turns": TURNS})
    prompt = files("rootcall.agent").joinpath("prompts/reviewer.md").read_text(encoding="utf-8").strip()
    role = Role("reviewer", prompt, budget, finish, accept, reads=False)
    plan = proposal.plan
    fix = "\n".join([f"Proposed: {proposal.action}. {plan.preview}", *plan.details, *plan.preconditions])
    opening = "\n\n".join([prompting.signal_text(case.signal), prompting.diagnosis_text(report.diagnosis), fix])
    ending = await Loop(role, Fallbacks([model], case.notify), case.gateway).run(opening)
    if ending.outcome is None:
        return Review(gate="model", passed=False, reason=f"{model.name} gave no review: {ending.why}")
    reason = shortened(case.runtime.redactor.text(ending.outcome.reason), LONGEST_REASON)
    return Review(gate="model", passed=ending.outcome.sound, reason=f"{model.name}: {reason}")
