"""The diff that an approver sees of the files that a plan would change."""

from collections.abc import Callable, Iterable
from difflib import unified_diff

from rootcall.core.access import RefusedError
from rootcall.core.remedy import FileEdit

MOST_LINES = 2000  # nobody reviews more in an incident, and part of a diff would mislead
MOST_CHARACTERS = 200_000


def redacted_diff(files: Iterable[FileEdit], redact: Callable[[str], str]) -> str | None:
    """Return a unified diff. Files are redacted whole first, since a hunk may hold only a part of a secret."""
    lines: list[str] = []
    for file in files:
        path, texts = redact(file.path), (file.before, file.after)
        names = ["/dev/null" if text is None else f"{side}/{path}" for side, text in zip("ab", texts, strict=True)]
        before, after = (redact(text or "").splitlines() for text in texts)
        hunks = list(unified_diff(before, after, lineterm=""))[2:]
        lines += [f"--- {names[0]}", f"+++ {names[1]}", *(hunks or ["(No visible line differs.)"])]
    diff = "\n".join(lines)
    if len(lines) > MOST_LINES or len(diff) > MOST_CHARACTERS:
        raise RefusedError(
            f"its diff is too long to review: over {MOST_LINES:,} lines or {MOST_CHARACTERS:,} characters"
        )
    return diff or None
