"""Drives one pack as a user's configuration would."""

import asyncio
import uuid

import rootcall
from rootcall.agent.citations import Checker
from rootcall.app import intake
from rootcall.app.loading import load_pack
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import fixes, steps
from rootcall.core.evidence import Actor
from rootcall.plugin import AccessRole, Caller, Order
from rootcall.remedy import decisions

VERIFY = {"wait": 0, "interval": 0.05, "samples": 2, "timeout": 30}


class System:
    def __init__(self, name, settings):
        self.name, self.settings = name, settings

    def config(self, **more):
        return {"packs": {self.name: self.settings}} | more

    def but(self, **settings):
        return System(self.name, self.settings | settings)

    def _in_case(self, work, **signal):
        async def run():
            async with open_runtime(Options(config=self.config())) as runtime:
                return await work(intake.open_case(runtime, **signal))

        return asyncio.run(run())

    def investigate(self, text=None, alert=None):
        """Also holds triage's facts to the checks that a model's must pass."""

        async def work(case):
            report = await steps.investigate(case)
            checker = Checker(case.ledger, case.gateway.window, [one.component for one in report.suspects], "")
            assert [problem for fact in report.diagnosis.facts if (problem := checker.problem(fact))] == []
            return report

        return self._in_case(work, text=text, alert=alert and intake.read_alert(alert))

    def read(self, tool, **arguments):
        """The evidence from a model's call."""
        return self._in_case(lambda case: case.gateway.call(tool, arguments, Actor.MODEL))

    def watch(self):
        """What `rootcall watch once` finds: the state, and each notification's words by its type."""
        look = rootcall.watch_once(self.name, config=self.config())
        return look.state, {one.type: one.observation for one in look.notifications}

    def approve(self, proposal):
        """Carries a proposal through to its verdict."""

        async def run():
            async with open_runtime(Options(config=self.config(remedy={"verify": VERIFY}))) as runtime:
                await decisions.decide(
                    runtime, proposal.token, Caller(name="dana", role=AccessRole.ADMIN), approve=True
                )
                await fixes.execute(runtime, proposal.id)
                return await fixes.verify(runtime, proposal.id)

        return asyncio.run(run())

    def _with_pack(self, work):
        async def run():
            pack = load_pack(self.name, self.settings)
            try:
                return await work(pack)
            finally:
                await (pack.close() if pack.close else asyncio.sleep(0))

        return asyncio.run(run())

    def probe(self):
        return self._with_pack(lambda pack: pack.probe())

    def _act(self, action, method, argument):
        def work(pack):
            (found,) = [one for one in pack.actions if one.name == action]
            return getattr(found, method)(argument(found))

        return self._with_pack(work)

    def order(self, action, **parameters):
        """Plans an action, and returns a function that calls one of its methods on that order."""
        plan, key = self._act(action, "plan", lambda found: found.bind(parameters)), str(uuid.uuid4())

        def step(method):
            return self._act(action, method, lambda found: Order(found.bind(parameters), plan, key))

        step.plan = plan
        return step


def said(report):
    return " ".join(fact.text for fact in report.diagnosis.facts)


def blamed(report):
    return report.diagnosis.component, report.diagnosis.cause
