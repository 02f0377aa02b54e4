"""A quoted log line, among the lines around it, with when others like it were written."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from rootcall.core.diagnosis import Figures
from rootcall.core.evidence import Evidence
from rootcall.core.records import LogLine
from rootcall.core.report import Chart
from rootcall.core.times import span
from rootcall.core.units import Unit
from rootcall.logs import Level, Record, meaning_of, records_of
from rootcall.logs.records import SERVER_ERROR
from rootcall.render.charts import Drawing, drawing
from rootcall.server.excerpts.impact import Served, counted
from rootcall.server.excerpts.rows import GAP, Lines, Quoted, Row, Tally, row

AROUND = 5  # records on each side
MOST_LINES = 4  # of a record that is not the quoted one
MOST_PARSED = 20_000  # lines of one writer; in a longer log only those near the quote are
FEWEST_CHARTED = 3
BUCKETS = 60
BUCKET_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600, 24 * 3600)
HEIGHT = 56


def log_excerpt(evidence: Evidence, quote: str, quoted: Quoted) -> Lines | None:
    lines: Sequence[LogLine] = evidence.data.rows
    holders = [line for line in lines if quote in line.message]
    if not holders:
        return None

    def stranger(line: LogLine) -> tuple[bool, bool]:
        return line.service not in quoted.words, line.service not in quoted.names

    chosen = min(holders, key=lambda line: (stranger(line), _distance(line.time, quoted.time)))
    own = [line for line in lines if line.service == chosen.service]
    first = max(0, min(own.index(chosen) - MOST_PARSED // 2, len(own) - MOST_PARSED))
    records = records_of(own[first : first + MOST_PARSED])
    every = [record.time for record in records if record.time is not None]
    since, until = quoted.stretch(min(every), max(every)) if every else (None, None)
    holding = (record for record in records if quote in record.line.message)
    found = min(holding, key=lambda record: _distance(record.time, since), default=None)
    if found is None:
        return None
    stream = [record for record in records if _stream(record.line) == _stream(found.line)]
    at = stream.index(found)
    rows = [
        row(record.line.message, quote, _style(record), record.time) if record is found else _neighbour(record)
        for record in stream[max(0, at - AROUND) : at + AROUND + 1]
    ]
    title = " · ".join(dict.fromkeys(filter(None, [chosen.service, *_stream(found.line)[:2]])))
    title += " · the run before this one" if found.line.previous else ""
    shown = [*([GAP] if at > AROUND else []), *rows, *([GAP] if at + AROUND + 1 < len(stream) else [])]
    timed = any(line.time is not None for line in shown)
    if len(own) > MOST_PARSED:
        return Lines(title, shown, timed)
    if quoted.impact:
        tally = counted(quoted.impact, f"the log of {found.service}", _requests(records))
    else:
        tally = _tally(found, records, since, until)
    times = [record.time for record in records if record.key == found.key and record.time is not None]
    if len(times) < FEWEST_CHARTED:
        return Lines(title, shown, timed, tally=tally)
    drawn = _frequency(times, every, Figures(since=since, until=until), quoted)
    return Lines(title, shown, timed, drawn, drawn.chart.title if drawn else "", tally)


def _distance(time: float | None, since: float | None) -> tuple[bool, float]:
    """Prefer the first at or after the fact's time, which is given to the second."""
    gap = 0.0 if time is None or since is None else time - since
    return gap < 0, abs(gap)


def _requests(records: Sequence[Record]) -> Iterator[Served]:
    for record in records:
        if access := record.access:
            yield Served(record.time or 0.0, access.status >= SERVER_ERROR, access.seconds)


def _tally(found: Record, records: Sequence[Record], since: float | None, until: float | None) -> Tally:
    """Count the writer's records before the fact's time, from then, and after its end."""
    columns: list[tuple[str, float | None]] = [("In all", None)]
    edges: list[float] = []
    if since is not None:
        columns = [("Before", since), ("From", since), *([("After", until)] if until else [])]
        edges = [since, *([until + 1] if until else [])]  # a fact gives its times to the second
    rows = []
    for name, group in _groups(found, records):
        counts = Counter(bisect_right(edges, time) for time in _times(group, records))
        rows.append([name, *(str(counts[column]) for column in range(len(columns)))])
    earlier = len(columns) > 1 and rows[0][1] != "0"
    note = (
        "A fact leaves bursts that had ended out of what it counts as before."
        if earlier and found.level > Level.INFO
        else ""
    )
    return Tally(f"Counted in the log of {found.service}", columns, rows, note)


def _times(group: Collection[Record], records: Sequence[Record]) -> Iterator[float]:
    """Yield the time of each record in the group. One that has none takes that of the one before it."""
    latest = 0.0
    for record in records:
        latest = record.time or latest
        if record in group:
            yield latest


def _groups(found: Record, records: Sequence[Record]) -> Iterator[tuple[str, set[Record]]]:
    """Yield each set of records that a fact may have counted, the narrowest first."""
    pattern = {record for record in records if record.key == found.key}
    yield "Lines of this pattern", pattern
    if meaning := meaning_of(found):
        examples = {record.key: record for record in records}
        keys = {
            key for key, last in examples.items() if (own := meaning_of(last)) and own.signature is meaning.signature
        }
        if (alike := {record for record in records if record.key in keys}) > pattern:
            yield "Lines that mean the same", alike
    if found.access:
        requests = {record: record.access.status for record in records if record.access}
        yield "Requests answered 5xx", {record for record, status in requests.items() if status >= SERVER_ERROR}
        yield "All requests", set(requests)
    yield "Errors of any kind", {record for record in records if record.level >= Level.ERROR}
    yield "All lines", set(records)


def _stream(line: LogLine) -> tuple[str, str, bool]:
    return line.pod, line.container, line.previous


def _neighbour(record: Record) -> Row:
    """Return a record near the quoted one. A stack trace is cut to its first line and its innermost exception."""
    lines = record.line.message.splitlines()
    if len(lines) > MOST_LINES:
        lines = [lines[0], "  ⋯", *(line for _, line in record.exceptions[:1] if line not in lines[0])]
    return row("\n".join(lines), None, _style(record), record.time)


def _style(record: Record) -> str:
    return "error" if record.level >= Level.ERROR else ""


def _frequency(times: Sequence[float], every: Sequence[float], figures: Figures, quoted: Quoted) -> Drawing | None:
    """Chart how often the statement was logged, over the whole of its writer's log."""
    step = next((step for step in BUCKET_SECONDS if (max(every) - min(every)) / step <= BUCKETS), None)
    # The buckets are counted from the fact's time, so that none holds lines from both sides of it.
    origin = figures.since or 0.0
    if step is None or max(every) - min(every) < 2 * step:
        return None
    first, last = (math.floor((time - origin) / step) for time in (min(every), max(every)))
    counts = Counter(math.floor((time - origin) / step) for time in times)
    chart = Chart(
        evidence="",
        quote="",
        title=f"When it wrote lines of this pattern, counted every {span(step)}",
        unit=Unit.NONE,
        start=origin + (first + 0.5) * step,
        end=origin + (last + 0.5) * step,
        values=tuple(float(counts[bucket]) for bucket in range(first, last + 1)),
        figures=figures,
    )
    return drawing(chart, changes=quoted.report.changes, height=HEIGHT)
