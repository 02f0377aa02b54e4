import json
import re

import pytest

from lab.servers import wait_for
from tests.support.models import agree, call
from tests.support.served import TOKEN, webhook

pytestmark = pytest.mark.servers
ROLES = (None, "viewer", "operator", "approver", "admin")
# The least role for each route. A route that is not here fails the test.
LEAST = {
    None: "GET /healthz, GET /readyz, GET /metrics",
    "viewer": """GET me, GET /api/model, GET cases, GET cases/{id}, GET cases/{id}/events,
        GET cases/{id}/chat/{question}, GET cases/{id}/evidence, GET cases/{id}/evidence/{evidence},
        GET cases/{id}/export, GET approvals, GET proposals, GET proposals/{token}, GET halt,
        GET accuracy, GET accuracy/export, GET changes, GET watchers, GET notifications, GET schedules,
        GET system""",
    "operator": """POST webhooks/alertmanager, POST webhooks/grafana, POST webhooks/robusta, POST /api/investigate,
        POST /api/stream/investigate, POST /api/chat, POST /api/issue_chat, POST /api/conversation,
        POST cases, POST cases/{id}/chat, POST cases/{id}/cancel,
        POST cases/{id}/feedback, POST cases/{id}/redeliver, POST proposals/{token}/dry-run, POST halt,
        POST proposals/{token}/propose-again, POST cases/{id}/chat/{question}/cancel, POST system/check,
        POST changes, GET /external/next, POST /external/reply, POST watchers/{name}/run, POST schedules/{name}/run""",
    "approver": "POST approvals/{id}/{decision}, POST proposals/{token}/{decision}",
    "admin": "GET tokens, POST tokens, DELETE tokens/{name}, GET audit, DELETE halt",
}


def test_every_route_with_each_role_and_with_none(served, shop):
    server = served(shop)
    tokens = {role: role and server.token(role, role) for role in ROLES}
    case = server.post("cases", {"text": "slow", "wait": True})["id"]
    least = {route.strip(): role for role, routes in LEAST.items() for route in routes.split(",")}
    paths = server.get("/openapi.json", token=None)["paths"]
    assert {
        f"{method.upper()} {path.removeprefix('/api/v1/')}" for path, methods in paths.items() for method in methods
    } == set(least)

    for route, needed in least.items():
        method, path = route.split()
        url = re.sub(
            r"\{(\w+)\}", lambda part: {"id": case, "decision": "approve", "evidence": "e1"}.get(part[1], "x"), path
        )
        for role in ROLES:
            status = server.request(method, url, {} if method == "POST" else None, token=tokens[role]).status_code
            expected = None if ROLES.index(role) >= ROLES.index(needed) else 403 if role else 401
            assert (status if status in (401, 403) else None) == expected, (route, role, status)
    for path in ("/", "/watch", "/system", f"/cases/{case}", f"/cases/{case}/evidence/e1"):
        assert [server.request("GET", path, token=tokens[role]).status_code for role in ROLES] == [401, *[200] * 4]
    server.post("/mcp", {}, token=None, code=401)
    server.get("cases", token="rc_a-guess", code=401)
    server.request("DELETE", "tokens/viewer", code=204)
    server.get("cases", token=tokens["viewer"], code=401)
    assert {one["who"] for one in server.get("audit?action=access.refused&limit=1000")["items"]} >= set(ROLES[1:-1])


def test_a_confined_caller_sees_and_reads_only_their_namespaces(served, shop, scripted):
    reads = [call("peek", namespace="shop"), call("peek", namespace="bank"), call("survey")]
    model = scripted(reads, agree, reads, "Nothing.")
    server = served(shop, *model.flags)
    token = server.token("shopkeeper", "approver", "shop")
    ours = server.finished(server.alert(namespace="shop", service="frontend"))["id"]
    others = [
        server.post("cases", {"alert": webhook(**labels), "no_model": True})["id"]
        for labels in ({"namespace": "bank"}, {})
    ]
    assert [one["id"] for one in server.get("cases", token=token)["items"]] == [ours]
    for case in others:
        for path in ("", "/events", "/evidence", "/evidence/e1", "/export"):
            server.get(f"cases/{case}{path}", token=token, code=404)
        server.post(f"cases/{case}/cancel", token=token, code=404)

    # That case was an admin's, and read far and wide.
    (seen,) = server.get(f"cases/{ours}/evidence", token=token)["items"]
    assert (seen["tool"], seen["arguments"]) == ("peek", {"namespace": "shop"})
    server.get(f"cases/{ours}/evidence/e1", token=token, code=403)
    server.get(f"cases/{ours}/export", token=token, code=403)
    server.post(f"cases/{ours}/chat", {"question": "What is in the vault?"}, token=token, code=403)
    assert "bank" not in json.dumps([server.get(f"cases/{ours}", token=token), server.events(ours, token=token)])

    server.post("cases", {"text": "slow", "namespace": "bank"}, token=token, code=403)
    server.post("webhooks/alertmanager", webhook(namespace="bank"), token=token, code=403)
    server.get("/external/next", token=token, code=403)
    own = server.post("cases", {"question": "What is there?", "wait": True}, token=token)
    assert (own["namespace"], "survey" in model.seen[-1].tools) == ("shop", False)
    told = model.seen[-1].all
    assert ("quiet in shop" in told, "quiet in bank" in told, "7 keys" in told) == (True, False, False)


