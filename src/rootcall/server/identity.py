"""Authenticates a request by its token, its session cookie, or the headers of a trusted proxy."""

import asyncio
import base64
import binascii
import hashlib
import hmac
import os
import secrets
import time
from dataclasses import astuple
from ipaddress import IPv6Address, ip_address

from itsdangerous import BadData, URLSafeSerializer
from starlette.requests import Request

from rootcall.app.server_settings import Grant, Proxy
from rootcall.app.service import Service
from rootcall.core.access import AccessRole, Caller, RefusedError
from rootcall.core.errors import RootcallError
from rootcall.core.frozen import frozen
from rootcall.core.times import HOUR
from rootcall.store.database import promptly
from rootcall.store.sign_outs import SignOuts
from rootcall.store.tokens import Tokens, hash_of

COOKIE = "rootcall_session"
SESSION_SECONDS = int(7 * 24 * HOUR)
CSRF_HEADER = "X-CSRF-Token"


class UnknownCallerError(RootcallError):
    pass


@frozen
class Identity:
    caller: Caller
    csrf: str | None = None
    """Set if the browser sends the credential automatically. A request that changes anything must then carry it."""

    def check_csrf(self, given: str | None) -> None:
        if self.csrf and not hmac.compare_digest(self.csrf.encode(), (given or "").encode()):
            raise RefusedError(f"a change from a browser needs the page's {CSRF_HEADER}; reload the page")


@frozen
class _Session:
    """The contents of a session cookie whose signature is valid."""

    masked: str
    id: str
    expires: int


class Identities:
    def __init__(self, service: Service) -> None:
        settings = service.settings
        self._proxy, self._stored = settings.proxy, Tokens(service.store.database)
        self._sign_outs = SignOuts(service.store.database)
        self._key = service.store.secret("sessions")
        # The timed serializer would refuse a cookie from a server whose clock is a little ahead.
        self._cookies = URLSafeSerializer(self._key, salt=COOKIE, signer_kwargs={"digest_method": hashlib.sha256})
        self._fixed = {hash_of(entry.token): entry.to(name) for name, entry in settings.tokens.items()}
        if token := os.environ.get("ROOTCALL_TOKEN", "").strip():
            self._fixed[hash_of(token)] = Caller(name="admin", role=AccessRole.ADMIN)

    def first_token(self) -> str | None:
        """Create and return an admin's token, if there is no other way to sign in."""
        if self._fixed or self._proxy or self._stored.holders():
            return None
        try:
            return self._stored.create(Caller(name="admin", role=AccessRole.ADMIN), "rootcall")
        except RootcallError:
            return None  # another process made it just now, and prints it

    async def of(self, request: Request, *, lenient: bool = False) -> Identity:
        """Authenticate a request. `lenient` also accepts a token as HTTP Basic or X-API-Key, as some senders need."""
        for token in _tokens_in(request, lenient=lenient):
            if caller := await self._holder(hash_of(token)):
                return Identity(caller)
        if self._proxy and (caller := _proxy_caller(self._proxy, request)):
            return Identity(caller, self._sign("csrf", caller.name))
        session = await self._session(request)
        if session and (caller := await self._holder(self._toggle_mask(session.masked))):
            return Identity(caller, self._sign("csrf", session.id))
        if "authorization" in request.headers:
            raise UnknownCallerError("that token is not known; `rootcall token list` shows those that are")
        raise UnknownCallerError("this needs a token, sent as 'Authorization: Bearer TOKEN'")

    async def sign_in(self, token: str) -> tuple[Caller, str]:
        """Return the token's holder and a session cookie, which is valid until expiry, sign-out or revocation."""
        if (caller := await self._holder(hash_of(token))) is None:
            raise UnknownCallerError("That token is not known.")
        session = _Session(self._toggle_mask(hash_of(token)), secrets.token_hex(16), int(time.time()) + SESSION_SECONDS)
        return caller, self._cookies.dumps(astuple(session))

    async def sign_out(self, request: Request, caller: Caller) -> None:
        """End the request's session in the store, so that no copy of its cookie works on any server."""
        if session := await self._session(request):
            await asyncio.to_thread(self._sign_outs.add, hash_of(session.id), session.expires, caller.name)

    async def _session(self, request: Request) -> _Session | None:
        try:
            session = _Session(*self._cookies.loads(request.cookies.get(COOKIE, "")))
        except BadData:
            return None
        if session.expires <= time.time():
            return None
        async with promptly():
            return None if await asyncio.to_thread(self._sign_outs.has, hash_of(session.id)) else session

    async def _holder(self, hashed: str) -> Caller | None:
        if caller := self._fixed.get(hashed):
            return caller
        async with promptly():
            return await asyncio.to_thread(self._stored.holder, hashed)

    def _sign(self, *parts: str) -> str:
        return hmac.new(self._key, ascii(parts).encode(), "sha256").hexdigest()

    def _toggle_mask(self, hashed: str) -> str:
        """Mask a token's hash, or unmask it. A plain hash in a cookie would let a weak token be guessed."""
        return f"{int(hashed, 16) ^ int(self._sign('mask'), 16):064x}"


def _tokens_in(request: Request, *, lenient: bool) -> list[str]:
    scheme, _, value = request.headers.get("authorization", "").strip().partition(" ")
    found = [value] if scheme.lower() == "bearer" else []
    if lenient:
        found.append(request.headers.get("x-api-key", ""))
        try:
            found += base64.b64decode(value).decode().split(":", 1) if scheme.lower() == "basic" else []
        except (binascii.Error, ValueError):
            return []
    return [token for token in found if token.strip()]


def _proxy_caller(proxy: Proxy, request: Request) -> Caller | None:
    name = request.headers.get(proxy.user_header, "").strip()
    try:
        peer = ip_address(request.client.host if request.client else "")
    except ValueError:
        return None
    peer = (peer.ipv4_mapped if isinstance(peer, IPv6Address) else None) or peer
    if not name or not any(peer in network for network in proxy.trusted):
        return None
    groups = tuple(filter(None, map(str.strip, request.headers.get(proxy.groups_header, "").split(","))))
    grant = (
        proxy.users.get(name)
        or _widest([proxy.groups[group] for group in groups if group in proxy.groups])
        or proxy.others
    )
    if grant is None:
        raise RefusedError(f"{name} has no role here; give one under server.proxy")
    return grant.to(name, groups)


def _widest(grants: list[Grant]) -> Grant | None:
    """Return the highest role, with the namespaces for which that role was granted."""
    if not grants:
        return None
    role = max((grant.role for grant in grants), key=list(AccessRole).index)
    scopes = [grant.namespaces for grant in grants if grant.role is role]
    named = tuple(dict.fromkeys(name for scope in scopes for name in scope or ()))
    return Grant(role=role, namespaces=None if None in scopes else named)
