"""`python -m lab record`, `score` and `demo`."""

import os
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

from lab.stack.catalog import KEPT, RECORDABLE
from lab.stack.recording import record
from lab.stack.replay import Replay
from rootcall.app.grading import Grade, misleads

DEMO = ("store", "postgres-lock")


def record_stacks(folder, names, faults=()):
    """Records stacks side by side, each into `folder/NAME`. Returns the faults that fired no alert."""
    with ProcessPoolExecutor(len(names)) as pool:
        runs = [pool.submit(record, RECORDABLE[name], folder / name, faults) for name in names]
    return [fault for run in runs for fault in run.result()]


def keep(folder, names):
    """Makes recordings the ones that the tests replay."""
    for name in names:
        shutil.make_archive(KEPT / name, "zip", folder / name)


def score(scratch, recordings, cases=()):
    """Prints each case's grade, from metrics alone and with logs, and then the totals."""
    os.environ["ROOTCALL_HOME"] = str(scratch)
    totals, misleading = defaultdict(Counter), Counter()
    for recording in recordings or sorted(KEPT.glob("*.zip")):
        with Replay(recording) as replay:
            for case in [case for case in replay.labels if not cases or case in cases]:
                for sources, logs in (("metrics", False), ("with logs", True)):
                    mark, diagnosis = replay.graded(case, logs=logs)
                    group = f"{'faults' if replay.labels[case]['component'] else 'no fault'}, {sources}"
                    totals[group][mark] += 1
                    misleading[group] += misleads(mark, diagnosis.confidence)
                    answer = f"{mark:<10}{diagnosis.confidence:.2f} {diagnosis.summary[:120]}"
                    print(f"{recording.stem:<9}{case:<29}{sources:<10}{answer}", flush=True)
    for group, marks in sorted(totals.items()):
        counts = ", ".join(f"{marks[mark]} {mark}" for mark in Grade if marks[mark])
        print(f"{group}: {counts} of {marks.total()}; confidently misleading: {misleading[group]}")


def export_demo(scratch, path):
    """Writes the bundle that `rootcall demo` ships."""
    os.environ["ROOTCALL_HOME"] = str(scratch)
    stack, case = DEMO
    with Replay(KEPT / f"{stack}.zip") as replay:
        report = replay.investigate(case, logs=True)
    print(report.diagnosis.summary)
    subprocess.run([sys.executable, "-m", "rootcall", "export", report.case, path], check=True)
