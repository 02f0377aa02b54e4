"""Finds who calls whom in logs: a proxy's backends, addresses that were connected to, and client libraries' errors."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from rootcall.core.frozen import frozen
from rootcall.core.regex import regex, searcher
from rootcall.core.signal import host_of, is_loopback
from rootcall.logs import Level, Record, address_in, meaning_of, patterns_of, technology_in
from rootcall.logs.signatures import matches_in
from rootcall.technologies import in_use
from rootcall.triage.graph import Graph
from rootcall.triage.system_map import SystemMap

REACH = 600  # characters of a record that are searched
LEAD = 70  # characters that are quoted before an address
SAMPLES = 12  # records of one pattern, spread over the window, since one statement may name several addresses

# Unlike `peer`, `target` and `downstream`, these never hold the client or a module's name.
_CALLEE_KEYS = ("upstream", "upstream_service", "peer.service", "callee", "dependency", "target_service")
_CALLING = regex(
    r"(?i)\b(?:(?:re)?connect(?:ed|ing|ion)?(?: established| opened)? to|(?:call|request)s? to|calling|dial(?:l?ing)?"
    r"|(?:forward|proxy)ing to|(?:forwarded|proxied) to|(?:http request:|sending http request) [a-z]{3,7})"
    r" +(?:(?:the|tcp|host|server|service|database|broker|upstream|backend|at):? +){0,3}['\"]?"
    r"(?P<party>(?:[a-z][a-z0-9+:]{1,20}://(?:[^\s/@]{0,200}@)?)?[a-z0-9][\w.-]{0,252}(?::\d{2,5})?)"
)
_CALLING_WORD = "(?i)connect|call|request|dial|forward|prox"  # most records have none, and this is the quicker test
_INCOMING = regex(r"(?i)\b(?:client|user|peer|incoming|received|accepted|handling|new|you can|please|from)\b")
_MACHINES = ("Node", "Host")


class Clue(IntEnum):
    """What in a record shows a call, the most reliable first."""

    BACKEND = 0  # a proxy says where it sent a request
    CONNECTION = 1  # a line says whom it connected to or called
    LIBRARY = 2  # a client library raised an exception
    ERROR = 3  # an error names an address or a server, and may only be repeating a callee's


class _Party(NamedTuple):
    clue: Clue
    address: str | None
    technology: str | None = None
    certain: bool = True
    """Whether it is surely a server's name or address, even if the map lacks it."""


@frozen
class LoggedCall:
    caller: str
    callee: str
    """An entity's key or, for what is not on the map, its host, its local address or its software."""
    clue: Clue
    record: Record
    on_map: bool
    guess: bool = False
    technology: str | None = None
    words: str = ""
    """The part of the record that shows it."""


def logged_calls(records: Iterable[Record], system: SystemMap, known: Graph) -> list[LoggedCall]:
    """Return each call that the records show, with its best evidence. `known` has other sources' calls."""
    parties: dict[tuple[str, _Party], Record] = {}
    for pattern in patterns_of(records):
        for record in _sample(pattern.records):
            for party in _parties(record):
                parties.setdefault((record.service, party), record)
    # One line may say what software is at an address, and another give the address alone.
    software = {party.address: party.technology for _, party in parties if party.address and party.technology}
    calls: dict[tuple[str, str], LoggedCall] = {}
    resolved = (
        _resolve(party._replace(technology=party.technology or software.get(party.address or "")), record, system)
        for (_, party), record in parties.items()
    )
    for call in sorted(filter(None, resolved), key=lambda call: (call.guess, call.clue)):
        if call.callee != call.caller:
            calls.setdefault((call.caller, call.callee), call)
    return _without_secondhand([calls[pair] for pair in sorted(calls)], known)


