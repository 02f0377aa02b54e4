"""What logs and traces show, together."""

from dataclasses import dataclass

from rootcall.triage.from_logs import observe_logs
from rootcall.triage.from_traces import observe_traces
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import FAINT, Observation


@dataclass
class RecordObservations:
    observations: list[Observation]
    edges: set[tuple[str, str]]
    judged: int
    named: set[tuple[str, str]]
    """A service, and another that its new errors name, as a caller's name its callee."""


def observe_records(inputs: TriageInput, onset: float) -> RecordObservations:
    old, new = inputs.traffic
    traced, operations = observe_traces(inputs, onset)
    logged = observe_logs(inputs, onset)
    observations = [seen for seen in (*traced, *logged.observations) if seen.score >= FAINT]
    return RecordObservations(observations, old.edges | new.edges, operations + logged.judged, logged.calls)
