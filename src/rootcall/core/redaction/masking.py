"""Replaces the secrets in a text, in a run of lines, or in JSON with placeholders."""

import hmac
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rootcall.core.errors import BackendError
from rootcall.core.redaction.names import NAMES_SOMETHING, Kind, is_secret, kind_of, reads_as_words
from rootcall.core.redaction.pairs import Place, value_at
from rootcall.core.redaction.search import may_hold_secret, secrets_in
from rootcall.core.regex import regex

MAX_DEPTH = 64  # no API nests deeper, and recursion has to stop somewhere
SHORTEST_KNOWN = 6  # characters; replacing a shorter credential everywhere would mangle ordinary words
LONGEST_SECRET = 120  # lines; a private key of 8,192 bits has 100

_PLACEHOLDER = regex(r"(\[redacted:[0-9a-f]{8}\])")
_ALREADY = regex(r"(?:\[redacted:[0-9a-f]{8}\]\s*)*(?:\[?redacted(?::[0-9a-f]{0,8})?\]?|\[[a-z]{0,7})?…?")
_LAST_WORD_LEADS_ON = regex(r"""(?:.*:|[|>][+-]?|"?--[\w-]+"?,?|name="[^"]*"|"?Secret"?,?)""")
_HALF_OF_ENTRY = regex(r"""(?:[Nn]ame|Property)"?: "?[\w.-]+"?,?$|^[ -]*+"?value"?: """)
_NAMED_BY = {"value": ("name", "key"), "Value": ("Name", "Key"), "ParameterValue": ("ParameterKey",)}
_NAME = regex(r"[\w.-]+")


