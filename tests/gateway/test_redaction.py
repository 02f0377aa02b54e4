import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.signal import Signal
from rootcall.gateway import RedactionSettings, Redactor

REDACTOR = Redactor(b"key", RedactionSettings())
SECRET = "Zq81Planted0Value9Xy"
CARRIERS = [
    *("password=%s", "DB_PASSWORD: %s", '{"api_key": "%s"}', '{\\"token\\":\\"%s\\"}', "client_secret='%s' x"),
    *(
        "Authorization: Basic %s",
        "sent Bearer %s to",
        "postgres://app:%s@db:5432/x",
        "https://%s@git/x",
        "u:%s@tcp(db)/x",
    ),
    *(
        "/cb?access_token=%s&x=1",
        "g0.expr=up%%7Btoken%%3D%%22%s%%22%%7D",
        "Cookie: sid=%s; a=b",
        "run --password %s now",
    ),
    *("ghp_%s", "xoxb-%s", "sk-%s", "eyJhbGciOiJI.%s.sig", "https://hooks.slack.com/services/T/B/%s", "password:%s"),
    "-----BEGIN RSA PRIVATE KEY-----\n%s\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("carrier", CARRIERS)
@given(around=st.text(" \n[(,", max_size=2))
def test_a_secret_is_removed_and_removing_again_changes_nothing(carrier, around):
    clean = REDACTOR.text(f"{around} {carrier % SECRET} {around}")
    assert "Planted" not in clean
    assert "[redacted:" in clean
    assert REDACTOR.text(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "job:vault_token:rate5m > 3 and token == 1",
        'secret "db-creds" not found',
        "invalid token: expired",
        "Access denied for user 'app' (using password: YES)",
        "max_tokens=4000 secret_name=tls",
        "missing bearer token",
        "auth-token::cpu",
        "disk-pressure-on-the-node-again",
    ],
)
def test_what_is_no_secret_is_left_as_it_is(text):
    assert REDACTOR.text(text) == text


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
