import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.records import LogLine
from rootcall.core.times import iso
from rootcall.logs import Level, last_words, meaning_of, patterns_of, record_of, records_of

TRACES = {
    "java": (
        """ERROR order %d failed
java.lang.IllegalStateException: no
\tat a.B.c(B.java:1)
Caused by: java.io.IOException: reset
\t... 3 more""",
        "java.io.IOException: reset",
    ),
    "python, chained": (
        """ERROR order %d failed
Traceback (most recent call last):
  File "a.py", line 1, in f
KeyError: 'sku'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "a.py", line 3, in f
store.Unsold: no such thing""",
        "KeyError: 'sku'",
    ),
    "python, unlogged": (
        """Traceback (most recent call last):
  File "a.py", line %d, in f
socket.gaierror: [Errno -2] Name or service not known""",
        "socket.gaierror: [Errno -2] Name or service not known",
    ),
    "go": (
        """panic: runtime error: index out of range [%d]

goroutine 1 [running]:
main.(*Cart).Total(0x0, {0x1, 0x2})
\t/app/cart.go:12 +0x1d
created by main.serve in goroutine 1
\t/app/main.go:9 +0x2
exit status 2""",
        "panic: runtime error: index out of range [0]",
    ),
    "node": (
        """TypeError: fetch failed
    at async price (/app/price.js:%d:3) {
  [cause]: Error: connect ECONNREFUSED 10.0.0.7:8080
      at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1555:16) {
    errno: -111
  }
}""",
        "Error: connect ECONNREFUSED 10.0.0.7:8080",
    ),
    "ruby": (
        """app.rb:4:in `rescue in total': no total (RuntimeError)
\tfrom app.rb:1:in `total'
app.rb:3:in `total': undefined method `price' for nil (NoMethodError)
\tfrom app.rb:%d:in `<main>'""",
        "undefined method `price' for nil (NoMethodError)",
    ),
    "rails": (
        """ERROR -- : request %d failed
NoMethodError (undefined method 'price' for nil):
app/models/cart.rb:3:in 'total'""",
        "NoMethodError (undefined method 'price' for nil):",
    ),
    ".net": (
        """fail: Shop.Cart[%d]
      An unhandled exception has occurred.
      System.InvalidOperationException: no cart
       ---> System.Net.Sockets.SocketException (111): Connection refused
         at Shop.Cart.Load()
         --- End of inner exception stack trace ---""",
        "System.Net.Sockets.SocketException (111): Connection refused",
    ),
    "php": (
        """PHP Fatal error:  Uncaught PDOException: gone in /app/db.php:3
Stack trace:
#0 /app/index.php(%d): connect()
#1 {main}
  thrown in /app/db.php on line 3""",
        "PDOException: gone in /app/db.php:3",
    ),
}


def read(*messages, service="a"):
    return records_of(LogLine(0, service, line) for message in messages for line in message.split("\n"))


@pytest.mark.parametrize("language", TRACES)
def test_a_stack_trace_is_one_record_named_by_its_innermost_exception(language):
    trace, innermost = TRACES[language]
    lines = [
        LogLine(n, "cart", line.replace("%d", str(n)), pod=pod)
        for n in range(3)
        for line in [*trace.split("\n"), "INFO served"]
        for pod in ("cart-1", "cart-2")
    ]
    failed, served = patterns_of(records_of(lines))
    assert (len(failed.records), len(served.records)) == (6, 6)
    assert failed.level >= Level.ERROR
    assert failed.records[0].exceptions[0][1] == innermost
    assert failed.records[0].quote() == innermost


@pytest.mark.parametrize(
    ("message", "level", "text"),
    [
        ('{"level": "error", "msg": "order failed", "err": "timeout"}', "ERROR", "order failed: timeout"),
        ('{"level": 30, "msg": "retry failed once"}', "INFO", "retry failed once"),
        ('{"log": {"level": "WARN"}, "message": "slow"}', "WARNING", "slow"),
        ('{"t":{"$date":"2026-03-01T03:00:00Z"},"s":"F","ctx":"main","msg":"Aborting"}', "FATAL", "Aborting"),
        ('ts=1 level=error msg="order \\"7\\" failed" user=ann', "ERROR", 'order "7" failed'),
        ("E0301 03:00:00.1 1 sync.go:42] lost", "ERROR", "E0301 03:00:00.1 1 sync.go:42] lost"),
        ("2026-03-01T03:00:00.1Z\twarn\tsds\tfailed", "WARNING", "warn\tsds\tfailed"),
        ("[2026-03-01 03:00:00,1: ERROR/MainProcess] lost", "ERROR", "ERROR/MainProcess] lost"),
        ("Sun Mar  1 03:00:00 UTC 2026 INFO: nothing failed", "INFO", "INFO: nothing failed"),
        ("1:M 01 Mar 2026 03:00:00.123 * error-rate: 0.01", "INFO", "error-rate: 0.01"),
        ("7 [Note] Aborted connection (Got an error)", "INFO", "7 [Note] Aborted connection (Got an error)"),
        ('[7] FATAL:  role "x" does not exist', "ERROR", '[7] FATAL:  role "x" does not exist'),
        ("[7] FATAL:  lock file already exists", "FATAL", "[7] FATAL:  lock file already exists"),
        ("job done, 0 failed, error=nil", "INFO", "job done, 0 failed, error=nil"),
        ("job 4 failed", "ERROR", "job 4 failed"),
        ('"GET /error HTTP/1.1" 200 9', "INFO", '"GET /error HTTP/1.1" 200 9'),
        ('INFO "GET /a HTTP/1.1" 503 9', "ERROR", 'INFO "GET /a HTTP/1.1" 503 9'),
    ],
)
def test_a_line_gives_its_level_and_its_words(message, level, text):
    (record,) = read(message)
    assert (record.level.name, record.text) == (level, text)


