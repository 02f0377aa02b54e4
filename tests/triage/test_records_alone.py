"""Incidents that metrics do not explain."""

import json

import pytest

import rootcall
from tests.support.bundles import START, Incident


@pytest.fixture
def triaged(tmp_path):
    def run(incident, lines=()):
        """With no start given. Each line is its seconds from the start, its service and its text."""
        records = ({"time": START + at, "service": service, "message": text} for at, service, text in lines)
        incident.files |= {"logs.jsonl": "\n".join(map(json.dumps, records))} if lines else {}
        incident.about = {}
        return rootcall.investigate(bundle=incident.write(tmp_path / "incident"))

    return run


def unmeasured():
    incident = Incident()
    incident.columns, incident.edges = {}, []
    return incident


def steady(service, text="INFO served", first=-600, last=290):
    return [(at, service, text) for at in range(first, last, 3)]


def verdict(report):
    return report.diagnosis.outcome, report.diagnosis.component or None


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_noise_in_healthy_metrics_does_not_hide_errors_that_only_logs_show(triaged, seed):
    report = triaged(Incident(seed), steady("cart") + steady("payment") + steady("cart", "ERROR lost an order", -400))
    assert (*verdict(report), report.onset) == ("cause_found", "cart", START - 400)


def test_a_service_that_fell_silent_is_blamed_by_the_errors_of_its_caller(triaged):
    lines = steady("checkout") + steady("payment", last=0) + steady("checkout", "ERROR payment:8080 refused", 0)
    report = triaged(unmeasured(), lines)
    assert (*verdict(report), report.path) == ("cause_found", "payment", ("payment", "checkout"))
    assert "payment has logged nothing since" in report.diagnosis.facts[0].text


def test_a_job_that_ends_is_no_incident_unless_it_ends_in_a_fatal(triaged):
    lines = steady("checkout") + steady("backup", last=0)
    assert verdict(triaged(unmeasured(), lines)) == ("no_incident", None)
    assert verdict(triaged(unmeasured(), [*lines, (1, "backup", "FATAL disk full")])) == ("cause_found", "backup")


def test_a_stray_fatal_is_a_lead_and_no_more(triaged):
    report = triaged(
        unmeasured(), [*steady("db"), *((at, "db", "FATAL password authentication failed") for at in (1, 8))]
    )
    assert verdict(report) == ("inconclusive", "db")


def test_logs_that_begin_after_the_start_show_nothing_to_be_well(tmp_path):
    incident = unmeasured()
    incident.files["logs.jsonl"] = json.dumps({"time": START + 5, "service": "db", "message": "ERROR no space"})
    assert verdict(rootcall.investigate(bundle=incident.write(tmp_path))) == ("inconclusive", None)


def test_an_error_that_names_who_asked_does_not_blame_them(triaged):
    errors = steady("checkout", "ERROR call to payment failed", 0) + steady(
        "payment", "ERROR request from checkout failed", 0
    )
    assert verdict(triaged(unmeasured(), steady("checkout") + steady("payment") + errors)) == ("cause_found", "payment")


def test_traces_carry_a_slow_frontend_through_services_that_have_no_metrics(triaged):
    incident = Incident().slow("frontend").traced(own="payment")
    incident.columns = {name: values for name, values in incident.columns.items() if name.startswith("frontend")}
    report = triaged(incident)
    assert (*verdict(report), report.path) == ("cause_found", "payment", ("payment", "checkout", "frontend"))
