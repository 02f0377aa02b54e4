import json
from pathlib import Path

import pytest
import yaml

from rootcall.cli.setup import init
from rootcall.core.errors import InputError
from tests.support.plugins import called, tools_of, written

pytestmark = pytest.mark.slow

CONFIG = """
model: azure/gpt-4.1
api_key: model-credential
api_base: https://models.example.test
api_version: 2025-01-01
fast_model: anthropic/claude-haiku-4-5
max_steps: 20
cluster_name: prod
alertmanager_url: http://alerts.example.test
alertmanager_label: [severity=page]
jira_url: https://shop.atlassian.net
jira_username: ada@example.test
jira_api_key: "{{ env.JIRA_KEY }}"
jira_query: project = OPS
github_owner: shop
github_repository: web
github_pat: github-credential
slack_token: xoxb-credential
slack_channel: "#ops"
opsgenie_api_key: opsgenie-credential
custom_toolsets: [own.yaml, elsewhere.yaml]
custom_skill_paths: [skills]
toolsets:
  prometheus/metrics:
    enabled: true
    config:
      prometheus_url: PROMETHEUS
      headers: {Authorization: "Bearer {{ env.PROM_TOKEN }}", X-Odd: "a${b}"}
      verify_ssl: false
      tool_calls_return_data: true
  grafana/loki:
    config: {url: "https://grafana.example.test/", api_key: grafana-credential, grafana_datasource_uid: logs}
  grafana/tempo: {enabled: false}
  datadog/logs:
    config: {dd_api_key: dd-credential, dd_app_key: dd-credential, site_api_url: "https://api.datadoghq.eu"}
  datadog/traces:
    config: {api_key: dd-credential, app_key: dd-credential, api_url: "https://api.datadoghq.eu"}
  bash: {enabled: true}
  inline:
    tools: [{name: inline_echo, description: Echoes, command: 'echo "${UNSET:-a}" {{ word }}'}]
mcp_servers:
  flags: {config: {mode: stdio, command: "false", args: [--all]}, llm_instructions: Read first.}
"""


@pytest.fixture
def moved(serve, capsys):
    server = serve(lambda request: (200, {"status": "success", "data": {"version": "3.0"}}))
    Path("holmes/skills").mkdir(parents=True)
    written("holmes/own.yaml", {"toolsets": {"own": {"tools": [{"name": "own_echo", "command": "echo own"}]}}})
    init(from_holmes=written("holmes/config.yaml", CONFIG.replace("PROMETHEUS", server.url)))
    return server, capsys.readouterr().out


def test_the_converted_configuration_works(moved, monkeypatch):
    monkeypatch.setenv("PROM_TOKEN", "prom-credential")
    monkeypatch.setenv("JIRA_KEY", "jira-credential")
    given = {"config": Path("rootcall.yaml"), "use_model": False}
    assert called("prom_buildinfo", **given).status == "ok"
    headers = moved[0].requests[0].headers
    assert (headers["Authorization"], headers["X-Odd"]) == ("Bearer prom-credential", "a${b}")
    assert called("inline_echo", {"word": "b"}, **given).data == "a b"
    assert called("own_echo", **given).data == "own"


def test_each_setting_lands_in_its_place(moved):
    config = yaml.safe_load(Path("rootcall.yaml").read_text())
    assert config["models"][config["model"]] == {
        "model": "azure:gpt-4.1",
        "api_key": "model-credential",
        "base_url": "https://models.example.test",
        "api_version": "2025-01-01",
    }
    assert (config["summary_model"], config["agent"]) == ("anthropic:claude-haiku-4-5", {"max_turns": 20})
    packs = config["packs"]
    assert packs["loki"] == {
        "url": "https://grafana.example.test/api/datasources/proxy/uid/logs",
        "token": "grafana-credential",
    }
    assert (packs["datadog"]["site"], packs["datadog"]["use"]) == ("datadoghq.eu", ["logs", "spans"])
    assert (packs["github"]["repository"], packs["jira"]["token"]) == ("shop/web", "${JIRA_KEY}")
    assert packs["mcp/flags"] == {"command": "false", "args": ["--all"], "guidance": "Read first."}
    assert packs["prometheus"]["insecure_skip_verify"] is True and packs["slack"]["channel"] == "#ops"
    assert config["knowledge"] == {"folders": [str(Path("holmes/skills").absolute())]}
    assert Path("rootcall.yaml").stat().st_mode & 0o077 == 0


def test_it_says_what_was_left_and_prints_no_secret(moved):
    printed = moved[1]
    left = [line.partition(": ")[0].strip() for line in printed.partition("Not carried over:\n")[2].splitlines()[:-2]]
    assert sorted(left) == [
        "alertmanager_label",
        "cluster_name",
        "custom_toolsets elsewhere.yaml",
        "jira_query",
        "opsgenie_api_key",
        "toolsets.bash",
        "toolsets.grafana/tempo",
        "toolsets.kubernetes/core",
        "toolsets.prometheus/metrics.config.tool_calls_return_data",
    ]
    assert "before use: JIRA_KEY, PROM_TOKEN" in printed and "credential" not in printed


@pytest.mark.parametrize(
    "document",
    [
        {"model": "cohere/command", "max_steps": "many", "jira_username": "ada", "api_key": "a"},
        {"toolsets": ["a"], "mcp_servers": {"a": {"config": {"mode": "pigeon"}}, "b": 3}, "custom_toolsets": 7},
        {
            "toolsets": {
                "prometheus/metrics": {"enabled": True},
                "grafana/loki": {"config": {"url": "ftp://a", "headers": 3}},
            }
        },
    ],
    ids=json.dumps,
)
def test_what_would_not_work_is_left_out_so_that_the_result_loads(document, capsys):
    init(from_holmes=written("config.yaml", document))
    assert "Nothing was carried over" in capsys.readouterr().out
    assert set(tools_of(config=Path("rootcall.yaml"))) >= {"python_repl"}


def test_no_file_is_lost():
    source = written("config.yaml", {"toolsets": {"a": {"tools": [{"name": "a", "command": "true"}]}}})
    mine = written("rootcall-toolsets.yaml", "mine")
    with pytest.raises(InputError, match="already exists"):
        init(from_holmes=source)
    with pytest.raises(InputError, match="the file to convert"):
        init(from_holmes=source, config=source, force=True)
    assert mine.read_text() == "mine" and "command" in source.read_text() and not Path("rootcall.yaml").exists()
