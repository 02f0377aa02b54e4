"""From a proposal to its verdict. Gitea is real; GitHub and GitLab are fakes."""

import asyncio
import re
import time

import pytest

from rootcall.cases import fixes
from rootcall.core.diagnosis import Commit, Tie
from rootcall.core.times import DAY
from rootcall.packs import git
from rootcall.plugin import (
    AccessRole,
    BackendError,
    Caller,
    FieldChange,
    Handover,
    InputError,
    ManagedError,
    Plan,
    RefusedError,
)
from rootcall.remedy import decisions
from rootcall.remedy.verdicts import write_off_abandoned
from rootcall.render.html import html
from rootcall.render.markdown import markdown
from rootcall.sdk.outline import report_outline
from rootcall.store.proposals import reading
from tests.support.valve import ADA, Set, subject, unfinished

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

SECRET = "medlar-7Kp2-autumn"
SETTINGS = f"password: {SECRET}\r\nflow: 1\r\n" + "".join(f"key{number}: é\r\n" for number in range(6)) + "last: 1"
FLOW = {"file": "deploy/inlet.yaml", "values": {"flow": 5}}
HOSTILE = "/close @acme Fixes #1, closes !1 [skip ci]"
ORIGINAL = {"deploy/inlet.yaml": SETTINGS, "old name": "moved\n", "src/a/gone.bin": b"\0\xff\r\n", "empty": ""}


def break_things(repository):
    """A commit that edits, adds, deletes and renames, between two that are harmless."""
    repository.commit("Begin", ORIGINAL)
    shut = SETTINGS.replace("flow: 1", "flow: 0")
    changes = {"old name": None, "new/name": "moved\n", "src/a/gone.bin": None, "empty": None}
    bad = repository.commit(HOSTILE, changes | {"deploy/inlet.yaml": shut})
    head = repository.commit("Later", {"deploy/inlet.yaml": shut.replace("last: 1", "last: 2"), "README": "hello"})
    repository.push()
    expected = ORIGINAL | {"deploy/inlet.yaml": SETTINGS.replace("last: 1", "last: 2"), "README": "hello"}
    return bad, head, {path: data.encode() if isinstance(data, str) else data for path, data in expected.items()}


@pytest.fixture
def ready(bench):
    bench.repository.commit("Begin", ORIGINAL)
    return bench


async def test_a_revert_is_opened_followed_verified_and_commented(on_a_fake):
    bench, host = on_a_fake, on_a_fake.repository
    bad, head, expected = break_things(host)
    proposal = await bench.propose("revert", commit=bad)
    assert "-flow: 0\n+flow: 1" in proposal.plan.diff and "password: [redacted:" in proposal.plan.diff
    assert not host.writes

    assert (await bench.approve(proposal)).status == "waiting"
    (pull,) = host.pulls
    assert (host.files(pull["head"]), host.branches["main"], pull["base"]) == (expected, head, "main")
    assert "inlet is shut" in pull["body"] and "approved by ada" in pull["body"] and proposal.token not in pull["body"]
    assert (await bench.look(proposal)).proposal.progress.stage == "open"

    host.merge(1, time.time())
    later = host.commit("After", {"README": "again"})
    bench.plant.open = True
    for commit, component, repository in [
        (head, "inlet", None),
        (later, "outlet", None),
        (later, "inlet", f"{bench.url}-2"),
    ]:
        bench.deploy(commit, component, repository)
    assert (await bench.look(proposal)).proposal.progress.stage == "accepted"

    bench.deploy(later)
    bench.deploy("0" * 40)
    for _ in range(2):
        entry = await bench.look(proposal, 30)
    assert (entry.proposal.status, entry.verdict.outcome) == ("applied", "recovered")
    (comment,) = pull["comments"]
    assert comment.startswith("### Recovered") and "Checks find no fault in inlet" in comment
    assert SECRET not in entry.model_dump_json() + pull["body"]


