import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.servers import Alertmanager, fetch
from rootcall.app.intake import read_alert
from rootcall.cases.desk import TriageSettings
from rootcall.core.errors import InputError
from rootcall.packs.alertmanager import signal_of
from tests.conftest import require
from tests.support.bundles import START


def alert(name="HighLatency", status="firing", at="2026-03-01T04:00:00.123456789+01:00", **labels):
    return {
        "status": status,
        "labels": {"alertname": name, "namespace": "shop", **labels},
        "annotations": {"summary": "Slow."},
        "startsAt": at,
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prom/graph?g0.expr=latency%7Bjob%3D%22a%22%7D+%3E+1&g0.tab=1",
    }


@pytest.mark.parametrize(
    "wrap",
    [
        lambda one: {"version": "4", "alerts": [one]},
        lambda one: {"version": "1", "orgId": 1, "alerts": [one | {"values": {"A": 2}}]},
        lambda one: [one | {"status": {"state": "active"}}],
        lambda one: one,
        lambda one: {"ALERTS": [{key.upper(): value for key, value in one.items()}]},
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_usual_shape_gives_the_same_signal(tmp_path, wrap, encoding):
    (tmp_path / "a.json").write_text(
        json.dumps(wrap(alert(pod="cart-7d9f8b6c5-x2k4q")), indent=1), encoding, newline="\r\n"
    )
    signal = read_alert(tmp_path / "a.json")
    assert (signal.title, signal.text, signal.expression) == ("HighLatency", "Slow.", 'latency{job="a"} > 1')
    assert (int(signal.time), signal.subject.name, signal.subject.namespace) == (START, "cart", "shop")


def test_a_group_is_one_signal_that_counts_what_the_sender_left_out():
    members = [alert(pod=f"web-{n}") for n in range(50)] + [alert(pod="old-1", status="resolved")]
    signal = signal_of({"alerts": members, "truncatedAlerts": 150}, "x")
    assert (signal.count, signal.labels) == (200, {"alertname": "HighLatency", "namespace": "shop"})


def test_a_broken_grafana_rule_is_named_for_the_rule():
    assert signal_of(alert("DatasourceNoData", rulename="Latency"), "x").title == "DatasourceNoData in Latency"


def test_the_window_is_anchored_on_the_alert_and_not_on_now():
    signal = signal_of(alert(at="2026-03-01T03:00:00Z"), "x")
    assert str(TriageSettings().window(signal, START + 6 * 3600)) == "2026-03-01T02:00:00Z to 03:15:00Z"
    assert TriageSettings().window(signal, START + 60).end == START + 60


KEYS = st.sampled_from(
    ["alerts", "labels", "annotations", "startsAt", "status", "generatorURL", "truncatedAlerts", "data"]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, max_size=2), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_json_is_a_signal_or_a_clear_error(outer, inner):
    try:
        assert signal_of({"alerts": [alert() | inner]} | outer, "the file").count >= 1
    except InputError as error:
        assert str(error).startswith("the file")


@pytest.mark.servers
def test_a_batch_works_through_what_a_real_alertmanager_holds(cli, tmp_path, stack):
    require("prometheus-alertmanager", "alertmanager")
    server = Alertmanager(tmp_path / "alertmanager")
    stack.callback(server.stop)

    def post(path, body):
        fetch(f"{server.url}/api/v2/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})

    firing = [
        ("A", "page", "1"),
        ("A", "page", "2"),
        ("B", "ticket", "1"),
        ("Muted", "page", "1"),
        ("Watchdog", "page", "1"),
    ]
    post("alerts", [{"labels": {"alertname": name, "severity": level, "n": n}} for name, level, n in firing])
    silence = {
        "startsAt": "2020-01-01T00:00:00Z",
        "endsAt": "2200-01-01T00:00:00Z",
        "createdBy": "test",
        "comment": "x",
    }
    post("silences", silence | {"matchers": [{"name": "alertname", "value": "Muted", "isRegex": False}]})

    def worked(*filters):
        reports = cli.json("investigate", "--alertmanager", server.url, *filters)["items"]
        return sorted((report["signal"]["title"], report["signal"]["count"]) for report in reports)

    assert worked() == [("A", 2), ("B", 1)]
    assert worked("--label", "severity=page") == [("A", 2)]
    assert "Nothing is firing" in cli("investigate", "--alertmanager", server.url, "--label", 'severity=~"no.*"').stdout
    assert "answered 400" in cli.error("investigate", "--alertmanager", server.url, "--label", "{{", code=1)
