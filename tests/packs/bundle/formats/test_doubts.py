import json

import pytest

from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import answer, moments, written


def panel(cell, other):
    """`cell` gives ledger's value, from whether the last third of the time has begun."""
    rows = (f"{written(time)},{other},{cell(late)}\n" for time, late, _ in moments(60))
    return "Time,web,ledger\n" + "".join(rows)


def log(line):
    return "".join(f"{written(time)} {line(n, late)}\n" for n, (time, late, _) in enumerate(moments(200)))


def traces(count, *, failing=False):
    """Traces in all of which ledger takes three seconds or fails."""
    document = json.loads(saved.jaeger())
    document["data"] = document["data"][:count]
    for span in (span for trace in document["data"] for span in trace["spans"]):
        span["duration"] += 0 if failing else 3_000_000
        span["tags"] = [{"key": "error", "type": "bool", "value": failing}]
    return json.dumps(document)


STANDING = {
    "Error rate.csv": (panel(lambda _: "95%", "0%"), "errors"),
    "Success rate.csv": (panel(lambda _: "60%", "100%"), "errors"),
    "Latency.csv": (panel(lambda _: "8 s", "20 ms"), "delay"),
    "Disk usage.csv": (panel(lambda _: "100%", "40%"), "disk_pressure"),
    "slow.json": (traces(25), "delay"),
    "failing.json": (traces(25, failing=True), "errors"),
    "one.json": (traces(1, failing=True), "errors"),
    "ledger.log": (log(lambda n, _: "INFO posted" if n % 5 else "ERROR could not post"), "errors"),
    "ledger.txt": (log(lambda *_: "INFO posted duration=8.2s"), "delay"),
}


@pytest.mark.parametrize("name", STANDING)
def test_what_is_bad_from_the_start_is_a_lead_with_no_time(investigate, name):
    report = investigate({name: STANDING[name][0]})
    assert (answer(report), report.diagnosis.component) == ("inconclusive", "ledger")
    assert (report.diagnosis.cause, report.onset) == (STANDING[name][1], None)


@pytest.mark.parametrize("line", ["WARN trying again", 'INFO "GET /entries HTTP/1.1" 401 12'])
def test_a_flood_of_warnings_or_refusals_is_a_lead(investigate, line):
    report = investigate({"ledger.log": log(lambda _, late: line if late else "INFO posted")})
    assert (answer(report), report.diagnosis.component) == ("inconclusive", "ledger")


def test_a_series_that_stops_is_a_lead_from_then(investigate):
    report = investigate({"Latency.csv": panel(lambda late: "" if late else "20 ms", "20 ms")})
    assert answer(report) == "inconclusive"
    assert f"ledger: an unknown fault, from {written(START, '%H:%M:%S')}" in report.diagnosis.summary


def depth(values):
    steady = ({"__name__": "memory_bytes", "job": "ledger"}, [(time, 2e8) for time, *_ in moments(60)])
    return saved.reply([steady, ({"__name__": "outbox_depth", "job": "ledger"}, values)])


def test_a_series_of_unknown_meaning_counts_beside_known_ones(investigate):
    report = investigate({"x.json": depth([(time, 9000 if late else 5) for time, late, _ in moments(60)])})
    assert answer(report) == "inconclusive"
    assert f"from {written(START, '%H:%M:%S')}" in report.diagnosis.summary


def test_a_gradual_move_is_given_by_its_ends(investigate):
    values = [(time, 5 + 100 * max(n - 20, 0)) for n, (time, *_) in enumerate(moments(60))]
    (fact,) = investigate({"x.json": depth(values)}).diagnosis.facts
    assert f"from 5 at {written(values[0][0], '%H:%M:%S')} to 3905 at" in fact.text


def test_a_standing_level_does_not_displace_a_change(investigate):
    files = {"Error rate.csv": panel(lambda _: "0%", "20%"), "Latency.csv": saved.PANEL}
    assert answer(investigate(files)) == ("ledger", "delay")


def test_a_few_errors_throughout_are_no_incident(investigate):
    files = {
        "Error rate.csv": panel(lambda _: "1%", "0%"),
        "web.log": log(lambda n, _: "INFO a" if n % 50 else "ERROR b"),
    }
    assert answer(investigate(files)) == "no_incident"
