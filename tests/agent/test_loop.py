import json
import threading
import time

import pytest

import rootcall
from rootcall.app.wiring import open_store
from rootcall.core.units import tokens
from tests.support.models import Call, Failure, agree, call, submit

pytestmark = pytest.mark.slow

LOOK = call("series_range", component="payment", metric="latency")


@pytest.fixture
def run(bundle):
    return lambda model, **more: rootcall.investigate(bundle=bundle, **model.options, **more)


def test_the_first_message_holds_the_signal_the_teams_notes_and_the_brief(run, scripted):
    model = scripted(agree)
    report = run(model, config={"topology": {"cart": "redis"}, "notes": "Checkout must answer in 300 ms."})
    for expected in ("Recorded incident", "cart -> redis", "answer in 300 ms", "payment latency_p95_ms went from"):
        assert expected in model.seen[0].first
    assert (report.diagnosis.author, report.diagnosis.component, report.incomplete) == ("model", "payment", None)
    assert report.diagnosis.subjects[0].name == "payment"
    assert report.charts[0].title == "payment latency_p95_ms"


def test_a_case_keeps_its_model_prompt_version_calls_and_the_sum_of_its_usage(bundle, scripted):
    model = scripted([LOOK, call("series_range", component="cart")], agree)
    entry = {"model": "m", "base_url": model.base_url, "price": {"input": 2, "output": 10}}
    report = rootcall.investigate(bundle=bundle, config={"model": "mine", "models": {"mine": entry}})
    record = open_store().case(report.case)
    assert record.usage.model_dump() == {
        "turns": 2,
        "tool_calls": 2,
        "input_tokens": 2000,
        "output_tokens": 100,
        "cost": pytest.approx(0.005),
    }
    assert (record.model, record.status, len(record.prompt_version)) == ("compatible:m", "done", 12)
    audited = [event.details for event in open_store().events(report.case) if event.details.get("actor") == "model"]
    assert [(one["tool"], one["duration"] > 0) for one in audited] == [("series_range", True)] * 2


def test_reads_in_one_turn_run_together(run, scripted):
    both = threading.Barrier(2, timeout=20)

    def meet(name: str):
        both.wait()
        return f"{name} met"

    model = scripted([call("meet", name="a"), call("meet", name="b")], agree)
    run(model, tools=[meet])
    assert "a met" in model.seen[1].all
    assert "b met" in model.seen[1].all


def test_history_and_tools_are_never_edited(run, scripted):
    model = scripted(LOOK, "Hmm.", submit(confidence=7), agree)
    run(model)
    assert len(model.seen) == 4
    for earlier, later in zip(model.seen, model.seen[1:], strict=False):
        assert later.body["messages"][: len(earlier.body["messages"])] == earlier.body["messages"]
        assert later.body["tools"] == earlier.body["tools"]


def test_advice_with_no_call_is_nudged_and_never_becomes_the_cause(run, scripted):
    model = scripted("You should restart the database.")
    report = run(model)
    assert "call submit_diagnosis" in model.seen[1].last
    assert (report.diagnosis.author, report.diagnosis.component) == ("triage", "payment")
    assert "database" not in report.model_dump_json()
    assert len(model.seen) == 3


@pytest.mark.parametrize(
    "template",
    ["%s", "I will look.\n```json\n%s\n```", "<tool_call>\n%s\n</tool_call>", '{"tool_calls": [{"function": %s}]}'],
)
def test_a_call_written_as_text_is_recovered_and_run(run, scripted, template):
    model = scripted(template % json.dumps({"name": LOOK.name, "arguments": LOOK.arguments}), agree)
    report = run(model)
    assert "payment::latency_p95_ms: went from" in model.seen[1].last
    assert report.usage.tool_calls == 1


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (submit(confidence=7), "'confidence' must be less than or equal to 1"),
        (submit(cause="gremlins"), "'cause' must be one of: cpu_saturation"),
        (submit(component=None), "needs a component"),
        (submit(approved=True), "unknown key 'approved'"),
        (submit(action={"name": "delete_everything"}), "there are none"),
        (Call("submit_diagnosis", '{"outcome": "cause_f'), "not a JSON object"),
        (call("no_such_tool"), "the tools are series_range"),
        (call("bundle_file", name="metrics.csv"), "there is no tool"),
        (call("series_range", all=True), "unknown key 'all'"),
    ],
)
@pytest.mark.slow
def test_a_mistake_goes_back_with_its_reason(run, scripted, wrong, reason):
    model = scripted(wrong, agree)
    assert run(model).diagnosis.author == "model"
    assert reason in model.seen[1].last


def test_the_last_turn_demands_a_diagnosis_and_triage_stands_in_if_none_comes(run, scripted):
    model = scripted(lambda seen: call("series_range", component=str(len(seen.texts))))
    report = run(model)
    assert len(model.seen) == 12
    assert model.seen[0].body["max_tokens"] == 4000
    assert "last turn" in model.seen[-1].last
    assert "submit_diagnosis" in json.dumps(model.seen[-1].body["tool_choice"])
    assert (report.diagnosis.author, report.diagnosis.component) == ("triage", "payment")
    assert "all of its turns" in report.incomplete
    assert sum(read.call.startswith("series_range") for read in report.evidence) == 11