def test_a_tools_policy_follows_the_callers_role(served, shop, scripted, tmp_path):
    model = scripted(lambda seen: "Done." if len(seen.texts) > 1 else [call("poke", target="db"), call("survey")])
    roles = {"admin": {"poke": "auto"}, "operator": {"poke": "deny", "survey": "deny"}}
    server = served(shop | {"tools": {"roles": roles}}, *model.flags)
    server.post("cases", {"question": "Poke it.", "wait": True}, token=server.token("op", "operator"), code=200)
    assert ("7 keys" in model.seen[-1].all, (tmp_path / "poked").exists()) == (False, False)
    server.post("cases", {"question": "Poke it.", "wait": True}, code=200)
    assert ("7 keys" in model.seen[-1].all, (tmp_path / "poked").read_text()) == (True, "db\n")


def test_with_no_token_one_is_made_and_its_link_signs_a_browser_in(served, shop, cli, tmp_path):
    server = served(shop, environment={"ROOTCALL_TOKEN": ""})
    link = wait_for(lambda: re.search(r"http://\S+/login\?token=(\S+)", server.log.read_text()), "the link")
    server.get("cases", token=TOKEN, code=401)
    assert not [path for path in (tmp_path / "home").glob("*.db*") if link[1].encode() in path.read_bytes()]
    cookie = server.client.get(link[0]).headers["set-cookie"]
    assert ("HttpOnly" in cookie, link[1] in cookie) == (True, False)
    page = server.request("GET", "/", token=None, code=200)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "X-CSRF-Token" in server.post("cases", {"text": "slow"}, token=None, code=403)["detail"]
    server.post("webhooks/alertmanager", webhook(), token=None, code=403)
    csrf = {"X-CSRF-Token": re.search(r'name="csrf" content="(\w+)"', page.text)[1]}
    server.post("cases", {"text": "slow"}, token=None, headers=csrf, code=202)
    away = server.client.post("/login", data={"token": link[1], "next": "//elsewhere.example"})
    assert away.headers["location"] == "/"

    assert cli.json("token", "list")["items"][0]["name"] == "admin"
    second = cli("token", "create", "ana", "--role", "operator", "--namespace", "shop").stdout.strip()
    assert server.get("me", token=second)["namespaces"] == ["shop"]
    cli("token", "revoke", "admin")
    server.get("cases", token=None, code=401)


def test_signing_out_ends_that_session_on_every_server_and_after_a_restart(served, database_url):
    first, second = served({}, "--no-worker"), served({}, "--no-worker")

    def signed_in():
        cookie = first.client.post("/login", data={"token": TOKEN}).headers["set-cookie"].partition(";")[0]
        first.client.cookies.clear()
        return {"token": None, "headers": {"Cookie": cookie}}

    copied, other = signed_in(), signed_in()
    payload, signature = copied["headers"]["Cookie"].rpartition(".")[0], other["headers"]["Cookie"].rpartition(".")[2]
    for cookie in (f"{payload}.{signature}", payload, f"rootcall_session={'0' * 64}.1900000000-ab.{'0' * 64}"):
        second.get("me", code=401, token=None, headers={"Cookie": cookie})
    csrf = re.search(r'name="csrf" content="(\w+)"', second.request("GET", "/", code=200, **copied).text)[1]
    first.request("POST", "/logout", data={"csrf": "wrong"}, code=403, **copied)
    second.get("me", **copied)
    first.request("POST", "/logout", data={"csrf": csrf}, code=303, **copied)
    first.kill()
    first.start()
    for server in (first, second):
        server.get("me", code=401, **copied)
        server.get("me", **other)
    assert [entry["who"] for entry in second.get("audit?action=access.signed_out")["items"]] == ["admin"]


@pytest.mark.parametrize(("trusted", "known"), [("127.0.0.1", True), ("10.0.0.0/8", False)])
def test_a_proxys_word_counts_only_from_its_address(served, trusted, known):
    groups = {"sre": {"role": "approver", "namespaces": "shop"}, "staff": {"role": "viewer"}}
    server = served({"server": {"proxy": {"trusted": [trusted], "groups": groups}}}, "--no-worker")
    headers = {"X-Forwarded-User": "ana", "X-Forwarded-Groups": "staff, sre", "X-Forwarded-For": "10.0.0.1"}
    me = server.get("me", token=None, headers=headers, code=200 if known else 401)
    if known:
        assert (me["name"], me["role"], me["namespaces"]) == ("ana", "approver", ["shop"])
        server.post("cases", {"text": "slow"}, token=None, headers=headers, code=403)  # no CSRF token
        server.get("me", token=None, headers={"X-Forwarded-User": "stranger"}, code=403)


def test_an_authoriser_can_refuse_and_a_caller_can_be_too_fast(served, tmp_path):
    (tmp_path / "rules.py").write_text("def allowed(caller, action, namespace):\n    return namespace != 'bank'\n")
    tokens = {"ci": {"token": "a-token-from-the-configuration", "role": "viewer"}}
    server = served({"server": {"authoriser": "rules.py:allowed", "rate": 0.5, "tokens": tokens}}, "--no-worker")
    assert "authoriser" in server.post("cases", {"text": "slow", "namespace": "bank"}, code=403)["detail"]
    waiting = server.post("cases", {"text": "slow", "namespace": "shop"}, code=202)
    assert "gathering evidence" in server.request("GET", waiting["url"], code=200).text
    statuses = [server.request("GET", "me", token=tokens["ci"]["token"]).status_code for _ in range(30)]
    assert (statuses[:5], 429 in statuses, server.request("GET", "me").status_code) == ([200] * 5, True, 200)
