"""Ranks a release's commits by what ties each to the trouble, and names none if nothing does."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod

from rootcall.core.diagnosis import Citation, Commit
from rootcall.core.diffs import MOST_SOURCES, Release, Revision
from rootcall.core.frozen import frozen
from rootcall.core.units import shortened
from rootcall.triage.commits.blame import edits_of
from rootcall.triage.commits.clues import Clue, Nature
from rootcall.triage.commits.code import Code
from rootcall.triage.commits.dependencies import by_dependency
from rootcall.triage.commits.edits import Edit, Effect
from rootcall.triage.commits.mechanisms import by_mechanism
from rootcall.triage.commits.onsets import MINOR
from rootcall.triage.commits.places import by_place
from rootcall.triage.commits.routes import SHORT_STEP, steps_of
from rootcall.triage.commits.settings import by_setting
from rootcall.triage.commits.text import is_code, runs_in_production, word
from rootcall.triage.commits.ties import Search, Tie
from rootcall.triage.commits.words import by_words
from rootcall.triage.log_errors import cite

NAMED = 0.5  # the least score with which a commit is named
STRONG = 0.65  # and with which, if it is firmly tied and has no rival, its revert is proposed
EXPLAINED_AWAY = 0.8  # multiplies a commit that is only near the trouble, when another explains it
# For sudden trouble a lower score will do. Each maps to the share of it that no rival may reach.
STANDS_OUT = {0.4: 0.85, 0.33: 0.6}
RAN_WELL = 0.8  # multiplies a tie that would explain the error, if the release ran well first
RIVAL = 0.8  # of the first's score, for another to be named beside it
MOST_NAMED = 3
SECOND_REASON = 0.3  # a weaker tie is not worth a sentence, and confirms nothing
SHARED_CODE = 0.9  # multiplies a tie to a file outside the component's folder
HUNK_LINES = 6  # shown on each side of the line in question
LONGEST_LINE = 200  # characters of a hunk's line, a quote or a subject

_KINDS = (by_place, by_words, by_setting, by_dependency, by_mechanism)
"""Ties of one kind say the same thing, so only a commit's strongest of each counts."""
_SERVICE_FOLDERS = ("services", "apps", "cmd", "svc")
_SETTINGS = re.compile(r"(?i)(?:config\w*|settings|env|flags|properties)\.\w+$")
_ROUTES = re.compile(r"(?i)rout|urls|controller|handler|views|server|(?:^|/)(?:app|main|index|api)\.")


@frozen
class Scored:
    score: float
    commit: Commit
    sudden: bool
    """Whether it changes behaviour on the way to trouble that began with the release."""
    firm: bool
    """Whether a tie explains the error, or two of different kinds agree."""


