"""A system behind a proxy, where no source says who calls whom."""

import json

import pytest

import rootcall
from tests.support.bundles import START, Incident


@pytest.fixture
def diagnosed(tmp_path):
    def run(lines=(), *, down=(), failing=("caddy", "tickets"), alert="caddy", edges=()):
        """Each line is its service, and the text that it logs every three seconds from the start."""
        incident = Incident()
        incident.columns, incident.edges = {}, list(edges)
        for name, latency in (("caddy", 40), ("tickets", 38)):
            incident.set(name, "latency_p95_ms", latency).set(name, "rps", 40).set(name, "error_ratio", 0.0)
        incident.failing(*failing).about["alert"] = {"component": alert, "metric": "error_ratio"}
        for name in down:
            incident.set(name, "up", 1, 0)
        records = [
            {"time": START + at, "service": service, "message": text if at >= 0 else "INFO served"}
            for service, text in lines
            for at in range(-600, 290, 3)
        ]
        incident.files = {"logs.jsonl": "\n".join(map(json.dumps, records))} if lines else {}
        return rootcall.investigate(bundle=incident.write(tmp_path / "incident")).diagnosis

    return run


@pytest.mark.parametrize("alert", ["caddy", "tickets"])
def test_a_proxy_is_not_blamed_for_the_errors_that_it_passes_on(diagnosed, alert):
    assert diagnosed(alert=alert).component == "tickets"


def test_errors_behind_a_proxy_are_still_only_the_alerts_own_symptom(diagnosed):
    assert diagnosed(edges=[["caddy", "tickets"]]).outcome == "inconclusive"


def test_what_merely_fails_alongside_the_anchor_is_no_rival_to_the_fault_that_explains_it(diagnosed):
    lock = "ERROR pymysql.err.OperationalError: Lock wait timeout exceeded; try restarting transaction"
    access = '10.0.0.1 - - [01/Mar/2026:03:00:00 +0000] "GET /seats HTTP/1.1" 500 12'
    diagnosis = diagnosed([("tickets", lock), ("door", access), ("mariadb", "INFO ready")], alert="tickets")
    assert [fault.component for fault in diagnosis.faults] == ["mariadb"]


def test_numbered_logs_of_a_known_service_are_its_instances(diagnosed):
    error = "ERROR open /srv/seats.html: no such file or directory"
    diagnosis = diagnosed([("tickets-1", "INFO served"), ("tickets-2", error), ("tickets-3", "INFO served")])
    assert [fault.component for fault in diagnosis.faults] == ["tickets"]
    assert "instance tickets-2" in diagnosis.summary
    assert (diagnosis.subjects[1].kind, diagnosis.subjects[1].name) == ("Instance", "tickets-2")


@pytest.mark.parametrize("edges", [(), [["caddy", "tickets"]]])
def test_a_fault_that_began_with_the_symptoms_explains_them_though_not_surely(diagnosed, edges):
    diagnosis = diagnosed([("rabbitmq", "WARN memory resource limit alarm set on node")], edges=edges)
    assert [(fault.component, fault.tie) for fault in diagnosis.faults] == [("rabbitmq", "time")]
    assert diagnosis.confidence < 0.8


@pytest.mark.parametrize(
    ("error", "component", "cause"),
    [
        ("POST https://pay.example/v1/charge failed with status code 429", "pay.example", "rate_limited"),
        ("dial tcp 127.0.0.1:7070: connection refused", "127.0.0.1:7070", "dependency_down"),
    ],
)
def test_an_unknown_address_is_an_outside_dependency_with_its_caller_beside_it(diagnosed, error, component, cause):
    diagnosis = diagnosed([("tickets", f"ERROR {error}")])
    assert (diagnosis.component, diagnosis.cause) == (component, cause)
    assert [(subject.kind, subject.name) for subject in diagnosis.subjects] == [
        ("External", component),
        ("Service", "tickets"),
    ]


def test_an_address_that_stops_answering_as_one_known_thing_goes_down_is_that_things(diagnosed):
    diagnosis = diagnosed(
        [("tickets", "ERROR dial tcp 10.0.3.9:7070: connection refused")], down=["seats"], alert="tickets"
    )
    assert [(fault.component, fault.tie) for fault in diagnosis.faults] == [("seats", "dependency")]


def test_a_proxy_is_not_blamed_where_its_backend_is_named_for_no_service(tmp_path):
    incident = Incident()
    incident.columns, incident.edges = {}, [["haproxy", "be_main"]]
    incident.set("haproxy", "rps", 40).set("desk", "latency_p95_ms", 40, 2600).set("rates", "latency_p95_ms", 20, 2500)
    incident.about["alert"] = {"component": "desk", "metric": "latency_p95_ms"}
    access = "10.0.0.1:5000 [01/Mar/2026:03:00:00.000] www be_main/a 0/0/0/{0}/{0} 200 9 - - ---- 1/1/0/0/0 0/0 "
    access += '"GET / HTTP/1.1"'
    records = [
        {"time": START + at, "service": "haproxy", "message": access.format(2700 if at >= 0 else 40)}
        for at in range(-600, 290, 3)
    ]
    incident.files = {"logs.jsonl": "\n".join(map(json.dumps, records))}
    assert rootcall.investigate(bundle=incident.write(tmp_path / "incident")).diagnosis.component == "rates"


@pytest.mark.parametrize("earlier_outage", [True, False])
def test_a_lone_grave_line_ended_with_the_outage_that_it_came_in(tmp_path, earlier_outage):
    incident = Incident().failing("frontend", "catalog")
    incident.about["alert"] = {"component": "frontend", "metric": "error_ratio"}
    if earlier_outage:
        incident.columns["frontend::error_ratio"][abs(incident.times - (START - 200)) < 45] = 0.4
    lines = [(at, "INFO served") for at in range(-600, 60, 20)] + [(-200, "ERROR write: no space left on device")]
    records = [{"time": START + at, "service": "cart", "message": text} for at, text in sorted(lines)]
    incident.files = {"logs.jsonl": "\n".join(map(json.dumps, records))}
    diagnosis = rootcall.investigate(bundle=incident.write(tmp_path / "incident")).diagnosis
    assert ("cart" in [fault.component for fault in diagnosis.faults]) != earlier_outage


@pytest.mark.parametrize(("before", "after", "outcome"), [(8, 19, "no_incident"), (80, 190, "cause_found")])
def test_a_few_more_milliseconds_raise_no_alarm(tmp_path, before, after, outcome):
    incident = Incident()
    incident.columns, incident.edges = {}, []
    incident.set("tickets", "latency_p95_ms", before, after).set("seats", "latency_p95_ms", before / 4)
    assert rootcall.investigate(bundle=incident.write(tmp_path / "incident")).diagnosis.outcome == outcome
