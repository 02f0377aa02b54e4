import pytest

from rootcall.app.doctor import examine
from rootcall.app.wiring import Options
from rootcall.core.times import iso
from tests.support.prometheus import History


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"tools": {"roles": {"operator": {"host_dsk": "deny"}}}}, "did you mean 'host_disk'"),
        ({"routes": [{"destinations": "slak"}]}, "no destination 'slak'"),
        ({"knowledge": {"folders": ["runbook"]}}, "no folder runbook"),
        ({"actions": {"wipe": {"description": "Wipes."}}, "remedy": {"policy": {"wip": "deny"}}}, "wipe"),
    ],
)
async def test_doctor_finds_a_name_that_names_nothing(config, words):
    probes = await examine(Options(config=config | {"packs": {"host": {}}}))
    (failed,) = [probe.detail for probe in probes if not probe.ok]
    assert words in failed


@pytest.mark.anyio
async def test_doctor_says_what_it_covers_and_which_exporter_would_help(prometheus, tmp_path):
    history = History(prometheus, recent=True)
    history.gauge("up", 1, job="api", instance="10.0.0.5:80")
    history.counter("http_requests_total", 20, job="api", code="200")
    history.gauge("up", 1, job="orders-db", instance="10.0.0.6:9187")
    history.gauge("pg_up", 1, job="orders-db", instance="10.0.0.6:9187")
    history.gauge("widget_colour", 3, job="api")
    history.load()
    (tmp_path / "api.log").write_text(f"{iso(history.end - 60)} INFO Connected to redis://sessions.example.net:6379\n")
    packs = {"prometheus": {"url": prometheus}, "files": {"logs": [str(tmp_path / "api.log")]}}
    probes = await examine(Options(config={"packs": packs}))
    notes = {probe.name: probe.detail for probe in probes if probe.note}
    assert all(probe.ok for probe in probes)
    assert "postgres (orders-db)" in notes["recognised"] and "widget" in notes["ignored"]
    assert "sessions.example.net (redis), called by api, has no metrics or logs" in [probe.detail for probe in probes]
    assert "redis_exporter" in notes["would help"]
