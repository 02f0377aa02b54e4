"""Small made-up incidents, written as bundles."""

import asyncio
import csv
import json
from dataclasses import replace

import numpy as np

from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.gathering import gather

START = 1_772_334_000  # 2026-03-01T03:00:00Z
EDGES = [["frontend", "checkout"], ["frontend", "catalog"], ["checkout", "payment"], ["checkout", "cart"]]
LATENCIES = {"frontend": 80, "checkout": 50, "catalog": 15, "payment": 20, "cart": 10}


class Incident:
    """Five services, healthy until a test changes them. Trouble starts at `START`, two thirds of the way in."""

    def __init__(self, seed=0, points=60, step=15):
        self.times = START + step * (np.arange(points) - points * 2 // 3)
        self.after = self.times >= START
        self.random = np.random.default_rng(seed)
        self.about, self.edges, self.files, self.columns = {"start": START}, list(EDGES), {}, {}
        for service, latency in LATENCIES.items():
            for metric, level in (("latency_p95_ms", latency), ("cpu", 0.2), ("memory_bytes", 2e8), ("rps", 40)):
                self.set(service, metric, level)
            self.set(service, "error_ratio", 0.0)

    def set(self, component, metric, before, after=None):
        levels = np.where(self.after, before if after is None else after, before)
        self.columns[f"{component}::{metric}"] = levels * (1 + 0.03 * self.random.standard_normal(len(self.times)))
        return self

    def slow(self, *services, by=400):
        for service in services:
            self.columns[f"{service}::latency_p95_ms"] += by * self.after
        return self

    def failing(self, *services, share=0.3):
        for service in services:
            self.set(service, "error_ratio", 0.0, share)
        return self

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        files = {"incident.json": json.dumps(self.about), "topology.json": json.dumps(self.edges)} | self.files
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        if self.columns:
            with (folder / "metrics.csv").open("w", newline="") as file:
                rows = zip(self.times, *self.columns.values(), strict=True)
                cells = (
                    [time, *("" if np.isnan(value) else f"{value:.7g}" for value in values)] for time, *values in rows
                )
                csv.writer(file, lineterminator="\n").writerows([["time", *self.columns], *cells])
        return folder

    def inputs(self, folder):
        """What triage is given for this incident."""

        async def gathered():
            bundle = intake.read_bundle(self.write(folder))
            async with open_runtime(Options(config={}, bundle=bundle, use_model=False, keep=False)) as runtime:
                inputs = await gather(intake.open_case(runtime, bundle=bundle))
                return replace(inputs, ledger=dict(inputs.ledger))

        return asyncio.run(gathered())

    def traced(self, *, own=None, gap=None, error=None, skip=None, requests=90):
        """Adds spans and logs. After the start, `own` is slow, calls to `gap` are delayed, `error` logs a
        failure, and `skip` stops making its last call."""
        spans, logs = ["trace_id,span_id,parent_id,service,operation,start_us,duration_us"], []

        def handle(service, trace, parent, began):
            broken, span = began >= START, f"{len(spans)}{service}"
            now = began + 0.004 + 0.002 * self.random.random() + 0.3 * (broken and service == own)
            text = "ERROR cannot reach the vault" if broken and service == error else f"INFO served in {len(spans)} ms"
            logs.append({"time": began, "service": service, "message": text, "trace_id": trace, "span_id": span})
            callees = [callee for caller, callee in EDGES if caller == service]
            for callee in callees[:-1] if broken and service == skip else callees:
                delay = 0.001 + 0.15 * (broken and callee == gap)
                end = handle(callee, trace, f"{span}to{callee}", now + delay) + delay
                spans.append(
                    f"{trace},{span}to{callee},{span},{service},call {callee},{now * 1e6:.0f},{(end - now) * 1e6:.0f}"
                )
                now = end
            spans.append(f"{trace},{span},{parent},{service},GET /,{began * 1e6:.0f},{(now - began) * 1e6:.0f}")
            return now

        for number, began in enumerate(np.linspace(self.times[0], self.times[-1] - 1, requests).tolist()):
            handle("frontend", f"t{number}", "", began)
        self.files |= {
            "traces.csv": "\n".join(spans) + "\n",
            "logs.jsonl": "".join(json.dumps(one) + "\n" for one in logs),
        }
        return self


def slow_payment():
    return Incident().slow("payment", "checkout", "frontend")
