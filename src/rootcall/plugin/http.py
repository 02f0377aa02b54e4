"""How packs reach an HTTP API: credentials, TLS, a cap on bytes, and errors that say what to do."""

import asyncio
import json
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import httpx2
from pydantic import Field, field_validator

from rootcall.core.errors import BackendError, InputError
from rootcall.core.times import Duration, span
from rootcall.core.units import Unit, quantity
from rootcall.core.values import Strict

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|session", re.IGNORECASE)


class SigV4(Strict):
    region: str
    service: str = "aps"
    profile: str | None = None


class Connection(Strict):
    """The settings that every HTTP pack shares."""

    url: str
    auth_header: str | None = None
    token: str | None = None
    token_file: Path | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    cookie: str | None = None
    tenant: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    insecure_skip_verify: bool = False
    sigv4: SigV4 | None = None
    timeout: Duration = Field(20.0, gt=0)
    max_bytes: int = Field(64 * 2**20, gt=0)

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
        values = [self.auth_header, self.token, self.cookie, password, *named]
        return [value.split()[-1] for value in values if value and value.strip()]


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any


class HttpClient:
    def __init__(self, name: str, connection: Connection) -> None:
        self._name, self._connection = name, connection
        self._headers = _headers(connection)
        self._tls = _tls(connection)
        self._client: httpx2.AsyncClient | None = None

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None

    async def json(self, method: str, path: str, fields: Sequence[tuple[str, str]] = ()) -> Reply:
        """Sends `fields` as a query string or, in a POST, as a form. Any status with a JSON body is a reply."""
        where = f"{self._name} at {self._connection.address}"
        try:
            async with asyncio.timeout(self._connection.timeout):
                response, body = await self._exchange(method, path, fields)
        except TimeoutError:
            limit = span(self._connection.timeout)
            raise BackendError(f"{where} did not answer within {limit}; ask for less, or raise 'timeout'") from None
        except httpx2.HTTPError as error:
            raise BackendError(f"cannot reach {where}: {_why(error)}") from None
        if response.status_code not in (401, 403):
            try:
                return Reply(response.status_code, json.loads(body))
            except (ValueError, RecursionError):
                pass
        raise StatusError(response.status_code, f"{where} answered {self._explain(response, body)}")

    async def _exchange(
        self, method: str, path: str, fields: Sequence[tuple[str, str]]
    ) -> tuple[httpx2.Response, bytearray]:
        self._client = self._client or httpx2.AsyncClient(verify=self._tls, timeout=None)
        base = urlsplit(self._connection.url)
        form = urlencode(fields, errors="replace").replace("+", "%20")  # SigV4 signs a space as %20
        headers = self._headers | self._rotating_token()
        if method == "POST":
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        query = "&".join(filter(None, [base.query, form if method != "POST" else ""]))
        url = base._replace(path=base.path + path, query=query).geturl()
        content = form.encode() if method == "POST" else b""
        if self._connection.sigv4:
            headers = await asyncio.to_thread(_signed, self._connection.sigv4, method, url, headers, content)
        async with self._client.stream(method, url, headers=headers, content=content or None) as response:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > self._connection.max_bytes:
                    limit = quantity(self._connection.max_bytes, Unit.BYTES)
                    raise BackendError(f"{self._name}'s reply passed {limit}; ask for less, or raise 'max_bytes'")
        return response, body

    def _rotating_token(self) -> dict[str, str]:
        """Read for each request, because a mounted token is replaced in place."""
        if not (path := self._connection.token_file):
            return {}
        try:
            token = path.expanduser().read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise BackendError(f"cannot read token_file {path}: {error.strerror}") from None
        if not token or not _HEADER_VALUE.fullmatch(token):
            raise BackendError(f"token_file {path} must hold one token on one line")
        return {"Authorization": f"Bearer {token}"}

    def _explain(self, response: httpx2.Response, body: bytearray) -> str:
        status = response.status_code
        text = " ".join(re.sub(r"<[^>]*>", " ", body[:4000].decode(errors="replace")).split())
        for secret in (*self._connection.secrets, response.request.headers.get("Authorization", " ").split(" ")[-1]):
            text = text.replace(secret, "…") if secret else text
        if status in (401, 403):
            cure = "check the credentials and, if the server has tenants, 'tenant' (the X-Scope-OrgID header)"
        elif status == 404:
            cure = "check the URL's path prefix, such as /prometheus"
        elif response.is_redirect:
            cure = "it redirects, so use the final URL, or add the credentials that a sign-in proxy wants"
        elif status == 429:
            cure = "it is limiting requests"
        else:
            cure = "that is not the JSON of its API; a proxy may be in the way"
        # Whole words only: half of a secret would no longer look like one to the redactor.
        excerpt = text if len(text) <= 160 else text[:160].rpartition(" ")[0]
        return f"{status}{f' ({excerpt})' if excerpt else ''}; {cure}"


class StatusError(BackendError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def _headers(connection: Connection) -> dict[str, str]:
    authorization = connection.auth_header or (connection.token and f"Bearer {connection.token.strip()}")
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


def _signed(settings: SigV4, method: str, url: str, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    try:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise BackendError("sigv4 needs botocore; install rootcall with the 'aws' extra") from None
    request = AWSRequest(method=method, url=url, headers=dict(headers), data=body)
    try:
        SigV4Auth(Session(profile=settings.profile).get_credentials(), settings.service, settings.region).add_auth(
            request
        )
    except BotoCoreError as error:
        raise BackendError(f"cannot sign the request: {error}") from None
    return dict(request.headers)


def _why(error: BaseException) -> str:
    chain = [error]
    while cause := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(cause)
    text = " ".join(str(link) for link in chain).lower()
    for sign, words in (
        ("certificate verify failed", "its certificate is not trusted; give its CA with ca_file (--ca-file)"),
        ("certificate required", "it wants a client certificate; give cert_file and key_file"),
        ("wrong version number", "it does not speak TLS; try http://"),
        ("name or service|name resolution|nodename nor", "the name does not resolve; check the URL"),
        ("refused|connection attempts failed", "connection refused; check the URL and that the server is running"),
    ):
        if re.search(sign, text):
            return words
    return str(error) or "the connection was closed"
