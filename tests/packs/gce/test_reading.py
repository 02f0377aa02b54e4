import json
from urllib.parse import parse_qs

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from rootcall.packs.gce import load
from rootcall.plugin import BackendError, InputError
from tests.support.gce import BOOT, PROJECT, READER, ZONE
from tests.support.systems import System


def test_instances_are_paged_with_the_stopped_first_and_no_metadata(compute, gce):
    compute.page = 2
    compute.group("web", None, None, None)
    compute.instance("billing", status="TERMINATED", scheduling={"provisioningModel": "SPOT"})
    rows = gce.read("gce_instances").data
    assert [(row["instance"], row.get("group"), row.get("spot")) for row in rows[:2]] == [
        ("billing", None, True),
        ("web-0001", "web", None),
    ]
    assert len(rows) == 4
    assert "only-in-metadata" not in json.dumps(rows)
    assert len(gce.read("gce_group", group="web", location=ZONE).data["members"]) == 3


def test_a_listing_past_its_limit_says_so(compute, gce):
    compute.page = 1
    compute.group("web", *[None] * 11)
    assert gce.read("gce_instances").cut == "all but the first 10 instances"


def test_operations_keep_to_the_window_and_show_errors(compute, gce):
    link = compute.instance("billing")["selfLink"]
    compute.operation("setMetadata", link, ago=5 * 3600)
    compute.operation(
        "start", link, error={"errors": [{"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "None left"}]}
    )
    assert [row["errors"] for row in gce.read("gce_operations").data] == [["ZONE_RESOURCE_POOL_EXHAUSTED: None left"]]
    assert [row["operation"] for row in gce.read("gce_operations", start="now-6h").data] == ["start", "setMetadata"]


def test_the_console_loses_its_colours_and_its_secrets(compute, gce):
    compute.instance("billing", console=BOOT + "startup-script: DB_PASSWORD=hunter2hunter2\r\n")
    evidence = gce.read("gce_serial", instance="billing", zone=ZONE, lines=2)
    assert evidence.data[0].startswith("[  OK  ] Reached target")
    assert "hunter2" not in evidence.brief()
    assert evidence.cut == "all but the last 2 lines"


@pytest.mark.parametrize("name", ["../../other", "a/reset", "a?x=1", "", "A B"])
def test_a_name_cannot_leave_its_place_in_the_path(compute, gce, name):
    with pytest.raises(InputError, match="must be a name"):
        gce.read("gce_serial", instance=name, zone=ZONE)
    assert not compute.requests


@pytest.mark.parametrize("body", [[], {"items": []}, {"items": {"z": 1}}, {"items": {"z": {"instances": [{"id": 1}]}}}])
def test_a_reply_of_another_shape_is_an_error(serve, gce, body):
    assert "answered in a shape" in gce.but(url=serve(lambda _: (200, body)).url).read("gce_instances").digest


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"project": PROJECT}, "must have one of 'token'"),
        ({"project": "Shop Prod", "token": "t"}, "'project' must be a project's id"),
        ({"project": PROJECT, "token": "t", "actions": {}}, "'actions' must have one of"),
        ({"project": PROJECT, "credentials_file": "absent.json"}, "absent.json"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_contacted(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        load(settings)


@pytest.mark.servers
@pytest.mark.parametrize("way", ["credentials_file", "default_credentials"])
def test_a_service_accounts_key_is_exchanged_for_a_token_once(compute, serve, tmp_path, monkeypatch, way):
    key, answers = rsa.generate_private_key(65537, 2048), [(200, {"access_token": READER, "expires_in": 3600})]
    issuer = serve(lambda _: answers.pop() if answers else (400, {"error": "invalid_grant", "error_description": "No"}))
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {"client_email": "rootcall@shop.example", "private_key": pem.decode(), "token_uri": issuer.url}
    (file := tmp_path / "key.json").write_text(json.dumps(account | {"type": "service_account", "project_id": PROJECT}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, issuer.url.removeprefix("http://"))
    compute.instance("billing")
    gce = System("gce", {"url": compute.settings["url"], "project": PROJECT, way: str(file) if "file" in way else True})

    assert gce.investigate().diagnosis.outcome == "no_incident"
    (request,) = issuer.requests
    (assertion,) = parse_qs(request.body.decode())["assertion"]
    assert jwt.decode(assertion, key.public_key(), ["RS256"], {"verify_aud": False})["iss"] == account["client_email"]
    with pytest.raises(BackendError, match="cannot sign in to Google Cloud: invalid_grant"):
        gce.probe()
