"""Judges series against their technologies' thresholds. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rootcall.packs.prometheus.batches import Series
from rootcall.plugin import Fact, Figures, Finding, Role, Severity, Subject
from rootcall.sdk.metrics import Floats, Threshold, quantile
from rootcall.sdk.technologies import Advice, Measure, filled
from rootcall.sdk.text import listed, quantity
from rootcall.sdk.times import clock
from rootcall.sdk.timeseries import FEWEST_HELD, episodes, hold_samples

MOST_PARTS = 3  # of one component that get a finding for one signal
PARTS = {"mountpoint": "filesystem", "queue": "queue", "topic": "topic"}  # labels that name a part, with its kind
USUAL_SHARE = 0.25  # this quantile of a series is its usual level, even if it is in trouble for most of the window
ROUTINE_SHARE = 0.5  # of the earlier samples; a threshold that was passed for more of them is passed as a rule
ROUTINE_EPISODES = 6  # so is one that was passed this many times before, as by a job that runs every few minutes
FAR_FROM_MEDIAN = 0.25  # of the median; a worst value that is further from it is said as well
WARMING_SAMPLES = 2  # a rate has no value for the first samples of a server's history


@dataclass(frozen=True)
class Crossing:
    """The latest stretch for which a series stayed past its threshold."""

    since: float | None
    """None if it has been past it all along, or as a rule."""
    until: float | None
    level: float
    """Its median while it was past."""
    usual: float | None
    worst: float


def crossing_of(values: Floats, times: Floats, measure: Measure) -> Crossing | None:
    present = np.isfinite(values)
    if measure.threshold is None or not present.any():
        return None
    hold = hold_samples(float(times[1] - times[0]) if len(times) > 1 else 0.0, len(times))
    past = values < measure.threshold if measure.above is None else values > _threshold_for(values, measure)
    if not past.any() or not (held := _lasting_stretches(past, hold, once=measure.once)):
        return None
    latest = held[-1]
    before = values[: latest.start][present[: latest.start]]
    routine = len(held) > ROUTINE_EPISODES or past[: latest.start].sum() > ROUTINE_SHARE * latest.start
    ended = len(times) - latest.stop >= max(FEWEST_HELD, hold // 2)
    during = np.sort(values[latest][past[latest]])
    return Crossing(
        since=None if routine or latest.start <= WARMING_SAMPLES else float(times[latest.start]),
        until=float(times[latest.stop]) if ended else None,
        level=float(during[len(during) // 2]),
        # A query that filters has samples only in trouble, and those on the way up are not its usual level.
        usual=quantile(before, 0.5)
        if len(before) and len(before) >= min(hold, latest.start - WARMING_SAMPLES)
        else None,
        worst=float(during[0 if measure.above is None else -1]),
    )


def risen_to(values: Floats, measure: Measure) -> float:
    """Return the multiple of its usual level that a series must pass, if its signal asks for a rise."""
    # A query that filters has no samples while all is well, so a gap counts as nothing.
    return quantile(np.nan_to_num(values), USUAL_SHARE) * (measure.rise or 0.0)


def _threshold_for(values: Floats, measure: Measure) -> float:
    threshold = measure.threshold or 0.0
    raised = max(threshold, risen_to(values, measure)) if measure.rise else threshold
    return threshold if measure.harmful and not (values > raised).any() else raised


def thresholds_of(judged: Iterable[tuple[Subject, Series]]) -> Iterator[Threshold]:
    for subject, series in judged:
        if measure := series.plan.measure:
            crossing = crossing_of(series.values, series.evidence.data.times, measure)
            faulty = crossing and crossing.until is None and _severity(measure, crossing) is not Severity.INFO
            parts = [f"{label}={series.labels[label]}" for label in series.plan.apart if label in series.labels]
            yield Threshold(
                series.evidence.id,
                series.row,
                subject,
                f"{measure.name} ({', '.join(parts)})" if parts else measure.name,
                _threshold_for(series.values, measure) if faulty else measure.threshold or 0.0,
                measure.below is not None,
                measure.unit,
                measure.cause if faulty else None,
            )


def _lasting_stretches(past: np.ndarray, hold: int, *, once: bool) -> list[slice]:
    """Return the stretches that lasted long enough. Half as long will do for one that is still going on."""
    stretches = episodes(past.astype(float), 0.5)
    young = max(FEWEST_HELD, hold // 2)
    return [
        stretch
        for stretch in stretches
        if once or stretch.stop - stretch.start >= (young if stretch.stop >= len(past) - 1 else hold)
    ]


def threshold_findings(judged: Iterable[tuple[Subject, Series]]) -> Iterator[Finding]:
    """Yield a finding for each threshold that was crossed, and a clear one for each component that crossed none."""
    by_subject: dict[Subject, dict[str, list[Series]]] = defaultdict(lambda: defaultdict(list))
    for subject, series in judged:
        if np.isfinite(series.values).any():
            by_subject[subject][series.plan.name].append(series)
    for subject, signals in by_subject.items():
        found = [finding for parts in signals.values() for finding in _findings(subject, parts)]
        yield from found
        if all(finding.until or finding.severity is Severity.INFO for finding in found):
            yield _clear(subject, signals)


def _findings(subject: Subject, parts: Sequence[Series]) -> Iterator[Finding]:
    several = len({series.labels.get("instance") for series in parts}) > 1
    crossed = [
        (crossing, measure, series)
        for series in parts
        if (measure := series.plan.measure)
        and (crossing := crossing_of(series.values, series.evidence.data.times, measure))
    ]
    crossed.sort(key=lambda found: (found[0].until is not None, -(found[0].since or 0.0), -found[0].level))
    for crossing, measure, series in crossed[:MOST_PARTS]:
        names = {**series.labels, "component": subject.name, "value": quantity(crossing.level, measure.unit)}
        text = _sentence(measure, crossing, names, several=several)
        confirm, cure = Advice(measure.confirm, measure.cure).naming(names)
        figures = Figures(unit=measure.unit, threshold=measure.threshold, **vars(crossing))
        yield Finding(
            subject=subject,
            severity=_severity(measure, crossing),
            role=measure.role,
            inferred=measure.evidence != "direct",
            cause=measure.cause,
            observation=Fact(text=text, citations=(series.citation,), figures=figures),
            since=crossing.since,
            until=crossing.until,
            part=next((f"{kind} {names[label]}" for label, kind in PARTS.items() if names.get(label)), None),
            confirm=confirm or None,
            cure=cure or None,
        )


def _severity(measure: Measure, crossing: Crossing) -> Severity:
    """Return a crossing's severity. One that predates the trouble, or recurs every few minutes, is weak evidence."""
    if crossing.since is None:
        return Severity.WARNING if measure.harmful and measure.evidence != "weak" else Severity.INFO
    return Severity.WARNING if measure.evidence == "weak" else Severity.CRITICAL


