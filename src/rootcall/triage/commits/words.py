"""Ties an edit to an error by a word that both have: a key, a column, an identifier, an address or a message."""

import re
from collections.abc import Iterator

from rootcall.logs.records import SERVER_ERROR
from rootcall.triage.commits.clues import NUMBER, PLAIN, TELLING, Clue, Nature
from rootcall.triage.commits.code import defined_in
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.text import (
    is_code,
    is_import,
    is_manifest,
    is_migration,
    message_in,
    only_observes,
    roots_in,
    stem,
    strings_in,
    word,
    words_in,
)
from rootcall.triage.commits.ties import DOUBTFUL, INERT, Search, Tie

MIGRATION = 0.85
NEW_ADDRESS = 0.8
RAISES_THE_MESSAGE = 0.75
PHRASE = 0.42
LEFT_ITS_MODULE = 0.8
RAISING_FRAMES = 3
NEIGHBOURS = 0.9  # the multiplier for another service's error
MOVED = 0.2  # for a word that was only moved, or that a rename brought
ANOTHER_USE = 0.55  # and for a word that was only used once more, or once less, away from the trace

_RAISES = re.compile(r"\b(?:raise|throw|panic|orElseThrow|Errorf|errors\.(?:New|Wrap\w*)|reject|abort|Fatal\w*)\b")
_HANDLES = re.compile(r"\b(?:except|catch|rescue|err != nil)\b")
ADDRESSES = re.compile(
    r"(?i)ur[il]|host|addr|port\b|port[A-Z_]|endpoint|dsn|://|server|broker|listen|expose|path|dir|user|bucket|queue|topic"
    r"|region|database|db_?name|[\"'`]/"
)


def by_words(search: Search) -> Iterator[Tie]:
    if search.clue.nature is Nature.OUTSIDE:
        yield from _by_address(search)
        return
    edits = [edit for edit in search.edits if not (only_observes(edit.code) or is_manifest(edit.path))]
    edits = [edit for edit in edits if not is_import(edit.code) or edit.counterpart or not edit.added]
    for key in search.clue.words:
        yield from _by_word(search, key, [edit for edit in edits if key in edit.words or key == word(edit.defines)])
    if search.clue.own and search.clue.nature is not Nature.REQUESTS:
        yield from _by_message(search)
    if search.clue.own and search.clue.nature is Nature.BUG:
        yield from _by_phrase(search, edits)
        yield from _by_moved_function(search)


def _by_word(search: Search, key: str, holders: list[Edit]) -> Iterator[Tie]:
    """Return a tie for each edit that brought, took away or set a word. One that many commits have says less."""
    clue, (written, says) = search.clue, search.clue.words[key]
    rarity = len({edit.revision for edit in holders} or [key]) ** -0.25
    sides = {(edit.revision, edit.added) for edit in holders if key in edit.words}
    vague = clue.nature is Nature.STRAIN or clue.status >= SERVER_ERROR
    for edit in holders:
        verb = "changed" if key not in edit.words else "added" if edit.added else "removed"
        strength, did = says * rarity, f"It {verb}"
        if is_migration(edit.path) and says > PLAIN:
            strength = strength * INERT if _supplies(edit, clue) else MIGRATION * says / TELLING
            did = "Its migration changes"
            strength *= edit.effect.value * (
                DOUBTFUL if re.search(rf"(?i)alter table {re.escape(written)} (?!rename to)", edit.code) else 1.0
            )
        elif key in edit.words and (edit.revision, not edit.added) in sides:
            strength *= MOVED
        elif not clue.own:
            strength *= NEIGHBOURS * (1.0 if edit.counterpart or not edit.added else DOUBTFUL)
        elif search.function_of(edit):
            strength *= _worth_in_a_function(search, edit, key)
        elif key not in edit.words or (edit.added and edit.refactors):
            strength *= edit.effect.value
        yield Tie(edit, strength * (DOUBTFUL if vague else 1.0), f"{did} “{written}”, which the new error names.")


