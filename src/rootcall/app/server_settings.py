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
    """What they may do: `viewer` reads, `operator` also starts cases, `approver` also approves fixes, and `admin` also
    manages tokens."""
    namespaces: Names | None = Field(None, min_length=1)
    """The only namespaces whose cases they may see or start. By default, all."""

    def to(self, name: str, groups: tuple[str, ...] = ()) -> Caller:
        return Caller(name=name, role=self.role, namespaces=self.namespaces, groups=groups)


class TokenEntry(Grant):
    token: str = Field(min_length=16)
    """The secret that the holder sends as a bearer token, of at least 16 characters."""


class Proxy(Strict):
    """A proxy that has signed people in, and names them in a header."""

    trusted: tuple[IPv4Network | IPv6Network, ...] = Field(min_length=1)
    """The proxy's own addresses, such as `10.0.3.0/24`. The headers are ignored in requests from anywhere else."""
    user_header: str = "X-Forwarded-User"
    """The header in which the proxy gives the user's name."""
    groups_header: str = "X-Forwarded-Groups"
    """The header in which the proxy lists the user's groups."""
    users: dict[str, Grant] = Field(default_factory=dict)
    """The access of each user, by name. It overrides that of their groups."""
    groups: dict[str, Grant] = Field(default_factory=dict)
    """The access of each group, by name. Someone in several gets the highest role."""
    others: Grant | None = None
    """The access of anyone who is in neither `users` nor `groups`. Without it, they are refused."""


class ServerSettings(Limits):
    url: str | None = Field(None, pattern=r"^https?://[^\s/?#]+/?$")
    """The address at which people reach the server. Without it, notifications have no link to their case."""
    tokens: dict[str, TokenEntry] = Field(default_factory=dict)
    """API tokens by the name of their holder, in addition to those from `rootcall token create`."""
    proxy: Proxy | None = None
    """Single sign-on through a reverse proxy that signs people in and names them in a header."""
    authoriser: str | None = None
    """Your own Python function, as `module:function` or `file.py:function`, that can refuse what a role allows."""
    grafana: dict[str, Any] | None = None
    """Makes Grafana's webhook need its HMAC signature instead of a token. Give the `secret`, and `signature_header` and
    `timestamp_header` if you set them in Grafana."""
    rate: float = Field(100, gt=0)
    """The most requests a second from one caller to each process. Webhooks may come twenty times as fast."""
    max_body: ByteSize = Field(ByteSize(8 * 2**20), gt=0)
    """The largest request body that is accepted. A larger one gets HTTP 413."""
    keep_evidence: Duration = Field(30 * 24 * HOUR, gt=0)
    """How long a case's evidence and its conversation with the model are kept. Its report is never deleted."""
    takeover: Duration = Field(15.0, ge=1)
    """How long a worker may go without a heartbeat before the others take over its work."""
    grace: Duration = Field(10.0, ge=0)
    """How long a worker may spend finishing its work after SIGTERM, before it hands the rest back."""
    external_deadline: Duration = Field(30 * MINUTE, gt=0)
    """How long to wait for each reply when an outside client acts as the model, under a name like `external-me`."""
    public_metrics: bool = True
    """Whether `/metrics` can be read without a token."""
    log: Literal["json", "text"] | None = None
    """The format of the server's own log. By default it is text on a terminal, and JSON elsewhere."""
