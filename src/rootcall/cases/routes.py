"""Routes choose, by a signal's labels, how it is investigated and where reports go. The first match wins."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from pydantic import Field, field_validator

from rootcall.agent.results import checked_schema
from rootcall.core.signal import Signal
from rootcall.core.values import Names, Strict


class Handling(StrEnum):
    IGNORE = "ignore"
    TRIAGE = "triage"
    INVESTIGATE = "investigate"  # with the model, if there is one


class Route(Strict):
    match: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Labels that a case must have, each with a value or a list of accepted values."""
    match_re: dict[str, re.Pattern[str]] = Field(default_factory=dict)
    """Labels that a case must have, each with a regular expression that its whole value must match."""
    action: Handling = Handling.INVESTIGATE
    """`ignore` opens no case, `triage` investigates with no model, and `investigate` also uses the model if there is
    one."""
    model: str | None = None
    """The model for these cases, in place of the top-level `model`."""
    result_schema: dict[str, Any] | None = Field(None, alias="schema")
    """A JSON Schema in which the conclusion is also given, as the report's `result`."""
    destinations: Names | None = None
    """Where to send the reports, such as `slack`, `jira` or a webhook's name; `[]` sends them nowhere. Without it, they
    go to the default destinations, such as Slack's `channel`."""

    @field_validator("match", mode="before")
    @classmethod
    def _one_or_many(cls, match: Any) -> Any:
        if not isinstance(match, Mapping):
            return match
        listed = {label: values if isinstance(values, list | tuple) else [values] for label, values in match.items()}
        # YAML reads a bare true as a truth value, and a label holds the word.
        return {
            label: [str(v).lower() if isinstance(v, bool) else v for v in values] for label, values in listed.items()
        }

    @field_validator("result_schema")
    @classmethod
    def _usable(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        return None if schema is None else checked_schema(schema, "it")

    def matches(self, labels: Mapping[str, str]) -> bool:
        exact = all(labels.get(label, "") in values for label, values in self.match.items())
        return exact and all(pattern.fullmatch(labels.get(label, "")) for label, pattern in self.match_re.items())


ALWAYS_FIRING = Route(match={"alertname": ("Watchdog", "InfoInhibitor")}, action=Handling.IGNORE)
CATCH_ALL = Route()


def in_order(routes: Sequence[Route]) -> list[Route]:
    """Return the configured routes with the built-in ones, so that some route matches every alert."""
    # A route that names no label catches the rest, and must not catch what fires always.
    named = next((at for at, route in enumerate(routes) if not (route.match or route.match_re)), len(routes))
    return [*routes[:named], ALWAYS_FIRING, *routes[named:], CATCH_ALL]


def place_of(ordered: Sequence[Route], labels: Mapping[str, str]) -> int:
    return next(at for at, route in enumerate(ordered) if route.matches(labels))


def route_of(routes: Sequence[Route], signal: Signal) -> Route:
    """Return the earliest route that any of a signal's alerts takes. It is ignored only if they all are."""
    ordered = in_order(routes)
    taken = {place_of(ordered, labels) for labels in signal.members or (signal.labels,)}
    return ordered[min(taken, key=lambda at: (ordered[at].action is Handling.IGNORE, at))]
