"""Observations from the events in a service's life: it was changed, it stopped, or it fell silent."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from rootcall.core.diagnosis import ChangeKind, Role
from rootcall.core.times import clock
from rootcall.core.units import shortened
from rootcall.logs import Level
from rootcall.logs.survey import Survey, time_of
from rootcall.timeseries.levels import GUARD_SECONDS
from rootcall.triage.from_series import CHANGE_LEAD_SECONDS
from rootcall.triage.log_changes import LoggedChange
from rootcall.triage.log_errors import QUOTED, Asked, cite
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind, squashed
from rootcall.triage.shares import FIRM_NATS, NATS, surprise

CHANGE_SCORE = 0.8
STOPPED_SCORE = 0.85
TOGETHER_SECONDS = 15.0  # the lines of one reload, start or shutdown are no further apart
RELOAD_LEAD_SECONDS = 120.0
STOPPED_SECONDS = 20.0  # a restart would have shown by now
SILENT_SECONDS = 120.0  # a shipper may be this late with one service's lines
SILENT_GAPS = 3.0  # times its longest earlier pause
NOTICED_SECONDS = 90.0  # callers time out within this long
FAREWELL_RECORDS = 30  # that a process may log after it says that it is shutting down


def observe_changes(
    logged: Mapping[str, Sequence[LoggedChange]], asked: Asked, errors: Sequence[Observation]
) -> Iterator[Observation]:
    """Return each service's last change before its trouble, or before the onset if it has none."""
    for service, lines in logged.items():
        own = [seen for seen in errors if seen.component == service and seen.score >= NOTABLE and not seen.standing]
        current = [seen.since for seen in own if (seen.until or asked.onset) >= asked.onset]
        began = min(current, default=asked.onset)
        changes = [
            line for line in lines if -TOGETHER_SECONDS <= began - line.time <= _reach(line, troubled=bool(current))
        ]
        if not changes:
            continue
        last = changes[-1].time
        together = [change for change in changes if change.time >= last - TOGETHER_SECONDS]
        change = next((change for change in together if change.event.meaning.signature.cause), together[0])
        # What ended an earlier trouble was its fix.
        fixed = any(seen.until and abs(seen.until - last) <= TOGETHER_SECONDS and seen.since < last for seen in own)
        if not (fixed and began - last > TOGETHER_SECONDS):
            text, citation = f"{change.text} at {clock(change.time)}", cite(change.record)
            yield Observation(
                service, SymptomKind.CHANGE, CHANGE_SCORE, change.time, text=text, citation=citation, role=Role.CHANGE
            )


def _reach(change: LoggedChange, *, troubled: bool) -> float:
    """Return how long before trouble a change is still a suspect.

    New code may take a while to do harm, while a reload or a restart does it at once.
    """
    if change.kind is ChangeKind.DEPLOY or change.event.meaning.signature.name in ("release", "migration"):
        return CHANGE_LEAD_SECONDS
    return RELOAD_LEAD_SECONDS if troubled else GUARD_SECONDS


def observe_stops(survey: Survey, asked: Asked, blamed: Collection[str], *, alerted: bool) -> Iterator[Observation]:
    """Yield the services whose logs end with a shutdown.

    A job ends that way too, so this is firm only if an alert fires, someone asks about the service, or others' errors
    name it.
    """
    for service, events in survey.events.items():
        if events[-1].meaning.signature.name != "shutdown":
            continue
        records, last = survey.by_service[service], time_of(events[-1].record)
        together = [event for event in events if time_of(event.record) >= last - TOGETHER_SECONDS]
        record = next(event.record for event in together if event.meaning.signature.name == "shutdown")
        after = len(records) - bisect_right(records, last, key=time_of)
        ended = after <= FAREWELL_RECORDS and time_of(records[-1]) - last <= TOGETHER_SECONDS
        reloaded = any(event.meaning.signature.name == "reload" for event in together)
        timely = asked.onset - CHANGE_LEAD_SECONDS <= last <= survey.end - STOPPED_SECONDS
        # A cluster knows better than a log whether a pod was meant to stop.
        if ended and timely and not reloaded and not record.line.container:
            firm = alerted or service in blamed or service in asked.about
            words = shortened(record.text, QUOTED)
            yield Observation(
                service,
                SymptomKind.LOGGED,
                STOPPED_SCORE if firm else NOTABLE,
                time_of(record),
                text=f"{service} logged “{words}” at {clock(time_of(record))}, and has not started again",
                citation=cite(record),
                firm=firm,
                role=Role.CONDITION,
                cause="stopped",
            )


def observe_silences(survey: Survey, onset: float, blamed: Mapping[str, float]) -> Iterator[Observation]:
    """Yield the services that stopped logging while others went on.

    Many are quiet at times, so this counts only after a FATAL, or if others' errors began to name the service at about
    that time. `blamed` gives those times.
    """
    for service, records in survey.by_service.items():
        record, when = records[-1], time_of(records[-1])
        if when < onset - CHANGE_LEAD_SECONDS or survey.end - when < SILENT_SECONDS:
            continue
        if record.level is not Level.FATAL:
            longest = max((time_of(later) - time_of(earlier) for earlier, later in pairwise(records)), default=0.0)
            together = abs(blamed.get(service, float("inf")) - when) <= NOTICED_SECONDS
            if not together or survey.end - when < SILENT_GAPS * longest:
                continue
        before = bisect_right(survey.times, when)
        if (nats := surprise(len(records), before, 0, len(survey.times) - before)) >= FIRM_NATS:
            text = f"{service} has logged nothing since “{shortened(record.text, QUOTED)}” at {clock(when)}"
            yield Observation(
                service, SymptomKind.DOWN, float(squashed(nats / NATS)), when, text=text, citation=cite(record)
            )
