"""Summarises for a model who calls whom, what runs where, and what has been read already."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rootcall.core.evidence import Actor, Evidence, Status, shape_of
from rootcall.core.units import listed, plural, shortened

WHOLE = "In full:"
"""In triage's brief, what follows this line is kept for evidence_read and not shown."""

SHOWN_CHARACTERS = 600  # a map that is longer is shown only around the suspects
NEIGHBOURS = 8
READS_CHARACTERS = 1200
CALL_CHARACTERS = 450  # enough for a ratio of rates, which is of use only whole
_RANGE = ("start", "end", "step")

Pairs = Sequence[tuple[str, str]]


def map_lines(edges: Pairs, placement: Pairs, suspects: Sequence[str]) -> list[str]:
    callees, callers = _grouped(edges), _grouped((callee, caller) for caller, callee in edges)
    nodes, hosted = _grouped(placement), _grouped((node, name) for name, node in placement)
    calls = [f"{caller} -> {', '.join(names)}" for caller, names in callees.items()]
    hosts = [f"{node} runs {', '.join(names)}" for node, names in hosted.items() if len(hosted) > 1]
    shown: list[str] = []
    kept: list[str] = []
    for heading, lines, relations in (
        ("Calls", calls, {"is called by": callers, "calls": callees}),
        ("Nodes", hosts, {"runs on": nodes, "runs": hosted}),
    ):
        if sum(map(len, lines)) <= SHOWN_CHARACTERS:
            shown += [f"{heading}: {'; '.join(lines)}"] if lines else []
            continue
        near = filter(None, (_neighbours(name, relations) for name in suspects))
        shown.append(f"{heading}: {'; '.join([*near, 'search this brief with evidence_read for any other'])}")
        kept += lines
    return [*shown, WHOLE, *kept] if kept else shown


def shown_part(brief: str) -> str:
    return brief.rpartition(f"\n{WHOLE}\n")[0] or brief


def reads_text(ledger: Mapping[str, Evidence], text: str) -> str:
    """List the calls behind the ids that `text` cites, then a model's own. Queries that worked show it the names."""
    cited = [ledger[key] for key in dict.fromkeys(re.findall(r"\be\d+\b", text)) if key in ledger]
    own = [
        evidence
        for evidence in reversed(list(ledger.values()))
        if evidence.actor is Actor.MODEL and not evidence.parents
    ]
    lines, room = [], READS_CHARACTERS
    for evidence in dict.fromkeys([*cited, *own]):
        line = f"[{evidence.id}] {shortened(_call(evidence), CALL_CHARACTERS)}{_size(evidence)}"
        if evidence.status is Status.OK and evidence.tool != "triage" and len(line) <= room:
            lines.append(line)
            room -= len(line)
    return "\n".join(["Read already:", *lines]) if lines else ""


def _call(read: Evidence) -> str:
    """Describe a read, but not as a tool call, since a model may not use some of triage's tools."""
    given = (
        f"{name}={value}"
        for name, value in read.arguments.items()
        if isinstance(value, str) and value and name not in _RANGE
    )
    return " ".join([read.tool, *given])


def _size(read: Evidence) -> str:
    noun = {"series": "series", "logs": "log line", "spans": "span"}.get(shape_of(read.data))
    return f": {plural(len(read.data), noun)}" if noun else ""


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    for key, value in dict.fromkeys(pairs):
        groups[key].append(value)
    return groups


def _neighbours(name: str, relations: Mapping[str, Mapping[str, list[str]]]) -> str:
    parts = [f"{verb} {listed(of[name], NEIGHBOURS)}" for verb, of in relations.items() if name in of]
    return f"{name} {', and '.join(parts)}" if parts else ""
