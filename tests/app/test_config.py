from pathlib import Path

import pytest

from rootcall.app.config import load_config
from rootcall.app.wiring import Options, hosted_models, pack_settings
from rootcall.core.errors import InputError


def loaded(text, encoding="utf-8"):
    Path("rootcall.yaml").write_bytes(text.encode(encoding))
    return load_config(None)


def test_the_named_file_beats_the_working_folders_which_beats_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr("rootcall.app.config.user_config_path", lambda name: tmp_path / "user")
    (tmp_path / "user").mkdir()
    (tmp_path / "user/rootcall.yaml").write_text("notes: user")
    (tmp_path / "named.yaml").write_text("notes: named")
    assert load_config(None).notes == "user"
    assert loaded("notes: here").notes == "here"
    assert load_config(tmp_path / "named.yaml").notes == "named"


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    config = loaded("model: vllm:file\npacks: {prometheus: {url: 'http://file'}}")

    def chosen(options):
        return hosted_models(config, options)[0].name, pack_settings(config, options)["prometheus"]["url"]

    assert chosen(Options()) == ("vllm:file", "http://file")
    monkeypatch.setenv("ROOTCALL_MODEL", "vllm:env")
    monkeypatch.setenv("ROOTCALL_PROMETHEUS_URL", "http://env")
    assert chosen(Options()) == ("vllm:env", "http://env")
    assert chosen(Options(model="vllm:flag", packs={"prometheus": {"url": "http://flag"}})) == (
        "vllm:flag",
        "http://flag",
    )


def test_credentials_do_not_follow_a_flag_to_another_server():
    config = loaded("packs: {prometheus: {url: 'https://a:9090/p', token: t, max_series: 9}}")
    same, other = (
        pack_settings(config, Options(packs={"prometheus": {"url": url}}))["prometheus"]
        for url in ("https://a:9090", "https://b")
    )
    assert same["token"] == "t"
    assert other == {"url": "https://b", "max_series": 9}


def test_a_variable_is_expanded_as_text_and_never_as_yaml(monkeypatch):
    monkeypatch.setenv("NOTE", "a\nmodel: evil")
    config = loaded("notes: ${NOTE} ${UNSET:-default} $${KEPT}")
    assert (config.notes, config.model) == ("a\nmodel: evil default ${KEPT}", None)


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/r.yaml").write_text("packs: {prometheus: {url: x, ca_file: ca.pem}}")
    assert load_config(tmp_path / "etc/r.yaml").packs["prometheus"]["ca_file"] == str(tmp_path / "etc/ca.pem")
    (tmp_path / "etc/r.yaml").write_text("packs: {kubernetes: {clusters: {eu: {kubeconfig: eu.yaml}}}}")
    cluster = load_config(tmp_path / "etc/r.yaml").packs["kubernetes"]["clusters"]["eu"]
    assert cluster == {"kubeconfig": str(tmp_path / "etc/eu.yaml")}


def test_paths_are_the_same_however_the_file_is_named(tmp_path, monkeypatch):
    (tmp_path / "r.yaml").write_text("packs: {kubernetes: {kubeconfig: eu.yaml}}")
    monkeypatch.chdir(tmp_path)
    assert load_config(Path("r.yaml")).packs == load_config(tmp_path / "r.yaml").packs


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    config = loaded("notes: café\r\nagent:\r\n  deadline: 2m\r\ntopology:\r\n", encoding)
    assert (config.notes, config.agent.deadline) == ("café", 120)


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 8}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("agent:\n\tmax_turns: 1", "line 2: not valid YAML.*indent with spaces"),
        ("model: a\nmodel: b", "line 2: 'model' is set twice"),
        ("- a", "must be a mapping"),
        ("notes: ${UNSET}", "'notes' needs the environment variable UNSET"),
        ("agent: {deadline: soon}", "'soon' is not a duration"),
        ("redaction: {patterns: ['(']}", "not a regular expression"),
        ("tools: {policy: {x: maybe}}", "'auto', 'ask' or 'deny'"),
        ("modle: x", "did you mean 'model'"),
        ("notes: !!python/object:os.system x", "not valid YAML"),
        (BOMB, "more than 100,000 values"),
        ("a: &a [*a]", "nests more than"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=range(12),
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(text)
