"""Asks every pack about a case, in rounds, and keeps what they said so that later steps need not ask again."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic import TypeAdapter

from rootcall.cases.runtime import Case, Runtime
from rootcall.cases.tool_names import OWN_TOOLS
from rootcall.core.changes import STORE_TOOL
from rootcall.core.errors import BackendError, RootcallError
from rootcall.core.evidence import Actor, Evidence, Status
from rootcall.core.signal import Signal
from rootcall.core.telemetry import Need, Telemetry, Want
from rootcall.core.times import Window, span
from rootcall.core.units import shortened
from rootcall.gateway import Ledger, PausedError
from rootcall.plugin import Check, Finding, Logs, Pack, Reader, Scope, SeriesTable, Spans
from rootcall.plugin.tool import in_thread
from rootcall.sdk.changes import read_changes
from rootcall.sdk.errors import described
from rootcall.store import StoreError
from rootcall.triage.engine import Triage, triage
from rootcall.triage.inputs import TriageInput

STATE = "telemetry"
MOST_ROUNDS = 3
FEED_DEADLINES = 10  # times the deadline of one call, for all the rounds together
LONGEST_FAILURE = 400  # characters


@cache
def _codec() -> TypeAdapter[Telemetry]:
    return TypeAdapter(Telemetry)


async def stored_inputs(case: Case) -> TriageInput | None:
    return inputs_of(await case.ledger.state(STATE), case.signal, case.ledger)


def inputs_of(stored: bytes | None, signal: Signal, ledger: Mapping[str, Evidence]) -> TriageInput | None:
    return TriageInput(signal, _codec().validate_json(stored), ledger) if stored else None


async def recheck(case: Case, window: Window) -> TriageInput:
    """Ask every feed about the present. Nothing is stored, so that waiting for a recovery does not fill the ledger."""
    runtime = replace(case.runtime, approver=None)
    unstored = await asyncio.to_thread(runtime.case_of, case.opened, Ledger(), window)
    reads = _Reads(unstored, case.terms.namespace, recheck=True)
    return TriageInput(case.signal, await _first_round(unstored, reads), unstored.ledger)


async def gather(case: Case, namespace: str | None = None) -> TriageInput:
    """Run only the first, broad round of reads."""
    return await _stored(case) or _store(case, await _first_round(case, _Reads(case, namespace)))


async def gather_and_triage(case: Case, namespace: str | None) -> tuple[TriageInput, Triage]:
    """Read broadly, and then read what triage asks for, until it asks for nothing new or the rounds run out."""
    if inputs := await _stored(case):
        return inputs, await asyncio.to_thread(triage, inputs)
    inputs, found = await triage_in_rounds(case, namespace)
    _store(case, inputs.telemetry)
    return inputs, found


async def triage_in_rounds(case: Case, namespace: str | None) -> tuple[TriageInput, Triage]:
    """Like `gather_and_triage`, but neither use nor replace the telemetry that the case has stored."""
    reads, asked = _Reads(case, namespace), set[Want]()
    inputs = TriageInput(case.signal, await _first_round(case, reads), case.ledger)
    found = await asyncio.to_thread(triage, inputs)
    for _ in range(MOST_ROUNDS - 1):
        wants = [want for want in found.wants if want not in asked]
        asked.update(wants)
        more = sum(await asyncio.gather(*(reads.follow_up(pack, wants) for pack in case.runtime.packs)), Telemetry())
        if more == Telemetry():
            break
        inputs = inputs.extended(more)
        found = await asyncio.to_thread(triage, inputs)
    return inputs, found


async def gather_with_logs(case: Case, namespace: str | None, most: int) -> TriageInput:
    """Run the first round, and then read the logs that it left unread, for at most `most` entities."""
    reads = _Reads(case, namespace)
    inputs = TriageInput(case.signal, await _first_round(case, reads), case.ledger)
    unread = sorted(inputs.measured - {line.service for line in inputs.logs.current})
    # Only what has a namespace is sure to be a workload or to belong to one.
    subjects = sorted(map(inputs.subject, unread), key=lambda subject: subject.namespace is None)
    wants = [Want(subject, Need.LOGS) for subject in subjects[:most]]
    more = await asyncio.gather(*(reads.follow_up(pack, wants) for pack in case.runtime.packs))
    return _store(case, sum(more, inputs.telemetry))


async def feeding(case: Case, pack: Pack) -> tuple[Telemetry, list[str]]:
    """Return what a pack's feed and checks found, and their failures, which are also among the blind spots."""
    reads = _Reads(case, None)
    return await reads.feed(pack), reads.failures


