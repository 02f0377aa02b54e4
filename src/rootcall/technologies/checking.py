"""Validates a file's queries and patterns. That is slow, so the built-in files are validated only in the tests."""

from collections.abc import Iterator

from rootcall.technologies.schema import PLACEHOLDER, Technology
from rootcall.technologies.wording import check_pattern


def mistakes_in(technology: Technology) -> Iterator[str]:
    """Yield each invalid pattern or query, with its key."""
    if technology.log_format:
        try:
            check_pattern(technology.log_format)
        except ValueError as error:
            yield f"'log_format' {error}"
    for key, query in _queries(technology):
        from promql_parser import parse

        try:
            parse(f"sum({query})")
        except ValueError as error:
            yield f"'{key}' is not valid PromQL: {error}"


def _queries(technology: Technology) -> Iterator[tuple[str, str]]:
    for place, measure in enumerate(technology.signal):
        for query in measure.query:
            selecting = PLACEHOLDER.sub(lambda match: f"metric{{{match[2] or ''}}}", query)
            yield f"signal.{place}.query", " ".join(selecting.replace("RANGE]", "1m]").split())
    for place, family in enumerate(technology.requests):
        yield f"requests.{place}.where", f"metric{{{family.where}}}"
        yield from ((f"requests.{place}.failed", f"metric{{{matcher}}}") for matcher in family.failed)
    for place, edge in enumerate(technology.edge):
        yield f"edge.{place}.where", f"metric{{{edge.where}}}"
