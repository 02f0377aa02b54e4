"""A declared HTTP request. Its host is fixed, values are encoded for their places, and redirects are errors."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlencode

from pydantic import Field

from rootcall.core.errors import BackendError, InputError
from rootcall.core.evidence import Data
from rootcall.core.text import body_text
from rootcall.core.values import validated
from rootcall.sdk.http import Connection, Fields, HttpClient, segment
from rootcall.sdk.templates.runner import Call, Parameter, Runner
from rootcall.sdk.templates.slots import MARK, Marked, Slot, Text, variants

__all__ = ["Endpoint", "fetched"]

_ORIGIN = re.compile(r"((?:\w+://)?[^/?#]*)(.*)", re.DOTALL)
_ONE_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_ROUTING_HEADER = re.compile(r"host|forwarded|x-(forwarded|original|rewrite|http-method)-.*", re.IGNORECASE)


class Endpoint(Connection):
    """The connection settings of a declared HTTP request."""

    credentials_cure: ClassVar[str] = "check the credentials"
    path_cure: ClassVar[str] = "check the arguments and the URL"


class _Request(Endpoint):
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    query: dict[str, str] = Field(default_factory=dict)
    body: Any = Field(None, alias="json")


class RequestRunner(Runner):
    def __init__(self, raw: Mapping[str, Any], declared: Mapping[str, Parameter], known: Mapping[str, Any]) -> None:
        self._url = Text(str(raw.get("url", "")), known)
        self._origin = _split(self._url.render({}))[0]
        samples = {name: declared.get(name, Parameter(required=False)).samples for name in self._url.names}
        for arguments in variants(samples):
            self._after_origin(self._url.render(arguments))
        given = {**raw, "url": self._origin, "method": str(raw.get("method", "GET")).upper()}
        request = validated(_Request, given, "http")
        self._method, self._body = request.method, request.body
        self._query = {name: Text(value, known) for name, value in request.query.items()}
        headers = {name: Text(value, known) for name, value in request.headers.items()}
        self._headers = {name: text for name, text in headers.items() if text.names}
        if routing := next(filter(_ROUTING_HEADER.fullmatch, self._headers), None):
            raise InputError(f"a parameter in the header {routing} could choose another host")
        fixed = {name: text.render({}).text for name, text in headers.items() if not text.names}
        self._endpoint = request.model_copy(update={"headers": fixed})
        self._strings = {value: Text(value, known) for value in _strings(request.body)}
        self.secrets = self._endpoint.secrets
        super().__init__([self._url, *self._query.values(), *self._headers.values(), *self._strings.values()], declared)

    def prepare(self, arguments: Mapping[str, Any]) -> Call:
        bound = self.bind(arguments)
        marked = self._url.render(bound)
        path, _, query = self._after_origin(marked).partition("#")[0].partition("?")
        path = marked.filled(_segment, path)
        fields = []
        for name, value in parse_qsl(query, keep_blank_values=True):
            if MARK.search(name):
                raise InputError("a parameter cannot name a field of the query")
            fields.append((name, marked.filled(part=value)))
        fields += [(name, value) for name, text in self._query.items() if (value := text.render(bound).filled())]
        headers = {name: value for name, text in self._headers.items() if (value := text.render(bound).filled(_header))}
        body = self._filled(self._body, bound)
        shown = f"{self._method} {self._endpoint.address}{path}{'?' if fields else ''}{urlencode(fields)}"
        shown += "" if body is None else f" {json.dumps(body, ensure_ascii=False, default=str)}"
        return Call(shown, partial(fetched, self._endpoint, self._method, path, fields, body, headers))

    def _after_origin(self, url: Marked) -> str:
        origin, rest = _split(url)
        if origin != self._origin:
            which = url.slots[mark[0]].label if (mark := MARK.search(origin)) else "a parameter"
            raise InputError(f"{which} would be a host; a parameter must come after the URL's first /")
        return rest

    def _filled(self, node: Any, bound: Mapping[str, Any]) -> Any:
        """Fill in a JSON body.

        A string that is one parameter and no more keeps its type, and is dropped if that was left out.
        """
        if isinstance(node, dict):
            items = ((key, value, self._filled(value, bound)) for key, value in node.items())
            return {key: filled for key, value, filled in items if filled is not None or value is None}
        if isinstance(node, list):
            return [self._filled(item, bound) for item in node]
        if not isinstance(node, str):
            return node
        alone = _ONE_NAME.fullmatch(node)
        return bound.get(alone[1]) if alone else self._strings[node].render(bound).filled()


async def fetched(
    endpoint: Connection, method: str, path: str, fields: Fields, body: Any, headers: Mapping[str, str]
) -> Data:
    """Send a request, and return a successful reply's JSON, or else its text."""
    client = HttpClient("the server", endpoint, max_wait=5 if method == "GET" else 0)
    content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body, default=str).encode()
    typed = {"Content-Type": "application/json"} if content and "Content-Type" not in endpoint.headers else {}
    try:
        reply = await client.send(method, path, fields, body=content, headers=typed | dict(headers))
    finally:
        await client.close()
    if not 200 <= reply.status < 300:
        raise client.refusal(reply)
    try:
        return json.loads(reply.body)
    except (ValueError, RecursionError):
        text = body_text(reply.body, reply.headers).replace("\0", "").strip()
    if re.match(r"(?i)<(!doctype html|html)", text) and "html" not in endpoint.headers.get("Accept", ""):
        raise BackendError(f"{client.refusal(reply)}; if a page is wanted, set the header Accept: text/html")
    return text


def _split(url: Marked) -> tuple[str, str]:
    origin, rest = _ORIGIN.findall(url.text.strip())[0]
    return origin, rest


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _strings(child)


def _segment(slot: Slot) -> str:
    if re.search(r"(^|[/\\])\.\.([/\\;]|$)", slot.text):  # some servers decode a path before they resolve it
        raise InputError(f"{slot.label} cannot hold a .. that leaves its place in the path")
    return segment(slot.text)


def _header(slot: Slot) -> str:
    if not re.fullmatch(r"[\x20-\x7e]*", slot.text):
        raise InputError(f"{slot.label} goes into a header, so it must be one line of ASCII")
    return slot.text.strip()