@pytest.mark.servers
async def test_on_gitea_a_revert_restores_every_byte_and_its_text_closes_nothing(bench_on):
    bench = bench_on("gitea")
    repository = bench.repository
    repository.api("POST", "/issues", {"title": "An issue"})
    bad, head, expected = break_things(repository)
    repository.api("PATCH", "/issues/1", {"state": "open"})  # the bad commit itself may have closed it
    proposal = await bench.propose("revert", commit=bad, repository=repository.name)
    assert (await bench.approve(proposal)).result == f"Opened {repository.url}/pulls/2"
    assert "already makes this change" in await bench.refusal("revert", commit=bad)
    assert repository.api("GET", "/branches/main")["commit"]["id"] == head
    seen = len(repository.api("GET", "/issues/1/timeline"))

    repository.merge(2, "squash")
    repository.pull()
    paths = repository.git("ls-files", "-z").strip("\0").split("\0")
    assert {path: (repository.clone / path).read_bytes() for path in paths} == expected
    merged = repository.git("rev-parse", "HEAD").strip()
    assert (await bench.look(proposal)).proposal.progress.memo["commit"] == merged
    timeline = repository.api("GET", "/issues/1/timeline")
    assert not [event for event in timeline[seen:] if bad not in str(event)] and "pull_ref" not in str(timeline)


async def test_users_text_stays_text(bench):
    bad, _, _ = break_things(bench.repository)
    await bench.approve((await bench.dispose(summary=HOSTILE, action=bench.call("revert", commit=bad))).proposal)
    (pull,) = bench.repository.pulls
    message = bench.repository.commits[pull["tip"]]["message"]
    for text in (pull["title"], pull["body"], message):
        assert "Fixes" in text
        assert not any(live in text for live in ("@acme", "#1", "!1", "[skip ci]", "\n/close"))
    assert message.endswith(f"This reverts commit {bad}.")


async def test_a_secret_is_hidden_in_the_preview_and_written_back_whole(ready):
    key = "key: |\n  -----BEGIN PRIVATE KEY-----\n" + "  c2VjcmV0\n" * 9 + "  -----END PRIVATE KEY-----\nflow: 1\n"
    ready.repository.commit("Add a key", {FLOW["file"]: key})
    proposal = await ready.propose("set_value", **FLOW)
    assert "c2VjcmV0" not in proposal.model_dump_json() and proposal.plan.diff.endswith("-flow: 1\n+flow: 5")
    await ready.approve(proposal)
    assert ready.repository.files(ready.repository.pulls[0]["head"])[FLOW["file"]].decode() == key.replace(
        "w: 1", "w: 5"
    )


async def test_a_secret_that_only_its_place_gives_away_is_withheld_and_still_shown_to_change(ready):
    text = "env:\n- name: DB_PASSWORD\n  value: {}\nnote: <b>```</b>\n"
    ready.repository.commit("Add", {"env.yaml": text.format(SECRET)})
    bad = ready.repository.commit("Rotate", {"env.yaml": text.format("quince")})
    report = await ready.dispose(action=ready.call("revert", commit=bad))
    assert re.search(r"-  value: \[.*\]\n\+  value: \[.*\] \(changed\)", report.proposal.plan.diff)
    assert not any(secret in report.model_dump_json() for secret in (SECRET, "quince"))
    assert f"````diff\n{report.proposal.plan.diff}\n````" in markdown(report)
    assert "note: &lt;b&gt;" in html(report)
    assert [part.code for part in report_outline(report).sections if part.asks] == [report.proposal.plan.diff]


async def test_a_managed_target_gets_its_configured_source_or_else_the_patch_with_the_reason(ready, monkeypatch):
    async def managed(self, parameters):
        plan = Plan(targets=[subject("inlet")], preview="", connection="", success="")
        handover = Handover(plan=plan, fields=[FieldChange("spec.flow", 0, 1)])
        raise ManagedError("Flux manages it", owner="Flux", patch="flow: 1", handover=handover)

    monkeypatch.setattr(Set, "plan", managed)
    ready.repository.commit("Add", {"valves/a.yaml": "kind: Valve\nmetadata: {name: inlet}\nspec: {flow: 0}"})
    ready.others = {"valve.set": Set(ready.plant)}
    escalation = (await ready.dispose()).escalation
    assert escalation.patch == "flow: 1" and "where inlet is in Git is not known" in escalation.reasons[1]

    await ready.pack.close()
    ready.settings["pull_requests"]["sources"] = {"plant/inlet": {"repository": ready.url, "folder": "valves"}}
    ready.pack = git.load(ready.settings)
    proposal = await ready.approve((await ready.dispose()).proposal)
    ready.plant.open = True
    assert (await ready.look(proposal)).proposal.progress.stage == "open"  # somebody else's cure is not ours
    ready.repository.merge(1)
    assert (await ready.look(proposal, 30)).verdict.reason == "It flows. Checks find no fault in inlet."


async def test_the_probe_tries_the_write_token(ready):
    assert (await ready.pack.probe()).endswith("pull requests in acme/deploy")
    ready.repository.failures = {"/merge_requests": 403}
    with pytest.raises(BackendError, match="'write_token' must be able to write"):
        await ready.pack.probe()


