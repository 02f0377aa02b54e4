import json
import random

import numpy as np
import pytest

import rootcall
from rootcall.core.diagnosis import Citation, Fact
from rootcall.core.evidence import Evidence, Status
from rootcall.core.records import LogLine, Logs, Span, Spans
from rootcall.core.series import SeriesTable, label_text
from rootcall.core.telemetry import Telemetry
from rootcall.server.excerpts import Quoted, excerpts_of
from tests.support.bundles import START, slow_payment


@pytest.fixture
def found(tmp_path):
    report = rootcall.investigate(bundle=slow_payment().write(tmp_path / "b"))

    def excerpts(data, text, *quotes, digest=""):
        fact = Fact(text=text, citations=[Citation(evidence="e1", quote=quote) for quote in quotes])
        return excerpts_of(Evidence("e1", "read", {}, Status.OK, digest, data), Quoted(fact, report, Telemetry))

    return excerpts


def marked(excerpt):
    return [row.marked for row in excerpt.rows if row.marked]


def test_a_field_that_many_objects_have_is_shown_in_the_one_that_the_fact_names(found):
    pods = [
        {"kind": "Pod", "metadata": {"name": f"{name}-5d-x1"}, "status": {"reason": "OOMKilled", "extra": name * 9}}
        for name in ("cart-api", "cart", "web")
    ]
    (excerpt,) = found({"items": pods}, "cart was killed.", '"reason":"OOMKilled"')
    assert excerpt.title == "Pod cart-5d-x1"
    assert marked(excerpt) == ["reason: OOMKilled"]


def some_json(chance, depth=0):
    kind = chance.choice(["list", "dict", "dict"] if depth < 1 else ["list", "dict", "leaf"] if depth < 5 else ["leaf"])
    if kind == "leaf":
        return chance.choice([None, 1.5, -3, True, "", 'a "b"\n\\', "é漢", [], {}])
    values = [some_json(chance, depth + 1) for _ in range(chance.randrange(1, 5))]
    return values if kind == "list" else {f'k"{at}é': value for at, value in enumerate(values)}


def test_any_field_of_any_object_is_marked_alone(found):
    chance = random.Random(5)
    for _ in range(200):
        item = place = {"top": some_json(chance)}
        while chance.random() < 0.8:
            children = place.values() if isinstance(place, dict) else place
            place = chance.choice([child for child in children if isinstance(child, dict | list)] or [place])
        if isinstance(place, dict):
            place["needle"], quote, line = "is here", '"needle":"is here"', "needle: is here"
        else:
            place.insert(chance.randrange(len(place) + 1), 'is "here"')
            quote, line = json.dumps('is "here"')[1:-1], 'is "here"'
        (excerpt,) = found([item], "It is there.", quote)
        assert marked(excerpt) == [line], json.dumps(item)


def test_a_log_line_is_that_of_the_service_and_the_time_that_the_fact_gives(found):
    lines = [
        LogLine(START + second, service, f"ERROR pool exhausted, try {second}" if second % 60 == 0 else "INFO served")
        for second in range(-300, 200, 10)
        for service in ("web", "cart")
    ]
    (excerpt,) = found(Logs(lines), "cart logged “pool exhausted” from 03:00:00.", "pool exhausted")
    (row,) = (row for row in excerpt.rows if row.marked)
    assert (excerpt.title, row.time, row.before + row.marked + row.after) == (
        "cart",
        START,
        "ERROR pool exhausted, try 0",
    )
    assert [row.time - START for row in excerpt.rows if row.time] == list(range(-50, 60, 10))
    assert sum(excerpt.drawing.chart.values) == 9


def test_a_trace_with_a_loop_or_a_missing_parent_shows_every_span_once(found):
    parents = {"a": "", "b": "a", "c": "gone", "d": "e", "e": "d"}
    spans = [
        Span("t1", span, parent, span, "get", START + at, 5 - at) for at, (span, parent) in enumerate(parents.items())
    ]
    (excerpt,) = found(Spans([*spans, Span("t2", "b", "", "other", "get", START, 1)]), "Slow.", "trace=t1 span=b")
    assert [(bar.span.service, bar.depth, bar.x, bar.quoted) for bar in excerpt.bars] == [
        ("a", 0, 0, False),
        ("b", 1, 20, True),
        ("c", 0, 40, False),
        ("d", 0, 60, False),
        ("e", 1, 80, False),
    ]


def test_a_models_loose_quote_is_found_in_the_digest_and_a_lost_one_is_said_to_be_lost(found):
    (excerpt,) = found([{"n": 1}], "It waits.", "POD web … waiting", digest="2 pods\npod web is  waiting\npod db runs")
    assert (excerpt.title, marked(excerpt)) == ("In its digest", ["pod web is  waiting"])
    (excerpt,) = found([{"n": 1}], "It waits.", "nowhere")
    assert not marked(excerpt) and "could not be matched" in excerpt.note


def test_other_metrics_that_came_in_the_same_query_are_not_a_series_siblings(found):
    marks = [("orders", "tx_seconds: age"), ("orders", "tuples_total: rows read"), ("audit", "tx_seconds: age")]
    labels = [{"db": db, "signal": mark} for db, mark in marks]
    table = SeriesTable(START + np.arange(20.0), labels, np.arange(60.0).reshape(3, 20))
    (excerpt,) = found(table, "It is old.", label_text(labels[0]))
    assert [row.title for row in excerpt.table] == ['age {db="orders"}', 'age {db="audit"}']
