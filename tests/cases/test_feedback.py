import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rootcall.app.wiring import open_store
from rootcall.cases import feedback, postmortem
from rootcall.cases.deduplication import leader_of
from rootcall.cases.feedback import ConflictError
from rootcall.cases.questions import last_answer
from rootcall.cli import app
from rootcall.core.case_options import CaseOptions
from rootcall.core.errors import InputError
from rootcall.plugin import Destination, News, Pack
from rootcall.store.deliveries import Deliveries
from tests.support.knowledge import Team
from tests.support.reviews import Cases, diagnosis
from tests.support.slack import Slack, shown


@pytest.fixture
def cases(stack):
    return Cases(stack.enter_context(closing(open_store())))


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False).stdout


def test_a_review_that_is_replaced_is_kept_and_the_timeline_says_so(cases):
    case = cases.add()
    cases.judge(case, component="ledger", cause="lock contention", note="The batch job.")
    said = cases.judge(case, True, who="bo")
    assert (said.right, said.number, [one.note for one in said.earlier]) == (True, 2, ["The batch job."])
    assert cases.store.case(case).report.feedback == said
    assert [event.text for event in cases.store.events(case)] == [
        "ana corrected it to ledger: waits for a lock",
        "bo confirmed the diagnosis, replacing ana's review",
    ]


def test_of_people_who_saw_the_same_review_only_one_replaces_it(database_url, cases):
    case = cases.add()

    def correct(name):
        try:
            return cases.judge(case, component=name, who=name, replaces=0).who
        except ConflictError as error:
            return str(error)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(correct, "abcdef"))
    winner = cases.store.case(case).feedback.who
    lost = f"nothing was stored, since in the meantime {winner} corrected it to {winner}"
    assert sorted(results) == sorted([winner, *[lost] * 5])


def test_reviews_that_are_sent_at_once_are_all_kept(database_url, cases):
    case = cases.add()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: cases.judge(case, component=name), "abcdef"))
    said = cases.store.case(case).feedback
    assert (said.number, sorted(one.component for one in (*said.earlier, said))) == (6, list("abcdef"))


def test_a_request_that_is_sent_twice_is_one_review(cases):
    case = cases.add()
    assert cases.judge(case, component="cart", replaces=0) == cases.judge(case, component="cart", replaces=0)


def test_a_case_refuses_reviews_past_its_limit_and_keeps_those_it_has(cases, monkeypatch):
    monkeypatch.setattr(feedback, "MOST_REVIEWS", 1)
    cases.judge(case := cases.add(), component="cart")
    with pytest.raises(InputError, match="keeps 1 reviews"):
        cases.judge(case, True)
    assert cases.store.case(case).feedback.component == "cart"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"note": "New."}, (False, "ledger", "crash", False, "New.")),
        ({"cause": "slow queries"}, (False, "ledger", "slow_queries", False, "Old.")),
        ({"no_incident": True}, (False, None, None, True, "Old.")),
        ({"right": True}, (True, None, None, False, "Old.")),
    ],
)
def test_an_edit_keeps_what_it_does_not_give(cases, given, expected):
    cases.judge(case := cases.add(), component="ledger", cause="crash", note="Old.")
    said = cases.judge(case, edit=True, **given)
    assert (said.right, said.component, said.cause, said.no_incident, said.note) == expected


def test_nothing_broken_cannot_come_with_a_component(cases):
    with pytest.raises(InputError, match="no component or cause"):
        cases.judge(cases.add(), False, "cart", no_incident=True)


@pytest.mark.parametrize(
    ("first", "given", "expected"),
    [
        (diagnosis(), {"right": True}, (False, "payment: slow responses", "")),
        (diagnosis(), {"component": "Cart"}, (True, "Cart", "")),
        (diagnosis(), {"cause": "crash"}, (False, "payment: crashes or restarts", "")),
        (diagnosis(), {"right": False}, (False, "", "(Said of the first answer, payment: slow responses.)")),
        (diagnosis(outcome="no_incident"), {"right": True}, (False, "No incident", "")),
        (diagnosis(outcome="inconclusive"), {"right": True}, None),
    ],
)
def test_a_review_of_triage_keeps_its_meaning_when_a_model_names_another_cause(cases, first, given, expected):
    cases.judge(case := cases.add(first), **given)
    cases.conclude(case, diagnosis("cart"))
    said = cases.store.case(case).report.feedback
    assert (said and (said.right, said.finding("cart"), said.note)) == expected


