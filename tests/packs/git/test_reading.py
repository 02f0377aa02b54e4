import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.gathering import gather
from rootcall.core.diffs import FileDiff, Hunk, Release, Revision, parse_release, parse_sources
from rootcall.core.evidence import Actor
from rootcall.core.times import iso
from rootcall.packs.git import tools
from rootcall.packs.git.patches import split_diff
from rootcall.plugin import InputError, Signal, SignalKind
from tests.support.repositories import History, git

pytestmark = pytest.mark.anyio
RANGE = {"previous_version": "1.0.0", "version": "registry.test/shop:v1.1.0"}


@pytest.fixture
async def opened():
    """Returns a function that calls a tool for the component `shop`, in a case of its own."""
    desks = []

    async def start(given):
        desks.append(opening := open_runtime(Options(config={"packs": {"git": given}}, keep=False)))
        runtime = await opening.__aenter__()
        signal = Signal(kind=SignalKind.QUESTION, title="What is wrong?", time=time.time())
        case = runtime.open(signal, runtime.triage.window(signal, signal.time))

        async def read(tool, component="shop", **arguments):
            return await case.gateway.call(tool, {"component": component, **arguments}, Actor.TRIAGE)

        read.case = case
        return read

    yield start
    for opening in desks:
        await opening.__aexit__(None, None, None)


async def test_every_kind_of_repository_gives_the_same_release(anywhere, opened, shop):
    read = await opened(anywhere)
    found = await read("git_release", **RANGE)
    release = parse_release(found.data)
    assert (release.previous, release.deployed, found.cut) == (shop.ids[0], shop.ids[-1], None)
    commits = {commit.subject: commit for commit in release.revisions}
    assert sorted(commits) == sorted(shop.subjects[1:])
    (hunk,) = commits["Change a line"].files[0].hunks
    assert (hunk.old_start, hunk.lines[3:5], commits["Merge"].author) == (6, ["-line 7", "+line seven"], "Dev")
    for subject in ("Rename, delete and add", "Merge"):
        files = sorted((file.path, file.old_path, file.omitted, len(file.hunks)) for file in commits[subject].files)
        assert files == [
            ("dir/né w.py", "old name.py", "", 0),
            ("gone.py", "gone.py", "", 1),
            ("logo.png", "logo.png", "binary", 0),
        ]

    back = parse_release((await read("git_release", commit=shop.ids[0][:7], previous_commit=shop.ids[1])).data)
    assert [(commit.id, commit.rolled_back) for commit in back.revisions] == [(shop.ids[1], True)]
    assert sorted((await read("git_paths", commit=shop.ids[-1])).data) == ["-rf", "app.py", "dir/né w.py", "logo.png"]
    sources = parse_sources(
        (await read("git_sources", commit=shop.ids[-1], paths=["app.py", "dir/né w.py", "none"])).data
    )
    assert (list(sources), sources["app.py"][8]) == (["app.py", "dir/né w.py"], "line seven")

    assert [line[:12] for line in (await read("git_log", ref=shop.ids[1], after="v1.0.0")).data] == [shop.ids[1][:12]]
    assert "+line seven" in (await read("git_diff", ref=shop.ids[1][:12], path="app")).data
    assert (await read("git_file", path="-rf")).data == ["File: -rf", "1| dash"]
    missing = await read("git_release", commit="0123abc", previous_version="1.0.0")
    assert missing.failed and "has no commit or tag '0123abc'" in missing.digest
    assert await read.case.runtime.packs[0].probe() == "the code of 1 component"


async def test_a_ref_or_a_path_is_never_an_option_or_an_expression(opened, shop, tmp_path):
    read, target = await opened({"repositories": {"shop": str(shop.clone)}}), tmp_path / "written"
    for ref in (f"--output={target}", "--all", "HEAD~1", "v1.0.0..HEAD", ":/Merge", "HEAD@{1}", "HEAD:app.py"):
        for tool in ("git_log", "git_diff"):
            assert "has no commit or tag" in (await read(tool, ref=ref)).digest
    assert (await read("git_file", path=f"--output={target}")).status == "empty"
    with pytest.raises(InputError, match="is not the path of a file"):
        await read("git_file", path="../outside")
    assert not target.exists()


