import gzip
import io
import json
import random
from pathlib import Path

import pytest

from rootcall.core.errors import InputError
from rootcall.packs.bundle import read_bundle
from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import FORMATS, answer
from tests.support.served import webhook


def read(name, data):
    return read_bundle((name, io.BytesIO(data if isinstance(data, bytes) else data.encode())))


def held(bundle):
    objects = [resource.raw for resource in bundle.kubernetes.resources()] if bundle.kubernetes else None
    return (
        bundle.metrics and bundle.metrics.plain(),
        {name: table.rows for name, table in bundle.records.items()},
        objects,
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_its_answer_and_is_listed(investigate, kind):
    write, name, read_as, expected = FORMATS[kind]
    report = investigate({name: write()})
    assert answer(report) == expected
    assert [(file.name, file.read_as) for file in report.files] == [(name, read_as)]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_reads_the_same_however_it_was_saved(kind):
    write, name, *_ = FORMATS[kind]
    text = write(12)
    windows = text.replace("\n", "\r\n")
    for data in (windows.encode("utf-8-sig"), windows.encode("utf-16"), gzip.compress(text.encode()), f"\n{text}\n\n"):
        if kind != "kubectl get":  # its ages are counted from the clock
            assert held(read(name, data)) == held(read(name, text))
        assert read(name, data).files == read(name, text).files


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["data", "x.yaml", "metrics.csv", "k8s.json"])
def test_a_format_is_known_by_its_content_and_not_its_name(kind, name):
    write, _, read_as, _ = FORMATS[kind]
    if read_as != "log" or name in ("data", "x.yaml"):
        assert read(name, write(12)).files[0].read_as == read_as
    else:
        with pytest.raises(InputError, match=name):
            read(name, write(12))


