"""Kubeconfigs, and an API server that misbehaves. A loopback fake injects the faults that a real one will not."""

import base64
import json
import os
import secrets
import ssl
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme
import yaml
from hypothesis import given
from hypothesis import strategies as st

import rootcall
from lab.manifests import deployment, inside, service
from lab.servers import free_port
from rootcall.core.errors import InputError
from rootcall.core.times import iso
from rootcall.core.units import tokens
from rootcall.packs.kubernetes import api
from rootcall.packs.kubernetes.kinds import BUILT_IN
from rootcall.packs.kubernetes.kubeconfig import from_files
from tests.packs.kubernetes.recorded import crashing, node, pod_name, run, verdict

pytestmark = pytest.mark.slow

TOKEN = "sesame-7Hq2-lantern"
OBJECTS = inside("shop", [node("n1"), *run(deployment("api")), service("api")])


def config_of(server="https://127.0.0.1:1", cluster=None, user=None, name="main"):
    return {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": server} | (cluster or {})}],
        "users": [{"name": name, "user": user or {"token": TOKEN}}],
    }


@pytest.fixture
def written(tmp_path):
    def write(config, name="kubeconfig"):
        (tmp_path / name).write_bytes(config if isinstance(config, bytes) else yaml.safe_dump(config).encode())
        return tmp_path / name

    return write


def listing(request, objects=OBJECTS):
    url = urlsplit(request.path)
    name = parse_qs(url.query).get("fieldSelector", ["="])[0].partition("=")[2]
    kinds = [kind.name for kind in BUILT_IN.values() if url.path.endswith(f"/{kind.plural}")]
    return 200, {"items": [one for one in objects if one["kind"] in kinds and name in ("", one["metadata"]["name"])]}


@pytest.fixture
def asked(serve, written):
    """The diagnosis from a server that answers with a function."""

    def ask(answer, **settings):
        ask.server = serve(answer)
        settings["kubeconfig"] = str(written(config_of(ask.server.url)))
        return rootcall.investigate(namespace="shop", config={"packs": {"kubernetes": settings}})

    return ask


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n# from the wiki\n{text}...\n".encode(),
        lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    ],
)
def test_a_kubeconfig_reads_alike_however_it_was_saved(written, saved):
    access = from_files(str(written(saved(yaml.safe_dump(config_of())))), None)
    assert (access.server, access.token) == ("https://127.0.0.1:1", TOKEN)


def test_files_merge_as_in_kubectl_and_a_context_can_be_chosen(written):
    first, second = written(config_of(name="eu"), "a"), written(config_of("https://127.0.0.1:2", name="us"), "b")
    joined = os.pathsep.join(map(str, [first, "gone", second]))
    assert [from_files(joined, context).server[-1] for context in (None, "us")] == ["1", "2"]
    with pytest.raises(InputError, match="no context 'asia'; it has eu and us"):
        from_files(joined, "asia")


@pytest.mark.parametrize("nothing", [b"", b" \n", b"\xef\xbb\xbf", b"# none yet\n", b"{}", b"---\n", b"users: null\n"])
def test_a_file_that_holds_nothing_is_passed_over(written, nothing):
    joined = os.pathsep.join(map(str, [written(nothing, "empty"), os.devnull, "", written(config_of())]))
    assert from_files(joined, None).token == TOKEN


def test_a_kubeconfig_variable_that_names_only_empty_files_names_no_cluster(written, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(written(b"")), os.devnull]))
    with pytest.raises(InputError, match="nothing to investigate"):
        rootcall.investigate(namespace="shop")


def id_token(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode()).rstrip(b"=")
    return f"e30.{claims.decode()}.c2lnbmVk"


def oidc(token):
    config = {"idp-issuer-url": "https://127.0.0.1:1", "client-id": "kubectl", "refresh-token": "r", "id-token": token}
    return {"auth-provider": {"name": "oidc", "config": config}}


FRESH = id_token(86_400)
IMPERSONATING = {"token": TOKEN, "as": "bob", "as-uid": "7", "as-user-extra": {"example.org/team": ["shop"]}}


