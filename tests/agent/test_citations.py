import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.agent.citations import Checker
from rootcall.agent.recovery import arguments_of, first_object
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.errors import InputError
from rootcall.core.evidence import Evidence, Status
from rootcall.core.series import SeriesTable
from rootcall.core.times import Window
from rootcall.gateway.digest import digest
from rootcall.packs.prometheus import promql
from tests.support.bundles import START

POD = "payment-7d9f8b6c5-x2k4q"


def queried(key, query, *series):
    table = SeriesTable(np.array([START], float), [labels for labels, _ in series], np.array([[v] for _, v in series]))
    notes = {"echoes": tuple(promql.literals(query)), "grounded": promql.reads_data(query)}
    return Evidence(key, "prom_query", {"query": query}, Status.OK, digest(table), table, **notes)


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
]
CHECKER = Checker({one.id: one for one in LEDGER}, Window(start=START - 3600, end=START), {"payment", "cart"}, "")


def problem(text, key, quote):
    return CHECKER.problem(Fact(text=text, citations=(Citation(evidence=key, quote=quote),)))


@pytest.mark.parametrize(
    ("text", "key", "quote"),
    [
        (f"{POD} takes 0.9134 s.", "e1", "0.9134"),
        ("payment's p95 is 913 ms, as of 02:59:30.", "e1", f'pod="{POD}"'),
        ("payment takes about 900ms, a long-running wait for 5 minutes.", "e1", POD),
        ("payment takes 913 ms.", "e1", "[e1] prom_query_0: ok\n1 series"),
        ("cart holds 512 MiB.", "e5", "5.36871e+08"),
        ("cart holds 537 MB and could not get more.", "e5", "5.36871e+08"),
        ("cart fails 25% of requests with 5xx.", "e6", "0.25004"),
        ("web-50 restarted 1,350 times.", "e8", 'pod="web-50"'),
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
        ("payment seems slow.", "e1", "0.9134", "makes it a guess"),
    ],
)
def test_a_false_or_laundered_fact_is_refused(text, key, quote, reason):
    assert reason in problem(text, key, quote)


@given(st.text("0123456789.,e-:% msxab/", max_size=60), st.text(max_size=10))
def test_any_sentence_gets_a_verdict(text, quote):
    assert isinstance(problem(text, "e1", quote) or problem(text, "e1", POD) or "", str)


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
