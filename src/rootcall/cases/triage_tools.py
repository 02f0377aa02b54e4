"""Tools over what triage worked out: its map, its series, its changes, and triage itself from another anchor."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from rootcall.cases import prompting
from rootcall.cases.briefs.system import Gathered, changes_of, map_brief, no_change, timeline_brief
from rootcall.cases.gathering import triage_in_rounds
from rootcall.cases.record_tools import Split, leading_lines
from rootcall.cases.runtime import Case
from rootcall.cases.topology_summary import shown_part
from rootcall.core.errors import InputError
from rootcall.core.evidence import Actor, Evidence
from rootcall.core.report import Report
from rootcall.core.series import Floats, SeriesTable, label_text
from rootcall.core.signal import Signal, SignalKind
from rootcall.core.times import Window, clock, time_asked
from rootcall.core.units import no_such, number, quantity, shortened
from rootcall.gateway import Gateway
from rootcall.gateway.series_comparison import Comparison
from rootcall.gateway.series_digest import NAME_CHARACTERS
from rootcall.plugin import Result, Tool, tool
from rootcall.triage.engine import triage
from rootcall.triage.facts import title_of
from rootcall.triage.inputs import TriageInput
from rootcall.triage.levels import NEEDS_REQUESTS, may_hold_faults
from rootcall.triage.onset import find_onset

MOST_COMPARED = 300  # lines that are kept; the rest changed less
LEAST_BASELINE = 0.25  # of the lookback; with less of the window before a start, more is read


class TriageTools:
    def __init__(self, case: Case, inputs: TriageInput | None, report: Report | None) -> None:
        self._case, self._inputs, self._report = case, inputs, report

    def tools(self) -> list[Tool]:
        made = [tool(self.series_compare, digest=leading_lines)]
        if self._inputs:
            made += [tool(self.system_map, digest=str), tool(self.triage_again, digest=self._news)]
            made += [tool(self.change_timeline, digest=str)] if self._inputs.changes else []
        return made

    def system_map(self, component: str = "", depth: int = 1) -> Result:
        """What lies upstream and downstream of a component, with the suspects marked."""
        return Result("\n".join(map_brief(self._gathered(), component, max(depth, 1)).lines), echoes=())

    def change_timeline(self, component: str = "") -> Result:
        """Deploys, restarts and edits from every source, in order."""
        if not changes_of(gathered := self._gathered(), component):
            return Result(None, warnings=(no_change(gathered, component),))
        return Result("\n".join(timeline_brief(gathered, component).lines), echoes=())

    def series_compare(
        self,
        window: Window,
        match: Annotated[str, "words in a name"] = "",
        id: Annotated[str, "a result; by default triage's"] = "",  # noqa: A002
        split: Split = None,
    ) -> Result:
        """Series before and after, those that moved most first."""
        inputs, source = self._inputs, self._case.ledger.find(id) if id else None
        if source and not (isinstance(source.data, SeriesTable) and len(source.data.times) > 1):
            raise InputError(f"{source.id} holds no series over time")
        if source:
            names, times = [label_text(labels) for labels in source.data.labels], source.data.times
        elif inputs and len(inputs.times) > 1:
            names = [" ".join(filter(None, [title_of(metric), metric.part])) for metric in inputs.metrics]
            times = inputs.times
        else:
            raise InputError("triage read no series; read some, and give that result's id")
        words = match.lower().split()
        rows = [row for row, name in enumerate(names) if all(word in name.lower() for word in words)]
        if not rows:
            return Result(None, warnings=(no_such("series", match, names[:MOST_COMPARED]),))
        at = self._split(split, window, times)
        values = source.data.values[rows] if source else self._values(rows)
        found = Comparison(times, values, at, troubled=bool(inputs and may_hold_faults(inputs)))
        lines = [f'{found.changed} of {len(rows)} series changed at {clock(at)}; "to" is the worst level held since:']
        for place in found.order[:MOST_COMPARED].tolist():
            metric = inputs.metrics[rows[place]] if inputs and not source else None
            text = found.describe(place, partial(quantity, unit=metric.unit) if metric else number)
            origin = f" [{metric.evidence}]" if metric else ""
            lines.append(f"{shortened(names[rows[place]], NAME_CHARACTERS)} {text}{origin}")
        cut = f"all but the {MOST_COMPARED} series that moved most" if len(rows) > MOST_COMPARED else None
        if source is None:
            return Result(lines, window, cut, echoes=(), parents=_briefs(self._case))
        told = {"parents": (source.id,), "echoes": source.echoes, "grounded": source.grounded}
        return Result(lines, source.window, cut or source.cut, **told)  # type: ignore[arg-type]

    async def triage_again(
        self,
        window: Window,
        component: Annotated[str, "none means everything"] = "",
        start: Annotated[str | None, "when its trouble began"] = None,
    ) -> Result:
        """Triage from another component or time, without the alert."""
        case, began = self._case, time_asked(start, window.end) if start else self._onset()
        if began and began > window.end:
            raise InputError(f"the start, {clock(began)}, is after the case's window, which ends {clock(window.end)}")
        lookback = case.runtime.triage.lookback
        if start and began and began - window.start < LEAST_BASELINE * min(lookback, window.seconds):
            window = Window(start=max(began - lookback, 0), end=window.end)
        signal = self._question(component.strip(), began)
        again = replace(case, opened=replace(case.opened, signal=signal), gateway=_Reusing(case.gateway, window))
        inputs, found = await triage_in_rounds(again, case.terms.namespace)
        if inputs.alerts:  # a bundle gives its own alert to whoever asks
            inputs = TriageInput(signal, replace(inputs.telemetry, alerts=()), inputs.ledger)
            found = await asyncio.to_thread(triage, inputs)
        if component and not inputs.anchor.entities:
            raise InputError(inputs.anchor.problem or no_such("component", component, inputs.map.nodes))
        return Result(prompting.triage_text(found, inputs.placement), window, echoes=(), parents=_briefs(case))

    def _news(self, brief: str) -> str:
        """Return a brief without the lines that triage's first one had, but for its conclusion and needed headings."""
        earlier = {line for key in _briefs(self._case) for line in self._case.ledger[key].lines()}
        conclusion, *rest = shown_part(brief).splitlines()
        lines, heading = [conclusion], None
        for line in rest:
            is_fact = line.startswith("- ")
            if line not in earlier:
                lines += [heading, line] if heading and is_fact else [line]
            if line not in earlier or not is_fact:
                heading = line if line in earlier else None
        repeated = len(rest) + 1 - len(lines)
        return "\n".join([*lines, f"({repeated} more lines are as in the first brief)"] if repeated else lines)

    def _question(self, component: str, start: float | None) -> Signal:
        inputs, asked = self._inputs, self._case.signal
        known = inputs.map.named(component) if inputs and component else []
        subject = inputs.subject(known[0]) if inputs and len(known) == 1 else None
        named = {"component": subject.name if subject else component}
        named |= {"namespace": subject.namespace or "", "cluster": subject.cluster or ""} if subject else {}
        return Signal(
            kind=SignalKind.QUESTION,
            title=component or "What is wrong?",
            time=self._case.gateway.window.end,
            start=start,
            end=asked.end,
            labels={name: value for name, value in named.items() if value},
        )

    def _gathered(self) -> Gathered:
        assert self._inputs is not None
        case = self._case
        return Gathered(case.id, case.gateway.window, self._inputs, self._report, case.runtime.topology)

    def _onset(self) -> float | None:
        return self._report.onset if self._report and self._report.onset else self._case.signal.start

    def _split(self, text: str | None, window: Window, times: Floats) -> float:
        at = time_asked(text, window.end) if text else self._onset() or (self._inputs and find_onset(self._inputs))
        if not at or not times[0] < at <= times[-1]:
            raise InputError(f"give as split a time after {clock(times[0])} and up to {clock(times[-1])}")
        return at

    def _values(self, rows: list[int]) -> Floats:
        """Return triage's series as it sees them: a latency of 0 means that there were no requests."""
        assert self._inputs is not None
        values = self._inputs.values(rows)
        timed = np.array([self._inputs.metrics[row].kind in NEEDS_REQUESTS for row in rows])
        return np.where(timed[:, None] & (values <= 0), np.nan, values)


def _briefs(case: Case) -> tuple[str, ...]:
    """Return the id of triage's brief, as the parent of a result that is worked out from all that triage read."""
    return tuple(evidence.id for evidence in case.ledger.values() if evidence.tool == "triage")


class _Reusing(Gateway):
    """A view of a gateway, for a window that may be longer. In the same window, no read of triage's is repeated."""

    def __init__(self, whole: Gateway, window: Window) -> None:
        super().__init__(whole.toolbox, whole.ledger, whole.redactor, window)
        self.clock = whole.clock
        earlier = whole.ledger.values() if window == whole.window else ()
        self._made = {
            _key(evidence.tool, evidence.arguments): evidence
            for evidence in reversed(list(earlier))
            if evidence.actor is Actor.TRIAGE and not evidence.failed
        }

    async def call(self, name: str, arguments: Mapping[str, Any], actor: Actor) -> Evidence:
        return self._made.get(_key(name, arguments)) or await super().call(name, arguments, actor)


def _key(name: str, arguments: Mapping[str, Any]) -> str:
    given = {key: value for key, value in arguments.items() if value is not None}
    return json.dumps([name, given], sort_keys=True, default=str)
