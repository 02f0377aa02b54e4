"""Decides whether a level is routine for a series: it recurs, or is usual at this time of day."""

from functools import cached_property

import numpy as np

from rootcall.core.frozen import frozen
from rootcall.core.series import Floats, median
from rootcall.core.times import DAY, HOUR, MINUTE
from rootcall.timeseries.baseline import BEGUN_SHARE
from rootcall.timeseries.episodes import FEWEST_HELD, episodes, worst_held

FEWEST_EPISODES = 3  # other than the present one; one or two are history
ALIKE_SHARE = 0.7  # of the present rise; an episode that went this far was like it
ROUTINE_SECONDS = 2 * HOUR  # episodes closer together than this may all be one incident
ROUTINE_SHARE = 0.25  # of the window; episodes within a smaller part of it may be one incident too
OUTLASTING = 2.0  # times the longest other episode; one that lasts longer is not like them
JITTER = 0.15  # of their period; episodes that keep time this well run on a schedule
SAME_HOUR_SECONDS = 30 * MINUTE  # a daily job or peak may come this much earlier or later
FEWEST_DAYS = 2  # the same trouble on one other day may be the same incident
LEAST_MARGIN = 1.25  # times its largest earlier rise; a smaller record never counts
CHANCE_RECORDS = 0.1  # how many records by the full margin a window of noise may be expected to hold
TAIL_INDEX = 3.0  # noise is taken to beat its record by twice the margin eight times less often


@frozen(eq=False)
class Rise:
    """One series, which went from `usual` to `level` at or after the sample `first`."""

    times: Floats
    values: Floats
    first: int
    usual: float
    level: float

    @property
    def bar(self) -> float:
        return self.usual + BEGUN_SHARE * (self.level - self.usual)

    @property
    def alike(self) -> float:
        return self.usual + ALIKE_SHARE * (self.level - self.usual)

    def began_before(self, moment: float) -> float | None:
        """Return when the series passed its bar, if it has been past it without a break since before this moment."""
        at = int(np.searchsorted(self.times, moment))
        calm = np.flatnonzero(~(self.values[: at + 1] >= self.bar))
        return float(self.times[calm[-1] + 1]) if len(calm) and calm[-1] + 1 < at else None

    def is_fading(self) -> bool:
        """Return whether its last two samples are under its bar again."""
        return bool((self.values[np.isfinite(self.values)][-2:] < self.bar).all())

    def seconds(self, stretch: slice) -> float:
        return float(self.times[stretch.stop - 1] - self.times[stretch.start] + self.times[1] - self.times[0])

    @cached_property
    def episodes(self) -> tuple[slice | None, list[slice]]:
        """The longest episode that reached the level, and the others that were like it."""
        stretches = episodes(self.values, self.bar)
        tops = np.fmax.reduceat(self.values, [stretch.start for stretch in stretches]).tolist() if stretches else []
        found = list(zip(stretches, tops, strict=True))
        reaching = [stretch for stretch, top in found if stretch.stop > self.first and top >= self.level]
        present = max(reaching, key=self.seconds, default=None)
        return present, [stretch for stretch, top in found if stretch != present and top >= self.alike]


def recurs(rise: Rise, *, later_too: bool = False, scheduled: bool = False) -> bool:
    """Return whether the window holds enough episodes like the present one, spread over hours.

    `later_too` counts those after `rise.first` as well, for a start that was only guessed. With `scheduled`, episodes
    that keep time need not be spread over hours.
    """
    present, others = rise.episodes
    others = [stretch for stretch in others if later_too or stretch.stop <= rise.first]
    lasting = [stretch for stretch in others if stretch.stop - stretch.start >= FEWEST_HELD]
    if present is None or len(others) < FEWEST_EPISODES or not lasting:
        return False
    if rise.seconds(present) > OUTLASTING * max(map(rise.seconds, lasting)):
        return False
    starts = np.sort(rise.times[[stretch.start for stretch in (*others, present)]])
    if starts[-1] - starts[0] >= max(ROUTINE_SECONDS, ROUTINE_SHARE * (rise.times[-1] - rise.times[0])):
        return True
    periods = np.diff(starts)
    return scheduled and bool(np.ptp(periods) <= 2 * JITTER * median(periods))


def happened_before(rise: Rise) -> bool:
    """Return whether an episode like the present one, and about as long, came and went some hours before it."""
    present, others = rise.episodes
    return present is not None and any(
        rise.times[present.start] - rise.times[stretch.stop - 1] >= ROUTINE_SECONDS
        and rise.seconds(present) <= OUTLASTING * rise.seconds(stretch)
        for stretch in others
    )


def usual_at_this_hour(rise: Rise, days: Floats, fewest: int = FEWEST_DAYS) -> bool:
    """Return whether the series was as bad at this hour on other days, and for about as long.

    `days` has a row for each, with its samples moved onto `rise.times`. It takes `FEWEST_DAYS` of them, or `fewest` if
    no more are known.
    """
    present, _ = rise.episodes
    if present is None:
        return False
    slack = max(SAME_HOUR_SECONDS, rise.times[1] - rise.times[0])
    near = (rise.times >= rise.times[present.start] - slack) & (rise.times <= rise.times[present.stop - 1] + slack)
    known = days[np.isfinite(days[:, present]).sum(axis=1) >= FEWEST_HELD][:, near]
    as_long = (known > rise.bar).sum(axis=1) * OUTLASTING >= (rise.values[present] > rise.bar).sum()
    alike = int((as_long & (worst_held(known, FEWEST_HELD) >= rise.alike)).sum())
    return alike >= max(fewest, min(FEWEST_DAYS, len(known)))


def other_days(rise: Rise, *, later_too: bool = False) -> Floats:
    """Return what a series did at the same times on the other days that it covers, one row for each day."""
    times, values = rise.times, rise.values
    count = int((times[-1] - times[0]) // DAY)
    if count and (present := rise.episodes[0]):
        values = values.copy()
        values[present] = rise.usual  # a fault that lasts for days is no precedent for itself
    shifts = [*range(-count, 0), *(range(1, count + 1) if later_too else ())]
    days = [np.interp(times + shift * DAY, times, values, left=np.nan, right=np.nan) for shift in shifts]
    return np.array(days).reshape(len(days), len(times))


def record_margin(series: int, share_after: float) -> float:
    """Return how many times its largest earlier rise a series must rise for that to be more than chance.

    Among many series, or over a long time, some will break their records anyway. `share_after` is the share of the
    window in which a record is looked for, which is also the chance that noise sets one there.
    """
    return float(max(LEAST_MARGIN, (series * share_after / CHANCE_RECORDS) ** (1 / TAIL_INDEX)))
