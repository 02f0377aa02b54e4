"""The page of one case."""

import asyncio
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response

from rootcall.cases.deduplication import leaders_review
from rootcall.cases.questions import last_answer
from rootcall.core.events import Event, EventKind
from rootcall.core.evidence import Actor
from rootcall.core.units import plural, shortened
from rootcall.render.timeline import Entry, Happening, entries
from rootcall.server import views
from rootcall.server.dependencies import TheAppState
from rootcall.server.pages import rendered
from rootcall.store import listing
from rootcall.store.store import CaseStep

MOST_LISTED = 200  # events, and pieces of evidence
LATER_SECONDS = 5.0  # an alert that fires this long after the case's first has its own place on the timeline
MOST_ALERTS = 3

router = APIRouter(include_in_schema=False)


@router.get("/cases/{case}")
async def case_page(request: Request, app_state: TheAppState, case: str) -> Response:
    identity, service = await app_state.admit(request), app_state.service

    def page() -> Response:
        caller, record = identity.caller, service.access_control.case(identity.caller, case)
        view, report = views.case_view(service, caller, record), views.report_for(caller, record)
        events = service.store.events(case)
        shown = [event for event in events if _is_news(event) and views.shows(service, caller, record, event)]
        followers, _ = listing.page(service.store.database, listing.Filter(leader=case, within=caller.namespaces), 100)
        sees_all = service.access_control.sees_all_of(caller, record)
        # Of `rootcall ask` and `chat`, the store has no list of questions, but it has the last answer.
        answered_elsewhere = sees_all and not record.report and not view.questions
        return rendered(
            request,
            "case.html",
            identity,
            case=view,
            report=report,
            entries=entries(report, view.proposals, _alerts(view)) if report else (),
            events=shown[-MOST_LISTED:],
            last_event=events[-1].number if events else 0,
            ledger=views.ledger_of(service, caller, record),
            most_listed=MOST_LISTED,
            followers=followers,
            leaders_review=leaders_review(service.store, record),
            is_consulting=record.next_step is CaseStep.CONSULT,
            causes=service.runtime.causes,
            sees_all=sees_all,
            last_answer=last_answer(service.store, record.id) if answered_elsewhere else None,
            has_model=bool(service.runtime.models or record.terms.model),
        )

    return await asyncio.to_thread(page)


def _is_news(event: Event) -> bool:
    """Return whether an event is worth a line. Triage's many reads are listed with the evidence."""
    by_triage = event.kind is EventKind.TOOL_CALLED and event.details.get("actor") == Actor.TRIAGE
    return event.kind is not EventKind.TURN and not by_triage


def _alerts(case: views.CaseView) -> Iterator[Entry]:
    """Yield the timeline's entries for the alerts that fired after the first, and for the end of them all."""
    later = sorted(
        (alert.time, alert.title) for alert in case.alerts.items if alert.time > case.signal.time + LATER_SECONDS
    )
    for number, (time, title) in enumerate(later[:MOST_ALERTS], 1):
        rest = f", and then {plural(len(later) - number, 'more alert')}" if number == MOST_ALERTS < len(later) else ""
        yield Entry(time, Happening.ALERT, f"{shortened(title, 120)} fired{rest}.")
    if case.resolved and not case.caveat:
        yield Entry(
            case.resolved,
            Happening.RECOVERY,
            "The alerts resolved." if case.alerts.count > 1 else "The alert resolved.",
        )
