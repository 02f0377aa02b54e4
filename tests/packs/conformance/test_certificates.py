"""A certificate that cannot be trusted is called that, by every connection, and never a wrong URL or a dead network."""

import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import trustme

import rootcall
from tests.packs.conformance.readers import PROBED, READERS
from tests.support.models import ScriptedModel, agree
from tests.support.plugins import failures

pytestmark = pytest.mark.slow

AUTHORITY = trustme.CA()
PACKS = {name: reader.settings for name, reader in READERS.items()} | PROBED | {"mcp": lambda url: {"url": url}}
MODELS = ["compatible:m", "ollama:m", "openai:gpt-6.1-sol", "azure:prod", "anthropic:claude-sonnet-5-5", "gemini:g"]


def serving(name="127.0.0.1", **dates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(name, **dates).configure_cert(context)
    return context


@pytest.fixture
def asked(bundle, stack):
    """Return why the model gave no diagnosis, if it gave none."""
    AUTHORITY.cert_pem.write_to_path("ca.pem")

    def ask(name, tls, **entry):
        stack.callback((server := ScriptedModel(agree, tls=tls)).close)
        models = {"own": {"model": name, "base_url": server.url} | entry}
        return rootcall.investigate(bundle=bundle, model="own", config={"models": models}).incomplete

    return ask


@pytest.mark.parametrize("name", [name for name in PACKS if name not in ("postgres", "beam")])
def test_a_pack_says_that_a_private_ca_is_not_trusted(name, serve):
    said = str(failures(config={"packs": {name: PACKS[name](serve(lambda _: (200, {}), serving()).url)}}))
    assert "its certificate is not trusted" in said
    assert "check the URL" not in said


def test_postgres_names_its_own_setting(stack):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

    def agree_to_tls():
        with listener.accept()[0] as client, suppress(OSError):
            client.recv(8)
            client.sendall(b"S")
            serving().wrap_socket(client, server_side=True).close()

    threading.Thread(target=agree_to_tls, daemon=True).start()
    trustme.CA().cert_pem.write_to_path("other.pem")
    options = "sslmode=verify-full&sslrootcert=other.pem&gssencmode=disable"
    url = f"postgresql://app@127.0.0.1:{listener.getsockname()[1]}/shop?{options}"
    assert "not trusted; give its CA with sslrootcert" in str(failures(config={"packs": {"postgres": {"url": url}}}))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_behind_a_private_ca_says_so_and_works_once_it_is_given(asked, name):
    assert "its certificate is not trusted; give its CA with ca_file" in asked(name, serving())
    assert asked(name, serving(), ca_file="ca.pem") is None


def test_bedrock_names_its_own_setting(asked, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert "not trusted; give its CA with AWS_CA_BUNDLE" in asked("bedrock:amazon.nova-pro-v1:0", serving())


def test_the_environment_can_name_a_models_ca(asked, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    assert asked("compatible:m", serving()) is None


@pytest.mark.parametrize(
    ("certificate", "file", "words"),
    [
        ({"name": "gateway.internal"}, "ca.pem", "its certificate is for another name"),
        ({"not_after": datetime(2020, 1, 1, tzinfo=UTC)}, "ca.pem", "its certificate has expired"),
        ({}, "gone.pem", "cannot use gone.pem: No such file"),
    ],
)
def test_each_fault_of_a_certificate_has_its_own_words(asked, certificate, file, words):
    assert words in asked("compatible:m", serving(**certificate), ca_file=file)
