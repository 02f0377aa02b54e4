import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.text import body_text, decoded

TEXTS = ["", "é", "café", "a,Größe €\n1,2\n", "$W3xjZ+IQDm~5B", "+/v8 x", "\x1b[31mé\x1b[0m", '<p charset="cp1252">é']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_promised_encoding_opens(encoding):
    assert [decoded(text.encode(encoding)) for text in TEXTS] == TEXTS


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")), st.sampled_from([0, 1, 2, 4096]))
def test_utf8_is_never_taken_for_anything_else_even_after_nuls(text, nuls):
    assert decoded(bytes(nuls) + text.encode()) == text


@given(st.binary(max_size=20))
def test_damage_costs_no_other_line(damage):
    assert decoded(b"first\n" + damage + b"\nlast").split("\n")[-1] == "last"


@pytest.mark.parametrize(
    ("encoding", "content_type"),
    [
        ("latin-1", "application/json; charset=ISO-8859-1"),
        ("utf-16-be", 'text/plain;Charset="UTF-16BE"'),
        ("utf-8-sig", "application/json; charset=utf-8"),
        ("utf-8", "application/json; charset=utf-99"),
        ("utf-8", "application/json; charset=punycode"),
        ("utf-8", "application/json"),
        ("utf-16", "application/json"),
    ],
)
def test_a_body_is_read_as_its_sender_says(encoding, content_type):
    assert body_text('{"a": "café"}'.encode(encoding), {"content-type": content_type}) == '{"a": "café"}'
