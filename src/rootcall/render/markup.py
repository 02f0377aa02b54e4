"""Times and prose as HTML, marked so that a page's script can show each time in the reader's zone."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TypeAlias

from markupsafe import Markup

from rootcall.core.diagnosis import Fact
from rootcall.core.times import iso
from rootcall.render.wording import times_in

Link: TypeAlias = Callable[[str, Fact | None], str | None]
"""Given the id of some evidence and the fact that cites it, returns its address, or None if it cannot be opened."""

# As page.js writes them.
_TIME_FORMATS = {
    "clock": "{0:%H:%M:%S}",
    "minute": "{0:%H:%M}",
    "day": "{0.day} {0:%b}",
    "date": "{0.day} {0:%b %Y}",
    "full": "{0.day} {0:%b %Y, %H:%M:%S}",
}
# What a log or a person says is in quotation marks, and cites nothing.
_CITED = re.compile(r"“[^”]*”|(?<!\S)\[(e\d{1,6}(?:, e\d{1,6})*)\]|(?<=\()(e\d{1,6})(?=\))")


def in_utc(moment: float, form: str = "clock") -> str:
    return _TIME_FORMATS[form].format(datetime.fromtimestamp(moment, UTC))


def local(moment: float, form: str = "clock", zone: bool = False) -> Markup:
    """Return a `<time>` in UTC, which the page's script rewrites in the reader's zone."""
    element = Markup('<time datetime="{}" data-format="{}">{}</time>').format(iso(moment), form, in_utc(moment, form))
    return element + Markup(" <span data-zone>UTC</span>") if zone else element


def prose(text: str, end: float, link: Link, fact: Fact | None = None) -> Markup:
    """Return a report's sentence with its times and its citations marked. `end` is the end of the case's window."""
    parts: list[str] = []
    done = 0
    for match, moment in times_in(text, end):
        parts += (*_with_citations(text[done : match.start()], link, fact), local(moment, zone="UTC" in match[0]))
        done = match.end()
    return Markup().join([*parts, *_with_citations(text[done:], link, fact)])


def _with_citations(text: str, link: Link, fact: Fact | None) -> Iterator[str]:
    done = 0
    for match in (found for found in _CITED.finditer(text) if found.lastindex):
        yield text[done : match.start()]
        yield Markup(" ").join(citation(key, link(key, fact)) for key in (match[1] or match[2]).split(", "))
        done = match.end()
    yield text[done:]


def citation(key: str, address: str | None) -> Markup:
    if address is None:
        return Markup('<span class="cite closed" title="This evidence cannot be opened here">{}</span>').format(key)
    return Markup('<a class="cite" href="{}">{}</a>').format(address, key)
