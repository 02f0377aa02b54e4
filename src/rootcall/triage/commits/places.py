"""Ties an edit to an error by its place: a frame of the trace, what that frame uses, or an endpoint's handler."""

import re
from collections.abc import Iterator

from rootcall.triage.commits.clues import PLAIN, TELLING, Mechanism, Nature
from rootcall.triage.commits.code import Place, assigned_in
from rootcall.triage.commits.edits import Edit, Effect
from rootcall.triage.commits.flow import Step
from rootcall.triage.commits.routes import ends_with, route_in, steps_of
from rootcall.triage.commits.text import (
    STRING,
    code_of,
    is_code,
    is_import,
    is_manifest,
    is_migration,
    names_in,
    stem,
    word,
    words_in,
)
from rootcall.triage.commits.ties import DOUBTFUL, INERT, Search, Tie

BROUGHT_THE_FAULT = 0.9  # on the line, and it brought the call that failed or the name that the error gives
ON_THE_LINE = 0.75
BESIDE_THE_FAULT = 0.58  # on the line, but that call or name was there before
FEEDS_THE_LINE = 0.68  # earlier in its function, it sets a value that the line uses, or no longer checks one
SHARES_A_NAME = 0.46
IN_THE_FUNCTION = 0.4
LATER_IN_THE_FUNCTION = 0.25
DEFINES = 0.62  # a function, a constant, a field or a setting that the line uses
RESULT = 0.7  # what such a function takes or returns
IN_THE_HANDLER = 0.62
ROUTE_REMOVED = 0.8
ALTERS_THE_TABLE = 0.55
FOLLOWED = 4  # own frames whose values are followed to where they came from
INDIRECT = 0.9  # multiplies a tie that passes through a message, a type or another function
BEFORE_A_MESSAGE = 5  # lines; what failed is a call or a check just before the statement that says so

_TAKES_AN_ERROR = re.compile(r"\berr :?= ")
_ADDRESS = re.compile(r"://(?:[^@/ ]*@)?([\w.:-]+)")
_SETS_A_FIELD = re.compile(r"(?!ctx\.(?:body|status)|res\.|resp(?:onse)?\.)\w+\.\w+ = ")  # a response is not kept
_LEAVES = re.compile(r"(?:return|raise|throw|continue)\b")
_TABLE = re.compile(
    r"(?i)(?:(?:alter|drop) table(?: if exists| only)?|^update|delete from|(?:index|trigger) .* on) \W?(\w+)"
)
_CHECKS = re.compile(r"(?:\} )?(?:el(?:se )?)?if\b|assert\b")


def by_place(search: Search) -> Iterator[Tie]:
    clue = search.clue
    if clue.nature is Nature.OUTSIDE:
        # The trace only shows who called, which matters if the call began to fail as its address changed.
        ties = (
            tie
            for step in search.steps[:2]
            if clue.sudden
            for tie in _behind(search, step.place, step.names | step.others, 1.0)
        )
        yield from (tie for tie in ties if _readdresses(tie.edit))
        return
    for depth, step in enumerate(search.steps):
        weight = step.share * clue.trace_weight
        yield from _at_frame(search, step, weight)
        if depth < FOLLOWED:
            yield from _behind(search, step.place, step.names, weight)
            yield from _behind(search, step.place, step.others, weight * DOUBTFUL)
    for place in search.traced[:1]:
        yield from _constructing(search, place)
    for place in search.logged if clue.nature is Nature.BUG else ():
        yield from _before_message(search, place)
    if not search.traced:
        yield from _in_handler(search)
        yield from _in_what_is_named(search)
    yield from _under_a_query(search)


def _near(edit: Edit, strength: float, reason: str, place: Place | None = None, function: str = "") -> Tie:
    return Tie(edit, strength * edit.effect.value, reason, place.frame if place else None, function, near=True)


def _at_frame(search: Search, step: Step, weight: float) -> Iterator[Tie]:
    place, function = step.place, step.place.function
    statement = search.code.statement(place.path, place.line)
    named = f"{function.name}, " if function and function.name == place.frame.function != "" else ""
    for edit in search.edits:
        if not edit.added and edit.counterpart and not _CHECKS.match(edit.code):
            continue  # the line that replaced it speaks for both
        if edit.path == place.path and edit.line in statement and edit.added:
            yield _on_the_line(search, place, edit, weight)
        elif function and function == search.function_of(edit):
            reason = f"It changed {named}a function of the new stack trace."
            yield _near(edit, weight * _within(search, step, edit), reason, place)


