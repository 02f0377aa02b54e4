"""Real software, broken for real: the lab's recordings, replayed from a real Prometheus."""

import csv
import gzip
import os
import re
import zipfile
from contextlib import ExitStack, closing
from functools import cache
from itertools import product

import pytest

from lab.servers import MissingServerError
from lab.stack.base import Server, installed
from lab.stack.catalog import KEPT, RECORDABLE, RELEASES, STACKS
from lab.stack.commands import record_stacks
from lab.stack.replay import Replay
from rootcall.app.grading import misleads
from rootcall.app.wiring import open_store
from rootcall.core.times import Window
from tests.conftest import require

FAULTS = {fault.name: stack for stack, kind in STACKS.items() for fault in kind.faults()}
# What every run replays: a fault of each technology.
QUICK = """
    postgres-lock pgbouncer-exhausted nginx-upstream haproxy-maintenance mariadb-stopped memcached-frozen
    flask-descriptors node-disk-full redis-memory rabbitmq-consumer-stopped celery-stopped mongodb-stopped etcd-frozen
    coredns-stopped traefik-dead-backend backup-holds-lock
"""
# What rootcall gets right only with logs.
MISSED_FROM_METRICS = """
    caddy-upstream flask-one-backend memcached-memory nginx-certificate nginx-upstream pgbouncer-password
    poison-message redis-clients
"""
# A release that raises, one that hurts its callees, one that crashes, and several that do no harm.
QUICK_RELEASES = ("pricing-exception", "checkout-retry-storm", "ledger-crash-loop", "all-harmless")
FLOOR = 0.9  # of faults that are right with logs, in the releases' recordings and in a live run

replayed = [pytest.mark.servers, pytest.mark.xdist_group("stacks")]


@pytest.fixture(scope="module")
def replays():
    """Returns a stack's replay, which starts when it is first asked for."""
    require("prometheus")
    with ExitStack() as started:
        yield cache(lambda stack: started.enter_context(Replay(KEPT / f"{stack}.zip")))


def faults(missed=""):
    return [
        pytest.param(name, marks=replayed if name in QUICK.split() else [*replayed, pytest.mark.soak])
        for name in FAULTS
        if name not in missed.split()
    ]


@pytest.mark.parametrize("fault", faults())
def test_a_fault_is_named_from_its_symptom_with_logs(replays, fault):
    mark, diagnosis = replays(FAULTS[fault]).graded(fault, logs=True)
    assert mark == "right", diagnosis.summary


@pytest.mark.parametrize("fault", faults(MISSED_FROM_METRICS))
def test_a_fault_is_named_from_metrics_alone(replays, fault):
    mark, diagnosis = replays(FAULTS[fault]).graded(fault, logs=False)
    assert mark == "right", diagnosis.summary


@pytest.mark.parametrize(
    ("fault", "change"),
    [
        pytest.param("nginx-upstream", ("edge", "config", None, None), marks=replayed, id="reload"),
        pytest.param("flask-release", ("rates", "deploy", "3.1.0", "3.2.0"), marks=replayed, id="release"),
    ],
)
def test_what_was_changed_is_last_on_the_timeline(replays, fault, change):
    last = replays(FAULTS[fault]).investigate(fault, logs=True).changes[-1]
    assert (last.subject.name, last.kind, last.previous_version, last.version) == change


@pytest.mark.parametrize(
    ("fault", "logs", "subjects"),
    [
        pytest.param("node-inodes", False, [("Node", "host"), ("Filesystem", "/srv/uploads")], marks=replayed),
        pytest.param("stale-password", True, [("Service", "track-api"), ("Instance", "trk-b")], marks=replayed),
    ],
)
def test_a_fault_goes_by_its_owners_name_with_the_part_beside_it(replays, fault, logs, subjects):
    diagnosis = replays(FAULTS[fault]).investigate(fault, logs=logs).diagnosis
    assert [(subject.kind, subject.name) for subject in diagnosis.subjects] == subjects