class Ranking:
    """One release of one component, and the clues that followed it."""

    def __init__(self, release: Release, evidence: str, clues: Sequence[Clue], component: str, others: Collection[str]):
        """`evidence` holds the release, and `others` are the names of the system's other components."""
        self._release, self._evidence, self._clues = release, evidence, clues
        self._component, self._others = component, set(map(word, others))
        self._edits = edits_of(release)

    def wanted(self, paths: Sequence[str]) -> list[str]:
        """Return the deployed files to read.

        Those are the traces' files, the changed ones, those with routes or settings and, if they are few, the rest.
        """
        if not self._edits:
            return []
        code = self._code(paths, {})
        traced = [code.path_of(frame) for clue in self._clues if clue.own for frame in clue.frames]
        changed = [edit.path for edit in self._edits if self._share(edit.path, code.folder)]
        steps = {
            word(step).rstrip("s") for clue in self._clues for step in steps_of(clue.endpoint) if len(step) > SHORT_STEP
        }
        own = [path for path in code.paths if is_code(path) and self._share(path, code.folder)]
        own.sort(key=lambda path: not path.startswith(code.folder))
        configuring = [path for path in own if _SETTINGS.search(path)]
        routing = [
            path for path in own if steps and (_ROUTES.search(path) or any(step in word(path) for step in steps))
        ]
        wanted = dict.fromkeys([*traced, *changed, *routing, *configuring, *(own if len(own) <= MOST_SOURCES else ())])
        return [path for path in wanted if path and is_code(path)][:MOST_SOURCES]

    def scored(self, paths: Sequence[str], sources: Mapping[str, Sequence[str]], evidence: str) -> list[Scored]:
        """Return every commit that anything ties to a clue. `evidence` holds the sources."""
        code = self._code(paths, sources)
        edits = [edit for edit in self._edits if self._share(edit.path, code.folder)]
        best: dict[Revision, dict[object, tuple[Tie, Clue]]] = defaultdict(dict)
        for clue in self._clues:
            search = Search(clue, edits, code)
            for kind, tie in ((find, tie) for find in _KINDS for tie in find(search)):
                share = clue.weight * tie.edit.weight * self._share(tie.edit.path, code.folder)
                share *= clue.trust if tie.near else RAN_WELL if clue.set_off else 1.0
                tie, kinds = replace(tie, strength=tie.strength * share), best[tie.edit.revision]
                if kind not in kinds or _order(tie) > _order(kinds[kind][0]):
                    kinds[kind] = (tie, clue)
        return [self._scored(revision, list(kinds.values()), evidence) for revision, kinds in best.items()]

    def _code(self, paths: Sequence[str], sources: Mapping[str, Sequence[str]]) -> Code:
        known = [path for path in paths or [edit.path for edit in self._edits] if runs_in_production(path)]
        return Code(known, sources, self._release.folder or self._own_folder(known))

    def _own_folder(self, paths: Sequence[str]) -> str:
        """Return the folder that has the component's name, in a repository that plainly holds several services."""
        folders = {tuple(path.split("/")[:depth]) for path in paths for depth in (1, 2) if path.count("/") >= depth}
        for *parent, name in sorted(folders, key=lambda folder: (len(folder), folder)):
            beside = any(list(other[:-1]) == parent and word(other[-1]) in self._others for other in folders)
            if word(name) == word(self._component) and (parent[0] in _SERVICE_FOLDERS if parent else beside):
                return "/".join([*parent, name])
        return ""

    def _share(self, path: str, folder: str) -> float:
        """Return the likelihood that a file is part of the component, which is 0 if it is another service's."""
        if not folder or path.startswith(f"{folder}/"):
            return 1.0
        parent = folder.rpartition("/")[0]
        beside = path.removeprefix(f"{parent}/").partition("/")[0]
        is_service = word(beside) in self._others or (parent in _SERVICE_FOLDERS and path.startswith(f"{parent}/"))
        return 0.0 if is_service and not re.fullmatch(r"shared|common|libs?", beside) else SHARED_CODE

    def _scored(self, revision: Revision, ties: list[tuple[Tie, Clue]], sources: str) -> Scored:
        ties.sort(key=lambda pair: -pair[0].strength)
        shown = [ties[0], *(pair for pair in ties[1:2] if pair[0].strength >= SECOND_REASON)]
        reasons = [tie.reason for tie, _ in shown]
        if revision.rolled_back:
            reasons = ["The release took this commit away.", *(f"That {reason[3:]}" for reason in reasons)]
        citations = [citation for tie, clue in shown for citation in self._citations(tie, clue, sources)]
        edit = ties[0][0].edit
        commit = Commit(
            id=revision.id,
            subject=shortened(revision.subject, LONGEST_LINE),
            author=shortened(revision.author, LONGEST_LINE),
            url=revision.url or None,
            reason=" ".join(reasons),
            repository=self._release.repository,
            path=edit.file.path,
            hunk=_excerpt(edit),
            citations=tuple(dict.fromkeys(citations)),
            rolled_back=revision.rolled_back,
        )
        clue = ties[0][1]
        is_the_trouble = clue.nature is not Nature.OUTSIDE and clue.weight > MINOR  # and no echo of an outage
        sudden = clue.sudden and is_the_trouble and edit.effect.value >= Effect.EXTENDS.value
        firm = (len(shown) > 1 and not clue.set_off) or any(tie.explains for tie, _ in ties)
        return Scored(1 - prod(1 - tie.strength for tie, _ in ties), commit, sudden, firm)

    def _citations(self, tie: Tie, clue: Clue, sources: str) -> Iterable[Citation]:
        yield Citation(evidence=self._evidence, quote=tie.edit.code[:LONGEST_LINE])
        yield from clue.citations
        if tie.frame and tie.frame.text and clue.record:
            yield cite(clue.record, tie.frame.text)
        if tie.function:
            yield Citation(evidence=sources, quote=tie.function)


def _order(tie: Tie) -> tuple[float, bool]:
    return round(tie.strength, 6), tie.edit.added


def _excerpt(edit: Edit) -> str:
    """Return the part of a hunk around a line, under a header that is true of that part."""
    hunk, first = edit.hunk, max(edit.index - HUNK_LINES, 0)
    old, new = (sum(line[0] != other for line in hunk.lines[:first]) for other in "+-")
    lines = [shortened(line, LONGEST_LINE) for line in hunk.lines[first : edit.index + HUNK_LINES + 1]]
    part = replace(hunk, old_start=hunk.old_start + old, new_start=hunk.new_start + new, lines=lines)
    return "\n".join([part.header, *lines])


def named(scored: Iterable[Scored], own: Collection[Scored] = ()) -> tuple[Commit, ...]:
    """Return the commits that are tied firmly enough to be named, the likeliest first.

    `own` are those that were released to the blamed component. A commit is `strong` only if it is one of those, is
    firmly tied, and is the only one named.
    """
    entries = list(scored)
    is_explained = any(entry.firm and entry.score >= NAMED for entry in entries)

    def score(entry: Scored) -> float:
        return round(entry.score * (EXPLAINED_AWAY if is_explained and not entry.firm else 1.0), 6)

    order = sorted(entries, key=score, reverse=True)
    least = max(NAMED, RIVAL * score(order[0])) if order else NAMED
    if order and order[0].sudden:
        top, rival = score(order[0]), max(map(score, order[1:]), default=0.0)
        if any(top >= enough and rival < lead * top for enough, lead in STANDS_OUT.items()):
            least = min(least, top)
    commits: dict[str, Commit] = {}
    for entry in order:
        if score(entry) >= least:
            commits.setdefault(entry.commit.id, entry.commit)
    if len(commits) == 1 and (first := order[0]) in own and first.firm and score(first) >= STRONG:
        return (first.commit.model_copy(update={"strong": not first.commit.rolled_back}),)
    return tuple(commits.values())[:MOST_NAMED]