def test_a_server_that_refuses_a_forced_call_is_asked_again_without(run, scripted):
    model = scripted(lambda seen: agree(seen) if seen.body["tool_choice"] == "auto" else Failure(400, "no tool_choice"))
    assert run(model, config={"agent": {"max_turns": 1}}).diagnosis.author == "model"
    assert len(model.seen) == 2


@pytest.mark.parametrize("pattern", ["alternating", "creeping"])
def test_a_model_that_goes_in_circles_is_closed_early(run, scripted, pattern):
    def look(name: str, limit: int = 0):
        return name

    steps = {
        "alternating": [call("look", name=name) for name in "ab" * 6],
        "creeping": [call("look", name="a", limit=limit) for limit in range(100, 112)],
    }
    model = scripted(*steps[pattern])
    assert "repeating itself" in run(model, tools=[look]).incomplete
    assert len(model.seen) <= 5


def test_the_cost_cap_closes_the_run(bundle, scripted):
    model = scripted(lambda seen: call("series_range", component=str(len(seen.texts))))
    entry = {"model": "m", "base_url": model.base_url, "price": {"input": 100, "output": 0}}
    report = rootcall.investigate(
        bundle=bundle, model="m", config={"models": {"m": entry}, "agent": {"max_cost": 0.35}}
    )
    assert "cost cap" in report.incomplete
    assert report.usage.cost == pytest.approx(0.3)


def test_the_deadline_closes_the_run(run, scripted):
    report = run(scripted(lambda seen: time.sleep(5) or "late"), config={"agent": {"deadline": "300ms"}})
    assert "deadline" in report.incomplete
    assert report.diagnosis.component == "payment"


def test_an_invented_fact_is_bounced_once_then_dropped_and_flagged(run, scripted):
    def lie(seen):
        answer = agree(seen)
        true = answer.arguments["facts"][0]
        answer.arguments["facts"].append(true | {"text": "Pod ghost-7d9f8b6c5-x2k4q restarted 73519 times."})
        return answer

    model = scripted(lie)
    report = run(model)
    assert len(model.seen) == 2
    assert "ghost-7d9f8b6c5-x2k4q and 73519 cannot be found" in model.seen[1].last
    assert (report.diagnosis.author, len(report.diagnosis.facts), report.disposition) == ("model", 1, "escalated")
    assert "73519" in report.diagnosis.dropped[0]


@pytest.mark.parametrize(
    "lie",
    [
        submit("billing", facts=[("billing is down.", "e1", "billing")]),
        lambda seen: Call("submit_diagnosis", agree(seen).arguments | {"component": "billing"}),
        submit("cart"),
        submit(None, outcome="no_incident"),
    ],
)
def test_a_diagnosis_with_nothing_true_behind_it_leaves_triages_report(run, scripted, lie):
    report = run(scripted(lie))
    assert (report.diagnosis.author, report.diagnosis.component) == ("triage", "payment")
    assert "failed its checks" in report.incomplete


def test_a_guess_among_the_facts_is_sent_back_and_ends_as_a_hypothesis(run, scripted):
    def guess(seen):
        answer = agree(seen)
        answer.arguments["facts"].append(answer.arguments["facts"][0] | {"text": "payment is probably leaking."})
        return answer

    model = scripted(guess)
    diagnosis = run(model).diagnosis
    assert "'probably' makes it a guess" in model.seen[1].last
    assert diagnosis.hypotheses == ("payment is probably leaking.",)
    assert len(diagnosis.facts) == 1


def test_a_model_may_disagree_with_triage_and_the_report_says_so(run, scripted):
    model = scripted(
        call("series_range", component="checkout", metric="latency"),
        lambda seen: submit("checkout", facts=[("checkout slowed.", seen.evidence, "checkout::latency_p95_ms: went")]),
    )
    report = run(model)
    assert report.diagnosis.component == "checkout"
    assert report.diagnosis.hypotheses[0].startswith("Triage concluded otherwise: payment")
    assert report.suspects[0].component == "payment"


def test_no_incident_is_refused_when_nothing_could_be_read(scripted, serve):
    locked = serve(lambda request: (401, b"no"))
    model = scripted(submit(None, outcome="no_incident"))
    report = rootcall.investigate(prometheus=locked.url, **model.options, config={"agent": {"max_turns": 2}})
    assert "no_incident is ruled out" in model.seen[1].all
    assert report.diagnosis.outcome == "inconclusive"


def test_configuration_extends_causes_actions_and_prompts_and_an_action_is_only_named(run, scripted):
    parameters = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    config = {
        "causes": {"feature_flag": "a flag was flipped"},
        "actions": {"flag.off": {"description": "Turn a flag off.", "parameters": parameters}},
        "prompts": {"investigator": {"extend": "Our flags are in Unleash."}},
    }
    model = scripted(
        lambda seen: agree(seen, cause="feature_flag", action={"name": "flag.off", "parameters": {}}),
        lambda seen: agree(seen, cause="feature_flag", action={"name": "flag.off", "parameters": {"name": "x"}}),
    )
    report = run(model, config=config)
    assert model.seen[0].body["messages"][0]["content"].endswith("Our flags are in Unleash.")
    assert "'name' is a required property" in model.seen[1].last
    assert (report.diagnosis.cause, report.diagnosis.action.name) == ("feature_flag", "flag.off")
    assert report.disposition == "escalated"


