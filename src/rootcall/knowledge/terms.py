"""Turns text into the terms that are indexed and looked for: stems, whole identifiers, meanings and pairs."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import TypeAlias

MEANING, PAIR = "~", "+"
"""How a term of each kind begins. A stem or a whole identifier has no mark."""

# How much a term says, beside 1 for a meaning or for a word that the vocabulary lacks, such as a service's name.
HINT = 0.55  # a meaning that the word has only sometimes
KNOWN = 0.25  # the word itself, when its meaning is counted too
EVERYDAY = 0.25
WHOLE = 0.6  # an identifier, whose parts are counted too
NAME = 2.0  # one in CamelCase, as the names of alerts and of errors are
TOGETHER = 0.5  # a pair

NEARLY_ALL = 0.85

Words: TypeAlias = tuple[str, ...]
_EVERYDAY = MEANING + "everyday"

_IDENTIFIER = re.compile(r"[^\W_]+(?:[_.:-][^\W_]+)*")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{3})(?=[1-5](?:\d\d|xx))")
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])")  # scripts in which a character is near a word
_ACCENT = re.compile("[\u0300-\u036f]")
_NEGATION = re.compile(
    r"\b(?:\w{2,6}n['’]t|cannot|unable|never|without|no longer|no|none|nothing|nobody|nowhere"
    r"|(?<!non-)zero|(?<![.,:-])0(?= [a-z])|stop(?:s|ped)(?= \w+ing))\b",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"\b(?:log|logg|sign)(?:s|ed|ing)?[ -]ins?\b(?! the)", re.IGNORECASE)
_SHARE = re.compile(
    r"(?<![\w.])(\d[\d.]{0,12})(?:\s?%|\s?[A-Za-z]{0,3}(?:/| (?:out )?of (?:[a-z]+ ){0,2})(\d[\d.]{0,12}))"
)
_QUANTITY = re.compile(r"(?![45]\d\d$|13[79]$|143$)\d+(?:[kmgt]i?b?|ms|[shdwx])?")  # but not a status or an exit code
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a about after again all also am an and any are as at be because been before being between both but by can "
        "could did do does doing during each either else etc for from further get gets getting got had has have "
        "having he her here him his how i if in into is it its itself just let ll may me might must my of on once "
        "one or other our own per please re s same shall she should since so some such t than that the their "
        "them then there these they this those through to until us ve very via was we were what when where whether "
        "which while who whom whose why will with within would yet you your",
    )
)
# These mean something only in a phrase, such as "not ready" or "out of memory".
_PARTICLES = frozenset(
    {"not", "out", "up", "off", "too", "over", "under", "more", "most", "many", "much", "back", "only"}
)
_ENDINGS = (
    ("ization", "iz"),
    ("isation", "iz"),
    ("ication", "icat"),
    ("ation", "at"),
    ("ction", "ct"),
    ("etion", "et"),
    ("ution", "ut"),
    ("stion", "st"),
    ("ption", "pt"),
    ("ability", "abl"),
    ("iness", "i"),
    ("ness", ""),
    ("ment", ""),
    ("ure", ""),
    ("ied", "i"),
    ("ing", ""),
    ("eed", "eed"),
    ("ed", ""),
    ("lly", "l"),
    ("ply", "pli"),
    ("ly", ""),
)
SHORTEST_STEM = 3
_SHORTEST_BEFORE = {"ment": 6, "ure": 4, "ly": 4}
_SHORT = re.compile("[^aeiou][aeiou][^aeiouwxy]")  # it keeps its `e`, since `site` is not `sit`, nor `note` `not`


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Return a word's stem, by light English stemming.

    Snowball takes `contains` for `container`, parts `failure` from `fail`, and finds no more runbooks in
    `bench.retrieval_accuracy`.
    """
    if len(word) <= SHORTEST_STEM or not word.isalpha():
        return word
    word = re.sub(r"(?<![su])s$", "", word)
    for ending, replacement in _ENDINGS:
        root = word.removesuffix(ending) + replacement
        if word.endswith(ending) and len(root) >= _SHORTEST_BEFORE.get(ending, SHORTEST_STEM):
            word = root + "e" if _SHORT.fullmatch(root) else re.sub(r"(?<=..)([bdgmnprt])\1$", r"\1", root)
            break
    if word.endswith("e") and len(word) > SHORTEST_STEM and not _SHORT.fullmatch(word[:-1]):
        word = word[:-1]
    return re.sub(r"(?<=...)is$", "iz", re.sub(r"(?<=..[^aeo])y$", "i", word))


