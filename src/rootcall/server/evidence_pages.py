"""The page of one piece of evidence."""

import asyncio
from itertools import islice
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from rootcall.core.diagnosis import cited_facts
from rootcall.core.evidence import Evidence
from rootcall.server import views
from rootcall.server.dependencies import TheAppState
from rootcall.server.pages import rendered

LINES_SHOWN = 200

router = APIRouter(include_in_schema=False)


@router.get("/cases/{case}/evidence/{key}")
async def evidence_page(
    request: Request, app_state: TheAppState, case: str, key: str, q: str = "", offset: int = 0
) -> Response:
    identity, service = await app_state.admit(request), app_state.service

    def page() -> Response:
        record = service.access_control.case(identity.caller, case)
        evidence, start = views.evidence_of(service, identity.caller, record, key), min(max(offset, 0), 10**9)
        facts = cited_facts(record.report.diagnosis) if record.report else ()
        lines = _lines(evidence, q, start)
        return rendered(
            request,
            "evidence.html",
            identity,
            record=record,
            evidence=evidence,
            quotes=[
                citation.quote for fact in facts for citation in fact.citations if citation.evidence == evidence.id
            ],
            lines=lines[:LINES_SHOWN],
            q=q,
            more=len(lines) > LINES_SHOWN and "?" + urlencode({"q": q, "offset": start + LINES_SHOWN}),
        )

    return await asyncio.to_thread(page)


def _lines(evidence: Evidence, search: str, offset: int) -> list[str]:
    matching = (line for line in evidence.lines() if search.lower() in line.lower())
    return list(islice(matching, offset, offset + LINES_SHOWN + 1))