async def _stored(case: Case) -> TriageInput | None:
    if inputs := await stored_inputs(case):
        await discover(case.runtime, asking=bool(case.runtime.models))
    return inputs


def _store(case: Case, telemetry: Telemetry) -> TriageInput:
    case.ledger.set_state(STATE, _codec().dump_json(telemetry, exclude_defaults=True))
    return TriageInput(case.signal, telemetry, case.ledger)


async def _first_round(case: Case, reads: "_Reads") -> Telemetry:
    runtime = case.runtime
    feeds = asyncio.gather(*map(reads.feed, runtime.packs), reads.recorded_changes())
    fed, troubles = await asyncio.gather(feeds, discover(runtime, asking=bool(runtime.models)))
    # Failed reads come before missing data among the blind spots.
    telemetry = sum(sorted(fed, key=lambda found: not found.partial), Telemetry(edges=runtime.topology))
    if runtime.reads_nothing:
        telemetry += Telemetry(blind_spots=("Nothing is configured; give --prometheus or --kubeconfig.",), partial=True)
    return telemetry + Telemetry(blind_spots=tuple(troubles))


class _Reads:
    """One case's reads for triage. Every round shares one deadline, and a later round repeats no read."""

    def __init__(self, case: Case, namespace: str | None, *, recheck: bool = False) -> None:
        self._case = case
        self._scope = Scope(case.signal, case.gateway.window, namespace, case.terms.confinement is not None, recheck)
        self._allowed = FEED_DEADLINES * case.runtime.toolbox.settings.deadline
        self._deadline = case.gateway.clock.now() + self._allowed
        self._made: dict[str, Evidence] = {}
        self._failed: set[str] = set()
        self.failures: list[str] = []

    async def feed(self, pack: Pack) -> Telemetry:
        works = [self._attempt(pack, "its feed", partial(pack.feed, self._scope, self._read))] if pack.feed else []
        for check in pack.checks:
            works.append(self._attempt(pack, f"its check of {check.tool}", partial(_checked, check, self._read)))
        return sum(await asyncio.gather(*works), Telemetry())

    async def recorded_changes(self) -> Telemetry:
        """Read the stored changes of the case's namespace only, since anyone who may see that can read the report."""
        if STORE_TOOL not in self._case.gateway.toolbox.tools:
            return Telemetry()
        scope, subject = self._scope, self._case.signal.subject
        # An alert about a machine has its exporter's namespace, and anything may run on that machine.
        alerted = None if subject and subject.kind in ("Node", "Host") else scope.signal.namespace
        return await read_changes(STORE_TOOL, scope, self._read, namespace=scope.namespace or alerted)

    async def follow_up(self, pack: Pack, wants: Sequence[Want]) -> Telemetry:
        if not (wants and pack.follow_up) or pack.name in self._failed:
            return Telemetry()
        return await self._attempt(pack, "its follow-up", partial(pack.follow_up, self._scope, wants, self._read_once))

    async def _read(self, tool: str, /, **arguments: Any) -> Evidence:
        evidence = self._made[f"{tool}{arguments!r}"] = await self._case.gateway.call(tool, arguments, Actor.TRIAGE)
        return evidence

    async def _read_once(self, tool: str, /, **arguments: Any) -> Evidence:
        return self._made.get(f"{tool}{arguments!r}") or await self._read(tool, **arguments)

    async def _attempt(self, pack: Pack, what: str, work: Callable[[], Awaitable[Telemetry]]) -> Telemetry:
        clock = self._case.gateway.clock
        try:
            async with clock.timeout_at(self._deadline):
                found = await work()
            return _usable(found, self._case.ledger)
        except (PausedError, StoreError):
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the other packs' evidence must not be lost
            why = (
                f"it did not finish within {span(self._allowed)}" if clock.now() >= self._deadline else described(error)
            )
            failure = shortened(self._case.runtime.redactor.text(f"{what} failed: {why}"), LONGEST_FAILURE)
            self._failed.add(pack.name)
            self.failures.append(failure)
            return Telemetry(blind_spots=(f"{pack.name} could not be read: {failure}",), partial=True)


