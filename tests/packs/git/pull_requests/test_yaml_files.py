import contextlib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rootcall.packs.git.pull_requests.yaml_files import LARGEST_FILE, YamlFile, parse_path
from rootcall.plugin import RefusedError

LISTED = "kind: List\nitems:\n- {kind: Secret, data: {a: b}}\n- {kind: Deployment, spec: {replicas: 2}}\n"
MANIFESTS = """\
# The café's front end ☕
---
kind: Service
metadata: {name: web}
spec:
  replicas: 9
---
kind: Deployment
metadata:
  name: web
  annotations: {"example.test/owner": 'front end'}
spec:
  replicas:    2   # more at noon
  containers:
  - name: proxy
    image: proxy:1

  - {name: web, image: "web:1.9", args: [--port, '80']}
"""


def edited(text, values, document=None):
    file = YamlFile("app.yaml", text.encode() if isinstance(text, str) else text)
    return file.with_values(file.document_with(list(values), document), values).decode()


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip], ids=["plain", "windows", "unended"]
)
def test_only_the_values_characters_change(saved):
    values = {
        "spec.replicas": 10,
        "spec.containers[name=web].image": "web:1.10",
        "spec.containers[1].args[1]": 8080,
        'metadata.annotations["example.test/owner"]': "Ada's",
    }
    expected = MANIFESTS.replace("   2 ", "   10 ").replace("web:1.9", "web:1.10").replace("'80'", "'8080'")
    assert edited(saved(MANIFESTS), values, "deployment/web") == saved(expected.replace("'front end'", "'Ada''s'"))


@pytest.mark.parametrize(
    ("old", "value", "new"),
    [
        ("v1", "1.10", '"1.10"'),
        ("v1", "1234e56", '"1234e56"'),
        ("v1", "0o17", '"0o17"'),
        ("v1", "no", '"no"'),
        ("v1", "y", '"y"'),
        ("v1", "2020-01-01", '"2020-01-01"'),
        ("v1", "", '""'),
        ("v1", 7, '"7"'),
        ("v1", "a: b # c", '"a: b # c"'),
        ("v1", "*alias", '"*alias"'),
        ("v1", "a@sha256:0f", "a@sha256:0f"),
        ("1.9", "1.10", '"1.10"'),
        ("2", "3", "3"),
        ("2", "007", '"007"'),
        ("1", "500m", "500m"),
        ("true", False, "false"),
        ("null", "3", '"3"'),
        ("&unused v1", "v2", "&unused v2"),
    ],
)
def test_a_value_keeps_its_type(old, value, new):
    assert edited(f"a: {old} # why\n", {"a": value}) == f"a: {new} # why\n"


@given(
    st.text().filter(lambda text: text.isprintable() and "{{" not in text and "${" not in text)
    | st.text(" :#-,[]{'\"&*!|>%@`?01e._~=", max_size=5).filter(lambda text: "{{" not in text),
    st.sampled_from(["a: {}\nb: c\n", "{{a: {}, b: c}}"]),
    st.sampled_from(["old", "'old'", '"old"']),
)
def test_any_text_is_read_back_as_that_text_and_nothing_else(value, layout, old):
    assert yaml.safe_load(edited(layout.format(old), {"a": value})) == {"a": value, "b": "c"}


@given(st.text("ab:-[]{}&*<!|>?'\" \n,#", max_size=30), st.text('ab.[]="0', max_size=8))
def test_any_file_and_path_is_edited_or_refused(text, path):
    with contextlib.suppress(RefusedError):
        assert "new" in edited(f"a: {text}", {path: "new"})


