"""The server under load: a storm of webhooks, the list of cases as it grows, and memory over many cases.

python -m bench.server [storm] [list] [memory] [CHECKOUT]

Given another checkout, it also sends the storm to that one's server, and compares the two.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from sqlalchemy import insert, select

from lab.servers import wait_for
from rootcall.store import Store, tables
from rootcall.store.firings import firings
from tests.support.bundles import slow_payment
from tests.support.served import TOKEN, Served, webhook

ALERTS, GROUPS, SENDERS = 10_000, 50, 16


async def posted(port, path, bodies):
    """The seconds that each request took. A client library would use more of the two cores than the server does."""
    waits, queue = [], iter(bodies)

    async def sender():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in queue:
            began = time.perf_counter()
            head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
            head += f"Content-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            reply = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert reply.startswith(b"http/1.1 202"), reply
            await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            waits.append(time.perf_counter() - began)
        writer.close()

    await asyncio.gather(*(sender() for _ in range(SENDERS)))
    return waits


def settle(server):
    wait_for(lambda: not server.get("cases?status=open&limit=1")["items"], "the cases to end", 1800)


def storm(server, _folder):
    began = time.time() - 30
    alerts = (webhook(f"Group{n % GROUPS}", began=began, group=str(n % GROUPS), pod=f"pod-{n}") for n in range(ALERTS))
    bodies = [json.dumps(alert).encode() for alert in alerts]
    start, used = time.perf_counter(), _cpu(server)
    waits = asyncio.run(posted(server.port, "/api/v1/webhooks/alertmanager", bodies))
    rate, cuts = ALERTS / (time.perf_counter() - start), statistics.quantiles(waits, n=100)
    settle(server)
    used = _cpu(server) - used
    cases = server.get("cases?limit=1000")["items"]
    done = sum(one["status"] == "done" for one in cases)
    print(f"storm: {ALERTS:,} webhooks in {GROUPS} groups made {len(cases)} cases, {done} done, in {used:.1f} s of CPU")
    print(
        f"  {rate:.0f} a second from {SENDERS} senders; median {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms"
    )
    return rate, used


def _cpu(server):
    times = psutil.Process(server.process.child.pid).cpu_times()
    return times.user + times.system


def listing(server, folder):
    """Copies of one real case, with its report and its alert, fill the store."""
    server.finished(server.alert(service="frontend"))
    queries = ("cases", "cases?outcome=cause_found&status=done", "cases?q=payment", "cases?q=absent")
    taken, made = {}, 1
    with closing(Store(folder / "home" / "rootcall.db")) as store:
        with store.database.reading() as db:
            row = db.execute(select(tables.cases)).one()._asdict()
            alert = db.execute(select(firings)).one()._asdict()
        for size in (10_000, 100_000):
            while made < size:
                ids = {n: f"{n:012x}" for n in range(made, made + 1000)}
                with store.database.writing() as db:
                    db.execute(insert(tables.cases), [row | {"id": ids[n], "created": row["created"] - n} for n in ids])
                    db.execute(insert(firings), [alert | {"id": n + 1, "key": ids[n], "case_id": ids[n]} for n in ids])
                made += 1000
            for query in queries:
                taken[query, size] = statistics.median(_timed(server, query) for _ in range(60))
    for query in queries:
        few, many = taken[query, 10_000], taken[query, 100_000]
        print(
            f"list: {query}: {few * 1000:.1f} ms at 10,000 cases, {many * 1000:.1f} ms at 100,000 ({many / few:.2f}×)"
        )


def _timed(server, query):
    began = time.perf_counter()
    server.get(query)
    return time.perf_counter() - began


def memory(server, _folder):
    process, sizes = psutil.Process(server.process.child.pid), []
    for batch in range(11):
        bodies = [json.dumps(webhook(f"Case{batch}x{n}", service="frontend")).encode() for n in range(100)]
        asyncio.run(posted(server.port, "/api/v1/webhooks/alertmanager", bodies))
        settle(server)
        sizes.append(process.memory_info().rss / 2**20)
    first, middle, last = sizes[0], sizes[5], sizes[-1]
    print(
        f"memory: {first:.0f} MiB after 100 cases, {middle:.0f} after 600, {last:.0f} after 1,100 ({last / first:.2f}×)"
    )


def run(part, checkout=None):
    environment = {"PYTHONPATH": str(Path(checkout, "src").resolve())} if checkout else None
    with tempfile.TemporaryDirectory() as made:
        folder = Path(made)
        os.environ["ROOTCALL_HOME"] = str(folder / "home")
        config = {"packs": {"bundle": {"path": str(slow_payment().write(folder / "incident"))}}}
        with closing(Served(folder, config | {"server": {"share_within": 0}}, environment=environment)) as server:
            return part(server, folder)


def main():
    parts = {"storm": storm, "list": listing, "memory": memory}
    checkouts = [word for word in sys.argv[1:] if word not in parts]
    for checkout in checkouts:
        if not Path(checkout, "src", "rootcall").is_dir():
            sys.exit(f"{checkout} is neither a checkout nor one of {', '.join(parts)}")
    for name in [word for word in sys.argv[1:] if word in parts] or parts:
        ours = run(parts[name])
        for checkout in checkouts if name == "storm" else ():
            print(f"In {checkout}:")
            (rate, used), (their_rate, their_used) = ours, run(storm, checkout)
            print(f"storm: {rate / their_rate:.2f}× the other's rate, for {used / their_used:.2f}× its CPU")


if __name__ == "__main__":
    main()
