import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.agent.citations import Checker
from rootcall.agent.recovery import arguments_of, first_object
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.errors import InputError
from rootcall.core.evidence import Evidence, Status
from rootcall.core.series import SeriesTable
from rootcall.core.times import Window
from rootcall.gateway.digest import digest, empty_digest
from rootcall.packs.prometheus import promql
from tests.support.bundles import START

POD = "payment-7d9f8b6c5-x2k4q"


def queried(key, query, *series):
    table = SeriesTable(np.array([START], float), [labels for labels, _ in series], np.array([[v] for _, v in series]))
    notes = {"echoes": tuple(promql.literals(query)), "grounded": promql.reads_data(query)}
    return Evidence(key, "prom_query", {"query": query}, Status.OK, digest(table), table, **notes)


def listing(key, lines, **notes):
    return Evidence(key, "k8s_get", {}, Status.OK, digest(lines), lines, **notes)


NO_LOGIN = "secrets named db-login in namespace shop"
LEDGER = [
    queried("e1", "latency_seconds", ({"pod": POD}, 0.9134)),
    queried("e2", "vector(73519)", ({}, 73519)),
    queried("e3", "up * 0 + 73519", ({"job": "cart"}, 73519)),
    queried("e4", 'label_replace(up, "pod", "ghost-1", "", "")', ({"job": "cart", "pod": "ghost-1"}, 1)),
    queried("e5", 'sum(memory_bytes{job="cart"})', ({}, 536870912)),
    queried("e6", "error_ratio > 0.25", ({"job": "cart"}, 0.25004)),
    queried("e7", 'absent(up{job="ghost-2"})', ({"job": "ghost-2"}, 1)),
    queried("e8", "restarts", *(({"pod": f"web-{n}"}, 1000 + 7 * n) for n in range(100))),
    Evidence("e9", "prom_query", {}, Status.EMPTY, "Nothing matched"),
    listing("e10", ["2 storageclasses", "standard (default)", "fast-ssd-v2 age=3h20m"]),
    listing("e11", ["standard"], cut="the first 1 of 9"),
    listing("e12", ["standard"], warnings=("only shop could be listed",)),
    listing("e13", ["shop/data Pending class=fast-ssd secret=db-login"]),
    Evidence("e14", "k8s_get", {}, Status.EMPTY, empty_digest(NO_LOGIN), complete=NO_LOGIN),
    Evidence("e15", "k8s_get", {}, Status.ERROR, "the cluster answered 403"),
    listing("e16", ["standard"], parents=("e11",)),
    listing("e17", ["db-1 Terminating deletionTimestamp=2026-03-01T02:19:30Z", "db-2 failed 02:50:00 to 02:53:00"]),
    listing("e18", ['secret "db-login" not found'], cut="the last 1 of 9"),
    queried("e19", "rate(errors[47m])", ({"job": "cart"}, 3.5)),
    listing("e20", ["2 jobs", "migrate active=1 age=24s", "later"], complete="jobs in namespace shop"),
    listing("e21", ["web-1"], complete="pods in namespace shop with app=web"),
]
CHECKER = Checker({one.id: one for one in LEDGER}, Window(start=START - 3600, end=START), {"payment", "cart"}, "")


def problem(text, key, quote):
    return CHECKER.problem(Fact(text=text, citations=(Citation(evidence=key, quote=quote),)))


