"""The words and small pictures that every rendering of a report shares."""

import re
from collections.abc import Sequence

from rootcall.core.diagnosis import Fact, Outcome, cause_words
from rootcall.core.report import Chart, Report, Usage
from rootcall.core.signal import SignalKind
from rootcall.core.times import iso
from rootcall.core.units import plural

BARS = "▁▂▃▄▅▆▇█"
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Without the characters that could steer a terminal or reverse the text."""
    return _CONTROL.sub("�", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def headline(report: Report) -> str:
    diagnosis = report.diagnosis
    if diagnosis.outcome is Outcome.CAUSE_FOUND:
        return f"{diagnosis.component}: {cause_words(diagnosis.cause or 'unknown')}"
    return "No incident" if diagnosis.outcome is Outcome.NO_INCIDENT else "Inconclusive"


def summary(report: Report) -> str:
    """The summary, less the headline if it opens with it."""
    text = report.diagnosis.summary.removeprefix(headline(report)).lstrip(",. ")
    return text if text == report.diagnosis.summary else text[:1].upper() + text[1:]


def signal_line(report: Report) -> str:
    signal = report.signal
    if signal.kind is not SignalKind.ALERT:
        return f"{signal.title} ({report.window})"
    subject = f" on {signal.subject.name}" if signal.subject else ""
    group = f" ({signal.count} alerts)" if signal.count > 1 else ""
    return f"{signal.title}{subject}{group}, fired {iso(signal.time).replace('T', ' ')[:-1]} UTC"


def byline(report: Report) -> str:
    diagnosis = report.diagnosis
    author = "triage" if diagnosis.author == "triage" else f"{report.model}, citations checked"
    parts = [
        f"confidence {diagnosis.confidence:.2f}",
        f"by {author}",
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


def sections(report: Report) -> list[tuple[str, Sequence[str]]]:
    """What follows the facts, each with its heading; only those that hold something."""
    diagnosis, action = report.diagnosis, report.diagnosis.action
    arguments = action and ", ".join(f"{name}={value}" for name, value in action.parameters.items())
    every = (
        ("Suggested action, not run", [f"{action.name}({arguments})"] if action else []),
        ("What changed", _timeline(report)),
        ("Hypotheses, not checked", diagnosis.hypotheses),
        ("Ruled out", diagnosis.ruled_out),
        ("Could not see", diagnosis.blind_spots),
        ("Dropped from the model's answer", diagnosis.dropped),
    )
    return [(heading, items) for heading, items in every if items]


def _timeline(report: Report) -> list[str]:
    entries = [
        (one.time, f"{one.observation.text} [{', '.join(cited_ids(one.observation))}]") for one in report.changes
    ]
    entries += [(report.onset, "The trouble began.")] if entries and report.onset else []
    day = iso(report.window.end)[:10]
    return [f"{iso(time)[:-1].removeprefix(f'{day}T').replace('T', ' ')} {text}" for time, text in sorted(entries)]


def chart_of(fact: Fact, report: Report) -> Chart | None:
    cited = {(citation.evidence, citation.quote) for citation in fact.citations}
    return next((chart for chart in report.charts if (chart.evidence, chart.quote) in cited), None)


def cited_ids(fact: Fact) -> list[str]:
    return list(dict.fromkeys(citation.evidence for citation in fact.citations))


def bounds(values: Sequence[float | None]) -> tuple[float, float]:
    """The range to draw. It is never so narrow that a steady series' noise looks like an event."""
    present = [value for value in values if value is not None] or [0.0]
    low, high = min(present), max(present)
    return low, low + (max(high - low, 0.1 * max(abs(low), abs(high))) or 1.0)


def sparkline(values: Sequence[float | None], width: int = 16) -> str:
    cells: list[float | None] = []
    for cell in range(width):
        first = cell * len(values) // width
        present = [
            value for value in values[first : max((cell + 1) * len(values) // width, first + 1)] if value is not None
        ]
        cells.append(sum(present) / len(present) if present else None)
    low, high = bounds(cells)
    return "".join(
        " " if value is None else BARS[round((value - low) / (high - low) * (len(BARS) - 1))] for value in cells
    )
