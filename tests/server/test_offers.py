"""Follows every link and sends every form that the pages offer, as each kind of reader."""

from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin

from tests.support import pool
from tests.support.models import call

AUTHORISER = """
def allowed(caller, action, namespace):
    return caller.name != "ruled" or action in ("case.list", "case.read") and namespace != "bank"
"""
READERS = {
    "viewer": ("viewer",),
    "operator": ("operator",),
    "approver": ("approver",),
    "unlisted": ("approver",),
    "root": ("admin",),
    "ruled": ("admin",),
    "shop-viewer": ("viewer", "shop"),
    "shop-approver": ("approver", "shop"),
    "bank-admin": ("admin", "bank"),
}
HTML = {"Accept": "text/html"}
FIELDS = {"/chat": {"question": "Why?"}, "/feedback": {"right": True}, "/cases": {"text": "slow", "no_model": True}}
TOO_LATE = ("already", "has halted", "was withdrawn", "no longer")  # another reader's form came first


class Offers(HTMLParser):
    def __init__(self, url, text):
        super().__init__()
        self.url, self.links, self.forms = url, set(), set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and (sent := given.get("data-post") or given.get("action", "")).startswith("/api/"):
            self.forms.add((given.get("data-method", "POST"), sent))
        elif target := given.get("href") or given.get("src") or (given.get("method") != "post" and given.get("action")):
            self.links.add(urldefrag(urljoin(self.url, target)).url)


def crawl(server, token):
    """Returns each address that can be reached from the first page, with its status, and every form on the way."""
    statuses, forms, waiting = {}, set(), {"/"}
    while waiting:
        reply = server.request("GET", url := waiting.pop(), token=token, headers=HTML)
        statuses[url] = reply.status_code
        if "text/html" in reply.headers["content-type"]:
            offers = Offers(url, reply.text)
            forms |= offers.forms
            waiting |= {link for link in offers.links if link.startswith("/")} - statuses.keys()
    return statuses, forms


def test_no_reader_is_offered_a_link_or_a_form_that_refuses_them(served, shop, scripted, tmp_path):
    (rules := tmp_path / "rules.py").write_text(AUTHORISER)
    config = pool.configured(tmp_path / "size")
    config["plugins"] += shop["plugins"]
    config |= {
        "server": {"authoriser": f"{rules}:allowed", "rate": 10_000},
        "remedy": {"approvers": ["approver", "root", "ruled", "shop-approver", "bank-admin"]},
        "routes": [{"action": "triage"}],
        "schedules": {"round": {"cron": "0 0 1 1 *"}},
    }
    server = served(config, *scripted("It is the pool [e1], not [e9].", call("poke", target="pool")).flags)
    tokens = {name: server.token(name, *grant) for name, grant in READERS.items()}
    first = server.finished(server.alert("CheckoutSlow", service="checkout", namespace="shop"))
    follower = server.finished(server.alert("CheckoutErrors", service="checkout", namespace="shop"))
    elsewhere = server.post("cases", {"text": "slow", "wait": True}, token=tokens["bank-admin"])
    assert (first["proposal"]["status"], follower["leader"]) == ("pending", first["id"])
    server.post("cases", {"text": "slow", "wait": True}, token=tokens["shop-approver"])
    server.post(f"cases/{first['id']}/chat", {"question": "Why?", "wait": True})
    server.post(f"cases/{first['id']}/chat", {"question": "Is it up?"})
    server.when(first["id"], lambda case: case["approvals"])

    links, forms = {}, {}
    for name, token in tokens.items():
        links[name], forms[name] = crawl(server, token)
        assert {url: status for url, status in links[name].items() if status != 200} == {}, name
    evidence = f"/cases/{first['id']}/evidence/e1"
    assert {"/system", "/watch", evidence} <= links["viewer"].keys()
    assert f"/cases/{first['id']}" in links["shop-viewer"] and f"/cases/{elsewhere['id']}" in links["bank-admin"]
    assert not forms["viewer"] and not forms["ruled"]
    approve = ("POST", f"/api/v1/proposals/{first['proposal']['token']}/approve")
    assert {name for name in READERS if approve in forms[name]} == {"approver", "root", "shop-approver"}

    for name, token in tokens.items():
        for method, url in sorted(forms[name]):
            body = next((fields for ending, fields in FIELDS.items() if url.endswith(ending)), {})
            reply = server.request(method, url, body, token=token)
            is_refused = reply.status_code in (401, 403, 404) and not any(words in reply.text for words in TOO_LATE)
            assert not is_refused, (name, url, reply.text)
    assert server.get("audit?action=access.refused")["items"] == []

    for url, code in ((evidence, 403), ("/system", 403), ("/cases/nonesuch", 404), ("/nowhere", 404)):
        offers = Offers(url, server.request("GET", url, token=tokens["shop-viewer"], headers=HTML, code=code).text)
        assert "/" in offers.links and offers.links <= links["shop-viewer"].keys() | {url}
        assert (f"/cases/{first['id']}" in offers.links) == (url == evidence)
    assert "/system" in Offers("/", server.request("GET", "/nowhere", headers=HTML, code=404).text).links
