"""The CPU of whole commands, against another checkout's: `python -m bench.commands CHECKOUT [--runs N] [ROW...]`.

The two take turns with this interpreter and its libraries, after a round that fills Python's bytecode cache. This
checkout must name the culprit. It exits with 1 if a target is missed; the targets are against the first release.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support.bundles import START, slow_payment

ROOT = Path(__file__).parents[1]
CULPRIT = "payment"
ERRORS, SERIES, POINTS = 10_000, 100_000, 60
METRICS = ("latency_p95_ms", "cpu", "memory_bytes", "rps", "error_ratio")
LIBRARIES = """
import gc, os
gc.disable()
os.environ.update(OPENBLAS_NUM_THREADS="1", PYDANTIC_DISABLE_PLUGINS="__all__")
import asyncio, time, numpy, pydantic, rich.console, rich.table, sqlalchemy.dialects.sqlite, typer
pydantic.TypeAdapter(int)
print(time.process_time())
"""


def small(folder):
    return slow_payment().write(folder)


def distinct_errors(folder):
    """An hour of eight services' calm lines. In its last quarter one logs errors, of which no two are alike."""
    chance = random.Random(0)

    def word():
        return "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=8))

    services = [CULPRIT, *(f"svc{number}" for number in range(7))]
    calm = (f"INFO order {chance.randrange(10**6)} served in {chance.randrange(20, 40)}ms" for _ in range(2000))
    lines = [(START + chance.uniform(-2700, 900), chance.choice(services), text) for text in calm]
    lines += (
        (START + chance.uniform(0, 900), CULPRIT, f"ERROR {word()} could not price {word()}") for _ in range(ERRORS)
    )
    folder.mkdir()
    (folder / "incident.json").write_text(json.dumps({"start": START}))
    rows = (json.dumps({"time": time, "service": service, "message": text}) for time, service, text in sorted(lines))
    (folder / "logs.jsonl").write_text("\n".join(rows) + "\n")
    return folder


def wide_csv(folder):
    """Five series for each of 20,000 services. One's latency rises twentyfold, and nothing says when."""
    noise, times = np.random.default_rng(0), START + 15 * (np.arange(POINTS) - POINTS * 2 // 3)
    services = [CULPRIT, *(f"svc{number}" for number in range(1, SERIES // len(METRICS)))]
    values = np.tile([20, 0.2, 2e8, 40, 0.001], len(services)) * noise.normal(1, 0.03, (POINTS, SERIES))
    values[times >= START, 0] *= 20
    folder.mkdir()
    header = ",".join(["time", *(f"{service}::{metric}" for service in services for metric in METRICS)])
    formats = ["%d", *["%.5g"] * SERIES]
    np.savetxt(folder / "metrics.csv", np.column_stack([times, values]), formats, ",", header=header, comments="")
    return folder


def wide_csv_with_start(folder):
    (wide_csv(folder) / "incident.json").write_text(json.dumps({"start": START}))
    return folder


@dataclass(frozen=True)
class Row:
    what: str
    target: float
    """How many times faster than the other checkout it must be."""
    arguments: tuple[str, ...] = ("investigate", "--no-model")
    bundle: Callable[[Path], Path] | None = None
    new_store: bool = False
    is_long: bool = False
    """A run of seconds varies less, and is made a third as often."""


ROWS = {
    "help": Row("`--help`", 1, ("--help",)),
    "cases": Row("`cases`", 1, ("cases",)),
    "small": Row("A small bundle", 1.5, bundle=small),
    "json": Row("The same, with `--json`", 1.5, ("investigate", "--no-model", "--json"), small),
    "first": Row("The same, with a new store", 1.5, bundle=small, new_store=True),
    "errors": Row(f"{ERRORS:,} distinct log errors", 4, bundle=distinct_errors, is_long=True),
    "series": Row(f"A CSV of {SERIES:,} series", 3, bundle=wide_csv, is_long=True),
    "dated": Row("The same, told when the trouble began", 3, bundle=wide_csv_with_start, is_long=True),
}


def cpu_of(checkout, home, arguments):
    """Run a checkout's command, and return its seconds of CPU, user and system, and what it printed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ROOTCALL_", "KUBE"))}
    environment |= {"PYTHONPATH": str(checkout / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    environment |= {"ROOTCALL_HOME": str(home), "XDG_CONFIG_HOME": str(home)}
    command = [sys.executable, "-m", "rootcall", *arguments]
    with subprocess.Popen(command, env=environment, cwd=home.parent, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{checkout}: `rootcall {' '.join(arguments)}` failed")
    return used.ru_utime + used.ru_stime, output


def least_cpu(row, checkouts, runs):
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [*row.arguments, *(["--bundle", str(row.bundle(Path(scratch, "bundle")))] if row.bundle else [])]
        times = [[] for _ in checkouts]
        for _ in range(1 + (max(1, runs // 3) if row.is_long else runs)):
            for number, checkout in enumerate(checkouts):
                home = Path(scratch, f"home-{number}")
                if row.new_store:
                    shutil.rmtree(home, ignore_errors=True)
                seconds, output = cpu_of(checkout, home, arguments)
                assert checkout != ROOT or not row.bundle or names_culprit(output), output[:2000]
                times[number].append(seconds)
    return [min(own[1:]) for own in times]  # other work on the machine can only add to it


def names_culprit(output):
    if output.startswith("{"):
        return json.loads(output)["diagnosis"]["component"] == CULPRIT
    return CULPRIT in " ".join(output.splitlines()[:3])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the folder of the checkout to compare with")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--runs", type=int, default=9, help="each figure is the least of this many")
    given = parser.parse_intermixed_args()
    if not (given.checkout / "src" / "rootcall").is_dir():
        parser.error(f"{given.checkout} has no src/rootcall")
    if given.runs < 1 or set(given.rows) - set(ROWS):
        parser.error(f"give at least one run, and rows among {', '.join(ROWS)}")

    print("| CPU | The other checkout | This one | Times faster | Target |\n|---|---|---|---|---|")
    missed = False
    for row in (ROWS[name] for name in given.rows or ROWS):
        theirs, ours = least_cpu(row, (given.checkout.absolute(), ROOT), given.runs)
        met = theirs / ours >= row.target
        target = f"{row.target:g}×{'' if met else ', MISSED'}"
        print(f"| {row.what} | {theirs:.3f} s | {ours:.3f} s | {theirs / ours:.2f}× | {target} |", flush=True)
        missed |= not met
    floor = min(float(subprocess.check_output([sys.executable, "-c", LIBRARIES])) for _ in range(given.runs))
    print(f"\nPython and the libraries that any answer needs take {floor:.3f} s to import.")
    sys.exit(missed)


if __name__ == "__main__":
    main()
