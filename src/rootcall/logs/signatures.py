"""Looks up an error's wording, in `signatures.toml` and the technologies' files, and the technology that it names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from functools import cache, lru_cache
from importlib.resources import files

import rtoml

from rootcall.core.diagnosis import Role
from rootcall.core.frozen import frozen
from rootcall.core.regex import regex
from rootcall.technologies import Advice, Catalogue, Layer, LogRule, Technology, Whose, in_use

REACH = 2000  # characters of a text that are searched, half from each end
GAP = 80  # characters that a `*` in a phrase may stand for
FIRST_UNLISTED = "connections"  # a kind of error that `signatures.toml` lacks is believed just before this one
MOST_CATALOGUES = 8  # whose indexes are kept

_NOT_IN_A_WORD = r"(?!(?<=\w)\w)"
_WORDS = regex(r"[a-z]+")
_HUMPS = regex(r"[A-Za-z]+")
_FIRST_HUMP = regex(r"[A-Z][a-z]+")
_PORT = regex(r"(?::|port[ =])(\d{2,5})\b")


@frozen
class Signature:
    name: str
    """The kind of error, such as `refused`. Several technologies' rows may share one."""
    cause: str | None
    role: Role
    whose: Whose
    technology: str | None
    """The server that this wording gives away."""
    any_level: bool
    """Whether it counts in a line that calls itself INFO."""
    grave: bool
    """Whether one occurrence is enough to say that something is wrong."""
    lasts: bool
    """Whether it is logged only when it begins, and holds until a line says that it has cleared."""
    rank: int
    """Its place in the table. Where several match, the first is believed."""
    advice: Advice | None = field(default=None, compare=False)


@frozen
class Match:
    signature: Signature
    start: int
    end: int


@cache
def _generic() -> tuple[LogRule, ...]:
    rows = rtoml.loads(files(__package__).joinpath("signatures.toml").read_text(encoding="utf-8"))["signature"]
    return tuple(LogRule.model_validate({"whose": Whose.OWN, **row}) for row in rows)


@cache
def _generic_advice() -> dict[tuple[str | None, str | None], Advice]:
    """Return the first advice that is given for each kind of error and cause."""
    advising = (row for row in reversed(_generic()) if row.confirm or row.cure)
    return {(row.name, row.cause): Advice(row.confirm, row.cure) for row in advising}


def signatures() -> list[tuple[Signature, tuple[str, ...]]]:
    """Return each signature with its phrases. A technology's come just before the generic ones of their kind."""
    places = {rule.name: place for place, rule in reversed(list(enumerate(_generic())))}
    rows: list[tuple[int, Technology | None, LogRule]] = [
        (places.get(rule.name, places[FIRST_UNLISTED]), technology, rule)
        for technology in in_use().technologies
        for rule in technology.log
    ]
    rows += ((place, None, rule) for place, rule in enumerate(_generic()))
    rows.sort(key=lambda row: row[0])
    return [(_signature(rule, technology, rank), rule.says) for rank, (_, technology, rule) in enumerate(rows)]


def _signature(rule: LogRule, source: Technology | None, rank: int) -> Signature:
    # A proxy's or a library's words are about whatever it called.
    gives_away = source and (source.layer in (Layer.STORE, Layer.QUEUE) or rule.whose is Whose.SERVER)
    of_source = source.advice(rule.cause) if source and (gives_away or rule.whose is Whose.OWN) else None
    advice = (Advice(rule.confirm, rule.cure), of_source, _generic_advice().get((rule.name, rule.cause)))
    return Signature(
        rule.name or rule.cause or rule.role,
        rule.cause,
        rule.role,
        rule.whose,
        source.name if source and gives_away else None,
        rule.any_level,
        rule.grave,
        rule.lasts,
        rank,
        next((given for given in advice if given and any(given)), None),
    )


@lru_cache(maxsize=MOST_CATALOGUES)
def _phrases_by_word(_catalogue: Catalogue) -> dict[str, list[tuple[Signature, str, frozenset[str]]]]:
    """Index each phrase by its longest word, so that a text is tried only against phrases that it could hold."""
    index = defaultdict(list)
    for signature, phrases in signatures():
        for phrase in phrases:
            words = _WORDS.findall(phrase.lower())
            index[max(words, key=len)].append((signature, phrase, frozenset(words)))
    return dict(index)


@cache
def _compiled(phrase: str) -> re.Pattern[str]:
    gap = f"{_NOT_IN_A_WORD}.{{0,{GAP}}}?{_NOT_IN_A_WORD}"
    pattern = re.escape(phrase).replace(r"\ \*\ ", gap).replace(r"\#", r"\d{1,14}")
    return re.compile(rf"(?<![a-z]){pattern}(?![a-z])", re.IGNORECASE)


def matches_in(text: str) -> tuple[Match, ...]:
    """Return every signature that a text has, the most believable first."""
    return _matches(text, in_use())


@lru_cache(maxsize=2**12)
def _matches(text: str, catalogue: Catalogue) -> tuple[Match, ...]:
    index, found, half = _phrases_by_word(catalogue), [], REACH // 2
    parts = [(0, len(text))] if len(text) <= REACH else [(0, half), (len(text) - half, len(text))]
    for start, end in parts:
        words = set(_WORDS.findall(text[start:end].lower()))
        for word in words & index.keys():
            for signature, phrase, needed in index[word]:
                if needed <= words and (match := _compiled(phrase).search(text, start, end)):
                    found.append(Match(signature, *match.span()))
    return tuple(sorted(found, key=lambda match: (match.signature.rank, match.start, -match.end))) if found else ()


def signature_of(text: str) -> Signature | None:
    """Return what a text's wording means, whatever its level. For a whole record, use `meaning_of`."""
    found = matches_in(text)
    return found[0].signature if found else None


@lru_cache(maxsize=MOST_CATALOGUES)
def _servers_by_word(catalogue: Catalogue) -> dict[str, str]:
    servers = filter(_is_named_in_errors, catalogue.technologies)
    return {
        str(word).lower(): technology.name
        for technology in servers
        for word in (technology.name, *technology.names, *technology.ports)
    }


def _is_named_in_errors(technology: Technology) -> bool:
    """Return whether to look for a technology's name in errors. `go` or `host` would be found in any line."""
    stated = technology.names or technology.ports or any(rule.whose is Whose.SERVER for rule in technology.log)
    return bool(stated) or technology.layer in (Layer.STORE, Layer.QUEUE)


def ports_of(technology: str) -> tuple[int, ...]:
    """Return the ports on which a technology usually listens."""
    return found.ports if (found := in_use().by_name.get(technology)) else ()


def server_named(word: str) -> str | None:
    """Return the server that has this name, in lower case, or a client library of this name."""
    return _servers_by_word(in_use()).get(word)


def technology_in(text: str) -> str | None:
    """Return the server that a text names first: by its name, its client library, its own wording or its port."""
    known = _servers_by_word(in_use())
    named = next((known[word] for word in _names(text[:REACH]) if word in known), None)
    worded = (match.signature.technology for match in matches_in(text) if match.signature.technology)
    ported = (known[port] for port in _PORT.findall(text, 0, REACH) if port in known)
    return named or next(worded, None) or next(ported, None)


def _names(text: str) -> Iterator[str]:
    """Yield each word, and the first part of a class name, such as `redis` for `RedisTimeoutException`."""
    for word in _HUMPS.findall(text):
        yield word.lower()
        if hump := _FIRST_HUMP.match(word):
            yield hump[0].lower()
