import gc
import json
import os
from contextlib import ExitStack, closing
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

from lab.gitea import Gitea
from lab.postgres import NEWEST, Postgres, binary
from lab.servers import MissingServerError, Prometheus, program
from tests.support.bundles import slow_payment
from tests.support.command import Command
from tests.support.http import Server
from tests.support.models import ScriptedModel
from tests.support.prometheus import CONFIG, History
from tests.support.served import Served

gc.set_threshold(100_000, 10, 10)  # as the command does
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_OUTSIDE = ("ROOTCALL_", "OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "GOOGLE_", "OLLAMA_", "VLLM_", "AWS_", "KUBE")
_OF_TESTS = ("ROOTCALL_SERVERS", "ROOTCALL_LLAMA_URL", "ROOTCALL_OLLAMA_URL", "ROOTCALL_OLLAMA_MODEL")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's store, configuration, keys or clusters, and no cloud SDK goes looking for any."""
    for name in list(os.environ):
        if (name.startswith(_OUTSIDE) and name not in _OF_TESTS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ROOTCALL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def require(*names, find=program):
    """Skips where a server is not installed, except in CI, where that is a failure."""
    try:
        return find(*names)
    except MissingServerError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture
def cli():
    return Command()


@pytest.fixture
def serve(stack):
    """Starts a loopback server that answers with a function."""
    return lambda answer, tls=None: stack.enter_context(closing(Server(answer, tls)))


@pytest.fixture
def served(stack, tmp_path):
    """Starts `rootcall serve` with a configuration and flags."""
    start = partial(Served, tmp_path, forked=True)
    return lambda *arguments, **options: stack.enter_context(closing(start(*arguments, **options)))


@pytest.fixture
def scripted(stack):
    return lambda *steps: stack.enter_context(closing(ScriptedModel(*steps)))


@pytest.fixture
def bundle(tmp_path):
    """An incident in which payment slowed, and checkout and frontend with it."""
    return slow_payment().write(tmp_path / "incident")


@pytest.fixture
def prometheus(tmp_path_factory):
    """The URL of a real, empty Prometheus that takes history by remote write."""
    require("prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    rules = [
        {"alert": "QueueLong", "expr": "queue_depth > 100", "for": "5m", "labels": {"severity": "page"}},
        {"alert": "MemoryFull", "expr": "app_memory_bytes > 1e9"},
    ]
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "tests", "rules": rules}]}))
    server = Prometheus(folder, CONFIG | {"rule_files": [str(folder / "rules.yml")]})
    yield server.url
    server.stop()


@pytest.fixture
def history(prometheus):
    return History(prometheus)


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL that tests share; each takes a database of its own."""
    require("postgres", find=binary)
    server = Postgres()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def newest_postgres():
    require("postgres", NEWEST, find=binary)
    server = Postgres(version=NEWEST)
    assert server.run("SHOW server_version")[0][0].startswith(f"{NEWEST}.")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def gitea():
    """A real Gitea that tests share; each makes a repository of its own."""
    require("gitea")
    server = Gitea()
    yield server
    server.stop()


@pytest.fixture(
    params=[
        pytest.param(None, id="sqlite"),
        pytest.param("postgres", id="postgresql", marks=pytest.mark.servers),
        pytest.param("newest_postgres", id=f"postgresql-{NEWEST}", marks=[pytest.mark.servers, pytest.mark.soak]),
    ]
)
def database_url(request, tmp_path, monkeypatch):
    """Runs a test on each kind of store, which commands find through the environment."""
    server = request.param and request.getfixturevalue(request.param)
    url = server.new_database() if server else f"sqlite:///{tmp_path / 'store.db'}"
    monkeypatch.setenv("ROOTCALL_DATABASE_URL", url)
    return url


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"prometheus", "postgres", "gitea", "served"} & set(item.fixturenames):
            item.add_marker("servers")
        if "cli" in item.fixturenames:
            item.add_marker("slow")
