"""What a series measures, and how to tell from its name when nothing else says."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from rootcall.core.units import Unit


class Kind(StrEnum):
    LATENCY = "latency"
    CALL_LATENCY = "call_latency"  # as a caller sees one peer
    ERRORS = "errors"  # the share of requests that fail
    CALL_ERRORS = "call_errors"  # the share of calls to one peer that fail
    ERROR_COUNT = "error_count"
    SUCCESS = "success"
    TRAFFIC = "traffic"
    CALL_TRAFFIC = "call_traffic"  # the calls that it makes to one peer
    NETWORK = "network"  # bytes or packets on the wire
    CPU = "cpu"
    THROTTLING = "throttling"
    MEMORY = "memory"
    DISK = "disk"
    CONNECTIONS = "connections"
    RETRANSMITS = "retransmits"
    UP = "up"
    RESTARTS = "restarts"
    VERSION = "version"  # any value that changes when the component is changed
    OTHER = "other"


class Meaning(NamedTuple):
    kind: Kind
    unit: Unit = Unit.NONE
    peer: str | None = None


_WORK = "ingress|ingest|ingestion|arrival|message|event|order|transaction|query|querie|op|operation|view"
# The first pattern that matches a name, split into lower-case words, gives its kind.
_KINDS = tuple(
    (re.compile(pattern), kind)
    for pattern, kind in (
        # A client's latency that names no target blames the caller for its callees.
        (r"^from .*lat|client.*(latency|duration)", Kind.OTHER),
        (r"\b(limits?|quota|capacity|max fds|idle|free|available|cached?|gc|timestamp|uptime)\b", Kind.OTHER),
        (r"latency|duration|\b(response|resp|request) time\b|\blat\b|\bm?rt\b", Kind.LATENCY),
        (r"success|availab|\bsr\b", Kind.SUCCESS),
        (r"retr?ans|packet.* (drop|loss)|(drop|lost).* packet", Kind.RETRANSMITS),
        (r"\bmem.* fail", Kind.OTHER),
        (r"\berr(or)?s?\b|fail|\b5 ?xx\b|exception", Kind.ERRORS),
        (r"cfs|throttl", Kind.THROTTLING),
        (r"cpu", Kind.CPU),
        (r"memory|\bmem(?!ber|cache)|\brss\b|\bheap\b", Kind.MEMORY),
        (r"disk|\bfs\b|blkio|iops|iowait", Kind.DISK),
        (r"socket|connection|\bconns?\b|\bfds\b|goroutines|threads|\bin ?(flight|progress)\b", Kind.CONNECTIONS),
        (r"restart", Kind.RESTARTS),
        (r"^up$|\bup$", Kind.UP),
        (r"\b(revision|generation|version)$", Kind.VERSION),
        (r"\bnet(work)?\b.*\b(in|out|[rt]x|receive|received|transmit|transmitted|sent)\b|bandwidth", Kind.NETWORK),
        (r"bytes|network", Kind.OTHER),
        (r"request|\b[rqt]ps\b|workload|traffic|throughput|^load$|\bcalls\b", Kind.TRAFFIC),
        (rf"\b({_WORK})s? (rate|per (s|sec|second|min|minute))\b", Kind.TRAFFIC),
    )
)
_UNITS = tuple(
    (re.compile(pattern), unit)
    for pattern, unit in (
        (r"%|\b(percent(age)?|pct)\b", Unit.PERCENT),
        (r"\b(ratio|share|fraction)\b", Unit.RATIO),
        (r"\b(ms|millis|milliseconds)\b", Unit.MILLISECONDS),
        (r"\b(us|micros|microseconds)\b", Unit.MICROSECONDS),
        (r"\b[rqt]ps\b|\bper second\b", Unit.PER_SECOND),
        (r"\b(s|sec|seconds)\b", Unit.SECONDS),
        (r"\bbytes\b", Unit.BYTES),
        (r"\b(mi|mib)\b", Unit.MEBIBYTES),
        (r"cpu.*\bm\b|millicores", Unit.MILLICORES),
        (r"\bcores\b", Unit.CORES),
    )
)
_CALL = re.compile(r"to_(.+)_(lat|dur|err)(.*)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning:
    """Guess what a metric measures from its name, such as `ResponseTimeP99(ms)`, `to_cart_latency` or `error_rate`."""
    call = _CALL.fullmatch(name)
    words, unit = _words(name), unit_of(call[3] if call else name)
    if call:
        return Meaning(Kind.CALL_ERRORS if call[2].lower() == "err" else Kind.CALL_LATENCY, unit, call[1])
    kind = next((kind for pattern, kind in _KINDS if pattern.search(words)), Kind.OTHER)
    if kind is Kind.ERRORS and unit not in (Unit.PERCENT, Unit.RATIO) and "rate" not in words:
        kind = Kind.ERROR_COUNT
    if kind is not Kind.LATENCY and unit in (Unit.SECONDS, Unit.MILLISECONDS, Unit.MICROSECONDS):
        unit = Unit.NONE
    return Meaning(kind, unit)


def unit_of(name: str) -> Unit:
    """Guess a metric's unit from its name."""
    return next((unit for pattern, unit in _UNITS if pattern.search(_words(name))), Unit.NONE)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[0-9])(?=[A-Za-z])", " ", name)
    return " ".join(re.findall(r"[a-z0-9]+|%", spaced.lower()))
