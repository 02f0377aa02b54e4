"""`submit_diagnosis`: what a model may conclude, and the checks between that and a report."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from rootcall.agent.citations import Checker
from rootcall.agent.claims import holds
from rootcall.agent.messages import ToolSchema
from rootcall.agent.results import schema_problem
from rootcall.core.diagnosis import ActionCall, Citation, Diagnosis, Fact, Outcome
from rootcall.core.errors import InputError
from rootcall.core.signal import Subject, workload_of
from rootcall.core.units import listed, shortened
from rootcall.core.values import Strict, validated
from rootcall.plugin import ActionSchema
from rootcall.plugin.schema import simplified

MOST_ITEMS = 12  # in each list; a report must stay readable
LONGEST_TEXT = 1000


class _Citation(Strict):
    evidence: str
    quote: str


class _Fact(Strict):
    text: str
    citations: list[_Citation] = Field(default_factory=list)


class _Action(Strict):
    name: str
    parameters: dict[str, Any] = Field(default_factory=dict)


class _Submitted(Strict):
    outcome: Outcome
    component: str | None = Field(None, description="the service, workload or node at fault; never a pod")
    cause: str | None = None
    summary: str = Field(description="one or two sentences")
    confidence: float = Field(ge=0, le=1)
    facts: list[_Fact] = Field(default_factory=list)
    hypotheses: list[str] = Field(default_factory=list)
    ruled_out: list[str] = Field(default_factory=list)
    blind_spots: list[str] = Field(default_factory=list)
    action: _Action | None = None
    escalate: bool | None = Field(None, description="true to call a person")


@dataclass
class Submission:
    checker: Checker
    causes: Mapping[str, str]
    actions: Mapping[str, ActionSchema]
    subject: Callable[[str], Subject]
    components: frozenset[str]
    calm_possible: bool
    _bounced: bool = False

    @property
    def schema(self) -> ToolSchema:
        parameters = simplified(_Submitted.model_json_schema())
        properties = parameters["properties"]
        properties["cause"]["enum"] = list(self.causes)
        if self.actions:
            catalogue = (f"{one.name}: {one.description} {_signature(one)}" for one in self.actions.values())
            properties["action"]["description"] = f"A fix for a person to approve. {' '.join(catalogue)}"
            properties["action"]["properties"]["name"]["enum"] = list(self.actions)
        else:
            del properties["action"]
        return ToolSchema(name="submit_diagnosis", description="Finish with your conclusion.", parameters=parameters)

    def accept(self, arguments: Mapping[str, Any], last: bool) -> Diagnosis:
        """Claims that fail their check go back once. After that they are dropped, and listed as dropped."""
        given = validated(_Submitted, {key: value for key, value in arguments.items() if value is not None}, "invalid")
        self._check_choices(given)
        component = self._component(given)
        facts = [self.checker.redirected(_fact(fact)) for fact in given.facts[:MOST_ITEMS]]
        verdicts = {fact: self.checker.problem(fact) for fact in facts}
        problems = [f"fact {number}: {verdicts[fact]}" for number, fact in enumerate(facts, 1) if verdicts[fact]]
        if unknown := bool(component and not self.checker.knows(component)):
            problems.append(f"component: {shortened(component or '', 60)!r} occurs in no evidence")
        if invented := self.checker.unsupported(self._without_labels(given.summary)):
            problems.append(f"summary: {listed(invented)} cannot be found in any evidence")
        needs_facts = given.outcome is not Outcome.INCONCLUSIVE and (component or not self.calm_possible)
        if needs_facts and all(map(self.checker.advisory, facts)):
            problems.append(f"{given.outcome} needs at least one fact" + " that is not from advice" * bool(facts))
        if (sent_back := problems + self._doubts(component)) and not (self._bounced or last):
            self._bounced = True
            raise InputError("Not accepted. Mend or remove these, and submit again:\n" + "\n".join(sent_back))

        kept = tuple(self.checker.attributed(fact) for fact in facts if not verdicts[fact])
        kept = () if needs_facts and all(map(self.checker.advisory, kept)) else kept
        names_cause = given.outcome is Outcome.CAUSE_FOUND and not unknown
        label = self.causes.get(given.cause or "", "no clear cause")
        guesses = [fact.text for fact in facts if "a guess" in (verdicts[fact] or "")]
        return Diagnosis(
            outcome=given.outcome if names_cause or given.outcome is not Outcome.CAUSE_FOUND else Outcome.INCONCLUSIVE,
            component=None if unknown else component,
            subjects=(self.subject(component),) if component and not unknown else (),
            cause=given.cause,
            summary=f"{component or 'The system'}: {label}." if invented else shortened(given.summary, LONGEST_TEXT),
            confidence=given.confidence,
            author="model",
            facts=() if unknown else kept,
            hypotheses=_texts([*given.hypotheses, *guesses]),
            ruled_out=_texts(given.ruled_out),
            blind_spots=_texts(given.blind_spots),
            action=ActionCall(**dict(given.action)) if given.action else None,
            escalate=bool(given.escalate),
            dropped=tuple(problem.partition("; ")[0] for problem in problems),
        )

    def _without_labels(self, text: str) -> str:
        """The names of causes and actions come from this schema, and claim nothing about the system."""
        labels = {*self.causes, *self.actions}
        return re.sub(r"\w[\w.-]*\w", lambda word: "" if word[0] in labels else word[0], text)

    def _doubts(self, component: str | None) -> list[str]:
        """Part of a name may be short for it, or be another thing, as `redis` is beside `redis-exporter`."""
        if not component or component in self.components:
            return []
        longer = sorted(name for name in self.components if holds(name.lower(), component.lower()))
        return [f"component: if you mean {listed(longer)}, give the whole name; if not, send it again"] * bool(longer)

    def _check_choices(self, given: _Submitted) -> None:
        if given.cause and given.cause not in self.causes:
            raise InputError(f"'cause' must be one of: {', '.join(self.causes)}")
        if given.outcome is Outcome.CAUSE_FOUND and not (given.component and given.cause):
            raise InputError("cause_found needs a component and a cause")
        if given.outcome is Outcome.NO_INCIDENT and not self.calm_possible:
            raise InputError(
                "no_incident is ruled out, because the alert still holds or data is missing; use inconclusive"
            )
        if given.action:
            if given.action.name not in self.actions:
                raise InputError(f"'action' must be {listed(list(self.actions), 20) or 'left out: there are none'}")
            if problem := schema_problem(self.actions[given.action.name].parameters, given.action.parameters):
                raise InputError(f"the action's parameters: {problem}")

    def _component(self, given: _Submitted) -> str | None:
        if not (name := (given.component or "").strip()) or given.outcome is Outcome.NO_INCIDENT:
            return None
        known = {component.lower(): component for component in self.components}
        if name.lower() in known or not self.checker.knows(name):
            return known.get(name.lower(), name)
        workload = workload_of(name)
        # `db-0` may be a pod and `worker-3` a node, so a bare number goes only if the rest is a component.
        return known.get(workload.lower(), name if name.removeprefix(f"{workload}-").isdigit() else workload)


def _fact(fact: _Fact) -> Fact:
    citations = (
        Citation(evidence=one.evidence.strip(" []").lower(), quote=one.quote[:LONGEST_TEXT]) for one in fact.citations
    )
    return Fact(text=shortened(fact.text, LONGEST_TEXT), citations=tuple(citations)[:MOST_ITEMS])


def _texts(texts: list[str]) -> tuple[str, ...]:
    return tuple(shortened(text, LONGEST_TEXT) for text in texts[:MOST_ITEMS] if text.strip())


def _signature(action: ActionSchema) -> str:
    properties = action.parameters.get("properties", {})
    required = action.parameters.get("required", ())

    def parameter(name: str, schema: Any) -> str:
        schema = schema if isinstance(schema, Mapping) else {}
        kind = "|".join(map(str, schema.get("enum", ()))) or schema.get("type", "any")
        return f"{name}{'?' * (name not in required)}" + f": {kind}" * (kind != "string")

    return "(" + ", ".join(parameter(name, schema) for name, schema in properties.items()) + ")."
