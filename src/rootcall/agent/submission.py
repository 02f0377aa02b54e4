"""`submit_diagnosis`: what a model may conclude, and the checks between that and a report."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from rootcall.agent.citations import Checker
from rootcall.agent.claims import holds
from rootcall.agent.messages import ToolSchema, lean
from rootcall.agent.results import schema_problem
from rootcall.core.diagnosis import ActionCall, Citation, Diagnosis, Fact, Fault, Outcome
from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.signal import Subject, workload_of
from rootcall.core.units import listed, shortened
from rootcall.core.values import Strict, validated
from rootcall.plugin import ActionSchema
from rootcall.plugin.schema import simplified

MOST_ITEMS = 12  # in each list; a report must stay readable
MOST_FAULTS = 5  # after the first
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


class _Fault(Strict):
    component: str
    cause: str
    summary: str
    confidence: float = Field(ge=0, le=1)
    facts: list[_Fact] = Field(default_factory=list)


class _Submitted(Strict):
    outcome: Outcome
    component: str | None = Field(None, description="the service, workload or node at fault; never a pod")
    cause: str | None = None
    summary: str = Field(description="one or two sentences")
    confidence: float = Field(ge=0, le=1)
    facts: list[_Fact] = Field(default_factory=list)
    other_faults: list[_Fault] = Field(default_factory=list, description="independent ones, never symptoms")
    hypotheses: list[str] = Field(default_factory=list)
    ruled_out: list[str] = Field(default_factory=list)
    blind_spots: list[str] = Field(default_factory=list)
    action: _Action | None = None
    escalate: bool | None = Field(None, description="true to call a person")


@frozen
class _Claim:
    """The parts of one conclusion that passed their checks, and why the rest did not."""

    component: str | None
    cause: str | None
    summary: str
    confidence: float
    facts: tuple[Fact, ...]
    guesses: list[str]
    problems: list[str]


@dataclass
class Submission:
    checker: Checker
    causes: Mapping[str, str]
    actions: Mapping[str, ActionSchema]
    subject: Callable[[str], Subject]
    components: frozenset[str]
    calm_possible: bool
    faulty: frozenset[str] = frozenset()
    """The components in which triage found a fault."""
    _was_sent_back: bool = False

    @property
    def schema(self) -> ToolSchema:
        parameters = lean(simplified(_Submitted.model_json_schema()))
        properties = parameters["properties"]
        properties["cause"]["enum"] = list(self.causes)
        if self.actions:
            catalogue = (
                f"{action.name}: {action.description} {_signature(action)}" for action in self.actions.values()
            )
            properties["action"]["description"] = f"A fix for a person to approve. {' '.join(catalogue)}"
            properties["action"]["properties"]["name"]["enum"] = list(self.actions)
        else:
            del properties["action"]
        return ToolSchema(name="submit_diagnosis", description="Finish with your conclusion.", parameters=parameters)

    def accept(self, arguments: Mapping[str, Any], last: bool) -> Diagnosis:
        """Check a submission, and return its diagnosis.

        Claims that fail their check go back to the model once. After that they are dropped, and listed as dropped.
        """
        given = validated(_Submitted, {key: value for key, value in arguments.items() if value is not None}, "invalid")
        self._check_choices(given)
        component = None if given.outcome is Outcome.NO_INCIDENT else self._component(given.component)
        needs_facts = given.outcome is not Outcome.INCONCLUSIVE and bool(component or not self.calm_possible)
        first = self._checked(given, component, given.outcome.value if needs_facts else None)
        others = [
            self._checked(fault, self._component(fault.component), "a fault", f"other_faults {number}, ")
            for number, fault in enumerate(given.other_faults[:MOST_FAULTS], 1)
        ]
        claims = (first, *others)
        problems = [problem for claim in claims for problem in claim.problems]
        ambiguities = [ambiguity for claim in claims for ambiguity in self._ambiguities(claim.component)]
        if (sent_back := problems + ambiguities) and not (self._was_sent_back or last):
            self._was_sent_back = True
            raise InputError("Not accepted. Mend or remove these, and submit again:\n" + "\n".join(sent_back))

        unfounded = given.outcome is Outcome.CAUSE_FOUND and not first.component
        outcome = Outcome.INCONCLUSIVE if unfounded else given.outcome
        standing = [first] if outcome is Outcome.CAUSE_FOUND else []
        faults = self._faults([*standing, *(claim for claim in others if claim.component and claim.facts)])
        guesses = [guess for claim in claims for guess in claim.guesses]
        ruled_out, disputed = self._split_ruled_out(_texts(given.ruled_out), first.component, faults)
        return Diagnosis(
            outcome=outcome,
            component=first.component,
            subjects=(self.subject(first.component),) if first.component else (),
            cause=given.cause,
            summary=first.summary,
            confidence=given.confidence,
            author="model",
            facts=first.facts,
            faults=faults if standing else (),
            unrelated=() if standing else faults,
            hypotheses=_texts([*given.hypotheses, *guesses, *disputed]),
            ruled_out=ruled_out,
            blind_spots=_texts(given.blind_spots),
            action=ActionCall(**dict(given.action)) if given.action else None,
            escalate=bool(given.escalate),
            dropped=tuple(problem.partition("; ")[0] for problem in problems),
        )

    def _checked(self, given: _Submitted | _Fault, component: str | None, needs: str | None, where: str = "") -> _Claim:
        """Check one conclusion against the evidence. `needs` names it, if it cannot stand without a fact."""
        facts = [self.checker.redirected(_fact(fact)) for fact in given.facts[:MOST_ITEMS]]
        verdicts = {fact: self.checker.problem(fact) for fact in facts}
        problems = [f"fact {number}: {verdicts[fact]}" for number, fact in enumerate(facts, 1) if verdicts[fact]]
        if unknown := bool(component and not self.checker.knows(component)):
            problems.append(f"component: {shortened(component or '', 60)!r} occurs in no evidence")
        if invented := self.checker.unsupported(self._without_labels(given.summary)):
            problems.append(f"summary: {listed(invented)} cannot be found in any evidence")
        if needs and all(map(self.checker.advisory, facts)):
            problems.append(f"{needs} needs at least one fact" + (" that is not from advice" if facts else ""))
        kept = tuple(self.checker.attributed(fact) for fact in facts if not verdicts[fact])
        label = self.causes.get(given.cause or "", "no clear cause")
        return _Claim(
            component=None if unknown else component,
            cause=given.cause,
            summary=f"{component or 'The system'}: {label}." if invented else shortened(given.summary, LONGEST_TEXT),
            confidence=given.confidence,
            facts=() if unknown or (needs and all(map(self.checker.advisory, kept))) else kept,
            guesses=[fact.text for fact in facts if self.checker.speculation(fact)],
            problems=[where + problem for problem in problems],
        )

    def _faults(self, claims: Sequence[_Claim]) -> tuple[Fault, ...]:
        """Return a fault for each claim, but only the first of those that give one component the same cause."""
        faults: dict[tuple[str, str | None], Fault] = {}
        for claim in claims:
            if claim.component and (claim.component, claim.cause) not in faults:
                faults[claim.component, claim.cause] = Fault(
                    component=claim.component,
                    cause=claim.cause,
                    summary=claim.summary,
                    confidence=claim.confidence,
                    subjects=(self.subject(claim.component),),
                    facts=claim.facts,
                )
        return tuple(faults.values())

    def _split_ruled_out(
        self, entries: Sequence[str], blamed: str | None, faults: Sequence[Fault]
    ) -> tuple[tuple[str, ...], list[str]]:
        """Return the entries that may stand under "ruled out", and those about a fault that only triage found.

        An entry is about the first component that it names. One about the blamed component may rule out
        another cause there, as in "payment's CPU is flat", but not the component itself.
        """
        own = {fault.component.lower() for fault in faults}
        faulty = {name.lower() for name in self.faulty}
        names = own | faulty | {name.lower() for name in self.components}
        kept, disputed = [], []
        for entry in entries:
            about = _first_named(entry, names)
            if blamed and about == blamed.lower() and about in own:
                if entry.partition(":")[0].strip(" .").lower() != about:
                    kept.append(entry)
            elif about in faulty - own:
                disputed.append(entry)
            elif about not in own:
                kept.append(entry)
        return tuple(kept), disputed

    def _without_labels(self, text: str) -> str:
        """Remove the names of causes and actions, which come from this schema and claim nothing about the system."""
        labels = {*self.causes, *self.actions}
        return re.sub(r"\w[\w.-]*\w", lambda word: "" if word[0] in labels else word[0], text)

    def _ambiguities(self, component: str | None) -> list[str]:
        """Return a question for the model if its component is only part of a known name.

        `redis` may be short for `redis-exporter`, or be another thing.
        """
        if not component or component in self.components:
            return []
        longer = sorted(name for name in self.components if holds(name.lower(), component.lower()))
        return (
            [f"component: if you mean {listed(longer)}, give the whole name; if not, send it again"] if longer else []
        )

    def _check_choices(self, given: _Submitted) -> None:
        if not all(fault.component.strip() and fault.cause for fault in given.other_faults):
            raise InputError("each of other_faults needs a component and a cause")
        causes = [given.cause, *(fault.cause for fault in given.other_faults)]
        if any(cause and cause not in self.causes for cause in causes):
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

    def _component(self, given: str | None) -> str | None:
        if not (name := (given or "").strip()):
            return None
        known = {component.lower(): component for component in self.components}
        if name.lower() in known or not self.checker.knows(name):
            return known.get(name.lower(), name)
        workload = workload_of(name)
        # `db-0` may be a pod and `worker-3` a node, so a bare number goes only if the rest is a component.
        return known.get(workload.lower(), name if name.removeprefix(f"{workload}-").isdigit() else workload)


def _first_named(text: str, names: Collection[str]) -> str | None:
    """Return the first of `names`, which are in lower case, that the text names, itself or by one of its pods."""
    words = (word.rstrip(".-") for word in re.findall(r"\w[\w.-]*", text.lower()))
    return next((name for word in words for name in (word, workload_of(word)) if name in names), None)


def _fact(fact: _Fact) -> Fact:
    citations = (
        Citation(evidence=citation.evidence.strip(" []").lower(), quote=citation.quote[:LONGEST_TEXT])
        for citation in fact.citations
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
        return f"{name}{'?' if name not in required else ''}" + (f": {kind}" if kind != "string" else "")

    return "(" + ", ".join(parameter(name, schema) for name, schema in properties.items()) + ")."
