"""Decides whether a trouble in the logs is new, was always there, or had ended, and when."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from rootcall.core.diagnosis import Role
from rootcall.core.frozen import frozen
from rootcall.logs import Record
from rootcall.logs.episodes import Episode
from rootcall.logs.survey import Survey, Trouble, time_of
from rootcall.timeseries.levels import GUARD_SECONDS
from rootcall.triage.shares import FIRM_NATS, FIRM_SAMPLES, GROWTH, surprise

LEAD_SECONDS = 300.0  # errors that began this long before a known onset, and went on, are still its cause
SLIGHT_GROWTH = 4.0  # enough for errors so many that chance cannot account for them
LASTING_SECONDS = 600.0  # how long a condition that is logged only once is taken to hold
LEAST_QUIET = 3.0  # lines or idle spells before a first error, without which it stood from the start
MOST_SPLITS = 40  # the moments that are tried as a trouble's beginning
REGULAR_EPISODES = 4
REGULAR_SLACK = 0.15  # of the period; episodes that keep time this well are a schedule's


@frozen
class Turn:
    """A rise in a trouble's rate: the records from then on, compared with those before."""

    trouble: Trouble
    records: Sequence[Record]
    before: int
    nats: float
    """The log-likelihood ratio that its rate rose. 0 if it did not."""
    until: float | None
    standing: bool = False
    routine: bool = False
    left_out: int = 0
    """The records of earlier episodes, which `before` does not count."""

    @property
    def since(self) -> float:
        return time_of(self.records[0])


def turns_of(survey: Survey, trouble: Trouble, onset: float, *, dated: bool) -> Iterator[Turn]:
    """Return the trouble's turn at the onset, and its latest episode that had ended by then.

    `dated` says that the onset is known, so that only a rise at about that time counts."""
    start, _ = survey.covered[trouble.service]
    guard = GUARD_SECONDS if survey.baseline_lines else min(GUARD_SECONDS, max(0.0, onset - start) / 4)
    ended = [episode for episode in trouble.episodes if (_until(survey, trouble, episode) or onset) < onset]
    past = [episode for episode in ended if episode.sustained]
    if len(past) >= REGULAR_EPISODES and not dated:
        past = []  # with nothing to single out one of so many episodes, they are how it usually behaves
    if past and (turn := _turn(survey, trouble, past[-1].first, past[-1].stop, past[:-1])):
        yield turn
    first = ended[-1].stop if ended else 0
    if first == len(trouble.records):
        return
    running = trouble.episodes[len(ended)]
    at_onset = max(first, bisect_left(trouble.times, onset - guard))
    splits = {at_onset, max(first, bisect_left(trouble.times, onset))}
    if not dated:
        splits |= {episode.first for episode in trouble.episodes[len(ended) :][:MOST_SPLITS]}
    elif running.start >= onset - LEAD_SECONDS:
        splits.add(first)
    stop = len(trouble.records)
    risen = [turn for split in sorted(splits) if split < stop and (turn := _turn(survey, trouble, split, stop, past))]
    if not dated and not risen and (found := best_turn(survey, trouble)) and found.nats >= FIRM_NATS:
        risen = [found]
    if risen:
        yield max(risen, key=lambda turn: turn.nats)
    elif not trouble.baseline:
        until = _until(survey, trouble, trouble.episodes[-1])
        yield Turn(trouble, trouble.records[first:], first, 0.0, until, standing=True)


def best_turn(survey: Survey, trouble: Trouble) -> Turn | None:
    """Return the clearest rise of a trouble, wherever it lies. Of several episodes, it is in the last long one."""
    sustained = [episode for episode in trouble.episodes if episode.sustained]
    earlier = sustained[:-1] if len(sustained) <= REGULAR_EPISODES else []
    first, stop = earlier[-1].stop if earlier else 0, len(trouble.records)

    def best(splits: Sequence[int]) -> Turn | None:
        turns = (_turn(survey, trouble, split, stop, earlier) for split in splits)
        return max(filter(None, turns), key=lambda turn: turn.nats, default=None)

    step = (stop - first) // MOST_SPLITS + 1
    found = best(
        [
            *range(first, stop, step),
            *(episode.first for episode in sustained[-1:] + sustained[:1] if episode.first >= first),
        ]
    )
    while found and step > 1:
        split, finer = stop - len(found.records), step // MOST_SPLITS + (step > MOST_SPLITS) or 1
        found, step = best([split, *range(max(first, split - step), min(stop, split + step), finer)]), finer
    return found


def _turn(survey: Survey, trouble: Trouble, first: int, stop: int, past: Sequence[Episode]) -> Turn | None:
    """Return the rise from record `first` on, if there is one. The `past` episodes are left out of the baseline."""
    start, end = survey.covered[trouble.service]
    last = next(episode for episode in reversed(trouble.episodes) if episode.first < stop)
    since, count, until = trouble.times[first], stop - first, _until(survey, trouble, last)
    left_out = sum(episode.size for episode in past)
    before = first - left_out + trouble.baseline
    # Its own records are left out of the exposure, or a log of errors alone could never show a rise.
    quiet = survey.exposure(start, since) - survey.exposure(since, since) + survey.baseline_lines - before
    quiet -= sum(survey.exposure(max(start, episode.start), episode.end) for episode in past)
    if quiet < LEAST_QUIET:
        return None
    usual = (
        [] if past else [episode.size for episode in trouble.episodes if episode.stop <= first and episode.sustained]
    )
    if len(usual) > 1 and last.size < SLIGHT_GROWTH * max(usual):
        return None  # one more burst like the others
    if until is not None and last.sustained:
        quiet += survey.exposure(until, end) / 2 if stop == len(trouble.records) else 0.0
        end = until
    during = max(1.0, survey.exposure(since, end) - count)
    growth = (count / during) / (before / quiet) if before else float("inf")
    nats = surprise(before, round(quiet) + before, count, round(during) + count)
    if growth <= GROWTH and (growth <= SLIGHT_GROWTH or nats < 3 * FIRM_NATS):
        return None
    # Errors that come all the time leave a short gap at the start of the log too.
    if not (before or past) and count / during * quiet < LEAST_QUIET and count > LEAST_QUIET:
        return None
    routine = _regular([*past, last])
    return Turn(trouble, trouble.records[first:stop], before, nats, until, routine=routine, left_out=left_out)


def _until(survey: Survey, trouble: Trouble, episode: Episode) -> float | None:
    """Return when an episode ended, or None unless the log went on for long enough to show that it had."""
    _, end = survey.covered[trouble.service]
    # A client repeats a server's lasting alarm for as long as it meets it, and so shows its end as any error does.
    repeated = trouble.meaning and not trouble.meaning.own and episode.stop - episode.first >= FIRM_SAMPLES
    if trouble.meaning and trouble.meaning.signature.lasts and not repeated:
        cleared = (
            time_of(event.record)
            for event in survey.events.get(trouble.service, ())
            if event.meaning.role is Role.CLEAR and time_of(event.record) >= episode.end
        )
        until = min(next(cleared, float("inf")), episode.end + LASTING_SECONDS)
        later = trouble.times[episode.stop : episode.stop + 1]
        return min([until, *later]) if until <= end or later else None
    return episode.end if end - episode.end > episode.pause else None


def _regular(episodes: Sequence[Episode]) -> bool:
    periods = [later.start - earlier.start for earlier, later in pairwise(episodes[-REGULAR_EPISODES - 1 :])]
    if len(periods) < REGULAR_EPISODES:
        return False
    return all(abs(period - median(periods)) <= REGULAR_SLACK * median(periods) for period in periods)
