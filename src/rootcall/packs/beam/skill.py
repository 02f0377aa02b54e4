"""A node's gauges, their thresholds, and the reads that find which process or table is responsible."""

from functools import partial

from rootcall.packs.beam import resources
from rootcall.packs.beam.distribution import Call
from rootcall.packs.beam.processes import Measure, Row, called
from rootcall.packs.beam.tools import Node
from rootcall.plugin import Fact, Gauge, Reader, Reading, Skill, Subject, Unit
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.text import listed, plural, quantity

MIB = 2**20
LONG_MAILBOX = 1000  # messages
SMALL_TABLE = 8 * MIB  # a table under this is no trouble, however small the node
MOST_TABLES = 3  # no more can each hold over a quarter

CAUSES = {
    "process_leak": "Erlang processes are started and never end",
    "port_leak": "Erlang ports, such as sockets, are opened and never closed",
    "atom_leak": "atoms are made at run time, and the node dies when their table is full",
    "mailbox_backlog": "an Erlang process does not keep up with its messages",
    "ets_growth": "an ETS table holds much of a node's memory",
}

GUIDANCE = """\
Atoms are never freed, and a node dies at its atom limit; at its process or port limit it can start nothing new. \
For many processes or a long run queue, call beam_origins. For a mailbox, beam_process shows where its owner is stuck. \
For memory, see which kind grew, then call beam_processes or beam_ets. Large binaries are shared: they count under \
binary memory, whether a process or a table holds them."""


async def _snapshot(node: Node) -> list[Reading]:
    async with node.census() as census:
        link = census.link
        queue = await resources.run_queue(link)
        counted = {"processes": "process", "ports": "port", "atoms": "atom"}
        items = [f"{kind}_{end}" for kind in counted.values() for end in ("count", "limit")]
        info = await resources.system(link, *items, "schedulers_online", "ets_count")
        memory = dict(await link.call(Call.MEMORY))
        longest = await census.top("mailbox", 1)
        tables = await resources.tables(census, MOST_TABLES, SMALL_TABLE)
    schedulers = info["schedulers_online"]
    whose = "; ".join([*map(_doing, longest), *filter(None, [census.cut])])
    return [
        *(Reading(gauge, info[f"{kind}_count"], info[f"{kind}_limit"]) for gauge, kind in counted.items()),
        Reading("run_queue", queue, schedulers, note=f"the node has {plural(schedulers, 'scheduler')}"),
        Reading("mailbox", longest[0]["mailbox"] if longest else 0, note=whose or None),
        Reading("memory", memory["total"]),
        *(Reading(f"{kind}_memory", memory[kind]) for kind in ("processes", "binary", "ets", "code")),
        Reading("ets_tables", info["ets_count"]),
        *(
            # A table's size leaves out shared binaries, so the memory that it is set against does too.
            Reading("ets_table", row["memory_bytes"], memory["total"] - memory["binary"], row["table"], _held(row))
            for row in {row["table"]: row for row in reversed(tables)}.values()
        ),
    ]


def _doing(row: Row) -> str:
    name = f"{row['name']} ({row['pid']})" if "name" in row else row["pid"]
    start = f", started as {row['started_as']}," if "started_as" in row else ""
    return f"{name}{start} is {row['status'].replace('_', ' ')}" + (f" in {row['in']}" if "in" in row else "")


def _held(table: Row) -> str:
    return f"it has {table['rows']} rows and belongs to {table['owner']}"


async def _origin(busy: bool, _: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_origins", busy=busy or None)
    if not evidence.data:
        return None
    group = evidence.data[0]
    traits = {"started_as": "were started as", "parent": "have the parent", "in": "are mostly in"}
    said = listed([f"{words} {group[key]}" for key, words in traits.items() if key in group])
    which = f"Of {group['among']} {'busy ' if busy else ''}processes looked at, {group['count']}"
    return fact_about(evidence, f"{which} {said or 'are alike'}; among them {listed(group['such_as'])}.", group)


async def _largest(by: Measure, _: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_processes", by=by, limit=3)
    key = "memory_bytes" if by == "memory" else "binary_bytes"
    sizes = [f"{called(row)} ({quantity(row[key], Unit.BYTES)})" for row in evidence.data or ()]
    return fact_about(evidence, f"The processes that hold most are {listed(sizes)}.", *evidence.data) if sizes else None


async def _other_mailboxes(_: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_processes", by="mailbox", limit=4)
    others = [row for row in (evidence.data or [])[1:] if row["mailbox"] > LONG_MAILBOX]
    said = listed([f"{called(row)} ({row['mailbox']})" for row in others])
    return fact_about(evidence, f"Messages also wait for {said}.", *others) if others else None


async def _table(_: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_ets", limit=1)
    for row in evidence.data or ():
        size = quantity(row["memory_bytes"], Unit.BYTES)
        return fact_about(evidence, f"The largest table is {row['table']} ({size}): {_held(row)}.", row)
    return None


async def _ports(_: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_ports")
    for row in evidence.data or ():
        text = f"Of {row['among']} ports looked at, {row['count']} are {row['driver']} and belong to {row['owner']}."
        return fact_about(evidence, text, row)
    return None


async def _atoms(_: Reading, read: Reader) -> Fact | None:
    evidence = await read("beam_atoms")
    for row in evidence.data or ():
        if "begin_with" in row:
            text = f"Of {row['sampled']} recent atoms looked at, {row['sharing']} begin with `{row['begin_with']}`."
            return fact_about(evidence, text, row)
    return None


_LIMITED = partial(Gauge, warning=0.7, critical=0.95, fills=True)
_GROWING = partial(Gauge, unit=Unit.BYTES, floor=64 * MIB, cause="memory_pressure")
GAUGES = (
    _LIMITED("processes", cause="process_leak", culprit=partial(_origin, False)),
    _LIMITED("ports", cause="port_leak", culprit=_ports),
    Gauge("atoms", critical=0.5, fills=True, cause="atom_leak", culprit=_atoms),
    Gauge("run_queue", warning=2, cause="cpu_saturation", culprit=partial(_origin, True)),
    Gauge("mailbox", warning=LONG_MAILBOX, critical=10_000, cause="mailbox_backlog", culprit=_other_mailboxes),
    Gauge("ets_table", Unit.BYTES, warning=0.25, cause="ets_growth"),
    Gauge("ets_tables", floor=500, cause="ets_growth"),
    _GROWING("ets_memory", cause="ets_growth", culprit=_table),
    _GROWING("processes_memory", culprit=partial(_largest, "memory")),
    _GROWING("binary_memory", culprit=partial(_largest, "binaries")),
    Gauge("memory", Unit.BYTES),
    Gauge("code_memory", Unit.BYTES),
)


def skill_of(node: Node) -> Skill:
    return Skill(
        name="beam",
        subject=Subject(kind="BeamNode", name=node.settings.node),
        snapshot=partial(_snapshot, node),
        gauges=GAUGES,
        related=[Subject(kind="Host", name=node.settings.host)],
        callbacks=[tool.name for tool in node.tools() if tool.for_model],
        guidance=GUIDANCE,
    )
