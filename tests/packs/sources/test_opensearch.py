"""Against a real OpenSearch. Only a search that loses shards is staged."""

import uuid

import pytest

from lab.opensearch import document
from rootcall.packs import opensearch as pack
from rootcall.plugin import BackendError, LogLine
from tests.support.records import Hour, called, investigated, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.servers, pytest.mark.xdist_group("opensearch")]


@pytest.fixture
def indexed(opensearch):
    def put(documents, **settings):
        opensearch.add(index := f"logs-{uuid.uuid4().hex}", documents)
        return {"opensearch": {"url": opensearch.url, "index": f"{index}*", **settings}}

    return put


async def test_pages_lose_and_repeat_none_of_the_lines_that_share_a_timestamp(indexed, monkeypatch):
    monkeypatch.setattr(pack, "PAGE_SIZE", 20)
    hour = Hour(0)
    lines = [LogLine(hour.onset + n // 30, "api", f"line {n}") for n in range(95)]
    found = await called(indexed(map(document, lines)), hour.window, "opensearch_logs")
    assert (found.data.rows, found.cut) == (lines, None)


def test_fluent_bits_documents_are_read_within_the_alerts_namespace(indexed):
    hour = Hour(failing="payment")
    homes = {"frontend": "shop", "checkout": "shop", "payment": None, "catalog": "other"}
    documents = [
        {
            "@timestamp": document(line)["@timestamp"],
            "log": line.message + "\n",
            "kubernetes": {"container_name": line.service, "namespace_name": homes[line.service]},
        }
        for line in hour.lines
    ]
    alert = {"labels": {"alertname": "Errors", "service": "frontend", "namespace": "shop"}}
    report = investigated(alert=alert, **indexed(documents))
    assert verdict(report) == ("cause_found", "payment")
    assert {suspect.component for suspect in report.suspects} == {"frontend", "checkout", "payment"}


@pytest.mark.parametrize(("usual", "bad"), [("Info", "Error"), (30, 50)])
def test_fields_can_be_named_and_a_level_beside_the_text_is_found_in_a_sample(indexed, usual, bad):
    hour = Hour(600)
    hour.lines += [LogLine(hour.onset + n * 20, "catalog", "the index is stale") for n in range(25)]
    documents = [
        {
            "at": document(line)["@timestamp"],
            "who": line.service,
            "said": line.message,
            "level": bad if "index" in line.message else usual,
        }
        for line in hour.lines
    ]
    report = investigated(
        **indexed(documents, max_lines=400, fields={"time": "at", "service": "who", "message": "said"})
    )
    assert "catalog logged “ERROR the index is stale” 25 times" in report.diagnosis.facts[0].text


async def test_a_model_can_search_list_the_fields_count_values_and_learn_from_a_bad_query(indexed):
    hour = Hour(failing="payment")
    packs = indexed(map(document, hour.lines), ui_url="https://dashboards.example")
    found = await called(packs, hour.window, "opensearch_logs", query="service.name:payment ledger")
    assert {(row.service, "ledger" in row.message) for row in found.data.rows} == {("payment", True)}
    assert found.link.endswith("query:'service.name%3Apayment%20ledger'))")
    assert "service.name.keyword: keyword" in (await called(packs, hour.window, "opensearch_fields")).data
    counts = await called(packs, hour.window, "opensearch_fields", field="service.name.keyword", query="ledger")
    assert counts.data == [f"payment: {len(found.data)}"]
    assert "400: Failed to parse query" in (await called(packs, hour.window, "opensearch_logs", query="a:(")).digest


async def test_the_probe_names_the_newest_line_or_the_setting_that_is_wrong(indexed):
    settings = indexed(map(document, Hour(3).lines))["opensearch"]

    async def probed(**changes):
        loaded = pack.load(settings | changes)
        try:
            return await loaded.probe()
        except BackendError as error:
            return str(error)
        finally:
            await loaded.close()

    assert "newest line from frontend" in await probed()
    assert "set fields.time" in await probed(fields={"time": "when"})
    assert "check 'index'" in await probed(index="nothing-*")
    assert "no such index" in await probed(index="nothing")


def test_a_search_that_lost_shards_is_no_sign_of_health(serve):
    hits = [{"_index": "logs", "_source": document(line), "sort": [round(line.time * 1e3), 0]} for line in Hour().lines]
    shards = {
        "total": 5,
        "successful": 3,
        "failed": 2,
        "failures": [{"reason": {"type": "circuit_breaking_exception"}}],
    }
    reply = {"timed_out": False, "_shards": shards, "hits": {"hits": hits}}
    report = investigated(opensearch={"url": serve(lambda _: (200, reply)).url})
    assert report.diagnosis.outcome == "inconclusive"
    assert "2 of 5 shards failed: circuit_breaking_exception" in report.diagnosis.blind_spots[0]


async def test_the_default_index_has_data_streams_but_not_their_metrics_nor_the_servers_own(opensearch):
    hour = Hour(0, end=1_600_000_000)  # long before the lines of the other tests, which share the server

    def one_line(text):
        return [document(LogLine(hour.onset, "api", text))]

    opensearch.add_stream("logs-shop-default", one_line("from a stream"))
    opensearch.add_stream("metrics-system.cpu-default", one_line("from metrics"))
    opensearch.add("shop-2020.09.13", one_line("from an index"))
    opensearch.add(".dashboards_1", one_line("from the server"))
    found = await called({"opensearch": {"url": opensearch.url}}, hour.window, "opensearch_logs")
    assert sorted(line.message for line in found.data.rows) == ["from a stream", "from an index"]


def in_otel_mode(line, body, namespace="shop", **attributes):
    """As the Collector's Elasticsearch exporter writes a record by default."""
    resource = {"service.name": line.service, "k8s.namespace.name": namespace, "k8s.pod.name": f"{line.service}-0"}
    return {
        "@timestamp": document(line)["@timestamp"],
        "severity_text": line.message.partition(" ")[0],
        "resource": {"attributes": resource},
        "attributes": attributes,
        "body": body,
    }


async def test_opentelemetrys_records_have_their_body_as_their_message(indexed):
    hour = Hour(0)
    info, error = (LogLine(hour.onset + n, "api", level) for n, level in enumerate(("INFO", "ERROR")))
    documents = [
        in_otel_mode(info, {"text": "listening"}),
        in_otel_mode(info, {"structured": {"msg": "ready"}}),
        in_otel_mode(info, {"structured": {"queued": 3}}),
        in_otel_mode(error, {"text": "cannot pay"}, **{"exception.message": "pool exhausted"}),
    ]
    rows = (await called(indexed(documents), hour.window, "opensearch_logs")).data.rows
    assert {row.message for row in rows} == {"listening", "ready", '{"queued": 3}', "ERROR cannot pay: pool exhausted"}
    assert {(row.service, row.pod) for row in rows} == {("api", "api-0")}


def test_opentelemetrys_records_are_sampled_by_their_body_within_the_alerts_namespace(indexed):
    hour = Hour(300, failing="payment")
    documents = [
        in_otel_mode(
            line._replace(message=""), {"text": line.message}, "other" if line.service == "catalog" else "shop"
        )
        for line in hour.lines
    ]
    alert = {"labels": {"alertname": "Errors", "service": "frontend", "namespace": "shop"}}
    report = investigated(alert=alert, **indexed(documents, max_lines=600))
    assert verdict(report) == ("cause_found", "payment")
    errors = sum("ledger" in line.message for line in hour.lines)
    assert f"“ERROR cannot write to the ledger: pool exhausted” {errors} times" in report.diagnosis.facts[0].text
    assert "catalog" not in {suspect.component for suspect in report.suspects}
