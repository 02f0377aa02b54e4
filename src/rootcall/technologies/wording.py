"""How a technology shows in logs: the phrases of its errors, and the shape of its own lines."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import SchemaError

from rootcall.core.diagnosis import Role
from rootcall.core.regex import searcher
from rootcall.core.values import OR_ONE, Strict

GAP = " * "
MOST_GAPS = 2  # in one phrase; each multiplies the work of a search that fails
LABEL = r"^[a-z][a-z0-9_]*$"

_LETTER = re.compile("[A-Za-z]")
_LIKE_A_REGEX = re.compile(r"\.[*+]|\\[dswb.]|[)\]][*+]|\(\?|\w\|\w|^\^|\$$")


class Whose(StrEnum):
    """Whose fault an error shows."""

    OWN = "own"  # the writer's
    OTHER = "other"  # that of whatever the writer called
    SERVER = "server"  # the server's, whether the server logs it or a client repeats it
    CLIENT = "client"  # the client's, whichever of the two logs it


def _phrase(text: str) -> str:
    if _LIKE_A_REGEX.search(text):
        raise ValueError("must be a phrase, not a regular expression: write ' * ' for any words, and '#' for a number")
    if not _LETTER.search(text):
        raise ValueError("must have a word in Latin letters")
    if text.count(GAP) > MOST_GAPS:
        raise ValueError(f"must have at most {MOST_GAPS} of ' * '")
    return text.strip()


class LogRule(Strict):
    """One `[[log]]`: phrases, and what they mean."""

    says: Annotated[tuple[Annotated[str, AfterValidator(_phrase)], ...], OR_ONE] = Field(min_length=1)
    name: str | None = Field(None, pattern=LABEL)
    """The kind of error, by default its cause. Errors of one kind about one party are counted together."""
    cause: str | None = Field(None, pattern=LABEL)
    role: Role = Role.CONDITION
    whose: Whose = Whose.SERVER
    any_level: bool = False
    grave: bool = False
    lasts: bool = False
    confirm: str = ""
    cure: str = ""

    @model_validator(mode="after")
    def _has_a_cause(self) -> Self:
        if self.role is Role.CONDITION and not self.cause:
            raise ValueError("must have a 'cause' for its condition")
        return self


def starts_like(pattern: str) -> Callable[[str], bool]:
    """Return a function that tests whether a line starts with a pattern. It takes linear time."""
    return searcher(f"^(?:{pattern})")


def check_pattern(pattern: str) -> None:
    try:
        matches_nothing = starts_like(pattern)("")
    except SchemaError as error:
        raise ValueError(f"must be a regular expression: {str(error).rpartition('rror: ')[2]}") from None
    if matches_nothing:
        raise ValueError("must not match every line")
