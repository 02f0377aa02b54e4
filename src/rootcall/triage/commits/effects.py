"""Tells the edits that keep a program's behaviour from those that change it, as a reviewer does at a glance.

Only a rename, an extraction and a restatement are shown to be the same program. The other effects are likelihoods.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from http import HTTPStatus
from typing import NamedTuple

from rootcall.triage.commits.amounts import amounts_in, growth, without_amounts
from rootcall.triage.commits.code import LONGEST_DEFINITION, defined_in
from rootcall.triage.commits.edits import Block, Edit, Effect, edits_in
from rootcall.triage.commits.text import (
    STRING,
    TOKEN,
    indent_of,
    is_code,
    is_import,
    is_migration,
    names_in,
    only_observes,
    squashed,
    strings_in,
    word,
)

MOST_INLINED = 150  # lines on one side of a commit, among which a name is replaced by its value
LEAP = 4.0  # a number that moved by this factor was not merely tuned

_MODIFIERS = re.compile(r"\b(?:export|private|public|protected|static|final|readonly|const|let|var|val) ")
_TYPE = re.compile(r"^(?!return|else|await)[\w.]+(?:<.*?>)?(?:\[\])? (?=\w+ = )")
_HINT = re.compile(r"^(\w+): [\w\[\]<>|., ]+(?= = )")
_BINDING = re.compile(r"(\w+)(?: [\w.]+)? +:?= (?:(\([\w, ]*\)) => )?(.*[^;,(\[{]);?")
_MAKES_AN_OBJECT = re.compile(r"\bnew |\{\}|\[\]|(?<!compile)(?<!Compile)(?<!Decimal)(?<!timedelta)(?<!Seconds)\(")
_STATUSES = {word(status.name): str(status.value) for status in HTTPStatus}
_SPELLINGS = (
    (re.compile(r"(\+|-)\1(?=;?$)"), r"\1= 1"),
    (re.compile(r"^(\S+) = \1 ([-+*]) "), r"\1 \2= "),
    (re.compile(r"\binterface\{\}"), "any"),
    (re.compile(r"\bioutil\.|\b(?:io|os)\.(?=Read|Write)|\bthis\."), ""),
    (re.compile(r":="), "="),
    (re.compile(r"\(\)"), "∅"),
    (re.compile(r"[(){}]"), ""),
)
_IDIOMS = frozenset(
    """add all any append apply collect collectors concat entries enumerate extend filter flatmap for foreach format
    formatted fromentries isempty items iter join keys len length list longvalue intvalue map maptodouble maptoint
    maptolong next of push range reduce size some sprintf str stream sum tolist values while arraylist""".split()  # noqa: SIM905
)
_CONVERSIONS = frozenset(("str", "list", "items", "keys", "values", "entries"))  # alone, these change a type
_SUBSTANCE = re.compile(
    r"(?<=[.:])[A-Za-z_]\w*|[A-Za-z_]\w*(?=\()|\b(?:await|async|defer|go|static|with|try|finally)\b"
)
_CONDITION = re.compile(r"[=!]=|(?<= )[<>]=?(?= )|\?[.?]|\bnot\b|\bis\b|(?<= )[/%](?= )|\b(?:[2-9]|\d{2,})\b")
_MISSING = re.compile(
    r"(?:\} else )?if\b.*(?:\bnot |!\w|is None|== ?(?:null|nil|undefined|\"\"|0)|isEmpty|isBlank|<=? 0)"
)
_SAFEGUARDS = (
    "max",
    "min",
    "orElse",
    "getOrDefault",
    "encodeURIComponent",
    "quote",
    "escape",
    "PathEscape",
    "QueryEscape",
)
_DEFAULTS = re.compile(rf"^\?$|\? [.?]|\| \||& &|\b(?:or|and|{'|'.join(_SAFEGUARDS)})\b|^= \w+$")
_NOTHING = re.compile(r"\breturn(?: (?:None|null|undefined|nil, nil))?;?$|\breturn nil$")
_WRITES = re.compile(r"del(?:ete)?\b|[\w.]+\.(?:remove|delete|pop|clear|splice)\(")
_HEADER = re.compile(r"(?:w\.Header\(\)\.|(?:res|resp|response|reply)\.(?:set(?:Header)?\(|header|addHeader))")
_QUERY = re.compile(r"\b(?:SELECT|INSERT|UPDATE|DELETE|WHERE|FROM|JOIN)\b")
_ADDS_TO_A_SCHEMA = re.compile(r"(?i)\b(?:add.?column|add.?field|create.?(?:table|index)|comment on)")
_CONSTRAINS = re.compile(r"(?i)not null(?!.*default)|null(?:able)?=False|unique|check\b|references")
_PATCH = re.compile(r"(?:(?<=\d\.\d)|(?<=\d\.\d\d))\.\d+(?![\d.])")
_ONE_MORE = re.compile(r"^,|,$|^(?:\( )?\w+ = |^\{ \w+ :|^(?:\) )?\. (?:header|set\w+|with\w+) \(|^fmt \. Errorf|^`")
_SETTER = re.compile(r"[\w.]+\.(?:[sS]et\w*|disable|enable)\(")
_WHOLE_TOKEN = re.compile(rf"\"[^\"{{]*\"(?!\w)|'[^'{{]*'(?!\w)|{TOKEN.pattern}")  # a plain string is one
_POSITION = re.compile(r"(?:\[|[<>]=? ?|[-+] ?|get\w*\(|\$)\d\b(?!\.)")


def judged(blocks: Sequence[Block]) -> list[Edit]:
    """Return the edits of one commit, each with its effect."""
    edits = edits_in(blocks)
    _mark_renames(edits)
    _mark_extractions(blocks)
    _mark_restatements(blocks)
    for block in blocks:
        if not block.removed and _is_guard(list(block.added.values())):
            _mark(block.added.values(), Effect.GUARDS)
    files = defaultdict(list)
    for edit in edits:
        _mark([edit], _effect_of(edit))
        files[edit.path].append(edit)
    for some in files.values():
        if _is_rewrite([edit for edit in some if edit.effect.value > Effect.REWRITES.value]):
            _mark(some, Effect.REWRITES)
    return edits


def _mark(edits: Iterable[Edit], effect: Effect) -> None:
    """Set each edit's effect, unless it already has a milder one."""
    for edit in edits:
        edit.effect = min(edit.effect, effect, key=lambda effect: effect.value)


