import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.core.mentions import described, place_of, places_in, time_in
from rootcall.core.text import whole_words
from rootcall.core.times import iso, parse_time

WRITTEN = parse_time("2026-03-04T15:00:00Z")  # a Wednesday


@pytest.mark.parametrize(
    ("text", "start", "began", "exact"),
    [
        ("Checkout is slow since 14:05", "03-04T14:05", True, True),
        ("Started failing at 14:05:30 UTC.", "03-04T14:05", True, True),
        ("It began around 2:05 PM", "03-04T14:05", True, False),
        ("since ~2pm", "03-04T14:00", True, False),
        ("since 15:05 CET", "03-04T14:05", True, True),
        ("since 6:05am PST", "03-04T14:05", True, True),
        ("since 19:35 (UTC+5:30)", "03-04T14:05", True, True),
        ("since 16:05 +0200", "03-04T14:05", True, True),
        ("since 23:50 UTC", "03-03T23:50", True, True),
        ("**Start time:** 2026-03-04T09:05:00.123-05:00", "03-04T14:05", True, True),
        ("### Started\n\n2026-03-03 22:10", "03-03T22:10", True, True),
        ("errors at 2026-03-04T14:05:00Z in the log", "03-04T14:05", False, True),
        ("down since yesterday at 17:30", "03-03T17:30", True, True),
        ("down since 17:30 yesterday", "03-03T17:30", True, True),
        ("last night around 11:30pm it fell over", "03-03T23:30", False, False),
        ("this afternoon at 1:15 it fell over", "03-04T13:15", False, True),
        ("On Monday at 08:00 we saw it", "03-02T08:00", False, True),
        ("since 3rd of March, 09:15", "03-03T09:15", True, True),
        ("Feb 27, 2026 at 9am", "02-27T09:00", False, False),
        ("02/03/2026 10:00", "03-02T10:00", False, True),
        ("02.03.2026 10:00", "03-02T10:00", False, True),
        ("slow for the last 20 minutes", "03-04T14:40", True, False),
        ("over the past hour", "03-04T14:00", True, False),
        ("it started half an hour ago", "03-04T14:30", True, False),
        ("we deployed 2h ago", "03-04T13:00", False, False),
        ("We deployed at 09:00. It is slow since 14:05, and worse at 14:30.", "03-04T14:05", True, True),
    ],
)
def test_times_are_read_as_people_write_them(text, start, began, exact):
    mention = time_in(text, WRITTEN)
    assert (iso(mention.start)[5:16], mention.began, mention.exact) == (start, began, exact)


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach 10.0.0.12:80 or db:5432",
        "aa:12:30:bb is the MAC",
        "File app.py:12:30",
        "took 99:99",
        "a timeout of 30 minutes",
        "the release of 2025-01-01 10:00",
        "maintenance on 2026-03-09 at 10:00",
        "since 16:30",
        "since 30 Feb 10:00",
        "since 10:00 +99:00",
    ],
)
def test_what_is_no_time_or_could_not_be_this_trouble_is_left_alone(text):
    assert time_in(text, WRITTEN) is None


def test_a_time_with_no_zone_is_in_the_teams_own():
    assert iso(time_in("since 15:30", WRITTEN, "Europe/Berlin").start) == "2026-03-04T14:30:00Z"
    summer = parse_time("2026-07-01T15:00:00Z")
    assert iso(time_in("since 7:05 PST", summer).start) == "2026-07-01T14:05:00Z"


@pytest.mark.parametrize(
    ("text", "start", "time"),
    [
        ("it is slow", None, "04T15:00"),
        ("since 14:40", "04T14:40", "04T15:00"),
        ("since yesterday 09:00", "03T09:00", "03T10:00"),
        ("since about 09:00", None, "04T09:30"),
        ("an error at 09:00", None, "04T09:00"),
        ("between 09:00 and 09:20 UTC", "04T09:00", "04T09:20"),
        ("yesterday from 23:50 to 00:10", "03T23:50", "04T00:10"),
        ("1:10-1:40pm", "04T13:10", "04T13:40"),
    ],
)
def test_the_window_lies_around_the_trouble_and_only_an_exact_start_is_trusted(text, start, time):
    signal = described("ticket", "Slow", text, WRITTEN)
    assert (signal.start and iso(signal.start)[8:16], iso(signal.time)[8:16]) == (start, time)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("Service\xa0: Checkout\xa0\r\nNamespace: `shop`\r\n", {"service": "checkout", "namespace": "shop"}),
        ("### Affected service\n\npayment-api\n\n### Cluster\n\n_No response_", {"service": "payment-api"}),
        ("- **Component:** cart\n| node | n-1.internal |", {"service": "cart", "node": "n-1.internal"}),
        ('up{app="cart", namespace="shop"} == 0', {"service": "cart", "namespace": "shop"}),
        ("Service: all\nThe service: it is down\nmy-app=1\nService: payment and cart", {}),
    ],
)
def test_a_place_counts_only_where_it_is_named_outright(text, labels):
    assert places_in(text) == labels


def test_tags_name_places_in_the_usual_spellings():
    assert [place_of(tag) for tag in ("service:cart", "svc/cart", "Component: Cart", "app::cart")] == [
        {"service": "cart"}
    ] * 4
    assert place_of("priority:high") == place_of("service") == {}


def test_text_is_never_cut_inside_a_word():
    assert whole_words("token is abcdef123456", 15) == "token is…"
    assert whole_words("x" * 100, 15) == "…"
    assert whole_words('{"a":1,"key":"abcdef123456"}', 20) == '{"a":1,…'
    assert whole_words("支払いが遅い" * 5, 6) == "支払いが遅い…"


PIECES = [
    "since ",
    "14:05",
    "25:61",
    "pm",
    " to ",
    "-",
    "T",
    "2026-03-04",
    "31/02/26",
    " mar ",
    "9",
    "utc+",
    " ago",
    "h",
]
PIECES += [
    " ",
    "last ",
    "service",
    ":",
    "\u017fvc",
    "=",
    "\n",
    "٣",
    "yesterday ",
    "0001-01-01 ",
    "pst",
    "\u0131",
    "\u212a",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_words_give_a_signal_in_the_past_month(text):
    signal = described("ticket", text, text, WRITTEN)
    assert WRITTEN - 31 * 86400 <= (signal.start or signal.time) <= signal.time <= WRITTEN
    assert set(place_of(text)) <= {"service"}
