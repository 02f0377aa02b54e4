"""How packs reach an HTTP API: credentials, TLS, a cap on bytes, and errors that say what to do."""

import asyncio
import json
import re
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeAlias
from urllib.parse import quote, unquote, urlencode, urlsplit

import httpx2
from pydantic import AfterValidator, Field, field_validator

from rootcall.core.errors import BackendError, InputError
from rootcall.core.errors import StatusError as StatusError
from rootcall.core.frozen import frozen
from rootcall.core.text import body_text, single_line, whole_words, without_tags
from rootcall.core.times import Duration, span
from rootcall.core.units import Unit, quantity
from rootcall.core.values import Strict
from rootcall.sdk.retry import Backoff, retry_after
from rootcall.sdk.tls import tls_problem, whole_story

__all__ = ["Connection", "HttpClient", "Reply", "SiteUrl", "StatusError", "segment"]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|session", re.IGNORECASE)
_BACKOFF = Backoff(first=0.25)
_READ_OF_ERROR = 2**16  # bytes; far more than is shown, so that no secret is cut before it is redacted

Fields: TypeAlias = Sequence[tuple[str, Any]] | Mapping[str, Any]


def _site(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url if "://" in url else f"https://{url}")
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or re.search(r"\s", url):
        raise ValueError("must be an address like https://host")
    return parts._replace(path=parts.path.rstrip("/"), query="", fragment="").geturl()


SiteUrl: TypeAlias = Annotated[str, AfterValidator(_site)]
"""Where people see what an API serves. Links are made by adding to it."""


class SigV4(Strict):
    region: str
    """The AWS region of the service, such as `eu-west-1`."""
    service: str = "aps"
    """The AWS service to sign for: `aps` for managed Prometheus, or `es` for OpenSearch."""
    profile: str | None = None
    """The AWS profile whose credentials to use, in place of the default ones."""


