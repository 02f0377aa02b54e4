"""Finds the other service that a record says it called."""

from collections.abc import Iterable

from rootcall.core.regex import regex
from rootcall.logs.addresses import address_in
from rootcall.logs.records import Record

REACH = 600  # characters of a record that are searched

PEER_KEYS = (
    *("upstream", "downstream", "dependency", "peer", "peer.service", "callee", "target", "target_service"),
    *("upstream_service", "remote_service", "backend", "dep"),
)
_NAMES = regex(r"[\w-]+")
_ASKER = regex(r"\b(?:requests? from|client|caller|for|user)[ =:]+$")  # who asked, and not who was asked
# A name that is also a plain word, such as "orders", is a service's only beside words like these.
_CALL_BEFORE = regex(
    r"(?:\b(?:to|from|of|on|call|calling|reach|upstream|downstream|dependency|service|backend|contacting|querying)"
    r"[ =:'\"(\[]+(?:the )?|//|waiting for )$"
)
_CALL_AFTER = regex(
    r"[:.]\w|['\")\]]? (?:service|api|client|call|request|returned|responded|answered|unavailable|unreachable|is|timed"
    r"|timeout|error|lookup|connection|rpc)\b"
)


class Services:
    """The services that records may name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {name.lower(): name for name in names}

    def called_in(self, record: Record) -> str | None:
        """Return the first known service, other than its writer, that a record speaks of calling."""
        text = record.text[:REACH].lower()
        if " service" not in text and self._names.keys().isdisjoint(_NAMES.findall(text)):
            return None
        for word in _NAMES.finditer(text):
            spelled_out = text.startswith(" service", word.end()) and self._names.get(f"{word[0]}-service")
            if (name := spelled_out or self._names.get(word[0])) and name != record.service:
                before = text[max(0, word.start() - 20) : word.start()]
                in_path = before.endswith("/") and not before.endswith("//")
                cued = _CALL_BEFORE.search(before) or (not in_path and _CALL_AFTER.match(text, word.end()))
                asked = _ASKER.search(before) and not before.endswith("waiting for ")
                if not asked and (cued or (not in_path and not word[0].isalpha())):
                    return name
        return None


def peer_field(record: Record) -> str | None:
    """Return the name or the address in a field such as `upstream`."""
    for key in PEER_KEYS if record.fields else ():
        if isinstance(value := record.fields.get(key), str) and value:
            return value if _NAMES.fullmatch(value) and value != "-" else address_in(value)
    return None
