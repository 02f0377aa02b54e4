import pytest
from hypothesis import given
from hypothesis import strategies as st

import rootcall
from rootcall.core.records import LogLine
from rootcall.triage.patterns import Level, patterns_of
from tests.support.bundles import Incident
from tests.support.models import agree, call

JAVA = [
    "ERROR order %d failed",
    "java.lang.IllegalStateException: no",
    "\tat a.B.c(B.java:1)",
    "Caused by: java.io.IOException: reset",
    "\t... 3 more",
]
PYTHON = ["ERROR order %d failed", "Traceback (most recent call last):", '  File "a.py", line 1', "KeyError: 'sku'"]


@pytest.mark.parametrize(
    ("lines", "example"),
    [
        (JAVA, "IOException: reset"),
        (PYTHON, "KeyError: 'sku'"),
        (['{"ts": 1, "level": "error", "msg": "order %d failed", "err": "timeout"}'], "order 0 failed: timeout"),
        (['ts=1 level=error msg="order %d failed" user=ann'], "order 0 failed"),
        (["E0301 03:00:00.1 1 sync.go:42] order %d was lost"], "order 0 was lost"),
    ],
)
def test_one_statement_is_one_pattern_whatever_its_format(lines, example):
    rows = [LogLine(n, service, line.replace("%d", str(n))) for n in range(3) for line in lines for service in "ab"]
    patterns = patterns_of(rows)
    assert [(one.service, len(one.lines), one.level) for one in patterns] == [
        ("a", 3, Level.ERROR),
        ("b", 3, Level.ERROR),
    ]
    assert patterns[0].example.endswith(example)


@given(st.lists(st.text('{}[]":=a1 \t\nERROR', max_size=20), max_size=6))
def test_no_line_is_lost(messages):
    patterns = patterns_of(LogLine(0, "a", message) for message in messages)
    assert sorted("\n".join(line.message for one in patterns for line in one.lines)) == sorted("\n".join(messages))


def test_the_model_gets_patterns_and_span_times_as_tools(tmp_path, scripted):
    model = scripted(
        call("log_patterns", service="cart"),
        call("log_search", text="vault"),
        call("trace_times"),
        call("trace_search", service="payment"),
        call("trace_get", trace_id="t89"),
        agree,
    )
    rootcall.investigate(bundle=Incident().traced(error="cart", gap="payment").write(tmp_path / "b"), **model.options)
    patterns, search, times, spans, trace = (seen.last.splitlines()[1:] for seen in model.seen[1:6])
    assert patterns[1] == "new: 0 before, 29 after: cart: ERROR cannot reach the vault"
    assert patterns[2].startswith("vanished: 58 before, 0 after")
    assert search[1].startswith("29x")
    assert times[1].startswith("gap from checkout to payment: median 2 ms (n=58) before, 302 ms")
    assert spans[1].startswith("payment GET /: 90x")
    assert [line.split()[0] for line in trace[:5]] == [
        "frontend",
        ".frontend",
        "..checkout",
        "...checkout",
        "....payment",
    ]
