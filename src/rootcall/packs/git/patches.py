"""Splits Git's output into files, and withholds the secrets that only their place in a file gives away.

Lines are redacted here, before marks and numbers are put in front of them. A hunk may lack the line that names a
secret, so more is withheld than redaction alone would find.
"""

import codecs
import re
from collections.abc import Iterable, Iterator

from rootcall.packs.git.reader import LARGEST_FILE
from rootcall.plugin import redacted
from rootcall.sdk.diffs import FileDiff, Omitted, parse_hunks

LONGEST_LINE = 2000  # characters. A longer line is left out whole, since half of a secret would not be recognised
WITHHELD = "[withheld]"

_KEY_FILE = re.compile(
    r"(?i)(?:\.(?:pem|key|p8|p12|pfx|jks|keystore|ppk|tfstate)|(?:^|/)(?:id_(?:rsa|dsa|ecdsa|ed25519)|\.netrc|\.pgpass"
    r"|\.htpasswd|[\w.-]*(?:password|token|secret)s?\.txt)|(?:^|/)secrets?/[\w-]+)$"
)
_SECRETS_FILE = re.compile(r"(?i)(?:secret|credential)[^/]*(?:/[^/]*)?\.(?:ya?ml|json|env|toml|ini|properties|tfvars)$")
_SECRET_KIND = re.compile(r"\s*(?:kind: *[\"']?Secret\b|stringData:)")
_NAME = r"[\w.-]{0,80}(?:passw(?:or)?d|passphrase|pwd|[_.-]pass|secret|token|[_.-]key|apikey|credentials?)"
_NAMES_A_SECRET = re.compile(rf"(?i)[\s-]*[\"'<]?(?:name|key)[\"']? ?[:=>] *[\"']?{_NAME}\b")
_OPENS_A_SECRET = re.compile(rf"(?i)\b{_NAME}[\"']?\s*[:=]\s*(?P<block>[|>][-+]?|\"\"\"|`)?[\s(\\]*$")
_VALUE = re.compile(r"(\s*[\"'<]?value[\"']? ?[:=>] *)\S.*")
_ANY_VALUE = re.compile(r"(\s*(?:export )?[\"']?(?!(?:kind|name|namespace|apiVersion|type):)[\w.-]+[\"']? *[:=] *)\S.*")
_LONE_VALUE = re.compile(r"(\s*)(?:[\"'].*[\"'][,;)+ ]*|(?!(?:return|raise|pass|break|continue)$)[^\s:(){}]+)")
_ENCODED = re.compile(r"([\s\"'+]*)(?=\S*\d)(?=\S*[A-Z])[A-Za-z0-9+/]{40,}={0,2}(?:\\n)?[\s\"',;+\\]*")


def split_diff(text: str) -> list[FileDiff]:
    """Return the files in the output of `git diff`."""
    files = []
    for part in re.split(r"(?m)^diff --git ", text)[1:]:
        head, marker, body = part.partition("\n@@ ")
        first, *others = head.split("\n")
        named = dict(re.findall(r"(?m)^(rename from|rename to|---|\+\+\+) (.*?)\t?$", "\n".join(others)))
        # With no rename the two names are the same, so the second is half of the line, whatever spaces it has.
        path = _unquoted(named["rename to"]) if "rename to" in named else _unquoted(first[len(first) // 2 + 1 :])[2:]
        binary = any(line.startswith(("Binary files ", "GIT binary patch")) for line in others)
        files.append(
            file_diff(path, _unquoted(named.get("rename from", "")), marker + body, Omitted.BINARY if binary else "")
        )
    return files


def _unquoted(name: str) -> str:
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace") if name.startswith('"') else name


def file_diff(path: str, old_path: str | None, patch: str, omitted: str = "") -> FileDiff:
    """Return one file's diff, without what must not be kept."""
    if _KEY_FILE.search(path) or _KEY_FILE.search(old_path or ""):
        omitted = Omitted.KEY
    elif len(patch) > LARGEST_FILE:
        omitted = Omitted.TOO_LARGE
    hunks = [] if omitted else parse_hunks(patch.split("\n"))
    for hunk in hunks:
        heading, *texts = withheld(path, [hunk.heading, *_redacted_sides(hunk.lines)])
        # Git cuts a heading short, so a value in it may be half of a secret.
        hunk.heading = re.split(r"[\"'=]|: |://", heading)[0].strip()
        hunk.lines = [line[0] + text for line, text in zip(hunk.lines, texts, strict=True)]
    return FileDiff(path, old_path or path, hunks, omitted)


def _redacted_sides(lines: list[str]) -> list[str]:
    """Return a hunk's lines without their marks. The old file's and the new one's are each redacted as one text."""
    texts = [line[1:] for line in lines]
    for other in "+-":
        side = [number for number, line in enumerate(lines) if line[0] != other]
        for number, text in zip(side, redacted([lines[number][1:] for number in side]), strict=True):
            if text != lines[number][1:]:
                texts[number] = text
    return texts


def file_lines(path: str, content: bytes) -> list[str]:
    """Return a file's lines, without what must not be kept."""
    if _KEY_FILE.search(path) or b"\0" in content:
        return ["(binary)" if b"\0" in content else WITHHELD]
    lines = content.decode("utf-8-sig", errors="replace").removesuffix("\n").split("\n")
    return list(withheld(path, redacted([line.rstrip("\r") for line in lines])))


def withheld(path: str, lines: list[str]) -> Iterator[str]:
    """Return as many lines as were given. In a diff, an old value and a new one both follow their name."""
    lines = [f"(a line of {len(line)} characters)" if len(line) > LONGEST_LINE else line for line in lines]
    is_manifest = path.endswith((".yaml", ".yml"))
    all_secret = _SECRETS_FILE.search(path) or (is_manifest and _in_a_secret(lines))
    in_key, named, opened, block_indent = False, False, False, None
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if block_indent is not None and line.strip() and indent <= block_indent:
            block_indent = None
        if "PRIVATE KEY" in line and "-----" in line:
            in_key = "-----END" not in line
            yield line
        elif in_key and re.fullmatch(r"[\s\"'+]*[\w+/=:,\\ -]*[\s\"',;+\\]*", line) and len(line.split()) < 4:
            yield WITHHELD
        elif block_indent is not None:
            yield line[:indent] + WITHHELD
        elif match := (
            (named and _VALUE.fullmatch(line))
            or (opened and _LONE_VALUE.fullmatch(line))
            or (all_secret and (_ANY_VALUE.fullmatch(line) or _LONE_VALUE.fullmatch(line)))
            or _ENCODED.fullmatch(line)
        ):
            yield match[1] + WITHHELD
            block_indent = indent if re.search(r": *[|>][-+]?$", line) else None
        else:
            opening = _OPENS_A_SECRET.search(line) if line.rstrip()[-1:] in ':=|>-+"`(\\' else None
            named, opened = bool(_NAMES_A_SECRET.match(line)), bool(opening)
            block_indent = indent if opening and opening["block"] and is_manifest else None
            yield line


def _in_a_secret(lines: Iterable[str]) -> bool:
    return any(map(_SECRET_KIND.match, lines))
