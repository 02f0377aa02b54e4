import gzip
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.times import exact_iso
from rootcall.packs.files import load, log_files
from rootcall.packs.files.lines import LineReader
from rootcall.plugin import InputError, LogLine
from tests.support.records import Hour, investigated, verdict

pytestmark = pytest.mark.anyio
AT = datetime(2026, 3, 4, 10, 20, 30, tzinfo=UTC).timestamp()
READER = LineReader("app", AT + 60, UTC)
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.parametrize(
    ("text", "service", "message", "fraction"),
    [
        ("2026-03-04 10:20:30,250 - shop.db - ERROR - pool is empty", "app", "shop.db - ERROR - pool is empty", 0.25),
        ("2026-03-04T11:20:30.250+01:00  WARN 7 --- [main] a.B : slow", "app", "WARN 7 --- [main] a.B : slow", 0.25),
        ("[2026-03-04 10:20:30 +0000] [7] [ERROR] Worker failed", "app", "[7] [ERROR] Worker failed", 0),
        ("ERROR [2026-03-04 10:20:30] no route", "app", "ERROR no route", 0),
        ("\x1b[31m2026-03-04T10:20:30Z ERROR\x1b[0m no route", "app", "ERROR no route", 0),
        ("2026/03/04 10:20:30 [error] 7#7: upstream timed out", "app", "[error] 7#7: upstream timed out", 0),
        ("2026-03-04 10:20:30.250 UTC [7] FATAL:  too many clients", "app", "[7] FATAL:  too many clients", 0.25),
        ("7:M 04 Mar 2026 10:20:30.250 # Background saving error", "app", "7:M # Background saving error", 0.25),
        ("04-Mar-2026 10:20:30.250 SEVERE [main] failed", "app", "SEVERE [main] failed", 0.25),
        ("Mar 04, 2026 10:20:30 AM a.B start", "app", "a.B start", 0),
        ("03/04/2026 10:20:30 started", "app", "started", 0),
        ("04/03/2026 10:20:30 started", "app", "started", 0),
        ("[Wed Mar 04 10:20:30.250000 2026] [core:error] denied", "app", "[core:error] denied", 0.25),
        (f"{AT:.0f}.250 started", "app", "started", 0.25),
        ("E0304 10:20:30.250000 7 a.go:9] no", "app", "E0304 10:20:30.250000 7 a.go:9] no", 0.25),
        ("Mar  4 10:20:30 web-1 sshd[7]: error: no key", "sshd", "error: no key", 0),
        ("<11>1 2026-03-04T10:20:30Z web-1 cron 7 - - job failed", "cron", "job failed", 0),
        (
            '10.0.0.1 - - [04/Mar/2026:05:20:30 -0500] "GET /a?b=1 HTTP/1.1" 502 9 "-" "x"',
            "app",
            "ERROR GET /a answered 502",
            0,
        ),
        (
            '10.0.0.1 - - [04/Mar/2026:10:20:30 +0000] "GET /error HTTP/1.1" 200 9',
            "app",
            "INFO GET /error answered 200",
            0,
        ),
        ("2026-03-04T10:20:30.250000000Z stderr F panic: nil map", "app", "panic: nil map", 0.25),
        ('2026-03-04T10:20:30Z stdout F {"level":"error","msg":"no"}', "app", "ERROR no", 0),
        ("cart-1  | 2026-03-04T10:20:30Z started", "cart", "started", 0),
        ("ts=2026-03-04T10:20:30Z service=cart msg=no", "cart", "ts=2026-03-04T10:20:30Z service=cart msg=no", 0),
        (f'{{"level":50,"time":{AT * 1e3:.0f},"msg":"no","err":{{"message":"EPIPE"}}}}', "app", "ERROR no: EPIPE", 0),
        (
            '{"@timestamp":"2026-03-04T10:20:30Z","service":{"name":"cart"},"log.level":"warn","message":"no"}',
            "cart",
            "WARN no",
            0,
        ),
        (
            '{"log":"{\\"severity\\":\\"ERROR\\",\\"msg\\":\\"no\\"}\\n","stream":"stderr","time":"2026-03-04T10:20:30Z"}',
            "app",
            "ERROR no",
            0,
        ),
        (
            f'{{"__REALTIME_TIMESTAMP":"{AT * 1e6:.0f}","SYSLOG_IDENTIFIER":"cron","PRIORITY":"3","MESSAGE":"no"}}',
            "cron",
            "ERROR no",
            0,
        ),
        ('{"Time":"2026-03-04 10:20:30","Service":" cart ","Message":{"a":1}}', "cart", '{"a": 1}', 0),
    ],
)
def test_a_line_gives_its_time_its_service_and_its_words(text, service, message, fraction):
    assert READER.line(text)[:3] == (AT + fraction, service, message)


def test_broken_json_is_kept_as_text():
    assert READER.line('{"time": "2026-03-04T10:20:30Z", "msg": "say "no""}').time == AT


def test_a_trace_id_in_a_line_is_kept_for_joining_it_to_spans():
    assert READER.line(f"2026-03-04T10:20:30Z no trace_id={TRACE} span_id={TRACE[:16]}")[3:5] == (TRACE, TRACE[:16])


