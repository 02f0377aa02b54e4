import gzip
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import rootcall
from lab.manifests import deployment, inside, manifest
from rootcall.core.errors import InputError
from rootcall.packs.bundle.folder import LARGE_FILE_BYTES
from rootcall.packs.kubernetes import recording
from rootcall.packs.kubernetes.objects import amount
from rootcall.packs.kubernetes.selectors import label_selector, selects
from tests.packs.kubernetes.recorded import ago, crashing, node, pod_name, run, said, verdict

ITEMS = inside("shop", [node("n1"), *run(deployment("api"), crashing(137, "OOMKilled"))])
LIST = {"apiVersion": "v1", "items": ITEMS, "kind": "List"}

SAVED = {
    "pods.json": json.dumps(LIST, indent=4).encode(),
    "powershell.json": json.dumps(LIST, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "appended.json": "\n".join(map(json.dumps, ITEMS)).encode(),
    "edited.json": json.dumps(LIST).replace('"Pod"', '"pod"').replace('"replicas": 1', '"replicas": "1"').encode(),
    "items.json": json.dumps(ITEMS).encode(),
    "pods.json.gz": gzip.compress(json.dumps(LIST).encode()),
    "unquoted-times.yaml": yaml.safe_dump(LIST).replace("'", "").encode("utf-8-sig"),
    "documents.yml": yaml.safe_dump_all(ITEMS).encode(),
    "only-pods.txt": json.dumps(ITEMS[-1]).encode(),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.slow
def test_a_dump_gives_one_answer_however_it_was_saved(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    report = rootcall.investigate(bundle=tmp_path / name)
    assert verdict(report) == ("cause_found", "api", "out_of_memory")
    assert report.signal.model_dump(mode="json")["time"] in (ago(30), ago(120))


def test_a_bundle_in_the_configuration_has_its_objects_checked(tmp_path):
    (tmp_path / "k8s.json").write_bytes(SAVED["pods.json"])
    report = rootcall.investigate(config={"packs": {"bundle": {"path": str(tmp_path)}}})
    assert verdict(report) == ("cause_found", "api", "out_of_memory")


def test_logs_in_a_cluster_info_dump_explain_a_crash(tmp_path):
    pods = {"kind": "PodList", "items": inside("shop", run(deployment("api"), crashing()))[-1:]}
    del pods["items"][0]["kind"]
    which = f"logs for container main of pod shop/{pod_name('api')} ===="
    (tmp_path / "dump.txt").write_text(
        f"{json.dumps(pods)}\n==== START {which}\nbind: address already in use\n==== END {which}\n"
    )
    report = rootcall.investigate(bundle=tmp_path / "dump.txt")
    assert verdict(report) == ("cause_found", "api", "port_conflict")
    assert "address already in use" in said(report)


def test_a_kind_that_a_dump_lacks_is_unknown_and_not_missing(tmp_path):
    api = run(deployment("api", pod={"serviceAccountName": "runner"}))
    (tmp_path / "dump.json").write_text(json.dumps(inside("shop", [*api[:2], node("n1")])))
    found = rootcall.investigate(bundle=tmp_path / "dump.json").diagnosis
    assert found.cause == "unknown"
    assert "has 0 of 1 pod ready" in found.facts[0].text
    assert "events" in " ".join(found.blind_spots)


def test_a_secret_in_a_dump_keeps_only_its_name(tmp_path, cli):
    copy = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "aHVudGVyMg=="}}
    (tmp_path / "dump.json").write_text(json.dumps(manifest("Secret", "keys", copy, data={"a": "aHVudGVyMg=="})))
    shown = cli(
        "tools", "call", "k8s_get", "--bundle=dump.json", "--json", '--args={"kind": "Secret", "name": "keys"}'
    ).stdout
    assert "keys" in shown
    assert "aHVudGVyMg" not in shown


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "is empty"),
        (json.dumps(LIST)[:-40], "not valid JSON"),
        ("api: broken", "is not what `kubectl get -o json` prints"),
        ('{"items": [{"spec": {}}]}', "item 1 has no kind"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_a_dump_is_refused_in_one_line(tmp_path, text, problem):
    (tmp_path / "k8s.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        rootcall.investigate(bundle=tmp_path)


def test_a_dump_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(LARGE_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 512 MiB"):
        rootcall.investigate(bundle=tmp_path / "huge.json")


@given(st.sampled_from(sorted(SAVED)), st.integers(0, 1500), st.integers(0, 40), st.binary(max_size=4))
def test_a_damaged_dump_is_read_or_refused_in_words(name, start, length, filling):
    try:
        told = str(recording.recording_of(SAVED[name][:start] + filling + SAVED[name][start + length :], name).now())
    except InputError as error:
        told = str(error)
    assert told.startswith(name) or float(told) > 0


@given(
    st.integers(0, 10**6), st.sampled_from([("m", 1e-3), ("", 1), ("k", 1e3), ("Mi", 2**20), ("G", 1e9), ("e3", 1e3)])
)
def test_a_quantity_is_its_number_times_its_suffix(number, suffix):
    assert amount(f"{number}{suffix[0]}") == pytest.approx(number * suffix[1])


WORDS = st.sampled_from(["a", "b", "in", "app.kubernetes.io"])


@given(st.dictionaries(WORDS, WORDS), WORDS, WORDS)
def test_a_label_selector_and_its_opposite_never_agree(labels, key, value):
    for text, opposite in (
        (f"{key}={value}", f"{key}!={value}"),
        (f"{key} in ({value},z)", f"{key} notin (z, {value})"),
        (key, f"!{key}"),
    ):
        assert selects(label_selector(text), labels) != selects(label_selector(opposite), labels)
    assert selects(label_selector(f"{key}=={value}"), labels) == (labels.get(key) == value)
