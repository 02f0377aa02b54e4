"""Works out what each commit of a release still contributes to the deployed code, as `git blame` does.

Each line that a commit added or removed is carried through the later commits. Comments, formatting, moved functions
and commits that were reverted leave nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from posixpath import basename

from rootcall.core.diffs import FileDiff, Hunk, Release, Revision
from rootcall.triage.commits.code import LONGEST_DEFINITION, defined_in
from rootcall.triage.commits.text import (
    code_of,
    indent_of,
    is_migration,
    runs_in_production,
    squashed,
    strings_in,
    words_in,
)

ALIKE = 0.5  # of their tokens; two lines that share this much are one line, changed
REWRITTEN = 0.85  # what is left of a commit's part in a line that a later commit changed again
NEARBY = 8  # lines; a removed line that comes back within this many is the same line
MOST_PAIRED = 60  # lines on either side of a block; a larger one is a rewrite

_TOKEN = re.compile(r"\w+|[^\w\s]")
_DEFINED = re.compile(r"[\s-]*(?:[\w<>\[\],?]+ +)*?[\"']?([\w.-]+)[\"']?(?:: ?[\w\[\]|. ]+| [\w.*]+)? *(?::?=(?!=)|:)")
_BEFORE_A_NAME = re.compile(r"^-? ?name: *|(?<=\w)[\"']? value(?=:)|^(?:self|this)\.|^(?:const|let|var|ENV) ")
_PART_OF_A_SETTING = re.compile(r"(?i)enabled?|on|active|default\w*|rollout\w*|percent\w*")
_DIRECTION = re.compile(r"(?i)(?:def |\+goose |\+migrate |exports\.|async |function )(up|down)")
_PROSE = re.compile(r"(?![a-z]+ \w+ (?:in|as|import|and|or|is|if) |[A-Z]{2,} )(?:[\w'`,.;:-]+ ){3,}[\w'`,.;-]+")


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
    refactors: bool = False
    """Whether it only follows a name that the commit changed throughout, or was moved into a function of its own."""
    weight: float = 1.0

    @property
    def added(self) -> bool:
        return self.hunk.lines[self.index][0] == "+"

    @property
    def text(self) -> str:
        return self.hunk.lines[self.index][1:]

    @cached_property
    def setting(self) -> str:
        """Its code, after its name if that is on the line before, as in a container's environment."""
        return f"{''.join(self.above[:1]).strip()} {self.code}" if self.code.startswith("value:") else self.code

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
        nearest = next(filter(None, map(_DIRECTION.search, self.above)), None)
        return ".down." in self.path or bool(nearest and nearest[1].lower() == "down")

    @property
    def above(self) -> list[str]:
        """The lines before it in its hunk, the nearest first."""
        other = "-" if self.added else "+"
        return [line[1:] for line in reversed(self.hunk.lines[: self.index]) if line[0] != other]


@dataclass
class _Block:
    """A run of changed lines. `removed` and `added` hold only those that are code, by their line numbers."""

    old: range
    new: range
    removed: dict[int, Edit] = field(default_factory=dict)
    added: dict[int, Edit] = field(default_factory=dict)


def edits_of(release: Release) -> list[Edit]:
    revisions = {revision.id: revision.as_released() for revision in release.revisions}
    undone = list(_first_parents(release.previous, revisions))
    brought = list(_first_parents(release.deployed, revisions))[::-1]
    mainline = [*undone, *brought]
    branches = [revision for revision in reversed(revisions.values()) if revision not in mainline]
    blocks = {
        revision: [(file, _blocks(revision, file)) for file in _files(revision)] for revision in revisions.values()
    }
    own = {revision: _own_edits([b for _, some in files for b in some]) for revision, files in blocks.items()}
    reverted = _reverted([*undone, *branches, *brought], own)
    on_branches = [edit for revision in branches if revision not in reverted for edit in own[revision]]
    # If the previous release is not on the line of first parents, a merge's diff also holds what was already running.
    exact = bool(undone) or not brought or brought[0].parents[:1] == (release.previous,)

    live: dict[str, list[Edit]] = defaultdict(list)
    for revision in mainline:
        fresh = [] if revision in reverted else own[revision]
        if len(revision.parents) > 1:
            fresh = list(_credited(fresh, on_branches, keep_rest=exact))
        arrivals = {
            squashed(edit.code): edit for _, some in blocks[revision] for b in some for edit in b.added.values()
        }
        before = [(file, some, live.pop(file.old_path, [])) for file, some in blocks[revision]]
        for file, some, earlier in before:
            for edit in earlier:
                if _carry(edit, file.path, some, arrivals):
                    live[edit.path].append(edit)
        for edit in [edit for edit in fresh if not _restores(edit, live[edit.path])]:
            live[edit.path].append(edit)
    return [edit for edits in live.values() for edit in edits if not edit.is_way_back]