async def test_approval_survives_other_commits_but_not_a_change_to_its_lines(ready):
    proposal = await ready.propose("set_value", **FLOW)
    ready.repository.commit("Rival", {FLOW["file"]: SETTINGS.replace("flow: 1", "flow: 2")})
    with pytest.raises(RefusedError, match="the lines to change"):
        await ready.approve(proposal)
    ready.repository.commit("Other", {FLOW["file"]: f"new: 1\r\n{SETTINGS}"})
    await ready.approve(proposal)
    assert ready.repository.files(ready.repository.pulls[0]["head"])[FLOW["file"]].startswith(b"new: 1")


async def test_two_cases_open_one_pull_request(ready):
    proposals = []
    for _ in range(2):
        proposals.append(await ready.propose("set_value", **FLOW))
        await decisions.decide(ready.runtime, proposals[-1].token, ADA, approve=True)
    done = await asyncio.gather(*(fixes.execute(ready.runtime, proposal.id) for proposal in proposals * 2))
    assert sorted(proposal.status for proposal in done) == ["refused", "refused", "waiting", "waiting"]
    assert len(ready.repository.pulls) == 1


async def test_the_same_line_in_another_place_is_another_change(ready):
    ready.repository.commit("Add", {FLOW["file"]: "web:\n  flow: 1\nworker:\n  flow: 1\n"})
    web, worker = (FLOW | {"values": {f"{name}.flow": 5}} for name in ("web", "worker"))
    await ready.approve(await ready.propose("set_value", **web))
    assert "already makes this change" in await ready.refusal("set_value", **web)
    await ready.propose("set_value", **worker)


async def test_a_line_that_is_too_long_to_show_is_still_shown_to_change(ready):
    ready.repository.commit("Add", {"app.js": "a " * 1500 + "\nflow = 1\n"})
    bad = ready.repository.commit("Build", {"app.js": "b " * 1500 + "\nflow = 0\n"})
    assert "+(a line of 3000 characters) (changed)" in (await ready.propose("revert", commit=bad)).plan.diff


async def test_a_secret_in_a_reverted_commits_subject_is_not_repeated(ready):
    bad = ready.repository.commit(f"Use password={SECRET} for now", {"README": "hello"})
    proposal = await ready.approve(await ready.propose("revert", commit=bad))
    (pull,) = ready.repository.pulls
    message = ready.repository.commits[pull["tip"]]["message"]
    assert "for now" in message
    assert SECRET not in proposal.model_dump_json() + pull["title"] + pull["body"] + message


async def test_ours_is_found_on_a_later_page_and_a_forks_namesake_is_not_ours(on_a_fake):
    bench, host = on_a_fake, on_a_fake.repository
    host.commit("Begin", ORIGINAL)
    await bench.approve(await bench.propose("set_value", **FLOW))
    host.pulls.append(host.pulls[0] | {"number": 2, "fork": True})
    host.page_size = 1
    assert "/1 already makes this change" in await bench.refusal("set_value", **FLOW)
    host.pulls[0]["state"] = "closed"
    await bench.propose("set_value", **FLOW)


async def test_a_closed_pull_request_ends_as_not_applied_and_blocks_nothing(ready):
    proposal = await ready.approve(await ready.propose("set_value", **FLOW))
    ready.repository.pulls[0]["state"] = "closed"
    entry = await ready.look(proposal)
    assert (entry.proposal.status, entry.verdict.reason) == (
        "not_applied",
        "Merge request !1 of acme/deploy was closed without being merged.",
    )
    assert not entry.unfinished and not ready.repository.pulls[0]["comments"]
    assert (await ready.approve(await ready.propose("set_value", **FLOW))).status == "waiting"


async def test_waiting_holds_no_target_and_outlasts_an_outage_and_a_night_with_no_server(ready, monkeypatch):
    proposal = await ready.approve(await ready.propose("set_value", **FLOW))
    with reading(ready.store.database) as book:
        assert not book.running(ready.store.process)
    ready.repository.failures = {"": 502}
    assert "answered 502" in str((await ready.look(proposal)).proposal.progress)
    ready.repository.failures = {}
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + DAY)
    write_off_abandoned(ready.runtime)
    assert [waiting.id for waiting in unfinished(ready.runtime)] == [proposal.id]

    ready.deploy(ready.repository.merge(1, time.time()))
    ready.plant.open = True
    assert (await ready.look(proposal, 30)).verdict.outcome == "recovered"


