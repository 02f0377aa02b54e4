"""Labels, grades and tallies."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall import Diagnosis, InputError
from rootcall.app.benchmark import Scored, tallies
from rootcall.app.grading import grade, misleads
from rootcall.app.labels import labelled_cases, truth_of
from tests.support.bundles import Incident, slow_payment


def fault(component, said="It is broken.", confidence=0.9, **fields):
    facts = [{"text": said, "citations": []}]
    return {"component": component, "summary": "A fault.", "confidence": confidence, "facts": facts} | fields


def found(*faults, **fields):
    return Diagnosis(outcome="cause_found", author="triage", faults=faults, **faults[0], **fields)


def undecided(outcome, summary="Nothing."):
    return Diagnosis(outcome=outcome, component="db", author="triage", summary=summary, confidence=0.9)


OUTSIDE = [{"kind": "External", "name": "pay.example:443"}, {"kind": "Service", "name": "cart"}]
INSIDE = [{"kind": "Service", "name": "db"}, {"kind": "Service", "name": "cart"}]


@pytest.mark.parametrize(
    ("label", "diagnosis", "mark"),
    [
        ({"component": "DB|db-pvc"}, found(fault("Db-Pvc")), "right"),
        ({"component": "db", "also": "cache queue"}, found(fault("queue")), "right"),
        ({"component": "db"}, found(fault("db:5432")), "right"),
        ({"component": "cart"}, found(fault("pay.example:443", subjects=OUTSIDE)), "right"),
        ({"component": "cart"}, found(fault("db", subjects=INSIDE)), "wrong"),
        ({"component": "db"}, found(fault("cart"), fault("db")), "wrong"),
        ({"component": "db"}, undecided("inconclusive"), "unsure"),
        ({"component": "db"}, undecided("no_incident"), "all-clear"),
        ({"component": "db & cart"}, found(fault("cart"), fault("db", confidence=0.5)), "right"),
        ({"component": "db & cart"}, found(fault("db")), "partial"),
        ({"component": "db & cart"}, found(fault("db"), unrelated=[fault("cart")]), "partial"),
        ({"component": "db", "must_mention": "lock|full"}, found(fault("db", "A LOCK is held.")), "right"),
        ({"component": "db", "must_mention": "lock"}, found(fault("db"), fault("cart", "A lock.")), "partial"),
        ({"component": "db"}, found(*map(fault, ("db", "a", "b")), fault("c", confidence=0.7)), "right"),
        ({"component": "db"}, found(*map(fault, ("db", "a", "b", "c"))), "partial"),
        ({"component": ""}, undecided("no_incident"), "right"),
        ({"component": ""}, undecided("inconclusive"), "unsure"),
        ({"component": ""}, found(fault("db")), "wrong"),
        ({"component": "", "expect": "inconclusive"}, undecided("no_incident"), "all-clear"),
        ({"component": "", "expect": "Inconclusive", "must_mention": "^noth"}, undecided("inconclusive"), "right"),
        ({"component": "", "expect": "inconclusive", "must_mention": "absent"}, undecided("inconclusive"), "unsure"),
    ],
)
def test_a_diagnosis_is_graded_by_what_it_states(label, diagnosis, mark):
    assert grade(diagnosis, truth_of(label)) == mark


def test_only_a_confident_claim_that_is_not_right_misleads():
    marks = ("right", "partial", "unsure", "wrong", "all-clear", "failed")
    assert [mark for mark in marks if misleads(mark, 0.8)] == ["partial", "wrong", "all-clear"]
    assert not misleads("wrong", 0.79)


def labels(folder, text):
    for case in ("a", "b"):
        (folder / case).mkdir(exist_ok=True)
    (folder / "labels.csv").write_text(text)
    return labelled_cases(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "case,component,must_mention\na,db,(lock",
            r"line 2: must_mention '\(lock' is not a regular expression: missing \)",
        ),
        ("case,component,must_mention\na,db,lock|", "is matched by any answer"),
        ("case,component,expect\na,,fine", "must be one of cause_found, inconclusive, no_incident"),
        ("case,component,expect\na,db,no_incident", "the component must be empty"),
        ("case,component,expect\na,,cause_found", "the component must be given"),
        ("case,component\na,db &", "has an empty name"),
        ('case,component\na,"db\ncart"', "holds a control character"),
        ("case,component,also\na,,db", "but that is empty"),
        ("case,component\na,db\nb,\na,cart", "lines 2 and 4 give 'a' different labels"),
        ("case,component,Component\na,db,cart", "two columns named 'component'"),
        ("case,component\nc,db", "line 2: there is no bundle 'c'"),
        ("case,component\n" + "c" * 300 + ",db", "there is no bundle"),
        ("case,component\n", "lists no cases"),
    ],
    ids=range(13),
)
def test_a_bad_label_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        labels(tmp_path, text)


def test_labels_are_read_as_a_spreadsheet_saves_them(tmp_path):
    text = "Case;Component;Expect;Must mention\na; \uff24\uff22 | db-pvc&cart ;Cause found;lock\nb;N/A;;-\nb;;;\n"
    first, second = labels(tmp_path, text)
    assert (first.truth.faults, first.truth.must_mention.pattern) == (({"db", "db-pvc"}, {"cart"}), "lock")
    assert (second.component, second.truth.outcome, second.truth.must_mention) == ("", "no_incident", None)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.fixed_dictionaries(dict.fromkeys(("component", "also", "must_mention"), st.text("ab |&([*\\", max_size=8))))
def test_any_row_is_read_or_refused(row):
    try:
        truth = truth_of(row)
    except InputError:
        return
    assert len(truth.faults) == (row["component"].count("&") + 1 if row["component"] else 0)
    assert all(name and name == name.strip() for name in truth.names)


def test_calibration_counts_each_claim_in_one_band_and_leaves_out_the_inconclusive():
    answers = [
        ("cause_found", 1.0, "right"),
        ("cause_found", 0.9, "partial"),
        ("no_incident", 0.8, "right"),
        ("cause_found", 0.6, "right"),
        ("cause_found", 0.6, "right"),
        ("inconclusive", 0.2, "right"),
    ]
    label = {"set": "s", "case": "c", "expected": "db", "expected_outcome": "cause_found", "fault": ""}
    (tally,) = tallies(
        [Scored(**label, outcome=outcome, confidence=sure, grade=mark) for outcome, sure, mark in answers]
    )
    bands = [(band.low, band.right, band.answers, band.causes) for band in tally.calibration]
    assert bands == [(0.9, 1, 2, 2), (0.8, 1, 1, 0), (0.65, 0, 0, 0), (0.0, 2, 2, 2)]
    assert tally.right_and_confident == 0.5


def test_the_command_leads_with_the_strict_counts_and_names_what_misled(cli, tmp_path):
    rows = [("named", "db|payment", "latency"), ("vague", "payment", "deadlock"), ("calm", "", "")]
    for case, component, _ in rows:
        (slow_payment() if component else Incident()).write(tmp_path / "past" / case)
    with (tmp_path / "past/labels.csv").open("w") as file:
        csv.writer(file).writerows([("case", "component", "must_mention"), *rows])
    scores = cli.json("bench", "past")
    assert [case["grade"] for case in scores["cases"]] == ["right", "partial", "right"]
    assert (scores["total"]["named_and_right"], scores["total"]["top1"]) == (1, 1)
    misled = scores["total"]["confidently_misleading"]
    assert misled == (scores["cases"][1]["confidence"] >= 0.8)
    printed = cli("bench", "past").stdout
    assert printed.startswith(f"Named and right: 1 of 2 (50%)\nConfidently misleading: {misled} of 3")
    assert ("past/vague" in printed) == bool(misled)