@pytest.mark.parametrize(
    ("text", "values", "reason"),
    [
        (MANIFESTS, {"spec.replicas": 1}, "2 documents in app.yaml have spec.replicas; give 'document'"),
        (MANIFESTS, {"spec.paused": True}, "has no spec.paused"),
        (MANIFESTS, {"spec.containers": 1}, "not a single value"),
        ("a: &x 1\nb: *x\n", {"a": 2}, "anchor"),
        ("a: &x 1\nb: *x\n", {"b": 2}, "anchor"),
        ("a: &x {c: 1}\nb: {<<: *x}\n", {"b.c": 2}, "anchor"),
        ("a: &x [*x]\n", {"a[0][0]": 2}, "not a single value"),
        ("a: 1\na: 2\n", {"a": 3}, "ambiguous"),
        ("a: [{n: x, v: 1}, {n: x, v: 2}]", {"a[n=x].v": 3}, "ambiguous"),
        ("a: [1]", {"a[0]": 2, '["a"][0]': 3}, "twice"),
        ("a: |\n  text\n", {"a": "b"}, "one line"),
        ("a:\nb: 1\n", {"a": "b"}, "empty"),
        ("a: !vault x\n", {"a": "b"}, "tag"),
        ("a: 1\n", {"a": "b\nc: d"}, "one line of text"),
        ("a: 1\n", {"a": "{{ .Release }}"}, "template"),
        ("kind: Secret\ndata: {a: b}\n", {"data.a": "c"}, "holds secrets"),
        (LISTED, {"items[0].data.a": "c"}, "holds secrets"),
        (LISTED, {"items[kind=Secret].data.a": "c"}, "holds secrets"),
        ("kind: List\nitems: [{kind: List, items: [{kind: Secret, a: b}]}]", {"items[0].items[0].a": 1}, "secrets"),
        ("kind: SecretList\nitems: [{data: {a: b}}]", {"items[0].data.a": "c"}, "holds secrets"),
        ("extraObjects: [{kind: Secret, stringData: {a: b}}]", {"extraObjects[0].stringData.a": "c"}, "secrets"),
        ("x: &x {kind: Secret}\ny: {<<: *x, data: {a: b}}", {"y.data.a": "c"}, "holds secrets"),
        ("kind: SealedSecret\nspec: {encryptedData: {a: b}}", {"spec.encryptedData.a": "c"}, "holds secrets"),
        ("secretGenerator: [{literals: [a=b]}]", {"secretGenerator[0].literals[0]": "a=c"}, "holds secrets"),
        ("patch: '{kind: Secret, data: {a: b}}'", {"patch": "c"}, "holds secrets"),
        ("items: [{a: 1, sops: {mac: x}}]", {"items[0].a": 2}, "holds secrets"),
        ("a: 1\nsops: {mac: x}\n", {"a": 2}, "holds secrets"),
        ("{{- if .x }}\na: hunter2\n", {"a": 2}, "^app.yaml is not valid YAML at line 1; a template cannot be edited$"),
        ("a: é".encode("utf-16"), {"a": 2}, "not UTF-8"),
        pytest.param("[" * 1000, {"a": 2}, "nests too deeply", id="nested"),
        pytest.param("#" * LARGEST_FILE + "\n", {"a": 2}, "larger than 256 KiB", id="large"),
    ],
)
def test_what_cannot_be_set_safely_is_refused(text, values, reason):
    with pytest.raises(RefusedError, match=reason):
        edited(text, values)


def test_a_secrets_neighbour_in_a_list_can_be_set():
    assert edited(LISTED, {"items[1].spec.replicas": 3}) == LISTED.replace("replicas: 2", "replicas: 3")


def test_a_key_that_overrides_a_merged_one_can_be_set():
    assert edited("a: &x {c: 1}\nb: {<<: *x, c: 2}\n", {"b.c": 3}) == "a: &x {c: 1}\nb: {<<: *x, c: 3}\n"


@pytest.mark.parametrize("path", ["", ".a", "a.", "a..b", "a[", "a[]", "a[0]b", "a b"])
def test_a_malformed_path_is_refused(path):
    with pytest.raises(RefusedError, match="is not a path"):
        parse_path(path)
