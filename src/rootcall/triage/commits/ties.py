"""A tie joins a clue to one edit of a commit. Its strength is roughly how often a commit with only that tie is the
guilty one. `places`, `words`, `settings`, `dependencies` and `mechanisms` each find one kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from rootcall.logs.frames import Frame
from rootcall.triage.commits.clues import Clue
from rootcall.triage.commits.code import Code, Function, Place
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.routes import handlers_of
from rootcall.triage.commits.text import indent_of, is_code, message_in

INERT = 0.4  # what is left for a line that only logs, or only follows a rename
DOUBTFUL = 0.7  # and for a tie that has an innocent reading


@dataclass(frozen=True)
class Tie:
    edit: Edit
    strength: float
    reason: str
    frame: Frame | None = None
    function: str = ""
    """One that the reason names, which the deployed code shows."""


@dataclass(frozen=True)
class Search:
    """One clue, and the release in which it is looked for."""

    clue: Clue
    edits: Sequence[Edit]
    code: Code

    @cached_property
    def traced(self) -> list[Place]:
        """The stack trace's frames in the component's own code, the innermost first."""
        return self._places(self.clue.frames)

    @cached_property
    def logged(self) -> list[Place]:
        """For an error with no trace, the statements that may have logged or raised it."""
        if self.traced or not (self.clue.own and self.clue.text):
            return []
        return [*self._places(self.clue.logged_at), *self._with_its_message()]

    @cached_property
    def reached(self) -> dict[Function, float]:
        """The functions that serve the troubled endpoint or step, each with how sure that is."""
        roots = handlers_of(self.clue.endpoint, self.code) if self.clue.endpoint else []
        return self.code.reached(roots or [place.function for place in (*self.traced, *self.logged) if place.function])

    def is_elsewhere(self, edit: Edit) -> bool:
        """Whether an edit is in a function that the troubled requests are not seen to run."""
        function = self.function_of(edit)
        known = function in self.reached or any(function == place.function for place in self.traced)
        return bool(function and self.reached and not known)

    def function_of(self, edit: Edit) -> Function | None:
        """A removed line that had no indentation lay between functions, unless it was a decorator."""
        between = not (edit.added or edit.counterpart or indent_of(edit.text) or edit.code.startswith("@"))
        return None if between else self.code.function_at(edit.path, edit.line)

    def _places(self, frames: Sequence[Frame]) -> list[Place]:
        return [place for frame in frames if self.clue.own and (place := self.code.place_of(frame))]

    def _with_its_message(self) -> Iterator[Place]:
        for path, lines in self.code.sources.items():
            for number, line in enumerate(lines, 1):
                if is_code(path) and message_in(line, self.clue.text):
                    yield Place(Frame(path, number, "", ""), path, number, self.code.function_at(path, number))
