"""Canaries in what each pack reads reach no model, store, export, page or log, through any view of any tool."""

import gzip
import itertools
import json
import logging
import re
import time
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from rootcall.app.exporting import export_case
from rootcall.app.intake import open_case
from rootcall.app.tickets import ticket_signal
from rootcall.app.wiring import open_store
from rootcall.cases.calls import offered_tools
from rootcall.cases.steps import investigate
from rootcall.core.evidence import plain
from rootcall.render.html import html
from tests.packs.conformance import canaries
from tests.packs.conformance.canaries import ALL, MARK, SIGN, SOURCES, planted
from tests.packs.conformance.readers import PROBED, READERS
from tests.support.models import call, submit
from tests.support.plugins import failures, with_runtime
from tests.support.served import webhook
from tests.support.trackers import FAKES

pytestmark = pytest.mark.servers
CALLS_A_TURN = 12
OF_THE_CASE = {  # the tools of no pack, which read runbooks, or what the packs have read
    "evidence_read": {"id": "e1"},
    "python_repl": {"code": "print(e1)"},
    **{name: {} for name in ("system_map", "change_timeline", "series_compare", "triage_again")},
    "knowledge_search": {"text": SIGN, "whole": True},
    "trace_get": {"trace_id": "0"},
    **{name: {} for name in ("log_patterns", "log_search", "trace_times", "trace_search")},
}


def leaks(**places):
    return {name: found[0] for name, text in places.items() if (found := re.search(f"(?is).{{0,80}}{MARK}", text))}


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return "\n".join(
        (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode("latin-1")
        for path in files
    )


def stored(case):
    """The store's files as they are, and the case's evidence, which is compressed in them."""
    with closing(open_store()) as store:
        return contents("home") + json.dumps([[one.digest, plain(one.data)] for one in store.evidence(case)])


def calls_of(tool, given):
    """A call for each view: every combination of the values of the parameters that list theirs."""
    choices = {}
    for name, schema in tool.schema.get("properties", {}).items():
        if values := schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else []):
            choices[name] = (
                values if name in tool.schema.get("required", ()) or "default" in schema else [None, *values]
            )
    for arguments in given if isinstance(given, list) else [given]:
        free = {name: values for name, values in choices.items() if name not in arguments}
        for chosen in itertools.product(*free.values()):
            yield arguments | dict(zip(free, chosen, strict=True))


def view_of(tool, arguments):
    return f"{tool} {arguments.get('view') or ''}".strip()


def of_the_case(seen):
    return [call(name, **arguments) for name, arguments in OF_THE_CASE.items() if name in seen.tools]


def test_every_pack_that_reads_has_canaries():
    built_in = {one.name for one in entry_points(group="rootcall.packs") if one.module.startswith("rootcall.packs.")}
    assert built_in - set(SOURCES) <= {*PROBED, "webhook"}  # which the suite beside this shows to have no tools


@pytest.mark.parametrize("name", SOURCES)
def test_no_view_of_any_tool_shows_a_canary(name, request, scripted, caplog, capfd):
    caplog.set_level(logging.DEBUG, "rootcall")
    source, model = SOURCES[name](request.getfixturevalue), scripted(submit())
    config = source.options.get("config", {}) | {"agent": {"max_turns": 40}}

    async def work(runtime):
        case = open_case(runtime, text="What is wrong?", bundle=source.options.get("bundle"), escalate=True)
        tools = [tool for tool in await offered_tools(runtime, None) if tool.pack and tool.for_model]
        calls = [(tool, one) for tool in tools for one in calls_of(tool, source.calls.get(tool.name, {}))]
        for tool, arguments in calls:
            tool.bind(arguments, case.gateway.window)  # a new tool needs its arguments in the pack's source
        asked = [call(tool.name, **arguments) for tool, arguments in calls]
        turns = [asked[at : at + CALLS_A_TURN] for at in range(0, len(asked), CALLS_A_TURN)]
        model.steps = [*turns, of_the_case, *model.steps]
        report = await investigate(case)
        assert set(model.seen[0].tools) <= {*(tool.name for tool in tools), *OF_THE_CASE, "submit_diagnosis"}
        read = [one for one in case.ledger.values() if one.actor == "model"]
        met = {view_of(one.tool, one.arguments) for one in read if "[redacted:" in f"{one.digest}{plain(one.data)}"}
        assert {view_of(tool.name, arguments) for tool, arguments in calls} - met <= set(source.textless)
        export_case(runtime.store, runtime.store.case(report.case), Path("export"))
        return report

    report = with_runtime(work, **source.options | model.options | {"config": config, "keep": True})
    kept, sent = stored(report.case), json.dumps([seen.body for seen in model.seen])
    logged = caplog.text + "".join(capfd.readouterr())
    assert leaks(model=sent, store=kept, export=contents("export"), page=html(report), log=logged) == {}