@pytest.mark.parametrize(
    ("user", "headers"),
    [
        (oidc(FRESH), {"Authorization": f"Bearer {FRESH}"}),
        (oidc(FRESH) | {"token": TOKEN}, {"Authorization": f"Bearer {TOKEN}"}),
        ({"username": "bob", "password": "sesame"}, {"Authorization": "Basic Ym9iOnNlc2FtZQ=="}),
        (IMPERSONATING, {"Impersonate-Uid": "7", "Impersonate-Extra-example.org%2Fteam": "shop"}),
    ],
    ids=["oidc", "a token beside oidc", "password", "impersonation"],
)
def test_a_user_signs_in_as_with_kubectl(serve, written, user, headers):
    server = serve(listing)
    assert rootcall.investigate(kubeconfig=written(config_of(server.url, user=user))).diagnosis.outcome == "no_incident"
    assert {name: server.requests[0].headers[name] for name in headers} == headers


@pytest.mark.parametrize(("token", "state"), [(id_token(-60), "has expired"), ("", "is missing")], ids=["old", "none"])
def test_an_id_token_that_cannot_be_used_says_how_to_renew_it(serve, written, token, state):
    server = serve(listing)
    report = rootcall.investigate(kubeconfig=written(config_of(server.url, user=oidc(token))))
    assert f"id-token {state}; run any kubectl command" in report.diagnosis.summary
    assert not server.requests


def test_an_id_token_that_kubectl_has_renewed_is_picked_up(serve, written):
    def renewing(request):
        if request.headers["Authorization"] == f"Bearer {FRESH}":
            return listing(request)
        written(config_of(server.url, user=oidc(FRESH)), secrets.token_hex()).replace(path)
        return 401, {}

    server = serve(renewing)
    path = written(config_of(server.url, user=oidc(id_token(600))))
    assert rootcall.investigate(kubeconfig=path).diagnosis.outcome == "no_incident"


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        (b"", "is empty"),
        (f"users:\n- token: {TOKEN}\n  : [".encode(), "not valid YAML at line"),
        ({"kind": "Pod"}, "not a kubeconfig"),
        (config_of("ftp://x"), "must be an address"),
        (config_of(cluster={"certificate-authority": "gone.pem"}), "gone.pem"),
        (config_of(cluster={"certificate-authority-data": "bm90IHBlbQ=="}), "not a PEM certificate"),
        (config_of(user={"auth-provider": {"name": "gcp"}}), "auth-provider .* use gke-gcloud-auth-plugin"),
        (
            b"a: &a [x,x,x,x,x,x,x,x]\n"
            + b"".join(b"%c: &%c [%s]\n" % (n, n, b"*%c," % (n - 1) * 8) for n in b"bcdefghi"),
            "aliases",
        ),
        (b"- " * 100_000 + b"x", "nests too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_kubeconfig_is_one_line_that_names_the_cause(written, config, problem):
    with pytest.raises(InputError, match=problem) as raised:
        rootcall.investigate(kubeconfig=written(config))
    assert TOKEN not in str(raised.value)
    assert "\n" not in str(raised.value)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "server", "cluster", "exec"]), inner)
    ),
    max_leaves=6,
)


@given(st.sampled_from(sorted(config_of())), JSON)
def test_any_kubeconfig_is_read_or_refused_in_words(written, key, value):
    try:
        result = from_files(str(written(config_of() | {key: value})), None).server
    except InputError as error:
        result = str(error)
    assert result.startswith("http") or "kubeconfig" in result


def test_no_cluster_is_contacted_unless_it_is_named(serve, written, tmp_path, monkeypatch, cli):
    server = serve(listing)
    (tmp_path / ".kube").mkdir()
    written(config_of(server.url), ".kube/config")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server.url.rpartition(":")[2])
    assert "nothing to investigate" in cli.error("investigate", "--namespace", "shop")
    assert not server.requests


def test_a_namespace_that_cannot_be_one_is_refused_before_anything_is_asked(serve, written, cli):
    server = serve(listing)
    assert "cannot name a namespace" in cli.error(
        "investigate", "--kubeconfig", written(config_of(server.url)), "--namespace=../x"
    )
    assert not server.requests


