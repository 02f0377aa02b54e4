"""Reads log lines as programs write them: JSON, logfmt, syslog, access logs, a container runtime's, or plain text."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from rootcall.packs.files.access_lines import access_line
from rootcall.packs.files.dialects import with_usual_names
from rootcall.packs.files.journal import ended_service
from rootcall.plugin import LogLine
from rootcall.sdk.feeds.fields import FieldNames, first, flattened, line_of, plain_line
from rootcall.sdk.logs import Entry, signature_of
from rootcall.sdk.times import DAY, AmbiguousDateError, from_epoch, parse_time

TIME = (
    *("time", "@timestamp", "timestamp", "ts", "@t", "asctime", "datetime", "date", "__realtime_timestamp"),
    *("t.$date", "start_time", "startutc"),  # MongoDB, Envoy and Traefik
    *("time_iso8601", "time_local"),  # nginx
)

HEAD = 160  # characters; a time that comes later in a line is part of its message
LONGEST_ENTRY = 200  # lines of one stack trace

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_ZONE = r"(?P<zone>Z\b| ?[+-]\d\d:?\d\d\b|[+-]\d\d\b| UTC\b| GMT\b)?"
_STAMP = re.compile(
    rf"(?P<day>\b\d{{4}}[-/.]\d\d[-/.]\d\d|\b\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}"
    rf"|\b{_MONTH} \d\d?, \d{{4}}|\b\d\d[./]\d\d[./]\d{{4}})"
    rf"(?:[T:_]|  ?|, | - )(?P<clock>\d?{_CLOCK[2:]}(?: [AP]M\b)?){_ZONE}"
)
_CTIME = re.compile(rf"\[\w{{3}} (?P<day>{_MONTH} +\d\d?) (?P<clock>{_CLOCK}) (?P<year>\d{{4}})\] ?")
_SYSLOG = re.compile(rf"(?:<\d+>)?(?P<day>{_MONTH} +\d\d?) (?P<clock>{_CLOCK}) ")
_KLOG = re.compile(rf"[IWEF](?P<month>\d\d)(?P<day>\d\d) (?P<clock>{_CLOCK}) ")
_EPOCH = re.compile(r"\[?(1\d{9}(?:\.\d+|\d{3})?)\]?\s")
_TAG = re.compile(r"[\w.-]+ (?:(?P<old>[\w./-]+)(?:\[\d+\])?:|(?P<new>[\w./-]+) \S+ \S+ (?:-|\[.*?\])) ")
_RUNTIME = re.compile(r"std(?:out|err) [FP] ?")
_KUBELET = re.compile(r"\S{19}\.\d{7,9}(?:Z|[+-]\d\d:\d\d)")  # as `--timestamps` puts it before each line
_COMPOSE = re.compile(r"(?P<service>[\w.-]+?)(?:[-_]\d+)? +\| ")
_SERVICE = re.compile(r"""\b(?:service|app)="?([\w.-]+)""")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_JSON = json.JSONDecoder(strict=False)
_PRIORITIES = {"0": "fatal", "1": "fatal", "2": "fatal", "3": "error", "4": "warn"}


