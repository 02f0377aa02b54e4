"""Finds the service and the time that a ticket or a chat message mentions."""

import contextlib
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from rootcall.core.errors import InputError
from rootcall.core.frozen import frozen
from rootcall.core.regex import regex
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import DAY, HOUR, MINUTE, parse_duration, parse_time
from rootcall.core.units import shortened
from rootcall.core.zones import zone_named

READ = 20_000  # characters; what lies past this is a pasted log
OLDEST = 30 * DAY  # a time further back is history, not this trouble
SKEW = 5 * MINUTE
# A clock time with no day that seems further back than this was more likely written in a zone ahead of ours.
OLDEST_CLOCK = 12 * HOUR
FIRST_STRETCH = HOUR  # how much of a trouble that began long ago is looked at
TIME_GIVEN = "time given"  # the annotation with the words that placed the window

_KEYS = {
    **dict.fromkeys(("service", "svc", "app", "application", "component", "workload", "deployment"), "service"),
    "namespace": "namespace",
    "ns": "namespace",
    "cluster": "cluster",
    "node": "node",
}
_NAME = r"[`'\"]?([a-z0-9](?:[\w.-]{0,100}[a-z0-9])?)[`'\"]?"
_KEY = rf"({'|'.join(_KEYS)})"
_TAG = regex(rf"{_KEY} ?(?:::?|=|/) ?{_NAME}", re.IGNORECASE)
_PLACES = (
    # A line of its own, as in a template, a form or a table.
    regex(
        rf"^[ \t#*>|-]{{0,8}}(?:affected )?{_KEY}[ *]{{0,3}}[:=|\n][\s*|]{{0,8}}{_NAME}[ \t*|.]{{0,8}}$", re.I | re.M
    ),
    regex(rf"(?<![\w-]){_KEY}={_NAME}", re.IGNORECASE),
)
_NO_NAME = {"all", "unknown", "none", "na", "tbd", "multiple", "several", "various", "other", "down", "slow"}

_OFFSETS: dict[str, float] = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
}
_OFFSETS |= {"bst": 1, "ist": 5.5, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12}
_OFFSETS |= {"nzdt": 13, "edt": -4, "cdt": -5, "mdt": -6, "pdt": -7, "brt": -3}
# People in these zones write "PST" all year round.
_REGIONS = {"e": "America/New_York", "c": "America/Chicago", "m": "America/Denver", "p": "America/Los_Angeles"}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NTH = r"\d{1,2}(?:st|nd|rd|th)?"
_DAY = (
    r"(?:\d{4}[-/]\d\d[-/]\d\d|\d{1,2}[./]\d{1,2}[./]\d{2,4}"
    rf"|(?:{_NTH} (?:of )?{_MONTH}|{_MONTH} {_NTH})(?:,? \d{{4}})?"
    rf"|today|tonight|this (?:morning|afternoon|evening)|yesterday|last night|{'|'.join(_WEEKDAYS)})"
)
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[ap]m\b)?|\d{1,2} ?[ap]m\b"
_ROUGHLY = r"(?:(?:around|about|roughly|approximately|approx\.?) |~ ?)"
_ZONE = rf"(?:utc|gmt)[+-]\d\d?(?::?\d\d)?|[+-]\d\d:?\d\d|{'|'.join(_OFFSETS)}|[ecmp]s?t"
_MOMENT = regex(
    rf"(?<![\w:.-])(?:(?P<day>{_DAY})(?:t|,? (?:(?:at|from|since|between) )?(?P<rough>{_ROUGHLY})?))?"
    rf"(?P<clock>{_CLOCK})(?:(?: ?[-–] ?| (?:to|and|until|till) )(?P<end>{_CLOCK}))?"
    rf"(?: ?\(?(?P<zone>{_ZONE})\b\)?)?(?![\d:])(?:,? (?:on )?(?P<later_day>{_DAY})\b)?"
)
_AGO = regex(
    r"\b(?:(?P<over>(?:last|past) )(?:(?P<count>\d{1,3}) ?)?|(?P<number>\d{1,3}(?:\.\d)? ?|half an |an? ))"
    r"(?P<unit>m|mins?|minutes?|h|hrs?|hours?|days?)\b(?(over)| ago\b)"
)
_BEGAN = regex(
    r"\b(?:since|start(?:ed|ing|s| time)?|beg[ai]n(?:ning)?|from|between|onset)\b[\s:*|]{1,8}"
    rf"(?:[a-z]{{2,12}}ing )?(?:(?:at|on) )?(?P<rough>{_ROUGHLY})?$"
)


@frozen
class Mention:
    """A time that a text gives."""

    words: str
    start: float
    end: float | None = None
    began: bool = False
    """Whether the text says that the trouble began then."""
    exact: bool = False


def described(kind: SignalKind, title: str, text: str, written: float, zone: str = "UTC") -> Signal:
    """Return a signal with the labels that the words give, whose window lies around the time that they give."""
    whole = f"{title}\n{text}"[:READ]
    signal = Signal(kind=kind, title=title, text=text, time=written, labels=places_in(whole))
    if (mention := time_in(whole, written, zone)) is None:
        return signal
    until = mention.end or mention.start + (FIRST_STRETCH if mention.began else 0)
    # Triage takes a start on trust, so a rough time only places the window, and the data says when it began.
    return signal.model_copy(
        update={
            "time": min(until if mention.exact else min(until, mention.start + FIRST_STRETCH / 2), written),
            "start": min(mention.start, written) if mention.began and mention.exact else None,
            "annotations": {TIME_GIVEN: shortened(mention.words, 80)},
        }
    )


