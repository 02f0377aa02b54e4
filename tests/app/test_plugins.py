import ast
import json
import re
import shutil
import time
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

import rootcall.plugin
from lab.servers import wait_for
from rootcall.app.intake import open_case
from rootcall.cases import fixes
from rootcall.cases.steps import investigate
from rootcall.core.errors import InputError
from rootcall.plugin import AccessRole, Caller
from rootcall.remedy import decisions
from tests.support.plugins import EXAMPLES, called, failures, investigated, tools_of, with_runtime, written
from tests.support.served import Served

ADMIN = Caller(name="ada", role=AccessRole.ADMIN)


@pytest.fixture
def spool(tmp_path, monkeypatch):
    folder = tmp_path / "spool"
    folder.mkdir()
    for name in ("a.job", "b.job", "paused"):
        (folder / name).write_text("to: ada\nsubject: hello\n")
    monkeypatch.setenv("SPOOL", str(folder))
    return folder


@pytest.fixture
def examples(spool):
    return {"config": EXAMPLES / "rootcall.yaml"}


def test_the_examples_import_only_the_public_api():
    modules = {
        node.module
        for path in EXAMPLES.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rootcall")
    }
    assert modules == {"rootcall.plugin"}


def test_the_manual_lists_every_export():
    manual = (EXAMPLES.parents[1] / "docs" / "plugins.md").read_text()
    table = manual.partition("### What is promised")[2].partition("\n## ")[0]
    rows = "".join(line for line in table.splitlines() if line.startswith("|"))
    assert sorted(re.findall(r"`(\w+)`", rows)) == rootcall.plugin.__all__


def test_the_example_tools_run_each_with_its_own_digest(examples, serve, monkeypatch):
    workers = serve(lambda request: (200, {"name": request.path.rpartition("/")[2], "state": "idle", "pid": 7}))
    monkeypatch.setenv("WORKERS_URL", workers.url)
    assert failures(**examples) == []
    state = called("spool_state", **examples)
    assert (state.digest, state.data["jobs"]) == ("paused: True, waiting: 2", ["a.job", "b.job"])
    assert called("job_text", {"job": "a.job", "lines": 1}, **examples).data == "to: ada"
    worker = called("worker_status", {"worker": "w1"}, **examples)
    assert (worker.digest, worker.data["pid"]) == ("w1 is idle", 7)


@pytest.mark.parametrize(("key", "action"), [("spool", "spool.resume"), ("spool/eu", "eu.spool.resume")])
def test_the_example_check_finds_the_cause_and_its_action_mends_it(spool, key, action):
    async def work(runtime):
        report = await investigate(open_case(runtime, text="mail is not going out"))
        assert (report.diagnosis.component, report.diagnosis.cause) == ("spool", "queue_paused")
        assert report.proposal.action == action and (spool / "paused").exists()
        proposal = await decisions.decide(runtime, report.proposal.token, ADMIN, approve=True)
        await fixes.execute(runtime, proposal.id)
        assert (await fixes.verify(runtime, proposal.id)).outcome == "recovered"

    with_runtime(
        work,
        config={
            "remedy": {"verify": {"wait": 0, "interval": 0.01}},
            "plugins": [EXAMPLES / "spool.py"],
            "packs": {key: {"path": str(spool)}},
        },
    )
    assert not (spool / "paused").exists()


def test_the_example_skill_judges_its_snapshot(examples, spool):
    for number in range(6):
        (spool / f"{number}.job").touch()
    assert "over the warning threshold" in called("backlog_snapshot", **examples).digest