@dataclass(frozen=True)
class LineReader:
    service: str
    """For lines that name none."""
    written: float
    """When the file was last written, which gives the year to lines that have none."""
    zone: tzinfo | None = None
    """For times that have none. Without it, text is in this machine's time and JSON in UTC."""
    names: FieldNames = FieldNames()  # noqa: RUF009 - it is frozen
    tagged: bool = False
    """Whether this is a system log, where each line names its host and its program."""
    instance: str = ""
    """Which of a service's instances wrote the file, if it has several."""

    def entries(self, lines: Iterable[str]) -> Iterator[LogLine]:
        """Return whole entries. A line with no time continues the entry before it, as a stack trace does, or else
        takes that entry's time."""
        entry: Entry | None = None
        for text in lines:
            if not text or text.isspace():
                continue
            line = None if text[0] in " \t" and entry and "{" not in text[:HEAD] else self.line(text)
            if line is None and entry and (record := _object(text)):
                line = self.record(record, self.service, entry.first.time)
            elif line is None and entry and (not text.startswith("{") or text.rstrip().endswith("}")):
                text = self._cleaned(text)[1]
                if entry.takes(text, anything=entry.is_complaint() and not _stands_alone(text)):
                    del entry.parts[LONGEST_ENTRY // 2 : -LONGEST_ENTRY // 2]  # its ends say more than its middle
                    continue
                line = plain_line(entry.first.time, entry.first.service, text)._replace(pod=entry.first.pod)
            if line:
                if entry:
                    yield entry.line()
                entry = Entry(line if line.pod or not self.instance else line._replace(pod=self.instance))
        if entry:
            yield entry.line()

    def undated(self, text: str) -> LogLine:
        """Return a line of a log that has no times."""
        service, text = self._cleaned(text)
        record = _object(text)
        line = line_of(flattened(record), None, service, self.names) if record else plain_line(None, service, text)
        return line if line.pod else line._replace(pod=self.instance)

    def _cleaned(self, text: str) -> tuple[str, str]:
        """Return a line's service, and its text without colours or Compose's prefix."""
        text = (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ").rstrip().lstrip("\ufeff\0")
        if not text[:1].isdigit() and (prefix := _COMPOSE.match(text[:HEAD])) and not prefix[1].isupper():
            return prefix["service"], text[prefix.end() :]
        return self.service, text

    def line(self, text: str) -> LogLine | None:
        service, text = self._cleaned(text)
        try:
            if (record := _object(text)) is not None:
                return self.record(record, service)
            half_written = text.startswith('{"') and not text.endswith("}")  # other broken JSON is kept as text
            return None if text[:1].isspace() or half_written else self._text(text, service)
        except (ValueError, OverflowError, OSError):  # what looked like a time is none
            return None

    def record(self, record: dict[str, Any], service: str, time: float | None = None) -> LogLine | None:
        flat = flattened(record)
        if time is None:
            if not (stamp := first(flat, (self.names.time, *TIME))):
                return None
            time = self._json_time(stamp)
        if "stream" in flat and (inner := _object(first(flat, ["log"]))) is not None:  # Docker wraps each line
            flat = flattened(inner)
        flat.setdefault("level", _PRIORITIES.get(first(flat, ["priority"])))
        return line_of(with_usual_names(flat), time, service, self.names)

    def _json_time(self, stamp: str) -> float:
        if self.zone and (match := _STAMP.fullmatch(stamp)):
            return self._moment(match["day"], match["clock"], match["zone"])
        return parse_time(stamp)

    def _text(self, text: str, service: str) -> LogLine | None:
        tagged = self.tagged
        if match := _KLOG.match(text):
            time = self._undated(f"%d-{match['month']}-{match['day']}", match["clock"])
            return plain_line(time, service, text)
        if match := _SYSLOG.match(text):
            time, tagged = self._undated(f"{match['day']} %d", match["clock"]), True
        elif match := _CTIME.match(text):
            time = self._moment(f"{match['day']} {match['year']}", match["clock"], None)
        elif match := _EPOCH.match(text):
            time = from_epoch(float(match[1]))
        elif match := _STAMP.search(text, 0, HEAD):
            time = self._moment(match["day"], match["clock"], match["zone"])
        else:
            return None
        before, rest = text[: match.start()], text[match.end() :]
        if said := access_line(before, rest):
            return plain_line(time, service, said)
        if before.rstrip('"').endswith("="):  # logfmt, which triage opens for itself
            named = _SERVICE.search(text)
            return plain_line(time, named[1] if named else service, text)
        rest = rest.removeprefix("]").removeprefix(" ")
        if runtime := _RUNTIME.match(rest):
            rest = rest[runtime.end() :]
            inner = _object(rest)
            return plain_line(time, service, rest) if inner is None else self.record(inner, service, time)
        if not before and rest[:1].isspace() and _KUBELET.fullmatch(match[0]):
            return plain_line(time, service, rest)  # a stack trace's lines are known by their indentation
        if (tagged or before.startswith("<")) and (tag := _TAG.match(rest)):
            service, before, rest = (tag["old"] or tag["new"]).rpartition("/")[2], "", rest[tag.end() :]
            if ended := ended_service(service, rest):
                service, before = ended, f"{service}:"
        return plain_line(time, service, f"{before.rstrip('[ ')} {rest}".lstrip(" \t:|-"))

    def _undated(self, day: str, clock: str) -> float:
        """Parse a time that has no year, taking it from the file's date. `day` has a `%d` where the year goes."""
        year = datetime.fromtimestamp(self.written + DAY, UTC).year
        time = self._moment(day % year, clock, None)
        return time if time <= self.written + DAY else self._moment(day % (year - 1), clock, None)

    def _moment(self, day: str, clock: str, zone: str | None) -> float:
        whole, fraction, half = re.split(r"([.,]\d+|(?= )|$)", clock, maxsplit=1)
        return _second(f"{day} {whole}{half}", zone, self.zone, self.written) + float(f"0.{fraction[1:]}")


def _stands_alone(text: str) -> bool:
    """Whether a line with no time is an event of its own, even after an error."""
    return text.startswith("Traceback (") or ((found := signature_of(text)) is not None and found.name == "shutdown")


@lru_cache(maxsize=1024)
def _second(text: str, given: str | None, zone: tzinfo | None, written: float) -> float:
    try:
        time = parse_time(text + (given or ""))
    except AmbiguousDateError:
        # 03/04 is whichever day is nearer to when the file was written; the other is a month or more away.
        both = (parse_time(text + (given or ""), day_first=day_first) for day_first in (True, False))
        time = min(both, key=lambda moment: abs(moment - written))
    return time if given else datetime.fromtimestamp(time, UTC).replace(tzinfo=zone).timestamp()


def _object(text: str) -> dict[str, Any] | None:
    if not (text := text.strip().removesuffix(",")).startswith("{"):
        return None
    try:
        found: dict[str, Any] = _JSON.decode(text)
    except (ValueError, RecursionError):
        return None
    return found