def test_destinations_that_ask_hear_of_each_correction_and_of_its_replacement(cases):
    case = cases.add(reply_to="chat:1")
    old = cases.add(reply_to="old:1")
    destinations = [Destination("chat", None, tuple(News)), Destination("old", None)]
    cases.runtime = replace(cases.runtime, packs=[Pack(name="news", destinations=destinations)])
    for given in ({"right": True}, {"component": "cart"}, {"right": True}, {"right": True, "note": "Sure."}):
        cases.judge(case, **given)
        cases.judge(old, **given)
    outbox = Deliveries(cases.store.database)
    assert [message.id for message in outbox.of(case)] == [f"{case}.chat.corrected.{number}" for number in (2, 3)]
    assert outbox.of(old) == []


@pytest.mark.slow
def test_slack_shows_a_correction_on_the_card_and_its_replacement_in_the_thread(cases, stack):
    slack, case = stack.enter_context(closing(Slack())), cases.add(terms=CaseOptions(destinations=("slack",)))
    Path("rootcall.yaml").write_text(json.dumps({"packs": {"slack": slack.settings}}))
    run("feedback", case, "--component", "ledger", "--note", "The batch job, <!channel>.")
    (card,) = slack.at("alerts")
    assert "ledger" in card["blocks"][0]["text"]["text"]
    run("feedback", case, "--right")
    corrected, confirmed = map(shown, slack.at("alerts", card["ts"]))
    assert "ledger" in corrected and "The batch job" in corrected and "<!channel>" not in corrected
    assert "Confirmed" in confirmed and "replaces" in confirmed
    assert "ledger" not in shown(card)


def test_a_correction_comes_before_the_diagnosis_in_every_form(cases):
    cases.judge(case := cases.add(), component="ledger")
    for command in (["cases"], *(["show", case, *form] for form in ([], ["--json"], ["--markdown"], ["--html"]))):
        assert "ledger" in run(*command).partition("payment")[0], command


def test_a_corrected_case_does_not_speak_for_a_later_one(cases):
    def leader():
        case = cases.add(terms=CaseOptions(shares=True))
        return case, leader_of(cases.store.database, cases.store.case(case), diagnosis(), 300)

    first, _ = leader()
    assert leader()[1] == first
    cases.judge(first, component="ledger")
    assert leader()[1] is None


def test_a_postmortem_starts_with_the_correction_and_lists_every_review(cases):
    cases.judge(case := cases.add(), True, who="bo")
    cases.judge(case, component="ledger", cause="lock contention", note="word " * 200 + "end")
    draft = postmortem.draft_postmortem(cases.store, cases.store.case(case))
    assert draft.title == "ledger: waits for a lock"
    assert draft.summary.startswith("The cause was ledger: waits for a lock, as corrected by ana")
    assert 'word end". HighLatency' in draft.summary
    assert ["bo confirmed" in entry.text for entry in draft.timeline[-2:]] == [True, False]


def test_the_command_says_what_it_replaces_and_lists_the_reviews(cases):
    cases.judge(case := cases.add(), component="ledger", note="The batch job.")
    assert 'ana corrected it to ledger: "The batch job."' in run("feedback", case, "--right")
    assert "is kept" in run("feedback", case, "--no-incident")
    assert "Nothing was broken" in run("feedback", case, "--note", "A drill.")
    assert len(run("feedback", case).splitlines()) == 4
    assert json.loads(run("show", case, "--json"))["feedback"]["note"] == "A drill."


@pytest.mark.slow
def test_a_follow_ups_model_is_told_even_in_a_conversation_that_began_before(bundle, scripted, cases):
    case = Team().investigate(bundle).case
    model = scripted("Payment.", "41. It was ledger-7.\n42. So they say.")
    run("chat", case, *model.flags, stdin="Who?\n")
    Team().judge(case, component="ledger-7", note="Killed the batch job.")
    printed = run("chat", case, *model.flags, stdin="And now?\n")
    assert "ledger-7" not in model.seen[0].all
    assert "The cause was ledger-7, as corrected by ana" in model.seen[1].last
    assert "Killed the batch job." in model.seen[1].last
    assert "It was ledger-7" in printed
    assert last_answer(cases.store, case).unverified == ()
