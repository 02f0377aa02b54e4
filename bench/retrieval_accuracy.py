"""How often the right runbook is found: `python -m bench.retrieval_accuracy [--postgres] [--misses SPLIT] [FOLDER]`.

FOLDER holds `runbooks/` and `alerts.jsonl`, as bench/retrieval does. Each alert is tried twice: as the text of
`rootcall knowledge search`, and as an investigation with no telemetry, whose report has at most three passages.
"""

import argparse
import asyncio
import json
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab.postgres import Postgres
from rootcall.app import intake
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import retrieval, steps

LABELLED = Path(__file__).parent / "retrieval"


async def sources(folder):
    """For each alert: the alert, and the file names that each way of asking gave, best first."""
    alerts = [json.loads(line) for line in (folder / "alerts.jsonl").read_text().splitlines()]
    config = {"knowledge": {"folders": [folder / "runbooks"], "memory": False}}
    results = []
    async with open_runtime(Options(config=config, use_model=False)) as runtime:
        for alert in alerts:
            labels, annotations = alert["labels"], alert["annotations"]
            text = " ".join([labels["alertname"], labels.get("service", ""), *annotations.values()])
            searched, _ = await retrieval.search(runtime, text, 5)
            signal = intake.read_alert({"labels": labels, "annotations": annotations})
            report = await steps.investigate(intake.open_case(runtime, alert=signal))
            found = {"search": searched, "investigation": report.passages}
            results.append((alert, {way: [Path(one.source).name for one in some] for way, some in found.items()}))
    return results


def right(results, way, top):
    return sum(alert["runbook"] in found[way][:top] for alert, found in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=LABELLED)
    parser.add_argument("--postgres", action="store_true", help="use a real PostgreSQL, not SQLite")
    parser.add_argument("--misses", metavar="SPLIT", help="score this split alone, and list what was not first")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/store.db"
        if arguments.postgres:
            stack.callback((server := Postgres()).stop)
            url = server.new_database()
        os.environ["ROOTCALL_DATABASE_URL"] = url
        results = asyncio.run(sources(arguments.folder))
    for split in [arguments.misses] if arguments.misses else [*sorted({one["split"] for one, _ in results}), "all"]:
        chosen = [(alert, found) for alert, found in results if split in (alert["split"], "all")]
        for way in ("search", "investigation"):
            print(f"{split:5} {way:14} first {right(chosen, way, 1)}, top two {right(chosen, way, 2)} of {len(chosen)}")
        for alert, found in chosen if arguments.misses else ():
            if any(names[:1] != [alert["runbook"]] for names in found.values()):
                print(json.dumps(alert), found, sep="\n  ")


if __name__ == "__main__":
    main()
