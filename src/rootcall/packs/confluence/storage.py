"""Confluence's storage format as Markdown. Commands live in macros' CDATA, which an HTML stripper would lose."""

import html
import re
from html.parser import HTMLParser

_LITERAL = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL)
_STRAY = re.compile(r"<(?!/?[A-Za-z][^<>]*>)")  # the parser would read to the end of the page for each one
_CODE = ("pre", "ac:plain-text-body")
_UNSEEN = ("ac:parameter", "ac:task-id", "ac:task-uuid", "ac:task-status", "ac:placeholder", "script", "style")
_BLOCKS = ("p", "div", "table", "blockquote", "ac:structured-macro", *(f"h{level}" for level in range(1, 7)))
_LISTS = ("ul", "ol", "ac:task-list")
_ITEMS = ("li", "ac:task")
DEEPEST_INDENT = 8


def markdown_of(storage: str) -> str:
    reader = _Reader()
    reader.feed(_STRAY.sub("&lt;", _LITERAL.sub(lambda match: html.escape(match[1] or ""), storage)))
    reader.close()
    return "".join(reader.pieces).strip()


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._lists: list[int | None] = []  # for each open list, its last number
        self._code = self._unseen = self._in_row = False
        self._breaks, self._prefix, self._target = 0, "", ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag in _UNSEEN:
            self._unseen = given.get("ac:name") != "title"
        elif tag in _CODE:
            self._break(1 if self._lists else 2)
            self._write("```\n")
            self._code = True
        elif tag in _LISTS:
            self._break(1 if self._lists else 2)
            self._lists.append(0 if tag == "ol" else None)
        elif tag in _ITEMS and self._lists:
            if (number := self._lists[-1]) is not None:
                self._lists[-1] = number + 1
            self._break(1)
            self._prefix = "   " * min(len(self._lists) - 1, DEEPEST_INDENT)
            self._prefix += "- " if number is None else f"{number + 1}. "
        elif tag in ("tr", "br"):
            self._break(1)
            self._in_row |= tag == "tr"
        elif tag in ("td", "th"):
            self._write("| ")
        elif tag == "code" and not self._code:
            self._write("`")
        elif tag in _BLOCKS:
            self._break(1 if self._lists else 2)
            self._prefix = f"{'#' * int(tag[1])} " if tag[0] == "h" and not self._in_row else self._prefix
        elif tag in ("a", "ri:page"):
            self._target = given.get("href") or given.get("ri:content-title") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._unseen = False
        elif tag in _CODE and self._code:
            self._code, self._breaks = False, 0
            self._write("\n```")
            self._breaks = 1 if self._lists else 2
        elif tag in _LISTS and self._lists:
            self._lists.pop()
            self._break(1 if self._lists else 2)
        elif tag == "tr":
            self._write("|")
            self._in_row = False
        elif tag == "code" and not self._code:
            self._write("`")
        elif tag in _BLOCKS or tag in ("td", "th"):
            self._break(1 if self._lists else 2)
        elif tag in ("a", "ac:link") and self._target:
            if self.pieces[-1:] != [self._target]:
                self.handle_data(f" ({self._target})")
            self._target = ""

    def handle_data(self, data: str) -> None:
        text = data if self._code else re.sub(r"\s+", " ", data)
        if not self._unseen:
            self._write(text.lstrip() if self._breaks or not self.pieces else text)

    def _break(self, lines: int) -> None:
        """Start a new line before the next text, except within a table's row, which stays on one line."""
        if not self._in_row:
            self._breaks = max(self._breaks, lines)
        elif self.pieces and not self.pieces[-1].endswith(" "):
            self.pieces.append(" ")

    def _write(self, text: str) -> None:
        if text:
            self.pieces += filter(None, ["\n" * self._breaks, self._prefix, text])
            self._breaks, self._prefix = 0, ""
