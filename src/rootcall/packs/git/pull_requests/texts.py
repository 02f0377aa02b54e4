"""What is written on a Git host. Any of it may quote a log line or a commit, and must mention and close nothing."""

from dataclasses import replace
from typing import Any

from rootcall.plugin import Order
from rootcall.sdk.outline import Outline, as_markdown, line_of, link, report_outline, verdict_outline, without_mentions
from rootcall.sdk.reports import Verdict

LONGEST_BODY = 60_000  # characters; GitHub takes 65,536
LONGEST_TITLE = 200  # characters; hosts take 255, and `without_mentions` adds some


def title_of(order: Order[Any]) -> str:
    """Return the title. Brackets are broken up too, since a quoted `[skip ci]` would keep the fix from being built."""
    return without_mentions(line_of(order.plan.preview.removesuffix("."), LONGEST_TITLE)).replace("[", "[\u200b")[:255]


def body_of(order: Order[Any]) -> str:
    """Return the case's report. Runbooks and earlier cases are left out, since more people can read a repository."""
    note = (
        f"Proposed by rootcall, and approved by {order.approver}. A person must merge it. "
        f"Once it is live, rootcall will say here whether {order.plan.targets[0].name} recovered."
    )
    if order.report is None:
        return _markdown(Outline(title="", notes=[note]))
    diagnosis = order.report.diagnosis.model_copy(update={"action": None})
    bare = order.report.model_copy(update={"diagnosis": diagnosis, "proposal": None, "passages": ()})
    outline = report_outline(bare, order.url)
    return _markdown(replace(outline, notes=[note, *outline.notes]))


def comment_of(verdict: Verdict, url: str | None, mark: str) -> str:
    return _markdown(replace(verdict_outline(verdict), links=link("Open the case", url), notes=[mark]))


def _markdown(outline: Outline) -> str:
    return outline.fitted(as_markdown, lambda text: len(text) <= LONGEST_BODY)
