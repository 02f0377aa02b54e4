from contextlib import closing

import rootcall
from rootcall.app.wiring import open_store
from rootcall.cases.gathering import STATE, inputs_of
from rootcall.core.diagnosis import Citation, Diagnosis, Fact
from rootcall.core.report import Impact
from rootcall.gateway import StoredLedger
from rootcall.triage.charts import charts_for
from tests.support.bundles import START, Incident

_CITED = {"__all__": {"citations"}}
_OF_FAULTS = {"__all__": {"facts": _CITED}}
_CITATIONS = {"facts": True, "history": _CITED, "faults": _OF_FAULTS, "unrelated": _OF_FAULTS}


def gist(report):
    """What two investigations of one incident must agree on; evidence ids may differ."""
    diagnosis = report.diagnosis.model_dump(exclude=_CITATIONS)
    suspects = [(suspect.component, suspect.score, suspect.cause) for suspect in report.suspects]
    return diagnosis, [fact.text for fact in report.diagnosis.facts], suspects, report.path, report.onset


def with_several_faults(folder):
    """A stored case whose report has two faults, a bystander, history and a next step. The wording is the test's."""
    incident = Incident().set("payment", "cpu", 0.2, 0.95).set("catalog", "memory_bytes", 2e8, 9e8)
    report = rootcall.investigate(bundle=incident.write(folder))

    def fact(text, series):
        return Fact(text=text, citations=[Citation(evidence="e1", quote=series)])

    cpu, memory = fact("payment cpu rose to 0.95.", "payment::cpu"), fact("catalog holds 9e8.", "catalog::memory_bytes")
    first = {"component": "payment", "cause": "cpu_saturation", "confidence": 0.9, "facts": [cpu]}
    first["summary"] = "payment: CPU saturation, from 03:00:00 UTC."
    second = {"component": "catalog", "cause": "memory_pressure", "confidence": 0.85, "facts": [memory]}
    second |= {"summary": "Its heap <b>keeps</b> growing", "since": START + 30, "ongoing": False}
    bystander = {"component": "mailer", "cause": "crash", "summary": "mailer: crashes or restarts.", "confidence": 0.9}
    diagnosis = Diagnosis(
        **first,
        outcome="cause_found",
        author="triage",
        faults=[first | {"ongoing": True}, second],
        unrelated=[bystander | {"facts": [fact("mailer restarted 4 times.", "cart::rps")], "ongoing": True}],
        history=[fact("cart was slow until 02:52:00.", "cart::latency_p95_ms")],
        next_steps=["Read the logs of the vault."],
    )
    counted = fact("About 40 of 900 requests to checkout failed.", "checkout::rps")
    figures = {"affected": 40, "requests": 900, "estimated": True, "since": START, "until": START + 60, "ongoing": True}
    impact = Impact(component="checkout", effect="failed", fact=counted, **figures)
    with closing(open_store()) as store:
        inputs = inputs_of(store.state(report.case, STATE), report.signal, StoredLedger(store, report.case).load())
        charts = charts_for([cpu, memory], [], inputs)
        report = report.model_copy(update={"diagnosis": diagnosis, "charts": charts, "impact": (impact,)})
        store.set_report(report.case, report)
    return report
