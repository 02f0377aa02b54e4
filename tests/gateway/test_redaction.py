import json
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.redaction import redacted, redacting
from rootcall.core.signal import Signal
from rootcall.core.text import last_lines, single_line, whole_words, without_tags
from rootcall.core.units import shortened
from rootcall.gateway import RedactionSettings, Redactor
from rootcall.plugin import LogLine, Logs, SeriesTable

REDACTOR = Redactor(b"key", RedactionSettings())
SECRET = "Zq81Planted0Value9Xy"


def listed(name):
    lines = (Path(__file__).parent / "lines" / f"{name}.txt").read_text(encoding="utf-8").split("\n")
    marks = str.maketrans({"⏎": "\n", "␛": "\x1b", "§": SECRET})
    return [line.translate(marks) for line in lines if line and not line.startswith("# ")]


def as_records(text):
    """Each line as a record, with another pod's between them."""
    pairs = ((LogLine(0, "api", line, pod="a"), LogLine(0, "api", "served", pod="b")) for line in text.split("\n"))
    rows = REDACTOR.data(Logs([row for pair in pairs for row in pair])).rows
    assert {row.message for row in rows[1::2]} == {"served"}
    return "\n".join(row.message for row in rows[::2])


def leaks(text):
    return any(piece in text for piece in ("Zq81", "Planted", "9Xy"))


SECRETS, HARMLESS = listed("secrets"), listed("harmless")
WAYS = {
    "as text": REDACTOR.text,
    "as log records": as_records,
    "as a list of lines": lambda text: "\n".join(REDACTOR.data(text.split("\n"))),
    "in Docker's JSON": lambda text: json.loads(REDACTOR.text(json.dumps({"log": f"{text}\n"})))["log"][:-1],
}


@pytest.mark.parametrize("way", WAYS)
def test_every_secret_is_removed_and_removing_again_changes_nothing(way):
    cleaned = list(map(WAYS[way], SECRETS))
    assert [text for text in cleaned if leaks(text) or "[redacted:" not in text] == []
    assert list(map(WAYS[way], cleaned)) == cleaned


@pytest.mark.parametrize("way", WAYS)
def test_what_is_no_secret_is_left_as_it_is(way):
    assert list(map(WAYS[way], HARMLESS)) == HARMLESS


@pytest.mark.parametrize(
    "encode",
    [lambda text: json.dumps(json.dumps(f"{text}\n")), lambda text: "/next?q=" + quote(f"\n{text}")],
    ids=["JSON", "URL"],
)
def test_a_secret_is_found_behind_escapes(encode):
    assert [text for text in map(REDACTOR.text, map(encode, SECRETS)) if leaks(text)] == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("user=app password=§ host=db", "user=app password=# host=db"),
        ('{"token":"§","status":401}', '{"token":"#","status":401}'),
        ("GET /cb?token=§&page=2 500", "GET /cb?token=#&page=2 500"),
        ("postgres://app:§@db:5432/shop refused", "postgres://app:#@db:5432/shop refused"),
        ("map[Authorization:[Bearer §] Host:[api]]", "map[Authorization:[Bearer #] Host:[api]]"),
        ("Server=db;Password=§;Timeout=5", "Server=db;Password=#;Timeout=5"),
        ("mysql -h db -p§ shop", "mysql -h db -p# shop"),
        ("invalid token: §: expired", "invalid token: #: expired"),
        ("password: |\n  §\nhost: db", "password: |\n  #\nhost: db"),
        ("-----BEGIN PRIVATE KEY-----\n§\nERROR disk full", "-----BEGIN PRIVATE KEY-----\n#\nERROR disk full"),
        ("INSERT INTO t (id, token, n) VALUES (1, '§', 'x')", "INSERT INTO t (id, token, n) VALUES (1, '#', 'x')"),
    ],
)
def test_only_the_secret_goes_and_it_has_one_hash_in_any_syntax(text, kept):
    assert REDACTOR.text(text.replace("§", SECRET)) == kept.replace("#", REDACTOR.named("password", SECRET))


@pytest.mark.parametrize("text", ["Authorization: Bearer §", "{Host:db Token:§}", "https://hooks.slack.com/x/T/B/§"])
def test_a_secret_that_reads_as_a_word_goes_where_nothing_else_can_stand(text):
    assert "swordfish" not in REDACTOR.text(text.replace("§", "swordfish"))