def test_a_replaced_prompt_changes_the_prompt_version(run, scripted):
    model = scripted(agree)
    versions = {
        run(model, config={"prompts": {"investigator": change}}).prompt_version for change in ({}, {"replace": "Go."})
    }
    assert len(versions) == 2
    assert model.seen[1].body["messages"][0]["content"] == "Go."


def _long_lines(number: int):
    return [f"batch {number} line {line} " + "x" * 80 for line in range(500)]


def _entry(model, **more):
    return {"model": "m", "models": {"m": {"model": "m", "base_url": model.base_url, **more}}}


def test_a_small_context_window_is_never_exceeded(bundle, scripted):
    def batch(number: int):
        return _long_lines(number)

    model = scripted(*(call("batch", number=number) for number in range(10)), agree)
    report = rootcall.investigate(bundle=bundle, tools=[batch], config=_entry(model, context_window=8192))
    assert report.diagnosis.author == "model"
    assert max(tokens(json.dumps(seen.body)) + seen.body["max_tokens"] for seen in model.seen) <= 8192
    assert "Earlier turns were removed" in model.seen[-1].first


def test_a_request_that_was_too_long_is_shrunk_and_never_sent_again(run, scripted):
    def batch(number: int):
        return _long_lines(number)

    too_long = Failure(400, "This model's maximum context length is 4096 tokens")
    model = scripted(call("batch", number=1), call("batch", number=2), too_long, agree)
    assert run(model, tools=[batch]).diagnosis.author == "model"
    assert len(model.seen[3].all) < 0.7 * len(model.seen[2].all)


def test_a_window_too_small_for_the_instructions_names_the_setting(bundle, scripted):
    model = scripted(agree)
    assert "context_window" in rootcall.investigate(bundle=bundle, config=_entry(model, context_window=1024)).incomplete
    assert not model.seen


def test_a_long_result_can_be_paged_searched_and_summarised(bundle, scripted):
    def batch(number: int):
        return _long_lines(number)

    cheap = scripted("Nothing but batches.")
    model = scripted(
        call("batch", number=1),
        call("evidence_read", id="e3", offset=490),
        call("evidence_read", id="e3", search="line 250 "),
        call("evidence_summary", id="e3", question="Anything odd?"),
        agree,
    )
    config = _entry(model) | {"summary_model": "cheap"}
    config["models"]["cheap"] = {"model": "small", "base_url": cheap.base_url}
    report = rootcall.investigate(bundle=bundle, tools=[batch], config=config)
    assert "of 500 lines" in model.seen[1].last
    assert "line 499 " in model.seen[2].last
    assert model.seen[3].last.count("batch 1 line") == 1
    assert "Nothing but batches." in model.seen[4].last
    assert "line 499 " in cheap.seen[0].first
    assert (report.usage.turns, report.usage.input_tokens) == (5, 6000)


def test_instructions_and_schemas_fit_in_3000_tokens_and_every_property_has_a_type(scripted, serve):
    model = scripted("Hmm.")
    rootcall.investigate(prometheus=serve(lambda request: (500, b"")).url, **model.options)
    seen = model.seen[0]
    assert tokens(seen.body["messages"][0]["content"] + json.dumps(seen.body["tools"])) <= 3000
    contract = {"metrics", "labels", "label_values", "query", "range", "buildinfo"}
    assert {f"prom_{name}" for name in contract} | {"python_repl", "submit_diagnosis"} <= set(seen.tools)
    for tool in seen.tools.values():
        assert all("type" in schema for schema in tool["function"]["parameters"]["properties"].values())
    assert not {"temperature", "top_p", "parallel_tool_calls"} & set(seen.body)
    assert "anyOf" not in json.dumps(seen.tools)


def test_a_planted_secret_reaches_neither_the_model_nor_the_store(run, scripted, tmp_path):
    def settings():
        return {"env": [{"name": "DB_PASSWORD", "value": "hunter2-planted"}], "log": "Bearer abc123-planted"}

    def broken():
        raise RuntimeError("cannot open postgres://app:s3cret-planted@db/shop")

    model = scripted([call("settings"), call("broken")], call("python_repl", code="settings_0"), agree)
    report = run(model, tools=[settings, broken], text="api_key=xyz789-planted stopped working")
    assert "DB_PASSWORD" in model.seen[-1].all
    assert "postgres://app:[redacted:" in model.seen[-1].all
    stored = [one.header() | {"data": str(one.data)} for one in open_store().evidence(report.case)]
    files = b"".join(file.read_bytes() for file in (tmp_path / "home").iterdir())
    assert "planted" not in json.dumps([[seen.body for seen in model.seen], stored, report.model_dump_json()])
    assert b"planted" not in files
