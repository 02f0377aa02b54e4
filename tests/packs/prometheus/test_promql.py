import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.packs.prometheus.api import table_of
from rootcall.packs.prometheus.promql import Condition, condition_of, literals, metric_names, quoted, tokens


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('a{b=">and"} > 5', ('a{b=">and"}', ">", 5)),
        ("0.9 <= (a / b)", ("(a / b)", ">=", 0.9)),
        ("((a < 2 * 3600) and b) or c", ("a", "<", 7200)),
        ("(a > 1) * on (pod) group_left (node) info", ("a", ">", 1)),
        ("a != b # it's > 3", ("a", "!=", None)),
        ("absent(up == 1)", ("absent(up == 1)", None, None)),
        ("a > 9^9^9", ("a", ">", None)),
    ],
)
def test_a_rule_is_split_into_measure_and_threshold(rule, expected):
    assert condition_of(rule) == Condition(*expected)


def test_metric_names_are_told_from_labels_and_functions():
    query = 'sum by (le, job) (rate(a_total{x="y"}[5m] offset 1h)) / on (job) group_left (z) job:b:rate5m'
    assert metric_names(query) == ["a_total", "job:b:rate5m"]


@given(st.text("ab(){}[]\"'\\<>=!1.e* #\n", max_size=40))
def test_any_text_gives_a_measure_that_is_part_of_it(rule):
    assert condition_of(rule).measure in rule
    assert all(name in rule for name in metric_names(rule))
    assert all(isinstance(text, str) for text in literals(rule))


@given(st.text())
def test_a_quoted_value_is_one_token(text):
    assert [token.kind for token in tokens(quoted(text))] == ["string"]


def test_a_series_may_hold_native_histograms_in_place_of_values():
    result = [
        {"metric": {}, "histograms": [[2, {"count": "7"}]]},
        {"metric": {"a": "b"}, "values": [[1, "NaN"], [2, "3"]]},
    ]
    table = table_of({"resultType": "matrix", "result": result}, np.array([1.0, 2.0]))
    assert [one["values"] for one in table.plain()["series"]] == [[None, 7], [None, 3]]
