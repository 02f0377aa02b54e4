from pathlib import Path

import pytest

from rootcall.core.errors import InputError
from tests.support.models import call, submit
from tests.support.plugins import called, failures, investigated, tools_of, written

pytestmark = pytest.mark.servers

# In the form of HolmesGPT's files, with each key that it documents.
FILE = """
toolsets:
  shop/releases:
    description: Releases of the shop
    docs_url: https://example.test/docs
    icon_url: https://example.test/icon.svg
    tags: [cli]
    installation_instructions: Nothing to install.
    llm_instructions: "Start with {{ tool_names[0] }}, in {{ config.region }}. {{ env.SHOP_API_KEY }}"
    config: {region: "{{ env.SHOP_REGION }}"}
    approval_required_tools: ["*-restart"]
    prerequisites:
      - command: echo ready
        expected_output: ready
      - env: [SHOP_API_KEY]
    tools:
      - name: release-notes
        description: A release's notes
        user_description: notes of {{ release }}
        command: echo "notes of {{ release }} in {{ config.region }}"{% if team %} for {{ team }}{% endif %}
      - name: release_key
        description: The key
        script: |
          #!/bin/bash
          # {{ this }} is no parameter
          for attempt in $(seq {{ times }}); do echo "attempt $attempt with $SHOP_API_KEY"; done
        parameters:
          times: {type: integer, description: how often, required: true}
        transformers:
          - name: llm_summarize
            config: {input_threshold: 200, prompt: Count the attempts.}
      - {name: release_region, description: Where, command: "echo 'in $SHOP_REGION, ${SHOP_REGION} and $NF'"}
      - {name: release_nothing, description: Prints nothing, command: "true"}
      - {name: release_failure, description: Fails, command: "echo no such release; exit 1"}
      - {name: shop-restart, description: Restarts, command: touch restarted}
  off:
    enabled: false
    tools: [{name: never, description: Never, command: "true"}]
"""


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "eu")
    monkeypatch.setenv("SHOP_API_KEY", "plain-words-of-a-key")
    return {"toolsets": [written("shop.yaml", FILE)]}


def test_a_holmes_file_loads_as_it_is(shop):
    tools = tools_of(**shop)
    assert "never" not in tools and failures(**shop) == []
    assert tools["release_notes"].schema["required"] == ["release"]
    assert tools["release_key"].parameters == ["times"]
    assert called("release_notes", {"release": "$(touch ran)"}, **shop).data == "notes of $(touch ran) in eu"
    assert called("release_notes", {"release": 7, "team": "web"}, **shop).data == "notes of 7 in eu for web"
    assert "plain-words" not in called("release_key", {"times": 2}, **shop).data
    assert called("release_region", **shop).data == "in eu, eu and $NF"
    assert called("release_nothing", **shop).status == "empty"
    failed = called("release_failure", **shop)
    assert failed.status == "error" and "no such release" in failed.digest
    assert not Path("ran").exists()


def test_a_model_gets_the_instructions_and_the_summary_but_not_what_needs_approval(shop, scripted):
    model = scripted([call("shop_restart"), call("release_key", times=20)], submit(None, outcome="inconclusive"))
    small = scripted("Twenty attempts.")
    config = {"summary_model": "small", "models": {"small": {"model": "small", "base_url": small.base_url}}}
    investigated(config=config, **shop, **model.options)
    assert "Start with release_notes, in eu." in model.seen[0].tools["release_notes"]["function"]["description"]
    assert "plain-words" not in str(model.seen[1].body)
    assert "needs approval" in model.seen[1].all and not Path("restarted").exists()
    assert "Twenty attempts." in model.seen[1].all and "attempt 19" not in model.seen[1].all
    assert "Count the attempts." in small.seen[0].all and "plain-words" not in small.seen[0].all


