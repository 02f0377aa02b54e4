"""A report as one page that needs nothing else: no script, no font, no request."""

import json
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, StrictUndefined

from rootcall.core.diagnosis import Fact, cited_facts
from rootcall.core.report import Chart, Report
from rootcall.core.times import clock
from rootcall.core.units import quantity
from rootcall.render import wording

WIDTH, HEIGHT = 600, 80


@dataclass(frozen=True)
class Drawing:
    title: str
    line: str
    area: str
    onset: float | None
    low: str
    high: str
    start: str
    end: str


def drawing(chart: Chart, onset: float | None) -> Drawing:
    low, high = wording.bounds(chart.values)
    pitch = WIDTH / max(len(chart.values) - 1, 1)
    line, area = [], []
    for present, group in groupby(enumerate(chart.values), key=lambda pair: pair[1] is not None):
        points = [
            (at * pitch, HEIGHT - 2 - (HEIGHT - 4) * (value - low) / (high - low))
            for at, value in group
            if value is not None
        ]
        if present:
            path = " L".join(f"{x:.1f} {y:.1f}" for x, y in points)
            line.append(f"M{path} h0.1")
            area.append(f"M{points[0][0]:.1f} {HEIGHT} L{path} V{HEIGHT} Z")
    inside = onset is not None and chart.start < onset <= chart.end
    return Drawing(
        title=chart.title,
        line=" ".join(line),
        area=" ".join(area),
        onset=round(WIDTH * (onset - chart.start) / (chart.end - chart.start), 1) if inside and onset else None,
        low=quantity(low, chart.unit),
        high=quantity(high, chart.unit),
        start=clock(chart.start),
        end=clock(chart.end),
    )


def drawn(report: Report, fact: Fact, since: float | None = None) -> Drawing | None:
    """Return the fact's chart, if it has one. `since` marks a fault's own start in place of the report's onset."""
    chart = wording.chart_of(fact, report)
    return drawing(chart, since or report.onset) if chart else None


def html(report: Report) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    cited = {citation.evidence for fact in cited_facts(report.diagnosis) for citation in fact.citations}
    page = template.render(
        report=report,
        wording=wording,
        drawn=partial(drawn, report),
        reads=[read for read in report.evidence if read.id in cited],
        suspects=[suspect for suspect in report.suspects[:5] if suspect.score >= 0.05],
        clock=clock,
        result=None if report.result is None else json.dumps(report.result, indent=2),
        width=WIDTH,
        height=HEIGHT,
    )
    return wording.printable(page)
