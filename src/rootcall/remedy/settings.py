"""`remedy` in the configuration, and what every case in a process needs in order to act."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from difflib import get_close_matches
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from rootcall.core.frozen import frozen
from rootcall.core.signal import Subject
from rootcall.core.times import DAY, HOUR, MINUTE, Duration
from rootcall.core.values import Names, Strict, defaults
from rootcall.plugin import Action, Policy

ESCALATE_BELOW = 0.5


class GateMode(StrEnum):
    OFF = "off"
    SHADOW = "shadow"
    ENFORCE = "enforce"


class Rule(Strict):
    """How one action is approved. Outside the scope of an `auto` rule, a person is asked."""

    mode: Policy = Policy.ASK
    """`ask` waits for a person's approval, `auto` applies the fix without one, and `deny` never proposes it. `auto`
    needs `clusters`, `namespaces` or `names`, and asks outside them."""
    clusters: Names = ()
    """The clusters in which `auto` applies, as names or patterns such as `staging-*`."""
    namespaces: Names = ()
    """The namespaces in which `auto` applies, as names or patterns."""
    names: Names = ()
    """The targets, such as workloads or nodes, to which `auto` applies, as names or patterns."""
    cooldown: Duration = Field(30 * MINUTE, ge=0)
    """The least time between two automatic fixes on one target. Within it, a person is asked."""
    per_hour: int = Field(3, ge=1)
    """The most times in an hour that this action is applied automatically. After that, a person is asked."""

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
            for subject in targets
            for value, patterns in (
                (subject.cluster, self.clusters),
                (subject.namespace, self.namespaces),
                (subject.name, self.names),
            )
        )


class Verification(Strict):
    wait: Duration = Field(5.0, ge=0)
    """How long to wait after applying a fix before the first check for recovery."""
    interval: Duration = Field(5.0, gt=0)
    """The time between checks for recovery."""
    samples: int = Field(3, ge=1)
    """How many checks in a row must pass for the fix to count as a recovery."""
    timeout: Duration = Field(10 * MINUTE, gt=0)
    """How long to keep checking before giving up and escalating. Keep it longer than your alert rules' rate windows."""
    live_interval: Duration = Field(MINUTE, gt=0)
    """How often to check whether a fix that takes effect later, such as a pull request, has gone live."""
    live_timeout: Duration = Field(3 * DAY, gt=0, le=14 * DAY)
    """How long to wait for such a fix to go live before giving up."""


class RemedySettings(Strict):
    escalate_below: float = Field(ESCALATE_BELOW, ge=0, le=1)
    """The confidence, from 0 to 1, below which a case is escalated to a person and no fix is proposed."""
    expiry: Duration = Field(15 * MINUTE, gt=0, le=24 * HOUR)
    """How long a proposed fix, or a tool call that asks, can be approved for."""
    policy: dict[str, Rule] = Field(default_factory=dict)
    """How each action is approved, by its name or a pattern such as `gce.*`. The name beats any pattern, and a longer
    pattern a shorter one. A bare `ask` or `deny` will do as the value."""
    approvers: Names = ()
    """The only users and groups who may approve or reject a fix. By default, anyone with the right to approve."""
    access_review: bool = False
    """Whether Kubernetes RBAC must also allow the approver, by name and groups, to make the change."""
    gates: GateMode = GateMode.ENFORCE
    """What happens when a fix fails a safety check, such as `max_blast_radius`: `enforce` escalates the case instead of
    proposing the fix, `shadow` only shows the objection, and `off` runs no check."""
    max_evidence_age: Duration = Field(15 * MINUTE, gt=0)
    """How old the newest evidence for a diagnosis may be when its fix is proposed."""
    max_blast_radius: int = Field(25, ge=1)
    """The most pods, nodes, sessions or alerts that one fix may disturb."""
    retry_after: Duration = Field(HOUR, ge=0)
    """How long to wait before proposing a fix again for a target on which it brought no recovery."""
    review_model: str | None = None
    """A model that must call each fix sound before it is proposed. Without it, no model reviews fixes."""
    verify: Verification = defaults(Verification)
    """How rootcall checks that a fix has worked, once it is applied."""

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
        """Return the action's own rule, or else that of the longest pattern that matches it."""
        matching = [name for name in self.policy if fnmatchcase(action, name)]
        name = action if action in self.policy else max(matching, key=len, default=None)
        return self.policy[name] if name else Rule()

    def typo(self, actions: Sequence[str]) -> str | None:
        """Describe a misspelt action in the policy, since a misspelt `deny` would deny nothing.

        A rule for a pack that is not loaded is not reported."""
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
    """What the action does, as shown to the model that may propose it and to the person who approves it."""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    """The values that the action takes, by name, declared as a toolset's are and used as `{{ name }}`."""
    command: str | tuple[str, ...] | None = None
    """The command to run, as shell text or as a list of a program and its arguments. With no `command`, `script` or
    `http`, the action is only named in the report, for a person to carry out."""
    script: str | None = None
    """A bash script to run, in place of `command`."""
    http: dict[str, Any] | None = None
    """An HTTP request to send, in place of `command`: `url`, `method`, `query`, `json` and a connection's keys."""
    timeout: Duration | None = None
    """How long the command, script or request may take. By default 25 seconds."""
    target: str | None = None
    """The name of the workload that the action changes, such as `{{ service }}`. With it, the action is proposed only
    if the diagnosis involves that workload."""
    namespace: str | None = None
    """The namespace of `target`, which approvers' namespaces and the scope of an `auto` rule are checked against."""
    blast_radius: int = Field(1, ge=0)
    """How many pods, nodes or the like the action disturbs, to compare with `remedy.max_blast_radius`."""
    requires: dict[str, Any] | None = None
    """A read-only `command`, `script` or `http` that must succeed for the action to be proposed or run. If it has
    `contains`, its output must also hold that text."""
    dry_run: dict[str, Any] | None = None
    """A read-only rehearsal for `rootcall approve --dry-run` to run, written as `requires` is."""
    applied: dict[str, Any] | None = None
    """A read-only test of whether the change is in place, written as `requires` is. It is run during verification and
    after a crash."""
    check: dict[str, Any] | None = None
    """A read-only test of whether the fix has worked, written as `requires` is. Without it, the fix has worked when the
    case's symptoms are gone."""
    undo: str | None = None
    """Another of your actions that reverses this one. It is proposed, with the same parameters, if the fix does not
    work."""

    @property
    def runs(self) -> bool:
        return bool(self.command or self.script or self.http)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not self.runs and (idle := sorted(self.model_fields_set - {"description", "parameters"})):
            raise ValueError(f"must have 'command', 'script' or 'http' to go with {idle[0]!r}")
        return self


@frozen
class Remedies:
    settings: RemedySettings = field(default_factory=RemedySettings)
    actions: Mapping[str, Action[Any]] = field(default_factory=dict)
    origin: Mapping[str, Any] = field(default_factory=dict)
    """How another process can reach the same systems, as JSON with no secret in it."""
