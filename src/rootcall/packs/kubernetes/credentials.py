"""Signing in: tokens that rotate, exec plugins that expire, and TLS."""

import asyncio
import base64
import json
import os
import ssl
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rootcall.packs.kubernetes.kubeconfig import Access
from rootcall.packs.kubernetes.objects import Fields
from rootcall.plugin import BackendError, InputError
from rootcall.sdk.text import last_lines

EARLY_SECONDS = 10  # a credential this close to its expiry could lapse on the way


@dataclass(frozen=True, repr=False)
class Credential:
    token: str = ""
    certificate: str = ""
    key: str = ""
    expires: float | None = None


class Credentials:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._issued: Credential | None = _of_id_token(access, access.token) if access.id_token else None
        self._lock = asyncio.Lock()

    async def current(self) -> Credential:
        access = self._access
        if access.id_token:
            return await self._of_oidc(access.id_token)
        if access.token_file or access.token or not access.plugin:
            return Credential(_sendable(self._token()), access.certificate, access.key)
        async with self._lock:
            issued = self._issued
            if issued is None or _has_lapsed(issued):
                issued = self._issued = await _run_plugin(access)
            return issued

    def refused(self, credential: Credential) -> bool:
        """Forget a credential that got a 401, and return whether a new one can be obtained."""
        if self._issued is credential:
            self._issued = None
        return bool(self._access.plugin or self._access.token_file or self._access.id_token)

    async def _of_oidc(self, read_again: Callable[[], str]) -> Credential:
        """Return the OIDC id-token, read again from the kubeconfig if it has expired.

        The refresh token is never used: many issuers replace it on use, which would sign its owner's kubectl out.
        """
        if (issued := self._issued) is None or _has_lapsed(issued):
            try:
                issued = self._issued = _of_id_token(self._access, await asyncio.to_thread(read_again))
            except InputError as error:
                raise BackendError(f"cannot read the oidc id-token again: {error}") from None
        if _has_lapsed(issued):
            state = "has expired" if issued.token else "is missing"
            raise BackendError(f"the kubeconfig's oidc id-token {state}; run any kubectl command, which renews it")
        return issued

    def _token(self) -> str:
        if not (path := self._access.token_file):
            return self._access.token
        try:  # read each time, because the kubelet replaces it in place
            return path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise BackendError(f"cannot read the token in {path}: {error.strerror}") from None


def _has_lapsed(credential: Credential) -> bool:
    return credential.expires is not None and credential.expires - EARLY_SECONDS < time.time()


def _of_id_token(access: Access, token: str) -> Credential:
    expires: float | None
    try:
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
        expires = None if token else 0  # the server will judge it
    return Credential(_sendable(token), access.certificate, access.key, expires)


def _sendable(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise BackendError("the cluster's token has a character that HTTP does not allow, such as a line break")
    return token


async def _run_plugin(access: Access) -> Credential:
    plugin = access.plugin
    command = plugin.text("command")
    cluster = {"cluster": {"server": access.server}} if plugin.get("provideClusterInfo") else {}
    asked = {
        "apiVersion": plugin.text("apiVersion"),
        "kind": "ExecCredential",
        "spec": {"interactive": False} | cluster,
    }
    own = {fields.text("name"): fields.text("value") for fields in plugin.each("env")}
    try:
        child = await asyncio.create_subprocess_exec(
            command,
            *plugin.texts("args"),
            env=os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(asked)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError):
        hint = " ".join(plugin.text("installHint").split()) or "install it, or put it on PATH"
        raise BackendError(f"cannot run the kubeconfig's exec plugin {command}; {hint}") from None
    try:
        output, complaint = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode:
        last = last_lines(complaint.decode(errors="replace"))
        raise BackendError(f"the exec plugin {command} exited with {child.returncode}: {last or 'it said nothing'}")
    try:
        status = Fields(json.loads(output)).at("status")
    except ValueError:
        status = Fields({})
    if not (status.text("token") or status.text("clientCertificateData")):
        raise BackendError(f"the exec plugin {command} did not print an ExecCredential with a token or a certificate")
    return Credential(
        _sendable(status.text("token").strip()),
        status.text("clientCertificateData") or access.certificate,
        status.text("clientKeyData") or access.key,
        status.time("expirationTimestamp"),
    )


def tls_context(access: Access, certificate: str, key: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if access.ca:
            context.load_verify_locations(cadata=access.ca.encode("ascii", errors="ignore").decode())
        elif access.server.startswith("https") and not access.insecure:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise InputError("the cluster's certificate-authority is not a PEM certificate") from None
    if access.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        with tempfile.TemporaryDirectory() as folder:  # ssl takes a key only from a file; the folder is private
            pair = Path(folder, "client.pem")
            pair.write_text(f"{certificate}\n{key}", encoding="ascii", errors="ignore")
            try:
                context.load_cert_chain(pair, password="")
            except ssl.SSLError:
                raise InputError("the user's client-certificate is not PEM, or client-key does not match it") from None
    return context
