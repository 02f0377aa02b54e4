import json
import tomllib
from pathlib import Path

import pytest

from rootcall.cases import questions
from tests.support.models import call, submit
from tests.support.plugins import EXAMPLES, every_pack, investigated, with_runtime, written
from tests.support.tokens import counted

pytestmark = pytest.mark.slow

DONE = submit(None, outcome="inconclusive")
PROMISED = {f"prom_{name}" for name in ("metrics", "labels", "label_values", "query", "range", "buildinfo")}
PROMISED |= {"python_repl", "submit_diagnosis"}


def size(seen):
    return counted(seen.body["messages"][0]["content"] + json.dumps(seen.body["tools"]))


@pytest.mark.servers
def test_with_every_pack_on_instructions_and_schemas_fit_in_3500_tokens(serve, bundle, scripted):
    packs = every_pack(serve, bundle)
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert set(packs) == set(project["entry-points"]["rootcall.packs"])
    config = {"packs": packs, "plugins": [EXAMPLES / "toolset.yaml"]}
    for text, wanted in [("errors in the loki logs", "loki"), ("pods are crashing in kubernetes", "k8s")]:
        model = scripted(DONE)
        report = investigated(text, config=config, **model.options)
        assert not [spot for spot in report.diagnosis.blind_spots if "left out" in spot or "feed failed" in spot]
        seen = model.seen[0]
        print(f"{len(seen.tools)} tools in the loop: {size(seen)} tokens")
        assert size(seen) <= 3500
        assert {"find_tools", "call_tool", "python_repl", "system_map", "triage_again"} <= set(seen.tools)
        assert {name.partition("_")[0] for name in seen.tools} & {"loki", "k8s"} == {wanted}


def test_with_prometheus_and_kubernetes_the_promised_tools_are_listed_however_long_the_prompt(serve, bundle, scripted):
    every = every_pack(serve, bundle)
    model, packs = scripted(DONE), {name: every[name] for name in ("prometheus", "kubernetes")}
    investigated(config={"packs": packs}, **model.options)
    investigated(config={"packs": packs, "prompts": {"investigator": {"extend": "Be brief. " * 1000}}}, **model.options)
    usual, crowded = model.seen[0], model.seen[-1]
    assert set(usual.tools) >= PROMISED and "find_tools" not in usual.tools
    assert PROMISED | {"find_tools"} <= set(crowded.tools)


@pytest.fixture
def crowd():
    """More tools than fit, of which a handful differ from the rest."""
    filler = [{"name": f"report_{n}", "description": f"Report {n} of sales.", "command": "true"} for n in range(60)]
    own = [
        {"name": "mq_depth", "description": "How many messages wait in a queue.", "command": "echo {{ queue }}: 41"},
        {"name": "tls_expiry", "description": "When a certificate expires.", "command": "echo {{ name }} in 3 days"},
        {"name": "tls_renew", "description": "Renew a certificate.", "command": "touch renewed"},
        {"name": "tls_key", "description": "A certificate's key.", "command": "touch read"},
    ]
    toolsets = {
        "sales": {"tools": filler},
        "broker": {"tools": own[:1]},
        "pki": {"tools": own[1:], "approval_required_tools": ["*renew"], "llm_instructions": "Names are bare. " * 250},
    }
    return {"plugins": [written("crowd.yaml", {"toolsets": toolsets})], "tools": {"policy": {"tls_key": "deny"}}}


def test_a_model_finds_and_calls_an_unlisted_tool_under_that_tools_own_name_and_policy(crowd, scripted):
    model = scripted(
        call("find_tools", query="expiring certificates"),
        [
            call("call_tool", name="tls_expiry", arguments={"name": "shop"}),
            call("call_tool", name="tls_expiry", arguments='{"name": "mail"}'),
            call("call_tool", name="tls_renew", arguments={}),
            call("call_tool", name="tls_key"),
            call("call_tool", name="call_tool", arguments={"name": "tls_renew"}),
            call("python_repl", code="tls_expiry('wiki')"),
        ],
        DONE,
    )
    crowd["prompts"] = {"investigator": {"extend": "Be brief. " * 500}}
    report = investigated("messages are piling up in the queue", config=crowd, **model.options)
    first, found = model.seen[0], model.seen[1].last
    assert size(first) <= 3500 and "mq_depth" in first.tools and "tls_expiry" not in first.tools
    assert all(seen.body["tools"] == first.body["tools"] for seen in model.seen)
    assert "\ntls_expiry: When a certificate expires.\nNames are bare." in found and '"required":["name"]' in found
    assert "tls_renew (needs approval)" in found and "tls_key" not in found
    assert {read.call: read.status for read in report.evidence if read.call.startswith("tls")} == {
        "tls_expiry(name='shop')": "ok",
        "tls_expiry(name='mail')": "ok",
        "tls_expiry(name='wiki')": "ok",
        "tls_renew()": "denied",
        "tls_key()": "denied",
    }
    assert not Path("renewed").exists() and not Path("read").exists()


def test_a_read_is_made_once_whichever_way_it_is_asked_for(crowd, scripted):
    model = scripted(call("tls_expiry", name="a"), call("call_tool", name="tls_expiry", arguments={"name": "a"}), DONE)
    report = investigated(config=crowd, **model.options)
    assert sum(read.call.startswith("tls_expiry") for read in report.evidence) == 1


def test_a_tools_description_supports_no_fact(crowd, scripted):
    fact = "When a certificate expires."
    model = scripted(
        call("find_tools", query="tls_expiry"), lambda seen: submit("pki", facts=[(fact, seen.evidence, fact)])
    )
    assert investigated(config=crowd, **model.options).diagnosis.dropped


def test_the_list_stays_the_same_through_follow_up_questions(crowd, scripted):
    model, case = scripted("I cannot tell."), None
    for question in ("how long is the queue?", "when does the pki certificate expire?"):

        async def ask(runtime, question=question, case=case):
            return await questions.answer(questions.case_for(runtime, question, case), question)

        case = with_runtime(ask, config=crowd, keep=True, **model.options).case
    assert "mq_depth" in model.seen[0].tools and model.seen[0].body["tools"] == model.seen[1].body["tools"]


def test_a_callers_own_function_is_always_listed(crowd, scripted):
    def weather() -> str:
        """Whether it rains."""

    model = scripted(DONE)
    investigated("sales report", config=crowd, tools=[weather], **model.options)
    assert "weather" in model.seen[0].tools