def _mark_renames(edits: Sequence[Edit]) -> None:
    """Mark the lines that only rename something, both where it is declared and where it is used."""
    swaps: dict[Edit, list[frozenset[str]]] = {}
    declared = set()
    for edit in edits:
        ours, theirs = TOKEN.findall(edit.code), TOKEN.findall(edit.counterpart)
        # Two names that trade places are swapped arguments.
        if (
            len(ours) == len(theirs)
            and sorted(ours) != sorted(theirs)
            and _prose(edit.code) == _prose(edit.counterpart)
        ):
            swaps[edit] = [frozenset(pair) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
            declared |= {
                swap for swap in swaps[edit] if swap <= _declared_in(edit.code) | _declared_in(edit.counterpart)
            }
    counts = Counter(swap for edit, some in swaps.items() if edit.added for swap in some)
    for edit, some in swaps.items():
        if all(counts[swap] > 1 and swap in declared and all(map(str.isidentifier, swap)) for swap in some):
            edit.effect = Effect.KEEPS


def _prose(code: str) -> list[str]:
    return [re.sub(r"\{[^}]*\}", "", string) for string in strings_in(code)]


def _declared_in(code: str) -> set[str]:
    """Return the names that a line declares. Fields are left out, since keys and columns share their names."""
    if re.match(r"(?:private|public|protected) [^(]*$|(?:\w+ )*record ", code):
        return set()
    if defined_in(code) is not None:
        return set(TOKEN.findall(code))
    before = r"(\w+)(?=(?:, \w+)* *(?::?= |=>|->|in |of |: \w+\)))"
    return {"".join(pair) for pair in re.findall(rf"\b(?:as|var|let|class|type) (\w+)|\b{before}", code)}


def _mark_extractions(blocks: Sequence[Block]) -> None:
    """Mark the lines that were moved, unchanged, into a new function, and the calls that took their place."""

    def body(edit: Edit) -> str:
        return squashed(re.sub(r"^(?:return |[\w ,<>]+ :?= )", "", edit.code))

    removed = {body(edit): (edit, block) for block in blocks for edit in block.removed.values()}
    for block in blocks:
        head = None
        for edit in block.added.values():
            head = edit if edit.begins_function and not edit.counterpart else head
            if head and (origin := removed.get(body(edit))):
                calls = (other for other in origin[1].added.values() if f"{defined_in(head.code)}(" in other.code)
                _mark((head, edit, origin[0], *calls), Effect.KEEPS)


class _Binding(NamedTuple):
    """A name for a value, which only one side of a commit has."""

    edit: Edit
    use: re.Pattern[str]
    value: str


def _mark_restatements(blocks: Sequence[Block]) -> None:
    """Mark the lines that read the same once each name that came or went is replaced by its value."""
    blocks = [block for block in blocks if any(is_code(edit.path) for edit in _both(block))]
    removed, added = ([edit for block in blocks for edit in _both(block) if edit.added == side] for side in (0, 1))
    old, new = _bindings(removed, added), _bindings(added, removed)
    for block in blocks:
        sides = [
            [edit for edit in side.values() if edit not in bound and not is_import(edit.code)]
            for side, bound in ((block.removed, old), (block.added, new))
        ]
        inferred = any(edit.code.startswith(("var ", "val ", "final var ")) for edit in _both(block))
        was, now = (
            [_normalise(edit, bound, inferred) for edit in side] for side, bound in zip(sides, (old, new), strict=True)
        )
        if "".join(was) == "".join(now):
            _mark([*sides[0], *sides[1]], Effect.KEEPS)
        elif len(was) == len(now):
            for before, after, *pair in zip(was, now, *sides, strict=True):
                _mark(pair if before == after else (), Effect.KEEPS)
    for side, bound in ((removed, old), (added, new)):
        for binding in reversed(bound.values()):
            users = (edit for edit in side if edit is not binding.edit and binding.use.search(edit.code))
            if all(edit.refactors or is_import(edit.code) for edit in users):
                binding.edit.effect = Effect.KEEPS


def _both(block: Block) -> list[Edit]:
    return [*block.removed.values(), *block.added.values()]


def _bindings(side: Sequence[Edit], other: Sequence[Edit]) -> dict[Edit, _Binding]:
    """Return the names that only `side` defines, and that can be replaced by their values.

    A shared object cannot be: making it once is not the same as making it at each use.
    """
    if len(side) > MOST_INLINED:
        return {}
    known = {token for edit in other for token in re.findall(r"(?<![\w.])\w+", STRING.sub("", edit.code))}
    found = {}
    for edit in side:
        match = _BINDING.fullmatch(_strip_declaration(edit.code[:LONGEST_DEFINITION], inferred=True))
        if not match or match[1] in known:
            continue
        name, parameters, value = match.groups("")
        is_local = indent_of(edit.text) and not re.match("private|static|public|self|this", edit.code)
        owner = "" if is_local else r"(?:\w+\.)?"
        use = re.compile(rf"(?<![\w\"'.]){owner}{name}\b{re.escape(parameters)}")
        users = [user for user in side if user is not edit and use.search(user.code)]
        is_shared = not (parameters or is_local) and _MAKES_AN_OBJECT.search(STRING.sub("", value))
        if users and not is_shared:
            found[edit] = _Binding(edit, use, value.replace("\\", "\\\\"))
    return found


def _strip_declaration(code: str, inferred: bool) -> str:
    """Strip a line's modifiers and type hints. A declared type is kept, unless the other side infers it."""
    code = _HINT.sub(r"\1", _MODIFIERS.sub("", code))
    return _TYPE.sub("", code) if inferred else code


def _normalise(edit: Edit, bindings: dict[Edit, _Binding], inferred: bool) -> str:
    code = edit.code
    for binding in reversed(bindings.values()):
        code = binding.use.sub(binding.value, code) if len(code) <= LONGEST_DEFINITION else code
    code = re.sub(r"\bhttp\.Method(\w+)", lambda match: f'"{match[1].upper()}"', _strip_declaration(code, inferred))
    code = re.sub(r"(?i)\bhttp\.?status\.?(\w+)", lambda match: _STATUSES.get(word(match[1]), match[0]), code)
    for pattern, spelling in _SPELLINGS:
        code = pattern.sub(spelling, code)
    return squashed(code) + ("static" if "static " in edit.code else "")


def _is_guard(added: Sequence[Edit]) -> bool:
    """Return whether new lines only reject a missing value. Returning null does not count, as it makes another."""
    if not (added and _MISSING.match(added[0].code)) or any(_NOTHING.search(edit.code) for edit in added):
        return False
    if any(_WRITES.match(edit.code) for edit in added):
        return False
    return all(indent_of(edit.text) > indent_of(added[0].text) or edit.code == "}" for edit in added[1:])


def _effect_of(edit: Edit) -> Effect:
    old, new = (edit.counterpart, edit.code) if edit.added else (edit.code, edit.counterpart)
    if _observes(edit):
        return Effect.OBSERVES
    if is_import(edit.code) and not old:
        return Effect.KEEPS
    if is_migration(edit.path) and not old:
        return Effect.GUARDS if _ADDS_TO_A_SCHEMA.search(new) and not _CONSTRAINS.search(new) else Effect.CHANGES
    if not old and _SETTER.match(new):
        return Effect.EXTENDS
    if not (old and new) or squashed(old) == squashed(new):
        return Effect.CHANGES
    if without_amounts(old) == without_amounts(new) or _PATCH.sub("", old) == _PATCH.sub("", new):
        return Effect.TUNES if _is_tuned(old, new) else Effect.CHANGES
    if not (inserted := _inserted(old, new)):
        return Effect.CHANGES
    brought = names_in(STRING.sub("", new)) - names_in(old) - set(map(word, _SAFEGUARDS))
    if _DEFAULTS.search(inserted) and not brought:
        return Effect.GUARDS
    return Effect.EXTENDS if _ONE_MORE.search(inserted) else Effect.CHANGES


def _observes(edit: Edit) -> bool:
    outer = next((line for line in edit.above if line.strip() and indent_of(line) < indent_of(edit.text)), "")
    if only_observes(edit.code) or _HEADER.match(edit.code) or (only_observes(outer) and outer.endswith(("(", ","))):
        return True
    strings = (string for string in strings_in(edit.code) if not _QUERY.search(string))
    is_prose = any(re.search(r"[a-z]{2} [a-z]{2}", string) for string in strings)
    return is_prose and STRING.sub("", edit.code) == STRING.sub("", edit.counterpart)


def _is_tuned(old: str, new: str) -> bool:
    """Return whether a number moved a little, or a version by a patch. A changed index or bound never counts."""
    if old.startswith("FROM ") or _PATCH.search(old):
        return _PATCH.sub("", old) == _PATCH.sub("", new)
    if _POSITION.findall(old) != _POSITION.findall(new) or re.search(r"(?i)port\b|://|/v\d|version", old):
        return False
    return 1 / LEAP < growth(amounts_in(old), amounts_in(new)) < LEAP


def _inserted(old: str, new: str) -> str:
    """Return the tokens that a line gained, if it lost none."""
    was, now = ([match[0] for match in _WHOLE_TOKEN.finditer(code)] for code in (old, new))
    steps = [step for step in SequenceMatcher(None, was, now).get_opcodes() if step[0] != "equal"]
    if any(kind != "insert" for kind, *_ in steps):
        return ""
    return " ".join(token for *_, start, end in steps for token in now[start:end])


def _is_rewrite(edits: Sequence[Edit]) -> bool:
    """Return whether both sides call, read, compare and say the same things, but for a language's idioms and new
    helpers."""
    sides = [[edit for edit in edits if edit.added == side and not is_import(edit.code)] for side in (False, True)]
    if not (all(sides) and is_code(edits[0].path)):
        return False
    was, now = ({token for edit in side for token in _substance(edit.code)} for side in sides)
    old, new = ({word(defined_in(edit.code) or "") for edit in side} for side in sides)
    return bool((was ^ now) - _CONVERSIONS) and was ^ now <= _IDIOMS | (old ^ new)


def _substance(code: str) -> list[str]:
    said = re.findall(r"[A-Za-z]{2,}", " ".join(_prose(code)))
    bare = STRING.sub(lambda match: " ".join(re.findall(r"\{([^}]*)\}", match[0])), code)
    loops = ["for"] if re.match(r"(?:for|while)\b", code) else []
    names = {word(name) for name in (*said, *_SUBSTANCE.findall(bare))} - {"if", "func", "function"}
    return [*names, *(loops or _CONDITION.findall(bare))]
