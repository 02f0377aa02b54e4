import pytest

PLUGIN = '''
import asyncio
from pathlib import Path

from rootcall.plugin import Pack, Policy, tool


def peek(namespace: str) -> str:
    """Reads one namespace."""
    return f"all is quiet in {namespace}"


def survey() -> str:
    """Reads every namespace."""
    return "the vault holds 7 keys"


def poke(target: str) -> str:
    """Runs a command."""
    with Path(__file__).with_name("poked").open("a") as file:
        print(target, file=file)
    return f"{target} answered"


async def hang() -> str:
    """Never answers."""
    await asyncio.Event().wait()


def load(settings):
    confined = tool(peek, confined=lambda arguments, allowed: arguments["namespace"] in allowed)
    return Pack(name="probes", tools=[confined, tool(survey), tool(poke, policy=Policy.ASK), tool(hang)])
'''


@pytest.fixture
def shop(bundle, tmp_path):
    """A configuration in which payment is slow, with some tools that a model can call."""
    (plugin := tmp_path / "probes.py").write_text(PLUGIN)
    return {"packs": {"bundle": {"path": str(bundle)}}, "plugins": [str(plugin)], "knowledge": {"memory": False}}


@pytest.fixture
def receiver(serve):
    """Somewhere to send news. It answers with each status in its `statuses`, and after those with 200."""
    statuses = []
    server = serve(lambda request: (statuses.pop(0) if statuses else 200, {}))
    server.statuses, server.settings = (
        statuses,
        {"send": {"team": {"url": f"{server.url}/hook", "secret": "s3cret-of-the-team"}}},
    )
    server.news = lambda: [(request.json["case"], request.json["news"]) for request in server.requests]
    return server
