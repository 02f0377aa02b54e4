"""Reads Markdown as people write it, and cuts it into passages that each stand on their own."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from rootcall.core.frozen import frozen

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

LONGEST_PASSAGE = 12_000  # characters; a usual runbook stays whole, so that its symptoms lead to its fix
LONGEST_HEADING = 300  # characters; anything longer is a paragraph that a rule follows
MOST_ENTRIES = 1000  # runbooks in one document

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(\s*[\w#\"'].*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"([\w-]+)[ \t]*[:=](.*)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_UNSPACED_HEADING = re.compile(r"(?m)^(#{1,6})(?=[A-Z])")  # `##Check`, which CommonMark takes for a paragraph
_BOLD_LINE = re.compile(r"\*\*([^*]{1,60})\*\*:?")
_ALERT_NAME = re.compile(r"\b[A-Z][A-Za-z0-9]*[a-z0-9][A-Z][a-z]+[A-Za-z0-9]*\b")
_BOLD_LEVEL = 7


@frozen
class Section:
    level: int
    """0 for what comes before any heading."""
    heading: str
    text: str
    """With its heading's own line."""


@frozen
class Part:
    """One passage of a document."""

    topic: str
    """The heading of its entry, in a document that holds many runbooks."""
    text: str


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Split a text into its front matter's fields and its body.

    It is read by lines, since a description with a colon in it is often not valid YAML.
    """
    match = _FRONT_MATTER.match(text)
    fields: dict[str, str] = {}
    name = ""
    for line in match[2].splitlines() if match else ():
        if field := _FIELD.match(line):
            name, line = field[1].lower(), field[2]
        if name:
            fields[name] = f"{fields.get(name, '')} {line.strip().lstrip('->| ').strip(chr(34) + chr(39))}".strip()
    return fields, _COMMENT.sub("", text[match.end() :] if match and fields else text).strip()


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).disable("inline")


def _blocks(text: str) -> list["Token"]:
    return _parser().parse(_UNSPACED_HEADING.sub(r"\1 ", text).replace("\r", " "))


def marked_lines(text: str) -> list[tuple[str, bool]]:
    """Return each line, and whether it is in a block of code."""
    blocks = [token.map for token in _blocks(text) if token.map and token.type in ("fence", "code_block")]
    code = {number for block in blocks for number in range(*block)}
    return [(line.rstrip(), number in code) for number, line in enumerate(text.split("\n"))]


def sections(text: str) -> list[Section]:
    """Cut a text at its headings. A line that is all in bold counts as one."""
    lines = [line.rstrip() for line in text.split("\n")]
    headings = {0: (0, "")}
    for opening, inner in pairwise(_blocks(text)):
        if opening.type == "heading_open" and opening.map and 0 < len(inner.content) <= LONGEST_HEADING:
            headings[opening.map[0]] = (int(opening.tag[1]), " ".join(inner.content.split()))
        elif opening.type == "paragraph_open" and opening.map:
            bold = {number: _BOLD_LINE.fullmatch(lines[number]) for number in range(*opening.map)}
            headings |= {number: (_BOLD_LEVEL, match[1].rstrip(":")) for number, match in bold.items() if match}
    bodies = {start: "\n".join(lines[start:end]).strip("\n") for start, end in pairwise([*headings, len(lines)])}
    return [Section(*headings[start], body) for start, body in bodies.items() if body]


def title_of(text: str) -> str:
    first = next((section for section in sections(text)[:2] if section.level), None)
    return first.heading if first and first.level == 1 else ""


def parts(text: str) -> list[Part]:
    return [Part(topic, piece) for topic, entry in _entries(sections(text)) for piece in _pieces(entry)]


def _entries(whole: Sequence[Section]) -> list[tuple[str, list[Section]]]:
    """Split a document into runbooks.

    It holds several if the headings of one level are alerts' names, or each has the same outline.
    """
    for level in range(1, 5):
        entries: list[tuple[str, list[Section]]] = []
        for section in whole:
            if section.level <= level or not entries:
                entries.append((section.heading if section.level == level else "", []))
            entries[-1][1].append(section)
        topics = [entry for entry in entries if entry[0]]
        named = sum(bool(_ALERT_NAME.search(topic)) for topic, _ in topics)
        openings = [entry[1].heading for _, entry in topics if len(entry) > 1]
        alike = len(openings) - len(set(openings)) + 1 if openings else 0
        if max(named, alike) > max(len(topics) / 2, 1) and len(entries) <= MOST_ENTRIES:
            return [entry for entry in entries if entry[0] or "\n" in entry[1][0].text]
    return [("", list(whole))]


def _pieces(entry: Sequence[Section]) -> Iterator[str]:
    """Cut between sections if possible, else between lines, else between words."""
    blocks: list[str] = []
    for section in entry:
        if len(section.text) <= LONGEST_PASSAGE:
            blocks.append(f"\n{section.text}")
        else:
            blocks += runs(section.text, LONGEST_PASSAGE)
    piece = ""
    for block in blocks:
        if piece and len(piece) + len(block) > LONGEST_PASSAGE:
            yield piece.strip("\n")
            piece = ""
        piece += f"{block}\n"
    if piece.strip():
        yield piece.strip("\n")


def runs(text: str, most: int) -> Iterator[str]:
    """Yield runs of whole lines, or failing that of whole words, of at most `most` characters."""
    while len(text) > most:
        cut = next((place for mark in "\n " if (place := text.rfind(mark, 1, most)) > 0), most)
        yield text[:cut]
        text = text[cut:].lstrip("\n")
    yield text