def _first_parents(start: str, revisions: dict[str, Revision]) -> Iterator[Revision]:
    left = dict(revisions)
    while revision := left.pop(start, None):
        yield revision
        start = revision.parents[0] if revision.parents else ""


def _files(revision: Revision) -> list[FileDiff]:
    return [file for file in revision.files if runs_in_production(file.path)]


def _blocks(revision: Revision, file: FileDiff) -> list[_Block]:
    blocks = []
    for hunk in file.hunks:
        old, new, codes = hunk.old_start, hunk.new_start, _codes(file.path, hunk)
        for changed, run in groupby(range(len(hunk.lines)), key=lambda index: hunk.lines[index][0] != " "):
            indexes = list(run)
            gone, come = ([index for index in indexes if hunk.lines[index][0] != other] for other in "+-")
            if changed:
                blocks.append(block := _Block(range(old, old + len(gone)), range(new, new + len(come))))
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


def _own_edits(blocks: Sequence[_Block]) -> list[Edit]:
    """Return the lines of one commit that can change what the program does."""
    moved = _moved_functions(blocks)
    edits: list[Edit] = []
    for block in blocks:
        removed, added = (
            [edit for edit in side.values() if edit not in moved] for side in (block.removed, block.added)
        )
        if _text(removed) == _text(added):
            edits += _nested_otherwise(removed, added)
            continue
        old, new = (Counter(squashed(edit.code) for edit in side) for side in (removed, added))
        for side, others, kept in ((removed, added, new), (added, removed, old)):
            other_words = frozenset[str]().union(*(words_in(edit.code) for edit in others))
            for edit in side:
                if old == new or not kept[squashed(edit.code)]:  # the same lines in another order are a change
                    closest = _closest(edit.code, others)
                    edit.counterpart, edit.words = closest.code if closest else "", words_in(edit.code) - other_words
                    edit.line = closest.line if closest and not edit.added else edit.line
                    edits.append(edit)
    _mark_renames(edits)
    _mark_extractions(blocks)
    return [edit for edit in edits if re.search(r"\w", edit.code)]


def _text(edits: Iterable[Edit]) -> str:
    """Return lines as one text, without the braces that a formatter may add."""
    return re.sub(r"[{}]", "", "".join(squashed(edit.code) for edit in edits))


def _nested_otherwise(removed: Sequence[Edit], added: Sequence[Edit]) -> list[Edit]:
    """Return the lines that only moved sideways, where that means something: in Python and YAML, if their
    neighbours at the same depth stayed."""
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


def _moved_functions(blocks: Sequence[_Block]) -> set[Edit]:
    """Return the lines of the functions that were removed in one place and added, unchanged, in another."""
    bodies: dict[str, list[list[Edit]]] = defaultdict(list)
    for side in (side for block in blocks for side in (block.removed, block.added)):
        functions: list[list[Edit]] = []
        for edit in side.values():
            if edit.begins_function:
                functions.append([])
            if functions:
                functions[-1].append(edit)
        for function in functions:
            bodies[_text(function)].append(function)
    pairs = (pair for pair in bodies.values() if len(pair) == 2 and pair[0][0].added != pair[1][0].added)
    return {edit for one, other in pairs if len(one) > 1 for edit in (*one, *other)}


def _closest(code: str, others: Sequence[Edit]) -> Edit | None:
    tokens = set(_TOKEN.findall(code))

    def likeness(other: Edit) -> float:
        theirs = set(_TOKEN.findall(other.code))
        return 2 * len(tokens & theirs) / (len(tokens) + len(theirs))

    best = max(others, key=likeness, default=None) if len(others) <= MOST_PAIRED else None
    return best if best and likeness(best) >= ALIKE else None


