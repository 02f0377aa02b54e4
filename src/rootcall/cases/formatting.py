"""Restates a case's conclusion in the caller's own JSON Schema."""

from collections.abc import Mapping
from typing import Any

from rootcall.agent.loop import Loop
from rootcall.agent.models import Fallbacks
from rootcall.agent.results import CustomResult, schema_problem
from rootcall.agent.roles import Role
from rootcall.cases.runtime import Case

TURNS = 3  # one try and two repairs


async def format_result(
    case: Case,
    models: Fallbacks | None,
    schema: Mapping[str, Any],
    findings: str,
    known: Mapping[str, Any],
    run: str | None,
) -> tuple[Any, str | None]:
    """Return the result and, if it is a fallback filled in from `known`, the reason."""
    result, why = CustomResult(schema), "no model is set"
    if models:
        budget = case.runtime.budget.model_copy(update={"max_turns": TURNS})
        role = Role("formatter", case.runtime.prompts.of("formatter"), budget, result.tool, result.accept, reads=False)
        ending = await Loop(role, models, case.gateway).run(findings, run)
        if ending.outcome is not None:
            return ending.outcome[0], None
        why = f"the model gave no valid result: {ending.why}"
    fallback = result.fallback(known)
    problem = schema_problem(schema, fallback)
    return fallback, f"{why}; fields were filled in by name" + (
        f", and it does not fit the schema ({problem})" if problem else ""
    )
