"""The ranker's speed and memory: `python bench/ranker_speed.py [--baro PYTHON]`.

PYTHON is the interpreter of a scratch environment that has `fse-baro`. Both rank the same matrix in one run.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from rootcall.core.evidence import Evidence, Status
from rootcall.core.metrics import meaning_of
from rootcall.plugin import Metric, SeriesTable, Signal, Telemetry
from rootcall.triage.engine import triage
from rootcall.triage.inputs import TriageInput

POINTS, STEP, ONSET = 240, 15, 180
TIMES = 1_700_000_000.0 + STEP * np.arange(POINTS)
METRICS = ("latency_p95", "cpu", "memory", "rps", "error_ratio")
CULPRIT = "svc7"
BARO = """
import sys, time, numpy, pandas
from baro.root_cause_analysis import robust_scorer
data = numpy.load(sys.argv[1])
frame = pandas.DataFrame(data["values"].T, columns=data["names"].tolist())
frame.insert(0, "time", data["times"])
began = time.process_time()
robust_scorer(frame, inject_time=float(sys.argv[2]))
print(time.process_time() - began)
"""


def matrix(count):
    random = np.random.default_rng(0)
    names = [(f"svc{row // len(METRICS)}", METRICS[row % len(METRICS)]) for row in range(count)]
    values = random.normal(1, 0.05, (count, POINTS))
    values *= random.lognormal(0, 0.5, (count, 1))
    values[METRICS.index("error_ratio") :: len(METRICS)] *= 0.001
    values[names.index((CULPRIT, "latency_p95")), ONSET:] *= 20
    return names, values


def ranking_seconds(names, values):
    table = SeriesTable(TIMES, [{"__name__": "::".join(name)} for name in names], values)
    metrics = (Metric("e1", row, owner, name, *meaning_of(name)) for row, (owner, name) in enumerate(names))
    edges = ((f"svc{number // 4}", f"svc{number}") for number in range(1, len(names) // len(METRICS)))
    signal = Signal(kind="anomaly", title="", time=TIMES[-1], start=TIMES[ONSET])
    ledger = {"e1": Evidence("e1", "made", {}, Status.OK, "", table)}
    inputs = TriageInput(signal, Telemetry(metrics=tuple(metrics), edges=tuple(edges)), ledger)
    began = time.process_time()
    found = triage(inputs).diagnosis.component
    assert found == CULPRIT, found
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baro", metavar="PYTHON")
    baro = parser.parse_args().baro
    seconds = {}
    for count in (10_000, 30_000, 100_000):
        names, values = matrix(count)
        seconds[count] = min(ranking_seconds(names, values) for _ in range(3))
        relative = seconds[count] / count / (seconds[10_000] / 10_000)
        print(f"{count:>7,} series: {seconds[count]:.2f} s of CPU, {relative:.2f} times the first's time for each")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    if baro:
        names, values = matrix(10_000)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "matrix.npz"
            np.savez(file, values=values, times=TIMES, names=["_".join(name) for name in names])
            theirs = float(subprocess.check_output([baro, "-c", BARO, file, str(TIMES[ONSET])]).split()[-1])
        print(f"BARO on 10,000 series: {theirs:.1f} s of CPU, {theirs / seconds[10_000]:.0f} times ours")


if __name__ == "__main__":
    main()
