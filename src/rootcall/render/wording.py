"""The words and small pictures that every rendering of a report shares."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from rootcall.core.diagnosis import Change, ChangeKind, Commit, Fact, Fault, Outcome, cause_words
from rootcall.core.incident_map import Health
from rootcall.core.regex import regex
from rootcall.core.remedy import Escalation, Proposal, ProposalStatus, Recovery, Stage, Verdict
from rootcall.core.report import Chart, InputFile, Report, Usage
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.thinning import thinned
from rootcall.core.times import DAY, HOUR, MINUTE, clock, iso
from rootcall.core.units import listed, plural, shortened

Section: TypeAlias = tuple[str, Sequence[str]]
"""A heading and its plain lines."""


class Linked(str):
    """A line that ends with a web address, for a rendering that can make a link of it."""

    __slots__ = ("text", "url")
    text: str
    url: str


def linked(text: str, url: str | None) -> str:
    """Return the text followed by the address, or alone if that is not a plain http or https address."""
    if not (url and _WEB_ADDRESS.fullmatch(url)):
        return text
    line = Linked(f"{text} {url}")
    line.text, line.url = text, url
    return line


class Cited(str):
    """A line that cites a fact's evidence, for a rendering that can open the evidence at that fact."""

    __slots__ = ("fact",)
    fact: Fact


def cited(text: str, fact: Fact) -> str:
    line = Cited(text)
    line.fact = fact
    return line


class FurtherFault(NamedTuple):
    """A fault after the first, as a report shows it."""

    heading: str
    """Our own words, unlike the rest."""
    title: str
    text: str
    facts: Sequence[Fact]
    since: float | None


