"""Describes changes for the report: the one that is blamed, the alternatives, and those that are ruled out."""

from rootcall.core.diagnosis import ChangeKind, Fact
from rootcall.core.times import clock
from rootcall.triage.facts import fact_of
from rootcall.triage.inputs import TriageInput
from rootcall.triage.observations import NOTABLE, Observation, SymptomKind
from rootcall.triage.ranking import Ranked, Ranking
from rootcall.triage.release_figures import Comparison, compare
from rootcall.triage.suspect_changes import Candidate

MOST_HARMLESS = 6
CLOSE_SHARE = 0.25  # of the best odds; a change that has this much is not ruled out

_NOUNS = {
    ChangeKind.DEPLOY: "release",
    ChangeKind.CONFIG: "configuration change",
    ChangeKind.FLAG: "flag change",
    ChangeKind.MIGRATION: "migration",
    ChangeKind.RESTART: "restart",
}


def change_words(ranked: Ranked, ranking: Ranking) -> str | None:
    """Return what an entity's blamed change was, such as "a recent release (1.4.2)"; None if no source says."""
    change = seen.change if (seen := _blamed(ranked, ranking)) else None
    if change is None or change.kind not in _NOUNS:
        return None
    return f"a recent {_NOUNS[change.kind]}" + (f" ({change.version})" if change.version else "")


def change_facts(ranked: Ranked, ranking: Ranking, inputs: TriageInput) -> list[Fact]:
    """Return what points at an entity's change, and how its new version compares with the old."""
    if (seen := _blamed(ranked, ranking)) is None or ranked.component in ranking.explained_by:
        return []
    weighed = ranking.weighed
    facts = list(weighed.best.reasons) if weighed and weighed.best.change is seen else []
    if _is_release(seen) and (comparison := compare(seen, ranked.observations, inputs)).figures:
        facts.append(Fact(text=f"{_title(seen)}: {comparison.text}.", citations=comparison.citations))
    return facts


def other_changes(top: str, ranking: Ranking, inputs: TriageInput) -> dict[str, str]:
    """Return a hypothesis for each entity whose change fits the trouble nearly as well as the blamed one."""
    if not ranking.weighed or ranking.weighed.best.change.component != top:
        return {}
    return {
        seen.component: f"It may be the {_name(seen)} of {seen.component} instead: {fact_of(seen, inputs).text}"
        for seen in (rival.change for rival in _close_rivals(ranking))
    }


def harmless_changes(top: str | None, faulty: set[str], ranking: Ranking, inputs: TriageInput) -> list[str]:
    """Return the changes that measurements rule out, each with its figures."""
    open_ = faulty | {rival.change.component for rival in _close_rivals(ranking)}
    lines: list[str] = []
    for ranked in sorted(
        (ranked for ranked in ranking.order if ranked.observations), key=lambda ranked: ranked.component
    ):
        name, seen = ranked.component, _latest(ranked)
        if seen is None or name in open_ or name not in inputs.measured or len(lines) == MOST_HARMLESS:
            continue
        if name in ranking.explained_by and ranking.root_of(name) == top:
            lines.append(f"{_title(seen)}: the trouble of {name} comes from {top}.")
        elif name not in ranking.faults and not any(map(_is_trouble, ranked.observations)):
            lines += _healthy_release_lines(seen, compare(seen, ranked.observations, inputs), inputs)
    return lines


def _healthy_release_lines(seen: Observation, comparison: Comparison, inputs: TriageInput) -> list[str]:
    if comparison.text:
        return [f"{_title(seen)} compares well: {comparison.text}."]
    checked = inputs.map.nodes[seen.component].checked
    return [fact_of(seen, inputs, f", but {seen.component} shows no trouble of its own").text] if checked else []


def _is_trouble(seen: Observation) -> bool:
    return seen.score >= NOTABLE and seen.sign not in (SymptomKind.CHANGE, SymptomKind.SURGE, SymptomKind.STALL)


def _close_rivals(ranking: Ranking) -> list[Candidate]:
    weighed = ranking.weighed
    return [rival for rival in weighed.rivals if rival.odds >= CLOSE_SHARE * weighed.best.odds] if weighed else []


def _blamed(ranked: Ranked, ranking: Ranking) -> Observation | None:
    if ranking.weighed and ranking.weighed.best.change.component == ranked.component:
        return ranking.weighed.best.change
    return _latest(ranked) if SymptomKind.CHANGE in ranked.parts else None


def _latest(ranked: Ranked) -> Observation | None:
    """Return a suspect's latest change, preferring a release to the restart that comes with it."""
    changes = (seen for seen in ranked.observations if seen.sign is SymptomKind.CHANGE)
    return max(changes, key=lambda seen: (_is_release(seen), seen.since), default=None)


def _is_release(seen: Observation) -> bool:
    return seen.change is not None and seen.change.kind is ChangeKind.DEPLOY


def _name(seen: Observation) -> str:
    if seen.change is None:
        return "change"
    noun, version = _NOUNS.get(seen.change.kind, "change"), seen.change.version
    return f"{noun} {version}" if version and _is_release(seen) else noun


def _title(seen: Observation) -> str:
    return f"{seen.component}'s {_name(seen)} at {clock(seen.since)}"
