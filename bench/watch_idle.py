"""What twenty idle watchers cost: their share of a core, and whether memory or the store grows.

    python bench/watch_idle.py [SECONDS]

Each watcher reads 25 series, all with a baseline and a forecast, through the whole path: gateway, detector, store.
The snapshots are made up in the process, so what a real one costs its pack is not counted.
"""

import asyncio
import gc
import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from rootcall.watch.inbox import LocalInbox

from rootcall.app.config import Config
from rootcall.app.watching import supervisor_of
from rootcall.app.wiring import Options, open_runtime
from rootcall.core.times import HOUR
from rootcall.plugin import Gauge, Pack, Reading, Skill, Subject
from rootcall.watch.context import Clock
from rootcall.watch.supervisor import LEASE

WATCHERS, SERIES, HOURS, STEP = 20, 25, 24, 120
noise = random.Random(1)


async def snapshot():
    return [Reading("level", noise.gauss(40, 2), 100, of=f"part-{number}") for number in range(SERIES)]


def footprint(home):
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20, (home / "rootcall.db").stat().st_size / 2**20


async def main(seconds, home):
    gauges, names = [Gauge("level", warning=0.9, fills=True, floor=20)], [f"w{number}" for number in range(WATCHERS)]
    skills = [
        Skill(name=one, subject=Subject(kind="Service", name=one), snapshot=snapshot, gauges=gauges) for one in names
    ]
    config = Config()
    async with open_runtime(Options(config={}, use_model=False)) as bare:
        runtime = replace(bare, packs=[Pack(name="made-up", skills=skills)])
        supervisor = supervisor_of(runtime, config, LocalInbox(runtime, (), config.server), names, [])

        # A day on a fast clock, which also fills every baseline before the cost is measured.
        now = time.time() - HOURS * HOUR
        supervisor.watch_context.clock = Clock(lambda: now)
        for step in range(1, int(HOURS * HOUR / STEP) + 1):
            supervisor.watch_context.store.hold(supervisor.posts, now, LEASE)
            for post in supervisor.posts.values():
                await post.tick()
            now += STEP
            if step * STEP % (4 * HOUR) == 0:
                print(
                    "after {:2.0f} h: {:.1f} MiB resident, store {:.2f} MiB".format(
                        step * STEP / HOUR, *footprint(home)
                    )
                )
        for watcher in supervisor.watchers:
            watcher.save()

        supervisor.watch_context.clock = Clock()
        used, running = time.process_time(), asyncio.create_task(supervisor.run())
        await asyncio.sleep(seconds)
        share, board = (time.process_time() - used) / seconds, supervisor.board()
        running.cancel()
        await asyncio.wait([running])
    healthy = sum(one.state == "healthy" and one.seen > time.time() - 60 for one in board.watchers)
    print(f"{share:.2%} of a core over {seconds:.0f} s")
    print(f"{healthy} of {WATCHERS} healthy, {len(board.notifications)} notifications")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("ROOTCALL_DATABASE_URL", None)
        os.environ["ROOTCALL_HOME"] = folder
        asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 300, Path(folder)))
