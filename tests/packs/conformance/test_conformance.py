"""Whatever a server does, every pack gives a blind spot or a digest: never a crash, a secret, or "healthy"."""

import asyncio
import itertools
import json
import threading
import time
from dataclasses import dataclass
from importlib.metadata import entry_points

import pytest

from rootcall.app.loading import load_pack
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.steps import investigate
from rootcall.core.evidence import Actor, plain
from rootcall.core.units import tokens
from rootcall.packs.kubernetes import api as kubernetes_api
from rootcall.plugin import BackendError, InputError, Signal, SignalKind
from tests.packs.conformance.readers import EXEMPT, PROBED, READERS, TOKEN

pytestmark = [pytest.mark.anyio, pytest.mark.servers]
SECRET = "ghp_" + "plantedPLANTED0123456789"
PAGE = b"<html><head><title>Sign in</title></head><body><h1>Welcome to the proxy</h1></body></html>"
HTML = {"Content-Type": "text/html"}
OVER_HTTP = [name for name, reader in READERS.items() if reader.holding]
MOST_TOKENS = 1500  # of one digest


def echoing(status, **headers):
    """An error that gives away the request's credentials, and a secret of its own."""

    def answer(request):
        sent = [request.headers[name] for name in ("Authorization", "DD-API-KEY", "DD-APPLICATION-KEY")]
        said = f"refused {' '.join(filter(None, sent))} with {SECRET}"
        return status, {"error": said, "message": said}, headers

    return answer


# Each fault, and some words of which its blind spot must hold one.
FAULTS = {
    "401": (echoing(401), "401"),
    "429": (echoing(429, **{"Retry-After": "0"}), "429"),
    "500": (echoing(500), "500"),
    "html-502": (lambda _: (502, PAGE, HTML), "502"),
    "html-200": (lambda _: (200, PAGE, HTML), "proxy|not JSON|200"),
    "hang": (None, "within"),
    "endless": (lambda _: (200, itertools.repeat(b'{"data":[' + b"0," * 30_000)), "passed"),
}


@pytest.fixture
def faulty(serve, monkeypatch):
    """A server with a fault, and the settings that make a pack give up on it soon."""
    over = threading.Event()
    monkeypatch.setattr(kubernetes_api, "MAX_REPLY_BYTES", 2**17)

    def hang(_):
        over.wait()
        return 504, b""

    def start(name, fault, settings):
        given = settings(serve(FAULTS[fault][0] or hang).url)
        if fault == "hang":
            return given | {"timeout": 1 if name == "slack" else 0.1}
        return given | ({"max_bytes": 2**17} if fault == "endless" and "url" in given else {})

    yield start
    over.set()


@dataclass
class Seen:
    report: object
    calls: list
    """What each of the model's tools gave."""
    stored: str
    """All that the case keeps."""


async def met(name, settings):
    """Investigates with the pack alone, and calls each of its tools."""
    async with open_runtime(Options(config={"packs": {name: settings}}, keep=False)) as runtime:
        signal = Signal(kind=SignalKind.QUESTION, title="What is wrong?", time=time.time())
        case = runtime.open(signal, runtime.triage.window(signal, signal.time))
        (pack,) = runtime.packs

        async def call(tool):
            arguments = READERS[name].calls.get(tool.name, {})
            tool.bind(arguments, case.gateway.window)  # a new tool needs its arguments in the pack's row
            try:
                return await case.gateway.call(tool.name, arguments, Actor.PERSON)
            except InputError:  # it asked about something that the server does not have
                return None

        report, *calls = await asyncio.gather(investigate(case), *(call(one) for one in pack.tools if one.for_model))
        kept = [(one.header(), plain(one.data)) for one in case.ledger.values()]
        return Seen(report, list(filter(None, calls)), report.model_dump_json() + json.dumps(kept))


def test_every_pack_is_in_the_suite():
    built_in = {one.name for one in entry_points(group="rootcall.packs") if one.module.startswith("rootcall.packs.")}
    assert sorted([*READERS, *PROBED, *EXEMPT]) == sorted(built_in)


