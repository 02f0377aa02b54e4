"""Which faults come with a remedy, on recordings. tests/remedy runs the remedies on a real control plane."""

import json
from contextlib import closing
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.manifests import deployment, manifest, service
from rootcall.app.wiring import open_store
from rootcall.cases import gathering
from rootcall.packs.kubernetes.actions.templates import merge_patch
from tests.packs.kubernetes.recorded import DAYS, ago, crashing, event, investigated, run, waiting

UNPULLED = waiting("ErrImagePull", "not found")
NEW_IMAGE, NEW_SETTING = {"image": "example.test/till:2"}, {"env": {"MODE": "fast"}}


def remedy(objects, logs=None):
    report = investigated(objects, logs)
    assert (report.diagnosis.outcome, report.diagnosis.action, report.proposal) == ("cause_found", None, None)
    with closing(open_store()) as store:
        offered = (
            gathering.inputs_of(store.state(report.case, gathering.STATE), report.signal, {})
            .telemetry.findings[0]
            .remedy
        )
    return offered and (offered.name, offered.parameters.get("revision") or offered.parameters.get("replicas"))


def rollout(change, status, *, old="gone", age=600, reused=False):
    """`old` is the status of the earlier revision's pod."""
    latest = run(deployment("till", **change), status, age=age)
    earlier = json.loads(
        json.dumps(run(deployment("till"), None if old == "gone" else old, age=DAYS + 1)).replace(
            "5d8f7b9c6d", "7c9d8f6b5d"
        )
    )
    latest[1]["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "2"}
    if reused:
        latest[1]["metadata"]["annotations"]["deployment.kubernetes.io/revision-history"] = "0"
    return [*latest, *earlier[1 : 2 if old == "gone" else 3]]


def from_secret(name):
    return {"envFrom": [{"secretRef": {"name": name}}]}


@pytest.mark.parametrize(
    ("objects", "log"),
    [
        (rollout(NEW_IMAGE, UNPULLED), None),
        (rollout(NEW_IMAGE, UNPULLED, old=None, age=DAYS), None),
        (rollout(NEW_IMAGE, crashing()), "panic: nil map"),
        (rollout(NEW_SETTING, crashing(), old=None), "panic: nil map"),
        (rollout(NEW_SETTING, crashing()), "fatal: MODE must be safe or slow"),
        (rollout(from_secret("kyes"), waiting("CreateContainerConfigError", 'secret "kyes" not found')), None),
        (
            [
                *rollout({"env": {"STOCK_URL": "http://stokroom"}}, None),
                service("stockroom"),
                *run(deployment("stockroom")),
            ],
            None,
        ),
    ],
)
@pytest.mark.slow
def test_a_rollout_that_brought_the_fault_in_is_undone(objects, log):
    assert remedy(deepcopy(objects), log and {"till": [log]}) == ("k8s.rollout_undo", 1)


@pytest.mark.parametrize(
    ("objects", "log"),
    [
        (rollout(NEW_SETTING, UNPULLED), None),
        (rollout(NEW_SETTING, crashing(137, "OOMKilled")), None),
        (rollout(NEW_SETTING, crashing()), "panic: nil map"),
        (rollout(NEW_IMAGE, crashing(), age=DAYS), "panic: nil map"),
        (rollout(NEW_IMAGE, crashing(), old=crashing()), "panic: nil map"),
        (rollout(NEW_IMAGE, crashing(), reused=True), "panic: nil map"),
        (rollout(NEW_IMAGE, crashing(), old=None), "dial tcp api.bank.example:443: connection refused"),
        (rollout(from_secret("other"), waiting("CreateContainerConfigError", 'secret "keys" not found')), None),
        (run(deployment("till"), UNPULLED), None),
    ],
)
@pytest.mark.slow
def test_a_rollout_that_only_stood_near_is_left_alone(objects, log):
    assert remedy(deepcopy(objects), log and {"till": [log]}) is None


@pytest.mark.parametrize(
    ("said", "applied", "size"),
    [
        ("Scaled down replica set till-5d8f7b9c6d from 4 to 0", 2, 4),
        ("Scaled down replica set till-5d8f7b9c6d to 0 from 4", 0, 4),
        ("Scaled down replica set till-older from 1 to 0", 2, 2),
        ("Scaled down replica set till-older from 1 to 0", 0, None),
    ],
)
def test_a_size_is_restored_only_from_what_the_cluster_remembers(said, applied, size):
    copy = json.dumps(manifest("Deployment", "till", spec={"replicas": applied}), separators=(",", ":"))
    till, holder, _ = run(deployment("till", 0))
    till["metadata"] |= {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": copy},
        "creationTimestamp": ago(900),
    }
    scaling = event("till", "ScalingReplicaSet", said, kind="Deployment", level="Normal")
    objects = [till, holder, scaling, service("till"), *run(deployment("door", env={"TILL_URL": "http://till"}))]
    assert remedy(objects) == (size and ("k8s.scale", size))


VARIABLES = st.dictionaries(st.sampled_from("ABCD"), st.sampled_from("xy"))


@given(VARIABLES, VARIABLES)
def test_a_merge_patch_turns_one_list_into_the_other_and_says_no_more(old, new):
    patch = merge_patch(*({"env": [{"name": key, "value": one[key]} for key in one]} for one in (old, new)))
    changes = {item["name"]: item.get("value") for item in patch.get("env", ())}
    assert {key: value for key, value in (old | changes).items() if value} == new
    assert all(old.get(key) != value for key, value in changes.items())