def test_a_flag_beats_kubeconfig_in_the_environment(serve, written, monkeypatch):
    flagged, inherited = serve(listing), serve(listing)
    monkeypatch.setenv("KUBECONFIG", str(written(config_of(inherited.url), "inherited")))
    rootcall.investigate(kubeconfig=written(config_of(flagged.url)))
    assert (bool(flagged.requests), bool(inherited.requests)) == (True, False)


def test_a_certificate_is_checked_against_the_kubeconfigs_authority_and_server_name(serve, written):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("api.internal").configure_cert(context)
    trusted = {"certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode()}
    url = serve(listing, context).url
    named, unnamed = (
        rootcall.investigate(kubeconfig=written(config_of(url, trusted | extra))).diagnosis
        for extra in ({"tls-server-name": "api.internal"}, {})
    )
    assert named.outcome == "no_incident"
    assert "certificate" in unnamed.summary


def dripping():
    for _ in range(200):
        time.sleep(0.05)
        yield b" "


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ((401, {"message": TOKEN}), "401"),
        ((403, {"message": f"{TOKEN} cannot list pods"}), "cannot list pods"),
        ((200, b"<html>Sign in</html>"), "proxy"),
        ((500, {"message": "etcdserver: leader changed"}), "leader changed"),
        ((200, dripping()), "did not answer within"),
    ],
)
def test_a_cluster_that_cannot_be_read_is_never_called_healthy(asked, reply, problem):
    report = asked(lambda request: reply, timeout=1 if "within" in problem else 20)
    assert report.diagnosis.outcome == "inconclusive"
    assert problem in report.diagnosis.summary
    assert TOKEN not in report.model_dump_json()


def test_a_cluster_that_is_not_listening_is_a_blind_spot(written):
    report = rootcall.investigate(kubeconfig=written(config_of(f"https://127.0.0.1:{free_port()}")))
    assert "cannot reach" in report.diagnosis.blind_spots[0]


def test_a_kind_that_fails_is_not_taken_to_be_empty(asked):
    report = asked(lambda request: (500, {}) if "/services?" in request.path else listing(request))
    assert report.diagnosis.outcome == "inconclusive"
    assert "services" in report.diagnosis.blind_spots[0]


def test_an_expired_page_token_starts_the_list_again_and_throttling_is_waited_out(asked):
    replies = [(429, {}, {"Retry-After": "0"}), (200, {"items": [], "metadata": {"continue": "old"}}), (410, {})]
    report = asked(lambda request: replies.pop(0) if replies else listing(request))
    assert "continue=old" in asked.server.requests[2].path
    assert verdict(report) == ("no_incident", None, None)


def test_a_list_that_never_ends_is_refused(asked, monkeypatch):
    monkeypatch.setattr(api, "MAX_OBJECTS", 5)
    report = asked(lambda request: (200, {"items": [{"metadata": {"name": "p"}}], "metadata": {"continue": "more"}}))
    assert "over 5 pods" in report.diagnosis.summary


def test_secrets_are_asked_for_by_name_only_and_nothing_is_written(asked):
    asked(listing)
    (request,) = (one for one in asked.server.requests if "/secrets" in one.path)
    assert "includeObject=None" in request.path
    assert request.headers["Accept"].startswith("application/json;as=Table")
    assert {one.method for one in asked.server.requests} == {"GET"}


def test_a_pod_that_goes_before_its_log_is_read_costs_only_that_log(asked):
    objects = inside("shop", run(deployment("api"), crashing()))
    gone = (404, {"message": "pods not found"})
    report = asked(lambda request: gone if "/log?" in request.path else listing(request, objects))
    assert verdict(report) == ("cause_found", "api", "crash")
    assert "logs could not be read" in report.diagnosis.blind_spots[0]


def test_a_single_named_cluster_has_its_logs_read(asked):
    objects = inside("shop", run(deployment("api"), crashing()))
    log = (200, b"open /data: permission denied")
    report = asked(lambda request: log if "/log?" in request.path else listing(request, objects), clusters={"eu": {}})
    assert (report.diagnosis.cause, report.diagnosis.subjects[0].cluster) == ("permission_denied", "eu")


