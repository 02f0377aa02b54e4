"""Changes in the words that real software logs them in."""

import pytest

from rootcall.core.evidence import Evidence, Status
from rootcall.core.records import LogLine, Logs
from rootcall.core.telemetry import Telemetry
from rootcall.triage.engine import triage
from rootcall.triage.inputs import TriageInput
from tests.support.scenes import NOW, question

TERM, GUNICORN = "[7] [INFO] Handling signal: term", "[9] [INFO] Starting gunicorn 23.0.0"
HUP = "[notice] 1#1: signal 1 (SIGHUP) received from 80, reconfiguring"


def scene_with(*lines):
    """Each line is its seconds from now, its message and perhaps its pod. Ten quiet minutes surround them."""
    rows = [LogLine(NOW + at, "app", "INFO served a page") for at in range(-600, 200, 5)]
    rows += [LogLine(NOW + at, "app", message, pod="".join(pod)) for at, message, *pod in lines]
    logs = Evidence("e1", "logs", {}, Status.OK, "", Logs(sorted(rows)))
    return TriageInput(question().model_copy(update={"start": NOW}), Telemetry(logs=("e1",)), {"e1": logs})


def seen(*lines):
    return [(change.time - NOW, change.kind) for change in scene_with(*lines).changes]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("config", HUP),
        ("config", "[NOTICE]   (1) : Reloading HAProxy"),
        ("config", '{"level":"info","logger":"admin.api","msg":"load complete"}'),
        ("config", '[41] LOG:  parameter "work_mem" changed to "64kB"'),
        ("config", "systemd[1]: Reloaded nginx.service - A high performance web server."),
        ("config", "[7] [INFO] Handling signal: hup"),
        ("flag", "INFO feature flag new-checkout enabled"),
        ("migration", "INFO  [alembic.runtime.migration] Running upgrade 1975ea83b712 -> ae1027a6acf, add a column"),
        ("migration", "Applying orders.0042_drop_total... OK"),
        ("migration", "Running migrations:\n  Applying orders.0042_drop_total... OK"),
        ("migration", "INFO -- : Migrating to AddPartNumber (20260301025900)"),
        ("migration", "== 20260301025900 AddPartNumber: migrated (0.0021s) ======"),
        ("migration", 'INFO DbMigrate : Migrating schema "public" to version "7 - drop total"'),
        ("migration", "Running Changeset: db/changelog.xml::7::ana"),
        ("migration", "7/u drop_total (18.31ms)"),
        ("migration", "Applying migration `20260301025900_drop_total`"),
        ("migration", "[info] == Migrated 20260301025900 in 0.1s"),
        ("deploy", "INFO deployed cart version 2.1"),
        ("other", "INFO connection upgraded to websocket"),
    ],
)
def test_a_line_gives_its_kind_of_change(kind, message):
    assert seen((-5, message)) == [(-5, kind)]


@pytest.mark.parametrize(
    ("stop", "old", "new"),
    [
        (TERM, "[9] [INFO] Starting gunicorn 22.0", "[9] [INFO] Starting gunicorn 23.0"),
        ("LOG:  received fast shutdown request", *(f"LOG:  starting PostgreSQL {v} on x86_64" for v in (22.0, 23.0))),
        ("# User requested shutdown...", *(f"* Redis version={v}, bits=64, pid=1, just started" for v in (22.0, 23.0))),
        ("INFO shutting down", "INFO Starting cart version 22.0", "INFO Starting cart version 23.0"),
    ],
)
def test_a_banner_shows_a_release_a_planned_restart_or_a_crash(stop, old, new):
    (release,) = scene_with((-600, old), (-9, stop), (-5, new)).changes
    assert (release.kind, release.previous_version, release.version) == ("deploy", "22.0", "23.0")
    assert seen((-600, old), (-9, stop), (-5, old)) == [(-5, "restart")]
    assert seen((-600, old), (-5, old)) == []


def test_a_first_banner_is_a_restart_unless_a_crash_came_just_before():
    banner = (-5, "INFO Starting cart version 2.1")
    assert (seen(banner), seen((-6, "FATAL out of memory"), banner)) == ([(-5, "restart")], [])


def test_the_workers_that_a_reload_replaces_are_no_restart():
    said = (HUP, "[notice] 1#1: start worker processes", "[notice] 8#8: gracefully shutting down")
    lines = [(at + number, line) for at in (-300, -5) for number, line in enumerate(said)]
    assert seen(*lines, (-6, "[notice] 1#1: reopening logs")) == [(-300, "config")]


def test_a_migration_with_nothing_to_apply_is_no_change():
    assert seen((-5, "Running migrations:"), (-4.9, "  No migrations to apply.")) == []


def test_a_rolling_restart_is_one_change_and_the_next_is_another():
    lines = [
        line
        for start in (-100, -40)
        for number in range(3)
        for line in ((start + 5 * number - 7, TERM, f"web{number}"), (start + 5 * number, GUNICORN, f"web{number}"))
    ]
    assert seen(*lines) == [(-100, "restart"), (-40, "restart")]


def test_a_reload_for_a_rotation_of_logs_is_not_the_cause():
    errors = [(at, "ERROR cannot render the page") for at in range(0, 200, 2)]
    assert triage(scene_with((-3, HUP), *errors)).diagnosis.cause == "change"
    found = triage(scene_with((-4, "systemd[1]: Starting logrotate.service - Rotate log files..."), (-3, HUP), *errors))
    assert (found.diagnosis.cause, found.changes) == ("errors", ())