def _on_the_line(search: Search, place: Place, edit: Edit, weight: float) -> Tie:
    """Tie an edit in a frame's statement, most strongly if it added the part that failed."""
    frames, is_innermost = search.clue.frames, place == search.traced[0]
    called = frames[: frames.index(place.frame)][-2 if is_innermost else -1 :]
    failed = {key for key, (_, says) in search.clue.words.items() if says >= TELLING and is_innermost}
    failed |= {word(frame.function) or word(stem(frame.path)) for frame in called}
    failed |= {word(alias) for frame in called for alias in re.findall(r"\[as (\w+)\]", frame.text)}
    reason = f"It wrote line {place.frame.line} of {place.path.rpartition('/')[2]}, where the new stack trace points."
    if is_import(edit.code) and not edit.counterpart:  # which runs a module, and can close a circle
        return Tie(edit, weight * BROUGHT_THE_FAULT, reason, place.frame, near=not is_innermost)
    if not failed & edit.words or edit.refactors:
        strength = BESIDE_THE_FAULT if failed & words_in(search.code.text_at(place)) and is_innermost else ON_THE_LINE
        if is_innermost and edit.effect is Effect.OBSERVES and not edit.counterpart:  # such a line can still raise
            return Tie(edit, weight * strength, reason, place.frame, near=True)
        return _near(edit, weight * strength, reason, place)
    if is_innermost:
        return Tie(edit, weight * BROUGHT_THE_FAULT, reason, place.frame)
    return _near(edit, weight * BROUGHT_THE_FAULT, reason, place)


def _within(search: Search, step: Step, edit: Edit) -> float:
    """Return how surely an edit elsewhere in a frame's function bears on the frame's statement."""
    if step.place.line and edit.line > step.place.line:
        block = search.code.block_of(edit.path, edit.line)
        loops = step.place.line == block.start and re.match(r"for\b", search.code.text_at(step.place))
        return SHARES_A_NAME if loops else LATER_IN_THE_FUNCTION
    if step.place.line and (branch := _exit_branch(search, edit)) and step.place.line not in branch:
        return LATER_IN_THE_FUNCTION  # had it run, the statement would not have
    is_check = _CHECKS.match(edit.code) or edit.begins_function
    sets = names_in(edit.code) if is_check or not (edit.added and step.place.line) else assigned_in(edit.code)
    if sets & step.names or edit.code.startswith("@"):
        return FEEDS_THE_LINE
    if sets & step.others or names_in(edit.code) & step.names:
        return SHARES_A_NAME
    return IN_THE_FUNCTION


def _exit_branch(search: Search, edit: Edit) -> range:
    """Return the branch that a new line is in or opens, if that ends by leaving the function."""
    is_check = bool(_CHECKS.match(edit.code))
    if not edit.added or (is_check and edit.counterpart) or edit.line >= len(search.code.sources[edit.path]):
        return range(0)
    if is_check and re.search(r"\) (?:return|throw)\b", edit.code):
        return range(edit.line, edit.line + 1)
    block = search.code.block_of(edit.path, edit.line + is_check)
    codes = [code for at in block if (code := code_of(search.code.sources[edit.path][at - 1]))]
    return block if codes and _CHECKS.match(codes[0]) and _LEAVES.match(codes[-1]) else range(0)


def _behind(search: Search, place: Place, names: frozenset[str], weight: float) -> Iterator[Tie]:
    """Tie the edits to whatever gives `names` their values: a function, constant, field, setting or type."""
    if not names:
        return
    code, running = search.code, {place.function, *(other.function for other in search.traced)}
    lines = code.lines_of(place.function) if place.function else [code.text_at(place)]
    quoted = names - names_in(" ".join(STRING.sub("", line) for line in lines))  # a word in a string calls nothing
    names = code.read_into(names)
    reached = code.reached(
        [function for name in sorted(names - quoted) for function in code.named(name) if function not in running]
    )
    further = code.read_into(names_in(" ".join(line for function in reached for line in code.lines_of(function))))
    for edit in search.edits:
        function, uses = search.function_of(edit), "It changed {}, which the failing code uses."
        if function and function in reached and function not in running:
            reason = f"It changed {function.name}, from which the failing code gets a value."
            strength = RESULT if _changes_the_result(edit) else DEFINES
            yield _near(edit, weight * strength * reached[function], reason, place, function.name)
        elif name := _sets(search, edit, names):
            yield _near(edit, weight * DEFINES, uses.format(name), place)
        elif name := _sets(search, edit, further) or _shapes(search, edit, names | further):
            yield _near(edit, weight * DEFINES * INDIRECT, uses.format(name), place)


def _changes_the_result(edit: Edit) -> bool:
    return bool(edit.counterpart) and (edit.begins_function or edit.code.startswith("return"))


def _sets(search: Search, edit: Edit, names: frozenset[str]) -> str:
    """Return the one of `names` to which a line gives a value that outlives a call, or an empty string."""
    function = search.function_of(edit)
    lasts = not function or function.constructs
    if not (lasts or _SETS_A_FIELD.match(edit.code)):
        return ""
    if is_manifest(edit.path) or (is_import(edit.code) and not edit.counterpart):
        return ""
    if not names.isdisjoint([word(edit.defines), word(edit.defines.rpartition(".")[2])]):
        return edit.defines
    if function or not is_code(edit.path) or not (edit.added or edit.counterpart or edit.code.startswith((".", "@"))):
        return ""
    if not (declared := names & search.code.declared_at(edit.path, edit.line)):
        return ""
    nearby = " ".join([edit.code, *edit.above, *(line[1:] for line in edit.hunk.lines[edit.index :])])
    return next((name for name in re.findall(r"\w+", nearby) if word(name) in declared), "")


