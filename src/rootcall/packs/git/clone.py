"""Reads a local clone with the `git` program.

A clone's configuration can name programs and remotes. So only plumbing commands are run, with hooks, external diffs,
text conversion and every network protocol turned off.
"""

import asyncio
import contextlib
import os
from pathlib import Path

from rootcall.packs.git.patches import split_diff
from rootcall.packs.git.reader import LARGEST_DIFF, LARGEST_FILE, TooLargeError, is_ref
from rootcall.plugin import BackendError
from rootcall.sdk.diffs import FileDiff, Revision
from rootcall.sdk.text import last_lines

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "safe.directory=*")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would otherwise fetch what it lacks
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}


class Clone:
    def __init__(self, path: Path, git_dir: str, folder: str, origin: str, *, shallow: bool) -> None:
        self.name, self.folder, self.origin = str(path), folder, origin
        self.commit_url = ""
        """What a commit's id is appended to, to link to it."""
        self._path, self._git_dir, self._shallow = path, git_dir, shallow

    @classmethod
    async def open(cls, path: Path, folder: str = "") -> "Clone":
        """Find the repository that a path is in. A path below its top stands for that folder of it."""
        asked = ("--absolute-git-dir", "--is-shallow-repository", "--show-prefix")
        found = await _git(path, "rev-parse", *asked)
        git_dir, shallow, prefix = os.fsdecode(found or b"").split("\n")[:3]
        origin = await _git(path, "config", "--get", "remote.origin.url", may_fail=True) or b""
        folder = f"{prefix}{folder}".strip("/")
        return cls(path, git_dir, folder, origin.decode(errors="replace").strip(), shallow=shallow == "true")

    async def resolve(self, ref: str) -> str | None:
        if not is_ref(ref):
            return None
        asked = ("--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return (await self._run("rev-parse", *asked, may_fail=True) or b"").decode().strip() or None

    def why_missing(self) -> str:
        if self._shallow:
            return "the clone is shallow; run `git fetch --unshallow --tags` in it"
        return "run `git fetch --tags` in the clone, which rootcall never does"

    async def log(self, head: str, base: str | None, most: int) -> list[Revision]:
        shape = ("--topo-order", "--encoding=UTF-8", "--format=%x00%H%x00%P%x00%an%x00%cI%x00%s", f"--max-count={most}")
        printed = await self._run("rev-list", *shape, "--end-of-options", head, *([f"^{base}"] if base else []), "--")
        rows = (line.split("\0") for line in (printed or b"").decode(errors="replace").split("\n") if line[:1] == "\0")
        return [
            Revision(key, tuple(parents.split()), author, date, subject, self.commit_url and self.commit_url + key)
            for _, key, parents, author, date, subject in rows
        ]

    async def diff(self, revision: Revision) -> list[FileDiff]:
        shape = ("-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--root")
        printed = await self._run("diff-tree", *shape, "--end-of-options", *revision.parents[:1], revision.id, "--")
        return split_diff((printed or b"").decode(errors="replace"))

    async def paths(self, commit: str) -> list[str]:
        printed = await self._run("ls-tree", "-r", "-z", "--name-only", "--full-tree", "--end-of-options", commit)
        return (printed or b"").decode(errors="replace").split("\0")[:-1]

    async def file(self, commit: str, path: str) -> bytes | None:
        return await self._run("cat-file", "blob", f"{commit}:{path}", may_fail=True, most=LARGEST_FILE)

    async def _run(self, *arguments: str, may_fail: bool = False, most: int = LARGEST_DIFF) -> bytes | None:
        return await _git(Path(self._git_dir), f"--git-dir={self._git_dir}", *arguments, may_fail=may_fail, most=most)


async def _git(folder: Path, *arguments: str, may_fail: bool = False, most: int = LARGEST_DIFF) -> bytes | None:
    """Return exactly what Git printed. If it fails, return None or raise, as `may_fail` says."""
    settings = (part for setting in _SETTINGS for part in ("-c", setting))
    try:
        process = await asyncio.create_subprocess_exec(
            *("git", "--no-pager", "-C", str(folder), *settings, *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=_ENVIRONMENT | {"PATH": os.environ.get("PATH", os.defpath)},
        )
    except OSError as error:
        raise BackendError(f"cannot run git: {error.strerror}; install it, or give the repository's 'url'") from None
    assert process.stdout is not None and process.stderr is not None
    complaints, printed = asyncio.ensure_future(process.stderr.read()), bytearray()
    try:
        while chunk := await process.stdout.read(2**16):
            printed += chunk
            if len(printed) > most:
                raise TooLargeError(f"it is larger than {most // 1024} KiB")
        await process.wait()
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.stdout.read()
            await process.wait()
        said = last_lines((await complaints).decode(errors="replace"))
    if process.returncode and not may_fail:
        raise BackendError(f"git cannot read {folder}: {said.removeprefix('fatal: ')}")
    return None if process.returncode else bytes(printed)
