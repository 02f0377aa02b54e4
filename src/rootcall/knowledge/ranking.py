"""BM25 with weighted fields. It runs here and not in the database, so that every database ranks alike."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from rootcall.core.frozen import frozen
from rootcall.knowledge.markdown import marked_lines, runs, sections
from rootcall.knowledge.terms import MEANING, PAIR, terms_of

FORMAT = 2
"""Raise it when a change here, in `terms` or in `markdown` makes stored profiles wrong. Pages are then read again."""

# What a word counts for, by where it stands. In the body it counts 1.
TITLE = 3.0
ABOUT = 3.0  # tags, and a front matter's description, service and alerts
SYMPTOM = 2.0  # the opening, and sections that say how the trouble shows
CODE = 0.6
ASIDE = 0.1  # what the passage says it is not about, and what it says is well

SATURATION = 2.0  # BM25's k1
LENGTH_EFFECT = 0.6  # BM25's b
TITLE_EFFECT = 0.6  # how much a passage gains if the question holds all of its title
AGAIN = 0.4  # what a term gains if the question says it twice
CANDIDATES = 30

_SYMPTOM_HEADING = re.compile(
    r"symptom|\bsigns?\b|\bwhen\b|overview|summary|meaning|means|description|impact|alert|trigger|detect|recogni"
    r"|you(?:.ll| will)? (?:see|notice)|looks? like|applies|scope|purpose|problem",
    re.IGNORECASE,
)
_ASIDE_HEADING = re.compile(
    r"\bnot (?:this|for|to use|to be confused|cover|appl)|related|see also|references|out of scope|similar"
    r"|further reading|look-?alike|rule out|escalat|contacts?\b|change ?log",
    re.IGNORECASE,
)
_FIX_HEADING = re.compile(r"fix|mitigat|remed|resol|recover|steps|action|what to do|procedure|solution", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"\b(?:not (?:to be confused|the same|for|this|cover|about|appl)|do(?:n.t| not) (?:confuse|use this)|unlike"
    r"|(?:different|separate|another|other|own|wrong) (?:runbook|page|playbook|problem|procedure|alert|issue)"
    r"|(?:see|use|follow|go to|that is|that.s) .{0,80}(?:instead|runbook|playbook)|covered (?:in|by|elsewhere))|\.md\b",
    re.IGNORECASE,
)
_WELL = re.compile(
    r"\b(?:is|are|looks?|stays?|remains?|seems?) (?:all |still |both )?"
    r"(?:normal|fine|healthy|unaffected|ok|okay|flat|unchanged|not affected)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n\s*\n|\n(?=\s*(?:[-*+#|>]|\d+[.)]))")
_CLAUSE_END = re.compile(r"[,;|]|:\s|\n(?=\S+:)| (?=(?:but|while|although|though|yet|whereas) )")
_ADDRESS = re.compile(r"https?://\S+")
_ENTRY = np.dtype([("term", "<u4"), ("count", "<f2"), ("titled", "<f2")])

Query: TypeAlias = Mapping[str, float]
"""Each term, and how much it matters."""


@frozen
class Match:
    position: int
    strength: float
    """The score in units of one word that no other passage has, which compares across libraries of any size."""


def query_of(texts: Iterable[tuple[str, float]]) -> Query:
    term_weights: dict[str, list[float]] = defaultdict(list)
    for text, weight in texts:
        for clause, share in _clauses(text):
            for term, says in terms_of(clause):
                term_weights[term].append(weight * share * says)
    return {term: max(weights) + AGAIN * sum(sorted(weights)[-2:-1]) for term, weights in term_weights.items()}


def profile(title: str, about: Iterable[str], text: str) -> bytes:
    """Return what is stored of a passage for ranking: a hash of each term, with its weighted count."""
    counts: dict[str, float] = defaultdict(float)
    for phrase, weight in ((title, TITLE), *((detail, ABOUT) for detail in about), *_weighed(text)):
        for clause, share in _clauses(phrase):
            for term, says in terms_of(clause):
                counts[term] += weight * share * (says if term[0] == MEANING else 1)
    titled = {term: min(says, 1) for term, says in terms_of(title) if term[0] != PAIR}
    entries = [(_hashed(term), min(count, 1000), titled.get(term, 0)) for term, count in counts.items()]
    return np.array(entries, _ENTRY).tobytes()


def is_damaged(stored: object) -> bool:
    """Return whether a stored profile is invalid.

    Profiles are concatenated, so one that is cut would spoil the rest.
    """
    return not isinstance(stored, bytes) or len(stored) % _ENTRY.itemsize != 0


def ranked(query: Query, profiles: Sequence[bytes]) -> list[Match]:
    """Return the best matches, best first. Of two that are equal, the earlier wins."""
    entries = np.frombuffer(b"".join(profiles), _ENTRY)
    if not len(entries) or not query:
        return []
    total, terms = len(profiles), np.ascontiguousarray(entries["term"])
    lengths = np.array([len(profile) // _ENTRY.itemsize for profile in profiles])
    ends = np.cumsum(lengths)
    weights = {_hashed(term): weight for term, weight in query.items()}

    places, found, rarities = _occurrences(terms, weights, total)
    owners = np.searchsorted(ends, places, side="right")
    counts = entries["count"][places] / (1 - LENGTH_EFFECT + LENGTH_EFFECT * lengths[owners] / lengths.mean())
    worth = np.array([weights[term] * rarity for term, rarity in rarities.items()])
    scores = np.bincount(owners, worth[found] * counts * (SATURATION + 1) / (counts + SATURATION), total)
    best = [int(position) for position in np.argsort(-scores, kind="stable")[:CANDIDATES] if scores[position] > 0]

    # Near misses share most of their words. What separates them is a word in the title that the question lacks.
    own = {position: entries[ends[position] - lengths[position] : ends[position]] for position in best}
    titles = {position: held[held["titled"] > 0].tolist() for position, held in own.items()}
    rarity = _occurrences(terms, {term for title in titles.values() for term, _, _ in title}, total)[2]
    matches = []
    for position, title in titles.items():
        worths = {term: says * rarity[term] for term, _, says in title}
        covered = sum(worth for term, worth in worths.items() if term in weights) / (sum(worths.values()) or 1)
        score = float(scores[position] * (1 + TITLE_EFFECT * covered))
        matches.append(Match(position, score / float(_rarity(1, total))))
    return sorted(matches, key=lambda match: -match.strength)


def excerpt(text: str, query: Query, most: int) -> str:
    """Return the sections that say what to do and those that best match, as many as fit, in their own order."""
    if len(text) <= most:
        return text
    blocks = [(section.heading, block) for section in sections(text) for block in runs(section.text, most // 3)]
    scores = [sum(query.get(term, 0) for term in dict(terms_of(block))) for _, block in blocks]
    best = max(range(len(blocks)), key=scores.__getitem__)
    chosen, room = set(), most
    for place in sorted(
        range(len(blocks)),
        key=lambda position: (position != best, not _FIX_HEADING.search(blocks[position][0]), -scores[position]),
    ):
        if (needed := len(blocks[place][1]) + len("\n\n…\n\n")) <= room:
            chosen.add(place)
            room -= needed
    shown = [block if place in chosen else "…" for place, (_, block) in enumerate(blocks)]
    return "\n\n".join(block for place, block in enumerate(shown) if not place or place - 1 in chosen or block != "…")


def _weighed(text: str) -> Iterator[tuple[str, float]]:
    for place, section in enumerate(sections(text)):
        if place and _ASIDE_HEADING.search(section.heading):
            weight = ASIDE
        else:
            weight = SYMPTOM if _SYMPTOM_HEADING.search(section.heading) and place else 1.0
        lines = marked_lines(section.text)
        yield from ((line, CODE * weight) for line, code in lines if code)
        prose = "\n".join("" if code else line for line, code in lines[bool(section.level) :]).strip()
        yield section.heading, weight
        for number, paragraph in enumerate(prose.split("\n\n")):
            for sentence in _SENTENCE_END.split(paragraph):
                yield sentence, ASIDE if _ELSEWHERE.search(sentence) else weight if place or number else SYMPTOM


def _clauses(text: str) -> Iterator[tuple[str, float]]:
    for sentence in _SENTENCE_END.split(_ADDRESS.sub(" ", text)):
        yield from ((clause, ASIDE if _WELL.search(clause) else 1.0) for clause in _CLAUSE_END.split(sentence))


def _occurrences(
    terms: np.ndarray, wanted: Iterable[int], total: int
) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
    """Return where the wanted terms occur, which of them each occurrence is, and how rare each one is."""
    wanted = np.array(list(wanted), np.uint32)
    sieve = np.zeros(2**16, bool)  # one cheap pass leaves few entries for the exact one
    sieve[wanted.astype(np.uint16)] = True
    places = np.flatnonzero(sieve[terms.astype(np.uint16)])
    places = places[np.isin(terms[places], wanted)]
    present, found, holders = np.unique(terms[places], return_inverse=True, return_counts=True)
    return places, found, dict(zip(present.tolist(), _rarity(np.minimum(holders, total), total).tolist(), strict=True))


def _rarity(holders: np.ndarray | int, total: int) -> np.ndarray:
    """Return the inverse document frequency.

    It assumes ten more passages, so that a word in the only runbook still counts.
    """
    return np.asarray(np.log((total + 10) / (holders + 0.5)))


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace"))
