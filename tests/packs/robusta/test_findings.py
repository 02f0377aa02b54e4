import json

import pytest

from rootcall.packs.robusta import findings
from rootcall.plugin import InputError, Subject, Webhook
from tests.support.bundles import START
from tests.support.news import OPERATOR, RecordingInbox

pytestmark = pytest.mark.anyio

FINDING = {
    "title": "Crashing pod cart-7d9f8b6c5-x2k4q in namespace shop",
    "description": "It restarted 4 times.",
    "cluster_name": "eu-1",
    "severity": "HIGH",
    "source": "PROMETHEUS",
    "finding_type": "ISSUE",
    "aggregation_key": "CrashLoopBackoff",
    "fingerprint": "f00d",
    "starts_at": "2026-03-01T03:00:00+00:00",
    "ends_at": "0001-01-01T00:00:00+00:00",
    "subject": {
        "name": "cart-7d9f8b6c5-x2k4q",
        "kind": "pod",
        "namespace": "shop",
        "node": None,
        "labels": {"team": "a"},
    },
    "links": [{"name": "Graph", "url": "http://prometheus:9090/graph?g0.expr=up+%3D%3D+0"}],
    "enrichments": [{"blocks": [{"text": "Exit code 137"}, {"filename": "cart.log"}]}],
}


async def told(*bodies):
    inbox = RecordingInbox()
    for body in bodies:
        encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
        await findings.receive(Webhook(body=encoded, caller=OPERATOR), inbox)
    return inbox


async def test_a_finding_is_an_alert_about_its_subject_until_it_is_resolved():
    ended = ({"title": f"[RESOLVED] {FINDING['title']}"}, {"ends_at": "2026-03-01T03:30:00"})
    inbox = await told(FINDING, *(FINDING | change for change in ended))
    ((signal, key),) = inbox.submitted
    assert signal.subject == Subject(kind="Workload", cluster="eu-1", namespace="shop", name="cart")
    assert (signal.time, signal.expression, signal.text) == (START, "up == 0", "It restarted 4 times.\nExit code 137")
    assert {"alertname": "CrashLoopBackoff", "severity": "high", "team": "a"}.items() <= signal.labels.items()
    assert inbox.resolved == [key, key]


async def test_an_older_runners_enumerations_are_read_too():
    older = {"finding_type": {"_name_": "ISSUE"}, "severity": {"_name_": "LOW"}}
    older["subject"] = {"name": "n-1", "subject_type": {"_name_": "TYPE_NODE"}}
    ((signal, _),) = (await told(FINDING | older)).submitted
    assert (signal.subject.kind, signal.labels["severity"]) == ("Node", "low")


async def test_a_finding_that_was_cut_after_any_key_still_starts_a_case():
    items = list(FINDING.items())
    inbox = await told(
        *(dict(items[:count]) for count in range(1, len(items) + 1)), FINDING | {"description": "word " * 10**5}
    )
    assert len(inbox.submitted) == len(items) + 1 and len(inbox.submitted[-1][0].text) <= findings.LONGEST_TEXT


@pytest.mark.parametrize(
    "change",
    [
        {"finding_type": "AI_ANALYSIS"},
        {"finding_type": "CONF_CHANGE"},
        {"source": "MANUAL"},
        {"aggregation_key": "HolmesChatResult"},
    ],
)
async def test_our_own_answers_and_actions_coming_back_start_nothing(change):
    assert not (await told(FINDING | change)).submitted


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b"Crashing pod\n", "format: json"),
        ({}, "no 'title'"),
        (FINDING | {"subject": 3}, "form"),
        (FINDING | {"starts_at": "x"}, "not a time"),
    ],
)
async def test_what_is_no_finding_is_refused_with_the_cure(body, problem):
    with pytest.raises(InputError, match=problem):
        await told(body)
