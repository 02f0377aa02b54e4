"""A report for a ticket, a wiki or a pull request."""

import json
import re

from rootcall.core.report import Report
from rootcall.render import wording

_SPECIAL = re.compile(r"[\\`*_\[\]<>#|~&!$]|^[-+=]|(?<=^\d)[.)]")
_LINKED = re.compile(r"@(?=\w)|(?<=\\#)(?=\d)|(?<=:)(?=//)|(?<=\bwww)(?=\.)")


def escaped(text: str) -> str:
    """A zero-width space keeps mentions, issue numbers and addresses from being turned into links."""
    return _LINKED.sub(
        lambda match: match[0] + "\u200b", _SPECIAL.sub(lambda match: "\\" + match[0], wording.one_line(text))
    )


def markdown(report: Report) -> str:
    blocks = [f"# {escaped(wording.headline(report))}", escaped(wording.summary(report))]
    if caveat := wording.caveat(report):
        blocks.append(f"> {escaped(caveat)}")
    if report.path:
        blocks.append("**Path:** " + " → ".join(map(escaped, report.path)))
    blocks.append(f"{escaped(wording.signal_line(report))}  \n{escaped(wording.byline(report))}")
    facts = []
    for fact in report.diagnosis.facts:
        chart = wording.chart_of(fact, report)
        picture = f"`{wording.sparkline(chart.values)}` " if chart else ""
        facts.append(f"- {picture}{escaped(fact.text)} ({escaped(', '.join(wording.cited_ids(fact)))})")
    blocks += ["## Evidence", "\n".join(facts)] * bool(facts)
    for heading, items in wording.sections(report):
        blocks += [f"## {heading}", "\n".join(f"- {escaped(item)}" for item in items)]
    if report.result is not None:
        blocks += ["## Result", "\n".join(f"    {line}" for line in json.dumps(report.result, indent=2).splitlines())]
    blocks.append(f"Case `{report.case}`. `rootcall show {report.case} ID` prints a piece of evidence.")
    return "\n\n".join(filter(None, blocks)) + "\n"
