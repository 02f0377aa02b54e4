import time

import pytest

from rootcall.core.times import DAY, iso
from tests.support.bundles import START
from tests.support.served import TOKEN

pytestmark = pytest.mark.servers
ASKED = {"text": "slow", "start": iso(START), "wait": True}


def deploy(version, time=START - 20, **fields):
    return {"time": time, "component": "payment", "kind": "deploy", "version": version} | fields


def test_what_a_pipeline_sends_is_stored_once_redacted_and_seen_by_a_case(served, shop, cli, monkeypatch):
    server = served(shop)
    sent = [deploy("1", START - 90 * DAY, commit="c1"), deploy("2", commit="c2", summary="set password=planted1")]
    sent[1]["url"] = "https://ci.example/run?%74oken=planted2"
    assert [server.post("changes", sent, code=201)["recorded"] for _ in range(2)] == [2, 0]
    listed = server.get("changes")["items"]
    assert [(item["version"], item["previous_commit"]) for item in listed] == [("2", "c1"), ("1", None)]
    assert "planted" not in str(listed)
    assert [item["version"] for item in server.get(f"changes?until={START - DAY}")["items"]] == ["1"]
    (change,) = server.post("cases", ASKED)["changes"]
    assert (change["previous_commit"], change["commit"]) == ("c1", "c2")

    for body, problem in (
        ([deploy("3"), deploy("4", comit="c4")], "change 2: unknown key 'comit' (did you mean 'commit'?)"),
        (deploy("3", time.time() + 7200), "in the future"),
        (deploy("3", "soon"), "'soon' is not a time"),
        (deploy("3" * 300), "at most 253 characters"),
        ([deploy("3")] * 1001, "between 1 and 1,000 changes"),
        ("payment", "must be a JSON object"),
    ):
        assert problem in server.post("changes", body, code=400)["detail"]
    assert server.get("changes")["items"] == listed

    monkeypatch.setenv("ROOTCALL_SERVER", server.url)
    monkeypatch.setenv("ROOTCALL_TOKEN", server.token("reader", "viewer"))
    assert "role operator" in cli.error("change", "record", "payment", code=1)
    monkeypatch.setenv("ROOTCALL_TOKEN", TOKEN)
    assert "Recorded on the server: deploy of payment 3." in cli("change", "record", "payment", "--version", "3").stdout
    assert "2 → 3" in cli("change", "list", "pay", "--since", iso(START)).stdout


def test_a_confined_token_and_its_cases_keep_to_their_namespace(served, shop):
    server = served(shop)
    ours, both = server.token("ours", "operator", "shop"), server.token("both", "operator", "shop", "bank")
    server.post("changes", [deploy("bank-1", namespace="bank", component="vault"), deploy("any-1", component="cart")])
    server.post("changes", [deploy("shop-0", namespace="shop"), deploy("x", namespace="bank")], token=ours, code=403)
    server.post("changes", deploy("x"), token=both, code=400)
    assert server.post("changes", deploy("shop-1"), token=ours)["items"][0]["namespace"] == "shop"
    assert [item["version"] for item in server.get("changes", token=ours)["items"]] == ["shop-1"]
    server.get("changes?namespace=bank", token=ours, code=403)

    def seen(**options):
        case = server.post("cases", ASKED | {"namespace": "shop"}, **options)
        return {change["version"] for change in case["changes"]}, case["id"]

    versions, case = seen(token=ours)
    assert versions == {"shop-1"}
    for read in server.get(f"cases/{case}/evidence", token=ours)["items"]:
        assert "bank-1" not in str(server.get(f"cases/{case}/evidence/{read['id']}", token=ours))
    assert seen()[0] == {"shop-1", "any-1"}
