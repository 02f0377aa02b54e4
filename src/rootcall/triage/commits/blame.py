"""Works out what each commit of a release still contributes to the deployed code, as `git blame` does.

Each line that a commit added or removed is carried through the later commits. Comments, formatting, moved functions
and commits that were reverted leave nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from posixpath import basename

from rootcall.core.diffs import FileDiff, Release, Revision
from rootcall.triage.commits.edits import Block, Edit, Effect, blocks_of, closest_to, text_of
from rootcall.triage.commits.effects import judged
from rootcall.triage.commits.text import runs_in_production, squashed, words_in

REWRITTEN = 0.85  # multiplies a commit's weight when a later commit changed its line again
NEARBY = 8  # lines; a removed line that comes back within this many is the same line


def edits_of(release: Release) -> list[Edit]:
    revisions = {revision.id: revision.as_released() for revision in release.revisions}
    undone = list(_first_parents(release.previous, revisions))
    brought = list(_first_parents(release.deployed, revisions))[::-1]
    mainline = [*undone, *brought]
    branches = [revision for revision in reversed(revisions.values()) if revision not in mainline]
    blocks = {
        revision: [(file, blocks_of(revision, file)) for file in _files(revision)] for revision in revisions.values()
    }
    own = {revision: judged([b for _, some in files for b in some]) for revision, files in blocks.items()}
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


def _reverted(revisions: Sequence[Revision], own: dict[Revision, list[Edit]]) -> set[Revision]:
    """Return the commits that revert each other exactly, judged by their diffs and not their messages."""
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
        if draft := closest_to(edit.code, drafts):
            words = draft.words & words_in(edit.code)
            yield replace(draft, path=edit.path, line=edit.line, words=words, weight=REWRITTEN if author else 1.0)
        elif keep_rest and not author:
            yield edit


def _carry(edit: Edit, path: str, blocks: Sequence[Block], arrivals: dict[str, Edit]) -> bool:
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
        if text_of(block.removed.values()) == text_of(added):
            edit.line = same.line if same else edit.line
        elif heir := same or arrivals.get(squashed(code)) or closest_to(code, added):
            if squashed(heir.code) != squashed(code) and heir.effect is not Effect.KEEPS:
                edit.weight, edit.words = edit.weight * REWRITTEN, edit.words & words_in(heir.code)
            edit.path, edit.line = heir.path, heir.line
        else:
            return False
        return True
    edit.line += shift
    return True


def _restores(edit: Edit, earlier: list[Edit]) -> bool:
    """Return whether a line puts back one that an earlier commit removed. If so, neither counts any longer."""
    if edit.added:
        for other in earlier:
            near = not other.added and abs(other.line - edit.line) <= NEARBY and other.revision is not edit.revision
            if near and squashed(other.code) == squashed(edit.code):
                earlier.remove(other)
                return True
    return False