GOOD = {"name": "good", "description": "Works", "command": "echo fine"}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"tools": [GOOD | {"name": "a", "command": "echo {{ env.NO_SUCH }}"}]}, "variable NO_SUCH"),
        ({"tools": [GOOD | {"name": "a"}], "prerequisites": [{"env": ["NO_SUCH"]}]}, "variable NO_SUCH"),
        ({"tools": [GOOD | {"name": "a"}], "prerequisites": [{"command": "exit 4"}]}, "`exit 4` is not met"),
        ({"tools": [GOOD | {"name": "a"}], "prerequisites": [{"command": "echo 1", "expected_output": "2"}]}, "'2'"),
        ({"tools": [GOOD | {"name": "a", "command": "eval {{ x }}"}]}, "tool a: 'x' would be run as code"),
        ({"tools": [{"name": "a"}]}, "tool a: must have one of"),
        ({"tools": ["a"]}, "tool 1: must be a mapping"),
        ({"tools": [GOOD]}, "good is left out"),
        ({"tools": [GOOD], "prerequisites": [{"command": "true"}]}, "good is left out"),
        ({"config": {"prometheus_url": "http://localhost"}}, "--from-holmes"),
        ("text", "must be a mapping"),
    ],
)
def test_what_cannot_load_shows_as_failed_and_the_rest_works(entry, words):
    given = {"toolsets": [written("tools.yaml", {"toolsets": {"first": {"tools": [GOOD]}, "second": entry}})]}
    (failure,) = failures(**given)
    assert failure.startswith("second: ") and words in failure
    assert "a" not in tools_of(**given)
    assert called("good", **given).data == "fine"


@pytest.mark.parametrize("text", ["", "toolsets: [a]", "a: b: c", "tools: {}", "toolsets: &a {b: *a}"])
def test_a_file_that_is_no_toolset_is_bad_input_when_a_flag_names_it(text):
    with pytest.raises(InputError, match=r"tools\.yaml"):
        tools_of(toolsets=[written("tools.yaml", text)])


def test_the_flag_works_beside_a_bundle(shop, bundle, cli):
    flags = ["--toolset", shop["toolsets"][0], "--bundle", bundle]
    assert "notes of v2 in eu" in cli("tools", "call", "release_notes", "--args", '{"release": "v2"}', *flags).stdout


@pytest.fixture
def wiki(serve):
    server = serve(lambda request: (200, {"path": request.path}))
    endpoint = {
        "hosts": [server.url],
        "paths": ["/api/*"],
        "methods": ["GET", "POST"],
        "auth": {"type": "header", "name": "X-Wiki", "value": "wiki-credential"},
    }
    entry = {"type": "http", "description": "The wiki.", "config": {"endpoints": [endpoint]}}
    return server, {"toolsets": [written("wiki.yaml", {"toolsets": {"team-wiki": entry}})]}


def test_an_http_toolset_reads_with_its_credentials_and_asks_before_it_sends(wiki):
    server, given = wiki
    assert called("team_wiki_request", {"url": f"{server.url}/api/a?q=b c"}, **given).data == {"path": "/api/a?q=b%20c"}
    assert server.requests[0].headers["X-Wiki"] == "wiki-credential"
    assert tools_of(**given)["team_wiki_send"].policy == "ask"
    called("team_wiki_send", {"url": f"{server.url}/api/a", "method": "post", "body": '{"a": 1}'}, **given)
    assert (server.requests[1].method, server.requests[1].json) == ("POST", {"a": 1})


def test_an_http_toolset_reaches_only_what_it_lists(wiki, serve):
    (server, given), other = wiki, serve(lambda request: (200, {}))
    elsewhere = other.url.removeprefix("http://")
    urls = [f"{other.url}/api/a", f"{server.url}@{elsewhere}/api/a", f"{server.url}\\@{elsewhere}/api/a", "/api/a"]
    urls += [f"{server.url}/admin", f"{server.url}/api/../admin", f"{server.url}/api/%2e%2e/admin"]
    for url in urls:
        with pytest.raises(InputError, match=r"not allowed|must be a whole"):
            called("team_wiki_request", {"url": url}, **given)
    for name, method in [("team_wiki_request", "POST"), ("team_wiki_send", "DELETE")]:
        with pytest.raises(InputError):
            called(name, {"url": f"{server.url}/api/a", "method": method}, **given)
    assert not server.requests and not other.requests