class Connection(Strict):
    """The settings that every HTTP pack shares."""

    credentials_cure: ClassVar[str] = (
        "check the credentials and, if the server has tenants, 'tenant' (the X-Scope-OrgID header)"
    )
    path_cure: ClassVar[str] = "check the URL's path prefix, such as /prometheus"
    """What to advise after a 401 or 403, and after a 404."""

    url: str
    """The server's address, with any path prefix such as `/prometheus`. It may also have `user:password@` and a
    query."""
    auth_header: str | None = None
    """The whole value of the `Authorization` header, such as `ApiKey …`. It overrides `token` and `username`."""
    token: str | None = None
    """The API token, which most packs send as a bearer token."""
    username: str | None = None
    """The user name for HTTP Basic authentication."""
    password: str | None = None
    """The password that goes with `username`."""
    token_file: Path | None = None
    """A file that holds a bearer token. It is read for each request, so the token can be rotated."""
    headers: dict[str, str] = Field(default_factory=dict)
    """More HTTP headers to send with each request, by name."""
    cookie: str | None = None
    """The value of the `Cookie` header, as for a server behind a sign-in proxy."""
    tenant: str | None = None
    """The tenant of a server such as Mimir or Loki, sent as the `X-Scope-OrgID` header."""
    ca_file: Path | None = None
    """A PEM file of the certificate authorities to trust, in place of the system's."""
    cert_file: Path | None = None
    """A PEM client certificate, for mutual TLS."""
    key_file: Path | None = None
    """The private key of `cert_file`, if it is not in that file."""
    insecure_skip_verify: bool = False
    """Whether to accept the server's TLS certificate without checking it."""
    sigv4: SigV4 | None = None
    """Signs each request with AWS Signature Version 4, using AWS's usual credentials. It needs the `aws` extra."""
    timeout: Duration = Field(20.0, gt=0)
    """How long one request may take in all, from connecting to the end of the reply."""
    max_bytes: int = Field(64 * 2**20, gt=0)
    """The largest reply to accept, in bytes. A larger one fails the request."""

    @field_validator("url")
    @classmethod
    def _usable(cls, url: str) -> str:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"\s", url):
            raise ValueError("must be an address like http://host:9090")
        return parts._replace(path=parts.path.rstrip("/"), fragment="").geturl()

    @property
    def address(self) -> str:
        """The URL without its credentials or query, fit to show."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

    @property
    def secrets(self) -> list[str]:
        named = [value for name, value in self.headers.items() if _SECRET_HEADER.search(name)]
        password = unquote(urlsplit(self.url).password or "")
        values = [self.auth_header, self.token, self.cookie, self.password, password, *named]
        return [value.split()[-1] for value in values if value and value.strip()]


@frozen
class Reply:
    """The status, body and headers of an HTTP response."""

    status: int
    body: Any
    headers: Mapping[str, str] = field(default_factory=dict)
    """By name in lower case."""

    @property
    def limited(self) -> bool:
        """Whether this is a refusal for asking too often, which some servers give as 403."""
        spent = "retry-after" in self.headers or self.headers.get("x-ratelimit-remaining") == "0"
        return self.status == 429 or (self.status == 403 and spent)

    @property
    def wait(self) -> float | None:
        """The pause in seconds that the server asks for."""
        reset = self.headers.get("x-ratelimit-reset") if self.limited else None
        return retry_after(self.headers.get("retry-after") or reset)


class HttpClient:
    """A client for one HTTP API, with credentials, TLS, a cap on bytes, and errors that say what to do.

    `fields` go in the query string or, in a POST with no `body`, as a form. A `body` that is not bytes is sent as JSON.
    A request that is rate-limited is sent again while the pauses add up to no more than `max_wait` seconds.
    """

    compacted: Callable[[dict[str, Any]], Any] | None = None
    """Replaces each JSON object as soon as it is parsed, so that a large reply is never whole in memory as lists."""

    def __init__(self, name: str, connection: Connection, *, max_wait: float = 5.0) -> None:
        self._name, self._connection, self._max_wait = name, connection, max_wait
        self._where = f"{name} at {connection.address}"
        self._headers = _headers(connection)
        self._tls = _tls(connection)
        self._signer = connection.sigv4 and _Signer(connection.sigv4)
        self._client: httpx2.AsyncClient | None = None
        self._sent = ""  # the latest credential, which an error page may echo

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None

    def session(self) -> httpx2.AsyncClient:
        """Return a new client with these credentials, for a library that makes its own requests.

        The caller closes it.
        """

        async def rotate(request: httpx2.Request) -> None:
            request.headers.update(self._rotating_token())

        return httpx2.AsyncClient(
            verify=self._tls, headers=self._headers, timeout=None, event_hooks={"request": [rotate]}
        )

    async def call(
        self, method: str, path: str, fields: Fields = (), *, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Send a request, and return a successful reply with a JSON body or none.

        Anything else raises `StatusError`.
        """
        reply = await self.send(method, path, fields, body=body, headers=headers)
        if not 200 <= reply.status < 300:
            raise self.refusal(reply)
        return self.parsed(reply)

    async def json(
        self, method: str, path: str, fields: Fields = (), *, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Send a request, and return its JSON reply with any status but 401, 403 and 429, which raise."""
        reply = await self.send(method, path, fields, body=body, headers=headers)
        if reply.status in (401, 403, 429):
            raise self.refusal(reply)
        return self.parsed(reply)

    async def send(
        self, method: str, path: str, fields: Fields = (), *, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """Send a request, and return whatever the server answers, with its body as bytes."""
        max_wait = min(self._max_wait, self._connection.timeout / 2)
        exchange = partial(self._exchange, method, path, fields, body, headers or {})
        try:
            async with asyncio.timeout(self._connection.timeout):
                return await _BACKOFF.retry(
                    exchange, self.limited, lambda reply: reply.wait, retries=2 if max_wait else 0, budget=max_wait
                )
        except TimeoutError:
            limit = span(self._connection.timeout)
            hint = "ask for less, or raise 'timeout'"
            raise BackendError(f"{self._where} did not answer within {limit}; {hint}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise BackendError(f"cannot reach {self._where}: {_why(error)}") from None

    def limited(self, reply: Reply) -> bool:
        """Return whether a reply is a rate limit. Override it for a server that has its own way of saying so."""
        return reply.limited

    def refusal(self, reply: Reply) -> StatusError:
        """Return the error to raise for an unwanted reply from `send`."""
        return StatusError(reply.status, f"{self._where} answered {self._explain(reply)}", reply.wait)

    def parsed(self, reply: Reply) -> Reply:
        """Return a reply from `send`, with its body read as JSON."""
        if reply.status in (201, 202, 204) and not reply.body:
            return replace(reply, body=None)
        try:
            return replace(reply, body=json.loads(reply.body, object_hook=self.compacted))
        except (ValueError, RecursionError):
            raise self.refusal(reply) from None

    async def _exchange(self, method: str, path: str, fields: Fields, body: Any, extra: Mapping[str, str]) -> Reply:
        self._client = self._client or httpx2.AsyncClient(verify=self._tls, timeout=None)
        base = urlsplit(self._connection.url)
        pairs = list(fields.items()) if isinstance(fields, Mapping) else fields
        query = urlencode(pairs, errors="replace").replace("+", "%20")  # SigV4 signs a space as %20
        headers = self._headers | self._rotating_token()
        if body is None and method == "POST":
            headers["Content-Type"], body, query = "application/x-www-form-urlencoded", query.encode(), ""
        elif body is not None and not isinstance(body, bytes):
            headers["Content-Type"], body = "application/json", json.dumps(body).encode()
        headers |= extra
        url = base._replace(path=base.path + path, query="&".join(filter(None, [base.query, query]))).geturl()
        if self._signer:
            headers = await asyncio.to_thread(self._signer.signed, method, url, headers, body or b"")
        async with self._client.stream(method, url, headers=headers, content=body or None) as response:
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > self._connection.max_bytes:
                    limit = quantity(self._connection.max_bytes, Unit.BYTES)
                    raise BackendError(f"{self._name}'s reply passed {limit}; ask for less, or raise 'max_bytes'")
        self._sent = response.request.headers.get("Authorization", "").rpartition(" ")[2]
        return Reply(response.status_code, bytes(content), dict(response.headers))

    def _rotating_token(self) -> dict[str, str]:
        """Return the header for `token_file`.

        It is read for each request, because a mounted token is replaced in place.
        """
        if not (path := self._connection.token_file):
            return {}
        try:
            token = path.expanduser().read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise BackendError(f"cannot read token_file {path}: {error.strerror}") from None
        if not token or not _HEADER_VALUE.fullmatch(token):
            raise BackendError(f"token_file {path} must hold one token on one line")
        return {"Authorization": f"Bearer {token}"}

    def _explain(self, reply: Reply) -> str:
        status, text = reply.status, body_text(reply.body[:_READ_OF_ERROR], reply.headers)
        page = text.lstrip().startswith("<")
        for secret in filter(None, (*self._connection.secrets, self._sent)):
            text = text.replace(secret, "…")
        text = without_tags(text) if page else single_line(text)
        if self.limited(reply):
            hint = "it is limiting requests" + (f", for the next {span(reply.wait)}" if reply.wait else "")
        elif status in (401, 403):
            hint = self._connection.credentials_cure
        elif 300 <= status < 400:
            hint = "it redirects, so use the final URL, or add the credentials that a sign-in proxy wants"
        elif status == 404:
            hint = self._connection.path_cure
        elif page or status < 300 or not text:
            hint = "that is not the JSON of its API; a proxy may be in the way"
        else:
            hint = "the fault is the server's" if status >= 500 else "correct the request"
        excerpt = whole_words(text, 160 if page else 400)
        return f"{status}{f' ({excerpt})' if excerpt else ''}; {hint}"


def segment(text: str) -> str:
    """Quote a caller's text as one segment of a URL's path."""
    if text.strip(".") == "":
        raise InputError(f"{text!r} is not a name")
    return quote(text, safe="", errors="replace")


def _headers(connection: Connection) -> dict[str, str]:
    authorization = connection.auth_header or (connection.token and f"Bearer {connection.token.strip()}")
    if connection.username and not authorization:
        authorization = "Basic " + b64encode(f"{connection.username}:{connection.password or ''}".encode()).decode()
    named = {
        "Authorization": authorization and re.sub(r"(?i)^authorization:\s*", "", authorization),
        "Cookie": connection.cookie,
        "X-Scope-OrgID": connection.tenant,
    }
    headers = {name: value.strip() for name, value in (named | connection.headers).items() if value}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or not _HEADER_VALUE.fullmatch(value):
            raise InputError(f"header {name!r} has a character that HTTP does not allow, such as a line break")
    return {"User-Agent": "rootcall", "Accept": "application/json"} | headers


def _tls(connection: Connection) -> ssl.SSLContext:
    if connection.key_file and not connection.cert_file:
        raise InputError("key_file needs cert_file")
    # Loading the system's certificates takes tens of milliseconds, which plain HTTP need not pay.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file = connection.ca_file
    try:
        if file:
            context.load_verify_locations(file.expanduser())
        elif connection.url.startswith("https"):
            context.load_default_certs()
        if file := connection.cert_file:
            context.load_cert_chain(file.expanduser(), connection.key_file and connection.key_file.expanduser())
    except ssl.SSLError:
        raise InputError(f"cannot use {file}: it is not a PEM certificate, or its key does not match") from None
    except OSError as error:
        raise InputError(f"cannot use {file}: {error.strerror}") from None
    if connection.insecure_skip_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class _Signer:
    """Finds AWS's credentials once, since that can take requests of its own; botocore renews them."""

    def __init__(self, settings: SigV4) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._credentials: Any = None

    def signed(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
        try:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.exceptions import BotoCoreError, ClientError
            from botocore.session import Session
        except ImportError:
            raise BackendError("signing for AWS needs botocore; install rootcall with the 'aws' extra") from None
        request = AWSRequest(method=method, url=url, headers=dict(headers), data=body)
        try:
            with self._lock:
                self._credentials = self._credentials or Session(profile=self._settings.profile).get_credentials()
            frozen = self._credentials and self._credentials.get_frozen_credentials()
            SigV4Auth(frozen, self._settings.service, self._settings.region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise BackendError(f"cannot sign the request: {error}") from None
        return dict(request.headers)


def _why(error: BaseException) -> str:
    if problem := tls_problem(error, "give its CA with ca_file (--ca-file)"):
        return problem
    text = whole_story(error)
    for sign, words in (
        ("certificate required", "it wants a client certificate; give cert_file and key_file"),
        ("name or service|name resolution|nodename nor", "the name does not resolve; check the URL"),
        ("refused|connection attempts failed", "connection refused; check the URL and that the server is running"),
    ):
        if re.search(sign, text):
            return words
    return str(error) or "the connection was closed"