@pytest.mark.parametrize(
    ("stack", "window"), [pytest.param(*case, marks=replayed) for case in product(STACKS, ("healthy", "recovered"))]
)
def test_a_window_with_no_fault_names_no_cause(replays, stack, window):
    diagnosis = replays(stack).investigate(window, logs=True).diagnosis
    assert diagnosis.outcome != "cause_found", diagnosis.summary


@pytest.mark.parametrize("run", [pytest.param(run, marks=replayed) for run in QUICK_RELEASES])
def test_the_bad_release_is_named_among_harmless_ones(replays, run):
    mark, diagnosis = replays("releases/a").graded(run, logs=True)
    assert mark == "right", diagnosis.summary


@pytest.mark.soak
@pytest.mark.servers
@pytest.mark.xdist_group("stacks")
def test_nine_in_ten_runs_with_releases_are_right_and_no_harmless_one_is_blamed_with_confidence(replays):
    runs = [(replays(stack), run) for stack in RELEASES for run in replays(stack).labels]
    missed, misleading = [], []
    for (replay, run), logs in product(runs, (True, False)):
        mark, diagnosis = replay.graded(run, logs=logs)
        missed += [run] if logs and mark != "right" else []
        misleading += [(run, diagnosis.summary)] if misleads(mark, diagnosis.confidence) else []
    assert misleading == []
    assert len(missed) <= (1 - FLOOR) * sum(bool(replay.labels[run]["component"]) for replay, run in runs), missed


@pytest.mark.parametrize("stack", RECORDABLE)
def test_every_fault_is_recorded_with_its_alert_and_its_present_label(stack):
    recording = zipfile.Path(KEPT / f"{stack}.zip")
    rows = csv.DictReader((recording / "labels.csv").read_text().splitlines())
    recorded = [(row["case"], row["component"], row["must_mention"]) for row in rows if row["component"]]
    labelled = [fault for fault in RECORDABLE[stack].faults() if fault.component]
    assert recorded == [(fault.name, fault.component, fault.must_mention) for fault in labelled]
    assert {alert.stem for alert in (recording / "alerts").iterdir()} == {case for case, _, _ in recorded}


@pytest.mark.parametrize("stack", RECORDABLE)
def test_a_recording_holds_no_path_of_the_machine_that_made_it(stack):
    with zipfile.ZipFile(KEPT / f"{stack}.zip") as recording:
        for name in recording.namelist():
            content = gzip.decompress(recording.read(name)) if name.endswith(".gz") else recording.read(name)
            assert not re.findall(rb"/(?:home|root|tmp|Users|\.servers)/.{0,40}", content), name


@pytest.mark.servers
@pytest.mark.xdist_group("stacks")
def test_a_replayed_case_has_the_changes_pushed_by_its_end_and_not_the_rollback(replays):
    with replays("releases/a").pushed_changes("pricing-exception"), closing(open_store()) as store:
        stored = store.changes.between(Window(start=0, end=2**32), 100)
    assert [change.component for change in stored] == ["catalog", "pricing", "web", "checkout"]


def test_a_stopped_server_is_not_signalled_again_since_its_id_may_be_reused(tmp_path, monkeypatch):
    server, signalled = Server(["sleep", "60"], tmp_path / "sleep.log"), []
    server.stop()
    monkeypatch.setattr(os, "killpg", lambda *arguments: signalled.append(arguments))
    server.kill()
    assert signalled == []


@pytest.mark.soak
@pytest.mark.servers
def test_live_stacks_fire_an_alert_for_every_fault_and_nine_in_ten_are_named(tmp_path):
    try:
        installed("mariadbd")
    except MissingServerError as error:
        pytest.skip(str(error))
    assert record_stacks(tmp_path, list(STACKS)) == []
    missed = []
    for stack, kind in STACKS.items():
        with Replay(tmp_path / stack) as replay:
            missed += [fault.name for fault in kind.faults() if replay.graded(fault.name, logs=True)[0] != "right"]
    assert len(missed) <= (1 - FLOOR) * len(FAULTS), missed