@pytest.mark.parametrize(
    ("text", "key", "quote"),
    [
        (f"{POD} takes 0.9134 s.", "e1", "0.9134"),
        ("payment's p95 is 913 ms, as of 02:59:30.", "e1", f'pod="{POD}"'),
        ("payment takes about 900ms, a long-running wait.", "e1", POD),
        ("payment takes 913 ms.", "e1", "[e1] prom_query_0: ok\n1 series"),
        ("cart holds 512 MiB.", "e5", "5.36871e+08"),
        ("cart holds 537 MB and could not get more.", "e5", "5.36871e+08"),
        ("cart fails 25% of requests with 5xx.", "e6", "0.25004"),
        ("web-50 restarted 1,350 times.", "e8", 'pod="web-50"'),
        ("db-1 has been Terminating for 40 minutes.", "e17", "db-1 Terminating"),
        ("db-1 has been Terminating for 40m30s.", "e17", "db-1 Terminating"),
        ("db-1 has been Terminating for forty-one minutes.", "e17", "db-1 Terminating"),
        ("db-2 failed for 3 minutes, or 180 s.", "e17", "db-2 failed"),
        ("fast-ssd-v2 is 200 minutes old, which is 3h20m.", "e10", "fast-ssd-v2"),
        ("cart has 3.5 errors a second over 47 minutes.", "e19", "3.5"),
        ("payment took 913 ms in the last 60 minutes.", "e1", POD),
        ("There is no StorageClass fast-ssd.", "e10", "2 storageclasses"),
        ("StorageClass `fast-ssd`, which the claim names, does not exist.", "e10", "standard (default)"),
        ("The classes are standard and fast-ssd-v2, not fast-ssd.", "e10", "standard (default)"),
        ("None of the 2 classes is named fast-ssd.", "e10", "2 storageclasses"),
        ("Secret db-login does not exist.", "e14", "there are no secrets named db-login"),
        ("Namespace shop has no such Secret.", "e14", "Nothing matched"),
        ("Secret db-login does not exist.", "e18", '"db-login" not found'),
        ("Job payment does not exist in namespace shop.", "e20", "2 jobs"),
        ("One pod has no address.", "e21", "web-1"),
        ("There is no pod cart with app=web.", "e21", "web-1"),
        ("migrate has run for 24 seconds, and is 1 of 2 jobs.", "e20", "migrate"),
        ("standard is a class.", "e11", "standard"),
    ],
)
def test_a_true_fact_stands_whatever_its_rounding_and_units(text, key, quote):
    assert problem(text, key, quote) is None


@pytest.mark.parametrize(
    ("text", "key", "quote", "reason"),
    [
        ("payment takes 4.2 s.", "e1", "0.9134", "4.2 cannot be found"),
        ("cart takes 913 ms.", "e1", "0.9134", "cart cannot be found"),
        ("billing-gateway takes 913 ms.", "e1", "0.9134", "billing-gateway cannot be found"),
        ("payment slowed at 17:45.", "e1", "0.9134", "17:45 cannot be found"),
        ("payment is slow.", "e1", "very slow", "is not in e1"),
        ("payment is slow.", "e1", " ", "is not in e1"),
        ("payment is slow.", "e99", "x", "no evidence 'e99'"),
        ("There were 73519 errors.", "e2", "73519", "supports nothing"),
        ("cart had 73519 errors.", "e3", 'job="cart"', "73519 cannot be found"),
        ("ghost-1 is up.", "e4", 'job="cart"', "ghost-1 cannot be found"),
        ("ghost-2 is missing.", "e7", "job=", "ghost-2 cannot be found"),
        ("web-50 restarted 1,357 times.", "e8", 'pod="web-50"', "1357 cannot be found"),
        ("Nothing is failing.", "e9", "Nothing matched", "belongs in blind_spots"),
        ("payment is 47 minutes behind.", "e1", POD, "47 cannot be found"),
        ("payment is forty-seven minutes behind.", "e1", POD, "47 cannot be found"),
        ("payment has a 47-minute lag.", "e1", POD, "47 cannot be found"),
        ("payment has a CPU limit of 50m.", "e1", POD, "50 cannot be found"),
        ("payment has waited for 5 minutes.", "e1", POD, "5 cannot be found"),
        ("payment has been slow since 02:13:00, for 47 minutes.", "e1", POD, "47 cannot be found"),
        ("cart is 47 minutes behind.", "e19", "3.5", "47 cannot be found"),
        ("db-2 has failed for 40 minutes.", "e17", "db-2 failed", "40 cannot be found"),
        ("fast-ssd-v2 is 3h50m old.", "e10", "fast-ssd-v2", "3h50m cannot be found"),
        ("There is no StorageClass fast-ssd.", "e11", "standard", "e11 is incomplete (the first 1 of 9)"),
        ("There is no StorageClass fast.", "e12", "standard", "e12 is incomplete"),
        ("There is no StorageClass fast-ssd.", "e15", "answered 403", "belongs in blind_spots"),
        ("There is no StorageClass fast-ssd.", "e16", "standard", "fast-ssd cannot be found"),
        ("There is no StorageClass standard.", "e10", "2 storageclasses", "standard is in the list"),
        ("There is no StorageClass ghost-9.", "e10", "2 storageclasses", "nothing in the case refers to ghost-9"),
        ("cart is not healthy.", "e10", "2 storageclasses", "cart cannot be found"),
        ("There are no errors in cart.", "e10", "2 storageclasses", "cart cannot be found"),
        ("Nothing is failing.", "e14", "Nothing matched", "shows only that there are no secrets"),
        ("There is no Secret fast-ssd.", "e14", "Nothing matched", "fast-ssd cannot be found"),
        ("Deployment payment does not exist.", "e20", "2 jobs", "lists only jobs in namespace shop"),
        ("There is no Job payment in namespace bank.", "e20", "2 jobs", "lists only jobs in namespace shop"),
        ("There is no pod cart.", "e21", "web-1", "lists only pods in namespace shop with app=web"),
        ("migrate has run for 2 days.", "e20", "migrate", "2 cannot be found"),
        ("migrate has been stuck for two weeks.", "e20", "migrate", "2 cannot be found"),
        ("payment seems slow.", "e1", "0.9134", "makes it a guess"),
    ],
)
def test_a_false_or_laundered_fact_is_refused(text, key, quote, reason):
    assert reason in problem(text, key, quote)


