"""Works out the writes that undo a commit on top of what came after it, as `git revert` would."""

import asyncio
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from posixpath import join
from typing import NamedTuple

from rootcall.packs.git.pull_requests.clients import CommitInfo, Mode, TreeEntry, Write
from rootcall.packs.git.pull_requests.trees import Files, in_parallel, require_editable
from rootcall.plugin import RefusedError

MOST_FILES = 50
MOST_MERGED_LINES = 10_000  # comparing is quadratic at worst


class _Touched(NamedTuple):
    path: str
    before: TreeEntry | None
    after: TreeEntry | None


class _Hunk(NamedTuple):
    """Lines `start` to `end` of the common version are replaced by `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


async def revert(tip: Files, commit: CommitInfo) -> list[Write]:
    """Return the writes that undo a commit, back to its first parent. A rename is a deletion and an addition."""
    if not commit.parents:
        raise RefusedError(f"{commit.id[:10]} is the repository's first commit")
    touched = await _touched(tip.at(commit.parents[0]), tip.at(commit.id), "")
    for file in touched:
        require_editable(file.path)
    present = [await tip.entry(file.path) for file in touched]  # in turn, since they share their folders
    writes = await in_parallel(_undo(tip, commit, file, now) for file, now in zip(touched, present, strict=True))
    if not any(writes):
        raise RefusedError(f"{commit.id[:10]} has nothing left to revert")
    return [write for write in writes if write]


async def _touched(before: Files, after: Files, folder: str) -> list[_Touched]:
    old, new = await in_parallel([before.listing(folder), after.listing(folder)])
    touched = []
    for name in sorted(name for name in old | new if old.get(name) != new.get(name)):
        path, sides = join(folder, name), [old.get(name), new.get(name)]
        folders = [side.mode == Mode.FOLDER for side in sides if side]
        touched += await _touched(before, after, path) if all(folders) else [_Touched(path, *sides)]
        if len(touched) > MOST_FILES:
            raise RefusedError(f"{after.commit[:10]} changed more than {MOST_FILES} files")
    return touched


async def _undo(tip: Files, commit: CommitInfo, file: _Touched, now: TreeEntry | None) -> Write | None:
    """Return the write that undoes the commit in one file, or None if that has been done."""
    path, before, after = file

    async def read(entry: TreeEntry | None) -> bytes | None:
        return await tip.content(path, entry) if entry else None

    def conflict(why: str) -> RefusedError:
        return RefusedError(f"the revert of {commit.id[:10]} no longer applies: {why}; it must be made by hand")

    if now == before:
        return None
    if now is None:
        for folder in map(str, PurePosixPath(path).parents[:-1]):
            if (entry := await tip.entry(folder)) and entry.mode != Mode.FOLDER:
                raise conflict(f"{folder} is no longer a folder")
    if now == after:
        return Write(path, now, await read(now), await read(before), before.mode if before else Mode.FILE)
    if now is None:
        raise conflict(f"{path} has since been deleted or moved")
    if before is None:
        raise conflict(f"{path}, which it added, has since been changed")
    if after is None:
        raise conflict(f"{path}, which it deleted, has since been added again")
    common, current, original = [await tip.content(path, entry) for entry in (after, now, before)]
    if max(text.count(b"\n") for text in (common, current, original)) > MOST_MERGED_LINES:
        raise conflict(f"{path} has since been changed, and is over {MOST_MERGED_LINES:,} lines long")
    result = await asyncio.to_thread(merge, common, current, original)
    if result is None:
        raise conflict(f"a later commit changed the same lines of {path}, or those next to them")
    mode = before.mode if before.mode != after.mode else now.mode
    return Write(path, now, current, result, mode) if (result, mode) != (current, now.mode) else None


def merge(common: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Merge two edits of a text line by line. Return None if they differ where they overlap or touch."""
    if b"\0" in common + ours + theirs:
        return None
    lines = common.splitlines(keepends=True)
    merged: list[bytes] = []
    position = -1
    for hunk in sorted(_hunks(lines, ours) | _hunks(lines, theirs)):
        if hunk.start <= position:
            return None
        merged += [*lines[max(position, 0) : hunk.start], *hunk.lines]
        position = hunk.end
    return b"".join([*merged, *lines[max(position, 0) :]])


def _hunks(common: Sequence[bytes], edited: bytes) -> set[_Hunk]:
    lines = edited.splitlines(keepends=True)
    steps = SequenceMatcher(None, common, lines).get_opcodes()
    return {_Hunk(start, end, tuple(lines[first:last])) for kind, start, end, first, last in steps if kind != "equal"}