def faults_of(name):
    if name in PROBED:
        return ["401", "500", "html-502", "hang"]
    return list(FAULTS) if name in OVER_HTTP else ["hang"]


@pytest.mark.parametrize(("name", "fault"), [(name, fault) for name in READERS for fault in faults_of(name)])
async def test_a_fault_is_a_blind_spot_and_every_tool_fails(name, fault, faulty):
    seen = await met(name, faulty(name, fault, READERS[name].settings))
    diagnosis = seen.report.diagnosis
    assert diagnosis.outcome == "inconclusive"
    words = FAULTS[fault][1].split("|") if name in OVER_HTTP else [""]
    assert any(word in gap for gap in diagnosis.blind_spots for word in words), diagnosis.blind_spots
    assert seen.calls
    assert [one.call for one in seen.calls if not one.failed] == []
    assert not [secret for secret in (SECRET, TOKEN, "dd-api-", "dd-app-", "dummy-secret") if secret in seen.stored]


@pytest.mark.parametrize("name", [*READERS, *PROBED])
async def test_the_probe_fails_on_every_fault(name, faulty):
    async def probe(fault):
        pack = load_pack(name, faulty(name, fault, PROBED.get(name) or READERS[name].settings))
        reads = (pack.tools or pack.feed or pack.discover) and name != "alertmanager"  # which has the test below
        assert name in READERS or not reads, "it reads, so it needs a row"
        try:
            with pytest.raises(BackendError):
                await pack.probe()
        finally:
            await (pack.close() if pack.close else asyncio.sleep(0))

    for fault in faults_of(name):
        await probe(fault)


@pytest.mark.parametrize("fault", faults_of("alertmanager"))
async def test_a_fault_in_reading_the_other_alerts_is_a_blind_spot(fault, faulty):
    seen = await met("alertmanager", faulty("alertmanager", fault, PROBED["alertmanager"]))
    assert seen.report.diagnosis.outcome == "inconclusive"
    assert any("Other alerts could not be read" in gap for gap in seen.report.diagnosis.blind_spots)
    assert not [secret for secret in (SECRET, TOKEN) if secret in seen.stored]


@pytest.mark.parametrize("name", OVER_HTTP)
async def test_json_of_another_shape_is_no_crash_and_no_sign_of_health(name, serve):
    keys = ("data", "items", "traces", "hits", "events", "logGroups", "Metrics", "MetricAlarms", "metrics", "series")
    for body in (b"null", [1], {}, {"status": "success", **dict.fromkeys(keys, (1, {"a": None}))}):
        seen = await met(name, READERS[name].settings(serve(lambda _, body=body: (200, body)).url))
        assert seen.report.diagnosis.outcome == "inconclusive", body
        assert seen.report.diagnosis.blind_spots


@pytest.mark.parametrize("name", OVER_HTTP)
async def test_empty_pages_are_a_blind_spot(name, serve):
    seen = await met(name, READERS[name].settings(serve(READERS[name].holding([])).url))
    assert seen.report.diagnosis.outcome == "inconclusive"
    assert seen.report.diagnosis.blind_spots
    assert "empty" in {one.status for one in seen.calls}


@pytest.mark.parametrize("name", OVER_HTTP)
async def test_a_huge_reply_is_a_short_digest_and_a_planted_secret_is_nowhere(name, serve):
    letters = ("".join(word) for word in itertools.product("abcdefgh", repeat=3))
    texts = [f"marker {word} password=hunter2-{word} token {SECRET} {'padding ' * 40}" for word in letters]
    seen = await met(name, READERS[name].settings(serve(READERS[name].holding(texts)).url))
    assert "marker" in seen.stored
    assert "hunter2" not in seen.stored
    assert SECRET not in seen.stored
    assert max(tokens(one.brief()) for one in seen.calls) <= MOST_TOKENS
    assert tokens(seen.report.diagnosis.model_dump_json()) <= MOST_TOKENS
