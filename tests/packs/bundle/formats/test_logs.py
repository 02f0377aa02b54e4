import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.errors import InputError
from rootcall.packs.bundle import read_bundle
from rootcall.packs.bundle.formats import logs
from rootcall.sdk.logs import records_of
from tests.support import saved
from tests.support.bundles import START
from tests.support.saved import answer

TRACEBACK = [
    "Traceback (most recent call last):",
    '  File "/app/main.py", line 3, in <module>',
    "    url = env['URL']",
    "KeyError: 'URL'",
]


def lines(paths):
    return read_bundle(*paths).records["logs.jsonl"].rows


@pytest.mark.parametrize(
    ("name", "service", "pod", "previous"),
    [
        ("ledger.log.2.gz", "ledger", "", False),
        ("nginx/error.log", "nginx", "", False),
        ("ledger-7d9f8b6c5d-x2k4q-previous.log", "ledger", "ledger-7d9f8b6c5d-x2k4q", True),
        ("logs-from-app-in-ledger-7d9f8b6c5d-x2k4q.txt", "ledger", "ledger-7d9f8b6c5d-x2k4q", False),
        ("ledger-7d9f8b6c5d-x2k4q/sidecar.log", "ledger", "ledger-7d9f8b6c5d-x2k4q", False),
        ("Downloads/app.log", "app", "", False),
    ],
)
def test_a_logs_writer_is_known_from_its_path(save, name, service, pod, previous):
    assert {(line.service, line.pod, line.previous) for line in lines(save({name: saved.log(3)}))} == {
        (service, pod, previous)
    }


@given(
    st.lists(
        st.tuples(st.sampled_from(["cart", "web"]), st.text("abc xyz", min_size=1).map(lambda text: f"said {text}.")),
        min_size=1,
    ),
    st.booleans(),
)
def test_kubectls_lines_all_come_back_under_their_own_pod(tmp_path_factory, written, dated):
    path = tmp_path_factory.mktemp("logs") / "x"
    stamps = (saved.written(START + n, "%Y-%m-%dT%H:%M:%S.123456789Z ") * dated for n in range(len(written)))
    path.write_text(
        "".join(
            f"[pod/{name}-7d9f8b6c5d-x2k4q/app] {stamp}{text}\n"
            for (name, text), stamp in zip(written, stamps, strict=True)
        )
    )
    assert sorted((line.service, line.message) for line in lines([path])) == sorted(written)


def test_a_stack_trace_stays_whole_behind_timestamps_and_another_pods_lines(save):
    stamp = saved.written(START, "%Y-%m-%dT%H:%M:%S.123456789Z")
    text = "".join(f"[pod/cart-0/app] {stamp} {line}\n[pod/web-0/app] {stamp} served\n" for line in TRACEBACK)
    found = [record.text for record in records_of(lines(save({"x": text}))) if record.service == "cart"]
    assert found == ["KeyError: 'URL'"]


def test_lines_with_no_time_are_kept(save):
    text = f'starting up\n{saved.json_log(2)}{{"level": "fatal", "msg": "gave up"}}\n{{"msg": "bye",}}\n'
    found = [line.message for line in lines(save({"cart.log": text}))]
    assert (len(found), found[0], *found[-2:]) == (5, "starting up", "FATAL gave up", '{"msg": "bye",}')


def test_a_short_log_that_ends_in_an_error_points_at_it(investigate):
    found = investigate({"cart.log": "starting\nERROR could not frob the widget\n"}).diagnosis
    assert (found.outcome, found.component) == ("inconclusive", "cart")
    assert "could not frob the widget" in found.facts[0].text


@pytest.mark.parametrize("repeats", [1, 30])
def test_a_log_with_no_times_is_given_none(investigate, repeats):
    errors = "ERROR could not connect to redis:6379: connection refused\n" * repeats
    report = investigate({"cart.log": f"starting\n{errors}panic: runtime error: invalid memory address\n"})
    said = [report.diagnosis.summary, *(fact.text for fact in report.diagnosis.facts), *report.diagnosis.hypotheses]
    assert report.diagnosis.facts
    assert (report.onset, re.findall(r"\d\d:\d\d:\d\d|against 0", " ".join(said))) == (None, [])