async def test_a_live_change_that_does_not_help_says_so(ready):
    ready.rules |= {"timeout": 0.05}
    proposal = await ready.approve(await ready.propose("set_value", **FLOW))
    ready.deploy(ready.repository.merge(1, time.time()))
    assert (await ready.look(proposal, 30)).verdict.outcome == "not_recovered"
    assert ready.repository.pulls[0]["comments"][0].startswith("### Not recovered")
    assert "did not pass review" in await ready.refusal("set_value", **FLOW | {"values": {"flow": 6}})


async def test_the_wait_has_a_limit(ready):
    ready.rules |= {"live_timeout": 0.05}
    proposal = await ready.approve(await ready.propose("set_value", **FLOW))
    ready.repository.merge(1, time.time())
    entry = await ready.look(proposal, None)
    assert (entry.proposal.status, entry.verdict.outcome) == ("unknown", "unknown")
    assert "no longer followed" in ready.repository.pulls[0]["comments"][0]


@pytest.mark.parametrize(
    ("route", "failure", "status", "said"),
    [
        ("/repository/commits", 403, "refused", "Nothing was changed"),
        ("/repository/commits", 502, "failed", "it was not tried again"),
    ],
)
async def test_a_write_that_fails_is_not_repeated(ready, route, failure, status, said):
    proposal = await ready.propose("set_value", **FLOW)
    ready.repository.failures = {route: failure}
    done = await ready.approve(proposal)
    ready.repository.failures = {}
    assert (await fixes.execute(ready.runtime, proposal.id)).status == done.status == status
    assert said in done.result and not ready.repository.pulls


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"repository": "https://example.test/acme/deploy"}, "is not among packs.git.pull_requests.repositories"),
        ({"file": ".gitea/workflows/a.yaml"}, "configures CI"),
        ({"file": "./.GitHub//workflows/a.yml"}, "configures CI"),
        ({"file": "deploy/../.github/a.yml"}, "is not the path of a file"),
        ({"file": "absent.yaml"}, "has no file absent.yaml"),
        ({"branch": "--force"}, "must be the name of a branch"),
        ({"values": {"flow": 1}}, "already has this value"),
        ({"values": {"flow": {"a": 1}}}, "must be a text, a number"),
        ({"values": {"password": "[redacted:0123abcd]"}}, "holds a secret"),
        ({"component": "outlet"}, "did not pass review"),
    ],
)
async def test_what_a_model_may_not_ask_for(ready, parameters, reason):
    assert reason in await ready.refusal("set_value", **FLOW | parameters)


async def test_a_model_cannot_read_the_repository_for_a_confined_caller(ready):
    caller = Caller(name="bo", role=AccessRole.OPERATOR, namespaces=("plant",))
    report = await ready.dispose(caller, action=ready.call("set_value", **FLOW))
    assert "beyond the namespaces" in report.escalation.reasons[0]


async def test_only_a_strongly_tied_commit_of_an_allowed_repository_is_offered(bench):
    bad, _, _ = break_things(bench.repository)
    commit = Commit(id=bad, subject="", author="", reason="", strong=True, repository=bench.url)
    assert (await bench.dispose(commits=(commit,))).proposal.parameters["commit"] == bad
    faults = [fault.model_copy(update={"tie": Tie.TIME}) for fault in (await bench.dispose()).diagnosis.faults]
    for diagnosis in (
        {"commits": (commit.model_copy(update={"strong": False}),)},
        {"commits": (commit.model_copy(update={"repository": f"{bench.url}-2"}),)},
        {"commits": (commit,), "faults": tuple(faults)},
    ):
        assert (await bench.dispose(**diagnosis)).disposition == "none"


def test_it_is_off_until_configured_and_needs_a_token_of_its_own(tmp_path):
    def load(**host):
        repositories = {"repositories": "git@github.com:acme/deploy.git"}
        return git.load({"hosts": {"github.com": {"token": "reads-only"} | host}, "pull_requests": repositories})

    assert not git.load({"hosts": {"github.com": {"write_token": "writes-too"}}}).actions
    assert "writes-too" in load(write_token="writes-too").secrets
    with pytest.raises(InputError, match="needs a 'write_token'"):
        load()
    with pytest.raises(InputError, match="must not be the 'token'"):
        load(write_token="reads-only")
    (file := tmp_path / "token").write_text("reads-only")
    with pytest.raises(InputError, match="must not be the 'token_file'"):
        load(token=None, token_file=file, write_token_file=file)
