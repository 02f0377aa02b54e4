"""Reads the request in an access line: its endpoint, its status, the server that handled it, and its time."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from rootcall.core.regex import regex

REACH = 600  # characters of a line that are searched

_METHODS = "GET|POST|PUT|DELETE|PATCH|HEAD|OPTIONS"
_REQUEST = rf"(?P<method>{_METHODS}) +\"?(?P<path>(?:/|https?:)[^\s\"?]{{0,200}})"
_STATUS = r"(?P<status>[1-5]\d\d)(?![\w.])"
_HAS_METHOD = regex(rf"(?:{_METHODS}) ")
_SHAPES = tuple(
    regex(shape)
    for shape in (
        # HAProxy
        rf" (?P<server>[\w.-]+/[\w.<>-]+) (?:-?\d+/){{4}}\+?(?P<ms>\d+) {_STATUS} [^\"]{{0,200}}\"{_REQUEST}",
        # The common log format, and what nginx, Envoy, Traefik, uvicorn and morgan make of it
        rf"{_REQUEST}[^\s\"]{{0,400}}(?: HTTP/[\d.]+)?\"? (?:answered |- |-> |=> |status[=:] ?)?{_STATUS}",
        # Gin, and others that put the status first
        rf"(?<![\w.:/]){_STATUS} (?:\|[^|]{{0,30}}\|[^|]{{0,50}}\| )?{_REQUEST}",
    )
)
_SERVER = regex(r'\b(?:upstream(?:_addr|_host)?|ua)="?([\w.-]+:\d+)|"(?:https?://)?([\d.]{7,15}:\d+)"')
_TURNED_AWAY = regex(
    r'(?:(?:open|stat)\(\) "[^"]{0,400}" failed \((?:2|20|36): |"[^"]{0,400}" is not found \(2: '
    r'|directory index of "[^"]{0,400}" is forbidden|access forbidden by rule|"Primary script unknown)'
    r".{0,100}, client: "
    r"|\[client [^\]]{0,60}\] (?:AH\d+: )?(?:File does not exist|client denied by server configuration"
    r"|script '[^']{0,400}' not found)"
)
_ID_IN_PATH = regex(r"/(?!v\d+(?:/|$))[^/\d]*\d[^/]*")
_STATUS_KEYS = (
    *("status", "status_code", "statuscode", "http.status_code", "http.response.status_code", "http.resp.status"),
    *("res.statuscode", "response_code", "downstreamstatus", "http_status"),
)
_PATH_KEYS = (
    *("route", "http.route", "path", "uri", "url", "endpoint", "request.uri", "request_uri", "req.url", "url.path"),
    *("http.req.path", "http.target", "requestpath"),
)
_METHOD_KEYS = ("method", "request.method", "req.method", "http.method", "http.req.method", "requestmethod")
_SERVER_KEYS = ("upstream_addr", "upstream_host", "upstream", "serviceaddr", "backend")
ACCESS_KEYS = frozenset((*_STATUS_KEYS, *_PATH_KEYS, *_METHOD_KEYS, *_SERVER_KEYS))


class Access(NamedTuple):
    endpoint: str
    """The method and the path, with `*` for each id in it."""
    status: int
    server: str = ""
    """The server behind a proxy that the request went to."""
    seconds: float | None = None
    """Set where the format gives the time as a bare number."""


def access_in(text: str, fields: Mapping[str, Any]) -> Access | None:
    if fields and (keys := _keys(tuple(fields))):
        status, path, method, server = (str(fields.get(key) or "") for key in keys)
        if len(status) == 3 and status.isdecimal():
            return Access(_endpoint(method, path.partition("?")[0]), int(status), server)
    if not _HAS_METHOD.search(text, 0, REACH):
        return None
    for shape in _SHAPES:
        if found := shape.search(text, 0, REACH):
            endpoint, code = _endpoint(found["method"], found["path"]), int(found["status"])
            if "ms" in shape.groupindex:
                return Access(endpoint, code, found["server"], int(found["ms"][:12]) / 1e3)
            servers = _SERVER.findall(text, found.end(), REACH)  # the host that was asked for comes before it
            return Access(endpoint, code, "".join(servers[-1]) if servers else "")
    return None


def is_turned_away(text: str) -> bool:
    """Return whether this is nginx's or Apache's note of a 403 or a 404. They log each one as an error."""
    return "client" in text and "[crit]" not in text and bool(_TURNED_AWAY.search(text, 0, 2 * REACH))


@lru_cache(maxsize=2**10)
def _keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the fields that hold the status, the path, the method and the server; none if this is no access line."""
    wanted = (_STATUS_KEYS, _PATH_KEYS, _METHOD_KEYS, _SERVER_KEYS)
    keys = tuple(next((key for key in group if key in names), "") for group in wanted)
    return keys if keys[0] and keys[1] else ()


@lru_cache(maxsize=2**12)
def _endpoint(method: str, path: str) -> str:
    return f"{method} {_ID_IN_PATH.sub('/*', path[:200])}".strip()
