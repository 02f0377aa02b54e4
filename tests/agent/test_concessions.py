"""Models whose rules a deployment or a gateway hides, and what `doctor` makes of them."""

import json

import pytest

import rootcall
from rootcall.app.doctor import examine
from rootcall.app.wiring import Options
from tests.support.model_rules import SIGNATURE
from tests.support.models import CutOff, Failure, ScriptedModel, agree, call

pytestmark = pytest.mark.slow

READ = call("series_range", component="payment")


@pytest.fixture
def behind(stack):
    def start(serves, *steps):
        stack.callback((server := ScriptedModel(*steps or (READ, agree), serves=serves)).close)
        return server

    return start


def entry(server, model="alias", **more):
    return {"model": model, "base_url": server.base_url} | more


def completes(bundle, *entries):
    models = {f"m{number}": one for number, one in enumerate(entries)}
    config = {"model": "m0", "fallback_models": list(models)[1:], "models": models}
    report = rootcall.investigate(bundle=bundle, config=config)
    assert (report.incomplete, report.diagnosis.author) == (None, "model")


@pytest.mark.parametrize(
    "path", ["", "/", "/openai", "/openai/v1/", "/openai/responses?api-version=2025-04-01-preview"]
)
def test_azure_is_asked_through_responses_and_gets_its_reasoning_back(bundle, behind, path):
    server = behind("gpt-6.1-sol")
    completes(bundle, entry(server, "azure:prod-oncall", base_url=server.url + path, api_key="dummy-key"))
    assert [(one.path, one.headers["api-key"]) for one in server.requests] == [
        ("/openai/v1/responses", "dummy-key")
    ] * 2
    assert "sealed-thought" in json.dumps(server.seen[1].body["input"])


@pytest.mark.parametrize(
    ("serves", "more", "route"),
    [
        (
            "gpt-6.1-sol",
            {"api_version": "2025-04-01-preview", "temperature": 0.2},
            "/deployments/prod/chat/completions",
        ),
        ("gpt-35-turbo", {}, "/deployments/prod/chat/completions"),
        ("gpt-4o", {}, "/v1/responses"),
    ],
)
def test_any_deployment_on_azure_finds_a_route_that_takes_it(bundle, behind, serves, more, route):
    server = behind(serves)
    completes(bundle, entry(server, "azure:prod", base_url=server.url, **more))
    assert [one.route for one in server.requests[-2:]] == [f"/openai{route}"] * 2


def test_a_gateway_to_azure_that_has_only_the_older_route_is_asked_there(bundle, behind):
    server = behind("gpt-4o", Failure(404), READ, agree)
    completes(bundle, entry(server, "azure:gpt-4o", base_url=server.url))
    assert "/deployments/gpt-4o/" in server.requests[-1].route


@pytest.mark.parametrize(
    ("name", "serves", "more", "refusals"),
    [
        ("gpt-6.1-sol", None, {}, 1),
        ("alias", "o3", {}, 1),
        ("alias", "gpt-6.1-sol", {"temperature": 0.2}, 3),
        ("gpt-5-alias", "mistral-large", {}, 1),
    ],
    ids=["tools with reasoning", "max_tokens", "three at once", "max_completion_tokens"],
)
def test_a_refused_parameter_is_mended_once_and_stays_mended(bundle, behind, name, serves, more, refusals):
    server = behind(serves)
    completes(bundle, entry(server, name, **more))
    assert len(server.requests) == 2 + refusals


def test_gemini_gets_its_signatures_back_through_chat_completions(bundle, behind):
    server = behind("gemini-3-pro")
    completes(bundle, entry(server))
    assert len(server.requests) == 2
    assert server.seen[1].body["messages"][2]["tool_calls"][0]["extra_content"] == SIGNATURE


@pytest.mark.parametrize("name", ["deepseek-v4", "alias"])
def test_deepseek_gets_reasoning_on_every_turn_with_calls(bundle, behind, name):
    completes(bundle, entry(behind("deepseek-v4"), name))


@pytest.mark.parametrize(
    ("first", "name", "second"),
    [
        ("qwen", "other", "gemini-3-pro"),
        ("qwen", "other", "deepseek-v4"),
        ("gemini-3-pro", "other", "mistral-large"),
        ("gemini-3-pro", "openai:gpt-6.1-sol", None),
    ],
)
def test_a_fallback_takes_the_calls_that_another_model_made(bundle, behind, first, name, second):
    completes(bundle, entry(behind(first, READ, Failure(401))), entry(behind(second, agree), name))


STATUS = call("status", service="api")


@pytest.mark.parametrize(
    ("serves", "steps", "ok", "words"),
    [
        ("gemini-3-pro", (STATUS, "Up."), True, "called a tool and took its result"),
        ("gpt-6.1-sol", (STATUS, "Up."), True, "only with reasoning off"),
        ("qwen", ("Up.",), True, "did not call the tool"),
        ("vllm-with-no-parser", ("Up.",), False, "--enable-auto-tool-choice"),
        ("qwen", (STATUS, Failure(400, "roles must alternate")), False, "roles must alternate"),
        ("qwen", (CutOff(),), False, "raise max_output_tokens"),
    ],
)
@pytest.mark.anyio
async def test_doctor_tries_a_tool_and_a_second_turn(behind, serves, steps, ok, words):
    config = {"model": "m", "models": {"m": entry(behind(serves, *steps))}}
    (probe,) = [probe for probe in await examine(Options(config=config)) if probe.name == "model"]
    assert (probe.ok, words in probe.detail) == (ok, True), probe.detail
