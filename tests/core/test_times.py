import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.errors import InputError
from rootcall.core.times import exact_iso, parse_duration, parse_time, span

NOW = 1_772_334_000
SPELLINGS = [
    *("now-1h", "-1h", "1h", "1h ago", "NOW - 60m", "1 hour ago", "3600s", "1772330400", "1772330400000"),
    *("1772330400000000000", "2026-03-01T02:00:00Z", "2026-03-01T03:30:00.000000000+01:30", "2026-03-01 02:00"),
    *("Mar 1st, 2026 at 2:00 AM", "1 March 2026 02:00:00 UTC", "01.03.2026 02:00", "2026/03/01 03:00:00 +0100"),
    *("Sun, 01 Mar 2026 03:00:00 GMT+0100", "1. 3. 2026 02:00", "01/Mar/2026:02:00:00 +0000"),
]


@pytest.mark.parametrize("text", SPELLINGS)
def test_every_spelling_of_an_hour_ago_is_the_same_time(text):
    assert parse_time(text, NOW) == NOW - 3600


@pytest.mark.parametrize("text", ["", "yesterday-ish", "2026-02-30", "1e999", "-5", "now-1parsec", "03/04/2026"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError):
        parse_time(text, NOW)


@pytest.mark.parametrize("text", ["March 2026", "1 March", "monday", "02:00", "1 March 2026 02:00 CST"])
def test_a_missing_part_or_a_zones_abbreviation_is_not_guessed(text):
    with pytest.raises(InputError, match="is not a time"):
        parse_time(text, NOW)


@given(st.integers(0, 4_000_000_000_000))
def test_a_written_time_reads_back(milliseconds):
    assert parse_time(exact_iso(milliseconds / 1000)) == pytest.approx(milliseconds / 1000, abs=1e-4)


@given(st.integers(1, 3599))
def test_a_written_duration_reads_back(seconds):
    assert parse_duration(span(seconds)) == seconds


@given(st.text("0123456789-+:./ TZnowagomh", max_size=30))
def test_any_text_is_a_time_or_a_clear_error(text):
    try:
        assert parse_time(text, NOW) >= 0
    except InputError as error:
        assert "write it" in str(error)
