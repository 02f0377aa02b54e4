"""A report for a ticket, a wiki or a pull request."""

import json
import re
from collections.abc import Sequence

from rootcall.core.diagnosis import Commit, Fact
from rootcall.core.report import Report
from rootcall.render import wording
from rootcall.render.timeline import opening_sections

_SPECIAL = re.compile(r"[\\`*_\[\]<>#|~&!$]|^[-+=/]|(?<=^\d)[.)]")
_LINKED = re.compile(r"@(?=\w)|(?<=\\[#!])(?=\d)|(?<=:)(?=//)|(?<=\bwww)(?=\.)")


def escaped(text: str) -> str:
    """Escape text for Markdown.

    A zero-width space keeps mentions, issue numbers and addresses from being turned into links. A slash is escaped at
    the start, where GitLab would take it for a quick action.
    """
    return _LINKED.sub(
        lambda match: match[0] + "\u200b", _SPECIAL.sub(lambda match: "\\" + match[0], wording.one_line(text))
    )


def markdown(report: Report) -> str:
    blocks = [f"# {escaped(wording.headline(report))}"]
    if correction := wording.correction(report):
        blocks.append(f"> {escaped(correction)}")
    blocks.append(escaped(wording.summary(report)))
    if caveat := wording.caveat(report):
        blocks.append(f"> {escaped(caveat)}")
    if report.path:
        blocks.append("**Path:** " + " → ".join(map(escaped, report.path)))
    blocks.append("  \n".join(map(escaped, wording.map_lines(report))))
    blocks.append(f"{escaped(wording.signal_line(report))}  \n{escaped(wording.byline(report))}")
    blocks += _sections(opening_sections(report))
    if report.diagnosis.facts:
        blocks += ["## Evidence", _facts(report.diagnosis.facts, report)]
    for fault in wording.further_faults(report):
        blocks += [
            f"## {fault.heading}",
            f"**{escaped(fault.title)}.** {escaped(fault.text)}",
            _facts(fault.facts, report),
        ]
    blocks += _commits(report.diagnosis.commits)
    blocks += _sections(wording.remedy_sections(report))
    if report.escalation and report.escalation.patch:
        blocks.append(_fenced(report.escalation.patch, "yaml"))
    if diff := wording.pending_diff(report.proposal):
        blocks.append(_fenced(diff, "diff"))
    if report.proposal and (command := wording.approval_line(report.proposal)):
        blocks += [escaped(wording.approval_hint(report.proposal)), _fenced(command, "sh")]
    blocks += _sections(wording.sections(report))
    if report.result is not None:
        blocks += ["## Result", "\n".join(f"    {line}" for line in json.dumps(report.result, indent=2).splitlines())]
    blocks.append(f"Case `{report.case}`. `rootcall show {report.case} ID` prints a piece of evidence.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _commits(commits: Sequence[Commit]) -> list[str]:
    blocks = [f"## {wording.commits_heading(commits)}"] if commits else []
    for commit in commits:
        reason = _item(wording.linked(wording.fact_line(commit.fact), commit.url))
        blocks.append(f"**{escaped(wording.commit_title(commit))}.** {reason}")
        blocks += [_fenced(wording.commit_diff(commit), "diff")] if commit.hunk else []
    return blocks


def _facts(facts: Sequence[Fact], report: Report) -> str:
    lines = []
    for fact in facts:
        chart = wording.chart_of(fact, report)
        picture = f"`{wording.sparkline(chart.values)}` " if chart else ""
        lines.append(f"- {picture}{escaped(fact.text)} ({escaped(', '.join(wording.cited_ids(fact)))})")
    return "\n".join(lines)


def _sections(sections: list[wording.Section]) -> list[str]:
    return [f"## {heading}\n\n" + "\n".join(f"- {_item(item)}" for item in items) for heading, items in sections]


def _item(line: str) -> str:
    return f"{escaped(line.text)} <{line.url}>" if isinstance(line, wording.Linked) else escaped(line)


def _fenced(text: str, language: str) -> str:
    """Return a code block whose fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{wording.printable(text)}\n{fence}"
