import gzip
import re

from playwright.sync_api import expect

from tests.support.browser import browser_page, looks_right
from tests.support.saved import FAILING_LOG, PANEL, described_pod
from tests.support.served import TOKEN

SECRET = "quince-4Zr8-harvest"


def upload(server, files, **options):
    return server.request("POST", "/upload", files=[("files", file) for file in files.items()], **options)


def test_uploads_keep_to_roles_namespaces_and_limits_and_need_no_worker(served, shop, receiver, cli, tmp_path):
    config = shop | {"packs": shop["packs"] | {"webhook": receiver.settings}, "server": {"max_body": 2**20}}
    server = served(config, "--no-worker")
    viewer, ours, theirs = (
        server.token(name, role, *where)
        for name, role, *where in (("v", "viewer"), ("a", "operator", "shop"), ("b", "operator", "bank"))
    )
    files = {"../pod.txt": described_pod(DB_PASSWORD=SECRET), "shot.png": b"\x89PNG\r\n"}

    upload(server, files, token=None, code=401)
    upload(server, files, token=viewer, code=403)
    upload(server, files, token=ours, data={"namespace": "bank"}, code=403)
    assert "shot.png is an image" in upload(server, {"shot.png": files["shot.png"]}, code=400).text
    upload(server, {"big.log": b"x" * 2**20}, code=413)
    assert "limit of 16 MiB" in upload(server, {"bomb.gz": gzip.compress(b"x" * 2**25)}, code=400).text
    server.request("POST", "/upload", data={"text": "why?"}, code=400)
    assert server.get("cases")["items"] == []

    case = upload(server, files, token=ours, code=303).headers["location"].rpartition("/")[2]
    found = server.finished(case)
    # The server's own source shows payment to be slow, and must not be read.
    assert (found["diagnosis"]["component"], found["diagnosis"]["cause"]) == ("cart", "out_of_memory")
    assert [(file["name"], file["read_as"]) for file in found["files"]] == [
        ("pod.txt", "kubectl describe"),
        ("shot.png", None),
    ]
    assert found["proposal"] is None
    server.get(f"cases/{case}", token=theirs, code=404)

    evidence = server.request("GET", f"cases/{case}/evidence/e1", token=ours, code=200).text
    assert "DB_PASSWORD" in evidence
    assert SECRET not in evidence
    server.terminate()
    assert cli.json("show", case)["files"] == found["files"]
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "home").rglob("*") if file.is_file())
    assert not receiver.requests


def test_the_page_takes_dropped_files_and_chosen_ones_with_no_script(served, stack):
    server, page = served({"server": {"max_body": 2**20}}), stack.enter_context(browser_page())
    page.goto(f"{server.url}/login?token={TOKEN}")
    looks_right(page, "upload")

    def drop(name, text):
        script = (
            "([name, text]) => { const all = new DataTransfer(); all.items.add(new File([text], name)); return all }"
        )
        page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(script, [name, text])})

    drop("<b>notes.md", "We saw errors after lunch.")
    expect(page.locator("#upload output")).to_contain_text("<b>notes.md is text in no known format")
    drop("big.log", "x" * 2**21)
    expect(page.locator("#upload output")).to_contain_text("That is 2 MiB, and the limit is 1 MiB")
    forged = page.request.post(f"{server.url}/upload", multipart={"files": _chosen("ledger.log", FAILING_LOG)})
    assert forged.status == 403
    drop("ledger.log", FAILING_LOG)
    expect(page.get_by_role("heading", level=1)).to_contain_text("ledger")

    plain = page.context.browser.new_context(java_script_enabled=False).new_page()
    plain.goto(f"{server.url}/login?token={TOKEN}")
    plain.get_by_label("Have only files?").set_input_files(_chosen("panel.csv", PANEL))
    plain.get_by_role("button", name="Read files").click()
    expect(plain).to_have_url(re.compile("/cases/"))
    expect(plain.get_by_role("heading", level=1)).to_have_text("ledger: slow responses")


def _chosen(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
