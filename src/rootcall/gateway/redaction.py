"""Takes secrets out of everything before it is stored, shown or sent to a model.

A secret becomes `[redacted:HASH]`. The hash is keyed, so it gives nothing away, yet a secret that
changed shows as changed.
"""

import hmac
import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus

from pydantic import field_validator

from rootcall.core.errors import BackendError
from rootcall.core.evidence import Data
from rootcall.core.records import LogLine, Logs, Spans
from rootcall.core.series import SeriesTable
from rootcall.core.signal import Signal
from rootcall.core.values import Strict

MAX_DEPTH = 64  # no API nests deeper, and recursion has to stop somewhere
SHORTEST_KNOWN = 6  # characters; replacing a shorter credential everywhere would mangle ordinary words

_MARK = "[redacted:"
_PLACEHOLDER = re.compile(r"(\[redacted:[0-9a-f]{8}\])")
_PASSWORD = r"passw(?:or)?d|passphrase|pwd|[_.-]pass"
_KEY_KINDS = "api|access|secret|private|auth|license|signing|encryption|account|app|routing"
_NAMES = rf"{_PASSWORD}|secret|token|(?:{_KEY_KINDS})[_. -]?key|credentials?|session[_-]?id|signature|[?&]sig"
_SECRET_NAME = re.compile(rf"(?:{_NAMES}|authorization|cookie)$", re.IGNORECASE)
_NOT_A_VALUE = frozenset(("yes", "no", "true", "false", "null", "none", "nil", "<nil>", "***"))
_QUOTED = r"""\\"(?P<escaped>[^"]{1,4096}?)\\"|"(?P<double>(?:[^"\\\n]|\\.){1,4096})"|'(?P<single>[^'\n]{1,4096})'"""
_BARE = r"""(?P<bare>[^\s"'&,;<>)}\\]+)"""

