"""The `server` part of the configuration."""

from ipaddress import IPv4Network, IPv6Network
from typing import Any, Literal

from pydantic import ByteSize, Field

from rootcall.cases.limits import Limits
from rootcall.core.access import AccessRole, Caller
from rootcall.core.times import HOUR, MINUTE, Duration
from rootcall.core.values import Names, Strict


class Grant(Strict):
    role: AccessRole
    namespaces: Names | None = Field(None, min_length=1)

    def to(self, name: str, groups: tuple[str, ...] = ()) -> Caller:
        return Caller(name=name, role=self.role, namespaces=self.namespaces, groups=groups)


class TokenEntry(Grant):
    token: str = Field(min_length=16)


class Proxy(Strict):
    """A proxy that has signed people in, and names them in a header."""

    trusted: tuple[IPv4Network | IPv6Network, ...] = Field(min_length=1)
    """The proxy's own addresses. From any other, the headers mean nothing."""
    user_header: str = "X-Forwarded-User"
    groups_header: str = "X-Forwarded-Groups"
    users: dict[str, Grant] = Field(default_factory=dict)
    groups: dict[str, Grant] = Field(default_factory=dict)
    others: Grant | None = None


class ServerSettings(Limits):
    url: str | None = Field(None, pattern=r"^https?://[^\s/?#]+/?$")
    """Where people reach the server, for links."""
    tokens: dict[str, TokenEntry] = Field(default_factory=dict)
    proxy: Proxy | None = None
    authoriser: str | None = None
    """`module:function` or `file.py:function`, which can refuse what a role would allow."""
    grafana: dict[str, Any] | None = None
    """How Grafana signs its webhook, if it does."""
    rate: float = Field(100, gt=0)
    """Requests a second from one caller. Webhooks may come twenty times as fast."""
    max_body: ByteSize = Field(ByteSize(8 * 2**20), gt=0)
    keep_evidence: Duration = Field(30 * 24 * HOUR, gt=0)
    takeover: Duration = Field(15.0, ge=1)
    """How long a worker may be silent before the others take its work."""
    grace: Duration = Field(10.0, ge=0)
    """How long a worker that is told to stop goes on with what it has begun."""
    external_deadline: Duration = Field(30 * MINUTE, gt=0)
    public_metrics: bool = True
    log: Literal["json", "text"] | None = None
    """By default text on a terminal, and JSON elsewhere."""
