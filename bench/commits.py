"""Measures how often the guilty commit of a release is named: `python -m bench.commits [NAME...]`.

The scenarios are those of tests/triage/commit_scenarios, and are model-labelled.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.repositories import investigated
from tests.triage.commit_scenarios import SCENARIOS, build


def run(scenario):
    """Returns the guilty commit's id, or None, and the commits that rootcall named, likeliest first."""
    with TemporaryDirectory() as folder:
        built = build(scenario, Path(folder))
        report, _ = investigated(built.bundle, built.settings)
    return built.guilty, report.diagnosis.commits


def outcome(guilty, named):
    ids = [commit.id for commit in named]
    if guilty is None:
        return "wrongly named" if ids else "rightly none"
    if guilty not in ids:
        return "wrong" if ids else "none named"
    return "first" if ids[0] == guilty else "not first"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a scenario; all of them by default")
    names = parser.parse_args().names or list(SCENARIOS)
    if unknown := [name for name in names if name not in SCENARIOS]:
        parser.error(f"no scenario is named {', '.join(unknown)}. Choose from: {', '.join(SCENARIOS)}")

    with_guilty, without, strongly_wrong = [], [], 0
    for name in names:
        guilty, named = run(SCENARIOS[name])
        result = outcome(guilty, named)
        (with_guilty if guilty else without).append(result)
        strongly_wrong += any(commit.strong and commit.id != guilty for commit in named)
        print(f"{name:<30} {result}")
        for commit in named:
            label = "guilty" if commit.id == guilty else "harmless"
            print(f"    {commit.id[:7]} {label:<8} {'strong' if commit.strong else 'weak':<6} {commit.subject}")

    print(f"\nThe guilty commit is first: {with_guilty.count('first')} of {len(with_guilty)}")
    print(f"None is named when none is guilty: {without.count('rightly none')} of {len(without)}")
    print(f"A harmless commit is named as strong: {strongly_wrong} of {len(names)}")


if __name__ == "__main__":
    main()