def _shapes(search: Search, edit: Edit, names: frozenset[str]) -> str:
    """Return the one of `names` that is the type whose fields a line changes, or an empty string."""
    if search.function_of(edit) or word(name := search.code.type_at(edit.path, edit.line)) not in names:
        return ""
    is_new = edit.added and not (edit.counterpart or edit.code.startswith("@") or edit.path.endswith(".go"))
    is_shown = any(name in line for line in (edit.code, *edit.above, edit.hunk.header))
    return name if is_shown and not is_new else ""


def _constructing(search: Search, place: Place) -> Iterator[Tie]:
    """Return the edits to how the object whose method failed is made."""
    if name := search.code.type_at(place.path, place.line):
        makes = re.compile(rf"(?<![\w*])(?<!class )(?<!record )(?:New)?{name}[({{]")
        for edit in search.edits:
            if makes.search(edit.code) and not edit.begins_function:
                reason = f"It changed how a {name} is made, in which the new stack trace ends."
                yield _near(edit, DEFINES * INDIRECT * search.clue.trace_weight, reason, place)


def _before_message(search: Search, place: Place) -> Iterator[Tie]:
    """Tie the edits that lead to a logged message: the call whose error it reports, or a check just before it."""
    if not place.function:
        return
    lines = search.code.sources[place.path]
    span = range(place.line - 1, max(place.line - BEFORE_A_MESSAGE, place.function.first), -1)
    span = next((search.code.statement(place.path, at) for at in span if _TAKES_AN_ERROR.search(lines[at - 1])), span)
    used = frozenset[str]().union(*(words_in(code_of(lines[at - 1])) for at in span))
    step = Step(place, search.code.feeding(place, used), frozenset(), INDIRECT)
    for edit in search.edits:
        if place.function == search.function_of(edit) and edit.line < place.line:
            strength = ON_THE_LINE if edit.line in span else _within(search, step, edit)
            yield _near(edit, INDIRECT * strength, "It changed the code that leads to the new error's message.")
    yield from _behind(search, place, step.names, INDIRECT)


def _readdresses(edit: Edit) -> bool:
    ours, theirs = (set(_ADDRESS.findall(code)) for code in (edit.code, edit.counterpart))
    return bool(ours and theirs and ours != theirs)


def _in_what_is_named(search: Search) -> Iterator[Tie]:
    """Tie the edits to a function or class that the error names, for errors with none of the component's frames."""
    clue = search.clue
    for edit in search.edits if clue.own and clue.nature is Nature.BUG else ():
        function = search.function_of(edit)
        name, says = clue.words.get(word(function.name if function else stem(edit.path)), ("", 0.0))
        reason = f"It changed {name}, which the new error names."
        if function and edit.begins_function and says > PLAIN and f"{name}(" in clue.said:
            yield Tie(edit, RESULT * (edit.effect.value if edit.refactors else 1.0), reason, near=True)
        elif says >= TELLING and is_code(edit.path):
            yield _near(edit, DEFINES * INDIRECT, reason)


def _under_a_query(search: Search) -> Iterator[Tie]:
    """Return the migrations of a table that the failing code has a query for."""
    queries = " ".join(line for function in search.reached for line in search.code.lines_of(function))
    for edit in search.edits:
        table = _TABLE.search(edit.code) if edit.added and is_migration(edit.path) else None
        if table and re.search(rf"(?i)\b(?:from|join|into|update) \W?{table[1]}\b", queries):
            reason = f"Its migration changes {table[1]}, a table that the failing code uses."
            yield _near(edit, ALTERS_THE_TABLE * search.clue.trace_weight, reason)


def _in_handler(search: Search) -> Iterator[Tie]:
    clue, reached = search.clue, search.reached
    what = f"the {'slow' if Mechanism.SLOW in clue.mechanisms else 'failing'} {'endpoint' if clue.endpoint else 'step'}"
    names = names_in(" ".join(line for function in reached for line in search.code.lines_of(function)))
    names = search.code.read_into(names)
    is_placed = search.logged and clue.nature is Nature.BUG and not clue.endpoint
    weight = IN_THE_HANDLER * clue.trace_weight * (DOUBTFUL if is_placed else 1.0)
    for edit in search.edits:
        function, route = search.function_of(edit), route_in(edit.code)
        if function and function in reached:
            reason = f"It changed {function.name or 'a handler'}, which serves {what}."
            aside = INERT if clue.frames and _exit_branch(search, edit) else 1.0
            yield _near(edit, weight * reached[function] * aside, reason, function=function.name)
        elif function is None and edit.counterpart and (name := _sets(search, edit, names)):
            yield _near(edit, weight * INDIRECT, f"It changed {name}, which {what} uses.")
        gone = route and not edit.added and route != route_in(edit.counterpart)
        if route and gone and clue.status in (404, 405) and ends_with(steps_of(clue.endpoint), route[1]):
            yield Tie(edit, ROUTE_REMOVED, "It removed the route of the endpoint that is now not found.")
