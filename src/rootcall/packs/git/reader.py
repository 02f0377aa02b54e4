"""What every kind of repository can be asked, and which refs and paths may be asked for."""

import re
from collections.abc import Iterator
from typing import Protocol

from rootcall.plugin import BackendError, InputError
from rootcall.sdk.diffs import FileDiff, Revision
from rootcall.sdk.text import shortened

MOST_PATHS = 20_000
LARGEST_FILE = 2**19  # bytes of a file, or of one file's diff
LARGEST_DIFF = 8 * 2**20  # bytes of one commit's diff

_REF = re.compile(r"(?!.*(?:\.\.|//))\w[\w./+@-]{0,200}", re.ASCII)
_ID_IN_VERSION = re.compile(r"(?:^|[-_+.])g?([0-9a-f]{7,40})(?=$|[-_+.])")


class TooLargeError(BackendError):
    """A diff or a file is past its limit. The rest of the range can still be read."""


class Repository(Protocol):
    """A repository that can be read. Every commit passed in is a whole id that `resolve` or `log` returned."""

    name: str
    """Its URL if that is known, or else the path of its clone."""
    folder: str

    async def resolve(self, ref: str) -> str | None:
        """Return the id of the commit that a ref names, or None if there is none."""

    def why_missing(self) -> str:
        """Return what to do about a commit that `resolve` did not find."""

    async def log(self, head: str, base: str | None, most: int) -> list[Revision]:
        """Return, newest first and without their diffs, the commits that `head` has and `base` has not."""

    async def diff(self, revision: Revision) -> list[FileDiff]:
        """Return what a commit changed from its first parent."""

    async def paths(self, commit: str) -> list[str]:
        """Return the path of each file."""

    async def file(self, commit: str, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""


def is_ref(text: str) -> bool:
    """Whether text is a plain name: not an option, a range, or anything else that Git would evaluate."""
    return bool(_REF.fullmatch(text))


def checked_path(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or not path.isprintable():
        raise InputError(f"{shortened(path, 80)!r} is not the path of a file in a repository")
    return "/".join(parts)


def refs_of(component: str, commit: str | None, version: str | None) -> Iterator[str]:
    """Return the refs that a release may go by, the surest first.

    A version with no digit, such as `latest` or `main`, has moved since, and names nothing."""
    names = [commit] if commit else []
    tag = (version or "").partition("@sha256:")[0].rpartition(":")[2]
    if re.search(r"\d", tag):
        bare = tag.removeprefix("v")
        names += [tag, f"v{bare}", bare, *_ID_IN_VERSION.findall(tag)]
        names += [f"{component}{joint}{bare}" for joint in ("-v", "/v", "-", "@")]
    return filter(is_ref, dict.fromkeys(names))
