"""One timeline, from sources that each know a part of a change."""

import random

import pytest

from rootcall.core.diagnosis import Change, Citation, Fact
from rootcall.triage.changes import merged
from tests.support.scenes import NOW, alert, inputs_of, thing

OLD, NEW, MANIFESTS = "a1" * 20, "b2" * 20, "c3" * 20


def told(source, after=0, kind="deploy", name="api", text=None, subject=None, **fields):
    text = text or f"{source} at {after}."
    fact = Fact(text=text, citations=(Citation(evidence=source, quote=text),))
    return Change(subject=subject or thing(name), time=NOW + after, observation=fact, kind=kind, **fields)


def timeline(*changes):
    return merged(changes, lambda subject: subject.name, {"pushed"})


def test_a_release_that_three_sources_saw_is_one_change_with_all_that_they_know():
    pushed = told(
        "pushed", -600, version="v1.5.0", commit=NEW, author="ana", url="https://ci.example/7", text="Pushed."
    )
    rollout = told(
        "cluster", 0, version="1.5.0", previous_version="1.4.2", text="Deployment api rolled out revision 4."
    )
    label = told("label", 40, version="1.5.0", commit=NEW[:8], previous_commit=OLD[:8], text="The label moved.")
    restart = told("log", 20, "restart", inferred=True)
    (change,) = timeline(label, restart, pushed, rollout)
    assert (change.kind, change.time, change.inferred) == ("deploy", NOW, False)
    assert (change.previous_version, change.version) == ("1.4.2", "1.5.0")
    assert (change.previous_commit, change.commit, change.author, change.url) == (OLD[:8], NEW, "ana", pushed.url)
    assert {citation.evidence for citation in change.observation.citations} == {"pushed", "cluster", "label", "log"}
    assert change.observation.text == "Deployment api rolled out revision 4; Pushed; The label moved."


def test_a_sync_gives_its_commit_only_where_the_image_names_none():
    sync = told("cluster", -5, repository="https://git.example/manifests", commit=MANIFESTS, previous_commit=OLD)
    (built,) = timeline(sync, told("cluster", version=NEW[:7], commit=NEW[:7]))
    assert (built.repository, built.commit, built.previous_commit) == (None, NEW[:7], None)
    (tagged,) = timeline(sync, told("cluster", version="1.5.0"))
    assert (tagged.version, tagged.repository, tagged.commit) == ("1.5.0", sync.repository, MANIFESTS)


def test_a_release_its_rollback_and_a_second_try_are_three():
    steps = [(0, "1.4", "1.5"), (70, "1.5", "1.4"), (200, "1.4", "1.5")]
    reports = [
        told(source, after + late, version=new, previous_version=old)
        for source, late in (("label", 0), ("pushed", 50))
        for after, old, new in steps
    ]
    found = timeline(*reports)
    assert [(change.time - NOW, change.previous_version, change.version) for change in found] == steps
    assert [len(change.observation.citations) for change in found] == [2, 2, 2]


@pytest.mark.parametrize(
    "other",
    [
        told("label", 30, name="web", version="1.5"),
        told("label", 30, version="1.6"),
        told("label", 3600, version="1.5"),
        told("label", 600),
        told("pushed", 30, commit=OLD),
        told("pushed", 30, "flag"),
        told("pushed", 30, "restart"),
        told("log", 30, "migration", inferred=True),
    ],
    ids=["component", "version", "late", "unnamed", "commit", "flag", "ordered restart", "migration"],
)
def test_what_differs_stays_apart(other):
    assert len(timeline(told("pushed", version="1.5", commit=NEW), other)) == 2


def test_the_crash_that_a_release_cured_does_not_date_it():
    (change,) = timeline(told("label", version="2"), told("log", -200, "restart", inferred=True))
    assert change.time == NOW


def test_no_citation_is_lost_and_the_order_of_reports_does_not_matter():
    chance = random.Random(1)
    for _ in range(50):
        reports = [
            told(
                chance.choice(["pushed", "label", "log"]),
                after,
                chance.choice(["deploy", "config", "restart", "other"]),
                version=chance.choice([None, "1.0", "1.1"]),
                inferred=chance.random() < 0.5,
            )
            for after in chance.sample(range(2000), 8)
        ]
        found = timeline(*reports)
        assert found == timeline(*reversed(reports))
        assert sum(len(change.observation.citations) for change in found) == len(reports)


def recorded(name, namespace):
    return told("pushed", subject=thing(name, "Service", namespace), text=f"{name} in {namespace}.")


def test_a_change_to_a_namesake_elsewhere_is_not_on_the_timeline_or_the_map():
    changes = (recorded("api", "shop"), recorded("api", "staging"), recorded("flags", "platform"))
    for known in ({}, {"entities": (), "edges": (("web", "api"),)}):
        inputs = inputs_of(alert(namespace="shop", service="web"), changes=changes, **known)
        assert [change.observation.text for change in inputs.changes] == ["api in shop.", "flags in platform."]
        assert [inputs.map.key_of(change.subject) for change in inputs.changes] == ["api", "flags"]


def test_a_change_in_another_cluster_is_told_apart_only_by_the_signal():
    changes = tuple(told("pushed", subject=thing("api", "Service", cluster=name), text=name) for name in ("eu", "us"))
    assert not inputs_of(alert(service="web"), changes=changes).changes
    assert inputs_of(alert(service="web", cluster="eu"), changes=changes).changes == changes[:1]


def test_changes_in_two_namespaces_are_not_guessed_onto_a_bare_name():
    changes = (recorded("api", "shop"), recorded("api", "staging"))
    assert not inputs_of(alert(service="web"), entities=(), edges=(("web", "api"),), changes=changes).changes
