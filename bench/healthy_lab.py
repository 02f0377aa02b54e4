"""False alarms on a healthy lab, with its logs and traces: `python -m bench.healthy_lab [WINDOWS]`.

Every window is new data: 30 seconds after a made-up start, against the minute before it. Each is investigated
twice, once told that start and once left to search for one.
"""

import sys
import tempfile
import time

import rootcall
from lab.shop import Shop

BASELINE_SECONDS, WINDOW_SECONDS = 60, 30


def main():
    windows = int(sys.argv[1]) if sys.argv[1:] else 20
    alarms = {"told the start": 0, "searching for one": 0}
    with tempfile.TemporaryDirectory() as folder, Shop(folder) as shop:
        time.sleep(BASELINE_SECONDS)
        for _ in range(windows):
            start = time.time()
            time.sleep(WINDOW_SECONDS)
            for way, given in zip(alarms, (start, None), strict=True):
                lookback = BASELINE_SECONDS + (0 if given else WINDOW_SECONDS)
                config = shop.config | {"triage": {"lookback": lookback}}
                diagnosis = rootcall.investigate(start=given, config=config).diagnosis
                if diagnosis.outcome != "no_incident":
                    alarms[way] += 1
                    print(f"{way}: {diagnosis.summary}", *(fact.text for fact in diagnosis.facts), sep="\n  ")
    for way, count in alarms.items():
        print(f"False alarms {way}: {count} of {windows}")


if __name__ == "__main__":
    main()
