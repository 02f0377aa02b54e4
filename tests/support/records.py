"""An hour of a small shop's logs and traces, made up, in which something may go wrong ten minutes before the end."""

import random
import time

import rootcall
from rootcall.app.wiring import Options, open_runtime
from rootcall.core.evidence import Actor
from rootcall.plugin import LogLine, Signal, SignalKind, Span, Window

CALLS = {"frontend": ["catalog", "checkout"], "checkout": ["payment"], "catalog": [], "payment": []}


class Hour:
    def __init__(self, requests=150, *, slow=None, failing=None, end=None):
        self.end = end or time.time() // 1 - 5
        self.window, self.onset = Window(start=self.end - 3500, end=self.end), self.end - 600
        self.lines, self.spans = [], []
        self._slow, self._failing, self._random = slow, failing, random.Random(1)
        for number in range(requests):
            self._handle("frontend", self._id(32), "", self.window.start + 1 + number * 3490 / requests)
        self.lines.sort()

    def _id(self, digits):
        return f"{self._random.getrandbits(digits * 4):0{digits}x}"

    def _log(self, time, service, message):
        self.lines.append(LogLine(round(time, 3), service, message))

    def _handle(self, service, trace, parent, began):
        span, broken = self._id(16), began >= self.onset
        now = began + 0.004 + 0.002 * self._random.random() + 0.4 * (broken and service == self._slow)
        if self._random.random() < 0.01:
            self._log(now, service, "ERROR stale connection, retrying")
        if failed := broken and service == self._failing:
            self._log(now, service, "ERROR cannot write to the ledger: pool exhausted")
        for callee in CALLS[service]:
            client, called = self._id(16), now
            now, error = self._handle(callee, trace, client, now + 0.001)
            self.spans.append(Span(trace, client, span, service, f"call {callee}", called, now - called, error))
            if error:
                self._log(now, service, f"ERROR call to {callee} failed with 500")
            failed |= error
        self._log(now, service, f"INFO request {self._random.randrange(10**6)} done")
        self.spans.append(Span(trace, span, parent, service, "get /", began, now - began, failed))
        return now + 0.001, failed


def investigated(text=None, alert=None, **packs):
    return rootcall.investigate(text, alert=alert, config={"packs": packs})


def verdict(report):
    return report.diagnosis.outcome, report.diagnosis.component or None


async def called(packs, window, tool, /, **arguments):
    """The evidence of one call, as a model would make it."""
    async with open_runtime(Options(config={"packs": packs}, keep=False)) as runtime:
        case = runtime.open(Signal(kind=SignalKind.QUESTION, title="test", time=window.end), window)
        return await case.gateway.call(tool, arguments, Actor.MODEL)