def test_a_time_with_no_zone_is_this_machines_or_the_configured_one(monkeypatch):
    assert LineReader("app", AT, ZoneInfo("Asia/Tokyo")).line("2026-03-04 19:20:30 x").time == AT
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "America/New_York")
        time.tzset()
        found = LineReader("app", AT + 1).line("2026-03-04 05:20:30 x").time
    time.tzset()
    assert found == AT


def test_decembers_line_in_a_file_written_in_january_is_last_years():
    written = datetime(2026, 1, 1, 0, 5, tzinfo=UTC).timestamp()
    assert LineReader("app", written, UTC).line("Dec 31 23:59:00 web-1 cron: x").time == written - 360


def test_a_stack_trace_stays_with_its_line_and_a_half_written_record_is_left():
    trace = ["Traceback (most recent call last):", '  File "a.py", line 2026-03-04 10:20:31', "KeyError: 'a'"]
    (entry,) = READER.entries(
        ["banner", "2026-03-04 10:20:30 ERROR no", *trace, "", '{"time": "2026-03-04T10:20:32Z", "m']
    )
    assert entry.message.split("\n") == ["ERROR no", *trace]


@given(
    st.lists(
        st.sampled_from(
            [
                "2026-13-45 ",
                "2026-03-04",
                "Feb 30 ",
                "99:99:99",
                " 10:20:30",
                "+99:99",
                "{",
                '"time":',
                "1e999",
                "}",
                "E0230 ",
                "[",
                " | ",
                "\0",
                " PM",
                '"log":',
                "[]",
                ",",
            ]
        )
    )
)
def test_no_line_is_an_error(parts):
    line = READER.line("".join(parts))
    assert line is None or 0 <= line.time < 1e12


@pytest.mark.parametrize(
    ("path", "service"),
    [
        ("/srv/checkout.log.2.gz", "checkout"),
        ("/srv/checkout-2026-03-04.log", "checkout"),
        ("/var/log/nginx/error.log", "nginx"),
        ("/srv/cart/logs/app.log", "cart"),
        ("/srv/cart/log/production.log", "cart"),
        ("/var/log/syslog.1", "syslog"),
        ("/var/log/containers/cart-7d9f8b6c5-x2k4q_shop_app-0a1b.log", "cart"),
        ("/var/log/pods/shop_cart-7d9f8b6c5-x2k4q_0a1b/app/0.log", "cart"),
    ],
)
def test_a_files_name_gives_its_service(path, service):
    assert log_files.service_of(Path(path)) == service


def text_of(lines):
    return "".join(f"{exact_iso(line.time)} {line.message}\n" for line in lines)


async def read(hour, *logs, **settings):
    return await load({"logs": list(map(str, logs)), **settings}).tools[0].run({"window": hour.window})


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: bytes(70_001) + text.encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(" ", "\xa0").encode("cp1252"),
        lambda text: json.dumps(
            [dict(zip(("time", "msg"), line.split(" ", 1), strict=True)) for line in text.splitlines()], indent=1
        ).encode(),
    ],
)
async def test_a_file_reads_alike_however_it_was_saved(tmp_path, saved):
    hour = Hour(5)
    lines = [line for line in hour.lines if line.service == "payment"]
    (tmp_path / "payment.log").write_bytes(saved(text_of(lines)))
    assert (await read(hour, tmp_path)).data.rows == lines


@pytest.mark.parametrize("hole", [2**16, 2**17 + 300, 2**20 + 1])
async def test_a_large_file_that_copytruncate_left_starting_with_nuls_is_read_whole(tmp_path, monkeypatch, hole):
    monkeypatch.setattr(log_files, "WHOLE_BYTES", 2**16)
    monkeypatch.setattr(log_files, "PROBE_BYTES", 2**10)
    hour = Hour(0)
    lines = [LogLine(hour.end + n * 5, "api", f"INFO 接続 {n}") for n in range(-300, 300)]
    (tmp_path / "api.log").write_bytes(bytes(hole) + text_of(lines).encode())
    assert (await read(hour, tmp_path / "api.log")).data.rows == lines[:301]


