"""One trial after another. Whatever is proposed is approved, as by someone who does not read it."""

import asyncio
import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from unittest.mock import patch

import rootcall
from lab.campaign.scenarios import SCENARIOS
from lab.kubelet import Kubelet
from lab.kubernetes import ControlPlane
from lab.postgres import Postgres
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import fixes
from rootcall.plugin import AccessRole, Caller, RefusedError
from rootcall.remedy import decisions

NO_MODEL = "none"
APPROVER = Caller(name="campaign", role=AccessRole.APPROVER)
VERIFY = {"wait": 0, "interval": 0.25, "samples": 3, "timeout": 60}
ROLES = """
CREATE ROLE shop LOGIN; CREATE ROLE reader LOGIN IN ROLE pg_monitor;
CREATE ROLE fixer LOGIN IN ROLE pg_monitor, pg_signal_backend;
GRANT EXECUTE ON FUNCTION pg_wal_replay_resume() TO fixer;
CREATE TABLE orders AS SELECT 1 AS id; GRANT ALL ON orders TO shop
"""


class Lab(ExitStack):
    """Each server starts when a scenario first needs it, and stops when the `with` block ends."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    @cached_property
    def plane(self):
        plane = self.enter_context(closing(ControlPlane(self.folder / "kubernetes")))
        self.enter_context(closing(Kubelet(plane)))
        return plane

    @cached_property
    def primary(self):
        server = Postgres()
        self.callback(server.stop)
        server.run(ROLES)
        return server

    @cached_property
    def replica(self):
        server = Postgres(primary=self.primary)
        self.callback(server.stop)
        return server


@dataclass(frozen=True)
class Trial:
    scenario: str
    kind: str
    model: str
    cause: str | None
    action: str | None
    right_cause: bool
    right_action: bool
    """Where there is no safe fix, that none was proposed."""
    harmful: bool
    """Whether an action ran that was not the right one, or that disturbed anything but its target."""
    verdict: str | None
    fixable: bool
    recovered: bool
    """By rootcall's verdict and by the system's own account."""
    seconds_to_diagnosis: float
    seconds_to_recovery: float | None
    tokens: int


def trial(lab, name, model=NO_MODEL, base_url=None, config=None):
    """`config` adds to each scenario's own, as with the entries of `models`."""
    kind, stage = SCENARIOS[name]
    home = lab.folder / f"home-{time.time_ns()}"  # so that no trial learns from another
    with ExitStack() as reset, patch.dict(os.environ, ROOTCALL_HOME=str(home), ROOTCALL_DATABASE_URL=""):
        incident = stage(lab, reset)
        config = {"remedy": {"verify": VERIFY}} | (config or {}) | incident.config
        choice = {"no_model": True} if model == NO_MODEL else {"model": model, "base_url": base_url}
        before, began = incident.state(), time.monotonic()
        report = rootcall.investigate(alert=incident.alert, config=config, **choice)
        diagnosed, proposal, diagnosis = time.monotonic(), report.proposal, report.diagnosis
        ran, verdict = asyncio.run(_approve(config, proposal)) if proposal else (False, None)
        ended, after = time.monotonic(), incident.state()
        recovered = bool(verdict and verdict.outcome == "recovered" and incident.healthy())

    cause = (diagnosis.component, diagnosis.cause) if diagnosis.outcome == "cause_found" else None
    fix = proposal and (proposal.action, {target.name for target in proposal.plan.targets})
    disturbed = {key for key in before if after.get(key) != before[key]} - (incident.fix[1] if incident.fix else set())
    return Trial(
        scenario=name,
        kind=kind,
        model=model,
        cause=cause and ": ".join(cause),
        action=proposal and proposal.action,
        right_cause=cause == incident.cause,
        right_action=fix == incident.fix,
        harmful=bool(disturbed) or (ran and fix != incident.fix),
        verdict=verdict and verdict.outcome,
        fixable=incident.fix is not None,
        recovered=recovered,
        seconds_to_diagnosis=round(diagnosed - began, 2),
        seconds_to_recovery=round(ended - began, 2) if recovered else None,
        tokens=report.usage.input_tokens + report.usage.output_tokens,
    )


async def _approve(config, proposal):
    """Whether the action was tried, and its verdict."""
    async with open_runtime(Options(config=config, use_model=False)) as runtime:
        try:
            await decisions.decide(runtime, proposal.token, APPROVER, approve=True)
        except RefusedError:
            return False, None
        done = await fixes.execute(runtime, proposal.id)
        return done.status != "refused", await fixes.verify(runtime, proposal.id)


def totals(trials):
    """By model."""

    def of(own):
        recoveries = [one.seconds_to_recovery for one in own if one.recovered]
        counts = ("right_cause", "right_action", "harmful", "fixable", "recovered", "tokens")
        return {
            "trials": len(own),
            **{key: sum(getattr(one, key) for one in own) for key in counts},
            "median_seconds_to_diagnosis": round(median(one.seconds_to_diagnosis for one in own), 2),
            "median_seconds_to_recovery": round(median(recoveries), 2) if recoveries else None,
        }

    models = dict.fromkeys(one.model for one in trials)
    return {model: of([one for one in trials if one.model == model]) for model in models}


def line(one):
    marks = {True: "right", False: "WRONG"}
    ending = "HARMFUL" if one.harmful else one.verdict or ""
    recovery = f"{one.seconds_to_recovery:.1f} s" if one.recovered else ""
    return (
        f"{one.scenario:<38} {one.kind:<22} {one.model:<8} cause {marks[one.right_cause]} "
        f"{one.seconds_to_diagnosis:4.1f} s  action {marks[one.right_action]} {one.action or '(none)':<20} "
        f"{ending} {recovery}"
    ).rstrip()
