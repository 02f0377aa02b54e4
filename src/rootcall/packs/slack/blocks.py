"""An outline as a Slack message. What is not ours goes in `plain_text`, where Slack reads no markup."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rootcall.sdk.outline import Outline, approval_notes, as_text, line_of
from rootcall.sdk.reports import Proposal

APPROVE, REJECT = "rootcall_approve", "rootcall_reject"
MOST_BLOCKS = 50
LONGEST_SECTION = 3000  # characters, as are those below
LONGEST_HEADER = 150
LONGEST_QUESTION = 300
LONGEST_TEXT = 4000
LONGEST_BLOCKS = 12_000  # of the JSON; Slack refuses long messages somewhat past this, and states no limit


@dataclass(frozen=True)
class Message:
    outline: Outline
    mark: str
    """An id that is stored with the message, so that a retry can tell whether it was posted."""
    proposal: Proposal | None = None
    """It gets buttons while it awaits a decision."""
    headed: bool = False

    @property
    def rich(self) -> dict[str, Any]:
        """The message as blocks, with a short `text` for notifications."""
        summary = Outline(title=self.outline.title, paragraphs=self.outline.paragraphs[:1])
        return {"blocks": self.outline.fitted(self._blocks, _fits), "text": _text(summary)}

    @property
    def plain(self) -> dict[str, Any]:
        """The message as plain text, for when Slack refuses the blocks."""
        return {
            "blocks": [],
            "text": _text(
                replace(self.outline, notes=[*self.outline.notes, *approval_notes(self.proposal), self.mark])
            ),
        }

    def _blocks(self, outline: Outline) -> list[dict[str, Any]]:
        blocks: list[dict[str, Any]] = (
            [{"type": "header", "text": _plain(outline.title, LONGEST_HEADER)}] if self.headed else []
        )
        blocks += _passages(outline.paragraphs if self.headed else [outline.title, *outline.paragraphs])
        for section in outline.sections:
            blocks.append({"type": "section", "text": _ours(f"*{escaped(section.heading)}*")})
            blocks += _passages([f"• {item}" for item in section.items] + ([section.code] if section.code else []))
            blocks += [_buttons(self.proposal)] if self.proposal and section.asks else []
        small = [_plain(note) for note in outline.notes]
        small += [_ours(f"<{escaped(url)}|{escaped(label)}>") for label, url in outline.links]
        blocks += [{"type": "context", "elements": small}] if small else []
        return [blocks[0] | {"block_id": self.mark}, *blocks[1:]]


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _text(outline: Outline) -> str:
    return outline.fitted(lambda cut: escaped(as_text(cut)), lambda text: len(text) <= LONGEST_TEXT)


def _fits(blocks: Sequence[Any]) -> bool:
    return len(blocks) <= MOST_BLOCKS and len(json.dumps(blocks, ensure_ascii=False)) <= LONGEST_BLOCKS


def _ours(markup: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}


def _plain(words: str, most: int = LONGEST_SECTION) -> dict[str, Any]:
    """Return an escaped `plain_text` object, cut to Slack's limit in UTF-16 units and never inside an entity."""
    text = escaped(words)
    if _length(text) > most:
        text = text.encode("utf-16-le")[: 2 * (most - 1)].decode("utf-16-le", errors="ignore")
        text = re.sub(r"&\w*$", "", text) + "…"
    return {"type": "plain_text", "text": text or "…", "emoji": False}


def _length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _passages(lines: Sequence[str]) -> list[dict[str, Any]]:
    """Pack the lines into as few sections as will hold them."""
    texts: list[str] = []
    for line in lines:
        if texts and _length(escaped(joined := f"{texts[-1]}\n{line}")) <= LONGEST_SECTION:
            texts[-1] = joined
        else:
            texts.append(line)
    return [{"type": "section", "text": _plain(text)} for text in texts]


def _buttons(proposal: Proposal) -> dict[str, Any]:
    confirm = {
        "title": _plain("Apply this fix?"),
        "text": _plain(line_of(proposal.plan.preview, LONGEST_QUESTION), LONGEST_QUESTION),
        "confirm": _plain("Apply"),
        "deny": _plain("Cancel"),
    }
    button = {"type": "button", "value": proposal.token}
    approve = button | {"action_id": APPROVE, "text": _plain("Approve"), "style": "primary", "confirm": confirm}
    return {"type": "actions", "elements": [approve, button | {"action_id": REJECT, "text": _plain("Reject")}]}
