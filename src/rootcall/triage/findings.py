"""How what packs' checks found, and what was changed, joins the ranking."""

from collections.abc import Iterator, Mapping

from rootcall.core.diagnosis import Change, Finding, Severity
from rootcall.core.signal import SignalKind, Subject
from rootcall.core.times import clock
from rootcall.triage.from_series import change_window
from rootcall.triage.graph import Graph
from rootcall.triage.observations import Observation, Sign
from rootcall.triage.scene import Scene

SEVERITY = {Severity.INFO: 0.0, Severity.WARNING: 0.3, Severity.CRITICAL: 0.9}
DECISIVE = 0.5  # a finding that scores this much names the cause, whatever the metrics show
BESIDE = 0.6  # of two unrelated faults both are real, so the second must not make the first look doubtful
OFF_PATH = 0.1  # the most that a finding scores if the signal's component does not depend on it
UNCHARTED = 0.25  # the same, if nothing is known of what that component depends on
MOST_ASIDE = 3
MOST_FINDINGS = 3  # for one component
MOST_CHANGES = 6


def score_of(finding: Finding) -> float:
    return SEVERITY[finding.severity] * finding.strength


def _weighed(scene: Scene) -> list[tuple[Finding, float]]:
    """Each finding with its score in this case, where one that cannot reach the signal's component counts little."""
    findings, alerting = scene.telemetry.findings, scene.alerting
    if not findings or alerting is None or alerting not in scene.telemetry.checked:
        return [(finding, score_of(finding)) for finding in findings]
    path = _dependencies(scene, alerting)
    reaches = [not path.isdisjoint((one.subject.name, *one.explains)) for one in findings]
    answered = any(near and score_of(one) >= DECISIVE for one, near in zip(findings, reaches, strict=True))
    most = OFF_PATH if answered or len(path) > 1 else UNCHARTED
    return [
        (one, score_of(one) if near else min(score_of(one), most)) for one, near in zip(findings, reaches, strict=True)
    ]


def _dependencies(scene: Scene, component: str) -> set[str]:
    calls = ((metric.component, metric.peer) for metric in scene.metrics if metric.peer)
    return {component, *Graph([*scene.telemetry.edges, *calls, *scene.traffic[1].edges]).below(component)}


def untied(scene: Scene, component: str) -> bool:
    """Whether a workload's fault has nothing to tie it to the alert: in any cluster, something is always broken."""
    about, alerting, findings = scene.signal.subject, scene.alerting, findings_of(scene, component)
    if not (about and alerting and findings and (home := findings[0].subject.namespace)):
        return False
    if scene.signal.kind is not SignalKind.ALERT or about.kind in ("Namespace", "Node", "Host"):
        return False
    path = _dependencies(scene, alerting)
    named = {name for one in findings for name in (component, *one.explains, *(part.name for part in one.involves))}
    # An alert about a name that no workload has can be tied to one only by its namespace.
    return path.isdisjoint(named) and (alerting in scene.telemetry.checked or about.namespace != home)


def _decisive(scene: Scene) -> list[Finding]:
    """The strongest first."""
    return sorted((one for one, score in _weighed(scene) if score >= DECISIVE), key=score_of, reverse=True)


def set_aside(scene: Scene) -> list[str]:
    """Faults that are real, and why they are not the answer to this signal."""
    aside = [one for one, score in _weighed(scene) if score <= OFF_PATH and score_of(one) >= DECISIVE]
    reason = f"But {scene.alerting} is not known to depend on"
    return [f"{one.observation.text.rstrip('.')}. {reason} {one.subject.name}." for one in aside[:MOST_ASIDE]]


def decided(scene: Scene) -> set[str]:
    """The components in which a check found a fault, and which are broken whatever else is."""
    return {finding.subject.name for finding in _decisive(scene)}


def findings_of(scene: Scene, component: str) -> list[Finding]:
    """The strongest first."""
    own = (finding for finding in scene.telemetry.findings if finding.subject.name == component)
    return sorted(own, key=score_of, reverse=True)[:MOST_FINDINGS]


def only_symptoms(scene: Scene, component: str) -> bool:
    """Whether all that was found is that it is in trouble, as when someone's monitor goes off."""
    return all(not one.cause and score_of(one) < SEVERITY[Severity.WARNING] for one in findings_of(scene, component))


def observe_findings(scene: Scene, onset: float) -> Iterator[Observation]:
    first = next((finding.subject.name for finding in _decisive(scene)), None)
    for finding, score in _weighed(scene):
        share = 1.0 if first in (None, finding.subject.name) else BESIDE
        yield Observation(finding.subject.name, Sign.FINDING, score * share, finding.since or onset)
    homes = {one.subject.name: (one.subject.cluster, one.subject.namespace) for one in reversed(_decisive(scene))}
    earliest, latest = change_window(scene, onset)
    for change in scene.telemetry.changes:
        home = (change.subject.cluster, change.subject.namespace)
        if homes.get(change.subject.name, home) != home:
            continue  # it changed a namesake somewhere else
        if earliest <= change.time <= latest:
            fact = change.observation
            citation = next(iter(fact.citations), None)
            text = f"{fact.text.rstrip('.')} at {clock(change.time)}"
            yield Observation(change.subject.name, Sign.CHANGE, 1.0, change.time, text=text, citation=citation)


def explained_by_findings(scene: Scene) -> dict[str, str]:
    """For each component whose symptoms a finding accounts for, that finding's component."""
    decisive, broken = _decisive(scene), decided(scene)
    return {name: one.subject.name for one in reversed(decisive) for name in one.explains if name not in broken}


def cause_by_findings(scene: Scene, component: str, parts: Mapping[Sign, float]) -> str | None:
    best = next((finding for finding in findings_of(scene, component) if finding.cause), None)
    leads = parts.get(Sign.FINDING, 0.0) >= max(parts.values(), default=0.0) > 0
    return best.cause if best and (leads or score_of(best) >= DECISIVE) else None


def findings_outrank_alert(scene: Scene) -> bool:
    """An alert says that a pod is crashing; a check on that pod's workload can say why."""
    about = (one for one in scene.telemetry.findings if scene.alerting in (one.subject.name, *one.explains))
    return any(score_of(finding) >= DECISIVE for finding in about)


def onset_by_findings(scene: Scene) -> float | None:
    """A fault that is older than the metrics leaves them no baseline, so they must then find their own onset."""
    since = next((finding.since for finding in _decisive(scene)), None)
    return None if since and len(scene.times) and since < scene.times[0] else since


def subjects_of(scene: Scene, component: str) -> list[Subject]:
    best = findings_of(scene, component)[:1]
    return [best[0].subject, *best[0].involves] if best else [scene.subject(component)]


def timeline(scene: Scene, onset: float) -> tuple[Change, ...]:
    """The changes to what is broken, then those nearest to the onset; each once, and in order."""
    broken = {subject for one in _decisive(scene)[:1] for subject in (one.subject, *one.involves)}
    ordered = sorted(scene.telemetry.changes, key=lambda one: (one.subject not in broken, abs(one.time - onset)))
    distinct: dict[tuple[float, str], Change] = {}
    for change in ordered:
        distinct.setdefault((change.time, change.observation.text), change)
    return tuple(sorted(list(distinct.values())[:MOST_CHANGES], key=lambda change: change.time))
