"""Against a stand-in."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from rootcall.plugin import InputError, LogLine
from tests.support.records import Hour, called, investigated, verdict
from tests.support.vendors import Loki

pytestmark = pytest.mark.anyio


async def test_pages_lose_and_repeat_none_of_the_lines_that_share_a_timestamp(serve):
    hour = Hour(0)
    lines = [LogLine(hour.onset + n // 7, "api", f"line {n % 90}") for n in range(95)]
    server = serve(Loki(lines, most=20))
    found = await called({"loki": {"url": server.url, "page_size": 20}}, hour.window, "loki_query", query='{app="api"}')
    assert (sorted(found.data.rows), found.cut, found.warnings) == (sorted(lines), None, ())
    assert len(server.requests) > 5


def test_a_level_that_is_only_a_label_marks_an_error_and_is_found_in_a_sample(serve):
    hour = Hour(600)
    hour.lines += [LogLine(hour.onset + n * 20, "catalog", "the index is stale") for n in range(25)]

    def labels(line):
        return {"service_name": line.service, "level": "error" if "index" in line.message else "info"}

    report = investigated(loki={"url": serve(Loki(hour.lines, labels)).url, "max_lines": 400})
    assert verdict(report) == ("cause_found", "catalog")
    assert "“ERROR the index is stale” 25 times" in report.diagnosis.facts[0].text


def test_only_the_alerts_namespace_is_read_with_what_has_none(serve):
    homes = {"frontend": {"namespace": "shop"}, "payment": {"namespace": "other"}, "checkout": {}, "catalog": {}}
    server = serve(Loki(Hour().lines, lambda line: {"app": line.service, **homes[line.service]}))
    alert = {"labels": {"alertname": "Slow", "service": "frontend", "namespace": "shop"}}
    report = investigated(alert=alert, loki={"url": server.url})
    assert {suspect.component for suspect in report.suspects} == {"frontend", "checkout", "catalog"}


async def test_a_metric_query_gives_series_and_a_link_to_explore(serve):
    hour = Hour(failing="payment")
    loki = {"url": serve(Loki(hour.lines)).url, "explore": {"url": "https://grafana.example/", "datasource": "logs"}}
    query = 'sum by (app) (count_over_time({app="payment"} |= "ledger" [1m]))'
    found = await called({"loki": loki}, hour.window, "loki_query", query=query)
    assert found.data.labels == [{"app": "payment"}]
    assert found.data.values.sum() == sum("ledger" in line.message for line in hour.lines)
    assert found.link.startswith("https://grafana.example/explore?")
    assert json.loads(parse_qs(urlsplit(found.link).query)["panes"][0])["a"]["queries"][0]["expr"] == query


async def test_what_a_query_itself_writes_into_lines_is_marked_as_an_echo(serve):
    hour = Hour(5)
    packs = {"loki": {"url": serve(Loki(hour.lines)).url}}
    forged = await called(packs, hour.window, "loki_query", query='{app="payment"} | line_format "disk full"')
    honest = await called(packs, hour.window, "loki_query", query='{app="payment"} |= "done"')
    assert "disk full" in forged.echoes[0]
    assert honest.echoes == ()


async def test_a_bad_query_comes_back_in_lokis_words(serve):
    packs, window = {"loki": {"url": serve(Loki([])).url}}, Hour(0).window
    assert "at least one matcher" in (await called(packs, window, "loki_query", query='{app=~".*"}')).digest
    with pytest.raises(InputError, match="needs a selector"):
        await called(packs, window, "loki_query", query="timeout")


async def test_a_warning_is_missing_data_unless_it_only_names_the_engine(serve):
    hour, lost = Hour(5), "maximum number of series (500) reached for a single query; returning partial results"
    loki = Loki(hour.lines)
    loki.warnings += (lost,)
    for query in ('{app="payment"}', 'count_over_time({app="payment"} [1m])'):
        found = await called({"loki": {"url": serve(loki).url}}, hour.window, "loki_query", query=query)
        assert found.warnings == (lost,)
