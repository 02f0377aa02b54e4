"""Replays labelled bundles, sample by sample, through a watcher's detector with its default settings.

    python bench/watch_replay.py DIR...

Each DIR holds bundles and their labels.csv. Every series that its name shows to be latency, errors, CPU, memory
or connections is watched as a PromQL query with no threshold would be. The detector is never told the start.
"""

import math
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from rootcall.app.labels import labelled_cases
from rootcall.core.metrics import meaning_of
from rootcall.packs.bundle import read_bundle
from rootcall.packs.prometheus.settings import Watched
from rootcall.packs.prometheus.skill import gauge_of
from rootcall.plugin import Kind, Reading, Unit
from rootcall.watch.detector import Detector
from rootcall.watch.settings import Pace

COLUMNS = ("bundles", "news after the start", "news names the component", "news before the start")


def news_in(table):
    """When each notification would have been sent, and its text. Any one of them opens a case."""
    gauges, series = {}, []
    for labels, values in zip(table.labels, table.values, strict=True):
        component, _, name = labels["__name__"].partition("::")
        # Whoever writes a query says whether its share is in percent; a bundle's column may not.
        percent = meaning_of(name)[:2] == (Kind.SUCCESS, Unit.NONE) and np.fmax.reduce(values) > 1.5
        gauge = gauges.setdefault(name, gauge_of(Watched(name=name, query=name, unit="percent" if percent else None)))
        if gauge.cause:
            series.append((name, component, values.tolist()))
    detector = Detector(gauges.get, Pace(interval=table.step))
    for at, now in enumerate(table.times.tolist()):
        readings = [Reading(name, values[at], of=of) for name, of, values in series if math.isfinite(values[at])]
        yield from ((now, alarm.series) for alarm in detector.judge(now, readings, "no data").news)


def main(folders):
    tallies = {}
    for case in (case for folder in folders for case in labelled_cases(Path(folder))):
        bundle = read_bundle(case.path)
        news = list(news_in(bundle.metrics))
        after = [text for when, text in news if when >= bundle.incident.start]
        named = bool(case.component) and any(case.component in text for text in after)
        marks = Counter(dict(zip(COLUMNS, (1, bool(after), named, len(after) < len(news)), strict=True)))
        for name in (case.set, "all incidents" if case.component else "all quiet"):
            tallies.setdefault(name, Counter()).update({column: int(mark) for column, mark in marks.items()})
    print(f"{'set':16}", *COLUMNS, sep="  ")
    for name in sorted(tallies, key=lambda name: name.startswith("all ")):
        print(f"{name:16}", *(f"{tallies[name][column]:>{len(column)}}" for column in COLUMNS), sep="  ")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