def test_requests_and_the_brief_do_not_grow_with_healthy_workloads(asked):
    broken = [one for name in "abc" for one in run(deployment(name), crashing(137, "OOMKilled"))]
    counts = []
    for size in (30, 200):
        healthy = [
            one for number in range(size) for one in run(deployment(f"web{number}", env={"DB_HOST": "mysql.test"}))
        ]
        objects = inside("shop", [*broken, *healthy])
        report = asked(
            lambda request, objects=objects: (200, b"") if "/log?" in request.path else listing(request, objects)
        )
        counts.append(len(asked.server.requests))
        assert tokens(report.diagnosis.model_dump_json()) < 1500
        assert f"Logs were read for 25 of {size + 3} workloads" in " ".join(report.diagnosis.blind_spots)
    assert counts[0] == counts[1]


def test_the_logs_of_what_is_asked_about_and_of_its_callee_are_read_first_in_every_container(serve, written):
    crowd = [one for number in range(40) for one in run(deployment(f"web{number}"), age=60)]
    till = run(deployment("till", env={"STOCK_URL": "http://stock"}, pod={"initContainers": [{"name": "setup"}]}))
    till[2]["status"]["initContainerStatuses"] = [
        {"name": "setup", "ready": True, "state": {"terminated": {"exitCode": 0}}}
    ]
    objects = inside("shop", [*crowd, *till, *run(deployment("stock")), service("stock")])
    server = serve(lambda request: (200, b"") if "/log?" in request.path else listing(request, objects))
    rootcall.investigate("Why is till slow?", kubeconfig=written(config_of(server.url)), namespace="shop")
    read = [request.path for request in server.requests if "tailLines=2000" in request.path]
    for workload, container in (("till", "main"), ("till", "setup"), ("stock", "main")):
        assert any(f"/pods/{pod_name(workload)}/log?container={container}" in path for path in read)


def test_a_suspect_beyond_the_first_workloads_has_its_logs_read_in_a_later_round(asked):
    crowd = [one for number in range(40) for one in run(deployment(f"web{number}"), age=60)]
    objects = inside("shop", [*crowd, *run(deployment("attic"), age=3000), service("attic", {"app": "atic"})])
    objects[-1]["metadata"]["creationTimestamp"] = iso(time.time())
    asked(lambda request: (200, b"") if "/log?" in request.path else listing(request, objects))
    read = [request.path for request in asked.server.requests if "/log?" in request.path]
    assert len(read) == 26
    assert pod_name("attic") in read[-1]


def test_an_exec_plugin_that_is_missing_says_how_to_get_it(written):
    plugin = {"command": "no-such-signer", "installHint": "Get it from the platform team."}
    report = rootcall.investigate(kubeconfig=written(config_of(user={"exec": plugin})))
    assert "no-such-signer; Get it from the platform team." in report.diagnosis.summary


def test_a_token_file_is_read_again_for_each_request(serve, written, tmp_path):
    (tmp_path / "token").write_text("first\n")

    def rotate(request):
        if not (tmp_path / "rotated").exists():
            (tmp_path / "rotated").touch()
            (tmp_path / "token").write_text("second")
        return listing(request)

    server = serve(rotate)
    rootcall.investigate(kubeconfig=written(config_of(server.url, user={"tokenFile": "token"})))
    assert [one.headers["Authorization"] for one in server.requests[:2]] == ["Bearer first", "Bearer second"]


def test_instructions_and_schemas_fit_in_3000_tokens_with_prometheus_and_kubernetes(scripted, serve, written):
    model, down = scripted("Hmm."), serve(lambda request: (500, b"")).url
    rootcall.investigate(prometheus=down, kubeconfig=written(config_of(down)), **model.options)
    seen = model.seen[0]
    assert {"k8s_get", "k8s_logs", "k8s_exec", "prom_range"} <= set(seen.tools)
    assert tokens(seen.body["messages"][0]["content"] + json.dumps(seen.body["tools"])) <= 3000
