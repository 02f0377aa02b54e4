"""Finds what a fact quotes in a piece of evidence, and cuts it out with enough around it to judge by."""

from collections.abc import Sequence

from rootcall.core.evidence import Evidence
from rootcall.core.records import Logs, Spans
from rootcall.core.series import SeriesTable
from rootcall.server.excerpts.logs import log_excerpt
from rootcall.server.excerpts.objects import object_excerpts
from rootcall.server.excerpts.rows import Lines, Quoted
from rootcall.server.excerpts.series import SeriesExcerpt, series_excerpt, series_overview
from rootcall.server.excerpts.text import text_excerpt
from rootcall.server.excerpts.traces import Waterfall, waterfall

__all__ = ["Excerpt", "Quoted", "excerpts_of", "series_overview"]

MOST_QUOTES = 6  # of one fact

Excerpt = Lines | SeriesExcerpt | Waterfall


def excerpts_of(evidence: Evidence, quoted: Quoted) -> Sequence[Excerpt]:
    """Return an excerpt for each of a fact's quotes. One object may hold several of them."""
    own = (citation.quote for citation in quoted.fact.citations if citation.evidence == evidence.id)
    quotes, data = list(dict.fromkeys(own))[:MOST_QUOTES], evidence.data
    found, rest = object_excerpts(data, quotes, quoted) if isinstance(data, list | dict) else ([], quotes)

    def excerpt(quote: str) -> Excerpt | None:
        match data:
            case SeriesTable():
                return series_excerpt(evidence, quote, quoted)
            case Logs():
                return log_excerpt(evidence, quote, quoted)
            case Spans():
                return waterfall(data, quote, quoted)
        return None

    return [*found, *(excerpt(quote) or text_excerpt(evidence, quote, quoted) for quote in rest)]
