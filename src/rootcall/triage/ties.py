"""Decides whether an entity's trouble is tied to the anchor, by an edge or by its time."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property

from rootcall.core.diagnosis import Tie
from rootcall.core.frozen import frozen
from rootcall.core.signal import SignalKind
from rootcall.triage.anchor import Standing
from rootcall.triage.conditions import is_fault
from rootcall.triage.from_series import CHANGE_LEAD_SECONDS
from rootcall.triage.graph import Graph
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind

FIRING_SECONDS = 900.0  # few rules wait longer than this before they fire
_UNLISTED = ("Database", "Cache", "Queue")
LAGS = 4  # a rule's `for`, a rate's window and a scrape each make one trouble seem later than another


@frozen
class Ties:
    inputs: TriageInput
    dependencies: Graph
    """Along known edges only."""
    observations: Mapping[str, Sequence[Observation]]
    onset: float
    lag: float
    through: Mapping[str, Tie] = field(default_factory=dict)
    """What ties an entity that a guessed call leads to, or whose change accounts for the trouble of another."""

    def of(self, key: str) -> Tie:
        anchor = self.inputs.anchor
        if anchor.standing is Standing.SCOPE:
            node, namespace = self.inputs.map.nodes.get(key), anchor.asked and anchor.asked.name
            elsewhere = namespace and node and node.subject.namespace not in (None, namespace)
            return Tie.NONE if elsewhere else Tie.SCOPE
        if key in anchor.entities or key in self._watched:
            return Tie.ITSELF
        if key in self.reach:
            return Tie.DEPENDENCY
        if key in self.through:
            return self.through[key]
        return Tie.TIME if self._may_be_linked(key) and self._began_together(key) else Tie.NONE

    def in_time(self, seen: Observation) -> bool:
        """Return whether it began when the symptom did, or soon enough before to have caused it."""
        return not seen.standing and -CHANGE_LEAD_SECONDS <= seen.since - self.onset <= LAGS * self.lag

    @cached_property
    def reach(self) -> set[str]:
        """The anchor, what it depends on, and the faults that any of those takes part in."""
        inputs, entities = self.inputs, self.inputs.anchor.entities
        involving = [
            inputs.map.key_of(finding.subject)
            for finding in inputs.telemetry.findings
            if any(inputs.map.key_of(part) in entities for part in finding.involves)
        ]
        return {*entities, *involving, *self.dependencies.below(*entities, *involving)}

    @cached_property
    def charted(self) -> bool:
        """Whether a source lists the calls of the anchor's own code, so that having no edge means something."""
        return any(self.inputs.calls.callees(key) for key in self.inputs.front - self.inputs.map.proxies)

    @cached_property
    def _watched(self) -> set[str]:
        return {alert.metric.component for alert in self.inputs.alerts}

    @cached_property
    def dated(self) -> bool:
        """Whether the onset is the anchor's own: its symptom was seen to begin, or its alert fired soon after."""
        inputs, entities = self.inputs, self.inputs.anchor.entities
        own = (
            seen for key in entities for seen in self.observations.get(key, ()) if seen.sign is not SymptomKind.CHANGE
        )
        fired = (
            inputs.signal.kind is SignalKind.ALERT and -self.lag <= inputs.signal.time - self.onset <= FIRING_SECONDS
        )
        return bool(inputs.alerts or (entities and fired)) or any(
            seen.score >= NOTABLE and not seen.standing for seen in own
        )

    def _may_be_linked(self, key: str) -> bool:
        """Return whether an edge from the anchor could exist without any source showing it."""
        inputs, nodes = self.inputs, self.inputs.map.nodes
        if not (self.dated or self._is_asked) or inputs.anchor.standing not in (Standing.FOUND, Standing.UNNAMED):
            return False
        if key not in nodes:
            return True
        node, home = nodes[key], inputs.signal.labels.get("cluster")
        if home and node.subject.cluster not in (None, home):
            return False
        # A cluster's checks have read the addresses of every workload in it.
        anchors = [nodes[entity] for entity in inputs.anchor.entities]
        if node.checked and node.subject.namespace and all(anchor.checked for anchor in anchors):
            return False
        # Meshes and HTTP clients show no calls to a database, a cache or a queue.
        unlisted = (
            not node.declared or node.subject.kind in _UNLISTED or (node.technology and key not in inputs.map.proxies)
        )
        return not self.charted or bool(unlisted and not inputs.calls.callers(key) and not inputs.calls.callees(key))

    @property
    def _is_asked(self) -> bool:
        """Whether a person says that the anchor is in trouble now, without saying since when."""
        signal = self.inputs.signal
        return signal.kind in (SignalKind.QUESTION, SignalKind.TICKET) and signal.start is None

    def _began_together(self, key: str) -> bool:
        if not self.dated:
            return any(
                is_fault(seen) and seen.until is None for seen in self.observations.get(key, ()) if not seen.standing
            )
        return any(
            seen.score >= NOTABLE / 10 and not seen.standing and abs(seen.since - self.onset) <= LAGS * self.lag
            for seen in self.observations.get(key, ())
            if seen.sign is not SymptomKind.CHANGE
        )
