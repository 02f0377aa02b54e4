"""A report as HTML: one page that needs nothing else, and the templates that it shares with the server's pages."""

import json
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rootcall.core.diagnosis import Fact
from rootcall.core.report import Report, facts_in
from rootcall.core.times import exact_iso, iso
from rootcall.core.units import plural, shortened
from rootcall.render import charts, maps, markup, timeline, wording

MOST_CHARTS = 40  # on one page; the facts after these have their charts with their evidence


def environment(loaders: Iterable[BaseLoader] = ()) -> Environment:
    """Return an environment with the templates that tell a report's story, and all that they call."""
    templates = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("rootcall.render")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"wording": wording, "maps": maps, "drawn": drawn}
    for function in (exact_iso, iso, plural, shortened, markup.local, markup.in_utc, markup.prose, markup.citation):
        templates.filters[function.__name__] = function
    templates.tests["weblink"] = lambda url: bool(url) and url.startswith(("http://", "https://"))
    return templates


def style_sheet() -> bytes:
    return files(__package__).joinpath("story.css").read_bytes()


def drawn(report: Report, fact: Fact, since: float | None = None) -> charts.Drawing | None:
    """Return the fact's chart, if it has one. It marks the fact's time, or else `since`, or else the onset."""
    chart = wording.chart_of(fact, report)
    shown = chart and chart in report.charts[:MOST_CHARTS]
    since = wording.time_of(fact, report) or since
    return charts.drawing(chart, since or report.onset, report.changes) if chart and shown else None


def html(report: Report) -> str:
    """Return the report as a page with no script, font or request. Its times are in UTC."""
    cited = {citation.evidence for fact in facts_in(report) for citation in fact.citations}
    reads = {read.id: read for read in report.evidence if read.id in cited}
    page = (
        _own()
        .get_template("report.html")
        .render(
            report=report,
            link=lambda key, _: f"#{key}" if key in reads else None,
            entries=timeline.entries(report),
            style=Markup(style_sheet().decode()),
            reads=reads.values(),
            suspects=[suspect for suspect in report.suspects[:5] if suspect.score >= 0.05],
            result=None if report.result is None else json.dumps(report.result, indent=2),
        )
    )
    return wording.printable(page)


@cache
def _own() -> Environment:
    return environment()
