import json

from tests.support.saved import answer, moments


def traces(calls):
    """`calls` gives the tags of each call that ledger makes, from whether the last third of the time has begun."""

    def span(trace, number, start, micros, tags):
        return {
            "traceID": trace,
            "spanID": f"{number:016x}",
            "operationName": "call" if number > 1 else "post",
            "references": [{"refType": "CHILD_OF", "traceID": trace, "spanID": f"{1:016x}"}] if number > 1 else [],
            "startTime": int(start * 1e6),
            "duration": micros,
            "processID": "p",
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
        }

    data = []
    for n, (time, late, _) in enumerate(moments(90), 1):
        trace, made = f"{n:032x}", calls(late)
        spans = [span(trace, 1, time, 10_000 * (len(made) + 1), {"error": any(tags.get("error") for tags in made)})]
        spans += (span(trace, 2 + at, time + at / 100, 10_000, tags) for at, tags in enumerate(made))
        data.append({"traceID": trace, "spans": spans, "processes": {"p": {"serviceName": "ledger"}}})
    return {"traces.json": json.dumps({"data": data})}


CALL = {"span.kind": "client", "server.address": "api.bank.example"}


def test_a_host_that_sends_no_spans_is_named_before_its_caller(investigate):
    diagnosis = investigate(traces(lambda late: [CALL | {"error": late}])).diagnosis
    assert diagnosis.outcome == "cause_found"
    assert [(own.kind, own.name) for own in diagnosis.subjects] == [
        ("External", "api.bank.example"),
        ("Service", "ledger"),
    ]


def test_a_call_that_is_turned_down_is_the_callers_fault(investigate):
    files = traces(lambda late: [CALL | {"error": late, "http.status_code": 401 if late else 200}])
    report = investigate(files)
    assert answer(report) == ("ledger", "errors")
    assert "fail in 30 of 30 requests" in report.diagnosis.facts[0].text
    assert not any("in 0 of" in fact.text or "nothing earlier" in fact.text for fact in report.diagnosis.facts)


def test_a_rate_limit_is_the_hosts(investigate):
    files = traces(lambda late: [CALL | {"error": late, "http.status_code": 429 if late else 200}])
    assert answer(investigate(files)) == ("api.bank.example", "errors")


def test_a_loop_of_quick_calls_is_a_lead(investigate):
    report = investigate(traces(lambda late: [CALL] * (50 if late else 1)))
    assert (report.diagnosis.component, report.diagnosis.cause) == ("ledger", "delay")
