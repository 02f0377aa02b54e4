"""`python -m lab up` runs the shop for you to break; `python -m lab record PATH` makes the demo's bundle."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from lab.shop import FAULTS, SERVICES, Shop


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


def record(shop, path):
    import rootcall

    time.sleep(100)
    shop.inject("payment", "cpu")
    alert = shop.alert()
    time.sleep(20)
    report = rootcall.investigate(alert=alert, config=shop.config, no_model=True)
    print(report.diagnosis.summary)
    subprocess.run([sys.executable, "-m", "rootcall", "export", report.case, path], check=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m lab", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up")
    commands.add_parser("record").add_argument("path", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rootcall-lab-") as folder, Shop(folder) as shop:
        if arguments.command == "up":
            up(shop)
        else:
            record(shop, arguments.path)


if __name__ == "__main__":
    main()