def place_of(tag: str) -> dict[str, str]:
    """Return the label that a tag such as `service:checkout` or `ns/shop` stands for."""
    match = _TAG.fullmatch(tag.strip())
    return {_KEYS[match[1].lower()]: match[2].lower()} if match else {}


def places_in(text: str) -> dict[str, str]:
    """Return the service, namespace, cluster and node that are named outright. The first of each counts."""
    found: dict[str, str] = {}
    for pattern in _PLACES:
        for key, name in pattern.findall(re.sub(r"\r\n?", "\n", text).replace("\xa0", " ")):
            if name.lower() not in _NO_NAME and key.casefold() in _KEYS:
                found.setdefault(_KEYS[key.casefold()], name.lower())
    return found


def time_in(text: str, written: float, zone: str = "UTC") -> Mention | None:
    """Return the time at which the text says the trouble began or, failing that, the first that it gives."""
    plain = re.sub(r"[^\S\n]+", " ", text.lower())
    found = [*_moments(plain, written, zone_named(zone)), *_spans(plain, written)]
    return min(found, key=lambda pair: (not pair[1].began, pair[0]))[1] if found else None


def _spans(text: str, written: float) -> Iterator[tuple[int, Mention]]:
    for match in _AGO.finditer(text):
        number = (match["count"] or match["number"] or "1").strip()
        count = {"half an": "0.5", "an": "1", "a": "1"}.get(number, number)
        if 0 < (seconds := parse_duration(f"{count} {match['unit']}")) <= OLDEST:
            began = bool(match["over"] or _BEGAN.search(text[max(match.start() - 50, 0) : match.start()]))
            yield match.start(), Mention(match[0], written - seconds, began=began)


def _moments(text: str, written: float, usual: tzinfo) -> Iterator[tuple[int, Mention]]:
    for match in _MOMENT.finditer(text):
        with contextlib.suppress(ValueError, OverflowError):  # it only looked like a time
            if mention := _moment(match, written, usual):
                yield match.start(), mention


def _moment(match: re.Match[str], written: float, usual: tzinfo) -> Mention | None:
    first, last, named_zone = match["clock"], match["end"], match["zone"]
    if last and not named_zone and re.search(r"\dt?\d\d:\d\d:\d\d[.,\d]*-\d\d:\d\d$", match[0]):
        last, named_zone = None, f"-{last}"  # the offset of an ISO time, not the end of a range
    if last and last.endswith("m") and not first.endswith("m") and _clock(first + last[-2:]) < _clock(last):
        first += last[-2:]
    zone, day = _zone(named_zone) if named_zone else usual, match["day"] or match["later_day"]
    if day in ("tonight", "this afternoon", "this evening") and not first.endswith("m") and _clock(first).hour < 12:
        first += "pm"
    today = datetime.fromtimestamp(written, zone).date()
    starts = (datetime.combine(candidate, _clock(first), zone) for candidate in _days(day, today))
    oldest = OLDEST if day else DAY if named_zone else OLDEST_CLOCK
    start = max((start for start in starts if -SKEW <= written - start.timestamp() <= oldest), default=None)
    if start is None:
        return None
    end = datetime.combine(start.date(), _clock(last), zone) if last else None
    cue = _BEGAN.search(match.string[max(match.start() - 50, 0) : match.start()])
    return Mention(
        match[0],
        start.timestamp(),
        (end + timedelta(days=end < start)).timestamp() if end else None,
        began=bool(cue or end or re.search(r" (?:from|since) ", match[0])),
        exact=":" in first and not (match["rough"] or (cue and cue["rough"])),
    )


def _clock(text: str) -> time:
    hour, minute, second = (*map(int, re.findall(r"\d+", text)), 0, 0)[:3]
    return time(hour % 12 + 12 * text.endswith("pm") if text.endswith("m") and hour <= 12 else hour, minute, second)


def _zone(text: str) -> tzinfo:
    if offset := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        return timezone(timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)) * int(f"{offset[1]}1"))
    return timezone(timedelta(hours=_OFFSETS[text])) if text in _OFFSETS else zone_named(_REGIONS[text[0]])


def _days(text: str | None, today: date) -> list[date]:
    """Return every day that the words could mean. The latest that is not in the future is taken."""
    week = [today - timedelta(days=back) for back in range(8)]
    if text == "yesterday":
        return week[1:2]
    if text in _WEEKDAYS:
        return [day for day in week if _WEEKDAYS[day.weekday()] == text]
    if text is None or text.startswith(("to", "this", "last")):
        return [today + timedelta(days=1), *week[:2]]
    text = text.replace(" of ", " ")
    yearless = re.search("[a-z]{3}", text) and not re.search(r"\d{4}", text)
    days = []
    for spelling in [f"{text} {today.year}", f"{text} {today.year - 1}"] if yearless else [text]:
        for day_first in (True, False):
            with contextlib.suppress(InputError):
                days.append(datetime.fromtimestamp(parse_time(spelling, day_first=day_first), UTC).date())
    return days
