"""A table of series in a few hundred tokens: totals, what changed, and what stands out."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from rootcall.core.series import MARK, Flags, Ints, SeriesTable, label_text, row_means, row_quantiles
from rootcall.core.thinning import thinned
from rootcall.core.times import clock, span
from rootcall.core.units import listed, number, shortened
from rootcall.gateway.series_trends import SeriesTrends, ratio
from rootcall.timeseries.collapse import total_of

FEW = 5  # up to this many series are each shown with their course
FEW_VALUES = 20  # the same for an instant, where a series is one number
COURSE_POINTS = 12
LISTED = 5
LISTED_UNLIKE = 12  # where there is no total or ranking by level to show
NAME_CHARACTERS = 140
LONG_LABEL = 64  # characters
UNSTEADY = 2  # series that range widely with no step, shown as examples
EXTREMES = 3  # series, shown for their level or for the amount by which they moved
SCRAPE_SLACK = 50  # series do not all start and end in the same scrape, so one sample in this many may be missing


def series_digest(table: SeriesTable) -> str:
    shared = {
        name: value
        for name, value in table.labels[0].items()
        if len(table) > 1 and all(labels.get(name) == value for labels in table.labels)
    }

    @cache
    def distinct(key: str) -> int:
        return len({labels.get(key) for labels in table.labels}) if key in table.labels[0] else 0

    def name(row: int) -> str:
        labels = {key: value for key, value in table.labels[row].items() if key not in shared}
        if len(label_text(labels)) > NAME_CHARACTERS:  # keep those that tell series apart, short ones first
            order = sorted(labels, key=lambda key: (len(labels[key]) > LONG_LABEL, -distinct(key)))
            labels = {key: labels[key] for key in order}
        return shortened(label_text(labels), NAME_CHARACTERS)

    heading = f"{len(table)} series"
    if len(table.times) > 1:
        # Where the data is younger than the range, a course of the whole range would be nearly all gaps.
        first = int(np.isfinite(table.values).any(axis=0).argmax())
        late = len(table.times) // COURSE_POINTS < first < len(table.times) - 1
        table = table.between(table.times[first], table.times[-1]) if late else table
        heading += f", {len(table.times)} points every {span(table.step)}"
        heading += f", with none before {clock(table.times[0])}" if late else ""
    if shared:
        heading += f", all {shortened(label_text(shared), 2 * NAME_CHARACTERS)}"
    return "\n".join([heading, *(_over_time if len(table.times) > 1 else _instant)(table, name)])


def _instant(table: SeriesTable, name: Callable[[int], str]) -> Iterable[str]:
    values = table.values[:, 0]
    order = np.argsort(-values, kind="stable")

    def lines(rows: Iterable[int]) -> Iterable[str]:
        return (f"{name(row)} {values[row]:.6g}" for row in rows)

    finite = int(np.isfinite(values).sum())
    if len(table) <= FEW_VALUES or not finite:
        yield from lines(order[:FEW_VALUES])
        return
    yield f"Sum {number(np.nansum(values))}, median {number(np.nanmedian(values))}, {int((values == 0).sum())} at zero."
    yield from ["Highest:", *lines(order[: 2 * LISTED]), "Lowest:", *lines(order[:finite][::-1][:LISTED])]


def _over_time(table: SeriesTable, name: Callable[[int], str]) -> Iterable[str]:
    trends = SeriesTrends(table)
    if len(table) <= FEW:
        for row in range(len(table)):
            yield f"{name(row)}: {trends.describe(row)}; {_extremes(table, row)}"
            yield f"  course: {course(table, row)}"
        return
    present = np.isfinite(table.values)
    measures = [_measure(labels) for labels in table.labels]
    yield from _one_metric(table, trends, name) if len(set(measures)) == 1 else _several_metrics(trends, measures, name)
    yield from _appeared_and_vanished(table, present, name)


def _measure(labels: Mapping[str, str]) -> str:
    """Return what a series measures. Triage reads many signals in one query, and tells them apart by a label."""
    return labels.get("__name__", "").rpartition("::")[2] or labels.get(MARK, "").partition(":")[0]


def _one_metric(table: SeriesTable, trends: SeriesTrends, name: Callable[[int], str]) -> Iterable[str]:
    total = SeriesTable(table.times, [{}], total_of(table.values)[None, :])
    yield f"Sum of all: {SeriesTrends(total).describe(0)}; course: {course(total, 0)}"

    changed = trends.changed
    by_amount = changed[np.argsort(-trends.amount[changed], kind="stable")][:EXTREMES]
    yield from _changes(trends, [*changed[: FEW_VALUES // 2 if len(table) <= FEW_VALUES else LISTED], *by_amount], name)
    yield from _unsteady(trends, name)

    levels = row_means(table.values)
    (typical,) = row_quantiles(levels[None, :], 0.5)
    order = np.argsort(-levels, kind="stable")[: np.isfinite(levels).sum()]
    yield f"The median series averages {number(typical[0])}. Highest and lowest averages:"
    for row in dict.fromkeys([*order[:EXTREMES], *order[-1:]]):
        yield f"{name(row)}: {number(levels[row])}{ratio(typical[0], levels[row], ' the median')}"


def _several_metrics(trends: SeriesTrends, measures: Sequence[str], name: Callable[[int], str]) -> Iterable[str]:
    """Describe series of different metrics, which cannot be summed or ranked together.

    The metrics take turns in the list, so that a noisy one hides no other."""
    seen: Counter[str] = Counter()
    turn = {}
    for row in trends.changed:
        turn[row] = seen[measures[row]]
        seen[measures[row]] += 1
    shown = set(sorted(turn, key=turn.__getitem__)[:LISTED_UNLIKE])
    yield from _changes(trends, [row for row in turn if row in shown], name)
    if len(measures) <= FEW_VALUES + FEW:
        owner = name(0).rpartition("::")[0] + "::"
        shared = owner if all(name(row).startswith(owner) for row in range(len(measures))) else ""
        unmoved = {row: trends.unmoved(row) for row in range(len(measures)) if row not in turn}
        yield from (f"{name(row).removeprefix(shared)}: {text}" for row, text in unmoved.items() if text)
        rows = (row for row, text in unmoved.items() if not text)
        if steady := [f"{name(row).removeprefix(shared)} {number(trends.usual[row])}" for row in rows]:
            yield f"Steady, near: {'; '.join(steady)}"
        return
    yield from _unsteady(trends, name)
    if unchanged := sorted(set(measures) - set(seen) - {measures[row] for row in trends.unsteady}):
        yield f"No change in any {shortened(listed(unchanged, LISTED_UNLIKE), 3 * NAME_CHARACTERS)}"


def _changes(trends: SeriesTrends, rows: Sequence[int] | Ints, name: Callable[[int], str]) -> Iterable[str]:
    shown, count = dict.fromkeys(rows), len(trends.changed)
    yield f"{count} changed beyond their own noise" + (", the most first:" if count else ".")
    yield from (f"{name(row)}: {trends.describe(row)}" for row in shown)
    if len(shown) < count:
        yield f"({count - len(shown)} more changed; ask for fewer series to see them)"


def _unsteady(trends: SeriesTrends, name: Callable[[int], str]) -> Iterable[str]:
    if len(rows := trends.unsteady):
        examples = "; ".join(f"{name(row)}: {trends.describe(row)}" for row in rows[:UNSTEADY])
        yield f"{len(rows)} more took no clear step, but are not level, such as {examples}"


def _appeared_and_vanished(table: SeriesTable, present: Flags, name: Callable[[int], str]) -> Iterable[str]:
    covered = np.flatnonzero(present.any(axis=0))
    if not len(covered):
        return
    first, last = present.argmax(axis=1), present.shape[1] - 1 - present[:, ::-1].argmax(axis=1)
    slack = max(2, len(covered) // SCRAPE_SLACK)
    for verb, rows, when in (
        ("vanished", np.flatnonzero(last < covered[-1] - slack), last),
        ("appeared", np.flatnonzero(first > covered[0] + slack), first),
    ):
        if len(rows):
            examples = "; ".join(f"{name(row)} at {clock(table.times[when[row]])}" for row in rows[:2])
            yield f"{len(rows)} {verb}, such as {examples}"


def _extremes(table: SeriesTable, row: int) -> str:
    values = table.values[row]
    present = np.flatnonzero(np.isfinite(values))
    if not len(present):
        return "all gaps"
    gaps = f", {len(values) - len(present)} gaps" if len(present) < len(values) else ""
    return (
        f"min {number(np.nanmin(values))}, max {number(np.nanmax(values))}, "
        f"last {number(values[present[-1]])} at {clock(table.times[present[-1]])}{gaps}"
    )


def course(table: SeriesTable, row: int) -> str:
    """Return a few of a series' own samples, evenly spaced, with its highest and its lowest among them."""
    points = thinned(table.times.tolist(), table.values[row].tolist(), COURSE_POINTS)
    return " ".join("_" if point is None else number(point) for point in points)
