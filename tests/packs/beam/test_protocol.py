import contextlib
import socketserver
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.servers import free_port
from rootcall.packs.beam import load
from rootcall.packs.beam.terms import VERSION, Export, Handle, TermError, decode, encode
from rootcall.plugin import BackendError, InputError
from tests.support.systems import System

SETTINGS = {"node": "app@127.0.0.1", "cookie": "chocolate-chip"}
NAMES = st.text("a@_é世", max_size=9)
LEAVES = (
    NAMES
    | st.integers(-(2**31), 2**31 - 1)
    | st.binary(max_size=20)
    | st.just(Export("lists", "map", 2))
    | st.builds(Handle.pid, NAMES, st.integers(0, 2**32 - 1))
    | st.builds(Handle.reference, NAMES, st.just(1), st.integers(0, 2**32 - 1))
)
TERMS = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=4) | st.tuples(inner, inner), max_leaves=12)


@given(TERMS, st.integers(1, 30))
def test_a_term_comes_back_as_it_went_and_never_from_less(term, missing):
    data = VERSION + encode(term)
    assert decode(data) == [term]
    with pytest.raises(TermError):
        decode(data[: max(1, len(data) - missing)])


@given(st.lists(st.sampled_from([0, 1, 2, 255, 70, 88, 90, *range(97, 121)]), max_size=30))
def test_any_bytes_give_terms_or_a_term_error(data):
    with contextlib.suppress(TermError):
        assert decode(VERSION + bytes(data))


@pytest.mark.parametrize("data", [b"h\x01" * 100_000, b"l\xff\xff\xff\xff", b"X" * 100_000])
def test_what_is_too_deep_or_claims_to_be_huge_is_refused(data):
    with pytest.raises(TermError):
        decode(VERSION + data)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (b"", "hung up before the handshake"),
        (b"\x00\x0csnot_allowed", "does not let this peer in"),
        (b"\x00\x0dsnamed:\x00\x00\x00\x00\x00\x01\x00\x01N", "does not speak Erlang's distribution protocol"),
    ],
)
def test_something_else_on_the_port_is_an_error_in_words(stack, answer, complaint):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(100)
            self.request.sendall(answer)

    server = stack.enter_context(socketserver.TCPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.handle_request, daemon=True).start()
    with pytest.raises(BackendError, match=complaint):
        System("beam", SETTINGS | {"port": server.server_address[1]}).probe()


def test_with_no_epmd_the_node_is_unreachable_and_not_healthy(monkeypatch):
    monkeypatch.setenv("ERL_EPMD_PORT", str(free_port()))
    diagnosis = System("beam", SETTINGS).investigate().diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "app@127.0.0.1 is down or unreachable" in diagnosis.summary


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"node": "app"}, "like app@127.0.0.1"),
        ({"cookie": None}, "either 'cookie' or 'cookie_file'"),
        ({"cookie": "chocolate\nchip"}, "one line"),
        ({"cookie": None, "cookie_file": "absent"}, "absent"),
    ],
)
def test_bad_settings_name_the_cure_and_not_the_cookie(settings, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        load(SETTINGS | settings)
    assert "chocolate" not in str(refusal.value)


def test_a_bad_epmd_port_is_bad_input(monkeypatch):
    monkeypatch.setenv("ERL_EPMD_PORT", "epmd")
    with pytest.raises(InputError, match="ERL_EPMD_PORT"):
        load(SETTINGS)
