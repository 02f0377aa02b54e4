"""The page of one piece of evidence, which opens at what a fact quotes from it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from rootcall.app.service import Service
from rootcall.cases.authorisation import AbsentError
from rootcall.cases.gathering import STATE, inputs_of
from rootcall.core.access import Caller, RefusedError
from rootcall.core.diagnosis import Fact
from rootcall.core.evidence import Evidence
from rootcall.core.report import Report, facts_in
from rootcall.core.telemetry import Telemetry
from rootcall.render.wording import cited_ids
from rootcall.server import views
from rootcall.server.citations import fact_key
from rootcall.server.dependencies import TheAppState
from rootcall.server.excerpts import Excerpt, Quoted, excerpts_of, series_overview
from rootcall.server.pages import rendered
from rootcall.store import CaseRecord
from rootcall.triage.charts import quoted_fact

LINES_SHOWN = 100
FACTS_SHOWN = 3  # when the address names none
# Files of one kind are merged into one piece of evidence, which has the name that a bundle's own file would.
_MERGED_FROM = {
    "logs.jsonl": ("log",),
    "traces.csv": ("traces", "Jaeger traces", "OTLP traces"),
    "metrics.csv": ("metrics", "CSV of series", "Prometheus reply"),
}

router = APIRouter(include_in_schema=False)


@router.get("/cases/{case}/evidence/{key}")
async def evidence_page(
    request: Request,
    app_state: TheAppState,
    case: str,
    key: str,
    fact: str = "",
    at: str = "",
    q: str = "",
    offset: int = 0,
) -> Response:
    identity, service = await app_state.admit(request), app_state.service

    def page() -> Response:
        record = service.access_control.case(identity.caller, case)
        evidence, start = views.evidence_of(service, identity.caller, record, key), min(max(offset, 0), 10**9)
        report = views.report_for(identity.caller, record)
        citing = [each for each in facts_in(report) if evidence.id in cited_ids(each)] if report else []
        shown = [each for each in citing if fact_key(each) == fact] or citing[:FACTS_SHOWN]
        lines = _lines(evidence, q, start)
        return rendered(
            request,
            "evidence.html",
            identity,
            record=record,
            evidence=evidence,
            checked=[] if q or start else _checked(service, identity.caller, record, evidence, shown, at),
            files=_files_behind(evidence, report),
            others=[each for each in citing if each not in shown],
            lines=lines[:LINES_SHOWN],
            q=q,
            more=len(lines) > LINES_SHOWN and "?" + urlencode({"q": q, "offset": start + LINES_SHOWN}),
        )

    return await asyncio.to_thread(page)


def _checked(
    service: Service, caller: Caller, record: CaseRecord, evidence: Evidence, facts: Sequence[Fact], at: str
) -> list[tuple[Fact | None, Sequence[Excerpt]]]:
    """Return each fact with its excerpts or, for series that no fact cites, a chart of them."""

    @cache
    def telemetry() -> Telemetry:
        inputs = inputs_of(service.store.state(record.id, STATE), record.signal, {})
        return inputs.telemetry if inputs else Telemetry()

    def opened(key: str) -> Evidence | None:
        with suppress(AbsentError, RefusedError):
            return views.evidence_of(service, caller, record, key)
        return None

    def behind(fact: Fact, report: Report) -> Iterator[Excerpt]:
        """Yield the evidence for the facts of triage's that a model quotes from its brief."""
        of_triage = [finding.observation for suspect in report.suspects for finding in suspect.findings]
        of_triage += (node.fact for node in report.map.nodes) if report.map else ()
        of_triage = [own for own in of_triage if evidence.id not in cited_ids(own)]
        cited = (citation for citation in fact.citations if citation.evidence == evidence.id)
        for own in dict.fromkeys(filter(None, (quoted_fact(citation, of_triage) for citation in cited))):
            for source in service.store.evidence(record.id, int(own.citations[0].evidence.removeprefix("e"))):
                yield from excerpts_of(source, Quoted(own, report, telemetry, opened))

    def excerpts(fact: Fact, report: Report) -> list[Excerpt]:
        # Only a reader who may see all of a case's evidence can open the brief.
        first = behind(fact, report) if evidence.tool == "triage" else ()
        return [*first, *excerpts_of(evidence, Quoted(fact, report, telemetry, opened, at))]

    if facts and record.report:
        return [(fact, excerpts(fact, record.report)) for fact in facts]
    overview = series_overview(evidence, telemetry, record.report)
    return [(None, [overview])] if overview else []


def _files_behind(evidence: Evidence, report: Report | None) -> list[str]:
    """Return the names of the given files that a piece of evidence was read from."""
    if report is None or evidence.tool != "bundle_file":
        return []
    folder, _, name = str(evidence.arguments.get("name")).rpartition("/")
    alike = (file.name for file in report.files if file.read_as in _MERGED_FROM.get(name, ()))
    return [own for own in alike if ("baseline" in own.split("/")[:-1]) == bool(folder)]


def _lines(evidence: Evidence, search: str, offset: int) -> list[str]:
    matching = (line for line in evidence.lines() if search.lower() in line.lower())
    return list(islice(matching, offset, offset + LINES_SHOWN + 1))
