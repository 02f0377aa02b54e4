"""Guesses what an unknown exporter's metrics mean, from their types and names alone."""

import re
from collections.abc import Iterator, Sequence

from rootcall.packs.prometheus.conventions import conventions
from rootcall.packs.prometheus.queries import RANGE, Plan, Server
from rootcall.packs.prometheus.requests import PARTS, request_plans
from rootcall.plugin import Kind, Unit
from rootcall.sdk.metrics import meaning_of
from rootcall.sdk.technologies import Measure, Requests

NEAR_LIMIT = 0.95  # of a limit
_LIMIT_WORDS = frozenset(("max", "maximum", "limit", "capacity"))
_USE_WORDS = frozenset(
    ("used", "usage", "active", "current", "open", "busy", "in", "use", "inuse", "flight", "length", "depth")
)
_IDLE_WORDS = frozenset(("size", "count", "connections", "conns"))  # either name may have these, or lack them
_FAILURES = re.compile(
    r"(?:^|_)(?:timeouts?|timed_out|dropped|drops|rejected|rejections|refused|panics|deadlocks|dead_letter\w*?)(?:_|$)"
)
_CAUSES = {Kind.MEMORY: "memory_pressure", Kind.DISK: "disk_pressure", Kind.CONNECTIONS: "connection_exhaustion"}


def stem_of(name: str) -> str:
    return next((name.removesuffix(part) for part in PARTS if name.endswith(part)), name)


def guessed_plans(server: Server, names: Sequence[str]) -> Iterator[Plan]:
    """Yield a plan for each histogram, counter or gauge, going by its type and name."""
    labels = conventions().labels
    for name in names:
        stem, (kind, unit, _) = stem_of(name), meaning_of(name.replace("client", ""))
        peer = () if "server" in name else labels.peer
        # A client's view that names no target would blame the caller for its callees.
        if "client" in name and not server.known(peer):
            continue
        timed = Requests(histogram=(stem,), peer=peer)
        if stem != name and f"{stem}_count" in server.metrics and {f"{stem}_sum", f"{stem}_bucket"} & server.metrics:
            if name.endswith("_count") and (kind is Kind.LATENCY or stem.endswith("_seconds")):
                yield from request_plans(server, timed, guessed=True)
        elif name.endswith("_bucket") or server.types.get(name) == "histogram":
            if kind is Kind.LATENCY or may_be_timer(name):
                yield from request_plans(server, timed, guessed=True)
        elif _is_counter(server, name) and counts_failures(name):
            yield _plain(server, name, Kind.ERROR_COUNT, unit, peer)
        elif _is_counter(server, name) and kind is Kind.TRAFFIC:
            yield from request_plans(server, Requests(counter=name, peer=peer), guessed=True)
        else:
            yield _plain(server, name, kind, unit, peer)


def may_be_timer(name: str) -> bool:
    """Return whether a native histogram of this name would be one of durations."""
    return not name.endswith(("_total", *PARTS)) and (
        name.endswith("_seconds") or meaning_of(name).kind is Kind.LATENCY
    )


def counts_failures(counter: str) -> bool:
    """Return whether a counter's name says that each count is a piece of work that failed."""
    kind, unit, _ = meaning_of(counter)
    of_work = kind in (Kind.OTHER, Kind.TRAFFIC, Kind.CONNECTIONS) and unit is Unit.NONE and "seconds" not in counter
    return kind in (Kind.ERRORS, Kind.ERROR_COUNT) or (of_work and bool(_FAILURES.search(counter)))


def _is_counter(server: Server, name: str) -> bool:
    return name.endswith("_total") or server.types.get(name) == "counter"


def _plain(server: Server, name: str, kind: Kind, unit: Unit, peer: tuple[str, ...]) -> Plan:
    source, component = server.select(name), conventions().labels.component
    if counter := _is_counter(server, name):
        kind = Kind.OTHER if kind in (Kind.LATENCY, Kind.SUCCESS) else kind
        unit = Unit.CORES if kind is Kind.CPU and "seconds" in name else Unit.PER_SECOND
    peer = peer if kind in (Kind.LATENCY, Kind.ERRORS) else ()
    combine = "sum" if counter else "min" if kind in (Kind.SUCCESS, Kind.UP) else "max"
    labels = ["cluster", "namespace", *component, *peer, "quantile"]
    query = server.joined(combine, f"rate({source}[{RANGE}])" if counter else source, labels)
    return Plan(name, query, kind, unit, source, component, peer=peer, guessed=True)


def limit_measures(server: Server, names: Sequence[str]) -> Iterator[Measure]:
    """Yield a signal for each gauge that has its limit beside it, as `pool_in_use` has `pool_max` or `pool_size`."""
    gauges = {
        name: frozenset(name.split("_"))
        for name in names
        if re.fullmatch(r"[A-Za-z_]\w*", name) and not _is_counter(server, name) and "seconds" not in name
    }
    sizes = {name: words for name, words in gauges.items() if "size" in words and not words & _USE_WORDS}
    limits = {words - _IDLE_WORDS: name for name, words in sizes.items()}
    limits |= {_topic(words): name for name, words in gauges.items() if words & _LIMIT_WORDS}
    for name, words in gauges.items():
        limit = None if words & _LIMIT_WORDS else limits.get(_topic(words))
        if limit and limit != name and (words & _USE_WORDS or gauges[limit] & _LIMIT_WORDS):
            yield Measure(
                name=f"{name} as a share of {limit}",
                # A "max" that has risen is a high-water mark, which every new peak equals.
                query=(f"<{name}> / (0 < <{limit}> <= min_over_time(<{limit}>[1h]))",),
                unit=Unit.RATIO,
                above=NEAR_LIMIT,
                evidence="indirect",
                cause="pool_exhausted" if "pool" in words else _CAUSES.get(meaning_of(name).kind, "capacity"),
                says=f"has {name} at {{value}} of its limit, {limit}",
            )


def _topic(words: frozenset[str]) -> frozenset[str]:
    return words - _LIMIT_WORDS - _USE_WORDS - _IDLE_WORDS
