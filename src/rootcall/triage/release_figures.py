"""Compares a new version with the old: side by side while both ran, and otherwise before against after."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rootcall.core.diagnosis import Citation
from rootcall.core.metrics import Kind
from rootcall.core.series import Floats, median
from rootcall.core.telemetry import Metric
from rootcall.core.units import plural, quantity
from rootcall.logs import Level
from rootcall.logs.survey import time_of
from rootcall.timeseries.baseline import FEWEST_SAMPLES
from rootcall.timeseries.episodes import HOLD_SECONDS
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import samples, settled_from
from rootcall.triage.log_errors import FEW
from rootcall.triage.observations import Observation

BEFORE_SECONDS = 900.0  # of the old version's time; a day's cycle moves little in this long
# One series stands for each row: the one that got worse, or else the first.
_COMPARED = ((Kind.ERRORS, Kind.SUCCESS, Kind.ERROR_COUNT), (Kind.LATENCY,), (Kind.CPU,), (Kind.MEMORY,))


class Figure(NamedTuple):
    metric: Metric
    old: float
    new: float
    side_by_side: bool
    citation: Citation


class Comparison(NamedTuple):
    figures: Sequence[Figure]
    new_errors: int | None
    """How many kinds of error its log has only since the change. None without lines from both sides."""

    @property
    def text(self) -> str:
        """Empty if nothing could be compared."""
        sentences = []
        for together, lead in ((True, "the new version beside the old"), (False, "after against before")):
            if figures := [_words(figure) for figure in self.figures if figure.side_by_side == together]:
                sentences.append(f"{lead}, {', '.join(figures)}")
        if self.new_errors is not None:
            count = plural(self.new_errors, "new kind") if self.new_errors else "no new kind"
            sentences.append(f"{count} of error in its log")
        return "; ".join(sentences)

    @property
    def citations(self) -> tuple[Citation, ...]:
        return tuple(dict.fromkeys(figure.citation for figure in self.figures))


def _words(figure: Figure) -> str:
    metric = figure.metric
    return f"{metric.name} {quantity(figure.new, metric.unit)} against {quantity(figure.old, metric.unit)}"


def compare(change: Observation, own: Sequence[Observation], inputs: TriageInput) -> Comparison:
    """Compare an entity after a change with before it.

    `own` are the changed entity's observations, which say which of its series to show.
    """
    name, moved = change.component, {seen.metric: seen.score for seen in sorted(own, key=lambda seen: seen.score)}
    rows = [row for row, metric in enumerate(inputs.metrics) if metric.component == name and not metric.peer]
    rows.sort(key=lambda row: -moved.get(inputs.metrics[row], 0.0))
    figures: list[Figure] = []
    for kinds in _COMPARED:
        alike = [row for row in rows if inputs.metrics[row].kind in kinds]
        found = (*side_by_side(alike, inputs), *before_and_after(alike, change.since, inputs))
        figures += found[:1]
    return Comparison(figures, _new_errors(change, inputs))


def side_by_side(rows: Sequence[int], inputs: TriageInput) -> Iterator[Figure]:
    """Yield, for each series that is split by version, the newest version's level beside the oldest's."""
    versions: dict[str, list[int]] = {}
    for row in rows:
        if (inputs.metrics[row].part or "").startswith("version "):
            versions.setdefault(inputs.metrics[row].name, []).append(row)
    for split in versions.values():
        values = samples(inputs, np.array(split), inputs.metrics[split[0]].kind)
        order = np.argsort(np.isfinite(values).argmax(axis=1), kind="stable")
        old, new = values[order[0]], values[order[-1]]
        both = np.isfinite(old) & np.isfinite(new)
        came_later = np.isfinite(new).argmax() > np.isfinite(old).argmax()
        # A rate's window keeps a version that is gone alive for a while.
        if came_later and both.sum() >= FEWEST_SAMPLES and both[np.flatnonzero(np.isfinite(new))[-1]]:
            metric = inputs.metrics[split[order[-1]]]
            yield Figure(metric, median(old[both]), median(new[both]), True, inputs.cite(metric))


def before_and_after(rows: Sequence[int], moment: float, inputs: TriageInput) -> Iterator[Figure]:
    times = inputs.times
    lead = max(BEFORE_SECONDS, 2 * FEWEST_SAMPLES * inputs.step)
    before = (times < moment - inputs.step / 2) & (times >= moment - lead)
    for row in rows:
        if (metric := inputs.metrics[row]).part is None:
            values = samples(inputs, np.array([row]), metric.kind)[0]
            old, new = _level(values[before]), _level(values[times >= settled_from(moment, inputs)])
            # A success rate that is always 0 is not being measured.
            if old is not None and new is not None and (metric.kind is not Kind.SUCCESS or old > 0):
                yield Figure(metric, old, new, False, inputs.cite(metric))
                return


def _level(values: Floats) -> float | None:
    present = values[np.isfinite(values)]
    return median(present) if len(present) >= FEWEST_SAMPLES else None


def _new_errors(change: Observation, inputs: TriageInput) -> int | None:
    survey, began = inputs.survey, change.since - HOLD_SECONDS / 2
    records = survey.by_service.get(change.component, ())
    if len(records) < 2 * FEW or time_of(records[FEW - 1]) >= began or time_of(records[-FEW]) < change.since:
        return None
    new = (record for record in records if record.level >= Level.ERROR and time_of(record) >= began)
    return sum(record in survey.first_seen for record in new)
