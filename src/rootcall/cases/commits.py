"""The step that names the commit: reads each suspect release through the git pack, and ranks its commits."""

import asyncio
from typing import TYPE_CHECKING, Any

from rootcall.cases.runtime import Case
from rootcall.core.diagnosis import Diagnosis
from rootcall.core.diffs import PATHS_TOOL, RELEASE_TOOL, SOURCES_TOOL, parse_release, parse_sources
from rootcall.core.entities import same_entity
from rootcall.core.evidence import Actor, Evidence, Status
from rootcall.triage.inputs import TriageInput

if TYPE_CHECKING:  # the ranking is slow to import, and only a run with the git pack needs it
    from rootcall.triage.commits.ranking import Scored
    from rootcall.triage.commits.releases import SuspectRelease


async def with_commits(case: Case, inputs: TriageInput, diagnosis: Diagnosis, onset: float | None) -> Diagnosis:
    """Return the diagnosis with its suspect commits, and with what kept any release from being read."""
    if RELEASE_TOOL not in case.gateway.toolbox.tools:
        return diagnosis
    from rootcall.triage.commits.ranking import named
    from rootcall.triage.commits.releases import suspect_releases

    releases = await asyncio.to_thread(suspect_releases, inputs, diagnosis, onset)
    scored: list[Scored] = []
    own: list[Scored] = []
    gaps: list[str] = []
    for release in releases:
        found, missed = await _rank(case, inputs, release)
        scored += found
        own += found if any(same_entity(release.change.subject, first) for first in diagnosis.subjects[:1]) else []
        gaps += missed
    blind_spots = tuple(dict.fromkeys([*diagnosis.blind_spots, *gaps]))
    return diagnosis.model_copy(update={"commits": named(scored, own), "blind_spots": blind_spots})


async def _rank(case: Case, inputs: TriageInput, suspect: "SuspectRelease") -> tuple[list["Scored"], list[str]]:
    from rootcall.triage.commits.ranking import Ranking

    change, subject = suspect.change, suspect.change.subject
    # A URL comes from whoever made the change, so a caller who is confined to a namespace cannot choose one.
    where = {
        "component": f"{subject.namespace}/{subject.name}" if subject.namespace else subject.name,
        "repository": None if case.terms.confinement is not None else change.repository,
    }
    refs = change.model_dump(include={"commit", "version", "previous_commit", "previous_version"})
    read = await _read(case, RELEASE_TOOL, where | refs)
    what = f"{subject.name}'s release {change.version or (change.commit or '')[:12]}"
    if read.failed:
        return [], [f"The commits of {what} could not be read ({read.id}): {read.digest}"]
    if read.status is Status.EMPTY:
        unknown = f"The commits of {what} were not read; add its repository to packs.git.repositories."
        return [], [unknown] if suspect.blamed else []

    release = parse_release(read.data)
    others = inputs.measured - {suspect.component}
    ranking = await asyncio.to_thread(Ranking, release, read.id, suspect.clues, subject.name, others)
    gaps = [f"Of {what} ({read.id}), {read.cut}."] if read.cut else []
    where["commit"] = release.deployed
    listing = last = await _read(case, PATHS_TOOL, where)
    paths, sources = listing.data or [], {}
    if wanted := await asyncio.to_thread(ranking.wanted, paths):
        last = await _read(case, SOURCES_TOOL, where | {"paths": wanted})
        sources = parse_sources(last.data or [])
    gaps += [
        f"The code of {what} could not be read ({evidence.id}): {evidence.digest}"
        for evidence in (listing, last)
        if evidence.failed
    ]
    return await asyncio.to_thread(ranking.scored, paths, sources, last.id), gaps


async def _read(case: Case, tool: str, arguments: dict[str, Any]) -> Evidence:
    """Read through the gateway, unless the ledger has this read: the step runs again after a model or a crash."""
    given = case.gateway.redactor.data({name: value for name, value in arguments.items() if value is not None})
    made = (evidence for evidence in case.ledger.values() if evidence.tool == tool and evidence.arguments == given)
    return next(made, None) or await case.gateway.call(tool, arguments, Actor.TRIAGE)
