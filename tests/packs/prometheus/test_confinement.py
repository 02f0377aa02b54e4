import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.packs.prometheus.confinement import confined

OURS = 'up{namespace="shop"}'


@pytest.mark.parametrize(
    "query",
    [
        OURS,
        "{namespace='shop', job=~\"a|b\"}",
        f"sum by (pod) (rate({OURS}[5m:30s] offset 1h)) > bool 0",
        f"sum({OURS}) without (le) / on (pod) group_left (node) {OURS} or vector(0)",
        f'label_replace({OURS}, "a", "secret{{}}", "b", "(.*)")',
    ],
)
def test_a_query_whose_every_selector_names_the_namespace_is_confined(query):
    assert confined(query, ["shop"])


@pytest.mark.parametrize(
    "query",
    [
        "up",
        'up{namespace="bank"}',
        'up{namespace=~"shop|bank"}',
        'up{namespace!="shop"}',
        'up{exported_namespace="shop"}',
        "up{job='namespace=\"shop\"'}",
        'up{namespace="shop" or job="bank"}',
        'up{namespace="shop", a="b" or job="bank"}',
        f"{OURS} or secret",
        f"{OURS} or offset",
        f"{OURS} # \r or secret",
        f"sum by (a) (secret) + {OURS}",
        f"{OURS} * on (a) group_left secret",
        f"info({OURS})",
        f"WITH (x = {OURS}) x",
        f"{OURS} or sécret",
        'up{namespace="shop"',
    ],
)
def test_one_that_might_read_more_is_not(query):
    assert not confined(query, ["shop"])


@given(
    st.lists(
        st.sampled_from([OURS, "sum", "by", "(", ")", "or", "+", "[5m]", "on", ",", '"x"', "1", "bool", ">"]),
        max_size=6,
    )
)
def test_nothing_before_a_bare_metric_hides_it(parts):
    assert not confined(" ".join([*parts, "+ secret"]), ["shop"])
