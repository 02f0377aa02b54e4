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
from rootcall.packs.prometheus.batches import _with_mark
from rootcall.server.excerpts import Quoted, excerpts_of
from tests.support.bundles import START, slow_payment


@pytest.fixture
def found(tmp_path):
    report = rootcall.investigate(bundle=slow_payment().write(tmp_path / "b"))

    def excerpts(data, text, *quotes, digest="", **arguments):
        fact = Fact(text=text, citations=[Citation(evidence="e1", quote=quote) for quote in quotes])
        return excerpts_of(Evidence("e1", "read", arguments, Status.OK, digest, data), Quoted(fact, report, Telemetry))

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


def test_the_fields_that_a_fact_gives_in_its_own_words_are_shown_however_far_from_its_quote(found):
    def filler(name):
        return {f"{name}{at}": 6 for at in range(12)}

    status = {"restartCount": 6, **filler("a"), "reason": "OOMKilled", **filler("b"), "at": "2026-03-01T02:59:10Z"}
    pod = {"metadata": {"name": "cart"}, "spec": {"image": "shop/cart:2.0", **filler("c")}, "status": status}
    (excerpt,) = found([pod], "cart has restarted 6 times on shop/cart:2.0, last at 02:59:10.", '"reason":"OOMKilled"')
    assert [row.before.strip() for row in excerpt.rows if row.style == "mentioned"] == [
        "image: shop/cart:2.0",
        "restartCount: 6",
        "at: 2026-03-01T02:59:10Z",
    ]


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


@pytest.mark.parametrize("days_ago", [0, 400])
def test_a_log_is_counted_before_during_and_after_the_stretch_that_its_fact_gives(found, days_ago):
    start = START - days_ago * 86400
    lines = [
        LogLine(start + second + 0.5, "cart", "ERROR no stock" if second in (-200, 0, 20, 40) else "INFO served")
        for second in range(-300, 200, 10)
    ]
    (excerpt,) = found(Logs(lines), "cart logged it 3 times from 03:00:00; that had ended by 03:00:40.", "no stock")
    assert excerpt.tally.columns == [("Before", start), ("From", start), ("After", start + 40)]
    assert excerpt.tally.rows[0] == ["Lines of this pattern", "1", "3", "0"]
    assert excerpt.tally.rows[-1] == ["All lines", "30", "5", "15"]


def test_stack_traces_keep_their_first_line_and_their_exception(found):
    frames = "".join(f'  File "/srv/app/step{at}.py", line {at}, in run\n    step{at}()\n' for at in range(30))
    trace = "ERROR in app: Exception on /{0}\nTraceback (most recent call last):\n" + frames + "KeyError: '{0}'"
    lines = [LogLine(START + at, "web", trace.format(name)) for at, name in enumerate(["cart", "pay"])]
    (excerpt,) = found(Logs(lines), "web failed.", "KeyError: 'pay'")
    neighbour, quoted = excerpt.rows
    assert neighbour.before == "ERROR in app: Exception on /cart\n  ⋯\nKeyError: 'cart'"
    assert quoted.before.startswith("ERROR in app: Exception on /pay\n…") and quoted.marked == "KeyError: 'pay'"


def test_a_span_is_compared_with_the_medians_of_its_like_before_and_from_the_onset(found):
    spans = []
    for at, (second, gap) in enumerate([(-900, 0.01), (-800, 0.02), (-700, 0.03), (200, 2.0), (210, 4.0)]):
        spans += [
            Span(f"t{at}", "a", "", "web", "GET /", START + second, gap + 0.2),
            Span(f"t{at}", "b", "a", "web", "call", START + second, gap + 0.1),
            Span(f"t{at}", "c", "b", "cart", "read", START + second, 0.1),
        ]
    (excerpt,) = found(Spans(spans), "Calls became slow.", "trace=t4 span=b")
    assert excerpt.tally.rows == [["Gap in its call to cart", "4 s", "20 ms, of 3", "3 s, of 2"]]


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


def test_a_series_is_shown_with_its_own_part_of_a_batched_query(found):
    parts = {'a: "x"': 'label_replace(up, "n", "1", "", "") or down', "b": "rate(b[1m])"}
    query = " or ".join(_with_mark(part, mark) for mark, part in parts.items())
    table = SeriesTable(START + np.arange(20.0), [{"signal": mark} for mark in parts], np.ones((2, 20)))
    for labels, part in zip(table.labels, parts.values(), strict=True):
        assert found(table, "It rose.", label_text(labels), query=query)[0].query == part


def test_an_alert_that_ended_is_shaded_only_while_it_fired(found):
    values = np.where((np.arange(101) >= 20) & (np.arange(101) <= 50), 1.0, np.nan)
    table = SeriesTable(START + np.arange(101.0), [{"alertname": "Slow"}], np.array([values]))
    (excerpt,) = found(table, "Slow fired from 03:00:20 to 03:00:50.", "Slow")
    assert (excerpt.drawing.shaded, excerpt.drawing.grid[0].label) == ((20, 30), "0")
    assert (excerpt.table[0].held, excerpt.table[0].last) == ([(START + 20, START + 50)], "none")
