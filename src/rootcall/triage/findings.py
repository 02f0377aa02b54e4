"""How what packs' checks found, and what was changed, joins the ranking."""

from collections.abc import Iterator, Mapping

from rootcall.core.diagnosis import Change, Finding, Severity
from rootcall.core.signal import Subject
from rootcall.triage.clues import Clue, Sign
from rootcall.triage.metric_clues import CHANGE_LEAD_SECONDS
from rootcall.triage.scene import Scene

SEVERITY = {Severity.INFO: 0.0, Severity.WARNING: 0.3, Severity.CRITICAL: 0.9}
DECISIVE = 0.5  # a finding that scores this much names the cause, whatever the metrics show
MOST_FINDINGS = 3  # for one component
MOST_CHANGES = 6


def score_of(finding: Finding) -> float:
    return SEVERITY[finding.severity] * finding.strength


def findings_of(scene: Scene, component: str) -> list[Finding]:
    """The strongest first."""
    own = (finding for finding in scene.telemetry.findings if finding.subject.name == component)
    return sorted(own, key=score_of, reverse=True)[:MOST_FINDINGS]


def finding_clues(scene: Scene, onset: float) -> Iterator[Clue]:
    for finding in scene.telemetry.findings:
        yield Clue(finding.subject.name, Sign.FINDING, score_of(finding), finding.since or onset)
    for change in scene.telemetry.changes:
        if onset - CHANGE_LEAD_SECONDS <= change.time <= onset + 2 * max(scene.step, 30):
            fact = change.observation
            citation = next(iter(fact.citations), None)
            yield Clue(
                change.subject.name, Sign.CHANGE, 1.0, change.time, text=fact.text.rstrip("."), citation=citation
            )


def explained_by_findings(scene: Scene) -> dict[str, str]:
    """For each component whose symptoms a finding accounts for, that finding's component."""
    decisive = sorted((one for one in scene.telemetry.findings if score_of(one) >= DECISIVE), key=score_of)
    return {name: one.subject.name for one in decisive for name in one.explains if name != one.subject.name}


def cause_by_findings(scene: Scene, component: str, parts: Mapping[Sign, float]) -> str | None:
    best = next((finding for finding in findings_of(scene, component) if finding.cause), None)
    leads = parts.get(Sign.FINDING, 0.0) >= max(parts.values(), default=0.0) > 0
    return best.cause if best and (leads or score_of(best) >= DECISIVE) else None


def findings_outrank_alert(scene: Scene) -> bool:
    """An alert says that a pod is crashing; a check on that pod's workload can say why."""
    about = (one for one in scene.telemetry.findings if scene.alerting in (one.subject.name, *one.explains))
    return any(score_of(finding) >= DECISIVE for finding in about)


def onset_by_findings(scene: Scene) -> float | None:
    best = max(scene.telemetry.findings, key=score_of, default=None)
    return best.since if best and score_of(best) >= DECISIVE else None


def subjects_of(scene: Scene, component: str) -> list[Subject]:
    best = findings_of(scene, component)[:1]
    return [best[0].subject, *best[0].involves] if best else [scene.subject(component)]


def timeline(scene: Scene, onset: float) -> tuple[Change, ...]:
    """The changes nearest to the onset, in order."""
    nearest = sorted(scene.telemetry.changes, key=lambda change: abs(change.time - onset))[:MOST_CHANGES]
    return tuple(sorted(nearest, key=lambda change: change.time))
