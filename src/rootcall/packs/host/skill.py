"""A machine's gauges, their thresholds, and the reads that find which process or file is responsible."""

from functools import partial

from rootcall.packs.host.processes import Measure
from rootcall.plugin import Fact, Gauge, Reader, Reading, Unit
from rootcall.sdk.evidence import fact_about
from rootcall.sdk.text import listed, quantity

MINOR = 0.1  # of the largest; what is smaller than this is not worth naming beside it

GUIDANCE = """\
CPU is one short sample, so see whether load and cpu_pressure agree before calling it saturation. Pressure is the \
percentage of time in which work waited. Memory leaves out what the kernel can take back. host_processes says who \
uses a resource, and host_disk what fills a disk."""

_WORDING: dict[Measure, tuple[str, str, Unit]] = {
    "cpu": ("Most CPU goes to", "cores", Unit.CORES),
    "memory": ("Most memory is held by", "memory_bytes", Unit.BYTES),
    "io": ("Most bytes a second are read or written by", "disk_bytes_per_second", Unit.BYTES),
}


async def heaviest(by: Measure, read: Reader) -> Fact | None:
    evidence = await read("host_processes", by=by, limit=3)
    words, key, unit = _WORDING[by]
    rows = [row for row in evidence.data or () if row[key] >= MINOR * evidence.data[0][key]]
    names = [f"{row['name']} (pid {row['pid']}, {quantity(row[key], unit)})" for row in rows]
    return fact_about(evidence, f"{words} {listed(names)}.", *rows) if rows else None


async def _top_consumer(by: Measure, _: Reading, read: Reader) -> Fact | None:
    return await heaviest(by, read)


async def _largest_on_disk(reading: Reading, read: Reader) -> Fact | None:
    evidence = await read("host_disk", mount=reading.of)
    found = "found in a short search" if evidence.cut else "on it"
    for row in (evidence.data or {}).get("files" if reading.gauge == "disk" else "folders", ()):
        if reading.gauge == "inodes":
            return fact_about(evidence, f"The fullest folder {found} is {row['path']} ({row['entries']} entries).", row)
        holder = f", open in {row['open_in']}" if "open_in" in row else ""
        size = quantity(row["bytes"], Unit.BYTES)
        return fact_about(evidence, f"The largest file {found} is {row['path']}: {size}{holder}.", row)
    return None


_FILLING = partial(Gauge, warning=0.9, critical=0.97, fills=True)
_OF_MEMORY = partial(_top_consumer, "memory")
GAUGES = (
    Gauge("cpu", Unit.CORES, warning=0.9, cause="cpu_saturation", culprit=partial(_top_consumer, "cpu")),
    Gauge("cpu_stolen", Unit.RATIO, warning=0.3, cause="cpu_saturation"),
    Gauge("cpu_pressure", Unit.PERCENT),
    _FILLING("memory", Unit.BYTES, cause="memory_pressure", culprit=_OF_MEMORY),
    _FILLING("container_memory", Unit.BYTES, cause="memory_pressure", culprit=_OF_MEMORY),
    Gauge("memory_pressure", Unit.PERCENT, warning=10, critical=40, cause="memory_pressure", culprit=_OF_MEMORY),
    Gauge("oom_kills", warning=0, counter=True, cause="memory_pressure", culprit=_OF_MEMORY),
    Gauge("swap", Unit.BYTES),
    _FILLING("disk", Unit.BYTES, cause="disk_pressure", culprit=_largest_on_disk),
    _FILLING("inodes", cause="disk_pressure", culprit=_largest_on_disk),
    Gauge("io_pressure", Unit.PERCENT, warning=40, cause="disk_pressure", culprit=partial(_top_consumer, "io")),
    _FILLING("open_files", warning=0.8, cause="connection_exhaustion"),
    Gauge("processes", floor=1000, cause="capacity"),
)
