"""Where a case's window lies, and what it is about, for each way of asking."""

import json
import time

import pytest

import rootcall
from lab.manifests import deployment, manifest
from rootcall.core.times import iso
from tests.packs.kubernetes import recorded
from tests.support.bundles import START, Incident, slow_payment

pytestmark = pytest.mark.slow

HOUR = 3600


def alert_on(service, fired=START + 120):
    return {"alerts": [{"labels": {"alertname": "Slow", "service": service}, "startsAt": iso(fired)}]}


def write_log(path, failing_from=None):
    """Writes half an hour of lines, the last of them ten minutes after `START`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [
        f"{iso(moment)} ERROR cannot write the journal: no space left on device"
        if failing_from and moment >= failing_from
        else f"{iso(moment)} INFO entry {moment % 977} posted"
        for moment in range(START - 1200, START + 601, 5)
    ]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize(
    ("asked", "window"),
    [
        ({"start": START, "end": START + 60}, (START - HOUR, START + 60)),
        ({"start": START, "end": START + 5 * HOUR}, (START - HOUR, START + 5 * HOUR)),
        ({"end": iso(START)}, (START - HOUR, START)),
        ({"alert": alert_on("cart", START), "end": START + 30}, (START - HOUR, START + 30)),
    ],
)
def test_an_end_closes_the_window_and_the_lookback_stays(asked, window):
    report = rootcall.investigate("cart is slow", **asked)
    assert (report.window.start, report.window.end) == window


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"start": START, "end": START - 1}, "must be after the start"),
        ({"alert": alert_on("cart", START), "end": START - 1}, "before the alert, which fired at 2026-03-01T03:00:00Z"),
        ({"end": "2999-01-01"}, "the end, 2999-01-01T00:00:00Z, is in the future"),
        ({"end": "teatime"}, "'teatime' is not a time"),
        ({"logs": "missing.log"}, "no log file at missing.log"),
        ({"logs": ["*.nothing"]}, r"no log file at \*.nothing"),
        ({"logs": [""]}, "an empty one"),
    ],
)
def test_a_bad_end_or_log_path_is_refused_with_its_cause(asked, cause):
    with pytest.raises(rootcall.InputError, match=cause):
        rootcall.investigate("cart is slow", **asked)


def test_what_a_bundle_holds_after_the_end_is_left_out(tmp_path):
    incident = slow_payment().traced(own="payment", error="payment")
    incident.about = {}
    bundle = incident.write(tmp_path / "b")
    assert rootcall.investigate(bundle=bundle).diagnosis.component == "payment"
    before = rootcall.investigate(bundle=bundle, end=START - 10)
    assert (before.diagnosis.outcome, before.window.end) == ("no_incident", START - 10)
    assert rootcall.investigate(bundle=bundle, end="now-1m").window.end == incident.times[-1] - 60
    with pytest.raises(rootcall.InputError, match="before the data"):
        rootcall.investigate(bundle=bundle, end=START - HOUR)


@pytest.mark.parametrize("given", ["old [1]/eu/ledger.log", "old [1]", "*/**/*.log"])
def test_logs_alone_are_read_over_their_own_time(tmp_path, given):
    write_log(tmp_path / "old [1]/eu/ledger.log", failing_from=START)
    report = rootcall.investigate(logs=[given])
    assert (report.window.start, report.window.end) == (START - 1200, START + 600)
    assert report.diagnosis.component == "ledger"


def test_a_time_that_is_given_beats_the_logs_own(tmp_path):
    log = write_log(tmp_path / "ledger.log", failing_from=START)
    before = rootcall.investigate(logs=log, end=START - 5)
    assert (before.window.start, before.window.end, before.diagnosis.component) == (START - 1200, START - 5, None)
    assert rootcall.investigate(logs=log, start=START).window.start == START - HOUR


def test_beside_a_live_source_logs_do_not_move_the_window(tmp_path, serve):
    down = serve(lambda request: (400, b""))
    report = rootcall.investigate(logs=write_log(tmp_path / "ledger.log"), prometheus=down.url)
    assert report.window.end == pytest.approx(time.time(), abs=600)


def test_logs_add_to_the_configured_ones_but_a_replay_reads_only_those_given(tmp_path):
    config = {"packs": {"files": {"logs": str(write_log(tmp_path / "ledger.log", failing_from=START))}}}
    quiet = write_log(tmp_path / "cart.log")
    assert rootcall.investigate(logs=quiet, config=config).diagnosis.component == "ledger"
    calm = Incident().write(tmp_path / "b")
    assert rootcall.investigate(bundle=calm, logs=quiet, config=config).diagnosis.outcome == "no_incident"


def test_logs_are_read_beside_a_bundle(tmp_path):
    log = write_log(tmp_path / "payment.log", failing_from=START)
    bundle = Incident().failing("payment", "checkout", "frontend").write(tmp_path / "b")
    diagnosis = rootcall.investigate(bundle=bundle, logs=log).diagnosis
    assert diagnosis.component == "payment"
    assert any("no space left" in fact.text for fact in diagnosis.facts)


def test_logs_beside_a_dump_are_read_although_its_objects_last_changed_long_before(tmp_path):
    old = manifest("ConfigMap", "settings", {"namespace": "shop", "creationTimestamp": iso(START - 48 * HOUR)})
    (tmp_path / "dump.json").write_text(json.dumps({"kind": "List", "items": [old]}))
    report = rootcall.investigate(bundle="dump.json", logs=write_log(tmp_path / "ledger.log", failing_from=START))
    assert (report.window.end, report.diagnosis.component) == (START + 600, "ledger")


def test_an_end_leaves_out_pods_later_lines_and_says_that_objects_have_no_past():
    lines = ["FATAL environment variable BUCKET_NAME is not set"]
    bundle = recorded.bundle_of(recorded.run(deployment("importer"), recorded.crashing()), {"importer": lines})
    with (bundle / "logs.jsonl").open("a") as file:
        print("\n" + json.dumps({"time": recorded.NOW - 300, "service": "importer", "message": "INFO up"}), file=file)
    assert "BUCKET_NAME" in recorded.said(rootcall.investigate(bundle=bundle))
    earlier = rootcall.investigate(bundle=bundle, end="now-1m")
    assert "BUCKET_NAME" not in recorded.said(earlier)
    assert any("after the window's end" in spot for spot in earlier.diagnosis.blind_spots)


def test_a_bundles_title_is_the_question_unless_another_is_asked(tmp_path):
    incident = slow_payment()
    incident.about["title"] = "Why is checkout slow?"
    bundle = incident.write(tmp_path / "b")
    own, other = rootcall.investigate(bundle=bundle).signal, rootcall.investigate("And cart?", bundle=bundle).signal
    assert (own.kind, own.title, own.text) == ("question", "Why is checkout slow?", "Why is checkout slow?")
    assert (other.kind, other.title, other.text) == ("question", "And cart?", "And cart?")


def test_an_alert_beside_a_bundle_replaces_the_bundles_own(tmp_path):
    incident = Incident().slow("catalog").slow("payment", "checkout")
    incident.about["alert"] = {"component": "catalog", "metric": "latency_p95_ms"}
    bundle = incident.write(tmp_path / "b")
    assert rootcall.investigate(bundle=bundle).diagnosis.component == "catalog"
    assert rootcall.investigate(bundle=bundle, alert=alert_on("checkout")).diagnosis.component == "payment"


def test_the_command_takes_an_end_and_several_logs(cli, tmp_path):
    write_log(tmp_path / "a/ledger.log", failing_from=START)
    write_log(tmp_path / "cart.log")
    report = cli.json("investigate", "--logs", "a", "--logs", "cart.log", "--end", iso(START + 300))
    assert (report["diagnosis"]["component"], report["window"]["end"]) == ("ledger", iso(START + 300))
    (tmp_path / "alert.json").write_text(json.dumps(alert_on("cart")))
    assert "before the alert" in cli.error("investigate", "--alert", "alert.json", "--end", iso(START))
