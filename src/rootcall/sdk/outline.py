"""A notification as plain text in a few parts, which each destination turns into its own markup.

Any text in an outline may have come from a log line, an alert or a model. Only `links` may become links.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

from rootcall.core.diagnosis import Commit
from rootcall.core.feedback import Feedback
from rootcall.core.frozen import frozen
from rootcall.core.mentions import TIME_GIVEN
from rootcall.core.remedy import Proposal, ProposalStatus, Verdict
from rootcall.core.report import Answer, Report
from rootcall.core.units import listed, shortened
from rootcall.plugin.destination import Delivery, News
from rootcall.render import wording
from rootcall.render.markdown import escaped
from rootcall.render.timeline import opening_sections

__all__ = [
    "MARK",
    "Outline",
    "answer_outline",
    "approval_notes",
    "as_markdown",
    "as_text",
    "line_of",
    "link",
    "mark_of",
    "outline_of",
    "report_outline",
    "verdict_outline",
    "without_mentions",
]

R = TypeVar("R")

# The most items in a section and characters in a text, from the most generous to what fits anywhere.
_STEPS = ((30, 2000), (12, 1000), (8, 500), (5, 250), (3, 160), (2, 100), (1, 60), (0, 60))
_BREAK = "\u200b"
# Where a break stops a mention, an issue's number or key, an address or an emoji from being recognised.
_LIVE = re.compile(
    r"(?<=@)(?=\w)|(?<=[#!])(?=\d)|(?<=:)(?=//)|(?<=mailto:)|(?<=\bwww)(?=\.)|(?<=[A-Z][A-Z0-9]-)(?=\d)|(?<=\b[gG][hH]-)(?=\d)"
    r"|(?<=:)(?=[a-z+][a-z0-9_+-]{0,40}:)"
    r"|(?<=\w)(?=\.(?i:[a-z]{2}|com|org|net|edu|gov|info|biz|dev|app|xyz|top|site|online|cloud|link|shop|tech)\b)"
)
MARK = re.compile(r"\brootcall-[0-9a-f]{16}\b")
"""Matches a mark that `mark_of` made."""
_LONE_HALF = re.compile("[\ud800-\udfff]")


@frozen
class Section:
    heading: str
    """Our own words, unlike the items."""
    items: Sequence[str]
    code: str = ""
    """What follows the items, with its layout kept."""
    asks: bool = False
    """Whether it is a proposal that awaits a decision."""


@frozen(kw_only=True)
class Outline:
    """A message as plain text in a few parts, ready for any markup."""

    title: str
    paragraphs: Sequence[str] = ()
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()
    """The small print."""
    links: Sequence[tuple[str, str]] = ()
    """Labels and addresses, as `link` makes them."""

    def fitted(self, render: Callable[["Outline"], R], fits: Callable[[R], bool]) -> R:
        """Render as much as fits. Text is cut before it is escaped and measured after, so no markup is cut."""
        for items, characters in _STEPS:
            if fits(rendered := render(self._cut(items, characters))):
                break
        return rendered

    def _cut(self, items: int, characters: int) -> "Outline":
        def cut(texts: Sequence[str], most: int, longest: int) -> list[str]:
            kept = [line_of(text, longest) for text in texts if text.strip()]
            return kept[:most] + ([f"… and {len(kept) - most} more"] if len(kept) > most else [])

        def section(whole: Section) -> Section:
            """Cut a section. Code that is too long is left out whole, since half of a patch would mislead."""
            code = whole.code if len(whole.code) <= characters else "(Too long to show here; the case has it.)"
            return replace(whole, items=cut(whole.items, items, characters), code=_clean(code))

        return replace(
            self,
            title=line_of(self.title, min(characters * 2, 250)),
            paragraphs=cut(self.paragraphs, max(4 * items, 2), 2 * characters),
            sections=[section(part) for part in self.sections if items and "".join(part.items).strip()],
            notes=cut(self.notes, len(self.notes), min(characters * 2, 400)),
        )


def line_of(text: str, most: int) -> str:
    """Return a text on one line of at most so many characters."""
    return _clean(shortened(" ".join(text.split()), most))


def _clean(text: str) -> str:
    return _LONE_HALF.sub("�", wording.printable(text))


def mark_of(*identity: object) -> str:
    """Return a marker to put in what rootcall writes, so that it can recognise its own comments and tickets."""
    return "rootcall-" + hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:16]


def link(label: str, url: str | None) -> list[tuple[str, str]]:
    """Return a list of one label and URL, quoted to be safe in markup, or an empty list if it is not a web address."""
    usable = url and re.match(r"https?://", url) and len(url) <= 500
    return [(label, quote(url, safe="%/:?=&#+,;@~", errors="replace"))] if url and usable else []


def without_mentions(text: str) -> str:
    """Return text that reads the same, but has nothing that would be turned into a mention or a link."""
    return _LIVE.sub(_BREAK, text)


def outline_of(delivery: Delivery) -> Outline | None:
    """Return what is new in a delivery, if anything is."""
    report, news = delivery.report, delivery.news
    if news is News.RESOLVED:
        if delivery.caveat:
            return Outline(title=f"Closed: {delivery.signal.title}", paragraphs=[f"{delivery.caveat}."])
        return Outline(title=f"Resolved: {delivery.signal.title}")
    if news is News.ANSWERED:
        return answer_outline(delivery.answer) if delivery.answer else None
    if report is None:
        return None
    if news in (News.TRIAGED, News.CONCLUDED):
        return report_outline(report, delivery.url)
    proposal, links = report.proposal, link("Open the case", delivery.url)
    if news is News.CORRECTED:
        return replace(_review_outline(report, report.feedback), links=links) if report.feedback else None
    links += link("Follow the change", proposal.progress.url if proposal and proposal.progress else None)
    decided = proposal and proposal.status is not ProposalStatus.PENDING
    # An undo has no verdict of its own.
    if proposal and decided and (news is News.DECIDED or proposal.undoes):
        title, lines = wording.proposal_section(proposal)
        return Outline(title=title, paragraphs=lines, links=links)
    if news is News.VERIFIED and report.verdict:
        left = report.model_copy(update={"verdict": None, "proposal": None if decided else proposal})
        return replace(verdict_outline(report.verdict), sections=_remedy(left), links=links)
    return None


def _review_outline(report: Report, feedback: Feedback) -> Outline:
    verb, _, finding = wording.headline(report).partition(": ")
    title = f"{verb} by {feedback.who}: {finding}"
    replaced = [f"It replaces what {earlier.who} said." for earlier in feedback.earlier[-1:]]
    confirmed = f"Confirmed by {feedback.who}: {wording.headline(report)}"
    return Outline(title=confirmed if feedback.right else title, paragraphs=[feedback.note, *replaced])


def verdict_outline(verdict: Verdict) -> Outline:
    """Return the verdict on a fix as an outline."""
    title, lines = wording.verdict_section(verdict)
    return Outline(title=title, paragraphs=lines)


def report_outline(report: Report, url: str | None = None) -> Outline:
    """Return a report as an outline."""
    facts = [wording.fact_line(fact) for fact in report.diagnosis.facts]
    further = [
        (fault.heading, [f"{fault.title}. {fault.text}", *map(wording.fact_line, fault.facts)])
        for fault in wording.further_faults(report)
    ]
    result = [] if report.result is None else [json.dumps(report.result, ensure_ascii=False)]
    commits = report.diagnosis.commits[:1]
    given = report.signal.annotations.get(TIME_GIVEN)
    return Outline(
        title=wording.headline(report),
        paragraphs=[
            wording.correction(report),
            wording.summary(report),
            " → ".join(report.path),
            wording.caveat(report) or "",
            " ".join(wording.map_lines(report)),
        ],
        sections=[
            *_sections([*opening_sections(report), ("Evidence", facts), *further]),
            *_commits(report.diagnosis.commits),
            *_remedy(report),
            *_sections([*wording.sections(report), ("Result", result)]),
        ],
        notes=[
            wording.signal_line(report) + (f", going by “{given}”" if given else ""),
            f"{wording.byline(report)} · case {report.case}",
        ],
        links=[
            *link("Open the case", url),
            *(pair for commit in commits for pair in link("Open the commit", commit.url)),
        ],
    )


def answer_outline(answer: Answer) -> Outline:
    """Return the answer to a question as an outline."""
    unverified = answer.unverified and f"Not found in any evidence: {listed(list(answer.unverified), 8)}"
    return Outline(
        title="Answer" if answer.text else "No answer",
        paragraphs=(answer.text or answer.incomplete or "").splitlines(),
        sections=_sections([("Evidence", [f"[{read.id}] {read.call}" for read in answer.evidence])]),
        notes=[unverified or ("" if answer.evidence or not answer.text else "This answer cites no evidence.")],
    )


def approval_notes(proposal: Proposal | None) -> list[str]:
    """Return notes that say how to decide on a proposal, for a private place that has no buttons."""
    return [f"To approve: {line}"] if (line := wording.approval_line(proposal)) else []


def _commits(commits: Sequence[Commit]) -> list[Section]:
    """Return the sections on suspect commits. Only the likeliest has its hunk shown."""
    first = [
        Section("Suspect commit", [wording.commit_line(commit)], wording.commit_diff(commit)) for commit in commits[:1]
    ]
    return [*first, *_sections([("Less likely commits", [wording.commit_line(commit) for commit in commits[1:]])])]


def _remedy(report: Report) -> list[Section]:
    proposal, escalation = report.proposal, report.escalation
    waiting = proposal and proposal.status is ProposalStatus.PENDING and wording.proposal_section(proposal)
    needs = escalation and wording.escalation_section(escalation)
    diff, patch = wording.pending_diff(proposal) or "", (escalation and escalation.patch) or ""
    return [
        Section(*part, code=diff if part == waiting else patch if part == needs else "", asks=part == waiting)
        for part in wording.remedy_sections(report)
    ]


def _sections(pairs: Iterable[tuple[str, Sequence[str]]]) -> list[Section]:
    return [Section(heading, items) for heading, items in pairs if items]


def as_markdown(outline: Outline) -> str:
    """Return an outline as Markdown, with its text escaped."""

    def text(words: str) -> str:
        return escaped(without_mentions(words))

    blocks = [f"### {text(outline.title)}" if outline.title else "", *map(text, outline.paragraphs)]
    for section in outline.sections:
        blocks += [f"**{text(section.heading)}**", "\n".join(f"- {text(item)}" for item in section.items)]
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", section.code))])
        blocks += [f"{fence}\n{section.code.rstrip()}\n{fence}"] if section.code else []
    blocks.append(" · ".join(f"[{text(label)}]({url})" for label, url in outline.links))
    return "\n\n".join(filter(None, [*blocks, *map(text, outline.notes)]))


def as_text(outline: Outline) -> str:
    """Return an outline as plain text."""
    blocks = ["\n".join([outline.title, *outline.paragraphs]).strip()]
    blocks += [
        "\n".join([f"{section.heading}:", *(f"- {item}" for item in section.items), section.code]).rstrip()
        for section in outline.sections
    ]
    ending = [*(f"{label}: {url}" for label, url in outline.links), *map(without_mentions, outline.notes)]
    return "\n\n".join(filter(None, [*map(without_mentions, blocks), "\n".join(ending)]))
