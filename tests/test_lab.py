"""The main job, end to end: a real fault, a real alert, a real Prometheus."""

import json
import os
import re
import time

import pytest

import rootcall
from lab.shop import FAULTS, Shop
from tests.conftest import require
from tests.support.models import call, submit

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("lab")]
HEALTHY_SECONDS = 20
CAUSES = {
    "latency": "delay",
    "errors": "errors",
    "cpu": "cpu_saturation",
    "memory": "memory_pressure",
    "dead": "dependency_down",
}


@pytest.fixture
def broken(tmp_path, stack):
    """Breaks a fresh shop, and returns it with the flags that hand its alert to rootcall."""
    require("prometheus")
    require("prometheus-alertmanager", "alertmanager")

    def run(service, fault):
        shop = stack.enter_context(Shop(tmp_path / "shop"))
        time.sleep(HEALTHY_SECONDS)
        shop.inject(service, fault)
        payload = shop.alert()
        assert payload["commonLabels"]["service"] == "frontend"
        (tmp_path / "alert.json").write_text(json.dumps(payload))
        return shop, ["investigate", "--alert", "alert.json", "--prometheus", shop.prometheus.url]

    return run


def names_the_broken_service(cli, broken, service, fault):
    shop, command = broken(service, fault)
    report = cli.json(*command, "--no-model")
    diagnosis = report["diagnosis"]
    assert (diagnosis["outcome"], diagnosis["component"], diagnosis["cause"]) == ("cause_found", service, CAUSES[fault])
    assert (report["path"][0], report["path"][-1]) == (service, "frontend")
    assert rootcall.investigate(alert="alert.json", config=shop.config).diagnosis.component == service
    return command


@pytest.mark.parametrize(("service", "fault"), [("inventory", "errors"), ("payment", "dead")])
def test_the_report_names_the_broken_service_and_not_the_one_that_alerted(cli, broken, service, fault):
    names_the_broken_service(cli, broken, service, fault)


def test_triage_and_then_a_model_in_each_wire_format_name_the_slow_service(cli, broken, scripted, monkeypatch):
    command = names_the_broken_service(cli, broken, "payment", "latency")
    served = "sum by (service) (rate(http_server_request_duration_seconds_%s[5s]))"
    code = (
        "rise = {one['labels']['service']: one['values'][-1] / percentile(one['values'], 10)"
        " for one in prom_range_0['series']}\n"
        "worst = max(rise, key=rise.get)\n"
        "print(worst, round(rise[worst], 1))"
    )

    def conclude(seen):
        name, ratio = re.search(r"\n(\w+) ([\d.]+)$", seen.last).groups()
        return submit(name, facts=[(f"{name} is {ratio} times slower than usual.", seen.evidence, f"{name} {ratio}")])

    for name, path in (
        ("scripted", "/chat/completions"),
        ("openai:scripted", "/responses"),
        ("anthropic:scripted", "/messages"),
    ):
        look = call("prom_range", query=f"{served % 'sum'} / {served % 'count'}", start="now-2m", step="1s")
        model = scripted(look, call("python_repl", code=code), conclude)
        for provider, url in (("OPENAI", model.base_url), ("ANTHROPIC", model.url)):
            monkeypatch.setenv(f"{provider}_BASE_URL", url)
            monkeypatch.setenv(f"{provider}_API_KEY", "dummy-key")
        report = cli.json(*command, *(model.flags if name == "scripted" else ["--model", name]))
        assert path in model.requests[0].path
        assert (report["diagnosis"]["author"], report["diagnosis"]["component"]) == ("model", "payment")
        assert (report["diagnosis"]["dropped"], report["usage"]["turns"], report["usage"]["tool_calls"]) == ([], 3, 2)


@pytest.mark.soak
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("service", ["checkout", "catalog", "inventory", "payment"])
def test_every_fault_in_every_service_is_named(cli, broken, service, fault):
    names_the_broken_service(cli, broken, service, fault)


@pytest.mark.llama
def test_a_tiny_real_model_cannot_spoil_the_report(broken):
    if not (url := os.environ.get("ROOTCALL_LLAMA_URL")):
        pytest.skip("set ROOTCALL_LLAMA_URL to a llama-server's /v1")
    shop, _ = broken("payment", "latency")
    entry = {"model": "local", "base_url": url, "context_window": 8192, "max_output_tokens": 200, "timeout": "5m"}
    config = {"model": "local", "models": {"local": entry}, "agent": {"max_turns": 4, "deadline": "10m"}}
    report = rootcall.investigate(alert="alert.json", prometheus=shop.prometheus.url, config=config)
    print(report.usage, report.diagnosis.author, report.incomplete)
    assert report.usage.turns >= 1
    assert report.usage.input_tokens > 1000
    assert report.diagnosis.component == "payment"
