"""Jaeger 1 is real; a current Jaeger and Tempo are stand-ins."""

import time

import pytest

from lab.servers import fetch, wait_for
from rootcall.plugin import InputError, Span, Window
from tests.support.http import forwarded
from tests.support.records import Hour, called, investigated, verdict
from tests.support.vendors import Tempo

pytestmark = pytest.mark.anyio


def approximately(found, spans):
    by_id = {span.span_id: span for span in spans}
    assert {span.span_id for span in found} == set(by_id)
    for span in found:
        assert span == pytest.approx(by_id[span.span_id], abs=1e-5)


@pytest.mark.parametrize("stored", [pytest.param("jaeger", marks=pytest.mark.servers), "jaeger v3"], indirect=True)
async def test_jaeger_lists_services_searches_and_gets_one_trace(stored):
    hour = Hour(30, slow="payment", failing="payment")
    packs, trace = stored(hour, 240), hour.spans[-1].trace_id

    async def traces(**arguments):
        return await called(packs, hour.window, "jaeger_traces", **arguments)

    assert (await traces()).data == ["catalog", "checkout", "frontend", "payment"]
    approximately(
        (await traces(service="payment", min_ms=300)).data.rows, [s for s in hour.spans if s.start >= hour.onset]
    )
    one = await traces(trace_id=trace.upper())
    approximately(one.data.rows, [span for span in hour.spans if span.trace_id == trace])
    assert one.link == f"{packs['jaeger']['url']}/trace/{trace}"
    assert (await traces(service="payment", operation="no such thing")).status == "empty"
    assert (await traces(trace_id="abc123")).status == "empty"
    with pytest.raises(InputError, match="not a trace id"):
        await traces(trace_id="../services")


@pytest.mark.servers
async def test_a_real_jaeger_is_read_through_version_3_once_its_older_api_is_gone(jaeger, serve):
    hour = Hour(30, failing="payment")
    jaeger.add(hour.spans)
    wait_for(lambda: fetch(f"{jaeger.url}/api/v3/services"), "Jaeger's gateway")
    front = serve(lambda request: forwarded(request, jaeger.url) if "/v3/" in request.route else (404, b"not found"))
    found = await called({"jaeger": {"url": front.url}}, hour.window, "jaeger_traces", service="payment")
    approximately(found.data.rows, hour.spans)
    assert verdict(investigated(jaeger={"url": front.url})) == ("cause_found", "payment")
    assert sum("/v3/" not in request.route for request in front.requests) == 2  # once for each time it was loaded


@pytest.mark.parametrize("body", [b"404 page not found", {"message": "Not found"}])
async def test_a_404_that_is_not_jaegers_own_is_not_taken_for_no_traces(serve, body):
    packs = {"jaeger": {"url": serve(lambda _: (404, body)).url}}
    found = await called(packs, Hour(0).window, "jaeger_traces", service="payment")
    assert found.failed
    assert "usually on port 16686" in found.digest


@pytest.mark.servers
def test_jaeger_is_searched_for_a_service_that_the_first_ones_traces_never_reach(jaeger):
    hour = Hour(60)
    times = [hour.window.start + 1 + n * 30 for n in range(115)]
    jobs = [
        Span(f"{n + 2**127:x}", f"{n + 2**63:x}", "", "worker", "run", time, 2.0 if time >= hour.onset else 0.05)
        for n, time in enumerate(times)
    ]
    jaeger.add(hour.spans + jobs)
    assert verdict(investigated(jaeger={"url": jaeger.url})) == ("cause_found", "worker")


async def test_tempos_base64_ids_and_stripped_zeros_become_the_ids_that_logs_hold(serve):
    hour = Hour(1)
    spans = [span._replace(trace_id="00" + span.trace_id[2:]) for span in hour.spans]
    packs = {"tempo": {"url": serve(Tempo(spans)).url}}
    for query in ("{}", spans[0].trace_id.lstrip("0")):
        approximately((await called(packs, hour.window, "tempo_traces", query=query)).data.rows, spans)


@pytest.mark.parametrize("fault", ["unfinished", "refused"])
def test_traces_that_tempo_did_not_give_are_no_sign_of_health(serve, fault):
    hour = Hour(40)
    tempo = Tempo(hour.spans)

    def answer(request):
        status, body = tempo(request)
        if fault == "unfinished" and "metrics" in body:
            return status, body | {"metrics": {"completedJobs": 3, "totalJobs": 9}}
        return (500, b"no") if fault == "refused" and len(server.requests) > 30 else (status, body)

    server = serve(answer)
    report = investigated(tempo={"url": server.url})
    assert report.diagnosis.outcome == "inconclusive"
    assert "Tempo traces unavailable in part" in report.diagnosis.blind_spots[0]


async def test_a_trace_that_is_too_large_for_tempo_costs_only_itself(serve):
    hour = Hour(40)
    large = min({span.trace_id for span in hour.spans}, key=lambda trace: trace[::-1])  # the first to be fetched
    packs = {"tempo": {"url": serve(Tempo(hour.spans, oversized=[large])).url}}
    found = await called(packs, hour.window, "tempo_traces", query="{}")
    approximately(found.data.rows, [span for span in hour.spans if span.trace_id != large])
    assert found.warnings == ("a trace was larger than Tempo's max_bytes_per_trace",)


@pytest.mark.parametrize("query", ["{} | count() > 2", "{} | count() > 2 with (most_recent=true)"])
async def test_failed_traces_are_searched_for_with_a_query_that_has_a_pipe_or_a_hint(serve, query):
    hour = Hour(40, failing="payment")
    packs = {"tempo": {"url": serve(Tempo(hour.spans)).url, "max_traces": 32}}
    found = await called(packs, hour.window, "tempo_traces", query=query)
    assert found.warnings == ()
    assert {span.span_id for span in hour.spans if span.error} <= {span.span_id for span in found.data.rows}


async def test_earlier_traces_that_tempo_gives_for_its_newest_seconds_are_left_out(serve):
    packs = {"tempo": {"url": serve(Tempo(Hour(40).spans)).url}}
    newest = Window(start=time.time() - 10, end=time.time())
    assert (await called(packs, newest, "tempo_traces", query="{}")).status == "empty"