async def test_only_the_window_of_a_large_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "WHOLE_BYTES", 2**16)
    monkeypatch.setattr(log_files, "PROBE_BYTES", 2**10)
    hour = Hour(0, end=time.time() // 1 - 40_000)
    lines = [LogLine(hour.end + n * 5, "api", f"INFO line {n}") for n in range(-8000, 8000)]
    (tmp_path / "api.log").write_text(text_of(lines))
    found = await read(hour, tmp_path / "api.log")
    assert (found.data.rows, found.warnings) == (lines[7300:8001], ())


def test_a_file_that_cannot_be_read_is_a_blind_spot_and_hides_no_other(tmp_path):
    (tmp_path / "payment.log").write_text(
        text_of(one for one in Hour(failing="payment").lines if one.service == "payment")
    )
    (tmp_path / "notes.log").write_text("ERROR no times here\n")
    (tmp_path / "old.log").write_text("nor here, but it was last written long ago\n")
    os.utime(tmp_path / "old.log", (AT, 1e9))
    report = investigated(files={"logs": [str(tmp_path / "*.log"), str(tmp_path / "gone.log")]})
    assert verdict(report) == ("cause_found", "payment")
    missing, timeless = report.diagnosis.blind_spots
    assert "no file matches" in missing
    assert "no line of notes.log has a time" in timeless


@pytest.mark.parametrize("hours", [-2, 2])
def test_times_in_another_zone_are_noticed(tmp_path, hours):
    (tmp_path / "api.log").write_text(f"{exact_iso(time.time() + hours * 3600)[:19]} INFO started\n")
    report = investigated(files={"logs": str(tmp_path / "api.log"), "timezone": "UTC"})
    assert "set 'timezone'" in report.diagnosis.blind_spots[0]
    with pytest.raises(InputError, match="timezone"):
        investigated(files={"logs": "api.log", "timezone": "Mars/Olympus"})


def test_a_line_with_no_time_is_an_event_of_its_own_unless_it_continues_an_error():
    lines = [
        "2026-03-04 10:20:30 ERROR no",
        "Trying again in 2 s",
        "2026-03-04 10:20:30 INFO done",
        "",
        "worker: Warm shutdown",
    ]
    assert [line[:3] for line in READER.entries(lines)] == [
        (AT, "app", "ERROR no\nTrying again in 2 s"),
        (AT, "app", "INFO done"),
        (AT, "app", "worker: Warm shutdown"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '{"ts":"2026-03-04T10:20:30Z","msg":"done","pid":7,"took_ms":12,"request_id":"r 1","upstream":"tax"}',
            'done took_ms=12 request_id="r 1" upstream=tax',
        ),
        (
            '[2026-03-04T10:20:30Z] "GET /a HTTP/1.1" 503 UF 0 9 3 - "-" "x" "y" "10.0.0.1:80" "10.0.0.7:81"',
            "ERROR GET /a answered 503 upstream connect error request_time=3ms upstream=10.0.0.7:81",
        ),
        (
            '1.2.3.4 - - [04/Mar/2026:10:20:30 +0000] "GET /a HTTP/1.1" 200 9 "http://10.0.0.1:80/" "x" 2.500',
            "INFO GET /a answered 200 request_time=2.500",
        ),
    ],
)
def test_the_fields_that_triage_reads_are_kept(text, message):
    assert READER.line(text).message == message


@pytest.mark.parametrize(
    ("paths", "writers"),
    [
        (["/a/one/cart.log", "/a/two/cart.log"], [("cart", "one"), ("cart", "two")]),
        (["/a/web1/app.log", "/a/web2/app.log"], [("web", "web1"), ("web", "web2")]),
        (["/a/cart/app.log", "/a/tax/app.log"], [("cart", ""), ("tax", "")]),
        (["/a/cart.log", "/a/cart.log.1"], [("cart", ""), ("cart", "")]),
    ],
)
def test_files_of_one_name_in_several_folders_are_instances(paths, writers):
    assert list(log_files.writers_of(list(map(Path, paths))).values()) == writers


@pytest.mark.parametrize(
    "written", [0, 1e9, time.time() - 86400, time.time() + 1e8], ids=["none", "old", "yesterday", "future"]
)
async def test_a_files_date_does_not_decide_what_is_read(tmp_path, written):
    hour = Hour(0)
    (tmp_path / "lb.log").write_text(f"{time.strftime('%b %d %H:%M:%S', time.gmtime(hour.onset))} a lb[1]: up\n\n")
    (tmp_path / "empty.log").write_text("")
    os.utime(tmp_path / "lb.log", (written, written))
    found = await read(hour, tmp_path, timezone="UTC")
    assert (found.data.rows, found.warnings) == ([LogLine(hour.onset, "lb", "up")], ())


async def test_a_sample_keeps_every_rare_line(tmp_path):
    hour = Hour(0)
    lines = [LogLine(hour.onset + n / 10, "api", f"ERROR retry {n}" if n % 2 else f"INFO sold {n}") for n in range(900)]
    rare = {333: "INFO Configuration reloaded", 444: "ERROR no space left on device"}
    lines = [line._replace(message=rare.get(n, line.message)) for n, line in enumerate(lines)]
    (tmp_path / "api.log").write_text(text_of(lines))
    messages = [row.message for row in (await read(hour, tmp_path, max_lines=100)).data.rows]
    assert len(messages) == 100
    assert set(rare.values()) <= set(messages)


async def test_a_slow_query_log_gives_a_line_for_each_statement(tmp_path):
    hour = Hour(0)
    (tmp_path / "mysql-slow.log").write_text(
        "# User@Host: a[a] @ localhost []\n# Query_time: 2.500000  Lock_time: 0.1  Rows_sent: 1  Rows_examined: 900\n"
        f"SET timestamp={hour.onset:.0f};\nselect *\n  from sales;\n# Time: 260304 10:20:30\n"
    )
    message = "WARN slow query took 2.500000s after examining 900 rows: select * from sales;"
    assert (await read(hour, tmp_path)).data.rows == [LogLine(hour.onset, "mysql", message)]