def test_what_needs_a_thing_does_not_make_up_for_a_list_that_was_cut():
    def cited(key):
        citations = (Citation(evidence="e13", quote="class=fast-ssd"), Citation(evidence=key, quote="standard"))
        return CHECKER.problem(Fact(text="The class fast-ssd does not exist.", citations=citations))

    assert cited("e10") is None and "e11 is incomplete" in cited("e11")


def test_a_summary_may_not_invent_a_duration_either():
    assert CHECKER.unsupported("db-1 has been Terminating for 40 minutes.") == []
    assert CHECKER.unsupported("db-1 has been Terminating for 33 minutes.") == ["33"]


@given(st.text("0123456789.,e-:% msxab/", max_size=60), st.text(max_size=10))
def test_any_sentence_gets_a_verdict(text, quote):
    assert isinstance(problem(text, "e1", quote) or problem(text, "e1", POD) or "", str)


WORDS = "no not none is does exist , cart fast-ssd e10 47 minutes 3h20m 2026-13-41T99:00:00 02:59:00 forty ( ) lacks"


@settings(max_examples=40)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=12), st.sampled_from(LEDGER))
def test_any_claim_of_an_absence_or_a_duration_gets_a_verdict(words, evidence):
    text = " ".join(words)
    assert isinstance(problem(text, evidence.id, evidence.digest[:20]) or problem(text, "e17", text) or "", str)


@given(st.text("{}[]\"':,a1 `\n\\", max_size=40))
def test_arguments_are_an_object_or_a_clear_error(text):
    assert isinstance(first_object(text) or {}, dict)
    try:
        assert isinstance(arguments_of(text), dict)
    except InputError as error:
        assert "not a JSON object" in str(error)


@pytest.mark.parametrize("text", ['{"a": 1,}', "{'a': 1}", '```json\n{"a": 1}\n```', '"{\\"a\\": 1}"'])
def test_nearly_right_arguments_are_read(text):
    assert arguments_of(text) == {"a": 1}
