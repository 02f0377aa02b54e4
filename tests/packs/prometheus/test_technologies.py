"""Technologies on a real Prometheus with made-up history."""

import asyncio

import pytest

import rootcall
from rootcall.app.wiring import open_store
from rootcall.gateway import StoredLedger
from rootcall.packs.prometheus import promql
from rootcall.packs.prometheus.api import Api
from rootcall.packs.prometheus.planning import measure_plans, plans
from rootcall.packs.prometheus.queries import Server, dotted_names, plain
from rootcall.packs.prometheus.settings import Settings
from rootcall.technologies import PLACEHOLDER, built_in


def diagnosed(history, **settings):
    config = {"packs": {"prometheus": {"url": history.load().url, **settings}}}
    return rootcall.investigate(config=config, start=history.onset).diagnosis


def redis(history, used, evicting=0):
    labels = {"job": "carts", "instance": "10.0.0.4:9121"}
    history.gauge("redis_up", 1, **labels)
    history.gauge("redis_memory_max_bytes", 100, **labels)
    history.gauge("redis_memory_used_bytes", history.level(*used, noise=0), **labels)
    history.counter("redis_evicted_keys_total", evicting, **labels)
    return history


def test_every_built_in_query_is_valid_promql(history):
    async def run(queries):
        api = Api(Settings(url=history.url))
        answers = [await api.call("query", [("query", query)], dict, post=True) for query in queries]
        await api.close()
        return {answer.data["resultType"] for answer in answers}

    queries = []
    for technology in built_in():
        for measure in technology.signal:
            for query in measure.query:
                names = frozenset(match[1].partition("|")[0] for match in PLACEHOLDER.finditer(query))
                server = Server(names, frozenset(("job", *technology.component, *measure.apart)), {}, {})
                (plan,) = measure_plans(server, measure.model_copy(update={"query": (query,)}), technology)
                queries.append(plan.query.replace("RANGE]", "1m]"))
    assert asyncio.run(run(queries)) == {"vector"}


def test_a_full_store_is_found_whatever_its_job_is_called_with_how_to_confirm_and_cure_it(history):
    diagnosis = diagnosed(redis(history, (40, 100)))
    assert (diagnosis.component, diagnosis.cause) == ("carts", "memory_pressure")
    assert "redis-cli info memory" in diagnosis.next_steps[0]
    assert "Raise maxmemory" in diagnosis.next_steps[1]


@pytest.mark.parametrize("evicting", [0, 20])
def test_a_cache_that_was_always_full_is_no_incident(history, evicting):
    assert diagnosed(redis(history, (100, 100), evicting)).outcome == "no_incident"


@pytest.mark.parametrize(("limit", "outcome"), [((20, 20), "cause_found"), ((4, 20), "no_incident")])
def test_an_unknown_gauge_is_judged_against_a_limit_and_not_a_high_water_mark(history, limit, outcome):
    history.gauge("up", 1, job="kiln")
    history.gauge("kiln_trays_in_use", history.level(4, 20, noise=0), job="kiln")
    history.gauge("kiln_trays_max", history.level(*limit, noise=0), job="kiln")
    assert diagnosed(history).outcome == outcome


def test_a_users_query_that_the_server_refuses_costs_the_others_nothing(history, tmp_path):
    text = 'recognised_by = "redis_up"\n[[signal]]\nname = "x"\nquery = "no_such(<redis_up>)"\nkind = "up"\n'
    (tmp_path / "mine.toml").write_text(text)
    diagnosis = diagnosed(redis(history, (40, 100)), technologies=str(tmp_path))
    assert diagnosis.cause == "memory_pressure"
    assert any("no_such" in spot for spot in diagnosis.blind_spots)


def test_a_status_that_is_not_understood_gives_no_error_rate(history):
    history.counter("till_requests_total", 5, job="till", verdict="refused")
    history.counter("door_requests_total", 5, job="door", code="200")
    report = rootcall.investigate(prometheus=history.load().url, start=history.onset)

    ledger = StoredLedger(open_store(), report.case).load()
    tables = [ledger[read.id].data for read in report.evidence if read.call.startswith("prom_range")]
    rated = {row["job"] for table in tables for row in table.labels if row.get("signal", "").endswith("error rate")}
    assert rated == {"door"}


def test_a_native_histogram_with_dots_in_its_names_gives_latency_traffic_and_errors():
    metrics, labels = ["http.server.request.duration_seconds"], ["service.name", "http.response.status_code"]
    dotted = dotted_names(metrics, labels)
    server = Server(frozenset(map(plain, metrics)), frozenset(map(plain, labels)), {}, {}, dotted=dotted)
    queries = {plan.name: promql.respelled(plan.query, dotted) for plan in plans(server)}
    selected = '{__name__="http.server.request.duration_seconds"}'
    assert queries["requests"] == f'histogram_count(sum by ("service.name") (rate({selected}[RANGE])))'
    assert '"http.response.status_code"=~"5.."' in queries["error rate"]
    assert queries["mean latency"].startswith("histogram_sum(")


def test_plain_envoy_gives_its_clusters_errors(history):
    labels = {"job": "gateway", "envoy_cluster_name": "basket"}
    history.gauge("envoy_listener_manager_total_listeners_active", 1, job="gateway")
    history.counter("envoy_cluster_upstream_rq_xx", history.level(50, 30), envoy_response_code_class="2", **labels)
    history.counter("envoy_cluster_upstream_rq_xx", history.level(0, 20), envoy_response_code_class="5", **labels)
    diagnosis = diagnosed(history)
    assert (diagnosis.component, diagnosis.cause) == ("gateway", "errors")
    assert "error rate for basket" in diagnosis.facts[0].text


@pytest.mark.parametrize("status", [{"grpc_status": "UNAVAILABLE"}, {"otel_status_code": "ERROR"}])
def test_a_failure_is_seen_beside_another_metrics_status_label(history, status):
    history.counter("door_requests_total", 5, job="door", code="200")
    history.counter("till_requests_total", 20, job="till", **dict.fromkeys(status, "OK"))
    history.counter("till_requests_total", history.level(0, 8), job="till", **status)
    diagnosis = diagnosed(history)
    assert (diagnosis.component, diagnosis.cause) == ("till", "errors")
