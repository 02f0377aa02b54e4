"""Jaeger is real; Tempo is a stand-in."""

import pytest

from rootcall.plugin import InputError, Span
from tests.support.records import Hour, called, investigated, verdict
from tests.support.vendors import Tempo

pytestmark = pytest.mark.anyio


def approximately(found, spans):
    by_id = {span.span_id: span for span in spans}
    assert {span.span_id for span in found} == set(by_id)
    for span in found:
        assert span == pytest.approx(by_id[span.span_id], abs=1e-5)


@pytest.mark.servers
async def test_jaeger_lists_services_searches_and_gets_one_trace(jaeger):
    hour = Hour(30, slow="payment", failing="payment")
    jaeger.add(hour.spans)
    packs, trace = {"jaeger": {"url": jaeger.url}}, hour.spans[-1].trace_id

    async def traces(**arguments):
        return await called(packs, hour.window, "jaeger_traces", **arguments)

    assert (await traces()).data == ["catalog", "checkout", "frontend", "payment"]
    approximately(
        (await traces(service="payment", min_ms=300)).data.rows, [s for s in hour.spans if s.start >= hour.onset]
    )
    one = await traces(trace_id=trace.upper())
    approximately(one.data.rows, [span for span in hour.spans if span.trace_id == trace])
    assert one.link == f"{jaeger.url}/trace/{trace}"
    assert (await traces(trace_id="abc123")).status == "empty"
    with pytest.raises(InputError, match="not a trace id"):
        await traces(trace_id="../services")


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
