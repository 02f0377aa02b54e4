"""`packs.postgres` in the configuration."""

import re
from typing import Annotated, Self

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from pydantic import AfterValidator, Field, model_validator

from rootcall.sdk.settings import Strict
from rootcall.sdk.times import Duration

_DRIVER = re.compile(r"^(?:jdbc:)?(postgres(?:ql)?)(?:\+\w+)?://")


def _checked_url(url: str) -> str:
    url = _DRIVER.sub(r"\1://", url.strip())
    try:
        parts = conninfo_to_dict(url)
    except (ProgrammingError, UnicodeError):  # its message would repeat the password
        parts = {}
    # A password with an unescaped @ or / is read as part of the host or the port, which errors then print.
    host, port = str(parts.get("host", "")), str(parts.get("port", ""))
    if not parts or "@" in host[1:] or "@" in str(parts.get("dbname", "")) or not re.fullmatch(r"[\d,]*", port):
        raise ValueError("must be like postgresql://user:password@host:5432/db, with the password percent-encoded")
    if "," in host:
        raise ValueError("must name one host; list a primary and its replicas under 'servers'")
    return url


Url = Annotated[str, AfterValidator(_checked_url)]


class SignIn(Strict):
    url: Url = Field(repr=False)
    """The connection string for that role."""


class Access(Strict):
    url: Url | None = Field(None, repr=False)
    """The connection string for reading one server, in any form that libpq takes. Its role needs `pg_monitor`."""
    actions: SignIn | None = None
    """Another role on the same server, used only to apply approved fixes. Without it, fixes use `url`."""


class Settings(Access):
    name: str = Field("postgres", min_length=1)
    """What reports call the server at `url`; use the name that your metrics and alerts do."""
    servers: dict[str, Access] = Field(default_factory=dict)
    """Several servers, such as a primary and its replicas, each by the name that your metrics and alerts use."""
    timeout: Duration = Field(10.0, gt=0)
    """How long one read of a server may take, connecting included."""
    lock_wait: Duration = Field(3.0, ge=0)
    """How long a session must wait for a lock or a commit before that is reported."""
    slow: Duration = Field(60.0, ge=0)
    """How long a statement must run before it is reported as slow."""

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.url and self.name in self.servers:
            raise ValueError(f"must not have two servers named {self.name!r}")
        if not all(access.url for access in self.each().values()):
            raise ValueError("must give each server a 'url', like postgresql://rootcall@db:5432/shop")
        return self

    def each(self) -> dict[str, Access]:
        own: dict[str, Access] = {self.name: self} if self.url or self.actions or not self.servers else {}
        return own | self.servers
