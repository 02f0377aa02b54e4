"""Gives what a system log says of a service's end to that service."""

import re
from bisect import bisect_left

from rootcall.plugin import LogLine

SAME_KILL_SECONDS = 5.0  # between the kernel's line and systemd's

_UPTIME = r"(?:\[[ \d.]+\] )?"
_KILLED = rf"{_UPTIME}(?:Memory cgroup o|O)ut of memory: Killed process \d+ \(([\w.-]+)\)"
_CHOSEN = rf"{_UPTIME}oom-kill:.{{0,600}}?,task_memcg="
_UNIT = r"([\w.-]+)(?:@[\w.-]+)?\.service"
_OF_UNIT = rf"{_CHOSEN}/system\.slice/(?:[^,/]+\.slice/)?{_UNIT},"
_OF_PROCESS = rf"{_KILLED}|{_CHOSEN}[^,]*,task=([\w.-]+),"
_ABOUT = {
    "kernel": re.compile(f"{_OF_UNIT}|{_OF_PROCESS}"),
    "systemd": re.compile(rf"{_UNIT}: (?:Main process exited|Failed with|A process of)"),
}
_NAMES_UNIT = re.compile(rf"kernel: {_OF_UNIT}|systemd: {_UNIT}: (?:A process of|Failed with result 'oom-kill')")
_NAMES_PROCESS = re.compile(f"kernel: {_KILLED}")


def ended_service(writer: str, text: str) -> str | None:
    """Return the unit or the process whose end the kernel or systemd reports."""
    about = _ABOUT[writer].match(text) if writer in _ABOUT else None
    return next(filter(None, about.groups())) if about else None


def with_units(lines: list[LogLine]) -> list[LogLine]:
    """Give the kernel's kill of a process to its unit, if just one unit lost a process at that time."""
    units = sorted((line.time, line.service) for line in lines if line.time and _NAMES_UNIT.match(line.message))

    def owned(line: LogLine) -> LogLine:
        if not (line.time and _NAMES_PROCESS.match(line.message)):
            return line
        first, last = (bisect_left(units, (line.time + side * SAME_KILL_SECONDS,)) for side in (-1, 1))
        near = {unit for _, unit in units[first:last]}
        return line._replace(service=near.pop()) if len(near) == 1 else line

    return list(map(owned, lines)) if units else lines