@pytest.mark.parametrize("name", [*(name for name, reader in READERS.items() if reader.holding), *PROBED])
def test_no_error_shows_a_canary(name, serve):
    bodies = [{"message": ALL, "error": ALL}, ALL.encode(), f"<html>{canaries.TAGGED}{canaries.CUT}</html>".encode()]
    for body in bodies:
        url = serve(lambda _, body=body: (500, body)).url
        said = failures(config={"packs": {name: (PROBED.get(name) or READERS[name].settings)(url)}})
        assert said
        assert leaks(doctor=str(said)) == {}


@pytest.mark.parametrize("tracker", FAKES, ids=lambda fake: fake.__name__)
def test_no_ticket_shows_a_canary(tracker, stack):
    fake = stack.enter_context(closing(tracker()))
    key = fake.key(fake.add(ALL, f"{ALL} {'a ' * 3500}" * 4))

    async def work(runtime):
        return open_case(runtime, alert=await ticket_signal(runtime.packs, key)).signal.model_dump_json()

    signal = with_runtime(work, config={"packs": {fake.name: fake.settings}})
    assert (SIGN in signal, leaks(signal=signal)) == (True, {})


def test_a_changed_secret_is_seen_to_have_changed(request):
    async def work(runtime):
        case = open_case(runtime, text="What is wrong?")
        history = await case.gateway.call("k8s_get", {"kind": "deployment", "name": "api", "view": "history"}, "model")
        return history.data, [change.observation.text for change in (await investigate(case)).changes]

    history, timeline = with_runtime(work, **canaries.kubernetes(request.getfixturevalue).options)
    changed = r"env\[DB_PASSWORD\]\.value: (\[redacted:\w+\]) -> (\[redacted:\w+\])"
    old, new = re.search(changed, "\n".join(history)).groups()
    assert old != new
    assert re.search(changed, "\n".join(timeline)).groups() == (old, new)


def test_a_server_shows_no_canary_that_it_was_sent_or_has_read(request, served):
    config = canaries.kubernetes(request.getfixturevalue).options["config"]
    receiver = {"title": "{title}", "text": "{text}", "labels": {"note": "{text}"}}
    config["packs"]["webhook"] = {"receive": {"own": receiver}}
    server = served(config)
    change = {
        "component": "api",
        "kind": "config",
        "summary": ALL,
        "url": f"https://ci.example/?token={canaries.CANARY}",
    }
    server.post("changes", change | {"time": time.time() - 60})
    alert = webhook(namespace="shop", note="slow")
    alert["alerts"][0] |= {"annotations": {"summary": "Slow"}, "generatorURL": change["url"]}
    cases = [
        server.post("webhooks/alertmanager", planted(alert) | {"status": "firing"})["case"],
        server.post("webhooks/own", {"title": ALL, "text": ALL})["case"],
        server.post("cases", {"text": ALL})["id"],
    ]
    paths = ["/", "cases", "changes", "audit"]
    for case in cases:
        server.finished(case)
        paths += [f"/cases/{case}", f"cases/{case}", f"cases/{case}/events"]
        with closing(open_store()) as store:
            paths += [f"/cases/{case}/evidence/{one.id}" for one in store.evidence(case)]
    pages = "\n".join(server.request("GET", path, code=200).text for path in paths)
    assert SIGN in pages
    assert leaks(pages=pages, store="".join(map(stored, cases)), log=server.log.read_text()) == {}
