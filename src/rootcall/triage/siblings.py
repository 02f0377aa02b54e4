"""Finds the one instance, endpoint or version of a service that got worse while its siblings did not."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rootcall.core.telemetry import Metric, Telemetry
from rootcall.triage.facts import fact_of
from rootcall.triage.from_series import observe_series
from rootcall.triage.observations import CLEAR, NOTABLE, Observation, Sign
from rootcall.triage.scene import Scene

_TROUBLE = (Sign.SLOW, Sign.FAILING, Sign.DOWN, Sign.RESOURCE)


def observe_parts(scene: Scene, onset: float) -> Iterator[Observation]:
    families: dict[tuple[str, str, str], list[Metric]] = defaultdict(list)
    for metric in scene.metrics:
        if metric.part:
            families[metric.component, metric.name, metric.part.partition(" ")[0]].append(metric)
    for (component, _, dimension), metrics in families.items():
        apart = tuple(replace(metric, component=metric.part or "", part=None) for metric in metrics)
        alone = Telemetry(metrics=apart, alerts=scene.telemetry.alerts)
        found = observe_series(Scene(scene.signal, alone, scene.ledger), onset).observations
        worse = {seen.component: seen for seen in found if seen.sign in _TROUBLE and seen.score >= NOTABLE}
        well = len(metrics) - len(worse)
        if len(worse) > well:
            continue
        for part, seen in worse.items():
            if seen.score >= CLEAR and seen.metric:
                odd = replace(seen, component=component, part=part, metric=replace(seen.metric, component=component))
                others = f"the other {dimension}" if well == 1 else f"the other {well} {dimension}s"
                yield replace(odd, fact=fact_of(odd, scene, f" for {part}, and not for {others}"))
