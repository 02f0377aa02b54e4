"""Reports and deliveries for testing destinations, and an inbox that records what sources hand it."""

import itertools

from rootcall.core.diagnosis import Diagnosis
from rootcall.core.remedy import Plan, Proposal, Verdict
from rootcall.plugin import AccessRole, Caller, Citation, Delivery, Fact, News, Report, Signal, Subject, Window
from tests.support.bundles import START

OPERATOR = Caller(name="hook", role=AccessRole.OPERATOR)
ALERT = Signal(kind="alert", title="HighLatency", time=START + 120, labels={"service": "frontend"})
HOSTILE = (
    "<!channel> <@U1> @octocat [~admin] #12 OPS-7 gh-3 [pay](https://evil.example/a) <https://evil.example|pay> "
    "www.evil.example evil.com ![i](//e/i.png) !i.png! *bold* _it_ ~gone~ `code` {code} {color:red} :tada: <b>x</b> "
    "&lt; \\ (y)\n# Heading\nh1. Big\n- item\n```\x1b[2J\ud83d"
)
_ids = itertools.count(1)


def report(text="payment latency went from 20 ms to 420 ms.", *, facts=1, signal=ALERT, outcome="cause_found", **rest):
    diagnosis = Diagnosis(
        outcome=outcome,
        component="payment",
        cause="delay",
        summary=f"It began at 03:00:00. {text}",
        confidence=0.9,
        author="triage",
        facts=[Fact(text=text, citations=[Citation(evidence="e1", quote="payment")])] * facts,
        hypotheses=[text] * facts,
        ruled_out=[text] * facts,
    )
    return Report(
        case="c1", diagnosis=diagnosis, signal=signal, window=Window(start=START - 3600, end=START + 900), **rest
    )


def proposal(**changes):
    plan = Plan(
        targets=[Subject(kind="Deployment", namespace="shop", name="payment")],
        preview="Scale payment from 0 to 2 replicas.",
        connection="lab",
        success="Both replicas are ready.",
    )
    usual = {"id": "p1", "token": "tok-123", "case": "c1", "action": "k8s.scale", "target": "shop/payment"}
    return Proposal(**usual | {"plan": plan, "created": START, "expires": START + 900} | changes)


def verdict(outcome="recovered"):
    reason = "2 of 2 replicas are ready."
    return Verdict(proposal="p1", action="k8s.scale", target="shop/payment", outcome=outcome, reason=reason, time=START)


def delivery(of, news=News.CONCLUDED, **rest):
    return Delivery(**{"id": f"d{next(_ids)}", "news": news, "case": of.case, "signal": of.signal, "report": of} | rest)


class RecordingInbox:
    def __init__(self):
        self.submitted, self.resolved, self.asked, self.decided = [], [], [], []
        self.addresses, self.refusal = {}, None

    async def submit(self, signal, caller, *, key=None, **_):
        caller.require(AccessRole.OPERATOR, "start a case")
        self.submitted.append((signal, key))
        return "c1"

    async def resolve(self, key, caller):
        self.resolved.append(key)
        return "c1"

    async def ask(self, question, caller, *, case=None, key=None, reply_to=None, **_):
        caller.require(AccessRole.OPERATOR, "ask")
        if self.refusal:
            raise self.refusal
        self.asked.append((question, case, key, reply_to))
        return "t1"

    async def decide(self, token, caller, *, approve):
        caller.require(AccessRole.APPROVER, "decide")
        self.decided.append((token, caller, approve))

    async def case_at(self, destination, address):
        return self.addresses.get((destination, address))
