"""Incidents told by logs alone, from a small system that always has some errors."""

import json
import random

import pytest

import rootcall
from rootcall.core.times import iso
from tests.support.bundles import START

pytestmark = pytest.mark.slow

CALLS = {"edge": ["basket", "search"], "basket": ["stock", "billing"], "stock": [], "billing": [], "search": []}
NOISE = {
    "search": ("ERROR", "synonym list is stale"),
    "billing": ("ERROR", "card declined"),
    "edge": ("WARN", "invalid password for a user"),
    "stock": ("ERROR", "dial tcp 10.9.9.9:8125: connection refused"),
}
TRACEBACK = "Traceback (most recent call last):\n  File \"/app/tax.py\", line 7, in rate\nKeyError: 'region'"


class System:
    """A request every two seconds, from twenty minutes before START to five after."""

    def __init__(self, seed=0, *, blame="call to {} failed", ids=False):
        self.random, self.blame, self.ids = random.Random(seed), blame, ids
        self.lines, self.faults, self.delays, self.dead = [], {}, {}, {}

    def log(self, at, service, level, message, **fields):
        text = json.dumps({"level": level, "msg": message, **fields})
        self.lines.append({"time": START + at, "service": service, "message": text})
        return self

    def fail(self, service, message, share=0.6, spans=((0, 300),), **fields):
        self.faults[service] = (message, share, spans, fields)
        return self

    def _handle(self, service, at, request):
        began, fields = at, {"request_id": f"req-{request}"} if self.ids else {}
        at += 0.01 + self.random.random() * 0.02 + self.delays.get(service, 0) * (at >= 0)
        if service in NOISE and self.random.random() < 0.03:
            self.log(at, service, *NOISE[service])
        message, share, spans, more = self.faults.get(service, ("", 0, (), {}))
        if any(start <= at < end for start, end in spans) and self.random.random() < share:
            self.log(at, service, "ERROR", message, **fields, **more)
            return at, False
        for callee in CALLS[service]:
            if at >= self.dead.get(callee, 1e9):
                self.log(at, service, "ERROR", f"dial tcp {callee}:8080: connection refused", **fields)
                return at, False
            at, served = self._handle(callee, at, request)
            if not served:
                self.log(at := at + 0.005, service, "ERROR", self.blame.format(callee), **fields)
                return at, False
        self.log(at, service, "INFO", "served", duration_ms=round((at - began) * 1e3), **fields)
        return at, True

    def run(self):
        for request, at in enumerate(range(-1200, 300, 2)):
            self._handle("edge", at + self.random.random(), request)
        return self


