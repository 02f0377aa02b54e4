"""Samples log lines, keeping rare patterns and errors."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from rootcall.plugin import LogLine
from rootcall.sdk.logs import Level, record_of

FEWEST = 2  # lines of each pattern: its first and its last


def thinned(lines: Sequence[LogLine], most: int) -> tuple[Sequence[LogLine], bool] | None:
    """Return at most so many whole entries, and whether all of the errors are among them.

    The commonest patterns are thinned evenly, and rare ones stay whole. Errors get at least half of the room. Return
    None if there are too many patterns for that."""
    errors: dict[tuple[str, str], list[int]] = defaultdict(list)
    others: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, line in enumerate(lines):
        record = record_of(line)
        (errors if record.level >= Level.ERROR else others)[line.service, record.key].append(place)
    other_count = sum(map(len, others.values()))
    kept_errors = _evenly(errors.values(), max(most // 2, most - other_count))
    kept_others = None if kept_errors is None else _evenly(others.values(), most - len(kept_errors))
    if kept_errors is None or kept_others is None:
        return None
    # Triage would take a line that the sample lacks for a step that its request skipped.
    kept = [lines[place]._replace(span_id="") for place in sorted(kept_errors + kept_others)]
    return kept, len(kept_errors) == len(lines) - other_count


def _evenly(patterns: Collection[list[int]], room: int) -> list[int] | None:
    kept: list[int] = []
    for done, places in enumerate(sorted(patterns, key=len)):
        share = (room - len(kept)) // (len(patterns) - done)
        if len(places) <= share:
            kept += places
        elif share >= FEWEST:
            kept += (places[step * (len(places) - 1) // (share - 1)] for step in range(share))
        else:
            return None
    return kept
