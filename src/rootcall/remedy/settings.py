"""`remedy` in the configuration, and what every case in a process needs in order to act."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from rootcall.core.signal import Subject
from rootcall.core.times import DAY, HOUR, MINUTE, Duration
from rootcall.core.values import Names, Strict
from rootcall.plugin import Action, Policy

ESCALATE_BELOW = 0.5


class GateMode(StrEnum):
    OFF = "off"
    SHADOW = "shadow"
    ENFORCE = "enforce"


class Rule(Strict):
    """How one action is approved. Outside the scope of an `auto` rule, a person is asked."""

    mode: Policy = Policy.ASK
    clusters: Names = ()
    namespaces: Names = ()
    names: Names = ()
    cooldown: Duration = Field(30 * MINUTE, ge=0)
    """Between two automatic actions on one target."""
    per_hour: int = Field(3, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _short(cls, given: Any) -> Any:
        return {"mode": given.strip().lower()} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _scoped(self) -> Self:
        scoped = self.clusters or self.namespaces or self.names
        if self.mode is Policy.AUTO and not scoped:
            raise ValueError("auto needs a scope; give 'namespaces', 'clusters' or 'names', where * matches any")
        if self.mode is not Policy.AUTO and scoped:
            raise ValueError(f"a scope goes only with auto; {self.mode} holds everywhere")
        return self

    def covers(self, targets: Sequence[Subject]) -> bool:
        return all(
            not patterns or (value is not None and any(fnmatchcase(value, pattern) for pattern in patterns))
            for one in targets
            for value, patterns in (
                (one.cluster, self.clusters),
                (one.namespace, self.namespaces),
                (one.name, self.names),
            )
        )


class Verification(Strict):
    wait: Duration = Field(5.0, ge=0)
    """Between the action and the first sample."""
    interval: Duration = Field(5.0, gt=0)
    samples: int = Field(3, ge=1)
    """How many good ones in a row make a recovery."""
    timeout: Duration = Field(10 * MINUTE, gt=0)
    """Twice the five minutes over which most alert rules take a rate."""
    live_interval: Duration = Field(MINUTE, gt=0)
    """Between looks at a change that goes live later, such as a pull request."""
    live_timeout: Duration = Field(3 * DAY, gt=0, le=14 * DAY)
    """How long such a change is followed. A weekend fits."""


class RemedySettings(Strict):
    escalate_below: float = Field(ESCALATE_BELOW, ge=0, le=1)
    expiry: Duration = Field(15 * MINUTE, gt=0, le=24 * HOUR)
    policy: dict[str, Rule] = Field(default_factory=dict)
    approvers: Names = ()
    access_review: bool = False
    gates: GateMode = GateMode.ENFORCE
    max_evidence_age: Duration = Field(15 * MINUTE, gt=0)
    max_blast_radius: int = Field(25, ge=1)
    retry_after: Duration = Field(HOUR, ge=0)
    review_model: str | None = None
    verify: Verification = Verification()

    @field_validator("gates", mode="before")
    @classmethod
    def _off(cls, given: Any) -> Any:
        return GateMode.OFF if given is False else given  # YAML reads a bare `off` as false

    @field_validator("policy")
    @classmethod
    def _explicit(cls, policy: dict[str, Rule]) -> dict[str, Rule]:
        for name, rule in policy.items():
            if rule.mode is Policy.AUTO and set(name) & set("*?["):
                raise ValueError(f"auto must name one action, and {name!r} is a pattern")
        return policy

    def rule(self, action: str) -> Rule:
        """The action's own, or else that of the longest pattern that matches it."""
        matching = [name for name in self.policy if fnmatchcase(action, name)]
        name = action if action in self.policy else max(matching, key=len, default=None)
        return self.policy[name] if name else Rule()

    def slip(self, actions: Sequence[str]) -> str | None:
        """A misspelt `deny` would deny nothing. A rule for a pack that is not loaded just now is no mistake."""
        families = {name.partition(".")[0] for name in actions}
        for name in self.policy:
            if not any(fnmatchcase(action, name) for action in actions):
                near = get_close_matches(name.lower(), actions, 1, 0.0 if name.partition(".")[0] in families else 0.85)
                if near:
                    return f"remedy.policy names no action {name!r}; did you mean {near[0]!r}?"
        return None


class ActionEntry(Strict):
    """An entry of `actions`. With nothing to run, a model may name it, and a person must carry it out."""

    description: str
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    command: str | tuple[str, ...] | None = None
    script: str | None = None
    http: dict[str, Any] | None = None
    timeout: Duration | None = None
    target: str | None = None
    namespace: str | None = None
    blast_radius: int = Field(1, ge=0)
    requires: dict[str, Any] | None = None
    dry_run: dict[str, Any] | None = None
    applied: dict[str, Any] | None = None
    check: dict[str, Any] | None = None
    undo: str | None = None

    @property
    def runs(self) -> bool:
        return bool(self.command or self.script or self.http)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not self.runs and (idle := sorted(self.model_fields_set - {"description", "parameters"})):
            raise ValueError(f"must have 'command', 'script' or 'http' to go with {idle[0]!r}")
        return self


@dataclass(frozen=True)
class Remedies:
    settings: RemedySettings = field(default_factory=RemedySettings)
    actions: Mapping[str, Action[Any]] = field(default_factory=dict)
    origin: Mapping[str, Any] = field(default_factory=dict)
    """How another process can reach the same systems, as JSON with no secret in it."""