def test_a_log_with_no_name_is_that_of_the_only_pod_described(investigate):
    crashed = saved.described_pod(state=saved.KILLED.replace("OOMKilled", "Error").replace("137", "1"))
    assert answer(investigate({"pod.txt": crashed, "logs.txt": "bind: address already in use\n"})) == (
        "cart",
        "port_conflict",
    )


def test_lines_that_two_files_share_count_once_unless_two_pods_wrote_them(save):
    assert len(lines(save({"ledger.log": saved.log(9), "x.txt": saved.prefixed_log(9)}))) == 9
    assert len(lines(save({"web1/app.log": saved.log(9), "web2/app.log": saved.log(9)}))) == 18


NANOSECONDS, SAID = str(START * 10**9), "too many open files"
EXPORTS = {
    "array": [{"time": START, "app": "cart", "msg": SAID}],
    "Loki": {
        "data": {"resultType": "streams", "result": [{"stream": {"app": "cart"}, "values": [[NANOSECONDS, SAID]]}]}
    },
    "Explore": [{"line": SAID, "timestamp": NANOSECONDS, "fields": {"app": "cart"}}],
    "Elasticsearch": {
        "hits": {"hits": [{"_source": {"@timestamp": START, "service": {"name": "cart"}, "message": SAID}}]}
    },
    "CloudWatch": {"events": [{"timestamp": START * 1000, "message": SAID, "service": "cart"}]},
    "OTLP": {
        "resourceLogs": [
            {
                "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "cart"}}]},
                "scopeLogs": [{"logRecords": [{"timeUnixNano": NANOSECONDS, "body": {"stringValue": SAID}}]}],
            }
        ]
    },
    "jq": {"time": START, "app": "cart", "msg": SAID},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("kind", EXPORTS)
def test_a_stores_export_is_opened(save, kind, indent):
    assert [line[:3] for line in lines(save({"x": json.dumps(EXPORTS[kind], indent=indent)}))] == [
        (START, "cart", SAID)
    ]


def test_a_long_log_is_thinned_and_a_longer_one_refused(save, monkeypatch):
    monkeypatch.setattr(logs, "MOST_KEPT", 45)
    bundle = read_bundle(*save({"ledger.log": saved.log()}))
    kept = bundle.records["logs.jsonl"].rows
    assert (len(kept), sum("ERROR" in line.message for line in kept)) == (45, 20)
    assert "thinned to leave 45" in bundle.files[0].detail
    monkeypatch.setattr(logs, "MAX_RECORDS", 50)
    with pytest.raises(InputError, match="limit of 50 lines"):
        read_bundle(*save({"ledger.log": saved.log()}))


def served(good, bad, form="%Y-%m-%dT%H:%M:%S.000Z"):
    """A log whose lines are `good` and then `bad`, each with `TIME` in it."""
    texts = ((bad if late else good).replace("TIME", saved.written(time, form)) for time, late, _ in saved.moments(60))
    return "\n".join(texts) + "\n"


def test_istios_access_log_blames_the_upstream_and_not_the_client(investigate):
    line = (
        '[TIME] "GET /a HTTP/1.1" {} - "-" 0 19 3 - "-" "curl" "id" "ledger:80" "-" '
        "outbound|80||ledger.example.test - 10.96.3.4:80 10.244.1.5:4312 - default"
    )
    report = investigate(
        {"proxy.log": served(line.format("200 - via_upstream"), line.format("503 UH no_healthy_upstream"))}
    )
    assert answer(report) == ("ledger.example.test", "dependency_down")
    assert "10.244.1.5" not in report.diagnosis.facts[0].text


def test_haproxys_503_for_want_of_a_server_blames_the_backend(investigate):
    line = 'TIME 10.1.1.4:5120 https~ ledger/{} 217 - - {} 4/4/0/0/0 0/0 "GET /a HTTP/1.1"'
    log = served(line.format("one 0/0/1/2/3 200", "----"), line.format("<NOSRV> 0/-1/-1/-1/0 503", "SC--"))
    assert answer(investigate({"haproxy.log": log})) == ("ledger", "dependency_down")


@pytest.mark.parametrize(
    "said",
    ["kernel: Out of memory: Killed process 7 (ledger)", "systemd[1]: ledger.service: Failed with result 'oom-kill'."],
)
def test_a_journals_word_on_a_services_end_is_about_that_service(investigate, said):
    log = served("TIME vm ledger[7]: posted", f"TIME vm {said}", "%b %d %H:%M:%S")
    assert answer(investigate({"journal.txt": log})) == ("ledger", "memory_pressure")


def test_rails_error_is_read_from_the_line_after_its_level(investigate):
    bad = "F, [TIME #1] FATAL -- : [a1]  \n[a1] ActiveRecord::StatementInvalid (PG::UndefinedColumn: "
    log = served(
        "I, [TIME #1]  INFO -- : [a1] Started", bad + "ERROR:  column b does not exist):", "%Y-%m-%dT%H:%M:%S.%f"
    )
    assert answer(investigate({"ledger.log": log})) == ("ledger", "schema_mismatch")


def test_a_stored_json_line_names_its_own_service(save):
    table = "@timestamp,@message\n" + served(*['TIME,"{""service"": ""ledger"", ""message"": ""posted""}"'] * 2)
    assert {line.service for line in lines(save({"results.csv": table}))} == {"ledger"}


def test_a_logged_duration_is_dated_by_its_first_slow_line(investigate):
    log = "".join(f"{saved.written(START + n)} INFO took {5000 if n >= 0 else 10}ms\n" for n in range(-207, 200))
    assert investigate({"ledger.log": log}).diagnosis.faults[0].since == START


def test_an_undated_log_has_the_same_window_whenever_it_is_read(save):
    (path,) = save({"ledger.log": "12:00:01 ERROR could not post\n"})
    bundle = read_bundle(path)
    assert bundle.window.end == path.stat().st_mtime
    assert bundle.files[0].detail.endswith("none has a date")


def test_a_count_of_several_wordings_is_not_given_as_that_of_one(investigate):
    log = served("TIME INFO posted", "TIME ERROR write failed: no space left on device")
    report = investigate({"ledger.log": log.replace("write failed", "could not rotate", 1)})
    assert "20 errors from" in report.diagnosis.facts[0].text


@pytest.mark.parametrize(
    ("line", "good", "bad"),
    [
        ('h2 TIME a/1 203.0.113.9:2 10.0.1.9:80 0.000 0.021 0.000 CODE - 34 36 "GET https://a:443/b HTTP/2"', 200, 500),
        ("TIME 10.0.0.4 GET /pay - 443 - 10.1.1.9 Mozilla/5.0 - CODE 0 0 31", 200, 500),
        ('{"time_iso8601": "TIME", "request": "GET /a HTTP/1.1", "status": "CODE", "bytes": 1}', 200, 503),
        ('{"ts": "TIME", "level": "info", "msg": "finished call", "grpc.code": "CODE"}', "OK", "Internal"),
    ],
    ids=["ELB", "IIS", "nginx's JSON", "gRPC"],
)
def test_failed_requests_are_seen_in_other_servers_formats(investigate, line, good, bad):
    log = served(line.replace("CODE", str(good)), line.replace("CODE", str(bad)))
    diagnosis = investigate({"ledger.log": log}).diagnosis
    assert (diagnosis.component, diagnosis.cause) == ("ledger", "errors")


def test_google_cloud_loggings_download_is_read_with_its_services(save):
    entry = {"insertId": "a", "textPayload": "posted", "resource": {"labels": {"service_name": "ledger"}}}
    (line,) = lines(save({"downloaded-logs.json": json.dumps([entry | {"timestamp": saved.written(START)}])}))
    assert (line.time, line.service, line.message) == (START, "ledger", "posted")


@pytest.mark.parametrize(
    "said",
    [
        "kernel: oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/system.slice/ledger.service,task=java,pid=7,uid=0",
        "systemd[1]: ledger.service: Failed with result 'oom-kill'.",
    ],
)
def test_a_process_that_is_killed_for_memory_goes_by_its_units_name(investigate, said):
    log = "".join(f"Mar  3 10:{n:02}:00 vm java[7]: posted\n" for n in range(30))
    log += f"Mar  3 10:30:00 vm kernel: Out of memory: Killed process 7 (java)\nMar  3 10:30:00 vm {said}\n"
    assert [fault.component for fault in investigate({"journal.txt": log}).diagnosis.faults] == ["ledger"]
