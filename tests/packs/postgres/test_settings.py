import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.packs.postgres import load
from rootcall.packs.postgres.statements import LONGEST, shape
from rootcall.plugin import InputError


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://rootcall:hunter%402@db:5432/shop",
        " postgres://rootcall:hunter%402@db/shop?sslmode=require\n",
        "postgresql+psycopg://rootcall:hunter%402@db/shop",
        "jdbc:postgresql://db/shop?user=rootcall&password=hunter%402",
        "host=db user=rootcall password=hunter@2",
    ],
)
def test_a_url_is_taken_as_people_write_it_and_its_password_is_a_secret(url):
    pack = load({"url": url})
    assert set(pack.secrets) == {"hunter@2"}
    assert [one.name for one in pack.skills[0].related] == ["db"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "must give each server a 'url'"),
        ({"servers": {"main": {}}}, "must give each server a 'url'"),
        ({"url": "postgresql://u:hunter@two@db/shop"}, "percent-encoded"),
        ({"url": "postgresql://u:hunter/two@db/shop"}, "percent-encoded"),
        ({"url": "postgresql://u:hunter%zz@db/shop"}, "percent-encoded"),
        ({"url": "db:5432"}, "must be like postgresql://"),
        ({"url": "postgresql://a,b/shop"}, "under 'servers'"),
        ({"url": "host=a", "servers": {"postgres": {"url": "host=b"}}}, "two servers named"),
    ],
)
def test_bad_settings_name_the_cure_and_not_the_password(settings, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        load(settings)
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (
            "SELECT * FROM t2 WHERE a = 'it''s' AND b > 4.5e3 AND c = $1",
            "SELECT * FROM t2 WHERE a = ? AND b > ? AND c = $1",
        ),
        ("ALTER ROLE app PASSWORD E'a\\'b' -- it's new", "ALTER ROLE app PASSWORD ?"),
        ("UPDATE \"o'clock\" SET a = $x$ $$ ' $x$, b$c = 2", 'UPDATE "o\'clock" SET a = ?, b$c = ?'),
        ("/* user=dana */ SELECT 1 /* a /* nested */ secret */", "SELECT ?"),
        ("SELECT date'2026-01-01', 'cut short by the ser", "SELECT date?, ?"),
    ],
)
def test_a_statement_keeps_its_shape_and_loses_its_values(statement, expected):
    assert shape(statement) == expected


@given(st.text("'\\$-/*\"\nE§ "), st.integers(0, 200))
def test_no_part_of_a_literal_shows_wherever_the_statement_is_cut(value, length):
    plain, escaped = value.replace("'", "''"), value.replace("\\", "\\\\").replace("'", "\\'")
    statement = f"SELECT '§{plain}§', E'§{escaped}§', $q$§{value}§$q$"
    assert "§" not in shape(statement[:length])
    assert len(shape(statement * 50)) <= LONGEST