def test_a_level_that_is_kept_beside_the_message_counts():
    assert record_of(LogLine(0, "a", "order undone", level="ERROR")).level is Level.ERROR
    assert record_of(LogLine(0, "a", "retry failed once", level="info")).level is Level.INFO


@pytest.mark.parametrize(
    ("message", "access"),
    [
        ('1.2.3.4 - - [x] "GET /v1/carts/17?a=1 HTTP/1.1" 502 9 "-" "curl"', ("GET /v1/carts/*", 502, "", None)),
        (
            '1.2.3.4:5 [x] in app/b2 0/0/0/-1/8001 504 198 - - sH-- 1/1/1/1/0 0/0 "PUT /a HTTP/1.1"',
            ("PUT /a", 504, "app/b2", 8.001),
        ),
        ('"GET /a HTTP/2" 503 UF 0 91 3 - "-" "curl" "x" "cart" "10.0.0.7:80"', ("GET /a", 503, "10.0.0.7:80", None)),
        ('[GIN] 2026/03/01 - 03:00:00 | 500 |  1.2ms |  10.0.0.1 | POST     "/a"', ("POST /a", 500, "", None)),
        ('{"msg":"handled","request":{"method":"GET","uri":"/a/7"},"status":502}', ("GET /a/*", 502, "", None)),
    ],
)
def test_an_access_line_gives_its_endpoint_status_and_server(message, access):
    assert read(message)[0].access == access


def test_the_detail_of_a_postgresql_message_is_part_of_it():
    (record,) = read("[7] LOG:  process 7 still waiting for ShareLock\n[7] DETAIL:  Process holding the lock: 9.")
    assert record.text.endswith("ShareLock Process holding the lock: 9.")


def test_lines_printed_in_a_burst_take_their_own_times_and_others_keep_the_shippers():
    start = 1_780_000_000

    def times(shipped):
        lines = (LogLine(shipped(n), "a", json.dumps({"time": iso(start + 60 * n), "msg": "x"})) for n in range(9))
        return [record.time - start for record in records_of(lines)]

    assert times(lambda n: start + 900 + n / 1e3) == [60 * n for n in range(9)]
    assert times(lambda n: start + 60 * n + 2) == [60 * n + 2 for n in range(9)]


@pytest.mark.parametrize("per_second", [1, 1000, 10**9])
def test_a_line_that_was_shipped_with_no_time_is_dated_by_its_own_epoch(per_second):
    (record,) = records_of([LogLine(None, "a", json.dumps({"ts": 1_780_000_000 * per_second, "msg": "x"}))])
    assert record.time == record.line.time == 1_780_000_000
    assert records_of([LogLine(None, "a", '{"time": 0.25, "msg": "took"}')])[0].time is None


@pytest.mark.parametrize(
    "message",
    [
        '[error] 7#7: *1 open() "/www/.env" failed (2: No such file or directory), client: 10.0.0.1, server: _',
        '[error] 7#7: *1 directory index of "/www/a/" is forbidden, client: 10.0.0.1, server: _',
        "[php:error] [pid 7] [client 10.0.0.1:5000] script '/www/x.php' not found or unable to stat",
        "[authz_core:error] [pid 7] [client 10.0.0.1:5000] AH01630: client denied by server configuration: /www/.git",
    ],
)
def test_a_web_servers_note_of_a_403_or_a_404_is_only_a_warning(message):
    record = record_of(LogLine(0, "edge", message))
    assert (record.level, meaning_of(record)) == (Level.WARNING, None)


PIECES = ["{", "}", '"msg":', '"', "\\", "=", "a", "1", " ", "\t", "\n", "ERROR", "KeyError: ", "GET /", " 500 ", "é"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=10).map("".join), max_size=6))
def test_no_line_is_lost_and_every_quote_is_in_a_line(messages):
    records = records_of(LogLine(0, "a", message) for message in messages)
    assert "\n".join(record.line.message for record in records) == "\n".join(messages)
    for record in records:
        meaning = meaning_of(record)
        assert any(record.quote(meaning.words if meaning else "") in message for message in messages)


def test_a_quote_from_json_is_as_the_line_spells_it():
    (record,) = read(json.dumps({"level": "error", "msg": 'cannot open "prices"'}))
    assert record.quote() == r"cannot open \"prices\""


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("x.sh: info: can not modify a.conf (read-only file system?)\n[emerg] 1#1: unknown thing\nbye", "[emerg]"),
        ('[7] FATAL:  password authentication failed for user "a"\n[1] LOG:  checkpoint done', "checkpoint"),
        ("ERROR write: no space left on device\nFATAL giving up\nINFO bye", "no space"),
        ("WARN cache is cold\nTOKEN is required\nusage: serve", "TOKEN"),
        ("ERROR retrying\n" + TRACES["python, unlogged"][0] + "\nINFO closing", "gaierror"),
        ("starting\nlistening", "listening"),
    ],
)
def test_the_last_words_are_the_gravest_of_the_final_lines(log, words):
    assert words in last_words(read(log)).text


def test_an_empty_log_has_no_last_words():
    assert last_words(read("")) is None