async def _checked(check: Check, read: Reader) -> Telemetry:
    evidence = await read(check.tool, **check.arguments)
    if evidence.status is not Status.OK:
        return Telemetry(blind_spots=(f"{check.tool} could not be checked: {evidence.digest}",), partial=True)

    def judged() -> tuple[Finding, ...] | None:
        findings = check.judge(evidence)
        return None if findings is None else tuple(findings)

    if (findings := await in_thread(judged)) is None:
        return Telemetry(blind_spots=(f"The check of {check.tool} ({evidence.id}) could not tell.",), partial=True)
    subjects = {finding.subject.name: finding.subject for finding in findings}
    return Telemetry(findings=findings, subjects=subjects, checked=tuple(subjects))


def _usable(found: Telemetry, ledger: Mapping[str, Evidence]) -> Telemetry:
    """Validate a feed's telemetry. Triage trusts its input, and here a mistake can still be blamed on its pack."""
    if not isinstance(found, Telemetry):
        raise BackendError(f"it returned {type(found).__name__}, not Telemetry")
    lists: dict[str, Any] = {name: tuple(value) for name, value in vars(found).items() if isinstance(value, list)}
    found = replace(found, **lists)
    _codec().dump_python(replace(found, metrics=found.metrics[:1]), warnings="error")
    tables = {(metric.evidence, SeriesTable) for metric in (*found.metrics, *(alert.metric for alert in found.alerts))}
    wanted: list[tuple[str, type]] = [*tables, *((key, Logs) for key in found.logs + found.baseline_logs)]
    wanted += [(key, Spans) for key in found.spans + found.baseline_spans]
    wanted += [(cited.evidence, object) for finding in found.findings for cited in finding.observation.citations]
    for key, shape in wanted:
        if key not in ledger or not isinstance(ledger[key].data, shape):
            raise BackendError(
                f"it names {key!r}, which is not evidence" + (f" of {shape.__name__}" if shape is not object else "")
            )
    if any(metric.row >= len(ledger[metric.evidence].data) for metric in found.metrics):
        raise BackendError("it names a row that its series do not have")
    return found


async def discover(runtime: Runtime, *, asking: bool = True) -> list[str]:
    """Add to the toolbox the tools that packs must ask a server for. Return what could not be loaded."""
    late = [pack for pack in runtime.packs if pack.discover and asking]
    troubles = [(pack, pack.problems) for pack in runtime.packs]
    troubles += zip(late, await asyncio.gather(*(add_tools(runtime, pack) for pack in late)), strict=True)
    clean = runtime.redactor.text
    return [
        shortened(clean(f"{pack.name} failed: {problem}"), LONGEST_FAILURE)
        for pack, found in troubles
        for problem in found
    ]


async def add_tools(runtime: Runtime, pack: Pack) -> list[str]:
    """Add the tools that a pack discovers, and return what went wrong."""
    try:
        tools = await pack.discover() if pack.discover else ()
    except RootcallError as error:
        return [str(error)]
    taken = runtime.toolbox.tools.keys() | OWN_TOOLS
    runtime.toolbox.add({tool.name: tool for tool in tools if tool.name not in taken}.values())
    known = runtime.toolbox.tools
    left_out = (tool.name for tool in tools if tool.name not in known or known[tool.name].function is not tool.function)
    return [f"the tool {name} is left out, since another has that name" for name in left_out]


async def inputs_for_tools(case: Case) -> TriageInput | None:
    """Return triage's input outside an investigation. Feeds run only if a pack's data cannot be queried otherwise."""
    for trouble in await discover(case.runtime):
        case.notify(trouble)
    if any(pack.feed and not pack.queryable for pack in case.runtime.packs):
        return await gather(case)
    return await stored_inputs(case)
