import gzip
from dataclasses import fields, replace

import pytest

import rootcall
from rootcall.app.exporting import export_case
from rootcall.app.wiring import open_store
from rootcall.cases import gathering
from rootcall.gateway import StoredLedger
from rootcall.packs.bundle.incident import Export, RuleSeries
from rootcall.plugin import AlertSeries, Telemetry
from tests.support.bundles import START, slow_payment
from tests.support.models import agree, call
from tests.support.reports import gist

pytestmark = pytest.mark.slow


def exported(report, path):
    store = open_store()
    export_case(store, store.case(report.case), path)
    return path


@pytest.mark.parametrize("name", ["folder", "case.zip", "case.tar.gz"])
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


PLUGIN = """
from rootcall.plugin import *

def load(settings):
    def pool_series():
        "Series."
        import numpy
        labels, values = [{"__name__": "busy"}, {"__name__": "busy", "day": "1"}], numpy.ones((2, 60)) * [[1], [2]]
        return Result(SeriesTable(START + numpy.arange(-300.0, 300, 10), labels, values))

    def pool_logs():
        "Logs."
        return Result(Logs([LogLine(START, "api", "calling db:5432")]))

    async def feed(scope, read):
        series, logs = await read("pool_series"), await read("pool_logs")
        api, db = Subject(kind="Service", name="api"), Subject(kind="Database", cluster="eu", name="db")
        cited = Citation(evidence=logs.id, quote="calling db:5432")
        full = Fact(text="Full.", citations=[cited])
        seen = {"role": Role.CONDITION, "inferred": True, "since": START, "until": START + 200, "cause": "capacity"}
        return Telemetry(
            metrics=(Metric(series.id, 0, "db", "busy", Kind.CONNECTIONS, part="instance db-1"),),
            earlier_days=(Metric(series.id, 1, "db", "busy", Kind.CONNECTIONS, part="instance db-1"),),
            logs=(logs.id,),
            entities=(Entity(subject=db, aliases=("db:5432",), technology="postgres", checked=True),),
            relations=(Edge(source=api, relation=Relation.CALLS, target=db, evidence=cited),),
            findings=(Finding(subject=db, severity="critical", observation=full, **seen),),
        )

    return Pack(name="pool", tools=[tool(pool_series), tool(pool_logs)], feed=feed)
"""


def inputs_of(report):
    store = open_store()
    return gathering.inputs_of(
        store.state(report.case, gathering.STATE), report.signal, StoredLedger(store, report.case).load()
    )


@pytest.fixture
def mapped(tmp_path):
    """A case whose source gave entities, relations, a part and a finding that cites a log."""
    (tmp_path / "pool.py").write_text(f"START = {START}" + PLUGIN)
    return rootcall.investigate(start=START, end=START + 300, config={"plugins": [tmp_path / "pool.py"]})


def test_an_export_keeps_the_map_and_what_it_cites(mapped, tmp_path):
    replayed = rootcall.investigate(bundle=exported(mapped, tmp_path / "out"))
    first, second = inputs_of(mapped).telemetry, inputs_of(replayed).telemetry
    assert second.entities == first.entities != ()
    assert [replace(metric, evidence="") for metric in second.metrics] == [replace(first.metrics[0], evidence="")]
    (edge,), (finding,) = second.relations, second.findings
    assert (edge.target, edge.evidence.evidence) == (first.relations[0].target, second.logs[0])
    assert finding.model_dump(exclude={"observation"}) == first.findings[0].model_dump(exclude={"observation"})
    assert finding.observation.citations == (edge.evidence,)
    (earlier,) = second.earlier_days
    assert inputs_of(replayed).table(earlier.evidence).values[earlier.row].tolist() == [2] * 60
    assert gist(replayed) == gist(mapped)


def test_an_end_takes_an_exports_findings_back_to_that_time(mapped, tmp_path):
    path = exported(mapped, tmp_path / "out")
    (finding,) = inputs_of(rootcall.investigate(bundle=path, end=START + 100)).telemetry.findings
    assert finding.until is None
    assert not inputs_of(rootcall.investigate(bundle=path, start=START - 200, end=START - 100)).telemetry.findings


def test_every_field_of_telemetry_has_a_place_in_an_export():
    in_files = {"metrics", "logs", "spans", "baseline_logs", "baseline_spans", "edges"}
    only_for_fixes = {"thresholds"}  # which a replay never applies
    assert {field.name for field in fields(Telemetry)} - in_files - only_for_fixes <= set(Export.model_fields)
    assert {field.name for field in fields(AlertSeries)} - {"metric"} <= set(RuleSeries.model_fields)


def test_the_command_overwrites_nothing(cli, bundle):
    case = cli.json("investigate", "--bundle", bundle)["case"]
    assert cli("export", "last").stdout == f"rootcall-{case}\n"
    assert "already exists" in cli.error("export", case, bundle)
