"""Jira's two kinds of rich text: the Cloud's JSON documents, and Data Center's wiki markup."""

import re
from typing import Any

from rootcall.sdk.outline import Outline, without_mentions
from rootcall.sdk.times import from_epoch, iso

_INLINE = ("text", "mention", "emoji", "status", "inlineCard")
# What wiki markup would read as formatting, a macro, a link, an image, a list, a heading or an emoticon.
_WIKI = re.compile(
    r"[&<>\\{}\[\]|*^~?+!#]|(?<!\w)[-_]|[-_](?![^\W_])|(?<=^h\d)\.|(?<=^bq)\.|\((?=(?i:[ynix/]|on|off|flag|flagoff)\))|[:;](?=[()PpD-])"
)


def document(outline: Outline) -> dict[str, Any]:
    def node(kind: str, *content: Any, **rest: Any) -> dict[str, Any]:
        return {"type": kind, "content": list(content), **rest}

    def text(words: str, *marks: dict[str, Any]) -> dict[str, Any]:
        return {"type": "text", "text": without_mentions(words)} | ({"marks": list(marks)} if marks else {})

    content = [node("heading", text(outline.title), attrs={"level": 3})] if outline.title else []
    content += [node("paragraph", text(words)) for words in outline.paragraphs]
    for section in outline.sections:
        content.append(node("paragraph", text(section.heading, {"type": "strong"})))
        content.append(node("bulletList", *(node("listItem", node("paragraph", text(item))) for item in section.items)))
        content += [node("codeBlock", {"type": "text", "text": section.code})] if section.code else []
    content += [
        node("paragraph", text(label, {"type": "link", "attrs": {"href": url}})) for label, url in outline.links
    ]
    content += [node("paragraph", text(words, {"type": "em"})) for words in outline.notes]
    return node("doc", *content, version=1)


def wiki(outline: Outline) -> str:
    def text(words: str) -> str:
        """Escape markup with HTML entities, since a backslash cannot escape a backslash."""
        return _WIKI.sub(lambda match: f"&#{ord(match[0])};", without_mentions(words))

    blocks = [f"h3. {text(outline.title)}" if outline.title else "", *map(text, outline.paragraphs)]
    for section in outline.sections:
        blocks.append("\n".join([f"*{text(section.heading)}*", *(f"* {text(item)}" for item in section.items)]))
        code = re.sub(r"(?i)\{(?=noformat)", "{ ", section.code)
        blocks += [f"{{noformat}}\n{code}\n{{noformat}}"] if code else []
    blocks += [f"[{text(label)}|{url}]" for label, url in outline.links]
    return "\n\n".join(filter(None, [*blocks, *map(text, outline.notes)]))


def text_of(rich: Any) -> str:
    """Return the plain text of either kind. Wiki markup is readable enough to be returned as it is."""
    if not isinstance(rich, dict):
        return rich or ""
    kind, attributes = rich.get("type"), rich.get("attrs") or {}
    if kind == "date":
        return iso(from_epoch(float(attributes["timestamp"])))[:10]
    if kind in _INLINE:
        return str(rich.get("text") or attributes.get("text") or attributes.get("url") or "")
    inner = [text_of(child) for child in rich.get("content") or ()]
    return (" | ".join(map(str.strip, inner)) if kind == "tableRow" else "".join(inner).rstrip("\n")) + "\n"
