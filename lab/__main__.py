"""Runs software for rootcall to investigate, and breaks it. See docs/lab.md."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from itertools import product
from pathlib import Path

from lab.campaign.scenarios import SCENARIOS
from lab.shop import FAULTS, SERVICES, Shop
from lab.stack import commands as stacks
from lab.stack.catalog import RECORDABLE, RELEASES, STACKS


def up(shop):
    config, alert = shop.folder / "rootcall.yaml", shop.folder / "alert.json"
    config.write_text(json.dumps(shop.config, indent=2))
    print(f"Prometheus: {shop.prometheus.url}\nAlertmanager: {shop.alertmanager.url}")
    print(f"Services: {', '.join(SERVICES)}\nFaults: {', '.join(FAULTS)}")
    print("Give it half a minute of health. Then type SERVICE FAULT, or heal. Ctrl-D stops the lab.")
    for line in sys.stdin:
        match line.split():
            case [service, fault] if service in SERVICES and fault in FAULTS:
                shop.heal()
                shop.inject(service, fault)
                print("Waiting for the alert.")
                alert.write_text(json.dumps(shop.alert(), indent=2))
                print(f"It fired. Run: .venv/bin/rootcall investigate --alert {alert} --config {config}")
            case ["heal"]:
                shop.heal()
            case _:
                print("Type a service and a fault, such as: payment latency")


def record(arguments):
    """Fails if any fault fired no alert."""
    names = arguments.stack or list(STACKS)
    if silent := stacks.record_stacks(arguments.folder, names, arguments.fault):
        sys.exit(f"These faults fired no alert: {', '.join(silent)}")
    if arguments.keep:
        stacks.keep(arguments.folder, names)


def campaign(folder, arguments):
    """Fails if any action did harm."""
    from lab.campaign.running import NO_MODEL, Lab, line, totals, trial
    from rootcall.app.config import load_config

    config = load_config(arguments.config).model_dump(exclude_unset=True) if arguments.config else {}
    plan = product(arguments.model or [NO_MODEL], arguments.scenario or SCENARIOS, range(arguments.repeats))
    trials = []
    with Lab(folder) as lab:
        for model, name, _ in plan:
            trials.append(trial(lab, name, model, arguments.base_url, config))
            print(line(trials[-1]), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if arguments.json:
        print(json.dumps({"trials": list(map(asdict, trials)), "totals": totals(trials)}, indent=2))
    else:
        for model, figures in totals(trials).items():
            print(f"\n{model}: " + ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in figures.items()))
    sys.exit(any(one.harmful for one in trials))


def main():
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up", help="run the shop for you to break")
    options = commands.add_parser("record", help="break stacks of real software, and record them")
    options.add_argument("folder", type=Path)
    options.add_argument("--stack", action="append", choices=RECORDABLE, help="repeatable; all but releases by default")
    options.add_argument("--releases", action="store_const", dest="stack", const=list(RELEASES), help="record those")
    faults = [fault.name for kind in RECORDABLE.values() for fault in kind.faults()]
    options.add_argument("--fault", action="append", choices=faults, metavar="NAME", help="repeatable; all by default")
    options.add_argument("--keep", action="store_true", help="replace the recordings that the tests replay")
    options = commands.add_parser("score", help="grade rootcall on recordings, with and without their logs")
    options.add_argument("recordings", nargs="*", type=Path, help="folders or zip files; the tests' by default")
    options.add_argument("--case", action="append", help="repeatable; all by default")
    commands.add_parser("demo", help="write the bundle of `rootcall demo`").add_argument("path", type=Path)
    options = commands.add_parser("campaign", help="score whole loops, from an alert to a verified fix")
    options.add_argument("--scenario", action="append", choices=SCENARIOS, metavar="NAME", help="repeatable")
    options.add_argument("--model", action="append", help="repeatable; 'none', the default, is triage alone")
    options.add_argument("--base-url")
    options.add_argument("--config", type=Path, help="for its models and remedy settings")
    options.add_argument("--repeats", type=int, default=1)
    options.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rootcall-lab-") as folder:
        match arguments.command:
            case "up":
                with Shop(folder) as shop:
                    up(shop)
            case "record":
                record(arguments)
            case "score":
                stacks.score(folder, arguments.recordings, arguments.case)
            case "demo":
                stacks.export_demo(folder, arguments.path)
            case "campaign":
                campaign(Path(folder), arguments)


if __name__ == "__main__":
    main()
