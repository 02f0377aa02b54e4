import gzip

import pytest

import rootcall
from rootcall.app.exporting import export_case
from rootcall.app.wiring import open_store
from tests.support.bundles import slow_payment
from tests.support.models import agree, call
from tests.support.reports import gist


def exported(report, path):
    store = open_store()
    export_case(store, store.case(report.case), path)
    return path


@pytest.mark.parametrize("name", ["folder", "case.zip", "case.tar.gz"])
@pytest.mark.slow
def test_an_export_replays_to_the_same_result_and_so_does_its_export(tmp_path, name):
    incident = slow_payment().traced(own="payment")
    incident.about = {"alert": {"component": "frontend", "metric": "latency_p95_ms"}}
    first = rootcall.investigate(bundle=incident.write(tmp_path / "b"))
    second = rootcall.investigate(bundle=exported(first, tmp_path / name))
    third = rootcall.investigate(bundle=exported(second, tmp_path / f"again-{name}"))
    assert first.diagnosis.component == "payment"
    assert gist(first) == gist(second) == gist(third)


def test_an_export_holds_no_secret_and_no_formula(tmp_path):
    incident = slow_payment().traced().set("=cmd()", "cpu", 1)
    incident.files["logs.jsonl"] += '{"time": 1772334001, "service": "cart", "message": "login password=planted1"}\n'
    first = rootcall.investigate("token=planted2", bundle=incident.write(tmp_path / "b"))
    folder = exported(first, tmp_path / "out")
    texts = {
        file.name: (gzip.decompress if file.suffix == ".gz" else bytes)(file.read_bytes()) for file in folder.iterdir()
    }
    assert b"login password=[redacted:" in texts["logs.jsonl.gz"]
    assert not any(b"planted" in text for text in texts.values())
    assert b",'=cmd()::cpu" in texts["metrics.csv.gz"]
    assert gist(rootcall.investigate(bundle=folder)) == gist(first)


def test_what_any_tool_answered_can_be_read_again_in_the_replay(bundle, scripted, tmp_path):
    def owner():
        return "the payments team"

    first = rootcall.investigate(bundle=bundle, tools=[owner], **scripted(call("owner"), agree).options)
    model = scripted(call("recorded_call"), call("recorded_call", id="e3"), agree)
    rootcall.investigate(bundle=exported(first, tmp_path / "out"), **model.options)
    assert "e3 ok: owner()" in model.seen[1].last
    assert "the payments team" in model.seen[2].last


def test_the_command_overwrites_nothing(cli, bundle):
    case = cli.json("investigate", "--bundle", bundle)["case"]
    assert cli("export", "last").stdout == f"rootcall-{case}\n"
    assert "already exists" in cli.error("export", case, bundle)
