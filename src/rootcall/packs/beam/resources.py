"""What is read of a node as a whole, and of its ETS tables, ports and atoms."""

import asyncio
import statistics
import zlib
from collections import Counter
from typing import Any

from rootcall.packs.beam.distribution import Call, CallError, Link
from rootcall.packs.beam.processes import INTERVAL, SAMPLE, Census, Row, atom_text, spread, text_of
from rootcall.packs.beam.terms import VERSION

QUEUE_SAMPLES = 5  # a burst of timers fills the run queue for an instant, so the median of several is taken
SAMPLED_ATOMS = 200
RECENT_ATOMS = 0.1  # of them all; the very newest may only be those of a module that was just loaded
LONGEST_PREFIX = 24  # characters
_ATOM_BY_INDEX = VERSION + b"K"


async def system(link: Link, *items: str) -> Row:
    return dict(zip(items, await link.each(items, Call.SYSTEM_INFO), strict=True))


async def run_queue(link: Link) -> int:
    lengths = [await link.call(Call.STATISTICS, "total_run_queue_lengths")]
    while lengths[0] and len(lengths) < QUEUE_SAMPLES:
        await asyncio.sleep(INTERVAL / QUEUE_SAMPLES)
        lengths.append(await link.call(Call.STATISTICS, "total_run_queue_lengths"))
    return int(statistics.median(lengths))


async def overview(link: Link) -> Row:
    """Describe the node. Statistics that reset when read, such as `runtime`, are left to the node's own metrics."""
    info = await system(link, "otp_release", "version", "schedulers_online", "dirty_cpu_schedulers_online", "wordsize")
    counters = ["garbage_collection", "context_switches", "io", "scheduler_wall_time"]
    began, before = await link.call(Call.CLOCK), await link.each(counters, Call.STATISTICS)
    await asyncio.sleep(INTERVAL)
    now, after = await link.call(Call.CLOCK), await link.each(counters, Call.STATISTICS)
    started = await link.call(Call.SYSTEM_INFO, "start_time")
    per_second: int = await link.call(Call.TIME_UNIT, 1, "second", "native")

    def rate(first: int, last: int) -> int:
        return int((last - first) * per_second / (now - began))

    (collections, switches, traffic, _), (collections_then, switches_then, traffic_then, _) = after, before
    return {
        "node": link.node,
        "otp": text_of(info["otp_release"]),
        "erts": text_of(info["version"]),
        "uptime_seconds": round((now - started) / per_second),
        "memory_bytes": dict(await link.call(Call.MEMORY)),
        "schedulers": info["schedulers_online"],
        "dirty_cpu_schedulers": info["dirty_cpu_schedulers_online"],
        "scheduler_utilisation": _utilisation(before[3], after[3], info["schedulers_online"]),
        "run_queues_then_dirty_cpu_and_io": await link.call(Call.STATISTICS, "run_queue_lengths_all"),
        "per_second": {
            "garbage_collections": rate(collections_then[0], collections[0]),
            "bytes_reclaimed": rate(collections_then[1], collections[1]) * info["wordsize"],
            "context_switches": rate(switches_then[0], switches[0]),
            "bytes_in": rate(traffic_then[0][1], traffic[0][1]),
            "bytes_out": rate(traffic_then[1][1], traffic[1][1]),
        },
        "connected_to": await link.call(Call.NODES),
    }


def _utilisation(before: Any, after: Any, schedulers: int) -> float | str:
    if "undefined" in (before, after):
        return "not measured, as the node has scheduler_wall_time off"
    pairs = list(zip(sorted(before), sorted(after), strict=True))[:schedulers]
    active, total = (sum(last[place] - first[place] for first, last in pairs) for place in (1, 2))
    return round(float(active / max(total, 1)), 3)


async def tables(census: Census, limit: int, least: int = 0) -> list[Row]:
    """Return the largest tables of at least `least` bytes. Large binaries are shared, and do not count."""
    link = census.link
    words = await _of_tables(link, await link.call(Call.TABLES), "memory")
    large = sorted((table for table in words if words[table] * census.word >= least), key=words.__getitem__)[::-1]
    names, rows, kinds, owners = [
        await _of_tables(link, large[:limit], item) for item in ("name", "size", "type", "owner")
    ]
    called = await census.names(list(owners.values()))
    return [
        {
            "table": atom_text(names.get(table, "undefined")),
            "memory_bytes": words[table] * census.word,
            "rows": rows[table],
            "type": kinds[table],
            "owner": called[owner],
        }
        for table, owner in owners.items()
    ]


async def _of_tables(link: Link, ids: list[Any], item: str) -> dict[Any, Any]:
    try:
        answers = await link.ask(ids, Call.TABLE_INFO, item)
    except CallError:  # a table was deleted meanwhile, which fails the whole call
        if len(ids) == 1:
            return {}
        half = len(ids) // 2
        return await _of_tables(link, ids[:half], item) | await _of_tables(link, ids[half:], item)
    return {table: answer for table, answer in zip(ids, answers, strict=True) if answer != "undefined"}


async def ports(census: Census, limit: int) -> list[Row]:
    """Count ports by driver and owner. A program's arguments may hold a secret, so they are left out."""
    link = census.link
    some = spread(await link.call(Call.PORTS), SAMPLE)
    infos = zip(
        *[await link.ask(some, Call.PORT_INFO, item) for item in ("name", "connected", "queue_size")], strict=True
    )
    still_open = [[value for _, value in info] for info in infos if "undefined" not in info]
    owners = await census.names([owner for _, owner, _ in still_open])
    counts, queued = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for name, owner, waiting in still_open:
        program = next((word for word in text_of(name).split() if "=" not in word), "")
        group = program, "unnamed processes" if owners[owner].startswith("<") else owners[owner]
        counts[group] += 1
        queued[group] += waiting
    return [
        {"count": count, "among": len(still_open), "driver": group[0], "owner": group[1], "queued_bytes": queued[group]}
        for group, count in counts.most_common(limit)
    ]


async def atoms(link: Link, cookie: str) -> Row:
    """Describe the atom table. Atoms may hold users' input, so only a prefix that most recent ones share is shown."""
    info = await system(link, "atom_count", "atom_limit")
    count = min(info["atom_count"], 2**24)
    recent = spread(range(count - 1, int(count * (1 - RECENT_ATOMS)), -1), SAMPLED_ATOMS)
    indexes = [_ATOM_BY_INDEX + index.to_bytes(3) for index in recent]
    # The cookie is an atom too, and the connection is not encrypted.
    checksums = await link.each(indexes, Call.TERM, Call.ATOM_TEXT, Call.CHECKSUM)
    harmless = [
        index for index, checksum in zip(indexes, checksums, strict=True) if checksum != zlib.crc32(cookie.encode())
    ]
    names = sorted(await link.each(harmless, Call.TERM))
    row = {"atoms": info["atom_count"], "limit": info["atom_limit"], "sampled": len(names)}
    middle = names[len(names) // 2]  # the median name has any prefix that most names have
    for length in range(min(len(middle), LONGEST_PREFIX), 1, -1):
        prefix = middle[:length]
        sharing = sum(name.startswith(prefix) for name in names)
        if 2 * sharing > len(names) and not prefix[-1].isdigit():
            return row | {"begin_with": prefix, "sharing": sharing}
    return row
