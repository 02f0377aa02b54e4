import json

import pytest

import rootcall
from rootcall.cli.changes import from_ci
from rootcall.core.times import DAY
from tests.packs.bundle.test_export import exported
from tests.support.bundles import START, Incident
from tests.support.models import agree, call
from tests.support.reports import gist

GITHUB = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_SERVER_URL": "https://git.example",
    "GITHUB_REPOSITORY": "acme/shop",
    "GITHUB_RUN_ID": "7",
    "GITHUB_SHA": "2b" * 20,
    "GITHUB_ACTOR": "ana",
    "GITHUB_REF_TYPE": "tag",
    "GITHUB_REF_NAME": "v2",
}
GITLAB = {
    "GITLAB_CI": "true",
    "CI_PROJECT_URL": "https://git.example/acme/shop",
    "CI_JOB_URL": "https://git.example/acme/shop/actions/runs/7",
    "CI_COMMIT_SHA": "2b" * 20,
    "CI_COMMIT_TAG": "v2",
    "GITLAB_USER_LOGIN": "ana",
}


@pytest.mark.parametrize("variables", [GITHUB, GITLAB], ids=["GitHub", "GitLab"])
def test_a_ci_job_knows_what_it_deploys(variables):
    assert from_ci(variables) == {
        "version": "v2",
        "commit": "2b" * 20,
        "repository": "https://git.example/acme/shop",
        "author": "ana",
        "url": "https://git.example/acme/shop/actions/runs/7",
    }


def test_a_branch_is_no_version():
    assert "version" not in from_ci(GITHUB | {"GITHUB_REF_TYPE": "branch", "GITHUB_REF_NAME": "main"})


@pytest.mark.slow
def test_a_recorded_deploy_is_evidence_for_triage_a_model_and_a_replay(cli, scripted, tmp_path, monkeypatch):
    cli("change", "record", "payment", "--commit", "1a" * 20, "--time", START - 90 * DAY)
    for name, value in GITHUB.items():
        monkeypatch.setenv(name, value)
    cli("change", "record", "payment", "--time", "1 March 2026 02:59:40", "--summary", "token=planted1")
    assert "planted" not in json.dumps(cli.json("change", "list"))
    assert "in the future" in cli.error("change", "record", "payment", "--time", "now+2h")

    bundle = Incident().failing("payment", "checkout", "frontend").write(tmp_path / "b")
    config = {"packs": {"bundle": {"path": str(bundle)}}, "knowledge": {"memory": False}}
    report = rootcall.investigate(config=config, start=START)
    assert (report.diagnosis.component, report.diagnosis.cause) == ("payment", "change")
    assert [(change.previous_commit, change.commit, change.author) for change in report.changes] == [
        ("1a" * 20, "2b" * 20, "ana")
    ]
    replayed = rootcall.investigate(bundle=exported(report, tmp_path / "out"))
    assert (gist(replayed), replayed.changes[0].previous_commit) == (gist(report), "1a" * 20)
    assert not rootcall.investigate(bundle=bundle).changes

    model = scripted(call("recorded_changes", component="pay", start="now-100d"), agree)
    rootcall.investigate(**model.options | {"config": config}, start=START)
    assert f'"commit":"{"1a" * 20}"' in model.seen[1].last
