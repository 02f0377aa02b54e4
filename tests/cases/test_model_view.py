"""What a model is told, and what it is allowed to say back."""

import asyncio
import json
import re

import pytest

import rootcall
from rootcall.cases import questions
from rootcall.cases.topology_summary import map_lines
from rootcall.core.errors import InputError
from rootcall.core.times import DAY, Window
from rootcall.sdk.http import StatusError
from tests.support.bundles import EDGES, START, Incident, slow_payment
from tests.support.models import agree, call, submit
from tests.support.plugins import with_runtime

pytestmark = pytest.mark.slow

DONE = submit(None, outcome="inconclusive")


def results(seen):
    return [message["content"] for message in seen.body["messages"] if message["role"] == "tool"]


@pytest.fixture
def play(scripted, tmp_path):
    def played(*steps, incident=None, **options):
        model = scripted(*steps)
        folder = (incident or slow_payment()).write(tmp_path / "played")
        return rootcall.investigate(bundle=folder, **model.options, **options), model.seen

    return played


def first_fact(seen):
    """Its text, and the id that the brief puts after it."""
    return re.search(r"\n- (.*?) \[(e\d+)\]", seen.first).groups()


def test_a_large_call_graph_is_shown_around_the_suspects_and_the_rest_can_be_searched(play):
    incident = slow_payment()
    incident.edges = [["gateway", f"backend-number-{n}"] for n in range(60)] + EDGES + [["mailer", "smtp"]]
    _, seen = play(call("evidence_read", id="e2", search="smtp"), DONE, incident=incident)
    assert "Calls: payment is called by checkout" in seen[0].first and "backend-number" not in seen[0].first
    assert "mailer -> smtp" in seen[1].last


def test_the_brief_says_what_runs_where_unless_there_is_one_node():
    placement = [("cart", "node-a"), ("web", "node-a"), ("db", "node-b")]
    assert map_lines((), placement, ["cart"]) == ["Nodes: node-a runs cart, web; node-b runs db"]
    assert map_lines((), placement[:2], ["cart"]) == []


def test_the_brief_and_a_follow_up_say_what_the_cited_evidence_is(scripted, bundle):
    model = scripted(call("series_range", component="cart"), agree, "It is not known.")
    report = rootcall.investigate(bundle=bundle, **model.options)
    assert "Read already:\n[e1] bundle_file name=metrics.csv: 25 series" in model.seen[0].first

    async def ask(runtime):
        return await questions.answer(questions.case_for(runtime, "Is it over?", report.case), "Is it over?")

    with_runtime(ask, keep=True, **model.options)
    assert "[e3] series_range component=cart: 5 series" in model.seen[-1].first
    assert '"now" is 2026-03-01T03:04:45Z; to read the present' in model.seen[-1].first


def test_a_line_of_the_brief_may_be_cited_by_the_id_at_its_end(play):
    def quoting(seen):
        text, key = first_fact(seen)
        return submit(facts=[(text, key, text)])

    report, seen = play(quoting)
    assert len(seen) == 1 and not report.diagnosis.dropped
    assert report.diagnosis.facts[0].citations[0].evidence == "e2"


def test_a_quote_under_the_wrong_id_is_sent_back_with_the_right_one(play):
    fact = ("payment slowed.", "e3", "payment::latency_p95_ms: went from")
    reads = call("series_range", component="cart"), call("series_range", component="payment")
    _, seen = play(*reads, submit(facts=[fact]), DONE)
    assert "is not in e3; it is in e4" in seen[3].last


@pytest.mark.parametrize(
    ("quote", "stands"),
    [
        ("payment::latency_p95_ms ... at 03:00:00", True),
        ("payment::latency_p95_ms: went […] at 03:00:00", True),
        ("at 03:00:00 ... payment::latency_p95_ms", False),
        ("payment::cpu ... went from", False),
        ("...", False),
    ],
)
def test_an_ellipsis_may_stand_for_part_of_one_line(play, quote, stands):
    report, _ = play(call("series_range", component="payment"), submit(facts=[("payment slowed.", "e3", quote)]))
    assert (not report.diagnosis.dropped) == stands


