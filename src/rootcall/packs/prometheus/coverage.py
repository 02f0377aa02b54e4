"""What rootcall recognises in a Prometheus, and what it can only guess at or ignores."""

from collections import Counter
from dataclasses import dataclass

from rootcall.packs.prometheus.feed import SYMPTOMS, Survey
from rootcall.packs.prometheus.planning import UNJUDGED, plans, unknown_metrics
from rootcall.packs.prometheus.queries import plain
from rootcall.packs.prometheus.sampling import family_of
from rootcall.sdk.technologies import Technology


@dataclass(frozen=True)
class Recognised:
    technology: Technology
    jobs: tuple[str, ...]
    signals: tuple[str, ...]
    """Those that the server has the metrics for."""
    missing: tuple[str, ...]


@dataclass(frozen=True)
class Coverage:
    recognised: tuple[Recognised, ...]
    guessed: dict[str, int]
    """For each family of unknown metrics, how many are judged by what their names suggest."""
    ignored: dict[str, int]
    """For each such family, how many have names that suggest nothing."""
    has_symptoms: bool
    """Whether any latency or errors are measured."""


def coverage_of(seen: Survey) -> Coverage:
    """Return what a first round, from `feed.survey`, could make of the server's metrics."""
    planned, recognised = plans(seen.server), []
    for technology in seen.server.technologies:
        jobs = {
            (seen.components.known(job) or job).name
            for job, running in seen.inventory.running.items()
            if technology.name in running
            and (technology.is_server or technology.sidecar or job not in seen.inventory.exporters)
        }
        read = dict.fromkeys(plan.name for plan in planned if plan.technology is technology and not plan.edge)
        missing = tuple(dict.fromkeys(measure.name for measure in technology.signal if measure.name not in read))
        if jobs:
            recognised.append(Recognised(technology, tuple(sorted(jobs)), tuple(read), missing))
    guesses = {plain(plan.metric): plan for plan in planned if plan.guessed}
    unknown = [guesses[name] for name in unknown_metrics(seen.server) if name in guesses]
    guessed = Counter(family_of(plan.metric) for plan in unknown if plan.kind not in UNJUDGED)
    ignored = Counter(family_of(plan.metric) for plan in unknown if plan.kind in UNJUDGED)
    has_symptoms = any(metric.kind in SYMPTOMS for metric in seen.telemetry.metrics)
    return Coverage(tuple(recognised), dict(guessed.most_common()), dict(ignored.most_common()), has_symptoms)
