"""Ties a commit to an error by a setting: one that the error names, a flipped flag, or a missing variable."""

import re
from collections.abc import Iterator

from rootcall.triage.commits.clues import NUMBER, Nature
from rootcall.triage.commits.edits import Edit
from rootcall.triage.commits.text import code_of, is_code, is_manifest, roots_in, strings_in, word, words_in
from rootcall.triage.commits.ties import Search, Tie
from rootcall.triage.commits.words import ADDRESSES

NAMED = 0.9
FLIPPED = 0.75
FALLS_BACK = 0.8
STILL_READ = 0.45

_OFF, _ON = (
    re.compile(r"(?i)\b(?:false|off|no|disabled|0)\W*$"),
    re.compile(r"(?i)\b(?:true|on|yes|enabled|[1-9]\d*)\W*$"),
)
_NOWHERE = re.compile(r"localhost|127\.0\.0\.1|::1\b|\b(?:undefined|None|null)[:/]|dial tcp :\d|/var/run/postgresql")
_SETTING_NAME = re.compile(r"[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|(?<=\$\{)[\w.-]+(?=:)")


def by_setting(search: Search) -> Iterator[Tie]:
    if search.clue.own:
        yield from _named(search)
        yield from _unset(search)
        yield from _falling_back(search) if search.clue.nature is Nature.OUTSIDE else _flipped(search)


def _named(search: Search) -> Iterator[Tie]:
    """Return the changed settings that the error itself names, as a library does when it advises which to look at."""
    names = [
        key for key, (written, _) in search.clue.words.items() if len(re.findall(r"[._-]|[a-z][A-Z]", written)) > 1
    ]
    for edit in search.edits:
        is_setting = edit.added and edit.counterpart and not (is_code(edit.path) or is_manifest(edit.path))
        if is_setting and word(edit.defines).endswith(tuple(names)):
            reason = f"It changed {edit.defines}, a setting that the new error names."
            yield Tie(edit, NAMED * edit.effect.value**0.5, reason)


def _flipped(search: Search) -> Iterator[Tie]:
    """Return the switches that any function of the trace consulted on its way to the error."""
    code = search.code
    consulted = frozenset[str]().union(
        *(
            words_in(code_of(line))
            for place in search.traced
            if place.function
            for line in code.sources[place.path][place.function.first : place.line or place.function.last]
        )
    )
    consulted = code.read_into(consulted)
    for edit in search.edits:
        if _is_flip(edit) and not search.function_of(edit) and word(edit.defines.rpartition(".")[2]) in consulted:
            reason = f"It switched {edit.defines}, which decides whether the failing code runs."
            yield Tie(edit, FLIPPED * search.clue.trace_weight, reason)


def _is_flip(edit: Edit) -> bool:
    orders = ((edit.counterpart, edit.code), (edit.code, edit.counterpart))
    return edit.added and any(_OFF.search(off) and _ON.search(on) for off, on in orders)


def _unset(search: Search) -> Iterator[Tie]:
    """Tie the settings that were dropped or renamed, though the code still reads them.

    A call to the service's own machine shows that a library has fallen back on its default address.
    """
    clue = search.clue
    given = {word(edit.defines) for edit in search.edits if edit.added}
    read = {name for lines in search.code.sources.values() for line in lines for name in _SETTING_NAME.findall(line)}
    for edit in search.edits:
        name = edit.defines
        if not name or word(name) in given or edit.added or is_code(edit.path) or is_manifest(edit.path):
            continue
        fits = name in read or words_in(edit.code) & clue.words.keys() or roots_in(name) & roots_in(clue.said)
        if fits and _NOWHERE.search(clue.said) and ADDRESSES.search(edit.setting):
            yield Tie(edit, FALLS_BACK, f"It removed the setting {name}, and the failing call goes to a default.")
        elif name in read and clue.sudden:
            yield Tie(edit, STILL_READ, f"It removed the setting {name}, which the code still reads.", near=True)


def _falling_back(search: Search) -> Iterator[Tie]:
    """Tie the edits that made a call fall back on the default address in the code.

    Either the code now reads another setting, or the configuration no longer gives this one.
    """
    clue = search.clue
    address = {key for key, (_, says) in clue.words.items() if says >= NUMBER}
    lines = (line for path, lines in search.code.sources.items() if is_code(path) for line in lines)
    is_lost = _NOWHERE.search(clue.said)
    defaults = (
        line for line in lines if address & words_in(" ".join(strings_in(line))) or (is_lost and ADDRESSES.search(line))
    )
    names = {word(name): name for line in defaults for name in _SETTING_NAME.findall(line)}
    edits = [edit for edit in search.edits if not is_manifest(edit.path)]
    given = frozenset[str]().union(*(edit.words for edit in edits if edit.added and not is_code(edit.path)))
    for edit in edits:
        for key in sorted(names.keys() & edit.words - given):
            renamed_in_code = edit.added and _SETTING_NAME.search(edit.counterpart)
            if renamed_in_code if is_code(edit.path) else not edit.added:
                did = "reads its address from" if edit.added else "removed the setting"
                yield Tie(edit, FALLS_BACK, f"It {did} {names[key]}, and the failing call goes to that one's default.")
