"""Classifies a record's error, and decides whose fault it shows."""

from functools import lru_cache

from rootcall.core.diagnosis import Role
from rootcall.core.frozen import frozen
from rootcall.logs.access import is_turned_away
from rootcall.logs.addresses import address_in
from rootcall.logs.formats import Level
from rootcall.logs.records import SERVER_ERROR, UNREAD, Record
from rootcall.logs.signatures import Match, Signature, matches_in, technology_in
from rootcall.logs.stacks import frames_in
from rootcall.technologies import Advice, Catalogue, Whose, in_use

BEFORE, AFTER = 110, 130  # characters quoted on each side of the matched words
LIBRARY_FRAMES = 6  # the client library that raised an error is among the frames nearest to it
TOO_MANY_REQUESTS = 429


@frozen(slots=True)
class Meaning:
    """What a log record's wording says is wrong, and whose fault that is."""

    signature: Signature
    words: str
    """The part of the record that says so."""
    role: Role
    own: bool
    """Whether the fault is the writer's. If not, `address` and `technology` say whose, as far as the record does."""
    address: str | None = None
    technology: str | None = None

    @property
    def advice(self) -> Advice | None:
        """What to do about it. The file of the server that an error is about knows more than a generic signature."""
        signature, server = self.signature, in_use().by_name.get(self.technology or "")
        generic = signature.technology is None and signature.whose is not Whose.OWN
        return (server.advice(signature.cause) if server and generic else None) or signature.advice


def meaning_of(record: Record) -> Meaning | None:
    """Return what a record's wording means. INFO lines are ignored, unless the signature has `any_level`."""
    if record.meaning is UNREAD:
        record.meaning = _read(record)
    meaning: Meaning | None = record.meaning
    return meaning


def _read(record: Record) -> Meaning | None:
    if not (record.exceptions or record.access or matches_in(record.text)) or is_turned_away(record.text):
        return None
    is_info = record.stated and record.level is Level.INFO
    texts: tuple[str, ...] = (*(said for _, said in record.exceptions), record.text)
    if record.access and "/" in record.access.server:  # HAProxy starts the line with the address of its client
        texts = (record.text[max(record.text.find(record.access.server), 0) :],)
    if record.access and record.access.status == TOO_MANY_REQUESTS:
        texts, is_info = (f"{record.text} (Too Many Requests)",) if is_info else texts, False
    elif record.access and record.access.status < SERVER_ERROR:
        return None  # a user's mistake, in whatever words
    return _meaning(texts, record.stack, is_info, record.writer, record.service, bool(record.exceptions), in_use())


@lru_cache(maxsize=2**12)
def _meaning(
    texts: tuple[str, ...], stack: str, is_info: bool, writer: str | None, service: str, raised: bool, known: Catalogue
) -> Meaning | None:
    found = [(match, text) for text in texts for match in matches_in(text) if match.signature.any_level or not is_info]
    if not found:
        return None
    signature = min(found, key=lambda pair: pair[0].signature.rank)[0].signature
    # A wrapper often repeats its cause and adds the address, so it is the better one to quote.
    matching = [(match, text) for match, text in found if match.signature is signature]
    match, text = next((pair for pair in matching if address_in(pair[1])), matching[0])
    words = excerpt(text, match.start, match.end)
    if signature.role in (Role.CHANGE, Role.CLEAR):
        return Meaning(signature, words, signature.role, own=True)

    # PgBouncer starts each line with the address of its client.
    address = next(filter(None, map(address_in, (text, *texts))), None) if writer != "pgbouncer" else None
    technology = signature.technology or next(filter(None, map(technology_in, texts)), None) or _library_in(stack)
    server = writer or (None if raised or "exporter" in service else technology_in(service))
    by_the_server = server is not None and technology in (server, None)
    by_its_pooler = known.poolers.get(server or "") == signature.technology is not None
    match signature.whose:
        case Whose.CLIENT if by_the_server or by_its_pooler:  # it turned a client away, as it should
            return Meaning(signature, words, Role.SYMPTOM, own=True)
        case Whose.CLIENT if technology:
            return Meaning(signature, words, Role.CONDITION, True, address, technology)
        case Whose.SERVER if by_the_server:
            return Meaning(signature, words, signature.role, own=True, technology=server)
        case Whose.OWN if _is_repeated(match, text):
            return Meaning(signature, words, signature.role, False, address, technology)
        case Whose.OWN | Whose.CLIENT:
            return Meaning(signature, words, signature.role, True, address, technology)
    return Meaning(signature, words, signature.role, False, address, None if technology == server else technology)


def _is_repeated(match: Match, text: str) -> bool:
    """Return whether the words are a callee's, passed on in its reply: "rpc error: … desc = no space left on
    device"."""
    return any(other.signature.name == "upstream" and other.end <= match.start for other in matches_in(text))


def _library_in(stack: str) -> str | None:
    return next(filter(None, map(technology_in, frames_in(stack)[:LIBRARY_FRAMES])), None) if stack else None


def excerpt(text: str, start: int = 0, end: int = 0) -> str:
    """Return the whole words around a part of a text, exactly as they are."""
    first = max(0, start - BEFORE)
    last = max(end + AFTER, first + BEFORE + AFTER)
    if first and " " in text[first:start]:
        first = text.index(" ", first)
    if last < len(text) and " " in text[end:last]:
        last = text.rindex(" ", end, last)
    return text[first:last].strip()
