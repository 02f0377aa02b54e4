import csv
import gzip
import io
import json
import random
import shutil
import tarfile
import time
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rootcall
from rootcall.core.errors import InputError
from rootcall.packs.bundle import folder, metrics_csv, read_bundle
from rootcall.packs.bundle.metrics_csv import read_metrics
from rootcall.packs.bundle.records import read_logs, read_spans
from tests.support.bundles import START, Incident, slow_payment

HEADER = ["time", "cart::latency", "café::memory"]
ROWS = [[START + 13 * 86400 + 60 * n, 0.25 * n, 1234567.5 + n] for n in range(6)]


def saved(rows=ROWS, *, header=HEADER, sep=",", end="\n", when=str, number=str, quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    cells = [[when(row[0]), *map(number, row[1:])] for row in rows]
    csv.writer(text, delimiter=sep, lineterminator=end, quoting=quoting).writerows([header, *cells])
    return text.getvalue()


def dated(form, offset=0):
    return saved(when=lambda moment: time.strftime(form, time.gmtime(moment + offset)))


def comma(value):
    return str(value).replace(".", ",")


AS_SAVED = {
    "semicolons": saved(sep=";"),
    "tabs": saved(sep="\t"),
    "decimal commas": saved(sep=";", number=comma),
    "quoted decimal commas": saved(number=comma),
    "thousands": saved(number=lambda value: f"{value:,}"),
    "european thousands": saved(sep=";", number=lambda value: f"{value:,}".translate(str.maketrans(",.", ".,"))),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "windows": "\ufeff" + saved(end="\r\n"),
    "old mac": saved(end="\r"),
    "title": "sep=,\nExported, March 2026\n\n" + saved() + "\n,,\n",
    "spaces": saved().replace(",", " , "),
    "trailing separator": saved(end=",\n"),
    "remarks": saved(header=[*HEADER, "Remarks"], end=",fine\n"),
    "heading case": saved(header=["Time", *HEADER[1:]]),
    "unsorted and repeated": saved(ROWS[::-1] + ROWS[:2]) + saved(ROWS[:1]),
    "milliseconds": saved(when=lambda moment: moment * 1000),
    "spreadsheet days": saved(when=lambda moment: moment / 86400 + 25569),
    "rfc 3339": dated("%Y-%m-%dT%H:%M:%S+02:00", 7200),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "dotted": dated("%d.%m.%Y %H:%M:%S"),
    "named month": dated("%a, %d %b %Y %H:%M:%S GMT"),
}


@pytest.mark.parametrize(
    "data",
    [*(text.encode() for text in AS_SAVED.values()), saved().encode("utf-16"), saved().encode("cp1252")],
    ids=[*AS_SAVED, "utf-16", "cp1252"],
)
def test_metrics_as_people_save_them_read_like_the_clean_file(data):
    table = read_metrics(data)
    assert [labels["__name__"] for labels in table.labels] == HEADER[1:]
    assert np.vstack([table.times, table.values]).T.tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("time,a::b\n", "no rows"),
        ("time,a::b,latency\n1,2,3", "'latency' is not named component::metric"),
        ("time,a::b,a::b\n1,2,3", "two columns named 'a::b'"),
        ("time,a::b\n1,2\n2,fast", "line 3: 'fast' in column a::b is not a number"),
        ("time,a::b\n1,2\n2,true", "line 3: 'true' in column a::b is not a number"),
        ("time,a::b\n1,2 ms\n2,3 MiB", "line 3: '3 MiB' in column a::b cannot be converted to s"),
        ("time,a::b,web\n1,2,3 ms", "'web' is not named component::metric"),
        ("time,a::b\n1,2\nTotal,2", "line 3: 'Total' is not a time"),
        ("time,a::b\n1,2,5", "line 2: 3 cells under a header of 2"),
        ("time,a::b\n1,2\n1,3", "lines 2 and 3 give different values"),
        ("time,a::b\n03/04/2026 10:00,2", "could be day/month or month/day"),
        ('time,a::b\n1,"1,234"', "could mark decimals or thousands"),
    ],
)
def test_what_cannot_be_read_safely_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read_metrics(text.encode())


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["912 ms", "1.20 s", "250 µs", "2 mins"], [0.912, 1.2, 0.00025, 120], "s"),
        (["900 MiB", "1.5 GiB", "2 kB", "0 B"], [900 * 2**20, 1.5 * 2**30, 2000, 0], "bytes"),
        (["0.10%", "24 %", "No data"], [0.1, 24, np.nan], "percent"),
        (["310 req/s", "1.20K req/s", "120 ops/m"], [310, 1200, 2], "per_second"),
        (["8 Mb/s", "1 KiB/s"], [1e6, 1024], "bytes/s"),
        (["999", "1.5 K", "2 Mil"], [999, 1500, 2e6], None),
        (['"0,5 s"', '"1.200,5 ms"'], [0.5, 1.2005], "s"),
    ],
)
def test_a_unit_that_changes_with_the_size_is_converted(cells, values, unit):
    table = read_metrics("\n".join(["time,a::b", *(f"{n},{cell}" for n, cell in enumerate(cells))]).encode())
    np.testing.assert_allclose(table.values[0], values)
    assert table.labels[0].get("unit") == unit