def _sentence(measure: Measure, crossing: Crossing, names: Mapping[str, str], *, several: bool) -> str:
    side = "under" if measure.above is None else "over"
    threshold = quantity(measure.threshold or 0.0, measure.unit)
    says = measure.says or f"has {measure.name} at {{value}}, {side} the threshold of {threshold}"
    labels = [*measure.apart, "instance"] if several else measure.apart
    unsaid = [f"{label}={names[label]}" for label in labels if names.get(label) and f"{{{label}}}" not in says]
    unsaid = [] if names["component"] in names.get("instance", "") and not measure.apart else unsaid
    text = f"{names['component']} {filled(says, names)}" + (f" ({listed(unsaid)})" if unsaid else "")
    text += f", from {clock(crossing.since)}" if crossing.since else ", as it has for most of the window"
    text += f" to {clock(crossing.until)}" if crossing.until else ""
    if "{value}" in says and abs(crossing.worst - crossing.level) > FAR_FROM_MEDIAN * abs(crossing.level):
        text += f"; at its worst, {quantity(crossing.worst, measure.unit)}"
    if crossing.since and crossing.usual is not None and "{value}" in says:
        text += f"; before, that was {quantity(crossing.usual, measure.unit)}"
    return f"{text}."


def _clear(subject: Subject, signals: Mapping[str, Sequence[Series]]) -> Finding:
    text = f"{subject.name} is past none of the limits that were read: {listed(list(signals))}."
    fact = Fact(text=text, citations=(next(iter(signals.values()))[0].citation,))
    return Finding(subject=subject, severity=Severity.INFO, role=Role.CLEAR, observation=fact)
