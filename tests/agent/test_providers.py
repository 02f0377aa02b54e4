import json
import re

import pytest

import rootcall
from rootcall.agent.models import ModelEntry, choose
from tests.support.models import CutOff, Failure, agree, call

pytestmark = pytest.mark.slow

PROVIDERS = {
    "openai:gpt-6.1-sol": ("/v1/responses", {"OPENAI_BASE_URL": "{}/v1", "OPENAI_API_KEY": "dummy-key"}),
    "claude-sonnet-5-5": ("/v1/messages", {"ANTHROPIC_BASE_URL": "{}", "ANTHROPIC_API_KEY": "dummy-key"}),
    "azure:prod": ("/openai/v1/responses", {"AZURE_OPENAI_ENDPOINT": "{}", "AZURE_OPENAI_API_KEY": "dummy"}),
    "ollama:qwen3:8b": ("/api/chat", {"OLLAMA_BASE_URL": "{}/v1"}),
    "vllm:qwen": ("/v1/chat/completions", {"VLLM_BASE_URL": "{}/v1"}),
    "bedrock:amazon.nova-pro-v1:0": ("/converse", {"AWS_ENDPOINT_URL": "{}", "AWS_REGION": "us-east-1"}),
    "gemini-2.5-flash": (":generateContent", {"GOOGLE_GEMINI_BASE_URL": "{}", "GEMINI_API_KEY": "dummy-key"}),
}


@pytest.fixture
def through(bundle, scripted, monkeypatch):
    def investigate(name, *first, **config):
        model = scripted(*first, call("series_range", component="payment"), agree)
        for variable, value in PROVIDERS[name][1].items():
            monkeypatch.setenv(variable, value.format(model.url))
        if name.startswith(("gemini", "bedrock")):  # so that no default of an SDK's can lead elsewhere
            config["models"] = {name: {"model": str(choose(name, {})), "base_url": model.url}}
        return model, rootcall.investigate(bundle=bundle, model=name, config=config)

    return investigate


@pytest.mark.parametrize("name", PROVIDERS)
def test_each_provider_completes_a_case_in_its_own_wire_format(through, name):
    model, report = through(name)
    assert (report.incomplete, report.diagnosis.author) == (None, "model")
    assert PROVIDERS[name][0] in model.requests[-1].path
    assert "payment::latency_p95_ms" in model.requests[-1].body.decode()
    assert (report.usage.input_tokens, report.usage.output_tokens) == (2000, 100)


def limit_of(seen):
    return int(re.search(r'(?i)(?:max_?\w*tokens|num_predict)": (\d+)', json.dumps(seen.body))[1])


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_reply_that_thinking_cut_off_is_asked_for_again_with_more_tokens(through, name):
    model, report = through(name, CutOff())
    assert (report.incomplete, report.usage.output_tokens) == (None, 150)
    assert model.seen[1].texts == model.seen[0].texts
    assert list(map(limit_of, model.seen)) in ([4000, 16_000, 16_000], [16_000, 32_000, 32_000])


@pytest.mark.parametrize(("agent", "asked"), [({}, 2), ({"max_output_tokens": 900}, 1)])
def test_a_reply_that_stays_cut_off_names_the_setting(bundle, scripted, agent, asked):
    model = scripted(CutOff())
    report = rootcall.investigate(bundle=bundle, config={"agent": agent}, **model.options)
    assert "raise max_output_tokens" in report.incomplete
    assert len(model.seen) == asked


def test_text_that_was_cut_off_is_not_taken_for_a_whole_answer(bundle, scripted):
    model = scripted(CutOff("It is safe to restart it, unless"))
    assert "raise max_output_tokens" in rootcall.investigate(bundle=bundle, **model.options).incomplete
    assert "unless\n[Incomplete" in rootcall.ask("Can I restart it?", bundle=bundle, **model.options).text


@pytest.mark.parametrize("name", ["openai:gpt-6.1-sol", "claude-sonnet-5-5"])
def test_a_turn_of_thinking_alone_is_not_sent_back(through, name):
    assert through(name, "")[1].incomplete is None


@pytest.mark.parametrize(
    ("name", "said", "most"),
    [
        ("claude-sonnet-5-5", "max_tokens: 16000 > 8192, which is the maximum allowed for claude-x-20241022", 8191),
        ("openai:gpt-6.1-sol", "max_tokens is too large: 16000. This model supports at most 4096 tokens", 4095),
        ("gemini-2.5-flash", "maxOutputTokens is out of the supported range", 4000),
    ],
)
def test_a_model_that_allows_fewer_output_tokens_gets_fewer(through, name, said, most):
    model, report = through(name, Failure(400, said))
    assert (report.incomplete, list(map(limit_of, model.seen))) == (None, [16_000, most, most])


def test_bedrock_caches(through):
    assert "cachePoint" in through("bedrock:amazon.nova-pro-v1:0")[0].seen[1].body["system"][-1]


