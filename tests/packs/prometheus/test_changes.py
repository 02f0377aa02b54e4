"""Releases and restarts, on a real Prometheus with made-up history."""

import numpy as np
import pytest

import rootcall
from tests.packs.prometheus.test_following import ERRORS, serve

OLD, NEW = "1a" * 20, "2b" * 20


def runs(history, job, instance, *spans, **labels):
    """An instance runs a build in these spans of minutes from the onset."""
    minutes = (history.times - history.onset) / 60
    present = np.any([(first <= minutes) & (minutes < last) for first, last in spans], axis=0)
    history.gauge("store_build_info", np.where(present, 1, np.nan), job=job, instance=instance, **labels)


def starts(history, job, instance, *minutes):
    times = [history.times[0] - 9000, *(history.onset + 60 * minute for minute in minutes)]
    latest = np.take(times, np.searchsorted(times, history.times, "right") - 1)
    history.gauge("process_start_time_seconds", latest, job=job, instance=instance)


@pytest.mark.slow
def test_each_release_and_each_restart_is_one_change(history):
    serve(history, "store", failing=["10.0.0.1:80"])
    for job in ("rolling", "canary", "undone", "restarted", "crashing"):
        serve(history, job)
    for number in range(3):
        runs(history, "rolling", f"r{number}", (-99, 2 * number - 8), version="1.4", revision=OLD)
        runs(history, "rolling", f"r{number}", (2 * number - 7.5, 99), version="1.5", revision=NEW)
        starts(history, "rolling", f"r{number}", 2 * number - 7.6)
        starts(history, "restarted", f"s{number}", number - 4)
    runs(history, "canary", "c0", (-99, 99), git_sha=OLD)
    runs(history, "canary", "c1", (-30, -22), (-15, 99), git_sha=NEW)  # a sample stands for five minutes
    runs(history, "undone", "u0", (-99, -20), (-12, 99), version="7")
    runs(history, "undone", "u0", (-20, -12), version="8")
    starts(history, "crashing", "x0", -9, -7, -5, -3)
    alert = history.load().alert("StoreErrors", ERRORS, job="store")
    report = rootcall.investigate(alert=alert, prometheus=history.url)
    assert [(change.kind, change.observation.text) for change in report.changes] == [
        ("deploy", f"canary began to run version {NEW[:12]} beside {OLD[:12]}."),
        ("deploy", "undone went from version 7 to 8."),
        ("deploy", "undone went from version 8 to 7."),
        ("deploy", "rolling went from version 1.4 to 1.5."),
        ("restart", "Every process of restarted started anew."),
    ]
    assert [(change.previous_commit, change.commit) for change in report.changes[::3]] == [(OLD, NEW)] * 2
    assert (report.changes[3].previous_version, report.changes[3].version) == ("1.4", "1.5")
    assert report.diagnosis.component == "store"
