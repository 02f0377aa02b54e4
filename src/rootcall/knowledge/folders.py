"""A folder of Markdown files, or of skills, as a library."""

import asyncio
import operator
import os
import re
import stat
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, unquote

from rootcall.core.errors import BackendError, InputError
from rootcall.core.text import decoded, encoding_of
from rootcall.knowledge.settings import FolderEntry
from rootcall.plugin.library import Library, Page
from rootcall.sdk.files import read_file

ENDINGS = (".md", ".markdown", ".mdx")
LARGEST_FILE = 2**20  # bytes
MOST_FILES = 100_000  # of any kind; past this, the folder is not one of runbooks
_UNREAD = frozenset({"node_modules", "__MACOSX", "__pycache__", "site-packages", "lost+found"})
_NAMED_BY_FOLDER = frozenset({"skill", "readme", "index", "runbook"})


class Folder(Library):
    def __init__(self, entry: FolderEntry) -> None:
        self._root, self._url = Path(os.path.abspath(entry.path.expanduser())), entry.url  # noqa: PTH100 - keeps links
        self.name, self.address = self._root.name or str(self._root), f"{self._root} {entry.url or ''}"

    async def pages(self) -> Sequence[Page]:
        try:
            return await asyncio.to_thread(lambda: sorted(self._walk(), key=lambda page: page.key))
        except OSError as error:
            why = (error.strerror or str(error)).lower()
            raise BackendError(f"cannot read the folder {error.filename}: {why}; check knowledge.folders") from None

    async def read(self, page: Page) -> str | None:
        path = self._root / page.key
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise InputError("it is a link to a file outside the folder")
        data = read_file(path, LARGEST_FILE)
        if b"\0\0" in data and encoding_of(data) != "utf_16":
            raise InputError("it is not text")
        return decoded(data)

    async def locate(self, url: str) -> Page | None:
        """Return the file whose path ends most like the address, as when the folder is published or lives in Git."""
        wanted = _slugs(unquote(re.split(r"[?#]", url)[0]))
        shared = [(_alike(wanted, _slugs(f"{self.name}/{page.key}")), page) for page in await self.pages()]
        most = max((length for length, _ in shared), default=0)
        best = [page for length, page in shared if length == most]
        return best[0] if most and len(best) == 1 else None

    def _walk(self) -> Iterator[Page]:
        real, count = self._root.resolve(), 0
        waiting, seen = [(str(self._root), "")], {real}
        while waiting:
            folder, prefix = waiting.pop()
            for entry in sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name)):
                if (count := count + 1) > MOST_FILES:
                    raise BackendError(f"{self._root} holds more than {MOST_FILES:,} files; name a folder inside it")
                if entry.name.startswith(".") or entry.name in _UNREAD or not entry.name.isprintable():
                    continue
                if os.path.isdir(entry):  # noqa: PTH112 - the entry's own method raises on a link to itself
                    # Links inside the folder are followed, because a mounted ConfigMap is made of them.
                    if (target := Path(entry).resolve()) not in seen and target.is_relative_to(real):
                        seen.add(target)
                        waiting.append((entry.path, f"{prefix}{entry.name}/"))
                elif entry.name.lower().endswith(ENDINGS) and (version := _version(entry)):
                    key = prefix + entry.name
                    yield Page(key=key, version=version, url=self._url and f"{self._url.rstrip('/')}/{quote(key)}")


def name_of(key: str) -> str:
    """Return the topic that a file's path implies: `db/failover` for `db/failover/SKILL.md`."""
    path = Path(key).with_suffix("")
    return str(path.parent if path.name.lower() in _NAMED_BY_FOLDER else path)


def slug(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _slugs(path: str) -> list[str]:
    """Return a path's parts, last first, without case or punctuation."""
    parts = [slug(part) for part in re.sub(r"(?i)\.(md|markdown|mdx|html?)/*$", "", path).split("/") if slug(part)]
    return (parts[:-1] if parts and parts[-1] in _NAMED_BY_FOLDER else parts)[::-1]


def _alike(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(operator.eq, first, second))))


def _version(entry: os.DirEntry[str]) -> str | None:
    try:
        about = entry.stat()
    except OSError:  # a link to nothing
        return None
    return f"{about.st_size}:{about.st_mtime_ns}:{about.st_ctime_ns}" if stat.S_ISREG(about.st_mode) else None
