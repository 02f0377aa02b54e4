"""Finds the address that an error is about."""

from rootcall.core.regex import regex

REACH = 1500  # characters of an error that are searched

_HOST = r"(?P<host>[A-Za-z0-9][\w.-]{0,252})"
_PORT = r"(?P<port>\d{2,5})(?![:.]?\d)"
_NAME = r"(?P<host>[a-z][a-z0-9]{0,40}(?:[-.][a-z0-9]{1,40}){1,8})(?![\w(/])"  # unlike a word, it has a dash or a dot
# The wordings that single out the other end come first, since a line may hold its own address or its client's too.
_WORDINGS = tuple(
    regex(wording)
    for wording in (
        rf"upstream: \"\w+://{_HOST}(?::{_PORT})?",
        rf"host='{_HOST}', port={_PORT}",
        rf"\bHost: {_HOST}, Port: {_PORT}",
        rf"server at \"{_HOST}\"(?: \([^)]{{0,60}}\))?, port {_PORT}",
        rf"(?:lookup|ENOTFOUND|EAI_AGAIN|UnknownHostException:|resolve host:?|[Uu]nknown host:?) {_HOST}",
        rf"(?:host name|in upstream|bad address|server on|server host|resolve(?: host| address)?)"
        rf" ['\"]{_HOST}(?::{_PORT})?",
        rf"->{_HOST}:{_PORT}",
        rf"\bServer [\w.-]{{1,80}}/{_HOST} is DOWN",
        rf"\b[a-z][a-z0-9+]{{1,20}}://(?:[^\s/@]{{0,200}}@)?{_HOST}(?::{_PORT})?",
        rf"(?<![\w.-]){_HOST}/(?:[\d.]{{7,15}}|<unresolved>):{_PORT}",
        rf"\b(?:UnableToConnect|SocketFailure|SocketClosed) on {_HOST}:{_PORT}",  # it follows a key, such as cart:42
        rf"(?<![\w.-])(?<!from )(?<!client: )(?<!client=)(?<!client ){_HOST}:{_PORT}",
        rf"\bto (?:(?:the )?host )?{_HOST},? (?:on )?port {_PORT}",
        rf"\b(?:[Cc]onnect(?:ion|ing)? to|[Cc]alls? to|[Cc]alling|[Rr]equest to|reach|[Uu]pstream|[Dd]ownstream)"
        rf" '?{_NAME}",
        rf"(?<![\w.-]){_NAME} (?:returned|responded|answered|is unavailable|unavailable|timed out|is unreachable)",
    )
)
_NO_HOST = regex(
    r"[\d.]{1,6}$|.*T\d\d$|.*\.(?:java|go|py|js|mjs|ts|rb|rs|cs|cc|cpp|c|php|kt|scala|exs?|erl|conf|ya?ml|lua)$"
    r"|(?i:line|code|status|errno|error|port|pid|id|grpc_status|failed|for|of)$|0\.0\.0\.0$"
)
_DOCUMENTATION = regex(r"(?i)\b(?:see|article|visit|background on|more info\w*|documentation|docs|refer to)\b")
LINK_REACH = 100  # characters before a link that may say that it leads to a manual


def address_in(text: str) -> str | None:
    """Return the host that an error names, with its port if it gives one."""
    for wording in _WORDINGS:
        for found in wording.finditer(text, 0, REACH):
            host, port = found["host"].rstrip(".-"), found.groupdict().get("port")
            linked = found[0].startswith("http") and not port
            is_manual = linked and _DOCUMENTATION.search(text, max(0, found.start() - LINK_REACH), found.start())
            if not (_NO_HOST.match(host) or is_manual):
                return f"{host}:{port}" if port else host
    return None