async def test_a_clones_configuration_runs_nothing(opened, tmp_path, monkeypatch):
    history = History({".gitattributes": "* diff=mine\n", "a.py": "1\n"})
    history.commit("Change", {"a.py": "2\n"})
    clone, ran = history.save(tmp_path / "clone"), tmp_path / "ran"
    git(clone, "checkout", "--quiet", "--force")
    for key in ("diff.external", "diff.mine.command", "diff.mine.textconv", "core.pager", "core.fsmonitor"):
        git(clone, "config", key, f"touch {ran}; echo")
    monkeypatch.setenv("GIT_EXTERNAL_DIFF", f"touch {ran}")
    monkeypatch.setenv("GIT_DIR", str(tmp_path))
    read = await opened({"repositories": {"shop": str(clone)}})
    assert "+2" in (await read("git_diff", ref="main")).data
    assert not ran.exists()
    git(clone, "show", "main")
    assert ran.exists()


async def test_a_partial_clone_does_not_fetch_what_it_lacks(opened, shop, tmp_path):
    upload = "git -c uploadpack.allowFilter=true upload-pack"
    git(
        tmp_path,
        "clone",
        "--quiet",
        "--no-checkout",
        "--filter=blob:none",
        "-u",
        upload,
        f"file://{shop.clone}",
        "partial",
    )
    read = await opened({"repositories": {"shop": str(tmp_path / "partial")}})
    assert "git cannot read" in (await read("git_release", **RANGE)).digest


