"""A toolset of `type: http`: the model writes a URL, which must be one of those that are listed."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from pydantic import Field, field_validator

from rootcall.packs.toolsets.commands import Lenient, Toolset
from rootcall.packs.toolsets.servers import fixed_headers
from rootcall.plugin import InputError, Pack, Policy, tool
from rootcall.sdk.evidence import Data
from rootcall.sdk.http import HttpClient
from rootcall.sdk.settings import Names, validated
from rootcall.sdk.templates.request import Endpoint, fetched
from rootcall.sdk.tools import tool_name

_HOST = re.compile(r"(?:(https?)://)?((?:\*\.)?[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::(\d+|\*))?(?:/.*)?")
_URL = re.compile(r"https?://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?(?:[/?][^\x00-\x1f\\]*)?", re.I | re.ASCII)
_PORTS = {"http": "80", "https": "443"}
_READS = ("GET", "HEAD")


class _Auth(Lenient):
    type: Literal["none", "basic", "bearer", "header"] = "none"
    username: str = ""
    password: str = ""
    token: str = ""
    name: str = ""
    value: str = ""


class _Allowed(Lenient):
    hosts: Names = Field(min_length=1)
    paths: Names = ("*",)
    methods: Names = ("GET",)
    auth: _Auth = _Auth()
    health_check_url: str | None = None

    @field_validator("hosts")
    @classmethod
    def _patterns(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(_HOST.fullmatch(host.strip().lower()) for host in hosts):
            raise ValueError("must be like api.example.com, *.example.com or https://api.example.com:8443")
        return tuple(host.strip().lower() for host in hosts)

    def has_host(self, url: SplitResult) -> bool:
        name, port = re.findall(r"(.+?)(?::(\d+))?$", url.netloc.lower())[0]
        for scheme, pattern, listed in (_HOST.findall(host)[0] for host in self.hosts):
            same_name = name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern
            same_port = (listed or _PORTS.get(scheme, "*")) in ("*", port or _PORTS[url.scheme])
            if same_name and same_port and scheme in ("", url.scheme):
                return True
        return False

    def allows(self, method: str, url: SplitResult) -> bool:
        on_path = any(fnmatchcase(url.path or "/", pattern) for pattern in self.paths)
        return method in map(str.upper, self.methods) and on_path and self.has_host(url)


class _Settings(Lenient):
    endpoints: tuple[_Allowed, ...] = Field(min_length=1)
    verify_ssl: bool = True
    timeout_seconds: float = Field(25, gt=0)
    default_headers: dict[str, str] = Field(default_factory=dict)
    extra_headers: dict[str, str] = Field(default_factory=dict)
    client_cert_path: Path | None = None
    client_key_path: Path | None = None
    block_internal_ips: Literal[False] = False

    def connection(self, origin: str, auth: _Auth) -> Endpoint:
        headers = fixed_headers(
            {"Accept": "application/json, text/html, */*"}, self.default_headers, self.extra_headers
        )
        credentials: dict[str, dict[str, Any]] = {
            "basic": {"username": auth.username, "password": auth.password},
            "bearer": {"token": auth.token},
            "header": {"headers": headers | {auth.name: auth.value}},
        }
        settings = {
            "url": origin,
            "headers": headers,
            "insecure_skip_verify": not self.verify_ssl,
            "timeout": self.timeout_seconds,
            "cert_file": self.client_cert_path,
            "key_file": self.client_key_path,
        }
        return validated(Endpoint, settings | credentials.get(auth.type, {}), "the request")


def endpoints_pack(name: str, toolset: Toolset) -> Pack:
    settings = validated(_Settings, toolset.config, "its config")
    secrets = [allowed.auth.value for allowed in settings.endpoints]
    for endpoint in settings.endpoints:
        connection = settings.connection("http://localhost", endpoint.auth)
        HttpClient(name, connection)  # which refuses a bad header or certificate now, and contacts nothing
        secrets += connection.secrets

    async def fetch(method: str, url: SplitResult, auth: _Auth, body: str = "") -> Data:
        connection = settings.connection(f"{url.scheme}://{url.netloc}", auth)
        fields = parse_qsl(url.query, keep_blank_values=True)
        return await fetched(connection, method, url.path, fields, body.encode(errors="replace") or None, {})

    async def send(url: str, method: str, body: Annotated[str, "JSON"] = "") -> Data:
        parts, method = _parse_url(url), method.upper()
        if allowed := next((allowed for allowed in settings.endpoints if allowed.allows(method, parts)), None):
            return await fetch(method, parts, allowed.auth, body)
        raise InputError(f"that request is not allowed; these are: {_listed(settings.endpoints)}")

    async def request(url: str, method: Literal["GET", "HEAD"] = "GET") -> Data:
        return await send(url, method)

    async def probe() -> str:
        for endpoint in settings.endpoints:
            if endpoint.health_check_url:
                if not endpoint.has_host(url := _parse_url(endpoint.health_check_url)):
                    raise InputError("health_check_url must be on one of its endpoint's hosts")
                await fetch("GET", url, endpoint.auth)
        return _listed(settings.endpoints)

    request.__doc__ = f"{toolset.description} Reads a URL: {_listed(settings.endpoints)}"
    send.__doc__ = f"Sends {name} a request by another method than GET, if a person approves."
    stem = tool_name(name.replace("/", "_"))
    tools = [tool(request, name=tool_name(f"{stem}_request"), policy=toolset.policy(f"{stem}_request"))]
    if any(method.upper() not in _READS for allowed in settings.endpoints for method in allowed.methods):
        tools.append(tool(send, name=tool_name(f"{stem}_send"), policy=Policy.ASK))
    guidance = toolset.guidance([tool.name for tool in tools])
    return Pack(name=name, tools=tools, guidance=guidance, probe=probe, secrets=secrets)


def _parse_url(url: str) -> SplitResult:
    """Parse a URL, and refuse one that a server might read differently than the allow list does."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        parts = None
    if not parts or not _URL.fullmatch(url.strip()) or re.search(r"[/\\]\.\.([/\\;]|$)", unquote(unquote(parts.path))):
        raise InputError("'url' must be a whole http or https address, with no user name and no ..")
    return parts


def _listed(endpoints: Sequence[_Allowed]) -> str:
    return "; ".join(
        f"{'/'.join(allowed.methods)} {', '.join(allowed.hosts)} at {', '.join(allowed.paths)}" for allowed in endpoints
    )
