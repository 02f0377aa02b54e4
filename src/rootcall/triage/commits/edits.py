"""The lines that one commit added or removed, each paired with the line that it replaced."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import groupby

from rootcall.core.diffs import FileDiff, Hunk, Revision
from rootcall.triage.commits.code import LONGEST_DEFINITION, defined_in
from rootcall.triage.commits.text import TOKEN, code_of, indent_of, is_migration, squashed, words_in

ALIKE = 0.5  # of their tokens; two lines that share this much are one line, changed
MOST_ABOVE = 40  # lines in which the block around an edit is looked for
MOST_PAIRED = 60  # lines on either side of a block; a larger one is a rewrite

_DEFINED = re.compile(r"[\s-]*(?:[\w<>\[\],?]+ +)*?[\"']?([\w.-]+)[\"']?(?:: ?[\w\[\]|. ]+| [\w.*]+)? *(?::?=(?!=)|:)")
_BEFORE_A_NAME = re.compile(
    r"^-? ?name: *|(?<=\w)[\"']? value(?=:)|^(?:self|this)\.|^(?:export )?(?:const|let|var|ENV) "
)
_PART_OF_A_SETTING = re.compile(r"(?i)enabled?|on|active|default\w*|rollout\w*|percent\w*")
_DIRECTION = re.compile(r"(?i)(?:def |\+goose |\+migrate |exports\.|async |function )(up|down)")
_PROSE = re.compile(r"(?![a-z]+ \w+ (?:in|as|import|and|or|is|if) |[A-Z]{2,} )(?:[\w'`,.;:-]+ ){3,}[\w'`,.;-]+")


class Effect(Enum):
    """What an edit does to the program. Each value multiplies a tie that only finds the edit near the trouble."""

    CHANGES = 1.0
    EXTENDS = 0.7  # all that was there stays, beside a new argument, field or column
    REWRITES = 0.55  # the same calls and values in another form, such as a loop that became a stream
    GUARDS = 0.5  # a new check or default for a missing value
    TUNES = 0.45  # a number that moved a little
    OBSERVES = 0.35  # logging, metrics, wording, a response's header
    KEEPS = 0.25  # the same program: a rename, a named constant, an extracted function


@dataclass(eq=False)
class Edit:
    """One line that a commit added or removed."""

    revision: Revision
    file: FileDiff
    hunk: Hunk
    index: int
    """Its place in the hunk."""
    code: str
    path: str
    line: int
    """With `path`, where it is in the deployed code. For a removed line, that is where it would be."""
    counterpart: str = ""
    """The line that it replaced, or that replaced it."""
    words: frozenset[str] = frozenset()
    """Those that the commit brought here, or took away."""
    effect: Effect = Effect.CHANGES
    weight: float = 1.0

    @property
    def added(self) -> bool:
        return self.hunk.lines[self.index][0] == "+"

    @property
    def refactors(self) -> bool:
        return self.effect is Effect.KEEPS

    @property
    def text(self) -> str:
        return self.hunk.lines[self.index][1:]

    @cached_property
    def setting(self) -> str:
        """Its code, after its name if that is on the line before, as in a container's environment."""
        return f"{''.join(self.above[:1]).strip()} {self.code}" if self.code.startswith("value:") else self.code

    @cached_property
    def options(self) -> str:
        """Of a line with several named options, those that it changed. Otherwise, all of `setting`."""
        ours, theirs = (re.split(r", |[({](?=\s*\w+[:=])|[)}]+;?$", code) for code in (self.code, self.counterpart))
        changed = [piece for piece in ours if piece not in theirs]
        is_named = self.counterpart and changed and all(re.match(r"\W*\w+\W?[:=]", piece) for piece in changed)
        return ", ".join(changed) if is_named and len(changed) < len(ours) else self.setting

    @cached_property
    def defines(self) -> str:
        """The constant, field or setting that it gives a value, if any."""
        match = _DEFINED.match(_BEFORE_A_NAME.sub("", self.setting[:LONGEST_DEFINITION]))
        if match and _PART_OF_A_SETTING.fullmatch(match[1]):
            outer = next((line for line in self.above if line.strip() and indent_of(line) < indent_of(self.text)), "")
            match = _DEFINED.match(outer[:LONGEST_DEFINITION]) or match
        return re.sub(r"\.enabled$", "", match[1]) if match else ""

    @property
    def begins_function(self) -> bool:
        return defined_in(self.code) is not None

    @property
    def is_way_back(self) -> bool:
        """Whether it is in the part of a migration that undoes it, which has not run."""
        if not is_migration(self.path):
            return False
        nearest = next(filter(None, map(_DIRECTION.search, reversed(self.hunk.lines[: self.index]))), None)
        return ".down." in self.path or bool(nearest and nearest[1].lower() == "down")

    @property
    def above(self) -> list[str]:
        """The last lines before it in its hunk, the nearest first."""
        other = "-" if self.added else "+"
        return [
            line[1:]
            for line in reversed(self.hunk.lines[max(self.index - MOST_ABOVE, 0) : self.index])
            if line[0] != other
        ]


@dataclass
class Block:
    """A run of changed lines. `removed` and `added` hold only those that are code, by their line numbers."""

    old: range
    new: range
    removed: dict[int, Edit] = field(default_factory=dict)
    added: dict[int, Edit] = field(default_factory=dict)


