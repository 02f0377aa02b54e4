import csv
import json
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rootcall.app.accuracy import accuracy
from rootcall.app.grading import Grade, grade
from rootcall.app.labels import labelled_cases, truth_of
from rootcall.app.wiring import open_store
from rootcall.cli import app
from rootcall.core.errors import InputError
from rootcall.store import retention
from rootcall.store.listing import Filter
from rootcall.store.store import update_case
from tests.support.bundles import Incident
from tests.support.knowledge import Team
from tests.support.reviews import Cases, diagnosis


@pytest.fixture
def cases(stack):
    return Cases(stack.enter_context(closing(open_store())))


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.slow
def test_reviewed_cases_export_as_a_folder_that_bench_grades_as_their_reviewers_did(bundle, cases, tmp_path):
    quiet, expected = Incident().write(tmp_path / "quiet"), {}
    for source, review, mark in (
        (bundle, {"right": True, "note": '1,234\n"so"'}, "right"),
        (quiet, {"right": True}, "right"),
        (bundle, {"component": "=cart()"}, "wrong"),
        (bundle, {"cause": "CPU saturation"}, "partial"),
        (bundle, {"cause": "a noisy neighbour"}, "partial"),
        (bundle, {"no_incident": True}, "wrong"),
        (quiet, {"component": "ledger"}, "all-clear"),
        (bundle, {"right": False}, None),
        (bundle, {"component": "n/a"}, None),
    ):
        cases.judge(case := Team().investigate(source).case, **review)
        expected[case] = mark
    cases.add()  # not reviewed

    exported = json.loads(run("accuracy", "--export", "ours", "--json"))
    assert set(exported["left_out"]) == {case for case, mark in expected.items() if not mark}
    assert "names no component" in Path("ours/left-out.txt").read_text()
    graded = {one["case"][-12:]: one["grade"] for one in json.loads(run("bench", "ours", "--json"))["cases"]}
    assert graded == {case: mark for case, mark in expected.items() if mark}

    with Path("ours/labels.csv").open() as file:
        assert "'=cart()" in [row["component"] for row in csv.DictReader(file)]
    (formula,) = [one for one in labelled_cases(Path("ours")) if one.truth.names == {"=cart()"}]
    with zipfile.ZipFile(formula.path) as zipped:
        name, first = next(iter(json.loads(zipped.read("incident.json")).items()))
    assert (name, first["component"]) == ("feedback", "=cart()")
    replayed = Team(knowledge={"memory": False}).investigate(formula.path)
    assert "=cart()" not in replayed.model_dump_json() + str(cases.store.evidence(replayed.case))
    with pytest.raises(InputError, match="already exists"):
        run("accuracy", "--export", "ours")


def test_an_export_with_nothing_to_score_says_why_and_writes_nothing(bundle, cases):
    cases.judge(Team().investigate(bundle).case, True)
    retention.expire(cases.store.database, 0, 4e9)
    with pytest.raises(InputError, match="expired on 2096"):
        run("accuracy", "--export", "ours")
    assert not Path("ours").exists()


@pytest.mark.parametrize(
    ("label", "mark"),
    [("", "right"), ("crash | Delay", "right"), ("crash", "partial"), ("Not delay", "partial"), ("not crash", "right")],
)
def test_a_label_can_require_or_reject_a_cause(label, mark):
    assert grade(diagnosis(), truth_of({"component": "payment", "cause_label": label})) is Grade(mark)


def test_only_reviewed_answers_count_and_a_few_give_no_share(database_url, cases):
    for review in [{"right": True}] * 8 + [{"cause": "crash"}, {"component": "cart"}]:
        cases.judge(cases.add(), **review)
    cases.judge(cases.add(diagnosis(confidence=0.5)), False)
    cases.judge(cases.add(diagnosis(outcome="no_incident", confidence=0.8)), component="cart")
    cases.judge(cases.add(diagnosis(outcome="inconclusive")), component="cart")
    cases.judge(cases.add(diagnosis(outcome="inconclusive")), True)
    unreviewed, covered = cases.add(), cases.add()
    with cases.store.database.writing() as db:
        update_case(db, covered, leader=unreviewed)

    figures = accuracy(cases.store.database, Filter())
    assert (figures.answers, figures.score.reviewed, figures.score.right, figures.partial) == (13, 12, 8, 1)
    assert (figures.inconclusive, figures.inconclusive_solved, figures.misleading) == (2, 1, 3)
    assert [(band.score.reviewed, band.score.share) for band in figures.bands] == [
        (10, 0.8),
        (1, None),
        (0, None),
        (1, None),
    ]
    assert (figures.bands[0].score.low, figures.bands[0].score.high) == (0.49, 0.943)  # Wilson's, for 8 of 10
    printed = run("accuracy")
    assert "Right in 8 of 12 reviewed answers" in printed
    assert "too few" in printed


def test_a_reader_counts_only_the_cases_that_they_may_read_in_the_period(cases):
    for namespace, created in (("shop", None), ("shop", 1e9), ("bank", None), (None, None)):
        for _ in range(2):
            case = cases.add(labels={"namespace": namespace} if namespace else {}, created=created)
        cases.judge(case, component="cart")
    database = cases.store.database
    for figures, count in (
        (accuracy(database, Filter()), 4),
        (accuracy(database, Filter(within=("shop",))), 2),
        (accuracy(database, Filter(within=("shop",), since=1.1e9)), 1),
        (accuracy(database, Filter(), lambda namespace: namespace == "bank"), 1),
    ):
        assert (figures.answers, figures.score.reviewed, len(figures.latest_misleading)) == (2 * count, count, count)
