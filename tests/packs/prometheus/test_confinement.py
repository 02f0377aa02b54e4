import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.app.intake import read_alert
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.steps import investigate
from rootcall.core.case_options import CaseOptions
from rootcall.packs.prometheus.confinement import confined
from rootcall.plugin import Caller

OURS = 'up{namespace="shop"}'


@pytest.mark.parametrize(
    "query",
    [
        OURS,
        '{"a.b", namespace="shop", channel="#ops"}',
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
        f"topk(scalar(secret), {OURS})",
        f"-max_over_time((secret)[5m:]) + {OURS}",
        f"range_median({OURS})",
        'up{namespace="shop", a=`\\`}',
        pytest.param("(" * 30_000 + OURS + ")" * 30_000, id="deep"),
        pytest.param("1+" * 30_000 + OURS, id="long"),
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


@pytest.mark.anyio
async def test_triage_that_is_confined_finds_the_cause_and_reads_nothing_next_door(history):
    for namespace, service, seconds in (("shop", "cart", 0.5), ("shop", "search", 0.02), ("bank", "vault", 2)):
        labels = {"namespace": namespace, "service": service}
        history.histogram("http_request_duration_seconds", 20, history.level(0.02, seconds), **labels)
    history.gauge("vault_keys", 7, namespace="bank")
    signal = read_alert(history.load().alert("Slow", "vault_keys > 1", namespace="shop"))
    terms = CaseOptions(caller=Caller(name="ana", role="operator", namespaces=["shop"]), namespace="shop")
    async with open_runtime(Options(packs={"prometheus": {"url": history.url}})) as runtime:
        case = runtime.open(signal, runtime.triage.window(signal, history.end), terms)
        report = await investigate(case)
    assert report.diagnosis.component == "cart"
    read = [line for one in case.ledger.values() if one.tool != "triage" for line in one.lines()]
    assert not [line for line in read if "vault" in line or "bank" in line]
