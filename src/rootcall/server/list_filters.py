"""The filters of the list of cases, as its address gives them and as the page shows them."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple
from urllib.parse import urlencode

from rootcall.core.diagnosis import Outcome
from rootcall.core.frozen import frozen
from rootcall.core.report import CaseStatus
from rootcall.core.signal import SignalKind
from rootcall.core.zones import zone_named
from rootcall.store.listing import Filter, ReviewState

LONGEST_VALUE = 200  # characters
CHOICES: dict[str, dict[str, str]] = {
    "outcome": {"cause_found": "Cause found", "inconclusive": "Inconclusive", "no_incident": "No incident"},
    "review": {
        "corrected": "Corrected",
        "confirmed": "Confirmed",
        "reviewed": "Reviewed",
        "unreviewed": "Not reviewed",
    },
    "status": {"open": "In progress", "done": "Done", "cancelled": "Cancelled", "failed": "Failed"},
    "kind": {
        "alert": "Alerts",
        "ticket": "Tickets",
        "question": "Questions",
        "anomaly": "Anomalies",
        "schedule": "Schedules",
        "call": "Tool calls",
    },
}
DATES = ("from", "to")
_NAMES = {
    "q": "Search",
    **{name: name.capitalize() for name in (*CHOICES, *DATES, "namespace")},
    "run_id": "Run",
    "leader": "Same cause as",
}


class Chip(NamedTuple):
    """One filter that is set."""

    name: str
    words: str
    without: str
    """The list's address without it."""
    problem: str | None = None
    """Why it is ignored."""


@frozen
class Filters:
    asked: Mapping[str, str]
    """What the address sets, with `zone` for the dates and `cursor` for a later page."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Filters":
        given = {name: query.get(name, "").strip()[:LONGEST_VALUE] for name in (*_NAMES, "zone", "cursor")}
        return cls({name: value for name, value in given.items() if value})

    def wanted(self, within: tuple[str, ...] | None) -> Filter:
        valid = {name: value for name, value in self.asked.items() if not self._problem(name)}
        return Filter(
            search=valid.get("q", ""),
            status=CaseStatus(valid["status"]) if "status" in valid else None,
            outcome=Outcome(valid["outcome"]) if "outcome" in valid else None,
            kind=SignalKind(valid["kind"]) if "kind" in valid else None,
            review=ReviewState(valid["review"]) if "review" in valid else None,
            namespace=valid.get("namespace"),
            run_id=valid.get("run_id"),
            leader=valid.get("leader"),
            since=self._midnight(self._day("from"), 0),
            until=self._midnight(self._day("to"), 1),
            within=within,
        )

    def address(self, **changed: str | None) -> str:
        """Return the address of the list's first page, with some filters changed, or removed by None."""
        values = {**self.asked, "cursor": None, **changed}
        if not any(map(values.get, DATES)):
            values["zone"] = None
        query = urlencode({name: value for name, value in values.items() if value})
        return f"/?{query}" if query else "/"

    @property
    def chips(self) -> list[Chip]:
        return [
            Chip(title, self._words(name), self.address(**{name: None}), self._problem(name))
            for name, title in _NAMES.items()
            if name in self.asked
        ]

    @property
    def is_backwards(self) -> bool:
        first, last = map(self._day, DATES)
        return bool(first and last and first > last)

    @property
    def zone(self) -> tzinfo:
        """The zone whose days the dates mean. The page's script gives the reader's."""
        try:
            return zone_named(self.asked.get("zone", "UTC"))
        except ValueError:
            return UTC

    def _problem(self, name: str) -> str | None:
        if name in CHOICES and self.asked[name] not in CHOICES[name]:
            return "not one of the choices"
        return "not a date like 2026-03-01" if name in DATES and self._day(name) is None else None

    def _words(self, name: str) -> str:
        if name in DATES and (day := self._day(name)):
            return f"{day.day} {day:%b %Y} ({self.zone})"
        return CHOICES.get(name, {}).get(self.asked[name], self.asked[name])

    def _day(self, name: str) -> date | None:
        try:
            day = date.fromisoformat(self.asked.get(name, ""))
        except ValueError:
            return None
        return day if 1970 <= day.year < date.max.year else None

    def _midnight(self, day: date | None, later: int) -> float | None:
        return datetime.combine(day + timedelta(later), datetime.min.time(), self.zone).timestamp() if day else None
