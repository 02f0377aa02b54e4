import time
from contextlib import aclosing
from email.utils import formatdate

import pytest

from rootcall.plugin import InputError
from rootcall.sdk.http import Connection, HttpClient, Reply, StatusError, segment

pytestmark = pytest.mark.anyio


class Client(HttpClient):
    aclose = HttpClient.close


def client(server, max_wait=5.0, **settings):
    return aclosing(Client("Vendor", Connection(url=server.url, **settings), max_wait=max_wait))


async def test_a_body_is_sent_as_json_or_as_it_is_and_fields_then_go_in_the_query(serve):
    server = serve(lambda _: (204, b"", {"Link": "next"}))
    async with client(server, username="me", password="pw") as http:
        reply = await http.call("PATCH", "/a", {"q": "x y"}, body={"n": 1})
        await http.send("POST", "/b", body=b"raw", headers={"Content-Type": "text/plain"})
        await http.send("POST", "/c", [("q", "x y")])
    first, second, third = server.requests
    assert (reply.body, reply.headers["link"]) == (None, "next")
    assert (first.method, first.path, first.json) == ("PATCH", "/a?q=x%20y", {"n": 1})
    assert first.headers["Authorization"] == "Basic bWU6cHc="
    assert (second.body, second.headers["Content-Type"]) == (b"raw", "text/plain")
    assert (third.path, third.body) == ("/c", b"q=x%20y")


async def test_a_short_pause_is_waited_out(serve):
    replies = [(429, {}, {"Retry-After": "0"}), (403, {}, {"Retry-After": "0"}), (200, {"ok": True})]
    async with client(serve(lambda _: replies.pop(0))) as http:
        assert (await http.call("GET", "/")).body == {"ok": True}


@pytest.mark.parametrize(("pause", "max_wait", "requests"), [("60", 5, 1), ("0", 5, 3), ("0", 0, 1)])
async def test_the_wait_is_bounded_and_the_error_carries_the_pause(serve, pause, max_wait, requests):
    server = serve(lambda _: (429, {}, {"Retry-After": pause}))
    async with client(server, max_wait) as http:
        with pytest.raises(StatusError, match="limiting requests") as caught:
            await http.json("GET", "/")
    assert (caught.value.status, caught.value.wait, len(server.requests)) == (429, float(pause), requests)


def test_a_pause_is_read_as_seconds_an_epoch_or_a_date():
    soon = time.time() + 600
    assert Reply(429, b"", {"x-ratelimit-reset": "7"}).wait == 7
    assert Reply(429, b"", {"x-ratelimit-reset": f"{soon:.0f}"}).wait == pytest.approx(600, abs=60)
    assert Reply(503, b"", {"retry-after": formatdate(soon, usegmt=True)}).wait == pytest.approx(600, abs=60)
    assert Reply(200, b"", {"x-ratelimit-reset": "7"}).wait is None
    assert Reply(429, b"", {"retry-after": "nan"}).wait is None


async def test_a_refusal_gives_the_servers_words_without_the_credentials(serve):
    server = serve(lambda request: (400, {"error": f"expected <field> in {request.headers['Authorization']}"}))
    async with client(server, token="hunter2-hunter2") as http:
        with pytest.raises(StatusError, match=r"400 .*expected <field> in Bearer …"):
            await http.call("GET", "/")


def test_a_segment_cannot_leave_its_place_in_a_path():
    assert segment("../a?b#c") == "..%2Fa%3Fb%23c"
    with pytest.raises(InputError):
        segment("..")
