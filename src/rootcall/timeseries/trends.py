"""Measures how fast a series is rising or falling, if it keeps to one direction."""

import numpy as np

from rootcall.core.series import Floats
from rootcall.timeseries.movements import noise_of

PARTS = 4  # a trend must show between each of this many parts of a stretch and the next
UNEVEN = 2.0  # times its slowest pace; no trend is taken to be faster
DEVIATIONS = 6.0  # of its noise; a series must have moved this far along a trend
RECENT_SHARES = (1 / 3, 1 / 9)  # of a window, at its end; the second sees a trend that has just begun
FEWEST_SAMPLES = 8  # fewer line up by chance
FEWEST_SECONDS = 120.0  # over less, a slope is noise or a rate's window filling


def rise_per_second(times: Floats, values: Floats) -> float:
    """Return how fast a series with no gaps rises; 0 if it does not.

    The low of each quarter must be above the one before, so that neither a step nor a sawtooth is a trend.
    """
    part = len(values) // PARTS
    if not part:
        return 0.0
    times, values = times[-part * PARTS :], values[-part * PARTS :]
    paces = np.sort(np.diff(values.reshape(PARTS, part).min(axis=1)) / np.diff(times[::part]))
    return max(float(min(paces[1], UNEVEN * paces[0])), 0.0)


def recent_trend(times: Floats, values: Floats) -> float:
    """Return how fast a series is changing at its end, per second; 0 if it is level or noisy, or took one step."""
    present = np.flatnonzero(np.isfinite(values))
    for share in RECENT_SHARES:
        stretch = present[-max(FEWEST_SAMPLES, int(len(present) * share)) :]
        if len(stretch) < PARTS or (seconds := times[stretch[-1]] - times[stretch[0]]) < FEWEST_SECONDS:
            continue
        recent = values[stretch]
        pace = rise_per_second(times[stretch], recent) or -rise_per_second(times[stretch], -recent)
        change = abs(pace) * seconds
        if change > DEVIATIONS * noise_of(recent[None, :])[0] and change >= np.ptp(recent) / UNEVEN:
            return pace
    return 0.0
