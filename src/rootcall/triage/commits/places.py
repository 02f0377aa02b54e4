"""Ties by where an edit is: at a frame of the trace, in what that frame uses, or in the handler of an endpoint."""

import re
from collections.abc import Iterator

from rootcall.triage.commits.clues import TELLING, Mechanism, Nature
from rootcall.triage.commits.code import Function, Place
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.routes import ends_with, route_in, steps_of
from rootcall.triage.commits.text import STRING, is_manifest, names_in, only_observes, stem, strings_in, word, words_in
from rootcall.triage.commits.ties import INERT, Search, Tie

ON_THE_LINE = 0.9
BESIDE_THE_FAULT = 0.75  # on the line, but what the error names was there before
FEEDS_THE_LINE = 0.7  # earlier in its function, and about a value that the line uses
IN_THE_FUNCTION = 0.45
LATER_IN_THE_FUNCTION = 0.25
DEFINES = 0.6  # a function, a constant or a setting that the line uses
RESULT = 0.7  # what such a function takes or returns
IN_THE_HANDLER = 0.62
ROUTE_REMOVED = 0.8
DEPTHS = (1.0, 0.75, 0.6, 0.5, 0.45, 0.4)  # by how many of the component's own frames are further in
FOLLOWED = 3  # own frames whose values are followed to where they came from
FROM_A_MESSAGE = 0.9  # what a place is worth that only a logged message gives
BEFORE_A_MESSAGE = 5  # lines; what failed is a call or a check just before the statement that says so

_CONSTRUCTS = re.compile(r"(?i)new\w*|_*init_*|initiali[sz]e|constructor|main|setup\w*|create_?app")
_QUERY = re.compile(r"\b(?:SELECT|INSERT|UPDATE|DELETE|WHERE|FROM|JOIN)\b")


def by_place(search: Search) -> Iterator[Tie]:
    clue = search.clue
    if clue.nature is Nature.OUTSIDE:
        return
    for depth, (place, share) in enumerate(zip(search.traced, DEPTHS, strict=False)):
        used, feeding = search.code.names_at(place), search.code.feeding(place)
        yield from _at_frame(search, place, used | feeding, share * clue.trace_weight)
        if depth < FOLLOWED:  # a bad value is often handed down a call or two, so depth counts for less
            yield from _behind(search, place, used, feeding, share**0.5 * clue.trace_weight)
    for place in search.logged if clue.nature is Nature.BUG else ():
        yield from _before_message(search, place)
    if not search.traced:
        yield from _in_handler(search)


def _at_frame(search: Search, place: Place, names: frozenset[str], weight: float) -> Iterator[Tie]:
    frame, function, statement = place.frame, place.function, search.code.statement(place.path, place.line)
    named = f"{function.name}, " if function and function.name == frame.function != "" else ""
    telling = {key for key, (_, says) in search.clue.words.items() if says >= TELLING}
    for edit in search.edits:
        if edit.path == place.path and edit.line in statement and edit.added:
            # A line that only logs can still be the one that raises.
            strength = BESIDE_THE_FAULT if telling & words_in(edit.code) and not telling & edit.words else ON_THE_LINE
            reason = f"It wrote line {frame.line} of {place.path.rpartition('/')[2]}, where the new stack trace points."
            yield Tie(edit, weight * strength * (INERT if edit.refactors else 1.0), reason, frame)
        elif function and function == search.function_of(edit):
            if place.line and edit.line > place.line:
                strength = LATER_IN_THE_FUNCTION
            else:
                strength = FEEDS_THE_LINE if names_in(edit.code) & names else IN_THE_FUNCTION
            reason = f"It changed {named}a function of the new stack trace."
            yield Tie(edit, weight * strength * _activity(edit), reason, frame)


