"""What retrieval adds to an investigation: `python -m bench.retrieval_speed`.

The demo incident is investigated in a new process each time. Figures are medians of CPU time, and ratios are to the
same command with no runbooks and no memory.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from bench.retrieval_accuracy import LABELLED

ROUNDS = 7
SIZES = (110, 5000)


def seconds(folder, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"ROOTCALL_HOME": str(folder / "home"), "ROOTCALL_DATABASE_URL": ""}
    command = [sys.executable, "-m", "rootcall", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def prepared(folder, settings, size=0):
    """A library of `size` runbooks, which repeats the labelled ones."""
    (folder / "runbooks").mkdir(parents=True)
    texts = [path.read_text() for path in sorted((LABELLED / "runbooks").iterdir())]
    for number in range(size):
        (folder / "runbooks" / f"{number}.md").write_text(texts[number % len(texts)])
    (folder / "rootcall.yaml").write_text(json.dumps({"knowledge": settings}))
    if size:
        first, again = (seconds(folder, "knowledge", "sync") for _ in range(2))
        print(f"sync of {size} runbooks: {first:.1f} s, and {again:.1f} s with nothing changed")
    return folder


def main():
    with tempfile.TemporaryDirectory() as scratch:
        ways = {"neither": ({"memory": False}, 0), "memory alone": ({}, 0)}
        ways |= {f"{size} runbooks": ({"folders": "runbooks"}, size) for size in SIZES}
        folders = {name: prepared(Path(scratch, name), *way) for name, way in ways.items()}
        command = ("investigate", "--no-model", "--bundle", str(files("rootcall.app") / "demo.zip"))
        rounds = [{name: seconds(folder, *command) for name, folder in folders.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(one[name] for one in rounds) for name in folders}
    for name, median in medians.items():
        print(f"{name:15} {median:.2f} s, {median / medians['neither']:.2f}×")


if __name__ == "__main__":
    main()
