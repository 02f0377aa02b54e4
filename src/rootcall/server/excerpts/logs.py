"""A quoted log line, among the lines around it, with when others like it were written."""

import math
from collections import Counter
from collections.abc import Sequence

from rootcall.core.diagnosis import Figures
from rootcall.core.evidence import Evidence
from rootcall.core.records import LogLine
from rootcall.core.report import Chart
from rootcall.core.times import span
from rootcall.core.units import Unit
from rootcall.logs import Level, Record, records_of
from rootcall.render.charts import Drawing, drawing
from rootcall.server.excerpts.rows import GAP, Lines, Quoted, row

AROUND = 5  # records on each side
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

    def distance(time: float | None) -> tuple[bool, float]:
        """Prefer the first at or after the fact's time, which is given to the second."""
        gap = 0.0 if time is None or quoted.time is None else time - quoted.time
        return gap < 0, abs(gap)

    def stranger(line: LogLine) -> tuple[bool, bool]:
        return line.service not in quoted.words, line.service not in quoted.names

    chosen = min(holders, key=lambda line: (stranger(line), distance(line.time)))
    own = [line for line in lines if line.service == chosen.service]
    first = max(0, min(own.index(chosen) - MOST_PARSED // 2, len(own) - MOST_PARSED))
    records = records_of(own[first : first + MOST_PARSED])
    found = min(
        (record for record in records if quote in record.line.message), key=lambda r: distance(r.time), default=None
    )
    if found is None:
        return None
    stream = [record for record in records if _stream(record.line) == _stream(found.line)]
    at = stream.index(found)
    rows = [
        row(record.line.message, quote if record is found else None, _style(record), record.time)
        for record in stream[max(0, at - AROUND) : at + AROUND + 1]
    ]
    title = " · ".join(dict.fromkeys(filter(None, [chosen.service, *_stream(found.line)[:2]])))
    title += " · the run before this one" if found.line.previous else ""
    shown = [*([GAP] if at > AROUND else []), *rows, *([GAP] if at + AROUND + 1 < len(stream) else [])]
    times = [record.time for record in records if record.key == found.key and record.time is not None]
    if len(times) < FEWEST_CHARTED or len(own) > MOST_PARSED:
        return Lines(title, shown, timed=True)
    drawn = _frequency(times, [record.time for record in records if record.time is not None], quoted)
    return Lines(title, shown, timed=True, drawing=drawn, note=drawn.chart.title if drawn else "")


def _stream(line: LogLine) -> tuple[str, str, bool]:
    return line.pod, line.container, line.previous


def _style(record: Record) -> str:
    return "error" if record.level >= Level.ERROR else ""


def _frequency(times: Sequence[float], every: Sequence[float], quoted: Quoted) -> Drawing | None:
    """Chart how often the statement was logged, over the whole of its writer's log."""
    step = next((step for step in BUCKET_SECONDS if (max(every) - min(every)) / step <= BUCKETS), None)
    # The buckets are counted from the fact's time, so that none holds lines from both sides of it.
    origin = quoted.time or 0.0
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
        figures=Figures(since=quoted.time),
    )
    return drawing(chart, changes=quoted.report.changes, height=HEIGHT)