def blocks_of(revision: Revision, file: FileDiff) -> list[Block]:
    blocks = []
    for hunk in file.hunks:
        old, new, codes = hunk.old_start, hunk.new_start, _codes(file.path, hunk)
        for changed, run in groupby(range(len(hunk.lines)), key=lambda index: hunk.lines[index][0] != " "):
            indexes = list(run)
            gone, come = ([index for index in indexes if hunk.lines[index][0] != other] for other in "+-")
            if changed:
                blocks.append(block := Block(range(old, old + len(gone)), range(new, new + len(come))))
                for at, index in zip(block.old, gone, strict=True):
                    if codes[index]:
                        # What ends a function is followed by the next one, so it is placed on the line before.
                        line = new if come or not indent_of(hunk.lines[index][1:]) else max(new - 1, 1)
                        block.removed[at] = Edit(revision, file, hunk, index, codes[index], file.path, line)
                for at, index in zip(block.new, come, strict=True):
                    if codes[index]:
                        block.added[at] = Edit(revision, file, hunk, index, codes[index], file.path, at)
            old, new = old + len(gone), new + len(come)
    return blocks


def _codes(path: str, hunk: Hunk) -> list[str]:
    """Return the code in each line of a hunk. A docstring has none."""
    codes = [code_of(line[1:]) for line in hunk.lines]
    if not path.endswith(".py"):
        return codes
    prose = {index for index, code in enumerate(codes) if _PROSE.fullmatch(code)}
    for other in "+-":
        inside, previous = False, ":" if hunk.new_start == 1 else ""
        for index, code in enumerate(codes):
            if hunk.lines[index][0] == other:
                continue
            if inside or (code.startswith('"""') and (previous.endswith(":") or code.endswith('."""'))):
                prose.add(index)
                inside ^= code.count('"""') == 1
            previous = code or previous
    return ["" if index in prose else code for index, code in enumerate(codes)]


def edits_in(blocks: Sequence[Block]) -> list[Edit]:
    """Return the lines of one commit that can change what the program does."""
    moved = _moved_functions(blocks)
    edits: list[Edit] = []
    for block in blocks:
        removed, added = (
            [edit for edit in side.values() if edit not in moved] for side in (block.removed, block.added)
        )
        if text_of(removed) == text_of(added):
            edits += _reindented(removed, added)
            continue
        old, new = (Counter(squashed(edit.code) for edit in side) for side in (removed, added))
        for side, others, kept in ((removed, added, new), (added, removed, old)):
            other_words = frozenset[str]().union(*(words_in(edit.code) for edit in others))
            for edit in side:
                if old == new or not kept[squashed(edit.code)]:  # the same lines in another order are a change
                    closest = closest_to(edit.code, others)
                    edit.counterpart, edit.words = closest.code if closest else "", words_in(edit.code) - other_words
                    edit.line = closest.line if closest and not edit.added else edit.line
                    edits.append(edit)
    return [edit for edit in edits if re.search(r"\w", edit.code)]


def text_of(edits: Iterable[Edit]) -> str:
    """Return lines as one text, without the braces that a formatter may add."""
    return re.sub(r"[{}]", "", "".join(squashed(edit.code) for edit in edits))


def _reindented(removed: Sequence[Edit], added: Sequence[Edit]) -> list[Edit]:
    """Return the Python and YAML lines whose indentation changed while their neighbours' did not."""
    if len(removed) != len(added) or not added or not added[0].path.endswith((".py", ".yaml", ".yml")):
        return []
    lines, found = added[0].hunk.lines, []
    stayed = {indent_of(line[1:]) for line in lines if line[0] == " " and line.strip()}
    for old, new in zip(removed, added, strict=True):
        was, now = indent_of(old.text), indent_of(new.text)
        wrapped = "".join(new.above[:1]).rstrip().endswith(("(", "[", "{", ",", "\\"))
        if was != now and stayed & {was, now} - {0} and not wrapped:
            found.append(replace(new, counterpart=old.code))
    return found


def _moved_functions(blocks: Sequence[Block]) -> set[Edit]:
    """Return the lines of the functions that were moved unchanged.

    The first line of one that left its file is not included, since something may still look for it there.
    """
    bodies: dict[str, list[list[Edit]]] = defaultdict(list)
    for side in (side for block in blocks for side in (block.removed, block.added)):
        functions: list[list[Edit]] = []
        for edit in side.values():
            if edit.begins_function:
                functions.append([])
            if functions:
                functions[-1].append(edit)
        for function in functions:
            bodies[text_of(function)].append(function)
    moved: set[Edit] = set()
    for pair in (pair for pair in bodies.values() if len(pair) == 2 and pair[0][0].added != pair[1][0].added):
        gone, come = sorted(pair, key=lambda function: function[0].added)
        if len(gone) > 1:
            gone[0].effect = Effect.KEEPS
            moved.update(come, gone if gone[0].path == come[0].path else gone[1:])
    return moved


def closest_to(code: str, others: Sequence[Edit]) -> Edit | None:
    """Return the line that is most like another. Two that set or call the same thing are alike whatever follows."""
    tokens = set(TOKEN.findall(code))

    def likeness(other: Edit) -> float:
        theirs = set(TOKEN.findall(other.code))
        shared = 2 * len(tokens & theirs) / (len(tokens) + len(theirs))
        ours, its = (re.split(r"[=(]|: ", text)[0] for text in (code, other.code))
        if ours == its and re.search(r"\w{3}", ours) and ours.strip() != "if":
            return ALIKE + shared / 2
        return 1.0 if code.partition(" `")[0] == other.code.partition(" `")[0] != "return" else shared  # Go's tags

    best = max(others, key=likeness, default=None) if len(others) <= MOST_PAIRED else None
    return best if best and likeness(best) >= ALIKE else None