@lru_cache(maxsize=2**16)
def _parts(identifier: str) -> tuple[tuple[str, ...], str | None]:
    """Return the stems in `KubePodNotReady` or `pg_stat_activity`, and the term for the whole of it."""
    words = re.findall(r"[^\W_]+", _HUMP.sub(" ", identifier).lower())
    stems = tuple(stem(word) for word in words if word not in _FILLER and not _QUANTITY.fullmatch(word))
    stems = tuple("not" if stem in ("no", "zero", "cannot", "without") else stem for stem in stems)
    if len(words) == 1 or not stems:
        return stems, None
    whole = stem("".join(words))
    # `PostgreSQL` and `time-out` are single words, however they are written.
    known = (whole,) in _vocabulary() and stems not in _vocabulary()
    return ((whole,), None) if known else (stems, whole)


def _identifiers(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", _UNSPACED.sub(r" \1 ", text)))
    return _IDENTIFIER.findall(_NEGATION.sub("not", _LOGIN.sub("login", _SHARE.sub(_nearly_all, text))))


def _nearly_all(match: re.Match[str]) -> str:
    """Replace a share such as "97%" or "492 of 500" with "capacity", so that it matches a runbook that says "full"."""
    try:
        share = float(match[1].rstrip(".")) / float((match[2] or "100").rstrip("."))
    except (ValueError, ZeroDivisionError):
        return match[0]
    return " capacity " if NEARLY_ALL <= share <= 1 else match[0] if "/" in match[0] else " "


def terms_of(phrase: str) -> Iterator[tuple[str, float]]:
    """Yield the terms of a clause, each as often as it occurs, and how much each says."""
    stems: list[str] = []
    for identifier in _identifiers(phrase):
        parts, whole = _parts(identifier)
        stems += parts
        if whole:
            yield whole, NAME if identifier.isalnum() else WHOLE
    main_senses: list[tuple[str, float]] = []
    for words, meanings in _phrases(stems):
        plain = (_EVERYDAY in meanings and len(meanings) == 1) or (words[0] in _PARTICLES and not meanings)
        literal = EVERYDAY if _EVERYDAY in meanings else KNOWN if meanings else 1.0
        yield from ((word, literal) for word in words if word not in _PARTICLES)
        senses = [(name, fit) for name, fit in meanings.items() if name != _EVERYDAY]
        yield from senses
        if not plain or words == ("not",):
            main_senses.append(max(senses, key=lambda sense: sense[1], default=(words[0], 1.0)))
    # Pairs are of meanings and have no order, so that "disk is full" meets "exhausted volume".
    for (first, fit), (second, other) in (*pairwise(main_senses), *zip(main_senses, main_senses[2:], strict=False)):
        if first != second:
            yield PAIR + " ".join(sorted((first, second))), TOGETHER * min(fit, other)


def keywords(text: str) -> list[str]:
    """Return the words and identifiers worth giving to someone else's search, as they were written."""
    return list(
        dict.fromkeys(identifier for identifier in _identifiers(text) if set(_parts(identifier)[0]) - _PARTICLES)
    )


def _phrases(stems: list[str]) -> Iterator[tuple[Words, Mapping[str, float]]]:
    """Cut stems into the longest phrases that the vocabulary knows, each with its meanings."""
    vocabulary, position = _vocabulary(), 0
    while position < len(stems):
        candidates = (tuple(stems[position : position + length]) for length in (4, 3, 2))
        words = next((candidate for candidate in candidates if candidate in vocabulary), (stems[position],))
        yield words, vocabulary.get(words, {})
        position += len(words)


@cache
def _source() -> str:
    return files("rootcall.knowledge").joinpath("vocabulary.txt").read_text(encoding="utf-8")


@cache
def _vocabulary() -> dict[Words, dict[str, float]]:
    meanings: dict[Words, dict[str, float]] = defaultdict(dict)
    for name, phrase, fit in entries():
        meanings[stems_of(phrase)].setdefault(MEANING + name, fit)
    broader = {MEANING + name: wider.split() for name, wider in re.findall(r"(?m)^(\w+) \((.*?)\):", _source())}
    for senses in meanings.values():
        for hinted in [wider for name, fit in senses.items() if fit == 1 for wider in broader.get(name, ())]:
            senses.setdefault(MEANING + hinted, HINT)
    return dict(meanings)


def entries() -> Iterator[tuple[str, str, float]]:
    """Yield each meaning in the vocabulary with each of its phrases, and the weight of that phrase for it."""
    for line in re.sub(r"#.*", "", _source()).replace("\n ", " ").splitlines():
        name, _, phrases = line.partition(":")
        for group, fit in zip(phrases.split("|"), (1.0, HINT), strict=False):
            yield from ((name.split()[0], phrase.strip(), fit) for phrase in group.split(",") if phrase)


def stems_of(phrase: str) -> Words:
    return tuple(stem(word) for word in phrase.split() if word not in _FILLER)


def vocabulary_version() -> str:
    return hashlib.sha256(_source().encode()).hexdigest()[:8]
