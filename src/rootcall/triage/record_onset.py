"""Finds when trouble began from logs and traces."""

from collections import defaultdict

import numpy as np

from rootcall.core.series import best_splits
from rootcall.logs import Level
from rootcall.triage.scene import Scene
from rootcall.triage.shares import NATS, surprise

RECORD_TURNS = 3  # each costs a pass over every line and span


def error_turns(scene: Scene) -> list[float]:
    """When the few errors that grew the most began to."""
    lines = sorted((line.time, line.service, line.level, line.key) for line in scene.records.current if line.time)
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, (_, service, level, key) in enumerate(lines):
        if level >= Level.ERROR:
            places[service, key].append(place)
    turns = []
    for found in places.values():
        # Each occurrence is tried as the first of the trouble.
        rises = (
            (surprise(count, place, len(found) - count, len(lines) - place), lines[place][0])
            for count, place in enumerate(found)
            if count * len(lines) < len(found) * place
        )
        turns.append(max(rises, default=(0.0, 0.0)))
    fatal = [lines[found[0]][0] for (_, key), found in places.items() if key.startswith(Level.FATAL.name)]
    return [time for nats, time in sorted(turns, reverse=True)[:RECORD_TURNS] if nats >= NATS] + fatal[-1:]


def onset_of_records(scene: Scene) -> float:
    """With no metrics: when errors and slow spans became common."""
    marks = [(span.start, float(span.error) + np.log1p(span.duration * 50)) for span in scene.spans.current]
    marks = marks or [
        (line.time, float(line.level >= Level.ERROR)) for line in scene.records.current if line.time is not None
    ]
    if not marks:
        return scene.signal.time
    times, badness = np.array(sorted(marks)).T
    if scene.spans.baseline or scene.logs.baseline:
        return float(times[0])
    second = min(int(np.searchsorted(times, times[0], side="right")), len(times) - 1)  # so that there is a before
    return float(times[max(best_splits(badness[None, :], rising=True)[0], second)])