# Each rule is a few words, one of which must occur for the pattern to be worth running, and the pattern.
# The secret is the named group that matched or, if there is none, the whole match.
_RULES = tuple(
    (tuple(hints.split()), re.compile(pattern))
    for hints, pattern in (
        ("-----begin", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"),
        ("@", r"://(?:[^\s/:@]{0,256}:(?P<password>[^\s/\"']{1,512})|(?P<token>[\w-]{16,512}))@"),
        ("@tcp(", r":(?P<password>[^\s:@]{1,256})@tcp\("),
        ("authorization", r"""(?i)authorization\\?["']?\s*[=:]\s*\\?["']?(?:[a-z]+ )?(?P<value>[\w.~+/=-]{8,})"""),
        ("bearer", r"(?i)\bbearer(?: +|%20)(?P<value>(?![a-z]{1,15}\b(?![.~+/=-]\w))[\w.~+/=-]{6,})"),
        ("cookie", r"(?i)\bcookie: *(?P<value>[^\s=]{1,256}=[^\r\n\"']+)"),
        ("eyj", r"\beyJ[\w-]{6,2048}\.[\w-]{6,}\.[\w-]*"),
        ("akia asia", r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
        ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\b(?:gh[pousr]|github_pat)_\w{20,}"),
        ("xox xapp-", r"\b(?:xox[abeprs]|xapp)-[\w-]{10,}"),
        ("sk- _live_ _test_", r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_)[\w-]{16,}"),
        ("aiza glpat- glsa_ npm_ hvs.", r"\b(?:AIza|glpat-|glsa_|hvs\.)[\w-]{20,}|\bnpm_[A-Za-z0-9]{36}"),
        ("hooks.slack.com", r"hooks\.slack\.com/\w+/(?P<value>[\w/]+)"),
        ("--", rf"(?i)--[\w-]{{0,40}}(?:password|token|api-key) +(?!-)(?:{_QUOTED}|{_BARE})"),
        ("%3d", rf"(?i)(?:{_NAMES})%3D(?!%3D|~)(?:%22)?(?P<value>(?:(?!%22|%26|%2C)[\w%.~-])+)"),
        (
            "pass pwd secret token key credential session sig",
            # A colon with no space after it is part of a name, as in a recording rule, unless it follows a password.
            rf"""(?i)(?:(?:{_PASSWORD}):(?![:\s])|(?:{_PASSWORD})\\?["']?\s*(?:=>?(?![=~])|:(?!:))\s*"""
            rf"""|(?:{_NAMES})(?:\\?["']\s*:\s*|\\?["']?\s*=>?(?![=~])\s*|: +(?![a-z]{{1,12}}(?:[\s,.;:]|$))))"""
            rf"(?:{_QUOTED}|{_BARE})",
        ),
    )
)


class RedactionSettings(Strict):
    enabled: bool = True
    patterns: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns


class Redactor:
    def __init__(self, key: bytes, settings: RedactionSettings, known: Iterable[str] = ()) -> None:
        """`known` lists rootcall's own credentials, which are removed even with redaction off."""
        self._key, self._enabled = key, settings.enabled
        self.version = hmac.digest(key, repr(settings).encode(), "sha256").hex()[:8]  # changes with the rules
        self._known = sorted({secret for secret in known if len(secret) >= SHORTEST_KNOWN}, key=len, reverse=True)
        self._labels = frozenset(label.lower() for label in settings.labels)
        self._patterns = [re.compile(pattern) for pattern in settings.patterns]
        if settings.labels:
            names = "|".join(map(re.escape, settings.labels))
            self._patterns.append(re.compile(rf"""(?i)\b(?:{names})\\?["']?(?:=|: ?)(?:{_QUOTED}|{_BARE})"""))
        self._labelled = lru_cache(maxsize=2**16)(self._value_of)

    def text(self, text: str) -> str:
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # a lone surrogate cannot be stored or sent
        text = text.replace("\0", "")
        for secret in self._known:
            if secret in text:
                text = text.replace(secret, self._placeholder(secret))
        if not self._enabled:
            return text
        lowered = text.lower()
        for hints, pattern in _RULES:
            for hint in hints:
                if hint in lowered:
                    text = pattern.sub(self._replace, text)
                    break
        for pattern in self._patterns:
            pieces = _PLACEHOLDER.split(text)
            pieces[::2] = (pattern.sub(self._replace, piece) for piece in pieces[::2])
            text = "".join(pieces)
        return text

    def link(self, url: str | None) -> str | None:
        """None if it holds a secret, which percent-encoding would hide from the patterns."""
        plain = unquote_plus(url or "")
        return url if self.text(plain) == plain else None

    def data(self, data: Data) -> Data:
        if isinstance(data, SeriesTable):
            return SeriesTable(data.times, [self.labels(labels) for labels in data.labels], data.values)
        if isinstance(data, Logs):
            return Logs([self._log_line(row) for row in data.rows])
        if isinstance(data, Spans):
            clean = self._labelled
            return Spans(
                [row._replace(service=clean("", row.service), operation=clean("", row.operation)) for row in data.rows]
            )
        return self._json(data, 0)

    def _log_line(self, row: LogLine) -> LogLine:
        service, level, pod, container = (
            name and self._labelled("", name) for name in (row.service, row.level, row.pod, row.container)
        )
        return LogLine(
            row.time, service, self.text(row.message), row.trace_id, row.span_id, level, pod, container, row.previous
        )

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {name: self._labelled(name, value) for name, value in labels.items()}

    def signal(self, signal: Signal) -> Signal:
        """Also removes a secret label's value from the texts that a template copied it into."""
        sets = (signal.labels, signal.annotations, *signal.members)
        secrets = {value for labels in sets for name, value in labels.items() if self._is_secret(name)}
        wider = Redactor(self._key, RedactionSettings(enabled=False), secrets)
        fixed = signal.model_dump(include={"kind", "time", "start", "end", "count"})
        fixed["url"] = wider.link(self.link(signal.url))
        return Signal.model_validate(wider.data(self.data(signal.model_dump(exclude=set(fixed)))) | fixed)

    def _json(self, value: Any, depth: int) -> Any:
        """Also makes JSON of whatever a tool returned."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if value is None or isinstance(value, int):
            return value
        if depth > MAX_DEPTH:
            raise BackendError(f"the result nests more than {MAX_DEPTH} levels deep")
        if isinstance(value, Mapping):
            return {self._labelled("", str(key)): self._field(value, key, depth) for key in value}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._json(item, depth + 1) for item in value]
        from pydantic_core import to_jsonable_python

        return self._json(to_jsonable_python(value, fallback=str), depth + 1)

    def _field(self, record: Mapping[Any, Any], key: Any, depth: int) -> Any:
        value = record[key]
        # In `{"name": "DB_PASSWORD", "value": …}` it is the neighbour that says what the value is.
        name = str(record.get("name", "") if key == "value" else key)
        if type(value) in (str, int) and self._is_secret(name):
            return self._value_of(name, str(value))
        if isinstance(value, list) and self._is_secret(name) and all(isinstance(item, str) for item in value):
            return [self._value_of(name, item) for item in value]
        return self._json(value, depth + 1)

    def _is_secret(self, name: str) -> bool:
        return self._enabled and (name.lower() in self._labels or _is_secret_name(name))

    def _value_of(self, name: str, value: str) -> str:
        hidden = self._is_secret(name) and value and value.lower() not in _NOT_A_VALUE
        return self._placeholder(value) if hidden and not _PLACEHOLDER.fullmatch(value) else self.text(value)

    def _replace(self, match: re.Match[str]) -> str:
        group = match.lastindex or 0
        secret = match[group] or ""
        done = secret.startswith(_MARK) or match.string.endswith(_MARK, 0, match.start(group))
        if not secret or done or secret.lower() in _NOT_A_VALUE:
            return match[0]
        first, last = (position - match.start() for position in match.span(group))
        return match[0][:first] + self._placeholder(secret) + match[0][last:]

    def _placeholder(self, secret: str) -> str:
        return f"{_MARK}{hmac.digest(self._key, secret.encode(errors='replace'), 'sha256').hex()[:8]}]"


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
