"""Technology files: the built-in ones, and mistakes in a user's."""

import asyncio
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rootcall
from rootcall.app.doctor import examine
from rootcall.app.wiring import Options
from rootcall.core.diagnosis import CAUSES
from rootcall.core.records import LogLine
from rootcall.logs import meaning_of, record_of, technology_in
from rootcall.technologies import built_in, filled, in_use, load_catalogue, using
from rootcall.technologies.checking import mistakes_in

GOOD = """recognised_by = "spooler_up"
[[signal]]
name = "slots"
query = "<spooler_slots>"
above = 9
cause = "capacity"
"""
LOG = """names = "libspool"
ports = [7631]
log_format = 'spoold\\[\\d+\\]'
[causes]
paper_jam = "a jammed tray"
[[log]]
says = "tray # is jammed"
cause = "paper_jam"
confirm = "spoolctl status {component}"
cure = "Clear the tray, café or no café."
"""


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (GOOD.replace("above", "abvoe"), "signal.0.abvoe"),
        (GOOD.replace("9", '"many"'), "signal.0.above"),
        (GOOD.replace("<spooler_slots>", "spooler_slots"), "signal.0.query"),
        (GOOD + 'cure = "Empty {tray}."', "'cure'"),
        (GOOD.partition("\n")[2], "recognised_by"),
        ("[[signal", "not valid TOML"),
        ("", "it is empty"),
        pytest.param("a = " + "[" * 100_000, "not valid TOML", id="deep"),
        pytest.param("# padding\n" * 30_000, "over the limit", id="large"),
        (GOOD.replace("<spooler_slots>", "rate(<spooler_slots>)"), "'signal.0.query' is not valid PromQL"),
        (GOOD.replace("<spooler_slots>", "sum(<spooler_slots>"), "'signal.0.query' is not valid PromQL"),
        (GOOD.replace("<spooler_slots>", "<spooler_slots{a=~'('}>"), "'signal.0.query' is not valid PromQL"),
        (GOOD + "[[requests]]\ncounter = 'a'\nfailed = 'code=5'", "'requests.0.failed' is not valid PromQL"),
        (GOOD + "rule = 'full'", "'signal.0.rule' must name"),
        ("log_format = '(a'", "'log_format' must be a regular expression: unclosed group"),
        ("log_format = '(a)\\1'", "'log_format' must be a regular expression"),
        ("log_format = '((a{999}){999}){999}'", "'log_format' must be a regular expression"),
        ("log_format = '.*'", "'log_format' must not match every line"),
        (LOG.replace("tray # is jammed", "(a+)+$"), "'log.0.says.0' must be a phrase"),
        (LOG.replace("tray # is jammed", "a * a * a * a * b"), "'log.0.says.0' must have at most 2"),
        (LOG.replace("tray # is jammed", "#"), "'log.0.says.0' must have a word"),
        (LOG.replace("cause =", "name ="), "'log.0' must have a 'cause'"),
        ("names = 'spool-lib'", "'names.0' must be one word"),
        ("ports = [70000]", "'ports.0'"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_file_and_the_key_and_stops_nothing_else(tmp_path, text, named):
    (tmp_path / "bad.toml").write_text(text)
    (tmp_path / "spooler.toml").write_text(GOOD)
    catalogue = load_catalogue([str(tmp_path)])
    (problem,) = catalogue.problems
    assert problem.startswith(str(tmp_path / "bad.toml"))
    assert named in problem
    assert "\n" not in problem
    assert {"spooler", "redis"} <= {technology.name for technology in catalogue.technologies}


def test_a_missing_file_is_named(tmp_path):
    assert load_catalogue([str(tmp_path / "gone.toml")]).problems == (
        f"{tmp_path}/gone.toml: No such file or directory",
    )


def test_a_name_stays_one_word_in_every_built_in_command():
    odd = "a b'; $(c) \"d"
    commands = [measure.confirm for technology in built_in() for measure in technology.signal if measure.confirm]
    for command in commands:
        slots = re.findall(r"\{(\w+)\}", command)
        words = shlex.shlex(filled(command, dict.fromkeys(slots, odd), shlex.quote), posix=True, punctuation_chars=True)
        assert list(words).count(odd) == len(slots), command


def test_the_built_in_files_pass_the_checks_of_a_users_and_name_known_causes():
    assert [(one.name, mistake) for one in built_in() for mistake in mistakes_in(one)] == []
    for one in built_in():
        assert {row.cause for row in (*one.signal, *one.log, *one.rule.values())} <= {None, *CAUSES, *one.causes}


def spooler(folder, text=LOG):
    (folder / "spooler.toml").write_text(text)
    return load_catalogue([str(folder)])


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_a_file_as_windows_saves_it_is_the_same_file(tmp_path, encoding, newline):
    (saved := tmp_path / "windows").mkdir()
    (saved / "Spooler.TOML").write_text(LOG, encoding=encoding, newline=newline)
    (saved / "._spooler.toml").write_bytes(b"\0\5\x16\7")
    found = load_catalogue([str(saved)])
    assert (found.added, found.problems) == (spooler(tmp_path).added, ())


def test_a_pattern_that_would_make_a_backtracking_engine_hang_is_harmless(tmp_path):
    with using(spooler(tmp_path, "log_format = '(a+)+b'")):
        writers = [record_of(LogLine(0, "x", "a" * 150 + end)).writer for end in "bc"]
    assert writers == ["spooler", None]


def test_a_file_says_whose_words_these_are_only_while_it_is_in_use(tmp_path):
    def meaning(text):
        return meaning_of(record_of(LogLine(0, "web", text)))

    with using(spooler(tmp_path)):
        assert meaning("spoold[71] ERROR tray 3 is jammed").own
        repeated = meaning("ERROR tray 3 is jammed")
        assert (repeated.own, repeated.technology) == (False, "spooler")
        assert [technology_in(text) for text in ("libspool.Error", "a:7631")] == ["spooler"] * 2
    assert (meaning("ERROR tray 3 is jammed"), technology_in("a:7631")) == (None, None)


def test_tasks_keep_their_catalogues_apart_and_a_thread_has_the_latest(tmp_path):
    async def known(catalogue):
        with using(catalogue):
            await asyncio.sleep(0)
            return technology_in("libspool")

    async def both():
        return await asyncio.gather(known(spooler(tmp_path)), known(load_catalogue()))

    assert asyncio.run(both()) == ["spooler", None]
    with using(spooler(tmp_path)), ThreadPoolExecutor() as threads:
        assert threads.submit(technology_in, "libspool").result() == "spooler"


def test_a_file_with_a_built_in_name_changes_only_what_it_says(tmp_path):
    (tmp_path / "postgres.toml").write_text("[rule.connections]\ncritical = 0.85")
    changed, usual = load_catalogue([str(tmp_path)]).by_name["postgres"], in_use().by_name["postgres"]
    (signal,) = (measure for measure in changed.signal if measure.name == "share of max_connections used")
    assert (signal.above, signal.warning, changed.log) == (0.85, 0.8, usual.log)


def diagnosis_of(error, **config):
    """A service that logs calmly for ten minutes, and then this."""
    said = ["INFO printed a page"] * 60 + [f"ERROR {error}"] * 30
    lines = (f"2026-03-01T12:{place // 6:02}:{place % 6}0Z {text}\n" for place, text in enumerate(said))
    Path("web.log").write_text("".join(lines))
    window = {"start": "2026-03-01T12:10:00Z", "end": "2026-03-01T12:15:00Z"}
    return rootcall.investigate(logs=["web.log"], config=config, no_model=True, **window).diagnosis


def test_a_users_file_names_a_cause_from_logs_alone_and_a_bad_one_beside_it_is_reported(tmp_path):
    (folder := tmp_path / "own").mkdir()
    spooler(folder)
    (folder / "bad.toml").write_text("prots = [1]")
    diagnosis = diagnosis_of("tray 3 is jammed", technologies=[str(folder)])
    assert (diagnosis.component, diagnosis.cause) == ("spooler", "paper_jam")
    assert diagnosis.next_steps == (
        "To confirm it, run for spooler: spoolctl status spooler",
        "The usual cure: Clear the tray, café or no café.",
    )
    problem = f"{folder / 'bad.toml'}: unknown key 'prots' (did you mean 'ports'?)"
    assert any(problem in spot for spot in diagnosis.blind_spots)
    probes = asyncio.run(examine(Options(config={"technologies": str(folder)})))
    assert [probe.detail for probe in probes if probe.name == "technologies" and not probe.ok] == [problem]


@pytest.mark.parametrize(
    ("error", "component", "advice"),
    [
        ("redis: OOM command not allowed when used memory > 'maxmemory'", "redis", "redis-cli info memory"),
        ("dial tcp 127.0.0.1:6379: connect: connection refused", "redis", "redis-cli ping"),
        ("pq: canceling statement due to lock timeout", "postgres", "pg_blocking_pids"),
        ("cannot reach postgres: too many open files", "web", "/proc/PID/fd"),
    ],
)
def test_a_condition_in_a_log_gets_the_advice_of_whatever_is_at_fault(error, component, advice):
    diagnosis = diagnosis_of(error)
    assert diagnosis.component == component
    assert advice in diagnosis.next_steps[0]


@pytest.mark.slow
def test_an_installed_plugin_adds_technologies_and_one_that_cannot_be_imported_stops_nothing(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "spooler_plugin").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "spooler.toml").write_text(LOG)
    (about := package.with_name("spooler_plugin-1.dist-info")).mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: spooler-plugin\nVersion: 1\n")
    (about / "entry_points.txt").write_text(
        "[rootcall.technologies]\nspooler = spooler_plugin\ngone = no_such_module\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    diagnosis = diagnosis_of("tray 3 is jammed")
    assert diagnosis.cause == "paper_jam"
    assert any("the technologies of gone could not be loaded" in spot for spot in diagnosis.blind_spots)
