"""Reads Markdown as people write it, and cuts it into passages that each stand on their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

LONGEST_PASSAGE = 12_000  # characters; a usual runbook stays whole, so that its symptoms lead to its fix
MOST_ENTRIES = 1000  # runbooks in one document

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(\s*[\w#\"'].*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"([\w-]+)[ \t]*[:=](.*)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+|(?=[A-Z]))(.{1,300})")
_BOLD_LINE = re.compile(r"\*\*([^*]{1,60})\*\*:?")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_ALERT_NAME = re.compile(r"\b[A-Z][A-Za-z0-9]*[a-z0-9][A-Z][a-z]+[A-Za-z0-9]*\b")
_BOLD_LEVEL = 7


@dataclass(frozen=True)
class Section:
    level: int
    """0 for what comes before any heading."""
    heading: str
    text: str
    """With its heading's own line."""


@dataclass(frozen=True)
class Part:
    """One passage of a document."""

    topic: str
    """The heading of its entry, in a document that holds many runbooks."""
    text: str


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Each field as plain words, and the rest. Read by lines: a description with a colon in it is often not YAML."""
    match = _FRONT_MATTER.match(text)
    fields: dict[str, str] = {}
    name = ""
    for line in match[2].splitlines() if match else ():
        if field := _FIELD.match(line):
            name, line = field[1].lower(), field[2]
        if name:
            fields[name] = f"{fields.get(name, '')} {line.strip().lstrip('->| ').strip(chr(34) + chr(39))}".strip()
    return fields, _COMMENT.sub("", text[match.end() :] if match and fields else text).strip()


def marked_lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is in a block of code."""
    fence = ""
    for line in text.split("\n"):
        inside, mark = bool(fence), _FENCE.match(line)
        if mark and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence):
            fence = ""
        yield line.rstrip(), inside or bool(fence)


def sections(text: str) -> list[Section]:
    found: list[tuple[int, str, list[str]]] = [(0, "", [])]
    before = ""
    for (line, code), (following, _) in pairwise([*marked_lines(text), ("", False)]):
        if code:
            pass
        elif heading := _HEADING.fullmatch(line):
            found.append((len(heading[1]), heading[2].strip("# \t"), []))
        elif bold := _BOLD_LINE.fullmatch(line):
            found.append((_BOLD_LEVEL, bold[1].rstrip(":"), []))
        elif 0 < len(line) <= 300 and not before and (rule := _UNDERLINE.fullmatch(following)):
            found.append((1 if "=" in rule[1] else 2, line.strip(), []))
        found[-1][2].append(before := line)
    return [Section(level, heading, "\n".join(lines).strip("\n")) for level, heading, lines in found if any(lines)]


def title_of(text: str) -> str:
    first = next((one for one in sections(text)[:2] if one.level), None)
    return first.heading if first and first.level == 1 else ""


def parts(text: str) -> list[Part]:
    return [Part(topic, piece) for topic, entry in _entries(sections(text)) for piece in _pieces(entry)]


def _entries(whole: Sequence[Section]) -> list[tuple[str, list[Section]]]:
    """A document holds many runbooks if the headings of one level are alerts' names, or each has the same outline."""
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
    """Runs of whole lines, or failing that of whole words, of at most `most` characters."""
    while len(text) > most:
        cut = next((place for mark in "\n " if (place := text.rfind(mark, 1, most)) > 0), most)
        yield text[:cut]
        text = text[cut:].lstrip("\n")
    yield text