def _mark_renames(edits: Sequence[Edit]) -> None:
    swaps: dict[Edit, list[frozenset[str]]] = {}
    for edit in edits:
        ours, theirs = _TOKEN.findall(edit.code), _TOKEN.findall(edit.counterpart)
        if len(ours) == len(theirs) and strings_in(edit.code) == strings_in(edit.counterpart):
            swaps[edit] = [frozenset(pair) for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    counts = Counter(swap for edit, some in swaps.items() if edit.added for swap in some)
    for edit, some in swaps.items():
        is_renaming = all(counts[swap] > 1 and all(map(str.isidentifier, swap)) for swap in some)
        # Two names that trade places are swapped arguments, which is no rename.
        edit.refactors = (
            bool(some) and is_renaming and sorted(_TOKEN.findall(edit.code)) != sorted(_TOKEN.findall(edit.counterpart))
        )


def _mark_extractions(blocks: Sequence[_Block]) -> None:
    """Mark the lines that were moved, unchanged, into a new function, and the calls that took their place."""

    def body(edit: Edit) -> str:
        return squashed(re.sub(r"^(?:return |[\w ,<>]+ :?= )", "", edit.code))

    removed = {body(edit): (edit, block) for block in blocks for edit in block.removed.values()}
    for block in blocks:
        head = None
        for edit in block.added.values():
            head = edit if edit.begins_function and not edit.counterpart else head
            if head and (origin := removed.get(body(edit))):
                call = f"{defined_in(head.code)}("
                for other in (
                    head,
                    edit,
                    origin[0],
                    *(other for other in origin[1].added.values() if call in other.code),
                ):
                    other.refactors = True


def _reverted(revisions: Sequence[Revision], own: dict[Revision, list[Edit]]) -> set[Revision]:
    """Return the pairs of commits of which one exactly undoes the other. Their messages are not believed."""
    waiting: dict[frozenset[tuple[str, str, bool]], Revision] = {}
    found: set[Revision] = set()
    for revision in revisions:
        lines = frozenset((basename(edit.path), squashed(edit.code), edit.added) for edit in own[revision])
        opposite = frozenset((name, code, not added) for name, code, added in lines)
        if lines != opposite and (undone := waiting.pop(opposite, None)):
            found |= {undone, revision}
        else:
            waiting[lines] = revision
    return found


def _credited(merged: Iterable[Edit], on_branches: Sequence[Edit], *, keep_rest: bool) -> Iterator[Edit]:
    """Give each line of a merge to the commit that wrote it. What none wrote came from resolving a conflict."""
    sides: dict[tuple[str, bool], dict[str, Edit]] = defaultdict(dict)
    for edit in on_branches:
        sides[basename(edit.path), edit.added][squashed(edit.code)] = edit
    for edit in merged:
        side = sides[basename(edit.path), edit.added]
        if author := side.get(squashed(edit.code)):
            yield replace(author, path=edit.path, line=edit.line)
        # A line that the branch wrote and then changed again is partly its first author's.
        gone = sides[basename(edit.path), False]
        drafts = [draft for code, draft in side.items() if edit.added and draft is not author and code in gone]
        if draft := _closest(edit.code, drafts):
            words = draft.words & words_in(edit.code)
            yield replace(draft, path=edit.path, line=edit.line, words=words, weight=REWRITTEN if author else 1.0)
        elif keep_rest and not author:
            yield edit


def _carry(edit: Edit, path: str, blocks: Sequence[_Block], arrivals: dict[str, Edit]) -> bool:
    """Move an earlier commit's line to where a later commit leaves it, and return whether it is still there."""
    edit.path, shift = path, 0
    for block in blocks:
        if edit.line < block.old.start:
            break
        shift = block.new.stop - block.old.stop
        if edit.line not in block.old:
            continue
        added, current = list(block.added.values()), block.removed.get(edit.line)
        code, offset = current.code if current else edit.code, edit.line - block.old.start
        edit.line = block.new.start + min(offset, max(len(block.new) - 1, 0))
        if not edit.added:
            return True
        same = next((other for other in added if squashed(other.code) == squashed(code)), None)
        if _text(block.removed.values()) == _text(added):
            edit.line = same.line if same else edit.line
        elif heir := same or arrivals.get(squashed(code)) or _closest(code, added):
            if squashed(heir.code) != squashed(code) and not heir.refactors:
                edit.weight, edit.words = edit.weight * REWRITTEN, edit.words & words_in(heir.code)
            edit.path, edit.line = heir.path, heir.line
        else:
            return False
        return True
    edit.line += shift
    return True


def _restores(edit: Edit, earlier: list[Edit]) -> bool:
    """Whether a line puts back one that an earlier commit removed. If so, neither counts any longer."""
    if edit.added:
        for other in earlier:
            near = not other.added and abs(other.line - edit.line) <= NEARBY and other.revision is not edit.revision
            if near and squashed(other.code) == squashed(edit.code):
                earlier.remove(other)
                return True
    return False
