"""Shows that triage of logs is linear in lines and in distinct patterns: `python bench/log_speed.py`."""

import json
import random
import time

from rootcall.core.evidence import Evidence, Status
from rootcall.plugin import LogLine, Logs, Signal, Telemetry
from rootcall.triage.engine import triage
from rootcall.triage.inputs import TriageInput

START, SECONDS = 1_700_000_000.0, 3600
SIZES = (5_000, 20_000, 80_000)
CULPRIT = "svc3"


def plain(chance):
    return f"INFO order {chance.randrange(10**6)} served in {chance.randrange(20, 40)}ms"


def structured(chance):
    request = f"{chance.getrandbits(64):x}"
    return json.dumps({"level": "info", "msg": "served", "request_id": request, "took_ms": chance.randrange(20, 40)})


def one_error(_):
    return "ERROR write /data/wal: no space left on device"


def distinct_error(chance):
    return f"ERROR {''.join(chance.choices('abcdefghijklmnop', k=10))} could not be priced"


# Each is how a calm line reads, how an error reads, and the share of the lines that are errors.
SHAPES = {
    "plain text": (plain, one_error, 0.05),
    "JSON": (structured, one_error, 0.05),
    "distinct errors": (plain, distinct_error, 0.9),
}


def lines_of(count, calm, error, share):
    chance, errors = random.Random(0), int(count * share)
    lines = [LogLine(START + chance.random() * SECONDS, f"svc{n % 8}", calm(chance)) for n in range(count - errors)]
    lines += (LogLine(START + (3 + chance.random()) * SECONDS / 4, CULPRIT, error(chance)) for _ in range(errors))
    return sorted(lines)


def seconds_for(lines):
    ledger = {"e1": Evidence("e1", "logs", {}, Status.OK, "", Logs(lines))}
    inputs = TriageInput(
        Signal(kind="question", title="What is wrong?", time=START + SECONDS), Telemetry(logs=("e1",)), ledger
    )
    began = time.process_time()
    diagnosis = triage(inputs).diagnosis
    assert diagnosis.component == CULPRIT, diagnosis.summary
    return time.process_time() - began


def main():
    seconds_for(lines_of(1000, *SHAPES["plain text"]))  # loads the table of signatures
    print("| Lines | " + " | ".join(f"{size:,}" for size in SIZES) + f" | {SIZES[-1] // SIZES[0]}x the lines take |")
    for name, shape in SHAPES.items():
        times = [seconds_for(lines_of(size, *shape)) for size in SIZES]
        print(f"| {name} | " + " | ".join(f"{taken:.2f} s" for taken in times) + f" | {times[-1] / times[0]:.1f}x |")


if __name__ == "__main__":
    main()