async def test_a_shallow_clone_says_how_to_deepen_it(opened, shop, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", f"file://{shop.clone}", "shallow")
    read = await opened({"repositories": {"shop": str(tmp_path / "shallow")}})
    assert "git fetch --unshallow" in (await read("git_release", **RANGE)).digest


@pytest.mark.parametrize(("count", "most"), [(8, 5), pytest.param(10_000, tools.MOST_COMMITS, marks=pytest.mark.soak)])
async def test_a_long_range_and_a_huge_file_are_cut_and_say_so(opened, tmp_path, monkeypatch, count, most):
    monkeypatch.setattr(tools, "MOST_COMMITS", most)
    history = History({"n": "0"})
    for number in range(count):
        history.commit("Count", {"n": f"{number}\n"})
    history.commit("Vendor", {"big.js": "var a;\n" * 100_000})
    read = await opened({"repositories": {"shop": str(history.save(tmp_path / "clone"))}})
    found = await read("git_release", commit="main", previous_commit=history.ids[0])
    assert [commit.id for commit in parse_release(found.data).revisions] == history.ids[::-1][:most]
    assert f"only the newest {most} were read" in found.cut and "too large: big.js" in found.cut
    assert "larger than 512 KiB" in (await read("git_file", path="big.js")).digest


SECRETS = {
    "settings.py": 'DB_PASSWORD = "{0}"\nAPI_TOKEN = (\n    "{0}"\n)\nURL = "postgres://shop:{0}@db/shop"\n',
    "deploy.yaml": "env:\n- name: DB_PASSWORD\n  value: {0}\n- name: MODE\n  value: fast\ntoken: |\n  {0}\n  {0}\n",
    "objects.yaml": "kind: Secret\ndata:\n  anything: {0}\n",
    "signing.py": 'KEY = """-----BEGIN RSA PRIVATE KEY-----\n{0}\n-----END RSA PRIVATE KEY-----"""\nafter = 1\n',
    "middle.txt": "a\n" * 9 + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEA{0}\n",
    "tls.key": "{0}\n",
    "long.js": "x" * 1985 + " password='{0} and more'\n",
}


async def test_no_secret_in_a_diff_or_a_file_is_kept(opened, tmp_path):
    history = History({path: text.format("Hunter2old") for path, text in SECRETS.items()})
    history.commit("Rotate password=Hunter2new", {path: text.format("Hunter2new") for path, text in SECRETS.items()})
    read = await opened({"repositories": {"shop": str(history.save(tmp_path / "clone"))}})
    reads = [
        await read("git_release", commit="main", previous_commit=history.ids[0]),
        await read("git_diff", ref="main"),
    ]
    reads += [await read("git_log"), await read("git_sources", commit="main", paths=list(SECRETS))]
    reads += [await read("git_file", path=path, line=2) for path in SECRETS]
    kept = json.dumps([(one.header(), one.data) for one in reads])
    assert "Hunter2" not in kept
    assert "value: fast" in kept and "4| after = 1" in kept


async def test_a_url_from_a_change_selects_only_what_is_configured(opened, hosted, serve, shop):
    fake, given = hosted("gitlab")
    stranger = serve(lambda _: (200, {}))
    read = await opened({"hosts": given["hosts"]})
    assert "not under packs.git.hosts" in (await read("git_release", repository=f"{stranger.url}/a/b", **RANGE)).digest
    assert (await read("git_release", repository=str(shop.clone), **RANGE)).status == "empty"
    assert (stranger.requests, fake.server.requests) == ([], [])
    assert (await read("git_release", repository="https://git.test/acme/shop", **RANGE)).status == "ok"


async def test_a_missing_token_says_where_to_put_one(opened, hosted):
    read = await opened(hosted("gitlab", token=None)[1])
    assert "give packs.git.hosts.git.test a 'token'" in (await read("git_release", **RANGE)).digest


@pytest.mark.parametrize("kind", ["github", "gitlab", "gitea"])
async def test_a_hosts_fault_is_an_error_that_keeps_no_token(opened, serve, kind):
    faults = {
        "limiting requests": (403, {"message": "no dummy-token"}, {"x-ratelimit-remaining": "0", "retry-after": "900"}),
        "401": (401, {"message": "bad dummy-token"}),
        "expected form": (200, {"sha": "../../user", "id": "../../user"}),
        "proxy": (200, b"<html>Sign in</html>"),
    }
    reply = []
    hosts = {"git.test": {"kind": kind, "url": serve(lambda _: reply[-1]).url, "token": "dummy-token"}}
    read = await opened({"hosts": hosts, "repositories": {"shop": "https://git.test/a/b"}})
    for words, fault in faults.items():
        reply.append(fault)
        found = await read("git_release", **RANGE)
        assert found.failed and words in found.digest and "dummy-token" not in found.digest


@pytest.mark.parametrize("kind", [pytest.param("github", marks=pytest.mark.servers), "gitlab"])
async def test_successful_deployments_are_changes_that_know_what_they_replaced(opened, hosted, shop, kind):
    (fake, given), now = hosted(kind), int(time.time())
    fake.deployments += [(iso(now - 90_000), shop.ids[0], "v1.0.0", True), (iso(now - 900), shop.ids[1], "main", False)]
    fake.deployments += [(iso(now - 600), shop.ids[-1], "main", True)]
    given["repositories"] = {"prod/shop": {"url": "https://git.test/acme/shop", "environment": "production"}}
    (change,) = (await gather((await opened(given)).case)).telemetry.changes
    assert (change.subject.namespace, change.subject.name, change.time, change.kind) == (
        "prod",
        "shop",
        now - 600,
        "deploy",
    )
    assert (change.commit, change.version) == (shop.ids[-1], None)
    assert (change.previous_commit, change.previous_version) == (shop.ids[0], "v1.0.0")


async def test_a_confined_caller_reads_only_repositories_of_their_namespace(opened, shop):
    read = await opened({"repositories": {name: str(shop.clone) for name in ("shop", "a/shop", "b/shop")}})
    confined = read.case.gateway.toolbox.tools["git_release"].confined
    assert [name for name in ("shop", "a/shop", "a/other", "b/shop") if confined({"component": name}, ["a"])] == [
        "a/shop"
    ]
    assert not confined({"component": "a/shop", "repository": "https://git.test/b/c"}, ["a"])


TEXT = st.lists(st.sampled_from(["File: ", "Commit: ", "@@ -1 +1 @@", "a", "-", "+", " "]), max_size=3).map("".join)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("+- "), TEXT).map("".join), min_size=1), TEXT)
def test_no_line_of_a_diff_can_pass_for_a_heading(lines, subject):
    commit = Revision("a", subject=f"x\nCommit: {subject}", files=[FileDiff("f", "f", [Hunk(4, 6, "", lines)])])
    (parsed,) = parse_release(Release(revisions=[commit]).lines()).revisions
    ((hunk,),) = (file.hunks for file in parsed.files)
    assert (hunk.old_start, hunk.new_start, hunk.lines) == (4, 6, lines)


def test_a_quoted_path_is_unquoted():
    (file,) = split_diff(
        'diff --git "a/t\\"\\303\\251" "b/t\\"\\303\\251"\n--- x\n+++ y\n@@ -1 +1 @@\n-a\n+b\n\\ No newline\n'
    )
    assert (file.path, file.hunks[0].lines) == ('t"é', ["-a", "+b"])
