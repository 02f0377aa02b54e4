"""Scores component and fault type together, with no model, on Cloud-OpsBench cases saved as labelled bundles.

    python bench/cloudops.py FOLDER...

Each folder has a labels.csv. cloudops-faults.csv says which of the benchmark's fault types each cause means.
"""

import argparse
import asyncio
import csv
from pathlib import Path
from statistics import median

from rootcall.app.benchmark import scored
from rootcall.app.labels import labelled_cases
from rootcall.app.wiring import Options

FAULTS = dict(csv.reader(Path(__file__).with_name("cloudops-faults.csv").read_text().splitlines()))


async def score(folder):
    results = [one async for one in scored(labelled_cases(folder), Options(config={}, use_model=False))]
    wrong = [one for one in results if (one.component, FAULTS.get(one.cause)) != (one.expected, one.fault)]
    for one in sorted(wrong, key=lambda one: one.fault):
        said = one.error or f"{one.outcome}, {one.component}, {one.cause}"
        print(f"  {one.case}: {one.expected}, {one.fault}; rootcall said {said}")
    right, placed = len(results) - len(wrong), sum(one.component == one.expected for one in results)
    print(
        f"{folder.name}: both right in {right} of {len(results)} ({right / len(results):.1%}), "
        f"the component in {placed}; median {median(one.seconds for one in results):.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    for given in parser.parse_args().folders:
        asyncio.run(score(given))
