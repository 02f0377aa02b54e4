import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml

from rootcall.app import health as module
from rootcall.app.config import load_config
from rootcall.app.connecting import not_connected
from rootcall.app.health import ASKED, LEFT_OPEN, OPENED, Health
from rootcall.app.loading import load_pack
from rootcall.app.service import open_service
from rootcall.app.wiring import Options
from rootcall.cases.runtime import Runtime
from rootcall.gateway import GatewaySettings, RedactionSettings, Redactor, Toolbox
from rootcall.plugin import BackendError, Pack, Subject, Telemetry
from rootcall.store import Store

pytestmark = pytest.mark.anyio


class Source:
    def __init__(self, name):
        self.name, self.probes, self.reads, self.state = name, 0, 0, "up"
        self.pack = Pack(name=name, probe=self._probe, feed=self._feed)

    async def _probe(self):
        self.probes += 1
        if self.state == "down":
            raise BackendError("it refused")
        return await asyncio.Event().wait() if self.state == "hung" else "it answered"

    async def _feed(self, scope, read):
        self.reads += 1
        if self.state == "slow":
            await asyncio.Event().wait()
        return Telemetry(subjects={self.name: Subject(kind="Service", name=self.name)}, checked=(self.name,))


@pytest.fixture
def runtime_of(stack):
    given = {"toolbox": Toolbox(GatewaySettings()), "redactor": Redactor(b"key", RedactionSettings())}
    return lambda *packs: Runtime(store=stack.enter_context(closing(Store(None))), packs=packs, **given)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_800_000_000.0, time=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


async def settled(health, max_age):
    health.refresh(max_age)
    status = await health.status(60)
    assert not status.checking
    return status


def mapped(status):
    return [entity.name for entity in status.survey.map.entities]


async def test_sources_are_read_once_however_often_the_page_is_opened_and_never_for_one_left_open(runtime_of, clock):
    source = Source("a")
    health = Health(runtime_of(source.pack), {})
    await asyncio.gather(*(settled(health, max_age) for max_age in [OPENED, LEFT_OPEN, ASKED] * 10))
    await settled(health, ASKED)
    assert (source.probes, source.reads) == (1, 1)
    for later, max_age, counts in (
        (61, OPENED, (2, 1)),
        (9000, LEFT_OPEN, (3, 1)),
        (1, OPENED, (3, 2)),
        (6, ASKED, (4, 3)),
    ):
        clock.now += later
        await settled(health, max_age)
        assert (source.probes, source.reads) == counts


async def test_a_source_that_hangs_is_left_off_the_map_until_it_comes_back(runtime_of, clock, monkeypatch):
    good, bad = Source("good"), Source("bad")
    health, bad.state = Health(runtime_of(good.pack, bad.pack), {}), "hung"
    monkeypatch.setattr(module, "PROBE_SECONDS", 0.05)
    status = await settled(health, OPENED)
    assert [(found.state, found.detail) for found in status.connections[:2]] == [
        ("ok", "it answered"),
        ("failed", "it did not answer within 0.05s"),
    ]
    assert (mapped(status), status.survey.map.partial) == (["good"], True)
    assert status.survey.coverage[-1].text == "whatever only bad knows, since it does not answer"
    bad.state, clock.now = "up", clock.now + 400
    await settled(health, LEFT_OPEN)
    assert mapped(await settled(health, LEFT_OPEN)) == ["bad", "good"]


async def test_yesterdays_health_is_not_shown_as_todays(runtime_of, clock):
    source = Source("a")
    health = Health(runtime_of(source.pack), {})
    await settled(health, OPENED)
    source.state, clock.now = "hung", clock.now + 86_400
    health.refresh(OPENED)
    assert (await health.status(0.01)).connections[0].state == "checking"
    await health.close()
    assert not (await health.status()).checking


@pytest.mark.parametrize(("state", "why"), [("down", "no source answers"), ("slow", "not read within")])
async def test_with_no_map_it_says_why(runtime_of, monkeypatch, state, why):
    source = Source("a")
    source.state = state
    monkeypatch.setattr(module, "MAP_SECONDS", 0.1)
    survey = (await settled(Health(runtime_of(source.pack), {}), OPENED)).survey
    assert survey.map is None and why in survey.problem


@pytest.mark.slow
def test_the_settings_that_are_suggested_connect_what_they_say(runtime_of, monkeypatch, tmp_path):
    cluster = {"clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:9"}}], "current-context": "c"}
    (tmp_path / ".kube").mkdir()
    contexts = [{"name": "c", "context": {"cluster": "c"}}]
    (tmp_path / ".kube/config").write_text(yaml.safe_dump(cluster | {"contexts": contexts}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SLACK_WEBHOOK_URL", "https://127.0.0.1:9/hook")
    for missing in not_connected(runtime_of(), {}):
        (file := tmp_path / "rootcall.yaml").write_text(missing.settings)
        config = load_config(file)
        runtime = runtime_of(*(load_pack(name, given) for name, given in config.packs.items()))
        assert config.model or missing not in not_connected(runtime, config.packs)


async def test_a_real_prometheus_is_probed_and_its_coverage_is_doctors(history, clock):
    clock.now = history.end
    for name in ("up", "kiln_misfires_failed_total", "kiln_glaze", "kiln_shelves"):
        history.gauge(name, 1, job="kiln")
    async with open_service(Options(packs={"prometheus": {"url": history.load().url}})) as service:
        status = await settled(service.health, OPENED)
    notes = {note.heading: note.text for note in status.survey.coverage}
    assert (status.connections[0].name, status.connections[0].state, mapped(status)) == ("prometheus", "ok", ["kiln"])
    assert notes["ignored"].endswith("kiln* (2)") and notes["would help"].startswith("measure your services' latency")
    assert "Metrics" not in [missing.name for missing in status.not_connected]
