"""Takes secrets out of results, signals and links before they are stored, shown or sent to a model."""

import hmac
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from urllib.parse import unquote_plus

from pydantic import field_validator

from rootcall.core.evidence import Data
from rootcall.core.records import LogLine, Logs, Spans
from rootcall.core.redaction.masking import Masker
from rootcall.core.redaction.names import is_secret
from rootcall.core.series import SeriesTable, blocks
from rootcall.core.signal import Signal
from rootcall.core.values import Strict

RULES_VERSION = 2  # raise it when the rules find more, so that runbooks are indexed again


class RedactionSettings(Strict):
    enabled: bool = True
    """Whether to mask secrets. rootcall's own credentials are masked even when this is false."""
    patterns: tuple[str, ...] = ()
    """Regular expressions for more text to mask. If one has a group, only the group is masked."""
    labels: tuple[str, ...] = ()
    """The names of more labels and fields whose values are masked, such as `email`."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns


class Redactor(Masker):
    def __init__(self, key: bytes, settings: RedactionSettings, known: Iterable[str] = ()) -> None:
        """`known` lists rootcall's own credentials, which are removed even with redaction off."""
        super().__init__(key, known, settings.patterns, settings.labels, enabled=settings.enabled)
        self.version = hmac.digest(key, f"{RULES_VERSION}{settings!r}".encode(), "sha256").hex()[:8]

    def link(self, url: str | None) -> str | None:
        """Return the URL, or None if it holds a secret, since a redacted link would lead nowhere."""
        plain = unquote_plus(url or "")
        return url if self.text(plain) == plain else None

    def data(self, data: Data) -> Data:
        if isinstance(data, SeriesTable):
            return SeriesTable(data.times, list(self._labels_of(data)), data.values)
        if isinstance(data, Logs):
            return self._logs(data)
        if isinstance(data, Spans):
            clean = self.named
            return Spans(
                [row._replace(service=clean("", row.service), operation=clean("", row.operation)) for row in data.rows]
            )
        return super().data(data)

    def _labels_of(self, table: SeriesTable) -> Iterator[dict[str, str]]:
        for rows in blocks(len(table)):
            block = table.labels[rows]
            names = set(chain.from_iterable(block))
            values = {value for labels in block for value in labels.values()}
            is_harmless = not any(map(self.kind_of, names)) and self.are_harmless(values)
            yield from map(dict, block) if is_harmless else map(self.labels, block)

    def _logs(self, logs: Logs) -> Logs:
        """Redact each writer's lines together, since other writers' lines may lie between those of one private key."""
        rows = list(logs.rows)
        writers = defaultdict(list)
        for number, row in enumerate(rows):
            writers[row.service, row.pod, row.container].append(number)
        for names, numbers in writers.items():
            service, pod, container = (name and self.named("", name) for name in names)
            for number, message in zip(numbers, self.lines(rows[number].message for number in numbers), strict=True):
                row = rows[number]
                level = row.level and self.named("", row.level)
                if (message, level, (service, pod, container)) != (row.message, row.level, names):
                    ids = row.trace_id, row.span_id
                    rows[number] = LogLine(row.time, service, message, *ids, level, pod, container, row.previous)
        return Logs(rows)

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        return {name: self.named(name, value) for name, value in labels.items()}

    def signal(self, signal: Signal) -> Signal:
        """Redact a signal. A secret label's value is also removed from the texts that a template copied it into."""
        groups = (signal.labels, signal.annotations, *signal.members, *signal.other_annotations)
        pairs = (pair for labels in groups for pair in labels.items())
        secrets = {value for name, value in pairs if (kind := self.kind_of(name)) and is_secret(kind, value)}
        wider = Redactor(self._key, RedactionSettings(enabled=False), secrets)
        fixed = signal.model_dump(include={"kind", "time", "start", "end", "count"})
        fixed["url"] = wider.link(self.link(signal.url))
        return Signal.model_validate(wider.data(self.data(signal.model_dump(exclude=set(fixed)))) | fixed)