@given(
    st.lists(
        st.lists(st.floats(-1e30, 1e30) | st.sampled_from(["", "nan", 7, ".5"]), min_size=3, max_size=3),
        min_size=1,
        max_size=40,
    )
)
def test_bare_numbers_read_as_quoted_ones_do(rows):
    rows, header = [[START + n, *row] for n, row in enumerate(rows)], ["time", "a::x", "a::y", "a::z"]
    bare, quoted = (
        read_metrics(saved(rows, header=header, quoting=how).encode()) for how in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    np.testing.assert_array_equal(bare.values, quoted.values)


def test_gaps_have_many_spellings():
    assert np.isnan(read_metrics(b"time,a::b\n1,\n2,NaN\n3,N/A\n4,-\n5,null\n6,inf").values).all()


@given(
    st.lists(st.floats(-1e15, 1e15) | st.just(float("nan")), min_size=2, max_size=8),
    st.sampled_from([(",", str), ("\t", str), (";", comma), ("|", str)]),
    st.randoms(use_true_random=False),
)
def test_any_numbers_come_back_in_order(values, style, shuffler):
    rows = [[START + n, value, 0.5] for n, value in enumerate(values)]
    table = read_metrics(saved(shuffler.sample(rows, len(rows)), sep=style[0], number=style[1]).encode())
    np.testing.assert_array_equal(table.values[0], values)


SPANS = b"trace_id,span_id,parent_id,service,operation,start_us,duration_us\nt,s,,a,GET,1772334000000000,5\n"
LOGS = b'{"time": 1772334000, "service": "a", "message": "hello"}\n'


@pytest.mark.parametrize(
    ("read", "clean"),
    [
        (read_metrics, saved().encode()),
        (lambda data: read_spans(data, "f"), SPANS),
        (lambda data: read_logs(data, "f"), LOGS),
    ],
    ids=["metrics", "spans", "logs"],
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, clean):
    chance, outcomes = random.Random(7), set()
    for _ in range(600):
        data = bytearray(clean)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 3)] = chance.choice(
                [b"", b'"', b",", b"\n", b"\0", b"\xff", b"e999", b"-", b"{", b"[]"]
            )
        try:
            outcomes.add(len(read(bytes(data))) > 0)
        except InputError:
            outcomes.add("refused")
    assert {True, "refused"} <= outcomes


def test_letter_case_does_not_part_a_component_from_its_topology(tmp_path):
    incident = slow_payment()
    incident.columns = {name.upper(): values for name, values in incident.columns.items()}
    incident.about = {"Start": "1 March 2026 03:00 UTC", "Alert": {"Component": "Frontend", "Metric": "latency_p95_ms"}}
    path = incident.write(tmp_path / "b")
    (path / "metrics.csv").rename(path / "Metrics.CSV")
    report = rootcall.investigate(bundle=path)
    assert (report.path, report.diagnosis.blind_spots) == (("payment", "checkout", "frontend"), ())


def test_a_name_typed_in_two_cases_in_one_file_is_one_component():
    table = read_metrics(b"time,cart::cpu,Cart::Latency,cart::rps\n1,1,1,1")
    assert [labels["__name__"] for labels in table.labels] == ["cart::cpu", "cart::Latency", "cart::rps"]
    assert {line.service for line in read_logs(LOGS * 2 + LOGS.replace(b'"a"', b'"A"'), "f").rows} == {"a"}


