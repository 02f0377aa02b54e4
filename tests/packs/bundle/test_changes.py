import json

import pytest

import rootcall
from rootcall.core.errors import InputError
from rootcall.core.times import DAY
from tests.packs.bundle.test_export import exported
from tests.support.bundles import START, Incident
from tests.support.reports import gist


def deploy(time, version, component="payment", **more):
    return {"time": time, "component": component, "kind": "deploy", "version": version, "commit": f"c{version}"} | more


def bundle_with(folder, *changes):
    incident = Incident().failing("payment", "checkout", "frontend")
    incident.files["changes.jsonl"] = "".join(json.dumps(change) + "\n" for change in changes)
    return incident.write(folder)


def test_a_deploy_starts_at_the_components_previous_one_however_old(tmp_path):
    changes = [deploy(START - 20, "3", author="ana"), deploy(START - 400 * DAY, "2"), deploy(START - 500 * DAY, "1")]
    changes += [deploy(START - DAY, "9", "cart"), {"time": START - DAY, "component": "payment", "kind": "flag"}]
    report = rootcall.investigate(bundle=bundle_with(tmp_path / "b", *changes))
    (change,) = report.changes
    assert (change.kind, change.version, change.commit, change.author) == ("deploy", "3", "c3", "ana")
    assert (change.previous_version, change.previous_commit) == ("2", "c2")
    assert report.diagnosis.component == "payment"
    assert "payment was deployed as 3 at 02:59:40." in [fact.text for fact in report.diagnosis.facts]


def test_an_export_keeps_the_changes_and_their_ranges(tmp_path):
    changes = [
        deploy(START - DAY, "1"),
        deploy(START - 20, "2", summary="token=planted1"),
        deploy(START - 3000, "7", "cart"),
    ]
    first = rootcall.investigate(bundle=bundle_with(tmp_path / "b", *changes))
    second = rootcall.investigate(bundle=exported(first, tmp_path / "out"))
    assert gist(first) == gist(second)
    assert [(change.version, change.previous_commit) for change in second.changes] == [("7", None), ("2", "c1")]
    assert "token=[redacted:" in (tmp_path / "out" / "changes.jsonl").read_text()


def test_a_change_after_the_end_is_left_out(tmp_path):
    bundle = bundle_with(tmp_path / "b", deploy(START - 20, "2"), deploy(START + 200, "1"))
    assert [change.version for change in rootcall.investigate(bundle=bundle, end=START + 100).changes] == ["2"]


def test_a_release_in_staging_is_not_blamed_for_production(tmp_path):
    bundle = bundle_with(tmp_path / "b", deploy(START - 20, "2", namespace="staging"))
    (bundle / "incident.json").write_text(json.dumps({"start": START, "namespace": "prod"}))
    report = rootcall.investigate(bundle=bundle)
    assert (report.diagnosis.component, report.diagnosis.cause, report.changes) == ("payment", "errors", ())


def test_a_change_may_be_typed_loosely(tmp_path):
    typed = {
        "Time": "1 March 2026 2:59 am",
        " COMPONENT": " \uff30ayment ",
        "kind": "Deploy",
        "version": 2,
        "url": "",
        "x": 1,
    }
    (change,) = rootcall.investigate(bundle=bundle_with(tmp_path / "b", typed)).changes
    assert (change.subject.name, change.time, change.version, change.url) == ("payment", START - 60, "2", None)


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        ({"component": " "}, "'component' is required"),
        ({"kind": "release"}, "'kind' must be 'deploy', 'config'"),
        ({"time": "soon"}, "'soon' is not a time"),
    ],
)
def test_a_bad_change_is_refused_with_its_line(tmp_path, wrong, problem):
    with pytest.raises(InputError, match=f"changes.jsonl, line 2: .*{problem}"):
        rootcall.investigate(bundle=bundle_with(tmp_path / "b", deploy(START, "1"), deploy(START, "2") | wrong))
