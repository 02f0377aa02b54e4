"""A tie joins a clue to one edit of a commit. Its strength is roughly how often a commit with only that tie is the
guilty one. `places`, `words`, `settings`, `dependencies` and `mechanisms` each find one kind."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rootcall.core.frozen import frozen
from rootcall.logs.frames import Frame
from rootcall.triage.commits.clues import Clue
from rootcall.triage.commits.code import Code, Function, Place
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.flow import Step, steps_in
from rootcall.triage.commits.routes import handlers_of
from rootcall.triage.commits.text import code_of, indent_of, is_code, message_in, only_observes, words_in

DOUBTFUL = 0.7  # multiplies a tie that has an innocent explanation
INERT = 0.4  # multiplies one whose innocent explanation is the likelier
EXPLAINS = 0.6  # the least strength with which a tie accounts for the error


@frozen
class Tie:
    edit: Edit
    strength: float
    reason: str
    frame: Frame | None = None
    function: str = ""
    """One that the reason names, which the deployed code shows."""
    near: bool = False
    """Whether it only finds the edit near the trouble, and not how the one would cause the other."""

    @property
    def explains(self) -> bool:
        return not self.near and round(self.strength, 6) >= EXPLAINS


@frozen
class Search:
    """One clue, and the release in which it is looked for."""

    clue: Clue
    edits: Sequence[Edit]
    code: Code

    @cached_property
    def traced(self) -> list[Place]:
        """The stack trace's frames in the component's own code, the innermost first."""
        places = self._places(self.clue.frames)
        is_a_loggers = places and self.clue.record and not (self.clue.record.exceptions or "panic" in self.clue.text)
        return [] if is_a_loggers and only_observes(self.code.text_at(places[0])) else places

    @cached_property
    def steps(self) -> list[Step]:
        return list(steps_in(self.traced, self.clue, self.code))

    @cached_property
    def raised_in(self) -> tuple[Frame, ...]:
        """The library frames inside the component's innermost one, without those that recovered from a panic."""
        frames = self.clue.frames
        frames = frames[: frames.index(self.traced[0].frame)] if self.traced else frames
        recovering = [at for at, frame in enumerate(frames, 1) if frame.path.endswith("runtime/panic.go")]
        return frames[max(recovering, default=0) :]

    @cached_property
    def old_words(self) -> frozenset[str]:
        """The words of the lines, among those that were read, that the release did not add."""
        added = {edit.text for edit in self.edits if edit.added}
        context = (line[1:] for hunk in {edit.hunk for edit in self.edits} for line in hunk.lines if line[0] == " ")
        lines = {*context, *(line for source in self.code.sources.values() for line in source)}
        return frozenset[str]().union(*(words_in(code_of(line)) for line in lines - added))

    def is_on_the_line(self, edit: Edit) -> bool:
        """Return whether an edit is in the statement that failed."""
        return any(
            edit.path == at.path and edit.line in self.code.statement(at.path, at.line) for at in self.traced[:1]
        )

    @cached_property
    def logged(self) -> list[Place]:
        """For an error with no trace, the statements that may have logged or raised it."""
        if self.traced or not (self.clue.own and self.clue.text):
            return []
        return [*self._places(self.clue.logged_at or self.clue.frames[:1]), *self._with_its_message()]

    @cached_property
    def reached(self) -> dict[Function, float]:
        """The functions that serve the troubled endpoint or step, each with how sure that is."""
        roots = handlers_of(self.clue.endpoint, self.code) if self.clue.endpoint else []
        return self.code.reached(roots or [place.function for place in (*self.traced, *self.logged) if place.function])

    def is_elsewhere(self, edit: Edit) -> bool:
        """Return whether an edit is in a function that the troubled requests are not seen to run."""
        function = self.function_of(edit)
        known = function in self.reached or any(function == place.function for place in self.traced)
        return bool(function and self.reached and not known)

    def function_of(self, edit: Edit) -> Function | None:
        """Return the function that an edit is in.

        A removed line that had no indentation lay between functions, unless it was a decorator.
        """
        between = not (edit.added or edit.counterpart or indent_of(edit.text) or edit.code.startswith("@"))
        return None if between else self.code.function_at(edit.path, edit.line)

    def _places(self, frames: Sequence[Frame]) -> list[Place]:
        return [place for frame in frames if self.clue.own and (place := self.code.place_of(frame))]

    def _with_its_message(self) -> Iterator[Place]:
        for path, lines in self.code.sources.items():
            for number, line in enumerate(lines, 1):
                if is_code(path) and message_in(line, self.clue.text):
                    yield Place(Frame(path, number, "", ""), path, number, self.code.function_at(path, number))