@pytest.mark.parametrize(
    "data",
    [
        {"env": [{"name": "DB_PASSWORD", "value": SECRET}]},
        {"Tags": [{"Key": "api_key", "Value": SECRET}]},
        {"key": "db.password", "value": {"stringValue": SECRET}},
        {"args": ["--password", f"two words {SECRET}", "--port", "80"]},
        {"command": ["redis-server", "--requirepass"], "args": [SECRET]},
        {"command": ["mysql", "-h", "db", f"-p{SECRET}"]},
        {"command": ["curl", "-u", f"bob:{SECRET}"]},
        {"headers": [["X-Api-Key", SECRET]]},
        {"headers": {"Authorization": [f"Bearer {SECRET}"]}},
        {"credentials": {"shop": SECRET}},
        {"kind": "Secret", "data": {"url": SECRET}},
        {f"password={SECRET}": 1},
    ],
)
def test_a_secret_is_found_by_its_place_in_json(data):
    clean = REDACTOR.data(data)
    assert not leaks(json.dumps(clean))
    assert REDACTOR.data(clean) == clean


def test_json_that_only_refers_to_secrets_is_left_as_it_is():
    data = {
        "env": [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db2", "key": "password"}}}],
        "args": ["--password", "$(DB_PASSWORD)", "--token-file", "/etc/token", "--no-password", "shop"],
        "volumes": [{"secret": {"secretName": "default-token-x7f2k", "defaultMode": 420}}],
        "keys": ["password", "username"],
        "labels": {"auth": "enabled", "topologyKey": "kubernetes.io/hostname"},
        "tokens": 120000,
    }
    assert REDACTOR.data(data) == data


@given(st.sampled_from(SECRETS), st.integers(1, 120))
def test_no_way_of_cutting_or_joining_text_lets_a_part_of_a_secret_through(text, most):
    shapes = [shortened(text, most), whole_words(text, most), single_line(text), without_tags(text), last_lines(text)]
    assert not leaks(str(REDACTOR.data([[shape] for shape in shapes])))


def test_cutting_uses_the_key_and_the_patterns_that_are_in_use():
    redactor = Redactor(b"key", RedactionSettings(patterns=(r"customer-\d{30}",)))
    text = f"customer-{'7' * 30} has a long name"
    with redacting(redactor):
        assert shortened(text, 30) == redactor.text(text)[:29] + "…"
    assert redacted(text) == text


PIECES = ["password", "token", "--", "=", ":", " ", '"', "'", "\\", "\n", "%3D", "(", "[", "<", ">", "@", "://", "aB3"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_line_is_lost_or_added_whatever_the_text(text):
    assert as_records(text).count("\n") == text.count("\n")


def test_a_changed_secret_shows_as_changed_and_only_under_the_same_key():
    first, same, changed = (REDACTOR.text(f"password={value}") for value in ("one", "one", "two"))
    assert first == same != changed
    assert Redactor(b"other", RedactionSettings()).text("password=one") != first


def test_configured_patterns_and_labels_are_removed_wherever_they_were_copied():
    redactor = Redactor(b"key", RedactionSettings(patterns=(r"card (\d{4})", r"\d{3}"), labels=("customer",)))
    signal = Signal(kind="alert", title="Slow for Initech", text="card 4242", time=1e9, labels={"customer": "Initech"})
    clean = redactor.text("card 4242")
    assert "Initech" not in redactor.data({"line": "customer=Initech", "Customer": "Initech"}).__repr__()
    assert (clean.startswith("card [redacted:"), clean.count("[")) == (True, 1)
    assert "Initech" not in redactor.signal(signal).model_dump_json()
    assert redactor.signal(signal).time == 1e9


def test_a_link_that_hides_a_secret_in_its_encoding_is_dropped():
    assert REDACTOR.link("http://p/graph?g0.expr=up%7Bdsn%3D%22pg%3A%2F%2Fapp%3Aplanted%40db%22%7D") is None
    assert REDACTOR.link("http://p/graph?g0.expr=up") == "http://p/graph?g0.expr=up"


def test_with_redaction_off_only_our_own_credentials_are_removed():
    redactor = Redactor(b"key", RedactionSettings(enabled=False), ["our-own-key"])
    assert redactor.text("password=x our-own-key").startswith("password=x [redacted:")


@given(st.text(st.characters() | st.sampled_from(["\ud800", "\0"])))
def test_any_text_comes_out_fit_to_store(text):
    assert b"\0" not in REDACTOR.text(text).encode()


def test_a_tables_labels_are_redacted_together_as_each_would_be_alone():
    redactor, harmless = Redactor(b"key", RedactionSettings(), ["our-own-credential"]), {"pod": "cart-1", "load": "5%"}
    values = [*SECRETS, "our-own-credential", "nul\0"]
    for labels in (*({"note": value} for value in values), {"password": "plain"}, harmless):
        table = redactor.data(SeriesTable(np.zeros(1), [harmless, labels], np.zeros((2, 1))))
        assert table.labels == [harmless, redactor.labels(labels)]
