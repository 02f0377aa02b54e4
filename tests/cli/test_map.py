"""`rootcall map`, as a person runs it."""

import json

import pytest

from rootcall.core.diagnosis import Citation
from rootcall.core.system import MapEdge, Support
from rootcall.core.times import iso
from rootcall.render.system import evidence_line
from tests.support.command import Command
from tests.support.prometheus import History

pytestmark = pytest.mark.slow

rootcall = Command()
BALANCED = '10.1.1.1:4000 [01/Jan/2030:10:00:00.000] front {} 0/0/0/9/9 200 13 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"'


def write_logs(folder, time, **lines):
    folder.mkdir()
    for service, messages in lines.items():
        (folder / f"{service}.log").write_text("".join(f"{iso(time)} {message}\n" for message in messages))
    return folder


@pytest.fixture
def flags(prometheus, tmp_path):
    history = History(prometheus)
    for job, address in (("api", "10.0.0.5:80"), ("billing", "10.0.0.7:8080"), ("stock", "10.0.0.8:80")):
        history.gauge("up", 1, job=job, instance=address)
        history.histogram("http_server_request_duration_seconds", 20, 0.05, job=job, instance=address)
    history.histogram("http_client_request_duration_seconds", 5, 0.05, job="api", server_address="stock")
    history.load()
    api = ["INFO calling 10.0.0.7:8080", "INFO Connected to amqp://mq.example.net", "INFO connecting to localhost:7777"]
    logs = write_logs(tmp_path / "logs", history.end - 600, lb=[BALANCED.format("api/a1")], api=api)
    config = tmp_path / "map.yaml"
    config.write_text(json.dumps({"topology": {"billing": ["ledger"]}}))
    return "map", "--prometheus", prometheus, "--logs", logs, "--end", iso(history.end), "--config", config


def test_each_edge_says_how_it_is_known_and_its_evidence_can_be_checked(flags):
    system = rootcall.json(*flags)
    edges = {(edge["source"], edge["target"]): edge["evidence"][0] for edge in system["edges"]}
    assert {ends: support["origin"] for ends, support in edges.items()} == {
        ("lb", "api"): "logs",
        ("api", "billing"): "logs",
        ("api", "mq.example.net"): "logs",
        ("api", "stock"): "metrics",
        ("billing", "ledger"): "configured",
    }
    cited = edges["api", "billing"]["citation"]
    assert cited["quote"] in json.dumps(rootcall.json("show", system["case"], cited["evidence"]))
    broker = next(entity for entity in system["entities"] if entity["name"] == "mq.example.net")
    assert (broker["kind"], broker["technology"], broker["seen_in"]) == ("External", "rabbitmq", [])
    assert [call["address"] for call in system["unplaced"]] == ["localhost:7777"]

    printed = " ".join(rootcall(*flags).stdout.split())
    assert "billing calls ledger configured in 'topology'" in printed
    assert "api called localhost:7777, where nothing is known to listen" in printed


def test_a_start_opens_the_window(tmp_path):
    logs = write_logs(tmp_path / "logs", 1_700_000_000, api=["INFO Connected to Redis"])
    with (logs / "api.log").open("a") as file:
        file.write(f"{iso(1_700_009_000)} INFO Connected to MySQL\n")
    assert [edge["target"] for edge in rootcall.json("map", "--logs", logs)["edges"]] == ["mysql", "redis"]
    later = rootcall.json("map", "--logs", logs, "--start", iso(1_700_008_000))
    assert [edge["target"] for edge in later["edges"]] == ["mysql"]


def test_names_stay_text_in_mermaid(tmp_path):
    config = tmp_path / "map.yaml"
    config.write_text(json.dumps({"topology": {'a"] --> x["<b>': ["end"]}}))
    assert rootcall("map", "--config", config, "--mermaid").stdout.splitlines()[:4] == [
        "flowchart LR",
        '  n1["a#34;#93; --#62; x#91;#34;#60;b#62;<br>Service"]',
        '  n2["end<br>Service"]',
        '  n1 -->|"calls (configured)"| n2',
    ]


def test_bad_input_gets_one_line(tmp_path):
    logs = write_logs(tmp_path / "logs", 1_700_000_000, api=["INFO ready"])
    assert "nothing to read" in rootcall.error("map")
    assert "choose one of" in rootcall.error("map", "--json", "--mermaid")
    assert "must be after the start" in rootcall.error("map", "--logs", logs, "--start", "now-1h", "--end", "now-2h")


def test_exporters_stand_for_what_they_watch_and_logs_join_their_jobs(history, tmp_path):
    history.gauge("node_uname_info", 1, job="machines", instance="10.0.0.5:9100")
    for name, level in (("avail", 5e9), ("size", 9e9)):
        history.gauge(f"node_filesystem_{name}_bytes", level, job="machines", instance="10.0.0.5:9100", mountpoint="/")
    history.gauge("probe_success", 1, job="prober", instance="https://shop.example/")
    for job, host, server in (("orders", "10.0.0.6", "localhost:5432"), ("audit", "10.0.0.9", "db.internal:5432")):
        history.gauge("pg_up", 1, job=job, instance=f"{host}:9187")
        history.gauge("pg_static", 1, job=job, instance=f"{host}:9187", server=server)
    front = {"job": "front", "instance": "10.0.0.2:8404"}
    history.gauge("haproxy_process_start_time_seconds", 1, **front)
    history.gauge("haproxy_server_sessions_total", 1, proxy="shop", server="blue", **front)
    for job, instance in {(row["job"], row["instance"]) for row, _ in history.series} | {("shop", "10.0.0.5:80")}:
        history.gauge("up", 1, job=job, instance=instance)
    logs = write_logs(
        tmp_path / "logs",
        history.load().end - 600,
        web1=["INFO Listening at: http://10.0.0.5:80 (7)", "INFO connecting to 10.0.0.6:5432"],
        blue=["INFO connecting to db.internal:5432"],
        haproxy=[BALANCED.format("shop/blue")],
        stranger=["INFO Listening at: http://0.0.0.0:80 (7)"],
    )
    system = rootcall.json("map", "--prometheus", history.url, "--logs", logs, "--end", iso(history.end))
    services = {entity["name"] for entity in system["entities"] if entity["kind"] == "Service"}
    assert [entity["seen_in"] for entity in system["entities"] if entity["name"] == "10.0.0.5"] == [["metrics"]]
    assert services == {"front", "shop", "orders", "audit", "stranger"}
    assert {(edge["source"], edge["relation"], edge["target"], edge["guess"]) for edge in system["edges"]} == {
        ("front", "calls", "shop", False),
        ("shop", "calls", "orders", False),
        ("shop", "calls", "audit", False),
        ("shop", "runs_on", "10.0.0.5", False),
    }
    assert all(edge["evidence"][0]["citation"] for edge in system["edges"])


@pytest.mark.parametrize(
    ("quote", "shown"),
    [
        ('{job="lb",proxy="api",signal="sessions: edges"}', 'sessions{job="lb",proxy="api"}'),
        ('{signal="api:calls: error rate",to="db"}', 'api:calls{to="db"}'),
        ('kills{job="a",signal="TERM: asked"}', 'kills{job="a",signal="TERM: asked"}'),
    ],
)
def test_an_edges_series_is_named_by_its_metric(quote, shown):
    support = Support(origin="metrics", citation=Citation(evidence="e4", quote=quote))
    edge = MapEdge(source="lb", relation="calls", target="api", guess=False, evidence=[support])
    assert evidence_line(edge) == f"metrics: {shown} [e4]"
