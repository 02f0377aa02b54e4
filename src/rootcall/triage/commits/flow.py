"""Follows a bad value back from the statement that failed: through assignments, and up the trace as an argument."""

import re
from collections.abc import Iterator, Sequence

from rootcall.core.frozen import frozen
from rootcall.triage.commits.clues import TELLING, Clue
from rootcall.triage.commits.code import Code, Place
from rootcall.triage.commits.text import code_of, names_in, words_in

DEPTHS = (1.0, 0.75, 0.6, 0.5, 0.45, 0.4)  # by how many of the component's own frames are further in
HANDED_DOWN = 0.92  # multiplies the inner frame's weight for each call that passes the bad value in

_CHAIN = re.compile(r"\w+(?:\??\.\w+|\[[^\[\]]*\]|\([^()]*\)(?=\??[.\[]))+")
_EACH = re.compile(r"\bfor ([\w, ]+) in |([\w, ]+)\)? ?[=-]>")
_RECEIVER = re.compile(r"^func \([^)]*\)|\b(?:self|cls)\b,? ?")


@frozen
class Step:
    """One of the component's own frames, and what the failure depends on there."""

    place: Place
    names: frozenset[str]
    """Those from which the bad value was worked out. Where the error does not say which it is, all that are used."""
    others: frozenset[str]
    """The rest of what the statement depends on."""
    share: float
    """What a tie to this frame is worth."""


def steps_in(places: Sequence[Place], clue: Clue, code: Code) -> Iterator[Step]:
    specific = {key for key, (_, says) in clue.words.items() if says >= TELLING}
    inner: Step | None = None
    for place, share in zip(places, DEPTHS, strict=False):
        statement = code.text_at(place)
        if inner is None:
            chains = (words for words in map(words_in, _CHAIN.findall(statement)) if words & specific)
            bad = frozenset[str]().union(*chains, words_in(statement) & specific)
            if not bad or bad & names_in(" ".join(map("".join, _EACH.findall(statement)))):
                bad = words_in(statement)
        else:
            bad = _handed_down(statement, inner, code)
            share = max(share, inner.share * HANDED_DOWN) if bad else share
        names = code.feeding(place, bad) if bad else frozenset()
        inner = Step(place, names, code.feeding(place, words_in(statement)) - names, share)
        yield inner


def _handed_down(call: str, inner: Step, code: Code) -> frozenset[str]:
    """Return the names in those of a call's arguments that the inner frame's bad value came from."""
    function = inner.place.function
    if not (function and function.name and inner.place.line):
        return words_in(call)
    heading = _RECEIVER.sub("", " ".join(map(code_of, code.lines_of(function)[:8])))
    parameters, arguments = _arguments(heading, function.name), _arguments(call, function.name)
    if not any(names_in(parameter) & inner.names for parameter in parameters):
        return frozenset()
    if len(parameters) != len(arguments) or "=" in "".join(arguments):
        return words_in(call)
    pairs = zip(parameters, arguments, strict=True)
    return words_in(" ".join(argument for parameter, argument in pairs if names_in(parameter) & inner.names))


def _arguments(text: str, name: str) -> list[str]:
    """Return what is between the brackets that follow a function's name, split at its own commas."""
    if not (opening := re.search(rf"\b{name}(?: = (?:async )?)?\(", text)):
        return []
    found, depth = [""], 0
    for character in text[opening.end() :]:
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            break
        if character == "," and not depth:
            found.append("")
        else:
            found[-1] += character
    return found
