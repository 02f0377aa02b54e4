"""A loopback proxy stands in front of the real server, to demand credentials and to inject faults."""

import hashlib
import hmac
import itertools
import ssl
import time
from urllib.parse import urlsplit

import pytest
import trustme

import rootcall
from rootcall.core.errors import BackendError, InputError
from rootcall.packs.prometheus import load
from tests.support.http import forwarded

pytestmark = pytest.mark.anyio
EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


async def probed(**settings):
    pack = load(settings)
    try:
        return await pack.probe()
    finally:
        await pack.close()


@pytest.mark.parametrize("prefix", ["/prometheus", "/prometheus/", "/select/0/prometheus"])
def test_a_path_prefix_is_kept_in_requests_and_in_links(history, serve, prefix):
    history.gauge("up", 1, job="a")
    history.load()
    proxy = serve(lambda request: forwarded(request, history.url, prefix.rstrip("/")))
    report = rootcall.investigate(prometheus=proxy.url + prefix, start=history.onset)
    assert report.diagnosis.outcome == "no_incident"
    assert all(request.path.startswith(f"{prefix.rstrip('/')}/api/v1/") for request in proxy.requests)
    assert report.evidence[-2].link.startswith(f"{proxy.url}{prefix.rstrip('/')}/graph?g0.expr=")


def test_flags_become_headers(cli, serve):
    server = serve(lambda request: (200, EMPTY))
    flags = [
        "--auth-header",
        "Bearer abc",
        "--header",
        "X-A: 1",
        "--header",
        "X-B=2",
        "--cookie",
        "s=3",
        "--tenant",
        "t",
    ]
    cli("prom", "ping", "--prometheus", server.url, *flags)
    sent = [server.requests[0].headers[name] for name in ("Authorization", "X-A", "X-B", "Cookie", "X-Scope-OrgID")]
    assert sent == ["Bearer abc", "1", "2", "s=3", "t"]
    assert "line break" in cli.error("prom", "ping", "--prometheus", server.url, "--header", "X-A: 1\r\nX-Evil: 2")


async def test_a_token_file_is_read_for_each_request(serve, tmp_path):
    server = serve(lambda request: (200, EMPTY))
    pack = load({"url": server.url, "token_file": tmp_path / "token"})
    for token in ("first", "second"):
        (tmp_path / "token").write_text(f"{token}\n")
        await pack.probe()
    await pack.close()
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer first", "Bearer second"]


async def test_sigv4_signs_the_bytes_that_are_sent(serve):
    server = serve(lambda request: (200, EMPTY))
    await probed(url=f"{server.url}/workspaces/ws-1", sigv4={"region": "eu-west-1"})
    (request,) = server.requests
    fields = dict(part.split("=") for part in request.headers["Authorization"].replace(",", "").split()[1:])
    scope, names = fields["Credential"].partition("/")[2], fields["SignedHeaders"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    path = urlsplit(request.path)
    canonical = "\n".join(
        [request.method, path.path, path.query, headers, names, hashlib.sha256(request.body).hexdigest()]
    )
    signed = (
        f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    )
    key = b"AWS4dummy-secret"
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert scope.endswith("/eu-west-1/aps/aws4_request")
    assert key.hex() == fields["Signature"]


async def test_tls_needs_a_trusted_authority_and_can_present_a_certificate(serve, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("client")
    for name, blob in (
        ("ca", authority.cert_pem),
        ("cert", client.cert_chain_pems[0]),
        ("key", client.private_key_pem),
    ):
        blob.write_to_path(tmp_path / name)
    url, mine = serve(lambda request: (200, EMPTY), context).url, {"cert_file": "cert", "key_file": "key"}
    assert "answered" in await probed(url=url, ca_file="ca", **mine)
    assert "answered" in await probed(url=url, insecure_skip_verify=True, **mine)
    with pytest.raises(BackendError, match="not trusted"):
        await probed(url=url, **mine)
    with pytest.raises(BackendError, match="cannot reach"):
        await probed(url=url, ca_file="ca")
    with pytest.raises(InputError, match="not a PEM certificate"):
        await probed(url=url, ca_file="key")


async def test_a_proxy_that_refuses_post_is_asked_with_get(serve):
    server = serve(lambda request: (405, b"") if request.method == "POST" else (200, EMPTY))
    assert "answered" in await probed(url=server.url)


async def test_a_reply_that_drips_for_ever_meets_a_total_deadline(serve):
    server = serve(lambda request: (200, (time.sleep(0.02) or b" " for _ in itertools.repeat(None, 3000))))
    with pytest.raises(BackendError, match="did not answer within"):
        await probed(url=server.url, timeout="300ms")


@pytest.mark.parametrize(
    ("reply", "hint"),
    [
        ((401, b"no org id, and password=planted"), "X-Scope-OrgID"),
        ((404, b"404 page not found"), "path prefix"),
        ((302, b"", {"Location": "/login"}), "it redirects"),
        ((502, b"<html><h1>Bad Gateway</h1></html>"), "Bad Gateway"),
        ((503, {"status": "error", "error": "query timed out"}), "do not repeat it unchanged"),
        ((200, {"status": "success", "data": "?"}), "a shape"),
    ],
)
@pytest.mark.slow
def test_a_failing_server_is_never_taken_for_a_healthy_system(serve, reply, hint):
    report = rootcall.investigate(prometheus=serve(lambda request: reply).url.replace("//", "//user:planted@"))
    assert report.diagnosis.outcome == "inconclusive"
    assert report.diagnosis.blind_spots[0].startswith("Metrics unavailable")
    assert hint in report.diagnosis.blind_spots[0]
    assert "planted" not in report.model_dump_json()


@pytest.mark.parametrize("mark", [b'"warnings":["store eu-1 is down"],', b'"isPartial":true,'])
def test_part_of_the_data_is_never_taken_for_all_of_it(history, serve, mark):
    history.gauge("up", 1, job="a")
    history.load()
    proxy = serve(lambda request: (200, b"{" + mark + forwarded(request, history.url)[1][1:]))
    diagnosis = rootcall.investigate(prometheus=proxy.url, start=history.onset).diagnosis
    assert diagnosis.outcome == "inconclusive"
    assert "only part of its data" in diagnosis.blind_spots[0]


def test_a_remark_on_the_query_is_not_taken_for_lost_data(history, serve):
    history.gauge("up", 1, job="a")
    history.load()
    remarks = b'{"warnings":["PromQL warning: mixed floats and histograms","12 more warning annotations omitted"],'
    proxy = serve(lambda request: (200, remarks + forwarded(request, history.url)[1][1:]))
    assert rootcall.investigate(prometheus=proxy.url, start=history.onset).diagnosis.outcome == "no_incident"
