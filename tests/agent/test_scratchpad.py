import pytest

import rootcall
from rootcall.agent import scratchpad
from tests.support.models import agree, call, submit

pytestmark = pytest.mark.slow


@pytest.fixture
def cells(bundle, scripted):
    """Runs each cell in a turn of its own, after one read, and returns what the model was shown."""

    def run(*codes):
        steps = [call("python_repl", code=code) for code in codes]
        model = scripted(call("series_range", component="payment", metric="latency"), *steps, agree)
        rootcall.investigate(bundle=bundle, **model.options, config={"agent": {"max_turns": 30}})
        return [seen.last.partition("\n")[2] for seen in model.seen[2:]]

    return run


def test_variables_and_functions_last_between_cells(cells):
    assert cells("x = 20\ndef twice(n): return 2 * n", "print('got', twice(x))\nx + 1") == ["(no output)", "got 40\n21"]


def test_a_result_is_bound_by_id_by_alias_and_as_the_latest(cells):
    assert cells("e3 == series_range_0 == _", "len(e1['series'])", "_") == ["True", "25", "25"]


def test_a_read_inside_a_cell_passes_the_gateway(bundle, scripted):
    code = "round(median(series_range('cart', metric='rps')['series'][0]['values']))"
    model = scripted(call("python_repl", code=code), agree)
    report = rootcall.investigate(bundle=bundle, **model.options)
    assert model.seen[1].last.endswith("\n40")
    assert "series_range(component='cart', metric='rps')" in [read.call for read in report.evidence]


def test_a_denied_tool_cannot_be_reached_from_a_cell(bundle, scripted):
    model = scripted(call("python_repl", code="series_range()"), agree)
    rootcall.investigate(bundle=bundle, **model.options, config={"tools": {"policy": {"series_range": "deny"}}})
    assert "NameError" in model.seen[1].last
    assert "series_range" not in model.seen[0].tools


def test_a_cell_runs_after_the_reads_of_its_turn(bundle, scripted):
    model = scripted([call("python_repl", code="len(_['series'])"), call("series_range", component="cart")], agree)
    rootcall.investigate(bundle=bundle, **model.options)
    assert model.seen[1].texts[-2].endswith("\n5")


def test_idioms_that_the_sandbox_lacks_are_mended(cells):
    idioms = {
        "d = {'a': 1, 'b': 2}\nmax(d, key=d.get)": "b",
        "sorted(['b', 'A', 'C'], key=str.lower)": "['A', 'b', 'C']",
        "next(n for n in [1, 2, 3] if n > 1)": "2",
        "import re\nre.sub(r'(a)', r'\\1x', 'ab')": "axb",
        "del d['a']\nd": "{'b': 2}",
        "len((await series_range('cart'))['series'])": "5",
        "percentile([1, None, 2, 3], 50), correlation([1, 2, 3], [2, 4, 6])": "(2.0, 1.0)",
        "list(map(mean, [[1, 3], [5, None]]))": "[2.0, 5.0]",
        "max([[1, 3], [5, None]], key=mean)": "[5, None]",
    }
    assert cells(*idioms) == list(idioms.values())


def test_there_are_no_files_network_or_environment(cells, tmp_path, monkeypatch):
    (tmp_path / "note").write_text("private words")
    monkeypatch.setenv("NOTE", "private words")
    shown = cells(f"open({str(tmp_path / 'note')!r}).read()", "import os\nos.getenv('NOTE')", "import socket")
    assert all("Error" in text and "private words" not in text for text in shown)


@pytest.mark.parametrize("runaway", ["while True: pass", "big = ['x' * 10**7 + str(n) for n in range(10**4)]", "1 / 0"])
def test_a_runaway_cell_costs_only_itself(cells, monkeypatch, runaway):
    monkeypatch.setattr(scratchpad, "CELL_SECONDS", 0.5)
    monkeypatch.setattr(scratchpad, "MEMORY_BYTES", 2**26)
    _, failure, after = cells("kept = 7", f"kept = 8\n{runaway}", "kept")
    assert "as before this cell" in failure
    assert after == "7"


def test_variables_are_there_when_a_case_is_resumed(bundle, scripted):
    model = scripted(call("python_repl", code="kept = 41"), agree, call("python_repl", code="kept + 1"), "Done.")
    report = rootcall.investigate(bundle=bundle, **model.options)
    rootcall.ask("And now?", case=report.case, **model.options)
    assert model.seen[-1].last.endswith("\n42")


@pytest.mark.parametrize(
    "codes",
    [
        ["print('payment failed 73519 times')"],
        ["e1\nprint('payment failed', 73519, 'times')"],
        ["n = 73000 + 519", "e1\nprint(f'payment failed {n} times')"],
    ],
)
def test_a_printed_claim_supports_nothing(bundle, scripted, codes):
    claim = "payment failed 73519 times"
    steps = [call("python_repl", code=code) for code in codes]
    model = scripted(*steps, lambda seen: submit(facts=[(claim, seen.evidence, claim)]))
    report = rootcall.investigate(bundle=bundle, **model.options)
    assert claim in model.seen[len(codes)].last
    assert report.diagnosis.author == "triage"


def test_a_number_worked_out_from_evidence_can_be_cited(bundle, scripted):
    def cite(seen):
        shown = seen.last.splitlines()[-1]
        return submit(facts=[(f"payment averaged {shown.split()[1]} ms at the end.", seen.evidence, shown)])

    code = "print('late', round(mean(series_range('payment', 'latency')['series'][0]['values'][-10:]), 1))"
    model = scripted(call("python_repl", code=code), cite)
    diagnosis = rootcall.investigate(bundle=bundle, **model.options).diagnosis
    assert (diagnosis.author, diagnosis.dropped) == ("model", ())
