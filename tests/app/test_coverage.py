"""What `rootcall doctor` says that it can and cannot see."""

from collections import defaultdict

import pytest

from lab.stack.catalog import KEPT
from lab.stack.replay import Replay
from rootcall.core.times import iso
from tests.cli.test_map import write_logs
from tests.conftest import require


def notes(cli, *flags):
    found = defaultdict(str)
    for probe in cli.json("doctor", *flags):
        found[probe["name"]] += f"{probe['detail']}\n" if probe["note"] else ""
    return found


@pytest.mark.servers
def test_a_cache_that_clients_name_and_no_exporter_watches_is_what_would_help_most(cli):
    require("prometheus")
    with Replay(KEPT / "forum.zip") as replay:
        end = max(label["end"] for label in replay.labels.values())
        said = notes(cli, "--prometheus", replay.url, "--logs", replay.folder / "logs", "--end", end)
    assert "mysql (posts-db)" in said["recognised"] and "caddy (gateway)" in said["recognised"]
    assert "mysql has no metrics for" in said["lacks"] and "replication lag" in said["lacks"]
    assert "memcached, called by forum, has no metrics" in said["cannot see"]
    assert "posts-db" not in said["cannot see"]
    assert said["would help"] == "to measure memcached, have Prometheus scrape memcached_exporter\n"


def test_unknown_metrics_are_counted_and_a_service_with_no_requests_needs_those_first(cli, history):
    for name in ("up", "kiln_misfires_failed_total", "kiln_glaze", "kiln_shelves"):
        history.gauge(name, 1, job="kiln")
    said = notes(cli, "--prometheus", history.load().url, "--end", iso(history.end))
    assert said["guessed at"].endswith("kiln* (1)\n") and said["ignored"].endswith("kiln* (2)\n")
    assert said["would help"].startswith("measure your services' latency and errors")


def test_with_requests_measured_logs_would_help_most(cli, history):
    history.histogram("http_server_request_duration_seconds", 20, 0.05, job="api")
    said = notes(cli, "--prometheus", history.load().url, "--end", iso(history.end))
    assert said["would help"].startswith("add logs")


def test_logs_alone_are_read_whatever_their_age(cli, tmp_path):
    logs = write_logs(tmp_path / "logs", 1_700_000_000, api=["INFO Connected to redis://cache.example.net:6379"])
    said = notes(cli, "--logs", logs)
    assert "cache.example.net (redis), called by api, has no metrics" in said["cannot see"]
    assert said["would help"].startswith("connect Prometheus")
