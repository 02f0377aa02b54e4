"""A live cluster, over its REST API. Nothing here can write to it, except to run a command in a container."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from httpx2.websockets import HTTPXWSException, WebSocketUpgradeError

from rootcall.packs.kubernetes.credentials import Credential, Credentials, tls_context
from rootcall.packs.kubernetes.kinds import ADD_ONS, BUILT_IN, ApiKind, find_kind, unknown_kind
from rootcall.packs.kubernetes.kubeconfig import Access
from rootcall.packs.kubernetes.objects import Fields, Raw, Resource
from rootcall.packs.kubernetes.source import AbsentError, ForbiddenError, LogRequest, log_lines
from rootcall.packs.kubernetes.trimming import trimmed
from rootcall.plugin import BackendError, InputError, LogLine, Unit
from rootcall.sdk.retry import Backoff, retry_after
from rootcall.sdk.text import quantity, single_line
from rootcall.sdk.times import iso, span
from rootcall.sdk.tls import tls_problem

PAGE = 500  # objects, as kubectl asks for
MAX_OBJECTS = 200_000  # of one kind; Kubernetes itself supports 150,000 pods
MAX_REPLY_BYTES = 64 * 2**20
MAX_OUTPUT_BYTES = 2**20  # of a command
LOG_SECONDS = 6.0  # the API server waits half a minute for a kubelet that is gone
BACKOFF = Backoff(first=1.0, longest=2.0)
CONNECTIONS = 8
# A table without its objects has each Secret's name and type. Even the metadata can hold the values.
_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
_STDOUT, _STDERR, _OUTCOME = 1, 2, 3
_NO_EXEC = "the credentials need both get and create on pods/exec"  # a WebSocket is opened with GET


class _ExpiredError(BackendError):
    """A continue token is too old."""


@dataclass(frozen=True)
class _Reply:
    response: httpx2.Response
    body: bytearray
    credential: Credential


class Api:
    recorded = False
    logs_given = False
    log_count = 0

    def __init__(self, name: str | None, access: Access, namespaces: Sequence[str], timeout: float) -> None:
        self.name, self.namespaces = name, namespaces
        self.home: str | None = access.namespace or "default"
        self._access, self._timeout = access, timeout
        self._where = f"the cluster at {urlsplit(access.server).netloc.rpartition('@')[2]}"
        self._credentials = Credentials(access)
        self._contexts = {access.certificate: tls_context(access, access.certificate, access.key)}
        self._clients: dict[str, httpx2.AsyncClient] = {}
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self._served: list[ApiKind] = []

    def now(self) -> float:
        return time.time()

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def version(self) -> str:
        async with self._within(self._timeout):
            return f"Kubernetes {(await self._json('/version')).text('gitVersion')}"

    async def kind(self, text: str) -> ApiKind:
        if found := find_kind(text, [*BUILT_IN.values(), *self._served]):
            return found
        async with self._within(self._timeout):
            lists = await asyncio.gather(*map(self._kinds_of, ["v1", *await self._groups()]))
        self._served = [kind for kinds in lists for kind in kinds]
        if found := find_kind(text, self._served):
            return found
        raise unknown_kind(text, self._served, self._where)

    async def add_ons(self) -> list[ApiKind]:
        async with self._within(self._timeout):
            preferred = {api.partition("/")[0]: api for api in await self._groups()}
        return [replace(kind, api=preferred[kind.group]) for kind in ADD_ONS.values() if kind.group in preferred]

    async def _groups(self) -> list[str]:
        return [group.text("preferredVersion.groupVersion") for group in (await self._json("/apis")).each("groups")]

    async def _kinds_of(self, api: str) -> list[ApiKind]:
        try:
            resources = (await self._json(root_of(api))).each("resources")
        except BackendError:  # an extension that is down must not hide every other kind
            return []
        return [
            ApiKind(
                resource.text("kind"),
                api,
                resource.text("name"),
                bool(resource.get("namespaced")),
                (*resource.texts("shortNames"),),
            )
            for resource in resources
            if "list" in resource.texts("verbs") and "/" not in resource.text("name")
        ]

    async def objects(
        self, kind: ApiKind, namespace: str, labels: str = "", fields: str = "", keep: Callable[[Raw], Raw] = dict
    ) -> list[Raw]:
        return await self._list(kind, namespace, labels, fields, lambda raw: keep(trimmed(raw)))

    async def whole(self, kind: ApiKind, namespace: str, fields: str) -> list[Raw]:
        """List objects untrimmed. An action needs this, since it must not write back an object with parts missing."""
        return await self._list(kind, namespace, "", fields, dict)

    async def _list(
        self, kind: ApiKind, namespace: str, labels: str, fields: str, keep: Callable[[Raw], Raw]
    ) -> list[Raw]:
        async with self._within(self._timeout):
            try:
                return await self._pages(kind, namespace, labels, fields, keep)
            except _ExpiredError:
                return await self._pages(kind, namespace, labels, fields, keep)

    async def _pages(
        self, kind: ApiKind, namespace: str, labels: str, fields: str, keep: Callable[[Raw], Raw]
    ) -> list[Raw]:
        inside = f"/namespaces/{quote(namespace, safe='')}" if namespace and kind.namespaced else ""
        secret = kind.plural == "secrets" and not kind.group
        query = {
            "limit": str(PAGE),
            "labelSelector": labels,
            "fieldSelector": fields,
            "includeObject": "None" if secret else "",
        }
        found: list[Raw] = []
        while len(found) <= MAX_OBJECTS:
            page = await self._json(f"{root_of(kind.api)}{inside}/{kind.plural}", query, _TABLE if secret else None)
            items = [_secret(row, namespace) for row in page.each("rows")] or [item.raw for item in page.each("items")]
            if not all(isinstance(item.get("metadata"), dict) for item in items):
                raise BackendError(f"{self._where} listed {kind.plural} that are not Kubernetes objects")
            found += (keep({"apiVersion": kind.api, "kind": kind.name} | item) for item in items)
            if not (token := page.text("metadata.continue")):
                return found
            query["continue"] = token
        raise BackendError(f"{self._where} has over {MAX_OBJECTS:,} {kind.plural}; name a namespace")

    async def logs(self, request: LogRequest) -> list[LogLine]:
        query = {
            "container": request.container,
            "timestamps": "true",
            "tailLines": str(request.lines),
            "previous": "true" if request.previous else "",
            "sinceTime": iso(request.since) if request.since else "",
        }
        try:
            async with self._within(min(self._timeout, LOG_SECONDS)):
                body = await self._get(f"{_path(request.pod)}/log", query, "*/*")
        except InputError:  # a 400: the container has not started, or has no earlier run
            return []
        text = body.decode(errors="replace")
        return [] if text.startswith("unable to retrieve container logs") else log_lines(text, request.label)

    async def run(self, pod: Resource, container: str, argv: Sequence[str], seconds: float) -> dict[str, Any]:
        """Run `argv` as it is, with no shell, no input and no terminal."""
        query = [
            ("container", container),
            ("stdout", "true"),
            ("stderr", "true"),
            *(("command", word) for word in argv),
        ]
        streams = {channel: bytearray() for channel in (_STDOUT, _STDERR, _OUTCOME)}
        async with self._within(self._timeout + seconds):
            credential = await self._credentials.current()
            opened = self._client(credential).websocket(
                f"{self._access.server}{_path(pod)}/exec",
                params=tuple(query),
                headers=self._headers(credential, "*/*"),
                subprotocols=["v5.channel.k8s.io", "v4.channel.k8s.io"],
                extensions=self._extensions,
            )
            try:
                async with opened as socket:
                    ended = await _collect(socket, streams, seconds)
            except WebSocketUpgradeError as error:
                status = error.response.status_code
                why = _NO_EXEC if status == 403 else "is the container running?"
                raise BackendError(f"{self._where} answered {status} to exec; {why}") from None
        if isinstance(ended, BackendError):
            raise ended
        output = {"stdout": streams[_STDOUT], "stderr": streams[_STDERR]}
        return {"ended": ended} | {name: data.decode(errors="replace") for name, data in output.items()}

    @asynccontextmanager
    async def _within(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise BackendError(f"{self._where} did not answer within {span(seconds)}") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            why = tls_problem(error, "check the kubeconfig's certificate-authority") or str(error).lower()
            raise BackendError(f"cannot reach {self._where}: {why or 'the connection was closed'}") from None

    async def _json(self, path: str, query: dict[str, str] | None = None, accept: str | None = None) -> Fields:
        try:
            return Fields(json.loads(await self._get(path, query or {}, accept or "application/json")))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            raise BackendError(f"{self._where} did not answer with JSON; a proxy may be in the way") from None

    async def _get(self, path: str, query: dict[str, str], accept: str) -> bytearray:
        async with self._slots:
            reply = await self._request("GET", path, query, accept)
        if not reply.response.is_success:
            raise self._failure(reply)
        return reply.body

    async def _request(
        self, method: str, path: str, query: dict[str, str], accept: str, content: str | None = None
    ) -> _Reply:
        """Send a request. Retry once after a 401, with a new credential, and retry a read once after a 429."""

        def transient(reply: _Reply) -> bool:
            status = reply.response.status_code
            return self._credentials.refused(reply.credential) if status == 401 else (status, method) == (429, "GET")

        def asked(reply: _Reply) -> float | None:
            return 0 if reply.response.status_code == 401 else retry_after(reply.response.headers.get("Retry-After"))

        exchange = partial(self._exchange, method, path, query, accept, content)
        return await BACKOFF.retry(exchange, transient, asked, retries=1)

    async def _exchange(
        self, method: str, path: str, query: dict[str, str], accept: str, content: str | None
    ) -> _Reply:
        credential, body = await self._credentials.current(), bytearray()
        kind = "application/json-patch+json" if method == "PATCH" else "application/json"
        async with self._client(credential).stream(
            method,
            self._access.server + path,
            params={name: value for name, value in query.items() if value},
            headers=self._headers(credential, accept) + ([("Content-Type", kind)] if content else []),
            content=content,
            extensions=self._extensions,
        ) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise BackendError(f"a reply of {self._where} passed {quantity(MAX_REPLY_BYTES, Unit.BYTES)}")
        return _Reply(response, body, credential)

    def _failure(self, reply: _Reply) -> Exception:
        status, credential = reply.response.status_code, reply.credential
        if status == 401:
            return BackendError(f"{self._where} answered 401: it does not accept the credentials; have they expired?")
        try:
            message = Fields(json.loads(reply.body)).text("message")
        except (ValueError, RecursionError):
            message = ""
        message = single_line(message.replace(credential.token, "…") if credential.token else message)
        error = {400: InputError, 403: ForbiddenError, 404: AbsentError, 410: _ExpiredError}.get(status, BackendError)
        return error(f"{self._where} answered {status}" + (f": {message}" if message else ""))

    def _client(self, credential: Credential) -> httpx2.AsyncClient:
        """Return the HTTP client for a credential.

        Each client certificate has its own, since a plugin may issue a new one.
        """
        pem = credential.certificate
        if pem not in self._clients:
            context = self._contexts.get(pem) or tls_context(self._access, pem, credential.key)
            self._clients[pem] = httpx2.AsyncClient(verify=context, proxy=self._access.proxy or None, timeout=None)
        return self._clients[pem]

    def _headers(self, credential: Credential, accept: str) -> list[tuple[str, str]]:
        scheme, secret = ("Bearer", credential.token) if credential.token else ("Basic", self._access.basic)
        signed = [("Authorization", f"{scheme} {secret}")] if secret else []
        return [("Accept", accept), ("User-Agent", "rootcall"), *signed, *self._access.headers]

    @property
    def _extensions(self) -> dict[str, str]:
        return {"sni_hostname": self._access.server_name} if self._access.server_name else {}


async def _collect(socket: Any, streams: dict[int, bytearray], seconds: float) -> str | BackendError:
    """Fill `streams` from the socket, and return how the command ended, or an error if it never started."""
    try:
        async with asyncio.timeout(seconds):
            while not streams[_OUTCOME]:
                if frame := await socket.receive_bytes():
                    streams.get(frame[0], bytearray()).extend(frame[1:])
                if sum(map(len, streams.values())) > MAX_OUTPUT_BYTES:
                    return f"rootcall stopped reading after {quantity(MAX_OUTPUT_BYTES, Unit.BYTES)} of output"
        outcome = Fields(json.loads(streams[_OUTCOME]))
    except TimeoutError:
        return f"it was still running after {span(seconds)}, so rootcall stopped waiting"
    except (HTTPXWSException, ValueError):
        return "the connection closed before it ended"
    codes = [cause.text("message") for cause in outcome.each("details.causes") if cause.text("reason") == "ExitCode"]
    if codes or outcome.text("status") == "Success":
        return f"exit code {codes[0] if codes else 0}"
    return BackendError(f"the command could not be run: {outcome.text('message')}")


def root_of(api: str) -> str:
    return f"/apis/{api}" if "/" in api else f"/api/{api}"


def _path(pod: Resource) -> str:
    return f"/api/v1/namespaces/{quote(pod.namespace, safe='')}/pods/{quote(pod.name, safe='')}"


def _secret(row: Fields, namespace: str) -> Raw:
    name, kind, *_ = *row.texts("cells"), "", ""
    return {"metadata": {"name": name, "namespace": namespace}, "type": kind}
