import json
from itertools import accumulate

import pytest

from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import answer, moments, written

pytestmark = pytest.mark.slow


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


def test_a_flood_that_outnumbers_a_calm_hour_is_not_said_to_have_been_there_from_the_start(investigate):
    calm = (f"{written(START - 120 * n)} INFO checkpoint complete\n" for n in range(20, 0, -1))
    flood = (f"{written(START + 2 * n)} ERROR no space left on device\n" for n in range(400))
    facts = investigate({"ledger.log": "".join([*calm, *flood])}).diagnosis.facts
    assert "400 times from 03:00:00, against 0 before" in facts[0].text
    assert not any("alike" in fact.text for fact in facts)


@pytest.mark.parametrize("name", ["a", "z"])
def test_an_undated_log_beside_a_dated_one_is_not_taken_to_be_over(investigate, name):
    undated = "INFO served\n" * 500 + "ERROR token check failed\n" * 60
    report = investigate({f"{name}.log": undated, "mail.log": log(lambda n, late: "INFO sent")})
    assert answer(report) == (name, "errors")


def test_a_few_errors_throughout_are_no_incident(investigate):
    files = {
        "Error rate.csv": panel(lambda _: "1%", "0%"),
        "web.log": log(lambda n, _: "INFO a" if n % 50 else "ERROR b"),
    }
    assert answer(investigate(files)) == "no_incident"


@pytest.mark.parametrize(
    "line",
    [
        "INFO batch done failed=90",
        "INFO batch done: 3 ok, 90 failed",
        "INFO done result=error",
        "INFO listening on :80",
    ],
)
def test_failed_work_or_repeated_starts_at_any_level_are_a_lead(investigate, line):
    report = investigate({"ledger.log": log(lambda _, late: line if late else "INFO posted")})
    assert (answer(report), report.diagnosis.component) == ("inconclusive", "ledger")


def test_failed_work_in_a_json_field_is_a_lead(investigate):
    records = ({"ts": time, "level": "info", "msg": "done", "failed": 9 * late} for time, late, _ in moments(200))
    assert answer(investigate({"ledger.log": "\n".join(map(json.dumps, records))})) == "inconclusive"


def test_a_count_of_no_failures_is_no_incident(investigate):
    assert answer(investigate({"ledger.log": log(lambda *_: "INFO done: 9 ok, 0 failed, errors=0")})) == "no_incident"


def test_warnings_of_a_known_fault_throughout_are_a_lead(investigate):
    lines = log(lambda n, _: "INFO posted" if n % 5 else "WARN consumer poll timeout has expired")
    report = investigate({"ledger.log": lines})
    assert (answer(report), report.diagnosis.cause) == ("inconclusive", "capacity")


def test_refusals_throughout_are_a_lead(investigate):
    assert answer(investigate({"ledger.log": log(lambda *_: '"GET /a HTTP/1.1" 401 12')})) == "inconclusive"


def test_a_log_that_nearly_falls_silent_is_a_lead(investigate):
    lines = "".join(f"{written(START + n)} INFO posted\n" for n in range(900) if n < 600 or n % 100 == 99)
    assert answer(investigate({"ledger.log": lines})) == "inconclusive"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("rabbitmq_alarms_memory_used_watermark", lambda _: 1, "memory_pressure"),
        ("node_filesystem_avail_bytes", lambda _: 0, "disk_pressure"),
        ("kafka_consumergroup_lag", lambda n: 2e6 + n, "unknown"),
    ],
)
def test_a_series_past_its_limit_is_a_lead_beside_a_healthy_one(investigate, name, value, cause):
    times = [time for time, *_ in moments(60)]
    steady = ({"__name__": "memory_bytes", "job": "web"}, [(time, 2e8) for time in times])
    bad = ({"__name__": name, "job": "ledger"}, [(time, value(n)) for n, time in enumerate(times)])
    diagnosis = investigate({"x.json": saved.reply([steady, bad])}).diagnosis
    assert (diagnosis.outcome, diagnosis.component, diagnosis.cause) == ("inconclusive", "ledger", cause)


def test_requests_that_turn_into_refusals_are_a_lead(investigate):
    def counter(code, when):
        counts = accumulate(1000 if late == when else 10 for _, late, _ in moments(60))
        values = [(time, count) for (time, *_), count in zip(moments(60), counts, strict=True)]
        return {"__name__": "http_requests_total", "job": "ledger", "code": code}, values

    assert answer(investigate({"x.json": saved.reply([counter("200", False), counter("403", True)])})) == "inconclusive"