def _sample(records: Sequence[Record]) -> Iterable[Record]:
    if len(records) == 1:
        return records
    by_server = {record.access.server: record for record in records if record.access and record.access.server}
    return by_server.values() or records[:: len(records) // SAMPLES + 1]


def _parties(record: Record) -> Iterator[_Party]:
    if record.access and (server := record.access.server):
        backend, slash, instance = server.partition("/")
        name = backend if slash and "://" not in server else address_in(server) or server
        if name not in ("", "-") and not instance.startswith("<"):  # HAProxy writes <NOSRV> if it chose none
            yield _Party(Clue.BACKEND, name)
        return
    for key in _CALLEE_KEYS if record.fields else ():
        if isinstance(value := record.fields.get(key), str) and value:
            address = address_in(value)
            yield _Party(Clue.CONNECTION, address or value, certain=address is not None)
    tells_more = record.level >= Level.WARNING and (record.exceptions or record.access or meaning_of(record))
    reply = _reply_in(record) if tells_more else None
    if tells_more and (party := _in_error(record, repeated=reply is not None)):
        yield party
        return
    reach = REACH if reply is None else min(reply, REACH)
    found = searcher(_CALLING_WORD)(record.text[:reach]) and _CALLING.search(record.text, 0, reach)
    if found and not _INCOMING.search(record.text, 0, found.start()):
        named = found["party"].rstrip(".-")
        address, scheme = address_in(named), named.partition("://")[0] if "://" in named else ""
        technology = technology_in(scheme or (named if named.isalpha() else ""))
        # "Connected to Redis at cache:6379"
        address = address or (address_in(record.text[found.end() : REACH]) if technology else None)
        clue = Clue.CONNECTION if record.level < Level.WARNING else Clue.ERROR
        yield _Party(clue, address or (None if technology else named), technology, bool(address or technology))


def _reply_in(record: Record) -> int | None:
    """Return where a callee's reply begins, if it holds an error that may be about the callee's own dependencies."""
    matches = matches_in(record.text)
    replies = [match.end for match in matches if match.signature.name == "upstream"]
    return min(replies) if 0 < len(replies) < len(matches) and record.writer != "nginx" else None


def _in_error(record: Record, *, repeated: bool) -> _Party | None:
    meaning = meaning_of(record)
    library = next(filter(None, (technology_in(name) for name, _ in record.exceptions)), None)
    if meaning and (library or not (meaning.own or repeated)) and (meaning.address or meaning.technology):
        clue = Clue.LIBRARY if library else Clue.BACKEND if record.writer == "nginx" else Clue.ERROR
        return _Party(clue, meaning.address, library or meaning.technology)
    return _Party(Clue.LIBRARY, None, library) if library else None


def _resolve(party: _Party, record: Record, system: SystemMap) -> LoggedCall | None:
    """Return the call to whatever the party is. A name that several entities could have gives none."""
    caller, technology = record.service, party.technology

    def call(callee: str, *, on_map: bool = True, guess: bool = False) -> LoggedCall:
        return LoggedCall(caller, callee, party.clue, record, on_map, guess, technology, _words(party, record))

    named = system.named(party.address, caller) if party.address else []
    on_machine = bool(named) and system.nodes[named[0]].subject.kind in _MACHINES
    if named and not on_machine:
        return call(named[0]) if len(named) == 1 else None
    host = host_of(party.address) if party.address else None
    remote = host is not None and not is_loopback(host)
    running = system.running(technology) if technology else []
    # A pooler speaks its database's protocol, so a client's library cannot tell the two apart.
    poolers = [
        key for pooler, behind in in_use().poolers.items() if behind == technology for key in system.running(pooler)
    ]
    if poolers and caller not in (*poolers, *running):
        return call(poolers[0], guess=True) if len(poolers) == 1 else None
    if running and not (remote and not on_machine and all(system.nodes[key].checked for key in running)):
        # Nothing says that the one server on the map is the one at an unknown host.
        return call(running[0], guess=remote and not on_machine) if len(running) == 1 else None
    outside = host if remote else technology or party.address
    return call(outside, on_map=False) if outside and party.certain and not on_machine else None


def _words(party: _Party, record: Record) -> str:
    texts = [*(said for _, said in record.exceptions), record.text]
    name = (party.address and host_of(party.address)) or ""
    if not name:
        return next((text for text in texts if technology_in(text) == party.technology), texts[0])
    text = next((text for text in texts if name in text), texts[0])
    place = text.find(party.address if party.address and party.address in text else name)
    return text if place < LEAD else text[text.find(" ", place - LEAD, place) + 1 or place :]


def _without_secondhand(calls: list[LoggedCall], known: Graph) -> list[LoggedCall]:
    """Drop what only an error shows, if it runs against other calls or may have been passed up by a callee."""
    firm = Graph([*known.edges, *((call.caller, call.callee) for call in calls if call.clue < Clue.ERROR)])
    every = Graph([*known.edges, *((call.caller, call.callee) for call in calls)])

    def is_secondhand(call: LoggedCall) -> bool:
        others = (callee for callee in every.callees(call.caller) if callee != call.callee)
        passed_up = any(call.callee in every.callees(callee) for callee in others)
        backwards = call.caller in every.callees(call.callee) or call.caller in firm.below(call.callee)
        return passed_up or backwards

    return [call for call in calls if call.clue < Clue.ERROR or not is_secondhand(call)]