@pytest.fixture(params=["told the start", "searching"])
def diagnose(request, tmp_path):
    def run(lines, **about):
        about |= {"start": iso(START)} if request.param == "told the start" else {}
        (tmp_path / "incident.json").write_text(json.dumps(about))
        (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        report = rootcall.investigate(bundle=tmp_path)
        for citation in (citation for fact in report.diagnosis.facts for citation in fact.citations):
            assert any(citation.quote in line["message"] for line in lines)
        return report.diagnosis

    return run


def blamed(diagnosis):
    assert diagnosis.outcome == "cause_found", diagnosis.summary
    return [(fault.component, fault.cause) for fault in diagnosis.faults]


def said(diagnosis):
    return " ".join(fact.text for fact in diagnosis.facts)


@pytest.mark.parametrize("seed", range(3))
def test_steady_background_errors_are_no_incident(diagnose, seed):
    assert diagnose(System(seed).run().lines).outcome == "no_incident"


@pytest.mark.parametrize(
    ("message", "fields", "cause"),
    [
        ("write /data/wal: no space left on device", {}, "disk_pressure"),
        ("request failed", {"exception": TRACEBACK}, "code_error"),
        ("request failed", {"error": "timeout acquiring a connection"}, "pool_exhausted"),
        ("ledger is out of balance", {}, "errors"),
    ],
)
def test_a_cascade_is_traced_to_the_service_that_others_name(diagnose, message, fields, cause):
    assert blamed(diagnose(System().fail("stock", message, **fields).run().lines)) == [("stock", cause)]


def test_an_error_that_was_always_there_counts_once_it_grows(diagnose):
    assert blamed(diagnose(System().fail("billing", "card declined").run().lines)) == [("billing", "errors")]


def test_where_errors_name_nobody_the_first_to_fail_under_a_request_id_is_the_cause(diagnose):
    diagnosis = diagnose(System(blame="could not finish", ids=True).fail("stock", "count is negative").run().lines)
    assert blamed(diagnosis) == [("stock", "errors")]
    assert "stock failed first" in said(diagnosis)


def test_where_nothing_links_errors_the_service_that_began_first_is_the_cause(diagnose):
    system = System().run()
    for service, start in (("stock", 0), ("basket", 40), ("edge", 60)):
        for at in range(start, 300, 1 if service == "edge" else 2):
            system.log(at, service, "ERROR", "could not finish")
    assert blamed(diagnose(system.lines)) == [("stock", "errors")]


def test_a_service_that_shut_down_is_the_cause_of_the_refusals(diagnose):
    system = System().log(0, "billing", "INFO", "received SIGTERM")
    system.dead["billing"] = 0
    assert blamed(diagnose(system.run().lines)) == [("billing", "stopped")]


def test_a_local_port_is_the_service_that_said_it_listens_there(diagnose):
    system = System().fail("search", "dial tcp 127.0.0.1:7701: connection refused").run()
    system.log(-1200, "speller", "INFO", "listening on :7701")
    assert blamed(diagnose(system.lines)) == [("speller", "dependency_down")]


def test_a_servers_error_that_a_client_repeats_is_the_servers(diagnose):
    system = System().fail("stock", "query failed", error="pq: sorry, too many clients already").run()
    for at in range(-1200, 300, 100):
        system.log(at, "postgres", "INFO", "checkpoint complete")
    assert blamed(diagnose(system.lines)) == [("postgres", "connection_exhaustion")]


def test_an_outside_host_is_named_with_its_caller(diagnose):
    diagnosis = diagnose(System().fail("billing", 'Post "https://psp.example/pay": deadline exceeded').run().lines)
    assert [subject.name for subject in diagnosis.subjects] == ["psp.example", "billing"]


def test_a_switch_of_configuration_is_blamed_and_quoted(diagnose):
    system = System().fail("stock", "dial tcp db-test:5432: connection refused", share=1)
    system.log(-2, "stock", "INFO", "Configuration reloaded").log(-1, "stock", "INFO", "database is now db-test")
    diagnosis = diagnose(system.run().lines)
    assert blamed(diagnosis) == [("stock", "change")]
    assert "database is now db-test" in said(diagnosis)


def test_an_earlier_episode_neither_hides_the_present_one_nor_is_counted_in_it(diagnose):
    diagnosis = diagnose(System().fail("stock", "count is negative", spans=((-900, -200), (0, 300))).run().lines)
    assert blamed(diagnosis) == [("stock", "errors")]
    assert START <= diagnosis.faults[0].since < START + 15


def test_another_fault_that_had_ended_is_history(diagnose):
    system = System().fail("stock", "count is negative").fail("search", "no space left on device", 1, ((-900, -600),))
    diagnosis = diagnose(system.run().lines)
    assert blamed(diagnosis) == [("stock", "errors")]
    assert any("no space left" in fact.text for fact in diagnosis.history)


def test_a_rare_new_exception_counts(diagnose):
    system = System().run()
    for at in (5, 70, 160, 280):
        system.log(at, "billing", "ERROR", "request failed", exception=TRACEBACK)
    diagnosis = diagnose(system.lines)
    assert blamed(diagnosis) == [("billing", "code_error")]
    assert "KeyError: 'region'" in said(diagnosis)


def test_errors_that_are_all_worded_differently_are_still_an_incident(diagnose):
    system = System().run()
    for at in range(0, 300, 3):
        system.log(at, "basket", "ERROR", f"{''.join(system.random.choices('abcdefgh', k=9))} was lost")
    assert blamed(diagnose(system.lines)) == [("basket", "errors")]


def test_durations_alone_lead_to_the_service_that_slowed(diagnose):
    system = System(ids=True)
    system.delays["stock"] = 1.5
    assert blamed(diagnose(system.run().lines)) == [("stock", "delay")]


def test_a_slow_minority_of_requests_counts(diagnose):
    system = System()
    for at in range(-600, 300):
        system.log(at, "till", "INFO", f"sold in {2400 if at >= 0 and at % 4 == 0 else 30 + at % 20}ms")
    assert blamed(diagnose(system.lines)) == [("till", "delay")]


def test_memory_that_fills_is_a_fault_before_anything_fails(diagnose):
    system = System().run()
    for at in range(-1200, 300, 10):
        system.log(at, "basket", "INFO", "gc done", heap_percent=min(97, 40 + max(0, at) * 0.3))
    assert blamed(diagnose(system.lines)) == [("basket", "memory_pressure")]


def test_a_level_in_a_field_of_its_own_counts(diagnose):
    calm = [{"time": START + at, "service": "till", "level": "INFO", "message": "sold"} for at in range(-900, 300, 9)]
    bad = [{"time": START + at, "service": "till", "level": "ERROR", "message": "undone"} for at in range(0, 300, 9)]
    assert blamed(diagnose(calm + bad)) == [("till", "errors")]


def test_the_one_instance_that_fails_is_named(diagnose):
    lines = [
        {"time": START + at, "service": "till", "pod": f"till-{at % 3}", "message": message}
        for at in range(-600, 300)
        for message in ["ERROR open tax.csv: no such file or directory" if at >= 0 and at % 3 == 2 else "INFO sold"]
    ]
    assert "instance till-2" in diagnose(lines).summary


def test_complaints_while_a_service_starts_are_no_incident(diagnose):
    system = System().run().log(10, "mailer", "INFO", "booting")
    for at in range(11, 30):
        system.log(at, "mailer", "ERROR", "dial tcp queue:5672: connection refused")
    for at in range(30, 300, 5):
        system.log(at, "mailer", "INFO", "sent")
    assert diagnose(system.lines).outcome == "no_incident"


@pytest.mark.parametrize("diagnose", ["searching"], indirect=True)
class TestWithNoBefore:
    def test_bursts_all_through_the_log_are_no_incident_and_bursts_that_began_in_it_are(self, diagnose):
        def bursts(*starts):
            return System().fail("search", "shard is busy", 1, [(at, at + 16) for at in starts]).run().lines

        assert diagnose(bursts(-1190, -1000, -700, -610, -300, -50, 200)).outcome == "no_incident"
        assert blamed(diagnose(bursts(-100, -20, 50, 140, 200, 280))) == [("search", "errors")]

    def test_errors_from_the_first_line_answer_a_question_about_their_service(self, diagnose):
        lines = System().fail("search", "division by zero", 0.2, ((-1e9, 1e9),)).run().lines
        assert blamed(diagnose(lines, title="What is wrong with search?")) == [("search", "code_error")]

    def test_a_step_that_always_takes_seconds_answers_a_question_about_slowness_only(self, diagnose):
        texts = ["INFO tax lookup took 4.1s", "INFO page built in 4.2s"]
        lines = [{"time": START + at, "service": "till", "message": texts[at % 2]} for at in range(20)]
        assert "tax lookup" in said(diagnose(lines, title="Why is till slow?"))
        assert diagnose(lines, title="Is till healthy?").outcome == "no_incident"


def test_a_fact_says_that_its_count_of_before_leaves_out_an_earlier_burst(diagnose):
    lines = System().fail("search", "shard is busy", 1, [(-900, -800), (0, 300)]).run().lines
    earlier = sum("shard is busy" in line["message"] and line["time"] < START for line in lines)
    assert f"against 0 before, apart from {earlier} in bursts that had ended" in said(diagnose(lines))


def test_a_lasting_alarm_that_a_client_repeated_is_over_once_it_stops(tmp_path):
    lines = [(at, "INFO served") for at in range(-900, 300, 2)]
    lines += [(at, "WARNING pika Connection.Blocked reason=low on disk") for at in range(-400, -370)]
    records = ({"time": START + at, "service": "mailer", "message": text} for at, text in sorted(lines))
    (tmp_path / "logs.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "incident.json").write_text(json.dumps({"start": START}))
    diagnosis = rootcall.investigate(bundle=tmp_path).diagnosis
    assert diagnosis.outcome == "no_incident"
    assert "low on disk" in diagnosis.history[0].text