def _worth_in_a_function(search: Search, edit: Edit, key: str) -> float:
    """Return the multiplier for a word that was edited inside a function.

    The trace already shows where the name is used, so an edit to where it is defined counts most.
    """
    provides = key in words_in(" ".join([*strings_in(edit.code), edit.defines])) or edit.begins_function
    if edit.refactors and (edit.added or not edit.begins_function):
        return MOVED
    if not edit.added and provides:
        return 1.0
    if key not in edit.words or search.is_elsewhere(edit):
        return ANOTHER_USE * edit.effect.value
    if not search.is_on_the_line(edit) and key in search.old_words:
        return edit.effect.value * (ANOTHER_USE if search.traced else DOUBTFUL)
    return INERT if any(key == word(place.frame.function) for place in search.traced) else 1.0


def _by_phrase(search: Search, edits: list[Edit]) -> Iterator[Tie]:
    """Tie the options whose names share words with the error, or with the library function that raised it.

    An example is `FAIL_ON_UNKNOWN_PROPERTIES` and `handleUnknownProperty`.
    """
    said = roots_in(" ".join([search.clue.said, *(frame.function for frame in search.raised_in[:RAISING_FRAMES])]))
    for edit in edits:
        for name in re.findall(r"\w+" if is_code(edit.path) else r"[\w-]+", edit.code):
            is_changed = word(name) in edit.words or edit.defines.endswith(name)
            roots = roots_in(name) if is_changed and word(name) not in search.clue.words else frozenset()
            if len(roots & said) >= max(2, len(roots) / 2):
                reason = f"It changed “{name}”, which is named in the words of the new error."
                yield Tie(edit, PHRASE * edit.effect.value, reason)


def _by_moved_function(search: Search) -> Iterator[Tie]:
    """Tie the edits that took a function out of the module in which the error looks for it."""
    said = set(re.findall(r"\w+", search.clue.said))
    for edit in search.edits:
        name, module = "" if edit.added else defined_in(edit.code), stem(edit.path)
        if not name or name == module or not {name, module} <= said:
            continue
        if all(function.path != edit.path for function in search.code.named(word(name))):
            yield Tie(edit, LEFT_ITS_MODULE, f"It took {name} out of {module}, where the new error looks for it.")


def _supplies(edit: Edit, clue: Clue) -> bool:
    """Return whether a migration creates what the error finds missing.

    It has then not run, and the code came too early.
    """
    missing = re.search(r"(?i)does ?n.t exist|no such|unknown column|not found", clue.text)
    return bool(
        missing and re.search(r"(?i)\b(?:add|create)", edit.code) and not re.search("(?i)rename|drop", edit.code)
    )


def _by_address(search: Search) -> Iterator[Tie]:
    """Tie the edits that changed the address of a failing call, in the caller or in the callee."""
    clue = search.clue
    edits = [edit for edit in search.edits if edit.added == clue.own and not only_observes(edit.code)]
    opposite = frozenset[str]().union(*(edit.words for edit in search.edits if edit.added != clue.own))
    for edit in (edit for edit in edits if ADDRESSES.search(edit.setting)):
        for key in sorted(clue.words.keys() & edit.words & words_in(_value_of(edit)) - opposite):
            written, says = clue.words[key]
            if says >= NUMBER and (edit.counterpart or key not in search.old_words):
                did = "brought in" if edit.added else "took away"
                reason = f"It {did} “{written}”, which the failing call names."
                yield Tie(edit, NEW_ADDRESS * (1.0 if edit.counterpart else DOUBTFUL), reason)


def _value_of(edit: Edit) -> str:
    """Return the parts of a line that could be an address: in code its strings and numbers, elsewhere its value."""
    if is_code(edit.path):
        return " ".join([*strings_in(edit.code), *re.findall(r"(?<![\w.])\d+", edit.code)])
    return re.split(r"[:=]", edit.code, maxsplit=1)[-1]


def _by_message(search: Search) -> Iterator[Tie]:
    """Tie the edits that added the error's message: strongly if they raise it, weakly if they only log or wrap it."""
    text = search.clue.text
    for edit in search.edits:
        if edit.added and not edit.refactors and message_in(edit.code, text) and not message_in(edit.counterpart, text):
            raises = _RAISES.search(" ".join([edit.code, *edit.above[:1]])) and not _RAISES.search(edit.counterpart)
            causes = raises and not _HANDLES.search(" ".join(edit.above[:2]))
            yield Tie(edit, RAISES_THE_MESSAGE if causes else PLAIN, "It added the message of the new error.")