def _behind(search: Search, place: Place, used: frozenset[str], fed: frozenset[str], weight: float) -> Iterator[Tie]:
    """Return the edits to what a statement uses: a function that has already returned, a constant, a setting."""
    running = {place.function, *(other.function for other in search.traced)}
    called = [function for name in sorted(used | fed) for function in search.code.named(name)]
    reached = search.code.reached([function for function in called if function not in running])
    used, fed = used | search.code.read_into(used), fed | search.code.read_into(fed)
    for edit in search.edits:
        function, strength = search.function_of(edit), weight * DEFINES * _activity(edit)
        if function and function in reached and function not in running:
            reason = f"It changed {function.name}, from which the failing code gets a value."
            strength *= RESULT / DEFINES if _changes_the_result(edit) else 1.0
            yield Tie(edit, strength * reached[function], reason, place.frame, function.name)
        elif _sets(edit, function, used if edit.added and not edit.counterpart else used | fed):
            yield Tie(edit, strength, f"It changed {edit.defines}, which the failing code uses.", place.frame)


def _changes_the_result(edit: Edit) -> bool:
    return bool(edit.counterpart) and (edit.begins_function or edit.code.startswith("return"))


def _sets(edit: Edit, function: Function | None, names: frozenset[str]) -> bool:
    """Whether a line gives one of some names a value that outlives a call."""
    if is_manifest(edit.path) or names.isdisjoint([word(edit.defines), word(edit.defines.rpartition(".")[2])]):
        return False
    if function is None or function.name == stem(function.path) or _CONSTRUCTS.fullmatch(function.name):
        return True
    return edit.code.startswith(("self.", "this."))


def _before_message(search: Search, place: Place) -> Iterator[Tie]:
    for edit in search.edits:
        if place.function and place.function == search.function_of(edit) and edit.line < place.line:
            strength = FEEDS_THE_LINE if place.line - edit.line <= BEFORE_A_MESSAGE else IN_THE_FUNCTION
            reason = "It changed the code that leads to the new error's message."
            yield Tie(edit, FROM_A_MESSAGE * strength * _activity(edit), reason)
    first = max(place.line - BEFORE_A_MESSAGE, place.function.first if place.function else 0)
    nearby = search.code.sources.get(place.path, ())[first : place.line - 1]
    yield from _behind(search, place, names_in(" ".join(nearby)), frozenset(), FROM_A_MESSAGE)


def _in_handler(search: Search) -> Iterator[Tie]:
    clue, reached = search.clue, search.reached
    what = f"the {'slow' if Mechanism.SLOW in clue.mechanisms else 'failing'} {'endpoint' if clue.endpoint else 'step'}"
    names = names_in(" ".join(line for function in reached for line in search.code.lines_of(function)))
    names |= search.code.read_into(names)
    weight = IN_THE_HANDLER * clue.trace_weight
    for edit in search.edits:
        function, route = search.function_of(edit), route_in(edit.code)
        if function and function in reached:
            reason = f"It changed {function.name or 'a handler'}, which serves {what}."
            yield Tie(edit, weight * reached[function] * _activity(edit), reason, function=function.name)
        elif function is None and edit.counterpart and _sets(edit, None, names):
            yield Tie(edit, weight * FROM_A_MESSAGE * _activity(edit), f"It changed {edit.defines}, which {what} uses.")
        gone = route and not edit.added and route != route_in(edit.counterpart)
        if route and gone and clue.status in (404, 405) and ends_with(steps_of(clue.endpoint), route[1]):
            yield Tie(edit, ROUTE_REMOVED, "It removed the route of the endpoint that is now not found.")


def _activity(edit: Edit) -> float:
    """Return how far a line can change what the code around it does."""
    is_prose = re.search(r"[a-z]{2} [a-z]{2}", " ".join(strings_in(edit.code))) and not _QUERY.search(edit.code)
    reworded = is_prose and STRING.sub("", edit.code) == STRING.sub("", edit.counterpart)
    return INERT if edit.refactors or only_observes(edit.code) or reworded else 1.0
