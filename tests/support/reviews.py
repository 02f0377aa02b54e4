"""Cases with a given diagnosis, stored without an investigation."""

import time

from rootcall.cases.feedback import judge
from rootcall.cases.runtime import Runtime
from rootcall.core.diagnosis import Diagnosis
from rootcall.core.report import CaseStatus, Report
from rootcall.gateway import GatewaySettings, RedactionSettings, Redactor, Toolbox
from rootcall.plugin import Signal, Window
from rootcall.store.store import update_case


def diagnosis(component="payment", cause="delay", confidence=0.9, outcome="cause_found"):
    named = {"component": component, "cause": cause} if outcome == "cause_found" else {}
    return Diagnosis(outcome=outcome, summary="A summary.", confidence=confidence, author="triage", **named)


class Cases:
    def __init__(self, store):
        self.store = store
        redactor = Redactor(b"key", RedactionSettings())
        self.runtime = Runtime(store=store, packs=(), toolbox=Toolbox(GatewaySettings()), redactor=redactor)

    def add(self, found=None, *, created=None, terms=None, **about):
        now = time.time()
        signal = Signal(**{"kind": "alert", "title": "HighLatency", "time": now} | about)
        case = self.store.open_case(signal, Window(start=now - 600, end=now), terms)
        self.conclude(case, found or diagnosis())
        with self.store.database.writing() as db:
            update_case(db, case, status=CaseStatus.DONE, owner=None, created=created or now)
        return case

    def conclude(self, case, found):
        record = self.store.case(case)
        self.store.set_report(case, Report(case=case, diagnosis=found, signal=record.signal, window=record.window))

    def judge(self, case, right=None, component="", cause="", note="", *, who="ana", **options):
        return judge(self.runtime, self.store.case(case), who, right, component, cause, note, **options)
