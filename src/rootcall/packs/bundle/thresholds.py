"""Finds the saved series that end past a technology's limit, with no free space, or with a growing backlog."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rootcall.packs.bundle.leads import FEWEST, NO_EARLIER, lead, of_series
from rootcall.plugin import Evidence, Finding, Metric
from rootcall.sdk.technologies import Measure, in_use
from rootcall.sdk.text import quantity
from rootcall.sdk.times import clock

LARGE_BACKLOG = 1000
GROWING_SHARE = 0.9  # of its steps

_BACKLOG = re.compile(r"(?i)(?<![a-z])(?:lag|backlog|queue.(?:depth|length|size)|messages.ready)(?![a-z])")
_ONE_METRIC = re.compile(r"<([\w:|]+)>")
_ALWAYS_FULL = re.compile("squashfs|iso9660|erofs|nsfs|lxcfs|/snap/")
_FREE_SPACE = re.compile(r"(?i)(?!.*(?:alarm|limit))(?=.*(?:free|avail))(?=.*(?:filesystem|disk|volume|storage))")


def past_limits(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each series whose last samples are past its limit, dated if it was within it before."""
    measures = _measures_by_metric()
    for metric in metrics:
        limits = [(measure.above, measure.below, measure.cause) for measure in measures.get(metric.name, ())]
        if _FREE_SPACE.match(metric.name) and not (
            limits or _ALWAYS_FULL.search(str(evidence.data.labels[metric.row]))
        ):
            limits = [(None, np.nextafter(0, 1), "disk_pressure")]
        for above, below, cause in limits:
            present = np.isfinite(row := evidence.data.values[metric.row])
            times, values = evidence.data.times[present], row[present]
            past = values > above if above is not None else values < below
            if not (len(past) and past[-FEWEST:].all()):
                continue
            since = None if past.all() else float(times[np.flatnonzero(~past)[-1] + 1])
            said = f"ends at {quantity(float(values[-1]), metric.unit)}, and is past its limit "
            said += f"throughout; {NO_EARLIER}" if since is None else f"from {clock(since)}"
            yield lead(metric.component, of_series(evidence, metric, said), since, cause or "unknown")
            break


def growing_backlogs(evidence: Evidence, metrics: Sequence[Metric]) -> Iterator[Finding]:
    """Yield a lead for each lag or queue that is large and hardly ever falls, however slowly it grows."""
    for metric in (metric for metric in metrics if _BACKLOG.search(metric.name)):
        values = (row := evidence.data.values[metric.row])[np.isfinite(row)]
        steps = np.diff(values)
        if len(steps) >= FEWEST and values[-1] >= LARGE_BACKLOG and (steps > 0).mean() >= GROWING_SHARE:
            first, last = (quantity(float(values[at]), metric.unit) for at in (0, -1))
            fact = of_series(evidence, metric, f"keeps growing, from {first} at the start to {last} at the end")
            yield lead(metric.component, fact, None, "unknown")


def without_limit(names: Iterable[str]) -> list[str]:
    measures = _measures_by_metric()
    return [name for name in names if name not in measures and not _FREE_SPACE.match(name)]


def _measures_by_metric() -> dict[str, list[Measure]]:
    """Return the signals that only compare one metric with a threshold, and are trouble on their own."""
    found = defaultdict(list)
    for measure in (measure for technology in in_use().technologies for measure in technology.signal):
        if measure.threshold is not None and measure.evidence != "weak" and not measure.rise:
            for selector in filter(None, map(_ONE_METRIC.fullmatch, measure.query)):
                for name in selector[1].split("|"):
                    found[name].append(measure)
    return found
