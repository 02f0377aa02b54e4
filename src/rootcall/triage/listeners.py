"""Finds the addresses at which the writers of logs say that they listen."""

from collections import defaultdict
from collections.abc import Iterable

from rootcall.core.records import LogLine
from rootcall.core.regex import regex
from rootcall.core.signal import is_loopback, workload_of

REACH = 300  # characters of a line that are searched
_LISTENING = regex(
    r"(?i)\b(?:listening(?: for [a-z ]{1,20}?)? (?:on|at)|(?:uvicorn|\*) running on):? (?:(?:tcp|https?):/{0,2} ?)?"
    r"(?P<host>[a-z0-9][\w.-]{0,252}):(?P<port>\d{2,5})\b"
)


def listeners(lines: Iterable[LogLine]) -> dict[str, set[str]]:
    """Return every writer with its addresses. One that is bound to all interfaces does not say which host it is on."""
    found: dict[str, set[str]] = defaultdict(set)
    for line in lines:
        addresses, text = found[line.service], line.message
        said = ("istening" in text or "unning on" in text) and _LISTENING.search(text, 0, REACH)
        if said and said["host"].strip("0.") and not (is_loopback(said["host"]) and _in_pod(line)):
            addresses.add(f"{said['host'].lower()}:{said['port']}")
    return found


def _in_pod(line: LogLine) -> bool:
    """Return whether the writer has a loopback of its own, which nothing else can call."""
    return bool(line.container) or workload_of(line.pod) != line.pod