class Masker:
    def __init__(
        self,
        key: bytes,
        known: Iterable[str] = (),
        patterns: Iterable[str] = (),
        labels: Iterable[str] = (),
        *,
        enabled: bool = True,
    ) -> None:
        """`known` lists values that are removed even if it is not `enabled`."""
        self._key, self._enabled = key, enabled
        self._known = sorted({secret for secret in known if len(secret) >= SHORTEST_KNOWN}, key=len, reverse=True)
        self._labels = frozenset(label.lower() for label in labels if enabled)
        self._patterns = [re.compile(pattern) for pattern in patterns if enabled]
        names = "|".join(map(re.escape, self._labels))
        self._label = re.compile(rf"""(?i)\b(?:{names})\\?["']?(?:=|: ?)(?:\\(?="))?""") if names else None
        self.named = lru_cache(maxsize=2**16)(self._named)
        """Return a short value that recurs, such as a label's, redacted by its name and by its own text."""

    def text(self, text: str) -> str:
        text = self._without_known(text)
        if self._enabled and may_hold_secret(text):
            text = self._masked(text, secrets_in(text))
        return self._as_configured(text)

    def lines(self, lines: Iterable[str]) -> list[str]:
        """Redact successive lines from one writer, where a secret may start on one and go on in the next."""
        clean = list(map(self._without_known, lines))
        suspects = [number for number, line in enumerate(clean) if may_hold_secret(line)] if self._enabled else []
        runs: list[list[int]] = []
        for number in suspects:
            end = number + (LONGEST_SECRET if _may_continue(clean[number]) else 1)
            start = max(number - 1, 0) if "-----END" in clean[number] else number  # a key's last line is short
            if runs and start < runs[-1][1]:
                runs[-1][1] = max(runs[-1][1], end)
            else:
                runs.append([start, end])
        for start, end in runs:
            clean[start:end] = self._mask_together(clean[start:end])
        return list(map(self._as_configured, clean)) if self._patterns or self._label else clean

    def are_harmless(self, texts: Iterable[str]) -> bool:
        """Return whether `text` surely changes none of these. It tests them as one, which is quicker for many."""
        joined = "\n".join(texts)
        return not (self._patterns or self._label or self._without_known(joined) != joined or may_hold_secret(joined))

    def data(self, data: Any) -> Any:
        """Convert any value to JSON values, and redact them."""
        return self._json(data, 0)

    def _json(self, value: Any, depth: int, kind: Kind | None = None) -> Any:
        """Redact one value. `kind` is what its field's name says about it."""
        if isinstance(value, str):
            return self._placeholder(value) if kind and is_secret(kind, value) else self.text(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if value is None or isinstance(value, int):
            hidden = kind in (Kind.PASSWORD, Kind.TOKEN) and is_secret(kind, str(value))
            return self._placeholder(str(value)) if hidden else value
        if depth > MAX_DEPTH:
            raise BackendError(f"the result nests more than {MAX_DEPTH} levels deep")
        if isinstance(value, Mapping):
            return self._record(value, depth + 1, kind)
        if isinstance(value, list | tuple | set | frozenset):
            if kind is None and len(value) > 1 and all(isinstance(item, str) for item in value):
                return self._words(list(value))
            return [self._json(item, depth + 1, kind) for item in value]
        from pydantic_core import to_jsonable_python

        return self._json(to_jsonable_python(value, fallback=str), depth + 1, kind)

    def _record(self, record: Mapping[Any, Any], depth: int, outer: Kind | None) -> dict[str, Any]:
        clean = {}
        for key, value in record.items():
            name = str(key)
            kind = self.kind_of(name)
            if name in _NAMED_BY:  # in `{"name": "DB_PASSWORD", "value": …}`, the neighbour says what the value is
                kind = self.kind_of(str(next(filter(None, map(record.get, _NAMED_BY[name])), ""))) or outer
            elif outer and not kind and not NAMES_SOMETHING.search(name):
                kind = outer if name == "stringValue" else Kind.KEY
            if name in ("data", "stringData") and record.get("kind") == "Secret" and isinstance(value, Mapping):
                value = {field: self._json(text, depth, self.kind_of("password")) for field, text in value.items()}
            clean[self.named("", name)] = self._json(value, depth, kind)
        command, arguments = record.get("command"), record.get("args")
        if isinstance(command, list) and isinstance(arguments, list):  # a container's, which are run as one list
            words = self._json(command + arguments, depth)
            clean["command"], clean["args"] = words[: len(command)], words[len(command) :]
        return clean

    def _words(self, words: list[str]) -> list[str]:
        """Redact a list of texts, which may be a command's arguments, a file's lines, or a name and its value."""
        words = list(map(self._without_known, words))
        kind = self.kind_of(words[0]) if len(words) == 2 and _NAME.fullmatch(words[0]) else None
        if kind not in (None, Kind.SECRET) and not reads_as_words(words[1]) and not words[1].startswith("-"):
            words[1] = self._json(words[1], 0, kind)
        if self._enabled and any(map(may_hold_secret, words)):
            words = self._mask_together(words)
        return list(map(self._as_configured, words))

    def _mask_together(self, lines: Sequence[str]) -> list[str]:
        """Search the lines as one text, and mask each one's share of what is found."""
        if len(lines) == 1:
            return [self._masked(lines[0], secrets_in(lines[0]))]
        places, clean, start = secrets_in("\n".join(lines))[::-1], [], 0
        for line in lines:
            end, own = start + len(line), []
            while places and places[-1][0] < end:
                first, last = places.pop()
                indent = len(line) - len(line.lstrip()) if first <= start else 0
                own.append((max(first - start, indent), min(last, end) - start))
                if last > end + 1:
                    places.append((end + 1, last))
            clean.append(self._masked(line, own))
            start = end + 1
        return clean

    def kind_of(self, name: str) -> Kind | None:
        if not self._enabled:
            return None
        return Kind.PASSWORD if self._labels and name.lower() in self._labels else kind_of(name)

    def _named(self, name: str, value: str) -> str:
        kind = self.kind_of(name)
        return self._placeholder(value) if kind and is_secret(kind, value) else self.text(value)

    def _without_known(self, text: str) -> str:
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # a lone surrogate cannot be stored or sent
        text = text.replace("\0", "")
        for secret in self._known:
            if secret in text:
                text = text.replace(secret, self._placeholder(secret))
        return text

    def _as_configured(self, text: str) -> str:
        """Apply the user's own labels and patterns, which never see a placeholder."""
        if self._label:
            places, end = [], 0
            while label := self._label.search(text, end):
                start, end = value_at(text, label.end())
                if label[0].endswith("\\") and (close := text.find('\\"', start, end)) >= 0:
                    end = close
                places += [(start, end)] if is_secret(Kind.PASSWORD, text[start:end]) else []
            text = self._masked(text, places)
        for pattern in self._patterns:
            pieces = _PLACEHOLDER.split(text)
            pieces[::2] = (
                self._masked(piece, [match.span(match.lastindex or 0) for match in pattern.finditer(piece)])
                for piece in pieces[::2]
            )
            text = "".join(pieces)
        return text

    def _masked(self, text: str, places: Iterable[Place]) -> str:
        pieces: list[str] = []
        done = 0
        for start, end in places:
            if end > start and not text.endswith("[redacted:", 0, start):
                pieces += text[done:start], self._placeholder(text[start:end])
                done = end
        return "".join([*pieces, text[done:]]) if pieces else text

    def _placeholder(self, secret: str) -> str:
        """Return a secret's placeholder.

        An existing one, even cut short, is kept, so redacting twice changes nothing.
        """
        if _ALREADY.fullmatch(secret):
            return secret
        return f"[redacted:{hmac.digest(self._key, secret.encode(errors='replace'), 'sha256').hex()[:8]}]"


def _may_continue(line: str) -> bool:
    """Return whether a secret may still be to come on the lines after this one."""
    return bool(
        "-----BEGIN" in line or _LAST_WORD_LEADS_ON.fullmatch(line.rpartition(" ")[2]) or _HALF_OF_ENTRY.search(line)
    )
