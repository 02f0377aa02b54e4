import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.servers import Alertmanager, fetch
from rootcall.app.intake import read_alert
from rootcall.cases.runtime import TriageSettings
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
        lambda one: [{"labels": {"namespace": "shop"}, "receiver": {"name": "team"}, "alerts": [one]}],
        lambda one: {"labels": {"namespace": "shop"}, "alerts": [one]},
        lambda one: [{"version": "4", "alerts": [one]}, {"labels": {}, "alerts": []}],
        lambda one: {"status": "success", "data": [one]},
        lambda one: {"status": "success", "data": {"alerts": [one | {"state": "firing"}]}},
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


@pytest.mark.parametrize(
    ("other", "mentioned"),
    [
        (alert("Watchdog", at="2026-02-01T00:00:00Z", severity="none"), False),
        (alert("InfoInhibitor", at="2026-03-01T02:59:00Z"), False),
        (alert("Muted", {"state": "suppressed"}, at="2026-03-01T05:00:00Z"), False),
        (alert("NotYet", at="2026-03-01T05:00:00Z") | {"state": "pending"}, False),
        (alert("Fine", at="2026-03-01T05:00:00Z") | {"state": "Normal (NoData)"}, False),
        (alert("Throttled", at="2026-03-01T05:00:00Z", severity="info"), True),
        (alert("CertificateExpiring", at="2026-02-28T21:00:00Z", severity="critical"), True),
        (alert("WrongClock", at="2206-03-01T03:00:00Z"), True),
    ],
    ids=lambda value: value["labels"]["alertname"] if isinstance(value, dict) else "",
)
def test_a_saved_list_is_about_the_latest_alert_that_matters(other, mentioned):
    signal = signal_of([other, alert()], "x")
    assert (signal.title, int(signal.time), signal.count, signal.namespace) == ("HighLatency", START, 1, "shop")
    note = f"1 other firing alert: {other['labels']['alertname']}"
    assert signal.annotations.get("not_investigated") == (note if mentioned else None)
    assert signal_of([other], "x").title == other["labels"]["alertname"]


@pytest.mark.parametrize("group", [{"blocks": [{"alerts": [alert()]}]}, {"alerts": 3}, {"alerts": []}])
def test_a_group_is_never_read_as_an_alert(group):
    with pytest.raises(InputError, match=r"has no list of 'alerts'|holds 0 alerts"):
        signal_of([{"labels": {"namespace": "shop"}} | group], "x")


def test_the_command_names_the_alerts_that_it_left_out_and_can_investigate_each(cli, tmp_path, bundle):
    earlier = "2026-02-28T21:00:00Z"
    saved = [alert(service="frontend"), alert(at=earlier, service="search"), alert("DiskFull", at=earlier)]
    (path := tmp_path / "alerts.json").write_text(json.dumps([*saved, alert("Watchdog")]))
    command = ("investigate", "--alert", path, "--bundle", bundle)
    assert "2 other firing alerts: DiskFull and HighLatency; add --each" in cli(*command).stderr
    signals = [report["signal"] for report in cli.json(*command, "--each")["items"]]
    assert sorted((signal["title"], signal["time"][:13]) for signal in signals) == [
        ("DiskFull", "2026-02-28T21"),
        ("HighLatency", "2026-02-28T21"),
        ("HighLatency", "2026-03-01T03"),
    ]
    assert "give that too" in cli.error("investigate", "--each", "--bundle", bundle)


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