def test_series_json_says_what_a_name_does_not(tmp_path):
    incident = Incident().set("cart", "m1", 0.2, 0.95)
    subject = {"kind": "Deployment", "namespace": "shop", "name": "cart"}
    assert rootcall.investigate(bundle=incident.write(tmp_path / "a")).diagnosis.outcome == "no_incident"
    incident.files["series.json"] = json.dumps({"cart::m1": {"kind": "cpu", "unit": "ratio", "subject": subject}})
    diagnosis = rootcall.investigate(bundle=incident.write(tmp_path / "b")).diagnosis
    assert (diagnosis.cause, diagnosis.subjects[0].kind) == ("cpu_saturation", "Deployment")


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_of_gzipped_files_reads_like_the_folder(bundle, tmp_path, kind):
    (bundle / "metrics.csv.gz").write_bytes(gzip.compress((bundle / "metrics.csv").read_bytes()))
    (bundle / "metrics.csv").unlink()
    archive = shutil.make_archive(str(tmp_path / "packed"), kind, tmp_path, bundle.name)
    assert rootcall.investigate(bundle=archive).diagnosis == rootcall.investigate(bundle=bundle).diagnosis


@pytest.mark.parametrize("name", ["../incident.json", "/incident.json", "a/../../incident.json", "..\\incident.json"])
def test_an_archive_that_points_outside_is_refused_and_writes_nothing(tmp_path, name):
    (inside := tmp_path / "inside").mkdir()
    with zipfile.ZipFile(inside / "b.zip", "w") as archive:
        archive.writestr(name, "{}")
    with pytest.raises(InputError, match="points outside"):
        read_bundle(inside / "b.zip")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b.zip", "inside"]


def test_a_link_in_an_archive_is_not_followed(tmp_path):
    (tmp_path / "private.json").write_text("{}")
    with tarfile.open(tmp_path / "b.tar", "w") as archive:
        link = tarfile.TarInfo("incident.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.json")
        archive.addfile(link)
    with pytest.raises(InputError, match="a link and not a file"):
        read_bundle(tmp_path / "b.tar")


def test_size_limits_hold_before_and_after_unpacking(bundle, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(metrics_csv, "MAX_CELLS", 100)
        with pytest.raises(InputError, match="limit of 100 values"):
            read_bundle(bundle)
    with (bundle / "metrics.csv").open("wb") as sparse:
        sparse.truncate(folder.LARGE_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 512 MiB"):
        read_bundle(bundle)
    (bundle / "incident.json").write_bytes(gzip.compress(b" " * 2**25))
    with pytest.raises(InputError, match="larger than the limit of 16 MiB"):
        read_bundle(bundle)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("incident.json", '{"format": 2}', "upgrade rootcall"),
        ("incident.json", '{"start": "noon"}', "start: 'noon' is not a time"),
        ("topology.json", '[["a"]]', "item 1 is not a pair"),
        ("series.json", '{"a::b": {"kind": "heat"}}', "'kind' must be 'latency'"),
        ("logs.jsonl", '{"service": "a", "message": "m"}\n{"service": "a"}', "line 2: 'message' is required"),
        ("traces.csv", "trace_id,span_id\n", "it needs trace_id, span_id, parent_id"),
        ("evidence.jsonl", '{"id": "e1"}', "line 1 is not evidence"),
    ],
)
def test_a_mistake_in_any_file_is_named(bundle, name, text, cause):
    (bundle / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_bundle(bundle)


def test_a_log_line_keeps_its_level_and_its_place_through_an_export():
    written = [
        {"time": 5, "service": "cart", "message": "no", "level": "ERROR", "pod": "cart-1", "container": "app"},
        {"time": 6, "service": "cart", "message": "bye", "previous": True},
        {"time": 7, "service": "cart", "message": "hi", "previous": "false"},
    ]
    logs = read_logs(json.dumps(written).encode(), "logs.jsonl")
    assert [row[5:] for row in logs.rows] == [
        ("ERROR", "cart-1", "app", False),
        ("", "", "", True),
        ("", "", "", False),
    ]
    assert read_logs(json.dumps(logs.plain()).encode(), "logs.jsonl").rows == logs.rows
