"""Renders a model's Markdown as HTML.

A model may repeat whatever it read in a log or a ticket. So its HTML, images and links stay text, and the only links
are those to the case's own evidence.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_ID = r"e\d{1,6}"
_BRACKETED = re.compile(rf"\[({_ID}(?:, ?{_ID})*)\]")
_CITATION = re.compile(rf"(?<![\w./=:-])({_ID})(?![\w/-]|\.\w)")  # so not the machine type e2-medium
_BEFORE_EMPHASIS = re.compile(r"(?:^|[\s(])$")
_AS_TYPED = ("link", "image", "autolink", "reference", "escape", "entity")


def around_citations(text: str) -> list[str]:
    """Split a text so that every second part is the id of some evidence."""
    return _CITATION.split(_BRACKETED.sub(r"\1", text))


def answer_html(text: str, link_of: Callable[[str], str | None]) -> Markup:
    """Render an answer. `link_of` gives the address of a piece of evidence, or None if there is none to open."""
    parser = _parser()
    blocks = parser.parse(text)
    for block in blocks:
        block.attrs.pop("style", None)  # a column's alignment, which the content policy would refuse
        if block.type.startswith("heading"):
            block.tag = "h3"
        if block.children:
            html = "".join(_inline(block.children, link_of))
            block.children = [block.copy(type="html_inline", content=html, children=None)]
    return Markup(parser.renderer.render(blocks, parser.options, {}))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default").disable(_AS_TYPED)


def _inline(tokens: Sequence["Token"], link_of: Callable[[str], str | None]) -> Iterator[str]:
    """Yield a paragraph's HTML. The marks in `__name__` and in `pod=~"a.*",job=~"b.*"` are not emphasis."""
    before, emphasised = "", list[bool]()
    for token in tokens:
        if token.nesting > 0:
            emphasised.append(token.markup != "__" and bool(_BEFORE_EMPHASIS.search(before[-1:])))
            yield f"<{token.tag}>" if emphasised[-1] else token.markup
        elif token.nesting < 0:
            yield f"</{token.tag}>" if emphasised.pop() else token.markup
        elif token.type == "code_inline":
            yield Markup("<code>{}</code>").format(token.content)
        elif token.type.endswith("break"):
            yield "<br>"
        else:
            yield from _cited(token.content, link_of)
        before = " " if token.type.endswith("break") else token.content or before


def _cited(text: str, link_of: Callable[[str], str | None]) -> Iterator[str]:
    # Brackets are kept unless all that they hold is linked, so that what is not a link reads as it was written.
    text = _BRACKETED.sub(lambda found: found[1] if all(map(link_of, re.findall(_ID, found[1]))) else found[0], text)
    for place, part in enumerate(_CITATION.split(text)):
        link = link_of(part) if place % 2 else None
        yield Markup('<a class="cite" href="{}">{}</a>').format(link, part) if link else escape(part)