DAMAGE = [
    b"",
    b'"',
    b",",
    b"\n",
    b"\0",
    b"\xff",
    b"e999",
    b"-",
    b"{",
    b"[]",
    b"null",
    b":",
    b"  ",
    b"/",
    b"9" * 30,
    b"\\ud83d",
]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_file_is_read_or_refused_in_one_line(kind, rounds=60):
    write, name, *_ = FORMATS[kind]
    chance, clean, outcomes = random.Random(kind), write(3).encode(), set()
    for _ in range(rounds):
        data = bytearray(clean)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data) or 1)
            data[at : at + chance.choice([0, 1, 3, 12, 400])] = chance.choice(DAMAGE)
        try:
            outcomes.add(read(name, bytes(data)).window.end > 0)
        except InputError as error:
            assert name in str(error)
            assert "YAML" not in str(error)
    assert True in outcomes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "x is empty"),
        (b"\x89PNG\r\n\x1a\n", "is an image"),
        (bytes(range(256)), "is binary data"),
        (b"\x28\xb5\x2f\xfd....", "zstd"),
        (gzip.compress(saved.log().encode())[:-30], "damaged or incomplete gzip"),
        ("We saw it after lunch: the site was slow.\n- ask Ana", "text in no known format"),
        ("<!DOCTYPE html><title>Sign in</title>", "a web page"),
        ("# HELP up Whether it is up\nup 1", "one scrape of /metrics"),
        ("No resources found in shop namespace.\n", "only kubectl's message: No resources found"),
        ('Error from server (Forbidden): pods is forbidden: User "ana" cannot list', "pods is forbidden"),
        ('{"name": "shop", "version": "1.0"}', "JSON in no known format"),
        ('[{"time": 1772334000, "value": 3}, {"time": 1772334030, "value": 4}]', "JSON in no known format"),
        ('{"status": "error", "errorType": "bad_data", "error": "parse error"}', "an error from Prometheus: parse"),
        (saved.reply([]), "matched no series"),
        ('{"data": [], "total": 0, "errors": null}', "found no traces"),
        (saved.jaeger()[:-99], "not valid JSON: it is cut short"),
        (saved.warned_dump()[:-99], "not valid JSON: it is cut short"),
        (saved.panel().partition("\n")[2], "no header row"),
        (saved.panel().replace("30.6 ms", "fast"), "line 3: 'fast' in column ledger is not a number"),
        ("apiVersion: v1\nkind: Config\nusers: []", "YAML, but not a cluster's objects"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_for_what_it_is(content, cause):
    with pytest.raises(InputError, match=cause):
        read("x", content)


@pytest.mark.parametrize(
    "content",
    [
        saved.log(1).replace("ERROR", "INFO").replace("no space left on device", "done"),
        "INFO starting\nINFO ready\n" * 40,
        saved.panel(3, cell=lambda _: "30 ms"),
        saved.range_reply(1),
        saved.jaeger(1),
        saved.described_pod(state=saved.RUNNING, event=""),
        saved.panel(cell=lambda _: "7"),
    ],
    ids=["a line", "no times", "three rows", "an instant", "a trace", "a healthy pod", "no meaning"],
)
def test_too_little_is_inconclusive(investigate, content):
    report = investigate({"x": content})
    assert answer(report) == "inconclusive"
    assert "The files hold only" in " ".join(report.diagnosis.blind_spots)


def test_a_quiet_log_is_no_incident_unless_another_file_was_lost(investigate):
    quiet = {"web.log": saved.log(line=lambda time, *_: f"{saved.written(time)} INFO served")}
    assert answer(investigate(quiet | {"shot.png": b"\x89PNG"})) == "no_incident"
    report = investigate(quiet | {"traces.json": saved.jaeger()[:-99]})
    assert answer(report) == "inconclusive"
    assert "traces.json is not valid JSON" in report.diagnosis.summary


def test_an_export_that_was_still_being_written_keeps_its_whole_lines():
    bundle = read("otlp.json", saved.otlp(5)[:-40])
    assert (len(bundle.records["traces.csv"]), bundle.partial) == (8, True)


def test_an_alert_among_the_files_says_what_the_case_is_about(investigate):
    alert = json.dumps(webhook("LedgerSlow", began=START + 120, service="ledger"))
    report = investigate({"payload": alert, "ledger.log": saved.log()})
    assert (report.signal.title, report.signal.time) == ("LedgerSlow", START + 120)


def test_files_in_different_zones_are_pointed_out(investigate):
    report = investigate({"ledger.log": saved.log(), "panel.csv": saved.panel().replace(" 0", " 1")})
    assert "before panel.csv begins. A time with no zone is read as UTC." in " ".join(report.diagnosis.blind_spots)


def test_secrets_reach_neither_the_evidence_nor_the_list_of_files(investigate):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    files = {
        "pod.txt": saved.described_pod(API_KEY="quince-4Zr8-harvest"),
        "cart.log": saved.log().replace("write", f"Authorization: Bearer {token} write"),
        "refused.json": json.dumps({"kind": "Status", "message": f"token {token} has expired"}),
    }
    report = investigate(files).model_dump_json()
    assert "has expired" in report
    assert token not in report
    assert "quince" not in report


def test_files_alone_are_short_for_investigate(cli):
    Path("ledger.log").write_text(saved.log())
    Path("panel").write_text(saved.panel())
    report = cli.json("ledger.log", "--start", "now-10m", "panel", "-", "why so slow?", stdin=saved.jaeger())
    assert [file["name"] for file in report["files"]] == ["ledger.log", "panel", "standard input"]
    assert (report["diagnosis"]["component"], report["signal"]["text"]) == ("ledger", "why so slow?")
    assert cli("--json", "--start", "now-10m", "ledger.log").stdout.startswith("{")
    assert [file["name"] for file in cli.json("investigate", "ledger.log")["files"]] == ["ledger.log"]
    assert "No such option" in cli("--jsno", "ledger.log", code=2).stderr
    assert "no bundle at leger.log" in cli.error("leger.log")
    assert "No such command" in cli("investigat", code=2).stderr


def test_files_that_were_given_one_by_one_name_the_case_and_do_not_steer_it(investigate, tmp_path):
    report = investigate(
        {
            "secret/web latency.csv": saved.PANEL,
            "secret/web.log": saved.log(30, lambda t, *_: f"{saved.written(t)} INFO up"),
        }
    )
    assert (report.signal.title, answer(report)) == ("web latency.csv and web.log", ("ledger", "delay"))
    assert investigate(tmp_path / "secret").signal.title == "Recorded incident"