@pytest.mark.servers
def test_the_example_source_opens_a_case_whose_conclusion_reaches_the_example_destination(spool, tmp_path, stack):
    journal = tmp_path / "journal.jsonl"
    plugins = [str(EXAMPLES / f"{name}.py") for name in ("spool", "deploys", "journal")] + [
        str(written("bad.py", "1/0"))
    ]
    packs = {"spool": {"path": str(spool)}, "journal": {"path": str(journal)}, "deploys": {}, "deploys/eu": {}}
    server = stack.enter_context(closing(Served(tmp_path, {"plugins": plugins, "packs": packs})))
    case = server.post("webhooks/eu-deploys", {"id": 7, "service": "spool"})["case"]
    entry = json.loads(wait_for(journal.read_text, "the journal's line"))
    assert entry["case"] == case and "paused" in entry["summary"]
    server.post("webhooks/deploys", {"id": 7}, code=400)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The example package, laid out as an installer leaves it."""
    site = tmp_path / "site"
    shutil.copytree(EXAMPLES / "package", site)
    points = tomllib.loads((site / "pyproject.toml").read_text())["project"]["entry-points"]["rootcall.packs"]
    (about := site / "rootcall_mail_log-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: rootcall-mail-log\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in (points | {"gone": "no_such_module:load"}).items()]
    (about / "entry_points.txt").write_text("\n".join(["[rootcall.packs]", *lines]))
    monkeypatch.syspath_prepend(site)


def test_the_example_package_feeds_triage_although_another_does_not_import(installed):
    now = time.time()
    lines = [f"{now - age} {name} INFO delivered a message" for age in range(3500, 0, -10) for name in ("smtp", "imap")]
    lines += [f"{now - age} smtp ERROR relay refused the connection" for age in range(600, 0, -5)]
    packs = {"gone": {}, "mail_log": {"path": str(written("mail.log", "\n".join(lines)))}}
    report = investigated(config={"packs": packs})
    assert report.suspects[0].component == "smtp"
    assert any("gone failed" in spot and "no_such_module" in spot for spot in report.diagnosis.blind_spots)


def plugin(body):
    return f"from rootcall.plugin import *\ndef t() -> dict:\n    return {{'a': 1}}\n{body}\n"


def with_feed(line):
    return plugin(
        f"async def feed(scope, read):\n    {line}\ndef load(_): return Pack(name='bad', feed=feed, tools=[tool(t)])"
    )


BROKEN = {
    "SyntaxError": "def load(:",
    "ModuleNotFoundError": "import no_such_module",
    "SystemExit": "print('noise'); raise SystemExit(3)",
    "must define load": "",
    "KeyError: 'url' (bad.py, line 1)": "def load(settings): settings['url']",
    "returned NoneType, not a rootcall": "def load(settings): pass",
    "TypeError": plugin("def load(_): return Pack(name='bad', destinations=['x'], checks=[7])"),
    "NameError": plugin("def u(a: 'Missing'): pass\ndef load(_): return Pack(name='bad', tools=[tool(u)])"),
    "tool spool_state is left out": plugin("def load(_): return Pack(name='bad', tools=[tool(t, name='spool_state')])"),
    "tool python_repl is left out": plugin("def load(_): return Pack(name='bad', tools=[tool(t, name='python_repl')])"),
    "its feed failed: ZeroDivisionError": with_feed("1 / 0"),
    "returned dict, not Telemetry": with_feed("return {}"),
    "not evidence of Logs": with_feed("return Telemetry(logs=[(await read('t')).id])"),
    "names 'e99'": with_feed("return Telemetry(spans=('e99',))"),
    "its feed failed: PydanticSerializationError": with_feed("return Telemetry(blind_spots='one')"),
    "its check of t failed: KeyError": plugin(
        "def load(_): return Pack(name='bad', tools=[tool(t)], checks=[Check('t', lambda e: e.data['b'])])"
    ),
}


@pytest.mark.parametrize("words", BROKEN)
@pytest.mark.slow
def test_a_broken_plugin_shows_as_failed_and_stops_nothing_else(spool, words, capsys):
    plugins = [EXAMPLES / "spool.py", written("bad.py", BROKEN[words])]
    config = {"plugins": plugins, "packs": {"spool": {"path": str(spool)}}}
    (failure,) = failures(config=config)
    assert failure.startswith("bad: ") and words in failure
    diagnosis = investigated(config=config).diagnosis
    assert diagnosis.component == "spool"
    assert any(spot.startswith("bad ") and words in spot for spot in diagnosis.blind_spots)
    assert capsys.readouterr().out == ""


def test_a_feed_that_hangs_is_given_up_on():
    path = written("bad.py", with_feed("await __import__('asyncio').Event().wait()"))
    report = investigated(config={"plugins": [path], "tools": {"deadline": 0.01}})
    assert "did not finish" in " ".join(report.diagnosis.blind_spots)


def test_a_missing_plugin_file_is_a_failure(bundle):
    config = {"plugins": ["gone.py", "gone.yaml"], "packs": {"bundle": {"path": str(bundle)}}}
    assert [line.partition(":")[0] for line in failures(config=config)] == ["gone", "gone.yaml"]


def test_a_library_that_raises_costs_the_case_only_its_runbooks(bundle):
    source = (
        "from rootcall.plugin import Library, Pack\n"
        "class Wiki(Library):\n"
        "    name = address = 'wiki'\n"
        "    async def pages(self): return []\n"
        "    async def read(self, page): return None\n"
        "    async def search(self, words): raise KeyError('hits')\n"
        "def load(settings): return Pack(name='wiki', libraries=[Wiki()])\n"
    )

    async def work(runtime):
        report = await investigate(open_case(runtime, text="the shop is slow"))
        return report, [event.text for event in runtime.store.events(report.case)]

    config = {"plugins": [written("wiki.py", source)], "packs": {"bundle": {"path": str(bundle)}}}
    report, events = with_runtime(work, config=config)
    assert report.diagnosis.component == "payment"
    assert any("wiki failed: KeyError: 'hits' (wiki.py, line 6)" in text for text in events)


def test_a_digest_that_raises_loses_no_evidence():
    path = written("bad.py", plugin("def load(_): return Pack(name='bad', tools=[tool(t, digest=lambda d: d['b'])])"))
    evidence = called("t", config={"plugins": [path]})
    assert evidence.data == {"a": 1} and "KeyError" in evidence.digest and "a: 1" in evidence.digest


def test_a_wrong_setting_of_a_built_in_pack_is_still_the_users_to_mend():
    with pytest.raises(InputError, match=r"packs\.loki/eu: 'url' is required"):
        tools_of(config={"packs": {"loki/eu": {}}})
    with pytest.raises(InputError, match="after the /"):
        tools_of(config={"packs": {"loki/": {}}})


def test_plugin_files_are_found_beside_the_configuration(spool, monkeypatch):
    monkeypatch.chdir(Path("/"))
    assert "spool_state" in tools_of(config=EXAMPLES / "rootcall.yaml")
