"""Gathers every source's observations, and sets apart what had ended before the trouble began."""

from dataclasses import dataclass

from rootcall.core.entities import Relation
from rootcall.core.signal import Subject
from rootcall.triage.blame import attributed
from rootcall.triage.findings import observe_alert, observe_findings
from rootcall.triage.from_records import observe_records
from rootcall.triage.from_series import SeriesObservations, observe_series
from rootcall.triage.graph import Link
from rootcall.triage.observations import Observation, Sign
from rootcall.triage.scene import Scene
from rootcall.triage.siblings import observe_parts


@dataclass(frozen=True)
class Observed:
    current: list[Observation]
    history: list[Observation]
    series: SeriesObservations
    named_calls: set[Link]
    """The calls that only errors revealed."""
    outside: dict[str, tuple[Subject, str]]
    """Dependencies that only errors name, each with its caller."""
    judged: int
    """How many series, operations and objects could be judged at all."""


def observe(scene: Scene, onset: float) -> Observed:
    series, records = observe_series(scene, onset), observe_records(scene, onset)
    everything = [
        *observe_findings(scene, onset),
        *observe_alert(scene, onset),
        *series.observations,
        *observe_parts(scene, onset),
        *records.observations,
    ]
    past = [seen.until is not None and seen.until < onset and seen.sign is not Sign.CHANGE for seen in everything]
    blame = attributed(scene, [seen for seen, is_past in zip(everything, past, strict=True) if not is_past])
    history = [seen for seen, is_past in zip(everything, past, strict=True) if is_past]
    named = blame.links | {Link(caller, Relation.CALLS, callee) for caller, callee in records.named}
    checked = sum(node.checked for node in scene.map.nodes.values())
    return Observed(blame.observations, history, series, named, blame.outside, series.judged + records.judged + checked)