def test_a_quote_of_json_need_not_keep_its_escapes(play):
    def status() -> str:
        """The status."""
        return json.dumps({"error": 'payment said "no route to host"'})

    fact = ("payment has no route.", "e3", "payment said “no route to host”")
    assert not play(call("status"), submit(facts=[fact]), tools=[status])[0].diagnosis.dropped


def test_a_summary_may_use_the_label_of_a_cause(play):
    report, seen = play(lambda seen: agree(seen, summary="payment has network_delay."))
    assert len(seen) == 1 and report.diagnosis.summary == "payment has network_delay."
    assert "crash-api" in play(lambda seen: agree(seen, summary="crash-api failed."))[0].diagnosis.dropped[0]


def test_part_of_a_components_name_is_queried_once(play):
    def naming(seen):
        text, key = first_fact(seen)
        return submit("ledger", facts=[(text, key, text)])

    report, seen = play(naming, incident=slow_payment().set("ledger-api", "cpu", 0.2))
    assert "if you mean ledger-api, give the whole name" in seen[1].last
    assert report.diagnosis.component == "ledger" and not report.diagnosis.dropped


def test_results_are_numbered_in_the_order_asked_whichever_ends_first(play):
    quick_done = asyncio.Event()

    async def probe(host: str) -> str:
        """Probes."""
        if host == "slow":
            await quick_done.wait()
            await asyncio.sleep(0.05)
        quick_done.set()
        return host

    calls = [call("probe", host="slow"), call("probe", host="quick"), call("python_repl", code="probe_1")]
    slow, quick, cell = results(play(calls, DONE, tools=[probe])[1][1])
    assert "] probe_0:" in slow and "] probe_1:" in quick and cell.endswith("quick")


def test_a_mistyped_query_is_no_blind_spot_but_an_outage_is(play):
    def query(status: int) -> str:
        """Queries."""
        raise StatusError(status, f"The store answered {status}: no")

    report, _ = play([call("query", status=400), call("query", status=503)], agree, tools=[query])
    assert [spot for spot in report.diagnosis.blind_spots if "query" in spot] == [
        "query (e4): The store answered 503: no"
    ]


def test_a_name_that_matches_nothing_is_answered_with_the_nearest(play):
    calls = [
        call("series_range", component="pay-ment"),
        call("series_range", component="cart", metric="latency_p99"),
        call("log_search", service="check-out"),
        call("trace_times", service="catalogue"),
    ]
    answers = results(play(calls, DONE, incident=slow_payment().traced())[1][1])
    assert [answer.partition("; there are ")[2].split(",")[0] for answer in answers] == [
        "payment",
        "latency_p95_ms",
        "checkout",
        "catalog",
    ]


def test_where_triage_sees_no_incident_before_and_after_still_meet_at_the_start(play):
    _, seen = play([call("log_patterns"), call("trace_times")], DONE, incident=Incident().traced())
    patterns, times = results(seen[1])
    assert "no_incident" in seen[0].first
    assert "before 03:00:00 and 145 after" in patterns and "none after" not in times


def test_a_trace_is_found_by_the_start_of_its_id_and_its_times_are_not_taken_for_secrets(play):
    incident = Incident().traced()
    spans = incident.files["traces.csv"].replace("GET /", "Auth.getToken").replace("t89,", "abcdef0123456789,")
    incident.files["traces.csv"] = spans
    calls = [call("trace_get", trace_id="abcdef01…"), call("trace_times"), call("trace_get", trace_id="t")]
    trace, times, ambiguous = results(play(calls, DONE, incident=incident)[1][1])
    assert "frontend Auth.getToken took" in trace and "redacted" not in trace + times
    assert "trace_search gives some" in ambiguous


def test_a_time_of_day_as_results_show_it_is_a_time_in_a_call():
    window = Window(start=START - DAY / 2, end=START)
    assert window.narrowed("02:30:15", "03:05") == Window(start=START - 1785, end=START + 300)
    assert window.narrowed("23:00Z", None).start == START - 4 * 3600
    with pytest.raises(InputError, match="'25:00' is not a time"):
        window.narrowed("25:00", None)