def test_openai_stores_nothing_gets_its_reasoning_back_and_is_priced(through):
    model, report = through("openai:gpt-6.1-sol")
    second = model.seen[1].body
    assert second["store"] is False
    assert "sealed-thought" in json.dumps(second["input"])
    assert {"type": "function_call_output", "call_id": "call_1_0"}.items() <= second["input"][-1].items()
    assert not any(tool["strict"] for tool in second["tools"])
    assert report.usage.cost > 0


def test_anthropic_caches_gets_its_thinking_back_and_is_never_forced(through):
    model, _ = through("claude-sonnet-5-5", agent={"max_turns": 2})
    last = model.seen[1].body
    assert "cache_control" in last["system"][-1]
    assert "cache_control" in last["messages"][-1]["content"][-1]
    assert last["messages"][1]["content"][0] == {
        "type": "thinking",
        "thinking": "Let me look.",
        "signature": "sealed-thought",
    }
    assert [block["type"] for block in last["messages"][-1]["content"]] == ["tool_result", "text"]
    assert last.get("tool_choice", {"type": "auto"})["type"] == "auto"
    assert not {"temperature", "thinking"} & set(last)


def test_a_named_entry_sets_temperature_output_limit_and_key(bundle, scripted):
    model = scripted(agree)
    entry = {
        "model": "m",
        "base_url": model.base_url,
        "temperature": 0.2,
        "max_output_tokens": 900,
        "api_key": "k-123456",
    }
    rootcall.investigate(bundle=bundle, model="mine", config={"models": {"mine": entry}})
    assert (model.seen[0].body["temperature"], model.seen[0].body["max_tokens"]) == (0.2, 900)
    assert model.requests[0].headers["Authorization"] == "Bearer k-123456"


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_passing_failure_is_retried(bundle, scripted, status):
    model = scripted(Failure(status), Failure(status), agree)
    assert rootcall.investigate(bundle=bundle, **model.options).diagnosis.author == "model"


@pytest.mark.parametrize(
    "failure", [Failure(400), Failure(401), Failure(404), Failure(429, code="insufficient_quota")], ids=str
)
def test_a_lasting_failure_is_not_retried_and_leaves_triages_report(bundle, scripted, failure):
    model = scripted(failure)
    report = rootcall.investigate(bundle=bundle, **model.options)
    assert len(model.seen) == 1
    assert f"answered {failure.status}" in report.incomplete
    assert (report.diagnosis.author, report.diagnosis.component) == ("triage", "payment")


@pytest.mark.parametrize("body", [b"<html>hello</html>", b"{}", b'{"choices": []}', b"[]"])
def test_a_reply_that_is_not_the_api_leaves_triages_report(bundle, serve, body):
    report = rootcall.investigate(bundle=bundle, model="m", base_url=serve(lambda request: (200, body)).url)
    assert report.diagnosis.author == "triage"
    assert report.incomplete.startswith("the model gave no diagnosis")


def test_a_fallback_takes_over_in_mid_conversation(bundle, scripted):
    first, second = scripted(call("series_range", component="payment"), Failure(503)), scripted(agree)
    models = {"a": {"model": "a", "base_url": first.base_url}, "b": {"model": "b", "base_url": second.base_url}}
    report = rootcall.investigate(bundle=bundle, config={"model": "a", "fallback_models": ["b"], "models": models})
    assert (report.model, report.diagnosis.author) == ("compatible:b", "model")
    assert "payment::latency_p95_ms" in second.seen[0].last


def test_a_missing_key_is_named_and_triage_still_answers(bundle):
    report = rootcall.investigate(bundle=bundle, model="anthropic:any")
    assert "set ANTHROPIC_API_KEY" in report.incomplete
    assert report.diagnosis.component == "payment"


def test_a_key_that_the_server_echoes_is_not_shown(bundle, scripted, monkeypatch):
    monkeypatch.setenv("ROOTCALL_API_KEY", "plain-looking-words")
    model = scripted(Failure(401, "plain-looking-words is wrong"))
    assert "plain-looking" not in rootcall.investigate(bundle=bundle, **model.options).model_dump_json()


@pytest.mark.parametrize(
    ("name", "base_url", "expected"),
    [
        ("gpt-6.1-sol", None, "openai:gpt-6.1-sol"),
        ("o3", None, "openai:o3"),
        ("claude-opus-4-1", None, "anthropic:claude-opus-4-1"),
        ("ollama:llama3:8b", None, "ollama:llama3:8b"),
        ("llama3:8b", "http://localhost/v1", "compatible:llama3:8b"),
        ("gpt-6.1-sol", "http://localhost/v1", "compatible:gpt-6.1-sol"),
        ("openai:gpt-6.1-sol", "http://localhost/v1", "compatible:gpt-6.1-sol"),
        ("fast", None, "anthropic:small"),
    ],
)
def test_a_name_says_who_serves_it(name, base_url, expected):
    assert str(choose(name, {"fast": ModelEntry(model="anthropic:small")}, base_url)) == expected


def test_an_unknown_bare_name_is_refused():
    with pytest.raises(rootcall.InputError, match="write provider:name"):
        choose("mystery", {})