SHORT_COMMIT = 7  # characters
MOST_UNRELATED = 8  # more would bury the answer; the JSON has them all
PASSAGE_CHARACTERS = 900  # a short runbook's fix, and an earlier case's, come at the end
MOST_FILES = 12  # of those that were read, and of those that were not; the JSON has them all
MOST_NAMES = 8
QUOTED_CHANGE = 70  # characters of a log line that shows a change; its evidence has the whole line
GUESSES = "Hypotheses, not checked"
RULED_OUT = "Ruled out"
HEALTH_WORDS = {
    Health.CAUSE: "Cause",
    Health.LEAD: "Best lead",
    Health.AFFECTED: "Affected",
    Health.TROUBLED: "In trouble",
    Health.UNSEEN: "Not seen",
    Health.MOVED: "Slight change",
    Health.CLEAR: "Clear",
}
BARS = "▁▂▃▄▅▆▇█"
_WEB_ADDRESS = re.compile(r"https?://[\w.:\[\]-]+(?:[/?#][\w.~:/?#\[\]@!$&'()*+,;=%-]*)?", re.ASCII | re.IGNORECASE)
# A time of day in our own words. What a log or an event says is in quotation marks, and in a zone of its own.
_TIME = regex(
    r"“[^”]*”|(?:(?<=\b[Aa]t )|(?<=\b(?:by|to) )|(?<=\b[Ff]rom )|(?<=\b(?:since|until|after) )|(?<=\bbefore ))"
    r"(\d\d):(\d\d):(\d\d)(?![.,:]?\w)(?: UTC)?"
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Replace the characters that could control a terminal or reverse the text."""
    return _CONTROL.sub("�", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def times_in(text: str, end: float) -> Iterator[tuple[re.Match[str], float]]:
    """Yield each time of day in a report's sentence, taken as the latest such moment up to an hour after `end`."""
    latest = int(end + HOUR)
    for match in _TIME.finditer(text):
        if match[1]:
            yield match, latest - (latest - int(match[1]) * HOUR - int(match[2]) * MINUTE - int(match[3])) % DAY


def time_of(fact: Fact, report: Report) -> float | None:
    """Return the first time that a fact gives. In a window of a day or so, its words alone do not say which day."""
    if fact.figures and fact.figures.since:
        return fact.figures.since
    times = times_in(fact.text, report.window.end) if report.window.seconds <= DAY - HOUR else ()
    return next((moment for _, moment in times), None)


def headline(report: Report) -> str:
    """Return the conclusion or, if a person has corrected it, theirs."""
    if (feedback := report.feedback) and not feedback.right:
        finding = feedback.finding(report.diagnosis.component)
        return f"Corrected: {finding}" if finding else f"Marked as wrong: {_conclusion(report)}"
    others = len(report.diagnosis.faults) - 1
    return f"{_conclusion(report)} (and {plural(others, 'other fault')})" if others > 0 else _conclusion(report)


def correction(report: Report) -> str:
    """Return who corrected the report, with their note. It comes before the summary, and is empty if nobody did."""
    if (feedback := report.feedback) is None or feedback.right:
        return ""
    said = f"{feedback.who} corrected this on {iso(feedback.time)[:10]} (UTC)"
    pending = report.proposal and report.proposal.status is ProposalStatus.PENDING
    return _sentences(
        f"{said}: “{feedback.note.rstrip('.')}”." if feedback.note else f"{said}.",
        "The proposed fix rests on the diagnosis that was corrected." if pending else "",
    )


def _conclusion(report: Report) -> str:
    diagnosis = report.diagnosis
    if diagnosis.outcome is Outcome.CAUSE_FOUND:
        return f"{diagnosis.component}: {cause_words(diagnosis.cause or 'unknown')}"
    return "No incident" if diagnosis.outcome is Outcome.NO_INCIDENT else "Inconclusive"


def summary(report: Report) -> str:
    """Return the summary, less the headline if it opens with it, and whether the first fault is still going on."""
    diagnosis = report.diagnosis
    earlier = f"Before that, rootcall concluded “{_conclusion(report)}”." if correction(report) else ""
    recovered = report.verdict and report.verdict.outcome is Recovery.RECOVERED
    states = ["It recovered after a fix."] if recovered else map(fault_state, diagnosis.faults[:1])
    return _sentences(earlier, _after(_conclusion(report), diagnosis.summary), *states)


def map_lines(report: Report) -> list[str]:
    """Return what the map shows beyond the path: what else is in trouble, what is clear, and what was not seen."""
    if report.map is None:
        return []
    diagnosis = report.diagnosis
    told = {fault.component for fault in (*diagnosis.faults, *diagnosis.unrelated)}
    only_some = report.map.left_out and diagnosis.outcome is Outcome.NO_INCIDENT
    named = {
        "Also in trouble": [name for name in report.map.named(Health.TROUBLED) if name not in told],
        "Among those checked and clear" if only_some else "Checked and clear": report.map.named(Health.CLEAR),
        "Not seen": report.map.named(Health.UNSEEN),
    }
    return [f"{lead}: {listed(names, MOST_NAMES)}." for lead, names in named.items() if names]


def _after(title: str, whole: str) -> str:
    text = whole.removeprefix(title).lstrip(",. ")
    return text if text == whole else text[:1].upper() + text[1:]


def _sentences(*texts: str) -> str:
    """Join the texts, with a full stop after any but the last that lacks one."""
    present = [text for text in texts if text]
    return " ".join(
        [*(text if text.endswith((".", "?", "!", "…")) else f"{text}." for text in present[:-1]), *present[-1:]]
    )


def fault_title(fault: Fault) -> str:
    return f"{fault.component}: {cause_words(fault.cause or 'unknown')}"


def fault_state(fault: Fault) -> str:
    """Return whether the fault lasted to the end of the window, or nothing if that is not known."""
    if fault.ongoing is None:
        return ""
    return "Still going on at the end of the window." if fault.ongoing else "Over by the end of the window."


def fault_line(fault: Fault) -> str:
    title = fault_title(fault)
    return _sentences(title, _after(title, fault.summary), fault_state(fault))


def fact_line(fact: Fact) -> str:
    return cited(f"{fact.text} [{', '.join(cited_ids(fact))}]", fact) if fact.citations else fact.text


def further_faults(report: Report) -> list[FurtherFault]:
    """Return the faults after the first, which the headline and the evidence already cover."""
    faults = report.diagnosis.faults
    return [
        FurtherFault(
            f"Fault {number} of {len(faults)}",
            title := fault_title(fault),
            _sentences(_after(title, fault.summary), fault_state(fault), f"Confidence {fault.confidence:.2f}."),
            fault.facts,
            fault.since,
        )
        for number, fault in enumerate(faults[1:], 2)
    ]


def commits_heading(commits: Sequence[Commit]) -> str:
    return "Suspect commits" if len(commits) > 1 else "Suspect commit"


def commit_title(commit: Commit) -> str:
    return f"{commit.id[:SHORT_COMMIT]} “{commit.subject}”, by {commit.author}"


def commit_line(commit: Commit) -> str:
    return f"{commit_title(commit)}. {fact_line(commit.fact)}"


def commit_diff(commit: Commit) -> str:
    """Return the hunk under its file's name, or nothing if there is none."""
    return printable(f"{one_line(commit.path or '')}\n{commit.hunk}").strip() if commit.hunk else ""


def unrelated_lines(faults: Sequence[Fault]) -> list[str]:
    lines = [
        cited(_sentences(fault_line(fault), fact_line(fault.facts[0])), fault.facts[0])
        if fault.facts
        else fault_line(fault)
        for fault in faults[:MOST_UNRELATED]
    ]
    rest = [fault.component for fault in faults[MOST_UNRELATED:]]
    return [*lines, f"And {listed(rest, MOST_UNRELATED)}."] if rest else lines


def signal_line(report: Report) -> str:
    signal = report.signal
    if signal.kind is not SignalKind.ALERT:
        return f"{signal.title} ({report.window})"
    return f"{alert_name(signal)}, fired {iso(signal.time).replace('T', ' ')[:-1]} UTC"


def alert_name(signal: Signal) -> str:
    subject = f" on {signal.subject.name}" if signal.subject else ""
    return f"{signal.title}{subject}" + (f" ({signal.count} alerts)" if signal.count > 1 else "")


def byline(report: Report) -> str:
    diagnosis = report.diagnosis
    author = "triage" if diagnosis.author == "triage" else f"{report.model}, citations checked"
    parts = [
        f"confidence {diagnosis.confidence:.2f}",
        f"by {author}",
        f"confirmed by {report.feedback.who}" if report.feedback and report.feedback.right else "",
        f"{report.duration:.1f} s",
        spending(report.usage),
    ]
    return " · ".join(filter(None, parts))


def spending(usage: Usage) -> str:
    if not usage.turns:
        return ""
    cost = "" if usage.cost is None else f", ${usage.cost:.3f}"
    return f"{plural(usage.turns, 'turn')}, {usage.input_tokens + usage.output_tokens:,} tokens{cost}"


def caveat(report: Report) -> str | None:
    return report.incomplete and f"This is triage's report, because {report.incomplete}"


def remedy_sections(report: Report) -> list[Section]:
    """Return the sections on the fix, its verdict and any escalation. They come before `sections`."""
    proposal = report.proposal
    own = [proposal_section(proposal)] if proposal else []
    outcome = [verdict_section(report.verdict)] if report.verdict else []
    outcome += [escalation_section(report.escalation)] if report.escalation else []
    undone = [proposal_section(report.undone)] if report.undone else []
    return undone + outcome + own if proposal and proposal.undoes else own + outcome


def proposal_section(proposal: Proposal) -> Section:
    plan, noun = proposal.plan, "Undo" if proposal.undoes else "Fix"
    if proposal.status is ProposalStatus.PENDING:
        objections = [f"Review objects: {review.reason}" for review in proposal.reviews if not review.passed]
        after = [f"It has worked when: {plan.success}", f"It {'can' if plan.undo else 'cannot'} be undone."]
        after = after[:1] if plan.diff and not plan.undo else after
        return f"Proposed {noun.lower()}, not run", [
            plan.preview,
            *plan.details,
            *objections,
            *([] if proposal.undoes else after),
        ]
    decided = []
    if proposal.decided_by and proposal.decided:
        how = "Rejected" if proposal.status is ProposalStatus.REJECTED else "Approved"
        decided = [f"{how} by {proposal.decided_by} at {clock(proposal.decided)} UTC."]
    outcome_lines = filter(None, [result_line(proposal), progress_line(proposal)])
    return f"{noun}: {proposal.status.replace('_', ' ')}", [plan.preview, *decided, *outcome_lines]


def result_line(proposal: Proposal) -> str | None:
    withdrawn = proposal.result and proposal.status is ProposalStatus.WITHDRAWN
    return f"It was withdrawn: {proposal.result}." if withdrawn else proposal.result


def progress_line(proposal: Proposal) -> str | None:
    """Return how a deferred change stands, if that adds to the news that it was handed over."""
    progress = proposal.progress
    return str(progress) if progress and (progress.problem or progress.stage in (Stage.ACCEPTED, Stage.LIVE)) else None


def pending_diff(proposal: Proposal | None) -> str | None:
    """Return the diff of a proposal that awaits a decision. It is not among the lines, since its layout matters."""
    return proposal.plan.diff if proposal and proposal.status is ProposalStatus.PENDING else None


def approval_line(proposal: Proposal | None) -> str | None:
    """Return the command that approves a pending proposal. It holds the token, so keep it off public pages."""
    if proposal is None or proposal.status is not ProposalStatus.PENDING:
        return None
    return f"rootcall approve {proposal.token}"


def approval_hint(proposal: Proposal) -> str:
    return f"Until {clock(proposal.expires)} UTC, this applies it; add --dry-run to try it first:"


def verdict_section(verdict: Verdict) -> Section:
    headings = {Recovery.RECOVERED: "Recovered", Recovery.NOT_RECOVERED: "Not recovered"}
    seen = [
        f"{when}: {fact_line(fact)}"
        for when, facts in (("Before", verdict.before), ("After", verdict.after))
        for fact in facts
    ]
    return headings.get(verdict.outcome, "Recovery unknown"), seen if verdict.after else [verdict.reason]


def escalation_section(escalation: Escalation) -> Section:
    """Return the section that says why a person is needed. The patch is left out, since its layout matters."""
    return "Needs a person", [*escalation.reasons, *(["Make this change at the source:"] if escalation.patch else [])]


def passage_sections(report: Report) -> list[Section]:
    runbooks = [
        f"{passage.source}: {shortened(one_line(passage.text), PASSAGE_CHARACTERS)}"
        + (f" [{passage.evidence}]" if passage.evidence else "")
        for passage in report.passages
        if not passage.case
    ]
    earlier = [shortened(one_line(passage.text), PASSAGE_CHARACTERS) for passage in report.passages if passage.case]
    return [(heading, items) for heading, items in (("Seen before", earlier), ("Runbooks", runbooks)) if items]


def sections(report: Report) -> list[Section]:
    """Return the sections that follow the facts, leaving out the empty ones."""
    diagnosis, action = report.diagnosis, report.diagnosis.action
    arguments = action and ", ".join(f"{name}={value}" for name, value in action.parameters.items())
    every = (
        ("Suggested action, not run", [f"{action.name}({arguments})"] if action and not report.proposal else []),
        (steps_heading(diagnosis.outcome), diagnosis.next_steps),
        *passage_sections(report),
        ("Also broken, but not tied to this", unrelated_lines(diagnosis.unrelated)),
        ("Over before this began", [fact_line(fact) for fact in diagnosis.history]),
        (GUESSES, diagnosis.hypotheses),
        (RULED_OUT, diagnosis.ruled_out),
        ("Could not see", diagnosis.blind_spots),
        ("Dropped from the model's answer", diagnosis.dropped),
        ("Files read", _file_lines([file for file in report.files if file.read_as])),
        ("Files passed over", _file_lines([file for file in report.files if not file.read_as])),
    )
    return [(heading, items) for heading, items in every if items]


def steps_heading(outcome: Outcome) -> str:
    return "To confirm it, and to fix it" if outcome is Outcome.CAUSE_FOUND else "What would settle it"


def _file_lines(files: Sequence[InputFile]) -> list[str]:
    """Return a line for each file or, if there are many, for each kind that was read and each reason that was given."""
    if len(files) <= MOST_FILES:
        return [f"{file.name}: {', '.join(filter(None, [file.read_as, file.detail]))}" for file in files]
    groups: dict[str, list[str]] = defaultdict(list)
    for file in files:
        groups[file.read_as or file.detail].append(file.name)
    lines = [f"{listed(names, 3)}: {what}" for what, names in groups.items()]
    rest = sum(map(len, list(groups.values())[MOST_FILES:]))
    return [*lines[:MOST_FILES], *([f"And {rest} more, which the report's JSON lists."] if rest else [])]


def change_line(change: Change) -> str:
    """Return the change's kind and its fact, with whatever else is known that the fact does not say."""
    text = _with_short_quotes(change.observation.text)
    commits = [commit[:SHORT_COMMIT] for commit in (change.previous_commit, change.commit) if commit]
    known = (
        ("Version ", " → ", [change.previous_version, change.version] if change.version else []),
        ("Commit ", " → ", commits if change.commit else []),
        ("By ", "", [change.author]),
    )
    details = [
        lead + between.join(filter(None, values)) + "."
        for lead, between, values in known
        if any(value and value not in text for value in values)
    ]
    kind = "" if change.kind is ChangeKind.OTHER else f"{change.kind.capitalize()}: "
    return kind + fact_line(change.observation.model_copy(update={"text": _sentences(text, *details)}))


def _with_short_quotes(text: str) -> str:
    return re.sub("“([^”]*)”", lambda match: f"“{shortened(match[1], QUOTED_CHANGE)}”", text)


def chart_of(fact: Fact, report: Report) -> Chart | None:
    """Return a fact's chart. Several facts may cite one series, each with figures of its own."""
    quoted = {(citation.evidence, citation.quote) for citation in fact.citations}
    found = [chart for chart in report.charts if (chart.evidence, chart.quote) in quoted]
    return min(found, key=lambda chart: chart.figures != fact.figures, default=None)


def cited_ids(fact: Fact) -> list[str]:
    return list(dict.fromkeys(citation.evidence for citation in fact.citations))


def bounds(values: Sequence[float | None]) -> tuple[float, float]:
    """Return the range to draw. It is never so narrow that a steady series' noise looks like an event.

    It is widened towards zero, so that a share never seems able to pass 100%.
    """
    present = [value for value in values if value is not None] or [0.0]
    low, high = min(present), max(present)
    least = 0.1 * max(abs(low), abs(high)) or 1.0
    return (min(low, high - least), high) if high > 0 else (low, max(high, low + least))


def sparkline(values: Sequence[float | None], width: int = 16) -> str:
    points = thinned(range(len(values)), values, width) if len(values) > width else values
    cells = [points[cell * len(points) // width] for cell in range(width)]
    low, high = bounds(cells)
    floor = min((value for value in cells if value is not None), default=low)
    return "".join(
        " " if value is None else BARS[round((value - floor) / (high - low) * (len(BARS) - 1))] for value in cells
    )
