"""Says what triage still needs: reads for the packs' next round, and then next steps for a person."""

from collections.abc import Iterator

from rootcall.core.telemetry import Need, Want
from rootcall.core.units import listed
from rootcall.technologies import Advice
from rootcall.triage.anchor import Standing
from rootcall.triage.blame import CALLERS_OWN
from rootcall.triage.certainty import unseen_dependencies
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import NOTABLE, Observation
from rootcall.triage.ranking import Ranked, Ranking
from rootcall.triage.roots import Roots

MOST_ENTITIES = 8  # that one round reads more about
MOST_SUSPECTS = 3  # among those
MOST_SERIES = 3  # whose earlier days are read


def wants_of(roots: Roots, ranking: Ranking, inputs: TriageInput) -> Iterator[Want]:
    """Yield what to read next: about the suspects, then the anchor, then their dependencies, the nearest first."""
    suspects = [ranked.component for ranked in (*roots.faults, *roots.rivals) if ranked.score >= NOTABLE]
    starts = list(dict.fromkeys([*suspects[:MOST_SUSPECTS], *inputs.anchor.entities]))
    on_trail = [key for key in (*starts, *ranking.calls.below(*starts)) if key in inputs.map.nodes][:MOST_ENTITIES]
    logged = {line.service for line in inputs.logs.current}
    yield from (Want(inputs.subject(key), Need.LOGS) for key in on_trail if key not in logged)
    if not roots.troubled:
        return
    yield from (Want(inputs.subject(key), Need.DETAIL) for key in on_trail)
    # With no alert to say that a level is bad, it may be one that the series reaches every day.
    if not inputs.alerts and roots.faults and roots.faults[0].component not in ranking.faults:
        for ranked in roots.faults:
            moved = sorted(ranked.observations, key=lambda seen: -seen.score)
            metrics = [seen.metric for seen in moved if seen.metric and seen.score >= NOTABLE and not seen.part]
            yield Want(inputs.subject(ranked.component), Need.EARLIER_DAYS, tuple(metrics[:MOST_SERIES]))


def confirm_and_cure(top: Ranked, ranking: Ranking) -> tuple[str, ...]:
    """Return the steps that confirm and fix a fault, from the first observation of its cause that has advice."""
    faults = ranking.faults.get(top.component) or [seen for seen in top.observations if seen.score >= NOTABLE]
    if (advice := next(filter(any, (_advice(seen) for seen in faults if seen.cause == faults[0].cause)), None)) is None:
        return ()
    steps = [f"To confirm it, run for {top.component}: {advice.confirm}"] if advice.confirm else []
    return (*steps, f"The usual cure: {advice.cure}") if advice.cure else tuple(steps)


def _advice(seen: Observation) -> Advice:
    if seen.finding:
        return Advice(seen.finding.confirm or "", seen.finding.cure or "")
    # What an error says of another party is no cure for its writer.
    of_another = seen.blames and not seen.witness and seen.cause not in CALLERS_OWN
    return seen.advice.naming({"component": seen.component}) if seen.advice and not of_another else Advice("", "")


def next_steps(top: Ranked | None, roots: Roots, ranking: Ranking, inputs: TriageInput) -> tuple[str, ...]:
    """Return the steps that would settle an inconclusive case."""
    anchor = inputs.anchor
    if top is None and anchor.standing in _FOR_ANCHOR and anchor.problem:
        return (_FOR_ANCHOR[anchor.standing],)
    saved = bool(inputs.telemetry.files)
    steps = [_ADD_FILES if saved else _MEND_READS] if inputs.telemetry.partial else []
    if (end := top.component if top else inputs.alerting) is None:
        if saved and inputs.telemetry.scant:
            return (*steps, "Add logs, series or traces that run from before the trouble into it.")
        connect = "Connect" if inputs.signal.start else "Give --start, or connect"
        return tuple(steps) or (f"{connect} a source that has metrics or logs from before the trouble.",)
    if top is None and "absent" in (inputs.signal.expression or ""):
        return (*steps, f"The rule fires when a series is missing. Check that {end} is being scraped at all.")
    if unseen := unseen_dependencies(end, ranking, inputs):
        steps.append(f"Look at {listed(unseen)}, which {end} calls and which no connected source measures.")
    if not any(line.service == end for line in inputs.logs.current):
        steps.append(f"Read the logs of {end} from when the trouble began; --logs PATH adds them to a case.")
    if not ranking.calls.callees(end):
        steps.append(f"Nothing shows what {end} depends on; 'topology' in the configuration can say.")
    close = [rival.component for rival in roots.rivals[:1] if top and rival.score >= top.score / 2]
    steps += (
        f"Compare {end} with {rival}: a trace through both would show which holds the other up." for rival in close
    )
    if not any(change for change in inputs.changes if inputs.map.key_of(change.subject) == end):
        steps.append(f"Ask whether {end} or its configuration was changed just before; no source shows a change.")
    return tuple(steps)


_MEND_READS = "Mend the reads that failed, which are listed as not seen, and ask again."
_ADD_FILES = "Save what is listed as not seen, and ask again with those files too."
_FOR_ANCHOR = {
    Standing.UNNAMED: "Give the alert a label that names its subject, such as service, or connect its source.",
    Standing.ABSENT: "Check the name and the namespace, or connect the source that has it.",
    Standing.AMBIGUOUS: "Say which one is meant: give the alert a cluster and a namespace label, or use --namespace.",
    Standing.UNCONNECTED: "Add that cluster under packs.kubernetes.clusters, by the name that its alerts use.",
}
